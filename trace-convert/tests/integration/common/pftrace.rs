//! Decodes a `.pftrace` file, sharing no code or field number with the program's writer, or reads
//! Perfetto's JSON into the same form.
//!
//! It is stricter than Perfetto's importer, which passes over most of what fails here.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;

use serde_json::{Map, Value};

use super::Sandbox;

/// A query that gives no rows if Perfetto's importer lost nothing. It files several real losses under `info`.
pub const FAULTS: &str = "
    SELECT name FROM stats WHERE value > 0 AND (severity IN ('error', 'data_loss')
        OR name GLOB 'flow_*' OR name GLOB 'track_event_*' OR name GLOB '*_errors'
        OR name GLOB '*skipped*')
    UNION SELECT 'open or nameless slice' FROM slice WHERE dur < 0 OR name IS NULL";

/// A slice, or an instant, which has no length.
#[derive(Clone, Debug, PartialEq)]
pub struct Slice {
    pub track: u64,
    pub start: u64,
    pub end: u64,
    pub name: String,
    pub category: Option<String>,
    /// The name of the slice around it.
    pub parent: Option<String>,
    pub arguments: Map<String, Value>,
    pub flow_out: Option<u64>,
    pub flow_in: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub struct Track {
    pub name: String,
    pub parent: Option<u64>,
    pub pid: Option<u64>,
    pub tid: Option<u64>,
    /// The times and values of a counter.
    pub samples: Vec<(u64, f64)>,
}

#[derive(Debug, Default)]
pub struct Pftrace {
    pub tracks: BTreeMap<u64, Track>,
    /// In the order of their starts.
    pub slices: Vec<Slice>,
}

/// A message's fields in order. Each is a number, or else bytes.
struct Fields<'a>(Vec<(u64, u64, &'a [u8])>);

impl<'a> Fields<'a> {
    fn parse(mut bytes: &'a [u8]) -> Self {
        fn varint(bytes: &mut &[u8]) -> u64 {
            let length = bytes.iter().position(|byte| byte & 0x80 == 0).unwrap() + 1;
            let digits = bytes.split_off(..length).unwrap();
            digits.iter().rfold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7f))
        }
        let mut fields = Vec::new();
        while !bytes.is_empty() {
            let key = varint(&mut bytes);
            let (number, body) = match key & 7 {
                0 => (varint(&mut bytes), &[][..]),
                1 => {
                    (u64::from_le_bytes(bytes.split_off(..8).unwrap().try_into().unwrap()), &[][..])
                }
                2 => {
                    let length = varint(&mut bytes) as usize;
                    (0, bytes.split_off(..length).unwrap())
                }
                other => panic!("wire type {other}"),
            };
            fields.push((key >> 3, number, body));
        }
        Self(fields)
    }

    fn number(&self, field: u64) -> Option<u64> {
        self.0.iter().find(|found| found.0 == field).map(|found| found.1)
    }

    fn text(&self, field: u64) -> Option<String> {
        let found = self.0.iter().find(|found| found.0 == field)?;
        Some(String::from_utf8(found.2.to_vec()).unwrap())
    }

    fn messages(&self, field: u64) -> impl Iterator<Item = Fields<'a>> {
        self.0.iter().filter(move |found| found.0 == field).map(|found| Self::parse(found.2))
    }
}

/// Interned texts, by the field of their table and their id.
type Interned = HashMap<(u64, u64), String>;
const EVENT_NAMES: u64 = 2;
const ARGUMENT_NAMES: u64 = 3;
const ARGUMENT_TEXTS: u64 = 29;

impl Pftrace {
    pub fn decode(bytes: &[u8]) -> Self {
        let (mut trace, mut interned, mut events) = (Self::default(), Interned::new(), Vec::new());
        for packet in Fields::parse(bytes).messages(1) {
            for data in packet.messages(12) {
                assert!(!interned.is_empty() || packet.number(13).unwrap() & 1 == 1, "not cleared");
                for table in [EVENT_NAMES, ARGUMENT_NAMES, ARGUMENT_TEXTS] {
                    for entry in data.messages(table) {
                        let key = (table, entry.number(1).unwrap());
                        assert_eq!(interned.insert(key, entry.text(2).unwrap()), None);
                    }
                }
            }
            packet.messages(60).for_each(|descriptor| trace.declare(&descriptor));
            for event in packet.messages(11) {
                assert_eq!(packet.number(10), Some(1), "an event needs its sequence");
                let (time, track) = (packet.number(8).unwrap(), event.number(11).unwrap());
                let samples = &mut trace.tracks.get_mut(&track).expect("a known track").samples;
                match event.number(9).unwrap() {
                    4 => samples.push((time, f64::from_bits(event.number(44).unwrap()))),
                    kind => {
                        let needs_state = packet.number(13).is_some_and(|flags| flags & 2 == 2);
                        assert!(needs_state || kind == 2, "interned texts need their flag");
                        events.push((kind, slice(&event, track, time, &interned)));
                    }
                }
            }
        }
        trace.nest(events);
        trace
    }

    /// Nests as Perfetto's importer does: longer slices first, and none includes its end.
    pub fn from_json(bytes: &[u8]) -> Self {
        let (json, mut trace) = (serde_json::from_slice::<Value>(bytes).unwrap(), Self::default());
        for event in json["traceEvents"].as_array().unwrap() {
            trace.add_json(event);
        }
        trace.slices.sort_by_key(|slice| (slice.start, Reverse(slice.end)));
        let mut stacks = HashMap::<u64, Vec<(u64, String)>>::new();
        for slice in &mut trace.slices {
            let open = stacks.entry(slice.track).or_default();
            open.retain(|&(end, _)| end > slice.start);
            assert!(open.last().is_none_or(|&(end, _)| slice.end <= end), "{slice:?} overlaps");
            slice.parent = open.last().map(|(_, name)| name.clone());
            open.push((slice.end, slice.name.clone()));
        }
        trace
    }

