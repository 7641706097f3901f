//! The wall time and the processor time of a command.

use std::process::{Command, Stdio};
use std::time::Instant;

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

/// The processor seconds of all the commands that have ended.
fn used_by_children() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}
