//! The wall time and the processor time of a command.

use std::collections::HashMap;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

/// Both are in seconds.
#[derive(Clone, Copy)]
pub struct Timing {
    pub wall: f64,
    /// User and system time of all threads, which other work on the machine changes less.
    pub processor: f64,
}

impl Timing {
    pub const NEVER: Self = Self { wall: f64::INFINITY, processor: f64::INFINITY };

    /// Runs `command`, which must succeed.
    pub fn of(command: &mut Command) -> Result<Self> {
        let (start, used) = (Instant::now(), used_by_children()?);
        let result = command.stdout(Stdio::null()).output();
        let result =
            result.with_context(|| format!("cannot run {}", command.get_program().display()))?;
        ensure!(result.status.success(), "{}", String::from_utf8_lossy(&result.stderr));
        Ok(Self { wall: start.elapsed().as_secs_f64(), processor: used_by_children()? - used })
    }

    pub fn min(self, other: Self) -> Self {
        Self { wall: self.wall.min(other.wall), processor: self.processor.min(other.processor) }
    }
}

/// Runs `command`, and returns the processor seconds of its busiest thread and of all. It needs Linux.
///
/// The threads are looked at every 10 ms. Each stage of the work may start a pool of its own, so
/// the workers that have the same number count as one.
pub fn busiest_thread(command: &mut Command) -> Result<(f64, f64)> {
    let used = used_by_children()?;
    let mut child = command.stdout(Stdio::null()).spawn()?;
    let mut latest = HashMap::new();
    let status = loop {
        thread::sleep(Duration::from_millis(10));
        // The first thread can still be read once the process has ended, until it is waited for.
        for task in fs::read_dir(format!("/proc/{}/task", child.id()))?.flatten() {
            latest.extend(name_and_seconds(&task.path()).map(|found| (task.file_name(), found)));
        }
        if let Some(status) = child.try_wait()? {
            break status;
        }
    };
    ensure!(status.success(), "{command:?} failed");
    let mut sums = HashMap::<_, f64>::new();
    for (id, (name, seconds)) in latest {
        *sums.entry(if name.starts_with("worker") { name.into() } else { id }).or_default() +=
            seconds;
    }
    let busiest = sums.into_values().reduce(f64::max).context("cannot read the threads' times")?;
    Ok((busiest, used_by_children()? - used))
}

fn name_and_seconds(task: &Path) -> Option<(String, f64)> {
    let times = fs::read_to_string(task.join("schedstat")).ok()?;
    let nanoseconds: f64 = times.split(' ').next()?.parse().ok()?;
    Some((fs::read_to_string(task.join("comm")).ok()?, nanoseconds / 1e9))
}

/// The processor seconds of all the commands that have ended.
fn used_by_children() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}
