//! Events in scratch space, sorted by rank and time, for formats that are not stored that way.

use bytemuck::{Pod, Zeroable};

use super::{Buffer, OpenOptions, Scratch};
use crate::{
    CategoryId, Collective, CommChange, CommId, CounterId, Direction, Event, EventKind, Half,
    Helper, Link, Mark, Pairing, Partner, Place, Polling, Reading, Relation, Request, RequestId,
    Result, SiteId, Size, StackId, StackSample, ThreadState, Time, Usage,
};

/// Where an event sorts among those of its rank. Equal positions keep the order of arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Position {
    pub time: u64,
    pub phase: u64,
    pub tie: u64,
}

/// An event of fixed size.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    position: Position,
    arrival: u64,
    time: f64,
    place: [u32; 4],
    packed: Packed,
}

/// An [`EventKind`] as numbers. What `amount` and `words` mean depends on `kind`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Packed {
    amount: i64,
    words: [u32; 4],
    /// The number or the count of a pairing, and which of them it is.
    pairing: u32,
    pairing_kind: u16,
    kind: u8,
    /// The direction of a half, or the position of a step or a relation in its list.
    variant: u8,
}

mod kind {
    pub const ENTER: u8 = 0;
    pub const LEAVE: u8 = 1;
    pub const INSTANT: u8 = 2;
    pub const MESSAGE: u8 = 3;
    pub const EXPECT: u8 = 4;
    pub const FOUND: u8 = 5;
    pub const PING: u8 = 6;
    pub const COLLECTIVE: u8 = 7;
    pub const REQUEST: u8 = 8;
    pub const PARTNER: u8 = 9;
    pub const POLLING: u8 = 10;
    pub const PAUSE: u8 = 11;
    pub const RESUME: u8 = 12;
    pub const COUNTER: u8 = 13;
    pub const SHIFT: u8 = 14;
    pub const COMMUNICATOR: u8 = 15;
    pub const ALIVE: u8 = 16;
    pub const LINK: u8 = 17;
    pub const STACK: u8 = 18;
    pub const USAGE: u8 = 19;
}

/// What stands for a peer, a site or a communicator that an event does not have.
const NONE: u32 = u32::MAX;

impl Packed {
    /// Every kind is named here, so that a new one cannot be forgotten. Cargo goes to `cargoes`.
    fn of(kind: EventKind<'_>, cargoes: &mut Scratch) -> Result<Self> {
        let new = |kind, variant, amount, given: &[u32]| {
            let words = std::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
            Self { kind, variant, amount, words, ..Self::zeroed() }
        };
        let mut mark = |kind, Mark { category, pairing, cargo, site }| {
            let (start, site) = (cargoes.len() as i64, site.map_or(NONE, |it| it.index() as u32));
            let packed = new(kind, 0, start, &[category.0, cargo.len() as u32, site]);
            cargoes.push(cargo).map(|()| packed.with(pairing))
        };
        let half =
            |kind, Half { direction, peer, peer_comm, peer_comm_rank, tag, size, pairing }| {
                let words = [peer.unwrap_or(NONE), peer_comm.0, peer_comm_rank as u32, tag as u32];
                new(kind, direction as u8, size.0, &words).with(pairing)
            };
        let request = |step, RequestId(id), word| new(kind::REQUEST, step, id as i64, &[word]);
        let change = |step, CommId(comm)| new(kind::COMMUNICATOR, step, 0, &[comm]);
        let real = |value: f64| value.to_bits() as i64;
        Ok(match kind {
            EventKind::Enter(it) => mark(kind::ENTER, it)?,
            EventKind::Leave(it) => mark(kind::LEAVE, it)?,
            EventKind::Instant(it) => mark(kind::INSTANT, it)?,
            EventKind::Message(it) => half(kind::MESSAGE, it),
            EventKind::Expect(it) => half(kind::EXPECT, it),
            EventKind::Found(it) => half(kind::FOUND, it),
            EventKind::Ping(it) => half(kind::PING, it),
            EventKind::Collective(Collective { root, bytes, intercommunicator, elements }) => {
                let words =
                    [root as u32, intercommunicator.map_or(NONE, |comm| comm.0), elements.encode()];
                new(kind::COLLECTIVE, 0, bytes, &words)
            }
            EventKind::Request(Request::Send(id)) => request(0, id, 0),
            EventKind::Request(Request::Receive(id)) => request(1, id, 0),
            EventKind::Request(Request::Collective(id, category)) => request(2, id, category.0),
            EventKind::Request(Request::Await(id)) => request(3, id, 0),
            EventKind::Request(Request::Complete(id)) => request(4, id, 0),
            EventKind::Request(Request::Drop(id)) => request(5, id, 0),
            EventKind::Partner(Partner { rank, relation, bytes }) => {
                new(kind::PARTNER, relation as u8, bytes, &[rank])
            }
            EventKind::Polling(Polling { calls, elsewhere }) => {
                new(kind::POLLING, 0, real(elsewhere), &[calls as u32, (calls >> 32) as u32])
            }
            EventKind::Link(Link { id, direction, category }) => {
                new(kind::LINK, direction as u8, id as i64, &[category.0])
            }
            EventKind::Pause => new(kind::PAUSE, 0, 0, &[]),
            EventKind::Resume => new(kind::RESUME, 0, 0, &[]),
            EventKind::Counter(Reading { counter, value }) => {
                new(kind::COUNTER, 0, real(value), &[counter.0])
            }
            EventKind::Stack(StackSample { stack, state, helper, age, seconds }) => {
                let stack = stack.map_or(NONE, |it| it.index() as u32);
                let helper = helper.map_or(0, Helper::get).into();
                new(kind::STACK, state as u8, 0, &[helper, stack, age.to_bits(), seconds.to_bits()])
            }
            EventKind::Usage(usage) => {
                let (start, helper) = (cargoes.len() as i64, usage.helper.map_or(0, Helper::get));
                cargoes.push(bytemuck::bytes_of(&usage.figures()))?;
                new(kind::USAGE, 0, start, &[helper.into()])
            }
            EventKind::Shift(seconds) => new(kind::SHIFT, 0, real(seconds), &[]),
            EventKind::Communicator(CommChange::LocalSide(side)) => change(0, side),
            EventKind::Communicator(CommChange::RemoteSide(side)) => change(1, side),
            EventKind::Communicator(CommChange::Freed) => change(2, CommId::WORLD),
            // These come only from a format that is read in place, since they point into its file.
            EventKind::Native(_)
            | EventKind::Summary(_)
            | EventKind::Datatype(_)
            | EventKind::Dropped(_)
            | EventKind::Alive => new(kind::ALIVE, 0, 0, &[]),
        })
    }

