//! Random programs for the simulated job, in which a test can plant delays.

use fastrand::Rng;

use super::simulation::{Exchange, Job};

pub const STEPS: u32 = 12;

/// A loop of two to five stretches of work, each of 1 to 5 ms with 3% of noise and then an exchange.
#[derive(Clone)]
pub struct Program {
    pub random: Rng,
    pub ranks: u32,
    pub stretches: Vec<(f64, Exchange)>,
}

impl Program {
    fn new(seed: u64) -> Self {
        use Exchange::*;
        let mut random = Rng::with_seed(seed);
        let ranks = random.u32(4..=20);
        let stretch = |_| {
            let (root, distance) = (random.u32(..ranks), random.u32(1..3));
            let exchanges = [
                Barrier,
                Allreduce,
                Iallreduce,
                ReduceAndBcast(root),
                Halo(distance),
                Shift,
                Pairs,
                Star,
            ];
            (1e-3 + 4e-3 * random.f64(), exchanges[random.usize(..exchanges.len())])
        };
        let stretches = (0..2 + seed % 4).map(stretch).collect();
        Self { random, ranks, stretches }
    }

    pub fn step_seconds(&self) -> f64 {
        self.stretches.iter().map(|stretch| stretch.0).sum()
    }

    /// The lines of the exchanges before and after a stretch.
    pub fn lines_around(&self, stretch: usize) -> [usize; 2] {
        [10 + (stretch + self.stretches.len() - 1) % self.stretches.len(), 10 + stretch]
    }

    /// `extra` gives the seconds that are planted in a step, a stretch and a rank.
    pub fn step(&mut self, job: &mut Job, step: u32, extra: &dyn Fn(u32, usize, u32) -> f64) {
        for (stretch, &(seconds, exchange)) in self.stretches.iter().enumerate() {
            job.work(|rank| {
                seconds * (1.0 + 0.03 * self.random.f64()) + extra(step, stretch, rank)
            });
            job.exchange(exchange, 10 + stretch as u32);
        }
    }
}

/// Fails with all the seeds below `end` for which `fault` finds one. `DIAGNOSIS_SEEDS=FIRST..END`
/// tries others.
pub fn check_seeds_below(end: u64, fault: impl Fn(Program) -> Option<String>) {
    let seeds = std::env::var("DIAGNOSIS_SEEDS").map_or(0..end, |range| {
        let (first, end) = range.split_once("..").unwrap();
        first.parse().unwrap()..end.parse().unwrap()
    });
    let faults: Vec<_> = seeds
        .clone()
        .filter_map(|seed| Some(format!("seed {seed}: {}", fault(Program::new(seed))?)))
        .collect();
    assert!(
        faults.is_empty(),
        "{} of {} are wrong:\n{}",
        faults.len(),
        seeds.count(),
        faults.join("\n")
    );
}
