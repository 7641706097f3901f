//! Finding the functions and variables of the program's MPI.

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{mem, ptr};

use super::object::{Object, find, is_ours};

/// A function of the MPI library or of a tool above it, looked up at its first use.
pub struct Symbol {
    name: &'static CStr,
    address: AtomicUsize,
}

impl Symbol {
    pub const fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicUsize::new(0) }
    }

    /// As [`Self::new`], for a name from `concat!`, which must end in a null byte.
    pub const fn terminated(name: &'static str) -> Self {
        match CStr::from_bytes_with_nul(name.as_bytes()) {
            Ok(name) => Self::new(name),
            Err(_) => panic!("the name must end in its only null byte"),
        }
    }

    pub fn name(&self) -> &'static CStr {
        self.name
    }

    #[inline]
    pub fn address(&self) -> Option<usize> {
        match self.address.load(Ordering::Acquire) {
            0 => self.look_up(),
            address => Some(address),
        }
    }

    /// # Safety
    ///
    /// `F` must be the type of a pointer to this function.
    pub unsafe fn function<F>(&self) -> Option<F> {
        // SAFETY: the caller promises that.
        self.address().map(|address| unsafe { mem::transmute_copy(&address) })
    }

    #[cold]
    fn look_up(&self) -> Option<usize> {
        // A serial stand-in for MPI has no `PMPI_` names, only the plain ones.
        let plain =
            || find_hidden(&self.name[self.name.to_bytes().starts_with(b"P").then_some(1)?..]);
        let address = find_hidden(self.name).or_else(plain)?;
        keep_loaded(address);
        self.address.store(address, Ordering::Release);
        Some(address)
    }
}

/// The definition of a function that the recorder's own hides. It is the next in the global scope,
/// or else that of the first real MPI which has been loaded privately.
pub fn find_hidden(name: &CStr) -> Option<usize> {
    find(libc::RTLD_NEXT, name).or_else(|| {
        let is_mpi =
            |object: &Object| object.definition(c"PMPI_Init").is_some_and(|it| !is_ours(it));
        Object::all().into_iter().find(is_mpi)?.lookup(name).filter(|&address| !is_ours(address))
    })
}

/// The global scope comes first: a program may hold its own copy of a library's variable.
pub fn find_variable(name: &CStr) -> Option<usize> {
    find(libc::RTLD_DEFAULT, name)
        .or_else(|| Object::all().iter().find_map(|it| it.definition(name)))
}

/// Whether the program's calls of a function reach another profiling tool before the recorder.
pub fn is_intercepted_earlier(name: &CStr) -> bool {
    find(libc::RTLD_DEFAULT, name).is_some_and(|address| !is_ours(address))
}

/// The name of the exported function that holds an address, if one does.
pub fn function_around(address: usize) -> Option<String> {
    let name = describe(address).dli_sname;
    // SAFETY: the name is in the object's table of strings.
    (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned())
}

/// Opens the library that holds an address once more, so that the address stays good.
fn keep_loaded(address: usize) {
    // SAFETY: with `RTLD_NOLOAD` no code runs.
    unsafe { libc::dlopen(describe(address).dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
}

fn describe(address: usize) -> libc::Dl_info {
    // SAFETY: the fields are pointers, which stay null if the address is unknown.
    unsafe {
        let mut info = mem::zeroed();
        libc::dladdr(ptr::with_exposed_provenance::<c_void>(address), &raw mut info);
        info
    }
}
