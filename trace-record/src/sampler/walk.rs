//! From a thread's registers and stack to its frames, and to the tree of all stacks so far.

use std::num::NonZero;
use std::sync::Arc;

use foldhash::HashMap;

use super::code::{Code, Instruction};
use super::memory;
use super::python::Python;
use crate::stack::{Frame, Rule};

/// The most frames of a stack, from the innermost.
const DEPTH: usize = 96;

/// The most bytes of a frame that are searched for its frame pointer.
const LARGEST_FRAME: usize = 64 << 10;

#[derive(Clone, Copy)]
pub struct Registers {
    pub instruction: usize,
    pub stack_pointer: usize,
    /// The kernel does not tell that of a blocked thread.
    pub frame_pointer: Option<usize>,
    pub link: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Location {
    /// The number of a module, and a return address in it.
    Native(u32, u64),
    /// The number of a line of the Python program.
    Python(u32),
    Unknown,
}

/// A stack, from the innermost frame.
pub type Path = Vec<Location>;

/// Stacks are numbered from 1, in the order in which they are first seen.
pub type StackNumber = NonZero<u32>;

pub struct Walker {
    pub code: Code,
    pub python: Option<Python>,
    most_stacks: usize,
    numbers: HashMap<(Option<StackNumber>, Location), StackNumber>,
    /// Those that the log has yet to be told of, each with its caller.
    pub new_stacks: Vec<(Option<StackNumber>, trace_format::Frame)>,
}

impl Walker {
    pub fn new(python: Option<Python>, most_stacks: usize) -> Self {
        let (code, numbers, new_stacks) = Default::default();
        Self { code, python, most_stacks, numbers, new_stacks }
    }

    /// The frames of a thread whose stack `read` gives the words of. There are none if it is in a
    /// call to MPI, which always passes through the recorder.
    pub fn walk(
        &mut self,
        registers: Registers,
        read: &mut dyn FnMut(usize) -> Option<usize>,
    ) -> Option<Path> {
        let own_module = self.code.at(Self::new as *const () as usize).map(|it| it.module);
        // Like a return address, that of the innermost frame is one past its instruction's start.
        let mut next = Some(Frame {
            return_address: registers.instruction.wrapping_add(1),
            stack_pointer: registers.stack_pointer,
            frame_pointer: registers.frame_pointer.unwrap_or(0),
        });
        let mut path = Path::new();
        while let Some(mut frame) = next.filter(|_| path.len() < DEPTH) {
            let Some(here) = self.code.at(frame.return_address.wrapping_sub(1)) else { break };
            if Some(here.module) == own_module {
                return None;
            } else if matches!(here.rule, Rule::Outermost) {
                break;
            }
            path.push(Location::Native(here.module, here.offset.wrapping_add(1)));
            if here.rule.needs_frame_pointer() && frame.frame_pointer == 0 {
                frame.frame_pointer = self.find_frame_pointer(frame, here, read).unwrap_or(0);
            }
            next = match here.rule {
                Rule::Unknown if path.len() == 1 => leave_frameless(frame, registers.link, read),
                // In an epilogue the rule still names the slot of a frame pointer that is restored.
                rule => rule.apply(frame, |address, _| match address < frame.stack_pointer {
                    true => Some(frame.frame_pointer).filter(|_| path.len() == 1),
                    false => read(address),
                }),
            };
        }
        path.extend(path.is_empty().then_some(Location::Unknown));
        Some(path)
    }

    /// A frame pointer points just below the address that its function returns to. That is known by
    /// the call before it, if the call names the function.
    fn find_frame_pointer(
        &self,
        frame: Frame,
        here: Instruction,
        read: &mut dyn FnMut(usize) -> Option<usize>,
    ) -> Option<usize> {
        let slots = (frame.stack_pointer..).step_by(8).take(LARGEST_FRAME / 8);
        let mut words = slots.map_while(|slot| Some((slot, read(slot + 8)?)));
        let is_return = |word| self.code.contains(word) && callee(word) == Some(here.function);
        words.find(|&(_, word)| is_return(word)).map(|(slot, _)| slot)
    }

