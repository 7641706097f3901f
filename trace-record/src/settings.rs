//! What the environment asks for.

use std::env;
use std::path::PathBuf;

use trace_format::log::job;

use crate::stack::MOST_DEPTH;

const DEFAULT_DEPTH: u64 = 32;

/// The bytes that the logs of a run may take by default.
const RUN_LIMIT: u64 = 100_000_000_000;

pub struct Settings {
    pub folder: PathBuf,
    pub overwrite: bool,
    /// The bytes that one rank's file may take, if the user has said.
    pub size_limit: Option<u64>,
    pub is_packed: bool,
    /// The most frames in a call path.
    pub depth: usize,
    pub is_mapped: bool,
    pub is_sampled: bool,
}

impl Settings {
    pub fn from_env() -> Result<Self, String> {
        let folder = env::var_os("TRACE_RECORD_DIR").filter(|value| !value.is_empty());
        let folder = folder.map_or_else(|| ".".into(), PathBuf::from);
        let megabytes = number("TRACE_RECORD_MAX_MB", u64::MAX, u64::MAX)?;
        Ok(Self {
            // The program may change its folder later.
            folder: std::path::absolute(&folder).unwrap_or(folder),
            overwrite: env::var_os("TRACE_RECORD_OVERWRITE").is_some_and(|value| value == "1"),
            size_limit: megabytes.checked_mul(1_000_000),
            is_packed: number("TRACE_RECORD_PACK", 1, 1)? == 1,
            depth: number("TRACE_RECORD_DEPTH", DEFAULT_DEPTH, MOST_DEPTH as u64)? as usize,
            is_mapped: number("TRACE_RECORD_MMAP", 1, 1)? == 1,
            is_sampled: number("TRACE_RECORD_SAMPLE", 1, 1)? == 1,
        })
    }

    /// The bytes that the file of each of `ranks` ranks may take, however much is free.
    pub fn size_limit(&self, ranks: u32) -> u64 {
        self.size_limit.unwrap_or(RUN_LIMIT / u64::from(ranks)).min(largest_file())
    }
}

/// The seconds after which `record` ends a job that stands still, if it does.
pub fn hang_after() -> Option<f64> {
    env::var(job::HANG_AFTER).ok()?.parse().ok()
}

fn number(name: &str, default: u64, most: u64) -> Result<u64, String> {
    let Some(value) = env::var_os(name).filter(|value| !value.is_empty()) else {
        return Ok(default);
    };
    match value.to_string_lossy().parse() {
        Ok(number) if number <= most => Ok(number),
        Ok(number) => Err(format!("{name} is {number}, and may be at most {most}")),
        Err(_) => Err(format!("{name} is {value:?}, which is not a whole number")),
    }
}

/// The limit of `ulimit -f`, beyond which a write would end the program with a signal.
pub fn largest_file() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: u64::MAX, rlim_max: u64::MAX };
    // SAFETY: the pointer is to a value of the right type.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &raw mut limit) };
    limit.rlim_cur
}
