//! MPE's logging calls and named regions, in programs that are linked with the recorder.

use trace_format::Trace;
use trace_format::timeline::Item;

use crate::job::{Job, open, source, succeed, variable};
use crate::read::{call_paths, warnings};

const C: &str = "tests/programs/marks.c";
const FORTRAN: &str = "tests/programs/marks.F90";

/// One rank's own states and instants with their cargo, in the order of their ends.
fn marks(trace: &Trace, rank: u32) -> Vec<String> {
    let describe = |item| {
        let (category, cargo) = match item {
            Item::State(it) if it.place.rank == rank && it.finished => (it.category, it.cargo),
            Item::Instant(it) if it.place.rank == rank => (it.category, it.cargo),
            _ => return None,
        };
        let category = trace.category(category);
        let values = category.format().decode(cargo);
        Some(values.fold(category.name().to_owned(), |line, (_, value)| format!("{line} {value}")))
    };
    let mut items: Vec<_> = trace.timeline().map(Result::unwrap).filter_map(describe).collect();
    items.retain(|name| !name.starts_with("MP"));
    items
}

fn check(trace: &Trace, rank: u32) {
    assert!(trace.warnings().is_empty() && trace.ranks().iter().all(|rank| rank.is_complete()));
    assert_eq!(marks(trace, rank), ["own numbers", "step", "inner", "solve ab 7 -8 0.5", "whole"]);
}

fn logs(job: &Job) -> Vec<String> {
    job.files(".").into_iter().filter(|name| name != "program").collect()
}

#[test]
fn marks_are_logged_without_mpi() {
    let job = Job::new();
    job.link("cc", C, "-DMPE_NOMPI");
    assert_eq!(succeed(&mut job.command(job.path("program"))).1, "");
    check(&job.trace(), 0);
    assert_eq!(logs(&job), ["rank0.clog2"]);

    // Under a launcher it may yet become a rank, and an earlier run is kept.
    let (_, stderr) = succeed(job.command(job.path("program")).env("PMI_RANK", "0"));
    assert!(matches!(warnings(&stderr)[..], [one] if one.contains("run-")), "{stderr}");
    let [_, subfolder] = &logs(&job)[..] else { panic!("{:?}", logs(&job)) };
    check(&open(&job.path(subfolder)), 0);
}

#[test]
fn a_refused_mapping_and_an_error_at_close_are_warned_of() {
    let job = Job::new();
    job.link("cc", C, "-DMPE_NOMPI");
    job.compile("cc", "../trace-convert/tests/programs/mishaps.c", "-shared -fPIC -o mishaps -ldl");
    let run = |mishap, folder, mmap| {
        let mut command = job.command(job.path("program"));
        command.env("LD_PRELOAD", job.path("mishaps")).env("TRACE_RECORD_DIR", folder);
        let settings = [("MISHAP", mishap), ("MISHAP_FILE", ".clog2"), ("TRACE_RECORD_MMAP", mmap)];
        succeed(command.envs(settings)).1
    };
    for (mishap, words) in [("close", "uota"), ("mmap", "TRACE_RECORD_MMAP=0")] {
        let stderr = run(mishap, mishap, "1");
        assert!(matches!(warnings(&stderr)[..], [one] if one.contains(words)), "{stderr}");
    }
    // The attempt that failed has left nothing that would pass for an earlier run.
    assert_eq!(run("mmap", "mmap", "0"), "");
    check(&open(&job.path("mmap")), 0);
}

#[test]
#[ignore = "needs MPI"]
fn marks_go_into_each_ranks_log() {
    let job = Job::new();
    job.link(variable("MPICC"), C, "-O1");
    assert_eq!(warnings(&succeed(job.launch(2, "./program").env_remove("LD_PRELOAD")).1), [""; 0]);
    assert_eq!(logs(&job), ["rank0.clog2", "rank1.clog2"]);
    check(&job.trace(), 1);
    let paths = call_paths(&job.trace(), 1);
    assert_eq!(paths.iter().find(|path| path.0 == "inner").unwrap().1[0].function, "main");
}

#[test]
#[ignore = "needs MPI with Fortran"]
fn marks_are_logged_from_fortran() {
    let job = Job::new();
    job.link("gfortran", FORTRAN, "-Wno-unused-parameter");
    assert_eq!(succeed(&mut job.command(job.path("program"))).1, "");
    check(&job.trace(), 0);

    job.link(variable("MPIFC"), FORTRAN, "-DWITH_MPI");
    succeed(job.launch(2, "./program").env("TRACE_RECORD_OVERWRITE", "1"));
    check(&job.trace(), 1);
}

#[test]
#[ignore = "needs MPI"]
fn a_program_for_mpe_gives_the_states_that_mpe_recorded() {
    let job = Job::new();
    job.link(variable("MPICC"), "../fixtures/mpe/workloads.c", "-w");
    let expected = open(&source("../fixtures/mpe/user"));
    let steps = marks(&expected, 0).iter().filter(|name| name.starts_with("solve")).count();
    assert!(steps > 0);
    succeed(&mut job.launch(3, &format!("./program user {steps}")));
    for rank in 0..3 {
        assert_eq!(marks(&job.trace(), rank), marks(&expected, rank));
    }
}
