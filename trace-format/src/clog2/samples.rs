//! How notes hold samples, and the definitions of their stacks and of a rank's process.

use super::note::PAYLOAD;
use super::packed::part::{put, take};
use crate::{Helper, Process, Sight, StackId, StackSample, ThreadState};

/// The bytes of one sample: three numbers of three bytes.
const LENGTH: usize = 9;

/// No stack's number, and no sample's age in microseconds, is above this.
pub(crate) const LARGEST: u32 = (1 << 24) - 1;

/// The bits of the third number that hold the state. The others are microseconds.
const STATE_BITS: u32 = 3;

/// As many samples of one thread as a note holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Samples {
    pub helper: Option<Helper>,
    pub count: u8,
    pub bytes: [u8; PAYLOAD],
}

impl Samples {
    pub const CAPACITY: usize = PAYLOAD / LENGTH;

    pub fn new(helper: Option<Helper>) -> Self {
        Self { helper, count: 0, bytes: [0; PAYLOAD] }
    }

    /// Adds a sample that there is room for. `stack` is a number of the file, or 0.
    pub fn push(&mut self, stack: u32, state: ThreadState, age: f64, seconds: f32) {
        let micros = |seconds: f64, most: u32| ((seconds * 1e6).round() as u32).min(most);
        let numbers = [
            if stack > LARGEST { 0 } else { stack },
            micros(age, LARGEST),
            micros(seconds.into(), LARGEST >> STATE_BITS) << STATE_BITS | state as u32,
        ];
        let slots = self.bytes[usize::from(self.count) * LENGTH..].chunks_mut(3);
        slots.zip(numbers).for_each(|(slot, it)| slot.copy_from_slice(&it.to_le_bytes()[..3]));
        self.count += 1;
    }

    /// The sample at `index`, given what the file's numbers of stacks stand for.
    pub fn get(&self, index: usize, stacks: &[Option<StackId>]) -> Option<StackSample> {
        let [stack, age, rest] = std::array::from_fn(|field| {
            let bytes = &self.bytes[index * LENGTH + 3 * field..];
            u32::from_le_bytes([bytes[0], bytes[1], bytes[2], 0])
        });
        Some(StackSample {
            stack: stacks.get(stack as usize).copied().flatten(),
            state: *ThreadState::ALL.get(rest as usize % (1 << STATE_BITS))?,
            helper: self.helper,
            age: age as f32 / 1e6,
            seconds: (rest >> STATE_BITS) as f32 / 1e6,
        })
    }
}

pub(crate) fn define_process(process: &Process) -> Vec<u8> {
    let mut bytes = process.id.to_le_bytes().to_vec();
    let cores = process.runs_of_cores().flat_map(|(first, count)| [first, count]);
    let numbers = [process.sight as u32, process.busy_threads].into_iter().chain(cores);
    numbers.for_each(|number| put(&mut bytes, number.into()));
    bytes
}

/// `bytes` follow the id in a definition.
pub(super) fn read_process(id: u32, mut bytes: &[u8]) -> Option<Process> {
    let mut numbers = std::iter::from_fn(|| u32::try_from(take(&mut bytes)?).ok());
    let sight = *Sight::ALL.get(numbers.next()? as usize)?;
    let mut process = Process { id, cores: Vec::new(), busy_threads: numbers.next()?, sight };
    while let Some((first, count)) = numbers.next().zip(numbers.next()) {
        process.add_cores(first, count)?;
    }
    Some(process)
}
