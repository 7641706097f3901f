//! The `<rank>.trace` text that DwarfCode's fork of mpiP writes: six lines for each MPI call.
//!
//! ```
//! use trace_format::mpip::Reader;
//!
//! # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/mpip/dwarfcode/1.trace");
//! let bytes = std::fs::read(path)?;
//! let mut calls = Reader::new(&bytes)?.records().flatten();
//! let call = calls.find(|call| call.function() == "MPI_Send").unwrap();
//! let dest = call.arguments().find(|argument| argument.name == "dest").unwrap();
//! assert_eq!((call.rank(), dest.value), (1, 2));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod communicators;
mod handles;
mod import;
mod messages;
mod operation;
mod read;
mod record;

pub use read::{Reader, Records};
pub use record::{Argument, Call};

pub(crate) use import::{import, sniff};
