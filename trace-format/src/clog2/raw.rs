//! One record's bytes, and decoding them.

use super::note::Note;
use super::padding::Padding;
use super::record::{HEADER_LENGTH, LENGTHS, code, padding_offset};
use super::{
    Body, Collective, Comm, CommKind, Constant, EventDef, GlobalId, Message, Record, Source,
    StateDef,
};
use crate::bytes::Fields;
use crate::{ByteOrder, CommId, Time, limits};

/// The bytes by which reading looks ahead. A merge reads more files at once than the processor
/// follows by itself.
pub(super) const PREFETCH_DISTANCE: usize = 768;

/// A record that no neutral event stands for: see [`Native`](crate::Native).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NativeRecord<'a> {
    pub(super) record: RawRecord<'a>,
    /// The trace's id for the communicator that it creates.
    pub(crate) created: Option<CommId>,
}

impl<'a> NativeRecord<'a> {
    /// Its body, as a merged file would hold it.
    pub fn body(&self) -> Body<'a> {
        match (self.record.decode().body, self.created) {
            (Body::Comm(comm), Some(id)) => Body::Comm(Comm { id: id.0 as i32, ..comm }),
            (body, _) => body,
        }
    }
}

/// A whole record with a plausible header, not yet decoded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RawRecord<'a> {
    bytes: &'a [u8],
    order: ByteOrder,
    pub(crate) code: u8,
}

impl<'a> RawRecord<'a> {
    /// The record that `bytes` starts with.
    #[inline(always)]
    pub(crate) fn parse(bytes: &'a [u8], order: ByteOrder) -> Option<Self> {
        let header = Fields { bytes: bytes.get(..HEADER_LENGTH)?, order };
        let code = header.i32(20) as usize;
        let record = Self { bytes: bytes.get(..*LENGTHS.get(code)?)?, order, code: code as u8 };
        // MPE leaves junk in the headers of some end markers.
        (record.is_plausible() || !record.is_ordinary()).then_some(record)
    }

    #[inline(always)]
    fn is_plausible(self) -> bool {
        self.time().is_plausible()
            && self.line().1 < limits::RANKS
            && self.thread() < limits::THREADS
    }

    /// Takes a record of one type from the start of `bytes`, if it is sound.
    #[inline(always)]
    pub(crate) fn take_plausible(bytes: &mut &'a [u8], order: ByteOrder, code: u8) -> Option<Self> {
        Self::take_if(bytes, order, code, Self::is_plausible)
    }

    /// Takes an ordinary record from the start of `bytes`.
    #[inline(always)]
    pub(crate) fn take_ordinary(bytes: &mut &'a [u8], order: ByteOrder) -> Option<Self> {
        let record = Self::parse(bytes, order).filter(|record| record.is_ordinary())?;
        Some(record.taken_from(bytes))
    }

    /// Takes a record of one type from the start of `bytes`, if it is wanted. Its header is not
    /// checked before that.
    #[inline(always)]
    pub(crate) fn take_if(
        bytes: &mut &'a [u8],
        order: ByteOrder,
        code: u8,
        is_wanted: impl FnOnce(Self) -> bool,
    ) -> Option<Self> {
        let record = Self { bytes: bytes.get(..LENGTHS[usize::from(code)])?, order, code };
        (record.fields().i32(20) == code.into() && is_wanted(record))
            .then(|| record.taken_from(bytes))
    }

    #[inline(always)]
    fn taken_from(self, bytes: &mut &'a [u8]) -> Self {
        *bytes = &bytes[self.length()..];
        prefetch_index::prefetch_index(*bytes, PREFETCH_DISTANCE);
        self
    }

    /// Why `bytes` does not start with an ordinary record.
    pub(crate) fn diagnose(bytes: &[u8], order: ByteOrder) -> String {
        let Some(header) = bytes.get(..HEADER_LENGTH).map(|bytes| Fields { bytes, order }) else {
            return "the block has no end marker".to_owned();
        };
        let (time, rank, thread, code) =
            (header.time(0), header.i32(12), header.i32(16), header.i32(20));
        match LENGTHS.get(code as usize) {
            None => format!("there is no record type {code}"),
            Some(&length) if length > bytes.len() => {
                format!("a record of type {code} crosses the end of its block")
            }
            Some(_) if !time.is_plausible() => format!(
                "the time {:e} is beyond the limit of {:e} s",
                time.seconds(),
                limits::SECONDS
            ),
            Some(_) => format!(
                "rank {rank}, thread {thread} is outside the limits of {} ranks and {} threads",
                limits::RANKS,
                limits::THREADS
            ),
        }
    }

