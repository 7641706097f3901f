//! The numbers of ranks and threads, and the names of threads.

use std::path::Path;

use super::scan::{File, Thread};
use crate::limits;

/// The number after `rank` or `worker` in the name of a file, or else in that of its folder.
pub fn rank_in_name(path: &Path) -> Option<u32> {
    let in_name = |name: &Path| {
        let name = name.file_name()?.to_string_lossy().to_ascii_lowercase();
        ["rank", "worker"].into_iter().find_map(|word| {
            let after = name.split(word).nth(1)?.trim_start_matches(['-', '_', '=', '.']);
            after.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()
        })
    };
    path.ancestors().take(2).find_map(in_name).filter(|&rank| rank < limits::RANKS)
}

/// A key by which `9` sorts before `10`, and `trace_9` before `trace_10`.
pub fn natural(text: &str) -> Vec<(bool, usize, &[u8])> {
    let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| if run[0].is_ascii_digit() { (false, run.len(), run) } else { (true, 0, run) })
        .collect()
}

/// Puts the threads of one rank in the order of their numbers there: by process and id, with the
/// main thread first. `main` is the process of the program itself, if the rank has several.
pub fn order_threads(file: &File<'_>, main: Option<u32>, threads: &mut [u32]) {
    threads.sort_by_key(|&number| {
        let Thread { process, id, is_used, .. } = &file.threads[number as usize];
        let pid = &file.processes[*process as usize].id;
        (!is_used, Some(*process) != main, natural(pid), id != pid, natural(id))
    });
}

/// Such as `thread 4691 (python)` in the `main` process, and `GPU 0, stream 7` in another.
pub fn thread_name(file: &File<'_>, main: Option<u32>, number: u32) -> String {
    let thread = &file.threads[number as usize];
    let process = &file.processes[thread.process as usize];
    let or_id = |name: Option<&String>, word: &str, id: &str| match name {
        Some(name) => name.clone(),
        None if id.parse::<i128>().is_ok() => format!("{word} {id}"),
        None => id.to_owned(),
    };
    let own = or_id(thread.name.as_ref(), "thread", &thread.id);
    // PyTorch gives every device the name of the program.
    let label = process.labels.as_ref().filter(|_| main.is_some()).or(process.name.as_ref());
    let owner = or_id(label, "process", &process.id);
    match Some(thread.process) == main || owner.is_empty() {
        true => own,
        false if own.is_empty() => owner,
        false => format!("{owner}, {own}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_is_read_from_a_name_only_where_that_says_so() {
        for (path, rank) in [
            ("run/rank-34.Jul_15_10_52_41.1074.pt.trace.json.gz", Some(34)),
            ("worker7_step_12.1694128201553.pt.trace.json", Some(7)),
            ("RANK_003/trace.json", Some(3)),
            ("frankfurt2_4711.1694128201553.pt.trace.json", None),
            ("rank3/old/trace.json", None),
        ] {
            assert_eq!(rank_in_name(Path::new(path)), rank, "{path}");
        }
    }
}
