//! The calls by which a program marks its own phases: regions by name, and MPE's logging calls.
//!
//! They go into the rank's log once `MPI_Init` has started that. A process that marks something
//! sooner, or has no MPI, gets a log of its own.

mod mpe;
mod mpe_fortran;
mod regions;
mod standalone;

use crate::recorder::Recorder;
use crate::recording::Recording;
use crate::thread::unless_bypassed;

pub use regions::end_regions;
pub use standalone::discard as leave_own_log;

/// The log that marks go into, if there is one yet.
pub fn started_recording() -> Option<&'static Recording> {
    match Recorder::current() {
        Some(recorder) => Some(&recorder.recording),
        None => standalone::started().filter(|_| !Recorder::was_attempted()),
    }
}

/// Carries the descriptions and the open regions from before `MPI_Init` over to the rank's log.
pub fn carry_over(recording: &'static Recording) {
    mpe::describe_again(&recording.log);
    regions::begin_again(recording);
}

/// Logs a mark, in a log that is started if need be. Where nothing is recorded, it does nothing.
fn mark(work: impl FnOnce(&'static Recording)) {
    unless_bypassed(|| {
        let start = || (!Recorder::was_attempted()).then(|| standalone::start(end_regions))?;
        started_recording().or_else(start).map(work)
    });
}
