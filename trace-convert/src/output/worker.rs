//! The thread that compresses and writes.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, JoinHandle};

use super::Compression;

/// Chunks that may wait to be written.
const BACKLOG: usize = 4;

pub struct Worker {
    chunks: Option<SyncSender<(u64, Vec<u8>)>>,
    spent: Receiver<Vec<u8>>,
    thread: Option<JoinHandle<io::Result<()>>>,
    /// Why the thread ended early. It is kept, since a writer that flushes on drop discards it.
    failure: Option<io::Error>,
}

impl Worker {
    pub fn start(file: File, compression: Option<Compression>) -> io::Result<Self> {
        let (chunks, incoming) = mpsc::sync_channel::<(u64, Vec<u8>)>(BACKLOG);
        let (recycle, spent) = mpsc::channel();
        let thread = thread::Builder::new().spawn(move || {
            let mut encoder = Encoder::new(file, compression)?;
            let mut expected = 0;
            for (position, mut chunk) in incoming {
                if position != expected {
                    encoder.seek(position)?;
                }
                encoder.writer().write_all(&chunk)?;
                expected = position + chunk.len() as u64;
                chunk.clear();
                // The buffer is not needed if the other side has gone.
                let _ = recycle.send(chunk);
            }
            encoder.finish()
        })?;
        Ok(Self { chunks: Some(chunks), spent, thread: Some(thread), failure: None })
    }

    /// Queues the bytes of `buffer` to be written at `position`, and leaves it empty.
    pub fn write(&mut self, position: u64, buffer: &mut Vec<u8>) -> io::Result<()> {
        let empty = self.spent.try_recv().unwrap_or_else(|_| Vec::with_capacity(buffer.capacity()));
        let chunk = std::mem::replace(buffer, empty);
        match self.chunks.as_ref().map(|chunks| chunks.send((position, chunk))) {
            Some(Ok(())) => Ok(()),
            _ => self.finish(),
        }
    }

    /// Waits for the thread, which ends early only with an error.
    pub fn finish(&mut self) -> io::Result<()> {
        self.chunks = None;
        if let Some(thread) = self.thread.take() {
            self.failure =
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).err();
        }
        match &self.failure {
            Some(error) => Err(io::Error::new(error.kind(), error.to_string())),
            None => Ok(()),
        }
    }
}

pub enum Encoder {
    Plain(File),
    Zstd(zstd::Encoder<'static, File>),
    Gzip(Box<flate2::write::GzEncoder<File>>),
}

impl Encoder {
    pub fn new(file: File, compression: Option<Compression>) -> io::Result<Self> {
        Ok(match compression {
            None => Self::Plain(file),
            Some(Compression::Zstd) => {
                let mut encoder = zstd::Encoder::new(file, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                Self::Zstd(encoder)
            }
            Some(Compression::Gzip) => {
                Self::Gzip(flate2::write::GzEncoder::new(file, flate2::Compression::new(3)).into())
            }
        })
    }

    pub fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::Plain(file) => file,
            Self::Zstd(encoder) => encoder,
            Self::Gzip(encoder) => encoder,
        }
    }

    fn seek(&mut self, position: u64) -> io::Result<u64> {
        match self {
            Self::Plain(file) => file.seek(SeekFrom::Start(position)),
            _ => Err(io::ErrorKind::NotSeekable.into()),
        }
    }

    pub fn finish(self) -> io::Result<()> {
        match self {
            Self::Plain(_) => Ok(()),
            Self::Zstd(encoder) => encoder.finish().map(drop),
            Self::Gzip(encoder) => encoder.finish().map(drop),
        }
    }
}
