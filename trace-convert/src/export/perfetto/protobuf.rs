//! Perfetto's own format: a sequence of `TracePacket`s that hold `TrackEvent`s.

use std::collections::BTreeMap;
use std::io::{self, Write};

use trace_format::timeline::{Instant, State};
use trace_format::{CategoryId, Direction, Rank, Trace};

use super::schema::{annotation, descriptor, event, interned, packet};
use super::tracks::{Track, TrackId, pid};
use super::wire::{Fields, Short, push_string};
use super::{Anchor, Encoder, Nanos, Span, shown_name};
use crate::export::arguments::{self, Argument};
use crate::export::output::Output;

/// The interned names that come before those of the categories. Ids count from 1.
const ANCHOR_NAMES: [&str; 2] = ["send", "receive"];
/// The interned argument names that come before those of cargo.
const ARGUMENT_NAMES: [&str; 9] =
    ["tag", "comm", "bytes", "elements", "peer", "moved_ns", "root", "cargo", "unfinished"];
/// The ids of the first of those.
mod known {
    pub const TAG: u64 = 1;
    pub const COMM: u64 = 2;
    pub const BYTES: u64 = 3;
    pub const ELEMENTS: u64 = 4;
    pub const PEER: u64 = 5;
    pub const MOVED: u64 = 6;
}

/// Tracks take the short ids, and processes those from here.
const PROCESS_UUIDS: u64 = 1 << 32;

pub struct Protobuf<'a, 'o> {
    trace: &'a Trace,
    out: &'a mut Output<'o>,
    argument_ids: foldhash::HashMap<&'a str, u64>,
    /// Perfetto nests slices that begin together in file order, and ours come inner first. These
    /// packets wait for the slice around them, by the track and the time at which it begins.
    held: BTreeMap<(u32, Nanos), Vec<u8>>,
}

impl<'a, 'o> Protobuf<'a, 'o> {
    pub fn new(trace: &'a Trace, out: &'a mut Output<'o>) -> io::Result<Self> {
        let names = ANCHOR_NAMES
            .into_iter()
            .chain(trace.categories().iter().map(|category| shown_name(category.name())));
        let cargo_names = trace
            .categories()
            .iter()
            .flat_map(|category| category.format().fields())
            .map(|field| field.name());
        let mut argument_ids = foldhash::HashMap::default();
        out.append(|out| {
            out.message(packet::IN_TRACE, |packet| {
                packet.varint(packet::SEQUENCE_ID, 1);
                packet.varint(packet::SEQUENCE_FLAGS, packet::STATE_CLEARED);
                packet.message(packet::INTERNED_DATA, |data| {
                    names
                        .zip(1..)
                        .for_each(|(name, id)| intern(data, interned::EVENT_NAME, id, name));
                    for name in ARGUMENT_NAMES.into_iter().chain(cargo_names) {
                        let id = argument_ids.len() as u64 + 1;
                        if *argument_ids.entry(name).or_insert(id) == id {
                            intern(data, interned::ANNOTATION_NAME, id, name);
                        }
                    }
                });
            });
            push_descriptor(out, 0, |root| {
                root.varint(descriptor::PROCESS_ORDERING, descriptor::EXPLICIT);
                root.varint(descriptor::THREAD_ORDERING, descriptor::EXPLICIT);
            });
        })?;
        Ok(Self { trace, out, argument_ids, held: BTreeMap::new() })
    }

    #[inline(never)]
    fn plain_state(&mut self, track: TrackId, span: Span, name: u64) -> io::Result<()> {
        let fill = |out: &mut Short<'_>| {
            push_event(out, span.start, track, event::BEGIN, |event| {
                event.varint(event::NAME_IID, name)
            });
            push_end(out, span, track);
        };
        self.out.append(|out| Short::append(out, fill))
    }

    /// A state that has arguments, or whose place in the file depends on another's.
    fn unusual_state(&mut self, track: TrackId, span: Span, state: State<'_>) -> io::Result<()> {
        let key = (track.0, span.start);

        self.out.append(|out| {
            let begin = out.len();
            push_event(out, span.start, track, event::BEGIN, |event| {
                event.varint(event::NAME_IID, name_id(state.category));
                arguments::of_state(self.trace, &state, |name, value| {
                    annotate(event, self.argument_ids[name], &value)
                });
                if !state.finished {
                    annotate(event, self.argument_ids["unfinished"], &Argument::True);
                }
            });
            if !self.held.is_empty() {
                out.extend(self.held.remove(&key).unwrap_or_default());
            }
            if !span.shares_start {
                return push_end(out, span, track);
            }
            let mut held = out.split_off(begin);
            push_end(if span.end <= span.start { &mut held } else { out }, span, track);
            self.held.insert(key, held);
        })
    }
}

impl Encoder for Protobuf<'_, '_> {
    fn process(&mut self, rank: &Rank) -> io::Result<()> {
        self.out.append(|out| {
            push_descriptor(out, PROCESS_UUIDS + u64::from(rank.number()), |track| {
                track.varint(descriptor::ORDER_RANK, rank.number().into());
                track.message(descriptor::PROCESS, |process| {
                    process.varint(descriptor::PID, pid(rank.number()).into());
                    push_string(process, descriptor::PROCESS_NAME, &rank.to_string());
                });
            });
        })
    }

