//! Recognising a call path without unwinding it again.
//!
//! Unwinding depends only on the first frame and on some words of the stack. While those are as they
//! were, so is the path. Comparing them is quick, since no load has to wait for the one before it.

use foldhash::HashMap;

use super::extent::Stack;
use super::unwind::{Frame, Purpose, Rule};

/// A frame of varying size makes ever more starting points. Beyond this many, all are forgotten.
const MOST_STARTS: usize = 1 << 12;

/// The most trails that are kept from one starting point. A new one replaces the oldest.
const MOST_FROM_ONE: usize = 8;

/// The trails of earlier calls with what each led to, by their return address and stack pointer.
pub struct Trails<T>(HashMap<[usize; 2], Vec<(Trail, T)>>);

/// All that one unwinding has depended on, besides its first return address and stack pointer.
pub struct Trail {
    words: Vec<Word>,
    first_frame_pointer: Option<usize>,
    /// Where the current frame pointer came from, until a rule uses it. Most code keeps a variable
    /// in that register, and so its value must not count.
    unused: Option<Source>,
}

#[derive(Clone, Copy)]
struct Word {
    address: usize,
    value: usize,
}

#[derive(Clone, Copy)]
enum Source {
    FirstFrame,
    Stack(Word),
}

impl<T: Copy> Trails<T> {
    /// What unwinding from `first` would lead to, if that is known.
    #[inline]
    pub fn recall(&self, first: Frame, stack: &mut Stack) -> Option<T> {
        let trails = self.0.get(&[first.return_address, first.stack_pointer])?;
        trails.iter().find(|(trail, _)| trail.still_holds(first, stack)).map(|&(_, result)| result)
    }

    pub fn keep(&mut self, first: Frame, trail: Trail, result: T) {
        if self.0.len() == MOST_STARTS {
            self.clear();
        }
        let trails = self.0.entry([first.return_address, first.stack_pointer]).or_default();
        trails.truncate(MOST_FROM_ONE - 1);
        trails.insert(0, (trail, result));
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl<T> Default for Trails<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl Trail {
    pub fn new() -> Self {
        Self {
            words: Vec::with_capacity(16),
            first_frame_pointer: None,
            unused: Some(Source::FirstFrame),
        }
    }

    /// Steps to the caller's frame, and notes what that depends on.
    pub fn step(&mut self, rule: Rule, frame: Frame, stack: &mut Stack) -> Option<Frame> {
        match self.unused.take_if(|_| rule.needs_frame_pointer()) {
            Some(Source::FirstFrame) => self.first_frame_pointer = Some(frame.frame_pointer),
            Some(Source::Stack(word)) => self.words.push(word),
            None => {}
        }
        rule.apply(frame, |address, purpose| {
            let word = Word { address, value: stack.read(address)? };
            match purpose {
                Purpose::FramePointer => self.unused = Some(Source::Stack(word)),
                Purpose::Cfa | Purpose::ReturnAddress => self.words.push(word),
            }
            Some(word.value)
        })
    }

    #[inline]
    fn still_holds(&self, first: Frame, stack: &mut Stack) -> bool {
        self.first_frame_pointer.is_none_or(|it| it == first.frame_pointer)
            && self.words.iter().all(|word| stack.read(word.address) == Some(word.value))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::stack::unwind::{Cfa, Saved};
    use crate::thread::Thread;

    #[test]
    fn a_saved_frame_pointer_counts_only_if_a_later_frame_is_found_by_it() {
        // Each of the two frames holds a saved frame pointer, and then a return address.
        let words = [0, 0x100, 7, 0x200].map(Cell::new);
        let bottom = words.as_ptr().expose_provenance();
        words[0].set(bottom + 16);
        let first = Frame { return_address: 1, stack_pointer: bottom, frame_pointer: 5 };
        let mut stack = Stack::above(bottom, Thread::current());
        let rule = |cfa| Rule::Step { cfa, return_address: -8, frame_pointer: Saved::FromCfa(-16) };
        for (outer, expected) in [
            (Cfa::FromStackPointer(16), [true, false, true, false]),
            (Cfa::FromFramePointer(16), [false, false, true, false]),
        ] {
            let (mut trail, mut trails) = (Trail::new(), Trails::default());
            let second = trail.step(rule(Cfa::FromStackPointer(16)), first, &mut stack).unwrap();
            assert_eq!(trail.step(rule(outer), second, &mut stack).unwrap().return_address, 0x200);
            trails.keep(first, trail, ());
            let is_recalled_if_changed = words.each_ref().map(|word| {
                let before = word.replace(0x300);
                let recalled = trails.recall(Frame { frame_pointer: 6, ..first }, &mut stack);
                word.set(before);
                recalled.is_some()
            });
            assert_eq!(is_recalled_if_changed, expected);
        }
    }
}
