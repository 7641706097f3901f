//! `record`'s last lines: what was recorded, what was not and why, and what to run next.

use std::process::ExitStatus;

use trace_convert::RankSet;
use trace_convert::text::{counted, decimal_bytes, shell_word};

use super::environment::is_unmapped;
use super::job::Job;
use super::run::RecordedRun;
use super::summary::print_findings;
use super::supervise::Ending;
use super::watch::stuck_starting;
use crate::cli::RecordArgs;
use crate::console::Console;

/// Returns whether anything has used MPI, or may have.
pub fn tell(job: &Job, args: &RecordArgs, ending: &Ending, console: &Console) -> bool {
    let Some((last, earlier)) = job.runs.split_last() else {
        return tell_why_nothing(job, args, ending, console);
    };
    // A folder is shown as the user has named it.
    let name_of = |run: &RecordedRun| {
        let output = std::path::absolute(&args.output).unwrap_or_default();
        let inside =
            run.folder.strip_prefix(output).map(|rest| args.output.iter().chain(rest).collect());
        shell_word(&inside.unwrap_or(run.folder.clone()))
    };
    for run in earlier {
        console.say(&format!("an earlier MPI job of this command is in {}", name_of(run)));
    }
    let (name, missing) = (name_of(last), last.missing_ranks());
    let ranks = counted(u64::from(last.ranks) - missing.len() as u64, "rank");
    let (sizes, seconds) = last.sizes();
    let bytes: u64 = sizes.iter().map(|size| size.bytes).sum();
    // The least that a log takes would make a short run seem to have a high rate.
    let rate = (seconds >= 1.0)
        .then(|| format!(", or {} a second", decimal_bytes((bytes as f64 / seconds) as u64)));
    console.say(&format!(
        "recorded {ranks} in {name}, in {}{}",
        decimal_bytes(bytes),
        rate.unwrap_or_default()
    ));
    if !missing.is_empty() {
        console.tell(&format!("warning: {}", explain_missing(job, last, &missing)));
    }
    if job.isolated > 0 {
        console.tell(
            "warning: the launcher started several processes, but each was a world of one rank, so they \
             did not work together. Use the launcher of the MPI that the program was built with; \
             `srun` may need `--mpi=pmix` or `--mpi=pmi2`.",
        );
    } else if !args.no_report && !ending.is_diagnosed {
        let has_failed = !ending.status.success() && !ending.was_interrupted;
        print_findings(last, has_failed, args.threads, console);
    }
    console.say("next:");
    let name = if is_unmapped() { format!("{name} --no-mmap") } else { name };
    for (command, purpose) in [
        (format!("report {name} -o report.html"), "the whole report, as a page"),
        (format!("convert {name} -o run.pftrace"), "the timeline, for ui.perfetto.dev"),
        (format!("merge {name} -o run.clog2.zst"), "one file that keeps the source lines"),
    ] {
        console
            .say(&format!("  trace-convert {command:0$}  # {purpose}", name.chars().count() + 23));
    }
    true
}

fn tell_why_nothing(job: &Job, args: &RecordArgs, ending: &Ending, console: &Console) -> bool {
    if job.was_submitted && !job.has_started_mpi {
        let folder = shell_word(&args.output);
        console.tell(&format!(
            "the job is submitted. If it inherits this environment it is recorded into {folder}, and \
             `trace-convert report {folder}` reads that. For findings in the job's own output, and \
             for --hang-after, put `record` before the launcher in its script."
        ));
        return true;
    }
    let full_disk = || job.obstacle().map(|error| format!("{}: {error}", args.output.display()));
    let unreached = || {
        job.launched_on.as_ref().filter(|_| ending.status.success()).map(|_| {
            "a launcher ran, but no rank here called MPI_Init through the recorder. The program may be \
             linked statically or not use MPI, a script or a container may have dropped LD_PRELOAD, or \
             the ranks' hosts may not share the recorder and this folder"
                .to_owned()
        })
    };
    let reason = job
        .first_warning
        .clone()
        .or_else(full_disk)
        .or_else(|| stuck_starting(job))
        .or_else(unreached);
    if !ending.is_diagnosed {
        let why = reason.clone().unwrap_or_else(|| no_sign_of_mpi(ending.status));
        console.tell(&format!("warning: nothing was recorded: {why}"));
    }
    reason.is_some() || job.has_started_mpi
}

fn no_sign_of_mpi(status: ExitStatus) -> String {
    match status.success() {
        true => {
            "no process called MPI_Init through the recorder. The program may not use MPI or be \
                 linked statically, or a script or a container may have dropped LD_PRELOAD"
                .to_owned()
        }
        false => format!("the command failed ({status}) before any process had called MPI_Init"),
    }
}

fn explain_missing(job: &Job, run: &RecordedRun, missing: &[u32]) -> String {
    let noun = if missing.len() == 1 { "rank" } else { "ranks" };
    let missing = RankSet::from_iter(missing.iter().copied());
    let short = |host: &str| host.split('.').next().unwrap_or_default().to_owned();
    let is_silent = |given: &&String| !run.hosts.iter().any(|host| short(host) == short(given));
    let given = job.launched_on.iter().flatten().filter(|host| *host != "localhost");
    let silent: Vec<_> = given.filter(is_silent).map(String::as_str).collect();
    let seen = Vec::from_iter(run.hosts.iter().map(String::as_str)).join(", ");
    let hosts = match silent.join(", ") {
        silent if silent.is_empty() => format!("The others ran on {seen}"),
        list if list.contains('[') => format!("Of the hosts {list}, logs came only from {seen}"),
        silent => format!("None came from {silent}"),
    };
    let why = job.first_warning.as_ref().map_or(
        "A host may lack the recorder or not share the folder, or a script, a container or an option of \
         the launcher may have replaced LD_PRELOAD."
            .to_owned(),
        |warning| format!("The recorder said: {warning}."),
    );
    format!(
        "{noun} {missing} of {} left no log, so what follows covers only the others. {hosts}. {why}",
        run.ranks
    )
}
