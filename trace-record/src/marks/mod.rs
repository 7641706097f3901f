//! The calls by which a program marks its own phases: regions by name, and MPE's logging calls.
//!
//! They go into the rank's log once `MPI_Init` has started that. A process that marks something
//! sooner, or has no MPI, gets a log of its own.

mod mpe;
mod mpe_fortran;
mod regions;
mod standalone;

use crate::bypass;
use crate::recording::Recording;
use crate::session::Session;

pub use regions::end_regions;

/// The log that marks go into, if there is one yet.
pub fn started_recording() -> Option<&'static Recording> {
    match Session::current() {
        Some(session) => Some(&session.recording),
        None => standalone::started().filter(|_| !Session::was_attempted()),
    }
}

/// Runs `start_session`, and carries over to its log the descriptions and the open regions that
/// came before. The rest of the process's own log is thrown away.
pub fn move_to_mpi(start_session: impl FnOnce()) {
    standalone::discard();
    start_session();
    if let Some(session) = Session::current() {
        mpe::describe_again(&session.recording.log);
        regions::begin_again(&session.recording);
    }
}

/// Logs a mark, in a log that is started if need be. Where nothing is recorded, it does nothing.
fn mark(work: impl FnOnce(&'static Recording)) {
    bypass::unless_on(|| {
        let start = || (!Session::was_attempted()).then(|| standalone::start(end_regions))?;
        started_recording().or_else(start).map(work)
    });
}
