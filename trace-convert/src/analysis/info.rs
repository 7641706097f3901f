//! What is in a trace, what is wrong with it, and what its clocks need.

use serde::Serialize;
use trace_format::timeline::{Item, State};
use trace_format::{Direction, Ending, Time, Trace};

use super::check::Misuse;
use super::hang::Hang;
use super::traffic::sent_bytes;
use crate::clock;
use crate::error::Result;
use crate::selection::Selection;

/// What [`Selection::info`] finds. [`render::info`](crate::render::info) writes it.
#[derive(Serialize)]
pub struct Info {
    pub(crate) format: String,
    pub(crate) files: usize,
    pub(crate) ranks: usize,
    pub(crate) world_size: u32,
    pub(crate) duration_s: f64,
    #[serde(flatten)]
    pub(crate) counts: Counts,
    pub(crate) warnings: Vec<String>,
    pub(crate) warning_codes: Vec<&'static str>,
    pub(crate) hang: Option<Hang>,
    pub(crate) errors: Vec<Misuse>,
    pub(crate) clock: clock::Summary,
    #[serde(skip)]
    pub(crate) clock_description: String,
    pub(crate) rank_details: Vec<RankDetails>,
    #[serde(skip)]
    pub(crate) is_from_mpe: bool,
}

#[derive(Default, Serialize)]
pub(crate) struct Counts {
    pub(crate) states: u64,
    pub(crate) unfinished_states: u64,
    pub(crate) events: u64,
    pub(crate) messages: u64,
    /// Of the messages whose size is known in bytes.
    pub(crate) message_bytes: Option<u64>,
    pub(crate) unmatched_sends: u64,
    pub(crate) unmatched_receives: u64,
}

#[derive(Serialize)]
pub(crate) struct RankDetails {
    pub(crate) rank: u32,
    pub(crate) host: Option<String>,
    /// Whether its log has a proper end.
    pub(crate) complete: bool,
    #[serde(skip)]
    pub(crate) ending: Ending,
    pub(crate) last_call: Option<String>,
    pub(crate) last_call_finished: Option<bool>,
}

/// Orders a rank's states so that the greatest is the call that it was last seen in: an MPI call
/// before any other state, then one that never ended, then the latest.
fn lateness(trace: &Trace, state: &State<'_>) -> (bool, bool, Time) {
    (trace.category(state.category).is_mpi() && state.call.is_none(), !state.finished, state.start)
}

impl Selection {
    /// Counts what the selection holds, and finds the call that each rank was last seen in.
    ///
    /// # Errors
    ///
    /// As for [`Self::items`].
    pub fn info(&self) -> Result<Info> {
        Info::gather(self)
    }
}

impl Info {
    fn gather(selection: &Selection) -> Result<Self> {
        let trace = selection.trace();
        let mut counts = Counts::default();
        let mut last_calls: Vec<Option<State<'_>>> = vec![None; trace.ranks().len()];
        let mut warnings = selection.warnings();
        warnings.merge(selection.items_here(|item| {
            counts.add(item);
            if let Item::State(state) = item
                && let Some(position) = trace.position(state.place.rank)
                && last_calls[position]
                    .is_none_or(|last| lateness(trace, state) >= lateness(trace, &last))
            {
                last_calls[position] = Some(*state);
            }
            Ok(())
        })?);

        let details = |rank: &trace_format::Rank| {
            let last = trace.position(rank.number()).and_then(|position| last_calls[position]);
            RankDetails {
                rank: rank.number(),
                host: rank.host().map(str::to_owned),
                complete: rank.is_complete(),
                ending: rank.ending(),
                last_call: last.map(|state| trace.category(state.category).name().to_owned()),
                last_call_finished: last.map(|state| state.finished),
            }
        };
        let (start, end) = selection.span();
        Ok(Self {
            format: trace.format().to_string(),
            files: trace.paths().len(),
            ranks: selection.ranks().count(),
            world_size: trace.world_size(),
            duration_s: end - start,
            counts,
            warnings: warnings.iter().map(ToString::to_string).collect(),
            warning_codes: warnings.iter().map(|warning| warning.code()).collect(),
            hang: selection.run().hang()?,
            errors: selection.run().check()?.errors,
            clock: selection.run().clock_summary()?,
            clock_description: selection.run().describe_clocks(),
            rank_details: selection.ranks().map(details).collect(),
            // Of the writers of CLOG2, only MPE names a host in the id of the world.
            is_from_mpe: trace.communicators()[0]
                .global_id()
                .is_some_and(|id| !id.host().is_empty()),
        })
    }
}

impl Counts {
    fn add(&mut self, item: &Item<'_>) {
        match item {
            Item::State(state) if state.finished => self.states += 1,
            Item::State(_) => self.unfinished_states += 1,
            Item::Instant(_) => self.events += 1,
            Item::Message(message) => {
                self.messages += 1;
                if let Some(bytes) = sent_bytes(&message.send.half) {
                    self.message_bytes =
                        Some(self.message_bytes.unwrap_or(0).saturating_add(bytes));
                }
            }
            Item::Unmatched(end) if end.half.direction == Direction::Send => {
                self.unmatched_sends += 1
            }
            Item::Unmatched(_) => self.unmatched_receives += 1,
            _ => {}
        }
    }
}
