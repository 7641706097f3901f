//! Who made a call: the program or MPI itself, and by which path.

mod caller;
mod extent;
mod paths;
mod python;
mod role;
mod trails;
mod unwind;

pub use caller::{CALLERS, Caller, Origin};
pub use extent::Extent;
pub use paths::{MOST_DEPTH, Paths};
pub use python::{PythonThread, is_hidden_python};
pub use unwind::{Frame, Rule};
