//! The regions, calling contexts and metrics that events use, as categories, sites and counters.

use foldhash::{HashMap, HashSet};

use super::communicators::Subjects;
use super::definitions::{Context, Definitions};
use super::notes::Legend;
use crate::calls::Channel;
use crate::cargo::CargoFormat;
use crate::mpi::{Form, Function, Operation};
use crate::sample::StackList;
use crate::{Category, CategoryId, Counter, CounterId, Frame, Shape, Site, SiteId, StackId};

/// Region ids below this are looked up by index. EZTrace's go up to 2³¹.
const DENSE_IDS: u32 = 1 << 16;

/// The most functions of a call path that are kept.
const FRAMES: usize = 64;

/// What a region or a calling context stands for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Region {
    pub category: CategoryId,
    /// Where it is entered, if its definition tells.
    pub site: Option<SiteId>,
    /// The site of the MPI calls that are made directly in it, which has no line.
    pub inner_site: Option<SiteId>,
    pub call: Call,
}

/// Whether a region is an MPI call, and whether it is placed on a communicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Call {
    None,
    /// It stays on the world, though its messages may be on any communicator.
    Plain,
    /// It is on the communicator that the records inside it name.
    OnCommunicator,
    /// It is on the window or the file that they name.
    OnWindowOrFile,
}

impl Call {
    #[inline(always)]
    pub fn is_placed(self) -> bool {
        matches!(self, Self::OnCommunicator | Self::OnWindowOrFile)
    }

    fn of(function: Function) -> Self {
        use Operation::*;
        match function.operation() {
            _ if function.form() == Form::Persistent => Self::Plain,
            Collective(_) | CreateCommunicator => Self::OnCommunicator,
            CollectiveFile | CreateOrFreeWindow | Fence | Post | StartAccess | CompleteAccess
            | WaitForAccess | Lock | Unlock | Flush | OneSided => Self::OnWindowOrFile,
            _ => Self::Plain,
        }
    }
}

/// What the survey has looked up, by global ids.
#[derive(Debug, Default)]
pub(super) struct Catalog {
    dense_regions: Vec<Option<Region>>,
    sparse_regions: HashMap<u32, Region>,
    pub contexts: HashMap<u32, Region>,
    /// The stack of each calling context that was sampled, and the seconds between two samples.
    pub stacks: HashMap<u32, Option<StackId>>,
    pub sampling_period: Option<f32>,
    /// The counter of each value of a metric, and the factor that gives its unit.
    pub metrics: HashMap<u32, Vec<(CounterId, f64)>>,
    /// The world ranks in the groups of one-sided epochs.
    pub groups: HashMap<u32, Vec<u32>>,
    pub subjects: Subjects,
    /// Whether the sizes of collective calls count every partner, as Score-P's do.
    pub counts_partners: bool,
    /// The neighbourhood collectives, whose partners are not all members of their communicator.
    pub among_neighbors: Vec<CategoryId>,
    pub legend: Option<Legend>,
    /// What notes say: by rank, the events before each gap, and the channels that were realigned.
    pub gaps: HashMap<u32, Vec<u64>>,
    pub realigned: HashSet<Channel>,
}

impl Catalog {
    #[inline(always)]
    pub fn region(&self, id: u32) -> Option<&Region> {
        match self.dense_regions.get(id as usize) {
            Some(region) => region.as_ref(),
            None => self.sparse_regions.get(&id),
        }
    }

    pub fn add_region(&mut self, id: u32, region: Region) {
        if id < DENSE_IDS {
            self.dense_regions.resize(self.dense_regions.len().max(id as usize + 1), None);
            self.dense_regions[id as usize] = Some(region);
        } else {
            self.sparse_regions.insert(id, region);
        }
    }
}

/// The trace's lists, which grow as the survey meets new things. Equal things are listed once, since
/// each of EZTrace's ranks defines its own regions.
pub(super) struct Lists<'d> {
    definitions: &'d Definitions<'d>,
    pub categories: Vec<Category>,
    pub sites: Vec<Site>,
    pub stacks: StackList,
    pub counters: Vec<Counter>,
    states: HashMap<String, CategoryId>,
    /// By name and cargo format.
    instants: HashMap<(String, String), CategoryId>,
    site_ids: HashMap<Site, SiteId>,
    counter_ids: HashMap<Counter, CounterId>,
}

impl<'d> Lists<'d> {
    pub fn new(definitions: &'d Definitions<'d>) -> Self {
        Self {
            definitions,
            categories: Vec::new(),
            sites: Vec::new(),
            stacks: StackList::default(),
            counters: Vec::new(),
            states: HashMap::default(),
            instants: HashMap::default(),
            site_ids: HashMap::default(),
            counter_ids: HashMap::default(),
        }
    }

    pub fn region_name(&self, id: u32) -> String {
        let name = self.definitions.regions.get(&id).and_then(|it| self.definitions.text(it.name));
        name.unwrap_or_else(|| format!("region {id}"))
    }

    pub fn state(&mut self, name: String) -> CategoryId {
        *self.states.entry(name).or_insert_with_key(|name| {
            self.categories.push(Category::new(Shape::State, name.clone(), None));
            CategoryId(self.categories.len() as u32 - 1)
        })
    }

    pub fn instant(&mut self, name: String, format: String) -> CategoryId {
        *self.instants.entry((name, format)).or_insert_with_key(|(name, format)| {
            let mut category = Category::new(Shape::Instant, name.clone(), None);
            category.format = CargoFormat::new(format);
            self.categories.push(category);
            CategoryId(self.categories.len() as u32 - 1)
        })
    }

