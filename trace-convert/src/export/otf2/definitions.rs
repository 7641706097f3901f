//! The global definitions, each written when it is first needed.
//!
//! Readers want every kind numbered from 0 without gaps, and every definition before its first use.

use std::fs;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use trace_format::mpi::{Flow, Function, Operation};
use trace_format::otf2::note::{self, Key, Note};
use trace_format::otf2::{Anchor, CHUNK_SIZES, Definition, Value};
use trace_format::{ByteOrder, CounterId, Frame, Mark, SiteId, StackId, Trace};

use super::CREATOR;
use super::communicators::Communicators;
use super::file::{self, FileWriter};
use super::locations::{Location, Locations};
use crate::error::Result;
use crate::export::arguments::{self, Argument};

pub const TICKS_PER_SECOND: u64 = 1_000_000_000;
pub const EVENT_CHUNK_SIZE: u64 = 1 << 20;

const NONE: u32 = u32::MAX;
const EMPTY: u32 = 0;
const MPI: u8 = 4;

/// The most strings that are remembered. One that is forgotten is defined again under a new id.
const STRINGS: usize = 1 << 16;

pub struct Definitions<'a> {
    trace: &'a Trace,
    anchor: PathBuf,
    file: FileWriter,
    chunk_size: u64,
    count: u64,
    strings: HashMap<String, u32>,
    string_count: u32,
    regions: HashMap<String, u32>,
    /// By category: the id of its region or its parameter.
    categories: Vec<Option<u32>>,
    notes: HashMap<Note, u32>,
    parameter_count: u32,
    /// By site, its calling context once that is defined.
    paths: Vec<Option<u32>>,
    /// Likewise by stack.
    stacks: Vec<Option<u32>>,
    /// By region, source code location, parent and the string of any address.
    contexts: HashMap<[u32; 4], u32>,
    /// By the string id of their name, and their type.
    attributes: HashMap<(u32, u8), u32>,
    /// By file and line.
    sources: HashMap<(&'a str, u32), u32>,
    /// By counter and thread.
    metrics: HashMap<(CounterId, u32), u32>,
    /// By region, whether other readers take it for an MPI call.
    are_mpi: Vec<bool>,
    /// By communicator.
    windows: HashMap<u32, u32>,
}

/// The attribute for a key of notes. Those are defined first, so their ids are their numbers.
#[inline]
pub fn keyed(key: Key, value: i64) -> (u32, Value) {
    (key as u32, Value::I64(value))
}

/// The id of `key`, and whether it is new.
fn number<K: std::hash::Hash + Eq>(ids: &mut HashMap<K, u32>, key: K) -> (u32, bool) {
    let next = ids.len() as u32;
    let id = *ids.entry(key).or_insert(next);
    (id, id == next)
}

impl<'a> Definitions<'a> {
    /// Starts the definitions of a run of so many ranks that lasts `length` ticks.
    pub fn new(trace: &'a Trace, anchor: &Path, ranks: usize, length: u64) -> Result<Self> {
        // The largest record is a group of all ranks, which takes at most 4 bytes for each.
        let chunk_size = (5 * ranks as u64).next_power_of_two().max(*CHUNK_SIZES.start());
        let mut definitions = Self {
            trace,
            anchor: anchor.to_owned(),
            file: file::create(anchor.with_extension("def"), 1 << 16, chunk_size)?,
            chunk_size,
            count: 0,
            strings: HashMap::default(),
            string_count: 0,
            regions: HashMap::default(),
            categories: vec![None; trace.categories().len()],
            notes: HashMap::default(),
            parameter_count: 0,
            paths: vec![None; trace.sites().len()],
            stacks: vec![None; trace.stacks().len()],
            contexts: HashMap::default(),
            attributes: HashMap::default(),
            sources: HashMap::default(),
            metrics: HashMap::default(),
            are_mpi: Vec::new(),
            windows: HashMap::default(),
        };
        let (ticks_per_second, date) = (TICKS_PER_SECOND, Some(u64::MAX));
        definitions.put(Definition::ClockProperties {
            ticks_per_second,
            offset: 0,
            length,
            date,
        })?;
        definitions.string("")?;
        for key in Key::ALL {
            definitions.attribute(&[note::PREFIX, key.name()].concat(), Value::I64(0))?;
        }
        Ok(definitions)
    }

