//! Jobs on stand-in hosts, and under a real Slurm. `.ci/steps/hosts` runs these.

use std::fs;

use trace_format::{EventKind, Trace};

use crate::harm::job;
use crate::job::{Job, Outcome, RECORDER, open, source, variable};
use crate::read::sizes;

/// Runs a script on the first of two hosts, where `$SPREAD` starts two ranks on each.
fn on_hosts(job: &Job, script: &str) -> Outcome {
    inside(job, "hosts", script)
}

/// Runs a script beside a Slurm of two nodes, where `$SRUN` starts two ranks on each.
fn with_slurm(job: &Job, script: &str) -> Outcome {
    inside(job, "slurm", script)
}

fn inside(job: &Job, tool: &str, script: &str) -> Outcome {
    let (hosts, plugin) = if is_open_mpi() { ("--host", "pmix") } else { ("-hosts", "pmi2") };
    let setup = format!(
        "export SPREAD=\"$MPIEXEC {hosts} h1:2,h2:2 -n 4\" SRUN='srun -N 2 -n 4' SLURM_MPI_TYPE={plugin}\n\
         export OMPI_MCA_btl=self,vader,tcp"
    );
    job.write_script("inside.sh", &format!("#!/bin/bash\n{setup}\n{script}\n"));
    job.shell(&format!("{} 2 ./inside.sh", source("../.ci/tools").join(tool).display()))
}

fn is_open_mpi() -> bool {
    variable("MPIEXEC").to_str().unwrap().contains("openmpi")
}

fn pings(trace: &Trace, rank: u32) -> usize {
    trace.rank_events(rank).filter(|event| matches!(event.kind, EventKind::Ping(_))).count()
}

#[test]
#[ignore = "needs MPI and root"]
fn every_rank_is_reached_however_the_launcher_is_started() {
    let job = job();
    fs::write(job.path("app"), "-n 2 --host h1:2 ./harm sum\n-n 2 --host h2:2 ./harm sum\n")
        .unwrap();
    fs::write(job.path("list.conf"), "mca_base_env_list=OWN\n").unwrap();
    fs::write(job.path("comma.conf"), "mca_base_env_list=OWN\nmca_base_env_list_delimiter=,\n")
        .unwrap();
    fs::write(job.path("tune"), "-x OWN\n").unwrap();
    // The ranks fail without the user's own variable.
    let checked = "sh -c '[ \"$OWN\" ] && exec ./harm sum'";
    let commands = match is_open_mpi() {
        true => vec![
            "$MPIEXEC --app app".to_owned(),
            format!("$SPREAD -x OWN {checked}"),
            format!("$SPREAD --tune tune {checked}"),
            format!("$SPREAD --mca mca_base_env_list OWN {checked}"),
            format!("OMPI_MCA_mca_base_param_files=$PWD/list.conf $SPREAD {checked}"),
            format!("OMPI_MCA_mca_base_param_files=$PWD/comma.conf $SPREAD {checked}"),
        ],
        false => vec![
            format!("$SPREAD {checked}"),
            "$SPREAD --genvnone ./harm sum".to_owned(),
            format!("$SPREAD -genvlist=OWN {checked}"),
            "HYDRA_ENV=none $SPREAD ./harm sum".to_owned(),
            format!(
                "echo -genv OWN 1 >own.conf; unset OWN; HYDRA_CONFIG_FILE=own.conf $SPREAD {checked}"
            ),
        ],
    };
    for command in commands {
        job.write_script("job.sh", &format!("#!/bin/sh\nexport OWN=1\n{command}\n"));
        let outcome = on_hosts(&job, "rm -rf trace; trace-convert record --no-report -- ./job.sh");
        outcome.is(0, "the sum is 4\n").says("recorded 4 ranks");
        assert_eq!(job.files("trace").len(), 4, "{command}");
        let trace = open(&job.path("trace"));
        assert_eq!([0, 1, 2, 3].map(|rank| pings(&trace, rank)), [64, 0, 64, 0], "{command}");
    }
}

#[test]
#[ignore = "needs MPI and root"]
fn a_host_that_lacks_the_recorder_is_named() {
    let script = format!(
        "cp {} /mnt/libtrace_record.so; export TRACE_RECORD_LIBRARY=/mnt/libtrace_record.so\n\
         trace-convert record -- $SPREAD ./harm sum",
        RECORDER.display()
    );
    let outcome = on_hosts(&job(), &script);
    outcome.is(0, "the sum is 4\n").says("ranks 2-3 of 4 left no log").says("None came from h2");
}

