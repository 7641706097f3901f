//! RLOG, the log of MPICH 2 and 3: an `.irlog` file for each rank, or an `.rlog` merged from those.
//!
//! The readers take both byte orders and every layout since 2002. The writers give the last layout.
//!
//! ```
//! use trace_format::rlog::{Reader, Record};
//!
//! # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/rlog/fanin3/fanin3.rlog");
//! let bytes = std::fs::read(path)?;
//! let mut backward = 0;
//! for record in Reader::new(&bytes)? {
//!     if let Record::Arrow(arrow) = record? {
//!         backward += u32::from(arrow.received < arrow.sent);
//!     }
//! }
//! assert_eq!(backward, 120);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub(crate) mod catalog;
pub(crate) mod files;
pub(crate) mod frames;
pub(crate) mod halves;
mod import;
mod irlog;
mod read;
mod record;
mod write;

pub use irlog::{IrlogReader, IrlogRecord, IrlogWriter};
pub use read::{Levels, Reader, Record};
pub use record::{Arrow, Description, HalfArrow, Interval};
pub use write::Writer;

pub(crate) use import::{import_irlog, import_rlog, sniff_irlog, sniff_rlog};
