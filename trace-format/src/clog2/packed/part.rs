//! Dictionary coding of records.
//!
//! But for their times, a program logs the same few records again and again. So a part holds each of
//! them once, and then a list of steps. A step names a record, and gives the nanoseconds since the
//! step before. A record that is rare names one of its family, and gives the words that differ.
//!
//! Reading needs no buffer and no table, so events borrow from the file as those of a plain log do,
//! and any number of ranks can be read side by side.

use std::cmp::Reverse;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::{is_declaration, set_time};
use crate::bytes::{Fields, FieldsMut};
use crate::clog2::note::Note;
use crate::clog2::raw::RawRecord;
use crate::clog2::record::code;
use crate::{ByteOrder, Time};

/// The flags of a step, below the record's offset in the dictionary. That is a multiple of 8.
const HAS_TIME: u64 = 1;
const HAS_CHANGES: u64 = 2;

/// Records are of one family if they agree from after their time up to this byte: in their
/// communicator, thread and type, and in their event number or their kind of note.
const FAMILY: usize = 28;

/// The longest record that can have changes.
pub const LONGEST: usize = 72;

/// A record gets its own entry if it comes this often. Changes take about a tenth of an entry.
const OFTEN: u32 = 8;

/// A part as a frame holds it.
#[derive(Clone, Copy, Debug)]
pub struct Part<'a> {
    /// The records that repeat, without their times. Every declaration follows, in order and whole.
    pub dictionary: &'a [u8],
    pub steps: &'a [u8],
}

/// A distinct record of the part that is being packed.
struct Entry<'a> {
    record: RawRecord<'a>,
    count: u32,
    /// Its offset in the dictionary, or that of the entry that it differs from.
    offset: usize,
    base: Option<RawRecord<'a>>,
}

/// Appends the dictionary and then the steps of `records` to `out`, and returns the length of the former.
pub fn pack<'a>(records: impl Iterator<Item = RawRecord<'a>>, out: &mut Vec<u8>) -> usize {
    let (mut entries, uses) = find_distinct(records);
    let start = out.len();
    // The most frequent come first, since a small offset takes fewer bytes.
    let mut order = Vec::from_iter(0..entries.len());
    order.sort_by_key(|&index| (Reverse(entries[index].count), index));
    let mut families = HashMap::<&[u8], (usize, RawRecord<'_>)>::default();
    for index in order {
        let Entry { record, count, offset, base } = &mut entries[index];
        let family = &record.bytes()[8..FAMILY];
        match families.get(family) {
            Some(&(entry, first)) if (1..OFTEN).contains(count) && !is_borrowed(*record) => {
                (*offset, *base) = (entry, Some(first));
            }
            _ => {
                let at = out.len();
                *offset = at - start;
                out.extend_from_slice(record.bytes());
                if *count > 0 {
                    out[at..][..8].fill(0);
                    families.entry(family).or_insert((*offset, *record));
                }
            }
        }
    }
    let (length, mut clock) = (out.len() - start, Clock::default());
    for (index, time) in uses {
        let Entry { record, offset, base, .. } = entries[index as usize];
        let has_time = time.seconds().to_bits() != clock.time.seconds().to_bits();
        let flags = u64::from(has_time) * HAS_TIME + u64::from(base.is_some()) * HAS_CHANGES;
        put(out, offset as u64 / 2 + flags);
        if has_time {
            clock.put(time, out);
        }
        if let Some(base) = base {
            put_changes(base.fields(), record.fields(), out);
        }
    }
    length
}

/// The distinct records, and which of them comes when. A declaration is like no other, and is not counted.
fn find_distinct<'a>(
    records: impl Iterator<Item = RawRecord<'a>>,
) -> (Vec<Entry<'a>>, Vec<(u32, Time)>) {
    let (mut entries, mut uses) = (Vec::<Entry<'_>>::new(), Vec::new());
    let (mut table, seed) = (HashTable::<(u64, u32)>::new(), RandomState::default());
    for record in records {
        let timeless = &record.bytes()[8..];
        let hash = seed.hash_one(timeless);
        let is_same =
            |&(_, index): &(u64, u32)| &entries[index as usize].record.bytes()[8..] == timeless;
        let index = match table.find(hash, is_same) {
            Some(&(_, index)) => {
                entries[index as usize].count += 1;
                index
            }
            None => {
                let (index, may_repeat) = (entries.len() as u32, !is_declaration(record));
                entries.push(Entry { record, count: may_repeat.into(), offset: 0, base: None });
                if may_repeat {
                    table.insert_unique(hash, (hash, index), |&(hash, _)| hash);
                }
                index
            }
        };
        uses.push((index, record.time()));
    }
    (entries, uses)
}

/// Whether the event of a record points into it.
fn is_borrowed(record: RawRecord<'_>) -> bool {
    record.code == code::CARGO
        || matches!(Note::of(record), Some(Note::Summary(..) | Note::Datatype(..)))
}

/// A bit for each word of four bytes that differs, and then those differences.
fn put_changes(base: Fields<'_>, record: Fields<'_>, out: &mut Vec<u8>) {
    let words = (FAMILY..record.bytes.len()).step_by(4);
    let changes = words.map(|at| record.i32(at).wrapping_sub(base.i32(at)));
    put(out, changes.clone().rev().fold(0, |mask, change| mask << 1 | u64::from(change != 0)));
    changes.filter(|&change| change != 0).for_each(|change| put(out, zigzag(change.into())));
}

/// One record of a part.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub time: Time,
    /// Its entry, whose time means nothing.
    pub entry: RawRecord<'a>,
    /// Whether it differs from that. It is then in the reader's buffer.
    pub is_changed: bool,
}

