//! `record`: running a command under the recorder, and saying what its logs show.
//!
//! The command is run as it is given, with a few more variables in its [`environment`]. Its
//! processes report to a folder of this [`job`]'s own, so nothing else that is recorded at the same
//! time is ever watched, ended or reported. Whatever goes wrong here, the command runs, and its
//! status is ours.

mod budget;
mod environment;
mod job;
mod outcome;
mod processes;
mod run;
pub mod summary;
mod supervise;
mod watch;

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode};

use anyhow::{Result, anyhow};
use trace_format::log::job::launched_as;

use crate::cli::RecordArgs;
use crate::console::Console;
use job::Job;
use watch::Watch;

/// The exit statuses of `timeout` and of shells.
const HUNG: u8 = 124;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

pub fn run(args: &RecordArgs, console: &Console) -> Result<ExitCode> {
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    let cannot_run = |error: io::Error| {
        let code = if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN };
        console.error(&anyhow!(error).context(format!("cannot run {}", args.command[0].display())));
        Ok(code.into())
    };
    let variables = environment::variables(args);
    // Under `srun trace-convert record`, each rank is one of these. The first speaks for all.
    if launched_as().is_some_and(|(rank, _)| rank > 0) {
        return cannot_run(command.envs(variables.unwrap_or_default()).exec());
    }
    let mut job = match variables.and_then(|variables| Ok((variables, Job::new(&args.output)?))) {
        Ok((variables, job)) => {
            command.envs(variables).envs([job.variable()]);
            job
        }
        Err(error) => {
            console.tell(&format!("warning: {error:#}; the command runs unrecorded"));
            return cannot_run(command.exec());
        }
    };
    let mut watch = Watch::new(args, console);
    let ending = match supervise::run(&mut command, &mut job, &mut watch) {
        Ok(ending) => ending,
        Err(error) => return cannot_run(error),
    };
    let code = match ending.status.code().or(ending.status.signal().map(|signal| 128 + signal)) {
        _ if ending.has_hung => HUNG,
        code => code.unwrap_or(1) as u8,
    };
    job.wait_for_logs();
    let used_mpi = outcome::tell(&job, args, &ending, console);
    Ok(if used_mpi { code } else { code.max(1) }.into())
}