    fn track(&mut self, track: &Track) -> io::Result<()> {
        self.out.append(|out| {
            push_descriptor(out, uuid(track.id), |fields| {
                fields.varint(descriptor::ORDER_RANK, track.order.into());
                fields.message(descriptor::THREAD, |thread| {
                    thread.varint(descriptor::PID, track.pid.into());
                    thread.varint(descriptor::TID, track.tid.into());
                    push_string(thread, descriptor::THREAD_NAME, &track.name);
                });
            });
        })
    }

    #[inline(always)]
    fn state(&mut self, track: TrackId, span: Span, state: &State<'_>) -> io::Result<()> {
        if arguments::has_any(state) || span.shares_start || !self.held.is_empty() {
            return self.unusual_state(track, span, *state);
        }
        self.plain_state(track, span, name_id(state.category))
    }

    fn instant(&mut self, track: TrackId, time: Nanos, instant: &Instant<'_>) -> io::Result<()> {
        self.out.append(|out| {
            push_event(out, time, track, event::INSTANT, |event| {
                event.varint(event::NAME_IID, name_id(instant.category));
                let category = self.trace.category(instant.category);
                arguments::of_cargo(category, instant.cargo, |name, value| {
                    annotate(event, self.argument_ids[name], &value)
                });
            });
        })
    }

    #[inline(never)]
    fn anchor(&mut self, track: TrackId, anchor: &Anchor<'_>) -> io::Result<()> {
        let (name, flow_field) = match anchor.end.half.direction {
            Direction::Send => (1, event::FLOW_ID),
            Direction::Receive => (2, event::TERMINATING_FLOW_ID),
        };
        let (half, comm) = (anchor.described.half, anchor.described.place.comm);
        let [peer, moved] = anchor.extras();
        let fill = |event: &mut Short<'_>| {
            event.varint(event::NAME_IID, name);
            if let Some(flow) = anchor.flow {
                event.fixed64(flow_field, flow);
            }
            annotate_integer(event, known::TAG, Some(half.tag.into()));
            annotate_integer(event, known::COMM, Some(comm.index() as i64));
            annotate_integer(event, known::BYTES, half.size.bytes());
            annotate_integer(event, known::ELEMENTS, half.size.elements());
            annotate_integer(event, known::PEER, peer);
            annotate_integer(event, known::MOVED, moved);
        };
        self.out.append(|out| {
            Short::append(out, |out| push_event(out, anchor.time, track, event::INSTANT, fill))
        })
    }

    /// What is still held waited for a slice that went to a lane.
    fn finish(self) -> io::Result<()> {
        self.held.values().try_for_each(|packets| self.out.write_all(packets))
    }
}

fn uuid(track: TrackId) -> u64 {
    u64::from(track.0) + 1
}

fn name_id(category: CategoryId) -> u64 {
    (ANCHOR_NAMES.len() + category.index() + 1) as u64
}

fn intern(data: &mut Vec<u8>, table: u32, id: u64, text: &str) {
    data.message(table, |entry| {
        entry.varint(interned::IID, id);
        push_string(entry, interned::TEXT, text);
    });
}

fn push_descriptor(out: &mut Vec<u8>, uuid: u64, fill: impl FnOnce(&mut Vec<u8>)) {
    out.message(packet::IN_TRACE, |packet| {
        packet.message(packet::TRACK_DESCRIPTOR, |track| {
            track.varint(descriptor::UUID, uuid);
            fill(track);
        });
    });
}

#[inline(always)]
fn push_event<F: Fields>(
    out: &mut F,
    time: Nanos,
    track: TrackId,
    kind: u64,
    fill: impl FnOnce(&mut F),
) {
    let packet = out.open(packet::IN_TRACE);
    out.varint(packet::TIMESTAMP, time);
    out.varint(packet::SEQUENCE_ID, 1);
    let event = out.open(packet::TRACK_EVENT);
    out.varint(event::TYPE, kind);
    out.varint(event::TRACK_UUID, uuid(track));
    fill(out);
    out.close(event);
    out.close(packet);
}

#[inline(always)]
fn push_end(out: &mut impl Fields, span: Span, track: TrackId) {
    push_event(out, span.end.max(span.start), track, event::END, |_| {});
}

#[inline(always)]
fn annotate_integer(event: &mut impl Fields, name_id: u64, value: Option<i64>) {
    if let Some(value) = value {
        let annotation = event.open(event::ANNOTATION);
        event.varint(annotation::NAME_IID, name_id);
        event.varint(annotation::INT, value as u64);
        event.close(annotation);
    }
}

fn annotate(event: &mut Vec<u8>, name_id: u64, value: &Argument) {
    event.message(event::ANNOTATION, |fields| {
        fields.varint(annotation::NAME_IID, name_id);
        match value {
            Argument::Integer(integer) => fields.varint(annotation::INT, *integer as u64),
            Argument::Real(real) => fields.fixed64(annotation::DOUBLE, real.to_bits()),
            Argument::Text(text) => push_string(fields, annotation::STRING, text),
            Argument::True => fields.varint(annotation::BOOL, 1),
        }
    });
}
