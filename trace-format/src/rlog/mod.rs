//! RLOG, the log of MPICH 2 and 3, merged from the [`irlog`](crate::irlog) file of each rank.
//!
//! The reader takes both byte orders and every layout since 2002. The writer gives the last layout.
//!
//! ```
//! use trace_format::rlog::{Reader, Record};
//!
//! # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/rlog/fanin3/fanin3.rlog");
//! let bytes = std::fs::read(path)?;
//! let mut backward = 0;
//! for record in Reader::new(&bytes)?.records() {
//!     if let Record::Arrow(arrow) = record? {
//!         backward += u32::from(arrow.received < arrow.sent);
//!     }
//! }
//! assert_eq!(backward, 120);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod import;
mod read;
mod record;
mod write;

pub use read::{Reader, Records};
pub use record::{Arrow, Description, HalfArrow, Interval, Levels, Record};
pub use write::Writer;

pub(crate) use import::{describe, import, import_interval, sniff};
