//! Opening IRLOG or RLOG files as one trace.

use super::catalog::{Catalog, Look, Subject};
use super::files::{by_rank, each_record};
use super::halves::{self, place};
use super::{Arrow, Description, HalfArrow, Interval, IrlogReader, IrlogRecord, Reader, Record};
use crate::trace::{Importer, Layout, Source};
use crate::{Direction, Error, ErrorKind, EventKind, Half, Result, Size};

pub(crate) fn sniff_irlog(head: &[u8]) -> Option<Layout> {
    IrlogReader::new(head).ok().map(|_| Layout::PerRank)
}

pub(crate) fn sniff_rlog(head: &[u8]) -> Option<Layout> {
    Reader::new(head).ok().map(|_| Layout::Merged)
}

pub(crate) fn import_irlog<'a>(sources: &[Source<'a>], importer: &mut Importer<'a>) -> Result<()> {
    let files = by_rank(sources, IrlogReader::new, |record| record.rank())?;
    check_one_layout(&files)?;
    let mut catalog = Catalog::default();
    for record in files.iter().flat_map(|(_, reader)| reader.clone().flatten()) {
        if let IrlogRecord::Description(description) = record {
            describe(description, &mut catalog, importer);
        }
    }
    each_record(files, importer, |record, importer| {
        halves::expect_rank(record.rank().unwrap_or(0), importer);
        match record {
            IrlogRecord::Interval(interval) => import_interval(interval, &mut catalog, importer),
            IrlogRecord::HalfArrow(HalfArrow { direction, rank, peer, tag, elements, time }) => {
                halves::expect_rank(peer, importer);
                let size = Size::from_elements(elements.into());
                let kind = halves::half(place(rank), direction, peer, tag, size, importer);
                importer.by_time(time, place(rank), kind)
            }
            _ => Ok(()),
        }
    })
}

pub(crate) fn import_rlog<'a>(sources: &[Source<'a>], importer: &mut Importer<'a>) -> Result<()> {
    let files = by_rank(sources, Reader::new, |record| match record {
        Record::Header { lowest_rank, .. } => Some(lowest_rank),
        _ => None,
    })?;
    let mut catalog = Catalog::default();
    for (_, reader) in &files {
        let descriptions = reader.clone().filter_map(|record| match record {
            Ok(Record::Description(description)) => Some(description),
            _ => None,
        });
        // Going backward numbers them as the per-rank files did; going forward lets the last win.
        let descriptions: Vec<_> = descriptions.collect();
        for &description in descriptions.iter().rev().chain(&descriptions) {
            describe(description, &mut catalog, importer);
        }
    }
    each_record(files, importer, |record, importer| match record {
        Record::Interval(interval) => import_interval(interval, &mut catalog, importer),
        Record::Arrow(arrow) => import_arrow(arrow, importer),
        Record::Unknown(section) => {
            importer
                .warnings
                .add("sections of an unknown type, skipped", 1, true, || format!("type {section}"));
            Ok(())
        }
        _ => Ok(()),
    })
}

/// The layout is the only sign of their run that the files carry.
fn check_one_layout(files: &[(Source<'_>, IrlogReader<'_>)]) -> Result<()> {
    let differ =
        |pair: &&[(_, IrlogReader<'_>)]| pair[0].1.has_old_layout() != pair[1].1.has_old_layout();
    files.windows(2).find(differ).map_or(Ok(()), |pair| {
        let (first, second) = (pair[0].0.path.display(), pair[1].0.path.display());
        let message =
            format!("{first} and {second} are from different runs; give the files of one run");
        Err(Error::new(ErrorKind::Mismatch, message))
    })
}

fn describe<'a>(
    description: Description<'a>,
    catalog: &mut Catalog<'a>,
    importer: &mut Importer<'_>,
) {
    let Description { state, color, name } = description;
    if !description.is_arrow() {
        catalog.describe(Subject::State(state), Look { id: Some(state), name, color }, importer);
    }
}

/// The level is not used: real files get it wrong, and the times tell the nesting.
fn import_interval(
    Interval { rank, state, start, end, .. }: Interval,
    catalog: &mut Catalog<'_>,
    importer: &mut Importer<'_>,
) -> Result<()> {
    let category = catalog.state(state, importer);
    importer.state([start, end], place(rank), category, &[])
}

fn import_arrow(arrow: Arrow, importer: &mut Importer<'_>) -> Result<()> {
    let Arrow { from, to, tag, elements, sent, received } = arrow;
    let size = Size::from_elements(elements.into());
    if from == -1 {
        let half = Half::world(Direction::Receive, halves::ANY_SOURCE, tag, size);
        importer.by_time(received, place(to), EventKind::Message(half))
    } else {
        importer.message((sent, place(from)), (received, place(to)), tag, size)
    }
}
