//! Matching the messages and collective calls of all ranks, and showing them to an [`Observer`].
//!
//! There are two ways through a trace. Neither consults a clock, so few messages are ever in
//! flight, however wrong the clocks are.
//!
//! - A [`sweep()`] reads groups of ranks side by side. It serves whatever needs only the pairs.
//! - A [`replay`] goes through the events on one thread, in an order in which they could have
//!   happened. It finds cycles, and lets the controlled logical clock move an event before the next.
//!
//! An [`Inventory`] says where records are missing, so that pairs may be wrong. The first sweep
//! presumes that none are, and what it leaves unmatched shows where to count.

mod caller;
pub mod collectives;
mod instance;
mod inventory;
mod observer;
mod schedule;
mod series;
mod stall;
mod sweep;

pub use instance::Instance;
pub use inventory::{Doubts, Inventory};
pub use observer::{Message, Observer};
pub use schedule::replay;
pub use series::{Series, SeriesKey, Trust};
pub use sweep::sweep;
