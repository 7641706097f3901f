//! What a sampler sees between calls: stacks, the use of cores, and where a process may run.

use std::num::NonZero;

use foldhash::HashMap;

use crate::{Frame, Site, Time};

/// A stack's position in [`Trace::stacks`](crate::Trace::stacks), the same on every rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StackId(NonZero<u32>);

impl StackId {
    pub(crate) fn from_index(index: u32) -> Self {
        Self(NonZero::<u32>::MIN.saturating_add(index))
    }

    /// The position, for tables with an entry for each stack.
    #[inline]
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// The stacks of all samples, as a tree. Each is one location in the code, on top of its caller's stack.
#[derive(Clone, Debug, Default)]
pub struct Stacks {
    /// The caller of each stack, which comes before it, and the position of its location.
    nodes: Vec<(Option<StackId>, u32)>,
    locations: Vec<Site>,
}

impl Stacks {
    /// How many stacks there are.
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    /// The frames of a stack, from the innermost.
    ///
    /// # Panics
    ///
    /// May panic if the id is from another trace.
    pub fn frames(&self, stack: StackId) -> impl Iterator<Item = &Frame> {
        self.path(stack).flat_map(|(_, location)| &location.frames)
    }

    /// A stack and then each of its callers, with the frames that each adds. Those are several
    /// where functions were inlined.
    ///
    /// # Panics
    ///
    /// May panic if the id is from another trace.
    pub fn path(&self, stack: StackId) -> impl Iterator<Item = (StackId, &Site)> {
        let path = std::iter::successors(Some(stack), |it| self.nodes[it.index()].0);
        path.map(|it| (it, &self.locations[self.location(it)]))
    }

    /// Every stack, each after its caller.
    pub fn ids(&self) -> impl Iterator<Item = StackId> + use<> {
        (0..self.nodes.len() as u32).map(StackId::from_index)
    }

    /// The position in [`Self::locations`] of the frames that a stack adds to its caller's.
    ///
    /// # Panics
    ///
    /// May panic if the id is from another trace.
    pub fn location(&self, stack: StackId) -> usize {
        self.nodes[stack.index()].1 as usize
    }

    /// The locations that the stacks are made of, each once.
    pub fn locations(&self) -> &[Site] {
        &self.locations
    }

    /// The same, so that their addresses can be resolved to functions and lines.
    pub fn locations_mut(&mut self) -> &mut [Site] {
        &mut self.locations
    }
}

/// Gathers the stacks of a trace, each of them once.
#[derive(Default)]
pub(crate) struct StackList {
    pub stacks: Stacks,
    ids: HashMap<(Option<StackId>, u32), StackId>,
    locations: HashMap<Frame, u32>,
    depths: Vec<u16>,
}

impl StackList {
    /// A file that claims a deeper stack would make every walk along it slow.
    pub const DEEPEST: u16 = 1024;

    /// The stack that has `frame` on top of `caller`.
    pub fn push(&mut self, caller: Option<StackId>, frame: Frame) -> StackId {
        let depth = caller.map_or(0, |caller| self.depths[caller.index()]);
        if let Some(caller) = caller.filter(|_| depth == Self::DEEPEST) {
            return caller;
        }
        let Stacks { nodes, locations } = &mut self.stacks;
        let location = *self.locations.entry(frame).or_insert_with_key(|frame| {
            locations.push(Site { frames: vec![frame.clone()] });
            locations.len() as u32 - 1
        });
        *self.ids.entry((caller, location)).or_insert_with(|| {
            nodes.push((caller, location));
            self.depths.push(depth + 1);
            StackId::from_index(nodes.len() as u32 - 1)
        })
    }
}

/// What a thread was doing when it was sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ThreadState {
    /// It ran the code of its stack.
    Running,
    /// The kernel ran for it, in a system call.
    InKernel,
    /// It had a page fault, and was on its core or waited for the page.
    Faulting,
    /// The kernel ran for it, and copied to or from files.
    InFileCall,
    /// It was off its core, in a system call on a file.
    BlockedOnFile,
    /// It was off its core for another reason, such as sleep or a lock.
    Blocked,
}

impl ThreadState {
    /// In the order of their numbers, which files hold. A new one goes at the end.
    pub(crate) const ALL: [Self; 6] = {
        use ThreadState::*;
        [Running, InKernel, Faulting, InFileCall, BlockedOnFile, Blocked]
    };

