//! Sharing work out among a context's threads. Results always come in the order of their jobs, so
//! that nothing depends on the number of threads.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::thread;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder, Yield};

use super::Context;
use crate::error::{Error, Result};

/// The bytes of a thread's stack. All of them count against `ulimit -d`, used or not.
const STACK: usize = 512 << 10;

/// The pool of a context and its clones. It lasts only as long as some work holds it, so an idle
/// run keeps no threads, and the process may fork.
pub type SharedPool = Arc<Mutex<Weak<Pool>>>;

/// Threads that start when they are first needed.
#[derive(Default)]
pub struct Pool(OnceLock<Option<ThreadPool>>);

impl Pool {
    /// Under a limit on processes it makes do with fewer threads, or with none.
    fn start(&self, threads: usize) -> Option<&ThreadPool> {
        let halves = std::iter::successors(Some(threads), |threads| Some(threads / 2));
        let build = |threads| {
            ThreadPoolBuilder::new()
                .num_threads(threads)
                .stack_size(STACK)
                // The Python module knows our threads by this name.
                .thread_name(|_| "trace-convert".to_owned())
                .build()
        };
        let start = || halves.take_while(|&threads| threads > 1).find_map(|it| build(it).ok());
        self.0.get_or_init(start).as_ref()
    }
}

/// As many of `threads` as the process's limits on memory leave room for, and at least one.
pub fn affordable(threads: usize) -> usize {
    #[cfg(target_os = "linux")]
    let threads = {
        use rustix::process::{Resource, getrlimit};
        // A thread has a stack and buffers, and glibc reserves 64 MiB of addresses for its heap.
        let room = [(Resource::Data, 8 << 20), (Resource::As, 256 << 20)]
            .into_iter()
            .filter_map(|(limit, each)| usize::try_from(getrlimit(limit).current? / each).ok());
        room.fold(threads, usize::min)
    };
    threads.max(1)
}

/// For a thread that spends its time waiting for another, and so must not take one of the pool's.
pub fn new_thread() -> thread::Builder {
    thread::Builder::new().stack_size(STACK)
}

impl Context {
    /// Holding this keeps the threads from one piece of work to the next.
    pub fn pool(&self) -> Arc<Pool> {
        let mut shared = self.pool.lock().unwrap_or_else(PoisonError::into_inner);
        let pool = shared.upgrade().unwrap_or_default();
        *shared = Arc::downgrade(&pool);
        pool
    }

    /// The results of two jobs, the first of which runs on another thread if there may be one.
    pub fn join<A: Send, B>(
        &self,
        first: impl FnOnce() -> A + Send,
        second: impl FnOnce() -> B,
    ) -> (A, B) {
        let pool = self.pool();
        let Some(pool) = pool.start(self.threads) else { return (first(), second()) };
        let mut result = None;
        let other = pool.in_place_scope(|scope| {
            scope.spawn(|_| result = Some(first()));
            second()
        });
        (result.expect("a scope waits for its jobs"), other)
    }

    /// The results of `work` on each of `jobs`, in their order.
    pub fn map<J: Send, R: Send>(
        &self,
        jobs: impl IntoIterator<Item = J>,
        work: impl Fn(J) -> R + Sync,
    ) -> Vec<R> {
        let slots: Vec<_> = jobs.into_iter().map(|job| Mutex::new((Some(job), None))).collect();
        self.repeat(slots.len(), &|number| {
            let (job, result) = &mut *slots[number].lock().unwrap_or_else(PoisonError::into_inner);
            *result = job.take().map(&work);
        });
        slots.into_iter().filter_map(|slot| slot.into_inner().ok()?.1).collect()
    }

    /// Calls `work` with each number below `count`. All callers share one compiled copy of this.
    fn repeat(&self, count: usize, work: &(dyn Fn(usize) + Sync)) {
        let pool = self.pool();
        match (count > 1).then(|| pool.start(self.threads)).flatten() {
            Some(pool) => {
                pool.install(|| (0..count).into_par_iter().with_max_len(1).for_each(work))
            }
            None => (0..count).for_each(work),
        }
    }

