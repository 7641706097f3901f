//! Surviving the loss of a mapped log.
//!
//! A store to the log raises `SIGBUS` if someone has cut the file short, if it was removed from
//! another NFS client, or if a file system finds only then that it has no room. The handler puts
//! plain memory in the page's place and stops the recorder. Any other bus error is the program's.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{mem, ptr};

use super::{Cause, stop};
use crate::thread::Thread;

/// What the program and its MPI had arranged for the signal.
static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

/// Installs the handler, once. A program that sets its own afterwards has its way.
pub fn survive() {
    // SAFETY: a `sigaction` may be all zeros, and the handler has the type for `SA_SIGINFO`.
    PREVIOUS.get_or_init(|| unsafe {
        let (mut action, mut previous) = mem::zeroed::<(libc::sigaction, libc::sigaction)>();
        action.sa_sigaction = handle as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
        libc::sigaction(libc::SIGBUS, &raw const action, &raw mut previous);
        previous
    });
}

extern "C" fn handle(signal: c_int, details: &libc::siginfo_t, _: *mut c_void) {
    let is_fault = details.si_code > 0;
    // SAFETY: for a fault, the kernel has filled in the address.
    if is_fault && Thread::current().is_bypassing() && replace_page(unsafe { details.si_addr() }) {
        return stop(Cause::LogVanished);
    }
    // With the earlier arrangement back in place, a fault happens again by itself.
    let previous = PREVIOUS.get().map_or(ptr::null(), ptr::from_ref);
    // SAFETY: the action is one that the kernel gave, and both calls are allowed in a handler.
    unsafe {
        libc::sigaction(signal, previous, ptr::null_mut());
        if !is_fault {
            libc::raise(signal);
        }
    }
}

fn replace_page(address: *mut c_void) -> bool {
    let size = crate::loader::page_size();
    let page = address.map_addr(|address| address - address % size);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
    // SAFETY: the page cannot be read or written as it is, so nothing in it is lost.
    unsafe { libc::mmap(page, size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) == page }
}
