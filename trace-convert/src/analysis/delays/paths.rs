//! Numbering the places in a program where time is spent.

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;
use trace_format::CategoryId;

use crate::analysis::names::CallSite;

/// User states that nest deeper than this count as their ancestor.
const DEEPEST: usize = 32;

/// A chain of nested user states. The default is the empty one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ChainId(u32);

/// What a thread does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Activity {
    /// It runs the program's own code between two MPI calls. There is none before a thread's first
    /// call, nor after work that is still under way.
    Work {
        after: Option<CallSite>,
        before: Option<CallSite>,
    },
    Call(CallSite),
    /// Its rank is not logging.
    Paused,
}

/// An activity in a chain of user states.
pub type Path = (ChainId, Activity);

/// The number of a [`Path`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct PathId(u32);

impl PathId {
    #[inline]
    pub fn new(index: usize) -> Self {
        Self(index as u32)
    }

    #[inline]
    pub fn get(self) -> usize {
        self.0 as usize
    }
}

/// A path as three numbers, which are much quicker to hash and to compare.
#[inline(always)]
fn packed((chain, activity): Path) -> (u64, u64, u32) {
    let pack = |call: Option<CallSite>| {
        call.map_or(0, |CallSite { category, site }| {
            (category.index() as u64 + 1) << 32 | site.map_or(0, |site| site.index() as u64 + 1)
        })
    };
    match activity {
        Activity::Work { after, before } => (pack(after), pack(before), chain.0),
        Activity::Call(call) => (pack(Some(call)), 1, chain.0),
        Activity::Paused => (0, 1, chain.0),
    }
}

/// The paths of some ranks, or of the whole run.
pub struct Paths {
    /// Each chain, as the chain around it and its innermost state.
    chains: Vec<Option<(ChainId, CategoryId)>>,
    inner_chains: HashMap<(ChainId, CategoryId), ChainId>,
    paths: Vec<Path>,
    ids: HashMap<(u64, u64, u32), PathId>,
    /// Scalasca's call paths, which know no sites: a chain, and any MPI function that is called.
    call_paths: HashMap<(ChainId, Option<CategoryId>), u32>,
    /// For each path, the call path that it is part of.
    call_path_of: Vec<u32>,
}

impl Paths {
    /// The path of all paused time.
    pub const PAUSED: PathId = PathId(0);

    pub fn new() -> Self {
        let paused = (ChainId::default(), Activity::Paused);
        Self {
            chains: vec![None],
            inner_chains: HashMap::default(),
            paths: vec![paused],
            ids: HashMap::from_iter([(packed(paused), Self::PAUSED)]),
            call_paths: HashMap::default(),
            call_path_of: vec![0],
        }
    }

    /// The chain with `category` inside `outer`. A recursion stays in the chain that it has.
    #[inline]
    pub fn inner_chain(&mut self, outer: ChainId, category: CategoryId) -> ChainId {
        if let Some(&inner) = self.inner_chains.get(&(outer, category)) {
            return inner;
        }
        let mut inner = outer;
        if self.states(outer).count() < DEEPEST && self.states(outer).all(|it| it != category) {
            inner = ChainId(self.chains.len() as u32);
            self.chains.push(Some((outer, category)));
        }
        self.inner_chains.insert((outer, category), inner);
        inner
    }

    #[inline(always)]
    pub fn path_id(&mut self, path: Path) -> PathId {
        self.find(path).unwrap_or_else(|| self.add(path))
    }

    #[cold]
    fn add(&mut self, path: Path) -> PathId {
        let (id, next) = (PathId::new(self.len()), self.call_paths.len() as u32 + 1);
        self.paths.push(path);
        self.ids.insert(packed(path), id);
        let function = self.call_of(id).map(|call| call.category);
        self.call_path_of.push(*self.call_paths.entry((path.0, function)).or_insert(next));
        id
    }

    /// Adds the paths of other ranks, and returns the id that each of them has here.
    pub fn merge(&mut self, other: &Self) -> Vec<PathId> {
        let mut chains = vec![ChainId::default()];
        for &(outer, category) in other.chains.iter().flatten() {
            chains.push(self.inner_chain(chains[outer.0 as usize], category));
        }
        let paths = other.paths.iter();
        paths.map(|&(chain, activity)| self.path_id((chains[chain.0 as usize], activity))).collect()
    }

    pub fn len(&self) -> usize {
        self.call_path_of.len()
    }

    /// The chain and the activity of some work that is under way, once `call` has ended it.
    #[inline]
    pub fn ended_by(&self, work: PathId, call: CallSite) -> Path {
        match self.paths[work.get()] {
            (chain, Activity::Work { after, .. }) => {
                (chain, Activity::Work { after, before: Some(call) })
            }
            other => other,
        }
    }

    #[inline(always)]
    pub fn find(&self, path: Path) -> Option<PathId> {
        self.ids.get(&packed(path)).copied()
    }

    #[inline]
    pub fn activity(&self, path: PathId) -> Activity {
        self.paths[path.get()].1
    }

    /// The path of the work between the polls that a call stands for.
    pub fn between_polls(&self, call: PathId) -> Path {
        let site = self.call_of(call);
        (self.paths[call.get()].0, Activity::Work { after: site, before: site })
    }

    /// The MPI function and site of a path that is a call.
    #[inline]
    pub fn call_of(&self, path: PathId) -> Option<CallSite> {
        if let Activity::Call(call) = self.activity(path) { Some(call) } else { None }
    }

    /// The user states of a path, innermost first.
    pub fn states_of(&self, path: PathId) -> impl Iterator<Item = CategoryId> {
        self.states(self.paths[path.get()].0)
    }

    /// A number that the paths of one call path share.
    #[inline]
    pub fn call_path(&self, path: PathId) -> u32 {
        self.call_path_of[path.get()]
    }

    fn states(&self, chain: ChainId) -> impl Iterator<Item = CategoryId> {
        let link = |chain: ChainId| self.chains[chain.0 as usize];
        std::iter::successors(link(chain), move |&(outer, _)| link(outer)).map(|link| link.1)
    }
}
