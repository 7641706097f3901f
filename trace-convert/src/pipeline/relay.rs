//! Passing things from one busy thread to another, in batches.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;

use anyhow::{Result, anyhow};

/// Things that pass at once. A few batches fit a core's cache.
const BATCH: usize = 2048;
/// Batches that may wait.
const BACKLOG: usize = 16;

/// Runs `produce` on a thread of its own, and gives `consume` what it puts on the belt, in order.
/// An error of either stops both.
#[inline]
pub fn relay<T: Send, R: Send>(
    produce: impl FnOnce(&mut Belt<T>) -> Result<R> + Send,
    mut consume: impl FnMut(&T) -> Result<()>,
) -> Result<R> {
    let (full, batches) = mpsc::sync_channel(BACKLOG);
    let (recycle, spent) = mpsc::channel();
    thread::scope(|scope| {
        let producer = scope.spawn(move || {
            let mut belt = Belt { batch: Vec::new(), full, spent };
            let result = produce(&mut belt)?;
            belt.ship().map(|()| result)
        });
        for mut batch in batches {
            for thing in &batch {
                consume(thing)?;
            }
            batch.clear();
            // The producer may have finished.
            let _ = recycle.send(batch);
        }
        producer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// The producer's end of a [`relay()`].
pub struct Belt<T> {
    batch: Vec<T>,
    full: SyncSender<Vec<T>>,
    spent: Receiver<Vec<T>>,
}

impl<T> Belt<T> {
    #[inline(always)]
    pub fn put(&mut self, thing: T) -> Result<()> {
        self.batch.push(thing);
        if self.batch.len() < BATCH { Ok(()) } else { self.ship() }
    }

    #[inline(always)]
    pub fn put_all(&mut self, things: &[T]) -> Result<()>
    where
        T: Copy,
    {
        self.batch.extend_from_slice(things);
        if self.batch.len() < BATCH { Ok(()) } else { self.ship() }
    }

    fn ship(&mut self) -> Result<()> {
        let batch = std::mem::replace(&mut self.batch, self.spent.try_recv().unwrap_or_default());
        self.full.send(batch).map_err(|_| anyhow!("the consumer has stopped"))
    }
}
