//! MPI's values as they cross the C interface.

use std::ffi::{CStr, c_int};
use std::ptr;

use crate::library::Symbol;

include!(concat!(env!("OUT_DIR"), "/probed.rs"));

/// One argument of an MPI function, whatever its type.
///
/// Each is an integer or a pointer, which 64-bit Linux passes in a whole register or stack slot. So
/// a call can be forwarded without knowing its types, even to an MPI with other handles.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Arg(pub isize);

impl Arg {
    /// As an `int`, whose upper half is junk.
    pub fn int(self) -> c_int {
        self.0 as c_int
    }

    pub fn handle(self) -> Handle {
        Handle(self.0 as RawHandle)
    }

    /// As a pointer to an array, its element at `index`, unless the pointer is null.
    pub unsafe fn at<T: Copy>(self, index: usize) -> Option<T> {
        let array = ptr::with_exposed_provenance::<T>(self.0 as usize);
        (!array.is_null()).then(|| array.add(index).read())
    }

    /// As a pointer, what it points to.
    pub unsafe fn read<T: Copy>(self) -> Option<T> {
        self.at(0)
    }

    /// As a pointer to a flag, whether that is set.
    pub unsafe fn is_set(self) -> bool {
        self.read::<c_int>().is_some_and(|flag| flag != 0)
    }
}

impl From<c_int> for Arg {
    fn from(number: c_int) -> Self {
        Self(number as isize)
    }
}

impl From<Handle> for Arg {
    fn from(handle: Handle) -> Self {
        Self(handle.0 as isize)
    }
}

impl<T: ?Sized> From<&T> for Arg {
    fn from(input: &T) -> Self {
        Self(ptr::from_ref(input).expose_provenance() as isize)
    }
}

impl<T: ?Sized> From<&mut T> for Arg {
    fn from(output: &mut T) -> Self {
        Self(ptr::from_mut(output).expose_provenance() as isize)
    }
}

/// A communicator, datatype, group, message, operation or request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Handle(RawHandle);

/// A handle that `mpi.h` names.
#[allow(dead_code, reason = "each MPI uses one kind")]
pub enum Predefined {
    Number(RawHandle),
    AddressOf(Symbol),
}

#[allow(dead_code, reason = "each MPI uses one kind")]
impl Predefined {
    const fn number(number: RawHandle) -> Self {
        Self::Number(number)
    }

    const fn address_of(name: &'static CStr) -> Self {
        Self::AddressOf(Symbol::new(name))
    }

    #[inline]
    pub fn get(&self) -> Handle {
        Handle(match self {
            Self::Number(number) => *number,
            Self::AddressOf(symbol) => symbol.address().unwrap_or(0) as RawHandle,
        })
    }
}

/// An `MPI_Status`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Status([StatusAlignment; 0], [c_int; STATUS_INTS]);

impl Status {
    pub fn source(&self) -> c_int {
        self.1[STATUS_SOURCE]
    }

    pub fn tag(&self) -> c_int {
        self.1[STATUS_TAG]
    }

    pub fn error(&self) -> c_int {
        self.1[STATUS_ERROR]
    }

    /// Runs a call with the program's status, or with one of ours if the program ignores it.
    #[inline]
    pub unsafe fn of(given: Arg, call: impl FnOnce(Arg) -> c_int) -> (c_int, Self) {
        let mut own = Self::default();
        let status = if given.0 == STATUS_IGNORE { Arg::from(&mut own) } else { given };
        (call(status), status.read().unwrap_or_default())
    }
}
