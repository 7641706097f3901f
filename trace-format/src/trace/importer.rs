//! What a format calls to hand over its definitions and events, in whatever order it has them.

use foldhash::HashMap;

use super::spool::{Position, Sorted, Spool};
use super::{Contents, OpenOptions, Roster, Source};
use crate::knowledge::Knowledge;
use crate::mpi::{Form, Function, Operation};
use crate::{
    Category, CategoryId, CommId, Communicator, Counter, Direction, Error, ErrorKind, Event,
    EventKind, Fact, Half, Mark, Pairing, Place, Polling, Result, Shape, Site, Size, StandIn, Time,
    Warnings, limits,
};

/// The order of a rank's events at one time, which puts a receive inside the state that ends with
/// it and a send inside the one that starts with it.
#[derive(Clone, Copy)]
enum Phase {
    Receive,
    Leave,
    /// A call of no length that posts a receive or completes a request. With a coarse timer it is
    /// common, and is no part of the call that starts at the same time.
    BriefCall,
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
    /// Those that events refer to, by their position.
    pub sites: Vec<Site>,
    pub counters: Vec<Counter>,
    source: Source<'a>,
    categories: Vec<Category>,
    communicators: Vec<Communicator>,
    spool: Spool,
    /// The latest time that each rank has passed to [`Self::in_order`].
    latest: HashMap<u32, Time>,
    pairs: u32,
    /// The category of [`StandIn::Finalize`], once there has been one.
    finalize: Option<CategoryId>,
}

impl<'a> Importer<'a> {
    pub(super) fn new(source: Source<'a>, options: &OpenOptions) -> Self {
        Self {
            warnings: Warnings::default(),
            roster: Roster::default(),
            knowledge: Knowledge::default(),
            sites: Vec::new(),
            counters: Vec::new(),
            source,
            categories: Vec::new(),
            communicators: vec![Communicator::default()],
            spool: Spool::new(options),
            latest: HashMap::default(),
            pairs: 0,
            finalize: None,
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
    pub fn state(&mut self, [start, end]: [Time; 2], place: Place, mark: Mark<'_>) -> Result<()> {
        if !(self.accepts(start, place) && self.accepts(end, place)) {
            return Ok(());
        }
        if let Some(stand_in) = StandIn::named(self.categories[mark.category.index()].name()) {
            return self.stand_in(stand_in, [start, end], place);
        }
        let pairing = self.next_pairing();
        let enter = Event { time: start, place, kind: EventKind::Enter(Mark { pairing, ..mark }) };
        let leave = Event {
            time: end,
            place,
            kind: EventKind::Leave(Mark { pairing, ..Mark::new(mark.category, &[]) }),
        };
        let function = self.categories[mark.category.index()].function();
        let handles_request = |it: Function| match it.operation() {
            Operation::Receive => it.form() == Form::Nonblocking,
            operation => matches!(operation, Operation::Wait | Operation::Test),
        };
        if start == end && function.is_some_and(handles_request) {
            self.push_sorted(enter, Phase::BriefCall, 0)?;
            return self.push_sorted(leave, Phase::BriefCall, 0);
        }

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

    /// A state that has no end, and that sorts among whole ones as if it had the one given.
    pub fn unfinished_state(
        &mut self,
        [start, end]: [Time; 2],
        place: Place,
        mark: Mark<'_>,
    ) -> Result<()> {
        if !self.accepts(start, place) {
            return Ok(());
        }
        let kind = EventKind::Enter(Mark { pairing: self.next_pairing(), ..mark });
        self.push_sorted(Event { time: start, place, kind }, Phase::Enter, !end.sort_key())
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
        let Self {
            categories, communicators, sites, counters, knowledge, roster, warnings, ..
        } = self;
        let contents = Contents {
            categories,
            communicators,
            sites,
            stacks: Default::default(),
            counters,
            knowledge,
            roster,
            warnings,
        };
        Ok((contents, self.spool.sort()?))
    }

    fn stand_in(&mut self, stand_in: StandIn, [start, end]: [Time; 2], place: Place) -> Result<()> {
        let at_end = match stand_in {
            StandIn::WorldSize(size) => {
                self.roster.claim_world_size(size.min(limits::RANKS));
                return Ok(());
            }
            StandIn::Gap => {
                self.roster.enrol(place.rank, &self.source)?.gap = Some(0);
                return Ok(());
            }
            StandIn::Finalize => {
                let instant = || Category::new(Shape::Instant, StandIn::FINALIZE.to_owned(), None);
                let category = self.finalize.unwrap_or_else(|| self.add_category(instant()));
                EventKind::Instant(Mark::new(*self.finalize.insert(category), &[]))
            }
            _ if end <= start => return Ok(()),
            StandIn::BetweenPolls => {
                EventKind::Polling(Polling { calls: 0, elsewhere: end - start })
            }
            StandIn::Pause => {
                self.push_sorted(
                    Event { time: start, place, kind: EventKind::Pause },
                    Phase::InstantLeave,
                    u64::MAX,
                )?;
                EventKind::Resume
            }
        };
        self.push_sorted(Event { time: end, place, kind: at_end }, Phase::Receive, 0)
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
