//! Going through a set of files whose readers yield records and damage.

use crate::trace::{Importer, Source};
use crate::{ErrorKind, Result, Time, limits};

/// Each file with its records, by the first rank in it, so that file names decide nothing.
pub(crate) fn by_rank<'a, R: Iterator<Item = Result<T>> + Clone, T>(
    sources: &[Source<'a>],
    open: impl Fn(&'a [u8]) -> Result<R>,
    rank_of: impl Fn(T) -> Option<i32>,
) -> Result<Vec<(Source<'a>, R)>> {
    let mut files = Vec::new();
    for &source in sources {
        files.push((source, open(source.bytes).map_err(|error| error.in_file(source.path))?));
    }
    files.sort_by_cached_key(|(_, records)| records.clone().flatten().find_map(&rank_of));
    Ok(files)
}

/// The records of all files, for a pass before [`each_record`], which reports the damage.
pub(crate) fn sound_records<R: Iterator<Item = Result<T>> + Clone, T>(
    files: &[(Source<'_>, R)],
) -> impl Iterator<Item = T> {
    files.iter().flat_map(|(_, records)| records.clone().flatten())
}

/// Gives `import` every record of every file, and reports the damage between them.
pub(crate) fn each_record<'a, R: Iterator<Item = Result<T>>, T>(
    files: impl IntoIterator<Item = (Source<'a>, R)>,
    importer: &mut Importer<'a>,
    mut import: impl FnMut(T, &mut Importer<'a>) -> Result<()>,
) -> Result<()> {
    for (source, records) in files {
        importer.begin(source);
        for record in records {
            match record {
                Ok(record) => import(record, importer)?,
                Err(error) => importer.damage(error),
            }
        }
    }
    Ok(())
}

/// The test for a format that has no fixed start: a first record whose time and rank are possible,
/// followed by another or by the end of the file.
pub(crate) fn starts_like_a_log<T>(
    mut records: impl Iterator<Item = Result<T>>,
    header: impl FnOnce(T) -> (Time, i32),
) -> bool {
    let Some((time, rank)) = records.next().and_then(Result::ok).map(header) else { return false };
    time.is_plausible()
        && (rank as u32) < limits::RANKS
        && !matches!(records.next(), Some(Err(error)) if error.kind() != ErrorKind::Cut)
}
