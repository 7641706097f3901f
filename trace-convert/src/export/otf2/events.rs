//! The second pass, which writes each thread's events.

use std::path::{Path, PathBuf};

use foldhash::HashMap;
use trace_format::mpi::Operation;
use trace_format::otf2::{Body, CHUNK_SIZES, MetricValue, Value};
use trace_format::{
    Event, EventKind, Fact, Mark, Place, Reading, RequestId, Time, Trace, Warnings,
};

use super::definitions::{Definitions, EVENT_CHUNK_SIZE, TICKS_PER_SECOND};
use super::file;
use super::locations::{Location, Locations};
use super::plan::{OpenCall, Plan};
use super::states::{Open, States};
use crate::error::Result;
use crate::selection::Selection;

/// The bytes that all event files together may buffer.
const BUFFERS: usize = 16 << 20;

/// The region that is put around a rank whose states do not all lie in one.
const ROOT: &str = "program";

pub struct Archiver<'a> {
    pub trace: &'a Trace,
    pub plan: Plan<'a>,
    pub definitions: Definitions<'a>,
    locations: Locations,
    /// By location id.
    pub threads: Vec<Thread>,
    /// By world rank and the trace's id.
    pub requests: HashMap<(u32, RequestId), Underway>,
    /// How many requests, and how many halves whose peer is written, there have been.
    pub request_count: u64,
    pub halves: u64,
    folder: PathBuf,
    origin: Time,
    attributes: Vec<(u32, Value)>,
    pub warnings: Warnings,
    /// The warning about halves without a partner, which a cut may be the cause of.
    pub lone_halves: Warnings,
}

pub struct Thread {
    pub states: States,
    is_started: bool,
    /// The collective call whose beginning has been written.
    call: Option<OpenCall>,
    /// The request that the thread's next event belongs to.
    pub request: Option<(RequestId, u64)>,
}

/// A request whose start has been written, with its id in the archive, which is never used again.
pub enum Underway {
    Send(u64),
    Receive(u64),
    Collective(OpenCall, u64),
}

