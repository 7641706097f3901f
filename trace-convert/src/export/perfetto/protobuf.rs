//! Perfetto's own format: a sequence of `TracePacket`s that hold `TrackEvent`s.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Write};

use foldhash::HashMap;
use trace_format::timeline::{Instant, State};
use trace_format::{CategoryId, Direction, Link, Rank, SiteId, Trace};

use super::colors::Color;
use super::encoder::{Anchor, Encoder, Slice, Span, shown_name};
use super::pace::Nanos;
use super::schema::{annotation, descriptor, event, interned, packet};
use super::tracks::{Parent, Track, TrackId, before_id, pid};
use super::wire::{Fields, Short, push_string};
use crate::export::arguments::{self, Argument};
use crate::export::output::Output;

/// The interned names that come before those of the categories. Ids count from 1.
const ANCHOR_NAMES: [&str; 2] = ["send", "receive"];
/// The first interned argument names, and their ids.
const ANCHOR_ARGUMENTS: [&str; 6] = ["tag", "comm", "bytes", "elements", "peer", "moved_ns"];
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

/// Messages take the flow ids below this, and links those from here.
const LINK_IDS: u64 = 1 << 62;

/// The most names of arguments that are interned as they are met.
const MOST_NAMES: usize = 1 << 12;

pub struct Protobuf<'a, 'o> {
    out: &'a mut Output<'o>,
    texts: Interned<'a>,
    /// Perfetto nests slices that begin together in file order, and ours come inner first. These
    /// packets wait for the slice around them, by the track and the time at which it begins.
    held: BTreeMap<(u32, Nanos), Vec<u8>>,
}

impl<'a, 'o> Protobuf<'a, 'o> {
    pub fn new(trace: &'a Trace, out: &'a mut Output<'o>) -> io::Result<Self> {
        let mut data = Vec::new();
        let texts = Interned::new(trace, &mut data);
        out.append(|out| {
            out.message(packet::IN_TRACE, |packet| {
                packet.varint(packet::SEQUENCE_ID, 1);
                packet.varint(packet::SEQUENCE_FLAGS, packet::STATE_CLEARED | packet::NEEDS_STATE);
                packet.varint(packet::FIRST_ON_SEQUENCE, 1);
                packet.message(packet::INTERNED_DATA, |body| body.extend(data));
            });
            push_descriptor(out, 0, |root| {
                root.varint(descriptor::PROCESS_ORDERING, descriptor::EXPLICIT);
                root.varint(descriptor::THREAD_ORDERING, descriptor::EXPLICIT);
            });
        })?;
        Ok(Self { out, texts, held: BTreeMap::new() })
    }

