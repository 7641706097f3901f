//! The pass that needs no rank's partners: it folds each rank's events by itself, for the profile,
//! the traffic and the itineraries. Groups of ranks are folded side by side.

use std::ops::ControlFlow;
use std::sync::{Mutex, PoisonError};

use trace_format::calls::{Fold, Open, Stack, State, Step};
use trace_format::{Direction, Event, EventKind, Rank, Warnings};

use super::delays::{Itineraries, Itinerary, Paths, Position, Turn, Writer};
use super::locations::Locations;
use super::names::Names;
use super::overview::{Layer, Overview, Row};
use super::profile::{Profile, seconds_in};
use super::samples::{Gatherer, RankSamples};
use super::traffic::Traffic;
use crate::clock::repaired_time;
use crate::context::{Stage, Task};
use crate::error::{Error, Result};
use crate::rank_index::RankIndex;
use crate::scratch::Tape;
use crate::selection::{Cutter, Selection};

/// What lies in the window, of some ranks or of all.
pub struct Sums<'a> {
    pub profile: Profile<'a>,
    pub traffic: Traffic<'a>,
    pub samples: Vec<(RankIndex, RankSamples)>,
    pub warnings: Warnings,
    /// The rank that is in a stretch which its log has dropped, if any is.
    dropping: Option<u32>,
}

/// It also adds the time in MPI to `overview`, each of whose rows is one job.
pub fn fold_ranks<'a>(
    selection: &'a Selection,
    names: &'a Names<'a>,
    locations: &Locations,
    overview: &mut Overview,
) -> Result<(Sums<'a>, Itineraries)> {
    let context = selection.context();
    let task = context.task(Stage::Analysing, selection.ranks().map(Rank::event_count).sum())?;
    let tape = Mutex::new(Tape::new(&context.temp_dir));
    let pass = Pass { selection, names, locations, tape: &tape, task: &task };
    let groups = context.map(overview.rows(), |(ranks, row)| pass.fold_group(ranks, row));

    let (mut sums, mut paths) = (Sums::new(selection, names), Paths::new());
    let (mut threads, mut renumberings) =
        (vec![(Vec::new(), 0); locations.all().len()], Vec::new());
    for group in groups {
        let Group { sums: more, paths: own_paths, itineraries, .. } = group?;
        sums.profile.merge(more.profile);
        sums.traffic.merge(more.traffic);
        sums.samples.extend(more.samples);
        sums.warnings.merge(more.warnings);
        for (position, itinerary) in itineraries {
            threads[position] = (itinerary, renumberings.len());
        }
        renumberings.push(paths.merge(&own_paths));
    }
    let tape = tape.into_inner().unwrap_or_else(PoisonError::into_inner);
    Ok((sums, Itineraries { tape, paths, threads, renumberings }))
}

struct Pass<'a, 'p> {
    selection: &'a Selection,
    names: &'a Names<'a>,
    locations: &'p Locations,
    tape: &'p Mutex<Tape<Turn>>,
    task: &'p Task<'p>,
}

struct Group<'a, 'o> {
    sums: Sums<'a>,
    row: Row<'o>,
    paths: Paths,
    /// Each with the position of its location.
    itineraries: Vec<(usize, Itinerary)>,
}

