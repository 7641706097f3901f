//! The sampler's thread: which threads it watches, and when it looks at them.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::Duration;

use trace_format::{Helper, Process, Sight};

use super::permit::Permit;
use super::python::Python;
use super::ring::{PERIOD, Ring, Trigger};
use super::task::{self, Cores, Task};
use super::walk::Walker;
use super::watch::{Kit, Watch};
use super::{FirstThread, Sampler};
use crate::failure;
use crate::lock::lock;

/// The nanoseconds between two rounds while no thread blocks. Waking is most of the sampler's cost,
/// and a ring has room for more than comes in this time.
const CALM: i64 = 4 * PERIOD;

/// The least nanoseconds between two searches for new threads, and between two reports of usage.
const SEARCH: i64 = 50_000_000;
const REPORT: i64 = 190_000_000;

/// A thread is watched once it has run for this many nanoseconds. Most of MPI's own never do.
const ACTIVE: i64 = 2_000_000;
const MOST_WATCHED: usize = 256;

/// A thread is busy if it asks for a core for this share of the time.
const BUSY: f32 = 0.01;

/// The bytes of rings that the kernel grants any user without counting them as locked memory.
const FREE_BYTES: u64 = 516 << 10;

/// Each description of the process stays in the log, so it changes only this often.
const MOST_DESCRIPTIONS: u32 = 32;

/// The most findings that wait for the log.
const MOST_WAITING: usize = 1 << 16;

struct Rounds {
    permit: Permit,
    kit: Kit,
    /// The first is the thread that started the recording, until that ends.
    watches: Vec<Watch>,
    /// The threads of the recorder.
    own: [u32; 2],
    /// The bytes that all rings may take.
    budget: usize,
    /// For each number of busy threads, in how many intervals there were that many.
    busy_counts: BTreeMap<u32, u32>,
    process: Process,
    descriptions: u32,
}

pub fn unsampled_process() -> Process {
    let mut process = Process::default();
    process.id = std::process::id();
    process
}

