//! Deciding how far the collective operations that the replay matches can be believed.

use foldhash::HashSet;
use trace_format::mpi::{Form, Operation};
use trace_format::{Fact, Place, Time, Warnings};

use super::calls::{Moment, Span};
use super::candidate::Candidate;
use super::collectives::{self, Neighbors, Part};
use crate::rank_index::RankIndex;
use crate::replay::{Instance, Series, Trust};
use crate::selection::Selection;
use crate::sorting::sort_by_key;

/// An entry into a collective operation, or an exit.
#[derive(Clone, Copy)]
pub struct Point {
    pub moment: Moment,
    /// As an exit, where the thread may have waited. A call that another call made has no wait.
    pub call: Option<Span>,
}

pub struct Instances<'a> {
    selection: &'a Selection,
    neighbors: Neighbors,
    /// The positions of the series that were matched by a guess, which has proved wrong.
    disproved: HashSet<usize>,
    /// Those of the latest instance.
    parts: Vec<Part>,
    pub warnings: Warnings,
}

impl<'a> Instances<'a> {
    pub fn new(selection: &'a Selection) -> Self {
        let (neighbors, disproved, parts, warnings) = Default::default();
        Self { selection, neighbors, disproved, parts, warnings }
    }

    pub fn add_neighbor(&mut self, place: Place, source: u32) {
        self.neighbors.entry((place.comm, place.rank)).or_default().push(source);
    }

    /// Proposes the waits of an instance, and returns the blocking calls whose partners are all known.
    pub fn add(
        &mut self,
        series: &Series,
        instance: &Instance<Point>,
        found: &mut Vec<Candidate>,
    ) -> impl Iterator<Item = Span> {
        let trace = self.selection.trace();
        self.take_parts(series, instance);
        let is_believed =
            self.is_believed(series, instance.trust) && self.propose(series, instance.id.0, found);
        let is_known = is_believed
            && series.function.form() == Form::Blocking
            && self.parts.len() >= trace.communicator(series.key.comm).members().len()
            && trace.ranks().len() == trace.world_size() as usize;
        self.parts.iter().filter_map(|part| part.call).filter(move |_| is_known)
    }

    fn take_parts(&mut self, series: &Series, instance: &Instance<Point>) {
        let is_blocking = series.function.form() == Form::Blocking;
        self.parts.clear();
        for member in instance.members.iter().filter(|member| self.selection.keeps(member.rank)) {
            let (entry, call) = (member.entry.moment, member.exit.and_then(|exit| exit.call));
            self.parts.push(Part {
                world_rank: member.rank.rank(self.selection.trace()).number(),
                comm: member.comm,
                comm_rank: member.comm_rank,
                is_root: member.details.is_some_and(|it| it.root == member.comm_rank as i32),
                entry,
                call: call.map(|call| Span {
                    start: if is_blocking { entry.time } else { call.start },
                    ..call
                }),
            });
        }
    }

    /// Returns false if the calls turn out not to be one operation.
    ///
    /// Some traces do not say whether a call was on an intercommunicator, or who shares a window or
    /// a file. The guess that all of the calls belong together stands until they fail to overlap.
    fn propose(&mut self, series: &Series, position: usize, found: &mut Vec<Candidate>) -> bool {
        use Operation::{CollectiveFile, CreateOrFreeWindow, Fence};
        let trace = self.selection.trace();
        let may_be_on_sides = series.key.is_inter && !trace.knows(Fact::IntercommunicatorCalls);
        let may_be_unshared = !trace.knows(Fact::WindowsAndFiles)
            && matches!(series.function.operation(), CollectiveFile | CreateOrFreeWindow | Fence);
        if (may_be_on_sides || may_be_unshared) && !collectives::overlap(&self.parts) {
            self.disproved.insert(position);
        }
        if !self.disproved.contains(&position) {
            collectives::propose(series, &mut self.parts, &self.neighbors, found);
        } else if may_be_unshared {
            return false;
        } else {
            sort_by_key(&mut self.parts, |part| part.comm);
            for side in self.parts.chunk_by_mut(|a, b| a.comm == b.comm) {
                collectives::propose(series, side, &self.neighbors, found);
            }
        }
        true
    }

    /// Whether the ranks' counts of calls bear the matching out. It warns of what the parts lack.
    fn is_believed(&mut self, series: &Series, trust: Trust) -> bool {
        let (trace, window) = (self.selection.trace(), self.selection.window());
        let is_inside = |call: Span| {
            window.touches(Time::from_seconds(call.start), Time::from_seconds(call.end))
        };
        let Some(first) = self.parts.iter().find(|part| part.call.is_some_and(is_inside)) else {
            return trust != Trust::Suspect;
        };
        let name = trace.category(series.key.category).name();
        let example =
            || format!("{name:?} on rank {} at {:.6} s", first.world_rank, first.entry.time);
        if trust == Trust::Suspect {
            let what =
                "collective calls that some ranks logged fewer of, whose waits cannot be told";
            self.warnings.warn("uneven_collectives", what, example);
            return false;
        }
        if !trace.knows(Fact::Communicators) {
            let what = "collective calls without a communicator, taken to be on all ranks";
            self.warnings.warn("collectives_without_communicator", what, example);
        }
        let members = trace.communicator(series.key.comm).members();
        if self.parts.len() < members.len() {
            let logged = members.filter_map(|(_, rank)| RankIndex::of(trace, rank));
            let (present, expected) =
                (self.parts.len(), logged.filter(|&rank| self.selection.keeps(rank)).count());
            let what = "collectives that lack members, with waits only for those present";
            self.warnings.warn_many(
                "incomplete_collectives",
                what,
                (present < expected).into(),
                || format!("{}, {present} of {expected}", example()),
            );
        }
        true
    }
}
