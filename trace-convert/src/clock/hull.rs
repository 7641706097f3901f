//! The messages of one link that can bind a fit.

/// The lower convex hull of the points (sent, received).
///
/// If two straight clocks put these messages in order, they put every message above them in order.
#[derive(Default)]
pub struct Hull {
    /// By time of sending.
    corners: Vec<[f64; 2]>,
    /// Points that came out of order.
    strays: Vec<[f64; 2]>,
}

impl Hull {
    #[inline]
    pub fn add(&mut self, point: [f64; 2]) {
        if self.corners.last().is_none_or(|last| last[0] <= point[0]) {
            return self.append(point);
        }
        self.strays.push(point);
        if self.strays.len() > self.corners.len().max(32) {
            self.absorb_strays();
        }
    }

    pub fn into_corners(mut self) -> Vec<[f64; 2]> {
        self.absorb_strays();
        self.corners
    }

    #[inline]
    fn append(&mut self, point: [f64; 2]) {
        if let Some(last) = self.corners.last().filter(|last| last[0] == point[0]) {
            if last[1] <= point[1] {
                return;
            }
            self.corners.pop();
        }
        while let [.., a, b] = self.corners[..]
            && (b[0] - a[0]) * (point[1] - a[1]) <= (b[1] - a[1]) * (point[0] - a[0])
        {
            self.corners.pop();
        }
        self.corners.push(point);
    }

    fn absorb_strays(&mut self) {
        let mut points = std::mem::take(&mut self.strays);
        points.append(&mut self.corners);
        points.sort_by(|a, b| a[0].total_cmp(&b[0]));
        points.into_iter().for_each(|point| self.append(point));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_corners_do_not_depend_on_the_order() {
        let mut points: Vec<_> =
            (0..200).map(|x| [f64::from(x), f64::from((x - 70_i32).abs() + x % 2 * 5)]).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut points);
        let mut hull = Hull::default();
        points.into_iter().for_each(|point| hull.add(point));
        assert_eq!(hull.into_corners(), [[0.0, 70.0], [70.0, 0.0], [198.0, 128.0], [199.0, 134.0]]);
    }
}
