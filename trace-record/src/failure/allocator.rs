//! The recorder's allocator: the C library's, with a spare for when that has nothing left.
//!
//! Rust ends the process if an allocation fails. So a failed one is served from the spare, and the
//! recorder stops once the calls that are under way have ended. The spare is address space that is
//! not touched until then. It grows with the largest block, since tables grow by doubling.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ops::Range;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Cause, has_stopped, stop};
use crate::lock::lock;

/// The spare has room for this many of the largest block so far.
const BLOCKS: usize = 8;

/// No block counts as smaller than this.
const LEAST_BLOCK: usize = 128 << 10;

#[global_allocator]
static ALLOCATOR: WithSpare =
    WithSpare { largest: AtomicUsize::new(0), spare: Mutex::new(Spare { whole: 0..0, next: 0 }) };

struct WithSpare {
    /// The largest block that the spare is made for.
    largest: AtomicUsize,
    spare: Mutex<Spare>,
}

struct Spare {
    whole: Range<usize>,
    /// The first address that has not been handed out.
    next: usize,
}

impl WithSpare {
    /// Replaces the spare by one for blocks of `size` bytes, unless it is in use.
    #[cold]
    fn grow(&self, size: usize) {
        let mut spare = lock(&self.spare);
        if has_stopped() || size <= self.largest.load(Ordering::Relaxed) {
            return;
        }
        let largest = size.next_power_of_two().max(LEAST_BLOCK);
        let (length, access) = (largest * BLOCKS, libc::PROT_READ | libc::PROT_WRITE);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: the kernel chooses the address, so no other mapping is replaced.
        let start = unsafe { libc::mmap(ptr::null_mut(), length, access, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return stop(Cause::NoMemory);
        }
        let start = start.expose_provenance();
        let old =
            std::mem::replace(&mut *spare, Spare { whole: start..start + length, next: start });
        self.largest.store(largest, Ordering::Relaxed);
        if !old.whole.is_empty() {
            // SAFETY: nothing is taken from a spare before the recorder has stopped.
            unsafe { libc::munmap(ptr::without_provenance_mut(old.whole.start), old.whole.len()) };
        }
    }

    #[cold]
    fn take(&self, layout: Layout) -> *mut u8 {
        stop(Cause::NoMemory);
        let mut spare = lock(&self.spare);
        let start = spare.next.next_multiple_of(layout.align());
        if start.saturating_add(layout.size()) > spare.whole.end {
            return ptr::null_mut();
        }
        spare.next = start + layout.size();
        ptr::with_exposed_provenance_mut(start)
    }
}

// SAFETY: a block is either the system's, and goes back to it, or a part of the spare that is
// aligned, handed out once and never unmapped.
unsafe impl GlobalAlloc for WithSpare {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller makes the same promises to both allocators.
        let block = unsafe { System.alloc(layout) };
        if block.is_null() {
            return self.take(layout);
        }
        if layout.size() > self.largest.load(Ordering::Relaxed) {
            self.grow(layout.size());
        }
        block
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !(has_stopped() && lock(&self.spare).whole.contains(&block.addr())) {
            // SAFETY: it is no part of the spare, so the system allocated it, with this layout.
            unsafe { System.dealloc(block, layout) };
        }
    }
}
