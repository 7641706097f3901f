//! Seconds to add to a clock, as a function of its time.

/// Equal pieces of the time that a rank's log spans.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    start: f64,
    pieces_per_second: f64,
    pieces: u32,
}

impl Grid {
    /// With no pieces there is one knot, for a value that never changes.
    pub fn new([start, end]: [f64; 2], pieces: u32) -> Self {
        Self { start, pieces_per_second: f64::from(pieces) / (end - start).max(1e-6), pieces }
    }

    pub fn knots(self) -> usize {
        self.pieces as usize + 1
    }

    /// The seconds between two knots.
    pub fn spacing(self) -> f64 {
        1.0 / self.pieces_per_second
    }

    /// The piece that `time` lies in, and how far along it.
    #[inline]
    pub fn locate(self, time: f64) -> (u32, f64) {
        let position = (time - self.start) * self.pieces_per_second;
        let piece = if self.pieces > 1 { (position as u32).min(self.pieces - 1) } else { 0 };
        (piece, position - f64::from(piece))
    }
}

/// Straight lines between values at the knots of a grid.
#[derive(Clone, Debug)]
pub struct Curve {
    grid: Grid,
    /// At least two.
    values: Vec<f64>,
}

impl Curve {
    /// Falls are limited to just under the clock's rate, so that time still runs forwards.
    pub fn new(grid: Grid, mut values: Vec<f64>) -> Self {
        values.resize(values.len().max(2), values[0]);
        for knot in 1..values.len() {
            values[knot] = values[knot].max(values[knot - 1] - 0.9999 * grid.spacing());
        }
        Self { grid, values }
    }

    #[inline]
    pub fn at(&self, time: f64) -> f64 {
        let (piece, along) = self.grid.locate(time);
        let (before, after) = (self.values[piece as usize], self.values[piece as usize + 1]);
        before + along * (after - before)
    }

    /// The curve, if it has a single piece.
    pub fn line(&self) -> Option<Line> {
        let [first, last] = self.values[..] else { return None };
        Some(Line { grid: self.grid, first, rise: last - first })
    }

    pub fn first(&self) -> f64 {
        self.values[0]
    }

    /// The slope of the chord from the first knot to the last.
    pub fn slope(&self) -> f64 {
        self.rise_per_piece() * self.grid.pieces_per_second
    }

    /// The furthest that the curve strays from that chord.
    pub fn bulge(&self) -> f64 {
        let chord = |knot| self.first() + self.rise_per_piece() * knot as f64;
        self.values
            .iter()
            .enumerate()
            .map(|(knot, value)| (value - chord(knot)).abs())
            .fold(0.0, f64::max)
    }

    /// The most by which the slope of a piece differs from the chord's.
    pub fn bend(&self) -> f64 {
        let differences =
            self.values.windows(2).map(|piece| (piece[1] - piece[0] - self.rise_per_piece()).abs());
        differences.fold(0.0, f64::max) * self.grid.pieces_per_second
    }

    fn rise_per_piece(&self) -> f64 {
        (self.values[self.values.len() - 1] - self.first()) / (self.values.len() - 1) as f64
    }
}

/// A straight [`Curve`], which is quicker to follow.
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
