//! What the recorder asks of the dynamic loader.
//!
//! The recorder is not linked to MPI. So a shell or `mpiexec` that inherits `LD_PRELOAD` loads no
//! MPI, and a program may load its MPI late and privately, as Python does.
//!
//! The loader has a lock of its own, under which it runs the program's constructors. Nothing here
//! may be called while a lock of the recorder is held.

mod object;
mod symbol;
mod weak;

pub use object::{Object, close};
pub use symbol::{Symbol, find_variable, function_around, is_intercepted_earlier};
pub use weak::hide_missing_functions;