    #[inline(never)]
    fn plain_state(&mut self, track: TrackId, span: Span, state: &State<'_>) -> io::Result<()> {
        let fill = |out: &mut Short<'_>| {
            push_event(out, span.start, track, event::BEGIN, |event| {
                self.texts.name(event, state.category, state.site);
            });
            push_end(out, span, track);
        };
        self.out.append(|out| Short::append(out, fill))
    }

    /// A slice of any size, whose place in the file may depend on another's.
    fn any_slice(
        &mut self,
        track: TrackId,
        span: Span,
        fill: impl FnOnce(&mut Interned<'_>, &mut Vec<u8>),
    ) -> io::Result<()> {
        let key = (track.0, span.start);
        self.out.append(|out| {
            self.texts.intern_new_names(out);
            let begin = out.len();
            push_event(out, span.start, track, event::BEGIN, |event| fill(&mut self.texts, event));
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
                    push_string(process, descriptor::PROCESS_NAME, &before_id(rank, "pid"));
                });
            });
        })
    }

    fn track(&mut self, track: &Track) -> io::Result<()> {
        let fill = |fields: &mut Vec<u8>| {
            fields.varint(descriptor::ORDER_RANK, track.order.into());
            match track.parent {
                Parent::Rank(rank) if track.unit.is_none() => {
                    return fields.message(descriptor::THREAD, |thread| {
                        thread.varint(descriptor::PID, pid(rank).into());
                        thread.varint(descriptor::TID, track.tid.into());
                        push_string(
                            thread,
                            descriptor::THREAD_NAME,
                            &before_id(&track.name, "tid"),
                        );
                    });
                }
                Parent::Rank(rank) => {
                    fields.varint(descriptor::PARENT_UUID, PROCESS_UUIDS + u64::from(rank));
                }
                Parent::Top(top) => fields.varint(descriptor::PARENT_UUID, uuid(top)),
                Parent::None => {
                    fields.varint(descriptor::CHILD_ORDERING, descriptor::BY_ORDER_RANK)
                }
            }
            match track.unit.as_deref() {
                None | Some("") => push_string(fields, descriptor::NAME, &track.name),
                Some(unit) => {
                    push_string(fields, descriptor::NAME, &format!("{} ({unit})", track.name))
                }
            }
            if track.unit.is_some() {
                fields.message(descriptor::COUNTER, |_| {});
            }
        };
        self.out.append(|out| push_descriptor(out, uuid(track.id), fill))
    }

    #[inline(always)]
    fn state(&mut self, track: TrackId, span: Span, state: &State<'_>) -> io::Result<()> {
        let has_company = span.shares_start || self.held.contains_key(&(track.0, span.start));
        if !has_company && !arguments::has_any(state) {
            return self.plain_state(track, span, state);
        }
        self.linked_state(track, span, state, &[])
    }

    /// Both ends of a link have the same field, so that Perfetto keeps it whichever comes first.
    #[inline(never)]
    fn linked_state(
        &mut self,
        track: TrackId,
        span: Span,
        state: &State<'_>,
        links: &[(Nanos, Link)],
    ) -> io::Result<()> {
        self.any_slice(track, span, |texts, event| {
            texts.name(event, state.category, state.site);
            links.iter().for_each(|(_, link)| event.fixed64(event::FLOW_ID, LINK_IDS + link.id));
            arguments::of_state(texts.trace, state, |name, value| {
                texts.annotate(event, name, &value)
            });
            if !state.finished {
                texts.annotate(event, "unfinished", &Argument::True);
            }
        })
    }

    fn slice(&mut self, track: TrackId, span: Span, slice: &Slice<'_>) -> io::Result<()> {
        self.any_slice(track, span, |texts, event| {
            push_string(event, event::NAME, shown_name(&slice.name));
            if let Some(kind) = slice.kind {
                push_string(event, event::CATEGORY, kind);
            }
            push_color(event, slice.color);
            slice.arguments.iter().for_each(|(name, value)| texts.annotate(event, name, value));
        })
    }

    fn instant(&mut self, track: TrackId, time: Nanos, instant: &Instant<'_>) -> io::Result<()> {
        let texts = &mut self.texts;
        self.out.append(|out| {
            push_event(out, time, track, event::INSTANT, |event| {
                texts.name(event, instant.category, instant.site);
                let category = texts.trace.category(instant.category);
                arguments::of_cargo(category, instant.cargo, |name, value| {
                    texts.annotate(event, name, &value)
                });
            });
        })
    }

    #[inline(never)]
    fn anchor(&mut self, track: TrackId, anchor: &Anchor<'_>) -> io::Result<()> {
        let (name, color, flow_field) = match anchor.end.half.direction {
            Direction::Send => (1, Color::Sky, event::FLOW_ID),
            Direction::Receive => (2, Color::Blue, event::TERMINATING_FLOW_ID),
        };
        let (half, comm) = (anchor.described.half, anchor.described.place.comm);
        let [peer, moved] = anchor.extras();
        let fill = |event: &mut Short<'_>| {
            event.varint(event::NAME_IID, name);
            push_color(event, color);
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
            let out = match anchor.shares_start {
                true => self.held.entry((track.0, anchor.time)).or_default(),
                false => out,
            };
            Short::append(out, |out| push_event(out, anchor.time, track, event::INSTANT, fill));
        })
    }

    fn sample(&mut self, track: TrackId, time: Nanos, value: f64) -> io::Result<()> {
        let fill = |event: &mut Vec<u8>| event.fixed64(event::COUNTER_VALUE, value.to_bits());
        self.out.append(|out| push_event(out, time, track, event::COUNTER, fill))
    }

    fn position(&self) -> u64 {
        self.out.position()
    }

    /// What is still held waited for a slice that went to a lane, or was left out.
    fn finish(&mut self) -> io::Result<()> {
        self.held.values().try_for_each(|packets| self.out.write_all(packets))
    }
}

/// The texts that the first packet gives ids to, so that events need not repeat them.
struct Interned<'a> {
    trace: &'a Trace,
    argument_names: HashMap<Cow<'a, str>, u64>,
    /// Names that JSON cargoes have brought since the last slice, and which have no id yet.
    new_names: Vec<String>,
    /// For each category, the id of its group, or 0.
    groups: Vec<u64>,
    colors: Vec<Color>,
    /// For each call site, the ids of the name and of the text of each of its arguments.
    sites: Vec<Vec<[u64; 2]>>,
}

