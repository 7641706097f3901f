//! Writing DLOG records.

use std::io::Write;

use super::record::frame;
use super::{Body, Record};
use crate::bytes::FieldsMut;
use crate::legacy::frames::Sink;
use crate::{ByteOrder, Result, Time};

/// Writes a DLOG file, which is complete after [`Self::finish`]. It does no buffering.
#[derive(Debug)]
pub struct Writer<W> {
    sink: Sink<W>,
    /// The time and rank of the latest record.
    header: (Time, i32),
}

impl<W: Write> Writer<W> {
    /// Starts a file.
    pub fn new(out: W, order: ByteOrder) -> Self {
        Self { sink: Sink { out, order }, header: Default::default() }
    }

    /// Adds a record. An end of log is left to [`Self::finish`].
    ///
    /// # Errors
    ///
    /// If the output fails.
    #[inline]
    pub fn write(&mut self, record: &Record<'_>) -> Result<()> {
        self.header = (record.time, record.rank);
        match record.body {
            Body::EndLog => Ok(()),
            Body::Interval { state, start, end } => self.put(frame::INTERVAL, |f| {
                f.i32(24, state);
                f.f64(32, start.seconds());
                f.f64(40, end.seconds());
            }),
            Body::Point { event, data } => self.put(frame::POINT, |f| f.i32s(24, [event, data])),
            Body::HalfArrow { event, peer, tag, elements } => {
                self.put(frame::HALF_ARROW, |f| f.i32s(24, [event, peer, tag, elements]))
            }
            Body::IntervalDef { state, color, name } => self.put(frame::INTERVAL_DEF, |f| {
                f.i32(24, state);
                encode_look(f, 32, color, name);
            }),
            Body::PairDef { state, start, end, color, name } => self.put(frame::PAIR_DEF, |f| {
                f.i32s(24, [state, start, end]);
                encode_look(f, 40, color, name);
            }),
            Body::Comm { kind, handle } => self.put(frame::COMM, |f| f.i32s(24, [kind, handle])),
        }
    }

    /// Ends the log, with the time and rank of the last record, and returns the output, flushed.
    ///
    /// # Errors
    ///
    /// If the output fails.
    pub fn finish(mut self) -> Result<W> {
        self.put(frame::END_LOG, |_| {})?;
        self.sink.finish()
    }

    #[inline]
    fn put(
        &mut self,
        (code, length): (i32, usize),
        fill: impl FnOnce(&mut FieldsMut<'_>),
    ) -> Result<()> {
        let (time, rank) = self.header;
        self.sink.put(length, |f| {
            f.i32s(0, [code, length as i32]);
            f.f64(8, time.seconds());
            f.i32(16, rank);
            fill(f);
        })
    }
}

fn encode_look(f: &mut FieldsMut<'_>, at: usize, color: &[u8], name: &[u8]) {
    f.raw(at, 23, color);
    f.raw(at + 24, 31, name);
}
