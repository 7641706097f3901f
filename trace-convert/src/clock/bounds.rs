//! How wrong each corrected clock can still be.
//!
//! No message takes less than no time, so its receiver's error exceeds its sender's by at most its
//! slack. From one constraint to the next, a clock's error changes by at most the error of its
//! rate. The shortest path from the reference clock through both kinds of step therefore bounds a
//! clock's error from above, and the shortest path back bounds it from below. This holds whether
//! or not the drift is constant.

use super::constraints::{self, Constraint, Network, Reading};
use super::curve::Curve;
use super::fit::Setting;
use super::graph::Graph;

/// The most by which the true rate of a clock is taken to differ from the reference's, beyond what
/// the fit has found.
const RATE_ERROR: f64 = 100e-6;
/// The most by which the rate of a clock that NTP does not slew is taken to stray from its mean.
const UNSLEWED_WANDER: f64 = 1e-6;
/// The share of the run for which a clock is taken to keep a rate, if the fit saw no change of it.
const PERSISTENCE: f64 = 0.25;
/// About how many edges are searched, and how often at most.
const MOST_EDGES: usize = 30_000;
const MOST_ROUNDS: usize = 4;

/// The bound on one clock's error.
#[derive(Clone, Copy, Debug)]
pub struct Bound {
    /// The clock that the error is measured against: the lowest that bounds it from both sides.
    pub reference: u32,
    /// The seconds that hold from its first constraint to its last.
    pub while_communicating: f64,
    /// The seconds that hold for all its readings.
    pub always: f64,
}

/// The bound of each clock after `curves`, if `list` is true.
pub fn find(
    list: &[Constraint<'_>],
    curves: &[Curve],
    setting: Setting<'_>,
    is_unslewed: bool,
) -> Vec<Bound> {
    let periods = (MOST_EDGES / constraints::size_of_links(list).max(1)).max(4);
    let network =
        Network::new(&constraints::tightest(list, curves, setting.spans, periods), curves);
    let paths = Paths::new(&network, setting);
    let steepest = |curve: &Curve| curve.slope().abs() + curve.slope_variation();
    let mut rates: Vec<_> = curves.iter().map(|curve| RATE_ERROR + steepest(curve)).collect();
    let mut bounds: Vec<Bound> = Vec::new();
    for _ in 0..MOST_ROUNDS {
        let errors = paths.errors(&rates);
        bounds = rates
            .iter()
            .enumerate()
            .map(|(clock, &rate)| paths.bound(clock, rate, &errors))
            .collect();
        // A wrong rate that lasted would have taken the error out of its bounds.
        let mut is_tighter = false;
        for (clock, rate) in rates.iter_mut().enumerate() {
            let nodes = paths.nodes_of(clock);
            if nodes.len() < 2 || paths.references[clock] as usize == clock {
                continue;
            }
            let [first, last] = [nodes.start, nodes.end - 1];
            let seconds = paths.readings[last].time - paths.readings[first].time;
            let mut most = 2.0 * bounds[clock].while_communicating / (PERSISTENCE * seconds);
            if is_unslewed {
                let worst = |node: usize| errors[0][node].max(errors[1][node]);
                most = most.min((worst(first) + worst(last)) / seconds + UNSLEWED_WANDER);
            }
            most += 2.0 * curves[clock].slope_variation();
            is_tighter |= most < 0.7 * *rate;
            *rate = rate.min(most);
        }
        if !is_tighter {
            break;
        }
    }
    bounds
}

/// A node for each reading that a constraint has.
struct Paths<'a> {
    setting: Setting<'a>,
    /// By clock, and then by time.
    readings: Vec<Reading>,
    /// The constraints between clocks that have the same reference.
    edges: Vec<(u32, u32, f64)>,
    references: Vec<u32>,
}

impl<'a> Paths<'a> {
    fn new(network: &Network, setting: Setting<'a>) -> Self {
        let references = network.graph().components();
        let reference = |reading: Reading| references[reading.clock as usize];
        let (mut edges, mut ends) = (Vec::new(), Vec::new());
        for edge in network.edges.iter().filter(|edge| reference(edge.from) == reference(edge.to)) {
            ends.extend([(edge.from, 2 * edges.len()), (edge.to, 2 * edges.len() + 1)]);
            // The edge that leaves a collective call's moment needs no second tick.
            let tick =
                if (edge.from.clock as usize) < setting.spans.len() { setting.tick } else { 0.0 };
            edges.push((0, 0, (edge.slack + tick).max(0.0)));
        }
        ends.sort_by(|(a, _), (b, _)| a.clock.cmp(&b.clock).then(a.time.total_cmp(&b.time)));
        let mut readings = Vec::new();
        for (reading, end) in ends {
            if readings.last() != Some(&reading) {
                readings.push(reading);
            }
            let (from, to, _) = &mut edges[end / 2];
            *if end % 2 == 0 { from } else { to } = readings.len() as u32 - 1;
        }
        Self { setting, readings, edges, references }
    }

    fn nodes_of(&self, clock: usize) -> std::ops::Range<usize> {
        let start = |clock| self.readings.partition_point(|one| (one.clock as usize) < clock);
        start(clock)..start(clock + 1)
    }

    /// For each node, the most that its time can be too late, and the most that it can be too early.
    fn errors(&self, rates: &[f64]) -> [Vec<f64>; 2] {
        let neighbours =
            self.readings.windows(2).zip(0..).filter(|(two, _)| two[0].clock == two[1].clock);
        let steps = neighbours.flat_map(|(two, node)| {
            let change = rates[two[0].clock as usize] * (two[1].time - two[0].time);
            [(node, node + 1, change), (node + 1, node, change)]
        });
        let graph = Graph::new(self.readings.len(), self.edges.iter().copied().chain(steps));
        let is_reference = |&node: &u32| {
            let clock = self.readings[node as usize].clock;
            self.references[clock as usize] == clock
        };
        let sources = (0..self.readings.len() as u32).filter(is_reference);
        let backwards = || graph.reversed().distances(sources.clone());
        self.setting.context.join(|| graph.distances(sources.clone()), backwards).into()
    }

    fn bound(&self, clock: usize, rate: f64, errors: &[Vec<f64>; 2]) -> Bound {
        let (reference, tick) = (self.references[clock], self.setting.tick);
        let mut bound = Bound { reference, while_communicating: tick, always: tick };
        if reference as usize == clock {
            return bound;
        }
        let (nodes, [start, end]) = (self.nodes_of(clock), self.setting.spans[clock]);
        let (first, last, time) =
            (nodes.start, nodes.end - 1, |node: usize| self.readings[node].time);
        for error in errors {
            // Between two nodes the error can grow from both, until the two bounds meet.
            let peak = |node: usize| {
                (error[node] + error[node + 1] + rate * (time(node + 1) - time(node))) / 2.0
            };
            let within = (first..last).map(peak).fold(error[first], f64::max);
            let before = error[first] + rate * (time(first) - start);
            let after = error[last] + rate * (end - time(last));
            bound.while_communicating = bound.while_communicating.max(within + tick);
            bound.always = bound.always.max(within.max(before).max(after) + tick);
        }
        bound
    }
}