pub fn run(sampler: &Sampler, permit: Permit, first: FirstThread, heartbeat: u32) {
    if permit.allows_rings() {
        task::ask_for_prompt_turns();
    }
    let python = first.python.and_then(Python::new);
    let (is_python, walker) = (python.is_some(), Walker::new(python, sampler.most_stacks));
    let mut rounds = Rounds {
        permit,
        kit: Kit { walker, findings: Vec::new(), record: Vec::new() },
        watches: Vec::new(),
        own: [crate::thread::kernel_id(), heartbeat],
        budget: ring_budget(),
        busy_counts: BTreeMap::new(),
        process: unsampled_process(),
        descriptions: 0,
    };
    rounds.watch(first.id, is_python);
    rounds.process.sight = rounds.watches.first().map_or(Sight::Nothing, |watch| watch.sight);
    lock(&sampler.findings).process = rounds.describe(1, task::cores(first.id));

    let (mut unloads, [mut searched, mut reported]) = (0, [task::now(); 2]);
    for round in 1_u64.. {
        let is_alert = rounds.watches.iter().any(Watch::is_restless);
        let interval = if is_alert { PERIOD } else { CALM };
        // Steps of the golden ratio keep the rounds out of step with any loop of the program.
        let spread = (round.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as i64;
        rounds.sleep_until(task::now() + interval * (384 + spread) / 512);
        let should_stop = sampler.should_stop.load(Ordering::Relaxed) || failure::has_stopped();
        if should_stop || !rounds.permit.still_holds() {
            return;
        }
        if std::mem::replace(&mut unloads, sampler.unloads.load(Ordering::Relaxed)) != unloads {
            rounds.kit.walker.code.forget();
        }
        let now = task::now();
        let is_due = |last: &mut i64, every| (now - *last >= every).then(|| *last = now).is_some();
        if is_due(&mut searched, SEARCH) {
            rounds.search();
        }
        let is_reported = is_due(&mut reported, REPORT);
        rounds.watches.retain_mut(|watch| watch.look(&mut rounds.kit));
        let process = is_reported.then(|| rounds.report()).flatten();

        let mut findings = lock(&sampler.findings);
        findings.process = process.or(findings.process.take());
        findings.stacks.append(&mut rounds.kit.walker.new_stacks);
        let room = MOST_WAITING.saturating_sub(findings.seen.len());
        findings.seen.extend(rounds.kit.findings.drain(..).take(room));
    }
}

/// Half of the limit on locked memory is left to the program, whose network may need it.
fn ring_budget() -> usize {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is to a value of the right type.
    unsafe { libc::getrlimit(libc::RLIMIT_MEMLOCK, &raw mut limit) };
    (limit.rlim_cur / 2).max(FREE_BYTES) as usize
}

impl Rounds {
    fn sleep_until(&mut self, time: i64) {
        while let Ok(rest @ 1..) = u64::try_from(time - task::now()) {
            let rest = Duration::from_nanos(rest);
            match self.watches.first_mut() {
                Some(watch) if watch.urgent_ring().is_some_and(|ring| ring.wait(rest)) => {
                    if !self.permit.still_holds() {
                        return;
                    }
                    watch.drain(&mut self.kit)
                }
                _ => std::thread::sleep(rest),
            }
        }
    }

    fn search(&mut self) {
        for id in task::all_ids() {
            let is_new = !self.own.contains(&id) && self.watches.iter().all(|it| it.task.id != id);
            let is_active = || Task::on_core(id).is_some_and(|ran| ran >= ACTIVE);
            if is_new && self.watches.len() < MOST_WATCHED && is_active() {
                self.watch(id, false);
            }
        }
    }

    fn watch(&mut self, id: u32, is_python: bool) {
        let is_free = |&helper: &Helper| self.watches.iter().all(|watch| watch.helper != helper);
        // The first thread logs, so its number as a helper is never shown.
        let numbers =
            if self.watches.is_empty() { u16::MAX..=u16::MAX } else { 1..=MOST_WATCHED as u16 };
        let Some(helper) = numbers.filter_map(Helper::new).find(is_free) else { return };
        let mut room = self.budget.saturating_sub(self.watches.iter().map(Watch::cost).sum());
        let open = |trigger: Trigger| {
            let rest = room.checked_sub(trigger.cost()).filter(|_| self.permit.allows_rings())?;
            Ring::open(id, trigger).inspect(|_| room = rest)
        };
        let watch = Watch::new(id, helper, is_python, open);
        self.watches.extend(watch);
    }

    /// Gives each thread's usage, and returns the description of the process if that has changed.
    fn report(&mut self) -> Option<Process> {
        let (mut busy, mut cores) = (0, [0; 64]);
        for watch in &mut self.watches {
            if watch.report(&mut self.kit) >= BUSY {
                cores.iter_mut().zip(task::cores(watch.task.id)).for_each(|(all, own)| *all |= own);
                busy += 1;
            }
        }
        *self.busy_counts.entry((busy > 0).then_some(busy)?).or_default() += 1;
        let (&usual, _) = self.busy_counts.iter().max_by_key(|&(_, intervals)| intervals)?;
        (busy == usual).then(|| self.describe(usual, cores)).flatten()
    }

    fn describe(&mut self, busy_threads: u32, cores: Cores) -> Option<Process> {
        let is_allowed = |core: &u32| cores[*core as usize / 64] >> (core % 64) & 1 == 1;
        let cores = Vec::from_iter((0..64 * cores.len() as u32).filter(is_allowed));
        let is_new = (busy_threads, &cores) != (self.process.busy_threads, &self.process.cores);
        (is_new && self.descriptions < MOST_DESCRIPTIONS).then(|| {
            (self.process.busy_threads, self.process.cores) = (busy_threads, cores);
            self.descriptions += 1;
            self.process.clone()
        })
    }
}
