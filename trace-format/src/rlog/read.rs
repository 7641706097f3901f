//! Reading a merged file: a list of sections.

use std::iter::FusedIterator;
use std::slice::ChunksExact;

use super::record::section;
use super::{Arrow, Description, Interval, Levels, Record};
use crate::bytes::Fields;
use crate::legacy::frames::{ORDERS, PREFIX};
use crate::{ByteOrder, Error, ErrorKind, Result};

/// The bytes of the header section, with its prefix.
const HEADER_LENGTH: usize = 16;

/// An RLOG file.
#[derive(Clone, Debug)]
pub struct Reader<'a>(Records<'a>);

impl<'a> Reader<'a> {
    /// Recognises the file in `bytes`.
    ///
    /// # Errors
    ///
    /// If the bytes do not start with a header section and then a section of descriptions.
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        Records::new(bytes).map(Self)
    }

    /// The order of the bytes in the file's numbers.
    pub fn byte_order(&self) -> ByteOrder {
        self.0.file.order
    }

    /// The records in file order.
    pub fn records(&self) -> Records<'a> {
        self.0.clone()
    }
}

/// The entries of an RLOG file.
///
/// An error is damage, and follows whatever could be read of its section. A file that stops inside
/// a section, or before that of its highest rank, ends with an [`ErrorKind::Cut`].
#[derive(Clone, Debug)]
pub struct Records<'a> {
    file: Fields<'a>,
    /// Where the next section starts, unless there is none to go on to.
    next_section: Option<usize>,
    section: i32,
    /// What is left of the current section.
    entries: ChunksExact<'a, u8>,
    /// What is wrong with the current section, and where.
    damage: Option<(ErrorKind, &'static str, usize)>,
    /// Whether the descriptions are those of layouts A and B.
    is_old: bool,
    ranks: [i32; 2],
    has_highest_rank: bool,
}

