//! The allocator, and ending in good order when memory runs out or that of a mapped file is gone.
//!
//! Rust would abort, which says little and leaves the unfinished output behind.
#![allow(unsafe_code, reason = "an allocator and its settings have no safe interface")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{fs, io, panic};

const MESSAGE: &str = "error: out of memory; raise the limit (see `ulimit -d` and `ulimit -v`) or \
    use a larger machine, name the files of fewer ranks, or try --clock recorded\n";
/// The bytes that are set aside, so that a folder can still be removed.
const RESERVE: usize = 256 << 10;

/// The bytes of stack for a thread that only waits and then makes a few system calls.
pub const SMALL_STACK: usize = 128 << 10;

/// The unfinished output, and the reserve.
static UNFINISHED: Mutex<Option<(PathBuf, Vec<u8>)>> = Mutex::new(None);

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// The system's allocator, which ends the program where that fails.
struct Allocator;

// SAFETY: each method passes its arguments on to the system's allocator, and its result back.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        checked(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        checked(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        checked(unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

/// Has memory that one pass has freed be of use to the next.
///
/// By default, glibc comes to keep blocks of up to 32 MiB in the arena of the thread that made them,
/// where they are of no use to other threads and still count against `ulimit -d`. So large blocks go
/// back to the system, and under that limit all threads share an arena. Some room stays at the top
/// of an arena, or else every batch of rows would fault its pages in anew.
pub fn tune_allocator() {
    // SAFETY: `mallopt` takes no pointers, and ignores a value that it cannot use.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        use rustix::process::{Resource, getrlimit};
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 1 << 24);
        if getrlimit(Resource::Data).current.is_some() {
            libc::mallopt(libc::M_ARENA_MAX, 1);
        }
    }
}

/// Has a temporary file or folder removed if memory runs out.
pub fn remove_on_exhaustion(path: &Path) {
    let unfinished = Some((path.to_owned(), Vec::with_capacity(RESERVE)));
    *UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner) = unfinished;
}

/// Takes [`remove_on_exhaustion`] back.
pub fn keep_on_exhaustion() {
    *UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner) = None;
}

/// Treats a thread that gets no stack for signals as any other lack of memory, where the standard
/// library panics. Any other panic also removes the unfinished output, whichever thread it is on.
pub fn watch_threads() {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        let text = info.payload_as_str().unwrap_or_default();
        if text.contains("alternative stack") {
            exhausted();
        }
        if let Some((path, _)) = UNFINISHED.try_lock().ok().and_then(|mut lock| lock.take()) {
            remove(&path);
        }
        usual(info);
    }));
}

fn remove(path: &Path) {
    // There is nothing left to do about a failure.
    let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
}

#[inline]
fn checked(block: *mut u8) -> *mut u8 {
    if block.is_null() { exhausted() } else { block }
}

#[cold]
fn exhausted() -> ! {
    give_up(MESSAGE)
}

/// Removes the unfinished output, prints `message` and exits, where no error can be returned.
pub fn give_up(message: &str) -> ! {
    thread_local!(static IS_ENDING: Cell<bool> = const { Cell::new(false) });
    // Any other thread that runs out waits at the lock for the end.
    let mut lock = (!IS_ENDING.replace(true)).then(|| UNFINISHED.lock());
    if let Some(Ok(unfinished)) = &mut lock
        && let Some((path, reserve)) = unfinished.take()
    {
        drop(reserve);
        remove(&path);
    }
    let _ = io::stderr().write_all(message.as_bytes());
    signal_hook::low_level::exit(1)
}
