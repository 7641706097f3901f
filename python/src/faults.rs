//! Surviving a mapped file that is cut short.
//!
//! Reading a page that is gone raises `SIGBUS`, which would end the interpreter. On the module's own
//! threads, the handler puts zeros in the page's place and counts that. The work then goes on to its
//! end, and its result is thrown away. Any other bus error is left to whoever handled it before.
#![allow(unsafe_code, reason = "no crate handles a fault")]

use std::ffi::{c_int, c_void};
use std::panic::{self, AssertUnwindSafe};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{mem, ptr};

/// How the name of each of our threads starts.
pub const THREAD_NAME: &str = "trace-convert";

static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();
static LOST_PAGES: AtomicU64 = AtomicU64::new(0);

/// The result of `work`, unless a mapped page was lost while it ran.
pub fn unless_cut<T>(work: impl FnOnce() -> T) -> Option<T> {
    // SAFETY: a `sigaction` may be all zeros, and the handler has the type for `SA_SIGINFO`.
    PREVIOUS.get_or_init(|| unsafe {
        let (mut action, mut previous) = mem::zeroed::<(libc::sigaction, libc::sigaction)>();
        action.sa_sigaction = handle as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &raw const action, &raw mut previous);
        previous
    });
    let before = lost_pages();
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    (lost_pages() == before).then(|| outcome.unwrap_or_else(|panic| panic::resume_unwind(panic)))
}

/// How many pages the process has lost so far.
pub fn lost_pages() -> u64 {
    LOST_PAGES.load(Ordering::SeqCst)
}

extern "C" fn handle(signal: c_int, details: &libc::siginfo_t, _: *mut c_void) {
    let (is_fault, mut name) = (details.si_code > 0, [0_u8; 16]);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
    // SAFETY: the name has room for its length. For a fault the kernel has filled in the address,
    // and that page cannot be read as it is, so nothing in it is lost.
    unsafe {
        libc::pthread_getname_np(libc::pthread_self(), name.as_mut_ptr().cast(), name.len());
        if is_fault && name.starts_with(THREAD_NAME.as_bytes()) {
            let size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let page = details.si_addr().map_addr(|address| address - address % size);
            LOST_PAGES.fetch_add(1, Ordering::SeqCst);
            if libc::mmap(page, size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) == page {
                return;
            }
        }
        // With the earlier arrangement back in place, a fault happens again by itself.
        libc::sigaction(signal, PREVIOUS.get().map_or(ptr::null(), ptr::from_ref), ptr::null_mut());
        if !is_fault {
            libc::raise(signal);
        }
    }
}
