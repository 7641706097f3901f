//! Chrome's trace JSON, with one event on each line.

use std::collections::BTreeMap;
use std::io::{self, Write};

use foldhash::HashMap;
use trace_format::timeline::{Instant, State};
use trace_format::{Category, CommId, Direction, Fact, Link, Rank, Shape, Site, SiteId, Trace};

use super::encoder::{Anchor, Encoder, Slice, Span, shown_name};
use super::pace::Nanos;
use super::tracks::{Parent, Track, TrackId, before_id, pid};
use crate::export::arguments::{self, Argument, push_json_member, push_json_string};
use crate::export::output::Output;

/// JSON has no tracks but threads, so those about the whole run are the threads of this process.
const PID_OF_RUN: u32 = 0;

/// Perfetto numbers the flows of links from 0, in the range that the `bind_id`s of messages have
/// too. In a trace with links, those start here.
const PAST_LINKS: u64 = 1 << 40;

pub struct Json<'a, 'o> {
    trace: &'a Trace,
    out: &'a mut Output<'o>,
    /// For each category, an event's text up to its ids.
    openings: Vec<Vec<u8>>,
    /// For each call site, its arguments.
    sites: Vec<Vec<u8>>,
    /// For each track, the text from the ids up to the time. For a counter it is all of a sample's
    /// text up to the value.
    tracks: Vec<Vec<u8>>,
    /// What separates the next metadata event from the text before.
    separator: &'static str,
    /// Of two slices with the same times Perfetto takes the first for the outer, and ours come
    /// inner first. These wait for the slice around them, by its track and start.
    held: BTreeMap<(u32, Nanos), Vec<u8>>,
    /// By id, where the links lie of which one end has been drawn. Perfetto takes an end without
    /// a start for a fault.
    links: HashMap<u64, (Nanos, TrackId)>,
    first_bind_id: u64,
}

impl<'a, 'o> Json<'a, 'o> {
    pub fn new(trace: &'a Trace, out: &'a mut Output<'o>) -> io::Result<Self> {
        out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
        let of_category = |category: &Category| {
            let phase = if category.shape() == Shape::State { 'X' } else { 'i' };
            opening_in_group(phase, category)
        };
        let of_site = |site: &Site| {
            let mut text = Vec::new();
            arguments::of_site(site, |name, value| {
                text.extend((!text.is_empty()).then_some(b','));
                push_json_member(&mut text, name, &value);
            });
            text
        };
        Ok(Self {
            trace,
            out,
            openings: trace.categories().iter().map(of_category).collect(),
            sites: trace.sites().iter().map(of_site).collect(),
            tracks: Vec::new(),
            separator: "\n",
            held: BTreeMap::new(),
            links: HashMap::default(),
            first_bind_id: if trace.knows(Fact::Links) { PAST_LINKS } else { 0 },
        })
    }

