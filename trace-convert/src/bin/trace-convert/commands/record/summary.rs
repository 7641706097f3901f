//! Reading a run for `record`, in a process of its own.
//!
//! That may run out of memory, or lose a file that a rank is closing. Neither may end the process
//! that the job's signals and status go through.

use std::io::{self, Seek, Write};
use std::num::NonZero;
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::Result;
use trace_convert::analysis::HangKind;
use trace_convert::text::{counted, duration};
use trace_convert::{Options, render};
use trace_format::{Ending, Excerpt, Warnings};

use super::budget::Budget;
use super::environment::is_unmapped;
use super::run::{RecordedRun, log_in};
use crate::cli::SummaryArgs;
use crate::console::Console;

/// The status with which the reader says that the hang is proven.
const PROVEN: u8 = 3;

pub struct Diagnosis {
    pub text: String,
    pub is_proven: bool,
}

/// Why a run that is still going hangs, if it does. With `patience`, it is known to.
pub fn diagnose(run: &RecordedRun, patience: Option<f64>) -> Option<Diagnosis> {
    let (budget, mut printed) = (run.budget(), tempfile::tempfile().ok()?);
    // Until the job is to be ended, its cores are its own.
    let how = patience.map_or("--threads=1".into(), |it| format!("--hang-after={it}"));
    let stdout = printed.try_clone().ok()?;
    let status = read(run, &budget, |it| {
        it.args(["--hang-only", &how]).stdout(stdout).stderr(Stdio::null())
    });
    let text = printed.rewind().and_then(|()| io::read_to_string(printed)).ok()?;
    let is_proven = status.ok()??.code() == Some(PROVEN.into());
    (!text.is_empty()).then_some(Diagnosis { text, is_proven })
}

/// Prints what the logs of a run that has ended show.
pub fn print_findings(
    run: &RecordedRun,
    has_failed: bool,
    threads: Option<NonZero<usize>>,
    console: &Console,
) {
    let budget = run.budget();
    budget.describe().inspect(|part| console.say(part));
    let status = read(run, &budget, |reader| {
        reader.args(budget.ranks.map(|count| format!("--ranks={count}")));
        reader.args(has_failed.then_some("--failed"));
        reader.args(threads.map(|count| format!("--threads={count}")));
        reader.args(console.is_quiet().then_some("--quiet"))
    });
    match status {
        // The reader has named any error that it lived to see.
        Ok(Some(status)) if status.code().is_some() => {}
        Ok(None) => {
            let time = duration(budget.time.as_secs_f64());
            console
                .tell(&format!("warning: the logs were written, but could not be read in {time}"))
        }
        _ => console.tell("warning: the logs were written, but reading them has failed"),
    }
}

/// Runs the reader, and gives its status unless it has run out of time.
fn read(
    run: &RecordedRun,
    budget: &Budget,
    prepare: impl FnOnce(&mut Command) -> &mut Command,
) -> io::Result<Option<ExitStatus>> {
    let mut command = Command::new(env::current_exe()?);
    command.arg("summarize").arg(&run.folder).arg(format!("--latest={}", budget.latest));
    let (mut reader, start) = (prepare(command.stdin(Stdio::null())).spawn()?, Instant::now());
    while start.elapsed() < budget.time {
        match reader.try_wait()? {
            None => thread::sleep(Duration::from_millis(5)),
            status => return Ok(status),
        }
    }
    reader.kill().and_then(|()| reader.wait()).map(|_| None)
}

/// The other process.
pub fn run(args: &SummaryArgs, console: &Console) -> Result<ExitCode> {
    let mut options = Options::new();
    options.mmap(!is_unmapped()).progress(console.progress());
    args.threads.map(|count| options.threads(count.get()));
    options.excerpt(Excerpt::Latest(args.latest));
    // Logs that are too long to read are too long to copy. The job has ended or stands still, and
    // then its ranks add only samples, and pack nothing while their rings have room.
    if args.latest < u64::MAX {
        options.at_rest();
    }
    let logs = |count| (0..count).map(|rank| log_in(&args.folder, rank)).filter(|log| log.exists());
    let run =
        options.open(args.ranks.map_or(vec![args.folder.clone()], |it| logs(it).collect()))?;
    let hang = args.hang_after.map_or_else(|| run.hang(), |seconds| run.hang_after(seconds))?;
    if args.hang_only {
        let Some(hang) = hang else { return Ok(ExitCode::SUCCESS) };
        write!(io::stdout(), "{hang}")?;
        let is_proven = matches!(hang.kind(), HangKind::Deadlock | HangKind::Mismatch);
        return Ok(if is_proven { PROVEN.into() } else { ExitCode::SUCCESS });
    }
    // `record` has said more of missing ranks than their logs can.
    let warn = |warnings: &Warnings, known: &[&str]| {
        let news = warnings
            .iter()
            .filter(|it| it.code() != "missing_ranks" && !known.contains(&it.code()));
        news.for_each(|warning| console.tell(&format!("warning: {warning}")));
    };
    let whole = run.whole();
    let (start, end) = whole.span();
    let ranks = counted(run.trace().ranks().len() as u64, "rank");
    console.say(&format!("the logs of {ranks} cover {}", duration(end - start)));
    let crash = if args.failed && hang.is_none() { run.crash()? } else { None };
    if let Some(crash) = crash {
        warn(&whole.warnings(), &["cut_files"]);
        console.tell(&crash.to_string());
        run.check()?.errors().iter().for_each(|error| console.tell(&format!("- {error}")));
        return Ok(ExitCode::SUCCESS);
    }
    let is_cut_short = run.trace().ranks().iter().any(|rank| rank.ending() == Ending::Alive);
    if args.failed && hang.is_none() && is_cut_short {
        console.tell(
            "The logs do not show which rank failed first. `info` lists each rank's last call.",
        );
    }
    match hang {
        Some(hang) => {
            warn(&whole.warnings(), &["cut_files"]);
            hang.to_string().lines().for_each(|line| console.tell(line));
        }
        None => {
            let report = whole.report()?;
            warn(report.warnings(), &[]);
            render::findings(&report)
                .iter()
                .for_each(|finding| console.say(&format!("- {finding}")));
        }
    }
    Ok(ExitCode::SUCCESS)
}
