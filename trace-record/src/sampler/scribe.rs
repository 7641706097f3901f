//! Writing the sampler's findings to the log, from a thread that has the log's descriptor.

use trace_format::log::{Logger, Sample, Stack, Subject};
use trace_format::{Frame, Helper, Process, Sight, ThreadState, Time, Usage};

use super::walk::StackNumber;

/// A rank that has waited in MPI for this many seconds may hang, and its log be read at any moment.
/// So nothing more is logged of that wait.
const STUCK: f64 = 1.0;

/// One thing that was seen of a thread.
pub struct Finding {
    /// The kernel's id of the thread, and its number in case it logs nothing by itself.
    pub thread: u32,
    pub helper: Helper,
    /// In nanoseconds of the log's clock.
    pub time: i64,
    pub seen: Seen,
}

pub enum Seen {
    Sample { stack: Option<StackNumber>, state: ThreadState, seconds: f32 },
    Usage(Usage),
}

impl Seen {
    pub fn sample(stack: Option<StackNumber>, state: ThreadState, nanoseconds: i64) -> Self {
        Self::Sample { stack, state, seconds: nanoseconds as f32 * 1e-9 }
    }
}

/// What has yet to be logged.
#[derive(Default)]
pub struct Findings {
    pub process: Option<Process>,
    /// The next stacks by their numbers, each with its caller.
    pub stacks: Vec<(Option<StackNumber>, Frame)>,
    pub seen: Vec<Finding>,
}

#[derive(Default)]
pub struct Scribe {
    waiting: Findings,
    /// What the log calls each stack.
    stacks: Vec<Stack>,
    sight: Sight,
}

impl Scribe {
    pub fn take(&mut self, mut new: Findings) {
        self.waiting.process = new.process.or(self.waiting.process.take());
        self.waiting.stacks.append(&mut new.stacks);
        self.waiting.seen.append(&mut new.seen);
    }

    /// Logs what was seen up to `until`.
    pub fn write(&mut self, log: &Logger, until: Time) {
        if let Some(process) = self.waiting.process.take() {
            self.sight = process.sight;
            log.describe_process(&process);
        }
        for (caller, frame) in std::mem::take(&mut self.waiting.stacks) {
            self.stacks.push(log.describe_stack(self.stack(caller), &frame));
        }
        let is_due = |finding: &mut Finding| log.time_at(finding.time) <= until;
        let mut due = Vec::from_iter(self.waiting.seen.extract_if(.., is_due));
        if log.standstill() > STUCK && !self.may_be_outside_mpi(log, &due) {
            return;
        }
        due.sort_by_key(|finding| (finding.helper, finding.thread));
        for findings in due.chunk_by(|a, b| a.thread == b.thread) {
            let Finding { thread, helper, .. } = findings[0];
            let subject =
                log.thread_with_id(thread).map_or(Subject::Helper(helper), Subject::Thread);
            let mut samples = Vec::new();
            for finding in findings {
                let time = log.time_at(finding.time);
                match finding.seen {
                    Seen::Usage(usage) => log.usage(subject, time, usage),
                    Seen::Sample { stack, state, seconds } => {
                        samples.push(Sample { time, stack: self.stack(stack), state, seconds })
                    }
                }
            }
            log.samples(subject, &samples);
        }
    }

    fn may_be_outside_mpi(&self, log: &Logger, findings: &[Finding]) -> bool {
        findings.iter().any(|finding| match finding.seen {
            Seen::Sample { stack: Some(_), .. } => true,
            Seen::Sample { state: ThreadState::InFileCall | ThreadState::Faulting, .. } => true,
            Seen::Sample { .. } => self.sight < Sight::Running && !log.ends_in_wait(),
            Seen::Usage(_) => false,
        })
    }

    fn stack(&self, number: Option<StackNumber>) -> Option<Stack> {
        self.stacks.get(number?.get() as usize - 1).copied()
    }
}
