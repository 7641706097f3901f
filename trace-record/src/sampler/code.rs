//! The program's code as the kernel lists it, and the rule by which each of its frames is left.
//!
//! The tables are read a few bytes at a time, since a library may be unloaded at any moment.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use foldhash::HashMap;
use trace_format::Module;

use super::{memory, task};
use crate::loader::build_id;
use crate::stack::Rule;

/// An address that is in no known code has the list read again, once in this many nanoseconds at most.
const REREAD: i64 = 100_000_000;

/// No sound header, note or entry of a table has more bytes.
const LONGEST: usize = 1 << 16;

/// The most addresses whose rules are remembered.
const MOST_KNOWN: usize = 1 << 17;

/// What is known of one instruction.
#[derive(Clone, Copy)]
pub struct Instruction {
    /// The number of its module, and its address in the module's own terms.
    pub module: u32,
    pub offset: u64,
    pub rule: Rule,
    /// Where its function starts, if it has a rule.
    pub function: usize,
}

/// Memory that can be run.
struct Region {
    addresses: Range<usize>,
    /// Where the file starts in memory, and its path.
    base: usize,
    path: Vec<u8>,
    /// It is looked for when the first address falls here.
    image: Option<Option<Image>>,
}

/// A loaded ELF file.
#[derive(Clone, Copy)]
struct Image {
    module: u32,
    bias: usize,
    /// The address of its `.eh_frame_hdr`.
    index: Option<usize>,
}

#[derive(Default)]
pub struct Code {
    /// In the order of their addresses.
    regions: Vec<Region>,
    read_at: Option<i64>,
    /// A module keeps its number when it is unloaded.
    pub modules: Vec<Arc<Module>>,
    known: HashMap<usize, Instruction>,
}

impl Code {
    pub fn forget(&mut self) {
        *self = Self { modules: std::mem::take(&mut self.modules), ..Self::default() };
    }

    pub fn contains(&self, address: usize) -> bool {
        self.position(address).is_some()
    }

    /// There is none for code that is in no file, as from a JIT compiler.
    pub fn at(&mut self, address: usize) -> Option<Instruction> {
        if let Some(&known) = self.known.get(&address) {
            return Some(known);
        }
        let Image { module, bias, index } = self.image(address)?;
        let (rule, function) =
            index.and_then(|index| rule(index, address)).unwrap_or((Rule::Unknown, 0));
        if self.known.len() == MOST_KNOWN {
            self.known.clear();
        }
        let offset = address.wrapping_sub(bias) as u64;
        Some(*self.known.entry(address).or_insert(Instruction { module, offset, rule, function }))
    }

    fn position(&self, address: usize) -> Option<usize> {
        let position = self.regions.partition_point(|region| region.addresses.end <= address);
        self.regions.get(position)?.addresses.contains(&address).then_some(position)
    }

    fn image(&mut self, address: usize) -> Option<Image> {
        if !self.contains(address) && self.read_at.is_none_or(|it| task::now() - it > REREAD) {
            self.regions =
                regions(&task::read_whole(c"/proc/thread-self/maps").unwrap_or_default());
            self.read_at = Some(task::now());
        }
        let position = self.position(address)?;
        let Region { base, path, image, .. } = &mut self.regions[position];
        *image.get_or_insert_with(|| Image::read(*base, path, &mut self.modules))
    }
}

/// The lines of `/proc/self/maps` that can be run. A file starts with its latest part at offset 0.
fn regions(maps: &[u8]) -> Vec<Region> {
    let mut first_part = (0, &b""[..]);
    let region = |line| {
        let mut fields = <[u8]>::splitn(line, 6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let ((start, end), access, offset) = (text()?.split_once('-')?, text()?, text()?);
        let [start, end, offset] =
            [start, end, offset].map(|it| usize::from_str_radix(it, 16).ok());
        let path = fields.nth(2).unwrap_or_default().trim_ascii_start();
        if offset == Some(0) && !path.is_empty() {
            first_part = (start?, path);
        }
        access.contains('x').then_some(())?;
        let base = if first_part.1 == path { first_part.0 } else { 0 };
        let path = path.strip_suffix(b" (deleted)").unwrap_or(path).to_vec();
        Some(Region { addresses: start?..end?, base, path, image: None })
    };
    maps.split(|&byte| byte == b'\n').filter_map(region).collect()
}

impl Image {
    fn read(base: usize, path: &[u8], modules: &mut Vec<Arc<Module>>) -> Option<Self> {
        const SEGMENT: usize = size_of::<libc::Elf64_Phdr>();
        let number =
            |bytes: &[u8]| bytes.iter().rev().fold(0, |sum, &it| sum << 8 | usize::from(it));
        let header = memory::array::<64>(base).filter(|it| it.starts_with(b"\x7fELF\x02"))?;
        let (start, count) = (number(&header[32..40]), number(&header[56..58]));
        let table = memory::bytes(base.wrapping_add(start), count * SEGMENT, LONGEST)?;
        // The offset in the file, the address and the length of each segment of one type.
        let segments = |kind: u32| {
            let segments =
                table.chunks(SEGMENT).filter(move |it| number(&it[..4]) == kind as usize);
            segments.map(|segment| [8, 16, 32].map(|at| number(&segment[at..at + 8])))
        };
        let [offset, address, _] = segments(libc::PT_LOAD).next()?;
        let bias = base.wrapping_sub(address.wrapping_sub(offset));

        let mut module = Module::default();
        module.path = OsStr::from_bytes(path).into();
        let id = segments(libc::PT_NOTE).find_map(|[_, address, length]| {
            build_id(&memory::bytes(bias.wrapping_add(address), length, LONGEST)?)
                .map(<[u8]>::to_vec)
        });
        module.build_id = id.unwrap_or_default();
        let module = modules.iter().position(|known| **known == module).unwrap_or_else(|| {
            modules.push(Arc::new(module));
            modules.len() - 1
        });
        let index = segments(libc::PT_GNU_EH_FRAME).next().map(|it| bias.wrapping_add(it[1]));
        Some(Self { module: module as u32, bias, index })
    }
}

/// The rule at `address`, and the start of its function.
fn rule(index: usize, address: usize) -> Option<(Rule, usize)> {
    let number = |at: usize| memory::array(at).map(i32::from_ne_bytes);
    // Version 1, in which every linker writes a pointer, a count and then pairs of offsets.
    memory::array(index).filter(|&encodings| encodings == [1, 0x1b, 0x03, 0x3b])?;
    let listed = |position: usize| {
        Some(index.wrapping_add_signed(number(index + 12 + 4 * position)? as isize))
    };
    let (mut low, mut high) = (0, usize::try_from(number(index + 8)?).ok()?);
    while high - low > 1 {
        let middle = low.midpoint(high);
        *(if listed(2 * middle)? <= address { &mut low } else { &mut high }) = middle;
    }
    let entry = |at: usize| memory::bytes(at, usize::try_from(number(at)?).ok()? + 4, LONGEST);
    let own_address = listed(2 * low + 1)?;
    let own = entry(own_address)?;
    let distance = u32::from_ne_bytes(*own.get(4..)?.first_chunk()?) as usize;
    let common = entry((own_address + 4).checked_sub(distance)?)?;
    Rule::from_copies(common, &own, own_address, address)
}
