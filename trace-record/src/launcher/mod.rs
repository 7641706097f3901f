//! What the recorder knows of the programs that start MPI jobs.
//!
//! Under `trace-convert record` a launcher has the recorder preloaded like any other process,
//! however deep in a script it is started. So it is there, inside the launcher and by what its
//! executable really is, that the recorder sees to its being passed on to the ranks. No command is
//! rewritten on the way. Where that does not work, the ranks only go unrecorded.

mod hydra;
mod identity;
mod open_mpi;
mod slurm;

use std::ffi::{CStr, OsStr, c_char};
use std::{env, fs};

use trace_format::log::job::Notice;

pub use identity::Launch;

use crate::notices::{job_folder, post};

/// If this process is a launcher, has it pass the recorder on. Its `main` has not started.
///
/// # Safety
///
/// `words` must be the arguments of `main`.
pub unsafe fn prepare(words: &mut [*const c_char]) {
    let Some(job) = job_folder() else { return };
    let arguments = |words: &[*const c_char]| -> Vec<_> {
        // SAFETY: each argument of `main` is a C string.
        let texts = words.iter().skip(1).map(|&word| unsafe { CStr::from_ptr(word) });
        texts.map(|text| text.to_string_lossy().into_owned()).collect()
    };
    match executable().as_str() {
        "sbatch" | "qsub" | "bsub" | "llsubmit" => return post(Notice::Submitting),
        "mpiexec.hydra" => hydra::pass_on(&arguments(words), &job),
        "prte" | "prterun" | "prun" => open_mpi::pass_on(),
        "srun" => {
            if let Some((position, word)) = slurm::pass_on(&arguments(words)) {
                words[position + 1] = word.into_raw();
            }
        }
        "orterun" | "mpirun" | "mpiexec" | "mpirun_rsh" | "aprun" | "jsrun" => {}
        _ => return,
    }
    post(Notice::Launching(hosts(&arguments(words))));
}

/// The name of this process's executable, whatever link it was started by.
fn executable() -> String {
    let path = env::current_exe().unwrap_or_default();
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The variables that a rank needs in order to be recorded.
fn variables() -> Vec<(String, String)> {
    // A recorder whose path has a blank is preloaded by its name alone.
    let is_searched_for = preloaded_as().is_some_and(|entry| !entry.contains('/'));
    let is_needed = |name: &str| {
        name == "LD_PRELOAD"
            || name.starts_with("TRACE_RECORD_")
            || name == "LD_LIBRARY_PATH" && is_searched_for
    };
    let all = env::vars_os();
    let texts =
        all.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    texts.filter(|(name, _)| is_needed(name)).collect()
}

/// The recorder's entry in `LD_PRELOAD`.
fn preloaded_as() -> Option<String> {
    let list = env::var("LD_PRELOAD").ok()?;
    list.split([':', ' ']).find(|entry| entry.contains("trace_record")).map(str::to_owned)
}

fn set_variable(name: &str, value: impl AsRef<OsStr>) {
    // SAFETY: this is done only in a launcher that is starting: before its `main`, or at a point
    // where it sets variables itself.
    unsafe { env::set_var(name, value) };
}

/// The hosts that a launcher was given. They serve only to say which of them left no logs.
fn hosts(arguments: &[String]) -> Vec<String> {
    let mut lists = Vec::new();
    for (index, word) in arguments.iter().enumerate().filter(|(_, word)| word.starts_with('-')) {
        let next = arguments.get(index + 1).map_or("", String::as_str);
        let (option, value) = word.split_once('=').unwrap_or((word, next));
        match option.trim_start_matches('-') {
            "host" | "hosts" | "H" | "nodelist" => lists.push(value.to_owned()),
            "hostfile" | "machinefile" => lists.extend(first_words(value)),
            // A program may well have such an option, so only the launcher's first counts.
            "f" if index == 0 => lists.extend(first_words(value)),
            _ => {}
        }
    }
    if lists.is_empty() {
        lists.extend(env::var("SLURM_JOB_NODELIST"));
        lists.extend(env::var("PBS_NODEFILE").map_or(Vec::new(), |path| first_words(&path)));
    }
    // Slurm's lists, such as `h[1,3-4]`, stay whole.
    let split = |list: &String| match list.contains('[') {
        true => vec![list.clone()],
        false => list.split(',').filter_map(|it| it.split(':').next()).map(str::to_owned).collect(),
    };
    let mut hosts: Vec<_> = lists.iter().flat_map(split).collect();
    hosts.dedup();
    hosts
}

/// The first word of each line of a small file. What is read from a pipe would be lost to its owner.
fn first_words(path: &str) -> Vec<String> {
    let is_small = fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() < 1 << 20);
    let text = is_small.then(|| fs::read_to_string(path).ok()).flatten().unwrap_or_default();
    let words = text.lines().filter_map(|line| line.split_whitespace().next());
    words.filter(|word| !word.starts_with('#')).map(str::to_owned).collect()
}
