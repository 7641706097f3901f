//! Finding the delays behind each wait.
//!
//! Two threads synchronise when one waits for the other, or when both are in a collective call that
//! none leaves before all have come. For each wait, their times in each call path are compared over
//! the interval since they last did. Where the late one spent more, the excess is a delay.

use std::rc::Rc;

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;

use super::cursor::{Cursor, Program};
use super::paths::{PathId, Paths};
use super::servers::Awaited;
use super::totals::{Total, Totals};
use crate::analysis::lifetimes::Lifetimes;
use crate::analysis::names::Names;
use crate::analysis::numbers::ratio;
use crate::analysis::waits::{Candidate, Location, Locations, choose};
use crate::context::Stage;
use crate::error::Result;
use crate::relay::relay;
use crate::scratch::{Sorted, Tape};
use crate::selection::Selection;

/// The collective synchronisations that each thread remembers.
const MOST_GROUPS: usize = 6;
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
    /// The thread where most of it probably began. The delay costs share it out exactly.
    pub origin: Location,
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
    /// 1 if the waiter was there as often.
    pub is_shared: u16,
    /// How many of its visits took notable time.
    pub long_visits: u16,
}

/// What the forward pass finds.
pub struct Intervals {
    /// In the order of their ends.
    pub waits: Tape<TracedWait>,
    pub delays: Tape<Delay>,
    /// By location: its time in each path over the whole run, how many waits it has, and for what.
    pub totals: Vec<Totals>,
    pub wait_counts: Vec<u64>,
    pub awaited: Vec<Awaited>,
    pub paths: Paths,
}

pub fn forward(
    selection: &Selection,
    names: &Names<'_>,
    locations: &Locations,
    lifetimes: &Lifetimes,
    candidates: Sorted<Candidate>,
) -> Result<Intervals> {
    let folder = &selection.context().temp_dir;
    let mut program = Program { names, paths: Paths::new(), window: selection.window() };
    let thread = |location| {
        let mut cursor = Cursor::new(selection, locations, location);
        // `MPI_Init` synchronises all ranks.
        if let Some(time) = lifetimes[locations.rank(location)].initialized {
            cursor.skip(time.seconds(), &mut program);
        }
        Thread { cursor, now: Snapshot::default(), groups: Vec::new(), origin: (location, 0.0) }
    };
    let mut pass = Pass {
        threads: locations.all().map(thread).collect(),
        program,
        awaited: vec![Awaited::default(); locations.all().len()],
        pairs: HashMap::default(),
        differences: Vec::new(),
        waits: Tape::new(folder),
        delays: Tape::new(folder),
    };
    let task = selection.context().task(Stage::Analysing, candidates.len())?;
    let mut meter = task.meter();
    let count = locations.all().len();
    relay(
        selection.context(),
        |sender| choose(candidates, count, |wait| sender.send(*wait)),
        |wait| meter.advance(1).and_then(|()| pass.add(wait)),
    )?;

    let Pass { mut threads, mut program, awaited, waits, delays, .. } = pass;
    for (location, thread) in locations.all().zip(&mut threads) {
        let rank = locations.rank(location);
        if selection.keeps(rank) {
            thread.arrive(lifetimes[rank].end().seconds(), &mut program);
        }
    }
    let (totals, wait_counts) = threads.into_iter().map(|it| (it.now.totals, it.now.waits)).unzip();
    Ok(Intervals { waits, delays, totals, wait_counts, awaited, paths: program.paths })
}

/// What a thread had done by some time.
#[derive(Clone, Default)]
struct Snapshot {
    time: Option<f64>,
    totals: Totals,
    waits: u64,
    waited: f64,
}

struct Thread<'a> {
    cursor: Cursor<'a>,
    now: Snapshot,
    /// Its latest collective synchronisations, oldest first, each with its group.
    groups: Vec<(u32, Rc<Snapshot>)>,
    /// Where most of its recent waiting began, and the weight of that.
    origin: (Location, f64),
}