    /// The number of a stack. Once the log has no room for more, it is that of its longest known part.
    pub fn number(&mut self, path: &[Location]) -> Option<StackNumber> {
        let mut stack = None;
        for &location in path.iter().rev() {
            if let Some(&known) = self.numbers.get(&(stack, location)) {
                stack = Some(known);
            } else if self.numbers.len() < self.most_stacks {
                let number = StackNumber::MIN.saturating_add(self.numbers.len() as u32);
                self.numbers.insert((stack, location), number);
                self.new_stacks.push((stack.replace(number), self.describe(location)));
            } else {
                break;
            }
        }
        stack
    }

    fn describe(&self, location: Location) -> trace_format::Frame {
        let mut frame = trace_format::Frame::default();
        match (location, &self.python) {
            (Location::Native(module, address), _) => {
                frame.address = Some((Arc::clone(&self.code.modules[module as usize]), address));
            }
            (Location::Python(line), Some(python)) => frame = python.frame(line),
            _ => {}
        }
        frame
    }
}

/// Leaves code without a rule, such as a stub of the linker, as if it had just been called.
fn leave_frameless(
    frame: Frame,
    link: Option<usize>,
    read: &mut dyn FnMut(usize) -> Option<usize>,
) -> Option<Frame> {
    if cfg!(target_arch = "aarch64") {
        return Some(Frame { return_address: link?, ..frame });
    }
    let return_address = read(frame.stack_pointer)?;
    Some(Frame { return_address, stack_pointer: frame.stack_pointer + 8, ..frame })
}

/// The function that the instruction before `return_address` calls, if it is a direct call.
fn callee(return_address: usize) -> Option<usize> {
    let [opcode, operand @ ..] = memory::array::<5>(return_address.checked_sub(5)?)?;
    let operand = i32::from_ne_bytes(operand);
    let distance = match cfg!(target_arch = "x86_64") {
        true => (opcode == 0xe8).then_some(operand),
        false => (operand.cast_unsigned() >> 26 == 0b100101).then_some((operand << 6 >> 4) - 4),
    };
    Some(return_address.wrapping_add_signed(distance? as isize))
}

/// Whether a thread that the kernel runs for, and that goes on at `instruction`, made a system call.
pub fn follows_system_call(instruction: usize) -> bool {
    let call: &[u8] = if cfg!(target_arch = "x86_64") { &[0x0f, 0x05] } else { &[1, 0, 0, 0xd4] };
    memory::array::<4>(instruction.wrapping_sub(4)).is_some_and(|before| before.ends_with(call))
}

#[cfg(test)]
mod tests {
    use super::super::memory::LiveStack;
    use super::*;

    #[test]
    fn code_has_the_same_module_and_function_as_the_loader_gives() {
        let address = libc::getpid as *const () as usize;
        let (mut code, object) =
            (Code::default(), crate::loader::Object::containing(address).unwrap());
        let found = code.at(address + 1).unwrap();
        assert_eq!((found.function, found.offset), (address, (address + 1 - object.bias) as u64));
        assert_eq!(code.modules[found.module as usize].build_id, object.build_id());
        assert!(matches!(found.rule, Rule::Step { .. }));
    }

    #[test]
    fn registers_that_point_nowhere_give_a_stack_of_one_frame() {
        let mut walker = Walker::new(None, 1);
        let known = libc::getpid as *const () as usize;
        for (instruction, stack_pointer) in [(0, 0), (known, 8), (usize::MAX, usize::MAX - 7)] {
            let registers =
                Registers { instruction, stack_pointer, frame_pointer: None, link: None };
            let mut stack = LiveStack::new();
            let path = walker.walk(registers, &mut |address| stack.word(address)).unwrap();
            assert_eq!(path.len(), 1);
            assert_eq!(walker.number(&path).is_some(), path[0] == Location::Unknown);
        }
    }
}
