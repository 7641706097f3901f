//! What Perfetto's two formats share: which slices go on which track, and at what times.
//!
//! A rank is a process. A message is two slices of no length joined by a flow, since Perfetto
//! would reverse a flow that joined the calls themselves whenever the receiver came first.

mod json;
mod pace;
mod protobuf;
mod schema;
mod tracks;
mod wire;

use std::io;

use crate::error::Result;
use crate::text::decimal_bytes;
use trace_format::timeline::{Endpoint, Instant, Item, Message, State, Timeline};
use trace_format::{Rank, Time, Trace, Warnings};

use super::arguments;
use crate::export::output::Output;
use crate::selection::Selection;
use pace::{Nanos, Pace};
use tracks::{Track, TrackId, Tracks};

/// Perfetto's UI needs about 3.5 times a JSON file's size in memory, and often has only 2 GB.
const LARGEST_JSON: u64 = 550_000_000;

pub fn write_json(selection: &Selection, out: &mut Output<'_>) -> Result<Warnings> {
    let mut warnings = draw(selection, json::Json::new(selection.trace(), out)?)?;
    if out.position() > LARGEST_JSON {
        warnings.warn("large_json", "JSON files too large for Perfetto's UI to load", || {
            format!(
                "{} uncompressed; write .pftrace, or cut it with --ranks, --from and --until",
                decimal_bytes(out.position())
            )
        });
    }
    Ok(warnings)
}

pub fn write_protobuf(selection: &Selection, out: &mut Output<'_>) -> Result<Warnings> {
    draw(selection, protobuf::Protobuf::new(selection.trace(), out)?)
}

/// The times of a state's slice.
#[derive(Clone, Copy)]
struct Span {
    start: Nanos,
    end: Nanos,
    /// Whether it starts together with a slice around it, which has yet to be written.
    shares_start: bool,
}

/// The slice for one end of a message.
struct Anchor<'a> {
    end: &'a Endpoint,
    /// The end whose tag, size and communicator are shown: the send, if there is one.
    described: &'a Endpoint,
    time: Nanos,
    flow: Option<u64>,
    /// The rank at the other end, where no flow shows it.
    peer: Option<u32>,
    /// By how much a receive that was recorded before its send has been moved.
    moved: Nanos,
}

impl Anchor<'_> {
    /// The names of the values that only some anchors have.
    const EXTRAS: [&'static str; 2] = ["peer", "moved_ns"];

    fn extras(&self) -> [Option<i64>; 2] {
        [self.peer.map(i64::from), (self.moved > 0).then_some(self.moved as i64)]
    }
}

/// One of Perfetto's formats. A process comes before its tracks, and a track before its slices.
trait Encoder {
    fn process(&mut self, rank: &Rank) -> io::Result<()>;
    fn track(&mut self, track: &Track) -> io::Result<()>;
    fn state(&mut self, track: TrackId, span: Span, state: &State<'_>) -> io::Result<()>;
    fn instant(&mut self, track: TrackId, time: Nanos, instant: &Instant<'_>) -> io::Result<()>;
    fn anchor(&mut self, track: TrackId, anchor: &Anchor<'_>) -> io::Result<()>;
    fn finish(self) -> io::Result<()>;
}

/// Perfetto counts a slice without a name as a fault.
fn shown_name(name: &str) -> &str {
    if name.is_empty() { "(unnamed)" } else { name }
}

fn draw(selection: &Selection, mut encoder: impl Encoder) -> Result<Warnings> {
    let trace = selection.trace();
    selection.ranks().try_for_each(|rank| encoder.process(rank))?;
    let mut slices = SliceWriter {
        trace,
        encoder,
        tracks: Tracks::new(trace),
        origin: selection.run().origin(),
        flows: 0,
        warnings: Warnings::default(),
    };
    let mut timeline = Timeline::new(trace);
    let mut paces = vec![Pace::new(selection.run().origin()); trace.ranks().len()];
    let mut warnings = selection.events(|event| {
        let Some(position) = trace.position(event.place.rank) else { return Ok(()) };
        let time = paces[position].time_of(event, &mut slices.warnings);
        let mut moved;
        let shown = if time == event.time {
            event
        } else {
            moved = *event;
            moved.time = time;
            &moved
        };
        timeline.push(
            shown,
            #[inline(always)]
            |item| slices.write(item),
        )
    })?;
    warnings.merge(timeline.finish(|item| slices.write(item))?);
    warnings.merge(slices.warnings);
    slices.encoder.finish()?;
    Ok(warnings)
}

struct SliceWriter<'a, E> {
    trace: &'a Trace,
    encoder: E,
    tracks: Tracks<'a>,
    origin: Time,
    flows: u64,
    warnings: Warnings,
}

impl<E: Encoder> SliceWriter<'_, E> {
    #[inline(always)]
    fn write(&mut self, item: &Item<'_>) -> Result<()> {
        match item {
            Item::State(state) => {
                let (start, end) = (self.nanos(state.start), self.nanos(state.end));
                let track =
                    self.tracks.of_state(state, [start, end], |track| self.encoder.track(track))?;
                let shares_start = Tracks::is_with_parent(state)
                    && state.parent_start.is_some_and(|parent| self.nanos(parent) == start);
                self.encoder.state(track, Span { start, end, shares_start }, state)?;
            }
            Item::Instant(instant) => {
                let track =
                    self.tracks.of_thread(instant.place, |track| self.encoder.track(track))?;
                self.encoder.instant(track, self.nanos(instant.time), instant)?;
            }
            Item::Message(message) => self.arrow(message)?,
            Item::Unmatched(end) => self.anchor(&Anchor {
                end,
                described: end,
                time: self.nanos(end.time),
                flow: None,
                peer: arguments::peer_of(self.trace, end),
                moved: 0,
            })?,
            _ => {}
        }
        Ok(())
    }

    #[inline]
    fn arrow(&mut self, Message { send, receive, .. }: &Message) -> io::Result<()> {
        self.flows += 1;
        let (sent, received) = (self.nanos(send.time), self.nanos(receive.time));
        let moved = sent.saturating_sub(received);
        if moved > 0 {
            self.warnings.warn(
                "backward_messages",
                "receives before their send, which Perfetto cannot draw, shown at the send's time",
                || format!("{} at {:.6} s", receive.place, receive.time),
            );
        }
        self.anchor(&Anchor {
            end: send,
            described: send,
            time: sent,
            flow: Some(self.flows),
            peer: None,
            moved: 0,
        })?;
        self.anchor(&Anchor {
            end: receive,
            described: send,
            time: received + moved,
            flow: Some(self.flows),
            peer: None,
            moved,
        })
    }

    #[inline]
    fn anchor(&mut self, anchor: &Anchor<'_>) -> io::Result<()> {
        let track = self.tracks.of_thread(anchor.end.place, |track| self.encoder.track(track))?;
        self.encoder.anchor(track, anchor)
    }

    #[inline]
    fn nanos(&self, time: Time) -> Nanos {
        pace::nanos(self.origin, time)
    }
}
