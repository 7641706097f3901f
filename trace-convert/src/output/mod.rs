//! Where results go: buffered, compressed and written on a thread of their own.

mod destination;
mod eviction;
mod worker;

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;

use anyhow::{Context, Result};

pub use destination::Destination;
use eviction::Evictor;
use worker::Worker;

/// The bytes that are handed to the writing thread at once.
const CHUNK: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Zstd,
    Gzip,
}

/// How a format writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Forward,
    /// It goes back to fill in a header, so a pipe or a compressor needs a scratch file.
    Seeking,
}

/// An output that appears at its destination on [`Self::commit`], and otherwise not at all.
pub struct Output {
    buffer: Vec<u8>,
    /// The position of the buffer's first byte.
    position: u64,
    worker: Worker,
    /// If the bytes go to the destination as they are.
    evictor: Option<Evictor>,
    opened: destination::Opened,
    /// A scratch file that holds everything, and how to compress it when it is passed on.
    staged: Option<(File, Option<Compression>)>,
}

impl Output {
    pub fn create(
        destination: &Destination,
        compression: Option<Compression>,
        access: Access,
        temp_dir: &Path,
    ) -> Result<Self> {
        let opened = destination.open()?;
        let (worker, staged) =
            if access == Access::Seeking && (compression.is_some() || !opened.is_seekable()) {
                let scratch = tempfile::tempfile_in(temp_dir).with_context(|| {
                    format!(
                        "cannot keep a scratch file in {}; choose another --temp-dir",
                        temp_dir.display()
                    )
                })?;
                (Worker::start(scratch.try_clone()?, None)?, Some((scratch, compression)))
            } else {
                (Worker::start(opened.file()?, compression)?, None)
            };
        let is_direct = compression.is_none() && staged.is_none();
        let evictor = is_direct.then(|| Evictor::start(opened.file()?)).transpose()?;
        let buffer = Vec::with_capacity(2 * CHUNK);
        Ok(Self { buffer, position: 0, worker, evictor, opened, staged })
    }

    /// Lets `encode` append straight to the buffer.
    #[inline(always)]
    pub fn append(&mut self, encode: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        encode(&mut self.buffer);
        if self.buffer.len() >= CHUNK { self.flush() } else { Ok(()) }
    }

    /// The bytes before the position, uncompressed.
    pub fn position(&self) -> u64 {
        self.position + self.buffer.len() as u64
    }

    pub fn is_terminal(&self) -> bool {
        self.opened.is_terminal()
    }

    /// Completes the output and puts it in place.
    pub fn commit(mut self) -> io::Result<()> {
        self.flush()?;
        self.worker.finish()?;
        if let Some((mut scratch, compression)) = self.staged {
            let mut encoder = worker::Encoder::new(self.opened.file()?, compression)?;
            scratch.rewind()?;
            io::copy(&mut io::BufReader::with_capacity(CHUNK, scratch), encoder.writer())?;
            encoder.finish()?;
        }
        self.opened.commit()
    }
}

impl Write for Output {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let part = &bytes[..bytes.len().min(CHUNK)];
        self.append(|buffer| buffer.extend_from_slice(part)).map(|()| part.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let length = self.buffer.len() as u64;
        self.worker.write(self.position, &mut self.buffer)?;
        self.position += length;
        if let Some(evictor) = &mut self.evictor {
            evictor.follow(self.position);
        }
        Ok(())
    }
}

impl Seek for Output {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(distance) => self.position().checked_add_signed(distance),
            SeekFrom::End(_) => None,
        };
        let position = position.ok_or(io::ErrorKind::InvalidInput)?;
        if position != self.position() {
            self.flush()?;
            self.position = position;
        }
        Ok(position)
    }
}