    fn with(self, pairing: Pairing) -> Self {
        let (pairing_kind, pairing) = match pairing {
            Pairing::InOrder => (0, 0),
            Pairing::Overtakes(count) => (1, count),
            Pairing::Known(number) => (2, number),
            Pairing::Unlogged => (3, 0),
        };
        Self { pairing_kind, pairing, ..self }
    }

    #[inline]
    fn unpack(self, cargoes: &[u8]) -> EventKind<'_> {
        let Self { amount, words, pairing, pairing_kind, kind, variant } = self;
        let pairing = [
            Pairing::InOrder,
            Pairing::Overtakes(pairing),
            Pairing::Known(pairing),
            Pairing::Unlogged,
        ][usize::from(pairing_kind)];
        let given = |word: u32| (word != NONE).then_some(word);
        let mark = || Mark {
            category: CategoryId(words[0]),
            pairing,
            cargo: &cargoes[amount as usize..][..words[1] as usize],
            site: given(words[2]).map(SiteId::from_index),
        };
        let half = || Half {
            direction: [Direction::Send, Direction::Receive][usize::from(variant)],
            peer: given(words[0]),
            peer_comm: CommId(words[1]),
            peer_comm_rank: words[2] as i32,
            tag: words[3] as i32,
            size: Size(amount),
            pairing,
        };
        let (id, real) = (RequestId(amount as u64), f64::from_bits(amount as u64));
        match kind {
            kind::ENTER => EventKind::Enter(mark()),
            kind::LEAVE => EventKind::Leave(mark()),
            kind::INSTANT => EventKind::Instant(mark()),
            kind::MESSAGE => EventKind::Message(half()),
            kind::EXPECT => EventKind::Expect(half()),
            kind::FOUND => EventKind::Found(half()),
            kind::PING => EventKind::Ping(half()),
            kind::COLLECTIVE => EventKind::Collective(Collective {
                intercommunicator: given(words[1]).map(CommId),
                elements: crate::Elements::decode(words[2]),
                ..Collective::new(words[0] as i32, amount)
            }),
            kind::REQUEST => EventKind::Request(match variant {
                0 => Request::Send(id),
                1 => Request::Receive(id),
                2 => Request::Collective(id, CategoryId(words[0])),
                3 => Request::Await(id),
                4 => Request::Complete(id),
                _ => Request::Drop(id),
            }),
            kind::PARTNER => {
                let relation = Relation::ALL[usize::from(variant)];
                EventKind::Partner(Partner { rank: words[0], relation, bytes: amount })
            }
            kind::POLLING => {
                let calls = u64::from(words[0]) | u64::from(words[1]) << 32;
                EventKind::Polling(Polling { calls, elsewhere: real })
            }
            kind::LINK => {
                let (direction, category) = (half().direction, CategoryId(words[0]));
                EventKind::Link(Link { id: id.0, direction, category })
            }
            kind::PAUSE => EventKind::Pause,
            kind::RESUME => EventKind::Resume,
            kind::COUNTER => {
                EventKind::Counter(Reading { counter: CounterId(words[0]), value: real })
            }
            kind::STACK => EventKind::Stack(StackSample {
                stack: given(words[1]).map(StackId::from_index),
                state: ThreadState::ALL[usize::from(variant)],
                helper: Helper::new(words[0] as u16),
                age: f32::from_bits(words[2]),
                seconds: f32::from_bits(words[3]),
            }),
            kind::USAGE => {
                let figures = &cargoes[amount as usize..][..size_of::<[f32; 8]>()];
                Usage::of(Helper::new(words[0] as u16), bytemuck::pod_read_unaligned(figures))
                    .map_or(EventKind::Alive, EventKind::Usage)
            }
            kind::SHIFT => EventKind::Shift(real),
            kind::COMMUNICATOR => EventKind::Communicator(match variant {
                0 => CommChange::LocalSide(CommId(words[0])),
                1 => CommChange::RemoteSide(CommId(words[0])),
                _ => CommChange::Freed,
            }),
            _ => EventKind::Alive,
        }
    }
}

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
        let packed = Packed::of(event.kind, &mut self.cargo)?;
        let Place { rank, thread, comm, comm_rank } = event.place;
        // Of whole states that are alike, the first to start must be the last to end.
        let arrival = self.entries.len() as u64;
        let is_whole_end =
            matches!(event.kind, EventKind::Leave(end) if end.pairing != Pairing::InOrder);
        let entry = Entry {
            position,
            arrival: if is_whole_end { !arrival } else { arrival },
            time: event.time.seconds(),
            place: [rank, thread, comm.0, comm_rank],
            packed,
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
#[derive(Clone, Debug)]
pub(super) struct Events<'a> {
    entries: std::slice::Iter<'a, Entry>,
    cargo: &'a [u8],
}

