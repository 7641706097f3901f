//! Delay costs and the critical path, after Böhme and others (ICPP 2010 and IPDPS 2012).
//!
//! A [`cursor`] follows one thread's [`itinerary`], and gives its time to [`paths`]. The [`forward`]
//! pass takes the waits in time order. For each it compares the [`intervals`] of the two threads since
//! they last synchronised, which gives the delays, and writes those to scratch. The [`backward`] pass
//! takes the waits from last to first, and hands each one's cost to its delays and to the earlier
//! waits that led to it. It also walks the critical path, whose profile is the job of
//! [`critical_path`].

mod backward;
mod comparison;
mod critical_path;
mod cursor;
mod forward;
mod intervals;
mod itinerary;
mod paths;
mod servers;
mod totals;
mod versions;

pub use backward::{Cost, Costs, Segment, backward};
pub use comparison::TracedWait;
pub use critical_path::{Seconds, profile_critical_path};
pub use cursor::Cursor;
pub use forward::{Delays, forward};
pub use itinerary::{Itineraries, Itinerary, Position, Turn, Writer};
pub use paths::{Activity, PathId, Paths};
pub use servers::find_servers;
pub use totals::{Total, Totals};
