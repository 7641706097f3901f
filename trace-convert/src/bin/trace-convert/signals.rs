//! Which signals the program heeds, and those that stand for an error with a file.
#![allow(unsafe_code, reason = "`signal-hook` neither shows a disposition nor handles a fault")]

use std::ffi::{c_int, c_void};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, mem, ptr};

use trace_convert::text::printable;

use crate::memory;

/// How often the inputs are opened anew before a file that keeps shrinking is an error.
const ATTEMPTS: usize = 8;

/// Whether a part of a mapped file that is gone reads as zeros, and whether one has.
static FORGIVES: AtomicBool = AtomicBool::new(false);
static HAS_FORGIVEN: AtomicBool = AtomicBool::new(false);

/// Those of `signals` that are not ignored. Catching the others would undo `nohup`, and let Ctrl-C
/// reach a script's background job.
pub fn heeded(signals: &[c_int]) -> Vec<c_int> {
    // SAFETY: a `sigaction` may be all zeros, and without a new one the call changes nothing.
    let is_ignored = |signal| unsafe {
        let mut current: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &raw mut current);
        current.sa_sigaction == libc::SIG_IGN
    };
    signals.iter().copied().filter(|&signal| !is_ignored(signal)).collect()
}

/// Turns two silent deaths into errors: passing the limit on file sizes, which is then like a full
/// disk, and touching a part of a mapped file that is gone.
pub fn explain_faults() {
    for signal in heeded(&[libc::SIGXFSZ]) {
        // Unlike ignoring it, a handler is not handed down to a recorded program.
        signal_hook::flag::register(signal, Default::default()).ok();
    }
    // SAFETY: the handler has the type that `SA_SIGINFO` asks for.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(libc::SIGBUS, &raw const action, ptr::null_mut());
    }
}

/// Calls `open` again whenever a file shrinks under it, as a log does when its job ends.
pub fn retry_if_cut<T>(open: impl Fn() -> T) -> T {
    for _ in 0..ATTEMPTS {
        FORGIVES.store(true, Ordering::SeqCst);
        let outcome = panic::catch_unwind(AssertUnwindSafe(&open));
        FORGIVES.store(false, Ordering::SeqCst);
        if !HAS_FORGIVEN.swap(false, Ordering::SeqCst) {
            return outcome.unwrap_or_else(|panic| panic::resume_unwind(panic));
        }
    }
    open()
}

/// Puts zeros in the place of the page at `address`, and returns whether it could.
fn replace_page(address: *mut c_void) -> bool {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
    // SAFETY: the page cannot be read as it is, so nothing in it is lost.
    unsafe {
        let size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let page = address.map_addr(|address| address - address % size);
        libc::mmap(page, size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) == page
    }
}

/// It runs in place of a read from a mapped file, so its thread is not inside the allocator.
extern "C" fn on_bus_error(_: c_int, details: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel has filled in the details.
    let address = unsafe { (*details).si_addr() };
    if FORGIVES.load(Ordering::SeqCst) && replace_page(address) {
        return HAS_FORGIVEN.store(true, Ordering::SeqCst);
    }
    let file = mapped_at(address.addr()).unwrap_or_else(|| "an input".to_owned());
    memory::give_up(&format!(
        "error: {} was cut short while it was read, or its disk failed; try again once nothing \
         writes to it, or use --no-mmap\n",
        printable(&file)
    ))
}

/// The path of the file that is mapped at `address`.
fn mapped_at(address: usize) -> Option<String> {
    String::from_utf8_lossy(&fs::read("/proc/self/maps").ok()?).lines().find_map(|line| {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        let [start, end] = [start, end].map(|hex| usize::from_str_radix(hex, 16).ok());
        let path = &line[line.find('/')?..];
        (start?..end?).contains(&address).then(|| path.to_owned())
    })
}
