//! What a trace says about its clocks: certain readings of one came before readings of another.

mod builder;
mod hull;

use std::collections::{BTreeMap, BTreeSet};

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;

use super::curve::{Curve, Grid};
use super::graph::Graph;
use crate::replay::Trust;
use crate::scratch::Tape;
pub use builder::Builder;

/// A time on one of the clocks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub clock: u32,
    pub time: f64,
}

impl Reading {
    /// The time after the clock's curve has been added.
    pub fn on(self, curves: &[Curve]) -> f64 {
        self.time + curves[self.clock as usize].at(self.time)
    }
}

/// All of `earlier` happened before all of `later`. A message has one reading on each side. A
/// collective call has the last entry and the first exit on each of its clocks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Constraint<'a> {
    pub earlier: &'a [Reading],
    pub later: &'a [Reading],
    pub trust: Trust,
    /// Constraints of one trust between the same clocks share this number. They are next to each
    /// other in every list, in the order of their times.
    pub link: u32,
}

impl Constraint<'_> {
    /// The seconds by which it holds on the corrected clocks. It is violated if they are negative.
    pub fn slack(&self, curves: &[Curve]) -> f64 {
        let last_earlier = self.earlier.iter().map(|one| one.on(curves)).fold(f64::MIN, f64::max);
        self.first_later(curves) - last_earlier
    }

    /// The last of its earlier readings on the corrected clocks, and the first of its later ones.
    pub fn tightest_pair(&self, curves: &[Curve]) -> [Reading; 2] {
        let order = |a: &&Reading, b: &&Reading| a.on(curves).total_cmp(&b.on(curves));
        let (last, first) = (self.earlier.iter().max_by(order), self.later.iter().min_by(order));
        [*last.unwrap_or(&self.earlier[0]), *first.unwrap_or(&self.later[0])]
    }

    pub fn is_between_two_readings(&self) -> bool {
        self.earlier.len() == 1 && self.later.len() == 1
    }

    /// The number of edges that it has in a [`Network`], at most.
    pub fn size(&self) -> usize {
        if self.is_between_two_readings() { 1 } else { self.earlier.len() + self.later.len() }
    }

    fn first_later(&self, curves: &[Curve]) -> f64 {
        self.later.iter().map(|one| one.on(curves)).fold(f64::MAX, f64::min)
    }
}

/// The constraints of a trace, reduced to those that can bind a fit.
#[derive(Default)]
pub struct Constraints {
    readings: Vec<Reading>,
    headers: Vec<Header>,
    /// All the collective calls, where these have only a sample. None if they could not be kept.
    sampled: Option<Vec<Tape<Taped>>>,
}

/// An entry into a collective call, or an exit. Each call's exits follow its entries.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Taped {
    time: f64,
    clock: u32,
    is_exit: u32,
}

/// Describes the constraint whose readings come next.
struct Header {
    earlier: u32,
    later: u32,
    trust: Trust,
    link: u32,
}

impl Constraints {
    pub fn iter(&self) -> impl Iterator<Item = Constraint<'_>> + Clone {
        self.headers.iter().scan(&self.readings[..], |rest, header| {
            let earlier = rest.split_off(..header.earlier as usize)?;
            let later = rest.split_off(..header.later as usize)?;
            Some(Constraint { earlier, later, trust: header.trust, link: header.link })
        })
    }

    /// Whether the calls that the sample leaves out are known to hold by more than these `seconds`.
    pub fn others_hold(&self, curves: &[Curve], seconds: f64) -> bool {
        let (mut last_entry, mut was_exit) = (f64::MIN, false);
        let mut holds = |Taped { time, clock, is_exit }| {
            let time = Reading { clock, time }.on(curves);
            let is_first = std::mem::replace(&mut was_exit, is_exit != 0);
            if is_exit == 0 {
                last_entry = if is_first { time } else { last_entry.max(time) };
            }
            is_exit == 0 || time - last_entry > seconds
        };
        let Some(tapes) = &self.sampled else { return false };
        tapes.iter().flat_map(Tape::forwards).all(|reading| reading.is_ok_and(&mut holds))
    }

    /// For each of so many `clocks`, the lowest one from which and to which messages lead. It is
    /// None unless some messages go between two such groups, and so only one way.
    pub fn one_way_groups(&self, clocks: usize) -> Option<Vec<u32>> {
        let mut link = None;
        let firsts = self.iter().filter(move |one| link.replace(one.link) != Some(one.link));
        let messages = firsts.filter(|one| one.trust == Trust::Message);
        let mut edges = messages.map(|one| (one.earlier[0].clock, one.later[0].clock, 0.0));
        let groups = Graph::new(clocks, edges.clone()).components();
        edges.any(|(from, to, _)| groups[from as usize] != groups[to as usize]).then_some(groups)
    }

    fn push(&mut self, earlier: &[Reading], later: &[Reading], trust: Trust, link: u32) {
        self.readings.extend(earlier.iter().chain(later));
        self.headers.push(Header {
            earlier: earlier.len() as u32,
            later: later.len() as u32,
            trust,
            link,
        });
    }
}

/// Splits a list of constraints into its links.
pub fn links<'a, 'b>(list: &'a [Constraint<'b>]) -> impl Iterator<Item = &'a [Constraint<'b>]> {
    list.chunk_by(|a, b| a.link == b.link)
}

