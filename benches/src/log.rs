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
const RECORD_COST: f64 = 0.2e-6;

/// The file of a rank, which keeps its own true time.
pub struct Log {
    /// The true time of the next record.
    pub now: f64,
    /// The thread that records are logged on.
    pub(crate) thread: i32,
    rank: i32,
    clock: Clock,
    /// The true time of the latest record.
    latest: f64,
    /// The communicator that records are logged on, and the rank in it.
    comm: (i32, i32),
    table: Vec<TableEntry>,
    writer: Writer<Reopened>,
}

impl Log {
    /// Starts `rank<N>.clog2` in `folder`. A clock that is not a host's is the process's own, as
    /// under some MPI libraries, and four such ranks have the same host name.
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
        let table = [entry(0, 1, 0), entry(1, rank as i32 + 2, clock.host.unwrap_or(rank / 4))];
        let writer = Writer::new(Reopened { path, position: 0 }, preamble)?;
        let comm = (0, rank as i32);
        let mut log = Self {
            now: 0.0,
            thread: 0,
            rank: rank as i32,
            clock,
            latest: 0.0,
            comm,
            table: table.into(),
            writer,
        };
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
            comm: self.comm.0,
            rank: self.comm.1,
            thread: self.thread,
            body,
        })?;
        (self.latest, self.now) = (now, now + RECORD_COST);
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

    /// Does what [`Self::receive`] does, but stamps the record with the true time `stamp`. Returns
    /// false, and logs nothing, if the record before it is later than that.
    pub(crate) fn receive_early(&mut self, from: usize, tag: i32, stamp: f64) -> Result<bool> {
        if stamp < self.latest {
            return Ok(false);
        }
        let now = std::mem::replace(&mut self.now, stamp);
        self.half(Message::RECEIVE, from, tag)?;
        self.now = now + RECORD_COST;
        Ok(true)
    }

    /// Logs that the rank is number `rank` in a new communicator, whose members all give the same
    /// `serial`. Returns what [`Self::use_comm`] takes.
    pub(crate) fn create_comm(&mut self, serial: i32, rank: i32) -> Result<(i32, i32)> {
        let id = self.table.len() as i32;
        let global_id = GlobalId::new(-serial, Time::default(), b"node");
        self.table.push(TableEntry { global_id, id, kind: TableKind::INTRA });
        let (kind, world_rank) = (CommKind::INTRA, self.rank);
        self.record(Body::Comm(Comm { kind, id, rank, world_rank, global_id }))?;
        Ok((id, rank))
    }

    /// Logs the following records on a communicator, or on the world.
    pub(crate) fn use_comm(&mut self, comm: Option<(i32, i32)>) {
        self.comm = comm.unwrap_or((0, self.rank));
    }

    /// Logs that the communicator in use is freed, and goes back to the world.
    pub(crate) fn free_comm(&mut self) -> Result<()> {
        let global_id = GlobalId::new(0, Time::default(), b"");
        let (kind, id) = (CommKind::FREE, Comm::NULL);
        self.record(Body::Comm(Comm { kind, id, rank: -1, world_rank: -1, global_id }))?;
        self.use_comm(None);
        Ok(())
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
