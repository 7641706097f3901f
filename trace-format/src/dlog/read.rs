//! Reading DLOG records from borrowed bytes.

use std::iter::FusedIterator;

use super::record::frame;
use super::{Body, Record};
use crate::bytes::Fields;
use crate::legacy::files::starts_like_a_log;
use crate::legacy::frames::Frames;
use crate::{ByteOrder, Error, ErrorKind, Result};

/// A DLOG file.
#[derive(Clone, Debug)]
pub struct Reader<'a>(Records<'a>);

impl<'a> Reader<'a> {
    /// Recognises the file in `bytes`.
    ///
    /// # Errors
    ///
    /// If the bytes do not start with a record of a possible time and rank, or if what follows
    /// that is no record.
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        Records::new(bytes).map(Self)
    }

    /// The order of the bytes in the file's numbers.
    pub fn byte_order(&self) -> ByteOrder {
        self.0.frames.order()
    }

    /// The records in file order.
    pub fn records(&self) -> Records<'a> {
        self.0.clone()
    }
}

/// The records of a DLOG file.
///
/// An error is damage, and not the end: reading goes on with the next sound record. A file without
/// its end-of-log record ends with an [`ErrorKind::Cut`].
#[derive(Clone, Debug)]
pub struct Records<'a> {
    frames: Frames<'a>,
}

impl<'a> Records<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Result<Self> {
        Frames::new(bytes, |code, length| decoder(code, length).is_some())
            .map(|frames| Self { frames })
            .filter(|records| starts_like_a_log(records.clone(), |first| (first.time, first.rank)))
            .ok_or_else(|| Error::new(ErrorKind::NotATrace, "not a DLOG file"))
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let record = |f: Fields<'a>| {
            let body = decoder(f.i32(0), f.bytes.len())?(f);
            Some(Record { time: f.time(8), rank: f.i32(16), body })
        };
        self.frames.next()?.map(record).transpose()
    }
}

impl FusedIterator for Records<'_> {}

/// How to read a record, if there is one of this type and length. The types that are given as bare
/// numbers are those of the earlier generation, which shares no such pair with the later.
#[inline]
fn decoder(code: i32, length: usize) -> Option<fn(Fields<'_>) -> Body<'_>> {
    Some(match (code, length) {
        frame::END_LOG => |_| Body::EndLog,
        frame::INTERVAL | frame::PACKED_INTERVAL => |f| {
            let [start, end] = [16, 8].map(|from_end| f.time(f.bytes.len() - from_end));
            Body::Interval { state: f.i32(24), start, end }
        },
        frame::POINT | (2, 32) => |f| Body::Point { event: f.i32(24), data: f.i32(28) },
        frame::HALF_ARROW | (3, 40) => |f| {
            let [event, peer, tag, elements] = [24, 28, 32, 36].map(|at| f.i32(at));
            Body::HalfArrow { event, peer, tag, elements }
        },
        frame::INTERVAL_DEF => {
            |f| Body::IntervalDef { state: f.i32(24), color: f.text(32, 24), name: f.text(56, 32) }
        }
        frame::PAIR_DEF | (4, 96) => |f| {
            let [state, start, end] = [24, 28, 32].map(|at| f.i32(at));
            Body::PairDef { state, start, end, color: f.text(40, 24), name: f.text(64, 32) }
        },
        frame::COMM | (5, 32) => |f| Body::Comm { kind: f.i32(24), handle: f.i32(28) },
        _ => return None,
    })
}
