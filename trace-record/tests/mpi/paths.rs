//! Call paths.

use std::fs;

use crate::job::{Job, succeed, variable};
use crate::read::call_paths;

fn job() -> Job {
    let job = Job::new();
    let compile = |words: &str| {
        let words = format!("-O2 -fomit-frame-pointer -Wl,--build-id {words}");
        job.compile(variable("MPICC"), "tests/programs/paths.c", &words);
    };
    compile("-o program -ldl");
    compile("-DLIBRARY=first -DROOM=1000 -shared -fPIC -o first.so");
    compile("-DLIBRARY=other -DROOM=9000 -shared -fPIC -o other.so");
    job
}

/// Each call with the functions of its path.
fn paths(job: &Job, depth: &str) -> Vec<String> {
    let settings = [("TRACE_RECORD_DEPTH", depth), ("TRACE_RECORD_OVERWRITE", "1")];
    succeed(job.launch(1, "./program").envs(settings));
    let paths = call_paths(&job.trace(), 0).into_iter();
    paths
        .map(|(call, frames)| frames.iter().fold(call, |line, it| line + " " + &it.function))
        .collect()
}

#[test]
#[ignore = "needs MPI"]
fn paths_lead_through_frames_of_every_shape_to_the_depth_that_is_set() {
    let job = job();
    let expected = [
        // This call is made twice, and the second is only counted, since its path is the same.
        "MPI_Comm_rank leaf growing aligned main",
        &format!("MPI_Comm_rank leaf{}", " recursive".repeat(7)),
        "MPI_Comm_rank leaf thread",
        "MPI_Comm_dup main",
        "MPI_Comm_free main",
        "MPI_Comm_rank leaf callback main",
        "MPI_Barrier first load main",
        "MPI_Barrier other load main",
        "MPI_Finalize main",
    ];
    assert_eq!(paths(&job, "8"), expected);

    let trace = job.trace();
    for (module, _) in trace.sites().iter().flat_map(|site| &site.frames).flat_map(|it| &it.address)
    {
        assert!(module.path.is_absolute() && module.build_id.len() >= 8, "{module:?}");
        let file = fs::read(&module.path).unwrap();
        assert!(file.windows(module.build_id.len()).any(|bytes| bytes == module.build_id));
    }
    drop(trace);

    assert_eq!(paths(&job, "2")[0], "MPI_Comm_rank leaf growing");
    assert_eq!(paths(&job, "64")[1].split(' ').count(), 24);
    assert_eq!(paths(&job, "0")[0], "MPI_Comm_rank");
    assert!(job.trace().sites().is_empty());
}
