//! The 1,024 bytes of text that open a CLOG2 file.

use crate::bytes::text;
use crate::{ByteOrder, Error, ErrorKind, Result, limits};

pub(crate) const LENGTH: usize = 1024;
pub(super) const MAGIC: &[u8] = b"CLOG-0";

/// The version of a packed log. MPE's tools refuse it, where they would misread the blocks.
const PACKED: &str = "CLOG-03.00";

/// The smallest block that holds the longest record and an end marker.
const SMALLEST_BLOCK: u32 = 160;
/// The unit in which the offset of the communicator table is written.
const OFFSET_UNIT: u64 = 1 << 30;

/// What a CLOG2 file says of itself.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Preamble {
    /// The 44 of `CLOG-02.44`. Files are always written as that version.
    pub minor_version: u32,
    /// The order of all numbers but cargo.
    pub byte_order: ByteOrder,
    /// Whether the file is merged. Versions before 02.43 do not say, and count as merged if they
    /// are big-endian.
    pub merged: bool,
    /// The bytes in a block.
    pub block_size: u32,
    /// The blocks that the tracer held in memory.
    pub buffered_blocks: i32,
    /// The ranks in the run.
    pub world_size: u32,
    /// One more than the highest thread number. A crash can leave it too low.
    pub thread_count: u32,
    /// The first event number of MPI's states.
    pub known_event_start: i32,
    /// The first event number of the program's states.
    pub user_event_start: i32,
    /// The first event number of MPE's instants.
    pub known_solo_start: i32,
    /// The first event number of the program's instants.
    pub user_solo_start: i32,
    /// How many states MPI may have.
    pub known_state_count: i32,
    /// How many states the program may have.
    pub user_state_count: i32,
    /// How many instants MPE may have.
    pub known_solo_count: i32,
    /// How many instants the program may have.
    pub user_solo_count: i32,
    /// Where the communicator table starts, or 0 if there is none. The writer fills it in.
    pub table_offset: u64,
    /// Whether the file is a [packed](super::packed) log, which only starts as CLOG2 does.
    pub(crate) is_packed: bool,
}

impl Preamble {
    /// The preamble of a merged file as MPE's tools want it: big-endian, in blocks of 64 KiB.
    pub fn merged(world_size: u32) -> Self {
        Self {
            minor_version: 44,
            byte_order: ByteOrder::Big,
            merged: true,
            block_size: 65536,
            buffered_blocks: 128,
            world_size,
            thread_count: 1,
            known_event_start: 0,
            user_event_start: 600,
            known_solo_start: -10,
            user_solo_start: 5000,
            known_state_count: 300,
            user_state_count: 0,
            known_solo_count: 2,
            user_solo_count: 0,
            table_offset: 0,
            is_packed: false,
        }
    }

    /// The preamble of one rank's file, in this machine's byte order.
    pub fn per_rank(world_size: u32) -> Self {
        Self { byte_order: ByteOrder::NATIVE, merged: false, ..Self::merged(world_size) }
    }

    pub(crate) fn parse(file: &[u8]) -> Result<Self> {
        if !starts_like_one(file) {
            return Err(Error::new(ErrorKind::NotATrace, "not a CLOG2 file"));
        }
        let Some(bytes) = file.get(..LENGTH) else {
            return Err(Error::new(
                ErrorKind::Cut,
                "the file ends inside its preamble; copy it again, or leave it out",
            )
            .at(file.len()));
        };
        let used = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        let words = Words(bytes[..used].split(|&byte| byte == 0).map(text).collect());
        let is_packed = words.0[0] == PACKED;
        let minor_version = if is_packed { 44 } else { words.version()? };
        let defaults = Self::merged(0);
        let world_size =
            words.number("max_comm_world_size=", 0).or_else(|| words.number("comm_world_size=", 0));
        let number_or = |key, default| words.number(key, 0).unwrap_or(default);
        let table = |index| words.number::<u32>("commtable_fptr=", index).map_or(0, u64::from);
        let big_endian = words.flag("is_big_endian=").ok_or_else(|| lacks("is_big_endian"))?;
        let preamble = Self {
            minor_version,
            byte_order: if big_endian { ByteOrder::Big } else { ByteOrder::Little },
            merged: match words.flag("is_finalzed=") {
                Some(merged) => merged,
                None if minor_version < 43 => big_endian,
                None => return Err(lacks("is_finalzed")),
            },
            block_size: words.number("block_size=", 0).ok_or_else(|| lacks("block_size"))?,
            buffered_blocks: number_or("num_buffered_blocks=", defaults.buffered_blocks),
            world_size: world_size.ok_or_else(|| lacks("max_comm_world_size"))?,
            thread_count: words.number("max_thread_count=", 0).unwrap_or(1),
            known_event_start: number_or("known_eventID_start=", defaults.known_event_start),
            user_event_start: number_or("user_eventID_start=", defaults.user_event_start),
            known_solo_start: number_or("known_solo_eventID_start=", defaults.known_solo_start),
            user_solo_start: number_or("user_solo_eventID_start=", defaults.user_solo_start),
            known_state_count: number_or("known_stateID_count=", 0),
            user_state_count: number_or("user_stateID_count=", 0),
            known_solo_count: number_or("known_solo_eventID_count=", 0),
            user_solo_count: number_or("user_solo_eventID_count=", 0),
            table_offset: table(0) * table(1) + table(2),
            is_packed,
        };
        preamble.check()?;
        Ok(preamble)
    }

