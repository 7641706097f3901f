//! The runs in a folder that has been recorded into more than once.
//!
//! The recorder leaves an earlier run's logs alone, and puts its own in a subfolder `run-<id>`,
//! where the id is the time of its start. So the folder's name stands for the oldest run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use trace_format::Warnings;
use trace_format::log::Status;

/// Warns if any of `inputs` is a log of the recorder's beside which a later run has been recorded.
pub fn warnings(inputs: &[PathBuf]) -> Warnings {
    let mut warnings = Warnings::default();
    let logs = inputs.iter().filter(|path| is_log(path));
    let by_folder: BTreeMap<_, _> = logs.filter_map(|log| Some((log.parent()?, log))).collect();
    // The folders of a run's nodes each hold a part of the same later runs.
    let mut later = BTreeMap::new();
    for (folder, log) in by_folder {
        let (top, own) = match id_of(folder) {
            Some(id) => (folder.parent().unwrap_or(folder), id),
            None => (folder, Status::read(log).map_or(0, |status| status.run_id)),
        };
        later.extend(subfolders(top).into_iter().filter(|&(id, _)| id > own));
    }
    if let Some((_, latest)) = later.last_key_value() {
        let what = "later runs that were recorded into the same folder, and are not the one shown";
        let example = || format!("the latest is {}", latest.display());
        warnings.warn_many("later_runs", what, later.len() as u64, example);
    }
    warnings
}

/// The subfolders of reruns that hold any log, each with its run's id.
fn subfolders(folder: &Path) -> Vec<(u64, PathBuf)> {
    let runs = entries(folder).filter_map(|path| Some((id_of(&path)?, path)));
    runs.filter(|(_, run)| logs_in(run).next().is_some()).collect()
}

/// The files directly in `folder` that are named as the recorder names its logs.
fn logs_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    entries(folder).filter(|path| is_log(path))
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let listing = Path::new(".").join(folder).read_dir().into_iter().flatten().flatten();
    let folder = folder.to_owned();
    listing.map(move |entry| folder.join(entry.file_name()))
}

fn is_log(path: &Path) -> bool {
    let parts =
        path.file_name().and_then(|name| name.to_str()?.strip_prefix("rank")?.split_once('.'));
    parts.is_some_and(|(rank, rest)| rank.parse::<u32>().is_ok() && rest.starts_with("clog2"))
}

fn id_of(folder: &Path) -> Option<u64> {
    folder.file_name()?.to_str()?.strip_prefix("run-")?.parse().ok()
}
