//! Putting a file in place whole or not at all, and never over a trace that cannot be remade.

use std::fs::{self, File, Permissions};
use std::io::IsTerminal;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::{fmt, io};

use anyhow::{Context, Result, bail};
use io_close::Close;
use tempfile::TempPath;
use trace_format::{Input, otf2};

use super::temporary::Temporary;

/// The symbolic links that Linux follows in a row.
const MOST_LINKS: usize = 40;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    Stdout,
    File(PathBuf),
}

impl Destination {
    pub fn new(path: PathBuf) -> Self {
        let names = ["-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"].map(Path::new);
        if names.contains(&&*path) { Self::Stdout } else { Self::File(path) }
    }

    /// The folder in which the output is made, unless it is a stream.
    pub fn folder(&self) -> Option<&Path> {
        match self {
            Self::File(path) if !is_stream(path) => Some(folder_of(path)),
            _ => None,
        }
    }

    /// Refuses to write over or into one of `inputs`, the log of a rank or a part of an OTF2
    /// archive, or where nothing can be.
    pub fn check(&self, inputs: &[PathBuf]) -> Result<()> {
        self.check_sparing(inputs, true)
    }

    /// The same for the anchor of an archive, which as a whole may replace another.
    pub fn check_for_archive(&self, inputs: &[PathBuf]) -> Result<()> {
        self.check_sparing(inputs, false)
    }

    /// Refuses to write over or into the saved clocks that are being applied.
    pub fn check_is_not(&self, saved_clocks: Option<&Path>) -> Result<()> {
        let path = if let Self::File(path) = self { path } else { Path::new("/dev/stdout") };
        if path.is_file() && saved_clocks.is_some_and(|saved| is_same_file(saved, path)) {
            bail!("{self} holds the saved clocks and is not replaced; choose another name with -o");
        }
        Ok(())
    }

    fn check_sparing(&self, inputs: &[PathBuf], spares_archives: bool) -> Result<()> {
        let path = match self {
            Self::Stdout => Path::new("/dev/stdout"),
            Self::File(path) if path.is_dir() => bail!("{self} is a folder; name a file with -o"),
            Self::File(path) => path,
        };
        let is_replaced = self.folder().is_some();
        // The shell may have opened any file as the stream.
        let target = match is_replaced {
            true => link_target(path).with_context(|| format!("cannot write {self}"))?,
            false => path.canonicalize().unwrap_or_else(|_| path.to_owned()),
        };
        if is_replaced && !folder_of(&target).is_dir() {
            let folder = folder_of(&target).display();
            bail!("cannot write {self}: there is no folder {folder}; create it first");
        }
        if !path.is_file() {
            return Ok(());
        }
        let what = if inputs.iter().any(|input| is_same_file(input, path)) {
            // If it is no trace, that is the mistake.
            Input::open(&target)?;
            "an input"
        } else if Input::is_per_rank_log(path)
            .or_else(|it| if is_replaced { Err(it) } else { Ok(false) })?
        {
            "the log of a rank"
        } else if spares_archives && otf2::archive_files(&target)?.is_some() {
            "part of an OTF2 archive"
        } else {
            return Ok(());
        };
        if is_replaced {
            bail!("{self} is {what} and is not replaced; choose another name with -o");
        }
        bail!("{self} leads to {}, which is {what}; redirect it to another file", target.display())
    }

    pub(super) fn open(&self) -> Result<Opened> {
        let opened = match self {
            Self::Stdout => io::stdout()
                .as_fd()
                .try_clone_to_owned()
                .map(|fd| Opened { file: fd.into(), pending: None }),
            Self::File(path) if is_stream(path) => {
                File::options().append(true).open(path).map(|file| Opened { file, pending: None })
            }
            Self::File(path) => link_target(path).and_then(Opened::beside),
        };
        opened.with_context(|| format!("cannot write {self}"))
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdout => f.write_str("standard output"),
            Self::File(path) => path.display().fmt(f),
        }
    }
}

/// Whether `path` is a device, a pipe or an open descriptor, which is written to and not replaced.
fn is_stream(path: &Path) -> bool {
    let folder = folder_of(path);
    let is_descriptor = path == Path::new("/dev/stderr")
        || folder == Path::new("/dev/fd")
        || folder.starts_with("/proc") && folder.ends_with("fd");
    path.exists() && !path.is_dir() && (is_descriptor || !path.is_file())
}

fn is_same_file(first: &Path, second: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    identity(first).is_some_and(|first| Some(first) == identity(second))
}

/// The file that is written for `path`, which need not exist yet. A symbolic link stays one.
fn link_target(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        let Ok(target) = path.read_link() else { return Ok(path) };
        path = folder_of(&path).join(target);
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(super) struct Opened {
    file: File,
    pending: Option<(Temporary<TempPath>, PathBuf)>,
}

impl Opened {
    fn beside(path: PathBuf) -> io::Result<Self> {
        let temporary = Temporary::watching_signals()?;
        let mut slot = temporary.lock();
        let mut builder = tempfile::Builder::new();
        let older = fs::metadata(&path).ok();
        let mode = if older.is_some() { 0o600 } else { 0o666 };
        builder.prefix(".trace-convert-").permissions(Permissions::from_mode(mode));
        let (file, name) = builder
            .tempfile_in(folder_of(&path))
            .map_err(|error| {
                io::Error::new(
                    error.kind(),
                    format!("{}; choose another folder with -o", error.kind()),
                )
            })?
            .into_parts();
        crate::memory::remove_on_exhaustion(&name);
        *slot = Some(name);
        drop(slot);
        older.inspect(|older| inherit_access(&file, older));
        Ok(Self { file, pending: Some((temporary, path)) })
    }

    pub fn file(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    pub fn is_terminal(&self) -> bool {
        self.file.is_terminal()
    }

    pub fn is_seekable(&self) -> bool {
        self.pending.is_some()
    }

    /// Some errors, such as an exceeded quota on NFS, come only when the file is first closed. So
    /// no copy of [`Self::file`] may be dropped before this.
    pub fn commit(self) -> io::Result<()> {
        self.file.close()?;
        let Some((temporary, path)) = self.pending else { return Ok(()) };
        let mut slot = temporary.lock();
        slot.take().map_or(Ok(()), |name| Ok(name.persist(path)?))
    }
}

/// Gives `file` the owner, group and mode of the one that it replaces, as far as that is allowed.
fn inherit_access(file: &File, older: &fs::Metadata) {
    let has_group = fchown(file, None, Some(older.gid())).is_ok();
    // What the older file's group might do is not handed to another group.
    let mask = if has_group { 0o777 } else { 0o707 | (older.mode() & 0o7) << 3 };
    // Some file systems have no modes, and only root may give a file away.
    file.set_permissions(Permissions::from_mode(older.mode() & mask)).ok();
    fchown(file, Some(older.uid()), None).ok();
}
