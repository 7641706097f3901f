//! When a thread's calls must go straight to MPI, unlogged.
//!
//! A signal handler may call MPI while the thread that it interrupted holds the recorder's locks.
//! A child made by `fork` shares its parent's log, but not the place at which that goes on.

use std::cell::Cell;
use std::sync::atomic::{Ordering, compiler_fence};

/// One thread's switch. Finding it costs a call into the loader, so a logged call does that once.
pub struct Bypass(Cell<bool>);

impl Bypass {
    #[inline(always)]
    pub fn of_thread() -> &'static Self {
        thread_local!(static BYPASS: Bypass = const { Bypass(Cell::new(false)) });
        // SAFETY: it has no destructor, and the reference cannot leave the thread.
        unsafe { &*BYPASS.with(std::ptr::from_ref) }
    }

    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.0.get()
    }

    /// Runs the recorder's own code.
    #[inline(always)]
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        self.switch(true, work)
    }

    /// Lets MPI run in the midst of that. It may call back into the program.
    #[inline(always)]
    pub fn except_during<T>(&self, work: impl FnOnce() -> T) -> T {
        self.switch(false, work)
    }

    #[inline(always)]
    fn switch<T>(&self, is_on: bool, work: impl FnOnce() -> T) -> T {
        self.0.set(is_on);
        compiler_fence(Ordering::SeqCst);
        let result = work();
        compiler_fence(Ordering::SeqCst);
        self.0.set(!is_on);
        result
    }
}

/// Runs the recorder's own code, unless the thread is to bypass it.
pub fn unless_on<T>(work: impl FnOnce() -> T) -> Option<T> {
    let bypass = Bypass::of_thread();
    (!bypass.is_on()).then(|| bypass.during(work))
}

/// Turns it on for good in every child that the process forks from now on.
pub fn in_children() {
    extern "C" fn turn_on() {
        Bypass::of_thread().0.set(true);
    }
    // SAFETY: the handler only sets a flag.
    unsafe { libc::pthread_atfork(None, None, Some(turn_on)) };
}
