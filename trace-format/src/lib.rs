//! Readers and writers for MPI traces.
//!
//! This adds up the time spent in each state of a trace, whatever its format:
//!
//! ```
//! use std::collections::BTreeMap;
//! use trace_format::{Trace, timeline::Item};
//!
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/mpe/stencil"))?;
//! let trace = Trace::open(["rank0.clog2", "rank1.clog2", "rank2.clog2", "rank3.clog2"])?;
//! let mut seconds = BTreeMap::new();
//! for item in trace.timeline() {
//!     if let Item::State(state) = item? {
//!         let name = trace.category(state.category).name();
//!         *seconds.entry(name).or_insert(0.0) += state.duration();
//!     }
//! }
//! assert!(seconds["MPI_Waitall"] > seconds["MPI_Irecv"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Layers
//!
//! Each layer can be used without those above it.
//!
//! | layer | gives | start at |
//! |---|---|---|
//! | records | one file's records, borrowed from its bytes | [`clog2`], [`otf2`], [`slog2`], [`irlog`], [`rlog`], [`dlog`], [`clog`], [`mpip`], [`chrome`], [`paraver`] |
//! | events | what happened on each world rank, in any format | [`Trace`], [`Event`] |
//! | calls | each thread's events folded into whole calls, and the order of messages | [`calls`] |
//! | timeline | whole states, instants and messages | [`timeline`] |
//!
//! Each format's module has a `Reader`, made from a file's bytes, whose `records()` yields records
//! and the damage between them. [`Input`] gives those bytes, mapped or decompressed.
//!
//! Programs that want to write a trace of their own use the `log` module.
//!
//! Times are the ones that the files hold. Clock repair is the job of the `trace-convert` crate.
//!
//! # Features
//!
//! All are on by default. CLOG2 needs none.
//!
//! | feature | adds | without it |
//! |---|---|---|
//! | `otf2`, `slog2`, `rlog`, `dlog`, `clog`, `mpip`, `chrome`, `paraver`; or `all-formats` | that format's module, and [`irlog`] with `rlog` | such a file is taken for no trace |
//! | `mmap` | mapped input and scratch files; the `log` module | everything is held in memory |
//! | `zstd`, `gzip` | compressed input | such a file is refused |

// What several formats share is unused in a build that has none of them.
#![cfg_attr(not(feature = "all-formats"), allow(dead_code, unused_imports))]

pub mod calls;
pub mod cargo;
#[cfg(feature = "chrome")]
pub mod chrome;
#[cfg(feature = "clog")]
pub mod clog;
pub mod clog2;
#[cfg(feature = "dlog")]
pub mod dlog;
#[cfg(feature = "rlog")]
pub mod irlog;
pub mod limits;
#[cfg(feature = "mmap")]
pub mod log;
pub mod mpi;
#[cfg(feature = "mpip")]
pub mod mpip;
#[cfg(feature = "otf2")]
pub mod otf2;
#[cfg(feature = "paraver")]
pub mod paraver;
#[cfg(feature = "rlog")]
pub mod rlog;
#[cfg(feature = "slog2")]
pub mod slog2;
pub mod timeline;

mod bytes;
mod category;
mod color;
mod communicator;
mod counter;
mod datatype;
mod error;
mod event;
#[cfg(feature = "chrome")]
mod json;
mod knowledge;
mod legacy;
#[cfg(feature = "mmap")]
mod map;
mod sample;
mod site;
mod stand_in;
mod summary;
mod time;
mod trace;
mod warning;

pub use bytes::ByteOrder;
pub use category::{Category, CategoryId, Purpose, Shape};
pub use color::Color;
pub use communicator::{CommId, Communicator};
pub use counter::{Counter, CounterId, Reading};
pub use datatype::{BasicType, Datatype, Elements, Operator, Signature};
pub use error::{Error, ErrorKind, Result};
pub use event::{
    Collective, CommChange, Direction, Event, EventKind, Half, Link, Mark, Native, Pairing,
    Partner, Place, Polling, Relation, Request, RequestId, Size,
};
pub use knowledge::Fact;
pub use sample::{Helper, Process, Sight, StackId, StackSample, Stacks, ThreadState, Usage};
pub use site::{Frame, Module, Site, SiteId};
pub use stand_in::StandIn;
pub use summary::{Measure, Summary, Sums};
pub use time::Time;
pub use trace::{Ending, Excerpt, Format, Input, OpenOptions, Rank, RankEvents, TimeOrder, Trace};
pub use warning::{Warning, Warnings};
