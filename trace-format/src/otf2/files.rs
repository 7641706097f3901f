//! Finding the files of an archive from any one of them, or from its folder.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::FileKind;
use crate::{Error, ErrorKind, Result};

/// The files of the archive that `path` belongs to, or `None` if it belongs to none.
///
/// The path may be the anchor, the definitions, the folder of the locations, a file in that, or the
/// folder that holds all these. Any file may be missing, or compressed with `.gz` or `.zst` on its
/// name. The anchor comes first, then the definitions, the event files and the local definitions.
///
/// # Errors
///
/// If a folder cannot be listed, or holds several archives.
pub fn archive_files(path: impl AsRef<Path>) -> Result<Option<Vec<PathBuf>>> {
    let path = path.as_ref();
    let (anchor, stem) = match role(path) {
        _ if path.is_dir() => (None, stem_for_folder(path)?),
        _ if !path.is_file() => (None, None),
        Some((FileKind::Definitions, _)) => (None, Some(stem(path)).filter(|stem| stem.is_dir())),
        Some((_, Some(_))) => (None, Some(named(folder_of(path))?)),
        named if named.is_some() || starts_like_anchor(path) => {
            (Some(path.to_owned()), Some(stem_for_anchor(path)?))
        }
        _ => (None, None),
    };
    let Some(stem) = stem else { return Ok(None) };
    let beside = |extension: &str| {
        let with = |suffix| stem.with_added_extension(format!("{extension}{suffix}"));
        ["", ".gz", ".zst"].into_iter().map(with).find(|path| path.is_file())
    };
    let mut locations = if stem.is_dir() { location_files(&stem)? } else { Vec::new() };
    locations.sort();
    locations.dedup_by_key(|(key, _)| *key);
    let files = anchor.or_else(|| beside("otf2")).into_iter().chain(beside("def"));
    Ok(Some(files.chain(locations.into_iter().map(|(_, path)| path)).collect()))
}

/// What a file is by its name, and the id of the location that it is about.
pub(super) fn role(path: &Path) -> Option<(FileKind, Option<u64>)> {
    let path = uncompressed(path);
    let id = path.file_stem().and_then(OsStr::to_str).and_then(|stem| stem.parse().ok());
    match (path.extension()?.to_str()?.to_ascii_lowercase().as_str(), id) {
        ("otf2", _) => Some((FileKind::Anchor, None)),
        ("evt", Some(_)) => Some((FileKind::Events, id)),
        ("def", Some(_)) if !path.with_extension("otf2").exists() => {
            Some((FileKind::LocalDefinitions, id))
        }
        ("def", _) => Some((FileKind::Definitions, None)),
        _ => None,
    }
}

fn starts_like_anchor(file: &Path) -> bool {
    let mut head = [0; 8];
    let read = File::open(file).and_then(|mut file| file.read_exact(&mut head));
    read.is_ok() && FileKind::of(&head) == Some(FileKind::Anchor)
}

fn uncompressed(path: &Path) -> PathBuf {
    match path.extension().and_then(OsStr::to_str) {
        Some("gz" | "zst") => path.with_extension(""),
        _ => path.to_owned(),
    }
}

/// The path that an archive's anchor, definitions and folder have in common.
fn stem(file: &Path) -> PathBuf {
    uncompressed(file).with_extension("")
}

/// An anchor that was renamed still stands for the one archive beside it that has lost its own.
fn stem_for_anchor(anchor: &Path) -> Result<PathBuf> {
    let own = stem(anchor);
    if own.is_dir() {
        return Ok(own);
    }
    let mut orphans = stems_in(folder_of(anchor))?;
    orphans.retain(|stem| stem.is_dir() && !stem.with_added_extension("otf2").exists());
    Ok(orphans.pop_first().filter(|_| orphans.is_empty()).unwrap_or(own))
}

fn stem_for_folder(folder: &Path) -> Result<Option<PathBuf>> {
    if has_events(folder) {
        return named(folder).map(Some);
    }
    let mut stems = stems_in(folder)?;
    if stems.iter().any(|stem| stem.is_dir()) {
        stems.retain(|stem| stem.is_dir());
    }
    match (stems.pop_first(), stems.pop_first()) {
        (Some(first), Some(second)) => {
            let (first, second) = (first.display(), second.display());
            let message = format!(
                "there are several OTF2 archives here, such as {first} and {second}; name the anchor file of one"
            );
            Err(Error::new(ErrorKind::Mismatch, message).in_file(folder))
        }
        (only, _) => Ok(only),
    }
}

/// The stems of the anchors and of the folders of event files that are directly in `folder`.
fn stems_in(folder: &Path) -> Result<BTreeSet<PathBuf>> {
    let stem_of = |path: PathBuf| match role(&path) {
        _ if path.is_dir() => (!is_hidden(&path) && has_events(&path)).then_some(path),
        Some((FileKind::Anchor, _)) => Some(stem(&path)),
        _ => None,
    };
    Ok(entries(folder)?.into_iter().filter_map(stem_of).collect())
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn has_events(folder: &Path) -> bool {
    let mut entries = folder.read_dir().into_iter().flatten().flatten();
    entries.any(|entry| matches!(role(&entry.path()), Some((FileKind::Events, _))))
}

/// The files of the locations, each with a key that sorts the event files first.
fn location_files(folder: &Path) -> Result<Vec<((bool, u64), PathBuf)>> {
    let keyed = |path: PathBuf| {
        let (kind, id) = role(&path)?;
        Some(((kind != FileKind::Events, id?), path))
    };
    Ok(entries(folder)?.into_iter().filter_map(keyed).collect())
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let list = || folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<_>>();
    list().map_err(|error: Error| error.in_file(folder))
}

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A path to `folder` that ends in its name, as `.` and `run/` do not.
fn named(folder: &Path) -> Result<PathBuf> {
    Ok(match folder.file_name() {
        Some(_) => folder.components().collect(),
        None => folder.canonicalize()?,
    })
}
