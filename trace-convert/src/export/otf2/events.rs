//! The second pass, which writes each thread's events.

use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use trace_format::calls::{Channel, Step};
use trace_format::mpi::Operation;
use trace_format::otf2::note::{Key, Note};
use trace_format::otf2::{Body, CHUNK_SIZES, MetricValue, Value};
use trace_format::{
    Collective, CommChange, CommId, Direction, Event, EventKind, Fact, Mark, Place, Rank, Reading,
    RequestId, StandIn, Time, Trace, Warnings,
};

use super::collectives::Outcome;
use super::definitions::{Definitions, EVENT_CHUNK_SIZE, TICKS_PER_SECOND, keyed};
use super::file;
use super::locations::{Location, Locations};
use super::messages::{Announced, Underway};
use super::plan::{OpenCall, Plan};
use super::states::{States, Written};
use crate::error::Result;
use crate::export::losses::gaps_of;
use crate::selection::Selection;

/// The bytes that all event files together may buffer.
const BUFFERS: usize = 16 << 20;

pub struct Archiver<'a> {
    pub trace: &'a Trace,
    pub plan: Plan<'a>,
    pub definitions: Definitions<'a>,
    pub locations: Locations,
    /// By location id, and by the archive's rank.
    pub threads: Vec<Thread<'a>>,
    pub ranks: Vec<Progress>,
    /// By world rank and the trace's id, each with its id in the archive, which is never used again.
    pub requests: HashMap<(u32, RequestId), (Underway, u64)>,
    /// How many requests, and how many halves whose peer is written, there have been.
    pub request_count: u64,
    pub halves: u64,
    /// The realigned channels that have had their note.
    pub realigned: HashSet<Channel>,
    folder: PathBuf,
    origin: Time,
    /// The ticks by which every rank must have entered `MPI_Init`, and before which none may leave
    /// `MPI_Finalize`.
    pub all_started: u64,
    pub all_finalizing: u64,
    attributes: Vec<(u32, Value)>,
    pub warnings: Warnings,
    /// The warning about halves without a partner, which a cut may be the cause of.
    pub lone_halves: Warnings,
}

pub struct Thread<'a> {
    pub states: States<'a>,
    /// What its last event said of the next.
    pub announced: Option<Announced>,
}

/// How far a rank has been written.
#[derive(Default)]
pub struct Progress {
    pub is_started: bool,
    pub is_paused: bool,
    pub is_finalizing: bool,
    /// Whether its latest event is the end of a state.
    pub ends_with_state: bool,
    pub is_cut: bool,
    /// How many events it has had, and how many come before each gap that is still ahead, last first.
    events: u64,
    pub gaps: Vec<u64>,
}

pub fn ticks(seconds: f64) -> u64 {
    (seconds * TICKS_PER_SECOND as f64 + 0.5) as u64
}

impl<'a> Archiver<'a> {
    pub fn new(selection: &'a Selection, plan: Plan<'a>, anchor: &Path) -> Result<Self> {
        let (trace, folder, ranks) =
            (selection.trace(), anchor.with_extension(""), plan.ranks.len());
        let locations = Locations::new(ranks as u32, &plan.locations);
        let buffer = (BUFFERS / locations.all().len()).clamp(256, 256 << 10);
        let start = |id| {
            let file = file::create(folder.join(format!("{id}.evt")), buffer, EVENT_CHUNK_SIZE)?;
            Ok(Thread { states: States::new(file), announced: None })
        };
        let progress = |rank: &Rank| Progress {
            is_cut: !rank.is_complete(),
            gaps: gaps_of(selection, rank),
            ..Progress::default()
        };
        let (origin, end) = plan.span.unwrap_or_default();
        let to_ticks = |time: Option<Time>| time.map_or(0, |time| ticks(time - origin));
        Ok(Self {
            trace,
            definitions: Definitions::new(trace, anchor, ranks, ticks(end - origin))?,
            threads: (0..locations.all().len()).map(start).collect::<Result<_>>()?,
            ranks: selection.ranks().map(progress).collect(),
            locations,
            all_started: plan.ranks.iter().map(|it| to_ticks(it.initialized())).min().unwrap_or(0),
            all_finalizing: plan
                .ranks
                .iter()
                .map(|it| to_ticks(it.finalizing()))
                .max()
                .unwrap_or(0),
            plan,
            requests: HashMap::default(),
            request_count: 0,
            halves: 0,
            realigned: HashSet::default(),
            folder,
            origin,
            attributes: Vec::new(),
            warnings: Warnings::default(),
            lone_halves: Warnings::default(),
        })
    }

