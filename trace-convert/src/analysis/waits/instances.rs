//! Deciding how far the collective operations that the sweep matches can be believed.

use foldhash::{HashMap, HashSet};
use trace_format::mpi::{Flow, Form, Operation};
use trace_format::{CommId, Fact, Place, Time, Warnings};

use super::candidate::Candidate;
use super::collectives::{self, Neighbors, Part};
use super::dependency::Dependency;
use super::spans::{Moment, Span};
use super::transfer::{Links, Timings};
use crate::rank_index::RankIndex;
use crate::replay::{Instance, Series, SeriesKey, Trust};
use crate::selection::Selection;

/// An entry into a collective operation, or an exit.
#[derive(Clone, Copy)]
pub struct Point {
    pub moment: Moment,
    /// As an exit, where the thread may have waited. A call that another call made has no wait.
    pub call: Option<Span>,
}

pub struct Instances<'a> {
    selection: &'a Selection,
    /// For each communicator with a topology, also how many of its members have freed it.
    neighbors: HashMap<CommId, (Neighbors, usize)>,
    /// The series that were matched by a guess, which has proved wrong.
    disproved: HashSet<SeriesKey>,
    /// Those of the latest instance.
    parts: Vec<Part>,
    /// By rank, once there is any: the seconds in blocking calls whose partners are all known.
    pub examined: Vec<f64>,
    pub timings: Timings<'a>,
    /// Those since the search last took them, and the number of the latest meeting.
    pub dependencies: Vec<Dependency>,
    meeting: u32,
    pub warnings: Warnings,
}

impl<'a> Instances<'a> {
    pub fn new(selection: &'a Selection, links: &'a Links<'a>) -> Self {
        let (neighbors, disproved, parts, examined, warnings) = Default::default();
        Self {
            selection,
            neighbors,
            disproved,
            parts,
            examined,
            timings: Timings::new(links),
            dependencies: Vec::new(),
            meeting: 0,
            warnings,
        }
    }

    pub fn add_neighbor(&mut self, place: Place, source: u32) {
        self.neighbors.entry(place.comm).or_default().0.entry(place.rank).or_default().push(source);
    }

    /// Notes that one member has freed a communicator, which is forgotten after the last.
    pub fn note_freed(&mut self, comm: CommId) {
        if let Some((_, freed)) = self.neighbors.get_mut(&comm) {
            *freed += 1;
            if *freed == self.selection.trace().communicator(comm).members().len() {
                self.neighbors.remove(&comm);
            }
        }
    }

    /// Proposes the waits of an instance.
    pub fn add(&mut self, instance: &Instance<Point>, found: &mut Vec<Candidate>) {
        let (trace, series) = (self.selection.trace(), &instance.series);
        self.take_parts(series, instance);
        if self.is_believed(series, instance.trust)
            && self.propose(series, found)
            && self.parts.len() >= trace.communicator(series.key.comm).members().len()
            && trace.ranks().len() == trace.world_size() as usize
        {
            let operation = series.function.operation();
            if operation != Operation::CollectiveFile {
                let sizes = instance.members.iter().filter_map(|it| Some(it.details?.bytes));
                let bytes =
                    sizes.max().filter(|_| operation != Operation::Collective(Flow::Barrier));
                self.timings.add_collective(series.key.category, &self.parts, bytes);
            }
            if series.function.form() != Form::Blocking {
                return;
            }
            self.examined.resize(trace.ranks().len(), 0.0);
            for Span { location, start, end, .. } in self.parts.iter().filter_map(|part| part.call)
            {
                let share = self.selection.window().share_of(start, end);
                self.examined[location.rank().get()] += share * (end - start);
            }
        }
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
        self.parts.sort_by_key(|part| part.world_rank);
    }

    /// Returns false if the calls turn out not to be one operation.
    ///
    /// Some traces do not say on which communicator or intercommunicator a call was, or who shares
    /// a window or a file. The guess that all of the calls belong together stands until they fail to overlap.
    fn propose(&mut self, series: &Series, found: &mut Vec<Candidate>) -> bool {
        use Operation::{CollectiveFile, CreateOrFreeWindow, Fence};
        let trace = self.selection.trace();
        let may_be_on_sides = series.key.is_inter && !trace.knows(Fact::IntercommunicatorCalls);
        let may_be_unshared = match series.function.operation() {
            CollectiveFile | CreateOrFreeWindow | Fence => !trace.knows(Fact::WindowsAndFiles),
            Operation::Collective(Flow::Barrier | Flow::AllToAll) => {
                !trace.knows(Fact::Communicators)
            }
            _ => false,
        };
        if (may_be_on_sides || may_be_unshared) && !collectives::overlap(&self.parts) {
            self.disproved.insert(series.key);
        }
        let neighbors = self.neighbors.get(&series.key.comm).map(|it| &it.0);
        let mut propose = |parts: &mut [Part]| {
            collectives::propose(series.function, parts, neighbors, found);
            self.meeting = self.meeting.wrapping_add(1);
            let all = &mut self.dependencies;
            collectives::add_dependencies(series.function, parts, neighbors, self.meeting, all);
        };
        if !self.disproved.contains(&series.key) {
            propose(&mut self.parts);
        } else if may_be_unshared {
            return false;
        } else {
            self.parts.sort_by_key(|part| part.comm);
            self.parts.chunk_by_mut(|a, b| a.comm == b.comm).for_each(propose);
        }
        true
    }

    /// Whether the ranks' counts of calls bear the matching out. It warns of what the parts lack.
    fn is_believed(&mut self, series: &Series, trust: Trust) -> bool {
        let (trace, window) = (self.selection.trace(), self.selection.window());
        let is_inside = |call: Span| {
            window.touches(Time::from_seconds(call.start), Time::from_seconds(call.end))
        };
        let inside = self.parts.iter().filter(|part| part.call.is_some_and(is_inside));
        let Some(first) = inside.min_by(|a, b| a.entry.time.total_cmp(&b.entry.time)) else {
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
