//! Compressing chunks, and putting each in its place in the caller's writer.

use std::io::{self, Seek, SeekFrom, Write};

/// A way to compress an output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Zstandard, with a checksum.
    Zstd,
    /// gzip.
    Gzip,
}

/// The caller's writer.
pub trait Sink: Write + Seek + Send {}

impl<W: Write + Seek + Send> Sink for W {}

/// Makes a [`Sink`] of a writer that only goes forward.
pub struct Unseekable<W>(pub W);

impl<W: Write> Write for Unseekable<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl<W> Seek for Unseekable<W> {
    fn seek(&mut self, _: SeekFrom) -> io::Result<u64> {
        Err(io::ErrorKind::NotSeekable.into())
    }
}

pub struct Encoder<'a> {
    codec: Codec<'a>,
    /// Where the last chunk ended, counted from where the sink stood at first.
    position: u64,
}

enum Codec<'a> {
    Plain(&'a mut dyn Sink),
    Zstd(zstd::Encoder<'static, &'a mut dyn Sink>),
    Gzip(Box<flate2::write::GzEncoder<&'a mut dyn Sink>>),
}

impl<'a> Encoder<'a> {
    pub fn new(sink: &'a mut dyn Sink, compression: Option<Compression>) -> io::Result<Self> {
        let codec = match compression {
            None => Codec::Plain(sink),
            Some(Compression::Zstd) => {
                let mut encoder = zstd::Encoder::new(sink, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                Codec::Zstd(encoder)
            }
            Some(Compression::Gzip) => {
                Codec::Gzip(flate2::write::GzEncoder::new(sink, flate2::Compression::new(3)).into())
            }
        };
        Ok(Self { codec, position: 0 })
    }

    /// Writes `chunk` at `position`, and empties it.
    pub fn write(&mut self, position: u64, chunk: &mut Vec<u8>) -> io::Result<()> {
        let distance = position as i64 - self.position as i64;
        match &mut self.codec {
            Codec::Plain(sink) if distance != 0 => {
                sink.seek(SeekFrom::Current(distance)).and_then(|_| sink.write_all(chunk))
            }
            _ if distance != 0 => Err(io::ErrorKind::NotSeekable.into()),
            Codec::Plain(sink) => sink.write_all(chunk),
            Codec::Zstd(encoder) => encoder.write_all(chunk),
            Codec::Gzip(encoder) => encoder.write_all(chunk),
        }?;
        self.position = position + chunk.len() as u64;
        chunk.clear();
        Ok(())
    }

    pub fn finish(self) -> io::Result<()> {
        match self.codec {
            Codec::Plain(sink) => sink.flush(),
            Codec::Zstd(encoder) => encoder.finish()?.flush(),
            Codec::Gzip(encoder) => encoder.finish()?.flush(),
        }
    }
}