/// The records of a part. A step that is not sound ends them.
#[derive(Clone, Debug)]
pub struct Steps<'a> {
    part: Part<'a>,
    order: ByteOrder,
    clock: Clock,
}

impl<'a> Steps<'a> {
    pub fn new(part: Part<'a>, order: ByteOrder) -> Self {
        Self { part, order, clock: Clock::default() }
    }

    #[inline(always)]
    pub fn next(&mut self, buffer: &mut [u8; LONGEST]) -> Option<Step<'a>> {
        let steps = &mut self.part.steps;
        let step = take(steps)?;
        let entry = self.part.dictionary.get(usize::try_from(step >> 2).ok()?.checked_mul(8)?..)?;
        let entry = RawRecord::parse(entry, self.order).filter(|entry| entry.is_ordinary())?;
        if step & HAS_TIME != 0 {
            self.clock.take(steps)?;
        }
        let is_changed = step & HAS_CHANGES != 0;
        if is_changed {
            let bytes = buffer.get_mut(..entry.length())?;
            bytes.copy_from_slice(entry.bytes());
            let (mut changed, mask) = (FieldsMut { bytes, order: self.order }, take(steps)?);
            for (bit, at) in (FAMILY..entry.length()).step_by(4).enumerate() {
                if mask >> bit & 1 == 1 {
                    let change = unzigzag(take(steps)?) as i32;
                    changed.i32(at, entry.fields().i32(at).wrapping_add(change));
                }
            }
        }
        Some(Step { time: self.clock.time, entry, is_changed })
    }

    /// Appends the records to `out`, as a block would hold them.
    pub fn unpack(mut self, out: &mut Vec<u8>) {
        let mut buffer = [0; LONGEST];
        while let Some(Step { time, entry, is_changed }) = self.next(&mut buffer) {
            let start = out.len();
            out.extend_from_slice(if is_changed {
                &buffer[..entry.length()]
            } else {
                entry.bytes()
            });
            set_time(&mut out[start..], self.order, time);
        }
    }
}

/// The time of the latest step. A clock gives whole nanoseconds, and any other time is stored whole.
#[derive(Clone, Copy, Debug, Default)]
struct Clock {
    time: Time,
    nanoseconds: i64,
}

impl Clock {
    /// Stands for a time that is stored whole. No step that has a time is without a difference.
    const WHOLE: u64 = 0;

    #[inline(always)]
    fn put(&mut self, time: Time, out: &mut Vec<u8>) {
        let seconds = time.seconds();
        let nanoseconds = (seconds * 1e9 + 0.5_f64.copysign(seconds)) as i64;
        let is_exact = (nanoseconds as f64 * 1e-9).to_bits() == seconds.to_bits();
        if is_exact && nanoseconds != self.nanoseconds {
            put(out, zigzag(nanoseconds.wrapping_sub(self.nanoseconds)));
            self.nanoseconds = nanoseconds;
        } else {
            put(out, Self::WHOLE);
            out.extend(seconds.to_le_bytes());
        }
        self.time = time;
    }

    #[inline(always)]
    fn take(&mut self, steps: &mut &[u8]) -> Option<()> {
        let seconds = match take(steps)? {
            Self::WHOLE => f64::from_le_bytes(steps.split_off(..8)?.try_into().ok()?),
            change => {
                self.nanoseconds = self.nanoseconds.wrapping_add(unzigzag(change));
                self.nanoseconds as f64 * 1e-9
            }
        };
        self.time = Time::from_seconds(seconds);
        self.time.is_plausible().then_some(())
    }
}

/// Appends a number as unsigned LEB128.
#[inline(always)]
pub fn put(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline(always)]
pub fn take(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

#[inline(always)]
fn zigzag(number: i64) -> u64 {
    (number << 1 ^ number >> 63) as u64
}

#[inline(always)]
fn unzigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::{Made, records_of};
    use super::*;
    use crate::clog2::padding::Padding;
    use crate::clog2::{Body, Constant, Message};

    proptest! {
        #[test]
        fn unpacking_gives_the_same_bytes(
            records in prop::collection::vec((0..5, -3..3_i32, any::<i32>(), 0..4), 0..200),
            is_big_endian: bool,
        ) {
            let order = if is_big_endian { ByteOrder::Big } else { ByteOrder::Little };
            let mut made = Made::new(order, Time::default());
            for (kind, small, large, clock) in records {
                made.time = Time::from_seconds(match clock {
                    0 => made.time.seconds(),
                    1 => f64::from(large) / 7.0,
                    _ => f64::from(small * 1000 + large / 4096) * 1e-9,
                });
                let (event, cargo) = (Message::SEND, [small as u8; 32]);
                let note = Note::Size(large.into()).encode();
                let body = match kind {
                    0 => Body::Event(small),
                    1 => Body::Cargo(7, &cargo),
                    2 => Body::Constant(Constant::FULL_PADDING),
                    3 => note.body(),
                    _ => Body::Message(Message { event, peer_comm: 0, peer: small, tag: 1, bytes: large, overtakes: 0 }),
                };
                made.push((0, 1), 0, body, Padding::default());
            }
            let (mut packed, mut unpacked) = (Vec::new(), Vec::new());
            let length = pack(records_of(&made.bytes, order), &mut packed);
            let (dictionary, steps) = packed.split_at(length);
            Steps::new(Part { dictionary, steps }, order).unpack(&mut unpacked);
            prop_assert_eq!(unpacked, made.bytes);
        }
    }
}
