//! Random mixtures of a pattern, hosts, clocks and faults, which no repair was written for.

use clap::ValueEnum;
use fastrand::Rng;

use crate::{Faults, Hosts, Pattern, Skew, Workload};

impl Workload {
    /// The mixture with this seed. It has 4 to 64 ranks on at most 16 hosts, and 20 to 400 steps.
    pub fn mixture(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let mut patterns = Pattern::value_variants().to_vec();
        patterns.retain(|&pattern| pattern != Pattern::Backlog);
        let pattern = pick(random, &patterns);
        let ranks: u32 = pick(random, &[4, 6, 8, 12, 16, 32, 64]);
        let hosts = Hosts {
            ranks: pick(random, &[1, 2, 4, 8, 16]).max(ranks / 16),
            slew: pick(random, &[0.0, 0.0, 2e-6, 20e-6]),
            tick: pick(random, &[0.0, 0.0, 0.0, 1e-6, 10e-6]),
        };
        let (offset, drift) = pick(
            random,
            &[(0.0, 0.0), (20e-6, 1e-6), (100e-6, 10e-6), (0.05, 50e-6), (5.0, 50e-6)],
        );
        let faults = Faults {
            glitch: pick(random, &[None, None, None, Some(1e-6), Some(50e-6)]),
            loses_send: random.u8(..4) == 0,
            loses_receive: random.u8(..4) == 0,
        };
        let messages = if pattern == Pattern::Alltoall { ranks } else { 8 };
        Self {
            work: pick(random, &[0.2e-3, 2e-3, 20e-3, 1.0]),
            skew: Skew { offset, drift, ..Skew::default() },
            hosts: Some(hosts),
            faults,
            seed,
            ..Self::new(pattern, ranks, random.u32(20..=400).min(100_000 / ranks / messages))
        }
    }
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}
