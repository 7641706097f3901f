//! Catching the recorder's panics, and nothing else.
//!
//! An error handler may throw a C++ exception through MPI and the recorder, and a thread may be
//! cancelled inside MPI. `catch_unwind` would end the process for either. So the work runs under a
//! frame whose personality routine, in the terms of the Itanium C++ ABI, takes only our own panic.

use std::ffi::{c_int, c_void};

use crate::thread::Thread;

/// Runs `work`. There is no result if it panics.
#[inline(always)]
pub fn contain<T, F: FnOnce() -> T>(work: F) -> Option<T> {
    extern "C-unwind" fn run<T, F: FnOnce() -> T>(job: &mut (Option<F>, Option<T>)) {
        job.1 = job.0.take().map(|work| work());
    }
    let mut job = (Some(work), None);
    // SAFETY: `run` takes a reference to exactly this type, and nothing else uses `job` meanwhile.
    unsafe { call_catching((&raw mut job).cast(), run::<T, F> as *const c_void) };
    job.1
}

/// Calls `function` with `argument`, and returns as usual if a panic of the recorder's ends that.
#[unsafe(naked)]
unsafe extern "C-unwind" fn call_catching(argument: *mut c_void, function: *const c_void) {
    // The encoding 0x1b is a signed offset of four bytes from where it stands.
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_personality 0x1b, {personality}",
        "push rax",
        ".cfi_adjust_cfa_offset 8",
        "call rsi",
        "pop rax",
        ".cfi_adjust_cfa_offset -8",
        "ret",
        ".cfi_endproc",
        personality = sym personality,
    );
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_personality 0x1b, {personality}",
        "stp x29, x30, [sp, #-16]!",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "blr x1",
        "ldp x29, x30, [sp], #16",
        ".cfi_def_cfa_offset 0",
        "ret",
        ".cfi_endproc",
        personality = sym personality,
    );
}

/// Tells the unwinder whether to stop at [`call_catching`]. It sets no landing pad, so that frame
/// resumes after its call. The panic's payload is leaked.
extern "C" fn personality(_version: c_int, actions: c_int) -> c_int {
    const SEARCH_PHASE: c_int = 1;
    const HANDLER_FOUND: c_int = 6;
    const INSTALL_CONTEXT: c_int = 7;
    const CONTINUE_UNWIND: c_int = 8;
    let is_failing = &Thread::current().is_failing;
    if !is_failing.get() {
        CONTINUE_UNWIND
    } else if actions & SEARCH_PHASE != 0 {
        HANDLER_FOUND
    } else {
        is_failing.set(false);
        INSTALL_CONTEXT
    }
}
