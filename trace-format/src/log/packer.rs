//! Turning full blocks into frames, and finding room for those within the log's limit.
//!
//! A block is cleared only once its frame is in the file, and a frame is written over only once a
//! later checkpoint is. So a process may be killed at any moment.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::Path;

use super::Options;
use super::descriptor::{Descriptor, Room};
use super::digest::Digest;
use super::file::BLOCK;
use super::ring::Shape;
use crate::clog2::packed::frame::{self, Label};
use crate::clog2::packed::records_of;
use crate::{ByteOrder, Error, ErrorKind, Result};

/// The most bytes of frames that a log keeps of its start, and at most a quarter of all.
const MOST_HEAD: u64 = 32 << 20;

/// A chapter is the parts between two checkpoints. It is the least that can be dropped or skipped.
/// It has this many bytes where the limit allows, and more if checkpoints are large.
const CHAPTER: u64 = 2 << 20;
const CHAPTER_PER_CHECKPOINT: u64 = 16;

/// The latest part of a log has at least this many chapters.
const LEAST_CHAPTERS: u64 = 6;

#[derive(Debug)]
pub(super) struct Packer {
    file: Descriptor,
    room: Room,
    shape: Shape,
    digest: Digest,
    /// The blocks that are being packed, and the frame that is being written.
    blocks: Vec<u8>,
    frame: Vec<u8>,
    /// The offset of the next frame, and of the end of the file.
    next: u64,
    size: u64,
    /// Where the frames of the log's start end, once they do.
    head_end: Option<u64>,
    has_dropped: bool,
    /// The bytes of the latest checkpoint, and those from its start to the next frame.
    checkpoint: u64,
    chapter: u64,
    /// The offsets of the last frames, as many as would fit in the ring.
    latest: VecDeque<u64>,
    /// Whether it has stopped halfway, so that the digest no longer fits the file.
    pub has_failed: bool,
}

impl Packer {
    pub fn new(path: &Path, shape: Shape, options: &Options) -> Result<Self> {
        let start = Shape::offset(shape.places);
        Ok(Self {
            file: Descriptor::open(path)?,
            room: Room::new(path, options)?,
            shape,
            digest: Digest::default(),
            blocks: Vec::new(),
            frame: Vec::new(),
            next: start,
            size: start,
            head_end: None,
            has_dropped: false,
            checkpoint: 0,
            chapter: 0,
            latest: VecDeque::new(),
            has_failed: false,
        })
    }

    /// Packs the next blocks, and clears their places.
    pub fn pack(&mut self, blocks: Range<u64>, is_last: bool) -> Result<()> {
        if std::mem::replace(&mut self.has_failed, true) {
            return Err(std::io::Error::other("the log could not be packed").into());
        }
        if blocks.start == 1 {
            self.read(0..1)?;
            records_of(&self.blocks, ByteOrder::NATIVE).for_each(|it| self.digest.push(it, 0));
        }
        if blocks.start == 1 || self.chapter >= self.chapter_length() {
            self.write_checkpoint(blocks.start)?;
        }
        self.read(blocks.clone())?;
        let records = blocks.clone().zip(self.blocks.chunks(BLOCK)).flat_map(|(number, block)| {
            records_of(block, ByteOrder::NATIVE).map(move |record| (number, record))
        });
        let digest = &mut self.digest;
        let records = records.inspect(|&(number, record)| digest.push(record, number));
        let content = frame::encode(records.map(|(_, record)| record), &mut self.frame);
        self.write(content, blocks.clone(), is_last)?;

        self.blocks[..BLOCK].fill(0);
        for block in blocks {
            self.file.write_at(Shape::offset(self.shape.place_of(block)), &self.blocks[..BLOCK])?;
        }
        self.has_failed = false;
        Ok(())
    }

    fn read(&mut self, blocks: Range<u64>) -> Result<()> {
        self.blocks.resize((blocks.end - blocks.start) as usize * BLOCK, 0);
        for (block, bytes) in blocks.zip(self.blocks.chunks_mut(BLOCK)) {
            self.file.read_at(Shape::offset(self.shape.place_of(block)), bytes)?;
        }
        Ok(())
    }

    /// The bytes of frames that the log's start may take, and those that are left for its latest part.
    fn shares(&self) -> (u64, u64) {
        let start = Shape::offset(self.shape.places);
        let all = self.room.size_limit - start;
        let head = self.head_end.map_or((all / 4).min(MOST_HEAD), |end| end - start);
        (head, all - head)
    }

    fn chapter_length(&self) -> u64 {
        let wanted = CHAPTER.max(self.checkpoint * CHAPTER_PER_CHECKPOINT);
        wanted.min(self.shares().1 / LEAST_CHAPTERS)
    }

    fn write_checkpoint(&mut self, block: u64) -> Result<()> {
        let records = self.digest.checkpoint();
        let content = frame::encode(records_of(&records, ByteOrder::NATIVE), &mut self.frame);
        self.write(content, block..block, false)?;
        (self.checkpoint, self.chapter) = (self.frame.len() as u64, self.frame.len() as u64);
        let written = self.next - Shape::offset(self.shape.places);
        if self.head_end.is_none() && written + self.chapter_length() > self.shares().0 {
            self.head_end = Some(self.next);
        }
        Ok(())
    }

    fn write(&mut self, content: frame::Content, blocks: Range<u64>, is_last: bool) -> Result<()> {
        let length = self.frame.len() as u64;
        self.find_room(length)?;
        let label =
            Label { blocks, time: self.digest.time, is_last, has_dropped: self.has_dropped };
        frame::label(&mut self.frame, content, &label);
        self.file.write_at(self.next, &self.frame)?;
        self.latest.push_back(self.next);
        (self.next, self.chapter) = (self.next + length, self.chapter + length);
        self.size = self.size.max(self.next);
        let ring = Shape::offset(self.shape.places) - Shape::offset(1);
        while self.latest.front().is_some_and(|&start| start.abs_diff(self.next) > ring) {
            self.latest.pop_front();
        }
        Ok(())
    }

    /// Goes back to the oldest frame after the log's start, unless the file can hold `length` more bytes.
    fn find_room(&mut self, length: u64) -> Result<()> {
        let end = self.next + length;
        let growth = if end <= self.size { Ok(()) } else { self.room.check(self.size, end) };
        let Some(head_end) = self.head_end else { return growth };
        if growth.is_err() {
            // A disk that others have filled is a limit too.
            self.room.size_limit = self.size;
            self.chapter += self.size - self.next;
            (self.next, self.has_dropped) = (head_end, true);
        }
        if self.has_dropped && self.chapter + length > self.size - head_end {
            let problem = "the log has too many call sites, channels or communicators for its room";
            return growth.and(Err(Error::new(ErrorKind::Limit, problem)));
        }
        Ok(())
    }

    /// Moves the last frames into the ring, which is no longer needed, and cuts the file to fit.
    pub fn finish(&mut self, shrink: impl FnOnce() -> Result<()>) -> Result<()> {
        if let Some(&first) = self.latest.front().filter(|_| !self.has_dropped) {
            shrink()?;
            let (target, length) = (Shape::offset(1), self.next - first);
            for offset in (0..length).step_by(BLOCK) {
                let bytes = &mut self.blocks[..BLOCK.min((length - offset) as usize)];
                self.file.read_at(first + offset, bytes)?;
                self.file.write_at(target + offset, bytes)?;
            }
            let has_moved_all = first == Shape::offset(self.shape.places);
            self.file.file()?.set_len(if has_moved_all { target + length } else { first })?;
        }
        Ok(self.file.close()?)
    }
}