    /// Whether the thread did not ask for a core.
    pub fn is_blocked(self) -> bool {
        matches!(self, Self::BlockedOnFile | Self::Blocked)
    }
}

/// The number of a thread that logs nothing by itself, such as a worker of OpenMP. A thread that
/// has ended passes its number on. Its samples are placed on its rank's first thread.
pub type Helper = NonZero<u16>;

/// One look at a thread. It is logged some time after it is taken.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct StackSample {
    /// Where the thread was, if that could be seen.
    pub stack: Option<StackId>,
    /// What it did there.
    pub state: ThreadState,
    /// The thread, unless it is that of the event.
    pub helper: Option<Helper>,
    /// The seconds by which it precedes its event.
    pub age: f32,
    /// The seconds of the thread's time that it stands for.
    pub seconds: f32,
}

impl StackSample {
    /// When it was taken, if its event has this time.
    #[inline]
    pub fn time(&self, logged: Time) -> Time {
        logged + -f64::from(self.age)
    }
}

/// What the kernel has counted for a thread, in an interval that ends about when this is logged.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Usage {
    /// The thread, unless it is that of the event.
    pub helper: Option<Helper>,
    /// The length of the interval. For what the next and [`Self::no_core`] leave of it, the thread
    /// was blocked.
    pub seconds: f32,
    /// The seconds for which it ran.
    pub on_core: f32,
    /// The part of those in which the kernel ran for it.
    pub in_kernel: f32,
    /// The seconds for which it was ready to run, and had no core.
    pub no_core: f32,
    /// Its page faults.
    pub faults: f32,
    /// The bytes that it read.
    pub read: f32,
    /// The bytes that it wrote.
    pub written: f32,
    /// The bytes of the whole process that were in memory at the end.
    pub resident: f32,
}

impl Usage {
    pub(crate) fn figures(&self) -> [f32; 8] {
        let Self { seconds, on_core, in_kernel, no_core, faults, read, written, resident, .. } =
            *self;
        [seconds, on_core, in_kernel, no_core, faults, read, written, resident]
    }

    /// There is none if a figure is impossible.
    pub(crate) fn of(helper: Option<Helper>, figures: [f32; 8]) -> Option<Self> {
        let [seconds, on_core, in_kernel, no_core, faults, read, written, resident] = figures;
        let usage =
            Self { helper, seconds, on_core, in_kernel, no_core, faults, read, written, resident };
        figures.iter().all(|figure| (0.0..1e18).contains(figure)).then_some(usage)
    }
}

/// What the system says of a rank's process.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Process {
    /// Its id on its host.
    pub id: u32,
    /// The cores that its busy threads may run on, in order.
    pub cores: Vec<u32>,
    /// How many of its threads were usually busy.
    pub busy_threads: u32,
    /// What could be sampled.
    pub sight: Sight,
}

impl Process {
    /// The most cores that a file may give a process.
    const MOST_CORES: u32 = 1 << 16;

    /// Its cores as files hold them: the first and the count of each unbroken run.
    pub fn runs_of_cores(&self) -> impl Iterator<Item = (u32, u32)> {
        let runs = self.cores.chunk_by(|&low, &high| low.checked_add(1) == Some(high));
        runs.map(|run| (run[0], run.len() as u32))
    }

    /// Adds such a run, unless it is out of order or out of range.
    pub(crate) fn add_cores(&mut self, first: u32, count: u32) -> Option<()> {
        let end = first.checked_add(count).filter(|&end| end <= Self::MOST_CORES)?;
        let is_next = self.cores.last().is_none_or(|&last| last < first);
        is_next.then(|| self.cores.extend(first..end))
    }
}

/// How much a system lets a sampler see. Each includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Sight {
    /// No thread was looked at.
    #[default]
    Nothing,
    /// The kernel's counts, and the stacks of blocked threads.
    Blocked,
    /// The stacks of running threads, and of their page faults.
    Running,
    /// The stacks of threads in system calls.
    Kernel,
}

impl Sight {
    /// In the order of their numbers, which files hold.
    pub(crate) const ALL: [Self; 4] = [Self::Nothing, Self::Blocked, Self::Running, Self::Kernel];
}
