//! The global definitions, by their ids, which may be sparse and in any order.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::archive::Archive;
use super::clock::Timer;
use crate::bytes::text;
use crate::otf2::{Definition, List, Value, note};
use crate::{Error, ErrorKind, Module, Warnings};

pub(super) const UNDEFINED: u32 = u32::MAX;

pub(super) mod paradigm {
    pub const MPI: u8 = 4;
    pub const SHMEM: u8 = 13;
}

pub(super) mod group_kind {
    /// The locations of a paradigm's ranks, in order.
    pub const LOCATIONS: u8 = 4;
    /// Positions in that list.
    pub const RANKS: u8 = 5;
    pub const SELF: u8 = 6;
    /// Like [`LOCATIONS`], with location groups.
    pub const LOCATION_GROUPS: u8 = 7;
}

#[derive(Default)]
pub(super) struct Definitions<'a> {
    /// Whether the file was there and was read without loss.
    pub is_whole: bool,
    pub timer: Option<Timer>,
    strings: HashMap<u32, &'a [u8]>,
    pub nodes: HashMap<u32, Node>,
    pub location_groups: BTreeMap<u32, LocationGroup>,
    pub locations: BTreeMap<u64, Location>,
    pub regions: HashMap<u32, Region>,
    /// The file and the line of each source code location.
    pub sources: HashMap<u32, (u32, u32)>,
    pub contexts: HashMap<u32, Context>,
    /// By context, the string that has its [address](note::ADDRESS).
    addresses: HashMap<u32, u32>,
    /// The seconds between two samples of a thread, if a timer takes them.
    pub sampling_period: Option<f32>,
    /// Every group of ranks, even one whose id is used again, and the latest for each id.
    pub groups: Vec<Group<'a>>,
    group_ids: HashMap<u32, usize>,
    /// The list of each paradigm's ranks. EZTrace gives it the id of another group.
    pub rank_lists: HashMap<u8, Group<'a>>,
    pub comms: BTreeMap<u32, Comm>,
    /// The communicator of each window.
    pub windows: HashMap<u32, u32>,
    pub handles: HashMap<u32, Handle>,
    /// The names of I/O files, parameters and attributes.
    pub files: HashMap<u32, u32>,
    pub parameters: HashMap<u32, u32>,
    pub attributes: HashMap<u32, u32>,
    pub metric_members: HashMap<u32, MetricMember>,
    pub metric_classes: HashMap<u32, List<'a, u32>>,
    pub metric_instances: HashMap<u32, MetricInstance>,
}

#[derive(Clone, Copy)]
pub(super) struct Node {
    pub name: u32,
    pub class: u32,
    pub parent: u32,
}

#[derive(Clone, Copy)]
pub(super) struct LocationGroup {
    pub name: u32,
    pub node: u32,
    /// For an accelerator's context, the process that created it.
    pub creator: Option<u32>,
}

