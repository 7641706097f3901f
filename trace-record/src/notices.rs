//! Telling the user what went wrong, and `trace-convert record` how the job stands.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::{env, io};

use trace_format::log::job::{self, Notice, launched_as};

/// Prints one line in one write, so that ranks do not mix theirs.
pub fn warn(message: impl Display) {
    let message = message.to_string();
    if !has_lost_its_reader(libc::STDERR_FILENO) {
        io::stderr().write_all(format!("trace-record: {message}\n").as_bytes()).ok();
    }
    if let Some(path) = env::var_os("TRACE_RECORD_NOTES")
        && let Ok(mut notes) = File::options().append(true).create(true).open(path)
    {
        notes.write_all(format!("{message}\n").as_bytes()).ok();
    }
    post(Notice::Warning(message));
}

/// Warns of something that all ranks would say, on the first of them.
pub fn warn_once_for_job(message: impl Display) {
    if launched_as().is_none_or(|(rank, _)| rank == 0) {
        warn(message);
    }
}

/// Warns of something that all ranks of a host would say, on the first of those.
pub fn warn_once_for_host(message: impl Display) {
    let names =
        ["OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "PALS_LOCAL_RANKID", "SLURM_LOCALID"];
    match names.into_iter().find_map(env::var_os) {
        Some(local_rank) if local_rank == "0" => warn(message),
        Some(_) => {}
        None => warn_once_for_job(message),
    }
}

/// Tells `record`, if that supervises the job and this host can reach its folder.
pub fn post(notice: Notice) {
    // A write beyond the limit of `ulimit -f` would end the process.
    if let Some(folder) = job_folder().filter(|_| crate::settings::largest_file() >= 1 << 20) {
        notice.post(&folder, &host_name()).ok();
    }
}

pub fn job_folder() -> Option<PathBuf> {
    env::var_os(job::FOLDER).filter(|folder| !folder.is_empty()).map(PathBuf::from)
}

pub fn host_name() -> String {
    fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().into()
}

/// Whether a write would raise `SIGPIPE`.
fn has_lost_its_reader(descriptor: libc::c_int) -> bool {
    let mut question = libc::pollfd { fd: descriptor, events: 0, revents: 0 };
    // SAFETY: the pointer is to the one entry that the call is told of.
    unsafe { libc::poll(&raw mut question, 1, 0) > 0 }
}
