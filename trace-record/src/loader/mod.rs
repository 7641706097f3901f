//! What the recorder asks of the dynamic loader.
//!
//! The recorder is not linked to MPI. So a shell or `mpiexec` that inherits `LD_PRELOAD` loads no
//! MPI, and a program may load its MPI late and privately, as Python does.
//!
//! The loader has a lock of its own, under which it runs the program's constructors. Nothing here
//! may be called while a lock of the recorder is held.

mod binding;
mod object;
mod symbol;

pub use binding::{mend_bindings, private_target};
pub use object::{Object, build_id, close};
pub use symbol::{Symbol, find_hidden, find_variable, function_around, is_intercepted_earlier};

pub fn page_size() -> usize {
    // SAFETY: the call takes no pointer, and only reads what the kernel gave the process.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}
