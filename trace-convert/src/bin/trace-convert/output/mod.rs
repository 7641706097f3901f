//! Where results go: a file that appears whole or not at all, or a stream.

mod destination;
mod eviction;

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};

use anyhow::Result;

pub use destination::Destination;
use destination::Opened;
use eviction::Evictor;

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
        let evictor = Evictor::start(opened.file()?)?;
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
