//! CLOG2, the format that MPE logs: one file for each rank, or one merged from those.
//!
//! ```
//! use trace_format::clog2::{Body, Reader};
//!
//! # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/mpe/stencil/mpe.clog2");
//! let bytes = std::fs::read(path)?;
//! let mut halves = 0;
//! for record in Reader::new(&bytes)?.records() {
//!     if let Body::Message(_) = record?.body {
//!         halves += 1;
//!     }
//! }
//! assert_eq!(halves, 640);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod communicators;
pub(crate) mod counts;
mod declarations;
mod definitions;
mod event_writer;
mod events;
mod import;
mod index;
pub(crate) mod known;
pub(crate) mod note;
pub(crate) mod packed;
pub(crate) mod padding;
pub(crate) mod preamble;
pub(crate) mod raw;
mod read;
pub(crate) mod record;
pub(crate) mod samples;
mod shared;
pub(crate) mod sites;
mod skipped;
mod stepwise;
mod streams;
mod survey;
mod unlogged;
pub(crate) mod write;

pub use event_writer::EventWriter;
pub use preamble::Preamble;
pub use raw::NativeRecord;
pub use read::{Reader, Records};
pub use record::{
    Body, Collective, Comm, CommKind, Constant, EventDef, GlobalId, Message, Record, Source,
    StateDef, TableEntry, TableKind,
};
pub use shared::Shared;
pub use write::Writer;

pub(crate) use events::Events;
pub(crate) use import::{open, sniff};
pub(crate) use stepwise::Stepwise;
pub(crate) use streams::Streams;
pub(crate) use unlogged::{Amended, amend, realign};
