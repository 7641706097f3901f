//! Finding the delays behind each wait.
//!
//! For each wait, the two threads' times in each call path are compared over the interval since they
//! last synchronised. Where the late one spent more, the excess is a delay.
//!
//! The waits are taken a batch at a time. The threads first go through their roles in a batch side
//! by side, and then the waits are compared side by side.

use bytemuck::{Pod, Zeroable};

use super::cursor::Cursor;
use super::intervals::{Gain, Groups, Interval, Role, Thread};
use super::itinerary::Itineraries;
use super::paths::{PathId, Paths};
use super::servers::Awaited;
use super::totals::Totals;
use crate::analysis::lifetimes::Lifetimes;
use crate::analysis::locations::Locations;
use crate::analysis::numbers::ratio;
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
/// A delay below this share of its interval's is left out.
const NEGLIGIBLE: f64 = 1e-6;

/// A wait, and what the thread that was waited for did in its interval.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct TracedWait {
    pub wait: Candidate,
    /// The seconds of delay and of waiting in that interval.
    pub lateness: f64,
    /// The number of the peer's first wait in the interval.
    pub first_wait: u64,
    /// How many [`Delay`]s it has.
    pub delays: u32,
    /// The position of the location where most of it probably began. The delay costs share it out
    /// exactly.
    pub origin: u32,
    /// The call in which it lies, or [`Paths::PAUSED`] if the trace has none there.
    pub path: PathId,
    /// The share of the peer's waiting in the interval that counts in `lateness`.
    pub passed_on: f32,
}

