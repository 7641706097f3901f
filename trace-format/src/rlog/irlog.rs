//! One rank's log: a stream of records.

use std::io::Write;

use super::frames::{END_LOG, Frames, PREFIX, Sink};
use super::{Description, HalfArrow, Interval};
use crate::bytes::{Fields, FieldsMut};
use crate::{ByteOrder, Error, ErrorKind, Result};

const INTERVAL: i32 = 2;
const HALF_ARROW: i32 = 4;
const DESCRIPTION: i32 = 5;
const COMM: i32 = 6;

const COMM_LENGTH: usize = 8;

/// One record of an IRLOG file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IrlogRecord<'a> {
    /// The last record of the file.
    EndLog,
    /// A state that has just ended.
    Interval(Interval),
    /// One side of a message.
    HalfArrow(HalfArrow),
    /// Names a state.
    Description(Description<'a>),
    /// The rank has a communicator.
    Comm {
        /// MPICH's handle for it.
        handle: i32,
        /// The world rank.
        rank: i32,
    },
}

impl IrlogRecord<'_> {
    pub(super) fn rank(&self) -> Option<i32> {
        match *self {
            Self::Interval(Interval { rank, .. })
            | Self::HalfArrow(HalfArrow { rank, .. })
            | Self::Comm { rank, .. } => Some(rank),
            Self::EndLog | Self::Description(_) => None,
        }
    }
}

fn exists(code: i32, length: usize) -> bool {
    matches!(
        (code, length.wrapping_sub(PREFIX)),
        (END_LOG, 0)
            | (INTERVAL, Interval::LENGTH)
            | (HALF_ARROW, HalfArrow::LENGTH)
            | (DESCRIPTION, Description::LENGTH | Description::OLD_LENGTH)
            | (COMM, COMM_LENGTH)
    )
}

/// The records of an IRLOG file.
///
/// An error is damage, and not the end: reading goes on with the next sound record. A file without
/// its end-of-log record ends with an [`ErrorKind::Cut`].
#[derive(Clone, Debug)]
pub struct IrlogReader<'a> {
    frames: Frames<'a>,
}

impl<'a> IrlogReader<'a> {
    /// Starts on the file in `bytes`.
    ///
    /// # Errors
    ///
    /// If the bytes do not start with the description of `RLOG_DISK`, as far as they go.
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        let name = bytes.iter().skip(PREFIX + Description::NAME_AT);
        Frames::new(bytes, exists)
            .filter(|frames| Fields { bytes, order: frames.order() }.i32(0) == DESCRIPTION)
            .filter(|_| name.zip(Description::DISK.name).all(|(found, wanted)| found == wanted))
            .map(|frames| Self { frames })
            .ok_or_else(|| Error::new(ErrorKind::NotATrace, "not an IRLOG file"))
    }

    /// The order of the bytes in the file's numbers.
    pub fn byte_order(&self) -> ByteOrder {
        self.frames.order()
    }

    pub(super) fn has_old_layout(&self) -> bool {
        self.frames.length_at(0) == Some(PREFIX + Description::OLD_LENGTH)
    }
}

impl<'a> Iterator for IrlogReader<'a> {
    type Item = Result<IrlogRecord<'a>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        Some(self.frames.next()?.map(|record| {
            let body = Fields { bytes: &record.bytes[PREFIX..], ..record };
            match record.i32(0) {
                INTERVAL => IrlogRecord::Interval(Interval::decode(body)),
                HALF_ARROW => IrlogRecord::HalfArrow(HalfArrow::decode(body)),
                DESCRIPTION => IrlogRecord::Description(Description::decode(body)),
                COMM => IrlogRecord::Comm { handle: body.i32(0), rank: body.i32(4) },
                _ => IrlogRecord::EndLog,
            }
        }))
    }
}

/// Writes an IRLOG file, which is complete after [`Self::finish`]. It does no buffering.
#[derive(Debug)]
pub struct IrlogWriter<W> {
    sink: Sink<W>,
    started: bool,
}

impl<W: Write> IrlogWriter<W> {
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
    pub fn write(&mut self, record: &IrlogRecord<'_>) -> Result<()> {
        let disk = Description::DISK;
        if !std::mem::replace(&mut self.started, true)
            && !matches!(record, IrlogRecord::Description(first) if first.name == disk.name)
        {
            self.write(&IrlogRecord::Description(disk))?;
        }
        match *record {
            IrlogRecord::EndLog => Ok(()),
            IrlogRecord::Interval(body) => self.put(INTERVAL, Interval::LENGTH, |f| body.encode(f)),
            IrlogRecord::HalfArrow(body) => {
                self.put(HALF_ARROW, HalfArrow::LENGTH, |f| body.encode(f))
            }
            IrlogRecord::Description(body) => {
                self.put(DESCRIPTION, Description::LENGTH, |f| body.encode(f))
            }
            IrlogRecord::Comm { handle, rank } => {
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
        self.write(&IrlogRecord::EndLog)?;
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
