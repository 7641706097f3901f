//! Finding wait states, as Scalasca defines them and beyond.
//!
//! The [`search`] sweeps the run with a [`detector`] for each group of ranks, which follows the
//! [`spans`] in which each thread may wait. From what the sweep matches, [`messages`], [`collectives`],
//! [`epochs`], [`locks`] and [`finalize`] propose [`Candidate`]s: stretches of a call in which a
//! partner was not ready. A call may get several, and some only long after it has ended, so they are
//! sorted by their call. Then [`choice`] keeps those that count, and [`transfer`] judges what is left
//! of each call. Each [`dependency`] is kept for the replay, and [`latencies`] compares the links.

mod candidate;
mod choice;
mod collectives;
mod dependency;
mod detector;
mod epochs;
mod finalize;
mod instances;
mod latencies;
mod locks;
mod messages;
mod pattern;
mod search;
mod spans;
mod stores;
mod transfer;
mod unpaired;

pub use candidate::Candidate;
pub use choice::choose;
pub use dependency::Dependency;
pub use latencies::SlowLink;
pub use pattern::Pattern;
pub use search::{Detected, detect};