impl<'a> Records<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Result<Self> {
        let starts_well = |f: &Fields<'_>| {
            bytes.len() >= HEADER_LENGTH + 4
                && [0, 4, HEADER_LENGTH].map(|at| f.i32(at))
                    == [section::HEADER, 8, section::DESCRIPTIONS]
                && f.i32(8) >= 0
        };
        let file = ORDERS.map(|order| Fields { bytes, order }).into_iter().find(starts_well);
        let file = file.ok_or_else(|| Error::new(ErrorKind::NotATrace, "not an RLOG file"))?;
        Ok(Self {
            file,
            next_section: Some(0),
            section: section::HEADER,
            entries: [].chunks_exact(1),
            damage: None,
            is_old: false,
            ranks: [file.i32(8), file.i32(12)],
            has_highest_rank: false,
        })
    }

    fn fields(&self, bytes: &'a [u8]) -> Fields<'a> {
        Fields { bytes, order: self.file.order }
    }

    /// Moves on to the section at `at`, and returns the record that it opens with, if any.
    fn enter(&mut self, at: usize) -> Option<Record<'a>> {
        let Some((prefix, rest)) = self.file.bytes[at..].split_at_checked(PREFIX) else {
            if at < self.file.bytes.len() || !self.has_highest_rank {
                self.damage = Some((ErrorKind::Cut, "the file stops before its last section", at));
            }
            return None;
        };
        self.section = self.fields(prefix).i32(0);
        let Some(length) = usize::try_from(self.fields(prefix).i32(4))
            .ok()
            .filter(|&length| self.section != section::HEADER || length == 8)
        else {
            self.damage = Some((ErrorKind::Corrupt, "a section has an impossible length", at));
            return None;
        };
        let body = rest.get(..length).unwrap_or(rest);
        let (first, entries, entry_length) = match self.section {
            section::HEADER => (None, body, 8),
            section::DESCRIPTIONS => {
                self.is_old = has_old_descriptions(self.fields(body), length);
                (
                    None,
                    body,
                    if self.is_old { Description::OLD_LENGTH } else { Description::LENGTH },
                )
            }
            section::ARROWS => (None, body, self.arrow_length(body, length)),
            section::INTERVALS => {
                let (levels, intervals) = self.split_levels(body, at);
                (levels.map(Record::Levels), intervals, Interval::LENGTH)
            }
            section => (Some(Record::Unknown { section, offset: at as u64 }), &[][..], 1),
        };
        self.entries = entries.chunks_exact(entry_length);
        let (end, spare) = (at + PREFIX + body.len(), self.entries.remainder().len());
        if body.len() < length {
            self.damage = Some((ErrorKind::Cut, "the file stops inside a section", end - spare));
        } else {
            self.next_section = Some(end);
            if spare > 0 {
                let message = "a section ends inside an entry";
                self.damage = Some((ErrorKind::Corrupt, message, end - spare));
            }
        }
        first
    }

    /// A rank's section as its counts, if they fit in it, and its intervals.
    fn split_levels(&mut self, body: &'a [u8], at: usize) -> (Option<Levels<'a>>, &'a [u8]) {
        let split = body.split_at_checked(8).and_then(|(head, rest)| {
            let [rank, levels] = [0, 4].map(|at| self.fields(head).i32(at));
            let (counts, intervals) =
                rest.split_at_checked(usize::try_from(levels).ok()?.checked_mul(4)?)?;
            Some((Levels { rank, counts: self.fields(counts) }, intervals))
        });
        if split.is_none_or(|(levels, intervals)| {
            levels.counts().map(i64::from).sum::<i64>()
                != (intervals.len() / Interval::LENGTH) as i64
        }) {
            self.damage = Some((ErrorKind::Corrupt, "a rank's counts do not fit its section", at));
        }
        self.has_highest_rank |= split.is_some_and(|(levels, _)| levels.rank >= self.ranks[1]);
        split.map_or((None, &[]), |(levels, intervals)| (Some(levels), intervals))
    }

    /// Layouts A and B differ only in their arrows, so where both lengths fit, the content decides.
    fn arrow_length(&self, body: &'a [u8], length: usize) -> usize {
        let is_sound = |&bytes: &&'a [u8]| {
            let f = self.fields(bytes);
            let is_rank = |at| (self.ranks[0]..=self.ranks[1]).contains(&f.i32(at));
            is_rank(0) && is_rank(4) && matches!(f.i32(16), 0 | 1) && f.f64(24) <= f.f64(32)
        };
        let arrows = body.chunks_exact(Arrow::LENGTH);
        let mostly_sound = || 2 * arrows.clone().filter(is_sound).count() >= arrows.len();
        let is_layout_a = self.is_old
            && length.is_multiple_of(Arrow::OLD_LENGTH)
            && !(length.is_multiple_of(Arrow::LENGTH) && mostly_sound());
        if is_layout_a { Arrow::OLD_LENGTH } else { Arrow::LENGTH }
    }
}

/// Where both lengths fit, the one wins at which more colours, and `RLOG_DISK`, are in their places.
fn has_old_descriptions(body: Fields<'_>, length: usize) -> bool {
    let is_sound = |bytes: &&[u8]| {
        let Description { color, name, .. } = Description::decode(Fields { bytes, ..body });
        let is_rgb = color.len() >= 5 && color.iter().all(|byte| b" 0123456789".contains(byte));
        is_rgb || name == Description::DISK.name
    };
    let votes = |each| body.bytes.chunks_exact(each).filter(is_sound).count();
    length.is_multiple_of(Description::OLD_LENGTH)
        && (!length.is_multiple_of(Description::LENGTH)
            || votes(Description::OLD_LENGTH) > votes(Description::LENGTH))
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(bytes) = self.entries.next() {
                let f = self.fields(bytes);
                return Some(Ok(match self.section {
                    section::INTERVALS => Record::Interval(Interval::decode(f)),
                    section::ARROWS => Record::Arrow(Arrow::decode(f)),
                    section::DESCRIPTIONS => Record::Description(Description::decode(f)),
                    _ => Record::Header { lowest_rank: f.i32(0), highest_rank: f.i32(4) },
                }));
            }
            if let Some((kind, message, at)) = self.damage.take() {
                return Some(Err(Error::new(kind, message).at(at)));
            }
            let at = self.next_section.take()?;
            if let Some(record) = self.enter(at) {
                return Some(Ok(record));
            }
        }
    }
}

impl FusedIterator for Records<'_> {}