    /// Has the threads `work` on the parts that `produce` feeds in, and gives `consume` the results
    /// in the order of the parts. The first error ends it.
    ///
    /// `produce` and `consume` take turns on the caller's thread. About one part for each thread
    /// is under way at a time, so a part and its result should stay within 2 MB together.
    pub fn pipeline<P: Send, R: Send, T>(
        &self,
        produce: impl FnOnce(&mut Feed<'_, P>) -> Result<T>,
        work: impl Fn(P) -> Result<R> + Sync,
        mut consume: impl FnMut(R) -> Result<()>,
    ) -> Result<T> {
        let pool = self.pool();
        let Some(pool) = pool.start(self.threads) else {
            return produce(&mut |part| consume(work(part)?));
        };
        let (work, most) = (&work, self.most_parts.min(pool.current_num_threads() + 2));
        pool.in_place_scope_fifo(|scope| {
            let mut under_way = VecDeque::new();
            let produced = produce(&mut |part| {
                let (sender, result) = mpsc::sync_channel(1);
                // No one waits for the result once another part has failed.
                scope.spawn_fifo(move |_| _ = sender.send(work(part)));
                under_way.push_back(result);
                let due = under_way.len().saturating_sub(most);
                under_way.drain(..due).try_for_each(|result| consume(wait_for(&result)?))
            })?;
            under_way.iter().try_for_each(|result| consume(wait_for(result)?)).map(|()| produced)
        })
    }

    /// The same threads, for a [pipeline](Self::pipeline) of larger parts, of which fewer may be
    /// under way.
    #[allow(dead_code, reason = "only some output formats use it")]
    pub fn at_most(&self, parts: usize) -> Self {
        Self { most_parts: parts, ..self.clone() }
    }

    /// A [pipeline](Self::pipeline) whose parts come from an iterator.
    #[allow(dead_code, reason = "only some output formats use it")]
    pub fn map_in_order<P: Send, R: Send>(
        &self,
        parts: impl IntoIterator<Item = P>,
        work: impl Fn(P) -> Result<R> + Sync,
        consume: impl FnMut(R) -> Result<()>,
    ) -> Result<()> {
        self.pipeline(|feed| parts.into_iter().try_for_each(feed), work, consume)
    }
}

/// Takes the next part of a [pipeline](Context::pipeline).
pub type Feed<'a, P> = dyn FnMut(P) -> Result<()> + 'a;

/// A thread of the pool does other jobs while it waits, since the awaited one may be among them.
fn wait_for<R>(result: &Receiver<Result<R>>) -> Result<R> {
    loop {
        if let Ok(result) = result.try_recv() {
            return result;
        }
        if rayon::yield_now() != Some(Yield::Executed) {
            // Only a job that panics gives no result, and its scope passes the panic on.
            return result.recv().unwrap_or_else(|_| Err(Error::cancelled()));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    fn with_threads(threads: usize) -> Context {
        Context { threads, ..Context::default() }
    }

    #[test]
    fn a_pipeline_keeps_its_order_and_its_bound() {
        for threads in [1, 2, 9] {
            let (fed, mut squares) = (Cell::new(0), Vec::new());
            let parts = (0..500).inspect(|_| fed.set(fed.get() + 1));
            let consume = |square| {
                squares.push(square);
                assert!(fed.get() - squares.len() <= threads + 2);
                Ok(())
            };
            with_threads(threads).map_in_order(parts, |it: u32| Ok(it * it), consume).unwrap();
            assert!(squares.into_iter().eq((0..500).map(|it| it * it)));
        }
    }

    #[test]
    fn an_error_ends_a_pipeline_after_the_parts_before_it() {
        let work = |part| if part == 40 { Err(Error::cancelled()) } else { Ok(()) };
        let mut consumed = 0;
        let outcome = with_threads(4).map_in_order(0.., work, |()| {
            consumed += 1;
            Ok(())
        });
        assert!(outcome.is_err() && consumed == 40);
    }

    #[test]
    fn every_thread_may_run_a_pipeline_of_its_own() {
        let context = with_threads(2);
        let sums = context.map(0..8, |job| {
            let mut sum = 0;
            let add = |part| {
                sum += part;
                Ok(())
            };
            context.map_in_order(0..100, |part| Ok(job * part), add).map(|()| sum).unwrap()
        });
        assert!(sums.into_iter().eq((0..8).map(|job| job * 4950)));
    }
}
