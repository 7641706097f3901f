//! One module for each subcommand.

mod check;
mod clocks;
mod compare;
mod convert;
mod document;
mod dump;
mod info;
#[cfg(target_os = "linux")]
mod record;
mod report;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;

use crate::cli::{Cli, Command};
use crate::console::Console;

pub fn run(command: Command, console: &Console) -> Result<ExitCode> {
    let done = match command {
        #[cfg(target_os = "linux")]
        Command::Record(args) => return record::run(&args, console),
        #[cfg(target_os = "linux")]
        Command::Summarize(args) => return record::summary::run(&args, console),
        #[cfg(not(target_os = "linux"))]
        Command::Record(_) | Command::Summarize(_) => anyhow::bail!("recording needs Linux"),
        Command::Check(args) => return check::run(&args, console),
        Command::Merge(args) => convert::merge(&args, console),
        Command::Convert(args) => convert::convert(&args, console),
        Command::Clocks(args) => clocks::run(&args, console),
        Command::Info(args) => info::run(&args, console),
        Command::Dump(args) => dump::run(&args, console),
        Command::Report(args) => report::run(&args, console),
        Command::Compare(args) => return compare::run(&args, console),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(
                shell,
                &mut Cli::command(),
                env!("CARGO_BIN_NAME"),
                &mut script,
            );
            Ok(io::stdout().write_all(&script)?)
        }
    };
    done.map(|()| ExitCode::SUCCESS)
}
