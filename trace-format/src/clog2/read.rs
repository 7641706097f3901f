//! Reading CLOG2 records from borrowed bytes.

use std::ops::Range;

use super::raw::{RawRecord, global_id};
use super::record::{END_OF_TIME, HEADER_LENGTH, LENGTHS, code};
use super::{Preamble, Record, TableEntry, TableKind, preamble};
use crate::bytes::Fields;
use crate::{ByteOrder, Error, ErrorKind, Result};

/// A CLOG2 file whose preamble has been read.
#[derive(Clone, Debug)]
pub struct Reader<'a> {
    preamble: Preamble,
    /// The file up to its table.
    blocks: &'a [u8],
    table: Option<&'a [u8]>,
}

impl<'a> Reader<'a> {
    /// Reads the preamble of the file in `bytes`.
    ///
    /// # Errors
    ///
    /// If the bytes are not CLOG2 of version 02.30 to 02.44, or the preamble is damaged. A packed
    /// log is refused too: [`Input`](crate::Input) unpacks it.
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        let preamble = Preamble::parse(bytes)?;
        if preamble.is_packed {
            let message =
                "this log is packed; open it as an `Input` or a `Trace`, or merge it first";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(Self::with_preamble(bytes, preamble))
    }

    pub(crate) fn with_preamble(bytes: &'a [u8], preamble: Preamble) -> Self {
        let follows_a_block = |&offset: &usize| {
            offset > preamble::LENGTH
                && (offset - preamble::LENGTH).is_multiple_of(preamble.block_size as usize)
        };
        let offset = usize::try_from(preamble.table_offset).ok().filter(follows_a_block);
        match offset.and_then(|offset| bytes.split_at_checked(offset)) {
            Some((blocks, table)) => Self { preamble, blocks, table: Some(table) },
            None => Self { preamble, blocks: bytes, table: None },
        }
    }

    /// What the file says of itself.
    pub fn preamble(&self) -> &Preamble {
        &self.preamble
    }

    /// The records in file order, end markers included.
    pub fn records(&self) -> Records<'a> {
        let block_size = self.preamble.block_size as usize;
        Records {
            file: self.blocks,
            block: &[],
            next_block: preamble::LENGTH,
            block_size,
            order: self.preamble.byte_order,
            has_table: self.table.is_some(),
            is_merged: self.preamble.merged,
            cut_after_log: self.cut_after_log(),
            progress: Progress::BetweenBlocks,
        }
    }

    /// The notes at the start of the first block.
    #[cfg(feature = "mmap")]
    pub(crate) fn first_notes(&self) -> impl Iterator<Item = super::note::Note<'a>> {
        let mut rest = self.blocks.get(preamble::LENGTH..).unwrap_or_default();
        let order = self.preamble.byte_order;
        std::iter::from_fn(move || RawRecord::take_ordinary(&mut rest, order))
            .filter_map(super::note::Note::of)
    }

    /// The entries of the communicator table, as far as the file holds one.
    pub fn table(&self) -> impl Iterator<Item = TableEntry> + use<'a> {
        let order = self.preamble.byte_order;
        let (count, entries) = self.table_parts().unwrap_or_default();
        entries.chunks_exact(TableEntry::LENGTH).take(count).map(move |bytes| {
            let fields = Fields { bytes, order };
            TableEntry {
                global_id: global_id(fields, 0),
                id: fields.i32(32),
                kind: TableKind(fields.i32(36)),
            }
        })
    }

    /// Where a second file starts after the table, as `cat` would leave it.
    pub(super) fn appended_file(&self) -> Option<usize> {
        let (count, entries) = self.table_parts()?;
        let rest = entries.get(count.checked_mul(TableEntry::LENGTH)?..)?;
        Preamble::parse(rest).is_ok().then(|| self.blocks.len() + 4 + entries.len() - rest.len())
    }

    /// How many entries the table claims, and the bytes after that number.
    fn table_parts(&self) -> Option<(usize, &'a [u8])> {
        let (bytes, entries) = self.table?.split_at_checked(4)?;
        Some((Fields { bytes, order: self.preamble.byte_order }.i32(0) as usize, entries))
    }

    /// The file's length, if it stops short of the table that its preamble promises.
    fn cut_after_log(&self) -> Option<usize> {
        let length = self.blocks.len() + self.table.map_or(0, <[u8]>::len);
        let is_cut = match self.table_parts() {
            Some((count, entries)) => entries.len() / TableEntry::LENGTH < count,
            None => self.table.is_some() || self.preamble.table_offset > length as u64,
        };
        is_cut.then_some(length)
    }
}

/// The records of a file.
///
/// An error is damage, and not the end: the rest of that block is skipped and reading goes on with
/// the next. A file without its end-of-log record, or with only part of its table, ends with an
/// [`ErrorKind::Cut`].
#[derive(Clone, Debug)]
pub struct Records<'a> {
    file: &'a [u8],
    /// What is left of the current block.
    block: &'a [u8],
    next_block: usize,
    block_size: usize,
    order: ByteOrder,
    has_table: bool,
    is_merged: bool,
    cut_after_log: Option<usize>,
    progress: Progress,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Progress {
    InBlock,
    BetweenBlocks,
    AfterLog,
    Done,
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        // The usual records go first, by a path that knows their byte order and length.
        if self.order == ByteOrder::NATIVE {
            for usual in [code::EVENT, code::MESSAGE, code::CARGO] {
                if let Some(record) =
                    RawRecord::take_plausible(&mut self.block, ByteOrder::NATIVE, usual)
                {
                    return Some(Ok(record.decode()));
                }
            }
        }
        let record = loop {
            match RawRecord::take_ordinary(&mut self.block, self.order) {
                Some(record) => break record,
                None => match self.cross_edge()? {
                    Edge::Block => {}
                    Edge::Marker(record) => break record,
                    Edge::Damage(error) => return Some(Err(error)),
                },
            }
        };
        Some(Ok(record.decode()))
    }
}

