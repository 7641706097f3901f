//! Undoing what the recorder's exports do to the bindings of the program's libraries.
//!
//! The recorder comes first in the global scope, so every reference to an MPI function is bound to
//! it. Two kinds must not be, and are given what they would have had:
//!
//! - A program that runs on several versions of MPI, as mpi4py's wheels do, refers weakly to newer
//!   functions such as `MPI_Send_c`, and does without those whose address is null. Some programs
//!   learn in that way whether there is an MPI at all.
//! - A library that is opened privately may bring its own serial stand-in for MPI, as MUMPS does,
//!   into a process that also has a real one.

use std::ffi::{CStr, CString};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use libc::Elf64_Sym;

use super::object::{Object, find, is_ours};
use super::page_size;
use super::symbol::find_hidden;

const DT_PLTRELSZ: usize = 2;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
const STB_WEAK: u8 = 2;
const STT_OBJECT: u8 = 1;

/// How many objects the process had when the recorder was loaded. They are all in the global scope.
static AT_START: OnceLock<usize> = OnceLock::new();

/// ELF's `Elf64_Rela`, on a little-endian machine.
#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: isize,
}

/// A place in an object that the loader fills with the address of an MPI function.
struct Reference<'a> {
    name: &'a CStr,
    slot: usize,
    is_weak: bool,
    /// Whether it is only called through, and so may not have been bound yet.
    is_call: bool,
}

/// Mends the objects that have been loaded since the last time, and returns those of them that have
/// a stand-in of their own.
pub fn mend_bindings() -> Vec<Object> {
    static LOADS: AtomicU64 = AtomicU64::new(0);
    let (loads, _) = Object::changes();
    let new = loads.saturating_sub(LOADS.fetch_max(loads, Ordering::Relaxed)) as usize;
    if new == 0 {
        return Vec::new();
    }
    let mut objects = Object::all();
    AT_START.get_or_init(|| objects.len());
    let mut new = objects.split_off(objects.len().saturating_sub(new));
    new.retain(mend);
    new
}

/// The function that a call of `name` which returns to `return_address` was meant for, if that
/// belongs to a private stand-in. Only an object's first call can come here: it is then mended.
pub fn private_target(return_address: usize, name: &CStr) -> Option<usize> {
    let (mended, caller) = (mend_bindings(), Object::containing(return_address));
    let refers = |object: &Object| references(object).iter().any(|it| it.name == name);
    caller.as_ref().and_then(|caller| private_definition(caller, name)).or_else(|| {
        // After a tail call, the return address is that of some other object.
        let suspect = mended.iter().rfind(|object| refers(object))?;
        private_definition(suspect, name).filter(|_| !caller.as_ref().is_some_and(refers))
    })
}

/// Returns whether the object has a stand-in of its own.
fn mend(object: &Object) -> bool {
    let mut has_stand_in = false;
    for Reference { name, slot, is_weak, is_call } in references(object) {
        // SAFETY: a relocation's slot is an address in one of the object's loaded segments.
        let is_bound_to_us =
            || is_ours(unsafe { ptr::with_exposed_provenance::<usize>(slot).read_unaligned() });
        if let Some(own) = private_definition(object, name) {
            has_stand_in = true;
            if is_call || is_bound_to_us() {
                bind(object, slot, own);
            }
        } else if is_weak && !is_call && is_missing(name) && is_bound_to_us() {
            bind(object, slot, 0);
        }
    }
    has_stand_in
}

/// The definition that the loader would have given `object`, unless it is the usual one.
///
/// That is one in the global scope, if there was one when the object was loaded. Otherwise it is in
/// the object itself or in the libraries that it needs.
fn private_definition(object: &Object, name: &CStr) -> Option<usize> {
    if AT_START.get().is_none_or(|&count| object.position < count) {
        return None;
    }
    let own = object.lookup(name).filter(|&own| !is_ours(own) && Some(own) != find_hidden(name))?;
    let global = find(libc::RTLD_NEXT, name).and_then(Object::containing);
    global.is_none_or(|global| global.position > object.position).then_some(own)
}

