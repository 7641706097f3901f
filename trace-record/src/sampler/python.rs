//! The lines that Python's main thread is at, read from outside while it runs.
//!
//! No function of the interpreter may be called without its lock, so its structures are copied and
//! decoded here. They can change meanwhile, and whatever then fails to look like a frame ends the stack.

use foldhash::HashMap;
use trace_format::Frame;

use super::memory;
use super::walk::{Location, Path};
use crate::stack::{PythonThread, is_hidden_python};

/// The most frames of one stack, and the most functions and lines that are remembered.
const DEPTH: usize = 48;
const MOST_KNOWN: usize = 1 << 16;

/// The most bytes of a name, and of a function's table of lines.
const LONGEST_NAME: usize = 4096;
const LONGEST_TABLE: usize = 1 << 20;

/// The offsets that reading from outside needs besides, as the headers of each version have them.
#[derive(Clone, Copy)]
struct Layout {
    /// In a frame: the position of its instruction, or since 3.11 a pointer to that.
    instruction: usize,
    /// In a code object: its first line, its table of lines, and since 3.11 its instructions.
    first_line: usize,
    lines: usize,
    instructions: usize,
    /// In a string: its characters if they are ASCII, and if not.
    text: [usize; 2],
}

impl Layout {
    fn of(minor_version: u32) -> Option<Self> {
        let (instruction, first_line, lines, instructions, text) = match minor_version {
            9 => (104, 40, 120, 0, [48, 72]),
            10 => (96, 40, 120, 0, [48, 72]),
            11 => (56, 72, 136, 184, [48, 72]),
            12 => (56, 68, 136, 192, [40, 56]),
            13 => (56, 68, 136, 200, [40, 56]),
            _ => return None,
        };
        Some(Self { instruction, first_line, lines, instructions, text })
    }
}

pub struct Python {
    pub thread: PythonThread,
    layout: Layout,
    /// By the addresses of a code object and of its two names, and the offset of an instruction. A
    /// hidden line has no number.
    numbers: HashMap<[usize; 4], Option<u32>>,
    by_frame: HashMap<Frame, u32>,
    frames: Vec<Frame>,
}

impl Python {
    pub fn new(thread: PythonThread) -> Option<Self> {
        let (numbers, by_frame, frames) = Default::default();
        Some(Self { layout: Layout::of(thread.minor_version)?, thread, numbers, by_frame, frames })
    }

    pub fn frame(&self, number: u32) -> Frame {
        self.frames[number as usize].clone()
    }

    /// Where the thread is now, from the innermost line.
    pub fn lines(&mut self) -> Path {
        let (thread, previous) = (&self.thread, self.thread.layout.previous);
        let first = thread.layout.innermost.iter().try_fold(thread.state, |it, &at| field(it, at));
        let frames = std::iter::successors(first, |&frame| field(frame, previous));
        frames.take(DEPTH).filter_map(|frame| self.line(frame)).map(Location::Python).collect()
    }

    fn line(&mut self, frame: usize) -> Option<u32> {
        let (shared, layout) = (&self.thread.layout, self.layout);
        let code = field(frame, shared.code)?;
        field(code, 8).filter(|&kind| kind == self.thread.code_type)?;
        let (file, function) = (field(code, shared.file)?, field(code, shared.file + 8)?);
        let offset = match self.thread.minor_version {
            9 => integer(frame + layout.instruction)?,
            10 => 2 * integer(frame + layout.instruction)?,
            _ => field(frame, layout.instruction)?.checked_sub(code + layout.instructions)?,
        };
        let key = [code, file, function, offset];
        if let Some(&known) = self.numbers.get(&key) {
            return known;
        }
        let table = field(code, layout.lines)?;
        let table = memory::bytes(table + 32, field(table, 16).unwrap_or(0), LONGEST_TABLE)?;
        let line = integer(code + layout.first_line)? as i64
            + lines_before(self.thread.minor_version, &table, offset);
        let mut found = Frame::default();
        (found.file, found.function) = (Some(self.text(file)?), Some(self.text(function)?));
        found.line = line.try_into().ok();
        if self.numbers.len() == MOST_KNOWN {
            self.numbers.clear();
        }
        let is_shown = !found.file.as_deref().is_some_and(is_hidden_python);
        let number = (is_shown && self.frames.len() < MOST_KNOWN).then(|| {
            *self.by_frame.entry(found).or_insert_with_key(|found| {
                self.frames.push(found.clone());
                self.frames.len() as u32 - 1
            })
        });
        *self.numbers.entry(key).or_insert(number)
    }