    #[inline(never)]
    pub fn push(&mut self, event: &Event<'a>) -> Result<()> {
        let place = event.place;
        let Some(rank) = self.plan.communicators.number(place.rank) else { return Ok(()) };
        let (index, rank) = (self.thread_at(event, rank)?, rank as usize);
        let announced = self.threads[index].announced.take();
        if let Some(announced) = announced.filter(|_| !matches!(event.kind, EventKind::Message(_)))
        {
            self.note_announced(index, place, announced)?;
        }
        let step = self.threads[index].states.stack.push(self.trace, event);
        match &event.kind {
            EventKind::Enter(mark) => self.enter(index, place, mark),
            EventKind::Leave(mark) => self.leave(index, event, mark, step),
            EventKind::Instant(mark) => self.instant(index, place, mark),
            EventKind::Message(half) => self.message(index, event, half, announced),
            EventKind::Found(half) => self.note_half(index, place, Note::Found, half),
            EventKind::Ping(half) => {
                let peer = half.peer.and_then(|peer| self.plan.communicators.number(peer));
                let keys = [keyed(Key::Detail, (half.direction == Direction::Receive).into())];
                peer.map_or(Ok(()), |peer| {
                    self.note(index, Place::default(), Note::Ping, peer.into(), &keys)
                })
            }
            EventKind::Request(step) if self.trace.knows(Fact::Requests) => {
                self.request(index, place, *step)
            }
            &EventKind::Collective(details) => self.details(index, place, details, step),
            EventKind::Partner(partner) => self.partner(index, place, partner),
            EventKind::Polling(polling) => {
                let elsewhere = keyed(Key::Detail, ticks(polling.elsewhere) as i64);
                self.note(
                    index,
                    Place::default(),
                    Note::Polling,
                    polling.calls as i64,
                    &[elsewhere],
                )
            }
            EventKind::Stack(sample) => self.sample(index, sample),
            EventKind::Usage(usage) => self.usage(index, usage),
            EventKind::Summary(_) => {
                let what = "sums of calls that have no records of their own, left out";
                self.warnings.warn("sums_left_out", what, || place.to_string());
                Ok(())
            }
            &EventKind::Communicator(change) => self.side(index, change),
            &EventKind::Counter(Reading { counter, value, .. }) => {
                let (metric, values) =
                    (self.definitions.metric(counter, place.thread)?, [MetricValue::from(value)]);
                let meter = self.locations.id(Location::meter(rank as u32)) as usize;
                self.catch_up(meter, index).put(Body::Metric { metric, values: values[..].into() })
            }
            // Scalasca takes a pause for a region, so both of its ends are on the first thread.
            EventKind::Pause | EventKind::Resume => {
                let pauses = matches!(event.kind, EventKind::Pause);
                if std::mem::replace(&mut self.ranks[rank].is_paused, pauses) == pauses {
                    return Ok(());
                }
                self.catch_up(rank, index)
                    .put(Body::MeasurementOnOff { mode: 1 + u8::from(pauses) })
            }
            _ => Ok(()),
        }
    }

    /// The position of an event's thread, which is brought up to the event's time.
    #[inline]
    fn thread_at(
        &mut self,
        &Event { time, place, ref kind, .. }: &Event<'_>,
        rank: u32,
    ) -> Result<usize> {
        let index = self.locations.id(Location::thread(rank, place.thread)) as usize;
        let (now, states) = (ticks(time - self.origin), &mut self.threads[index].states);
        if now < states.now {
            let what = "records that are earlier than the one before, moved up to its time";
            self.warnings.warn("times_moved_up", what, || format!("{place} at {time:.6} s"));
        }
        states.now = states.now.max(now);

        let rank = rank as usize;
        if !self.ranks[rank].is_started {
            self.start_rank(rank, now)?;
            if !matches!(kind, EventKind::Enter(_)) {
                self.note(rank, Place::default(), Note::Alive, 0, &[])?;
            }
        }
        let progress = &mut self.ranks[rank];
        progress.ends_with_state = matches!(kind, EventKind::Leave(_));
        progress.events += 1;
        if progress.gaps.pop_if(|&mut before| before < progress.events).is_some() {
            self.note(index, Place::default(), Note::Gap, 0, &[])?;
        }
        Ok(index)
    }

