//! Bytes that are appended, then used as a whole: in memory while few, else in an unnamed file.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use super::OpenOptions;
use crate::Result;

/// A growing run of bytes.
#[derive(Debug)]
pub(crate) struct Scratch {
    /// The bytes that are not in the file.
    tail: Vec<u8>,
    #[cfg(feature = "mmap")]
    spill: spill::Spill,
}

/// A finished run of bytes, aligned for any number.
#[derive(Debug)]
pub(crate) enum Buffer {
    /// The bytes from `start` on. Those before it only align them.
    Memory { bytes: Vec<u8>, start: usize },
    #[cfg(feature = "mmap")]
    Mapped(memmap2::MmapMut),
}

impl Scratch {
    #[cfg_attr(not(feature = "mmap"), expect(unused_variables))]
    pub fn new(options: &OpenOptions) -> Self {
        Self {
            tail: Vec::new(),
            #[cfg(feature = "mmap")]
            spill: spill::Spill::new(options),
        }
    }

    /// One of many that are filled at once, and so holds little in memory.
    pub fn one_of_many(options: &OpenOptions) -> Self {
        #[cfg_attr(not(feature = "mmap"), expect(unused_mut))]
        let mut scratch = Self::new(options);
        #[cfg(feature = "mmap")]
        if !options.never_maps {
            scratch.spill.threshold = 1 << 19;
        }
        scratch
    }

    pub fn len(&self) -> usize {
        #[cfg(feature = "mmap")]
        return self.spill.length + self.tail.len();
        #[cfg(not(feature = "mmap"))]
        self.tail.len()
    }

    #[inline]
    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.tail.extend_from_slice(bytes);
        #[cfg(feature = "mmap")]
        if self.tail.len() >= self.spill.threshold {
            self.spill.take(&mut self.tail)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Buffer> {
        #[cfg(feature = "mmap")]
        if self.spill.length > 0 {
            return self.spill.map(self.tail).map(Buffer::Mapped);
        }
        // Moving them within their allocation needs no second copy of what may be a whole trace.
        let mut bytes = self.tail;
        bytes.reserve_exact(align_of::<u64>());
        let start = bytes.as_ptr().addr().wrapping_neg() % align_of::<u64>();
        bytes.splice(..0, std::iter::repeat_n(0, start));
        Ok(Buffer::Memory { bytes, start })
    }
}

impl Buffer {
    pub fn items<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(self)
    }

    pub fn items_mut<T: Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(self)
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Memory { bytes, start } => &bytes[*start..],
            #[cfg(feature = "mmap")]
            Self::Mapped(map) => map,
        }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Memory { bytes, start } => &mut bytes[*start..],
            #[cfg(feature = "mmap")]
            Self::Mapped(map) => map,
        }
    }
}

#[cfg(feature = "mmap")]
mod spill {
    use std::fs::File;
    use std::io::{self, Write};
    use std::path::PathBuf;

    use crate::{Error, ErrorKind, OpenOptions, Result, map};

    /// The bytes that are held in memory.
    const THRESHOLD: usize = 8 << 20;

    #[derive(Debug)]
    pub struct Spill {
        folder: PathBuf,
        file: Option<File>,
        pub length: usize,
        /// How many bytes in memory are worth moving to the file.
        pub threshold: usize,
    }

    impl Spill {
        pub fn new(options: &OpenOptions) -> Self {
            Self {
                folder: options.temp_dir.clone().unwrap_or_else(std::env::temp_dir),
                file: None,
                length: 0,
                threshold: if options.never_maps { usize::MAX } else { THRESHOLD },
            }
        }

        /// Moves `bytes` to the end of the file.
        pub fn take(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
            self.with_file(|mut file| file.write_all(bytes))?;
            self.length += bytes.len();
            bytes.clear();
            Ok(())
        }

        pub fn map(mut self, mut tail: Vec<u8>) -> Result<memmap2::MmapMut> {
            self.take(&mut tail)?;
            let length = self.length;
            let mapped = self.with_file(|file| Ok(map::writable(file, 0, length)))?;
            mapped.map_err(|error| map::failure(error).in_file(&self.folder))
        }

        fn with_file<T>(&mut self, action: impl FnOnce(&File) -> io::Result<T>) -> Result<T> {
            let file = self.file.take().map_or_else(|| tempfile::tempfile_in(&self.folder), Ok);
            file.and_then(|file| action(self.file.insert(file))).map_err(|error| {
                let message = format!(
                    "cannot keep a scratch file here: {error}; choose another temporary folder"
                );
                Error::new(ErrorKind::Io(error.kind()), message).in_file(&self.folder)
            })
        }
    }
}
