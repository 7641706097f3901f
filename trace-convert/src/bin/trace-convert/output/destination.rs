//! Putting a file in place whole or not at all, and never over a trace that cannot be remade.

use std::fs::{self, File, Permissions};
use std::io::IsTerminal;
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, io, thread};

use anyhow::{Context, Result, bail};
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use tempfile::TempPath;
use trace_format::{Input, otf2};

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

    /// Refuses to replace one of `inputs`, or the log of a rank, or to write where nothing can be.
    pub fn check(&self, inputs: &[PathBuf]) -> Result<()> {
        let Self::File(path) = self else { return Ok(()) };
        if path.is_dir() {
            bail!("{self} is a folder; name a file with -o");
        }
        if !folder_of(path).is_dir() {
            bail!(
                "cannot write {self}: there is no folder {}; create it first",
                folder_of(path).display()
            );
        }
        if !path.is_file() {
            return Ok(());
        }
        if inputs
            .iter()
            .any(|input| input.is_file() && same_file::is_same_file(input, path).unwrap_or(false))
        {
            // If it is no trace, that is the mistake.
            Input::open(path)?;
            bail!("{self} is an input and is not replaced; choose another name with -o");
        }
        if Input::is_per_rank_log(path)? {
            bail!("{self} is the log of a rank and is not replaced; choose another name with -o");
        }
        // Only an archive as a whole may replace another, by the name of its anchor.
        let is_part = path.extension().is_some_and(|it| it == "evt" || it == "def");
        if is_part && otf2::archive_files(path)?.is_some() {
            bail!(
                "{self} is part of an OTF2 archive and is not replaced; choose another name with -o"
            );
        }
        Ok(())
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
            // A symbolic link stays one.
            Self::File(path) => {
                Opened::beside(fs::canonicalize(path).unwrap_or_else(|_| path.clone()))
            }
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
        builder.prefix(".trace-convert-").permissions(Permissions::from_mode(0o666));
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

    pub fn commit(self) -> io::Result<()> {
        let Some((temporary, path)) = self.pending else { return Ok(()) };
        let mut slot = temporary.lock();
        slot.take().map_or(Ok(()), |name| Ok(name.persist(path)?))
    }
}

/// A temporary file or folder, which is removed on drop and when a signal ends the program.
pub(super) struct Temporary<T>(Arc<Mutex<Option<T>>>);

impl<T: Send + 'static> Temporary<T> {
    pub fn watching_signals() -> io::Result<Self> {
        let slot = Arc::new(Mutex::new(None));
        let shared = Self(Arc::clone(&slot));
        // Catching SIGHUP would undo `nohup`.
        let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGXFSZ])?;
        thread::spawn(move || {
            // With SIGXFSZ caught, passing the limit on file sizes is an error like a full disk.
            if let Some(signal) = signals.forever().find(|&signal| signal != SIGXFSZ) {
                let mut slot = shared.lock();
                drop(slot.take());
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        });
        Ok(Self(slot))
    }
}

impl<T> Temporary<T> {
    pub fn lock(&self) -> std::sync::MutexGuard<'_, Option<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Drop for Temporary<T> {
    fn drop(&mut self) {
        self.lock().take();
    }
}
