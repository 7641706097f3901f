//! Writing the records of one file.

use std::io::{self, Read, Seek, SeekFrom, Write};

use super::chunk::{CHUNK_SIZES, END_OF_CHUNK, END_OF_FILE, Header};
use super::event::code;
use super::wire::Encoder;
use super::{Definition, LocalDefinition, Record};
use crate::{ByteOrder, Error, ErrorKind, Result};

const END: [u8; 2] = [END_OF_FILE, 1];

/// Writes an event file or a definition file, which is complete after [`Self::finish`].
///
/// A file takes records of one kind only. The writer does no buffering, and seeks back once for
/// each chunk of events, to fill in its header.
#[derive(Debug)]
pub struct Writer<W> {
    out: W,
    /// The record that is being written.
    record: Encoder,
    chunk_size: usize,
    /// The current chunk's header, and how many bytes the chunk has so far.
    header: Header,
    used: usize,
    /// The time of the latest event.
    time: Option<u64>,
}

impl<W: Write + Seek> Writer<W> {
    /// Starts a file, whose `chunk_size` must be what the anchor says for its kind.
    ///
    /// # Errors
    ///
    /// If the size is not one of [`CHUNK_SIZES`], or the output fails.
    pub fn new(mut out: W, order: ByteOrder, chunk_size: u64) -> Result<Self> {
        if !CHUNK_SIZES.contains(&chunk_size) {
            let message = format!("OTF2 does not allow chunks of {chunk_size} bytes");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let (header, chunk_size) = (Header { order, first: 1, last: 0 }, chunk_size as usize);
        out.write_all(&header.to_bytes())?;
        let record = Encoder::new(order);
        Ok(Self { out, record, chunk_size, header, used: Header::LENGTH, time: None })
    }

    /// Adds an event. OTF2's own tools expect that times never fall.
    ///
    /// # Errors
    ///
    /// If the record cannot be encoded or is larger than a chunk, or the output fails.
    pub fn write(&mut self, record: &Record<'_>) -> Result<()> {
        self.record.u8(code::TIME);
        self.record.u64(record.time);
        let time_stamp = self.record.bytes.len();
        if record.attributes.len() > 0 {
            self.record.u8(code::ATTRIBUTES);
            self.record.body(|out| out.attributes(record.attributes));
        }
        let code = record.body.code();
        self.record.has_failed |= code < 10;
        self.record.u8(code);
        if code::is_bare(code) {
            record.body.encode(&mut self.record);
        } else {
            self.record.body(|out| record.body.encode(out));
        }
        self.put(if self.time == Some(record.time) { time_stamp } else { 0 })?;
        self.time = Some(record.time);
        self.header.last += 1;
        Ok(())
    }

    /// Adds a global definition. OTF2's own tools expect each before its first use.
    ///
    /// # Errors
    ///
    /// As for [`Self::write`].
    pub fn define(&mut self, definition: &Definition<'_>) -> Result<()> {
        self.record.u8(definition.code());
        self.record.body(|out| definition.encode(out));
        self.put(0)
    }

    /// Adds a location's own definition.
    ///
    /// # Errors
    ///
    /// As for [`Self::write`].
    pub fn define_local(&mut self, definition: &LocalDefinition<'_>) -> Result<()> {
        self.record.u8(definition.code());
        self.record.body(|out| definition.encode(out));
        self.put(0)
    }

    /// How many events have been written.
    pub fn event_count(&self) -> u64 {
        self.header.last
    }

    /// Ends the file, and returns the output, flushed.
    ///
    /// # Errors
    ///
    /// If the output fails.
    pub fn finish(mut self) -> Result<W> {
        self.out.write_all(&END)?;
        self.fill_in_header(self.used + END.len())?;
        self.out.flush()?;
        Ok(self.out)
    }

    /// Writes the encoded record, without its first `repeated` bytes unless it starts a chunk.
    fn put(&mut self, repeated: usize) -> Result<()> {
        let outcome = self.make_room().and_then(|()| {
            let skipped = if self.used == Header::LENGTH { 0 } else { repeated };
            self.used += self.record.bytes.len() - skipped;
            Ok(self.out.write_all(&self.record.bytes[skipped..])?)
        });
        self.record.bytes.clear();
        outcome
    }

    fn make_room(&mut self) -> Result<()> {
        if std::mem::take(&mut self.record.has_failed) {
            let message = "the record has a NUL in a string, too long a list, or a reserved type";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let needed = self.record.bytes.len() + END.len();
        if self.used + needed <= self.chunk_size {
            return Ok(());
        }
        if Header::LENGTH + needed > self.chunk_size {
            let message = format!("a record of {needed} bytes does not fit in a chunk");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let padding = (self.chunk_size - self.used) as u64;
        io::copy(&mut io::repeat(END_OF_CHUNK).take(padding), &mut self.out)?;
        self.fill_in_header(self.chunk_size)?;
        (self.header.first, self.used) = (self.header.last + 1, Header::LENGTH);
        Ok(self.out.write_all(&self.header.to_bytes())?)
    }

    /// Puts the number of its last event into the chunk that started `length` bytes ago.
    fn fill_in_header(&mut self, length: usize) -> io::Result<()> {
        if self.header.last >= self.header.first {
            self.out.seek(SeekFrom::Current(-(length as i64)))?;
            self.out.write_all(&self.header.to_bytes())?;
            self.out.seek(SeekFrom::Current((length - Header::LENGTH) as i64))?;
        }
        Ok(())
    }
}
