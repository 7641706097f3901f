//! Choosing among the candidates of each call, and putting the waits in the order of their ends.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use trace_format::Time;

use super::candidate::Candidate;
use super::pattern::Pattern;
use crate::analysis::locations::{Location, Locations};
use crate::error::Result;
use crate::scratch::{Keyed, Sorted};

/// Gives `sink` the waits in the order in which they end. No two of one thread overlap.
///
/// As in Scalasca, a call has only its longest wait, and a late sender there excludes a late
/// receiver. If the call went on after that, the longest other candidate may explain the rest.
pub fn choose(
    candidates: Sorted<Candidate>,
    locations: &Locations,
    mut sink: impl FnMut(&Candidate) -> Result<()>,
) -> Result<()> {
    let mut queue = Queue { heap: BinaryHeap::new(), waits: Vec::new(), vacant: Vec::new() };
    let mut waited_until = vec![f64::MIN; locations.all().len()];
    // The candidates of the calls that start at one time.
    let mut batch = Vec::<Candidate>::new();
    let mut candidates = candidates.peekable();
    while let Some(candidate) = candidates.next().transpose()? {
        batch.push(candidate);
        if matches!(candidates.peek(), Some(Ok(next)) if next.key() == candidate.key()) {
            continue;
        }
        queue.drain_until(candidate.key(), &mut sink)?;
        batch.sort_by_key(|candidate| candidate.waiter);
        for of_call in batch.chunk_by(|a, b| a.waiter == b.waiter) {
            let until = &mut waited_until[locations.position(of_call[0].waiter)];
            for mut wait in waits_of(of_call).into_iter().flatten() {
                wait.start = wait.start.max(*until);
                if wait.end > wait.start {
                    *until = wait.end;
                    queue.push(wait);
                }
            }
        }
        batch.clear();
    }
    queue.drain_until(u64::MAX, &mut sink)
}

fn waits_of(candidates: &[Candidate]) -> [Option<Candidate>; 2] {
    let by_end = |a: &Candidate, b: &Candidate| a.end.total_cmp(&b.end);
    let longest = |keep: fn(Pattern) -> bool| {
        candidates.iter().copied().filter(|it| keep(it.pattern())).max_by(by_end)
    };
    let first = longest(|pattern| !pattern.is_inferred() && pattern != Pattern::LateReceiver)
        .or_else(|| longest(|pattern| pattern == Pattern::LateReceiver));
    let explained_until = first.map_or(f64::MIN, |wait| wait.end);
    let rest = candidates.iter().filter_map(|it| it.inferred_after(explained_until)).max_by(by_end);
    [first, rest]
}

/// The waits that have begun, by their ends. Each thread has at most two.
struct Queue {
    heap: BinaryHeap<Reverse<(u64, Location, u32)>>,
    waits: Vec<Candidate>,
    vacant: Vec<u32>,
}

impl Queue {
    fn push(&mut self, wait: Candidate) {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.waits.push(wait);
            self.waits.len() as u32 - 1
        });
        self.waits[slot as usize] = wait;
        self.heap.push(Reverse((Time::from_seconds(wait.end).sort_key(), wait.waiter, slot)));
    }

    fn drain_until(
        &mut self,
        key: u64,
        sink: &mut impl FnMut(&Candidate) -> Result<()>,
    ) -> Result<()> {
        while let Some(&Reverse((_, _, slot))) = self.heap.peek().filter(|next| next.0.0 <= key) {
            self.heap.pop();
            self.vacant.push(slot);
            sink(&self.waits[slot as usize])?;
        }
        Ok(())
    }
}