    /// Whether it is anything but an end marker.
    #[inline(always)]
    pub(crate) fn is_ordinary(self) -> bool {
        self.code > code::END_BLOCK
    }

    #[inline(always)]
    pub(crate) fn length(self) -> usize {
        self.bytes.len()
    }

    #[inline(always)]
    pub(crate) fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    #[inline(always)]
    pub(crate) fn fields(self) -> Fields<'a> {
        Fields { bytes: self.bytes, order: self.order }
    }

    #[inline(always)]
    pub(crate) fn time(self) -> Time {
        self.fields().time(0)
    }

    /// The communicator, and the rank in it.
    #[inline(always)]
    pub(crate) fn line(self) -> (i32, u32) {
        (self.fields().i32(8), self.fields().i32(12) as u32)
    }

    #[inline(always)]
    pub(crate) fn thread(self) -> u32 {
        self.fields().i32(16) as u32
    }

    /// The number of a bare event or of one with cargo.
    #[inline(always)]
    pub(crate) fn event(self) -> i32 {
        self.fields().i32(24)
    }

    /// The padding of an event or a message, which in most files is junk.
    #[inline(always)]
    pub(crate) fn padding(self) -> Padding {
        let fields = Fields { bytes: self.bytes, order: ByteOrder::Little };
        Padding(fields.i32(padding_offset(self.code)) as u32)
    }

    /// How many events it stands for, in a file whose padding is or is not of version 2.
    #[inline(always)]
    pub(crate) fn event_count(self, has_full_padding: bool) -> u64 {
        match self.code {
            code::EVENT | code::CARGO | code::MESSAGE => {
                1 + u64::from(has_full_padding && self.padding().request().is_some())
            }
            code::SOURCE => Note::of(self).map_or(1, |note| note.event_count() as u64),
            _ => 1,
        }
    }

    /// The cargo of an event, which for a bare one is empty.
    #[inline(always)]
    pub(crate) fn cargo(self) -> &'a [u8] {
        &self.bytes[32..]
    }

    #[inline(always)]
    pub(crate) fn message(self) -> Message {
        let f = self.fields();
        Message {
            event: f.i32(24),
            peer_comm: f.i32(28),
            peer: f.i32(32),
            tag: f.i32(36),
            bytes: f.i32(40),
            overtakes: f.i32(44),
        }
    }

    #[inline(always)]
    pub(crate) fn decode(self) -> Record<'a> {
        let f = self.fields();
        let body = match self.code {
            code::EVENT => Body::Event(self.event()),
            code::CARGO => Body::Cargo(self.event(), self.cargo()),
            code::MESSAGE => Body::Message(self.message()),
            _ => Self::rare_body(self.code, self.bytes, self.order),
        };
        Record { time: self.time(), comm: f.i32(8), rank: f.i32(12), thread: f.i32(16), body }
    }

    /// It takes the parts of a record, so that the usual ones can stay in registers.
    fn rare_body(code: u8, bytes: &'a [u8], order: ByteOrder) -> Body<'a> {
        let f = Fields { bytes, order };
        match code {
            code::END_LOG => Body::EndLog,
            code::END_BLOCK => Body::EndBlock,
            code::STATE_DEF => Body::StateDef(StateDef {
                id: f.i32(24),
                start: f.i32(28),
                end: f.i32(32),
                color: f.text(40, 24),
                name: f.text(64, 32),
                format: f.text(96, 40),
            }),
            code::EVENT_DEF => Body::EventDef(EventDef {
                event: f.i32(24),
                color: f.text(32, 24),
                name: f.text(56, 32),
                format: f.text(88, 40),
            }),
            code::CONSTANT => Body::Constant(Constant {
                event: f.i32(24),
                value: f.i32(28),
                name: f.text(32, 32),
            }),
            code::COLLECTIVE => {
                Body::Collective(Collective { event: f.i32(24), root: f.i32(28), bytes: f.i32(32) })
            }
            code::COMM => Body::Comm(Comm {
                kind: CommKind(f.i32(24)),
                id: f.i32(28),
                rank: f.i32(32),
                world_rank: f.i32(36),
                global_id: global_id(f, 40),
            }),
            code::SOURCE => {
                Body::Source(Source { id: f.i32(24), line: f.i32(28), file: f.text(32, 40) })
            }
            _ => Body::Shift(f.f64(24)),
        }
    }
}

pub(crate) fn global_id(fields: Fields<'_>, at: usize) -> GlobalId {
    GlobalId::new(fields.i32(at), fields.time(at + 4), fields.text(at + 12, 20))
}
