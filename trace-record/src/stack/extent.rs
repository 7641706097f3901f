//! Reading a stack without ever reading outside it.
//!
//! A compiler's tables can be wrong, and the first frame of a user-level thread has no caller
//! although its rule names one. So the unwinder reads only through a [`Stack`].

use std::mem::MaybeUninit;
use std::ptr;

use crate::thread::Thread;

/// A stack without a limit is taken to be no larger than this, since the heap may grow into the rest.
const LARGEST: usize = 1 << 32;

/// Memory is tested in steps of this many bytes, which is the smallest page.
const STEP: usize = 4096;

/// The most bytes of an unknown stack that are tested for one call path.
const MOST_TESTED: usize = 1 << 20;

/// The addresses of the stack that the C library has given a thread.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    start: usize,
    end: usize,
}

impl Extent {
    #[cold]
    fn of_this_thread() -> Self {
        let (mut attributes, mut start, mut size) = (MaybeUninit::uninit(), ptr::null_mut(), 0);
        // SAFETY: the attributes are used only if they have been filled in, and then destroyed.
        unsafe {
            if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
                libc::pthread_attr_getstack(attributes.as_ptr(), &raw mut start, &raw mut size);
                libc::pthread_attr_destroy(attributes.as_mut_ptr());
            }
        }
        let end = start.addr() + size;
        Self { start: end - size.min(LARGEST), end }
    }
}

/// The part of the running stack that lies above a call.
pub struct Stack {
    start: usize,
    /// All from `start` up to here can be read.
    end: usize,
    /// How far `end` may be moved up, on a stack whose size is not known.
    limit: usize,
}

impl Stack {
    /// `stack_pointer` is that of a caller of the recorder, on this thread.
    #[inline]
    pub fn above(stack_pointer: usize, thread: &Thread) -> Self {
        let extent = thread.stack.get().unwrap_or_else(Extent::of_this_thread);
        thread.stack.set(Some(extent));
        let (end, limit) = match (extent.start..extent.end).contains(&stack_pointer) {
            true => (extent.end, extent.end),
            // It is that of a user-level thread or of a signal handler.
            false => (stack_pointer.next_multiple_of(STEP), stack_pointer + MOST_TESTED),
        };
        Self { start: stack_pointer, end, limit }
    }

    #[inline]
    pub fn read(&mut self, address: usize) -> Option<usize> {
        let is_inside = address >= self.start
            && address.is_multiple_of(size_of::<usize>())
            && (address < self.end || self.reaches(address));
        // SAFETY: the word is aligned, and on a page of this thread's stack that can be read.
        is_inside.then(|| unsafe { ptr::with_exposed_provenance::<usize>(address).read() })
    }

    /// Whether there is no guard page and no hole on the way up to `address`.
    #[cold]
    fn reaches(&mut self, address: usize) -> bool {
        while self.end <= address && address < self.limit && is_readable(self.end) {
            self.end += STEP;
        }
        address < self.end
    }
}

/// The kernel reads a signal mask before it looks at what to do with it. So it answers an order
/// that does not exist with `EINVAL` if the mask can be read, and with `EFAULT` if not.
fn is_readable(address: usize) -> bool {
    // SAFETY: the call changes nothing, and the kernel checks the address.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, -1, address, 0, size_of::<u64>()) };
    std::io::Error::last_os_error().raw_os_error() == Some(libc::EINVAL)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_read_beyond_a_guard_page_or_the_top_of_the_stack() {
        let (page, thread) = (crate::loader::page_size(), Thread::current());
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: the pages are new, and are never unmapped.
        let start = unsafe {
            let start = libc::mmap(ptr::null_mut(), 4 * page, libc::PROT_READ, flags, -1, 0);
            libc::mprotect(start.add(2 * page), page, libc::PROT_NONE);
            start.expose_provenance()
        };
        let mut fiber = Stack::above(start + 64, thread);
        let words = [56, 64, 2 * page - 8, 2 * page, 3 * page].map(|at| fiber.read(start + at));
        assert_eq!(words, [None, Some(0), Some(0), None, None]);

        let local = 7_usize;
        let address = ptr::from_ref(&local).expose_provenance();
        let mut own = Stack::above(address, thread);
        assert_eq!([own.read(address), own.read(own.end)], [Some(7), None]);
    }
}
