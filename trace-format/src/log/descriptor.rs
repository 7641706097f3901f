//! The open file of a log, and the room that it may take.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::{Options, system};
use crate::{Error, ErrorKind, Result};

/// A file that is checked before each use.
///
/// A program that closes all descriptors, as some do before they start a child, can get this one's
/// number again for a file of its own. That file must never be written to, cut or closed.
#[derive(Debug)]
pub(super) struct Descriptor {
    file: Option<File>,
    identity: (u64, u64),
}

impl Descriptor {
    pub fn create(path: &Path) -> io::Result<Self> {
        Self::of(File::create_new(path)?)
    }

    /// Another descriptor for a log, with an offset of its own.
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::of(File::options().read(true).write(true).open(path)?)
    }

    /// A copy never has the number of a standard stream, as the original does if the program has
    /// closed one of those. What the program prints would then end up in the log.
    fn of(original: File) -> io::Result<Self> {
        let file = original.try_clone()?;
        Ok(Self { identity: system::file_identity(&file)?, file: Some(file) })
    }

    pub fn file(&self) -> io::Result<&File> {
        let is_ours = |file: &&File| system::file_identity(file).ok() == Some(self.identity);
        let file = self.file.as_ref().filter(is_ours);
        file.ok_or_else(|| io::Error::other("the program has closed the log's file descriptor"))
    }

    /// A write past the limit of `ulimit -f` would end the process with a signal.
    fn file_up_to(&self, end: u64) -> io::Result<&File> {
        if end > system::largest_file() {
            Err(io::ErrorKind::FileTooLarge.into())
        } else {
            self.file()
        }
    }

    pub fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let mut file = self.file()?;
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(bytes)
    }

    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut file = self.file_up_to(offset + bytes.len() as u64)?;
        file.seek(SeekFrom::Start(offset))?;
        file.write_all(bytes)
    }

    /// Grows the file to `size` with zeros that have their space on the disk.
    pub fn grow(&self, size: u64) -> io::Result<()> {
        let mut file = self.file_up_to(size)?;
        if fs4::fs_std::FileExt::allocate(file, size).is_err() {
            // Some file systems cannot reserve space. If the disk is full, this fails too.
            let missing = size.saturating_sub(file.seek(SeekFrom::End(0))?);
            io::copy(&mut io::repeat(0).take(missing), &mut file)?;
        }
        Ok(())
    }

    pub fn close(&mut self) -> io::Result<()> {
        self.file()?;
        self.file.take().map_or(Ok(()), system::close)
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if self.file().is_err() {
            std::mem::forget(self.file.take());
        }
    }
}

/// How far a log may grow.
#[derive(Debug)]
pub(super) struct Room {
    pub size_limit: u64,
    /// The log's folder, and the bytes that must stay free on its file system.
    keep_free: Option<(PathBuf, u64)>,
}

impl Room {
    pub fn new(path: &Path, options: &Options) -> io::Result<Self> {
        let mut folder = std::path::absolute(path)?;
        folder.pop();
        let keep_free = options.keep_free.map(|bytes| (folder, bytes));
        Ok(Self { size_limit: options.size_limit.unwrap_or(u64::MAX), keep_free })
    }

    /// Fails unless a file of `size` bytes may grow to `new_size`.
    pub fn check(&self, size: u64, new_size: u64) -> Result<()> {
        let crowds = |(folder, kept): &(PathBuf, u64)| {
            let needed = kept.saturating_add(new_size.saturating_sub(size));
            fs4::available_space(folder).is_ok_and(|free| free < needed)
        };
        let problem = if new_size > self.size_limit {
            format!("the log would exceed its limit of {} bytes", self.size_limit)
        } else if let Some((_, kept)) = self.keep_free.as_ref().filter(|it| crowds(it)) {
            format!("the log would leave less than {kept} bytes free on its disk")
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Limit, problem))
    }
}
