//! Opening DLOG files as one trace.

use super::{Body, Record, Records};
use crate::legacy::catalog::{self, Catalog, Look, Subject};
use crate::legacy::files::{by_rank, each_record, sound_records};
use crate::legacy::halves::{self, place};
use crate::trace::{Importer, Layout, Source};
use crate::{EventKind, Mark, Result, Size};

/// A file is taken as one rank's if its start shows no other.
pub(crate) fn sniff(head: &[u8]) -> Option<Layout> {
    let mut ranks = Records::new(head).ok()?.flatten().map(|record| record.rank);
    let first = ranks.next()?;
    Some(if ranks.all(|rank| rank == first) { Layout::PerRank } else { Layout::Merged })
}

pub(crate) fn import<'a>(sources: &[Source<'a>], importer: &mut Importer<'a>) -> Result<()> {
    let files = by_rank(sources, Records::new, |record| Some(record.rank))?;
    let mut catalog = Catalog::default();
    for record in sound_records(&files) {
        let (subject, state, name, color) = match record.body {
            Body::PairDef { state, start, end, color, name } => {
                (Subject::Events([start, end]), state, name, color)
            }
            Body::IntervalDef { state, color, name } if !catalog.knows(Subject::State(state)) => {
                (Subject::State(state), state, name, color)
            }
            _ => continue,
        };
        catalog.describe(subject, Look { id: Some(state), name, color }, importer);
    }
    each_record(files, importer, |record, importer| import_record(record, &mut catalog, importer))
}

fn import_record(
    Record { time, rank, body }: Record<'_>,
    catalog: &mut Catalog<'_>,
    importer: &mut Importer<'_>,
) -> Result<()> {
    let place = place(rank);
    match body {
        Body::Interval { state, start, end } => {
            let category = catalog.state(state, importer);
            importer.state([start, end], place, Mark::new(category, &[]))
        }
        Body::Point { event, data } => {
            let cargo = data.to_be_bytes();
            let mut kind = catalog.event(event, importer);
            // On the start or end of a state, the number only counts those.
            if let (EventKind::Instant(mark), true) = (&mut kind, data != 0) {
                catalog::attach_cargo(mark, "data=%d", &cargo, importer);
            }
            importer.in_order(time, place, kind)
        }
        Body::HalfArrow { event, peer, tag, elements } => {
            let Some(direction) = halves::direction(event, place, importer) else { return Ok(()) };
            halves::expect_rank(peer, importer);
            let size = Size::from_elements(elements.into());
            let kind = halves::half(direction, peer, tag, size);
            importer.in_order(time, place, kind)
        }
        Body::Comm { .. } => {
            halves::expect_rank(rank, importer);
            Ok(())
        }
        Body::EndLog | Body::IntervalDef { .. } | Body::PairDef { .. } => Ok(()),
    }
}
