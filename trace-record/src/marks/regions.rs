//! `trace_record_begin` and `trace_record_end`, for C and Fortran.

use std::cell::RefCell;
use std::mem::{self, ManuallyDrop};
use std::sync::Once;

use trace_format::log::{CallSite, Description, Guard};

use super::mark;
use crate::argument::{Arg, Text, fortran_text};
use crate::lock::lock;
use crate::notices::warn_once_for_job;
use crate::recording::Recording;
use crate::stack::Frame;
use crate::stub::{self, Smuggled, stub};
use crate::thread::Thread;

thread_local! {
    /// The thread's open regions, the innermost last. They must not end when the thread does, since
    /// that may be in a child that shares the log.
    static OPEN: ManuallyDrop<RefCell<Vec<(&'static str, Guard<'static>)>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

/// The most regions that are open on a thread.
const DEEPEST: usize = 1024;

static UNUSED: u8 = 0;
stub!("trace_record_begin", begin_from_c, UNUSED, 0);
stub!("trace_record_begin_", begin_from_fortran, UNUSED, 0);

extern "C" fn begin_from_c(name: Text, address: Smuggled, stack: Smuggled, frame: Smuggled) {
    begin(name.bytes(), stub::caller(address, stack, frame));
}

unsafe extern "C" fn begin_from_fortran(
    name: Arg,
    length: Arg,
    address: Smuggled,
    stack: Smuggled,
    frame: Smuggled,
) {
    // SAFETY: Fortran passes a string's length after the other arguments.
    begin(unsafe { fortran_text(name, length) }, stub::caller(address, stack, frame));
}

#[unsafe(no_mangle)]
extern "C" fn trace_record_end(name: Text) {
    end(name.bytes());
}

#[unsafe(no_mangle)]
unsafe extern "C" fn trace_record_end_(name: Arg, length: Arg) {
    // SAFETY: Fortran passes a string's length after the other arguments.
    end(unsafe { fortran_text(name, length) });
}

fn begin(name: &[u8], caller: Frame) {
    mark(|recording| {
        let site = recording.paths.site(&recording.log, Thread::current(), caller);
        open(recording, &String::from_utf8_lossy(name), site);
    });
}

fn open(recording: &'static Recording, name: &str, site: Option<CallSite>) {
    let mut states = lock(&recording.regions);
    let (name, state) =
        states.get_key_value(name).map(|(&name, &state)| (name, state)).unwrap_or_else(|| {
            let name = &*String::from(name).leak();
            let state = recording.log.describe_state(Description::new(name));
            states.insert(name, state);
            (name, state)
        });
    drop(states);
    if OPEN.with(|open| open.borrow().len()) >= DEEPEST {
        end_runaway(name);
    }
    let guard = recording.log.now().called_from(site).open(state);
    OPEN.with(|open| open.borrow_mut().push((name, guard)));
}

/// Ends the innermost region, so that one which is begun in every step and never ended cannot pile up.
fn end_runaway(name: &str) {
    drop(OPEN.with(|open| open.borrow_mut().pop()));
    static WARNING: Once = Once::new();
    let message = format_args!(
        "the region {name:?} begins inside {DEEPEST} others; one of them lacks its end"
    );
    WARNING.call_once(|| warn_once_for_job(message));
}

fn end(name: &[u8]) {
    mark(|recording| {
        let name = String::from_utf8_lossy(name);
        let region = OPEN.with(|open| {
            let mut open = open.borrow_mut();
            open.iter().rposition(|region| region.0 == name).map(|position| open.remove(position))
        });
        if region.is_none() && !recording.is_finished() {
            static WARNING: Once = Once::new();
            let message = format_args!("the region {name:?} ends on a thread where it is not open");
            WARNING.call_once(|| warn_once_for_job(message));
        }
    });
}

/// Ends the regions that are open on this thread, since the log is about to finish. Those that have
/// piled up stay open, so that a reader warns of them.
pub fn end_regions() {
    let open = OPEN.with(|open| open.take());
    if open.len() >= DEEPEST {
        mem::forget(open)
    } else {
        open.into_iter().rev().for_each(mem::drop)
    }
}

/// Begins this thread's open regions anew, in another log.
pub fn begin_again(recording: &'static Recording) {
    for (name, _) in OPEN.with(|open| open.take()) {
        open(recording, name, None);
    }
}
