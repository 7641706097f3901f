//! Copying a log while its rank writes it.
//!
//! A plain copy is not the log as it was at any one time. If the rank overtakes the reader, the copy
//! has later blocks after one that is half empty. So the blocks are read twice, and only the records
//! that both readings saw are kept. The frames are read after the blocks, since a block is cleared
//! only once its frame is written. If those do not fit together, the copy is made again.

use std::fs::File;
use std::io::{self, Read, Seek};

use super::{Buffer, OpenOptions, Scratch};
use crate::clog2::packed::layout::Layout;
use crate::clog2::raw::RawRecord;
use crate::clog2::record::code;
use crate::clog2::{Preamble, preamble};
use crate::log::MOST_BYTES;
use crate::{ByteOrder, Excerpt, Result};

/// A log that is damaged looks like a bad copy every time. The last one is read as any damaged file is.
const ATTEMPTS: u32 = 8;

/// A copy of a log that has at least all that was logged before this call.
pub(super) fn take(file: &File, options: &OpenOptions) -> Result<Buffer> {
    let mut attempts = 1..;
    loop {
        let (copy, is_sound) = attempt(file, options)?;
        if is_sound || attempts.next() == Some(ATTEMPTS) {
            return Ok(copy);
        }
    }
}

fn attempt(mut file: &File, options: &OpenOptions) -> Result<(Buffer, bool)> {
    let length = file.metadata()?.len();
    let (earlier, mut later) = (blocks_of(file)?, blocks_of(file)?);
    let preamble = Preamble::parse(&later)?;
    if earlier != later {
        keep_settled(&earlier, &mut later, &preamble);
    }
    let mut copy = Scratch::new(options);
    while !later.is_empty() {
        copy.push(&later)?;
        later.clear();
        if preamble.is_packed {
            file.by_ref().take(MOST_BYTES).read_to_end(&mut later)?;
        }
    }
    let (copy, now) = (copy.finish()?, blocks_of(file)?);
    let fits_together = || {
        let gaps = || Layout::of(&copy, &preamble, Excerpt::Whole).gaps;
        now.get(..preamble::LENGTH) == earlier.get(..preamble::LENGTH)
            && (!preamble.is_packed || gaps().iter().all(|gap| gap.is_dropped))
    };
    let is_sound = file.metadata()?.len() >= length && (now == earlier || fits_together());
    Ok((copy, is_sound))
}

/// The start of a log, which has its preamble and all its plain blocks.
fn blocks_of(mut file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MOST_BYTES).read_to_end(&mut bytes).map(|_| bytes)
}

/// Clears the records of `later` that were not yet there in `earlier`, since those may be half
/// written. A plain log then ends with its first block that is not full.
fn keep_settled(earlier: &[u8], later: &mut Vec<u8>, preamble: &Preamble) {
    let (size, order) = (preamble.block_size as usize, preamble.byte_order);
    let places = if preamble.is_packed { preamble.buffered_blocks as usize } else { usize::MAX };
    for start in (preamble::LENGTH..later.len()).step_by(size).take(places) {
        let end = later.len().min(start + size);
        let (settled, _) =
            written(earlier.get(start..end.min(earlier.len())).unwrap_or(&[]), order);
        let (kept, is_full) = written(&later[start..start + settled], order);
        later[start + kept..end].fill(0);
        if !is_full && !preamble.is_packed {
            return later.truncate(end);
        }
    }
}

/// The bytes of the whole records that a block starts with, and whether the last marks it as full.
fn written(block: &[u8], order: ByteOrder) -> (usize, bool) {
    let mut rest = block;
    while RawRecord::take_ordinary(&mut rest, order).is_some() {}
    let marker = RawRecord::parse(rest, order).filter(|record| record.code == code::END_BLOCK);
    (block.len() - rest.len() + marker.map_or(0, RawRecord::length), marker.is_some())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::{Description, Logger, Run};

    #[test]
    fn a_reading_that_the_rank_overtook_ends_where_it_was_overtaken() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("rank0.clog2");
        let log = Logger::create(&path, Run::start(1), 0).unwrap();
        let step = log.describe_instant(Description::new("step"));
        let read_after = |steps| {
            (0..steps).for_each(|_| _ = log.now().instant(step, &[]));
            std::fs::read(&path).unwrap()
        };
        let (before, mut after) = (read_after(10), read_after(10_000));
        let preamble = Preamble::parse(&after).unwrap();
        let first_block = preamble::LENGTH + preamble.block_size as usize;
        let overtaken = [&before[..first_block], &after[first_block..]].concat();
        keep_settled(&overtaken, &mut after, &preamble);
        assert!(after == before[..first_block]);
    }
}
