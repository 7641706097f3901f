//! Imperfect clocks.

use std::f64::consts::TAU;

/// How often a slewed clock changes its rate in a run.
const SLEWS: usize = 4;

/// The most by which the clocks of a run are wrong. The first clock always has the true time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Skew {
    /// Seconds, either way.
    pub offset: f64,
    /// Seconds a second, either way.
    pub drift: f64,
    /// The amplitude in seconds of a wander of `sin(1.5 t + phase)`.
    pub wander: f64,
    /// The number of a clock that jumps, the true time at which it does, and by how many seconds.
    pub jump: Option<(u32, f64, f64)>,
    /// The seconds after which it jumps again, each time, or zero.
    pub jump_period: f64,
}

impl Skew {
    /// Offsets up to 50 ms and drift up to 50 ppm.
    pub const USUAL: Self =
        Self { offset: 0.05, drift: 50e-6, wander: 0.0, jump: None, jump_period: 0.0 };

    /// The clock with this number, which is a rank's or a host's.
    pub fn clock(&self, number: u32, seed: u64) -> Clock {
        let mut random = random_for(number, seed);
        let scale = f64::from(number.min(1));
        let mut within = |most: f64| scale * most * (2.0 * random.f64() - 1.0);
        Clock {
            offset: within(self.offset),
            drift: within(self.drift),
            phase: within(TAU),
            wander: scale * self.wander,
            jump: self.jump.filter(|jump| jump.0 == number).map(|(_, at, by)| (at, by)),
            jump_period: self.jump_period,
            ..Clock::default()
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
    jump_period: f64,
    /// The true times at which its rate changes, and by how much.
    slews: [(f64, f64); SLEWS],
    /// Its resolution in seconds, or zero.
    pub(crate) tick: f64,
    /// The number of the host that it belongs to, if the ranks there share it.
    pub(crate) host: Option<u32>,
}

impl Clock {
    /// The same clock, as that of the host with this number.
    pub fn on_host(self, host: u32) -> Self {
        Self { host: Some(host), ..self }
    }

    /// Changes the rate once in each quarter of `span`, as NTP does, to within `most` of the drift.
    pub(crate) fn slew(&mut self, most: f64, span: f64, random: &mut fastrand::Rng) {
        let mut rate = 0.0;
        for (slew, quarter) in self.slews.iter_mut().zip(0..) {
            let at = span * (f64::from(quarter) + random.f64()) / SLEWS as f64;
            *slew = (at, most * (2.0 * random.f64() - 1.0) - rate);
            rate += slew.1;
        }
    }

    /// What the clock reads at a true time.
    pub fn read(&self, time: f64) -> f64 {
        let wander =
            if self.wander == 0.0 { 0.0 } else { self.wander * (1.5 * time + self.phase).sin() };
        let again =
            |at: f64| if self.jump_period > 0.0 { (time - at) / self.jump_period } else { 0.0 };
        let jump = self.jump.filter(|&(at, _)| time >= at);
        let jump = jump.map_or(0.0, |(at, by)| by * (1.0 + again(at).floor()));
        let slewed: f64 = self.slews.iter().map(|&(at, by)| by * (time - at).max(0.0)).sum();
        let reading = time * (1.0 + self.drift) + self.offset + wander + jump + slewed;
        if self.tick > 0.0 { (reading / self.tick).floor() * self.tick } else { reading }
    }
}

/// Random numbers for the clock with this number, which do not depend on the other clocks.
pub(crate) fn random_for(number: u32, seed: u64) -> fastrand::Rng {
    fastrand::Rng::with_seed(seed ^ u64::from(number).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}