impl Thread<'_> {
    /// Advances to the start of a wait, to something that another thread waited for, or to the end.
    /// That ends a stretch of work even if the trace shows no call there.
    fn arrive(&mut self, time: f64, program: &mut Program<'_>) {
        let mut add = |path, more| *self.now.totals.get_mut(path) += more;
        self.cursor.advance(time, program, &mut add);
        self.cursor.flush(program, &mut add);
    }

    /// What it has done by `time`, and in the `completion` seconds of its call that follow. Those
    /// are common to the threads that synchronise, and are nobody's delay.
    fn snapshot(&self, time: f64, completion: f64) -> Rc<Snapshot> {
        let mut snapshot = Snapshot { time: Some(time), ..self.now.clone() };
        if let Some(call) = self.cursor.call().filter(|_| completion > 0.0) {
            snapshot.totals.get_mut(call).seconds += completion;
        }
        Rc::new(snapshot)
    }

    fn join_group(&mut self, group: u32, time: f64, completion: f64) {
        if self.groups.last().is_some_and(|(last, it)| (*last, it.time) == (group, Some(time))) {
            return;
        }
        // The last but one of a group stays, for members whose waits have yet to be taken.
        let mut of_group =
            self.groups.iter().enumerate().filter(|(_, it)| it.0 == group).map(|it| it.0);
        let stale = of_group.next().filter(|_| of_group.next().is_some());
        if let Some(stale) = stale.or((self.groups.len() == MOST_GROUPS).then_some(0)) {
            self.groups.remove(stale);
        }
        self.groups.push((group, self.snapshot(time, completion)));
    }
}

/// The two threads' times in one path during an interval.
#[derive(Clone, Copy)]
struct Difference {
    call_path: u32,
    path: PathId,
    late: Total,
    waiter: Total,
}

impl Difference {
    fn seconds(&self) -> f64 {
        self.late.seconds - self.waiter.seconds
    }
}

struct Pass<'a> {
    program: Program<'a>,
    threads: Vec<Thread<'a>>,
    awaited: Vec<Awaited>,
    /// The snapshots of two threads, lower first, from when one last waited for the other.
    pairs: HashMap<[Location; 2], [Rc<Snapshot>; 2]>,
    differences: Vec<Difference>,
    waits: Tape<TracedWait>,
    delays: Tape<Delay>,
}

