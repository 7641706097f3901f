//! Who made a call: the program or MPI itself, and by which path.

mod caller;
mod paths;
mod python;
mod role;
mod unwind;

pub use caller::{Callers, Origin};
pub use paths::{MOST_DEPTH, Paths};
pub use unwind::Frame;
