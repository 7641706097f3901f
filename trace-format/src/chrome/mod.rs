//! Chrome's trace JSON: what PyTorch's profiler writes for each rank, what `trace-convert` writes
//! for Perfetto, and what many other tools write.
//!
//! ```
//! use trace_format::chrome::{Reader, Record};
//!
//! let bytes = br#"{"traceEvents": [{"ph": "X", "name": "step", "ts": 1.5, "dur": 20}]}"#;
//! let Some(Ok(Record::Event(event))) = Reader::new(bytes)?.records().next() else { panic!() };
//! assert_eq!(event.name().text(), "step");
//! assert_eq!(event.time().nanoseconds(), Some(1500));
//! # Ok::<(), trace_format::Error>(())
//! ```

// read (mend) -> scan -> index -> open (naming, pytorch) -> events
//            `-> export, for this project's own files

mod events;
mod export;
mod index;
mod mend;
mod naming;
mod open;
mod pytorch;
mod read;
mod record;
mod scan;

pub use crate::json::Json;
pub use read::{Reader, Records};
pub use record::{Event, Record};

pub(crate) use events::{Events, Streams};
pub(crate) use export::{import as import_export, is_export};
pub(crate) use open::{open, sniff, sniff_pytorch};
