//! The definitions of call sites and of their modules, which notes carry in pieces.

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;

use super::note::Part;
use crate::bytes::text;
use crate::sorting::sort_by_key;
use crate::{Frame, Module, Site, SiteId};

/// Makes the definitions of one file. Sites and modules are each numbered from 1.
#[derive(Debug, Default)]
pub(crate) struct SiteEncoder {
    modules: HashMap<Arc<Module>, u32>,
    sites: u32,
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

fn push_string(bytes: &mut Vec<u8>, string: &[u8]) {
    let length = u16::try_from(string.len()).unwrap_or(u16::MAX);
    bytes.extend(length.to_le_bytes());
    bytes.extend(&string[..length.into()]);
}

/// The sites of a whole trace, each of them once.
#[derive(Default)]
pub(super) struct SiteList(HashMap<Site, SiteId>);

impl SiteList {
    fn id(&mut self, site: Site) -> SiteId {
        let next = SiteId::from_index(self.0.len() as u32);
        *self.0.entry(site).or_insert(next)
    }

    pub fn finish(self) -> Vec<Site> {
        let mut sites: Vec<_> = self.0.into_iter().collect();
        sort_by_key(&mut sites, |&(_, id)| id);
        sites.into_iter().map(|(site, _)| site).collect()
    }
}

/// What the site numbers of one file stand for.
#[derive(Debug, Default)]
pub(super) struct SiteNumbers {
    of_rank: HashMap<u32, Vec<Option<SiteId>>>,
    shared: Vec<Option<SiteId>>,
}

impl SiteNumbers {
    pub fn of_rank(&self, rank: u32) -> &[Option<SiteId>] {
        self.of_rank.get(&rank).unwrap_or(&self.shared)
    }
}

/// Puts the definitions of one file together. One that is damaged is left out.
#[derive(Default)]
pub(super) struct SiteDecoder {
    /// For each rank, the definition under way and how many bytes it still lacks.
    partial: HashMap<u32, (Part, Vec<u8>, u32)>,
    /// By the rank that defines them, and their number.
    modules: HashMap<(u32, u32), Arc<Module>>,
    pub numbers: SiteNumbers,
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
        if part == Part::Module {
            let module = Module { build_id: bytes.string()?.to_vec(), path: path(bytes.string()?) };
            self.modules.insert((rank, number), Arc::new(module));
            return Some(());
        }
        let mut frames = Vec::new();
        while !bytes.0.is_empty() {
            let module = self.modules.get(&(rank, bytes.u32()?)).cloned();
            let address = module.zip(Some(u64::from_le_bytes(bytes.array()?)));
            let line = Some(bytes.u32()?).filter(|&line| line > 0);
            let [function, file] = [bytes.string()?, bytes.string()?]
                .map(|name| (!name.is_empty()).then(|| text(name)));
            frames.push(Frame { function, file, line, address });
        }
        let numbers = match part {
            Part::Site => self.numbers.of_rank.entry(rank).or_default(),
            _ => &mut self.numbers.shared,
        };
        // Numbers count up, so only a few can have been lost to damage.
        let number = Some(number as usize).filter(|it| (1..numbers.len() + 1024).contains(it))?;
        numbers.resize(numbers.len().max(number + 1), None);
        // Two meanings for one number come from joining merged files, and leave it with none.
        let id = list.id(Site { frames });
        numbers[number] = Some(id).filter(|&id| numbers[number].is_none_or(|other| other == id));
        Some(())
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
