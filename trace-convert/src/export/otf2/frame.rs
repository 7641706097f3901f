//! The start and the end of each rank, as Scalasca needs them.
//!
//! It takes one region around all of a rank, and in that an `MPI_Init` and an `MPI_Finalize` which no
//! rank leaves before all have entered. What a rank lacks of those is added, and its own are
//! stretched. Notes let our own reader undo both.

use trace_format::otf2::Body;
use trace_format::otf2::note::Note;
use trace_format::{Place, Time};

use super::events::Archiver;
use crate::error::Result;

/// The region that is put around a rank whose states do not all lie in one.
const ROOT: &str = "program";
const INIT: &str = "MPI_Init";
const FINALIZE: &str = "MPI_Finalize";

/// What is added to a rank.
#[derive(Clone, Copy, Default)]
pub struct Additions {
    pub root: bool,
    pub init: bool,
    pub finalize: bool,
}

impl Archiver<'_> {
    /// Starts the first thread of a rank, whose first event is at `now`.
    #[cold]
    pub fn start_rank(&mut self, rank: usize, now: u64) -> Result<()> {
        let (additions, states) = (self.plan.additions(rank), &mut self.threads[rank].states);
        (self.ranks[rank].is_started, states.now) = (true, now);
        if self.plan.has_mpi {
            states.latest = self.all_started;
        }
        if additions.root {
            states.add(Body::Enter { region: self.definitions.region(ROOT, None)? })?;
        }
        if additions.init {
            let region = self.definitions.region(INIT, None)?;
            states.add(Body::Enter { region })?;
            states.latest = u64::MAX;
            states.add(Body::Leave { region })?;
        }
        Ok(())
    }

    /// Enters the `MPI_Finalize` that a rank lacks, unless a state is open.
    #[cold]
    pub fn start_finalizing(&mut self, rank: usize) -> Result<()> {
        let states = &mut self.threads[rank].states;
        if self.plan.additions(rank).finalize
            && states.stack.open().is_empty()
            && !std::mem::replace(&mut self.ranks[rank].is_finalizing, true)
        {
            states.add(Body::Enter { region: self.definitions.region(FINALIZE, None)? })?;
        }
        Ok(())
    }

    /// Ends a rank whose last record is at `end`. Its other threads must have ended.
    pub fn end_rank(&mut self, rank: usize, end: u64) -> Result<()> {
        if !self.ranks[rank].is_started {
            self.start_rank(rank, end)?;
        }
        self.threads[rank].states.now = end;
        if !self.ranks[rank].ends_with_state {
            self.note(rank, Place::default(), Note::Alive, 0, &[])?;
        }
        let position = self.trace.position(self.plan.communicators.world_ranks[rank]);
        if let Some(process) = position.and_then(|it| self.trace.ranks()[it].process()) {
            self.process(rank, process)?;
        }
        if !self.ranks[rank].gaps.is_empty() {
            self.note(rank, Place::default(), Note::Gap, 0, &[])?;
        }
        if self.ranks[rank].is_cut {
            self.note(rank, Place::default(), Note::Cut, 0, &[])?;
        }
        if self.ranks[rank].is_paused {
            self.threads[rank].states.add(Body::MeasurementOnOff { mode: 1 })?;
        }
        let additions = self.plan.additions(rank);
        if self.plan.has_mpi && !additions.finalize {
            self.threads[rank].states.earliest = self.all_finalizing;
        }
        self.end_states(rank, rank, end)?;
        self.start_finalizing(rank)?;

        let states = &mut self.threads[rank].states;
        if additions.finalize {
            states.earliest = self.all_finalizing;
            states.add(Body::Leave { region: self.definitions.region(FINALIZE, None)? })?;
        }
        if additions.root {
            states.add(Body::Leave { region: self.definitions.region(ROOT, None)? })?;
        }
        Ok(())
    }

    /// Ends the states that are open on a thread of `rank`.
    pub fn end_states(&mut self, index: usize, rank: usize, end: u64) -> Result<()> {
        let states = &mut self.threads[index].states;
        states.now = end;
        while let Some((state, written)) = states.stack.abandon(Time::default()) {
            if written.is_shown {
                states.add(Body::Leave { region: written.region })?;
            }
            let what = "states that never end, ended at their rank's last record";
            self.warnings.warn("unfinished_states", what, || {
                let rank = self.plan.communicators.world_ranks[rank];
                format!("{:?} on rank {rank}", self.trace.category(state.category).name())
            });
        }
        Ok(())
    }
}
