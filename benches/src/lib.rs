//! Seeded MPI runs, simulated and logged as MPE would log them, for benchmarks and tests.

mod clock;
mod log;
mod mixture;
mod pattern;
mod run;
mod workload;

pub use clock::{Clock, Skew};
pub use log::{Log, state};
pub use pattern::Pattern;
pub use workload::{Faults, Hosts, Workload};
