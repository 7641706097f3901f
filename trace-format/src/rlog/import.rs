//! Opening RLOG files as one trace.

use super::{Arrow, Description, Interval, Record, Records};
use crate::legacy::catalog::{Catalog, Look, Subject};
use crate::legacy::files::{by_rank, each_record};
use crate::legacy::halves::{self, place};
use crate::trace::{Importer, Layout, Source};
use crate::{Direction, EventKind, Half, Mark, Result, Size};

pub(crate) fn sniff(head: &[u8]) -> Option<Layout> {
    Records::new(head).ok().map(|_| Layout::Merged)
}

pub(crate) fn import<'a>(sources: &[Source<'a>], importer: &mut Importer<'a>) -> Result<()> {
    let files = by_rank(sources, Records::new, |record| match record {
        Record::Header { lowest_rank, .. } => Some(lowest_rank),
        _ => None,
    })?;
    let mut catalog = Catalog::default();
    for (_, records) in &files {
        let descriptions = records.clone().filter_map(|record| match record {
            Ok(Record::Description(description)) => Some(description),
            _ => None,
        });
        // Going backward numbers them as the per-rank files did; going forward lets the last win.
        let descriptions: Vec<_> = descriptions.collect();
        for &description in descriptions.iter().rev().chain(&descriptions) {
            describe(description, &mut catalog, importer);
        }
    }
    for file @ (Source { path, .. }, _) in files {
        each_record([file], importer, |record, importer| match record {
            Record::Interval(interval) => import_interval(interval, &mut catalog, importer),
            Record::Arrow(arrow) => import_arrow(arrow, importer),
            Record::Unknown { section, offset } => {
                let example = || format!("{}, byte {offset}: type {section}", path.display());
                importer.warnings.add(
                    "unknown_sections",
                    "sections of an unknown type, skipped",
                    1,
                    true,
                    example,
                );
                Ok(())
            }
            Record::Header { .. } | Record::Description(_) | Record::Levels(_) => Ok(()),
        })?;
    }
    Ok(())
}

pub(crate) fn describe<'a>(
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
pub(crate) fn import_interval(
    Interval { rank, state, start, end, .. }: Interval,
    catalog: &mut Catalog<'_>,
    importer: &mut Importer<'_>,
) -> Result<()> {
    let category = catalog.state(state, importer);
    importer.state([start, end], place(rank), Mark::new(category, &[]))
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
