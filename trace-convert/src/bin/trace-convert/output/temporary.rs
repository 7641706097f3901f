//! Removing an unfinished output when a signal ends the program.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::{io, thread};

use signal_hook::consts::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};
use signal_hook::iterator::Signals;

use crate::memory::SMALL_STACK;
use crate::signals::heeded;

/// The signals with which a user, a lost terminal or a batch system ends a program.
const FATAL: [i32; 8] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU];

/// A temporary file or folder, which is removed on drop and when a signal ends the program.
pub struct Temporary<T>(Arc<Mutex<Option<T>>>);

impl<T: Send + 'static> Temporary<T> {
    pub fn watching_signals() -> io::Result<Self> {
        let slot = Arc::new(Mutex::new(None));
        let shared = Self(Arc::clone(&slot));
        let (hand_over, handed) = mpsc::channel::<Signals>();
        let watcher = thread::Builder::new().stack_size(SMALL_STACK).spawn(move || {
            if let Some(signal) = handed.recv().ok().and_then(|mut it| it.forever().next()) {
                let mut slot = shared.lock();
                drop(slot.take());
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        });
        // If a limit on processes leaves no thread to watch, the signals must still end the program.
        if watcher.is_ok() {
            let _ = hand_over.send(Signals::new(heeded(&FATAL))?);
        }
        Ok(Self(slot))
    }
}

impl<T> Temporary<T> {
    pub fn lock(&self) -> MutexGuard<'_, Option<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Drop for Temporary<T> {
    fn drop(&mut self) {
        self.lock().take();
    }
}
