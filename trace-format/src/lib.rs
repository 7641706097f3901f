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
//! | records | one file's records, borrowed from its bytes | [`clog2`], [`otf2`], [`slog2`], [`irlog`], [`rlog`], [`dlog`], [`clog`], [`mpip`] |
//! | events | what happened on each world rank, in any format | [`Trace`], [`Event`] |
//! | timeline | starts paired with ends, and sends with receives | [`timeline`] |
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
//! All are on by default.
//!
//! | feature | adds | without it |
//! |---|---|---|
//! | `mmap` | mapped input and scratch files; the `log` module | everything is held in memory |
//! | `zstd`, `gzip` | compressed input | such a file is refused |

pub mod cargo;
pub mod clog;
pub mod clog2;
pub mod dlog;
pub mod irlog;
pub mod limits;
#[cfg(feature = "mmap")]
pub mod log;
pub mod mpi;
pub mod mpip;
pub mod otf2;
pub mod rlog;
pub mod slog2;
#[doc(hidden)]
pub mod sorting;
pub mod timeline;

mod bytes;
mod category;
mod color;
mod communicator;
mod counter;
mod error;
mod event;
mod knowledge;
mod legacy;
#[cfg(feature = "mmap")]
mod map;
mod site;
mod time;
mod trace;
mod warning;

pub use bytes::ByteOrder;
pub use category::{Category, CategoryId, Role, Shape};
pub use color::Color;
pub use communicator::{CommId, Communicator};
pub use counter::{Counter, CounterId, Reading};
pub use error::{Error, ErrorKind, Result};
pub use event::{
    Collective, CommChange, Direction, Event, EventKind, Half, Mark, Other, Pairing, Partner,
    Place, Polling, Relation, Request, RequestId, Size,
};
pub use knowledge::Fact;
pub use site::{Frame, Module, Site, SiteId};
pub use time::Time;
pub use trace::{Ending, Format, Input, OpenOptions, Rank, RankEvents, TimeOrder, Trace};
pub use warning::{Warning, Warnings};
