//! Work on a thread of its own, which is waited for without the GIL and which Ctrl-C cancels.

use std::ops::ControlFlow;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use trace_convert::Progress;

use crate::errors::Failure;
use crate::faults::THREAD_NAME;

/// How often a thread that waits looks for signals.
const POLL: Duration = Duration::from_millis(50);
/// The results that may wait for their consumer.
const BACKLOG: usize = 2;

/// Says whether anyone still wants the result.
#[derive(Clone, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// A callback for the library's progress, which then stops it.
    pub fn callback(&self) -> impl Fn(Progress) -> ControlFlow<()> + Send + Sync + use<> {
        let cancel = self.clone();
        move |_| if cancel.is_set() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

pub type Results<T> = SyncSender<Result<T, Failure>>;

/// Dropping it cancels the work.
pub struct Worker<T> {
    results: Mutex<Receiver<Result<T, Failure>>>,
    cancel: Cancel,
}

impl<T: Send + 'static> Worker<T> {
    /// Starts `work`, which may send results before it returns its last.
    pub fn start(
        work: impl FnOnce(&Cancel, &Results<T>) -> Result<T, Failure> + Send + 'static,
    ) -> PyResult<Self> {
        let ((sender, results), cancel) = (mpsc::sync_channel(BACKLOG), Cancel::default());
        let worker = Self { results: Mutex::new(results), cancel: cancel.clone() };
        thread::Builder::new().name(THREAD_NAME.to_owned()).spawn(move || {
            let last = panic::catch_unwind(AssertUnwindSafe(|| work(&cancel, &sender)));
            // Nobody may be listening any more.
            let _ = sender.send(last.unwrap_or_else(|panic| Err(bug(&*panic))));
        })?;
        Ok(worker)
    }

    /// The next result, for a thread that Python does not know.
    pub fn next_blocking(&self) -> PyResult<T> {
        loop {
            if let Some(result) = self.next_within(POLL) {
                return result;
            }
        }
    }

    /// The next result, or what a signal's handler raises meanwhile.
    pub fn next(&self, py: Python<'_>) -> PyResult<T> {
        loop {
            py.check_signals()?;
            if let Some(result) = py.detach(|| self.next_within(POLL)) {
                return result;
            }
        }
    }

    fn next_within(&self, time: Duration) -> Option<PyResult<T>> {
        match self.results.lock().unwrap_or_else(PoisonError::into_inner).recv_timeout(time) {
            Ok(result) => Some(result.map_err(PyErr::from)),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => {
                Some(Err(PyRuntimeError::new_err("the work has already ended")))
            }
        }
    }
}

impl<T> Drop for Worker<T> {
    fn drop(&mut self) {
        self.cancel.0.store(true, Ordering::Relaxed);
    }
}

/// The one result of `work`. After Ctrl-C, the work ends unwatched at its next check.
pub fn wait_for<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(&Cancel) -> Result<T, Failure> + Send + 'static,
) -> PyResult<T> {
    Worker::start(|cancel, _| work(cancel))?.next(py)
}

/// Like [`wait_for`], but Ctrl-C waits until the work has removed its unfinished output, or until
/// it is pressed again.
pub fn wait_for_output<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(&Cancel) -> Result<T, Failure> + Send + 'static,
) -> PyResult<T> {
    let worker = Worker::start(|cancel, _| work(cancel))?;
    worker.next(py).inspect_err(|_| {
        worker.cancel.0.store(true, Ordering::Relaxed);
        drop(worker.next(py));
    })
}

fn bug(panic: &(dyn std::any::Any + Send)) -> Failure {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
    Failure(PyRuntimeError::new_err(format!("trace-convert failed, which is a bug: {text}")))
}
