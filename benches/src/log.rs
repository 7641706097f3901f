//! One simulated rank's file.

use std::fs::{File, OpenOptions};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use trace_format::clog2::{
    Body, Comm, CommKind, GlobalId, Message, Preamble, Record, StateDef, TableEntry, TableKind,
    Writer,
};
use trace_format::{Result, Time};

use crate::Clock;

/// MPE's state numbers.
#[expect(missing_docs, reason = "each is named after its call")]
pub mod state {
    pub const ALLREDUCE: i32 = 2;
    pub const BARRIER: i32 = 5;
    pub const BCAST: i32 = 6;
    pub const REDUCE: i32 = 12;
    pub const IBSEND: i32 = 68;
    pub const ISEND: i32 = 72;
    pub const RECV: i32 = 77;
    pub const START: i32 = 85;
    pub const WAITALL: i32 = 106;
    /// The program's own state, named `compute`.
    pub const COMPUTE: i32 = 300;
}

/// The true seconds between two records of a rank that does nothing else.
const TICK: f64 = 0.2e-6;

/// The file of a rank, which keeps its own true time.
pub struct Log {
    /// The true time of the next record.
    pub now: f64,
    rank: i32,
    clock: Clock,
    table: [TableEntry; 2],
    writer: Writer<Reopened>,
}

impl Log {
    /// Starts `rank<N>.clog2` in `folder`.
    pub fn create(folder: &Path, rank: u32, ranks: u32, clock: Clock) -> Result<Self> {
        let path = folder.join(format!("rank{rank}.clog2"));
        File::create(&path)?;
        let mut preamble = Preamble::per_rank(ranks);
        preamble.user_state_count = 1;
        // The files of many ranks are small, and would be mostly the padding of their last block.
        preamble.block_size = if ranks > 64 { 8192 } else { 65536 };
        let entry = |id, random, node: u32| TableEntry {
            global_id: GlobalId::new(random, Time::default(), format!("node{node:02}").as_bytes()),
            id,
            kind: TableKind::INTRA,
        };
        let table = [entry(0, 1, 0), entry(1, rank as i32 + 2, rank / 4)];
        let writer = Writer::new(Reopened { path, position: 0 }, preamble)?;
        let mut log = Self { now: 0.0, rank: rank as i32, clock, table, writer };
        log.record(Body::Shift(0.0))?;
        for (TableEntry { id, global_id, .. }, kind, rank) in
            [(table[0], CommKind::WORLD, log.rank), (table[1], CommKind::SELF, 0)]
        {
            log.record(Body::Comm(Comm { kind, id, rank, world_rank: log.rank, global_id }))?;
        }
        log.record(Body::Event(-10))?;
        if rank == 0 {
            let id = state::COMPUTE;
            log.record(Body::StateDef(StateDef {
                id,
                start: 2 * id,
                end: 2 * id + 1,
                color: b"gray",
                name: b"compute",
                format: b"",
            }))?;
        }
        Ok(log)
    }

    /// Logs a record, and returns its true time.
    pub fn record(&mut self, body: Body<'_>) -> Result<f64> {
        let now = self.now;
        self.writer.write(&Record {
            time: Time::from_seconds(self.clock.read(now)),
            comm: 0,
            rank: self.rank,
            thread: 0,
            body,
        })?;
        self.now += TICK;
        Ok(now)
    }

    /// Starts a [`state`], and returns the true time.
    pub fn enter(&mut self, state: i32) -> Result<f64> {
        self.record(Body::Event(2 * state))
    }

    /// Ends a [`state`], and returns the true time.
    pub fn leave(&mut self, state: i32) -> Result<f64> {
        self.record(Body::Event(2 * state + 1))
    }

    /// Logs a send of 1 KiB, and returns its true time.
    pub fn send(&mut self, to: usize, tag: i32) -> Result<f64> {
        self.half(Message::SEND, to, tag)
    }

    /// Waits until `arrival`, then logs a receive.
    pub fn receive(&mut self, from: usize, tag: i32, arrival: f64) -> Result<f64> {
        self.now = self.now.max(arrival);
        self.half(Message::RECEIVE, from, tag)
    }

    /// Ends the file.
    pub fn finish(mut self) -> Result<()> {
        self.record(Body::Event(-9))?;
        self.writer.finish(&self.table).map(drop)
    }

    fn half(&mut self, event: i32, peer: usize, tag: i32) -> Result<f64> {
        self.record(Body::Message(Message {
            event,
            peer_comm: Comm::NULL,
            peer: peer as i32,
            tag,
            bytes: 1024,
            overtakes: 0,
        }))
    }
}

/// A file that is open only during each write, so that a run may have any number of ranks.
struct Reopened {
    path: PathBuf,
    position: u64,
}

impl Write for Reopened {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut file = OpenOptions::new().write(true).open(&self.path)?;
        file.seek(SeekFrom::Start(self.position))?;
        file.write_all(bytes)?;
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Reopened {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Current(distance) = to else { return Err(io::ErrorKind::Unsupported.into()) };
        self.position = self.position.saturating_add_signed(distance);
        Ok(self.position)
    }
}
