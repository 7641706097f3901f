//! The program: its arguments, its console, and outputs that appear whole or not at all. The work
//! itself is the library's.

mod cli;
mod commands;
mod console;
mod memory;
mod opening;
mod output;
mod signals;

use std::io;
use std::process::ExitCode;

use cli::{Cli, UsageError};
use console::Console;

fn main() -> ExitCode {
    memory::tune_allocator();
    memory::watch_threads();
    signals::explain_faults();
    let cli = Cli::from_arguments();
    let console = Console::new(cli.quiet);
    match commands::run(cli.command, &console) {
        Ok(code) => code,
        Err(error) if error.chain().any(is_closed_pipe) => ExitCode::SUCCESS,
        Err(error) => {
            let code = if error.is::<UsageError>() { 2 } else { 1 };
            console.error(&with_remedy(error));
            ExitCode::from(code)
        }
    }
}

/// Names the flag that gets round an error, which the libraries know nothing of.
fn with_remedy(error: anyhow::Error) -> anyhow::Error {
    let kind = trace_format::ErrorKind::CannotMap;
    let cannot_map =
        error.downcast_ref::<trace_format::Error>().is_some_and(|error| error.kind() == kind)
            || error
                .downcast_ref::<trace_convert::Error>()
                .is_some_and(|error| error.kind() == trace_convert::ErrorKind::Trace(kind));
    match cannot_map {
        true => anyhow::anyhow!("{error:#}; --no-mmap reads the files into memory instead"),
        false => error,
    }
}

/// Whether whoever read our output, such as `head`, has had enough.
fn is_closed_pipe(error: &(dyn std::error::Error + 'static)) -> bool {
    let closed = io::ErrorKind::BrokenPipe;
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == closed)
        || error
            .downcast_ref::<trace_format::Error>()
            .is_some_and(|error| error.kind() == trace_format::ErrorKind::Io(closed))
        || error
            .downcast_ref::<trace_convert::Error>()
            .is_some_and(|error| error.kind() == trace_convert::ErrorKind::Io(closed))
}
