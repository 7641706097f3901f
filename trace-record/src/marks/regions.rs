//! `trace_record_begin` and `trace_record_end`, for C and Fortran.

use std::cell::RefCell;
use std::mem::{self, ManuallyDrop};
use std::sync::Once;

use trace_format::log::{CallSite, Description, Guard};

use super::mark;
use crate::argument::Arg;
use crate::lock;
use crate::recording::Recording;
use crate::stack::Frame;
use crate::stub::{self, Smuggled, stub};
use crate::warning::warn_once_for_job;

thread_local! {
    /// The thread's open regions, the innermost last. They must not end when the thread does, since
    /// that may be in a child that shares the log.
    static OPEN: ManuallyDrop<RefCell<Vec<(&'static str, Guard<'static>)>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

static UNUSED: u8 = 0;
stub!("trace_record_begin", begin_from_c, UNUSED, 0);
stub!("trace_record_begin_", begin_from_fortran, UNUSED, 0);

unsafe extern "C" fn begin_from_c(name: Arg, address: Smuggled, stack: Smuggled, frame: Smuggled) {
    begin(name.text(), stub::caller(address, stack, frame));
}

unsafe extern "C" fn begin_from_fortran(
    name: Arg,
    length: Arg,
    address: Smuggled,
    stack: Smuggled,
    frame: Smuggled,
) {
    begin(name.fortran_text(length), stub::caller(address, stack, frame));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn trace_record_end(name: Arg) {
    end(name.text());
}

#[unsafe(no_mangle)]
unsafe extern "C" fn trace_record_end_(name: Arg, length: Arg) {
    end(name.fortran_text(length));
}

unsafe fn begin(name: &[u8], caller: Frame) {
    mark(|recording| {
        let site = recording.paths.site(&recording.log, caller);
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
    let guard = recording.log.now().called_from(site).open(state);
    OPEN.with(|open| open.borrow_mut().push((name, guard)));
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

/// Ends the regions that are open on this thread, since the log is about to finish.
pub fn end_regions() {
    OPEN.with(|open| open.take()).into_iter().rev().for_each(mem::drop);
}

/// Begins this thread's open regions anew, in another log.
pub fn begin_again(recording: &'static Recording) {
    for (name, _) in OPEN.with(|open| open.take()) {
        open(recording, name, None);
    }
}
