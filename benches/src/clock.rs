//! Imperfect clocks.

use std::f64::consts::TAU;

/// The most by which the clocks of a run are wrong. Rank 0 always has the true time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Skew {
    /// Seconds, either way.
    pub offset: f64,
    /// Seconds a second, either way.
    pub drift: f64,
    /// The amplitude in seconds of a wander of `sin(1.5 t + phase)`.
    pub wander: f64,
    /// A rank whose clock jumps, the true time at which it does, and by how many seconds.
    pub jump: Option<(u32, f64, f64)>,
}

impl Skew {
    /// Offsets up to 50 ms and drift up to 50 ppm.
    pub const USUAL: Self = Self { offset: 0.05, drift: 50e-6, wander: 0.0, jump: None };

    /// The clock of one rank.
    pub fn clock(&self, rank: u32, seed: u64) -> Clock {
        let mut random =
            fastrand::Rng::with_seed(seed ^ u64::from(rank).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let scale = f64::from(rank.min(1));
        let mut within = |most: f64| scale * most * (2.0 * random.f64() - 1.0);
        Clock {
            offset: within(self.offset),
            drift: within(self.drift),
            phase: within(TAU),
            wander: scale * self.wander,
            jump: self.jump.filter(|jump| jump.0 == rank).map(|(_, at, by)| (at, by)),
        }
    }
}

/// One rank's clock. The default is perfect.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    /// What it reads at time 0, wander aside.
    pub offset: f64,
    /// How much faster it runs.
    pub drift: f64,
    wander: f64,
    phase: f64,
    jump: Option<(f64, f64)>,
}

impl Clock {
    /// What the clock reads at a true time.
    pub fn read(&self, time: f64) -> f64 {
        let wander =
            if self.wander == 0.0 { 0.0 } else { self.wander * (1.5 * time + self.phase).sin() };
        let jump = self.jump.filter(|&(at, _)| time >= at).map_or(0.0, |(_, by)| by);
        time * (1.0 + self.drift) + self.offset + wander + jump
    }
}
