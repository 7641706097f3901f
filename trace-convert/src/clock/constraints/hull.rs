//! The convex hull method of Duda and others (1987).
//!
//! Each message from one clock to another is a point (sent, received). If two straight clocks put
//! the corners of the points' lower convex hull in order, they put all the messages in order.

type Point = [f64; 2];

/// Moves the corners of the lower convex hull of each period's points to the front (Andrew's monotone
/// chain), and counts them. The items must be in the order of their first coordinate, from which
/// `period` follows.
#[inline]
pub fn keep_lower_hulls<T: Copy>(
    items: &mut [T],
    point: impl Fn(&T) -> Point,
    period: impl Fn(f64) -> u32,
) -> usize {
    let (mut kept, mut current, mut first) = (0, u32::MAX, 0);
    for index in 0..items.len() {
        let next = point(&items[index]);
        if period(next[0]) != current {
            (current, first) = (period(next[0]), kept);
        }
        while kept >= first + 2 && !is_below(point(&items[kept - 2]), point(&items[kept - 1]), next)
        {
            kept -= 1;
        }
        items[kept] = items[index];
        kept += 1;
    }
    kept
}

/// Orders points by their first coordinate, and then by their second.
pub fn sort(points: &mut [Point]) {
    points.sort_by(|a, b| a[0].total_cmp(&b[0]).then(a[1].total_cmp(&b[1])));
}

/// Whether `middle` lies below the line from `from` to `to`.
#[inline(always)]
fn is_below(from: Point, middle: Point, to: Point) -> bool {
    (middle[1] - from[1]) * (to[0] - from[0]) < (middle[0] - from[0]) * (to[1] - from[1])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_period_keeps_its_own_corners() {
        let height = |x: i32| (x - 70).abs() + x % 2 * 5;
        let mut points: Vec<_> = (0..199).map(|x| [x, height(x)].map(f64::from)).collect();
        let kept = keep_lower_hulls(&mut points, |&point| point, |x| u32::from(x > 100.0));
        let second = [[101.0, 36.0], [102.0, 32.0], [198.0, 128.0]];
        assert_eq!(points[..kept], [[[0.0, 70.0], [70.0, 0.0], [100.0, 30.0]], second].concat());
        let kept = keep_lower_hulls(&mut points[..kept], |&point| point, |_| 0);
        assert_eq!(points[..kept], [[0.0, 70.0], [70.0, 0.0], [198.0, 128.0]]);
    }
}
