//! Samples as nested slices on a track below their thread's, and the kernel's counts as counters.
//!
//! A sample is drawn over the time that it stands for, up to the moment at which it was taken. Where
//! the next adjoins it, the functions that both are in go on as one slice.

use std::collections::BTreeMap;
use std::io;

use trace_format::{Event, EventKind, Helper, StackSample, ThreadState, Trace, Usage};

use super::canvas::Canvas;
use super::colors::Color;
use super::encoder::{Encoder, Slice, Span};
use super::pace::Nanos;
use super::tracks::{Parent, Row, TrackId};
use crate::analysis::samples::stacks::{Functions, Owner};
use crate::export::arguments::Argument;

/// Samples adjoin if the time between them is at most this share of the later one's.
const ADJOINING: f64 = 0.5;

/// The most functions of a stack that are drawn, from the outermost.
const DEPTH: usize = 100;

/// The name and the unit of each counter.
const COUNTERS: [(&str, &str); 6] = [
    ("on a core", "%"),
    ("waiting for a core", "%"),
    ("page faults", "1/s"),
    ("read", "B/s"),
    ("written", "B/s"),
    ("memory", "B"),
];

/// A slice whose end is not yet known.
struct Open<'a> {
    name: &'a str,
    color: Color,
    start: Nanos,
    /// Its first sample's line.
    line: Option<String>,
}

struct Lane<'a> {
    track: TrackId,
    /// From the outermost.
    open: Vec<Open<'a>>,
    end: Nanos,
}

pub struct Samples<'a> {
    functions: Functions<'a>,
    /// By rank and thread.
    lanes: BTreeMap<(u32, u32, Option<Helper>), Lane<'a>>,
    /// The tracks of a thread's counters, and the time of their latest values.
    counters: BTreeMap<(u32, u32), (Vec<TrackId>, Nanos)>,
}

impl<'a> Samples<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let (lanes, counters) = Default::default();
        Self { functions: Functions::new(trace.stacks()), lanes, counters }
    }

    pub fn add(
        &mut self,
        event: &Event<'_>,
        canvas: &mut Canvas<'a, impl Encoder>,
    ) -> io::Result<()> {
        match event.kind {
            EventKind::Stack(sample) => self.sample(event, sample, canvas),
            EventKind::Usage(usage) if usage.helper.is_none() && usage.seconds > 0.0 => {
                self.usage(event, usage, canvas)
            }
            _ => Ok(()),
        }
    }

    pub fn finish(self, canvas: &mut Canvas<'a, impl Encoder>) -> io::Result<()> {
        self.lanes.into_values().try_for_each(|mut lane| lane.close(0, canvas))
    }

    fn sample(
        &mut self,
        event: &Event<'_>,
        sample: StackSample,
        canvas: &mut Canvas<'a, impl Encoder>,
    ) -> io::Result<()> {
        let Some(stack) = sample.stack else { return Ok(()) };
        let key = (event.place.rank, event.place.thread, sample.helper);
        let track = canvas.row_track(event.place, Row::Samples(sample.helper))?;
        let lane = self.lanes.entry(key).or_insert(Lane { track, open: Vec::new(), end: 0 });
        let (end, length) =
            (canvas.nanos(sample.time(event.time)), f64::from(sample.seconds) * 1e9);
        if end <= lane.end {
            return Ok(());
        }
        let mut start = end.saturating_sub(length as Nanos);
        if start.saturating_sub(lane.end) as f64 > ADJOINING * length {
            lane.close(0, canvas)?;
        } else {
            start = lane.end;
        }

        let (links, callee) = self.functions.named(stack);
        let frames = links.iter().rev().map(|link| {
            let color = if link.owner == Owner::User { Color::Green } else { Color::Olive };
            (self.functions.name(link.function), color, link.frame.line.map(|_| link.frame))
        });
        let callee = callee.map(|callee| (self.functions.name(callee), Color::Forest, None));
        let state = match sample.state {
            ThreadState::Faulting => Some(("page fault", Color::Yellow, None)),
            state if state.is_blocked() => Some(("blocked", Color::Amber, None)),
            _ => None,
        };
        let path = Vec::from_iter(frames.take(DEPTH).chain(callee).chain(state));
        let shared =
            lane.open.iter().zip(&path).take_while(|(open, new)| open.name == new.0).count();
        lane.close(shared, canvas)?;
        for &(name, color, frame) in &path[shared..] {
            lane.open.push(Open { name, color, start, line: frame.map(ToString::to_string) });
        }
        lane.end = end;
        Ok(())
    }

    fn usage(
        &mut self,
        event: &Event<'_>,
        usage: Usage,
        canvas: &mut Canvas<'a, impl Encoder>,
    ) -> io::Result<()> {
        let (rank, thread) = (event.place.rank, event.place.thread);
        let (tracks, latest) = self.counters.entry((rank, thread)).or_default();
        for (name, unit) in &COUNTERS[tracks.len()..] {
            let name =
                if thread == 0 { (*name).to_owned() } else { format!("{name}, thread {thread}") };
            tracks.push(canvas.add_track(Parent::Rank(rank), name, Some(unit))?);
        }
        // A counter keeps its value until the next, so each is given at the start of its interval.
        *latest = canvas.nanos(event.time + -f64::from(usage.seconds)).max(*latest);
        let rates =
            [100.0 * usage.on_core, 100.0 * usage.no_core, usage.faults, usage.read, usage.written];
        let rates = rates.map(|amount| f64::from(amount) / f64::from(usage.seconds));
        let mut values = tracks.iter().zip(rates.into_iter().chain([usage.resident.into()]));
        values.try_for_each(|(&track, value)| canvas.encoder.sample(track, *latest, value.round()))
    }
}

impl Lane<'_> {
    /// Ends all slices but the outermost `kept`.
    fn close(&mut self, kept: usize, canvas: &mut Canvas<'_, impl Encoder>) -> io::Result<()> {
        while self.open.len() > kept
            && let Some(Open { name, color, start, line }) = self.open.pop()
        {
            let mut slice = Slice::new("sample", super::encoder::shown_name(name), color);
            line.into_iter().for_each(|line| slice.add("site", Argument::Text(line)));
            let shares_start = self.open.last().is_some_and(|outer| outer.start == start);
            canvas.slice(self.track, Span { start, end: self.end, shares_start }, &slice)?;
        }
        Ok(())
    }
}
