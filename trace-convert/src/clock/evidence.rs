//! What the trace says of its clocks, reduced to the constraints that can bind.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::causal::Audit;
use super::curve::Grid;
use super::hull::Hull;
use super::steady::Course;
use super::walk::{Meeting, Pair, Stamp, Visitor, Walker};
use crate::replay::Trust;

/// About how many constraints all collective calls may give. Beyond that they are sampled.
const COLLECTIVE_BUDGET: u64 = 100_000;
/// The calls that are kept of any series, however many ranks it has.
const FEWEST_SAMPLES: u64 = 4;
/// About how many messages may wait to be added to their hulls, on all links together.
const WAITING_BUDGET: usize = 1 << 17;

/// A source of constraints, which is believed or not as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Witness {
    /// All messages on sound channels.
    Messages,
    /// The messages from one rank to another on channels that lack sends.
    SuspectLink(u32, u32),
    /// The calls of one trust in a series, which goes by its position in the census.
    Series(usize, Trust),
}

/// One thing that happened before another. Each is a node and a steady time on that node's clock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Constraint {
    pub earlier: (usize, f64),
    pub later: (usize, f64),
    pub trust: Trust,
    pub witness: Witness,
}

/// Constraints between nodes. The first nodes are the ranks. Each collective call adds a *hub*: a
/// moment after all its entries and before all its exits, which takes 2n constraints and not n².
pub struct Evidence {
    pub constraints: Vec<Constraint>,
    /// The steady times that each rank's log spans.
    pub spans: Vec<[f64; 2]>,
    pub nodes: usize,
    /// The constraints stand for all messages under any clocks that are straight in each of this
    /// many pieces.
    pub pieces: u32,
    /// Whether no collective call was left out by sampling.
    pub is_complete: bool,
}

impl Evidence {
    /// Walks the trace, and also returns how it stands on its recorded clocks.
    pub fn gather(walker: &Walker<'_>, pieces: u32) -> crate::Result<(Self, Audit)> {
        let spans = walker.courses.iter().map(|course| course.span).collect();
        Self::gather_on(walker, Nodes::Ranks, spans, pieces)
    }

    /// Evidence for straight clocks, in which each of a log's [`Course::parts`] counts as a rank.
    pub fn gather_parts(walker: &Walker<'_>) -> crate::Result<Self> {
        let courses = &walker.courses;
        let spans = courses.iter().flat_map(Course::parts).collect();
        Ok(Self::gather_on(walker, Nodes::Parts(courses), spans, 1)?.0)
    }

    fn gather_on(
        walker: &Walker<'_>,
        nodes: Nodes<'_>,
        spans: Vec<[f64; 2]>,
        pieces: u32,
    ) -> crate::Result<(Self, Audit)> {
        let census = &walker.inventory;
        let attendances: u64 = census
            .series
            .iter()
            .filter(|series| series.orders_ranks())
            .flat_map(|series| &series.members)
            .map(|member| member.1)
            .sum();
        let new_gatherer = || Gatherer {
            census,
            nodes,
            grids: spans.iter().map(|&span| Grid::new(span, pieces)).collect(),
            links: HashMap::default(),
            stride: (2 * attendances).div_ceil(COLLECTIVE_BUDGET).max(1),
            samples: BTreeMap::new(),
            audit: Audit::default(),
        };
        let legs = walker.observe(new_gatherer)?.into_iter();
        let gatherer = legs.reduce(Gatherer::append).unwrap_or_else(new_gatherer);

        let mut evidence = Self {
            constraints: Vec::new(),
            nodes: spans.len(),
            spans,
            pieces,
            is_complete: gatherer.stride == 1,
        };
        let mut links: Vec<_> = gatherer.links.into_iter().collect();
        links.sort_unstable_by_key(|&(link, _)| link);
        links.into_iter().for_each(|(link, hull)| evidence.add_link(link, hull));
        for ((series, _), sample) in gatherer.samples {
            evidence.add_hub(&sample, Witness::Series(series, sample.trust));
        }
        Ok((evidence, gatherer.audit))
    }

    pub fn ranks(&self) -> usize {
        self.spans.len()
    }

    /// The hub that a constraint leads to or from, if it is a collective call's.
    pub fn hub_of(&self, constraint: &Constraint) -> Option<usize> {
        Some(constraint.earlier.0.max(constraint.later.0)).filter(|&node| node >= self.ranks())
    }

    fn add_link(&mut self, link: Link, hull: Hull) {
        let (from, to) = ((link.nodes >> 32) as u32, link.nodes as u32);
        let (trust, witness) = match link.pieces & 1 {
            0 => (Trust::Message, Witness::Messages),
            _ => (Trust::Suspect, Witness::SuspectLink(from, to)),
        };
        let constraint = |[sent, received]: [f64; 2]| Constraint {
            earlier: (from as usize, sent),
            later: (to as usize, received),
            trust,
            witness,
        };
        self.constraints.extend(hull.into_corners().into_iter().map(constraint));
    }

