//! A table as an Arrow C stream.
//!
//! The consumer pulls batches from any thread, with the GIL or without it. On a thread of Python's,
//! each wait releases the GIL and looks for Ctrl-C. Any other thread must not ask for the GIL, since
//! its holder may be waiting for that very thread.
#![allow(unsafe_code, reason = "PyO3 has no safe form of the calls that work without the GIL")]

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use arrow_array::ffi::FFI_ArrowSchema;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};
use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use trace_convert::Error;
use trace_convert::export::table::{self, Rows};
use trace_convert::trace_format::Warnings;

use crate::arrow::{self, Converter};
use crate::errors::{self, Failure};
use crate::faults::lost_pages;
use crate::run::Run;
use crate::worker::Worker;

/// Some rows of a run. Each stream of them starts from the first.
#[pyclass(frozen, module = "trace_convert._native")]
#[derive(Clone)]
pub struct Table {
    run: Run,
    rows: Rows,
    has_waits: bool,
    has_halves: bool,
    schema: SchemaRef,
}

impl Table {
    pub fn new(run: &Run, rows: Rows, has_waits: bool, has_halves: bool) -> Result<Self, Failure> {
        let table = table::Table::new(&run.selection(None)?, rows, has_waits, has_halves)?;
        let schema = arrow::schema(&table.fields());
        Ok(Self { run: run.clone(), rows, has_waits, has_halves, schema })
    }

    fn start(&self) -> PyResult<Worker<Next>> {
        let Self { run, rows, has_waits, has_halves, .. } = self.clone();
        Worker::start(move |cancel, results| {
            run.read(|| {
                let (selection, lost) = (run.selection(Some(cancel))?, lost_pages());
                let table = table::Table::new(&selection, rows, has_waits, has_halves)?;
                let mut converter = Converter::new(&table.fields());
                let warnings = table.stream(&mut |batch| {
                    let batch = converter.convert(batch).map_err(std::io::Error::other)?;
                    let is_sent =
                        lost_pages() == lost && results.send(Ok(Next::Batch(batch))).is_ok();
                    if is_sent { Ok(()) } else { Err(Error::cancelled()) }
                })?;
                Ok(Next::End(warnings))
            })
        })
    }
}

#[pymethods]
impl Table {
    fn columns(&self) -> Vec<String> {
        self.schema.fields().iter().map(|field| field.name().clone()).collect()
    }

    fn schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let schema = FFI_ArrowSchema::try_from(&*self.schema)
            .map_err(|error| PyRuntimeError::new_err(error.to_string()))?;
        PyCapsule::new_with_value(py, schema, c"arrow_schema")
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let reader = Reader { table: self.clone(), worker: None, has_ended: false };
        let stream = FFI_ArrowArrayStream::new(Box::new(reader));
        PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
    }
}

enum Next {
    Batch(RecordBatch),
    End(Warnings),
}

struct Reader {
    table: Table,
    /// It starts with the first batch, since consumers also open a stream just for its schema.
    worker: Option<Worker<Next>>,
    has_ended: bool,
}

impl Reader {
    /// `py` is there if this is a thread of Python's.
    fn next_batch(&mut self, py: Option<Python<'_>>) -> PyResult<Option<RecordBatch>> {
        let worker = match &mut self.worker {
            Some(worker) => worker,
            none => none.insert(self.table.start()?),
        };
        match py.map_or_else(|| worker.next_blocking(), |py| worker.next(py))? {
            Next::Batch(batch) => return Ok(Some(batch)),
            Next::End(warnings) => match py {
                Some(py) => errors::warn(py, &warnings)?,
                None => warn_later(warnings),
            },
        }
        self.has_ended = true;
        Ok(None)
    }
}

impl Iterator for Reader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_ended {
            return None;
        }
        // SAFETY: this may be called on any thread, without the GIL.
        let is_pythons = unsafe { !ffi::PyGILState_GetThisThreadState().is_null() };
        let in_python = |py: Python<'_>| self.next_batch(Some(py)).map_err(|it| describe(py, &it));
        let next = match is_pythons.then(|| Python::try_attach(in_python)).flatten() {
            Some(next) => next,
            None => self.next_batch(None).map_err(|error| error.to_string()),
        };
        // The message becomes a C string.
        next.map_err(|text| ArrowError::ExternalError(text.replace('\0', " ").into())).transpose()
    }
}

impl RecordBatchReader for Reader {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.table.schema)
    }
}

/// A stream can only fail with a text, of which the consumer makes an error of its own. So Ctrl-C
/// is also set to strike again, or a loop that catches errors would go on.
fn describe(py: Python<'_>, error: &PyErr) -> String {
    let text = error.to_string();
    if error.is_instance_of::<PyKeyboardInterrupt>(py) {
        // SAFETY: it only sets a flag.
        unsafe { ffi::PyErr_SetInterrupt() };
    }
    text
}

/// Has the main thread issue `warnings` when it next runs Python.
fn warn_later(warnings: Warnings) {
    extern "C" fn issue(warnings: *mut c_void) -> c_int {
        // SAFETY: this is the box from below, and Python makes each pending call once.
        let warnings = unsafe { Box::from_raw(warnings.cast::<Warnings>()) };
        let raised = |py: Python<'_>| errors::warn(py, &warnings).map_err(|it| it.restore(py));
        if Python::try_attach(raised) == Some(Err(())) { -1 } else { 0 }
    }
    if !warnings.is_empty() {
        // SAFETY: this may be called on any thread, without the GIL.
        unsafe { ffi::Py_AddPendingCall(Some(issue), Box::into_raw(Box::new(warnings)).cast()) };
    }
}
