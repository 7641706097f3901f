//! The overview: a whole run of any length and width, in a file that Perfetto opens at once.
//!
//! It has a fixed number of slices to spend, shared among its [`rows`]. That gives the width of the
//! shortest state that is drawn. On a rank's own row, shorter states are [folded](folding) into
//! summary slices, and the rows of groups of ranks have nothing but [summaries](summary).

mod bins;
mod folding;
mod pass;
mod rows;
mod summary;
mod sums;
mod thread;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use trace_format::Warnings;

use super::canvas::Canvas;
use super::encoder::Encoder;
use super::json::Json;
use super::pace::{Nanos, nanos};
use super::protobuf::Protobuf;
use crate::analysis::Report;
use crate::error::{Error, ErrorKind, Result};
use crate::export::output::{self, Output, Unseekable};
use crate::export::target::Format;
use crate::export::waits;
use crate::selection::{Choice, Selection};
use pass::Plan;
use rows::Rows;

/// The size that an overview stays under.
const MOST_BYTES: u64 = 24_000_000;
/// The summaries that fit that size, if each has a handful of names.
const SLICES: usize = 32_000;
/// Finer rows than this add nothing until one zooms in far, and then a cut serves better.
const MOST_BINS: usize = 4000;
/// The costliest waits, which are kept however short they are.
const WAITS: usize = 1000;
/// By how much the resolution falls if the overview turns out too large.
const COARSER: usize = 3;

/// What an overview holds: see [`Selection::export_overview`].
#[derive(Clone, Debug)]
pub struct Overview {
    description: String,
    warnings: Warnings,
}

impl Overview {
    /// A sentence, for people, on what it shows and what it sums up.
    pub fn describe(&self) -> &str {
        &self.description
    }

    /// What could not be paired or drawn.
    pub fn warnings(&self) -> &Warnings {
        &self.warnings
    }
}

/// Writes the overview to memory, since one that grows too large must be begun again.
pub fn write(
    selection: &Selection,
    choice: Option<&Choice>,
    format: Format,
    mut warnings: Warnings,
) -> Result<(Vec<u8>, Overview)> {
    let (trace, report) = (selection.trace(), waits::analyse(selection)?);
    let mut waiting = vec![0.0; trace.world_size() as usize];
    for wait in waits::all(selection, &report) {
        wait.map(|wait| waiting[wait.rank as usize] += wait.end - wait.start)?;
    }
    let rows = Rows::new(selection, &named_ranks(&report), |rank| waiting[rank as usize]);
    let (mut bins, mut kept_waits) = ((SLICES / rows.count()).min(MOST_BINS), WAITS);
    loop {
        let costly = least_of_costliest(selection, &report, &rows, kept_waits)?;
        let most_bytes = if bins > 1 { MOST_BYTES } else { u64::MAX };
        let plan =
            Plan { selection, report: &report, choice, rows: &rows, bins, costly, most_bytes };
        let mut bytes = Unseekable(Vec::new());
        let encoder = output::Encoder::new(&mut bytes, None)?;
        let drawn = Output::to(encoder, selection.context(), |out| match format {
            Format::Json => draw(&plan, &mut Json::new(trace, out)?),
            Format::Pftrace => draw(&plan, &mut Protobuf::new(trace, out)?),
            _ => Err(Error::new(ErrorKind::InvalidOption, "an overview is .pftrace or JSON")),
        })?;
        if let Some((description, found)) = drawn {
            warnings.merge(found);
            return Ok((bytes.0, Overview { description, warnings }));
        }
        (bins, kept_waits) = ((bins / COARSER).max(1), kept_waits / COARSER);
    }
}

fn draw(plan: &Plan<'_>, encoder: &mut dyn Encoder) -> Result<Option<(String, Warnings)>> {
    plan.draw(Canvas::new(plan.selection, encoder))
}

/// The ranks that the diagnoses name, those of the costliest first.
fn named_ranks(report: &Report) -> Vec<u32> {
    report.diagnoses().iter().flat_map(|diagnosis| &diagnosis.ranks).copied().collect()
}

/// The length above which no more than `count` waits of the drawn ranks are.
fn least_of_costliest(
    selection: &Selection,
    report: &Report,
    rows: &Rows<'_>,
    count: usize,
) -> Result<Nanos> {
    let mut longest = BinaryHeap::new();
    for wait in waits::all(selection, report) {
        let wait = wait?;
        if rows.group_of(wait.rank, wait.thread).is_none() {
            longest.push(Reverse(nanos(wait.start, wait.end)));
        }
        if longest.len() > count + 1 {
            longest.pop();
        }
    }
    Ok(longest.peek().filter(|_| longest.len() > count).map_or(0, |least| least.0))
}
