//! Keeping more values than memory should hold, in unnamed scratch files.

mod sorter;
mod tape;

pub use sorter::{Keyed, Sorted, Sorter};
pub use tape::Tape;
