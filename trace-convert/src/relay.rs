//! Passing values from a producer to a consumer, each on a thread of its own, in batches.

use std::sync::{Mutex, mpsc};
use std::thread;

use crate::context::{Context, joined, new_thread};
use crate::error::{Error, Result};

/// The values that pass at once. A few batches fit a core's cache.
const BATCH: usize = 2048;
/// The batches that may wait.
const BACKLOG: usize = 16;

/// Gives `consume` what `produce` sends, in order. An error of either stops both.
///
/// The producer runs on another thread if the context allows one.
pub fn relay<T: Send, R: Send>(
    context: &Context,
    produce: impl FnOnce(&mut Sender<'_, T>) -> Result<R> + Send,
    mut consume: impl FnMut(&T) -> Result<()>,
) -> Result<R> {
    let mut consume_batch = |batch: &[T]| batch.iter().try_for_each(&mut consume);
    relay_batches(context, produce, &mut consume_batch)
}

/// A consumer that takes values a batch at a time.
pub type Batches<'a, T> = &'a mut dyn FnMut(&[T]) -> Result<()>;

/// Like [`relay()`], for such a consumer.
pub fn relay_batches<T: Send, R: Send>(
    context: &Context,
    produce: impl FnOnce(&mut Sender<'_, T>) -> Result<R> + Send,
    consume: Batches<'_, T>,
) -> Result<R> {
    let (full, batches) = mpsc::sync_channel(BACKLOG);
    let (recycle, spent) = mpsc::channel();
    // The producer stays here if no thread can be started for it.
    let produce = &Mutex::new(Some(produce));
    let run = |deliver: Deliver<'_, T>| {
        let produce = produce.lock().ok().and_then(|mut produce| produce.take());
        Sender::run(produce.expect("only one thread runs it"), deliver)
    };
    thread::scope(|scope| {
        let run_apart = move || {
            run(&mut |batch| {
                let batch = std::mem::replace(batch, spent.try_recv().unwrap_or_default());
                full.send(batch).map_err(|_| Error::cancelled())
            })
        };
        let producer = (context.threads > 1).then(|| new_thread().spawn_scoped(scope, run_apart));
        let Some(Ok(producer)) = producer else {
            return run(&mut |batch| consume(batch).map(|()| batch.clear()));
        };
        for mut batch in batches {
            consume(&batch)?;
            batch.clear();
            // The producer may have finished.
            let _ = recycle.send(batch);
        }
        joined(producer)
    })
}

/// Takes a batch, and leaves an empty one in its place.
type Deliver<'a, T> = &'a mut dyn FnMut(&mut Vec<T>) -> Result<()>;

/// The producer's end of a [`relay()`].
pub struct Sender<'a, T> {
    batch: Vec<T>,
    deliver: Deliver<'a, T>,
}

impl<'a, T> Sender<'a, T> {
    #[inline(never)]
    fn run<R>(produce: impl FnOnce(&mut Self) -> Result<R>, deliver: Deliver<'a, T>) -> Result<R> {
        let mut sender = Self { batch: Vec::new(), deliver };
        let result = produce(&mut sender)?;
        (sender.deliver)(&mut sender.batch).map(|()| result)
    }

    #[inline(always)]
    pub fn send(&mut self, value: T) -> Result<()> {
        self.batch.push(value);
        self.deliver_if_full()
    }

    #[inline(always)]
    pub fn send_all(&mut self, values: &[T]) -> Result<()>
    where
        T: Copy,
    {
        self.batch.extend_from_slice(values);
        self.deliver_if_full()
    }

    #[inline(always)]
    fn deliver_if_full(&mut self) -> Result<()> {
        if self.batch.len() < BATCH { Ok(()) } else { (self.deliver)(&mut self.batch) }
    }
}
