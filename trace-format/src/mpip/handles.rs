//! Telling which call created each communicator handle of one rank.
//!
//! A creating call records where it put the handle, but not the handle. So a handle that is met for
//! the first time is matched with the communicators that have been created and not yet used.

use foldhash::HashMap;

use super::operation::{Operation, Recipe};

const MPICH_WORLD: i32 = 0x4400_0000;
const MPICH_SELF: i32 = 0x4400_0001;

/// Where the communicator behind a handle came from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Origin {
    World,
    SelfOnly,
    /// A position in [`Handles::creations`].
    Created(usize),
    Unknown,
}

/// What a handle means from one call of the rank on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Binding {
    pub first_call: u64,
    pub handle: i32,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Creation {
    /// A position in [`Handles::bindings`].
    pub parent: Option<usize>,
    pub recipe: Recipe,
}

/// A communicator that has been created and not freed.
#[derive(Clone, Copy, Debug)]
struct Live {
    creation: usize,
    address: u32,
    handle: Option<i32>,
}

#[derive(Debug, Default)]
pub(super) struct Handles {
    /// In the order of their first calls.
    pub bindings: Vec<Binding>,
    pub creations: Vec<Creation>,
    /// Whether the world has MPICH's handle.
    pub is_mpich: bool,
    /// Whether some handle was matched by its value or its being first, and not by elimination.
    pub has_guessed: bool,
    calls: u64,
    current: HashMap<i32, usize>,
    live: Vec<Live>,
    /// The bindings that wait for as many handles to appear as there are unused communicators.
    waiting: Vec<usize>,
    has_freed: bool,
    /// Whether a communicator was freed that cannot be told, so that any handle may come back.
    is_lost: bool,
}

impl Handles {
    /// Takes the rank's next call, and returns the origin of its communicator as known so far.
    pub fn push(&mut self, handle: Option<i32>, operation: Operation) -> Option<Origin> {
        let binding = handle.map(|handle| self.binding(handle));
        match operation {
            Operation::Create(recipe, address) => self.create(binding, recipe, address),
            Operation::Free(address) => self.free(address),
            _ => {}
        }
        self.calls += 1;
        binding.map(|binding| self.bindings[binding].origin)
    }

    fn binding(&mut self, handle: i32) -> usize {
        if let Some(&binding) = self.current.get(&handle) {
            return binding;
        }
        self.is_mpich |= handle == MPICH_WORLD || is_mpich_creation(handle);
        let origin = match handle {
            MPICH_WORLD => Origin::World,
            MPICH_SELF => Origin::SelfOnly,
            _ if !self.is_mpich && self.bindings.is_empty() => {
                self.has_guessed = true;
                Origin::World
            }
            _ => Origin::Unknown,
        };
        let binding = self.bindings.len();
        self.bindings.push(Binding { first_call: self.calls, handle, origin });
        self.current.insert(handle, binding);
        if origin == Origin::Unknown && !self.is_lost {
            self.waiting.push(binding);
            self.match_waiting();
        }
        binding
    }

    fn match_waiting(&mut self) {
        let unused: Vec<_> = self.live.iter_mut().filter(|live| live.handle.is_none()).collect();
        if self.waiting.len() < unused.len() {
            return;
        }
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.sort_by_key(|&binding| self.bindings[binding].handle);
        // MPICH counts its handles upward until one is freed.
        let can_tell = unused.len() == 1 || (self.is_mpich && !self.has_freed);
        self.has_guessed |= can_tell && unused.len() > 1;
        for (live, binding) in unused.into_iter().zip(waiting) {
            let binding = &mut self.bindings[binding];
            live.handle = Some(binding.handle);
            if can_tell {
                binding.origin = Origin::Created(live.creation);
            } else {
                // Which of them a later call frees cannot be told either.
                live.address = 0;
            }
        }
    }

    fn create(&mut self, parent: Option<usize>, recipe: Recipe, address: u32) {
        if self.is_lost {
            let bindings = &self.bindings;
            self.current.retain(|_, &mut binding| bindings[binding].origin == Origin::World);
        } else if !matches!(recipe, Recipe::Split { color: ..0, .. }) {
            self.live.push(Live { creation: self.creations.len(), address, handle: None });
        }
        self.creations.push(Creation { parent, recipe });
    }

    fn free(&mut self, address: u32) {
        self.has_freed = true;
        let mut candidates = (0..self.live.len())
            .filter(|&index| self.live.len() == 1 || self.live[index].address == address);
        match (candidates.next(), candidates.next()) {
            (Some(index), None) if self.waiting.is_empty() => {
                if let Some(handle) = self.live.remove(index).handle {
                    self.current.remove(&handle);
                }
            }
            _ => self.is_lost = true,
        }
    }
}

fn is_mpich_creation(handle: i32) -> bool {
    matches!(handle.to_be_bytes(), [0x84, 0, 0, _])
}
