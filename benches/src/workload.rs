//! The simulated programs.

use std::path::Path;

use fastrand::Rng;
use trace_format::Result;

use crate::{Log, Skew, state};

/// What the ranks do in each step, after computing for 2 to 2.4 ms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Pattern {
    /// Exchange with both neighbours on a ring; every 20th step has an `MPI_Allreduce`.
    Halo,
    /// Send to the next rank and receive from the one before; every 50th step has a barrier.
    Pipeline,
    /// Meet in a barrier.
    Barriers,
    /// No steps: rank 0 sends that many messages with distinct tags, then rank 1 receives them in reverse.
    Backlog,
}

/// A run. Its true times depend on the seed, and not on its clocks.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    /// The program.
    pub pattern: Pattern,
    /// How many ranks run it.
    pub ranks: u32,
    /// For how many steps.
    pub steps: u32,
    /// How wrong their clocks are.
    pub skew: Skew,
    /// A rank that computes for this many more seconds in each step.
    pub slow_rank: Option<(u32, f64)>,
    /// The seed of all that is random.
    pub seed: u64,
}

impl Workload {
    /// A run on the usual skewed clocks.
    pub fn new(pattern: Pattern, ranks: u32, steps: u32) -> Self {
        Self { pattern, ranks, steps, skew: Skew::USUAL, slow_rank: None, seed: 1 }
    }

    /// Writes `rank<N>.clog2` for each rank into `folder`, which is created if need be.
    pub fn write(&self, folder: &Path) -> Result<()> {
        std::fs::create_dir_all(folder)?;
        let create = |rank| Log::create(folder, rank, self.ranks, self.skew.clock(rank, self.seed));
        let mut run = Run {
            logs: (0..self.ranks).map(create).collect::<Result<_>>()?,
            random: Rng::with_seed(self.seed),
        };
        if self.pattern == Pattern::Backlog {
            run.backlog(self.steps as i32)?;
        } else {
            (1..=self.steps).try_for_each(|step| self.step(&mut run, step))?;
        }
        run.logs.into_iter().try_for_each(Log::finish)
    }

    fn step(&self, run: &mut Run, step: u32) -> Result<()> {
        for (log, rank) in run.logs.iter_mut().zip(0..) {
            log.enter(state::COMPUTE)?;
            log.now += 2e-3
                + 0.4e-3 * run.random.f64()
                + self.slow_rank.filter(|slow| slow.0 == rank).map_or(0.0, |slow| slow.1);
            log.leave(state::COMPUTE)?;
        }
        let (collective, period) = match self.pattern {
            Pattern::Halo => run.exchange(&[1, -1], true).map(|()| (state::ALLREDUCE, 20))?,
            Pattern::Pipeline => run.exchange(&[1], false).map(|()| (state::BARRIER, 50))?,
            Pattern::Barriers | Pattern::Backlog => (state::BARRIER, 1),
        };
        if step.is_multiple_of(period) { run.collective(collective) } else { Ok(()) }
    }
}

struct Run {
    logs: Vec<Log>,
    random: Rng,
}

impl Run {
    /// 2 µs, and an exponential of mean 3 µs.
    fn latency(&mut self) -> f64 {
        2e-6 - 3e-6 * (1.0 - self.random.f64()).ln()
    }

    /// Each rank sends to those at `distances` from it, and receives all in one wait.
    fn exchange(&mut self, distances: &[isize], is_ring: bool) -> Result<()> {
        let ranks = self.logs.len() as isize;
        let mut inboxes = vec![Vec::new(); self.logs.len()];
        for from in 0..self.logs.len() {
            for (distance, tag) in distances.iter().zip(0..) {
                let to = from as isize + distance;
                if is_ring || to < ranks {
                    let to = to.rem_euclid(ranks) as usize;
                    inboxes[to].push((from, tag, self.send(from, to, tag)?));
                }
            }
        }
        for (log, mut inbox) in
            self.logs.iter_mut().zip(inboxes).filter(|(_, inbox)| !inbox.is_empty())
        {
            // As in MPE, the receives are logged once the wait is over.
            log.enter(state::WAITALL)?;
            log.now = inbox.iter().map(|message| message.2).fold(log.now, f64::max);
            inbox.sort_by_key(|message| message.1);
            inbox
                .into_iter()
                .try_for_each(|(from, tag, arrival)| log.receive(from, tag, arrival).map(drop))?;
            log.leave(state::WAITALL)?;
        }
        Ok(())
    }

    /// Returns the time of arrival.
    fn send(&mut self, from: usize, to: usize, tag: i32) -> Result<f64> {
        let log = &mut self.logs[from];
        log.enter(state::ISEND)?;
        let sent = log.send(to, tag)?;
        log.leave(state::ISEND)?;
        Ok(sent + self.latency())
    }

    fn collective(&mut self, state: i32) -> Result<()> {
        let last_entry = self
            .logs
            .iter_mut()
            .try_fold(0.0, |last, log| log.enter(state).map(|entry| entry.max(last)))?;
        for rank in 0..self.logs.len() {
            self.logs[rank].now = last_entry + self.latency();
            self.logs[rank].leave(state)?;
        }
        Ok(())
    }

    fn backlog(&mut self, messages: i32) -> Result<()> {
        let all_arrived = (0..messages)
            .try_fold(0.0, |last, tag| self.send(0, 1, tag).map(|arrival| arrival.max(last)))?;
        let log = &mut self.logs[1];
        for tag in (0..messages).rev() {
            log.enter(state::RECV)?;
            log.receive(0, tag, all_arrived)?;
            log.leave(state::RECV)?;
        }
        Ok(())
    }
}
