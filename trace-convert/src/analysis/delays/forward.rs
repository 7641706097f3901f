//! Finding the delays behind each wait.
//!
//! The waits are taken a batch at a time. The threads first go through their roles in a batch side
//! by side, and then the waits are [compared](super::comparison) side by side. Meanwhile the findings
//! of the batch before go to scratch.

use super::comparison::{Delay, Findings, TracedWait};
use super::cursor::Cursor;
use super::intervals::{Gain, Groups, Interval, Role, Thread};
use super::itinerary::Itineraries;
use super::paths::Paths;
use super::servers::Awaited;
use super::totals::Totals;
use crate::analysis::lifetimes::Lifetimes;
use crate::analysis::locations::Locations;
use crate::analysis::waits::{Candidate, choose};
use crate::context::{Context, Stage};
use crate::error::Result;
use crate::relay::relay;
use crate::scratch::{Sorted, Tape};
use crate::selection::Selection;

/// The jobs among which the threads, and the waits of a batch, are shared.
const JOBS: usize = 64;
/// The most waits of a batch, and the most times in a path that its intervals may have together.
const BATCH: usize = 1 << 12;
const MOST_GAINS: usize = 1 << 20;
/// The pairs whose last synchronisation is remembered. Past that they are forgotten, and a wait is
/// compared with the pair's last collective call.
const MOST_PAIRS: usize = 1 << 16;

/// What the forward pass finds.
pub struct Delays {
    /// In the order of their ends.
    pub waits: Tape<TracedWait>,
    pub delays: Tape<Delay>,
    /// By location: its time in each path over the whole run, how many waits it has, and for what.
    pub totals: Vec<Totals>,
    pub wait_counts: Vec<u64>,
    pub awaited: Vec<Awaited>,
}

pub fn forward(
    selection: &Selection,
    locations: &Locations,
    lifetimes: &Lifetimes,
    itineraries: &Itineraries,
    candidates: Sorted<Candidate>,
) -> Result<Delays> {
    let (context, count) = (selection.context(), locations.all().len());
    let share = count.div_ceil(JOBS).max(1);
    let lifetime = |position: usize| &lifetimes[locations.all()[position].rank()];
    let thread = |position| {
        let mut cursor = Cursor::new(itineraries, position, selection.window());
        // `MPI_Init` synchronises all ranks.
        lifetime(position).initialized.map_or(Ok(()), |time| cursor.skip(time.seconds()))?;
        Ok(Thread::new(cursor))
    };
    let team = |first: usize| {
        let threads = (first..count.min(first + share)).map(thread).collect::<Result<_>>()?;
        Ok(Team { threads, ..Team::default() })
    };
    let mut pass = Pass {
        context,
        locations,
        paths: &itineraries.paths,
        share,
        teams: context.map((0..count).step_by(share), team).into_iter().collect::<Result<_>>()?,
        groups: vec![Groups::default(); count],
        awaited: vec![Awaited::default(); count],
    };
    let mut store = Store {
        locations,
        origins: (0..count as u32).map(|position| (position, 0.0)).collect(),
        waits: Tape::new(&context.temp_dir),
        delays: Tape::new(&context.temp_dir),
    };
    let task = context.task(Stage::Analysing, candidates.len())?;
    let (mut waits, mut found) = (Vec::new(), Vec::new());
    let batch = (MOST_GAINS / (2 * itineraries.paths.len())).clamp(JOBS, BATCH);
    let add = |wait: &Candidate| {
        waits.push(*wait);
        if waits.len() == batch {
            task.advance(batch as u64)?;
            let earlier = std::mem::take(&mut found);
            let (more, stored) = context.join(|| pass.add(&waits), || store.add(earlier));
            found = stored.and(more)?;
            waits.clear();
        }
        Ok(())
    };
    relay(context, |sender| choose(candidates, locations, |wait| sender.send(*wait)), add)?;
    store.add(found)?;
    store.add(pass.add(&waits)?)?;

    let (Pass { teams, awaited, .. }, Store { waits, delays, .. }) = (pass, store);
    let finish = |(team, first): (Team<'_>, usize)| -> Vec<_> {
        let finish = |(mut thread, position): (Thread<'_>, usize)| {
            thread.arrive(lifetime(position).end().seconds())?;
            Ok((thread.totals.finish(), thread.waits.count))
        };
        team.threads.into_iter().zip(first..).map(finish).collect()
    };
    let ends = context.map(teams.into_iter().zip((0..count).step_by(share)), finish);
    let (totals, wait_counts) = ends.into_iter().flatten().collect::<Result<_>>()?;
    Ok(Delays { waits, delays, totals, wait_counts, awaited })
}

