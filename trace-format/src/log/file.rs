//! A CLOG2 file that is written through a window mapped on its end.
//!
//! Space is reserved before it is mapped, so a full disk is an error and not a signal. What is not
//! yet written is zeros, which read as the end of a cut log.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use memmap2::MmapMut;

use super::Options;
use crate::clog2::record::HEADER_LENGTH;
use crate::clog2::write::encode_table;
use crate::clog2::{Body, Preamble, Record, TableEntry, preamble};
use crate::{ByteOrder, Error, ErrorKind, Result, Time, map};

const BLOCK: usize = 1 << 16;

/// The size of a huge page. Files that grow and are mapped in such steps can be given huge pages,
/// which more than halves the kernel's share of the cost of a record.
const STEP: u64 = 2 << 20;

#[derive(Debug)]
pub(super) struct LogFile {
    file: File,
    preamble: Preamble,
    size_limit: u64,
    window: MmapMut,
    /// The window's offset in the file.
    window_start: u64,
    /// The offsets in the window of the next record, and of the end of its block.
    next: usize,
    block_end: usize,
}

impl LogFile {
    pub fn create(path: &Path, ranks: u32, options: &Options) -> Result<Self> {
        let size_limit = options.size_limit.unwrap_or(u64::MAX);
        let (next, block_end) = (preamble::LENGTH, preamble::LENGTH + BLOCK);
        let size = size_for(block_end as u64, size_limit)?;
        let preamble = Preamble { block_size: BLOCK as u32, ..Preamble::per_rank(ranks) };
        if options.overwrite {
            // Emptying the file in place would kill any process that still has it mapped. If it
            // cannot be removed, creating it fails.
            fs::remove_file(path).ok();
        }
        let file = File::create_new(path)?;
        write_at(&file, 0, &preamble.encode())?;
        let window = grow_and_map(&file, 0, size)?;
        Ok(Self { file, preamble, size_limit, window, window_start: 0, next, block_end })
    }

    /// Whether a record of this length fits in the block, and an end marker after it.
    #[inline(always)]
    pub fn has_room(&self, length: usize) -> bool {
        self.next + length + HEADER_LENGTH <= self.block_end
    }

    /// Adds a record that there is room for, and returns the offset of its end.
    #[inline(always)]
    pub fn append(&mut self, record: &Record<'_>) -> u64 {
        let length = record.body.record_length();
        record.encode(&mut self.window[self.next..][..length], ByteOrder::NATIVE);
        self.next += length;
        self.window_start + self.next as u64
    }

    pub fn next_block(&mut self, time: Time) -> Result<()> {
        self.mark(time, Body::EndBlock);
        if self.block_end + BLOCK > self.window.len() {
            let block = self.window_start + self.block_end as u64;
            let size = size_for(block + BLOCK as u64, self.size_limit)?;
            let start = block - block % STEP;
            self.window = grow_and_map(&self.file, start, size)?;
            (self.window_start, self.block_end) = (start, (block - start) as usize);
        }
        self.next = self.block_end;
        self.block_end += BLOCK;
        Ok(())
    }

    fn mark(&mut self, time: Time, marker: Body<'_>) {
        self.append(&Record { time, comm: 0, rank: 0, thread: 0, body: marker });
    }

    /// Adds one to the integer that ends at `end`, if a record has been written there.
    pub fn increment(&mut self, end: u64) -> Result<()> {
        let incremented = |bytes| i32::from_ne_bytes(bytes).saturating_add(1).to_ne_bytes();
        if end > self.window_start + self.next as u64 {
            return Ok(());
        }
        let in_window = end.saturating_sub(self.window_start) as usize;
        if let Some(bytes) = self.window[..in_window].last_chunk_mut() {
            *bytes = incremented(*bytes);
            return Ok(());
        }
        let mut bytes = [0; 4];
        self.file.seek(SeekFrom::Start(end - 4))?;
        self.file.read_exact(&mut bytes)?;
        Ok(write_at(&self.file, end - 4, &incremented(bytes))?)
    }

    /// Keeps the preamble true when a new thread is about to log.
    pub fn set_thread_count(&mut self, count: u32) -> Result<()> {
        self.preamble.thread_count = count;
        Ok(write_at(&self.file, 0, &self.preamble.encode())?)
    }

    /// Ends the log, gives back the unused space, and adds the table.
    pub fn finish(mut self, time: Time, table: &[TableEntry]) -> Result<()> {
        let table = encode_table(table, ByteOrder::NATIVE);
        let table_offset = self.window_start + self.block_end as u64;
        within_limit(table_offset + table.len() as u64, self.size_limit)?;
        self.mark(time, Body::EndLog);
        drop(self.window);
        self.file.set_len(table_offset)?;
        write_at(&self.file, table_offset, &table)?;
        Ok(write_at(&self.file, 0, &Preamble { table_offset, ..self.preamble }.encode())?)
    }
}

/// What to grow a file to, if it needs `needed` bytes. A short log stays small even if it is killed.
fn size_for(needed: u64, limit: u64) -> Result<u64> {
    within_limit(needed, limit)?;
    Ok(needed.next_power_of_two().min(needed.next_multiple_of(STEP)).min(limit))
}

fn within_limit(size: u64, limit: u64) -> Result<()> {
    if size <= limit {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Limit, format!("the log would exceed its limit of {limit} bytes")))
}

fn write_at(mut file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(bytes)
}

/// Grows the file to `size` with zeros, and maps it from `start` on.
fn grow_and_map(mut file: &File, start: u64, size: u64) -> io::Result<MmapMut> {
    if fs4::fs_std::FileExt::allocate(file, size).is_err() {
        // Some file systems cannot reserve space. If the disk is full, this fails too.
        let missing = size.saturating_sub(file.seek(SeekFrom::End(0))?);
        io::copy(&mut io::repeat(0).take(missing), &mut file)?;
    }
    let window = map::writable(file, start, (size - start) as usize)?;
    #[cfg(target_os = "linux")]
    if size > STEP {
        window.advise(memmap2::Advice::HugePage).ok();
    }
    Ok(window)
}
