//! Repairs the clocks of MPI traces, explains where their time went, and converts them.
//!
//! A [`Run`] is a trace that has been opened and repaired once. A [`Selection`] of its ranks and
//! its time is cheap to make, and gives events, timeline items, a report or an export.
//!
//! ```
//! use trace_convert::{Run, trace_format::timeline::Item};
//!
//! # let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/mpe/skew");
//! let run = Run::open([folder])?;
//! let mut quickest = f64::MAX;
//! run.whole().items(|item| {
//!     if let Item::Message(message) = item {
//!         quickest = quickest.min(message.receive.time - message.send.time);
//!     }
//!     Ok(())
//! })?;
//! assert!(quickest >= 0.0, "after repair, no message arrives before it is sent");
//! # Ok::<(), trace_convert::Error>(())
//! ```
//!
//! The library prints nothing, handles no signal and keeps no global state. [`Options`] sets its
//! threads and its scratch folder, and a callback that sees its progress and can cancel it. The
//! default feature `cli` builds the program, which a user of the library can turn off.
//!
//! Without it, the library reads CLOG2, and writes CLOG2 and CSV. The features `otf2`, `slog2`, `rlog`,
//! `dlog`, `clog`, `mpip`, `chrome`, `paraver`, `perfetto` and `parquet` each add a format, and
//! `all-formats` adds them all.

// What several formats share is unused in a build that has none of them.
#![cfg_attr(not(feature = "all-formats"), allow(dead_code, unused_imports))]

pub mod analysis;
pub mod clock;
pub mod export;
pub mod render;
pub mod reruns;
pub mod text;

mod context;
mod error;
mod rank_index;
mod rank_set;
mod relay;
mod replay;
mod run;
mod scratch;
mod selection;
mod symbols;

pub use context::{Progress, Stage};
pub use error::{Error, ErrorKind, Result};
pub use rank_set::RankSet;
pub use run::{Options, Run};
pub use selection::{Cut, Filter, Selection};
pub use trace_format;
