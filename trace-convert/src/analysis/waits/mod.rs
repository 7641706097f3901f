//! Finding wait states, as Scalasca defines them and beyond.
//!
//! The [`detector`] watches a replay and follows each thread's [`calls`]. From what the replay
//! matches, [`messages`], [`collectives`], [`epochs`], [`locks`] and [`finalize`] propose [`Candidate`]s: stretches of a
//! call in which a partner was not ready. A call may get several, and some only long after it has
//! ended, so they are sorted by their call. Then [`choice`] keeps those that count.

mod calls;
mod candidate;
mod choice;
mod collectives;
mod detector;
mod epochs;
mod finalize;
mod instances;
mod locks;
mod messages;
mod pattern;

pub use calls::{Location, Locations};
pub use candidate::Candidate;
pub use choice::choose;
pub use detector::{Detected, detect};
pub use pattern::Pattern;
