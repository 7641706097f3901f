//! What a format calls to hand over its definitions and events, in whatever order it has them.

use foldhash::HashMap;

use super::spool::{Position, Sorted, Spool};
use super::{Contents, OpenOptions, Roster, Source};
use crate::knowledge::Knowledge;
use crate::{
    Category, CategoryId, CommId, Communicator, Direction, Error, ErrorKind, Event, EventKind,
    Fact, Half, Mark, Pairing, Place, Result, Size, Time, Warnings, limits,
};

/// The order of a rank's events at one time, which puts a receive inside the state that ends with
/// it and a send inside the one that starts with it.
#[derive(Clone, Copy)]
enum Phase {
    Receive,
    Leave,
    Enter,
    Point,
    /// A receive at the very time of its send, which on one rank must follow that send.
    InstantReceive,
    /// The end of a state of no length.
    InstantLeave,
}

/// Collects a trace. An event with an impossible time, rank or thread is skipped as damage.
pub(crate) struct Importer<'a> {
    pub warnings: Warnings,
    pub roster: Roster,
    pub knowledge: Knowledge,
    source: Source<'a>,
    categories: Vec<Category>,
    communicators: Vec<Communicator>,
    spool: Spool,
    /// The latest time that each rank has passed to [`Self::in_order`].
    latest: HashMap<u32, Time>,
    pairs: u32,
}

impl<'a> Importer<'a> {
    pub(super) fn new(source: Source<'a>, options: &OpenOptions) -> Self {
        Self {
            warnings: Warnings::default(),
            roster: Roster::default(),
            knowledge: Knowledge::default(),
            source,
            categories: Vec::new(),
            communicators: vec![Communicator::default()],
            spool: Spool::new(options),
            latest: HashMap::default(),
            pairs: 0,
        }
    }

    /// Says which file the following calls are about.
    pub fn begin(&mut self, source: Source<'a>) {
        self.source = source;
    }

    /// Reports damage that the reader of the current file got past, or stopped at.
    pub fn damage(&mut self, error: Error) {
        match error.kind() {
            ErrorKind::Cut => self.roster.mark_cut(&self.source),
            _ => self.roster.mark_gap(&self.source),
        }
        self.warnings.note_damage(&error.in_file(self.source.path));
    }

    pub fn add_category(&mut self, category: Category) -> CategoryId {
        self.categories.push(category);
        CategoryId(self.categories.len() as u32 - 1)
    }

    /// For definitions that come after their use.
    pub fn category_mut(&mut self, id: CategoryId) -> &mut Category {
        &mut self.categories[id.index()]
    }

    /// A new communicator, whose members are given as their ranks in it and in the world.
    pub fn add_communicator(&mut self, members: impl IntoIterator<Item = (u32, u32)>) -> CommId {
        let mut communicator = Communicator::default();
        members
            .into_iter()
            .for_each(|(comm_rank, world_rank)| communicator.admit(comm_rank, world_rank));
        communicator.seal();
        self.knowledge.declare(Fact::Communicators);
        self.communicators.push(communicator);
        CommId(self.communicators.len() as u32 - 1)
    }

    /// An event of a format that logs each rank's events in order. That order is kept.
    pub fn in_order(&mut self, time: Time, place: Place, kind: EventKind<'_>) -> Result<()> {
        if !self.accepts(time, place) {
            return Ok(());
        }
        let latest = self.latest.entry(place.rank).or_insert(time);
        *latest = latest.max(time);
        let position = Position { time: latest.sort_key(), phase: Phase::Point as u64, tie: 0 };
        self.push(&Event { time, place, kind }, position)
    }

    /// An instant or a message half, to be sorted by its time among whole states.
    pub fn by_time(&mut self, time: Time, place: Place, kind: EventKind<'_>) -> Result<()> {
        let phase = match kind {
            EventKind::Message(Half { direction: Direction::Receive, .. }) => Phase::Receive,
            _ => Phase::Point,
        };
        if self.accepts(time, place) {
            self.push_sorted(Event { time, place, kind }, phase, 0)
        } else {
            Ok(())
        }
    }

