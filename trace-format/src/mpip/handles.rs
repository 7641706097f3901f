//! Telling which call created each communicator handle of one rank.
//!
//! A creating call records where it put the handle, but not the handle. So a handle that is met for
//! the first time is matched with the communicators that have been created and not yet used.

use std::collections::BTreeMap;
use std::mem;

use foldhash::HashMap;

use super::operation::{Operation, Recipe};

const MPICH_WORLD: i32 = 0x4400_0000;
const MPICH_SELF: i32 = 0x4400_0001;

/// Where no variable is.
const NO_ADDRESS: u32 = 0;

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
    /// The handle, once met, of each communicator that is not freed, by its address and creation.
    live: BTreeMap<(u32, usize), Option<i32>>,
    /// The addresses of those whose handles have not been met, by creation.
    unused: BTreeMap<usize, u32>,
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
        if self.waiting.len() < self.unused.len() {
            return;
        }
        let (unused, mut waiting) = (mem::take(&mut self.unused), mem::take(&mut self.waiting));
        waiting.sort_by_key(|&binding| self.bindings[binding].handle);
        // MPICH counts its handles upward until one is freed.
        let can_tell = unused.len() == 1 || (self.is_mpich && !self.has_freed);
        self.has_guessed |= can_tell && unused.len() > 1;
        for ((creation, address), binding) in unused.into_iter().zip(waiting) {
            let binding = &mut self.bindings[binding];
            if can_tell {
                binding.origin = Origin::Created(creation);
                self.live.insert((address, creation), Some(binding.handle));
            } else {
                // Which of them a later call frees cannot be told either.
                self.live.remove(&(address, creation));
                self.live.insert((NO_ADDRESS, creation), Some(binding.handle));
            }
        }
    }

    fn create(&mut self, parent: Option<usize>, recipe: Recipe, address: u32) {
        if self.is_lost {
            let is_world =
                |&(_, binding): &(i32, usize)| self.bindings[binding].origin == Origin::World;
            self.current = mem::take(&mut self.current).into_iter().filter(is_world).collect();
        } else if !matches!(recipe, Recipe::Split { color: ..0, .. }) {
            self.live.insert((address, self.creations.len()), None);
            self.unused.insert(self.creations.len(), address);
        }
        self.creations.push(Creation { parent, recipe });
    }

    fn free(&mut self, address: u32) {
        self.has_freed = true;
        let mut candidates = match self.live.len() {
            1 => self.live.range(..),
            _ => self.live.range((address, 0)..=(address, usize::MAX)),
        };
        match (candidates.next(), candidates.next()) {
            (Some((&key @ (_, creation), &handle)), None) if self.waiting.is_empty() => {
                self.live.remove(&key);
                self.unused.remove(&creation);
                if let Some(handle) = handle {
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Searching all live communicators at each call would take this many minutes.
    #[test]
    fn a_rank_may_keep_very_many_communicators() {
        const COUNT: u32 = 100_000;
        let mut handles = Handles::default();
        for number in 1..=COUNT {
            handles.push(Some(MPICH_WORLD), Operation::Create(Recipe::Duplicate, 8 * number));
            let origin = handles.push(Some(number as i32), Operation::Other);
            assert_eq!(origin, Some(Origin::Created(number as usize - 1)));
        }
        for number in 1..=COUNT {
            handles.push(None, Operation::Free(8 * number));
        }
        assert!(handles.live.is_empty() && !handles.is_lost);
    }
}
