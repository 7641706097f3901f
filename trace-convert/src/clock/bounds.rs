//! How wrong each repaired clock can still be.
//!
//! If drift is constant, a rank's error is a straight line, so its possible errors are a polygon of
//! (error at mid-run, change from there to the end). No message really took less than no time, so
//! its receiver's error exceeds its sender's by at most its slack. Each polygon is cut by what its
//! neighbours' polygons allow, outwards from the reference, until none shrinks.

use std::collections::VecDeque;

use super::evidence::{Constraint, Evidence};

/// The half-width in seconds of the square that a polygon starts as.
const UNKNOWN: f64 = 1e7;
/// An error of this size is a remnant of that square.
const UNBOUNDED: f64 = 1e5;
/// What rounding against that square can amount to.
const ROUNDING: f64 = 1e-8;
/// How often, on average, a node may pass on its bounds. Stopping early only leaves them wider.
const ROUNDS: usize = 40;

/// A constraint, with its times as positions from -1 to 1 in each node's span.
struct Edge {
    ends: [(usize, f64); 2],
    slack: f64,
}

/// The uncertainty of each rank against `reference`, given each constraint with its slack.
pub fn uncertainties<'a>(
    evidence: &Evidence,
    constraints: impl Iterator<Item = (&'a Constraint, f64)>,
    reference: usize,
) -> Vec<Option<f64>> {
    let place = |(node, time): (usize, f64)| {
        (
            node,
            evidence
                .spans
                .get(node)
                .map_or(0.0, |[start, end]| 2.0 * (time - start) / (end - start).max(1e-9) - 1.0),
        )
    };
    let edges: Vec<_> = constraints
        .map(|(constraint, slack)| Edge {
            ends: [constraint.earlier, constraint.later].map(place),
            slack,
        })
        .collect();
    let mut incident = vec![Vec::new(); evidence.nodes];
    for edge in &edges {
        edge.ends.iter().for_each(|end| incident[end.0].push(edge));
    }

    let square = Polygon(
        [[-1.0, -1.0], [1.0, -1.0], [1.0, 1.0], [-1.0, 1.0]]
            .map(|corner| corner.map(|sign| sign * UNKNOWN))
            .to_vec(),
    );
    let mut polygons = vec![square; evidence.nodes];
    polygons[reference] = Polygon(vec![[0.0; 2]]);
    let mut queue = VecDeque::from([reference]);
    let mut is_queued = vec![false; evidence.nodes];
    for _ in 0..ROUNDS * evidence.nodes {
        let Some(node) = queue.pop_front() else { break };
        is_queued[node] = false;
        for &&Edge { ends: [earlier, later], slack } in &incident[node] {
            // A later end's error is bounded from above, and an earlier end's from below.
            let ((_, here), (other, there), sign) =
                if earlier.0 == node { (earlier, later, 1.0) } else { (later, earlier, -1.0) };
            let limit = polygons[node].reach([sign, sign * here]) + slack;
            if limit < UNBOUNDED
                && polygons[other].cut([sign, sign * there], limit)
                && !std::mem::replace(&mut is_queued[other], true)
            {
                queue.push_back(other);
            }
        }
    }
    let largest = |polygon: &Polygon| {
        polygon.0.iter().map(|[middle, change]| middle.abs() + change.abs()).fold(0.0, f64::max)
    };
    polygons[..evidence.ranks()]
        .iter()
        .map(|polygon| Some(largest(polygon) + ROUNDING).filter(|&error| error < UNBOUNDED))
        .collect()
}

/// The corners of a convex polygon, in order.
#[derive(Clone)]
struct Polygon(Vec<[f64; 2]>);

impl Polygon {
    /// The greatest product of `direction` with a point of the polygon.
    fn reach(&self, direction: [f64; 2]) -> f64 {
        self.0.iter().map(|&corner| dot(corner, direction)).fold(f64::MIN, f64::max)
    }

    /// Removes what reaches beyond `limit`, unless that is next to nothing or everything.
    fn cut(&mut self, direction: [f64; 2], limit: f64) -> bool {
        let excess = |corner| dot(corner, direction) - limit;
        if self.reach(direction) - limit <= ROUNDING + 0.005 * limit.abs()
            || self.0.iter().all(|&corner| excess(corner) >= 0.0)
        {
            return false;
        }
        let mut kept = Vec::with_capacity(self.0.len() + 1);
        for (&from, &to) in self.0.iter().zip(self.0.iter().cycle().skip(1)) {
            if excess(from) <= 0.0 {
                kept.push(from);
            }
            if (excess(from) <= 0.0) != (excess(to) <= 0.0) {
                let along = excess(from) / (excess(from) - excess(to));
                kept.push([0, 1].map(|axis| from[axis] + along * (to[axis] - from[axis])));
            }
        }
        self.0 = kept;
        true
    }
}

fn dot(a: [f64; 2], b: [f64; 2]) -> f64 {
    a[0] * b[0] + a[1] * b[1]
}