    fn put(&mut self, definition: Definition<'_>) -> Result<()> {
        self.count += 1;
        Ok(self.file.define(&definition)?)
    }

    fn string(&mut self, text: &str) -> Result<u32> {
        if let Some(&id) = self.strings.get(text) {
            return Ok(id);
        }
        if self.strings.len() == STRINGS {
            self.strings.retain(|_, &mut id| (id as usize) < STRINGS / 2);
        }
        let id = self.string_count;
        self.string_count += 1;
        self.strings.insert(text.to_owned(), id);
        let storable = text[..text.floor_char_boundary(1 << 16)].replace('\0', "\u{fffd}");
        self.put(Definition::String { id, text: storable.as_bytes() }).map(|()| id)
    }

    /// The region of a state.
    #[inline]
    pub fn region_of(&mut self, mark: &Mark<'_>) -> Result<u32> {
        if let Some(id) = self.categories[mark.category.index()] {
            return Ok(id);
        }
        let name = self.trace.category(mark.category).name();
        let id = self.region(name, self.frame(mark).filter(|frame| is_definition(frame, name)))?;
        Ok(*self.categories[mark.category.index()].insert(id))
    }

    /// The region with this name, whose own source is `frame`.
    pub fn region(&mut self, name: &str, frame: Option<&Frame>) -> Result<u32> {
        // Scalasca knows MPI's functions by their exact names, and by `MPI` in place of a file.
        let function = Function::named(name);
        let name = if function.is_some() { name.trim_end_matches([' ', '(', ')']) } else { name };
        let (id, is_new) = number(&mut self.regions, name.to_owned());
        if is_new {
            self.are_mpi.push(function.is_some());
            let file = function.map(|_| "MPI").or(frame.and_then(|frame| frame.file.as_deref()));
            let canonical_name = match function.filter(|_| !name.starts_with("MPI_")) {
                Some(_) => {
                    Some(self.string(&format!("MPI_{}{}", &name[..1], name[1..].to_lowercase()))?)
                }
                None => Some(self.string(name)?),
            };
            let (name, file) = (self.string(name)?, self.string(file.unwrap_or_default())?);
            self.put(Definition::Region {
                id,
                name,
                description: EMPTY,
                old_kind: 0,
                file,
                first_line: frame.and_then(|frame| frame.line).unwrap_or(0),
                last_line: 0,
                canonical_name,
                role: Some(function.map_or(1, role)),
                paradigm: Some(if function.is_some() { MPI } else { 1 }),
                flags: Some(0),
            })?;
        }
        Ok(id)
    }

    /// Whether other readers take a region for an MPI call. They do not for one of gloo or NCCL.
    pub fn is_mpi(&self, region: u32) -> bool {
        self.are_mpi[region as usize]
    }

    /// The parameter that stands for an instant, since OTF2 has no event of that kind.
    pub fn parameter_of(&mut self, mark: &Mark<'_>) -> Result<u32> {
        if let Some(id) = self.categories[mark.category.index()] {
            return Ok(id);
        }
        let id = self.parameter(self.trace.category(mark.category).name(), 0)?;
        Ok(*self.categories[mark.category.index()].insert(id))
    }

    /// The parameter of a note.
    pub fn note(&mut self, note: Note) -> Result<u32> {
        if let Some(&id) = self.notes.get(&note) {
            return Ok(id);
        }
        let id = self.parameter(&[note::PREFIX, note.name()].concat(), 1)?;
        Ok(*self.notes.entry(note).or_insert(id))
    }

