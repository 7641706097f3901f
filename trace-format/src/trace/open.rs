//! From paths, or bytes in memory, to a [`Trace`].

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::folder::Listing;
use super::{Contents, Format, Input, Source, Store, Trace, unlogged};
use crate::{Error, ErrorKind, Result, Warnings, clog2, otf2};

/// How to open files.
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    pub(super) temp_dir: Option<PathBuf>,
    pub(super) never_maps: bool,
    threads: Option<usize>,
    pub(crate) part: Option<Arc<Part>>,
}

/// See [`OpenOptions::part_of`].
#[derive(Debug)]
pub(crate) struct Part {
    pub shared: clog2::Shared,
    expected: Vec<u32>,
}

impl OpenOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the folder for unnamed scratch files, which by default is the system's temporary one.
    ///
    /// They hold what cannot be read in place, once it passes 8 MiB: decompressed input, the index
    /// of a merged CLOG2 file, and the sorted events of the other formats.
    pub fn temp_dir(&mut self, folder: impl Into<PathBuf>) -> &mut Self {
        self.temp_dir = Some(folder.into());
        self
    }

    /// Sets whether files are mapped into memory, as they are by default.
    ///
    /// Some cluster file systems refuse mappings, with an error of the kind
    /// [`ErrorKind::CannotMap`]. With `false`, the files and what would go to scratch files are held
    /// in memory, which then grows with the trace. The files may change once they are open.
    pub fn mmap(&mut self, mmap: bool) -> &mut Self {
        self.never_maps = !mmap;
        self
    }

    /// Sets the most threads that read at once, counting the caller's. With 1, or 0, no thread is
    /// started. The default is the number of cores. The trace is the same in any case.
    pub fn threads(&mut self, threads: usize) -> &mut Self {
        self.threads = Some(threads.max(1));
        self
    }

    /// Has CLOG2 files read with the definitions of their whole run, which must have passed their
    /// check. Only the `expected` ranks count as missing if they have no file.
    #[doc(hidden)]
    pub fn part_of(&mut self, shared: clog2::Shared, expected: Vec<u32>) -> &mut Self {
        self.part = Some(Arc::new(Part { shared, expected }));
        self
    }

    /// How many threads may read at once, which is at least 1.
    pub(crate) fn thread_count(&self) -> usize {
        self.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, NonZero::get))
    }

    /// Opens one file for a reader of records.
    ///
    /// # Errors
    ///
    /// As for [`Input::open`].
    pub fn open_input(&self, path: impl AsRef<Path>) -> Result<Input> {
        Input::load(path.as_ref(), self)
    }

    /// Opens files, folders of per-rank files, or an OTF2 archive as one trace.
    ///
    /// # Errors
    ///
    /// As for [`Trace::open`].
    pub fn open(&self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Trace> {
        let (mut files, mut warnings) = (Vec::new(), Warnings::default());
        let mut archive = ArchiveFiles::default();
        for path in paths {
            match path.as_ref() {
                folder if folder.is_dir() => {
                    let listing = Listing::of(folder).map_err(|error| error.in_file(folder))?;
                    if listing.has_logs() || !archive.add(folder)? {
                        let logs = listing.into_logs(&mut warnings);
                        files.extend(logs.map_err(|error| error.in_file(folder))?);
                    }
                }
                file if archive.add(file)? => {}
                file => files.push(file.to_owned()),
            }
        }
        files.sort();
        files.extend(archive.in_order);

        let store = Store::load(files, self, &mut warnings)?;
        self.import(store, warnings)
    }

    /// Opens files that are already in memory as one trace. They may be compressed.
    ///
    /// Each comes with a name, which stands for its path in errors and warnings.
    ///
    /// ```
    /// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/mpe/user/mpe.clog2");
    /// let bytes = std::fs::read(path)?;
    /// let trace = trace_format::OpenOptions::new().open_bytes([("upload.clog2", bytes)])?;
    /// assert_eq!(trace.ranks().len(), 3);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`Trace::open`].
    pub fn open_bytes(
        &self,
        files: impl IntoIterator<Item = (impl Into<PathBuf>, impl Into<Vec<u8>>)>,
    ) -> Result<Trace> {
        let mut files: Vec<_> =
            files.into_iter().map(|(name, bytes)| (name.into(), bytes.into())).collect();
        files.sort();
        let mut warnings = Warnings::default();
        let store = Store::hold(files, self, &mut warnings)?;
        self.import(store, warnings)
    }

    fn import(&self, store: Store, mut warnings: Warnings) -> Result<Trace> {
        let (format, sources) = common_format(&store, &mut warnings)?;
        let (contents, streams) = format.open(&sources, self)?;
        let Contents {
            categories,
            mut communicators,
            sites,
            counters,
            knowledge,
            roster,
            warnings: found,
        } = contents;
        warnings.merge(found);
        let expected = self.part.as_ref().map(|part| &part.expected[..]);
        let (ranks, world_size) = roster.finish(expected, &mut warnings);
        let Some(last) = ranks.last() else {
            let cause =
                warnings.iter().next().map_or(String::new(), |warning| format!("; {warning}"));
            return Err(Error::new(
                ErrorKind::Corrupt,
                format!("there is no record to read{cause}"),
            )
            .in_file(sources[0].path));
        };

        let mut positions = vec![None; last.number() as usize + 1];
        for (position, rank) in ranks.iter().enumerate() {
            positions[rank.number() as usize] = Some(position as u32);
            communicators[0].admit(rank.number(), rank.number());
        }
        communicators[0].seal();
        let mut trace = Trace {
            format,
            store,
            streams,
            categories,
            communicators,
            sites,
            counters,
            knowledge,
            ranks,
            positions,
            world_size,
            amendments: Default::default(),
            warnings,
        };
        match &self.part {
            Some(part) => trace.amendments = part.shared.amendments(),
            None => unlogged::amend(&mut trace),
        }
        Ok(trace)
    }
}

