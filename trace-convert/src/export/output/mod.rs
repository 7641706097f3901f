//! The way from an exporter to the caller's writer: buffered, and perhaps compressed and written on
//! a thread of its own.

mod encoder;

use std::io::{self, Seek, SeekFrom, Write};
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread;

use crate::context::{Context, joined, new_thread};
use crate::error::Result;
pub use encoder::{Compression, Encoder, Sink, Unseekable};

/// The bytes that are handed on at once.
const CHUNK: usize = 1 << 20;
/// The chunks that may wait to be written.
const BACKLOG: usize = 4;

/// Writes a chunk at a position, and leaves an empty buffer in its place.
type Deliver<'a> = &'a mut (dyn FnMut(u64, &mut Vec<u8>) -> io::Result<()> + Send);

/// What an exporter writes to.
pub struct Output<'a> {
    buffer: Vec<u8>,
    /// The position of the buffer's first byte.
    position: u64,
    deliver: Deliver<'a>,
}

impl<'a> Output<'a> {
    /// Lets `write` write to `encoder`, which works on another thread if the context allows one.
    pub fn to<R>(
        encoder: Encoder<'_>,
        context: &Context,
        write: impl FnOnce(&mut Output<'_>) -> Result<R>,
    ) -> Result<R> {
        let encoder = Mutex::new(encoder);
        let lock = || encoder.lock().unwrap_or_else(PoisonError::into_inner);
        let (full, chunks) = mpsc::sync_channel::<(u64, Vec<u8>)>(BACKLOG);
        let (recycle, spent) = mpsc::channel();
        let write_chunks = move || -> io::Result<()> {
            for (position, mut chunk) in chunks {
                lock().write(position, &mut chunk)?;
                // The buffer is not needed if the exporter has finished.
                let _ = recycle.send(chunk);
            }
            Ok(())
        };
        let result = thread::scope(|scope| {
            let writer =
                (context.threads > 1).then(|| new_thread().spawn_scoped(scope, write_chunks));
            let Some(Ok(writer)) = writer else {
                return Output::run(write, &mut |position, chunk| lock().write(position, chunk));
            };
            let result = Output::run(write, &mut move |position, chunk| {
                let empty = spent.try_recv().unwrap_or_else(|_| Vec::with_capacity(2 * CHUNK));
                let sent = full.send((position, std::mem::replace(chunk, empty)));
                sent.map_err(|_| io::Error::other("the writer has failed"))
            });
            // The writer's error comes first, since it is the cause of any in the exporter.
            joined(writer)?;
            result
        })?;
        encoder.into_inner().unwrap_or_else(PoisonError::into_inner).finish()?;
        Ok(result)
    }

    fn run<R>(write: impl FnOnce(&mut Self) -> Result<R>, deliver: Deliver<'a>) -> Result<R> {
        let mut output = Self { buffer: Vec::with_capacity(2 * CHUNK), position: 0, deliver };
        let result = write(&mut output)?;
        Ok(output.flush().map(|()| result)?)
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
}

impl Write for Output<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let part = &bytes[..bytes.len().min(CHUNK)];
        self.append(|buffer| buffer.extend_from_slice(part)).map(|()| part.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let end = self.position();
        (self.deliver)(self.position, &mut self.buffer)?;
        self.position = end;
        Ok(())
    }
}

impl Seek for Output<'_> {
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
