//! Split DWARF, in which a program has only its lines, and its functions are in a `.dwo` file for
//! each source or in one `.dwp` package.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::gimli::{self, DwarfPackageSections, DwarfSections, EndianSlice, RunTimeEndian};
use addr2line::{LookupContinuation, LookupResult, SplitDwarfLoad};

use super::binary::{Binary, Dwarf, Slice};

/// The split parts of one program. They must outlive the context that they are given to.
#[derive(Default)]
pub struct Parts {
    package: OnceCell<DwarfPackageSections<Vec<u8>>>,
    files: OnceCell<BTreeMap<PathBuf, DwarfSections<Vec<u8>>>>,
}

impl Parts {
    /// Gives `dwarf` the parts that describe `addresses` of the file at `program`, if they are found.
    pub fn load<'a>(
        &'a self,
        dwarf: &Dwarf<'a>,
        addresses: impl Iterator<Item = u64>,
        (program, order): (&Path, RunTimeEndian),
    ) {
        let request = |address| match dwarf.find_frames(address) {
            LookupResult::Load { load, .. } => Some((address, path_of(&load)?)),
            LookupResult::Output(_) => None,
        };
        let requests = Vec::from_iter(addresses.filter_map(request));
        if requests.is_empty() {
            return;
        }
        let slice = |bytes: &'a Vec<u8>| EndianSlice::new(bytes, order);
        let package = Binary::open(&program.with_added_extension("dwp"))
            .and_then(|file| DwarfPackageSections::load(|id| split_section(&file, id)).ok())
            .and_then(|it| {
                self.package.get_or_init(|| it).borrow(slice, EndianSlice::new(&[], order)).ok()
            });
        let mut paths =
            Vec::from_iter(requests.iter().map(|it| &it.1).filter(|_| package.is_none()));
        paths.sort();
        paths.dedup();
        let read = |path: &PathBuf| {
            let file = Binary::open(path)
                .or_else(|| Binary::open(&program.with_file_name(path.file_name()?)))?;
            Some((path.clone(), DwarfSections::load(|id| split_section(&file, id)).ok()?))
        };
        let files = self.files.get_or_init(|| paths.into_iter().filter_map(read).collect());

        let part = |load: &SplitDwarfLoad<Slice<'a>>| {
            if let Some(package) = &package {
                return package.find_cu(load.dwo_id, &load.parent).ok()?;
            }
            let mut part = files.get(&path_of(load)?)?.borrow(slice);
            part.make_dwo(&load.parent);
            // A file that has been compiled again describes other code.
            let id = part.unit(part.units().next().ok()??).ok()?.dwo_id;
            (id == Some(load.dwo_id)).then_some(part)
        };
        for (address, _) in requests {
            let mut result = dwarf.find_frames(address);
            while let LookupResult::Load { load, continuation } = result {
                result = continuation.resume(part(&load).map(Arc::new));
            }
        }
    }
}

fn path_of(load: &SplitDwarfLoad<Slice<'_>>) -> Option<PathBuf> {
    let folder = load.comp_dir.map(|it| it.to_string_lossy().into_owned()).unwrap_or_default();
    Some(Path::new(&folder).join(&*load.path?.to_string_lossy()))
}

fn split_section(file: &Binary, id: gimli::SectionId) -> gimli::Result<Vec<u8>> {
    Ok(id.dwo_name().and_then(|name| file.section(name)).unwrap_or_default().into_owned())
}
