//! From paths, or bytes in memory, to a [`Trace`].

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use rayon::{ThreadBuilder, ThreadPool, ThreadPoolBuilder};

use super::folder::Listing;
use super::{Contents, Format, Input, Source, Store, Trace};
use crate::{Error, ErrorKind, Result, Time, Warnings, clog2};

/// The bytes of a thread's stack. All of them count against `ulimit -d`, used or not.
const STACK: usize = 512 << 10;

/// How to open files.
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    pub(super) temp_dir: Option<PathBuf>,
    pub(super) never_maps: bool,
    threads: Option<usize>,
    pub(crate) excerpt: Excerpt,
    pub(super) is_at_rest: bool,
    pub(crate) part: Option<Arc<Part>>,
}

/// How much of a packed log is read. What is skipped shows as [dropped](crate::EventKind::Dropped),
/// and a little more than is asked for is read, as are the start and the end. Other files are read whole.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Excerpt {
    /// All of it.
    #[default]
    Whole,
    /// What lies between two times on its own clock.
    Between(Time, Time),
    /// About this many of its last bytes.
    Latest(u64),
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

    /// Sets the most threads that read at once. With 1, or 0, no thread is
    /// started. The default is the number of cores. The trace is the same in any case.
    pub fn threads(&mut self, threads: usize) -> &mut Self {
        self.threads = Some(threads.max(1));
        self
    }

    /// Sets how much of each packed log is read.
    pub fn excerpt(&mut self, excerpt: Excerpt) -> &mut Self {
        self.excerpt = excerpt;
        self
    }

    /// Promises that no log is being written to. A log that may be is otherwise copied to scratch
    /// space first, since its rank writes over parts of it.
    pub fn at_rest(&mut self) -> &mut Self {
        self.is_at_rest = true;
        self
    }

    /// Has CLOG2 files read with the definitions of their whole run, which must have passed their
    /// check. Only the `expected` ranks count as missing if they have no file.
    pub fn part_of(&mut self, shared: clog2::Shared, expected: Vec<u32>) -> &mut Self {
        self.part = Some(Arc::new(Part { shared, expected }));
        self
    }

    /// The results of `work` on each of `jobs`, in their order. If the threads that are allowed
    /// cannot be started, the caller's does it all.
    pub(crate) fn map<J: Sync, R: Send>(
        &self,
        jobs: &[J],
        work: impl Fn(&J) -> R + Sync,
    ) -> Vec<R> {
        let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
        let threads = self.threads.unwrap_or_else(cores).min(jobs.len());
        let pool = ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK);
        let share_out = |pool: &ThreadPool| pool.install(|| jobs.par_iter().map(&work).collect());
        let shared = (threads > 1).then(|| pool.build_scoped(ThreadBuilder::run, share_out));
        shared.and_then(Result::ok).unwrap_or_else(|| jobs.iter().map(work).collect())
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
        #[cfg(feature = "paraver")]
        files.extend(crate::paraver::companions(&files));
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
            stacks,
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
            stacks,
            counters,
            knowledge,
            ranks,
            positions,
            world_size,
            warnings,
            realigned: foldhash::HashSet::default(),
        };
        clog2::amend(&mut trace, self.part.as_ref().map(|part| &part.shared));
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
        #[cfg(feature = "otf2")]
        let files = crate::otf2::archive_files(path)?;
        #[cfg(not(feature = "otf2"))]
        let files = None::<Vec<PathBuf>>;
        let Some(files) = files else { return Ok(false) };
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
