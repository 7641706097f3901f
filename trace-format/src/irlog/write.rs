//! Writing IRLOG records.

use std::io::Write;

use super::Record;
use super::record::{COMM, COMM_LENGTH, DESCRIPTION, HALF_ARROW, INTERVAL};
use crate::bytes::FieldsMut;
use crate::legacy::frames::{END_LOG, PREFIX, Sink};
use crate::rlog::{Description, HalfArrow, Interval};
use crate::{ByteOrder, Result};

/// Writes an IRLOG file, which is complete after [`Self::finish`]. It does no buffering.
#[derive(Debug)]
pub struct Writer<W> {
    sink: Sink<W>,
    started: bool,
}

impl<W: Write> Writer<W> {
    /// Starts a file.
    pub fn new(out: W, order: ByteOrder) -> Self {
        Self { sink: Sink { out, order }, started: false }
    }

    /// Adds a record. An end of log is left to [`Self::finish`].
    ///
    /// Readers know the format by its first record, so unless that describes `RLOG_DISK`,
    /// [`Description::DISK`] is put before it.
    ///
    /// # Errors
    ///
    /// If the output fails.
    pub fn write(&mut self, record: &Record<'_>) -> Result<()> {
        let disk = Description::DISK;
        if !std::mem::replace(&mut self.started, true)
            && !matches!(record, Record::Description(first) if first.name == disk.name)
        {
            self.write(&Record::Description(disk))?;
        }
        match *record {
            Record::EndLog => Ok(()),
            Record::Interval(body) => self.put(INTERVAL, Interval::LENGTH, |f| body.encode(f)),
            Record::HalfArrow(body) => self.put(HALF_ARROW, HalfArrow::LENGTH, |f| body.encode(f)),
            Record::Description(body) => {
                self.put(DESCRIPTION, Description::LENGTH, |f| body.encode(f))
            }
            Record::Comm { handle, rank } => {
                self.put(COMM, COMM_LENGTH, |f| f.i32s(0, [handle, rank]))
            }
        }
    }

    /// Ends the log and returns the output, flushed.
    ///
    /// # Errors
    ///
    /// If the output fails.
    pub fn finish(mut self) -> Result<W> {
        self.write(&Record::EndLog)?;
        self.put(END_LOG, 0, |_| {})?;
        self.sink.finish()
    }

    fn put(
        &mut self,
        code: i32,
        length: usize,
        fill: impl FnOnce(&mut FieldsMut<'_>),
    ) -> Result<()> {
        self.sink.i32s([code, (PREFIX + length) as i32])?;
        self.sink.put(length, fill)
    }
}
