//! Events that are decoded a few at a time, outside the loop that uses them.
//!
//! [`RankEvents::visit`](super::RankEvents::visit) is inlined into every loop over events. Keeping
//! these decoders out of it keeps those loops small, and quick to compile.

use super::spool;
use super::unlogged::Amended;
use crate::{Event, otf2};

/// The amended or spooled events that are decoded at once.
const BATCH: usize = 16;

#[derive(Clone, Debug)]
pub(super) enum Decoder<'a> {
    Amended(Box<Amended<'a>>),
    Otf2(Box<otf2::Events<'a>>),
    Spooled(spool::Events<'a>),
}

#[derive(Clone, Debug)]
pub(super) struct Batches<'a> {
    decoder: Decoder<'a>,
    batch: Vec<Event<'a>>,
    taken: usize,
}

impl<'a> Batches<'a> {
    pub fn new(decoder: Decoder<'a>) -> Self {
        Self { decoder, batch: Vec::new(), taken: 0 }
    }

    #[inline(always)]
    pub fn next(&mut self) -> Option<&Event<'a>> {
        if self.taken == self.batch.len() {
            self.refill();
        }
        self.batch.get(self.taken).inspect(|_| self.taken += 1)
    }

    #[inline(never)]
    fn refill(&mut self) {
        self.batch.clear();
        self.taken = 0;
        match &mut self.decoder {
            Decoder::Amended(events) => self.batch.extend(events.take(BATCH)),
            Decoder::Otf2(events) => events.fill(&mut self.batch),
            Decoder::Spooled(events) => self.batch.extend(events.take(BATCH)),
        }
    }
}