impl<'a> Iterator for Events<'a> {
    type Item = Event<'a>;

    fn next(&mut self) -> Option<Event<'a>> {
        let &Entry { time, place: [rank, thread, comm, comm_rank], packed, .. } =
            self.entries.next()?;
        let place = Place { rank, thread, comm: CommId(comm), comm_rank };
        Some(Event { time: Time::from_seconds(time), place, kind: packed.unpack(self.cargo) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_event_survives_with_all_its_fields() {
        let (category, comm, id) = (CategoryId(3), CommId(4), RequestId(u64::MAX - 5));
        let mut kinds = vec![
            EventKind::Collective(Collective::new(-1, 1 << 40)),
            EventKind::Collective(Collective {
                intercommunicator: Some(comm),
                elements: crate::Elements::decode(0x302),
                ..Collective::new(2, 8)
            }),
            EventKind::Polling(Polling { calls: 7 << 33 | 9, elsewhere: 0.25 }),
            EventKind::Counter(Reading { counter: CounterId(6), value: -1.5 }),
            EventKind::Shift(0.125),
            EventKind::Stack(StackSample {
                stack: Some(StackId::from_index(8)),
                state: ThreadState::Faulting,
                helper: Helper::new(2),
                age: 0.5,
                seconds: 0.01,
            }),
            EventKind::Usage(Usage { no_core: 0.25, resident: 1e9, ..Usage::default() }),
            EventKind::Link(Link { id: 5 << 32, direction: Direction::Receive, category }),
            EventKind::Pause,
            EventKind::Resume,
            EventKind::Alive,
        ];
        let steps =
            [Request::Send, Request::Receive, Request::Await, Request::Complete, Request::Drop];
        kinds.extend(steps.map(|step| EventKind::Request(step(id))));
        kinds.push(EventKind::Request(Request::Collective(id, category)));
        let changes =
            [CommChange::LocalSide(comm), CommChange::RemoteSide(comm), CommChange::Freed];
        kinds.extend(changes.map(EventKind::Communicator));
        kinds.extend(
            Relation::ALL
                .map(|relation| EventKind::Partner(Partner { rank: 9, relation, bytes: 64 })),
        );
        for pairing in
            [Pairing::InOrder, Pairing::Overtakes(2), Pairing::Known(0), Pairing::Unlogged]
        {
            for (site, cargo) in [(None, &b""[..]), (Some(SiteId::from_index(0)), b"cargo")] {
                let mark = Mark { category, pairing, cargo, site };
                kinds.extend(
                    [EventKind::Enter, EventKind::Leave, EventKind::Instant].map(|it| it(mark)),
                );
            }
            for (direction, peer) in [(Direction::Send, 5), (Direction::Receive, -2)] {
                let half = Half {
                    pairing,
                    peer_comm: comm,
                    ..Half::world(direction, peer, -7, Size::from_elements(3))
                };
                kinds.extend(
                    [EventKind::Message, EventKind::Expect, EventKind::Found, EventKind::Ping]
                        .map(|it| it(half)),
                );
            }
        }

        let mut cargoes = Scratch::new(&OpenOptions::new());
        let packed: Vec<_> =
            kinds.iter().map(|&kind| Packed::of(kind, &mut cargoes).unwrap()).collect();
        let cargoes = cargoes.finish().unwrap();
        assert_eq!(packed.iter().map(|it| it.unpack(&cargoes)).collect::<Vec<_>>(), kinds);
    }
}
