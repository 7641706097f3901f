//! Files that appear whole or not at all, and never over a trace that cannot be remade.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use io_close::Close;
use trace_convert::trace_format::{Input, Trace};
use trace_convert::{Error, Result};

use crate::worker::Cancel;

/// Lets `write` fill a temporary file, which then takes the place of `path`.
pub fn replace<T>(
    path: &Path,
    trace: &Trace,
    cancel: &Cancel,
    write: impl FnOnce(&File) -> Result<T>,
) -> Result<T> {
    let naming = |kind, why: &dyn std::fmt::Display| {
        io::Error::new(kind, format!("cannot write {}: {why}", path.display()))
    };
    if let Some(why) = objection(path, trace)? {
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
    let result = write(&file)?;
    // An exceeded quota on NFS may show only now.
    file.close().map_err(|error| naming(error.kind(), &error))?;
    if cancel.is_set() {
        return Err(Error::cancelled());
    }
    temporary.persist(&place).map_err(|failed| naming(failed.error.kind(), &failed.error))?;
    Ok(result)
}

/// Why what is at `path` must stay, if it must.
fn objection(path: &Path, trace: &Trace) -> Result<Option<&'static str>> {
    let Ok(existing) = path.metadata() else { return Ok(None) };
    let is_it =
        |other: fs::Metadata| (other.dev(), other.ino()) == (existing.dev(), existing.ino());
    Ok(if !existing.is_file() {
        Some("it is not a plain file")
    } else if trace.paths().iter().any(|input| input.metadata().is_ok_and(is_it)) {
        Some("it is an input")
    } else {
        Input::is_per_rank_log(path)?.then_some("it is the log of a rank")
    })
}