    fn add_json(&mut self, event: &Value) {
        let (pid, tid) = (event["pid"].as_u64(), event["tid"].as_u64());
        let (track, name) =
            (pid.unwrap() << 32 | tid.unwrap_or(0), event["name"].as_str().unwrap());
        let nanos = |key| (event[key].as_f64().unwrap_or(0.0) * 1e3).round() as u64;
        let arguments = event["args"].as_object().cloned().unwrap_or_default();
        match event["ph"].as_str().unwrap() {
            "M" if name.ends_with("_name") => {
                let name = arguments["name"].as_str().unwrap().to_owned();
                self.tracks.insert(track, Track { name, pid, tid, ..Track::default() });
            }
            "M" => {}
            "C" => {
                let (key, value) = arguments.iter().next().unwrap();
                let name = format!("{name} {key}");
                let is_it = |track: &Track| track.name == name && track.pid == pid;
                let known = self.tracks.iter().find(|(_, track)| is_it(track));
                let id = known.map_or(u64::MAX - self.tracks.len() as u64, |(&id, _)| id);
                let track =
                    self.tracks.entry(id).or_insert(Track { name, pid, ..Track::default() });
                track.samples.push((nanos("ts"), value.as_f64().unwrap()));
            }
            _ => self.slices.push(Slice {
                track,
                start: nanos("ts"),
                end: nanos("ts") + nanos("dur"),
                name: name.to_owned(),
                category: event["cat"].as_str().map(str::to_owned),
                parent: None,
                arguments,
                flow_out: event.get("flow_out").and(event["bind_id"].as_u64()),
                flow_in: event.get("flow_in").and(event["bind_id"].as_u64()),
            }),
        }
    }

    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Slice> {
        self.slices.iter().filter(move |slice| slice.name == name)
    }

    pub fn of_category<'a>(&'a self, category: &'a str) -> impl Iterator<Item = &'a Slice> {
        self.slices.iter().filter(move |slice| slice.category.as_deref() == Some(category))
    }

    /// The first track whose name starts so.
    #[track_caller]
    pub fn track(&self, start: &str) -> &Track {
        self.tracks.values().find(|track| track.name.starts_with(start)).expect(start)
    }

    fn declare(&mut self, descriptor: &Fields<'_>) {
        let (name, parent) = (descriptor.text(2).unwrap_or_default(), descriptor.number(5));
        let mut track = Track { name, parent, ..Track::default() };
        for process in descriptor.messages(3) {
            (track.pid, track.name) = (process.number(1), process.text(6).unwrap());
        }
        for thread in descriptor.messages(4) {
            (track.pid, track.tid) = (thread.number(1), thread.number(2));
            track.name = thread.text(5).unwrap();
        }
        assert!(parent.is_none_or(|parent| self.tracks.contains_key(&parent)));
        assert!(self.tracks.insert(descriptor.number(1).unwrap(), track).is_none());
    }

    /// Sorts the events by time, and lets each end close the latest open slice of its track.
    fn nest(&mut self, mut events: Vec<(u64, Slice)>) {
        events.sort_by_key(|(_, event)| event.start);
        let mut stacks = HashMap::<u64, Vec<usize>>::new();
        for (kind, mut event) in events {
            let open = stacks.entry(event.track).or_default();
            if kind == 2 {
                self.slices[open.pop().expect("an end has a begin")].end = event.start;
                continue;
            }
            assert!(!event.name.is_empty(), "a slice needs a name");
            event.parent = open.last().map(|&outer| self.slices[outer].name.clone());
            open.extend((kind == 1).then_some(self.slices.len()));
            self.slices.push(event);
        }
        assert!(stacks.values().all(Vec::is_empty), "a slice never ends");
    }
}

fn slice(event: &Fields<'_>, track: u64, time: u64, interned: &Interned) -> Slice {
    let text = |fields: &Fields<'_>, inline, by_id, table| {
        fields.text(inline).or_else(|| Some(interned[&(table, fields.number(by_id)?)].clone()))
    };
    let argument = |fields: Fields<'_>| {
        let value = (fields.number(2).map(|flag| Value::from(flag == 1)))
            .or(fields.number(4).map(|integer| Value::from(integer as i64)))
            .or(fields.number(5).map(|real| Value::from(f64::from_bits(real))))
            .or(text(&fields, 6, 17, ARGUMENT_TEXTS).map(Value::from));
        (text(&fields, 10, 1, ARGUMENT_NAMES).unwrap(), value.unwrap())
    };
    Slice {
        track,
        start: time,
        end: time,
        name: text(event, 23, 10, EVENT_NAMES).unwrap_or_default(),
        category: event.text(22),
        parent: None,
        arguments: event.messages(4).map(argument).collect(),
        flow_out: event.number(47),
        flow_in: event.number(48),
    }
}

impl Sandbox {
    /// What `convert` gives with `options`, as `.pftrace` and as JSON.
    #[track_caller]
    pub fn perfetto(&self, options: &str, inputs: &[impl AsRef<OsStr>]) -> [Pftrace; 2] {
        let convert = |format| self.ok(&format!("convert --to {format} -o - {options}"), inputs);
        [Pftrace::decode(&convert("pftrace").stdout), Pftrace::from_json(&convert("json").stdout)]
    }
}
