//! Events in scratch space, sorted by rank and time, for formats that are not stored that way.

use bytemuck::{Pod, Zeroable};

use super::{Buffer, OpenOptions, Scratch};
use crate::{
    CategoryId, Collective, CommId, Direction, Event, EventKind, Half, Mark, Other, Pairing, Place,
    Result, Size, Time,
};

/// Where an event sorts among those of its rank. Equal positions keep the order of arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Position {
    pub time: u64,
    pub phase: u64,
    pub tie: u64,
}

/// An event of fixed size. The meaning of `words` and `amount` depends on `kind`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    position: Position,
    arrival: u64,
    time: f64,
    amount: i64,
    place: [u32; 4],
    words: [u32; 4],
    /// One more than the number of a known pairing.
    pairing: u32,
    kind: u32,
}

mod kind {
    pub const ENTER: u32 = 0;
    pub const LEAVE: u32 = 1;
    pub const INSTANT: u32 = 2;
    pub const SEND: u32 = 3;
    pub const RECEIVE: u32 = 4;
    pub const COLLECTIVE: u32 = 5;
    pub const SHIFT: u32 = 6;
    pub const OTHER: u32 = 7;
}

const NO_PEER: u32 = u32::MAX;

/// Events on their way in.
pub(super) struct Spool {
    entries: Scratch,
    cargo: Scratch,
}

impl Spool {
    pub fn new(options: &OpenOptions) -> Self {
        Self { entries: Scratch::new(options), cargo: Scratch::new(options) }
    }

    pub fn push(&mut self, event: &Event<'_>, position: Position) -> Result<()> {
        let mut mark = |kind, mark: Mark<'_>| -> Result<_> {
            let start = self.cargo.len() as i64;
            self.cargo.push(mark.cargo)?;
            Ok((kind, [mark.category.0, mark.cargo.len() as u32, 0, 0], start, mark.pairing))
        };
        let (kind, words, amount, pairing) = match event.kind {
            EventKind::Enter(start) => mark(kind::ENTER, start)?,
            EventKind::Leave(end) => mark(kind::LEAVE, end)?,
            EventKind::Instant(instant) => mark(kind::INSTANT, instant)?,
            EventKind::Message(half) => {
                let kind =
                    if half.direction == Direction::Send { kind::SEND } else { kind::RECEIVE };
                let words = [
                    half.peer.unwrap_or(NO_PEER),
                    half.peer_comm.0,
                    half.peer_comm_rank as u32,
                    half.tag as u32,
                ];
                (kind, words, half.size.0, half.pairing)
            }
            EventKind::Collective(call) => {
                (kind::COLLECTIVE, [call.root as u32, 0, 0, 0], call.bytes, Pairing::InOrder)
            }
            EventKind::Shift(seconds) => {
                (kind::SHIFT, [0; 4], seconds.to_bits() as i64, Pairing::InOrder)
            }
            // None of the formats that are spooled has the other kinds.
            _ => (kind::OTHER, [0; 4], 0, Pairing::InOrder),
        };
        let Place { rank, thread, comm, comm_rank } = event.place;
        // Of whole states that are alike, the first to start must be the last to end.
        let arrival = self.entries.len() as u64;
        let is_whole_end = kind == kind::LEAVE && pairing != Pairing::InOrder;
        let entry = Entry {
            position,
            arrival: if is_whole_end { !arrival } else { arrival },
            time: event.time.seconds(),
            amount,
            place: [rank, thread, comm.0, comm_rank],
            words,
            pairing: if let Pairing::Known(number) = pairing { number + 1 } else { 0 },
            kind,
        };
        self.entries.push(bytemuck::bytes_of(&entry))
    }

    /// Sorts in place, which takes no memory beyond the scratch space.
    pub fn sort(self) -> Result<Sorted> {
        let mut entries = self.entries.finish()?;
        entries
            .items_mut::<Entry>()
            .sort_unstable_by_key(|entry| (entry.place[0], entry.position, entry.arrival));
        Ok(Sorted { entries, cargo: self.cargo.finish()? })
    }
}

/// Events ready to be read.
#[derive(Debug)]
pub(super) struct Sorted {
    entries: Buffer,
    cargo: Buffer,
}

impl Sorted {
    pub fn events(&self, rank: u32) -> Events<'_> {
        let entries = self.entries.items::<Entry>();
        let start = entries.partition_point(|entry| entry.place[0] < rank);
        let end = entries.partition_point(|entry| entry.place[0] <= rank);
        Events { entries: entries[start..end].iter(), cargo: &self.cargo }
    }
}

/// One rank's events.
#[derive(Clone, Debug, Default)]
pub(super) struct Events<'a> {
    entries: std::slice::Iter<'a, Entry>,
    cargo: &'a [u8],
}

impl<'a> Iterator for Events<'a> {
    type Item = Event<'a>;

    fn next(&mut self) -> Option<Event<'a>> {
        let &Entry {
            time,
            amount,
            place: [rank, thread, comm, comm_rank],
            words,
            pairing,
            kind,
            ..
        } = self.entries.next()?;
        let pairing = pairing.checked_sub(1).map_or(Pairing::InOrder, Pairing::Known);
        let mark = || Mark {
            category: CategoryId(words[0]),
            pairing,
            cargo: &self.cargo[amount as usize..][..words[1] as usize],
            site: None,
        };
        let half = |direction| Half {
            direction,
            peer: Some(words[0]).filter(|&peer| peer != NO_PEER),
            peer_comm: CommId(words[1]),
            peer_comm_rank: words[2] as i32,
            tag: words[3] as i32,
            size: Size(amount),
            pairing,
        };
        let kind = match kind {
            kind::ENTER => EventKind::Enter(mark()),
            kind::LEAVE => EventKind::Leave(mark()),
            kind::INSTANT => EventKind::Instant(mark()),
            kind::SEND => EventKind::Message(half(Direction::Send)),
            kind::RECEIVE => EventKind::Message(half(Direction::Receive)),
            kind::COLLECTIVE => EventKind::Collective(Collective::new(words[0] as i32, amount)),
            kind::SHIFT => EventKind::Shift(f64::from_bits(amount as u64)),
            _ => EventKind::Other(Other::default()),
        };
        Some(Event {
            time: Time::from_seconds(time),
            place: Place { rank, thread, comm: CommId(comm), comm_rank },
            kind,
        })
    }
}
