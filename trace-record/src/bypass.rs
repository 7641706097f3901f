//! When a thread's calls must go straight to MPI, unlogged.
//!
//! A signal handler may call MPI while the thread that it interrupted holds the recorder's locks.
//! A child made by `fork` shares its parent's log, but not the place at which that goes on.

use std::cell::Cell;
use std::sync::atomic::{Ordering, compiler_fence};

thread_local!(static IS_ON: Cell<bool> = const { Cell::new(false) });

#[inline(always)]
pub fn is_on() -> bool {
    IS_ON.get()
}

/// Runs the recorder's own code.
#[inline(always)]
pub fn during<T>(work: impl FnOnce() -> T) -> T {
    switch(true, work)
}

/// Lets MPI run in the midst of that. It may call back into the program.
#[inline(always)]
pub fn except_during<T>(work: impl FnOnce() -> T) -> T {
    switch(false, work)
}

/// Turns it on for good in every child that the process forks from now on.
pub fn in_children() {
    extern "C" fn turn_on() {
        IS_ON.set(true);
    }
    // SAFETY: the handler only sets a flag.
    unsafe { libc::pthread_atfork(None, None, Some(turn_on)) };
}

#[inline(always)]
fn switch<T>(is_on: bool, work: impl FnOnce() -> T) -> T {
    IS_ON.set(is_on);
    compiler_fence(Ordering::SeqCst);
    let result = work();
    compiler_fence(Ordering::SeqCst);
    IS_ON.set(!is_on);
    result
}
