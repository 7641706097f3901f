//! What the sampler saw. It is written as notes, since OTF2's own samples cannot say that a thread was
//! blocked or had no core.

use trace_format::otf2::Value;
use trace_format::otf2::note::{Key, Note};
use trace_format::{Helper, Place, Process, StackSample, Usage};

use super::definitions::keyed;
use super::events::{Archiver, ticks};
use crate::error::Result;

impl Archiver<'_> {
    pub fn sample(&mut self, index: usize, sample: &StackSample) -> Result<()> {
        let context = sample.stack.map(|stack| self.definitions.stack(stack)).transpose()?;
        let keys = [
            keyed(Key::Detail, sample.state as i64),
            of_helper(sample.helper),
            in_ticks(Key::Age, sample.age),
            in_ticks(Key::Length, sample.seconds),
        ];
        self.note(index, Place::default(), Note::Sample, context.map_or(-1, i64::from), &keys)
    }

    pub fn usage(&mut self, index: usize, usage: &Usage) -> Result<()> {
        let keys = [
            of_helper(usage.helper),
            in_ticks(Key::Length, usage.seconds),
            in_ticks(Key::OnCore, usage.on_core),
            in_ticks(Key::InKernel, usage.in_kernel),
            in_ticks(Key::NoCore, usage.no_core),
            keyed(Key::Faults, usage.faults as i64),
            keyed(Key::Read, usage.read as i64),
            keyed(Key::Written, usage.written as i64),
        ];
        self.note(index, Place::default(), Note::Usage, usage.resident as i64, &keys)
    }

    pub fn process(&mut self, rank: usize, process: &Process) -> Result<()> {
        let keys = [
            keyed(Key::Detail, process.sight as i64),
            keyed(Key::Threads, process.busy_threads.into()),
        ];
        self.note(rank, Place::default(), Note::Process, process.id.into(), &keys)?;
        process.runs_of_cores().try_for_each(|(first, count)| {
            let count = keyed(Key::Detail, count.into());
            self.note(rank, Place::default(), Note::Cores, first.into(), &[count])
        })
    }
}

fn of_helper(helper: Option<Helper>) -> (u32, Value) {
    keyed(Key::Helper, helper.map_or(0, Helper::get).into())
}

fn in_ticks(key: Key, seconds: f32) -> (u32, Value) {
    keyed(key, ticks(seconds.into()) as i64)
}
