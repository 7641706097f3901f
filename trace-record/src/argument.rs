//! MPI's values as they cross the C interface.

use std::ffi::{CStr, c_int};
use std::ptr;

use crate::abi::{Handle, abi};

/// One argument of an MPI function, whatever its type.
///
/// Each is an integer or a pointer, which 64-bit Linux passes in a whole register or stack slot. So
/// a call can be forwarded without knowing its types, even to an MPI with other handles.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct Arg(pub isize);

impl Arg {
    /// As an `int`, whose upper half is junk.
    #[inline]
    pub fn int(self) -> c_int {
        self.0 as c_int
    }

    #[inline]
    pub fn handle(self) -> Handle {
        Handle(if abi().has_int_handles { self.int() as isize } else { self.0 })
    }

    /// As a pointer to an array, its element at `index`, unless the pointer is null.
    #[inline]
    pub unsafe fn at<T: Copy>(self, index: usize) -> Option<T> {
        let array = ptr::with_exposed_provenance::<T>(self.0 as usize);
        (!array.is_null()).then(|| array.add(index).read_unaligned())
    }

    /// As a pointer, what it points to.
    #[inline]
    pub unsafe fn read<T: Copy>(self) -> Option<T> {
        self.at(0)
    }

    /// As a pointer to an array of handles, the one at `index`.
    #[inline]
    pub unsafe fn handle_at(self, index: usize) -> Option<Handle> {
        match abi().has_int_handles {
            true => self.at::<c_int>(index).map(|number| Handle(number as isize)),
            false => self.at(index).map(Handle),
        }
    }

    /// As a C string, which is empty if the pointer is null.
    pub unsafe fn text<'a>(self) -> &'a [u8] {
        if self.0 == 0 {
            &[]
        } else {
            CStr::from_ptr(ptr::with_exposed_provenance(self.0 as usize)).to_bytes()
        }
    }

    /// As a Fortran string of this length, without the blanks that pad it.
    pub unsafe fn fortran_text<'a>(self, length: Self) -> &'a [u8] {
        let start = ptr::with_exposed_provenance(self.0 as usize);
        match length.int() {
            ..=0 => &[],
            length => std::slice::from_raw_parts(start, length as usize).trim_ascii_end(),
        }
    }

    /// As a pointer to a flag, whether that is set.
    #[inline]
    pub unsafe fn is_set(self) -> bool {
        self.read::<c_int>().is_some_and(|flag| flag != 0)
    }

    /// As a pointer to an array of statuses, the one at `index`.
    #[inline]
    pub fn status_at(self, index: usize) -> Option<Status> {
        let bytes = abi().status_length * size_of::<c_int>();
        (self.0 != 0).then(|| Status(Self(self.0 + (index * bytes) as isize)))
    }
}

impl From<c_int> for Arg {
    fn from(number: c_int) -> Self {
        Self(number as isize)
    }
}

impl From<Handle> for Arg {
    fn from(handle: Handle) -> Self {
        Self(handle.0)
    }
}

impl<T: ?Sized> From<&T> for Arg {
    fn from(input: &T) -> Self {
        Self(ptr::from_ref(input).expose_provenance() as isize)
    }
}

/// An `Arg` can itself take a handle that MPI writes, since these machines are little-endian.
impl<T: ?Sized> From<&mut T> for Arg {
    fn from(output: &mut T) -> Self {
        Self(ptr::from_mut(output).expose_provenance() as isize)
    }
}

/// Room for the `MPI_Status` of any MPI.
pub type StatusRoom = [u64; 4];

/// A pointer to an `MPI_Status`, which is not null.
#[derive(Clone, Copy)]
pub struct Status(pub Arg);

impl Status {
    #[inline]
    pub unsafe fn source(self) -> c_int {
        self.field(0)
    }

    #[inline]
    pub unsafe fn tag(self) -> c_int {
        self.field(1)
    }

    pub unsafe fn error(self) -> c_int {
        self.field(2)
    }

    #[inline]
    unsafe fn field(self, after_source: usize) -> c_int {
        self.0.at(abi().status_source + after_source).unwrap_or(-1)
    }
}
