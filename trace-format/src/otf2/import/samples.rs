//! Samples: OTF2's own records of them, and the notes that hold what our recorder's sampler saw.

use super::events::{AnyOut, Translator};
use super::locations::Kind;
use super::notes::Keys;
use super::survey::Pass;
use crate::otf2::note::Key;
use crate::{EventKind, Helper, Process, Sight, StackSample, ThreadState, Usage};

impl<'a> Translator<'a> {
    /// Where a counter of cycles or the like sets samples off, each stands for the time since the last.
    pub fn sample(&mut self, pass: &mut Pass<'_, '_>, context: u32, out: &mut AnyOut<'_, 'a>) {
        let stack = pass.stack(self.lane.location.global(Kind::Context, context));
        let gap =
            self.lane.sampled.replace(out.time).map_or(0.0, |last| (out.time - last).max(0.0));
        let seconds = pass.catalog().sampling_period.unwrap_or(gap as f32);
        let (state, helper, age) = (ThreadState::Running, None, 0.0);
        out.push(
            self.lane.place,
            EventKind::Stack(StackSample { stack, state, helper, age, seconds }),
        );
    }

    pub fn noted_sample(
        &self,
        pass: &mut Pass<'_, '_>,
        context: i64,
        keys: &Keys,
    ) -> Option<StackSample> {
        let context = u32::try_from(context).ok();
        Some(StackSample {
            stack: context.and_then(|it| pass.stack(self.lane.location.global(Kind::Context, it))),
            state: *ThreadState::ALL.get(keys.get(Key::Detail)? as usize)?,
            helper: helper(keys),
            age: self.seconds(keys, Key::Age),
            seconds: self.seconds(keys, Key::Length),
        })
    }

    pub fn noted_usage(&self, resident: i64, keys: &Keys) -> Option<Usage> {
        let [seconds, on_core, in_kernel, no_core] =
            [Key::Length, Key::OnCore, Key::InKernel, Key::NoCore].map(|it| self.seconds(keys, it));
        let [faults, read, written] =
            [Key::Faults, Key::Read, Key::Written].map(|it| keys.get(it).unwrap_or(0) as f32);
        let figures =
            [seconds, on_core, in_kernel, no_core, faults, read, written, resident as f32];
        Usage::of(helper(keys), figures)
    }

    fn seconds(&self, keys: &Keys, key: Key) -> f32 {
        self.timer.time(keys.get(key).unwrap_or(0).clamp(0, self.timer.range)).seconds() as f32
    }
}

fn helper(keys: &Keys) -> Option<Helper> {
    Helper::new(keys.get(Key::Helper)?.try_into().ok()?)
}

/// A process, which the notes of its cores follow.
pub(super) fn noted_process(id: i64, keys: &Keys) -> Option<Process> {
    Some(Process {
        id: id.try_into().ok()?,
        cores: Vec::new(),
        busy_threads: keys.get(Key::Threads)?.try_into().ok()?,
        sight: *Sight::ALL.get(keys.get(Key::Detail)? as usize)?,
    })
}
