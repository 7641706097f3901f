//! Turning the timeline's items into slices on tracks, for either of Perfetto's formats.
//!
//! A message is two slices of no length joined by a flow, since Perfetto would reverse a flow that
//! joined the calls themselves whenever the receiver came first.

use std::io;
use std::num::NonZero;

use foldhash::HashMap;
use smallvec::SmallVec;
use trace_format::timeline::{Endpoint, Instant, Item, LinkEnd, Message, Sample, State};
use trace_format::{CounterId, Link, Partner, Place, Time, Trace, Warnings};

use super::colors::Color;
use super::encoder::{Anchor, Encoder, Slice, Span, shown_name};
use super::pace::{self, Nanos, SLIGHT};
use super::tracks::{Parent, Row, TrackId, Tracks};
use crate::export::arguments::{self, Argument};
use crate::rank_set::RankSet;
use crate::selection::Selection;

/// The ends of the links at one state.
type Links = SmallVec<[(Nanos, Link); 2]>;

pub struct Canvas<'a, E> {
    trace: &'a Trace,
    pub encoder: E,
    tracks: Tracks<'a>,
    origin: Time,
    colors: Vec<Color>,
    /// For each track, when the last slice that has been written to it ends.
    last_ends: Vec<Nanos>,
    /// By rank, thread and counter.
    counters: HashMap<(u32, u32, CounterId), TrackId>,
    flows: u64,
    /// Those of the states that are open, by rank and the number of the state.
    links: HashMap<(u32, NonZero<u64>), Links>,
    /// How many slices have been written, for which Perfetto's importer takes about equal time.
    pub slices: u64,
    pub warnings: Warnings,
}

impl<'a, E: Encoder> Canvas<'a, E> {
    pub fn new(selection: &'a Selection, encoder: E) -> Self {
        let trace = selection.trace();
        Self {
            trace,
            encoder,
            tracks: Tracks::new(trace),
            origin: selection.run().origin(),
            colors: Color::of_categories(trace),
            last_ends: Vec::new(),
            counters: HashMap::default(),
            flows: 0,
            links: HashMap::default(),
            slices: 0,
            warnings: Warnings::default(),
        }
    }

    #[inline]
    pub fn nanos(&self, time: Time) -> Nanos {
        pace::nanos(self.origin, time)
    }

    /// A track that belongs to no thread. With a `unit` it is a counter.
    pub fn add_track(
        &mut self,
        parent: Parent,
        name: impl Into<String>,
        unit: Option<&str>,
    ) -> io::Result<TrackId> {
        let unit = unit.map(str::to_owned);
        self.tracks.add(parent, name.into(), unit, |track| self.encoder.track(track))
    }

    /// Puts a rank next under the top track, where it would otherwise be a process.
    pub fn list_rank(&mut self, top: TrackId, rank: u32, label: String) -> io::Result<()> {
        self.tracks.list(top, rank, label, |track| self.encoder.track(track)).map(drop)
    }

    #[inline(always)]
    pub fn thread_track(&mut self, place: Place) -> io::Result<TrackId> {
        self.tracks.of_thread(place, |track| self.encoder.track(track))
    }

    /// Another track of a thread.
    pub fn row_track(&mut self, place: Place, row: Row) -> io::Result<TrackId> {
        self.tracks.find(place.rank, place.thread, row, |track| self.encoder.track(track))
    }

