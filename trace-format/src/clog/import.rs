//! Opening legacy CLOG files as one trace.

use super::{Body, Record, Records};
use crate::cargo::Value;
use crate::legacy::catalog::{self, Catalog, Look, Subject};
use crate::legacy::files::{by_rank, each_record, sound_records};
use crate::legacy::halves::{self, place};
use crate::trace::{Importer, Layout, Source};
use crate::{Collective, EventKind, Place, Result, Size};

pub(crate) fn sniff(head: &[u8]) -> Option<Layout> {
    Records::new(head).ok().map(|_| Layout::Merged)
}

pub(crate) fn import<'a>(sources: &[Source<'a>], importer: &mut Importer<'a>) -> Result<()> {
    let files = by_rank(sources, Records::new, |record| Some(record.rank))?;
    let mut catalog = Catalog::default();
    for record in sound_records(&files) {
        let (events, look) = match record.body {
            Body::StateDef { state, start, end, color, name } => {
                ([start, end], Look { id: Some(state), name, color })
            }
            Body::EventDef { event, name } => ([event; 2], Look { name, ..Look::default() }),
            _ => continue,
        };
        catalog.describe(Subject::Events(events), look, importer);
    }

    let mut cargo = Vec::new();
    each_record(files, importer, |Record { time, rank, body }, importer| {
        let place = place(rank);
        let kind = match body {
            Body::EndLog | Body::EndBlock => return Ok(()),
            Body::Raw { event: event @ (Body::SEND | Body::RECEIVE), data, text, .. } => {
                let (tag, size) = tag_and_size(text).unwrap_or_else(|| {
                    let what = "messages without a tag and a size, given tag 0";
                    importer
                        .warnings
                        .warn("missing_tags", what, || format!("{place} at {time:.6} s"));
                    (0, Size::UNKNOWN)
                });
                half(place, event, data, tag, size, importer)
            }
            Body::Raw { event, data, text, .. } if event != Body::CONSTANT => {
                let mut kind = catalog.event(event, importer);
                // On an MPI call, the number only counts the starts and ends.
                if let EventKind::Enter(mark) | EventKind::Leave(mark) | EventKind::Instant(mark) =
                    &mut kind
                    && (data != 0 || !text.is_empty())
                    && !importer.category_mut(mark.category).is_mpi()
                {
                    cargo.clear();
                    Value::I32(data).pack(&mut cargo)?;
                    Value::Text(text).pack(&mut cargo)?;
                    catalog::attach_cargo(mark, "data=%d, text=%s", &cargo, importer);
                }
                kind
            }
            Body::Message { event, tag, peer, bytes, .. } => {
                half(place, event, peer, tag, Size::from_bytes(bytes.into()), importer)
            }
            Body::Collective { root, bytes, .. } => {
                EventKind::Collective(Collective::new(root, bytes.into()))
            }
            _ => EventKind::Alive,
        };
        importer.in_order(time, place, kind)
    })
}

fn half(
    place: Place,
    event: i32,
    peer: i32,
    tag: i32,
    size: Size,
    importer: &mut Importer<'_>,
) -> EventKind<'static> {
    match halves::direction(event, place, importer) {
        Some(direction) => halves::half(direction, peer, tag, size),
        None => EventKind::Alive,
    }
}

fn tag_and_size(text: &[u8]) -> Option<(i32, Size)> {
    let (tag, bytes) = str::from_utf8(text).ok()?.trim().split_once(' ')?;
    Some((tag.parse().ok()?, Size::from_bytes(bytes.trim().parse::<i32>().ok()?.into())))
}