    /// The location `other`, brought up to the time of the location `index`.
    pub fn catch_up(&mut self, other: usize, index: usize) -> &mut States<'a> {
        let now = self.threads[index].states.now;
        let states = &mut self.threads[other].states;
        states.now = states.now.max(now);
        states
    }

    /// Writes a note on the communicator of `place`.
    pub fn note(
        &mut self,
        index: usize,
        place: Place,
        note: Note,
        value: i64,
        keys: &[(u32, Value)],
    ) -> Result<()> {
        let body = Body::ParameterInt { parameter: self.definitions.note(note)?, value };
        self.attributes.clear();
        self.attributes.extend(keys);
        self.name_communicator(place.comm);
        self.threads[index].states.put_with(body, &self.attributes)
    }

    fn name_communicator(&mut self, comm: CommId) {
        if comm != CommId::WORLD {
            self.attributes.push(keyed(Key::Comm, self.plan.communicators.id(comm).into()));
        }
    }

    /// Makes [`Self::attributes`] those of a mark.
    #[inline]
    fn describe(&mut self, mark: &Mark<'_>) -> Result<()> {
        self.attributes.clear();
        if mark.cargo.is_empty() && mark.site.is_none() {
            return Ok(());
        }
        self.definitions.attributes_of(mark, &mut self.attributes)
    }

    fn instant(&mut self, index: usize, place: Place, mark: &Mark<'_>) -> Result<()> {
        let is_finalize = self.trace.category(mark.category).name() == StandIn::FINALIZE;
        if is_finalize && place.thread == 0 && place.comm == CommId::WORLD {
            self.start_finalizing(index)?;
        }
        let parameter = self.definitions.parameter_of(mark)?;
        self.describe(mark)?;
        self.name_communicator(place.comm);
        let body = Body::ParameterString { parameter, string: 0 };
        self.threads[index].states.put_with(body, &self.attributes)
    }

    fn enter(&mut self, index: usize, place: Place, mark: &Mark<'_>) -> Result<()> {
        use Operation::{BufferedSend, Init, Receive, Send, SendReceive};
        let (region, call) = (self.definitions.region_of(mark)?, self.whole_call(place, mark));
        let operation = self.trace.category(mark.category).operation();
        self.describe(mark)?;
        // The records of messages and of collective operations name their communicator themselves.
        if call.is_none() && !matches!(operation, Some(Send | BufferedSend | Receive | SendReceive))
        {
            self.name_communicator(place.comm);
        }
        let states = &mut self.threads[index].states;
        // Scalasca forgets the late senders of an `MPI_Waitall` at the end of any region in it, such as
        // the one that MPE puts around each receive.
        let outer = states.innermost_call().and_then(|depth| states.stack.open()[depth].function);
        let is_noted = call.is_none() && outer.is_some_and(|it| it.operation() == Operation::Wait);
        if let Some(state) = states.stack.open_mut().last_mut() {
            state.data = Written { region, is_shown: !is_noted, is_noted, call };
        }
        let body = match is_noted {
            true => Body::ParameterInt {
                parameter: self.definitions.note(Note::Enter)?,
                value: region.into(),
            },
            false => Body::Enter { region },
        };
        states.put_with(body, &self.attributes)?;
        if operation == Some(Init) {
            states.latest = u64::MAX;
        }
        call.map_or(Ok(()), |_| states.put(Body::MpiCollectiveBegin {}))
    }

    /// The collective operation that a state starts, if it can be written as one.
    fn whole_call(&mut self, place: Place, mark: &Mark<'_>) -> Option<OpenCall> {
        let call = self.plan.open_call(mark.category, place)?;
        let (code, what) = if !self.plan.agreement.is_writable(call.comm, call.category) {
            (
                "collectives_without_root",
                "collective calls whose root is not known or that join two groups, written as plain regions",
            )
        } else if !self.plan.agreement.is_whole(call.comm, call.number) {
            (
                "incomplete_collectives",
                "collective calls that not all members finished alike, written as plain regions",
            )
        } else {
            return Some(call);
        };
        self.warnings.warn(code, what, || {
            format!("{} on {place}", self.trace.category(mark.category).name())
        });
        None
    }

    /// Takes the root and the size of a collective operation.
    fn details(
        &mut self,
        index: usize,
        place: Place,
        details: Collective,
        step: Step<'_, Written>,
    ) -> Result<()> {
        if let Step::Collective(_, Some(id)) = step {
            if let Some((Underway::Collective(call), _)) = self.requests.get_mut(&(place.rank, id))
            {
                call.details = Some(details);
            }
        } else if self.threads[index]
            .states
            .stack
            .innermost_call()
            .is_some_and(|it| it.data.call.is_some())
        {
            return Ok(());
        }
        let is_inter = keyed(Key::Detail, details.intercommunicator.is_some().into());
        let root = u32::try_from(details.root).ok().and_then(|root| {
            let world_rank = self.trace.communicator(place.comm).world_rank(root)?;
            let comm = self.plan.communicators.id(place.comm);
            self.plan.communicators.rank_in(comm, world_rank)
        });
        let keys = [keyed(Key::Bytes, details.bytes), is_inter];
        self.note(index, place, Note::Collective, root.map_or(-1, i64::from), &keys)
    }

    /// Notes a side of an intercommunicator, unless none of its ranks is written.
    fn side(&mut self, index: usize, change: CommChange) -> Result<()> {
        let (communicators, mut place) = (&mut self.plan.communicators, Place::default());
        let is_written = |comm| {
            self.trace.communicator(comm).members().any(|it| communicators.number(it.1).is_some())
        };
        match change {
            CommChange::LocalSide(local) if is_written(local) => {
                place.comm = local;
                self.note(index, place, Note::LocalSide, 0, &[])
            }
            CommChange::RemoteSide(remote) if is_written(remote) => {
                let id = communicators.id(remote);
                self.note(index, place, Note::RemoteSide, id.into(), &[])
            }
            _ => Ok(()),
        }
    }

    fn leave(
        &mut self,
        index: usize,
        event: &Event<'_>,
        mark: &Mark<'_>,
        step: Step<'_, Written>,
    ) -> Result<()> {
        let category = self.trace.category(mark.category);
        let example = || format!("{:?} on {} at {:.6} s", category.name(), event.place, event.time);
        let Step::Leave(state, Written { region, is_shown, is_noted, call }) = step else {
            let what = "ends of states that never started, left out";
            self.warnings.warn("unstarted_states", what, example);
            return Ok(());
        };
        if let Some(call) = call.map(|call| OpenCall { details: state.collective, ..call })
            && let Some(Outcome { root, sizes: [sent, received], true_bytes }) =
                self.plan.outcome_of(&call)
        {
            let (operation, comm) = (call.kind.number, call.comm);
            let end = Body::MpiCollectiveEnd { operation, comm, root, sent, received };
            let key = true_bytes.map(|bytes| keyed(Key::Bytes, bytes));
            self.threads[index].states.put_with(end, key.as_slice())?;
        }
        self.describe(mark)?;
        let states = &mut self.threads[index].states;
        if category.operation() == Some(Operation::Finalize) && event.place.thread == 0 {
            states.earliest = self.all_finalizing;
        }
        if is_noted {
            let parameter = self.definitions.note(Note::Leave)?;
            return states.put_with(
                Body::ParameterInt { parameter, value: region.into() },
                &self.attributes,
            );
        }
        if !is_shown {
            let what = "states past the 64th that overlap one end, which other readers show only up to there";
            self.warnings.warn("hidden_states", what, example);
            states.add(Body::Enter { region })?;
            return states.put_with(Body::Leave { region }, &self.attributes);
        }
        let cut = states.put_at(state.depth as usize, Body::Leave { region }, &self.attributes)?;
        if cut > 0 {
            let what = "states that overlap the end of another, cut in two there";
            self.warnings.warn_many("overlapping_states", what, cut as u64, example);
        }
        Ok(())
    }

    /// Ends every rank, and writes the remaining files.
    pub fn finish(mut self) -> Result<Warnings> {
        let mut ends = vec![0; self.plan.ranks.len()];
        for (location, Thread { states, .. }) in self.locations.all().iter().zip(&self.threads) {
            ends[location.rank as usize] = states.now.max(ends[location.rank as usize]);
        }
        for index in ends.len()..self.threads.len() {
            let rank = self.locations.all()[index].rank as usize;
            self.end_states(index, rank, ends[rank])?;
        }
        ends.into_iter().enumerate().try_for_each(|(rank, end)| self.end_rank(rank, end))?;

        let mut events = Vec::new();
        for (id, Thread { states, .. }) in self.threads.into_iter().enumerate() {
            let path = self.folder.join(format!("{id}.def"));
            file::create(path, 64, *CHUNK_SIZES.start())?.finish()?;
            events.push(states.file.event_count());
            states.file.finish()?;
        }

        let communicators = &self.plan.communicators;
        for (number, &rank) in (0..).zip(&communicators.world_ranks).filter(|it| it.0 != *it.1) {
            let what = "ranks that keep their name but get a lower number, since OTF2 has no gaps";
            self.warnings.warn("renumbered_ranks", what, || format!("rank {rank} is {number}"));
        }
        for meter in self.locations.all().iter().filter(|it| it.is_meter && self.plan.has_mpi) {
            let what = "ranks with counters, for whose location Scalasca 2.6 refuses the archive";
            self.warnings.warn("counters_stop_scalasca", what, || {
                format!("rank {}", communicators.world_ranks[meter.rank as usize])
            });
        }
        self.definitions.finish(&self.locations, &events, communicators, self.plan.has_mpi)?;
        Ok(self.warnings)
    }
}
