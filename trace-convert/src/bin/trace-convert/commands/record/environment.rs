//! The variables that load the recorder into a command and tell it what to do.
//!
//! The recorder itself sees to it that launchers pass them on to other hosts.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use trace_format::log::job;

use crate::cli::RecordArgs;

const LIBRARY: &str = "libtrace_record.so";

pub fn variables(args: &RecordArgs) -> Result<Vec<(&'static str, OsString)>> {
    let mut variables = preloading(&find_library()?)?;
    variables.push(("TRACE_RECORD_DIR", std::path::absolute(&args.output)?.into()));
    variables.extend(args.hang_after.map(|seconds| (job::HANG_AFTER, seconds.to_string().into())));
    Ok(variables)
}

/// Whether the recorder has been told that its folder's files cannot be mapped.
pub fn is_unmapped() -> bool {
    env::var_os("TRACE_RECORD_MMAP").is_some_and(|value| value == "0")
}

/// The recorder: where the user says it is, or else beside this program or in `../lib`.
fn find_library() -> Result<PathBuf> {
    if let Some(named) = env::var_os("TRACE_RECORD_LIBRARY").filter(|name| !name.is_empty()) {
        if !Path::new(&named).is_file() {
            bail!("TRACE_RECORD_LIBRARY names {}, which is no file", named.display());
        }
        return Ok(std::path::absolute(named)?);
    }
    let program = env::current_exe()?;
    let places =
        ["", "../lib/", "../lib64/"].map(|it| program.with_file_name(format!("{it}{LIBRARY}")));
    match places.iter().find(|path| path.is_file()) {
        Some(path) => Ok(path.canonicalize()?),
        None => bail!(
            "the recorder, {LIBRARY}, is not beside {}; `cargo build --release` in this program's source \
             builds it in target/release, and then copy it there or set TRACE_RECORD_LIBRARY to it",
            program.display()
        ),
    }
}

/// The variables that make the dynamic loader load `library` before any other.
fn preloading(library: &Path) -> Result<Vec<(&'static str, OsString)>> {
    let prepend = |name: &'static str, first: &OsStr| {
        let rest = env::var_os(name).filter(|rest| !rest.is_empty());
        let parts: Vec<_> = [Some(first), rest.as_deref()].into_iter().flatten().collect();
        (name, parts.join(OsStr::new(":")))
    };
    let text = library.to_string_lossy();
    match library.parent().zip(library.file_name()) {
        _ if text.contains([':', ';']) => {
            bail!("{text} cannot be preloaded, since its path has a colon or a semicolon; move it")
        }
        // A blank separates libraries in LD_PRELOAD.
        Some((folder, name)) if text.contains(' ') => {
            Ok(vec![prepend("LD_PRELOAD", name), prepend("LD_LIBRARY_PATH", folder.as_os_str())])
        }
        _ => Ok(vec![prepend("LD_PRELOAD", library.as_os_str())]),
    }
}
