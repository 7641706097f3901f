//! A CLOG2 file that is written through a window mapped on its end.
//!
//! Space is reserved before it is mapped, so a full disk is an error and not a signal. What is not
//! yet written is zeros, which read as the end of a cut log. Where files cannot be mapped, the
//! window is plain memory, and is written out at the end of each block.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use memmap2::MmapMut;
use prefetch_index::prefetch_index;

use super::{Options, system};
use crate::clog2::padding::Padding;
use crate::clog2::record::HEADER_LENGTH;
use crate::clog2::write::encode_table;
use crate::clog2::{Body, Preamble, Record, TableEntry, preamble};
use crate::{ByteOrder, Error, ErrorKind, Result, Time, map};

const BLOCK: usize = 1 << 16;

/// How many bytes ahead of the next record the window is fetched into the cache.
const PREFETCH: usize = 512;

/// The size of a huge page. Files that grow and are mapped in such steps can be given huge pages,
/// which more than halves the kernel's share of the cost of a record.
const STEP: u64 = 2 << 20;

#[derive(Debug)]
pub(super) struct LogFile {
    file: File,
    preamble: Preamble,
    size_limit: u64,
    window: MmapMut,
    is_mapped: bool,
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
        let is_mapped = !options.is_unmapped;
        let window = (write_at(&file, 0, &preamble.encode()).map_err(Error::from))
            .and_then(|()| grow_and_map(&file, 0, size, is_mapped))
            // What was left of it would stand in the way of the next attempt.
            .inspect_err(|_| drop(fs::remove_file(path)))?;
        Ok(Self { file, preamble, size_limit, window, is_mapped, window_start: 0, next, block_end })
    }

    /// Whether a record of this length fits in the block, and an end marker after it.
    #[inline(always)]
    pub fn has_room(&self, length: usize) -> bool {
        self.next + length + HEADER_LENGTH <= self.block_end
    }

    /// Adds a record that there is room for, and returns the offset of its end.
    #[inline(always)]
    pub fn append(&mut self, record: &Record<'_>, padding: Padding) -> u64 {
        let length = record.body.record_length();
        record.encode(&mut self.window[self.next..][..length], ByteOrder::NATIVE, padding);
        self.next += length;
        // Taking the lock again waits for these stores, so their cache lines are fetched ahead.
        prefetch_index(&self.window, self.next + PREFETCH);
        if length > 64 {
            prefetch_index(&self.window, self.next + PREFETCH - 64);
        }
        self.window_start + self.next as u64
    }

    /// The offsets in the window of `records`, if they are the last and all in the current block.
    #[inline(always)]
    fn at_end(&self, records: Range<u64>) -> Option<Range<usize>> {
        let start = records.start.checked_sub(self.window_start)? as usize;
        (records.end == self.window_start + self.next as u64 && start + BLOCK >= self.block_end)
            .then_some(start..self.next)
    }

    /// Removes `records`, if they are still at the end of the log and of its current block.
    #[inline(always)]
    pub fn take_back(&mut self, records: Range<u64>) {
        let Some(records) = self.at_end(records) else { return };
        self.next = records.start;
        // With its type gone, the first record ends the log, whatever is left of the others.
        self.window[records.start + HEADER_LENGTH - 4..][..4].fill(0);
        std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::Release);
        self.window[records].fill(0);
    }

    /// Writes `record` over the one of its type that ends at `end`.
    #[inline(always)]
    pub fn replace(&mut self, end: u64, record: &Record<'_>) -> Result<()> {
        self.change(end, record.body.record_length(), |bytes| {
            record.encode(bytes, ByteOrder::NATIVE, Padding::default());
        })
    }

    /// Adds one to the value in the padding that ends at `end`, if a record has been written there.
    pub fn increment_padding(&mut self, end: u64) -> Result<()> {
        self.change(end, 4, |bytes| {
            if let Some(bytes) = bytes.first_chunk_mut() {
                *bytes = Padding(u32::from_le_bytes(*bytes)).incremented().0.to_le_bytes();
            }
        })
    }

    /// Lets `change` rewrite the `length` bytes before `end`, which are all in one block.
    #[inline(always)]
    fn change(&mut self, end: u64, length: usize, change: impl FnOnce(&mut [u8])) -> Result<()> {
        if end > self.window_start + self.next as u64 {
            return Ok(());
        }
        let start = end - length as u64;
        let first_unwritten = if self.is_mapped { 0 } else { self.block_end - BLOCK };
        match start.checked_sub(self.window_start).map(|start| start as usize) {
            Some(start) if start >= first_unwritten => change(&mut self.window[start..][..length]),
            _ => {
                let mut bytes = vec![0; length];
                self.file.seek(SeekFrom::Start(start))?;
                self.file.read_exact(&mut bytes)?;
                change(&mut bytes);
                write_at(&self.file, start, &bytes)?;
            }
        }
        Ok(())
    }

    /// Writes out the current block, unless the window is the file's own memory.
    pub fn flush(&mut self) -> Result<()> {
        if !self.is_mapped {
            let block = self.block_end - BLOCK..self.block_end;
            write_at(&self.file, self.window_start + block.start as u64, &self.window[block])?;
        }
        Ok(())
    }

    pub fn next_block(&mut self, time: Time) -> Result<()> {
        self.mark(time, Body::EndBlock);
        self.flush()?;
        if self.block_end + BLOCK > self.window.len() {
            let block = self.window_start + self.block_end as u64;
            let size = size_for(block + BLOCK as u64, self.size_limit)?;
            let start = block - block % STEP;
            self.window = grow_and_map(&self.file, start, size, self.is_mapped)?;
            (self.window_start, self.block_end) = (start, (block - start) as usize);
        }
        self.next = self.block_end;
        self.block_end += BLOCK;
        Ok(())
    }

    fn mark(&mut self, time: Time, marker: Body<'_>) {
        self.append(
            &Record { time, comm: 0, rank: 0, thread: 0, body: marker },
            Padding::default(),
        );
    }

    /// Keeps the preamble true when a new thread is about to log.
    pub fn set_thread_count(&mut self, count: u32) -> Result<()> {
        self.preamble.thread_count = count;
        Ok(write_at(&self.file, 0, &self.preamble.encode())?)
    }

    pub fn check_room_to_finish(&mut self, table: &[TableEntry]) -> Result<()> {
        let table = encode_table(table, ByteOrder::NATIVE).len() as u64;
        within_limit(self.window_start + self.block_end as u64 + table, self.size_limit)
    }

    /// Ends the log, gives back the unused space, and adds the table.
    pub fn finish(mut self, time: Time, table: &[TableEntry]) -> Result<()> {
        let table = encode_table(table, ByteOrder::NATIVE);
        let table_offset = self.window_start + self.block_end as u64;
        self.mark(time, Body::EndLog);
        self.flush()?;
        drop(self.window);
        self.file.set_len(table_offset)?;
        write_at(&self.file, table_offset, &table)?;
        write_at(&self.file, 0, &Preamble { table_offset, ..self.preamble }.encode())?;
        Ok(system::close(self.file)?)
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
fn grow_and_map(mut file: &File, start: u64, size: u64, is_mapped: bool) -> Result<MmapMut> {
    if fs4::fs_std::FileExt::allocate(file, size).is_err() {
        // Some file systems cannot reserve space. If the disk is full, this fails too.
        let missing = size.saturating_sub(file.seek(SeekFrom::End(0))?);
        io::copy(&mut io::repeat(0).take(missing), &mut file)?;
    }
    if !is_mapped {
        return Ok(MmapMut::map_anon((size - start) as usize)?);
    }
    let window = map::writable(file, start, (size - start) as usize).map_err(map::failure)?;
    #[cfg(target_os = "linux")]
    if size > STEP {
        window.advise(memmap2::Advice::HugePage).ok();
    }
    Ok(window)
}