impl<'a> Interned<'a> {
    /// Appends the fields of an `InternedData` to `data`.
    fn new(trace: &'a Trace, data: &mut Vec<u8>) -> Self {
        let mut intern = |table, id, text: &str| {
            data.message(table, |entry| {
                entry.varint(interned::IID, id);
                push_string(entry, interned::TEXT, text);
            });
        };
        let categories = trace.categories().iter();
        let names = categories.clone().map(|category| shown_name(category.name()));
        for (id, name) in (1..).zip(ANCHOR_NAMES.into_iter().chain(names)) {
            intern(interned::EVENT_NAME, id, name);
        }
        (1..).zip(Color::SEEDS).for_each(|(id, seed)| intern(interned::CORRELATION_ID, id, seed));

        let (mut group_ids, mut groups) = (HashMap::default(), vec![0; categories.len()]);
        for (category, id) in categories.clone().zip(&mut groups) {
            let (Some(group), next) = (category.group(), group_ids.len() as u64 + 1) else {
                continue;
            };
            *id = *group_ids.entry(group).or_insert_with(|| {
                intern(interned::EVENT_CATEGORY, next, group);
                next
            });
        }

        let mut argument_names = HashMap::default();
        let cargo = categories.flat_map(|category| category.format().fields());
        let cargo = cargo.map(|field| field.name());
        for name in ANCHOR_ARGUMENTS.into_iter().chain(arguments::NAMES).chain(cargo) {
            let id = argument_names.len() as u64 + 1;
            if *argument_names.entry(Cow::from(name)).or_insert(id) == id {
                intern(interned::ANNOTATION_NAME, id, name);
            }
        }

        let (mut sites, mut last_id) = (vec![Vec::new(); trace.sites().len()], 0);
        for (site, ids) in trace.sites().iter().zip(&mut sites) {
            arguments::of_site(site, |name, value| {
                if let Argument::Text(text) = value {
                    last_id += 1;
                    intern(interned::ANNOTATION_TEXT, last_id, &text);
                    ids.push([argument_names[name], last_id]);
                }
            });
        }
        let colors = Color::of_categories(trace);
        Self { trace, argument_names, new_names: Vec::new(), groups, colors, sites }
    }

    /// Appends a packet that gives the new names ids, if there are any.
    #[inline]
    fn intern_new_names(&mut self, out: &mut Vec<u8>) {
        while let Some(name) = self.new_names.pop() {
            let id = self.argument_names.len() as u64 + 1;
            out.message(packet::IN_TRACE, |packet| {
                packet.varint(packet::SEQUENCE_ID, 1);
                packet.varint(packet::SEQUENCE_FLAGS, packet::NEEDS_STATE);
                packet.message(packet::INTERNED_DATA, |data| {
                    data.message(interned::ANNOTATION_NAME, |entry| {
                        entry.varint(interned::IID, id);
                        push_string(entry, interned::TEXT, &name);
                    });
                });
            });
            self.argument_names.insert(name.into(), id);
        }
    }

    /// Gives an event the name and the colour of its category, and its call site.
    #[inline(always)]
    fn name(&self, event: &mut impl Fields, category: CategoryId, site: Option<SiteId>) {
        event.varint(event::NAME_IID, (ANCHOR_NAMES.len() + category.index() + 1) as u64);
        push_color(event, self.colors[category.index()]);
        if let group @ 1.. = self.groups[category.index()] {
            event.varint(event::CATEGORY_IID, group);
        }
        for &[name, text] in site.map_or(&[][..], |site| &self.sites[site.index()]) {
            event.message(event::ANNOTATION, |fields| {
                fields.varint(annotation::NAME_IID, name);
                fields.varint(annotation::STRING_IID, text);
            });
        }
    }

    fn annotate(&mut self, event: &mut Vec<u8>, name: &str, value: &Argument) {
        event.message(event::ANNOTATION, |fields| {
            match self.argument_names.get(name) {
                Some(&id) => fields.varint(annotation::NAME_IID, id),
                None => {
                    push_string(fields, annotation::NAME, name);
                    let has_room = self.argument_names.len() + self.new_names.len() < MOST_NAMES;
                    if has_room && self.new_names.iter().all(|new| new != name) {
                        self.new_names.push(name.to_owned());
                    }
                }
            }
            match value {
                Argument::Integer(integer) => fields.varint(annotation::INT, *integer as u64),
                Argument::Real(real) => fields.fixed64(annotation::DOUBLE, real.to_bits()),
                Argument::Text(text) | Argument::Json(text) => {
                    push_string(fields, annotation::STRING, text)
                }
                Argument::True => fields.varint(annotation::BOOL, 1),
            }
        });
    }
}

fn uuid(track: TrackId) -> u64 {
    u64::from(track.0) + 1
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
    // These are the events that refer to interned texts.
    if let event::BEGIN | event::INSTANT = kind {
        out.varint(packet::SEQUENCE_FLAGS, packet::NEEDS_STATE);
    }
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
fn push_color(event: &mut impl Fields, color: Color) {
    event.varint(event::CORRELATION_ID_IID, color as u64 + 1);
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
