//! DLOG, the short-lived log of early MPICH2.
//!
//! Its records are documented, but **how a file frames them is inferred**: no real file is known.
//! The reader takes both byte orders and both generations of records. The writer gives the later.
//!
//! ```
//! use trace_format::dlog::{Body, Reader, Record, Writer};
//! use trace_format::{ByteOrder, Time};
//!
//! let body = Body::Point { event: 7, data: 0 };
//! let record = Record { time: Time::from_seconds(0.5), rank: 0, body };
//! let mut writer = Writer::new(Vec::new(), ByteOrder::NATIVE);
//! writer.write(&record)?;
//! let bytes = writer.finish()?;
//! assert_eq!(Reader::new(&bytes)?.records().next().transpose()?, Some(record));
//! # Ok::<(), trace_format::Error>(())
//! ```

mod import;
mod read;
mod record;
mod write;

pub use read::{Reader, Records};
pub use record::{Body, Record};
pub use write::Writer;

pub(crate) use import::{import, sniff};
