//! Numbering the places in a program where time is spent.

use std::hash::Hash;

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;
use trace_format::{CategoryId, SiteId};

/// User states that nest deeper than this count as their ancestor.
const DEEPEST: usize = 32;

/// A chain of nested user states. The default is the empty one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct StateId(u32);

/// An MPI function at a call site. The default is none, as before a rank's first call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(u32);

/// What a thread does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Activity {
    /// It runs the program's own code between two MPI calls.
    Work {
        after: CallId,
        before: CallId,
    },
    Call(CallId),
    /// Its rank is not logging.
    Paused,
}

/// An activity in a chain of user states.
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

/// Values that are numbered as they are first seen.
struct Numbering<T> {
    values: Vec<T>,
    numbers: HashMap<T, u32>,
}

impl<T: Copy + Eq + Hash> Numbering<T> {
    fn starting_with(first: T) -> Self {
        Self { values: vec![first], numbers: HashMap::from_iter([(first, 0)]) }
    }

    #[inline(always)]
    fn number(&mut self, value: T) -> u32 {
        self.numbers.get(&value).copied().unwrap_or_else(|| self.add(value))
    }

    #[cold]
    fn add(&mut self, value: T) -> u32 {
        let number = self.values.len() as u32;
        self.values.push(value);
        self.numbers.insert(value, number);
        number
    }
}

/// The paths of a run, which all ranks share.
pub struct Paths {
    /// Each chain, as the chain around it and its innermost state.
    states: Vec<Option<(StateId, CategoryId)>>,
    inner_states: HashMap<(StateId, CategoryId), StateId>,
    calls: Numbering<Option<(CategoryId, Option<SiteId>)>>,
    paths: Numbering<(StateId, Activity)>,
    /// Scalasca's call paths, which know no sites: a chain, and any MPI function that is called.
    call_paths: Numbering<Option<(StateId, Option<CategoryId>)>>,
    /// For each path, the call path that it is part of.
    call_path_of: Vec<u32>,
}

impl Paths {
    /// The path of all paused time.
    pub const PAUSED: PathId = PathId(0);

    pub fn new() -> Self {
        Self {
            states: vec![None],
            inner_states: HashMap::default(),
            calls: Numbering::starting_with(None),
            paths: Numbering::starting_with((StateId::default(), Activity::Paused)),
            call_paths: Numbering::starting_with(None),
            call_path_of: vec![0],
        }
    }

    /// The chain with `category` inside `outer`. A recursion stays in the chain that it has.
    #[inline]
    pub fn inner_state(&mut self, outer: StateId, category: CategoryId) -> StateId {
        if let Some(&inner) = self.inner_states.get(&(outer, category)) {
            return inner;
        }
        let mut inner = outer;
        if self.chain(outer).count() < DEEPEST && self.chain(outer).all(|it| it != category) {
            inner = StateId(self.states.len() as u32);
            self.states.push(Some((outer, category)));
        }
        self.inner_states.insert((outer, category), inner);
        inner
    }

    #[inline(always)]
    pub fn call_id(&mut self, category: CategoryId, site: Option<SiteId>) -> CallId {
        CallId(self.calls.number(Some((category, site))))
    }

    #[inline(always)]
    pub fn path_id(&mut self, state: StateId, activity: Activity) -> PathId {
        let path = PathId(self.paths.number((state, activity)));
        if path.get() == self.call_path_of.len() {
            let function = self.call_of(path).map(|call| call.0);
            self.call_path_of.push(self.call_paths.number(Some((state, function))));
        }
        path
    }

    pub fn call(&self, id: CallId) -> Option<(CategoryId, Option<SiteId>)> {
        self.calls.values[id.0 as usize]
    }

    pub fn activity(&self, path: PathId) -> Activity {
        self.paths.values[path.get()].1
    }

    /// The MPI function and site of a path that is a call.
    pub fn call_of(&self, path: PathId) -> Option<(CategoryId, Option<SiteId>)> {
        let Activity::Call(call) = self.activity(path) else { return None };
        self.call(call)
    }

    /// The user states of a path, innermost first.
    pub fn states_of(&self, path: PathId) -> impl Iterator<Item = CategoryId> {
        self.chain(self.paths.values[path.get()].0)
    }

    /// A number that the paths of one call path share.
    #[inline]
    pub fn call_path(&self, path: PathId) -> u32 {
        self.call_path_of[path.get()]
    }

    fn chain(&self, state: StateId) -> impl Iterator<Item = CategoryId> {
        let link = |state: StateId| self.states[state.0 as usize];
        std::iter::successors(link(state), move |&(outer, _)| link(outer)).map(|link| link.1)
    }
}