    pub(super) fn check(&self) -> Result<()> {
        let problem = if !(SMALLEST_BLOCK..=limits::BLOCK_SIZE).contains(&self.block_size) {
            format!(
                "the block size, {}, is outside the limits of {SMALLEST_BLOCK} to {}",
                self.block_size,
                limits::BLOCK_SIZE
            )
        } else if self.world_size > limits::RANKS {
            format!("the run claims {} ranks; the limit is {}", self.world_size, limits::RANKS)
        } else if self.thread_count > limits::THREADS {
            format!("a rank claims {} threads; the limit is {}", self.thread_count, limits::THREADS)
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Limit, problem))
    }

    /// The text, with the keys in the order in which MPE reads them.
    pub(crate) fn encode(&self) -> Vec<u8> {
        let flag = |set| if set { "TRUE " } else { "FALSE" }.to_owned();
        let (units, rest) = (self.table_offset / OFFSET_UNIT, self.table_offset % OFFSET_UNIT);
        let entries = [
            ("is_big_endian", flag(self.byte_order == ByteOrder::Big)),
            ("is_finalzed", flag(self.merged)),
            ("block_size", self.block_size.to_string()),
            ("num_buffered_blocks", self.buffered_blocks.to_string()),
            ("max_comm_world_size", self.world_size.to_string()),
            ("max_thread_count", self.thread_count.to_string()),
            ("known_eventID_start", self.known_event_start.to_string()),
            ("user_eventID_start", self.user_event_start.to_string()),
            ("known_solo_eventID_start", self.known_solo_start.to_string()),
            ("user_solo_eventID_start", self.user_solo_start.to_string()),
            ("known_stateID_count", self.known_state_count.to_string()),
            ("user_stateID_count", self.user_state_count.to_string()),
            ("known_solo_eventID_count", self.known_solo_count.to_string()),
            ("user_solo_eventID_count", self.user_solo_count.to_string()),
            ("commtable_fptr", format!("{units}\0{OFFSET_UNIT}\0{rest}")),
        ];
        let version = if self.is_packed { PACKED } else { "CLOG-02.44" };
        let mut bytes = format!("{version}\0").into_bytes();
        bytes.extend(
            entries.iter().flat_map(|(key, value)| format!("{key}=\0{value}\0").into_bytes()),
        );
        bytes.resize(LENGTH, 0);
        bytes
    }
}

/// Whether `file` starts as CLOG2 does, even if it is cut within those first bytes.
///
/// The text that `clog2_print` writes starts with the version too, but has no NUL after it.
pub(super) fn starts_like_one(file: &[u8]) -> bool {
    let is_text = file.get(b"CLOG-02.44".len()).is_some_and(|&byte| byte != 0);
    MAGIC.starts_with(file) || file.starts_with(MAGIC) && !is_text
}

fn lacks(key: &str) -> Error {
    Error::new(ErrorKind::Corrupt, format!("the preamble has no valid {key}")).at(0)
}

/// The preamble's strings.
struct Words(Vec<String>);

impl Words {
    fn version(&self) -> Result<u32> {
        let name = &self.0[0];
        match name.strip_prefix("CLOG-02.").and_then(|minor| minor.trim().parse().ok()) {
            Some(minor @ 30..=44) => Ok(minor),
            _ => Err(Error::new(
                ErrorKind::Unsupported,
                format!(
                    "version {name:.12} is not read, only CLOG-02.30 to CLOG-02.44; convert it with the MPE that wrote it"
                ),
            )),
        }
    }

    fn value(&self, key: &str, index: usize) -> Option<&str> {
        let position = self.0.iter().position(|word| word == key)?;
        Some(self.0.get(position + 1 + index)?.trim())
    }

    fn number<T: std::str::FromStr>(&self, key: &str, index: usize) -> Option<T> {
        self.value(key, index)?.parse().ok()
    }

    fn flag(&self, key: &str) -> Option<bool> {
        self.value(key, 0)?.to_ascii_lowercase().parse().ok()
    }
}