    #[inline(always)]
    pub fn item(&mut self, item: &Item<'_>) -> io::Result<()> {
        match item {
            Item::State(state) => self.state(state),
            Item::Instant(instant) => self.instant(instant),
            Item::Message(message) => self.arrow(message),
            Item::Unmatched(end) => self.lone_end(end),
            Item::Sample(sample) => self.sample(sample),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    pub fn state(&mut self, state: &State<'_>) -> io::Result<()> {
        let (track, span) = self.place(state)?;
        self.note_written(track, span);
        self.write_state(track, span, state)
    }

    #[inline(always)]
    fn write_state(&mut self, track: TrackId, span: Span, state: &State<'_>) -> io::Result<()> {
        if !self.links.is_empty()
            && let Some(links) = self.links.remove(&(state.place.rank, state.number))
        {
            return self.encoder.linked_state(track, span, state, &links);
        }
        self.encoder.state(track, span, state)
    }

    /// Keeps the end of a link for its state, which must then be drawn.
    pub fn link(&mut self, &LinkEnd { link, place, time, state, .. }: &LinkEnd) {
        let Some(state) = state else {
            let example = || format!("{place} at {time:.6} s");
            return self.warnings.warn(
                "lost_flows",
                "ends of flows outside any state, left out",
                example,
            );
        };
        let end = (self.nanos(time), link);
        self.links.entry((place.rank, state)).or_default().push(end);
    }

    /// A state with the `targets` of a one-sided call as arguments, and with `parts` inside it.
    pub fn detailed_state(
        &mut self,
        state: &State<'_>,
        targets: &[Partner],
        parts: &[([Time; 2], Slice<'_>)],
    ) -> io::Result<()> {
        let (track, span) = self.place(state)?;
        // A part might cut across a state that is nested in this one.
        let has_nested = self.last_end(track) > span.start;
        let mut free_from = span.start;
        for (times, part) in parts {
            let [start, end] = times.map(|time| self.nanos(time).min(span.end));
            // A loop of tests may wait through many calls.
            if has_nested || start + SLIGHT < span.start {
                let declare = |track: &_| self.encoder.track(track);
                let lane = self.tracks.free_lane(state.place, [start, end], declare)?;
                self.slice(lane, Span::new(start, end), part)?;
                continue;
            }
            let start = start.max(free_from);
            if start < end {
                self.slice(track, Span { start, end, shares_start: start == span.start }, part)?;
                free_from = end;
            }
        }
        self.note_written(track, span);
        match targets {
            [] => self.write_state(track, span, state),
            _ => self.encoder.slice(track, span, &self.one_sided(state, targets)),
        }
    }

    /// A part that comes after all of its thread's states have been drawn.
    pub fn last_part(
        &mut self,
        place: Place,
        (times, part): &([Time; 2], Slice<'_>),
    ) -> io::Result<()> {
        let [start, end] = times.map(|time| self.nanos(time));
        let mut track = self.thread_track(place)?;
        if self.last_end(track) > start {
            track =
                self.tracks.free_lane(place, [start, end], |track| self.encoder.track(track))?;
        }
        self.slice(track, Span::new(start, end), part)
    }

    pub fn slice(&mut self, track: TrackId, span: Span, slice: &Slice<'_>) -> io::Result<()> {
        self.note_written(track, span);
        self.encoder.slice(track, span, slice)
    }

    pub fn instant(&mut self, instant: &Instant<'_>) -> io::Result<()> {
        let track = self.thread_track(instant.place)?;
        self.slices += 1;
        self.encoder.instant(track, self.nanos(instant.time), instant)
    }

    fn sample(&mut self, &Sample { counter, place, time, value, .. }: &Sample) -> io::Result<()> {
        let key = (place.rank, place.thread, counter);
        let counter = self.trace.counter(counter);
        if !value.is_finite() {
            let what = "values of counters that are no finite number, left out";
            self.warnings
                .warn("lost_counter_values", what, || format!("{:?} on {place}", counter.name()));
            return Ok(());
        }
        if !self.counters.contains_key(&key) {
            let name = match place.thread {
                0 => shown_name(counter.name()).to_owned(),
                thread => format!("{}, thread {thread}", counter.name()),
            };
            let track = self.add_track(Parent::Rank(place.rank), name, Some(counter.unit()))?;
            self.counters.insert(key, track);
        }
        self.encoder.sample(self.counters[&key], self.nanos(time), value)
    }

    /// A pause has a track of its own, since it need not nest with the rank's states.
    pub fn pause(&mut self, rank: u32, start: Time, end: Time) -> io::Result<()> {
        let track = self.tracks.find(rank, 0, Row::Pauses, |track| self.encoder.track(track))?;
        let span = Span::new(self.nanos(start), self.nanos(end));
        self.slice(track, span, &Slice::new("pause", "log paused", Color::Brown))
    }

    #[inline]
    pub fn arrow(&mut self, Message { send, receive, .. }: &Message) -> io::Result<()> {
        self.flows += 1;
        let (sent, received) = (self.nanos(send.time), self.nanos(receive.time));
        let moved = match received > sent {
            true => 0,
            false => pace::earliest_receive(self.origin, send) - received,
        };
        if moved > SLIGHT {
            self.warnings.warn(
                "backward_messages",
                "receives before their send, which Perfetto cannot draw, shown at the send's time",
                || format!("{} at {:.6} s", receive.place, receive.time),
            );
        }
        let (flow, peer, shares_start) = (Some(self.flows), None, false);
        let anchor =
            Anchor { end: send, described: send, time: sent, flow, peer, moved: 0, shares_start };
        self.anchor(anchor)?;
        self.anchor(Anchor { end: receive, time: received + moved, moved, ..anchor })
    }

    /// One end of a message whose other end is not drawn.
    pub fn lone_end(&mut self, end: &Endpoint) -> io::Result<()> {
        let (time, peer) = (self.nanos(end.time), arguments::peer_of(self.trace, end));
        let (flow, shares_start) = (None, false);
        self.anchor(Anchor { end, described: end, time, flow, peer, moved: 0, shares_start })
    }

    #[inline(always)]
    fn anchor(&mut self, mut anchor: Anchor<'_>) -> io::Result<()> {
        let track = self.thread_track(anchor.end.place)?;
        anchor.shares_start = self.last_end(track) <= anchor.time
            && anchor.moved == 0
            && pace::starts_call(self.origin, anchor.end);
        self.slices += 1;
        self.encoder.anchor(track, &anchor)
    }

    /// The track and the times of a state's slice.
    #[inline(always)]
    fn place(&mut self, state: &State<'_>) -> io::Result<(TrackId, Span)> {
        let (start, end) = (self.nanos(state.start), self.nanos(state.end));
        let track = self.tracks.of_state(state, [start, end], |track| self.encoder.track(track))?;
        let shares_start = Tracks::is_with_parent(state)
            && state.parent_start.is_some_and(|parent| self.nanos(parent) == start);
        Ok((track, Span { start, end, shares_start }))
    }

    #[inline(always)]
    fn last_end(&self, track: TrackId) -> Nanos {
        self.last_ends.get(track.0 as usize).copied().unwrap_or_default()
    }

    #[inline(always)]
    fn note_written(&mut self, track: TrackId, span: Span) {
        let track = track.0 as usize;
        if self.last_ends.len() <= track {
            self.last_ends.resize(track + 1, 0);
        }
        self.last_ends[track] = span.end;
        self.slices += 1;
    }

    fn one_sided(&self, call: &State<'_>, targets: &[Partner]) -> Slice<'a> {
        let name = shown_name(self.trace.category(call.category).name()).into();
        let color = self.colors[call.category.index()];
        let mut slice = Slice { name, kind: None, color, arguments: Vec::new() };
        let mut add = |name: &str, value| slice.add(name.to_owned(), value);
        arguments::of_state(self.trace, call, &mut add);
        if !call.finished {
            add("unfinished", Argument::True);
        }
        if let Some(site) = call.site {
            arguments::of_site(&self.trace.sites()[site.index()], &mut add);
        }
        match targets {
            [target] => add("target", Argument::Integer(target.rank.into())),
            _ => {
                let ranks: RankSet = targets.iter().map(|target| target.rank).collect();
                add("targets", Argument::Text(ranks.to_string()));
            }
        }
        if let bytes @ 1.. = targets.iter().fold(0_i64, |sum, to| sum.saturating_add(to.bytes)) {
            add("bytes", Argument::Integer(bytes));
        }
        slice
    }
}
