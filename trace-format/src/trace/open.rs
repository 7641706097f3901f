//! From paths to a [`Trace`].

use std::path::{Path, PathBuf};

use super::input::{open, starts_per_rank};
use super::{Contents, Format, Input, Source, Store, Trace};
use crate::{Error, ErrorKind, Result, Warnings};

/// How to open files.
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    pub(super) temp_dir: Option<PathBuf>,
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

    /// Opens one file for a reader of records.
    ///
    /// # Errors
    ///
    /// As for [`Input::open`].
    pub fn open_input(&self, path: impl AsRef<Path>) -> Result<Input> {
        Input::load(path.as_ref(), self)
    }

    /// Opens files, and folders of per-rank files, as one trace.
    ///
    /// # Errors
    ///
    /// As for [`Trace::open`].
    pub fn open(&self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Trace> {
        let (mut files, mut warnings) = (Vec::new(), Warnings::default());
        for path in paths {
            match path.as_ref() {
                folder if folder.is_dir() => files.extend(
                    per_rank_files(folder, &mut warnings).map_err(|error| error.in_file(folder))?,
                ),
                file => files.push(file.to_owned()),
            }
        }
        files.sort();

        let store = Store::load(files, self, &mut warnings)?;
        let (format, sources) = common_format(&store, &mut warnings)?;
        let (contents, streams) = format.open(&sources, self)?;
        let Contents { categories, mut communicators, roster, warnings: found } = contents;
        warnings.merge(found);
        let (ranks, world_size) = roster.finish(&mut warnings);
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
        Ok(Trace {
            format,
            store,
            streams,
            categories,
            communicators,
            ranks,
            positions,
            world_size,
            warnings,
        })
    }
}

fn per_rank_files(folder: &Path, warnings: &mut Warnings) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir()?.map(|entry| entry.map(|entry| entry.path()));
    let mut paths = entries.collect::<Result<Vec<_>, _>>()?;
    paths.sort();
    let (mut files, mut unreadable) = (Vec::new(), Vec::new());
    for path in paths.into_iter().filter(|path| path.is_file()) {
        match open(&path).and_then(|file| starts_per_rank(&file)) {
            Ok(is_log) => files.extend(is_log.then_some(path)),
            Err(error) => unreadable.push(error.in_file(&path)),
        }
    }
    if files.is_empty() {
        return Err(unreadable.into_iter().next().unwrap_or_else(|| Error::new(
            ErrorKind::NotATrace,
            "there is no per-rank log directly in this folder; name the folder that has them, or a merged file itself",
        )));
    }
    let what = "files in a folder that cannot be read, skipped";
    warnings.add(what, unreadable.len() as u64, true, || unreadable[0].to_string());
    Ok(files)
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
    warnings.add("files that are empty or nearly so, skipped", stubs.len() as u64, true, || {
        format!("{}, byte {}", stubs[0].path.display(), stubs[0].bytes.len())
    });
    Ok((format, sources))
}
