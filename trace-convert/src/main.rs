//! Merges MPI traces, repairs their clocks, and converts them.
//!
//! Data flows one way: [`pipeline`] takes a trace's events through [`clock`] repair, time order and
//! the user's cut, and hands them to an [`export`] or the [`report`], which write to an [`output`].

mod cli;
mod clock;
mod commands;
mod console;
mod export;
mod output;
mod pipeline;
mod report;

use std::io;
use std::process::ExitCode;

use cli::{Cli, UsageError};
use console::Console;

/// More threads than this gain little, and their stacks count against a login node's limits.
const MOST_THREADS: usize = 4;

fn main() -> ExitCode {
    let cli = Cli::from_arguments();
    let console = Console::new(cli.quiet);
    match start_threads().and_then(|()| commands::run(cli.command, &console)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.chain().any(is_closed_pipe) => ExitCode::SUCCESS,
        Err(error) => {
            console.error(&error);
            ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
        }
    }
}

fn start_threads() -> anyhow::Result<()> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    Ok(rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?)
}

/// Whether whoever read our output, such as `head`, has had enough.
fn is_closed_pipe(error: &(dyn std::error::Error + 'static)) -> bool {
    let closed = io::ErrorKind::BrokenPipe;
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == closed)
        || error
            .downcast_ref::<trace_format::Error>()
            .is_some_and(|error| error.kind() == trace_format::ErrorKind::Io(closed))
}
