//! What either of Perfetto's two formats must be able to write.

use std::borrow::Cow;
use std::io;

use trace_format::timeline::{Endpoint, Instant, State};
use trace_format::{Link, Rank};

use super::colors::Color;
use super::pace::Nanos;
use super::tracks::{Track, TrackId};
use crate::export::arguments::Argument;

/// One of Perfetto's formats. A process comes before its tracks, and a track before its slices.
///
/// Slices come in the order in which they end, so an inner one comes before the one around it.
pub trait Encoder {
    fn process(&mut self, rank: &Rank) -> io::Result<()>;
    fn track(&mut self, track: &Track) -> io::Result<()>;
    fn state(&mut self, track: TrackId, span: Span, state: &State<'_>) -> io::Result<()>;
    /// A state at which `links` start or end.
    fn linked_state(
        &mut self,
        track: TrackId,
        span: Span,
        state: &State<'_>,
        links: &[(Nanos, Link)],
    ) -> io::Result<()>;
    fn slice(&mut self, track: TrackId, span: Span, slice: &Slice<'_>) -> io::Result<()>;
    fn instant(&mut self, track: TrackId, time: Nanos, instant: &Instant<'_>) -> io::Result<()>;
    fn anchor(&mut self, track: TrackId, anchor: &Anchor<'_>) -> io::Result<()>;
    /// A value of a counter's track. It must be finite.
    fn sample(&mut self, track: TrackId, time: Nanos, value: f64) -> io::Result<()>;
    /// The bytes that have been written.
    fn position(&self) -> u64;
    fn finish(&mut self) -> io::Result<()>;
}

/// The times of a slice.
#[derive(Clone, Copy)]
pub struct Span {
    pub start: Nanos,
    pub end: Nanos,
    /// Whether it starts together with a slice around it, which has yet to be written.
    pub shares_start: bool,
}

impl Span {
    /// The times of a slice that lies in no other.
    pub fn new(start: Nanos, end: Nanos) -> Self {
        Self { start, end, shares_start: false }
    }
}

/// A slice of any name and arguments. It takes longer to write than a state.
pub struct Slice<'a> {
    pub name: Cow<'a, str>,
    /// What Perfetto calls its category, by which a query tells it from the trace's own states.
    pub kind: Option<&'static str>,
    pub color: Color,
    pub arguments: Vec<(Cow<'a, str>, Argument)>,
}

impl<'a> Slice<'a> {
    pub fn new(kind: &'static str, name: impl Into<Cow<'a, str>>, color: Color) -> Self {
        Self { name: name.into(), kind: Some(kind), color, arguments: Vec::new() }
    }

    pub fn add(&mut self, name: impl Into<Cow<'a, str>>, value: Argument) {
        self.arguments.push((name.into(), value));
    }
}

/// The slice for one end of a message.
#[derive(Clone, Copy)]
pub struct Anchor<'a> {
    pub end: &'a Endpoint,
    /// The end whose tag, size and communicator are shown: the send, if there is one.
    pub described: &'a Endpoint,
    pub time: Nanos,
    pub flow: Option<u64>,
    /// The rank at the other end, where no flow shows it.
    pub peer: Option<u32>,
    /// By how much a receive that was recorded before its send has been moved.
    pub moved: Nanos,
    /// Whether it is at the very start of its call, which has yet to be written.
    pub shares_start: bool,
}

impl Anchor<'_> {
    /// The names of the values that only some anchors have.
    pub const EXTRAS: [&'static str; 2] = ["peer", "moved_ns"];

    pub fn extras(&self) -> [Option<i64>; 2] {
        [self.peer.map(i64::from), (self.moved > 0).then_some(self.moved as i64)]
    }
}

/// Perfetto counts a slice without a name as a fault.
pub fn shown_name(name: &str) -> &str {
    if name.is_empty() { "(unnamed)" } else { name }
}

/// This lets code that is not hot be compiled once for both formats.
impl Encoder for &mut dyn Encoder {
    fn process(&mut self, rank: &Rank) -> io::Result<()> {
        (**self).process(rank)
    }

    fn track(&mut self, track: &Track) -> io::Result<()> {
        (**self).track(track)
    }

    fn state(&mut self, track: TrackId, span: Span, state: &State<'_>) -> io::Result<()> {
        (**self).state(track, span, state)
    }

    fn linked_state(
        &mut self,
        track: TrackId,
        span: Span,
        state: &State<'_>,
        links: &[(Nanos, Link)],
    ) -> io::Result<()> {
        (**self).linked_state(track, span, state, links)
    }

    fn slice(&mut self, track: TrackId, span: Span, slice: &Slice<'_>) -> io::Result<()> {
        (**self).slice(track, span, slice)
    }

    fn instant(&mut self, track: TrackId, time: Nanos, instant: &Instant<'_>) -> io::Result<()> {
        (**self).instant(track, time, instant)
    }

    fn anchor(&mut self, track: TrackId, anchor: &Anchor<'_>) -> io::Result<()> {
        (**self).anchor(track, anchor)
    }

    fn sample(&mut self, track: TrackId, time: Nanos, value: f64) -> io::Result<()> {
        (**self).sample(track, time, value)
    }

    fn position(&self) -> u64 {
        (**self).position()
    }

    fn finish(&mut self) -> io::Result<()> {
        (**self).finish()
    }
}
