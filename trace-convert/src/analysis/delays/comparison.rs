//! The delays behind one wait.
//!
//! The two threads' times in each call path are compared over the interval since they last
//! synchronised. Where the late one spent more, the excess is a delay.

use bytemuck::{Pod, Zeroable};

use super::intervals::{Gain, Interval};
use super::paths::{PathId, Paths};
use crate::analysis::numbers::ratio;
use crate::analysis::waits::Candidate;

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
pub struct Findings {
    /// Each with whether its peer's lateness was mostly waiting. They lack their origins.
    pub waits: Vec<(TracedWait, bool)>,
    pub delays: Vec<Delay>,
    /// Those of the latest wait.
    differences: Vec<Difference>,
}

impl Findings {
    pub fn add(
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