/// The number of edges that one constraint of each link would have together.
pub fn size_of_links(list: &[Constraint<'_>]) -> usize {
    links(list).map(|link| link[0].size()).sum()
}

/// The constraints of a link between two readings that can bind straight clocks.
pub fn convex_hull<'a>(link: &[Constraint<'a>]) -> Vec<Constraint<'a>> {
    let mut corners = link.to_vec();
    let point = |one: &Constraint<'_>| [one.earlier[0].time, one.later[0].time];
    let kept = hull::keep_lower_hulls(&mut corners, point, |_| 0);
    corners.truncate(kept);
    corners
}

/// Cuts the run into `periods`, and gives the constraint of each link that has the least slack in
/// each. `spans` has the earliest and the latest reading of every clock.
pub fn tightest<'a>(
    list: &[Constraint<'a>],
    curves: &[Curve],
    spans: &[[f64; 2]],
    periods: usize,
) -> Vec<Constraint<'a>> {
    let mut kept = Vec::new();
    for link in links(list) {
        let grid = Grid::new(spans[link[0].earlier[0].clock as usize], periods.max(1) as u32);
        let period = |one: &Constraint<'_>| grid.locate(one.earlier[0].time).0;
        kept.extend(link.chunk_by(|a, b| period(a) == period(b)).filter_map(|group| {
            let slacks = group.iter().map(|one| (one.slack(curves), *one));
            slacks.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, one)| one)
        }));
    }
    kept
}

/// Of the constraints that have one later reading, the tightest to each clock in each of so many
/// `periods`.
pub fn tightest_to_clocks<'a>(
    list: &[Constraint<'a>],
    curves: &[Curve],
    spans: &[[f64; 2]],
    periods: usize,
) -> Vec<Constraint<'a>> {
    let mut tightest = BTreeMap::new();
    for &one in list {
        let &[Reading { clock, time }] = one.later else { continue };
        let period = Grid::new(spans[clock as usize], periods as u32).locate(time).0;
        let slack = one.slack(curves);
        let best = tightest.entry((clock, period)).or_insert((slack, one));
        *best = if slack < best.0 { (slack, one) } else { *best };
    }
    tightest.into_values().map(|(_, one)| one).collect()
}

/// Some of the `messages` that have less slack than `limit`: for each clock, the tightest that it
/// sends and the tightest that it receives, in each quarter of the run and of its peers.
pub fn tightest_of_clocks<'a>(
    messages: &[Constraint<'a>],
    curves: &[Curve],
    spans: &[[f64; 2]],
    limit: f64,
) -> Vec<Constraint<'a>> {
    let grids: Vec<_> = spans.iter().map(|&span| Grid::new(span, 4)).collect();
    let mut tightest = HashMap::default();
    for (position, message) in messages.iter().enumerate() {
        let (slack, ends) = (message.slack(curves), [message.earlier[0], message.later[0]]);
        for side in (0..2).filter(|_| slack < limit) {
            let (own, peer) = (ends[side], ends[1 - side]);
            let period = grids[own.clock as usize].locate(own.time).0;
            let kind = (side as u32 * 4 + period) * 4 + peer.clock % 4;
            let best = tightest.entry((own.clock, kind)).or_insert((slack, position));
            *best = if slack < best.0 { (slack, position) } else { *best };
        }
    }
    let positions: BTreeSet<_> = tightest.into_values().map(|(_, position)| position).collect();
    positions.into_iter().map(|position| messages[position]).collect()
}

/// Constraints as edges between two nodes each. The first nodes are the clocks.
///
/// A collective call among n clocks adds a node for a moment after all its entries and before all
/// its exits, so that it takes 2n edges and not n².
pub struct Network {
    pub nodes: usize,
    pub edges: Vec<Edge>,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub from: Reading,
    pub to: Reading,
    /// The seconds by which it holds on the curves that the network was made with.
    pub slack: f64,
    /// The position of its constraint in the list.
    pub constraint: usize,
}

impl Network {
    pub fn new(list: &[Constraint<'_>], curves: &[Curve]) -> Self {
        let (mut nodes, mut edges) = (curves.len(), Vec::new());
        for (position, constraint) in list.iter().enumerate() {
            let Constraint { earlier, later, .. } = *constraint;
            let mut add =
                |from, to, slack| edges.push(Edge { from, to, slack, constraint: position });
            if earlier.len() > 1 && later.len() > 1 {
                let moment = Reading { clock: nodes as u32, time: constraint.first_later(curves) };
                nodes += 1;
                earlier.iter().for_each(|&one| add(one, moment, moment.time - one.on(curves)));
                later.iter().for_each(|&one| add(moment, one, one.on(curves) - moment.time));
                continue;
            }
            for &from in earlier {
                for &to in later.iter().filter(|to| to.clock != from.clock) {
                    add(from, to, to.on(curves) - from.on(curves));
                }
            }
        }
        Self { nodes, edges }
    }

    /// The graph that has one edge, with the least slack, for each run of edges between two nodes.
    pub fn graph(&self) -> Graph {
        let ends = |edge: &Edge| (edge.from.clock, edge.to.clock);
        let least = |run: &[Edge]| {
            let slack = run.iter().map(|edge| edge.slack).fold(f64::MAX, f64::min);
            (run[0].from.clock, run[0].to.clock, slack)
        };
        let edges: Vec<_> = self.edges.chunk_by(|a, b| ends(a) == ends(b)).map(least).collect();
        Graph::new(self.nodes, edges.iter().copied())
    }
}
