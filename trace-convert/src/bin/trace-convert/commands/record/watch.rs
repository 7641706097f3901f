//! Watching a job for a hang.
//!
//! A batch system kills all of a job's processes within moments of each other, which leaves no time
//! to read any log. So a job that stands still is diagnosed at once. A proven hang is told there and
//! then, and anything less is kept as the last words for when the job is told to end.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use trace_convert::text::{counted, duration};

use super::budget;
use super::job::Job;
use super::run::{RecordedRun, Standing};
use super::summary::{self, Diagnosis};
use crate::cli::RecordArgs;
use crate::console::Console;

/// How often the logs are looked at, in the time that a standstill must last to matter.
const LOOKS: f64 = 8.0;

/// The seconds that a job's first standstill must last to be diagnosed. Each later one must last
/// twice as long, so a healthy job with long phases pays for only a few.
const FIRST_DIAGNOSIS: f64 = 2.0;

/// The most files that are read in a second. While a job gets on, a look reads one log.
const READS: f64 = 500.0;

/// After this many seconds a diagnosis is told even if it is not proven.
const LONG_STANDSTILL: f64 = 600.0;

pub struct Watch<'a> {
    console: &'a Console,
    hang_after: Option<f64>,
    next_diagnosis: f64,
    last_look: Instant,
    has_warned: bool,
    pub last_words: LastWords,
}

/// The diagnosis of the present standstill. The thread that takes signals shares it.
#[derive(Clone, Default)]
pub struct LastWords(Arc<Mutex<Words>>);

#[derive(Default, PartialEq)]
enum Words {
    #[default]
    None,
    Kept(String),
    Told,
}

impl LastWords {
    fn change<T>(&self, change: impl FnOnce(&mut Words) -> T) -> T {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn keep(&self, text: String) {
        self.change(|words| {
            *words = if *words == Words::Told { Words::Told } else { Words::Kept(text) }
        });
    }

    pub fn tell(&self, console: &Console) {
        self.change(|words| {
            if let Words::Kept(text) = words {
                text.lines().for_each(|line| console.tell(line));
                *words = Words::Told;
            }
        });
    }

    pub fn are_told(&self) -> bool {
        self.change(|words| *words == Words::Told)
    }
}

impl<'a> Watch<'a> {
    pub fn new(args: &RecordArgs, console: &'a Console) -> Self {
        Self {
            console,
            hang_after: args.hang_after,
            next_diagnosis: FIRST_DIAGNOSIS,
            last_look: Instant::now(),
            has_warned: false,
            last_words: LastWords::default(),
        }
    }

    pub fn console(&self) -> Console {
        *self.console
    }

    /// Whether the job has stood still for as long as it may. If so, this has said why. It may be
    /// asked often.
    pub fn has_hung(&mut self, job: &mut Job) -> bool {
        let shortest = self.hang_after.unwrap_or(f64::MAX).min(self.next_diagnosis);
        let interval = (shortest / LOOKS).clamp(0.05, 5.0).max(job.files_read() as f64 / READS);
        if self.last_look.elapsed() < Duration::from_secs_f64(interval) {
            return false;
        }
        self.last_look = Instant::now();
        job.update();
        if let Some(limit) = self.hang_after
            && self.has_stood_still(job, limit)
        {
            return true;
        }
        self.prepare_last_words(job);
        false
    }

    fn has_stood_still(&mut self, job: &mut Job, limit: f64) -> bool {
        let since_start = job.last_start.map_or(f64::MAX, |time| time.elapsed().as_secs_f64());
        // Notices are read a little late, so the last start is not quite as long ago as it was.
        let is_stuck_starting = job.is_stuck_starting && since_start > limit / 2.0;
        let is_starting = !job.starting.is_empty() && since_start < limit && !is_stuck_starting;
        let why = match standing(job, limit) {
            (Standing::Still, Some(run)) if !is_starting => {
                summary::diagnose(run, Some(limit)).map(|it| it.text)
            }
            (Standing::Over, _) if is_stuck_starting => stuck_starting(job),
            (Standing::Unknown, _) if !std::mem::replace(&mut self.has_warned, true) => {
                self.console.tell(
                    "warning: some ranks' logs are missing or have stopped, so --hang-after cannot \
                     tell whether the job hangs, and lets it run",
                );
                return false;
            }
            _ => return false,
        };
        self.console
            .tell(&format!("no rank has got anywhere for {}; ending the job", duration(limit)));
        self.last_words.change(|words| *words = why.map_or(Words::None, Words::Kept));
        self.last_words.tell(self.console);
        true
    }

    fn prepare_last_words(&mut self, job: &mut Job) {
        let seconds = self.next_diagnosis;
        let has_waited =
            job.last_start.is_some_and(|it| it.elapsed().as_secs_f64() > FIRST_DIAGNOSIS);
        match standing(job, FIRST_DIAGNOSIS).0 {
            Standing::Moving => return self.last_words.change(|words| *words = Words::None),
            Standing::Over => {
                let why = stuck_starting(job).filter(|_| has_waited);
                return self
                    .last_words
                    .change(|words| *words = why.map_or(Words::None, Words::Kept));
            }
            _ if self.last_words.are_told() => return,
            _ => {}
        }
        let (Standing::Still, Some(run)) = standing(job, seconds) else { return };
        self.next_diagnosis *= 2.0;
        // Reading the logs must not take longer than the job has stood still.
        let (sizes, latest) = (run.sizes().0, run.budget().latest);
        let work: u64 = sizes.iter().map(|size| size.work(latest)).sum();
        if seconds < work as f64 / budget::RATE {
            return;
        }
        let diagnosis = summary::diagnose(run, None);
        job.update();
        if let Some(Diagnosis { text, is_proven }) = diagnosis
            && standing(job, seconds).0 == Standing::Still
        {
            self.last_words
                .keep(format!("no rank has got anywhere for over {}\n{text}", duration(seconds)));
            if is_proven || seconds >= LONG_STANDSTILL {
                self.last_words.tell(self.console);
            }
        }
    }
}

/// How the job stands, and its latest run that stands so.
fn standing(job: &mut Job, seconds: f64) -> (Standing, Option<&RecordedRun>) {
    let runs = job.runs.iter_mut().map(|run| (run.standing(seconds), Some(&*run)));
    runs.max_by_key(|&(standing, _)| standing).unwrap_or((Standing::Over, None))
}

/// Says which processes have not come out of `MPI_Init`, if any have not.
pub fn stuck_starting(job: &Job) -> Option<String> {
    const MOST_HOSTS: usize = 8;
    let count: usize = job.starting.values().map(|processes| processes.len()).sum();
    let mut hosts: Vec<_> = job.starting.keys().take(MOST_HOSTS).map(String::as_str).collect();
    hosts.extend((job.starting.len() > MOST_HOSTS).then_some("..."));
    (count > 0).then(|| {
        format!(
            "{} on {} entered MPI_Init and did not leave it. It waits for all ranks, and another \
             may have exited before it, not have been started, or be out of reach.",
            counted(count as u64, "rank"),
            hosts.join(", ")
        )
    })
}
