//! An OTF2 archive, for Vampir, Scalasca, ViTE and pipit.
//!
//! Those readers expect a run that went well. They hang or crash on a message with one end, on a
//! collective call that a member never finished, and on states that overlap or never end. So a first
//! pass makes a [`Plan`] of what has to be left out or added, and a second writes the events.
//! [Notes](trace_format::otf2::note) let our own reader undo those changes.

mod collectives;
mod communicators;
mod definitions;
mod events;
mod file;
mod frame;
mod locations;
mod messages;
mod placement;
mod plan;
mod samples;
mod states;

use std::fs;
use std::path::Path;

use trace_format::Warnings;

use super::Job;
use crate::error::Result;
use crate::selection::Selection;
use events::Archiver;
use messages::LONE_HALVES;
pub use placement::PendingArchive;
use plan::Plan;

/// How the anchor's creator starts, by which an archive of ours is told from a tracer's.
const CREATOR: &str = "trace-convert";

/// Writes the files of an archive, none of which exists yet.
pub fn write(&Job { selection, options, .. }: &Job<'_>, anchor: &Path) -> Result<Warnings> {
    let (plan, mut warnings) = Plan::make(selection, options.filter.drops_short_states())?;
    fs::create_dir(anchor.with_extension(""))?;
    let mut archiver = Archiver::new(selection, plan, anchor)?;
    selection.events(|event| archiver.push(event))?;
    let lone_halves = std::mem::take(&mut archiver.lone_halves);
    warnings.merge(archiver.finish()?);
    let may_be_cut_off = selection.is_cut() && !lone_halves.is_empty();
    warnings.merge(if may_be_cut_off { lone_in_whole_run(selection)? } else { lone_halves });
    Ok(warnings)
}

/// The warning about those kept halves that lack a partner without any cut.
fn lone_in_whole_run(selection: &Selection) -> Result<Warnings> {
    let codes =
        ["unmatched_sends", "unmatched_receives", "wildcard_receives", "messages_of_absent_ranks"];
    let (found, mut warnings) = (selection.items(|_| Ok(()))?, Warnings::default());
    for lone in found.iter().filter(|warning| codes.contains(&warning.code())) {
        warnings.warn_many(LONE_HALVES.0, LONE_HALVES.1, lone.count(), || lone.example().into());
    }
    Ok(warnings)
}
