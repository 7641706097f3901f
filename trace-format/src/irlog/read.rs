//! Reading IRLOG records from borrowed bytes.

use std::iter::FusedIterator;

use super::Record;
use super::record::{COMM, COMM_LENGTH, DESCRIPTION, HALF_ARROW, INTERVAL};
use crate::bytes::Fields;
use crate::legacy::frames::{END_LOG, Frames, PREFIX};
use crate::rlog::{Description, HalfArrow, Interval};
use crate::{ByteOrder, Error, ErrorKind, Result};

/// An IRLOG file.
#[derive(Clone, Debug)]
pub struct Reader<'a>(Records<'a>);

impl<'a> Reader<'a> {
    /// Recognises the file in `bytes`.
    ///
    /// # Errors
    ///
    /// If the bytes do not start with the description of `RLOG_DISK`, as far as they go.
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

/// The records of an IRLOG file.
///
/// An error is damage, and not the end: reading goes on with the next sound record. A file without
/// its end-of-log record ends with an [`ErrorKind::Cut`].
#[derive(Clone, Debug)]
pub struct Records<'a> {
    frames: Frames<'a>,
}

impl<'a> Records<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Result<Self> {
        let name = bytes.iter().skip(PREFIX + Description::NAME_AT);
        Frames::new(bytes, exists)
            .filter(|frames| Fields { bytes, order: frames.order() }.i32(0) == DESCRIPTION)
            .filter(|_| name.zip(Description::DISK.name).all(|(found, wanted)| found == wanted))
            .map(|frames| Self { frames })
            .ok_or_else(|| Error::new(ErrorKind::NotATrace, "not an IRLOG file"))
    }

    pub(super) fn has_old_layout(&self) -> bool {
        self.frames.length_at(0) == Some(PREFIX + Description::OLD_LENGTH)
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        Some(self.frames.next()?.map(|record| {
            let body = Fields { bytes: &record.bytes[PREFIX..], ..record };
            match record.i32(0) {
                INTERVAL => Record::Interval(Interval::decode(body)),
                HALF_ARROW => Record::HalfArrow(HalfArrow::decode(body)),
                DESCRIPTION => Record::Description(Description::decode(body)),
                COMM => Record::Comm { handle: body.i32(0), rank: body.i32(4) },
                _ => Record::EndLog,
            }
        }))
    }
}

impl FusedIterator for Records<'_> {}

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
