//! What becomes of the recorder's own failures: it stops, says so, and the program runs on.
//!
//! A panic is [caught](contain) where the program's call came in. The [`allocator`] has a spare for
//! when memory runs out, and a log that vanishes under its mapping is a [`bus_error`]. Each of them
//! only notes the cause, since any lock may be held at that moment. The log is ended when a call
//! returns.

mod allocator;
pub mod bus_error;
mod unwinding;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering};

pub use unwinding::contain;

use crate::notices::warn;
use crate::thread::Thread;

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Cause {
    Panic = 1,
    NoMemory,
    LogVanished,
}

/// The first cause, or 0.
static CAUSE: AtomicU8 = AtomicU8::new(0);
static PANIC: OnceLock<String> = OnceLock::new();

/// Stops the recorder. A signal handler may call this.
pub fn stop(cause: Cause) {
    CAUSE.compare_exchange(0, cause as u8, Ordering::Relaxed, Ordering::Relaxed).ok();
}

#[inline(always)]
pub fn has_stopped() -> bool {
    CAUSE.load(Ordering::Relaxed) != 0
}

/// Why the recorder has stopped, if it has.
pub fn explanation() -> Option<String> {
    const NO_MEMORY: u8 = Cause::NoMemory as u8;
    const LOG_VANISHED: u8 = Cause::LogVanished as u8;
    Some(match CAUSE.load(Ordering::Relaxed) {
        0 => return None,
        NO_MEMORY => "the recorder has run out of memory".into(),
        LOG_VANISHED => "the file was cut short or removed, or its disk has failed".into(),
        _ => format!("the recorder has a bug: {}", PANIC.get().map_or("it panicked", |it| it)),
    })
}

/// Says why the recorder has stopped, if it has, where there is no log to do that.
pub fn warn_if_stopped() {
    if let Some(explanation) = explanation() {
        warn(format_args!("{explanation}; the program runs on, unrecorded"));
    }
}

/// Has panics stop the recorder. The library has its own copy of Rust's runtime, so the panics of a
/// program that is written in Rust are not affected.
pub fn catch_panics() {
    std::panic::set_hook(Box::new(|panic| {
        Thread::current().is_failing.set(true);
        PANIC.get_or_init(|| panic.to_string().replace('\n', " "));
        stop(Cause::Panic);
    }));
}

/// Gives up the current call for lack of memory.
#[cold]
pub fn out_of_memory() -> ! {
    stop(Cause::NoMemory);
    panic!("out of memory")
}
