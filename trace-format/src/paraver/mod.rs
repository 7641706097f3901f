//! The text that Extrae writes for Paraver: a `.prv` file with all ranks, and beside it a `.pcf`
//! with labels and a `.row` with the names of hosts.
//!
//! ```
//! use trace_format::paraver::{Reader, Record};
//!
//! let text = b"#Paraver (01/02/2024 at 10:00):900_ns:1(2):1:2(1:1,1:1)\n2:1:1:2:1:40:50000002:8\n";
//! let reader = Reader::new(text)?;
//! assert_eq!(reader.header().applications[0].len(), 2);
//! let Some(Ok(Record::Events { object, time, events })) = reader.records().next() else { panic!() };
//! assert_eq!((object.task, time, events), (2, 40, vec![(50_000_002, 8)]));
//! # Ok::<(), trace_format::Error>(())
//! ```

mod collectives;
mod files;
mod import;
mod labels;
mod read;
mod record;
mod threads;

pub use read::{Reader, Records};
pub use record::{Endpoint, Header, Object, Record, Task};

pub(crate) use files::{companions, sniff};
pub(crate) use import::import;
