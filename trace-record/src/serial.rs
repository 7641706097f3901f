//! A lock that costs nothing where the program has promised MPI one call at a time.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard};

/// A value that only calls which communicate use. Below `MPI_THREAD_MULTIPLE` they take turns.
pub struct Serial<T> {
    mutex: Option<Mutex<()>>,
    value: UnsafeCell<T>,
}

// SAFETY: threads are kept apart by the mutex, or else by the program.
unsafe impl<T: Send> Sync for Serial<T> {}

impl<T> Serial<T> {
    pub fn new(value: T, calls_overlap: bool) -> Self {
        Self { mutex: calls_overlap.then(Mutex::default), value: UnsafeCell::new(value) }
    }

    /// As with a mutex, the thread must not hold another guard of it.
    #[inline]
    pub unsafe fn lock(&self) -> SerialGuard<'_, T> {
        let _turn = self.mutex.as_ref().map(crate::lock);
        SerialGuard { value: &self.value, _turn }
    }
}

pub struct SerialGuard<'a, T> {
    value: &'a UnsafeCell<T>,
    _turn: Option<MutexGuard<'a, ()>>,
}

impl<T> Deref for SerialGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this is the only guard.
        unsafe { &*self.value.get() }
    }
}

impl<T> DerefMut for SerialGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard.
        unsafe { &mut *self.value.get() }
    }
}
