//! Chrome's trace JSON, with one event on each line.

use std::collections::BTreeMap;
use std::io::{self, Write};

use trace_format::timeline::{Instant, State};
use trace_format::{Direction, Rank, Shape, Trace};

use super::tracks::{Track, TrackId, pid};
use super::{Anchor, Encoder, Nanos, Span, shown_name};
use crate::export::arguments::{self, Argument, push_json_member, push_json_string};
use crate::export::output::Output;

pub struct Json<'a, 'o> {
    trace: &'a Trace,
    out: &'a mut Output<'o>,
    /// For each category, an event's text up to its ids.
    openings: Vec<Vec<u8>>,
    /// For each track, the text from the ids up to the time.
    ids: Vec<Vec<u8>>,
    /// What separates the next metadata event from the text before.
    separator: &'static str,
    /// Of two slices with the same times Perfetto takes the first for the outer, and ours come
    /// inner first. These wait for the slice around them, by its track and start.
    held: BTreeMap<(u32, Nanos), Vec<u8>>,
}

impl<'a, 'o> Json<'a, 'o> {
    pub fn new(trace: &'a Trace, out: &'a mut Output<'o>) -> io::Result<Self> {
        out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
        let opening = |category: &trace_format::Category| {
            let phase = if category.shape() == Shape::State { 'X' } else { 'i' };
            let mut text = format!(",\n{{\"ph\":\"{phase}\",\"name\":").into_bytes();
            push_json_string(&mut text, shown_name(category.name()));
            text
        };
        Ok(Self {
            trace,
            out,
            openings: trace.categories().iter().map(opening).collect(),
            ids: Vec::new(),
            separator: "\n",
            held: BTreeMap::new(),
        })
    }

    /// Names a process or a thread, and gives it its place in order.
    fn describe(&mut self, what: &str, ids: &str, name: &str, order: u32) -> io::Result<()> {
        let members = [
            ("name", Argument::Text(name.to_owned())),
            ("sort_index", Argument::Integer(order.into())),
        ];
        for (key, value) in members {
            let separator = std::mem::replace(&mut self.separator, ",\n");
            write!(self.out, r#"{separator}{{"ph":"M","name":"{what}_{key}",{ids},"args":{{"#)?;
            self.out.append(|out| push_json_member(out, key, &value))?;
            self.out.write_all(b"}}")?;
        }
        Ok(())
    }
}

impl Encoder for Json<'_, '_> {
    fn process(&mut self, rank: &Rank) -> io::Result<()> {
        self.describe(
            "process",
            &format!(r#""pid":{}"#, pid(rank.number())),
            &rank.to_string(),
            rank.number(),
        )
    }

    fn track(&mut self, track: &Track) -> io::Result<()> {
        let ids = format!(r#""pid":{},"tid":{}"#, track.pid, track.tid);
        self.ids.push(format!(r#",{ids},"ts":"#).into_bytes());
        self.describe("thread", &ids, &track.name, track.order)
    }

    #[inline]
    fn state(&mut self, track: TrackId, span: Span, state: &State<'_>) -> io::Result<()> {
        self.out.append(|out| {
            let begin = out.len();
            out.extend_from_slice(&self.openings[state.category.index()]);
            out.extend_from_slice(&self.ids[track.0 as usize]);
            push_micros(out, span.start);
            out.extend_from_slice(br#","dur":"#);
            push_micros(out, span.end.saturating_sub(span.start));
            let mut args = Args { out, is_empty: true };
            arguments::of_state(self.trace, state, |name, value| args.add(name, &value));
            if !state.finished {
                args.add("unfinished", &Argument::True);
            }
            args.end_event();
            let key = (track.0, span.start);
            if !self.held.is_empty() {
                out.extend(self.held.remove(&key).unwrap_or_default());
            }
            if span.shares_start {
                self.held.insert(key, out.split_off(begin));
            }
        })
    }

    fn instant(&mut self, track: TrackId, time: Nanos, instant: &Instant<'_>) -> io::Result<()> {
        self.out.append(|out| {
            out.extend_from_slice(&self.openings[instant.category.index()]);
            out.extend_from_slice(&self.ids[track.0 as usize]);
            push_micros(out, time);
            let mut args = Args { out, is_empty: true };
            arguments::of_cargo(
                self.trace.category(instant.category),
                instant.cargo,
                |name, value| args.add(name, &value),
            );
            args.end_event();
        })
    }

    #[inline]
    fn anchor(&mut self, track: TrackId, anchor: &Anchor<'_>) -> io::Result<()> {
        let is_send = anchor.end.half.direction == Direction::Send;
        self.out.append(|out| {
            if is_send {
                out.extend_from_slice(b",\n{\"ph\":\"X\",\"name\":\"send\",\"dur\":0");
            } else {
                out.extend_from_slice(b",\n{\"ph\":\"X\",\"name\":\"receive\",\"dur\":0");
            }
            out.extend_from_slice(&self.ids[track.0 as usize]);
            push_micros(out, anchor.time);
            if let Some(flow) = anchor.flow {
                out.extend_from_slice(if is_send {
                    br#","flow_out":true,"bind_id":"#
                } else {
                    br#","flow_in":true,"bind_id":"#
                });
                push_integer(out, flow);
            }
            out.extend_from_slice(br#","args":{"tag":"#);
            push_integer(out, anchor.described.half.tag);
            out.extend_from_slice(br#","comm":"#);
            push_integer(out, anchor.described.place.comm.index());
            let extras = Anchor::EXTRAS
                .into_iter()
                .zip(anchor.extras())
                .filter_map(|(name, value)| Some((name, value?)));
            for (name, value) in arguments::size_of(anchor.described).into_iter().chain(extras) {
                out.extend_from_slice(b",\"");
                out.extend_from_slice(name.as_bytes());
                out.extend_from_slice(b"\":");
                push_integer(out, value);
            }
            out.extend_from_slice(b"}}");
        })
    }

    fn finish(self) -> io::Result<()> {
        self.held.values().try_for_each(|events| self.out.write_all(events))?;
        self.out.write_all(b"\n]}\n")
    }
}

/// The end of an event, which has an `args` member only if there are any.
struct Args<'a> {
    out: &'a mut Vec<u8>,
    is_empty: bool,
}

impl Args<'_> {
    fn add(&mut self, name: &str, value: &Argument) {
        self.out.extend_from_slice(if self.is_empty { br#","args":{"# } else { b"," });
        self.is_empty = false;
        push_json_member(self.out, name, value);
    }

    #[inline]
    fn end_event(self) {
        if !self.is_empty {
            self.out.push(b'}');
        }
        self.out.push(b'}');
    }
}

#[inline]
fn push_integer(out: &mut Vec<u8>, integer: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes());
}

/// Appends microseconds with exactly the three decimals that give back the nanoseconds.
#[inline]
fn push_micros(out: &mut Vec<u8>, nanos: Nanos) {
    push_integer(out, nanos / 1000);
    let digit = |unit| b'0' + (nanos % 1000 / unit % 10) as u8;
    out.extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
}
