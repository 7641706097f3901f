//! Which signals the program heeds, and those that stand for an error with a file.
#![allow(unsafe_code, reason = "`signal-hook` neither shows a disposition nor handles a fault")]

use std::ffi::{c_int, c_void};
use std::{fs, mem, ptr};

use trace_convert::text::printable;

use crate::memory;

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

/// It runs in place of a read from a mapped file, so its thread is not inside the allocator.
extern "C" fn on_bus_error(_: c_int, details: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel has filled in the details.
    let address = unsafe { (*details).si_addr() }.addr();
    let file = mapped_at(address).unwrap_or_else(|| "an input".to_owned());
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
