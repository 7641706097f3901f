//! Getting at the bytes of files: mapped where possible, copied where not, and decompressed.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::{Buffer, Format, Layout, OpenOptions, Scratch};
use crate::clog2::Preamble;
use crate::clog2::packed::records::unpack;
use crate::{Error, ErrorKind, Result, Warnings, limits};

/// Files beyond this many are copied instead: by default Linux allows 65,530 mappings in all.
const MAPPINGS: usize = 30_000;

/// One file's bytes, for the readers of records.
#[derive(Debug)]
pub struct Input {
    store: Store,
    format: Format,
    warnings: Warnings,
}

impl Input {
    /// Opens a file with the default [`OpenOptions`]. It must not change while it is open.
    ///
    /// # Errors
    ///
    /// If the file cannot be read or is no trace.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        OpenOptions::new().open_input(path)
    }

    pub(super) fn load(path: &Path, options: &OpenOptions) -> Result<Self> {
        let mut warnings = Warnings::default();
        let mut store = Store::load(vec![path.to_owned()], options, &mut warnings)?;
        if let Some(preamble) = Preamble::parse(store.bytes(0)).ok().filter(|it| it.is_packed) {
            let mut plain = Scratch::new(options);
            unpack(store.bytes(0), &preamble, |bytes| plain.push(bytes))?;
            (store.locations[0], store.copies) =
                (Location::Copied(0..plain.len()), plain.finish()?);
        }
        let format = Source { index: 0, path, bytes: store.bytes(0) }.format(&warnings)?;
        Ok(Self { store, format, warnings })
    }

    /// Whether the file at `path` starts like the log of a single rank. It reads only that start.
    ///
    /// # Errors
    ///
    /// If the file cannot be opened.
    pub fn is_per_rank_log(path: impl AsRef<Path>) -> Result<bool> {
        Ok(starts_per_rank(&open(path.as_ref())?).unwrap_or(false))
    }

    /// The bytes, decompressed. Those of a packed log are the plain log's.
    pub fn bytes(&self) -> &[u8] {
        self.store.bytes(0)
    }

    /// The format, as told by the bytes.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Damage that decompression met.
    pub fn warnings(&self) -> &Warnings {
        &self.warnings
    }
}

pub(super) fn open(path: &Path) -> Result<File> {
    File::open(path).map_err(|error| {
        let message = format!("cannot read it: {error}; check its name and its permissions");
        Error::new(ErrorKind::Io(error.kind()), message).in_file(path)
    })
}

/// Whether a file starts like the log of a single rank. It fails if that start cannot be had.
pub(super) fn starts_per_rank(file: &File) -> Result<bool> {
    let mut head = Vec::new();
    let outcome = Content::of(file)?.reader.take(Format::HEAD as u64).read_to_end(&mut head);
    match (Format::sniff(&head), outcome) {
        // Loading it then fails, so that a sound log is not passed over.
        (None, Err(error)) if lacks_memory(&error) => Ok(true),
        (None, Err(error)) if head.is_empty() => Err(decompression_stopped(error).at(0)),
        (found, _) => Ok(matches!(found, Some((_, Layout::PerRank)))),
    }
}

/// Whether zstd could not have its window, which it tells only in words.
fn lacks_memory(error: &io::Error) -> bool {
    error.to_string().contains("not enough memory")
}

fn decompression_stopped(error: io::Error) -> Error {
    Error::new(ErrorKind::Corrupt, format!("decompression stopped: {error}"))
}

fn identify(bytes: &[u8]) -> Result<(Format, Layout)> {
    Format::sniff(bytes).ok_or_else(|| Error::new(ErrorKind::NotATrace, advice(bytes)))
}

/// What to do about a file that is no trace.
fn advice(bytes: &[u8]) -> &'static str {
    let is_tar = bytes.get(257..).is_some_and(|rest| rest.starts_with(b"ustar"));
    if bytes.is_empty() {
        "the file is empty; check that the run wrote its log, and that it was copied whole"
    } else if bytes.starts_with(b"@ mpiP") {
        "not a trace but mpiP's report, which has only sums; record the run with MPE or trace-record"
    } else if let Some(advice) = super::foreign::advice(bytes) {
        advice
    } else if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
        "not a trace but text in UTF-16; if it is JSON, Paraver's or mpiP's, save it as UTF-8"
    } else if is_alog(bytes) {
        "this is ALOG, the text format of early MPE, which is not read; run the program again with MPE's CLOG2 or trace-record"
    } else if is_tar || bytes.starts_with(b"PK\x03\x04") {
        "not a trace but an archive; unpack it, and give the files in it"
    } else {
        "not a trace; leave it out, and give the logs that the run wrote or their folder \
         (CLOG2, OTF2, Paraver, PyTorch's or other Chrome JSON, SLOG2, RLOG, DLOG, CLOG or mpiP's .trace; .pftrace and .csv are only written)"
    }
}

