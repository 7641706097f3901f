//! The executable and the shared libraries that are in memory.

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, ptr, slice};

use libc::Elf64_Phdr;

/// A loaded ELF file. What it lends is good for as long as the file stays loaded.
pub struct Object {
    /// As the loader knows it, which is empty for the executable.
    name: CString,
    /// What was added to the file's addresses when it was loaded.
    pub bias: usize,
    /// How many of the loaded objects were loaded before it.
    pub position: usize,
    segments: Vec<Elf64_Phdr>,
}

impl Object {
    pub fn all() -> Vec<Self> {
        let mut objects = Vec::new();
        visit(&mut |info| {
            objects.push(Self::new(info, objects.len()));
            true
        });
        objects
    }

    pub fn containing(address: usize) -> Option<Self> {
        let (mut found, mut position) = (None, 0);
        visit(&mut |info| {
            let is_inside = mapping(info.dlpi_addr as usize, segments(info), address).is_some();
            found = is_inside.then(|| Self::new(info, position));
            position += 1;
            found.is_none()
        });
        found
    }

    fn new(info: &libc::dl_phdr_info, position: usize) -> Self {
        // SAFETY: the loader describes an object that stays loaded during the visit.
        let name = (!info.dlpi_name.is_null()).then(|| unsafe { CStr::from_ptr(info.dlpi_name) });
        let name = name.unwrap_or_default().to_owned();
        Self { name, bias: info.dlpi_addr as usize, position, segments: segments(info).to_vec() }
    }

    /// How many objects the process has ever loaded, and how many it has unloaded.
    pub fn changes() -> (u64, u64) {
        let mut changes = (0, 0);
        visit(&mut |info| {
            changes = (info.dlpi_adds, info.dlpi_subs);
            false
        });
        changes
    }

    pub fn is_executable(&self) -> bool {
        self.name.is_empty()
    }

    /// Its lowest address.
    pub fn start(&self) -> Option<usize> {
        self.segments(libc::PT_LOAD).next().map(|segment| segment.start)
    }

    pub fn contains(&self, address: usize) -> bool {
        self.mapping(address).is_some()
    }

    /// The addresses of the loaded segment that holds `address`.
    pub fn mapping(&self, address: usize) -> Option<Range<usize>> {
        mapping(self.bias, &self.segments, address)
    }

    /// The addresses of each segment of one type, such as `PT_NOTE`.
    pub fn segments(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        let segments = self.segments.iter().filter(move |segment| segment.p_type == kind);
        segments.map(|segment| span(self.bias, segment))
    }

