//! A file of any format goes through the whole program: clock repair, a cut, and any output.
#![no_main]
#![allow(dead_code, reason = "the program's `main` is left out")]

use std::io::Write;

use clap::Parser;

// The program is no library, so its modules are compiled in here.
#[path = "../../trace-convert/src"]
mod program {
    pub mod cli;
    pub mod clock;
    pub mod commands;
    pub mod console;
    pub mod export;
    pub mod output;
    pub mod pipeline;
    pub mod report;
}
use program::{cli, clock, commands, console, export, output, pipeline, report};

const JOBS: [&str; 10] = [
    "convert --to clog2",
    "convert --to slog2 --leaf-size 512",
    "convert --to json",
    "convert --to pftrace --clock recorded",
    "convert --to rlog",
    "convert --to dlog",
    "convert --to csv --from 0.001 --until 0.01 --ranks 0-1",
    "convert --to pftrace --from 0.001",
    "report --json",
    "report --json --clock recorded --until 0.01",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let job = JOBS[bytes.iter().map(|&byte| usize::from(byte)).sum::<usize>() % JOBS.len()];
    let words = ["trace-convert"].into_iter().chain(job.split(' ')).chain([
        "-o",
        "/dev/null",
        file.path().to_str().unwrap(),
    ]);
    // An error is a fine answer to most inputs. A panic, a hang or a huge allocation is a finding.
    let _ = commands::run(cli::Cli::parse_from(words).command, &console::Console::new(true));
});