/// Whether the first line is a header record of ALOG: a negative type, then a process, a task, a
/// value, a cycle and a time.
fn is_alog(bytes: &[u8]) -> bool {
    let head = String::from_utf8_lossy(bytes.get(..128).unwrap_or(bytes));
    let words = head.lines().next().unwrap_or_default().split_whitespace();
    let numbers: Vec<i64> = words.map_while(|word| word.parse().ok()).collect();
    matches!(numbers[..], [-19..=-1, _, _, _, _, _, ..])
}

/// One file of a [`Store`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Source<'a> {
    pub index: usize,
    pub path: &'a Path,
    pub bytes: &'a [u8],
}

impl Source<'_> {
    /// If it has no bytes, the `warnings` of loading it may tell why.
    pub(super) fn format(&self, warnings: &Warnings) -> Result<Format> {
        if let Some(cause) = warnings.iter().find(|_| self.bytes.is_empty()) {
            let message =
                format!("nothing can be read: {}; copy or decompress it again", cause.example());
            return Err(Error::new(ErrorKind::Corrupt, message));
        }
        identify(self.bytes).map(|found| found.0).map_err(|error| error.in_file(self.path))
    }
}

/// The bytes of many files, none of which stays open.
#[derive(Debug)]
pub(crate) struct Store {
    paths: Vec<PathBuf>,
    locations: Vec<Location>,
    copies: Buffer,
}

#[derive(Debug)]
enum Location {
    #[cfg(feature = "mmap")]
    Mapped(memmap2::Mmap),
    /// The caller's own bytes.
    Held(Vec<u8>),
    Copied(Range<usize>),
}

impl Store {
    pub(super) fn load(
        paths: Vec<PathBuf>,
        options: &OpenOptions,
        warnings: &mut Warnings,
    ) -> Result<Self> {
        let mut copies = Scratch::new(options);
        let mapped = if options.never_maps { 0 } else { paths.len().min(MAPPINGS) };
        let mut maps =
            options.map(&paths[..mapped], |path| Location::map(path, options)).into_iter();
        let mut locations = Vec::new();
        for path in &paths {
            let map = maps.next().and_then(Result::transpose);
            let location =
                map.unwrap_or_else(|| Location::load(path, options, &mut copies, warnings));
            locations.push(location.map_err(|error| error.in_file(path))?);
        }
        Ok(Self { paths, locations, copies: copies.finish()? })
    }

    /// Takes files that are already in memory, each with its name.
    pub(super) fn hold(
        files: Vec<(PathBuf, Vec<u8>)>,
        options: &OpenOptions,
        warnings: &mut Warnings,
    ) -> Result<Self> {
        let mut copies = Scratch::new(options);
        let (mut paths, mut locations) = (Vec::new(), Vec::new());
        for (path, bytes) in files {
            let location = Location::hold(&path, bytes, &mut copies, warnings);
            locations.push(location.map_err(|error| error.in_file(&path))?);
            paths.push(path);
        }
        Ok(Self { paths, locations, copies: copies.finish()? })
    }

    pub(super) fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    pub fn bytes(&self, index: usize) -> &[u8] {
        match &self.locations[index] {
            #[cfg(feature = "mmap")]
            Location::Mapped(map) => map,
            Location::Held(bytes) => bytes,
            Location::Copied(range) => &self.copies[range.clone()],
        }
    }

    pub(super) fn sources(&self) -> impl Iterator<Item = Source<'_>> {
        self.paths.iter().enumerate().map(|(index, path)| Source {
            index,
            path,
            bytes: self.bytes(index),
        })
    }
}