    fn add_hub(&mut self, sample: &Sample, witness: Witness) {
        let Some(first_exit) = sample.exits.first().filter(|_| !sample.entries.is_empty()) else {
            return;
        };
        let hub = (self.nodes, first_exit.1);
        self.nodes += 1;

        let entries = sample.entries.iter().map(|&entry| (entry, hub));
        let exits = sample.exits.iter().map(|&exit| (hub, exit));
        self.constraints.extend(entries.chain(exits).map(|(earlier, later)| Constraint {
            earlier,
            later,
            trust: sample.trust,
            witness,
        }));
    }
}

/// The messages that share a hull, packed for quick hashing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Link {
    /// The sender's node, then the receiver's.
    nodes: u64,
    /// The sender's piece, the receiver's piece, and in the lowest bit whether they are suspect.
    pieces: u64,
}

struct Sample {
    entries: Vec<(usize, f64)>,
    exits: Vec<(usize, f64)>,
    trust: Trust,
    is_violated: bool,
}

/// What has a clock of its own.
#[derive(Clone, Copy)]
enum Nodes<'a> {
    Ranks,
    Parts(&'a [Course]),
}

impl Nodes<'_> {
    /// An event's node, and its time there.
    #[inline]
    fn point(self, Stamp { rank, turns, steady, .. }: Stamp) -> (usize, f64) {
        let rank = rank as usize;
        match self {
            Self::Ranks => (rank, steady),
            Self::Parts(courses) => (Course::PARTS * rank + courses[rank].part(turns), steady),
        }
    }

    /// By node, so that the order in which a walk came to them changes nothing.
    fn points(self, stamps: impl Iterator<Item = Stamp>) -> Vec<(usize, f64)> {
        let mut points: Vec<_> = stamps.map(|stamp| self.point(stamp)).collect();
        points.sort_unstable_by_key(|&(node, _)| node);
        points
    }
}

struct Gatherer<'a> {
    census: &'a crate::replay::Inventory,
    nodes: Nodes<'a>,
    grids: Vec<Grid>,
    links: HashMap<Link, Hull>,
    /// One call of this many is kept: the first that is violated, or else the first.
    stride: u64,
    samples: BTreeMap<(usize, u64), Sample>,
    audit: Audit,
}

impl Gatherer<'_> {
    /// Adds what a later leg gave.
    fn append(mut self, later: Self) -> Self {
        for (link, hull) in later.links {
            self.links.entry(link).or_default().join(hull);
        }
        for (key, sample) in later.samples {
            if self.prefers(key, sample.is_violated) {
                self.samples.insert(key, sample);
            }
        }
        self.audit.append(later.audit);
        self
    }

    /// Whether a call is a better sample than any earlier one of its stride.
    fn prefers(&self, key: (usize, u64), is_violated: bool) -> bool {
        self.samples.get(&key).is_none_or(|kept| is_violated && !kept.is_violated)
    }
}

impl Visitor for Gatherer<'_> {
    #[inline]
    fn message(&mut self, pair: &Pair) {
        self.audit.message(pair);
        let Pair { send, receive, trust, in_cycle, .. } = *pair;
        if !in_cycle && send.rank != receive.rank {
            let [from, to] = [self.nodes.point(send), self.nodes.point(receive)];
            let piece = |(node, time): (usize, f64)| u64::from(self.grids[node].locate(time).0);
            let link = Link {
                nodes: (from.0 as u64) << 32 | to.0 as u64,
                pieces: piece(from) << 32 | piece(to) << 1 | u64::from(trust == Trust::Suspect),
            };
            let may_wait = (WAITING_BUDGET >> self.links.len().max(1).ilog2()).clamp(4, 512);
            self.links.entry(link).or_default().add([send.steady, receive.steady], may_wait);
        }
    }

    fn meeting(&mut self, meeting: &Meeting) {
        self.audit.meeting(meeting);
        let (series, call) = meeting.id;
        let stride =
            self.stride.min(self.census.series[series].members[0].1.div_ceil(FEWEST_SAMPLES));
        let key = (series, call / stride);
        let is_violated = meeting.is_violated();
        if !meeting.in_cycle && self.prefers(key, is_violated) {
            let (entries, exits) =
                (self.nodes.points(meeting.entries()), self.nodes.points(meeting.exits()));
            self.samples.insert(key, Sample { entries, exits, trust: meeting.trust, is_violated });
        }
    }
}
