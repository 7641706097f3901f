//! What the recorder keeps for each thread, and when a thread's calls must go straight to MPI.
//!
//! A signal handler may call MPI while the thread that it interrupted holds the recorder's locks.
//! A child made by `fork` shares its parent's log, but not the place at which that goes on.

use std::cell::Cell;
use std::sync::atomic::{Ordering, compiler_fence};

use crate::calls::Row;
use crate::failure;
use crate::stack::Extent;

/// One thread's state. Finding it costs a call into the loader, so a logged call does that once.
pub struct Thread {
    /// Whether the recorder's own code is running, or the thread is that of a forked child.
    is_bypassing: Cell<bool>,
    /// Whether a panic of the recorder's is on its way up the stack.
    pub is_failing: Cell<bool>,
    /// The innermost call whose state is open in the log.
    pub open_call: Cell<Option<OpenCall>>,
    /// Its stack, once that has been looked up.
    pub stack: Cell<Option<Extent>>,
}

/// A call to MPI that has not returned.
#[derive(Clone, Copy)]
pub struct OpenCall {
    pub row: &'static Row,
    /// That of its caller.
    pub stack_pointer: usize,
}

impl Thread {
    #[inline(always)]
    pub fn current() -> &'static Self {
        thread_local!(static THREAD: Thread = const {
            Thread {
                is_bypassing: Cell::new(false),
                is_failing: Cell::new(false),
                open_call: Cell::new(None),
                stack: Cell::new(None),
            }
        });
        // SAFETY: it has no destructor, and it is not `Sync`, so the reference stays on its thread.
        unsafe { &*THREAD.with(std::ptr::from_ref) }
    }

    #[inline(always)]
    pub fn is_bypassing(&self) -> bool {
        self.is_bypassing.get()
    }

    /// Runs the recorder's own code. There is no result if that fails.
    #[inline(always)]
    pub fn as_recorder<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        let _restore = self.switch(true);
        failure::contain(work)
    }

    /// Lets MPI run in the midst of that. It may call back into the program.
    #[inline(always)]
    pub fn as_program<T>(&self, work: impl FnOnce() -> T) -> T {
        let _restore = self.switch(false);
        work()
    }

    #[inline(always)]
    fn switch(&self, is_bypassing: bool) -> Restore<'_> {
        let before = self.is_bypassing.replace(is_bypassing);
        compiler_fence(Ordering::SeqCst);
        Restore { thread: self, before }
    }
}

/// Undoes a switch, also when an exception of the program's passes.
struct Restore<'a> {
    thread: &'a Thread,
    before: bool,
}

impl Drop for Restore<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        compiler_fence(Ordering::SeqCst);
        self.thread.is_bypassing.set(self.before);
    }
}

/// Runs the recorder's own code, unless the thread is to bypass it or the recorder has stopped.
pub fn unless_bypassed<T>(work: impl FnOnce() -> T) -> Option<T> {
    let thread = Thread::current();
    if thread.is_bypassing() || failure::has_stopped() { None } else { thread.as_recorder(work) }
}

/// The kernel's id of the calling thread.
pub fn kernel_id() -> u32 {
    // SAFETY: this system call has no arguments. An old C library has no function for it.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// Has every child that the process forks from now on bypass the recorder for good.
pub fn bypass_in_children() {
    extern "C" fn bypass() {
        Thread::current().is_bypassing.set(true);
    }
    // SAFETY: the handler only sets a flag.
    unsafe { libc::pthread_atfork(None, None, Some(bypass)) };
}