#[derive(Clone, Copy)]
pub(super) struct Location {
    pub name: u32,
    pub kind: u8,
    pub group: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Region {
    pub name: u32,
    pub file: u32,
    pub line: u32,
    pub is_mpi: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Context {
    pub region: u32,
    pub source: u32,
    pub parent: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Group<'a> {
    pub kind: u8,
    pub paradigm: u8,
    /// Whether events name its members by their world ranks.
    pub has_global_ranks: bool,
    pub members: List<'a, u64>,
}

#[derive(Clone, Copy)]
pub(super) struct Comm {
    pub name: u32,
    /// Positions in [`Definitions::groups`]. Only an intercommunicator has a second.
    pub group: usize,
    pub other_group: Option<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Handle {
    pub name: u32,
    pub file: u32,
    pub comm: u32,
}

#[derive(Clone, Copy)]
pub(super) struct MetricMember {
    pub name: u32,
    pub unit: u32,
    pub is_cumulative: bool,
    pub scale: f64,
}

#[derive(Clone, Copy)]
pub(super) struct MetricInstance {
    pub class: u32,
    pub scope_kind: u8,
    pub scope: u64,
}

impl<'a> Definitions<'a> {
    pub fn read(archive: &Archive<'a>, warnings: &mut Warnings) -> Self {
        let mut all = Self::default();
        let Some(source) = archive.definitions else { return all };
        let (mut count, mut damage, mut early_comms) = (0, None, Vec::new());
        for record in archive.definition_reader(source).definitions() {
            match record {
                Ok(definition) if all.add(definition).is_none() => early_comms.push(definition),
                Ok(_) => {}
                Err(error) => drop(damage.get_or_insert(error)),
            }
            count += 1;
        }
        for comm in early_comms {
            all.add(comm);
        }
        let promised = archive.anchor.as_ref().map_or(0, |anchor| anchor.definitions);
        if count < promised {
            let message = format!("it has {count} of the {promised} definitions of its anchor");
            damage.get_or_insert(Error::new(ErrorKind::Corrupt, message));
        }
        all.is_whole = damage.is_none();
        if let Some(error) = damage {
            warnings.note_damage(&error.in_file(source.path));
        }
        all
    }

    /// Returns `None` for a communicator whose group is not defined yet.
    fn add(&mut self, definition: Definition<'a>) -> Option<()> {
        match definition {
            Definition::ClockProperties { ticks_per_second: rate @ 1.., offset, .. } => {
                self.timer = Some(Timer::new(rate, offset));
            }
            Definition::String { id, text } => drop(self.strings.insert(id, text)),
            Definition::Attribute { id, name, .. } => drop(self.attributes.insert(id, name)),
            Definition::Parameter { id, name, .. } => drop(self.parameters.insert(id, name)),
            Definition::SystemTreeNode { id, name, class, parent } => {
                self.nodes.insert(id, Node { name, class, parent });
            }
            Definition::LocationGroup { id, name, node, creator, kind } => {
                let creator = creator.filter(|&creator| kind != 1 && creator != UNDEFINED);
                self.location_groups.insert(id, LocationGroup { name, node, creator });
            }
            Definition::Location { id, name, kind, group, .. } => {
                self.locations.insert(id, Location { name, kind, group });
            }
            Definition::Region { id, name, file, first_line: line, paradigm, .. } => {
                let is_mpi = paradigm == Some(paradigm::MPI);
                self.regions.insert(id, Region { name, file, line, is_mpi });
            }
            Definition::SourceCodeLocation { id, file, line } => {
                self.sources.insert(id, (file, line));
            }
            Definition::CallingContext { id, region, source, parent } => {
                self.contexts.insert(id, Context { region, source, parent });
            }
            Definition::CallingContextProperty { context, name, value: Value::Id { id, .. } }
                if self.bytes(name) == note::ADDRESS.as_bytes() =>
            {
                self.addresses.insert(context, id);
            }
            Definition::InterruptGenerator { mode: 0, base, exponent, period, .. } => {
                let base: f32 = if base == 0 { 2.0 } else { 10.0 };
                let seconds = period as f32 * base.powf(exponent as f32);
                self.sampling_period = Some(seconds).filter(|it| (1e-9..1e3).contains(it));
            }
            Definition::Group { id, old_kind, members, kind, paradigm, flags, .. } => {
                let kind = kind.unwrap_or(match old_kind {
                    4 => group_kind::RANKS,
                    5 => group_kind::SELF,
                    6 => group_kind::LOCATIONS,
                    _ => 0,
                });
                let paradigm = paradigm.unwrap_or(paradigm::MPI);
                let has_global_ranks = flags.is_some_and(|flags| flags & 1 != 0);
                self.add_group(id, Group { kind, paradigm, has_global_ranks, members });
            }
            Definition::Comm { id, name, group, .. } => {
                let group = *self.group_ids.get(&group)?;
                self.add_comm(id, Comm { name, group, other_group: None });
            }
            Definition::InterComm { id, name, group_a, group_b, .. } => {
                let (group, other) = (self.group_ids.get(&group_a)?, self.group_ids.get(&group_b)?);
                self.add_comm(id, Comm { name, group: *group, other_group: Some(*other) });
            }
            Definition::RmaWin { id, comm, .. } => drop(self.windows.insert(id, comm)),
            Definition::IoRegularFile { id, name, .. }
            | Definition::IoDirectory { id, name, .. } => drop(self.files.insert(id, name)),
            Definition::IoHandle { id, name, io_file: file, comm, .. } => {
                self.handles.insert(id, Handle { name, file, comm });
            }
            Definition::MetricMember { id, name, mode, base, exponent, unit, .. } => {
                let base = if base == 0 { 2_f64 } else { 10.0 };
                let scale = base.powi(exponent.clamp(-300, 300) as i32);
                let member = MetricMember { name, unit, is_cumulative: mode == 0, scale };
                self.metric_members.insert(id, member);
            }
            Definition::MetricClass { id, members, .. } => {
                self.metric_classes.insert(id, members);
            }
            Definition::MetricInstance { id, class, scope_kind, scope, .. } => {
                self.metric_instances.insert(id, MetricInstance { class, scope_kind, scope });
            }
            _ => {}
        }
        Some(())
    }

    fn add_group(&mut self, id: u32, group: Group<'a>) {
        match group.kind {
            group_kind::LOCATIONS | group_kind::LOCATION_GROUPS => {
                self.rank_lists.entry(group.paradigm).or_insert(group);
            }
            group_kind::RANKS | group_kind::SELF => {
                self.group_ids.insert(id, self.groups.len());
                self.groups.push(group);
            }
            _ => {}
        }
    }

    /// EZTrace's I/O module defines communicators of one rank under the ids of real ones, so of two
    /// with the same id the larger stays.
    fn add_comm(&mut self, id: u32, comm: Comm) {
        let size = |comm: &Comm| self.groups[comm.group].members.len();
        if self.comms.get(&id).is_none_or(|earlier| size(earlier) < size(&comm)) {
            self.comms.insert(id, comm);
        }
    }

    pub fn group(&self, id: u32) -> Option<&Group<'a>> {
        self.group_ids.get(&id).map(|&position| &self.groups[position])
    }

    /// A string's bytes, which are empty if it is not defined.
    pub fn bytes(&self, id: u32) -> &'a [u8] {
        self.strings.get(&id).copied().unwrap_or_default()
    }

    /// A string, unless it is empty or not defined.
    pub fn text(&self, id: u32) -> Option<String> {
        Some(self.bytes(id)).filter(|bytes| !bytes.is_empty()).map(text)
    }

    /// The module of a calling context and its address there, if the archive has them.
    pub fn address(&self, context: u32) -> Option<(Arc<Module>, u64)> {
        let text = self.text(*self.addresses.get(&context)?)?;
        let (path, address) = text.rsplit_once("+0x")?;
        let module = Module { path: path.into(), ..Module::default() };
        Some((Arc::new(module), u64::from_str_radix(address, 16).ok()?))
    }

    /// The string id of the path that an I/O handle is open on, or else of its own name.
    pub fn handle_name(&self, id: u32) -> u32 {
        let name = |handle: &Handle| self.files.get(&handle.file).copied().unwrap_or(handle.name);
        self.handles.get(&id).map_or(UNDEFINED, name)
    }
}
