//! Telling the user what went wrong.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::{env, io};

/// Prints one line in one write, so that ranks do not mix theirs. A closed stream is no error.
///
/// The line is also added to the file in `TRACE_RECORD_NOTES`, from which `trace-convert record`
/// learns why a run left no log.
pub fn warn(message: impl Display) {
    io::stderr().write_all(format!("trace-record: {message}\n").as_bytes()).ok();
    if let Some(path) = env::var_os("TRACE_RECORD_NOTES")
        && let Ok(mut notes) = File::options().append(true).create(true).open(path)
    {
        notes.write_all(format!("{message}\n").as_bytes()).ok();
    }
}

/// The rank that a launcher gave this process, for when MPI cannot be asked.
pub fn launcher_rank() -> Option<u32> {
    ["PMIX_RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK", "PALS_RANKID", "SLURM_PROCID"]
        .into_iter()
        .find_map(|name| env::var(name).ok()?.parse().ok())
}

/// Warns of something that all ranks would say, on the first of them.
pub fn warn_once_for_job(message: impl Display) {
    if launcher_rank().is_none_or(|rank| rank == 0) {
        warn(message);
    }
}
