//! How the events of one rank are read, in any format.

use std::iter::FusedIterator;
use std::ops::ControlFlow;

use super::{Store, spool};
use crate::{Communicator, Event, clog2};

/// The amended or spooled events that are decoded at once.
const BATCH: usize = 16;

/// What is left of a format's files once they are open.
///
/// A format that is read in place, in the files' order or through an index, is listed here. Any
/// other hands its events to an [`Importer`](super::Importer), which sorts a copy.
#[derive(Debug)]
pub(super) enum Streams {
    Clog2(Box<clog2::Streams>),
    #[cfg(feature = "otf2")]
    Otf2(Box<crate::otf2::Streams>),
    #[cfg(feature = "chrome")]
    Chrome(Box<crate::chrome::Streams>),
    Spooled(spool::Sorted),
}

impl Streams {
    pub fn events<'a>(
        &'a self,
        rank: u32,
        store: &'a Store,
        communicators: &'a [Communicator],
    ) -> RankEvents<'a> {
        let decoder = match self {
            Self::Clog2(streams) => {
                let events = streams.events(rank, |file| store.bytes(file), communicators);
                match (events, streams.amendments(rank)) {
                    (Some(events), _) if streams.is_stepwise(rank) => {
                        Some(Decoder::Stepwise(Box::new(clog2::Stepwise::new(events, streams))))
                    }
                    (Some(events), []) => return RankEvents(Cursor::Clog2(events)),
                    (events, list) => {
                        events.map(|it| Decoder::Amended(Box::new(clog2::Amended::new(it, list))))
                    }
                }
            }
            #[cfg(feature = "otf2")]
            Self::Otf2(streams) => {
                streams.events(rank, store).map(|it| Decoder::Otf2(Box::new(it)))
            }
            #[cfg(feature = "chrome")]
            Self::Chrome(streams) => {
                streams.events(rank, store).map(|it| Decoder::Chrome(Box::new(it)))
            }
            Self::Spooled(spool) => Some(Decoder::Spooled(spool.events(rank))),
        };
        RankEvents(Cursor::Batched(Batches { decoder, batch: Vec::new(), taken: 0 }))
    }
}

/// Decodes the events of one rank, a few at a time.
#[derive(Clone, Debug)]
enum Decoder<'a> {
    Amended(Box<clog2::Amended<'a>>),
    Stepwise(Box<clog2::Stepwise<'a>>),
    #[cfg(feature = "otf2")]
    Otf2(Box<crate::otf2::Events<'a>>),
    #[cfg(feature = "chrome")]
    Chrome(Box<crate::chrome::Events<'a>>),
    Spooled(spool::Events<'a>),
}

/// The events of one rank: see [`Trace::rank_events`](super::Trace::rank_events).
#[derive(Clone, Debug)]
pub struct RankEvents<'a>(Cursor<'a>);

/// Only plain CLOG2 is decoded inside the loop that uses its events. Keeping the other decoders out of
/// every such loop keeps those loops small, and quick to compile.
#[derive(Clone, Debug)]
enum Cursor<'a> {
    Clog2(clog2::Events<'a>),
    Batched(Batches<'a>),
}

#[derive(Clone, Debug)]
struct Batches<'a> {
    decoder: Option<Decoder<'a>>,
    batch: Vec<Event<'a>>,
    taken: usize,
}

impl<'a> Batches<'a> {
    #[inline(always)]
    fn next(&mut self) -> Option<&Event<'a>> {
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
            Some(Decoder::Stepwise(events)) => events.fill(&mut self.batch),
            Some(Decoder::Amended(events)) => self.batch.extend(events.take(BATCH)),
            #[cfg(feature = "otf2")]
            Some(Decoder::Otf2(events)) => events.fill(&mut self.batch),
            #[cfg(feature = "chrome")]
            Some(Decoder::Chrome(events)) => events.fill(&mut self.batch, BATCH),
            Some(Decoder::Spooled(events)) => self.batch.extend(events.take(BATCH)),
            None => {}
        }
    }
}

impl<'a> RankEvents<'a> {
    /// Prepares for reading on, after so many other ranks that this one has left the cache.
    #[inline]
    pub(super) fn prefetch(&self) {
        if let Cursor::Clog2(events) = &self.0 {
            events.prefetch();
        }
    }

    /// Shows `visit` the next events until it breaks, or there are no more. In a hot loop this is
    /// several times as fast as [`Iterator::next`], most of all if `visit` is `#[inline(always)]`.
    #[inline(always)]
    pub fn visit<B>(
        &mut self,
        mut visit: impl FnMut(&Event<'a>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        match &mut self.0 {
            Cursor::Clog2(events) => events.visit(visit),
            Cursor::Batched(events) => {
                while let Some(event) = events.next() {
                    visit(event)?;
                }
                ControlFlow::Continue(())
            }
        }
    }
}

impl<'a> Iterator for RankEvents<'a> {
    type Item = Event<'a>;

    fn next(&mut self) -> Option<Event<'a>> {
        self.visit(|event| ControlFlow::Break(*event)).break_value()
    }
}

impl FusedIterator for RankEvents<'_> {}