    /// The bytes from `address` to the end of its loaded segment.
    pub fn bytes_from(&self, address: usize) -> Option<&[u8]> {
        let length = self.mapping(address)?.end - address;
        // SAFETY: the segment is mapped.
        Some(unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(address), length) })
    }

    /// The file's name without its folder, as the loader knows it.
    pub fn file_name(&self) -> &[u8] {
        self.name.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    /// The file's absolute path. The kernel is asked, since the loader's may be relative to a
    /// folder that the program has left.
    pub fn path(&self) -> PathBuf {
        let name = Path::new(OsStr::from_bytes(self.name.to_bytes()));
        let mapped = || {
            let start = self.start()?;
            let maps = fs::read("/proc/self/maps").ok()?;
            maps.split(|&byte| byte == b'\n').find_map(|line| {
                let (range, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
                let mut ends = str::from_utf8(range).ok()?.split(['-', ' ']);
                let mut end = || usize::from_str_radix(ends.next()?, 16).ok();
                let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
                (end()?..end()?).contains(&start).then(|| OsStr::from_bytes(path).into())
            })
        };
        if name.is_absolute() { name.into() } else { mapped().unwrap_or_else(|| name.into()) }
    }

    /// The linker's hash of the file, or nothing if it has none.
    pub fn build_id(&self) -> &[u8] {
        let in_segment =
            |notes: Range<usize>| build_id(self.bytes_from(notes.start)?.get(..notes.len())?);
        self.segments(libc::PT_NOTE).find_map(in_segment).unwrap_or_default()
    }

    /// The address of a symbol that this object itself exports.
    pub fn definition(&self, name: &CStr) -> Option<usize> {
        self.lookup(name).filter(|&address| self.contains(address))
    }

    /// The address of a symbol that this object exports, or else one of those that it needs.
    pub fn lookup(&self, name: &CStr) -> Option<usize> {
        let path = if self.is_executable() { ptr::null() } else { self.name.as_ptr() };
        // SAFETY: with `RTLD_NOLOAD` no code runs, and only what was opened is closed.
        unsafe {
            let library = libc::dlopen(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            if library.is_null() {
                libc::dlerror();
                return None;
            }
            let address = find(library, name);
            close(library);
            address
        }
    }

    pub fn defines(&self, name: &CStr) -> bool {
        self.definition(name).is_some()
    }
}

/// Whether an address lies in the recorder.
pub fn is_ours(address: usize) -> bool {
    Object::containing(address).is_some_and(|object| object.contains(is_ours as *const () as usize))
}

/// The C library's `dlclose`, which the recorder hides with one of its own.
///
/// # Safety
///
/// The library must be open.
pub unsafe fn close(library: *mut c_void) -> c_int {
    type Close = unsafe extern "C" fn(*mut c_void) -> c_int;
    static REAL: AtomicUsize = AtomicUsize::new(0);
    if REAL.load(Ordering::Relaxed) == 0 {
        REAL.store(find(libc::RTLD_NEXT, c"dlclose").unwrap_or(0), Ordering::Relaxed);
    }
    let real = Some(REAL.load(Ordering::Relaxed)).filter(|&address| address != 0);
    // SAFETY: that is the type of `dlclose`, and the caller promises what it needs.
    real.map_or(-1, |address| unsafe { std::mem::transmute::<usize, Close>(address)(library) })
}

pub(super) fn find(scope: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: the scope is a predefined one or an open library.
    let address = unsafe { libc::dlsym(scope, name.as_ptr()) };
    if address.is_null() {
        // SAFETY: this only clears the message, which the program must not take for its own.
        unsafe { libc::dlerror() };
    }
    (!address.is_null()).then(|| address.expose_provenance())
}

/// Shows `visitor` the loaded objects, for as long as it returns true.
fn visit(mut visitor: &mut dyn FnMut(&libc::dl_phdr_info) -> bool) {
    unsafe extern "C" fn each(info: *mut libc::dl_phdr_info, _: usize, data: *mut c_void) -> c_int {
        type Visitor<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;
        // SAFETY: the loader passes a description, and the visitor that it was given below.
        c_int::from(!unsafe { (*data.cast::<Visitor<'_>>())(&*info) })
    }
    // SAFETY: `each` is given the visitor that it expects.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visitor).cast()) };
}

fn segments(info: &libc::dl_phdr_info) -> &[Elf64_Phdr] {
    // SAFETY: the loader describes an object that stays loaded during the visit.
    unsafe { slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) }
}

fn span(bias: usize, segment: &Elf64_Phdr) -> Range<usize> {
    let start = bias.wrapping_add(segment.p_vaddr as usize);
    start..start + segment.p_memsz as usize
}

fn mapping(bias: usize, segments: &[Elf64_Phdr], address: usize) -> Option<Range<usize>> {
    let loaded = segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD);
    loaded.map(|segment| span(bias, segment)).find(|span| span.contains(&address))
}

/// Finds the build id in ELF notes: each is three numbers, a name and a value, padded to 4 bytes.
pub fn build_id(mut notes: &[u8]) -> Option<&[u8]> {
    const NT_GNU_BUILD_ID: usize = 3;
    loop {
        let mut number =
            || Some(u32::from_ne_bytes(notes.split_off(..4)?.try_into().ok()?) as usize);
        let (name_length, length, kind) = (number()?, number()?, number()?);
        let name = notes.split_off(..name_length.next_multiple_of(4))?;
        let value = notes.split_off(..length.next_multiple_of(4))?;
        if kind == NT_GNU_BUILD_ID && name == b"GNU\0" {
            return Some(&value[..length]);
        }
    }
}
