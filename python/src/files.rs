//! Files that appear whole or not at all, and never over a trace that cannot be remade.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use io_close::Close;
use trace_convert::trace_format::{Input, Trace, otf2};
use trace_convert::{Error, Result};

use crate::faults::lost_pages;
use crate::worker::Cancel;

/// Lets `write` fill a temporary file, which then takes the place of `path`.
pub fn replace<T>(
    path: &Path,
    trace: &Trace,
    saved_clocks: Option<PathBuf>,
    cancel: &Cancel,
    write: impl FnOnce(&File) -> Result<T>,
) -> Result<T> {
    let naming = |kind, why: &dyn std::fmt::Display| {
        io::Error::new(kind, format!("cannot write {}: {why}", path.display()))
    };
    if let Some(why) = objection(path, trace, saved_clocks)? {
        return Err(naming(io::ErrorKind::AlreadyExists, &why).into());
    }
    // A symbolic link stays one.
    let place = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let (file, temporary) = tempfile::Builder::new()
        .prefix(".trace-convert-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(place.parent().unwrap_or(&place))
        .map_err(|error| naming(error.kind(), &error.kind()))?
        .into_parts();
    if let Ok(older) = place.metadata() {
        // Some file systems have no modes.
        file.set_permissions(older.permissions()).ok();
    }
    let lost = lost_pages();
    let result = write(&file)?;
    // An exceeded quota on NFS may show only now.
    file.close().map_err(|error| naming(error.kind(), &error))?;
    if cancel.is_set() || lost_pages() != lost {
        return Err(Error::cancelled());
    }
    temporary.persist(&place).map_err(|failed| naming(failed.error.kind(), &failed.error))?;
    Ok(result)
}

/// Why what is at `path` must stay, if it must.
fn objection(
    path: &Path,
    trace: &Trace,
    saved_clocks: Option<PathBuf>,
) -> Result<Option<&'static str>> {
    let Ok(existing) = path.metadata() else { return Ok(None) };
    let is_it =
        |other: fs::Metadata| (other.dev(), other.ino()) == (existing.dev(), existing.ino());
    Ok(if !existing.is_file() {
        Some("it is not a plain file")
    } else if trace.paths().iter().any(|input| input.metadata().is_ok_and(is_it)) {
        Some("it is an input")
    } else if saved_clocks.is_some_and(|saved| saved.metadata().is_ok_and(is_it)) {
        Some("it holds the saved clocks")
    } else if otf2::archive_files(path.canonicalize()?)?.is_some() {
        Some("it is part of an OTF2 archive")
    } else {
        Input::is_per_rank_log(path)?.then_some("it is the log of a rank")
    })
}