    pub fn region(&mut self, id: u32) -> Region {
        let category = self.state(self.region_name(id));
        let call = self.categories[category.index()].function().map_or(Call::None, Call::of);
        // A region without a line has no source file either, but a word such as `MPI` in its place.
        let source =
            self.definitions.regions.get(&id).filter(|it| call == Call::None && it.line > 0);
        let frame = source.map(|source| self.frame(Some(id), Some((source.file, source.line))));
        let site = self.site(frame.iter().cloned().collect());
        let inner_site =
            self.site(frame.map(|it| Frame { line: None, ..it }).into_iter().collect());
        Region { category, site, inner_site, call }
    }

    pub fn context(&mut self, id: u32) -> Region {
        let Some(context) = self.definitions.contexts.get(&id) else {
            let category = self.state(format!("calling context {id}"));
            return Region { category, site: None, inner_site: None, call: Call::None };
        };
        let region = self.region(context.region);
        Region { site: self.path(context.parent).or(region.site), ..region }
    }

    /// The call path that ends in a calling context.
    pub fn path(&mut self, id: u32) -> Option<SiteId> {
        self.site(self.frames(id).take(FRAMES).collect())
    }

    /// The same path as the stack of a sample.
    pub fn stack(&mut self, id: u32) -> Option<StackId> {
        let frames = Vec::from_iter(self.frames(id).take(StackList::DEEPEST.into()));
        frames.into_iter().rfold(None, |caller, frame| Some(self.stacks.push(caller, frame)))
    }

    /// The frames of a calling context, from the innermost. In a damaged archive they may never end.
    fn frames(&self, id: u32) -> impl Iterator<Item = Frame> {
        let Definitions { contexts, sources, .. } = self.definitions;
        let parent = |(_, context): &(_, &Context)| contexts.get_key_value(&context.parent);
        std::iter::successors(contexts.get_key_value(&id), parent).map(|(&id, context)| Frame {
            address: self.definitions.address(id),
            ..self.frame(Some(context.region), sources.get(&context.source).copied())
        })
    }

    /// The site of a source code location.
    pub fn source(&mut self, id: u32) -> Option<SiteId> {
        let source = self.definitions.sources.get(&id)?;
        self.site(vec![self.frame(None, Some(*source))])
    }

    fn frame(&self, region: Option<u32>, source: Option<(u32, u32)>) -> Frame {
        let name = |id| match self.definitions.regions.get(&id) {
            Some(region) => self.definitions.text(region.name),
            None => Some(self.region_name(id)),
        };
        Frame {
            function: region.and_then(name),
            file: source.and_then(|(file, _)| self.definitions.text(file)),
            line: source.map(|(_, line)| line).filter(|line| (1..u32::MAX).contains(line)),
            ..Frame::default()
        }
    }

    fn site(&mut self, frames: Vec<Frame>) -> Option<SiteId> {
        let site = Some(Site { frames }).filter(|site| !site.frames.is_empty())?;
        Some(*self.site_ids.entry(site).or_insert_with_key(|site| {
            self.sites.push(site.clone());
            SiteId::from_index(self.sites.len() as u32 - 1)
        }))
    }

    /// The counters of a metric class or instance whose first event has `count` values.
    pub fn metric(&mut self, id: u32, count: usize) -> Vec<(CounterId, f64)> {
        let definitions = self.definitions;
        let instance = definitions.metric_instances.get(&id);
        let scope = instance.and_then(|it| self.device(it.scope_kind, it.scope));
        let class = definitions.metric_classes.get(&instance.map_or(id, |it| it.class));
        let mut members = class.copied().unwrap_or_default();
        let mut counter = |position| {
            let member = members.next().and_then(|id| definitions.metric_members.get(&id));
            let name = member.and_then(|member| definitions.text(member.name));
            let name = name.unwrap_or_else(|| format!("metric {id}.{position}"));
            let unit = member.and_then(|it| definitions.text(it.unit)).filter(|unit| unit != "#");
            let counter = Counter {
                name: scope.as_ref().map(|scope| format!("{name} ({scope})")).unwrap_or(name),
                unit: unit.unwrap_or_default(),
                is_cumulative: member.is_some_and(|member| member.is_cumulative),
            };
            let id = *self.counter_ids.entry(counter).or_insert_with_key(|counter| {
                self.counters.push(counter.clone());
                CounterId(self.counters.len() as u32 - 1)
            });
            (id, member.map_or(1.0, |member| member.scale))
        };
        (0..count.max(class.map_or(0, |class| class.len()))).map(&mut counter).collect()
    }

    /// The name of what a metric instance measures, if a rank may have several of its kind.
    fn device(&self, scope_kind: u8, scope: u64) -> Option<String> {
        let definitions = self.definitions;
        match scope_kind {
            0 => definitions.text(definitions.locations.get(&scope)?.name),
            1 => {
                let group = definitions.location_groups.get(&u32::try_from(scope).ok()?)?;
                group.creator.and_then(|_| definitions.text(group.name))
            }
            2 => {
                let node = definitions.nodes.get(&u32::try_from(scope).ok()?)?;
                let class = definitions.text(node.class)?;
                let name = definitions.text(node.name).filter(|_| class != "node")?;
                Some(format!("{class} {name}"))
            }
            _ => None,
        }
    }
}