    /// A whole state. One that ends before it starts keeps both its times.
    pub fn state(
        &mut self,
        [start, end]: [Time; 2],
        place: Place,
        category: CategoryId,
        cargo: &[u8],
    ) -> Result<()> {
        if !(self.accepts(start, place) && self.accepts(end, place)) {
            return Ok(());
        }
        let pairing = self.next_pairing();
        let enter = Event {
            time: start,
            place,
            kind: EventKind::Enter(Mark { pairing, ..Mark::new(category, cargo) }),
        };
        let leave = Event {
            time: end,
            place,
            kind: EventKind::Leave(Mark { pairing, ..Mark::new(category, &[]) }),
        };
        // The longer state starts first and the later one ends first. Of two that are alike, the
        // first to arrive is the outer.
        self.push_sorted(enter, Phase::Enter, !end.sort_key())?;
        let phase = if end > start { Phase::Leave } else { Phase::InstantLeave };
        let position = Position {
            time: end.max(start).sort_key(),
            phase: phase as u64,
            tie: !start.sort_key(),
        };
        self.push(&leave, position)
    }

    /// A whole message.
    pub fn message(
        &mut self,
        send: (Time, Place),
        receive: (Time, Place),
        tag: i32,
        size: Size,
    ) -> Result<()> {
        if !(self.accepts(send.0, send.1) && self.accepts(receive.0, receive.1)) {
            return Ok(());
        }
        let pairing = self.next_pairing();
        let event = |direction, (time, place), peer: Place| {
            let (peer_comm, peer_comm_rank) = (peer.comm, peer.comm_rank as i32);
            let half = Half {
                direction,
                peer: Some(peer.rank),
                peer_comm,
                peer_comm_rank,
                tag,
                size,
                pairing,
            };
            Event { time, place, kind: EventKind::Message(half) }
        };
        let phase = if receive.0 == send.0 { Phase::InstantReceive } else { Phase::Receive };
        self.push_sorted(event(Direction::Send, send, receive.1), Phase::Point, 0)?;
        self.push_sorted(event(Direction::Receive, receive, send.1), phase, 0)
    }

    pub(super) fn finish(self) -> Result<(Contents, Sorted)> {
        let Self { warnings, roster, knowledge, categories, communicators, spool, .. } = self;
        let sites = Vec::new();
        Ok((
            Contents {
                categories,
                communicators,
                sites,
                counters: Vec::new(),
                knowledge,
                roster,
                warnings,
            },
            spool.sort()?,
        ))
    }

    /// Numbers come round again only after four billion other pairs.
    fn next_pairing(&mut self) -> Pairing {
        self.pairs = (self.pairs + 1) % (u32::MAX - 1);
        Pairing::Known(self.pairs)
    }

    fn accepts(&mut self, time: Time, place: Place) -> bool {
        let possible = time.is_plausible()
            && place.rank.max(place.comm_rank) < limits::RANKS
            && place.thread < limits::THREADS;
        if !possible {
            self.roster.mark_gap(&self.source);
            self.warnings.add(
                "records_beyond_limits",
                "records beyond the limits on times, ranks or threads, skipped",
                1,
                true,
                || format!("{}, {place} at {:e} s", self.source.path.display(), time.seconds()),
            );
        }
        possible
    }

    fn push_sorted(&mut self, event: Event<'_>, phase: Phase, tie: u64) -> Result<()> {
        self.push(&event, Position { time: event.time.sort_key(), phase: phase as u64, tie })
    }

    fn push(&mut self, event: &Event<'_>, position: Position) -> Result<()> {
        let rank = self.roster.enrol(event.place.rank, &self.source)?;
        rank.events += 1;
        rank.threads = rank.threads.max(event.place.thread + 1);
        self.spool.push(event, position)
    }
}
