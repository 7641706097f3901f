//! A simulated run: its program, its hosts and clocks, and what goes wrong in its logs.

use std::path::Path;

use trace_format::Result;

use crate::clock::random_for;
use crate::run::Run;
use crate::{Clock, Log, Pattern, Skew};

/// A run. Its true times depend on the seed, and not on its clocks.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    /// The program.
    pub pattern: Pattern,
    /// How many ranks run it.
    pub ranks: u32,
    /// For how many steps.
    pub steps: u32,
    /// The seconds that a rank computes in a step. Each step takes up to 20% longer.
    pub work: f64,
    /// How wrong the clocks are.
    pub skew: Skew,
    /// The hosts that the clocks belong to. Without them, every rank has a clock of its own.
    pub hosts: Option<Hosts>,
    /// What goes wrong in the logs.
    pub faults: Faults,
    /// A rank that computes for this many more seconds in each step.
    pub slow_rank: Option<(u32, f64)>,
    /// The seed of all that is random.
    pub seed: u64,
}

/// The hosts of a cluster. The ranks on one share its clock, and reach each other sooner.
#[derive(Clone, Copy, Debug)]
pub struct Hosts {
    /// The ranks on each.
    pub ranks: u32,
    /// The rate of every clock but the first changes four times, to within this of its drift.
    pub slew: f64,
    /// The resolution of the clocks in seconds, or zero.
    pub tick: f64,
}

impl Hosts {
    /// Hosts of this many ranks, whose clocks have a constant drift and no visible tick.
    pub fn of(ranks: u32) -> Self {
        Self { ranks, slew: 0.0, tick: 0.0 }
    }
}

/// Faults in the logs. The default has none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    /// One receive in the middle of the run is stamped this many seconds before its send.
    pub glitch: Option<f64>,
    /// A send of rank 1 is not logged, after a third of the run.
    pub loses_send: bool,
    /// A receive on the same channel is not logged, after two thirds of the run.
    pub loses_receive: bool,
}

impl Workload {
    /// A run on the usual skewed clocks.
    pub fn new(pattern: Pattern, ranks: u32, steps: u32) -> Self {
        Self {
            pattern,
            ranks,
            steps,
            work: 2e-3,
            skew: Skew::USUAL,
            hosts: None,
            faults: Faults::default(),
            slow_rank: None,
            seed: 1,
        }
    }

    /// The same records, each with its true time.
    pub fn truth(&self) -> Self {
        Self {
            skew: Skew::default(),
            hosts: self.hosts.map(|hosts| Hosts::of(hosts.ranks)),
            faults: Faults { glitch: None, ..self.faults },
            ..*self
        }
    }

    /// Writes `rank<N>.clog2` for each rank into `folder`, which is created if need be.
    pub fn write(&self, folder: &Path) -> Result<()> {
        std::fs::create_dir_all(folder)?;
        let create = |rank| Log::create(folder, rank, self.ranks, self.clock(rank));
        let mut run = Run::new(self, (0..self.ranks).map(create).collect::<Result<_>>()?);
        self.pattern.run(&mut run)?;
        run.logs.into_iter().try_for_each(Log::finish)
    }

    fn clock(&self, rank: u32) -> Clock {
        let Some(hosts) = self.hosts else { return self.skew.clock(rank, self.seed) };
        let host = rank / hosts.ranks;
        let mut clock = self.skew.clock(host, self.seed);
        (clock.host, clock.tick) = (Some(host), hosts.tick);
        if host > 0 {
            let span = f64::from(self.steps) * self.work * 1.2;
            clock.slew(hosts.slew, span, &mut random_for(host, !self.seed));
        }
        clock
    }
}
