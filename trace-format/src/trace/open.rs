//! From paths to a [`Trace`].

use std::path::{Path, PathBuf};

use super::input::identify;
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
        let mut files = Vec::new();
        for path in paths {
            match path.as_ref() {
                folder if folder.is_dir() => {
                    files.extend(per_rank_files(folder).map_err(|error| error.in_file(folder))?)
                }
                file => files.push(file.to_owned()),
            }
        }
        files.sort();

        let mut warnings = Warnings::default();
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

fn per_rank_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        if path.is_file() && Input::is_per_rank_log(&path)? {
            files.push(path);
        }
    }
    if files.is_empty() {
        return Err(Error::new(
            ErrorKind::NotATrace,
            "there is no per-rank log directly in this folder; name the folder that has them, or a merged file itself",
        ));
    }
    Ok(files)
}

/// The format that all files share, and the files that are not empty.
fn common_format<'a>(
    store: &'a Store,
    warnings: &mut Warnings,
) -> Result<(Format, Vec<Source<'a>>)> {
    let format_of = |source: &Source<'_>| {
        identify(source.bytes).map(|found| found.0).map_err(|error| error.in_file(source.path))
    };
    let (empty, sources): (Vec<_>, Vec<_>) =
        store.sources().partition(|source| source.bytes.is_empty());
    let first = sources
        .first()
        .or(empty.first())
        .ok_or_else(|| Error::new(ErrorKind::NotATrace, "no file was given"))?;
    let format = format_of(first)?;
    for source in &sources {
        let other = format_of(source)?;
        if other != format {
            let (first, second) = (first.path.display(), source.path.display());
            let message =
                format!("{first} is {format} but {second} is {other}; give files of one format");
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
    }
    warnings.add("empty files, skipped", empty.len() as u64, true, || {
        format!("{}, byte 0", empty[0].path.display())
    });
    Ok((format, sources))
}
