//! Locks.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize, compiler_fence};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Takes a mutex. A panic stops the recorder, so nothing relies on a poisoned value for long.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The owner of a [`Biased`] lock that no thread owns.
const NOBODY: usize = 0;

/// A biased lock: the thread that created it takes it without an atomic operation, until another
/// thread does. From then on it is a mutex.
///
/// Most programs call MPI from one thread. What they tell MPI of their threads is no guide to that,
/// since each session has a level of its own, and some programs ask for too little.
pub struct Biased<T> {
    owner: AtomicUsize,
    /// Whether the owner holds it, or is about to.
    is_busy: AtomicBool,
    mutex: Mutex<()>,
    value: UnsafeCell<T>,
}

// SAFETY: only a guard reaches the value, and there is one at a time. The owner sets `is_busy` and
// then reads `owner`; any other thread clears `owner` and then reads `is_busy`. The barrier in
// `take_from_owner` orders both pairs, so one of the two threads sees the other's store.
unsafe impl<T: Send> Sync for Biased<T> {}

impl<T> Biased<T> {
    pub fn new(value: T) -> Self {
        let has_barrier = membarrier(libc::MEMBARRIER_CMD_QUERY)
            .is_some_and(|known| known & libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED != 0);
        Self {
            owner: AtomicUsize::new(if has_barrier { this_thread() } else { NOBODY }),
            is_busy: AtomicBool::new(false),
            mutex: Mutex::new(()),
            value: UnsafeCell::new(value),
        }
    }

    #[inline(always)]
    pub fn lock(&self) -> BiasedGuard<'_, T> {
        let thread = this_thread();
        if self.owner.load(Relaxed) == thread {
            assert!(!self.is_busy.load(Relaxed), "a thread takes a lock that it holds");
            self.is_busy.store(true, Relaxed);
            compiler_fence(SeqCst);
            if self.owner.load(Acquire) == thread {
                return BiasedGuard { lock: self, turn: None };
            }
            self.is_busy.store(false, Release);
        }
        self.lock_mutex(thread)
    }

    fn lock_mutex(&self, thread: usize) -> BiasedGuard<'_, T> {
        let turn = lock(&self.mutex);
        // The owner gets here if it has waited for the end of a visit.
        let owner = self.take_from_owner(thread);
        if owner == thread {
            self.is_busy.store(true, Relaxed);
            return BiasedGuard { lock: self, turn: None };
        }
        BiasedGuard { lock: self, turn: Some(turn) }
    }

    /// Works on the value from a thread of the recorder's own, and leaves the lock to its owner.
    pub fn visit<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let turn = lock(&self.mutex);
        let owner = self.take_from_owner(NOBODY);
        let mut guard = BiasedGuard { lock: self, turn: Some(turn) };
        let result = work(&mut guard);
        self.owner.store(owner, Release);
        result
    }

    /// Takes the lock from its owner unless that is `spared`, and says who it was. The caller holds
    /// the mutex.
    fn take_from_owner(&self, spared: usize) -> usize {
        let owner = self.owner.load(Relaxed);
        if owner != NOBODY && owner != spared {
            self.owner.store(NOBODY, SeqCst);
            let barrier = membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)
                .and_then(|_| membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED));
            assert!(barrier.is_some(), "the kernel refuses a memory barrier that it offered");
            while self.is_busy.load(Acquire) {
                std::thread::yield_now();
            }
        }
        owner
    }
}

impl<T: Default> Default for Biased<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

pub struct BiasedGuard<'a, T> {
    lock: &'a Biased<T>,
    /// The owner has none.
    turn: Option<MutexGuard<'a, ()>>,
}

impl<T> Deref for BiasedGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this is the only guard.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for BiasedGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard, and it is borrowed mutably.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for BiasedGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.turn.is_none() {
            self.lock.is_busy.store(false, Release);
        }
    }
}

#[inline(always)]
fn this_thread() -> usize {
    // SAFETY: the function has no arguments, and cannot fail.
    unsafe { libc::pthread_self() as usize }
}

fn membarrier(command: libc::c_int) -> Option<libc::c_int> {
    // SAFETY: this system call takes no pointers.
    let answer = unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) };
    (answer >= 0).then_some(answer as libc::c_int)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_update_is_lost_to_a_visitor_or_to_a_second_thread() {
        for is_visitor in [true, false].repeat(10) {
            let count = Biased::new(0_u64);
            let add = |count: &mut u64| *count = std::hint::black_box(*count) + 1;
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    for _ in 0..100 {
                        if is_visitor { count.visit(add) } else { add(&mut count.lock()) }
                    }
                });
                (0..20_000).for_each(|_| add(&mut count.lock()));
            });
            assert_eq!(*count.lock(), 20_100);
        }
    }
}