    /// Appends a link's start at once, and its end once the start has come.
    fn push_link(
        &mut self,
        out: &mut Vec<u8>,
        here: (Nanos, TrackId),
        link: Link,
    ) -> io::Result<()> {
        let other = self.links.remove(&link.id);
        self.links.extend(other.is_none().then_some((link.id, here)));
        // Perfetto drops a flow that ends before it starts, as one does if a device's clock lags.
        let ends = match (link.direction, other) {
            (Direction::Send, None) => [Some(here), None],
            (Direction::Receive, None) => [None, None],
            (Direction::Receive, Some(start)) => [None, Some((here.0.max(start.0), here.1))],
            (Direction::Send, Some(end)) if end.0 < here.0 => [Some(end), Some(here)],
            (Direction::Send, Some(end)) => [Some(here), Some(end)],
        };
        for (end, (phase, binding)) in ends.into_iter().zip([('s', ""), ('f', r#","bp":"e""#)]) {
            let Some((time, track)) = end else { continue };
            out.extend(opening_in_group(phase, self.trace.category(link.category)));
            write!(out, r#"{binding},"id":{}"#, link.id)?;
            out.extend_from_slice(&self.tracks[track.0 as usize]);
            push_micros(out, time);
            out.push(b'}');
        }
        Ok(())
    }

    /// Names a process or a thread, and gives it its place in order.
    fn describe(&mut self, what: &str, ids: &str, name: String, order: i64) -> io::Result<()> {
        for (key, value) in
            [("name", Argument::Text(name)), ("sort_index", Argument::Integer(order))]
        {
            let separator = std::mem::replace(&mut self.separator, ",\n");
            write!(self.out, r#"{separator}{{"ph":"M","name":"{what}_{key}",{ids},"args":{{"#)?;
            self.out.append(|out| push_json_member(out, key, &value))?;
            self.out.write_all(b"}}")?;
        }
        Ok(())
    }
}

/// Appends a complete event, and any that waited for it, unless it must wait itself.
#[inline(always)]
fn push_slice(
    out: &mut Vec<u8>,
    held: &mut BTreeMap<(u32, Nanos), Vec<u8>>,
    (track, span): (TrackId, Span),
    [opening, ids]: [&[u8]; 2],
    fill: impl FnOnce(&mut Args<'_>),
) {
    let begin = out.len();
    out.extend_from_slice(opening);
    out.extend_from_slice(ids);
    push_micros(out, span.start);
    out.extend_from_slice(br#","dur":"#);
    push_micros(out, span.end.saturating_sub(span.start));
    Args::end_event(out, fill);
    let key = (track.0, span.start);
    if !held.is_empty() {
        out.extend(held.remove(&key).unwrap_or_default());
    }
    if span.shares_start {
        held.insert(key, out.split_off(begin));
    }
}

impl Encoder for Json<'_, '_> {
    fn process(&mut self, rank: &Rank) -> io::Result<()> {
        let ids = format!(r#""pid":{}"#, pid(rank.number()));
        self.describe("process", &ids, before_id(rank, "pid"), rank.number().into())
    }

    fn track(&mut self, track: &Track) -> io::Result<()> {
        let pid = if let Parent::Rank(rank) = track.parent { pid(rank) } else { PID_OF_RUN };
        if track.parent == Parent::None {
            self.describe("process", &format!(r#""pid":{pid}"#), before_id(&"the run", "pid"), -1)?;
        }
        if let Some(unit) = &track.unit {
            // Perfetto names a counter by the event's name and then the value's.
            let mut text = opening('C', &track.name);
            write!(text, r#","pid":{pid},"args":{{"#)?;
            push_json_string(
                &mut text,
                &if unit.is_empty() { "value".into() } else { format!("({unit})") },
            );
            self.tracks.push(text);
            return Ok(());
        }
        let ids = format!(r#""pid":{pid},"tid":{}"#, track.tid);
        self.tracks.push(format!(r#",{ids},"ts":"#).into_bytes());
        self.describe("thread", &ids, before_id(&track.name, "tid"), track.order.into())
    }

    #[inline]
    fn state(&mut self, track: TrackId, span: Span, state: &State<'_>) -> io::Result<()> {
        let (mut opening, place) = (&self.openings[state.category.index()][..], state.place);
        // Perfetto ignores this member. Without it, the file could not be analysed when read back.
        let with_comm;
        if place.comm != CommId::WORLD && self.trace.category(state.category).is_mpi() {
            let comm = format!(r#","comm":[{},{}]"#, place.comm.index(), place.comm_rank);
            with_comm = [opening, comm.as_bytes()].concat();
            opening = &with_comm;
        }
        let texts = [opening, &self.tracks[track.0 as usize]];
        self.out.append(|out| {
            push_slice(out, &mut self.held, (track, span), texts, |args| {
                arguments::of_state(self.trace, state, |name, value| args.add(name, &value));
                if !state.finished {
                    args.add("unfinished", &Argument::True);
                }
                args.add_site(&self.sites, state.site);
            });
        })
    }

    fn linked_state(
        &mut self,
        track: TrackId,
        span: Span,
        state: &State<'_>,
        links: &[(Nanos, Link)],
    ) -> io::Result<()> {
        let mut flows = Vec::new();
        links
            .iter()
            .try_for_each(|&(time, link)| self.push_link(&mut flows, (time, track), link))?;
        // A flow takes the latest slice of its time, and slices of no length keep their order in the file.
        if span.end > span.start {
            self.out.write_all(&flows)?;
            return self.state(track, span, state);
        }
        self.state(track, span, state)?;
        match self.held.get_mut(&(track.0, span.start)) {
            Some(held) => held.write_all(&flows),
            None => self.out.write_all(&flows),
        }
    }

    fn slice(&mut self, track: TrackId, span: Span, slice: &Slice<'_>) -> io::Result<()> {
        let mut opening = opening('X', &slice.name);
        if let Some(kind) = slice.kind {
            write!(opening, r#","cat":"{kind}""#)?;
        }
        let texts = [&opening[..], &self.tracks[track.0 as usize]];
        self.out.append(|out| {
            push_slice(out, &mut self.held, (track, span), texts, |args| {
                slice.arguments.iter().for_each(|(name, value)| args.add(name, value));
            });
        })
    }

    fn instant(&mut self, track: TrackId, time: Nanos, instant: &Instant<'_>) -> io::Result<()> {
        self.out.append(|out| {
            out.extend_from_slice(&self.openings[instant.category.index()]);
            out.extend_from_slice(&self.tracks[track.0 as usize]);
            push_micros(out, time);
            Args::end_event(out, |args| {
                let category = self.trace.category(instant.category);
                arguments::of_cargo(category, instant.cargo, |name, value| args.add(name, &value));
                args.add_site(&self.sites, instant.site);
            });
        })
    }

    /// Perfetto's importer puts an anchor after a longer slice with its start, wherever it stands.
    #[inline]
    fn anchor(&mut self, track: TrackId, anchor: &Anchor<'_>) -> io::Result<()> {
        let is_send = anchor.end.half.direction == Direction::Send;
        self.out.append(|out| {
            if is_send {
                out.extend_from_slice(b",\n{\"ph\":\"X\",\"name\":\"send\",\"dur\":0");
            } else {
                out.extend_from_slice(b",\n{\"ph\":\"X\",\"name\":\"receive\",\"dur\":0");
            }
            out.extend_from_slice(&self.tracks[track.0 as usize]);
            push_micros(out, anchor.time);
            if let Some(flow) = anchor.flow {
                out.extend_from_slice(if is_send {
                    br#","flow_out":true,"bind_id":"#
                } else {
                    br#","flow_in":true,"bind_id":"#
                });
                push_integer(out, self.first_bind_id + flow);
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

    fn sample(&mut self, track: TrackId, time: Nanos, value: f64) -> io::Result<()> {
        self.out.write_all(&self.tracks[track.0 as usize])?;
        write!(self.out, r#":{}}},"ts":"#, serde_json::Value::from(value))?;
        self.out.append(|out| {
            push_micros(out, time);
            out.push(b'}');
        })
    }

    fn position(&self) -> u64 {
        self.out.position()
    }

    fn finish(&mut self) -> io::Result<()> {
        self.held.values().try_for_each(|events| self.out.write_all(events))?;
        self.out.write_all(b"\n]}\n")
    }
}

/// An event's text as far as its name.
fn opening(phase: char, name: &str) -> Vec<u8> {
    let mut text = format!(",\n{{\"ph\":\"{phase}\",\"name\":").into_bytes();
    push_json_string(&mut text, shown_name(name));
    text
}

/// The same with the name of `category`, and with its group if it has one.
fn opening_in_group(phase: char, category: &Category) -> Vec<u8> {
    let mut text = opening(phase, category.name());
    if let Some(group) = category.group() {
        text.extend_from_slice(br#","cat":"#);
        push_json_string(&mut text, group);
    }
    text
}

/// The end of an event, which has an `args` member only if there are any.
struct Args<'a> {
    out: &'a mut Vec<u8>,
    is_empty: bool,
}

impl Args<'_> {
    #[inline(always)]
    fn end_event(out: &mut Vec<u8>, fill: impl FnOnce(&mut Args<'_>)) {
        let mut args = Args { out, is_empty: true };
        fill(&mut args);
        if !args.is_empty {
            out.push(b'}');
        }
        out.push(b'}');
    }

    fn add(&mut self, name: &str, value: &Argument) {
        self.separate();
        push_json_member(self.out, name, value);
    }

    #[inline]
    fn add_site(&mut self, texts: &[Vec<u8>], site: Option<SiteId>) {
        if let Some(text) = site.map(|site| &texts[site.index()]).filter(|text| !text.is_empty()) {
            self.separate();
            self.out.extend_from_slice(text);
        }
    }

    fn separate(&mut self) {
        self.out.extend_from_slice(if self.is_empty { br#","args":{"# } else { b"," });
        self.is_empty = false;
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
