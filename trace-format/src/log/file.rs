//! A CLOG2 file that is written through a window mapped on its end.
//!
//! Space is reserved before it is mapped, so a full disk is an error and not a signal. What is not
//! yet written is zeros, which read as the end of a cut log. Where files cannot be mapped, the
//! window is plain memory, and what has changed in it is written out at each flush.
//!
//! The window of a log that may be packed starts with the file, and grows until it is the [`Ring`].
//! The offsets that are handed out are those that the records would have in a plain log.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use memmap2::MmapMut;
use prefetch_index::prefetch_index;

use super::Options;
use super::descriptor::{Descriptor, Room};
use super::ring::{Ring, Shape};
use crate::clog2::padding::Padding;
use crate::clog2::record::HEADER_LENGTH;
use crate::clog2::write::encode_table;
use crate::clog2::{Body, Preamble, Record, TableEntry, preamble};
use crate::{ByteOrder, Error, Result, Time, map};

pub(super) const BLOCK: usize = 1 << 16;

/// In a log that may be packed, a state starts in a new block unless this many bytes are left. So a
/// checkpoint seldom falls within a call.
const CALL_ROOM: usize = 512;

/// How many bytes ahead of the next record the window is fetched into the cache.
const PREFETCH: usize = 512;

/// The size of a huge page. Files that grow and are mapped in such steps can be given huge pages,
/// which more than halves the kernel's share of the cost of a record.
const STEP: u64 = 2 << 20;

#[derive(Debug)]
pub(super) struct LogFile {
    file: Descriptor,
    preamble: Preamble,
    room: Room,
    window: MmapMut,
    is_mapped: bool,
    /// The window's offset in the file.
    window_start: u64,
    /// The offset that the window would have in a plain log.
    origin: u64,
    pub ring: Option<Arc<Ring>>,
    /// The bytes that must be left in a block for a state to start there.
    pub call_room: usize,
    /// The offsets in the window of the next record, and of the end of its block.
    next: usize,
    block_end: usize,
    /// Unless the window is mapped, the file lacks its bytes from the start of this range to
    /// `next`, and has records up to the end of the range that may have been taken back since.
    stale: Range<usize>,
}

impl LogFile {
    pub fn create(path: &Path, ranks: u32, options: &Options) -> Result<Self> {
        let room = Room::new(path, options)?;
        let (next, block_end) = (preamble::LENGTH, preamble::LENGTH + BLOCK);
        let size = size_for(block_end as u64, 0, &room)?;
        let preamble = Preamble { block_size: BLOCK as u32, ..Preamble::per_rank(ranks) };
        if options.overwrite {
            // Emptying the file in place would kill any process that still has it mapped. If it
            // cannot be removed, creating it fails.
            fs::remove_file(path).ok();
        }
        let file = Descriptor::create(path)?;
        let is_mapped = !options.is_unmapped;
        let (window, ring) = (file.write_at(0, &preamble.encode()).map_err(Error::from))
            .and_then(|()| {
                Ok((grow_and_map(&file, 0, size, is_mapped)?, Ring::new(path, options)?))
            })
            // What was left of it would stand in the way of the next attempt.
            .inspect_err(|_| drop(fs::remove_file(path)))?;
        let call_room = if ring.is_some() { CALL_ROOM } else { 0 };
        let (window_start, origin, ring, stale) = (0, 0, ring.map(Arc::new), next..next);
        Ok(Self {
            file,
            preamble,
            room,
            window,
            is_mapped,
            window_start,
            origin,
            ring,
            call_room,
            next,
            block_end,
            stale,
        })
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
        self.origin + self.next as u64
    }

    /// The offsets in the window of `records`, if they are the last and all in the current block.
    #[inline(always)]
    fn at_end(&self, records: Range<u64>) -> Option<Range<usize>> {
        let start = records.start.checked_sub(self.origin)? as usize;
        (records.end == self.origin + self.next as u64 && start + BLOCK >= self.block_end)
            .then_some(start..self.next)
    }

