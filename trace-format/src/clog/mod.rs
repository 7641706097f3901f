//! Legacy CLOG, the merged log of MPICH 1, in blocks of 65,536 or 1,024 bytes. It is only read.
//!
//! ```no_run
//! use trace_format::clog::{Body, Reader};
//!
//! let bytes = std::fs::read("cpi.clog")?;
//! for record in Reader::new(&bytes)?.records() {
//!     if let Body::StateDef { name, .. } = record?.body {
//!         println!("{}", String::from_utf8_lossy(name));
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod import;
mod read;
mod record;

pub use read::{Reader, Records};
pub use record::{Body, Record};

pub(crate) use import::{import, sniff};
