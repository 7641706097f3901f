//! MPI's values as they cross the C interface.
//!
//! An [`Arg`] is only a number. The table says which arguments point to what, and so makes the
//! other types here, through which the program's memory can be read safely.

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
    ///
    /// # Safety
    ///
    /// It must be null, or the array must have that element.
    #[inline]
    pub unsafe fn at<T: Copy>(self, index: usize) -> Option<T> {
        let array = ptr::with_exposed_provenance::<T>(self.0 as usize);
        // SAFETY: the caller promises that the element exists.
        (!array.is_null()).then(|| unsafe { array.add(index).read_unaligned() })
    }

    /// # Safety
    ///
    /// It must be null, or point to `count` handles for as long as the result is used.
    #[inline]
    pub unsafe fn handles(self, count: Self) -> Handles {
        Handles { start: self, count: count.int().max(0) as usize, are_ints: abi().has_int_handles }
    }

    /// # Safety
    ///
    /// As for [`Self::handles`], with a count of one.
    #[inline]
    pub unsafe fn one_handle(self) -> Handles {
        Handles { start: self, count: 1, are_ints: abi().has_int_handles }
    }

    /// # Safety
    ///
    /// As for [`Self::one_handle`]. A file's handle is a pointer even where the others are `int`s.
    pub unsafe fn one_file(self) -> Handles {
        Handles { start: self, count: 1, are_ints: false }
    }

    /// # Safety
    ///
    /// It must be null, or point to `count` of C's `int` for as long as the result is used.
    #[inline]
    pub unsafe fn ints(self, count: Self) -> Ints {
        Ints { start: self, count: count.int().max(0) as usize }
    }

    /// # Safety
    ///
    /// As for [`Self::ints`], with a count of one.
    #[inline]
    pub unsafe fn one_int(self) -> Ints {
        Ints { start: self, count: 1 }
    }

    /// # Safety
    ///
    /// It must be null, or point to `count` statuses for as long as the result is used.
    #[inline]
    pub unsafe fn statuses(self, count: usize) -> Statuses {
        Statuses { start: self, count }
    }

    /// # Safety
    ///
    /// It must be null, or point to a C string for as long as the result is used.
    pub unsafe fn text(self) -> Text {
        Text(self)
    }

    /// # Safety
    ///
    /// It must be an array of counts or datatypes of a collective call that is under way.
    #[inline]
    pub unsafe fn each(self) -> PerRank {
        PerRank(self)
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

/// An array of handles, which MPI may change. It has none if its pointer is null.
#[derive(Clone, Copy)]
pub struct Handles {
    start: Arg,
    count: usize,
    are_ints: bool,
}

impl Handles {
    #[inline]
    pub fn count(self) -> usize {
        self.count
    }

    #[inline]
    pub fn get(self, index: usize) -> Option<Handle> {
        // SAFETY: the array has `count` handles of this size.
        unsafe {
            match self.are_ints {
                _ if index >= self.count => None,
                true => self.start.at::<c_int>(index).map(|number| Handle(number as isize)),
                false => self.start.at(index).map(Handle),
            }
        }
    }

    /// A pointer to one of them, for a call that changes it.
    pub fn place_of(self, index: usize) -> Arg {
        let size = if self.are_ints { size_of::<c_int>() } else { size_of::<Handle>() };
        Arg(self.start.0 + (index * size) as isize)
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Handle> {
        (0..self.count).map_while(move |index| self.get(index))
    }
}

/// An array of `int`, or a single one, that MPI fills in.
#[derive(Clone, Copy)]
pub struct Ints {
    start: Arg,
    count: usize,
}

impl Ints {
    #[inline]
    pub fn get(self, index: usize) -> Option<c_int> {
        // SAFETY: the array has `count` of them.
        (index < self.count).then(|| unsafe { self.start.at(index) })?
    }

    /// As a flag, whether that is set.
    #[inline]
    pub fn is_set(self) -> bool {
        self.get(0).is_some_and(|flag| flag != 0)
    }
}

/// An array with an entry for each rank that a collective call concerns. MPI ignores some of these
/// on some ranks, and they may then be anything.
#[derive(Clone, Copy)]
pub struct PerRank(Arg);

impl PerRank {
    /// # Safety
    ///
    /// MPI must read this entry too. `is_large` says whether it is an `MPI_Count` or an `int`.
    #[inline]
    pub unsafe fn count(self, rank: u32, is_large: bool) -> Option<i64> {
        // SAFETY: the caller promises the entry and its type.
        unsafe {
            if is_large {
                self.0.at(rank as usize)
            } else {
                self.0.at::<c_int>(rank as usize).map(i64::from)
            }
        }
    }

    /// # Safety
    ///
    /// MPI must read this entry too, as a datatype.
    pub unsafe fn datatype(self, rank: u32) -> Option<Handle> {
        // SAFETY: the caller promises that there are at least so many handles.
        unsafe { self.0.handles(Arg(rank as isize + 1)) }.get(rank as usize)
    }
}

/// Room for the `MPI_Status` of any MPI.
pub type StatusRoom = [u64; 4];

/// An array of `MPI_Status`, or a single one.
#[derive(Clone, Copy)]
pub struct Statuses {
    start: Arg,
    count: usize,
}

impl Statuses {
    #[inline]
    pub fn get(self, index: usize) -> Option<Status> {
        let offset = index * abi().status_length * size_of::<c_int>();
        (self.start.0 != 0 && index < self.count)
            .then(|| Status(Arg(self.start.0 + offset as isize)))
    }
}

/// A pointer to an `MPI_Status`, which is not null.
#[derive(Clone, Copy)]
pub struct Status(Arg);

impl Status {
    #[inline]
    pub fn source(self) -> c_int {
        self.field(0)
    }

    #[inline]
    pub fn tag(self) -> c_int {
        self.field(1)
    }

    pub fn error(self) -> c_int {
        self.field(2)
    }

    #[inline]
    fn field(self, after_source: usize) -> c_int {
        // SAFETY: in every interface the tag and the error follow the source.
        unsafe { self.0.at(abi().status_source + after_source) }.unwrap_or(-1)
    }
}

impl From<Status> for Arg {
    fn from(status: Status) -> Self {
        status.0
    }
}

/// A pointer to a C string, or a null. An exported function gets one by declaring it.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text(Arg);

impl Text {
    pub fn bytes(&self) -> &[u8] {
        let start = ptr::with_exposed_provenance::<std::ffi::c_char>(self.0.0 as usize);
        // SAFETY: whoever made it has promised a string, if it is not null.
        if start.is_null() { &[] } else { unsafe { CStr::from_ptr(start) }.to_bytes() }
    }
}

/// A Fortran string, without the blanks that pad it.
///
/// # Safety
///
/// `start` must point to `length` bytes, for as long as the result is used.
pub unsafe fn fortran_text<'a>(start: Arg, length: Arg) -> &'a [u8] {
    let start = ptr::with_exposed_provenance(start.0 as usize);
    match length.int() {
        ..=0 => &[],
        // SAFETY: the caller promises these bytes.
        length => unsafe { std::slice::from_raw_parts(start, length as usize) }.trim_ascii_end(),
    }
}