/// Whether the program's MPI does not have a function.
fn is_missing(name: &CStr) -> bool {
    let name = name.to_bytes();
    CString::new(name.strip_prefix(b"P").unwrap_or(name)).is_ok_and(|it| find_hidden(&it).is_none())
}

fn references(object: &Object) -> Vec<Reference<'_>> {
    let Some(dynamic) = object.segments(libc::PT_DYNAMIC).next() else { return Vec::new() };
    // SAFETY: the dynamic segment is an array of pairs of words.
    let entries = unsafe { array::<[usize; 2]>(dynamic.start, dynamic.len()) };
    let entry = |tag| entries.iter().find(|entry| entry[0] == tag).map(|entry| entry[1]);
    // Some loaders add the bias to these addresses in place, and some do not.
    let table = |tag| {
        let at = entry(tag)?;
        [at, at.wrapping_add(object.bias)].into_iter().find(|&at| object.contains(at))
    };
    let Some((symbols, strings)) = table(DT_SYMTAB).zip(table(DT_STRTAB)) else {
        return Vec::new();
    };
    let mut references = Vec::new();
    for (start, size, is_call) in [(DT_RELA, DT_RELASZ, false), (DT_JMPREL, DT_PLTRELSZ, true)] {
        let Some((start, size)) = table(start).zip(entry(size)) else { continue };
        // SAFETY: on both machines these tables hold `Elf64_Rela`.
        let relocations = unsafe { array::<Relocation>(start, size) };
        for relocation in relocations.iter().filter(|relocation| relocation.symbol != 0) {
            let symbols = ptr::with_exposed_provenance::<Elf64_Sym>(symbols);
            // SAFETY: the loader has followed the same index and offset to the symbol and its name.
            let (symbol, name) = unsafe {
                let symbol = symbols.add(relocation.symbol as usize).read();
                (symbol, ptr::with_exposed_provenance::<u8>(strings + symbol.st_name as usize))
            };
            // SAFETY: the name is a C string. Most are passed over for their first letter alone.
            let name = unsafe { b"MP".contains(&name.read()).then(|| CStr::from_ptr(name.cast())) };
            let is_mpi = |name: &&CStr| {
                [&b"MPI_"[..], b"PMPI_"].iter().any(|it| name.to_bytes().starts_with(it))
            };
            let is_function = symbol.st_info & 0xf != STT_OBJECT;
            references.extend(name.filter(is_mpi).filter(|_| is_function).map(|name| Reference {
                name,
                slot: object.bias.wrapping_add(relocation.offset),
                is_weak: symbol.st_info >> 4 == STB_WEAK && symbol.st_shndx == 0,
                is_call,
            }));
        }
    }
    references
}

/// Writes an address into the global offset table, which the loader may have made read-only.
fn bind(object: &Object, slot: usize, address: usize) {
    let page_of = |address: usize| address - address % page_size();
    let page = ptr::with_exposed_provenance_mut(page_of(slot));
    let is_protected = object
        .segments(libc::PT_GNU_RELRO)
        .any(|segment| (page_of(segment.start)..page_of(segment.end)).contains(&slot));
    // SAFETY: the loader has written to this slot, and it is only written again while its page
    // allows that. The page gets back the protection that the loader gave it.
    unsafe {
        if libc::mprotect(page, page_size(), libc::PROT_READ | libc::PROT_WRITE) == 0 {
            ptr::with_exposed_provenance_mut::<usize>(slot).write_unaligned(address);
            if is_protected {
                libc::mprotect(page, page_size(), libc::PROT_READ);
            }
        }
    }
}

/// # Safety
///
/// These bytes must be an array of `T` that stays loaded while the result is used.
unsafe fn array<'a, T>(start: usize, bytes: usize) -> &'a [T] {
    // SAFETY: the caller promises that.
    unsafe {
        std::slice::from_raw_parts(ptr::with_exposed_provenance(start), bytes / size_of::<T>())
    }
}