    /// Removes `records`, if they are still at the end of the log and of its current block.
    #[inline(always)]
    pub fn take_back(&mut self, records: Range<u64>) {
        let Some(records) = self.at_end(records) else { return };
        self.next = records.start;
        self.stale.start = self.stale.start.min(records.start);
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

    /// As [`Self::replace`], for a record of the first block. Nothing after it is written again.
    pub fn replace_early(&mut self, end: u64, record: &Record<'_>) -> Result<()> {
        let (stale, origin) =
            (self.stale.clone(), std::mem::replace(&mut self.origin, self.window_start));
        let replaced = self.replace(end, record);
        self.origin = origin;
        replaced?;
        let changed = std::mem::replace(&mut self.stale, stale).start;
        if !self.is_mapped && changed < self.stale.start {
            let bytes = &self.window[changed..][..record.body.record_length()];
            self.file.write_at(self.window_start + changed as u64, bytes)?;
        }
        Ok(())
    }

    /// Adds to the value in the padding that ends at `end`, if a record has been written there.
    /// Returns false if that record has been handed over to be packed.
    pub fn raise_padding(&mut self, end: u64, by: u32) -> Result<bool> {
        let is_ours =
            !self.preamble.is_packed || end > self.origin + (self.block_end - BLOCK) as u64;
        is_ours.then(|| self.change(end, 4, |bytes| Padding::raise(bytes, by))).transpose()?;
        Ok(is_ours)
    }

    /// The records from `start` on, to be changed, if they are all in the current block.
    pub fn latest(&mut self, start: u64) -> Option<&mut [u8]> {
        let records = self.at_end(start..self.origin + self.next as u64)?;
        self.stale.start = self.stale.start.min(records.start);
        self.window.get_mut(records)
    }

    /// Lets `change` rewrite the `length` bytes before `end`, which are all in one block.
    #[inline(always)]
    fn change(&mut self, end: u64, length: usize, change: impl FnOnce(&mut [u8])) -> Result<()> {
        if end > self.origin + self.next as u64 {
            return Ok(());
        }
        let start = end - length as u64;
        let first_unwritten = if self.is_mapped { 0 } else { self.block_end - BLOCK };
        match start.checked_sub(self.origin).map(|start| start as usize) {
            Some(start) if start >= first_unwritten => {
                change(&mut self.window[start..][..length]);
                self.stale.start = self.stale.start.min(start);
            }
            _ => {
                let mut bytes = vec![0; length];
                self.file.read_at(start, &mut bytes)?;
                change(&mut bytes);
                self.file.write_at(start, &bytes)?;
            }
        }
        Ok(())
    }

    /// Writes out what has changed, unless the window is the file's own memory.
    pub fn flush(&mut self) -> Result<()> {
        let Range { start, end } = std::mem::replace(&mut self.stale, self.next..self.next);
        let bytes = &self.window[start..end.max(self.next)];
        if !self.is_mapped && !bytes.is_empty() {
            self.file.write_at(self.window_start + start as u64, bytes)?;
        }
        Ok(())
    }

    /// Returns the number of the new block, if the log may be packed.
    pub fn next_block(&mut self, time: Time) -> Result<Option<u64>> {
        let number = self.block_number() + 1;
        let ring = self.ring.clone().filter(|ring| number >= ring.shape.first_packed());
        // Until there is room for the next block, a reader must not take this one for full.
        ring.iter().try_for_each(|ring| {
            self.start_packing(ring.shape).and_then(|()| ring.secure(number))
        })?;
        self.mark(time, Body::EndBlock);
        self.flush()?;
        let place = ring.as_ref().map_or(number, |ring| ring.shape.place_of(number));
        let start = Shape::offset(place);
        if start + BLOCK as u64 > self.size() {
            self.grow(start, size_for(start + BLOCK as u64, self.size(), &self.room)?)?;
        }
        self.origin = self.window_start + (number - place) * BLOCK as u64;
        self.next = (start - self.window_start) as usize;
        (self.block_end, self.stale) = (self.next + BLOCK, self.next..self.next);
        if !self.is_mapped && place != number {
            self.window[self.next..self.block_end].fill(0);
        }
        ring.inspect(|ring| ring.hand_over(number));
        Ok(self.ring.is_some().then_some(number))
    }

    fn block_number(&self) -> u64 {
        (self.origin + (self.block_end - preamble::LENGTH) as u64) / BLOCK as u64 - 1
    }

    /// Grows the file to `size`, and moves the window so that it has the block at `offset`.
    fn grow(&mut self, offset: u64, size: u64) -> Result<()> {
        let (start, size) = match &self.ring {
            Some(ring) => (0, size.min(Shape::offset(ring.shape.places))),
            None => (offset - offset % STEP, size),
        };
        (self.window, self.window_start) =
            (grow_and_map(&self.file, start, size, self.is_mapped)?, start);
        Ok(())
    }

    fn start_packing(&mut self, shape: Shape) -> Result<()> {
        if self.preamble.is_packed {
            return Ok(());
        }
        let size = Shape::offset(shape.places);
        self.room.check(self.size(), size)?;
        self.flush()?;
        self.grow(0, size)?;
        (self.preamble.is_packed, self.preamble.buffered_blocks) = (true, shape.places as i32);
        Ok(self.file.write_at(0, &self.preamble.encode())?)
    }

    fn size(&self) -> u64 {
        self.window_start + self.window.len() as u64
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
        Ok(self.file.write_at(0, &self.preamble.encode())?)
    }

    pub fn check_room_to_finish(&mut self, table: &[TableEntry]) -> Result<()> {
        let table = encode_table(table, ByteOrder::NATIVE).len() as u64;
        let size = self.window_start + self.block_end as u64 + table;
        if size > self.size() && !self.preamble.is_packed {
            self.room.check(self.size(), size)
        } else {
            Ok(())
        }
    }

    /// Ends the log, gives back the unused space, and adds the table. Only then does it write its
    /// `status`, which is an offset and a record, since a reader takes that for a file at rest.
    pub fn finish(
        mut self,
        time: Time,
        table: &[TableEntry],
        status: Option<(u64, Record<'_>)>,
    ) -> Result<()> {
        let (last, table_offset) = (self.block_number(), self.window_start + self.block_end as u64);
        self.mark(time, Body::EndLog);
        self.flush()?;
        drop(self.window);
        let write = |preamble: Preamble| Ok(self.file.write_at(0, &preamble.encode())?);
        if let Some(ring) = self.ring.filter(|_| self.preamble.is_packed) {
            ring.finish(last, || write(Preamble { buffered_blocks: 1, ..self.preamble }))?;
        } else {
            self.file.file()?.set_len(table_offset)?;
            self.file.write_at(table_offset, &encode_table(table, ByteOrder::NATIVE))?;
            write(Preamble { table_offset, ..self.preamble })?;
        }
        if let Some((end, record)) = status {
            let mut bytes = vec![0; record.body.record_length()];
            record.encode(&mut bytes, ByteOrder::NATIVE, Padding::default());
            self.file.write_at(end - bytes.len() as u64, &bytes)?;
        }
        Ok(self.file.close()?)
    }
}

/// What to grow a file of `size` bytes to, if it needs `needed`. A short log stays small even if it
/// is killed.
fn size_for(needed: u64, size: u64, room: &Room) -> Result<u64> {
    let step = needed.next_power_of_two().min(needed.next_multiple_of(STEP));
    let new_size = step.min(room.size_limit).max(needed);
    room.check(size, new_size).map(|()| new_size)
}

/// Grows the file to `size` with zeros, and maps it from `start` on.
fn grow_and_map(file: &Descriptor, start: u64, size: u64, is_mapped: bool) -> Result<MmapMut> {
    file.grow(size)?;
    if !is_mapped {
        return Ok(MmapMut::map_anon((size - start) as usize)?);
    }
    let window =
        map::writable(file.file()?, start, (size - start) as usize).map_err(map::failure)?;
    #[cfg(target_os = "linux")]
    if size > STEP {
        window.advise(memmap2::Advice::HugePage).ok();
    }
    Ok(window)
}
