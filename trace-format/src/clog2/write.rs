//! Writing CLOG2 records.

use std::io::{Cursor, Seek, SeekFrom, Write};

use super::padding::Padding;
use super::record::{END_OF_TIME, HEADER_LENGTH, padding_offset};
use super::{Body, GlobalId, Preamble, Record, TableEntry, preamble};
use crate::bytes::FieldsMut;
use crate::{ByteOrder, Result, Time};

/// Writes a CLOG2 file, a whole block at a time. The file is complete after [`Self::finish`].
#[derive(Debug)]
pub struct Writer<W> {
    out: W,
    preamble: Preamble,
    block: Vec<u8>,
    used: usize,
    blocks_written: u64,
    /// The header for the next end marker: that of the last record.
    marker: Record<'static>,
}

impl<W: Write + Seek> Writer<W> {
    /// Starts a file with `preamble`.
    ///
    /// # Errors
    ///
    /// If the preamble exceeds the [`limits`](crate::limits), or `out` fails.
    pub fn new(mut out: W, mut preamble: Preamble) -> Result<Self> {
        preamble.check()?;
        preamble.table_offset = 0;
        out.write_all(&preamble.encode())?;
        let block = vec![0; preamble.block_size as usize];
        let marker =
            Record { time: Time::default(), comm: 0, rank: 0, thread: 0, body: Body::EndBlock };
        Ok(Self { out, preamble, block, used: 0, blocks_written: 0, marker })
    }

    /// Adds a record. End markers are ignored, since the writer places its own.
    ///
    /// # Errors
    ///
    /// If the output fails.
    #[inline(always)]
    pub fn write(&mut self, record: &Record<'_>) -> Result<()> {
        self.write_padded(record, Padding::default())
    }

    #[inline(always)]
    pub(super) fn write_padded(&mut self, record: &Record<'_>, padding: Padding) -> Result<()> {
        if matches!(record.body, Body::EndLog | Body::EndBlock) {
            return Ok(());
        }
        let length = record.body.record_length();
        if self.used + length + HEADER_LENGTH > self.block.len() {
            self.end_block()?;
        }
        let bytes = &mut self.block[self.used..][..length];
        self.preamble.byte_order.specialise(
            #[inline(always)]
            |order| record.encode(bytes, order, padding),
        );
        self.used += length;
        self.marker.time = record.time;
        Ok(())
    }

    /// Ends the log, adds the communicator table, and returns the output, flushed.
    ///
    /// # Errors
    ///
    /// If the output fails.
    pub fn finish(mut self, table: &[TableEntry]) -> Result<W> {
        self.marker.body = Body::EndLog;
        if self.preamble.merged {
            self.marker.time = self.marker.time.max(END_OF_TIME);
        }
        self.end_block()?;
        let table = encode_table(table, self.preamble.byte_order);
        self.out.write_all(&table)?;

        self.preamble.table_offset =
            preamble::LENGTH as u64 + self.blocks_written * self.block.len() as u64;
        let length = self.preamble.table_offset as i64 + table.len() as i64;
        self.out.seek(SeekFrom::Current(-length))?;
        self.out.write_all(&self.preamble.encode())?;
        self.out.seek(SeekFrom::Current(length - preamble::LENGTH as i64))?;
        self.out.flush()?;
        Ok(self.out)
    }

    #[cold]
    fn end_block(&mut self) -> Result<()> {
        self.marker.encode(
            &mut self.block[self.used..],
            self.preamble.byte_order,
            Padding::default(),
        );
        self.out.write_all(&self.block)?;
        self.block.fill(0);
        self.used = 0;
        self.blocks_written += 1;
        Ok(())
    }
}

/// For a file that is handed on as it grows, and so cannot point to a table.
impl Writer<Cursor<Vec<u8>>> {
    /// Adds a record, whose `bytes` after the header may hold more than it has fields for.
    pub(super) fn copy(&mut self, record: &Record<'_>, bytes: &[u8]) -> Result<()> {
        self.write(record)?;
        self.block[self.used - bytes.len()..self.used][HEADER_LENGTH..]
            .copy_from_slice(&bytes[HEADER_LENGTH..]);
        Ok(())
    }

    /// Ends the last block, and the log with it if that `is_complete`.
    pub(super) fn stop(&mut self, is_complete: bool) -> Result<()> {
        self.marker.body = if is_complete { Body::EndLog } else { Body::EndBlock };
        self.end_block()
    }

    pub(super) fn drain(&mut self, out: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
        out(&std::mem::take(&mut self.out).into_inner())
    }
}

impl Record<'_> {
    /// Fills in zeroed `bytes`. The type comes last, so that a process killed while writing to a
    /// mapping leaves no half record.
    #[inline(always)]
    pub(crate) fn encode(&self, bytes: &mut [u8], order: ByteOrder, padding: Padding) {
        let mut f = FieldsMut { bytes, order };
        f.f64(0, self.time.seconds());
        f.i32s(8, [self.comm, self.rank, self.thread]);
        match self.body {
            Body::EndLog | Body::EndBlock => {}
            Body::StateDef(state) => {
                f.i32s(24, [state.id, state.start, state.end]);
                encode_description(&mut f, 40, [state.color, state.name, state.format]);
            }
            Body::EventDef(event) => {
                f.i32(24, event.event);
                encode_description(&mut f, 32, [event.color, event.name, event.format]);
            }
            Body::Constant(constant) => {
                f.i32s(24, [constant.event, constant.value]);
                f.raw(32, 32, constant.name);
            }
            Body::Event(event) => f.i32(24, event),
            Body::Cargo(event, cargo) => {
                f.i32(24, event);
                f.raw(32, 32, cargo);
            }
            Body::Message(m) => {
                f.i32s(24, [m.event, m.peer_comm, m.peer, m.tag, m.bytes, m.overtakes])
            }
            Body::Collective(call) => f.i32s(24, [call.event, call.root, call.bytes]),
            Body::Comm(comm) => {
                f.i32s(24, [comm.kind.0, comm.id, comm.rank, comm.world_rank]);
                encode_global_id(&mut f, 40, comm.global_id);
            }
            Body::Source(source) => {
                f.i32s(24, [source.id, source.line]);
                f.raw(32, 40, source.file);
            }
            Body::Shift(seconds) => f.f64(24, seconds),
        }
        if padding != Padding::default() {
            f.raw(padding_offset(self.body.code()), 4, &padding.0.to_le_bytes());
        }
        std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::Release);
        f.i32(20, self.body.code().into());
    }
}

fn encode_description(f: &mut FieldsMut<'_>, at: usize, [color, name, format]: [&[u8]; 3]) {
    f.raw(at, 24, color);
    f.raw(at + 24, 32, name);
    f.raw(at + 56, 40, format);
}

fn encode_global_id(f: &mut FieldsMut<'_>, at: usize, id: GlobalId) {
    f.i32(at, id.random());
    f.f64(at + 4, id.time().seconds());
    f.raw(at + 12, 20, id.host());
}

pub(crate) fn encode_table(table: &[TableEntry], order: ByteOrder) -> Vec<u8> {
    let mut bytes = vec![0; 4 + table.len() * TableEntry::LENGTH];
    let mut f = FieldsMut { bytes: &mut bytes, order };
    f.i32(0, table.len() as i32);
    for (entry, at) in table.iter().zip((4..).step_by(TableEntry::LENGTH)) {
        encode_global_id(&mut f, at, entry.global_id);
        f.i32s(at + 32, [entry.id, entry.kind.0]);
    }
    bytes
}
