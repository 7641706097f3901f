//! IRLOG, the log that each rank of MPICH 2 and 3 writes. Merged, such files become [`rlog`], whose
//! records they share.
//!
//! The reader takes both byte orders and every layout since 2002. The writer gives the last layout.
//!
//! ```
//! use trace_format::irlog::{Reader, Record};
//!
//! # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/rlog/legacyB/log0.irlog");
//! let bytes = std::fs::read(path)?;
//! for record in Reader::new(&bytes)?.records() {
//!     if let Record::Interval(interval) = record? {
//!         assert_eq!(interval.rank, 0);
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`rlog`]: crate::rlog

mod import;
mod read;
mod record;
mod write;

pub use read::{Reader, Records};
pub use record::Record;
pub use write::Writer;

pub(crate) use import::{import, sniff};
