//! The module `trace_convert._native`, on which the Python package is built.
//!
//! The library's work is done on threads that never touch Python, so that the caller's thread is
//! free to release the GIL and to look for Ctrl-C. Defaults, documentation and anything that is
//! easier in Python are in the package.

mod arrow;
mod errors;
mod faults;
mod files;
mod run;
mod stream;
mod worker;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::run::{Run, SavedClocks};
    #[pymodule_export]
    use crate::stream::Table;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
