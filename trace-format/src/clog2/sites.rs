//! The definitions of call sites, stacks, modules and long names, which notes carry in pieces.

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;

use super::note::Part;
use super::packed::part::{put, take};
use super::samples::{LARGEST, read_process};
use crate::bytes::text;
use crate::sample::StackList;
use crate::{Frame, Module, Process, Site, SiteId, StackId, Stacks};

/// Makes the definitions of one file. Sites, stacks and modules are each numbered from 1.
#[derive(Debug, Default)]
pub(crate) struct SiteEncoder {
    modules: HashMap<Arc<Module>, u32>,
    sites: u32,
    stacks: u32,
    /// The stacks that have numbers and are not yet defined, each with the number of its caller.
    new_stacks: Vec<(u32, Frame)>,
}

impl SiteEncoder {
    /// A new number for `site`, and the definitions that must be written for it.
    pub fn define(&mut self, site: &Site, part: Part) -> (u32, Vec<(Part, Vec<u8>)>) {
        self.sites += 1;
        let mut definitions = Vec::new();
        let mut bytes = self.sites.to_le_bytes().to_vec();
        for frame in &site.frames {
            let (module, address) = match &frame.address {
                Some((module, address)) => (self.number(module, &mut definitions), *address),
                None => (0, 0),
            };
            bytes.extend(module.to_le_bytes());
            bytes.extend(address.to_le_bytes());
            bytes.extend(frame.line.unwrap_or(0).to_le_bytes());
            for name in [&frame.function, &frame.file] {
                push_string(&mut bytes, name.as_deref().unwrap_or_default().as_bytes());
            }
        }
        definitions.push((part, bytes));
        (self.sites, definitions)
    }

    /// A new number for the stack that has `frame` on top of the stack `caller`, or of none for 0.
    pub fn add_stack(&mut self, caller: u32, frame: &Frame) -> u32 {
        self.new_stacks.push((caller.min(self.stacks), frame.clone()));
        self.stacks += 1;
        self.stacks
    }

    /// The definitions that must be written for the stacks that were added since the last call.
    pub fn take_stacks(&mut self, part: Part) -> Vec<(Part, Vec<u8>)> {
        let (new, mut definitions) = (std::mem::take(&mut self.new_stacks), Vec::new());
        let first = self.stacks + 1 - new.len() as u32;
        let mut bytes = first.to_le_bytes().to_vec();
        for (number, (caller, frame)) in (first..).zip(&new) {
            let (module, address) = match &frame.address {
                Some((module, address)) => (self.number(module, &mut definitions), *address),
                None => (0, 0),
            };
            let has_names = frame.function.is_some() || frame.file.is_some();
            put(&mut bytes, (number - caller).into());
            put(&mut bytes, u64::from(module) << 1 | u64::from(has_names));
            put(&mut bytes, address);
            if has_names {
                put(&mut bytes, frame.line.unwrap_or(0).into());
                for name in [&frame.function, &frame.file] {
                    push_string(&mut bytes, name.as_deref().unwrap_or_default().as_bytes());
                }
            }
        }
        definitions.extend((!new.is_empty()).then_some((part, bytes)));
        definitions
    }

    fn number(&mut self, module: &Arc<Module>, definitions: &mut Vec<(Part, Vec<u8>)>) -> u32 {
        let next = self.modules.len() as u32 + 1;
        *self.modules.entry(Arc::clone(module)).or_insert_with(|| {
            let mut bytes = next.to_le_bytes().to_vec();
            push_string(&mut bytes, &module.build_id);
            push_string(&mut bytes, module.path.as_os_str().as_encoded_bytes());
            definitions.push((Part::Module, bytes));
            next
        })
    }
}

/// The definition of a name that is too long for that of its state or instant, if it is.
pub(crate) fn long_name(event: i32, name: &str) -> Option<Vec<u8>> {
    (name.len() > 31).then(|| [&event.to_le_bytes(), name.as_bytes()].concat())
}

fn push_string(bytes: &mut Vec<u8>, string: &[u8]) {
    let length = u16::try_from(string.len()).unwrap_or(u16::MAX);
    bytes.extend(length.to_le_bytes());
    bytes.extend(&string[..length.into()]);
}

/// The sites and the stacks of a whole trace, each of them once.
#[derive(Default)]
pub(super) struct SiteList {
    sites: HashMap<Site, SiteId>,
    stacks: StackList,
}

impl SiteList {
    fn id(&mut self, site: Site) -> SiteId {
        let next = SiteId::from_index(self.sites.len() as u32);
        *self.sites.entry(site).or_insert(next)
    }

    pub fn finish(self) -> (Vec<Site>, Stacks) {
        let mut sites: Vec<_> = self.sites.into_iter().collect();
        sites.sort_by_key(|&(_, id)| id);
        (sites.into_iter().map(|(site, _)| site).collect(), self.stacks.stacks)
    }
}

/// What one file's numbers of sites, or of stacks, stand for.
#[derive(Debug)]
pub(super) struct Numbers<Id> {
    of_rank: HashMap<u32, Vec<Option<Id>>>,
    shared: Vec<Option<Id>>,
}

