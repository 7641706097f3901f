//! Where every call to a row of the table arrives.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr;

use trace_format::Time;

use crate::argument::Arg;
use crate::calls::{Call, Row};
use crate::failure;
use crate::function::{Forwarded, MOST_PARAMETERS};
use crate::recorder::Recorder;
use crate::stack::{CALLERS, Caller, Frame, Origin};
use crate::stub::{self, REGISTERS, Smuggled};
use crate::thread::{OpenCall, Thread};

/// Logs a call of the program, and passes any other on unseen.
///
/// # Safety
///
/// Only a row's stub may call this, with the program's arguments for that function. `row` is the
/// address of the row, plus one if it was called by its `PMPI_` name.
pub unsafe extern "C-unwind" fn enter(
    a: Arg,
    b: Arg,
    c: Arg,
    d: Arg,
    e: Arg,
    f: Arg,
    #[cfg(target_arch = "aarch64")] g: Arg,
    #[cfg(target_arch = "aarch64")] h: Arg,
    return_address: Smuggled,
    stack_pointer: Smuggled,
    frame_pointer: Smuggled,
    row: Smuggled,
) -> c_int {
    let caller = stub::caller(return_address, stack_pointer, frame_pointer);
    let by_pmpi_name = row.get() & 1 == 1;
    // SAFETY: a row is a static, and is aligned to more than one byte.
    let row: &'static Row = unsafe { &*ptr::with_exposed_provenance(row.get() & !1) };

    let mut arguments = [Arg::default(); MOST_PARAMETERS];
    arguments[..6].copy_from_slice(&[a, b, c, d, e, f]);
    #[cfg(target_arch = "aarch64")]
    arguments[6..8].copy_from_slice(&[g, h]);
    let stack = ptr::with_exposed_provenance::<Arg>(caller.stack_pointer);
    if row.parameters > REGISTERS {
        for (index, argument) in arguments[REGISTERS..].iter_mut().enumerate() {
            if REGISTERS + index < row.parameters {
                // SAFETY: the caller has put the arguments that fit no register at its stack pointer.
                *argument = unsafe { stack.add(index).read() };
            }
        }
    }
    let (next, arguments) = (&row.next[usize::from(by_pmpi_name)], Cell::from_mut(&mut arguments));
    // SAFETY: these are the program's arguments for this function.
    let real = unsafe { Forwarded::new(next, row.parameters, arguments.as_array_of_cells()) };

    let thread = Thread::current();
    if thread.is_bypassing() {
        return real.call();
    }
    if !failure::has_stopped() {
        let origin = Origin { return_address: caller.return_address, function: next.name() };
        thread.as_recorder(|| match (CALLERS.identify(origin), Recorder::current()) {
            (Caller::Program, Some(recorder)) => log(recorder, thread, row, &real, caller),
            (Caller::Private(target), _) => real.redirect(target),
            _ => {}
        });
    }
    if failure::has_stopped() {
        wind_up(thread);
    }
    // If the recorder has failed in the midst of this call, the call is still made exactly once.
    real.outcome().unwrap_or_else(|| real.call())
}

#[inline(always)]
fn log(
    recorder: &'static Recorder,
    thread: &Thread,
    row: &'static Row,
    real: &Forwarded<'_>,
    caller: Frame,
) {
    let (log, stack_pointer) = (&recorder.recording.log, caller.stack_pointer);
    let mut outer = thread.open_call.replace(Some(OpenCall { row, stack_pointer }));
    // A call that is still open though its frame is gone was left by `longjmp`. Nobody knows when,
    // so it ends with the latest record.
    if let Some(left) = outer.take_if(|outer| outer.stack_pointer <= stack_pointer)
        && let Some(&state) = left.row.state.get()
    {
        log.since(Time::default()).leave(state, &[]);
    }
    let _returned = Returned { thread, outer };
    let site = recorder.recording.paths.site(log, thread, caller);
    // SAFETY: the call is one to this row's function.
    unsafe { (row.handler)(&Call { recorder, thread, row, real, site }) };
    recorder.recording.sampler.end_poll();
}

/// Ends the log after a failure, now that this thread holds no lock.
#[cold]
fn wind_up(thread: &Thread) {
    if let Some(recorder) = Recorder::current().filter(|it| !it.recording.is_finished()) {
        thread.as_recorder(|| recorder.recording.finish());
    }
}

/// Notes that a call has returned, or that an exception has ended it.
struct Returned<'a> {
    thread: &'a Thread,
    outer: Option<OpenCall>,
}

impl Drop for Returned<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.thread.open_call.set(self.outer);
    }
}
