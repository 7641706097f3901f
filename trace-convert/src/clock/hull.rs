//! The messages of one link that can bind a fit.

use std::hint::select_unpredictable;

/// The points among which one is taken to be low, when they are sifted.
const GROUP: usize = 32;

type Point = [f64; 2];

/// The lower convex hull of the points (sent, received).
///
/// If two straight clocks put these messages in order, they put every message above them in order.
#[derive(Default)]
pub struct Hull {
    /// By time of sending.
    corners: Vec<Point>,
    waiting: Vec<Point>,
}

impl Hull {
    /// Adds a point. The more that may wait, the less time each takes.
    #[inline]
    pub fn add(&mut self, point: Point, may_wait: usize) {
        self.waiting.push(point);
        if self.waiting.len() >= may_wait.max(self.corners.len()) {
            self.absorb();
        }
    }

    /// Adds the points of `other`.
    pub fn join(&mut self, other: Self) {
        self.waiting.extend(other.into_corners());
    }

    pub fn into_corners(mut self) -> Vec<Point> {
        self.absorb();
        self.corners
    }

    fn absorb(&mut self) {
        let mut points = std::mem::take(&mut self.waiting);
        if !self.corners.last().into_iter().chain(&points).is_sorted_by_key(|point| point[0]) {
            points.append(&mut self.corners);
            points.sort_by(|a, b| a[0].total_cmp(&b[0]));
        }
        // What lies above a line between two points that are low is no corner.
        let mut done = 0;
        let lows = (0..points.len() / GROUP)
            .map(|group| group * GROUP + lowest(&points[group * GROUP..][..GROUP]));
        for low in lows.chain(points.len().checked_sub(1)) {
            let (from, to) = (points[done], points[low]);

            for &point in points[done..low].iter().filter(|&&point| height(from, point, to) <= 0.0)
            {
                self.append(point);
            }
            self.append(to);
            done = low;
        }
        points.clear();
        self.waiting = points;
    }

    fn append(&mut self, point: Point) {
        if let Some(last) = self.corners.last().filter(|last| last[0] == point[0]) {
            if last[1] <= point[1] {
                return;
            }
            self.corners.pop();
        }
        while let [.., a, b] = self.corners[..]
            && height(a, b, point) >= 0.0
        {
            self.corners.pop();
        }
        self.corners.push(point);
    }
}

/// Positive if `point` is above the line from `from` to `to`, and negative if it is below.
#[inline(always)]
fn height(from: Point, point: Point, to: Point) -> f64 {
    (point[1] - from[1]) * (to[0] - from[0]) - (point[0] - from[0]) * (to[1] - from[1])
}

/// The position of the point that lies furthest below the line from the first to the last.
fn lowest(points: &[Point]) -> usize {
    let (first, last) = (points[0], points[points.len() - 1]);
    let mut best = (0, 0.0);
    for (position, &point) in points.iter().enumerate() {
        let height = height(first, point, last);
        best = (select_unpredictable(height < best.1, position, best.0), height.min(best.1));
    }
    best.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_corners_do_not_depend_on_the_order() {
        let mut points: Vec<_> =
            (0..200).map(|x| [f64::from(x), f64::from((x - 70_i32).abs() + x % 2 * 5)]).collect();
        let mut random = fastrand::Rng::with_seed(1);
        for may_wait in [100, 1, 50, 1000] {
            let mut hull = Hull::default();
            points.iter().for_each(|&point| hull.add(point, may_wait));
            assert_eq!(
                hull.into_corners(),
                [[0.0, 70.0], [70.0, 0.0], [198.0, 128.0], [199.0, 134.0]]
            );
            random.shuffle(&mut points);
        }
    }
}
