//! OTF2, the format of Score-P, EZTrace, Vampir and Scalasca.
//!
//! An archive is an anchor `NAME.otf2`, the definitions `NAME.def`, and a folder `NAME` with the
//! events and the local definitions of each location. A location is a thread, an accelerator's
//! stream or a source of metrics. This module reads and writes those files one by one, and
//! [`Trace::open`](crate::Trace::open) takes a whole archive.
//!
//! ```
//! use std::io::Cursor;
//! use trace_format::ByteOrder;
//! use trace_format::otf2::{Body, Reader, Record, Writer};
//!
//! let record = Record::new(1000, Body::MpiSend { receiver: 1, comm: 0, tag: 7, bytes: 8 });
//! let mut writer = Writer::new(Cursor::new(Vec::new()), ByteOrder::NATIVE, 1 << 20)?;
//! writer.write(&record)?;
//! let bytes = writer.finish()?.into_inner();
//! assert_eq!(Reader::new(&bytes)?.records().next().transpose()?, Some(record));
//! # Ok::<(), trace_format::Error>(())
//! ```

mod anchor;
mod chunk;
mod compound;
mod definition;
mod event;
mod files;
mod import;
pub mod note;
mod read;
mod table;
mod usual;
mod value;
mod wire;
mod write;

pub use anchor::Anchor;
pub use chunk::CHUNK_SIZES;
pub use definition::{Definition, LocalDefinition};
pub use event::{Body, Record};
pub use files::archive_files;
pub use read::{FileKind, Reader, Records};
pub use value::{Field, IdMap, List, MetricValue, Value};
pub use write::Writer;

pub(crate) use import::{Events, Streams, open, sniff};