impl<'a> Pass<'a, '_> {
    fn fold_group<'o>(&self, ranks: &[RankIndex], row: Row<'o>) -> Result<Group<'a, 'o>> {
        let sums = Sums::new(self.selection, self.names);
        let mut group = Group { sums, row, paths: Paths::new(), itineraries: Vec::new() };
        ranks.iter().try_for_each(|&rank| self.fold_rank(rank, &mut group))?;
        Ok(group)
    }

    /// The itineraries cover the whole run, so the profile of a cut needs a fold of its own.
    fn fold_rank(&self, rank: RankIndex, group: &mut Group<'a, '_>) -> Result<()> {
        let Group { sums, row, paths, itineraries } = group;
        let (trace, threads) = (self.selection.trace(), self.locations.of_rank(rank));
        let mut corrector = self.selection.run().clocks().corrector(rank);
        let (mut fold, mut meter) = (Fold::new(trace), self.task.meter());
        let mut writer = Writer::new(self.names, paths, self.tape, threads);
        let mut gatherer =
            Gatherer::new(trace, rank.rank(trace), self.names, self.selection.window());
        let mut cut =
            self.selection.is_cut().then(|| (Cutter::of_rank(self.selection, rank), fold.clone()));
        let outcome = trace.rank_events(rank.rank(trace).number()).visit(
            #[inline(always)]
            |&(mut event)| {
                event.time = repaired_time(&mut corrector, &event);
                let (step, stack) = fold.push(&event);
                let summed = match &mut cut {
                    None => sums.add(&event, &step, stack, row),
                    Some((cutter, fold)) => sums.add_kept(cutter.keep(&[event]), fold, row),
                };
                go_on(summed)?;
                if let Some(gatherer) = &mut gatherer {
                    gatherer.add(&event, &step, stack);
                }
                go_on(writer.add(&event, &step, stack))?;
                go_on(meter.advance(1))
            },
        );
        outcome.break_value().map_or(Ok(()), Err)?;

        for (state, _) in cut.map_or(fold, |cut| cut.1).finish(&mut sums.warnings) {
            sums.add_state(&state, row);
        }
        sums.traffic.end_rank();
        sums.samples.extend(gatherer.map(|gatherer| (rank, gatherer.finish())));
        itineraries.extend((self.locations.position(threads[0])..).zip(writer.finish()?));
        Ok(())
    }
}

#[inline(always)]
fn go_on(outcome: Result<()>) -> ControlFlow<Error> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl<'a> Sums<'a> {
    fn new(selection: &'a Selection, names: &'a Names<'a>) -> Self {
        let trace = selection.trace();
        let (profile, traffic) = (Profile::new(trace, names), Traffic::new(trace, names));
        Self {
            profile,
            traffic,
            samples: Vec::new(),
            warnings: Warnings::default(),
            dropping: None,
        }
    }

    #[inline(always)]
    fn add(
        &mut self,
        event: &Event<'_>,
        step: &Step<'_, Position>,
        stack: &Stack<'_, Position>,
        row: &mut Row<'_>,
    ) -> Result<()> {
        match step {
            Step::Enter => stack.check_nesting(self.profile.trace)?,
            Step::Leave(state, _) => self.add_state(state, row),
            Step::Half(half, _) if half.direction == Direction::Send => {
                let call = stack.call().map(Open::as_call);
                self.profile.add_send(event.place, half, call);
                self.traffic.add_send(event.time, event.place, half, call);
            }
            Step::Other => match event.kind {
                EventKind::Partner(partner) => {
                    self.traffic.add_partner(event.place, partner, stack.call().map(Open::as_call))
                }
                _ => self.add_other(event),
            },
            _ => {}
        }
        Ok(())
    }

    #[inline(always)]
    fn add_other(&mut self, &Event { place, ref kind, .. }: &Event<'_>) {
        match kind {
            EventKind::Dropped(seconds) => {
                self.profile.latest_rank(place.rank).dropped_seconds += seconds;
                self.dropping = Some(place.rank);
            }
            EventKind::Summary(summary) => {
                self.profile.add_summary(place, summary, self.dropping == Some(place.rank))
            }
            EventKind::Resume => self.dropping = None,
            _ => {}
        }
    }

    #[inline(never)]
    fn add_kept(
        &mut self,
        events: &[Event<'a>],
        fold: &mut Fold<'a, Position>,
        row: &mut Row<'_>,
    ) -> Result<()> {
        events.iter().try_for_each(|event| {
            let (step, stack) = fold.push(event);
            self.add(event, &step, stack, row)
        })
    }

    fn add_state(&mut self, state: &State<'_>, row: &mut Row<'_>) {
        self.profile.add_state(state);
        if self.profile.names.is_timed_call(state) {
            self.traffic.add_call(state);
            row.add(Layer::Mpi, state.start, state.start + seconds_in(state));
        }
    }
}
