//! Finding the program's MPI library at run time.
//!
//! The recorder is not linked to it. So a shell or `mpiexec` that inherits `LD_PRELOAD` loads no
//! MPI, and a program may load its MPI late and privately, as Python does.

use std::ffi::{CStr, CString, c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};

/// A function or variable of the MPI library, looked up at its first use.
pub struct Symbol {
    name: &'static CStr,
    address: AtomicUsize,
}

impl Symbol {
    pub const fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicUsize::new(0) }
    }

    #[inline]
    pub fn address(&self) -> Option<usize> {
        match self.address.load(Ordering::Acquire) {
            0 => self.look_up(),
            address => Some(address),
        }
    }

    #[cold]
    fn look_up(&self) -> Option<usize> {
        // A serial stand-in for MPI has no `PMPI_` names, only the plain ones that the recorder hides.
        let hidden = || {
            let is_twin = self.name.to_bytes().starts_with(b"PMPI_");
            is_twin.then(|| find(libc::RTLD_NEXT, &self.name[1..]))?
        };
        let address = find_anywhere(self.name).or_else(hidden)?;
        self.address.store(address, Ordering::Release);
        Some(address)
    }
}

/// The global scope comes first: a program may hold its own copy of a library's variable.
pub fn find_anywhere(name: &CStr) -> Option<usize> {
    find(libc::RTLD_DEFAULT, name)
        .or_else(|| loaded_objects().iter().find_map(|object| find_in(object, name)))
}

fn find(scope: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: the scope is a predefined one or an open library.
    let address = unsafe { libc::dlsym(scope, name.as_ptr()) };
    (!address.is_null()).then(|| address.expose_provenance())
}

/// Looks in a loaded object. One that has the symbol is kept open, so the address stays good.
fn find_in(object: &CStr, name: &CStr) -> Option<usize> {
    // SAFETY: with `RTLD_NOLOAD` no code runs, and only what was opened is closed.
    unsafe {
        let library = libc::dlopen(object.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if library.is_null() {
            return None;
        }
        let address = find(library, name);
        if address.is_none() {
            libc::dlclose(library);
        }
        address
    }
}

fn loaded_objects() -> Vec<CString> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, names: *mut c_void) -> c_int {
        if !(*info).dlpi_name.is_null() {
            (*names.cast::<Vec<CString>>()).push(CStr::from_ptr((*info).dlpi_name).to_owned());
        }
        0
    }
    let mut names = Vec::<CString>::new();
    // SAFETY: `add` is given the vector that it expects.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut names).cast()) };
    names
}

/// Calls the `PMPI_` twin of an MPI function, with anything that converts to arguments.
macro_rules! pmpi {
    (@type $argument:expr) => { $crate::abi::Arg };
    ($name:ident($($argument:expr),*)) => { pmpi!(stringify!($name) => $($argument),*) };
    ($name:expr => $($argument:expr),*) => {{
        static SYMBOL: $crate::library::Symbol = $crate::library::Symbol::new(
            match std::ffi::CStr::from_bytes_with_nul(concat!("P", $name, "\0").as_bytes()) {
                Ok(name) => name,
                Err(_) => unreachable!(),
            },
        );
        // An error handler may throw a C++ exception.
        type Function = unsafe extern "C-unwind" fn($(pmpi!(@type $argument)),*) -> std::ffi::c_int;
        match SYMBOL.address() {
            Some(address) => {
                let function = std::mem::transmute::<usize, Function>(address);
                function($($crate::abi::Arg::from($argument)),*)
            }
            None => $crate::abi::ERR_OTHER,
        }
    }};
}
pub(crate) use pmpi;