fn ticks(seconds: f64) -> u64 {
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
            Ok(Thread { states: States::new(file), is_started: false, call: None, request: None })
        };
        let (origin, end) = plan.span.unwrap_or_default();
        Ok(Self {
            trace,
            definitions: Definitions::new(trace, anchor, ranks, ticks(end - origin))?,
            threads: (0..locations.all().len()).map(start).collect::<Result<_>>()?,
            locations,
            plan,
            requests: HashMap::default(),
            request_count: 0,
            halves: 0,
            folder,
            origin,
            attributes: Vec::new(),
            warnings: Warnings::default(),
            lone_halves: Warnings::default(),
        })
    }

    #[inline(never)]
    pub fn push(&mut self, event: &Event<'_>) -> Result<()> {
        let place = event.place;
        let Some(index) = self.thread_at(event)? else { return Ok(()) };
        let request = self.threads[index].request.take();
        match &event.kind {
            EventKind::Enter(mark) => self.enter(index, place, mark),
            EventKind::Leave(mark) => self.leave(index, event, mark),
            EventKind::Instant(mark) => {
                let parameter = self.definitions.parameter_of(mark)?;
                self.describe(mark)?;
                let body = Body::ParameterString { parameter, string: 0 };
                self.threads[index].states.put_with(body, &self.attributes)
            }
            EventKind::Message(half) => self.message(index, event, half, request),
            EventKind::Request(step) if self.trace.knows(Fact::Requests) => {
                self.request(index, place, *step)
            }
            &EventKind::Collective(details) => {
                match request.and_then(|(id, _)| self.requests.get_mut(&(place.rank, id))) {
                    Some(Underway::Collective(call, _)) => call.details = Some(details),
                    _ => self.threads[index]
                        .call
                        .iter_mut()
                        .for_each(|it| it.details = Some(details)),
                }
                Ok(())
            }
            EventKind::Partner(partner) => self.partner(index, place, partner),
            &EventKind::Counter(Reading { counter, value, .. }) => {
                let (thread, now) = (self.locations.all()[index], self.threads[index].states.now);
                let (metric, values) =
                    (self.definitions.metric(counter, thread.thread)?, [MetricValue::from(value)]);
                let meter = &mut self.threads
                    [self.locations.id(Location::meter(thread.rank)) as usize]
                    .states;
                meter.now = meter.now.max(now);
                meter.put(Body::Metric { metric, values: values[..].into() })
            }
            EventKind::Resume => self.threads[index].states.put(Body::MeasurementOnOff { mode: 1 }),
            EventKind::Pause => self.threads[index].states.put(Body::MeasurementOnOff { mode: 2 }),
            _ => Ok(()),
        }
    }

    /// The position of an event's thread, which is brought up to the event's time.
    #[inline]
    fn thread_at(&mut self, &Event { time, place, .. }: &Event<'_>) -> Result<Option<usize>> {
        let Some(rank) = self.plan.communicators.number(place.rank) else { return Ok(None) };
        let index = self.locations.id(Location::thread(rank, place.thread)) as usize;
        let (now, states) = (ticks(time - self.origin), &mut self.threads[index].states);
        if now < states.now {
            let what = "records that are earlier than the one before, moved up to its time";
            self.warnings.warn("times_moved_up", what, || format!("{place} at {time:.6} s"));
        }
        states.now = states.now.max(now);
        if !self.threads[rank as usize].is_started {
            self.start_rank(rank as usize, now)?;
        }
        Ok(Some(index))
    }

    /// Whether a rank needs a root region, an `MPI_Init` and an `MPI_Finalize` that it does not have.
    fn additions(&self, rank: usize) -> [bool; 3] {
        let plan = &self.plan.ranks[rank];
        let [init, finalize] =
            [plan.has_init, plan.has_finalize].map(|has| self.plan.has_mpi && !has);
        [self.plan.has_mpi && !plan.has_root() || init || finalize, init, finalize]
    }

    #[cold]
    fn start_rank(&mut self, rank: usize, now: u64) -> Result<()> {
        let ([root, init, _], thread) = (self.additions(rank), &mut self.threads[rank]);
        (thread.is_started, thread.states.now) = (true, now);
        if root {
            thread.states.put(Body::Enter { region: self.definitions.region(ROOT, None)? })?;
        }
        if init {
            thread.states.put_moment(self.definitions.region("MPI_Init", None)?, None)?;
        }
        Ok(())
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

    fn enter(&mut self, index: usize, place: Place, mark: &Mark<'_>) -> Result<()> {
        let (category, region) =
            (self.trace.category(mark.category), self.definitions.region_of(mark)?);
        self.describe(mark)?;
        let (key, is_mpi) = ((mark.category, mark.pairing), category.role().is_mpi());
        let thread = &mut self.threads[index];
        thread.states.enter(Open { key, region, is_mpi }, &self.attributes)?;
        if !category.function().is_some_and(|it| matches!(it.operation(), Operation::Collective(_)))
        {
            return Ok(());
        }
        let Some(call) = self.plan.open_call(mark.category, place) else { return Ok(()) };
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
            thread.call = Some(call);
            return thread.states.put(Body::MpiCollectiveBegin {});
        };
        self.warnings.warn(code, what, || format!("{} on {place}", category.name()));
        Ok(())
    }

    fn leave(&mut self, index: usize, event: &Event<'_>, mark: &Mark<'_>) -> Result<()> {
        let trace = self.trace;
        let example = || {
            let name = trace.category(mark.category).name();
            format!("{name:?} on {} at {:.6} s", event.place, event.time)
        };
        if let Some(call) = self.threads[index].call.take_if(|call| call.category == mark.category)
            && let Some((root, [sent, received])) = self.outcome_of(&call)
        {
            let (operation, comm) = (call.kind.number, call.comm);
            let end = Body::MpiCollectiveEnd { operation, comm, root, sent, received };
            self.threads[index].states.put(end)?;
        }
        let Some(later) = self.threads[index].states.find((mark.category, mark.pairing)) else {
            let what = "ends of states that never started, left out";
            self.warnings.warn("unstarted_states", what, example);
            return Ok(());
        };
        if later > 0 {
            let what = "states that overlap the end of another, cut in two there";
            self.warnings.warn_many("overlapping_states", what, later as u64, example);
        }
        self.describe(mark)?;
        self.threads[index].states.leave(later, &self.attributes)
    }

    /// The root of a collective operation, and the bytes that it sent and received.
    pub fn outcome_of(&self, call: &OpenCall) -> Option<(u32, [u64; 2])> {
        let (root, communicators) =
            (self.plan.root_of(call, self.trace)?, &self.plan.communicators);
        let rank = communicators.rank_in(call.comm, call.place.rank)?;
        Some((root, call.kind.sizes(call.details, rank, root, communicators.size(call.comm))))
    }

    /// Ends every rank, and writes the remaining files.
    pub fn finish(mut self) -> Result<Warnings> {
        let mut ends = vec![0; self.plan.ranks.len()];
        for (location, Thread { states, .. }) in self.locations.all().iter().zip(&self.threads) {
            ends[location.rank as usize] = states.now.max(ends[location.rank as usize]);
        }
        for index in 0..self.threads.len() {
            self.end_thread(index, ends[self.locations.all()[index].rank as usize])?;
        }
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
        self.definitions.finish(&self.locations, &events, communicators, self.plan.has_mpi)?;
        Ok(self.warnings)
    }

    /// Ends what is open on a thread at `end`, the time of its rank's last record.
    fn end_thread(&mut self, index: usize, end: u64) -> Result<()> {
        let rank = self.locations.all()[index].rank;
        let is_first = index == rank as usize;
        if is_first && !self.threads[index].is_started {
            self.start_rank(index, end)?;
        }
        let [root, _, finalize] =
            self.additions(rank as usize).map(|is_added| is_added && is_first);
        let states = &mut self.threads[index].states;
        states.now = end;
        while let Some(Open { key: (category, _), .. }) = states.leave_latest(&[])? {
            let what = "states that never end, ended at their rank's last record";
            self.warnings.warn("unfinished_states", what, || {
                let rank = self.plan.communicators.world_ranks[rank as usize];
                format!("{:?} on rank {rank}", self.trace.category(category).name())
            });
        }
        if finalize {
            states.put_moment(self.definitions.region("MPI_Finalize", None)?, None)?;
        }
        if root {
            states.put(Body::Leave { region: self.definitions.region(ROOT, None)? })?;
        }
        Ok(())
    }
}
