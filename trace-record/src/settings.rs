//! What the environment asks for.

use std::env;
use std::path::PathBuf;

pub struct Settings {
    pub folder: PathBuf,
    pub overwrite: bool,
    /// The bytes that one rank's file may take.
    pub size_limit: u64,
}

impl Settings {
    pub fn from_env() -> Result<Self, String> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let megabytes = match variable("TRACE_RECORD_MAX_MB") {
            None => u64::MAX,
            Some(value) => value.to_string_lossy().parse().map_err(|_| {
                format!("TRACE_RECORD_MAX_MB is {value:?}, which is not a whole number")
            })?,
        };
        Ok(Self {
            folder: variable("TRACE_RECORD_DIR").map_or_else(|| ".".into(), PathBuf::from),
            overwrite: variable("TRACE_RECORD_OVERWRITE").is_some_and(|value| value == "1"),
            size_limit: megabytes.saturating_mul(1_000_000).min(largest_file()),
        })
    }
}

/// The limit of `ulimit -f`, beyond which a write would end the program with a signal.
fn largest_file() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: u64::MAX, rlim_max: u64::MAX };
    // SAFETY: the pointer is to a value of the right type.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &raw mut limit) };
    limit.rlim_cur
}