impl Pass<'_> {
    fn add(&mut self, wait: &Candidate) -> Result<()> {
        let Candidate { waiter, peer, start, end, .. } = *wait;
        self.awaited[waiter.get()].add(wait);
        self.threads[waiter.get()].arrive(start, &mut self.program);
        self.threads[peer.get()].arrive(end, &mut self.program);
        let [waiter_then, peer_then] = self.last_synchronisation(waiter, peer);
        self.compare([waiter, peer], [&waiter_then, &peer_then]);

        let (stored, late) = (self.delays.len(), &self.threads[peer.get()]);
        // Waiting that the waiter has shared did not make the peer later than it.
        let waited_in_all = late.now.waited - peer_then.waited;
        let waited =
            (waited_in_all - (self.threads[waiter.get()].now.waited - waiter_then.waited)).max(0.0);
        let earlier_origin = late.origin.0;
        let delayed = self.store_delays(waited)?;
        let origin =
            if waited > delayed && earlier_origin != waiter { earlier_origin } else { peer };

        let thread = &mut self.threads[waiter.get()];
        self.waits.push(TracedWait {
            wait: *wait,
            lateness: delayed + waited,
            first_wait: peer_then.waits,
            delays: (self.delays.len() - stored) as u32,
            origin,
            path: thread.cursor.call().unwrap_or(Paths::PAUSED),
            passed_on: ratio(waited, waited_in_all) as f32,
        })?;
        thread.cursor.skip(end, &mut self.program);
        thread.now.waits += 1;
        thread.now.waited += end - start;
        thread.origin.1 /= 2.0;
        if end - start > thread.origin.1 {
            thread.origin = (origin, end - start);
        }
        self.synchronise(wait);
        Ok(())
    }

    /// The snapshots of the two threads from when they last synchronised.
    fn last_synchronisation(&self, one: Location, other: Location) -> [Rc<Snapshot>; 2] {
        let of_pair = self
            .pairs
            .get(&[one.min(other), one.max(other)])
            .map(|[lower, higher]| if one < other { [lower, higher] } else { [higher, lower] });
        let others = &self.threads[other.get()].groups;
        let of_group = self.threads[one.get()].groups.iter().rev().find_map(|(group, own)| {
            let shared = others.iter().find(|it| it.0 == *group && it.1.time == own.time)?;
            Some([own, &shared.1])
        });
        let latest = match (of_pair, of_group) {
            (Some(pair), Some(group)) if group[0].time > pair[0].time => Some(group),
            _ => of_pair.or(of_group),
        };
        latest.map_or_else(Default::default, |snapshots| snapshots.map(Rc::clone))
    }

    /// Lists the paths that either thread was in since `then`, by their call path.
    fn compare(&mut self, threads: [Location; 2], then: [&Snapshot; 2]) {
        let (paths, differences) = (&self.program.paths, &mut self.differences);
        differences.clear();
        let difference = |path, late, waiter| Difference {
            call_path: paths.call_path(path),
            path,
            late,
            waiter,
        };
        let [waiter, late] = threads.map(|thread| &self.threads[thread.get()].now.totals);
        late.since(&then[1].totals, |path, total| {
            differences.push(difference(path, total, Total::default()))
        });
        let of_late = differences.len();
        waiter.since(&then[0].totals, |path, total| {
            match differences[..of_late].binary_search_by_key(&path, |it| it.path) {
                Ok(found) => differences[found].waiter = total,
                Err(_) => differences.push(difference(path, Total::default(), total)),
            }
        });
        differences.sort_unstable_by_key(|it| (it.call_path, it.path));
    }

    /// Stores the delays, and returns their sum. A call path's delay is Scalasca's. It is shared
    /// among the stretches of code in it by how much longer each took.
    fn store_delays(&mut self, waited: f64) -> Result<f64> {
        let call_paths = || self.differences.chunk_by(|a, b| a.call_path == b.call_path);
        let delay_of =
            |parts: &[Difference]| parts.iter().map(Difference::seconds).sum::<f64>().max(0.0);
        let delayed: f64 = call_paths().map(delay_of).sum();
        for parts in call_paths() {
            let excess: f64 = parts.iter().map(|part| part.seconds().max(0.0)).sum();
            let share = delay_of(parts) / excess;
            for part in
                parts.iter().filter(|part| share * part.seconds() > NEGLIGIBLE * (delayed + waited))
            {
                self.delays.push(Delay {
                    seconds: share * part.seconds(),
                    spent: part.late.seconds as f32,
                    visits: part.late.visits as f32,
                    path: part.path,
                    is_shared: (part.waiter.visits >= part.late.visits).into(),
                    long_visits: (part.late.long_visits() + 0.5) as u16,
                })?;
            }
        }
        Ok(delayed)
    }

    fn synchronise(&mut self, wait: &Candidate) {
        let pair = [wait.waiter.min(wait.peer), wait.waiter.max(wait.peer)];
        let first_exit = pair
            .map(|it| self.threads[it.get()].cursor.next_time())
            .into_iter()
            .fold(f64::MAX, f64::min);
        let completion = (first_exit - wait.end).min(wait.completion.into());
        if wait.group > 0 {
            return pair.into_iter().for_each(|it| {
                self.threads[it.get()].join_group(wait.group, wait.end, completion)
            });
        }
        if self.pairs.len() == MOST_PAIRS {
            self.pairs.clear();
        }
        self.pairs
            .insert(pair, pair.map(|it| self.threads[it.get()].snapshot(wait.end, completion)));
    }
}