#[test]
#[ignore = "needs MPI and root"]
fn a_job_on_disks_of_its_hosts_is_not_ended_and_its_logs_are_one_run() {
    let job = job();
    let script = "trace-convert record -o /mnt/a --hang-after 1 -- $SPREAD ./harm busy-elsewhere 5 &&\n\
                  mkdir all && cp /mnt/a/* all && ssh h2 cp '/mnt/a/*' $PWD/all";
    on_hosts(&job, script).is(0, "finished\n").says("cannot tell whether the job hangs");
    let trace = open(&job.path("all"));
    assert_eq!(sizes(&trace).len(), 200);
    // Both hosts' times count from one start, so the ranks leave their barrier together.
    let end = |rank| trace.rank_events(rank).last().unwrap().time;
    assert!((end(0) - end(3)).abs() < 1.0);
    assert_eq!(
        job.shell("trace-convert info --json all | grep -c '\"backward_before\": 0'").stdout,
        "1\n"
    );
}

#[test]
#[ignore = "needs MPI and root"]
fn a_library_may_communicate_from_finalize() {
    let job = job();
    // Open MPI deletes no attribute of the world while it can still communicate.
    for on_world in &[0, 1][..if is_open_mpi() { 1 } else { 2 }] {
        let launch = "${SPREAD//:2/} ./harm stop-from-finalize";
        let script = format!(
            "rm -rf trace; SPREAD=${{SPREAD/-n 4/-n 2}}; trace-convert record -- {launch} {on_world}"
        );
        on_hosts(&job, &script).is(0, "stopped\n");
        assert_eq!(pings(&open(&job.path("trace")), 1), 64);
    }
}

#[test]
#[ignore = "needs MPI, root and Slurm"]
fn srun_reaches_every_rank_and_keeps_the_programs_words() {
    let job = job();
    let script = "set -e\n\
                  trace-convert record -o a -- $SRUN ./harm echo --export=out.vtk\n\
                  trace-convert record -o b -- $SRUN --export=UCX_TLS,OMPI_MCA_btl,OMPI_MCA_pml ./harm sum\n\
                  SLURM_EXPORT_ENV=UCX_TLS,OMPI_MCA_btl,OMPI_MCA_pml trace-convert record -o c -- $SRUN ./harm sum\n\
                  $SRUN trace-convert record -o d -- ./harm sum";
    let outcome = with_slurm(&job, script);
    outcome.is(0, &format!("--export=out.vtk\n{}", "the sum is 4\n".repeat(3)));
    assert_eq!(outcome.stderr.matches("recorded 4 ranks").count(), 4, "{outcome}");
    assert!(!outcome.stderr.contains("warning"), "{outcome}");
}

#[test]
#[ignore = "needs MPI, root and Slurm"]
fn a_submitted_job_is_recorded_when_it_runs() {
    let job = job();
    let script = "trace-convert record -- sbatch -Q -N 2 -n 4 -o output --begin=now+1 --wrap \"$SRUN ./harm sum\"\n\
                  echo $?; while [ \"$(squeue -h)\" ]; do sleep 0.2; done; cat output";
    with_slurm(&job, script).is(0, "0\nthe sum is 4\n").says("the job is submitted");
    assert_eq!(open(&job.path("trace")).ranks().len(), 4);
}

#[test]
#[ignore = "needs MPI, root and Slurm"]
fn the_manual_s_batch_script_records_its_job() {
    let (job, page) = (job(), fs::read_to_string(source("../docs/batch-jobs.md")).unwrap());
    job.write_script("job.sh", page.split("```").nth(1).unwrap().strip_prefix("sh\n").unwrap());
    job.write_script("app", "#!/bin/sh\nexec ./harm sum\n");
    let script = "id=$(sbatch --parsable -o output job.sh); while [ \"$(squeue -h)\" ]; do sleep 0.2; done\n\
                  cat output >&2; mv trace-$id trace";
    with_slurm(&job, script).says("the sum is 4").says("recorded 4 ranks");
    assert_eq!(open(&job.path("trace")).ranks().len(), 4);
}

#[test]
#[ignore = "needs MPI, root and Slurm"]
fn a_batch_job_that_is_cancelled_leaves_its_diagnosis() {
    let job = job();
    for (mode, words) in [("deadlock", "Deadlock"), ("outside", "rank 1 has been in its own code")]
    {
        let batch = format!("trace-convert record -o {mode} -- $SRUN ./harm {mode}; echo after");
        let script = format!(
            "id=$(sbatch --parsable -N 2 -n 4 -o output --wrap \"{batch}\")\n\
             until [ -e {mode}/rank3.clog2 ]; do sleep 0.2; done; sleep 8; scancel $id\n\
             while [ \"$(squeue -h)\" ]; do sleep 0.2; done; cat output >&2"
        );
        with_slurm(&job, &script).says(words);
    }
}

#[test]
#[ignore = "needs MPI, root and Slurm"]
fn a_hung_job_is_ended_on_all_hosts_from_its_first_rank() {
    let script = "$SRUN trace-convert record --hang-after 1 -- ./harm deadlock; pgrep -xc harm";
    let outcome = with_slurm(&job(), script);
    assert_eq!(outcome.says("Deadlock").stdout, "0\n", "{outcome}");
}
