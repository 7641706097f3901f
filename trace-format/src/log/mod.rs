//! Logging a trace from a running program, with or without MPI.
//!
//! Each rank writes a CLOG2 file of its own. The file is mapped into memory, so a record costs no
//! allocation and no system call, and a process that is killed keeps all that it logged. Nothing
//! else may shorten or rewrite the file while it is open.
//!
//! ```
//! use trace_format::Trace;
//! use trace_format::cargo::Value;
//! use trace_format::log::{Description, Logger, Run};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("rank0.clog2");
//! let log = Logger::create(&path, Run::start(1), 0)?;
//! let solve = log.describe_state(Description::new("solve"));
//! let step = log.describe_instant(Description::new("step").format("number=%d"));
//! {
//!     let _solving = log.open(solve);
//!     log.now().instant(step, &[Value::I32(1)]);
//! }
//! log.finish()?;
//!
//! assert_eq!(Trace::open([&path])?.timeline().count(), 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Logging never fails or panics. If the file cannot grow the log stops there, and
//! [`Logger::finish`] says why.

#[cfg(unix)]
pub mod job;

mod clock;
mod communicator;
mod description;
mod descriptor;
mod digest;
mod file;
mod journal;
mod logger;
mod moment;
mod options;
mod packer;
mod pause;
mod polling;
mod polls;
mod queries;
mod request;
mod ring;
mod run;
mod samples;
mod status;
mod system;

pub use communicator::{Communicator, Side};
pub use description::{CallSite, Description, Instant, State};
pub use logger::Logger;
pub use moment::{Guard, Moment, Receipt, Thread};
pub use options::Options;
pub use polling::Poll;
pub use request::Request;
pub(crate) use ring::MOST_BYTES;
pub use run::Run;
pub use samples::{Sample, Stack, Subject};
pub use status::Status;
pub(crate) use status::may_be_rewritten;

/// A record without its body.
type Header = crate::clog2::Record<'static>;

/// FNV-1a, which unlike the standard library's hash is the same in every build of every rank.
fn stable_hash(bytes: impl IntoIterator<Item = u8>) -> u64 {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    bytes.into_iter().fold(0xcbf2_9ce4_8422_2325, step)
}

/// A source and a tag as a note holds them, where none is a wildcard.
#[inline]
fn pattern(from: Option<u32>, tag: Option<i32>) -> crate::clog2::note::Pattern {
    crate::clog2::note::Pattern { peer: from.map_or(-1, field), tag: tag.unwrap_or(-1) }
}

/// A number as a record holds it: the largest that fits, if it is too large.
#[inline]
fn field(number: impl TryInto<i32>) -> i32 {
    number.try_into().unwrap_or(i32::MAX)
}