/// Neighbouring threads, which one job takes through a batch.
#[derive(Default)]
struct Team<'a> {
    threads: Vec<Thread<'a>>,
    /// Their roles in the batch, each with the thread's position here and the wait's there.
    roles: Vec<(Role, u32, u32)>,
    /// For each of those, its interval.
    intervals: Vec<Interval>,
    gains: Vec<Gain>,
    /// The sum of their [`Thread::pairs`].
    pairs: usize,
}

impl Team<'_> {
    fn take(&mut self, waits: &[Candidate]) -> Result<()> {
        self.intervals.clear();
        self.gains.clear();
        for (role, thread, wait) in self.roles.drain(..) {
            let thread = &mut self.threads[thread as usize];
            self.pairs -= thread.pairs();
            self.intervals.push(thread.take(&waits[wait as usize], role, &mut self.gains)?);
            self.pairs += thread.pairs();
        }
        Ok(())
    }

    fn forget_pairs(&mut self) {
        self.threads.iter_mut().for_each(Thread::forget_pairs);
        self.pairs = 0;
    }
}

/// Where the interval of one thread in one wait will be: the team, and its position there.
type Seat = (u32, u32);

struct Pass<'a> {
    context: &'a Context,
    locations: &'a Locations,
    paths: &'a Paths,
    /// The threads of each team.
    share: usize,
    teams: Vec<Team<'a>>,
    /// By location, as is the next.
    groups: Vec<Groups>,
    awaited: Vec<Awaited>,
}

impl Pass<'_> {
    fn add(&mut self, waits: &[Candidate]) -> Result<Vec<Findings>> {
        let seats: Vec<_> = waits.iter().zip(0..).map(|(wait, at)| self.assign(wait, at)).collect();
        let busy = self.teams.iter_mut().filter(|team| !team.roles.is_empty());
        self.context.map(busy, |team| team.take(waits)).into_iter().collect::<Result<()>>()?;

        let (teams, paths, size) = (&self.teams, self.paths, waits.len().div_ceil(JOBS / 2).max(1));
        let compare = |(waits, seats): (&[Candidate], &[[Seat; 2]])| {
            let mut findings = Findings::default();
            for (wait, seats) in waits.iter().zip(seats) {
                let sides = seats.map(|(team, seat)| {
                    let team = &teams[team as usize];
                    let interval = &team.intervals[seat as usize];
                    (interval, &team.gains[interval.gains.clone()])
                });
                findings.add(wait, sides, paths);
            }
            findings
        };
        let found = self.context.map(waits.chunks(size).zip(seats.chunks(size)), compare);
        if self.teams.iter().map(|team| team.pairs).sum::<usize>() >= 2 * MOST_PAIRS {
            self.context.map(&mut self.teams, Team::forget_pairs);
        }
        Ok(found)
    }

    /// Gives the waiter and the peer their roles in a wait, which is the batch's `number`.
    fn assign(&mut self, wait: &Candidate, number: u32) -> [Seat; 2] {
        let [waiter, peer] = [wait.waiter, wait.peer].map(|it| self.locations.position(it));
        self.awaited[waiter].add(wait);
        let (own, other) = self.groups[waiter].shared_with(&self.groups[peer]).unzip();
        let mut seat = |position: usize, is_waiter, shared| {
            let role = Role { is_waiter, shared, joined: self.groups[position].join(wait) };
            let (team, thread) = (position as u32 / self.share as u32, position % self.share);
            let roles = &mut self.teams[team as usize].roles;
            roles.push((role, thread as u32, number));
            (team, roles.len() as u32 - 1)
        };
        [seat(waiter, true, own), seat(peer, false, other)]
    }
}

/// Takes the findings in order.
struct Store<'a> {
    locations: &'a Locations,
    /// By location, where most of its recent waiting began, and the weight of that.
    origins: Vec<(u32, f64)>,
    waits: Tape<TracedWait>,
    delays: Tape<Delay>,
}

impl Store<'_> {
    fn add(&mut self, batch: Vec<Findings>) -> Result<()> {
        for findings in batch {
            findings.delays.into_iter().try_for_each(|delay| self.delays.push(delay))?;
            for (traced, was_held_up) in findings.waits {
                let origin = self.origin(&traced.wait, was_held_up);
                self.waits.push(TracedWait { origin, ..traced })?;
            }
        }
        Ok(())
    }

    /// Where a wait began: on its peer, or where the peer's own waiting did if that `was_held_up`.
    fn origin(&mut self, wait: &Candidate, was_held_up: bool) -> u32 {
        let [waiter, peer] = [wait.waiter, wait.peer].map(|it| self.locations.position(it));
        let earlier = self.origins[peer].0;
        let origin = if was_held_up && earlier != waiter as u32 { earlier } else { peer as u32 };
        let (recent, seconds) = (&mut self.origins[waiter], wait.end - wait.start);
        recent.1 /= 2.0;
        if seconds > recent.1 {
            *recent = (origin, seconds);
        }
        origin
    }
}
