//! SLOG2, the format that Jumpshot opens: a tree over time, whose inner nodes hold previews of
//! what lies below them.
//!
//! ```
//! use trace_format::slog2::{Reader, Record, Shape};
//!
//! # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/mpe/stencil/mpe.slog2");
//! let bytes = std::fs::read(path)?;
//! let mut arrows = 0;
//! for record in Reader::new(&bytes)?.records() {
//!     if let Record::Drawable(drawable) = record? {
//!         arrows += u32::from(drawable.shape == Shape::Arrow);
//!     }
//! }
//! assert_eq!(arrows, 320);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod definitions;
mod header;
mod import;
mod node;
mod places;
mod read;
mod record;
mod summary;
mod wire;
mod write;

pub use definitions::{Category, LineMap};
pub use header::Header;
pub use read::{Reader, Records};
pub use record::{Drawable, Node, Pointer, Preview, Record, Shape, Span, Vertex, Weight};
pub use write::Writer;

pub(crate) use header::sniff;
pub(crate) use import::import;