impl std::iter::FusedIterator for Records<'_> {}

/// What comes after the last ordinary record of a block.
pub(super) enum Edge<'a> {
    Marker(RawRecord<'a>),
    Damage(Error),
    /// The start of the next block.
    Block,
}

impl<'a> Records<'a> {
    /// Shows `visit` the ordinary records before the next edge, each with the bytes that it takes.
    #[inline(always)]
    pub(super) fn visit_block(&mut self, mut visit: impl FnMut(RawRecord<'a>, Range<usize>)) {
        let (mut block, end) = (self.block, self.offset() + self.block.len());
        self.order.specialise(
            #[inline(always)]
            |order| {
                while let Some(record) = RawRecord::take_ordinary(&mut block, order) {
                    visit(record, end - block.len() - record.length()..end - block.len());
                }
            },
        );
        self.block = block;
    }

    /// The offset in the file of the next record of the current block.
    #[inline]
    pub(super) fn offset(&self) -> usize {
        self.next_block.min(self.file.len()) - self.block.len()
    }

    /// Deals with all but an ordinary record. Returns nothing at the end of the file.
    #[inline(always)]
    pub(super) fn cross_edge(&mut self) -> Option<Edge<'a>> {
        // Lending out a copy lets the original stay in registers.
        let mut copy = self.clone();
        let edge = copy.examine_edge();
        *self = copy;
        edge
    }

    #[cold]
    fn examine_edge(&mut self) -> Option<Edge<'a>> {
        match self.progress {
            Progress::Done => return None,
            Progress::InBlock => {}
            Progress::AfterLog => {
                self.progress = Progress::Done;
                let length = self.cut_after_log?;
                let message = "the log is whole, but its communicator table is not";
                return Some(Edge::Damage(Error::new(ErrorKind::Cut, message).at(length)));
            }
            Progress::BetweenBlocks => {
                let rest = self.file.get(self.next_block..).unwrap_or_default();
                self.block = &rest[..rest.len().min(self.block_size)];
                self.next_block = self.next_block.saturating_add(self.block_size);
                self.progress = Progress::InBlock;
                return Some(Edge::Block);
            }
        }
        let offset = self.offset();
        let rest = std::mem::take(&mut self.block);
        let later_blocks = self.file.get(self.next_block..).unwrap_or_default();
        self.progress = Progress::BetweenBlocks;
        // A log that was written through a mapping and then killed ends in zeros. The type is
        // stored last, so a record that was being written has type 0 too.
        let unwritten = rest.iter().skip(20).take(4).all(|&byte| byte == 0);
        let error = match RawRecord::parse(rest, self.order) {
            Some(record) if record.code == code::END_BLOCK => return Some(Edge::Marker(record)),
            Some(record) if self.ends_the_log(record, rest, later_blocks) => {
                self.progress = Progress::AfterLog;
                return Some(Edge::Marker(record));
            }
            _ if unwritten && !later_blocks.is_empty() => {
                match later_blocks.iter().position(|&byte| byte != 0) {
                    Some(zeros) => {
                        self.next_block += zeros - zeros % self.block_size;
                        Error::new(
                            ErrorKind::Corrupt,
                            "a record of type 0 stands before the last block",
                        )
                    }
                    None => self.cut(),
                }
            }
            _ if later_blocks.is_empty() && (unwritten || self.stops_inside(rest)) => self.cut(),
            _ => {
                if later_blocks.is_empty() {
                    self.progress = Progress::Done;
                }
                Error::new(ErrorKind::Corrupt, RawRecord::diagnose(rest, self.order))
            }
        };
        Some(Edge::Damage(error.at(offset)))
    }

    /// Whether an end-of-log record is one, and not damage or a record that was being written.
    fn ends_the_log(&self, record: RawRecord<'_>, rest: &[u8], later_blocks: &[u8]) -> bool {
        let is_written = |bytes: &[u8]| bytes.iter().any(|&byte| byte != 0);
        // A zeroed sector looks like one too. MPE leaves junk after a true one.
        let is_credible = match self.is_merged && self.has_table {
            true => record.time() >= END_OF_TIME,
            false => is_written(record.fields().bytes),
        };
        if !is_credible && is_written(&rest[HEADER_LENGTH..]) {
            return false;
        }
        if self.has_table {
            return later_blocks.is_empty();
        }
        // What follows may be a table that the preamble does not point to, but not reserved space.
        is_written(record.fields().bytes)
            && later_blocks.len() < self.block_size
            && (later_blocks.is_empty() || is_written(later_blocks))
    }

    /// Whether the file ends within the record that `rest` starts with.
    fn stops_inside(&self, rest: &[u8]) -> bool {
        let header = rest.get(..HEADER_LENGTH).map(|bytes| Fields { bytes, order: self.order });
        header.is_none_or(|header| {
            LENGTHS.get(header.i32(20) as usize).is_some_and(|&length| length > rest.len())
        })
    }

    fn cut(&mut self) -> Error {
        self.progress = Progress::Done;
        Error::new(ErrorKind::Cut, "the log has no end record")
    }
}