/// The time that a late thread spent in one path, beyond what the waiter did.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Delay {
    pub seconds: f64,
    /// All of its time there, and its visits.
    pub spent: f32,
    pub visits: f32,
    pub path: PathId,
    /// How many of its visits took notable time.
    pub long_visits: u32,
}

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
        origins: (0..count as u32).map(|position| (position, 0.0)).collect(),
        awaited: vec![Awaited::default(); count],
        waits: Tape::new(&context.temp_dir),
        delays: Tape::new(&context.temp_dir),
    };
    let task = context.task(Stage::Analysing, candidates.len())?;
    let mut waits = Vec::new();
    let batch = (MOST_GAINS / (2 * itineraries.paths.len())).clamp(JOBS, BATCH);
    let add = |wait: &Candidate| {
        waits.push(*wait);
        if waits.len() == batch {
            task.advance(batch as u64)?;
            pass.add(&waits)?;
            waits.clear();
        }
        Ok(())
    };
    relay(context, |sender| choose(candidates, locations, |wait| sender.send(*wait)), add)?;
    pass.add(&waits)?;

    let Pass { teams, awaited, waits, delays, .. } = pass;
    let finish = |(team, first): (Team<'_>, usize)| -> Vec<_> {
        let finish = |(mut thread, position): (Thread<'_>, usize)| {
            thread.arrive(lifetime(position).end().seconds())?;
            Ok((thread.now.totals, thread.now.waits))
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
    /// By location, as are the next two.
    groups: Vec<Groups>,
    /// Where most of its recent waiting began, and the weight of that.
    origins: Vec<(u32, f64)>,
    awaited: Vec<Awaited>,
    waits: Tape<TracedWait>,
    delays: Tape<Delay>,
}

impl Pass<'_> {
    fn add(&mut self, waits: &[Candidate]) -> Result<()> {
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
        for findings in self.context.map(waits.chunks(size).zip(seats.chunks(size)), compare) {
            findings.delays.into_iter().try_for_each(|delay| self.delays.push(delay))?;
            for (traced, was_held_up) in findings.waits {
                let origin = self.origin(&traced.wait, was_held_up);
                self.waits.push(TracedWait { origin, ..traced })?;
            }
        }
        if self.teams.iter().map(|team| team.pairs).sum::<usize>() >= 2 * MOST_PAIRS {
            self.context.map(&mut self.teams, Team::forget_pairs);
        }
        Ok(())
    }

    /// Gives the waiter and the peer their roles in a wait, which is the batch's `number`.
    fn assign(&mut self, wait: &Candidate, number: u32) -> [Seat; 2] {
        let positions = [wait.waiter, wait.peer].map(|it| self.locations.position(it));
        self.awaited[positions[0]].add(wait);
        let shared = self.groups[positions[0]].shared_with(&self.groups[positions[1]]);
        [0, 1].map(|side| {
            let (position, shared) = (positions[side], shared.map(|slots| slots[side]));
            let role =
                Role { is_waiter: side == 0, shared, joined: self.groups[position].join(wait) };
            let (team, thread) = (position as u32 / self.share as u32, position % self.share);
            let roles = &mut self.teams[team as usize].roles;
            roles.push((role, thread as u32, number));
            (team, roles.len() as u32 - 1)
        })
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

/// A path that the late thread or the waiter was in during an interval.
#[derive(Clone, Copy)]
struct Difference {
    call_path: u32,
    /// By how much the late one was there longer.
    seconds: f64,
    late: Gain,
}

/// One thread's interval, with its time in each path.
type Side<'a> = (&'a Interval, &'a [Gain]);

/// What the comparison of some waits finds.
#[derive(Default)]
struct Findings {
    /// Each with whether its peer's lateness was mostly waiting. They lack their origins.
    waits: Vec<(TracedWait, bool)>,
    delays: Vec<Delay>,
    /// Those of the latest wait.
    differences: Vec<Difference>,
}

impl Findings {
    fn add(
        &mut self,
        wait: &Candidate,
        sides @ [(waiter, _), (late, _)]: [Side<'_>; 2],
        paths: &Paths,
    ) {
        self.compare(sides, paths);
        // Waiting that the waiter has shared did not make the peer later than it.
        let (waited, stored) = ((late.waited - waiter.waited).max(0.0), self.delays.len());
        let delayed = self.store_delays(waited);
        let traced = TracedWait {
            wait: *wait,
            lateness: delayed + waited,
            first_wait: late.first_wait,
            delays: (self.delays.len() - stored) as u32,
            origin: 0,
            path: waiter.call.unwrap_or(Paths::PAUSED),
            passed_on: ratio(waited, late.waited) as f32,
        };
        self.waits.push((traced, waited > delayed));
    }

    /// Lists the paths that either thread was in, by their call path.
    fn compare(&mut self, [waiter, late]: [Side<'_>; 2], paths: &Paths) {
        let completion = waiter.0.completion.seconds.min(late.0.completion.seconds).max(0.0);
        let differences = &mut self.differences;
        differences.clear();
        let difference = |seconds, late: Gain| Difference {
            call_path: paths.call_path(late.path),
            seconds,
            late,
        };
        differences.extend(gains(late, completion).map(|gain| difference(gain.seconds, gain)));
        let (of_late, mut next) = (differences.len(), 0);
        for Gain { path, seconds, .. } in gains(waiter, completion) {
            next += differences[next..of_late].iter().take_while(|it| it.late.path < path).count();
            match differences[..of_late].get_mut(next).filter(|it| it.late.path == path) {
                Some(it) => it.seconds -= seconds,
                None => differences.push(difference(-seconds, Gain { path, ..Gain::default() })),
            }
        }
        differences.sort_unstable_by_key(|it| (it.call_path, it.late.path));
    }

    /// Stores the delays, and returns their sum. A call path's delay is Scalasca's. It is shared
    /// among the stretches of code in it by how much longer each took.
    fn store_delays(&mut self, waited: f64) -> f64 {
        let call_paths = || self.differences.chunk_by(|a, b| a.call_path == b.call_path);
        let delay_of =
            |parts: &[Difference]| parts.iter().map(|part| part.seconds).sum::<f64>().max(0.0);
        let delayed: f64 = call_paths().map(delay_of).sum();
        for parts in call_paths() {
            let excess: f64 = parts.iter().map(|part| part.seconds.max(0.0)).sum();
            let share = delay_of(parts) / excess;
            for part in
                parts.iter().filter(|part| share * part.seconds > NEGLIGIBLE * (delayed + waited))
            {
                self.delays.push(Delay {
                    seconds: share * part.seconds,
                    spent: part.late.seconds as f32,
                    visits: part.late.visits,
                    path: part.late.path,
                    long_visits: part.late.long_visits.into(),
                });
            }
        }
        delayed
    }
}

/// A thread's time in each path, without the seconds of `completion` with which its interval began.
fn gains((interval, gains): Side<'_>, completion: f64) -> impl Iterator<Item = Gain> {
    gains.iter().filter_map(move |&(mut gain)| {
        gain.seconds -= if Some(gain.path) == interval.completion.call { completion } else { 0.0 };
        (gain.seconds > 0.0).then_some(gain)
    })
}
