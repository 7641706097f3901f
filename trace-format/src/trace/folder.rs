//! Finding the per-rank logs that a folder stands for.

use std::path::{Path, PathBuf};

use super::input::{open, starts_per_rank};
use crate::{Error, ErrorKind, Result, Warnings};

/// The levels of subfolders that are looked into. A copy that keeps its paths, such as
/// `node01/tmp/job/`, has three.
const DEPTH: u32 = 3;

/// What has been found in a folder so far.
#[derive(Default)]
pub(super) struct Listing {
    logs: Vec<PathBuf>,
    /// Of the files and subfolders that may be or hold logs.
    unreadable: Vec<Error>,
    subfolders: Vec<PathBuf>,
}

impl Listing {
    /// The logs directly in `folder`.
    pub fn of(folder: &Path) -> Result<Self> {
        let entries = folder.read_dir()?.map(|entry| entry.map(|entry| entry.path()));
        let mut paths = entries.collect::<Result<Vec<_>, _>>()?;
        paths.sort();
        let mut listing = Self::default();
        for path in paths {
            if path.is_dir() {
                listing.subfolders.push(path);
            } else if path.is_file() {
                match open(&path).and_then(|file| starts_per_rank(&file)) {
                    Ok(is_log) => listing.logs.extend(is_log.then_some(path)),
                    Err(error) => listing.unreadable.push(error.in_file(&path)),
                }
            }
        }
        Ok(listing)
    }

    pub fn has_logs(&self) -> bool {
        !self.logs.is_empty()
    }

    /// The logs. If the folder has none of its own, they are those of its subfolders, as when a
    /// crashed job's files have been gathered from each node.
    pub fn into_logs(mut self, warnings: &mut Warnings) -> Result<Vec<PathBuf>> {
        self.descend(DEPTH);
        let Self { logs, unreadable, subfolders } = self;
        if logs.is_empty() {
            let message = match subfolders.iter().rfind(|folder| is_rerun(folder)) {
                Some(run) => format!(
                    "each subfolder such as {} is a run of its own; name the one that you mean",
                    run.display()
                ),
                None => "there is no per-rank log or OTF2 archive in this folder; name the folder \
                         that has them, or a merged file itself"
                    .to_owned(),
            };
            let cause = unreadable.into_iter().next();
            return Err(cause.unwrap_or_else(|| Error::new(ErrorKind::NotATrace, message)));
        }
        let (what, count) = ("files in a folder that cannot be read, skipped", unreadable.len());
        warnings.add("unreadable_files", what, count as u64, true, || unreadable[0].to_string());
        Ok(logs)
    }

    fn descend(&mut self, levels: u32) {
        if self.has_logs() || levels == 0 {
            return;
        }
        for folder in std::mem::take(&mut self.subfolders) {
            if is_rerun(&folder) || is_hidden(&folder) {
                self.subfolders.push(folder);
                continue;
            }
            match Self::of(&folder) {
                Ok(mut inner) => {
                    inner.descend(levels - 1);
                    self.logs.append(&mut inner.logs);
                    self.unreadable.append(&mut inner.unreadable);
                    self.subfolders.append(&mut inner.subfolders);
                }
                Err(error) => self.unreadable.push(error.in_file(&folder)),
            }
        }
    }
}

/// Whether the recorder made `folder` to keep a run apart from an earlier one.
fn is_rerun(folder: &Path) -> bool {
    let id = folder.file_name().and_then(|name| name.to_str()?.strip_prefix("run-"));
    id.is_some_and(|id| id.parse::<u64>().is_ok())
}

/// Such a folder may hold a file system's snapshots of the same logs.
fn is_hidden(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}
