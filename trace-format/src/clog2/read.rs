//! Reading CLOG2 records from borrowed bytes.

use super::record::{HEADER_LENGTH, LENGTHS, code};
use super::{
    Body, Collective, Comm, CommKind, Constant, EventDef, GlobalId, Message, Preamble, Record,
    Source, StateDef, TableEntry, preamble,
};
use crate::bytes::Fields;
use crate::{ByteOrder, Error, ErrorKind, Result, Time, limits};

/// The bytes by which reading looks ahead.
const PREFETCH_DISTANCE: usize = 768;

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
    /// If the bytes are not CLOG2 of version 02.30 to 02.44, or the preamble is damaged.
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        Ok(Self::with_preamble(bytes, Preamble::parse(bytes)?))
    }

    pub(super) fn with_preamble(bytes: &'a [u8], preamble: Preamble) -> Self {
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
            cut_after_log: self.cut_after_log(),
            progress: Progress::BetweenBlocks,
        }
    }

    /// The entries of the communicator table, as far as the file holds one.
    pub fn table(&self) -> impl Iterator<Item = TableEntry> + use<'a> {
        let order = self.preamble.byte_order;
        let (count, entries) = self.table_parts().unwrap_or_default();
        entries.chunks_exact(TableEntry::LENGTH).take(count).map(move |bytes| {
            let fields = Fields { bytes, order };
            TableEntry { global_id: global_id(fields, 0), id: fields.i32(32), kind: fields.i32(36) }
        })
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
        let record = loop {
            match self.next_in_block() {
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
    /// The next ordinary record, unless [`Self::cross_edge`] must come first.
    #[inline(always)]
    pub(super) fn next_in_block(&mut self) -> Option<RawRecord<'a>> {
        let record = RawRecord::parse(self.block, self.order)
            .filter(|record| record.code > code::END_BLOCK)?;
        self.block = &self.block[record.bytes.len()..];
        // A merge reads more files at once than the processor follows by itself.
        prefetch_index::prefetch_index(self.block, PREFETCH_DISTANCE);
        Some(record)
    }

    /// The next ordinary record, past any end markers and damage.
    #[inline(always)]
    pub(super) fn next_ordinary(&mut self) -> Option<RawRecord<'a>> {
        loop {
            match self.next_in_block() {
                Some(record) => return Some(record),
                None => drop(self.cross_edge()?),
            }
        }
    }

    /// The offset in the file of the next record of the current block.
    #[inline]
    pub(super) fn offset(&self) -> usize {
        self.next_block.min(self.file.len()) - self.block.len()
    }

    /// Deals with all but an ordinary record. Returns nothing at the end of the file.
    #[cold]
    pub(super) fn cross_edge(&mut self) -> Option<Edge<'a>> {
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
            Some(record) if self.ends_the_log(record, later_blocks) => {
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
    fn ends_the_log(&self, record: RawRecord<'_>, later_blocks: &[u8]) -> bool {
        if self.has_table {
            return later_blocks.is_empty();
        }
        record.bytes.iter().any(|&byte| byte != 0) && later_blocks.len() < self.block_size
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

/// A whole record with a plausible header, not yet decoded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RawRecord<'a> {
    bytes: &'a [u8],
    order: ByteOrder,
    pub(super) code: u8,
}

impl<'a> RawRecord<'a> {
    /// The record that `bytes` starts with.
    #[inline(always)]
    pub(super) fn parse(bytes: &'a [u8], order: ByteOrder) -> Option<Self> {
        let header = Fields { bytes: bytes.get(..HEADER_LENGTH)?, order };
        let code = header.i32(20) as usize;
        let record = Self { bytes: bytes.get(..*LENGTHS.get(code)?)?, order, code: code as u8 };
        let plausible = header.time(0).is_plausible()
            & ((header.i32(12) as u32) < limits::RANKS)
            & ((header.i32(16) as u32) < limits::THREADS);
        // MPE leaves junk in the headers of some end markers.
        (plausible || record.code <= code::END_BLOCK).then_some(record)
    }

    /// Why `bytes` does not start with an ordinary record.
    fn diagnose(bytes: &[u8], order: ByteOrder) -> String {
        let Some(header) = bytes.get(..HEADER_LENGTH).map(|bytes| Fields { bytes, order }) else {
            return "the block has no end marker".to_owned();
        };
        let (time, rank, thread, code) =
            (header.time(0), header.i32(12), header.i32(16), header.i32(20));
        match LENGTHS.get(code as usize) {
            None => format!("there is no record type {code}"),
            Some(&length) if length > bytes.len() => {
                format!("a record of type {code} crosses the end of its block")
            }
            Some(_) if !time.is_plausible() => format!(
                "the time {:e} is beyond the limit of {:e} s",
                time.seconds(),
                limits::SECONDS
            ),
            Some(_) => format!(
                "rank {rank}, thread {thread} is outside the limits of {} ranks and {} threads",
                limits::RANKS,
                limits::THREADS
            ),
        }
    }

    #[inline(always)]
    pub(super) fn fields(self) -> Fields<'a> {
        Fields { bytes: self.bytes, order: self.order }
    }

    #[inline(always)]
    pub(super) fn time(self) -> Time {
        self.fields().time(0)
    }

    /// The communicator, and the rank in it.
    #[inline(always)]
    pub(super) fn line(self) -> (i32, u32) {
        (self.fields().i32(8), self.fields().i32(12) as u32)
    }

    #[inline(always)]
    pub(super) fn thread(self) -> u32 {
        self.fields().i32(16) as u32
    }

    /// The number of a bare event or of one with cargo.
    #[inline(always)]
    pub(super) fn event(self) -> i32 {
        self.fields().i32(24)
    }

    /// The cargo of an event, which for a bare one is empty.
    #[inline(always)]
    pub(super) fn cargo(self) -> &'a [u8] {
        &self.bytes[32..]
    }

    #[inline(always)]
    pub(super) fn message(self) -> Message {
        let f = self.fields();
        Message {
            event: f.i32(24),
            peer_comm: f.i32(28),
            peer: f.i32(32),
            tag: f.i32(36),
            bytes: f.i32(40),
            overtakes: f.i32(44),
        }
    }

    #[inline(always)]
    pub(crate) fn decode(self) -> Record<'a> {
        let f = self.fields();
        let body = match self.code {
            code::EVENT => Body::Event(self.event()),
            code::CARGO => Body::Cargo(self.event(), self.cargo()),
            code::MESSAGE => Body::Message(self.message()),
            _ => Self::rare_body(self.code, self.bytes, self.order),
        };
        Record { time: self.time(), comm: f.i32(8), rank: f.i32(12), thread: f.i32(16), body }
    }

    /// It takes the parts of a record, so that the usual ones can stay in registers.
    fn rare_body(code: u8, bytes: &'a [u8], order: ByteOrder) -> Body<'a> {
        let f = Fields { bytes, order };
        match code {
            code::END_LOG => Body::EndLog,
            code::END_BLOCK => Body::EndBlock,
            code::STATE_DEF => Body::StateDef(StateDef {
                id: f.i32(24),
                start: f.i32(28),
                end: f.i32(32),
                color: f.text(40, 24),
                name: f.text(64, 32),
                format: f.text(96, 40),
            }),
            code::EVENT_DEF => Body::EventDef(EventDef {
                event: f.i32(24),
                color: f.text(32, 24),
                name: f.text(56, 32),
                format: f.text(88, 40),
            }),
            code::CONSTANT => Body::Constant(Constant {
                event: f.i32(24),
                value: f.i32(28),
                name: f.text(32, 32),
            }),
            code::COLLECTIVE => {
                Body::Collective(Collective { event: f.i32(24), root: f.i32(28), bytes: f.i32(32) })
            }
            code::COMM => Body::Comm(Comm {
                kind: CommKind(f.i32(24)),
                id: f.i32(28),
                rank: f.i32(32),
                world_rank: f.i32(36),
                global_id: global_id(f, 40),
            }),
            code::SOURCE => {
                Body::Source(Source { id: f.i32(24), line: f.i32(28), file: f.text(32, 40) })
            }
            _ => Body::Shift(f.f64(24)),
        }
    }
}

fn global_id(fields: Fields<'_>, at: usize) -> GlobalId {
    GlobalId::new(fields.i32(at), fields.time(at + 4), fields.text(at + 12, 20))
}
