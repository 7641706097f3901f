//! Replaying a trace: going through all ranks' events in an order in which they could have
//! happened, and matching their messages and collective calls on the way.
//!
//! A rank runs until it needs a send or a collective call that another rank has not reached. No
//! clock is consulted, so few messages are ever in flight, however wrong the clocks are. Clock
//! repair and the wait analysis are both [`Observer`]s of this one replay.
//!
//! An [`Inventory`] comes first. It counts what each rank logged, which shows where records are
//! missing and pairs may therefore be wrong.

mod collectives;
mod inventory;
mod observer;
mod schedule;
mod segments;
mod series;
mod stall;

pub use collectives::Instance;
pub use inventory::Inventory;
pub use observer::{Message, Observer};
pub use schedule::replay;
pub use segments::{Segments, Tracker};
pub use series::{Series, Trust};
