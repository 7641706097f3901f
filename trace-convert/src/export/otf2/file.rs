//! The files of an archive, of which there may be many more than a process can have open.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::PathBuf;

use io_close::Close;
use trace_format::ByteOrder;
use trace_format::otf2::Writer;

use crate::error::Result;

pub type FileWriter = Writer<BufWriter<Reopened>>;

/// Starts a file that is written `buffer` bytes at a time.
pub fn create(path: PathBuf, buffer: usize, chunk_size: u64) -> Result<FileWriter> {
    let out = BufWriter::with_capacity(buffer, Reopened { path, position: 0 });
    Ok(Writer::new(out, ByteOrder::Little, chunk_size)?)
}

/// A file that is open only during each write.
pub struct Reopened {
    path: PathBuf,
    position: u64,
}

impl Write for Reopened {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut file = File::options().write(true).create(true).truncate(false).open(&self.path)?;
        file.seek(SeekFrom::Start(self.position))?;
        file.write_all(bytes)?;
        // An exceeded quota on NFS is reported only here.
        file.close()?;
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Reopened {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
            SeekFrom::End(distance) => self.path.metadata()?.len().checked_add_signed(distance),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
