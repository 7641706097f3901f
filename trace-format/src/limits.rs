//! The largest values that are accepted. Sizes in a file are claims, and these bound them.

/// Ranks in a run.
pub const RANKS: u32 = 1 << 20;

/// Threads of one rank.
pub(crate) const THREADS: u32 = 1 << 16;

/// States open at once on one thread.
pub const NESTING: u32 = 1 << 16;

/// Bytes in a CLOG2 block.
pub(crate) const BLOCK_SIZE: u32 = 1 << 30;

/// Seconds between a time and zero. The span of any trace then fits in 63 bits of nanoseconds.
pub const SECONDS: f64 = 4.0e9;

/// Bytes that any compressed file may expand to, on top of what [`EXPANSION`] allows.
pub(crate) const DECOMPRESSED: u64 = 32 << 20;

/// Further bytes that a compressed file may expand to, for each byte of its own.
pub(crate) const EXPANSION: u64 = 1000;
