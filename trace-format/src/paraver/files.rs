//! Telling the three files of a trace apart, and finding those beside the `.prv`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::read::text_of;
use crate::trace::Layout;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Records,
    Labels,
    Names,
}

/// How much of a file's start tells its kind.
const HEAD: usize = 4096;

pub fn kind(bytes: &[u8]) -> Option<Kind> {
    let head = text_of(bytes.get(..HEAD).unwrap_or(bytes));
    let has_block = || {
        String::from_utf8_lossy(head)
            .split(['\n', '\r'])
            .any(|line| ["DEFAULT_OPTIONS", "STATES", "EVENT_TYPE"].contains(&line.trim()))
    };
    if head.starts_with(b"#Paraver") {
        Some(Kind::Records)
    } else if head.starts_with(b"LEVEL ") && head.windows(6).take(32).any(|word| word == b" SIZE ")
    {
        Some(Kind::Names)
    } else {
        has_block().then_some(Kind::Labels)
    }
}

pub(crate) fn sniff(head: &[u8]) -> Option<Layout> {
    kind(head).map(|_| Layout::Merged)
}

/// The `.pcf` and `.row` files beside any `.prv` among `paths`, unless they are among them too. One
/// that is empty or unreadable is passed over, since the trace can do without it.
pub(crate) fn companions(paths: &[PathBuf]) -> Vec<PathBuf> {
    let has_extension = |path: &Path, all: &[&str]| {
        path.extension().is_some_and(|it| all.iter().any(|one| it.eq_ignore_ascii_case(one)))
    };
    let plain = |path: &PathBuf| {
        if has_extension(path, &["gz", "zst"]) { path.with_extension("") } else { path.clone() }
    };
    let is_given = |extension| paths.iter().any(|path| has_extension(&plain(path), &[extension]));
    let is_sound = |path: &PathBuf| {
        let mut head = Vec::new();
        path.is_file()
            && File::open(path)
                .and_then(|file| file.take(HEAD as u64).read_to_end(&mut head))
                .is_ok()
            && kind(&head).is_some()
    };
    let Some(records) = paths.iter().map(plain).find(|path| has_extension(path, &["prv"])) else {
        return Vec::new();
    };
    ["pcf", "row"]
        .into_iter()
        .filter(|it| !is_given(it))
        .map(|it| records.with_extension(it))
        .filter(is_sound)
        .collect()
}
