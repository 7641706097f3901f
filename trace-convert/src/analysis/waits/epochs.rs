//! Waiting in the epochs of one-sided communication with post, start, complete and wait.
//!
//! Between a target and an origin, the nth post pairs with the nth start, and the nth complete with
//! the nth wait. Fences are collective calls, and are found with those.

use std::collections::VecDeque;

use foldhash::HashMap;
use trace_format::mpi::Operation;
use trace_format::{CommId, Place};

use super::candidate::Candidate;
use super::pattern::Pattern;
use super::search::Note;
use super::spans::{Moment, Span};

/// A window and a world rank.
type Member = (CommId, u32);

/// A pattern, a window, the world rank that signals and the one that waits.
type Link = (Pattern, CommId, u32, u32);

/// One side of a signal from one rank to another.
pub enum Signal {
    Given(Link, Moment),
    /// With the calls in which the wait for it may lie.
    Awaited(Link, [Option<Span>; 2]),
}

/// The epochs that some ranks have opened.
#[derive(Default)]
pub struct OpenEpochs {
    /// The origins of each rank's exposure epoch.
    exposed: HashMap<Member, Vec<u32>>,
    /// The targets of each rank's access epoch, and the call that started it.
    accessing: HashMap<Member, (Vec<u32>, Span)>,
}

impl OpenEpochs {
    /// Takes a call that has ended, with the partners that it logged. It returns whether the call
    /// is part of an epoch whose partners are known.
    pub fn leave(
        &mut self,
        operation: Operation,
        Place { comm: window, rank, .. }: Place,
        partners: Vec<u32>,
        (entry, call): (Moment, Span),
        notes: &mut Vec<Note>,
    ) -> bool {
        let (member, mut note) = ((window, rank), |signal| notes.push(Note::Signal(signal)));
        match operation {
            Operation::Post => {
                for &origin in &partners {
                    note(Signal::Given((Pattern::LatePost, window, rank, origin), entry));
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
                    note(Signal::Awaited((Pattern::LatePost, window, target, rank), calls));
                    note(Signal::Given((Pattern::EarlyWait, window, rank, target), entry));
                }
                !targets.is_empty()
            }
            Operation::WaitForAccess => {
                let (origins, calls) =
                    (self.exposed.remove(&member).unwrap_or_default(), [Some(call), None]);
                for &origin in &origins {
                    note(Signal::Awaited((Pattern::EarlyWait, window, origin, rank), calls));
                }
                !origins.is_empty()
            }
            _ => false,
        }
    }
}

/// For each link, the signals whose other side has yet to come.
#[derive(Default)]
pub struct Epochs(HashMap<Link, VecDeque<Signal>>);

impl Epochs {
    pub fn add(&mut self, signal: Signal, found: &mut Vec<Candidate>) {
        let (Signal::Given(link, _) | Signal::Awaited(link, _)) = signal;
        let queue = self.0.entry(link).or_default();
        match (queue.front(), &signal) {
            (Some(&Signal::Given(_, given)), &Signal::Awaited(_, calls))
            | (Some(&Signal::Awaited(_, calls)), &Signal::Given(_, given)) => {
                let during = calls.into_iter().flatten().filter(|call| given.time <= call.end);
                found.extend(during.filter_map(|call| Candidate::new(link.0, call, given)));
                queue.pop_front();
            }
            _ => queue.push_back(signal),
        }
        if queue.is_empty() {
            self.0.remove(&link);
        }
    }
}
