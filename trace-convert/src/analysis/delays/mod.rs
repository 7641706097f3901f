//! Delay costs and the critical path, after Böhme and others (ICPP 2010 and IPDPS 2012).
//!
//! A [`cursor`] goes through one thread's events, and gives its time to [`paths`]. The [`forward`]
//! pass takes the waits in time order. For each it compares what the two threads did since they
//! last synchronised, which gives the delays, and writes those to scratch. The [`backward`] pass
//! takes the waits from last to first, and hands each one's cost to its delays and to the earlier
//! waits that led to it. It also walks the critical path, whose profile is the job of
//! [`critical_path`].

mod backward;
mod critical_path;
mod cursor;
mod forward;
mod paths;
mod servers;
mod totals;

pub use backward::{Cost, Costs, Segment, backward};
pub use critical_path::{Seconds, profile_critical_path};
pub use forward::{Intervals, TracedWait, forward};
pub use paths::{Activity, CallId, PathId, Paths};
pub use totals::{Total, Totals};
