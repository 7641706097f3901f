//! The seconds to add to a clock, as a piecewise linear function of its reading.

use serde::{Deserialize, Serialize};

/// Equal pieces of the time that a clock's records span.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grid {
    start: f64,
    pieces_per_second: f64,
    pieces: u32,
}

impl Grid {
    pub fn new([start, end]: [f64; 2], pieces: u32) -> Self {
        Self { start, pieces_per_second: f64::from(pieces) / (end - start).max(1e-6), pieces }
    }

    /// The seconds between two knots.
    pub fn spacing(self) -> f64 {
        1.0 / self.pieces_per_second
    }

    /// The times of the knots.
    pub fn knots(self) -> impl Iterator<Item = f64> {
        (0..=self.pieces).map(move |knot| self.start + f64::from(knot) * self.spacing())
    }

    /// The piece that `time` lies in, and how far along it.
    #[inline]
    pub fn locate(self, time: f64) -> (u32, f64) {
        let position = (time - self.start) * self.pieces_per_second;
        let piece = (position as u32).min(self.pieces - 1);
        (piece, position - f64::from(piece))
    }
}

/// Straight lines between values at the knots of a grid.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    grid: Grid,
    values: Vec<f64>,
}

impl Curve {
    /// Takes a value for each knot. The curve falls more slowly than time passes, so that the
    /// corrected clock still runs forwards.
    pub fn new(grid: Grid, mut values: Vec<f64>) -> Self {
        for knot in 1..values.len() {
            values[knot] = values[knot].max(values[knot - 1] - 0.9999 * grid.spacing());
        }
        Self { grid, values }
    }

    pub fn constant(span: [f64; 2], seconds: f64) -> Self {
        Self { grid: Grid::new(span, 1), values: vec![seconds; 2] }
    }

    #[inline]
    pub fn at(&self, time: f64) -> f64 {
        let (piece, along) = self.grid.locate(time);
        let (before, after) = (self.values[piece as usize], self.values[piece as usize + 1]);
        before + along * (after - before)
    }

    pub fn raised(&self, seconds: f64) -> Self {
        Self { grid: self.grid, values: self.values.iter().map(|it| it + seconds).collect() }
    }

    /// The most by which its knots differ from another curve.
    pub fn distance(&self, other: &Self) -> f64 {
        largest(self.grid.knots().zip(&self.values).map(|(time, value)| value - other.at(time)))
    }

    /// Whether it has a value for each knot, as one from a damaged file may not.
    pub fn is_sound(&self) -> bool {
        self.grid.pieces > 0 && self.values.len() == self.grid.pieces as usize + 1
    }

    /// The curve, if it has a single piece.
    pub fn line(&self) -> Option<Line> {
        let [first, last] = self.values[..] else { return None };
        Some(Line { grid: self.grid, first, rise: last - first })
    }

    pub fn first(&self) -> f64 {
        self.values[0]
    }

    /// The most that it adds or takes away.
    pub fn largest(&self) -> f64 {
        largest(self.values.iter().copied())
    }

    /// The slope of the chord from the first knot to the last.
    pub fn slope(&self) -> f64 {
        self.rise_per_piece() * self.grid.pieces_per_second
    }

    /// The most by which the slope of a piece differs from the chord's.
    pub fn slope_variation(&self) -> f64 {
        let rises = self.values.windows(2).map(|piece| piece[1] - piece[0] - self.rise_per_piece());
        largest(rises) * self.grid.pieces_per_second
    }

    /// The furthest that the curve strays from its chord.
    pub fn largest_departure(&self) -> f64 {
        let chord = |knot: u32| self.first() + self.rise_per_piece() * f64::from(knot);
        largest(self.values.iter().zip(0..).map(|(value, knot)| value - chord(knot)))
    }

    fn rise_per_piece(&self) -> f64 {
        (self.values[self.values.len() - 1] - self.first()) / f64::from(self.grid.pieces)
    }
}

/// A straight [`Curve`]. It gives the very same values in less time.
#[derive(Clone, Copy, Debug)]
pub struct Line {
    grid: Grid,
    first: f64,
    rise: f64,
}

impl Line {
    #[inline]
    pub fn at(self, time: f64) -> f64 {
        self.first + (time - self.grid.start) * self.grid.pieces_per_second * self.rise
    }
}

/// The greatest magnitude among `values`, or zero if there are none.
pub fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(0.0, |most, value| value.abs().max(most))
}