impl<Id> Default for Numbers<Id> {
    fn default() -> Self {
        Self { of_rank: HashMap::default(), shared: Vec::new() }
    }
}

impl<Id: Copy + PartialEq> Numbers<Id> {
    pub fn of_rank(&self, rank: u32) -> &[Option<Id>] {
        self.of_rank.get(&rank).unwrap_or(&self.shared)
    }

    /// Gives a meaning to a number of one rank, or of all.
    fn define(&mut self, rank: Option<u32>, number: u32, id: impl FnOnce() -> Id) -> Option<Id> {
        let numbers = rank.map_or(&mut self.shared, |rank| self.of_rank.entry(rank).or_default());
        // Numbers count up, so only a few can have been lost to damage.
        let number = Some(number as usize).filter(|it| (1..numbers.len() + 1024).contains(it))?;
        numbers.resize(numbers.len().max(number + 1), None);
        // Two meanings for one number come from joining merged files, and leave it with none.
        numbers[number] = Some(id()).filter(|&id| numbers[number].is_none_or(|other| other == id));
        numbers[number]
    }
}

/// Puts the definitions of one file together. One that is damaged is left out.
#[derive(Default)]
pub(super) struct SiteDecoder {
    /// For each rank, the definition under way and how many bytes it still lacks.
    partial: HashMap<u32, (Part, Vec<u8>, u32)>,
    /// By the rank that defines them, and their number.
    modules: HashMap<(u32, u32), Arc<Module>>,
    pub sites: Numbers<SiteId>,
    pub stacks: Numbers<StackId>,
    /// The latest definition of each rank's process.
    pub processes: HashMap<u32, Process>,
    /// The names that are too long for their definitions, each with its first event number.
    pub names: Vec<(i32, String)>,
}

impl SiteDecoder {
    pub fn push(&mut self, rank: u32, part: Part, rest: u32, piece: &[u8], list: &mut SiteList) {
        let (part, mut bytes) = match (part, self.partial.remove(&rank)) {
            (Part::More, Some((part, bytes, lacking))) if lacking == rest => (part, bytes),
            (Part::More, _) => return,
            (part, _) => (part, Vec::new()),
        };
        bytes.extend(piece);
        match rest - piece.len() as u32 {
            0 => drop(self.define(rank, part, Cursor(&bytes), list)),
            lacking => drop(self.partial.insert(rank, (part, bytes, lacking))),
        }
    }

    fn define(
        &mut self,
        rank: u32,
        part: Part,
        mut bytes: Cursor<'_>,
        list: &mut SiteList,
    ) -> Option<()> {
        let number = bytes.u32()?;
        if part == Part::Name {
            self.names.push((number as i32, text(bytes.0)));
            return Some(());
        }
        if part == Part::Module {
            let module = Module { build_id: bytes.string()?.to_vec(), path: path(bytes.string()?) };
            self.modules.insert((rank, number), Arc::new(module));
            return Some(());
        }
        if part == Part::Process {
            self.processes.insert(rank, read_process(number, bytes.0)?);
            return Some(());
        }
        let owner = matches!(part, Part::Site | Part::Stacks).then_some(rank);
        if let Part::Stacks | Part::SharedStacks = part {
            for number in (number..=LARGEST).take(bytes.0.len()) {
                let (distance, frame) = self.stack_frame(rank, &mut bytes)?;
                let caller = number.checked_sub(distance)? as usize;
                let caller = self.stacks.of_rank(rank).get(caller).copied().flatten();
                self.stacks.define(owner, number, || list.stacks.push(caller, frame));
            }
            return Some(());
        }
        let mut frames = Vec::new();
        while !bytes.0.is_empty() {
            let module = self.modules.get(&(rank, bytes.u32()?)).cloned();
            let address = module.zip(Some(u64::from_le_bytes(bytes.array()?)));
            let line = Some(bytes.u32()?).filter(|&line| line > 0);
            let [function, file] = bytes.names()?;
            frames.push(Frame { function, file, line, address });
        }
        self.sites.define(owner, number, || list.id(Site { frames })).map(drop)
    }

    /// The next stack of a definition: by how much its caller's number is lower, and its frame.
    fn stack_frame(&self, rank: u32, bytes: &mut Cursor<'_>) -> Option<(u32, Frame)> {
        let (distance, module) = (bytes.small()?, bytes.small()?);
        let address =
            self.modules.get(&(rank, module >> 1)).cloned().zip(Some(take(&mut bytes.0)?));
        let mut frame = Frame { address, ..Frame::default() };
        if module & 1 == 1 {
            frame.line = Some(bytes.small()?).filter(|&line| line > 0);
            [frame.function, frame.file] = bytes.names()?;
        }
        Some((distance, frame))
    }
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    /// A number in LEB128.
    fn small(&mut self) -> Option<u32> {
        take(&mut self.0)?.try_into().ok()
    }

    /// A function and a file.
    fn names(&mut self) -> Option<[Option<String>; 2]> {
        Some([self.string()?, self.string()?].map(|name| (!name.is_empty()).then(|| text(name))))
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let length = u16::from_le_bytes(self.array()?);
        self.0.split_off(..length.into())
    }
}

fn path(bytes: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    return text(bytes).into();
}
