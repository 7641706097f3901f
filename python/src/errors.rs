//! The library's errors and warnings as Python's.

use std::io;

use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;
use trace_convert::trace_format::{self, Warnings};
use trace_convert::{Error, ErrorKind};

pyo3::import_exception!(trace_convert._problems, TraceError);

/// Why some work failed. It is made without the GIL.
pub struct Failure(pub PyErr);

impl Failure {
    pub fn cut_short() -> Self {
        Self(TraceError::new_err(
            "an input was cut short while its run was open, or its disk failed; open it again",
        ))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let message = in_python_terms(&error.to_string());
        Self(match error.kind() {
            ErrorKind::Io(kind) => io::Error::new(kind, message).into(),
            ErrorKind::Scratch => PyOSError::new_err(message),
            ErrorKind::InvalidOption => PyValueError::new_err(message),
            ErrorKind::Trace(trace_format::ErrorKind::CannotMap) => {
                PyOSError::new_err(message + "; mmap=False reads the files into memory instead")
            }
            _ => TraceError::new_err(message),
        })
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self(error.into())
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        failure.0
    }
}

/// Issues each warning, which raises it if the user's filters say so.
pub fn warn(py: Python<'_>, warnings: &Warnings) -> PyResult<()> {
    for warning in warnings {
        let text = in_python_terms(&trace_convert::text::printable(&warning.to_string()));
        let details = (text, warning.code(), warning.count(), warning.is_damage());
        py.import("trace_convert._problems")?.call_method1("warn", details)?;
    }
    Ok(())
}

/// The library's messages name the program's options, which are arguments here.
fn in_python_terms(message: &str) -> String {
    let names = [
        ("--ranks", "`ranks`"),
        ("--from", "`start`"),
        ("--until", "`end`"),
        ("--temp-dir", "`temp_dir`"),
    ];
    names.iter().fold(message.to_owned(), |text, (option, name)| text.replace(option, name))
}
