//! Opening IRLOG files as one trace.

use super::{Record, Records};
use crate::legacy::catalog::Catalog;
use crate::legacy::files::{by_rank, each_record, sound_records};
use crate::legacy::halves::{self, place};
use crate::rlog::{HalfArrow, describe, import_interval};
use crate::trace::{Importer, Layout, Source};
use crate::{Error, ErrorKind, Result, Size};

pub(crate) fn sniff(head: &[u8]) -> Option<Layout> {
    Records::new(head).ok().map(|_| Layout::PerRank)
}

pub(crate) fn import<'a>(sources: &[Source<'a>], importer: &mut Importer<'a>) -> Result<()> {
    let files = by_rank(sources, Records::new, |record| record.rank())?;
    check_one_layout(&files)?;
    let mut catalog = Catalog::default();
    for record in sound_records(&files) {
        if let Record::Description(description) = record {
            describe(description, &mut catalog, importer);
        }
    }
    each_record(files, importer, |record, importer| {
        halves::expect_rank(record.rank().unwrap_or(0), importer);
        match record {
            Record::Interval(interval) => import_interval(interval, &mut catalog, importer),
            Record::HalfArrow(HalfArrow { direction, rank, peer, tag, elements, time }) => {
                halves::expect_rank(peer, importer);
                let size = Size::from_elements(elements.into());
                let kind = halves::half(direction, peer, tag, size);
                importer.by_time(time, place(rank), kind)
            }
            _ => Ok(()),
        }
    })
}

/// The layout is the only sign of their run that the files carry.
fn check_one_layout(files: &[(Source<'_>, Records<'_>)]) -> Result<()> {
    let differ =
        |pair: &&[(_, Records<'_>)]| pair[0].1.has_old_layout() != pair[1].1.has_old_layout();
    files.windows(2).find(differ).map_or(Ok(()), |pair| {
        let (first, second) = (pair[0].0.path.display(), pair[1].0.path.display());
        let message =
            format!("{first} and {second} are from different runs; give the files of one run");
        Err(Error::new(ErrorKind::Mismatch, message))
    })
}
