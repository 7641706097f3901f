//! Looking up addresses in one ELF file, by its DWARF or else its symbol tables.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use addr2line::Context;
use addr2line::gimli::{self, DwarfSections, EndianSlice, RunTimeEndian};
use object::read::elf::ElfFile64;
use object::{
    CompressionFormat, Endianness, Object, ObjectSection, ObjectSymbol, ReadCache, SymbolKind,
};
use trace_format::Frame;

use super::names::demangle;
use super::split::Parts;

type Elf<'a> = ElfFile64<'a, Endianness, &'a ReadCache<File>>;
pub type Slice<'a> = EndianSlice<'a, RunTimeEndian>;
pub type Dwarf<'a> = Context<Slice<'a>>;

/// A program, a shared library or a file of debug information. Only the parts in use are read.
pub struct Binary {
    path: PathBuf,
    data: ReadCache<File>,
}

impl Binary {
    /// Opens a 64-bit ELF file. The path is a trace's claim, so it may be anything, such as a pipe.
    pub fn open(path: &Path) -> Option<Self> {
        let file = path.is_file().then(|| File::open(path).ok())??;
        Some(Self { path: path.to_owned(), data: ReadCache::new(file) })
            .filter(|binary| binary.elf().is_some())
    }

    fn elf(&self) -> Option<Elf<'_>> {
        Elf::parse(&self.data).ok()
    }

    pub fn build_id(&self) -> &[u8] {
        self.elf().and_then(|elf| elf.build_id().ok()?).unwrap_or_default()
    }

    pub fn modified(&self) -> Option<SystemTime> {
        self.path.metadata().ok()?.modified().ok()
    }

    /// Where the debug information may be that `objcopy --add-gnu-debuglink` has named.
    pub fn linked_debug_files(&self) -> Vec<PathBuf> {
        let link = self.elf().and_then(|elf| elf.gnu_debuglink().ok()?);
        let names = link.map(|(name, _)| String::from_utf8_lossy(name)).into_iter();
        names
            .flat_map(|name| {
                ["", ".debug/"].map(|folder| self.path.with_file_name(format!("{folder}{name}")))
            })
            .collect()
    }

    /// The file into which `dwz` has moved the debug information that this one shares with others.
    fn supplement(&self) -> Option<Self> {
        let (name, id) = self.elf()?.gnu_debugaltlink().ok()??;
        let named = self.path.canonicalize().ok()?.parent()?.join(&*String::from_utf8_lossy(name));
        let paths = [named].into_iter().chain(super::installed_debug_file(id));
        paths.filter_map(|path| Self::open(&path)).find(|file| file.build_id() == id)
    }

    fn sections(&self) -> Option<DwarfSections<Cow<'_, [u8]>>> {
        DwarfSections::load(|id| Ok::<_, ()>(self.section(id.name()).unwrap_or_default())).ok()
    }

    /// The bytes of a section, decompressed.
    pub fn section(&self, name: &str) -> Option<Cow<'_, [u8]>> {
        let stored = self.elf()?.section_by_name(name)?.compressed_data().ok()?;
        let decoder: Box<dyn Read> = match stored.format {
            CompressionFormat::None => return Some(stored.data.into()),
            CompressionFormat::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(stored.data)),
            CompressionFormat::Zstandard => Box::new(zstd::Decoder::with_buffer(stored.data).ok()?),
            _ => return None,
        };
        let mut bytes = Vec::new();
        decoder.take(stored.uncompressed_size).read_to_end(&mut bytes).ok()?;
        Some(bytes.into())
    }

    /// Gives each return address that has no frames yet its frames, the innermost first.
    pub fn look_up(&self, addresses: &mut BTreeMap<u64, Vec<Frame>>) {
        let mut open: Vec<_> = addresses.iter_mut().filter(|(_, it)| it.is_empty()).collect();
        let Some(elf) = self.elf().filter(|_| !open.is_empty()) else { return };
        let order = if elf.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        let (supplement, parts) = (self.supplement(), Parts::default());
        let (sections, shared) = (self.sections(), supplement.as_ref().and_then(Self::sections));
        let dwarf = sections.as_ref().and_then(|sections| {
            let all = sections.borrow_with_sup(shared.as_ref(), |bytes| Slice::new(bytes, order));
            Context::from_dwarf(all).ok()
        });
        if let Some(dwarf) = &dwarf {
            parts.load(dwarf, open.iter().map(|it| it.0.saturating_sub(1)), (&self.path, order));
        }
        let mut functions: Vec<_> = (elf.symbols().chain(elf.dynamic_symbols()))
            .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0)
            .collect();
        functions.sort_by_key(ObjectSymbol::address);

        for (address, frames) in &mut open {
            // A return address is that of the instruction after the call, perhaps on the next line.
            let call = address.saturating_sub(1);
            **frames =
                dwarf.as_ref().and_then(|it| inlined_frames(it, call).ok()).unwrap_or_default();
            // A stripped file lacks most functions, so the nearest one may well be another.
            let nearest = functions[..functions.partition_point(|it| it.address() <= call)].last();
            let holder = nearest.filter(|symbol| call - symbol.address() < symbol.size());
            if let Some((dwarf, symbol)) = dwarf.as_ref().zip(holder)
                && let [frame] = &mut frames[..]
            {
                let code = symbol.address()..symbol.address().saturating_add(symbol.size());
                frame.line.take_if(|&mut line| is_misplaced_in_fortran(dwarf, code, line));
            }
            if let Some(name) = holder.and_then(|symbol| symbol.name().ok()) {
                frames.resize_with(frames.len().max(1), Frame::default);
                if let Some(outermost) = frames.last_mut() {
                    // DWARF may give a function of C++ without its class.
                    let is_better = outermost.function.is_none() || name.starts_with("_Z");
                    outermost.function.take_if(|_| is_better);
                    outermost.function.get_or_insert_with(|| demangle(name, false));
                }
            }
        }
    }
}

fn inlined_frames(dwarf: &Dwarf<'_>, address: u64) -> gimli::Result<Vec<Frame>> {
    let mut found = dwarf.find_frames(address).skip_all_loads()?;
    let mut frames = Vec::new();
    while let Some(addr2line::Frame { function, location, .. }) = found.next()? {
        let mut frame = Frame::default();
        frame.function = function.map(|function| {
            demangle(&function.name.to_string_lossy(), is_fortran(function.language))
        });
        frame.file = location.as_ref().and_then(|at| at.file).map(str::to_owned);
        frame.line = location.and_then(|at| at.line).filter(|&line| line > 0);
        frames.push(frame);
    }
    Ok(frames)
}

fn is_fortran(language: Option<gimli::DwLang>) -> bool {
    language.and_then(|it| it.static_string()).is_some_and(|name| name.contains("Fortran"))
}

/// Whether `line` is the first or the last of the Fortran procedure that has `code`. No call can be
/// there, but gfortran 12 says so of one through an interface whose arguments are plain variables.
fn is_misplaced_in_fortran(dwarf: &Dwarf<'_>, code: Range<u64>, line: u32) -> bool {
    let is_edge = || {
        let frame = dwarf.find_frames(code.start).skip_all_loads().ok()?.next().ok()??;
        frame.function.filter(|function| is_fortran(function.language))?;
        let mut rows = dwarf.find_location_range(code.start, code.end).ok()?.map(|row| row.2);
        let first = rows.next()?;
        let last = rows.filter(|row| row.file == first.file).filter_map(|row| row.line).max();
        Some([first.line, last].contains(&Some(line)))
    };
    is_edge().unwrap_or(false)
}
