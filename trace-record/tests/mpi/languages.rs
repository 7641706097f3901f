//! Fortran, Python, and programs that look at MPI's symbols themselves.

use std::fs;

use trace_format::Trace;

use crate::job::{Job, RECORDER, source, succeed, variable};
use crate::read::{call_paths, calls, sizes, states, warnings};

const FORTRAN: &str = "tests/programs/exchange.F90";

fn record(job: &Job) -> Trace {
    let (_, stderr) = succeed(job.launch(2, "./program").env("TRACE_RECORD_OVERWRITE", "1"));
    assert_eq!(warnings(&stderr), [""; 0]);
    job.trace()
}

/// Each call of rank 1 has the line of the source that makes it, and no frame of a binding.
fn check_lines(trace: &Trace, path: &str) {
    let text = fs::read_to_string(source(path)).unwrap();
    let place_of = |code: &str| {
        let index = text.lines().position(|line| line.contains(code))?;
        Some(format!("{}:{}", path.rsplit('/').next()?, index + 1))
    };
    let paths = call_paths(trace, 1);
    for (call, frames) in &paths[..paths.len() - 1] {
        // With MPI's modules, gfortran gives the last line to calls that take only variables.
        let takes_only_variables =
            ["Alltoallw", "Comm_size", "File_close", "Comm_free"].contains(&&call[4..]);
        let place = Some(frames[0].place.clone());
        if !(takes_only_variables && place == place_of("end subroutine")) {
            assert_eq!(place, place_of(&format!("{call}(")), "{call}");
        }
    }
}

#[test]
#[ignore = "needs MPI with Fortran"]
fn each_fortran_binding_gives_the_calls_of_c_and_its_own_lines() {
    let job = Job::of("tests/programs/exchange.c");
    let in_c = record(&job);
    assert_eq!(sizes(&in_c), [4, 8, 8, 12, 12]);
    check_lines(&in_c, "tests/programs/exchange.c");
    let expected = [0, 1].map(|rank| calls(&in_c, rank));
    for binding in 1..=3 {
        job.compile(variable("MPIFC"), FORTRAN, &format!("-DBINDING={binding} -o program"));
        let trace = record(&job);
        assert_eq!([0, 1].map(|rank| calls(&trace, rank)), expected, "{binding}");
        assert_eq!(sizes(&trace), [4, 8, 8, 12, 12]);
        check_lines(&trace, FORTRAN);

        job.compile(variable("MPICC"), "tests/programs/exchange.c", "-DSOLVER -c -o main.o");
        let mixed = format!("-DBINDING={binding} -DSOLVER main.o -o program");
        job.compile(variable("MPIFC"), FORTRAN, &mixed);
        let trace = record(&job);
        assert_eq!([0, 1].map(|rank| calls(&trace, rank)), expected, "{binding} with C");
        check_lines(&trace, FORTRAN);
    }
}

#[test]
#[ignore = "needs MPI"]
fn a_weak_reference_finds_only_what_mpi_has() {
    let job = Job::of("tests/programs/optional.c");
    let (unrecorded, _) = succeed(job.launch(1, "./program").env_remove("LD_PRELOAD"));
    assert_eq!(succeed(&mut job.launch(1, "./program")).0, unrecorded);
}

#[test]
fn a_program_that_looks_for_mpi_does_not_take_the_recorder_for_one() {
    let job = Job::new();
    job.compile("cc", "tests/programs/absent.c", "-fPIE -pie -o program -ldl");
    assert_eq!(succeed(job.command(job.path("program")).env("LD_PRELOAD", &*RECORDER)).1, "");
}

#[test]
#[ignore = "needs MPI"]
fn calls_are_recorded_beneath_a_tool_in_the_program() {
    let job = Job::new();
    job.compile(variable("MPICC"), "tests/programs/optional.c", "-DTOOL -rdynamic -o program");
    assert_eq!(calls(&record(&job), 0), ["Dims_create", "Finalize"]);
}

/// The region begins before Python has loaded MPI.
#[test]
#[ignore = "needs MPI and mpi4py"]
fn mpi4py_is_recorded() {
    let script = "import ctypes\n\
                  ctypes.CDLL(None).trace_record_begin(b'script')\n\
                  from mpi4py import MPI\n\
                  world = MPI.COMM_WORLD\n\
                  peer, got = 1 - world.rank, bytearray(9)\n\
                  world.Sendrecv(b'hello', peer, recvbuf=got, source=peer)\n\
                  assert got.startswith(b'hello') and world.allreduce(1) == 2\n";
    let job = Job::new();
    fs::write(job.path("script.py"), script).unwrap();
    let python = variable("MPI4PY_PYTHON");
    let (_, stderr) = succeed(&mut job.launch(2, &format!("{} script.py", python.display())));
    assert_eq!(warnings(&stderr), [""; 0]);
    let trace = job.trace();
    assert_eq!(calls(&trace, 0)[0], "script");
    assert!(
        calls(&trace, 0)
            .contains(&"Sendrecv: to 1 5 bytes, expect 1 tag -1, from 1 5 bytes".into())
    );
    assert!(sizes(&trace).len() > 2);
    assert_eq!(fs::read_dir(job.path(".")).unwrap().count(), 3);
}

#[test]
#[ignore = "needs MPI and mpi4py"]
fn mpi4py_calls_have_the_lines_of_the_python_program() {
    let (job, script) = (Job::new(), source("tests/programs/lines.py"));
    let command = format!("{} {}", variable("MPI4PY_PYTHON").display(), script.display());
    succeed(&mut job.launch(1, &command));
    let (trace, text) = (job.trace(), fs::read_to_string(&script).unwrap());
    // Each frame of a call's path, as its function and the comment on its line.
    let path = |call: &str| -> Vec<String> {
        let (_, state) = states(&trace, 0).filter(|(name, _)| *name == call).last().unwrap();
        let frames = state.site.iter().flat_map(|site| &trace.sites()[site.index()].frames);
        let describe = |frame: &trace_format::Frame| {
            assert_eq!(frame.file.as_deref(), script.to_str(), "{frame:?}");
            let line = text.lines().nth(frame.line.unwrap() as usize - 1).unwrap();
            format!("{} {}", frame.function.as_ref().unwrap(), line.split_once("# ").unwrap().1)
        };
        frames.map(describe).collect()
    };
    assert_eq!(path("MPI_Barrier"), ["inner barrier", "outer inner", "<module> outer"]);
    assert_eq!(path("MPI_Send"), ["<module> send"]);
    assert_eq!(path("phase"), ["<module> phase"]);
    // These are made by another thread, and after the interpreter has ended.
    assert_eq!([path("MPI_Comm_dup"), path("MPI_Finalize")], [[""; 0]; 2]);
}
