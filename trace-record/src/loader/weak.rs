//! Hiding the recorder's functions that the program's MPI does not have.
//!
//! A program that runs on several versions of MPI, as mpi4py's wheels do, refers weakly to newer
//! functions such as `MPI_Send_c`, and does without those whose address is null. Some programs
//! learn in that way whether there is an MPI at all. The recorder exports all these functions, so
//! the loader gives each an address. This puts the nulls back.

use std::ffi::{CStr, CString};
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

use libc::Elf64_Sym;

use super::object::{Object, is_ours};
use super::symbol::find_hidden;

const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const STB_WEAK: u8 = 2;

/// ELF's `Elf64_Rela`, on a little-endian machine.
#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: isize,
}

/// Mends every loaded object, unless none has been loaded since the last time.
pub unsafe fn hide_missing_functions() {
    static LOADS: AtomicU64 = AtomicU64::new(0);
    let (loads, _) = Object::changes();
    if LOADS.swap(loads, Ordering::Relaxed) != loads {
        for object in Object::all() {
            hide_from(&object);
        }
    }
}

unsafe fn hide_from(object: &Object) -> Option<()> {
    let dynamic = object.segments(libc::PT_DYNAMIC).next()?;
    let entries = array::<[usize; 2]>(dynamic.start, dynamic.len());
    let entry = |tag| entries.iter().find(|entry| entry[0] == tag).map(|entry| entry[1]);
    // Some loaders add the bias to these addresses in place, and some do not.
    let table = |tag| {
        entry(tag).map(|at| if object.contains(at) { at } else { at.wrapping_add(object.bias) })
    };
    let symbols = ptr::with_exposed_provenance::<Elf64_Sym>(table(DT_SYMTAB)?);
    let strings = table(DT_STRTAB)?;
    let relocations = table(DT_RELA).filter(|&start| object.contains(start))?;
    for relocation in array::<Relocation>(relocations, entry(DT_RELASZ)?) {
        let symbol = symbols.add(relocation.symbol as usize).read();
        if symbol.st_info >> 4 != STB_WEAK || symbol.st_shndx != 0 {
            continue;
        }
        let name = CStr::from_ptr(ptr::with_exposed_provenance(strings + symbol.st_name as usize));
        let slot = object.bias.wrapping_add(relocation.offset);
        if is_missing(name) && is_ours(ptr::with_exposed_provenance::<usize>(slot).read_unaligned())
        {
            clear(object, slot);
        }
    }
    Some(())
}

/// Whether a name is one of MPI's, and the program's MPI does not have it.
fn is_missing(name: &CStr) -> bool {
    let name = name.to_bytes();
    let plain = name.strip_prefix(b"P").unwrap_or(name);
    plain.starts_with(b"MPI_")
        && CString::new(plain).is_ok_and(|plain| find_hidden(&plain).is_none())
}

/// Writes a null into the global offset table, which the loader may have made read-only.
unsafe fn clear(object: &Object, slot: usize) {
    let page_size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
    let page_of = |address: usize| address - address % page_size;
    let page = ptr::with_exposed_provenance_mut(page_of(slot));
    let is_protected = object
        .segments(libc::PT_GNU_RELRO)
        .any(|segment| (page_of(segment.start)..page_of(segment.end)).contains(&slot));
    if libc::mprotect(page, page_size, libc::PROT_READ | libc::PROT_WRITE) == 0 {
        ptr::with_exposed_provenance_mut::<usize>(slot).write_unaligned(0);
        if is_protected {
            libc::mprotect(page, page_size, libc::PROT_READ);
        }
    }
}

unsafe fn array<'a, T>(start: usize, bytes: usize) -> &'a [T] {
    std::slice::from_raw_parts(ptr::with_exposed_provenance(start), bytes / size_of::<T>())
}
