//! Waiting in the epochs of one-sided communication with post, start, complete and wait.
//!
//! Between a target and an origin, the nth post pairs with the nth start, and the nth complete with
//! the nth wait. Fences are collective calls, and are found with those.

use std::collections::VecDeque;

use foldhash::HashMap;
use trace_format::CommId;
use trace_format::mpi::Operation;

use super::calls::{Moment, Span};
use super::candidate::Candidate;
use super::pattern::Pattern;

/// A window and a world rank.
type Member = (CommId, u32);

/// The signals from one rank to another that the other has yet to wait for, or the reverse.
#[derive(Default)]
struct Queue {
    signals: VecDeque<Moment>,
    /// The calls in which the wait for each signal may lie.
    waits: VecDeque<[Option<Span>; 2]>,
}

#[derive(Default)]
pub struct Epochs {
    /// The origins of each rank's open exposure epoch.
    exposed: HashMap<Member, Vec<u32>>,
    /// The targets of each rank's open access epoch, and the call that started it.
    accessing: HashMap<Member, (Vec<u32>, Span)>,
    /// By pattern, window, signalling rank and waiting rank.
    queues: HashMap<(Pattern, CommId, u32, u32), Queue>,
}

impl Epochs {
    /// Takes a call that has ended, with the partners that it logged. It returns whether the call
    /// is part of an epoch whose partners are known.
    pub fn leave(
        &mut self,
        operation: Operation,
        member @ (window, rank): Member,
        partners: Vec<u32>,
        (entry, call): (Moment, Span),
        found: &mut Vec<Candidate>,
    ) -> bool {
        match operation {
            Operation::Post => {
                for &origin in &partners {
                    self.update((Pattern::LatePost, window, rank, origin), found, |it| {
                        it.signals.push_back(entry)
                    });
                }
                self.exposed.insert(member, partners);
                true
            }
            Operation::StartAccess => {
                let is_known = !partners.is_empty();
                self.accessing.insert(member, (partners, call));
                is_known
            }
            Operation::CompleteAccess => {
                let Some((targets, start)) = self.accessing.remove(&member) else { return false };
                // MPI may let the start return at once, and wait for the post only here.
                let calls = [Some(start), Some(call)];
                for &target in &targets {
                    self.update((Pattern::LatePost, window, target, rank), found, |it| {
                        it.waits.push_back(calls)
                    });
                    self.update((Pattern::EarlyWait, window, rank, target), found, |it| {
                        it.signals.push_back(entry)
                    });
                }
                !targets.is_empty()
            }
            Operation::WaitForAccess => {
                let origins = self.exposed.remove(&member).unwrap_or_default();
                for &origin in &origins {
                    let key = (Pattern::EarlyWait, window, origin, rank);
                    self.update(key, found, |it| it.waits.push_back([Some(call), None]));
                }
                !origins.is_empty()
            }
            _ => false,
        }
    }

    fn update(
        &mut self,
        key: (Pattern, CommId, u32, u32),
        found: &mut Vec<Candidate>,
        push: impl FnOnce(&mut Queue),
    ) {
        let queue = self.queues.entry(key).or_default();
        push(queue);
        if let Some((&signal, &calls)) = queue.signals.front().zip(queue.waits.front()) {
            let during = calls.into_iter().flatten().filter(|call| signal.time <= call.end);
            found.extend(during.filter_map(|call| Candidate::new(key.0, call, signal)));
            queue.signals.pop_front();
            queue.waits.pop_front();
        }
        if queue.signals.is_empty() && queue.waits.is_empty() {
            self.queues.remove(&key);
        }
    }
}