    /// A parameter whose values are strings if `kind` is 0, and integers if it is 1.
    fn parameter(&mut self, name: &str, kind: u8) -> Result<u32> {
        let (id, name) = (self.parameter_count, self.string(name)?);
        self.parameter_count += 1;
        self.put(Definition::Parameter { id, name, kind }).map(|()| id)
    }

    fn frame(&self, mark: &Mark<'_>) -> Option<&'a Frame> {
        self.trace.sites().get(mark.site?.index())?.frames.first()
    }

    /// Appends the attributes for a mark's cargo and for the line and the call path from which it
    /// was logged.
    pub fn attributes_of(&mut self, mark: &Mark<'_>, list: &mut Vec<(u32, Value)>) -> Result<()> {
        let category = self.trace.category(mark.category);
        let mut outcome = Ok(());
        arguments::of_cargo(category, mark.cargo, |name, argument| {
            let value = match argument {
                Argument::Integer(integer) => Ok(Value::I64(integer)),
                Argument::Real(real) => Ok(Value::F64(real)),
                Argument::Text(text) | Argument::Json(text) => {
                    self.string(&text).map(|id| Value::Id { value_type: 11, id })
                }
                Argument::True => Ok(Value::U8(1)),
            };
            match value.and_then(|value| self.attribute(name, value)) {
                Ok(attribute) => list.push(attribute),
                Err(error) => outcome = Err(error),
            }
        });
        let Some(site) = mark.site else { return outcome };
        let frames = &self.trace.sites()[site.index()].frames;
        let Some(frame) = frames.first().filter(|it| !is_definition(it, category.name())) else {
            return outcome;
        };
        if frame.file.is_some() && frame.line.is_some() {
            let id = self.source(frame)?;
            list.push(self.attribute("SOURCE_CODE_LOCATION", Value::Id { value_type: 20, id })?);
        }
        // A function alone is the region around the call, and a line alone has just been given.
        if frames.len() > 1
            || frame.address.is_some()
            || frame.function.is_some() && frame.line.is_some()
        {
            let id = self.path(site)?;
            list.push(self.attribute("CALLING_CONTEXT", Value::Id { value_type: 21, id })?);
        }
        outcome
    }

    fn source(&mut self, frame: &'a Frame) -> Result<u32> {
        let Some(file) = frame.file.as_deref() else { return Ok(NONE) };
        let line = frame.line.unwrap_or(0);
        let (id, is_new) = number(&mut self.sources, (file, line));
        if is_new {
            let file = self.string(file)?;
            self.put(Definition::SourceCodeLocation { id, file, line })?;
        }
        Ok(id)
    }

    /// The calling context of a site. A function that is not known is named by its address.
    fn path(&mut self, site: SiteId) -> Result<u32> {
        if let Some(id) = self.paths[site.index()] {
            return Ok(id);
        }
        let mut parent = NONE;
        for frame in self.trace.sites()[site.index()].frames.iter().rev() {
            let by_address = || {
                frame.address.as_ref().filter(|_| frame.line.is_none()).map(|_| frame.to_string())
            };
            let name = frame.function.clone().or_else(by_address).unwrap_or_default();
            parent = self.context(&name, frame, parent, NONE)?;
        }
        Ok(*self.paths[site.index()].insert(parent))
    }

    /// The calling context of a stack. Its addresses tell the runtimes and inlined functions apart.
    pub fn stack(&mut self, stack: StackId) -> Result<u32> {
        let path = || self.trace.stacks().path(stack);
        let new = Vec::from_iter(path().take_while(|it| self.stacks[it.0.index()].is_none()));
        let mut parent = path().find_map(|it| self.stacks[it.0.index()]).unwrap_or(NONE);
        for (stack, location) in new.into_iter().rev() {
            for frame in location.frames.iter().rev() {
                let address = frame.address.as_ref().map_or(Ok(NONE), |(module, address)| {
                    self.string(&format!("{}+{address:#x}", module.path.display()))
                })?;
                let name = frame.function.as_deref().unwrap_or_default();
                parent = self.context(name, frame, parent, address)?;
            }
            self.stacks[stack.index()] = Some(parent);
        }
        Ok(parent)
    }

    fn context(&mut self, name: &str, frame: &'a Frame, parent: u32, address: u32) -> Result<u32> {
        let (region, source) = (self.region(name, None)?, self.source(frame)?);
        let (id, is_new) = number(&mut self.contexts, [region, source, parent, address]);
        if is_new {
            self.put(Definition::CallingContext { id, region, source, parent })?;
        }
        if is_new && address != NONE {
            let (name, value) =
                (self.string(note::ADDRESS)?, Value::Id { value_type: 11, id: address });
            self.put(Definition::CallingContextProperty { context: id, name, value })?;
        }
        Ok(id)
    }

    fn attribute(&mut self, name: &str, value: Value) -> Result<(u32, Value)> {
        let (name, value_type) = (self.string(name)?, value.value_type());
        let (id, is_new) = number(&mut self.attributes, (name, value_type));
        if is_new {
            self.put(Definition::Attribute { id, name, value_type, description: Some(EMPTY) })?;
        }
        Ok((id, value))
    }

    /// A metric class whose one member is a counter on some thread, with values of `f64` at any
    /// time. The thread is in its name, since ViTE crashes on the metric instances that could tell.
    pub fn metric(&mut self, counter: CounterId, thread: u32) -> Result<u32> {
        let (id, is_new) = number(&mut self.metrics, (counter, thread));
        if is_new {
            let counter = self.trace.counter(counter);
            let name = match thread {
                0 => self.string(counter.name())?,
                _ => self.string(&format!("{} (thread {thread})", counter.name()))?,
            };
            let unit = self.string(counter.unit())?;
            self.put(Definition::MetricMember {
                id,
                name,
                description: EMPTY,
                source: 0,
                mode: if counter.is_cumulative() { 0 } else { 0x11 },
                value_type: 10,
                base: 1,
                exponent: 0,
                unit,
            })?;
            let members = std::slice::from_ref(&id).into();
            self.put(Definition::MetricClass {
                id,
                members,
                occurrence: 2,
                recorder_kind: Some(0),
            })?;
        }
        Ok(id)
    }

    /// The window on one of the archive's communicators, which is defined with those at the end.
    pub fn window(&mut self, comm: u32) -> u32 {
        number(&mut self.windows, comm).0
    }

    /// Defines the hosts, the locations with their counts of `events` and the communicators, and
    /// writes the anchor.
    pub fn finish(
        mut self,
        locations: &Locations,
        events: &[u64],
        communicators: &Communicators<'_>,
        has_mpi: bool,
    ) -> Result<()> {
        self.define_locations(locations, events, &communicators.world_ranks)?;
        if has_mpi {
            self.define_communicators(communicators)?;
        }
        self.file.finish()?;
        let creator = format!("{CREATOR} {}", env!("CARGO_PKG_VERSION"));
        let known = note::FACT_NAMES.iter().filter(|it| self.trace.knows(it.0));
        // OTF2's library takes an empty value for the removal of a property.
        let facts = ["known"].into_iter().chain(known.map(|it| it.1)).collect::<Vec<_>>().join(" ");
        let world_size = self.trace.world_size().to_string();
        let mut anchor = Anchor::new(events.len() as u64, self.count);
        anchor.byte_order = ByteOrder::Little;
        anchor.event_chunk_size = EVENT_CHUNK_SIZE;
        anchor.definition_chunk_size = self.chunk_size;
        anchor.creator = creator.as_bytes();
        let properties = [(note::FACTS, &facts), (note::WORLD_SIZE, &world_size)];
        anchor
            .properties
            .extend(properties.map(|(name, value)| (name.as_bytes(), value.as_bytes())));
        Ok(fs::write(self.anchor, anchor.to_bytes()?)?)
    }

    fn define_locations(
        &mut self,
        locations: &Locations,
        events: &[u64],
        world_ranks: &[u32],
    ) -> Result<()> {
        let trace = self.trace;
        let rank =
            |number: u32| Some(&trace.ranks()[trace.position(world_ranks[number as usize])?]);
        let (machine, class) = (self.string("machine")?, self.string("node")?);
        self.put(Definition::SystemTreeNode {
            id: 0,
            name: machine,
            class: machine,
            parent: NONE,
        })?;
        let mut hosts = HashMap::default();
        for (id, world_rank) in (0..).zip(world_ranks) {
            let host = rank(id).and_then(|rank| rank.host()).unwrap_or_default();
            let (position, is_new) = number(&mut hosts, host);
            let node = position + 1;
            if is_new {
                let name = self.string(host)?;
                self.put(Definition::SystemTreeNode { id: node, name, class, parent: 0 })?;
            }
            let name = self.string(&format!("MPI Rank {world_rank}"))?;
            self.put(Definition::LocationGroup { id, name, kind: 1, node, creator: Some(NONE) })?;
        }
        for (&location, &events) in locations.all().iter().zip(events) {
            let Location { is_meter, thread, rank: group } = location;
            let name = match rank(group).and_then(|rank| rank.thread_name(thread)) {
                _ if is_meter => self.string("Counters")?,
                Some(name) => self.string(name)?,
                None if thread == 0 => self.string("Master thread")?,
                None => self.string(&format!("Thread {thread}"))?,
            };
            let (id, kind) = (locations.id(location), if is_meter { 3 } else { 1 });
            self.put(Definition::Location { id, name, kind, events, group })?;
        }
        Ok(())
    }

    fn define_communicators(&mut self, communicators: &Communicators<'_>) -> Result<()> {
        // The ids of the main threads are their ranks, so one list serves for both.
        let all: Vec<_> = (0..communicators.world_ranks.len() as u64).collect();
        self.define_group(0, true, &all)?;
        self.define_group(1, false, &all)?;
        let mut groups = HashMap::default();
        for (id, comm) in (0..).zip(&communicators.defined) {
            let mut group = 1;
            if let Some(members) = &comm.members {
                let (position, is_new) = number(&mut groups, members);
                group = position + 2;
                if is_new {
                    self.define_group(group, false, members)?;
                }
            }
            let (name, parent) = (self.string(&comm.name)?, if id == 0 { NONE } else { 0 });
            self.put(Definition::Comm { id, name, group, parent, flags: Some(0) })?;
        }
        let mut windows = vec![0; self.windows.len()];
        self.windows.iter().for_each(|(&comm, &id)| windows[id as usize] = comm);
        for (id, comm) in (0..).zip(windows) {
            let name = self.string(&format!("window {id}"))?;
            self.put(Definition::RmaWin { id, name, comm, flags: Some(0) })?;
        }
        Ok(())
    }

    /// A group either lists the locations of all ranks, or some positions in that list.
    fn define_group(&mut self, id: u32, lists_locations: bool, members: &[u64]) -> Result<()> {
        let (old_kind, kind) = if lists_locations { (6, Some(4)) } else { (4, Some(5)) };
        let (members, paradigm, flags) = (members.into(), Some(MPI), Some(0));
        self.put(Definition::Group { id, name: EMPTY, old_kind, members, kind, paradigm, flags })
    }
}

/// Whether a site is where the state called `name` is defined, and not a place that calls it.
fn is_definition(frame: &Frame, name: &str) -> bool {
    frame.function.as_deref() == Some(name)
}

/// The role that Score-P gives to the region of an MPI function.
fn role(function: Function) -> u8 {
    use Operation::*;
    match function.operation() {
        Collective(Flow::Barrier) => 15,
        Collective(Flow::FromRoot) => 23,
        Collective(Flow::ToRoot) => 24,
        Collective(Flow::AllToAll | Flow::Pairwise) => 25,
        Collective(_) => 26,
        File | CollectiveFile => 27,
        Send | BufferedSend | Receive | SendReceive | Probe | MatchedProbe | MatchedReceive => 28,
        OneSided => 29,
        _ => 1,
    }
}