/// The files of an OTF2 archive, each once, though several of the paths given may lead to it.
#[derive(Default)]
struct ArchiveFiles {
    in_order: Vec<PathBuf>,
    known: foldhash::HashSet<PathBuf>,
}

impl ArchiveFiles {
    /// Returns whether `path` belongs to an archive.
    fn add(&mut self, path: &Path) -> Result<bool> {
        if self.known.contains(path) {
            return Ok(true);
        }
        let Some(files) = otf2::archive_files(path)? else { return Ok(false) };
        self.in_order.extend(files.into_iter().filter(|file| self.known.insert(file.clone())));
        Ok(true)
    }
}

/// The format that all files share, and the files that are long enough to show it.
fn common_format<'a>(
    store: &'a Store,
    warnings: &mut Warnings,
) -> Result<(Format, Vec<Source<'a>>)> {
    let is_trace = |source: &Source<'_>| Format::sniff(source.bytes).is_some();
    let first = (store.sources().find(is_trace))
        .or_else(|| store.sources().min_by_key(|source| source.bytes.is_empty()))
        .ok_or_else(|| Error::new(ErrorKind::NotATrace, "no file was given"))?;
    let format = first.format(warnings)?;
    if format == Format::Otf2 {
        return Ok((format, store.sources().collect()));
    }
    let (stubs, sources): (Vec<_>, Vec<_>) = store
        .sources()
        .partition(|source| !is_trace(source) && first.bytes.starts_with(source.bytes));
    for source in &sources {
        let other = source.format(warnings)?;
        if other != format {
            let (first, second) = (first.path.display(), source.path.display());
            let message =
                format!("{first} is {format} but {second} is {other}; give files of one format");
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
    }
    warnings.add(
        "empty_files",
        "files that are empty or nearly so, skipped",
        stubs.len() as u64,
        true,
        || format!("{}, byte {}", stubs[0].path.display(), stubs[0].bytes.len()),
    );
    Ok((format, sources))
}