impl Location {
    /// Maps a file that can be read in place.
    #[cfg_attr(not(feature = "mmap"), expect(unused_variables))]
    fn map(path: &Path, options: &OpenOptions) -> Result<Option<Self>> {
        // A pipe may be opened only once.
        #[cfg(feature = "mmap")]
        if path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0) {
            let file = open(path)?;
            if !Content::of(&file)?.compressed {
                let may_change = !options.is_at_rest && crate::log::may_be_rewritten(&file);
                let map = (!may_change).then(|| crate::map::read_only(&file)).transpose();
                return Ok(map.map_err(crate::map::failure)?.map(Self::Mapped));
            }
        }
        Ok(None)
    }

    #[cfg_attr(not(feature = "mmap"), expect(unused_variables))]
    fn load(
        path: &Path,
        options: &OpenOptions,
        copies: &mut Scratch,
        warnings: &mut Warnings,
    ) -> Result<Self> {
        let file = open(path)?;
        let metadata = file.metadata()?;
        #[cfg(feature = "mmap")]
        if metadata.is_file() && !options.is_at_rest && crate::log::may_be_rewritten(&file) {
            let start = copies.len();
            let log = super::snapshot::take(&file, options)?;
            log.chunks(1 << 18).try_for_each(|chunk| copies.push(chunk))?;
            return Ok(Self::Copied(start..copies.len()));
        }
        let content = Content::of(&file)?;
        // A pipe has no length to hold its content against.
        Self::copy(path, content, metadata.is_file().then_some(metadata.len()), copies, warnings)
    }

    fn hold(
        path: &Path,
        bytes: Vec<u8>,
        copies: &mut Scratch,
        warnings: &mut Warnings,
    ) -> Result<Self> {
        let content = Content::of(&bytes[..])?;
        if content.compressed {
            return Self::copy(path, content, Some(bytes.len() as u64), copies, warnings);
        }
        drop(content);
        Ok(Self::Held(bytes))
    }

    /// Appends a file's content to `copies`. `stored` is its length before any decompression.
    fn copy(
        path: &Path,
        Content { mut reader, compressed }: Content<'_>,
        stored: Option<u64>,
        copies: &mut Scratch,
        warnings: &mut Warnings,
    ) -> Result<Self> {
        let limit = (stored.filter(|_| compressed))
            .map(|stored| limits::DECOMPRESSED + stored * limits::EXPANSION);
        let start = copies.len();
        let mut chunk = Vec::new();
        loop {
            chunk.clear();
            let outcome = reader.by_ref().take(1 << 18).read_to_end(&mut chunk);
            if copies.len() == start && !chunk.is_empty() {
                identify(&chunk)?;
            }
            copies.push(&chunk)?;
            let length = copies.len() - start;
            if let Some(limit) = limit.filter(|&limit| length as u64 > limit) {
                let message = format!(
                    "it decompresses to more than the limit of {limit} bytes for its size; decompress it first"
                );
                return Err(Error::new(ErrorKind::Limit, message));
            }
            match outcome {
                Ok(0) => break,
                Ok(_) => {}
                Err(error) if lacks_memory(&error) => {
                    let message =
                        "there is too little memory to decompress it; decompress it first";
                    return Err(Error::new(ErrorKind::Io(io::ErrorKind::OutOfMemory), message));
                }
                Err(error) if compressed => {
                    warnings.note_damage(&decompression_stopped(error).at(length).in_file(path));
                    break;
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Self::Copied(start..copies.len()))
    }
}

/// A file's bytes from its start, decompressed.
struct Content<'a> {
    reader: Box<dyn Read + 'a>,
    compressed: bool,
}

impl<'a> Content<'a> {
    fn of(mut file: impl Read + 'a) -> Result<Self> {
        let mut magic = Vec::new();
        file.by_ref().take(4).read_to_end(&mut magic)?;
        let whole = io::Cursor::new(magic.clone()).chain(file);
        match magic[..] {
            // The second pattern is a skippable frame, with which `pzstd` starts.
            #[cfg(feature = "zstd")]
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
                let mut decoder = zstd::Decoder::new(whole)?;
                // By default it refuses what `zstd --long=28` and above write.
                decoder.window_log_max(if usize::BITS < 64 { 30 } else { 31 })?;
                Ok(Self { reader: Box::new(decoder), compressed: true })
            }
            #[cfg(feature = "gzip")]
            [0x1f, 0x8b, 8, _] => {
                let reader = Box::new(flate2::read::MultiGzDecoder::new(whole));
                Ok(Self { reader, compressed: true })
            }
            #[cfg(not(feature = "zstd"))]
            [0x28, 0xb5, 0x2f, 0xfd] => Err(cannot_decompress("zstd")),
            #[cfg(not(feature = "gzip"))]
            [0x1f, 0x8b, 8, _] => Err(cannot_decompress("gzip")),
            [0xfd, b'7', b'z', b'X'] => Err(cannot_decompress("xz")),
            [0x04, 0x22, 0x4d, 0x18] => Err(cannot_decompress("lz4")),
            [b'B', b'Z', b'h', b'1'..=b'9'] => Err(cannot_decompress("bzip2")),
            _ => Ok(Self { reader: Box::new(whole), compressed: false }),
        }
    }
}

fn cannot_decompress(method: &str) -> Error {
    Error::new(
        ErrorKind::Unsupported,
        format!("it is compressed with {method}; decompress it first"),
    )
}
