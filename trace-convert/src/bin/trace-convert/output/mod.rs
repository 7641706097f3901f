//! Where results go: a file that appears whole or not at all, or a stream.

mod destination;
mod eviction;
mod temporary;

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;

use anyhow::Result;
use trace_convert::Selection;
use trace_convert::export::{Options, PendingArchive};
use trace_format::Warnings;

pub use destination::Destination;
use destination::Opened;
use eviction::Evictor;
use temporary::Temporary;

/// Writes an OTF2 archive, of which nothing is left if a signal ends the program.
pub fn write_archive(selection: &Selection, options: &Options, anchor: &Path) -> Result<Warnings> {
    let temporary = Temporary::watching_signals()?;
    let staged = temporary.lock().insert(PendingArchive::new(selection, anchor)?).staged_anchor();
    staged.parent().into_iter().for_each(crate::memory::remove_on_exhaustion);
    let warnings = selection.export_archive(options, staged)?;
    // From here on, the folder may hold the archive that is being replaced.
    crate::memory::keep_on_exhaustion();
    temporary.lock().take().map(PendingArchive::commit).transpose()?;
    Ok(warnings)
}

/// Says that it was `destination` that could not be written, unless it was a scratch file.
pub fn blame(error: impl Into<anyhow::Error>, destination: &Destination) -> anyhow::Error {
    let error = error.into();
    match error.downcast_ref::<trace_convert::Error>().map(|error| error.kind()) {
        Some(trace_convert::ErrorKind::Scratch) => error,
        _ => error.context(format!("cannot write {destination}")),
    }
}

/// An output that appears at its destination on [`Self::commit`], and otherwise not at all.
pub struct Output {
    file: File,
    written: u64,
    evictor: Evictor,
    opened: Opened,
}

impl Output {
    pub fn create(destination: &Destination) -> Result<Self> {
        let opened = destination.open()?;
        let evictor = Evictor::start(opened.file()?);
        Ok(Self { file: opened.file()?, written: 0, evictor, opened })
    }

    pub fn is_terminal(&self) -> bool {
        self.opened.is_terminal()
    }

    pub fn is_seekable(&self) -> bool {
        self.opened.is_seekable()
    }

    /// Puts the output in place.
    pub fn commit(self) -> io::Result<()> {
        self.opened.commit()
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        self.written += count as u64;
        self.evictor.follow(self.written);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Seek for Output {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}
