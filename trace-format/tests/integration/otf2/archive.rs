//! Archives made in memory, for what no fixture has.

use std::collections::BTreeMap;
use std::io::Cursor;

use trace_format::otf2::{Anchor, Body, Definition, LocalDefinition, Record, Writer};
use trace_format::{ByteOrder, OpenOptions, Trace};

pub const CHUNK: u64 = 256 << 10;
pub const NONE: u32 = u32::MAX;

pub type File = Writer<Cursor<Vec<u8>>>;

pub fn file(order: ByteOrder) -> File {
    Writer::new(Cursor::new(Vec::new()), order, CHUNK).unwrap()
}

/// A run whose ticks are seconds, whose location ids are its ranks and whose communicator 0 is the world.
pub struct Archive {
    definitions: File,
    strings: u32,
    events: BTreeMap<u64, (File, u64)>,
    local: BTreeMap<u64, File>,
}

impl Archive {
    pub fn new(ranks: u32) -> Self {
        let (events, local) = (BTreeMap::new(), BTreeMap::new());
        let mut archive = Self { definitions: file(ByteOrder::Big), strings: 0, events, local };
        let (ticks_per_second, offset, length, date) = (1, 0, 0, None);
        archive.define(Definition::ClockProperties { ticks_per_second, offset, length, date });
        for id in 0..ranks {
            archive.define(Definition::LocationGroup {
                id,
                name: NONE,
                kind: 1,
                node: NONE,
                creator: None,
            });
            archive.location(id.into(), "main", 1, id);
        }
        let all: Vec<_> = (0..ranks.into()).collect();
        archive.group(100, 4, 0, &all);
        archive.comm(0, &all);
        archive
    }

    pub fn define(&mut self, definition: Definition<'_>) {
        self.definitions.define(&definition).unwrap();
    }

    pub fn define_local(&mut self, location: u64, definition: LocalDefinition<'_>) {
        self.local.get_mut(&location).unwrap().define_local(&definition).unwrap();
    }

    pub fn string(&mut self, text: &str) -> u32 {
        self.define(Definition::String { id: self.strings, text: text.as_bytes() });
        self.strings += 1;
        self.strings - 1
    }

    pub fn location(&mut self, id: u64, name: &str, kind: u8, group: u32) {
        let name = self.string(name);
        self.define(Definition::Location { id, name, kind, events: 0, group });
        self.events.insert(id, (file(ByteOrder::Little), 0));
        self.local.insert(id, file(ByteOrder::Little));
    }

    pub fn group(&mut self, id: u32, kind: u8, flags: u32, members: &[u64]) {
        let (members, kind, paradigm, flags) = (members.into(), Some(kind), Some(4), Some(flags));
        self.define(Definition::Group {
            id,
            name: NONE,
            old_kind: 0,
            members,
            kind,
            paradigm,
            flags,
        });
    }

    /// A communicator, and a group with the same id.
    pub fn comm(&mut self, id: u32, members: &[u64]) {
        self.group(id, 5, 0, members);
        self.define(Definition::Comm { id, name: NONE, group: id, parent: NONE, flags: None });
    }

    /// A region whose id is that of its name. Unless it is MPI's, it starts on line 10 of `app.c`.
    pub fn region(&mut self, text: &str) -> u32 {
        let (name, is_mpi) = (self.string(text), text.starts_with("MPI_"));
        let file = self.string(if is_mpi { "MPI" } else { "app.c" });
        self.define(Definition::Region {
            id: name,
            name,
            description: NONE,
            old_kind: 0,
            file,
            first_line: if is_mpi { 0 } else { 10 },
            last_line: 0,
            canonical_name: Some(name),
            role: Some(1),
            paradigm: Some(if is_mpi { 4 } else { 1 }),
            flags: Some(0),
        });
        name
    }

    pub fn record(&mut self, location: u64, record: Record<'_>) {
        let (file, time) = self.events.get_mut(&location).unwrap();
        file.write(&record).unwrap();
        *time = record.time;
    }

    /// Logs each event a tick after the one before.
    pub fn log(&mut self, location: u64, bodies: &[Body<'_>]) {
        for &body in bodies {
            self.record(location, Record::new(self.events[&location].1 + 1, body));
        }
    }

    /// Logs a region with these events in it.
    pub fn call(&mut self, location: u64, name: &str, bodies: &[Body<'_>]) {
        let region = self.region(name);
        self.log(
            location,
            &[&[Body::Enter { region }], bodies, &[Body::Leave { region }]].concat(),
        );
    }

    pub fn files(self) -> BTreeMap<String, Vec<u8>> {
        let bytes = |file: File| file.finish().unwrap().into_inner();
        let anchor = Anchor::new(self.events.len() as u64, 0).to_bytes().unwrap();
        let events = self.events.into_iter().map(|(id, it)| (format!("t/{id}.evt"), bytes(it.0)));
        let local = self.local.into_iter().map(|(id, it)| (format!("t/{id}.def"), bytes(it)));
        let global = [("t.otf2".to_owned(), anchor), ("t.def".to_owned(), bytes(self.definitions))];
        events.chain(local).chain(global).collect()
    }

    pub fn open(self) -> Trace {
        open(self.files()).unwrap()
    }
}

/// Opens files in memory, and checks that each rank has as many events as it says.
pub fn open(files: BTreeMap<String, Vec<u8>>) -> trace_format::Result<Trace> {
    let trace = OpenOptions::new().open_bytes(files)?;
    for rank in trace.ranks() {
        assert_eq!(trace.rank_events(rank.number()).count() as u64, rank.event_count());
    }
    Ok(trace)
}
