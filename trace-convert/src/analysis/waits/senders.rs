//! Waiting for messages that have not been sent yet.

use std::collections::BTreeMap;

use foldhash::HashMap;
use trace_format::timeline::Message;
use trace_format::{Time, Trace};

use super::ledger::{Bookmark, Ledger};
use super::{Pattern, Wait};
use crate::analysis::names::{Kind, Names};

pub struct Senders<'a> {
    trace: &'a Trace,
    names: &'a Names<'a>,
    /// By position.
    first_threads: Vec<Receiver>,
    other_threads: BTreeMap<(usize, u32), Receiver>,
    /// For a sender and a receiver, the sender's waiting as of their last message.
    met: HashMap<(u32, u32), Bookmark>,
}

/// A thread that receives.
#[derive(Clone, Default)]
struct Receiver {
    /// The longest wait of its current call, which is the only one that counts.
    longest: Option<Wait>,
    charged_until: Option<Time>,
}

impl Receiver {
    fn offer(&mut self, wait: Wait, ledger: &mut Ledger) {
        match self.longest {
            Some(longest) if longest.from != wait.from => self.charge(ledger),
            Some(longest) if longest.until >= wait.until => return,
            _ => {}
        }
        self.longest = Some(wait);
    }

    fn charge(&mut self, ledger: &mut Ledger) {
        let Some(mut wait) = self.longest.take() else { return };
        // With wrong clocks a message can turn up after its call has ended. No time counts twice.
        wait.from = self.charged_until.map_or(wait.from, |charged| charged.max(wait.from));
        self.charged_until = Some(wait.from.max(wait.until));
        ledger.charge(wait);
    }
}

impl<'a> Senders<'a> {
    pub fn new(trace: &'a Trace, names: &'a Names<'a>) -> Self {
        Self {
            trace,
            names,
            first_threads: vec![Receiver::default(); trace.ranks().len()],
            other_threads: BTreeMap::new(),
            met: HashMap::default(),
        }
    }

    pub fn add(&mut self, Message { send, receive, .. }: &Message, ledger: &mut Ledger) {
        let (from, to) = (send.place.rank, receive.place.rank);
        let Some((latecomer, waiter)) = self.trace.position(from).zip(self.trace.position(to))
        else {
            return;
        };
        let met = self.met.insert((from, to), ledger.bookmark(latecomer)).unwrap_or_default();
        let Some(call) = receive.call else { return };
        let until = send.call.map_or(send.time, |call| call.start).min(receive.time);
        if until > call.start && self.names.kind(call.category) != Kind::Test {
            let wait = Wait {
                pattern: Pattern::LateSender,
                call: self.names.id(call.category),
                from: call.start,
                until,
                waiter,
                latecomer,
                cause: ledger.cause(waiter, latecomer, met, until - call.start),
            };
            self.receiver(waiter, receive.place.thread).offer(wait, ledger);
        }
    }

    pub fn end_call(&mut self, position: usize, thread: u32, ledger: &mut Ledger) {
        self.receiver(position, thread).charge(ledger);
    }

    pub fn finish(self, ledger: &mut Ledger) {
        for mut receiver in self.first_threads.into_iter().chain(self.other_threads.into_values()) {
            receiver.charge(ledger);
        }
    }

    fn receiver(&mut self, position: usize, thread: u32) -> &mut Receiver {
        match thread {
            0 => &mut self.first_threads[position],
            _ => self.other_threads.entry((position, thread)).or_default(),
        }
    }
}