    fn text(&self, string: usize) -> Option<String> {
        let ([state], length) = (memory::array(string.checked_add(32)?)?, field(string, 16)?);
        let (width, is_compact, is_ascii) = (state >> 2 & 7, state & 32 != 0, state & 64 != 0);
        let width = Some(usize::from(width)).filter(|it| is_compact && [1, 2, 4].contains(it))?;
        let start = string + self.layout.text[usize::from(!is_ascii)];
        let bytes = memory::bytes(start, length.checked_mul(width)?, LONGEST_NAME)?;
        let point = |bytes: &[u8]| bytes.iter().rev().fold(0, |sum, &it| sum << 8 | u32::from(it));
        bytes.chunks(width).map(|bytes| char::from_u32(point(bytes))).collect()
    }
}

/// A pointer or a length in a structure, unless it is 0 or cannot be either.
fn field(structure: usize, offset: usize) -> Option<usize> {
    memory::word(structure.checked_add(offset)?).filter(|word| (1..1 << 57).contains(word))
}

/// A C `int` that is not negative.
fn integer(address: usize) -> Option<usize> {
    i32::from_ne_bytes(memory::array(address)?).try_into().ok()
}

/// By how many lines the instruction at the byte `offset` follows its function's first line.
fn lines_before(minor_version: u32, table: &[u8], offset: usize) -> i64 {
    // Each step is some bytes of instructions, and a change of the line.
    let steps: Vec<(usize, i64)> = match minor_version {
        9 | 10 => {
            let is_lineless = |change| minor_version == 10 && change == i8::MIN;
            let change = |byte| Some(byte as i8).filter(|&it| !is_lineless(it)).unwrap_or(0);
            table
                .as_chunks()
                .0
                .iter()
                .map(|&[bytes, it]| (bytes.into(), change(it).into()))
                .collect()
        }
        _ => table.chunk_by(|_, &next| next < 0x80).map(location_entry).collect(),
    };
    let (mut position, mut lines) = (0, 0);
    for (bytes, change) in steps {
        // Before 3.10 the change follows the bytes, and since then it applies to them.
        if position + if minor_version == 9 { bytes } else { 0 } > offset {
            break;
        }
        (position, lines) = (position + bytes, lines + change);
    }
    lines
}

/// An entry's first byte has its form and its number of instructions. The long forms go on with a
/// signed number in groups of six bits.
fn location_entry(entry: &[u8]) -> (usize, i64) {
    let change = match entry[0] >> 3 & 15 {
        form @ 10..=12 => i64::from(form - 10),
        13 | 14 => {
            let last = entry.iter().skip(1).position(|group| group & 64 == 0).unwrap_or(0);
            let groups = entry[1..].iter().take(last.min(4) + 1).rev();
            let number = groups.fold(0, |sum, group| sum << 6 | i64::from(group & 63));
            if number & 1 == 1 { -(number >> 1) } else { number >> 1 }
        }
        _ => 0,
    };
    (2 * usize::from((entry[0] & 7) + 1), change)
}

#[cfg(test)]
mod tests {
    /// The table and the lines are those that Python 3.11 gives for a function that starts on line 2.
    #[test]
    fn a_table_of_locations_gives_the_lines_that_python_does() {
        let table = [
            128, 0, 216, 8, 9, 136, 65, 137, 5, 128, 65, 221, 13, 18, 144, 49, 137, 88, 140, 88,
            240, 0, 4, 5, 16, 240, 0, 4, 5, 16, 136, 1, 240, 6, 0, 9, 10, 141, 83, 149, 19, 216,
            12, 13, 241, 3, 1, 18, 15, 244, 0, 1, 18, 15, 241, 0, 1, 14, 16,
        ];
        let lines =
            [0, 2, 10, 12, 44, 46, 70, 72, 74].map(|at| 2 + super::lines_before(11, &table, at));
        assert_eq!(lines, [2, 3, 3, 4, 4, 7, 7, 8, 7]);
    }
}
