//! Mapping files.
//!
//! A mapping is sound while no other process shrinks or rewrites the file. Unnamed scratch files
//! cannot be reached by one. For inputs and logs, this is a documented condition of use.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;

use memmap2::{Mmap, MmapMut, MmapOptions};

use crate::{Error, ErrorKind};

pub(crate) fn read_only(file: &File) -> io::Result<Mmap> {
    // SAFETY: see the module's comment.
    unsafe { Mmap::map(file) }
}

/// Maps `length` bytes from `offset`, shared with the file. They must already be on disk, or a
/// full disk would end the process with a signal.
pub(crate) fn writable(file: &File, offset: u64, length: usize) -> io::Result<MmapMut> {
    // SAFETY: see the module's comment.
    unsafe { MmapOptions::new().offset(offset).len(length).map_mut(file) }
}

/// The error for a mapping that failed. One that fails for lack of memory is no fault of the file
/// system's, and reading the file into memory would fail too.
pub(crate) fn failure(error: io::Error) -> Error {
    if error.kind() == io::ErrorKind::OutOfMemory {
        return error.into();
    }
    Error::new(ErrorKind::CannotMap, format!("its file system refuses to map files: {error}"))
}
