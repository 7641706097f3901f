//! The time of larger runs, from those of a scaling series.
//!
//! As in Extra-P (Calotoiu and others, SC 2013), a few sums of simple terms are fitted, and the best
//! is kept. Each has two terms, since a series is short. The first for strong scaling is Amdahl's law.

use serde::Serialize;

/// How many further sizes are forecast.
const SIZES: u32 = 2;
/// A later model must leave less than this share of an earlier one's error.
const BETTER: f64 = 0.5;

type Term = fn(f64) -> f64;

const FIXED: Term = |_| 1.0;
const DIVIDED: Term = |ranks| 1.0 / ranks;
const TREE: Term = f64::log2;
const LINEAR: Term = |ranks| ranks;

/// A size that was not run.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Forecast {
    pub ranks: usize,
    pub runtime_s: f64,
}

/// `series` has each size's ranks and seconds, the smallest first.
pub fn of(series: &[(usize, f64)], is_weak: bool) -> Vec<Forecast> {
    let &[.., (before, _), (largest, seconds)] = series else { return Vec::new() };
    let strong = [[FIXED, DIVIDED], [DIVIDED, TREE], [DIVIDED, LINEAR]];
    let models = strong.into_iter().filter(|_| !is_weak).chain([[FIXED, TREE], [FIXED, LINEAR]]);
    let fits = models.filter_map(|terms| Some((terms, fit(series, terms)?)));
    let best = fits.reduce(|best, it| if it.1.1 + 1e-9 < BETTER * best.1.1 { it } else { best });
    // Runs that scale better than ideally are not expected to go on doing so.
    let ideal = if is_weak { FIXED } else { DIVIDED };
    let (terms, factors) =
        best.map_or(([ideal; 2], [seconds / ideal(largest as f64), 0.0]), |it| (it.0, it.1.0));
    let forecast = |step| {
        let ranks = largest.saturating_mul((largest / before).max(2).saturating_pow(step));
        let runtime_s = factors[0] * terms[0](ranks as f64) + factors[1] * terms[1](ranks as f64);
        Forecast { ranks, runtime_s }
    };
    (1..=SIZES).map(forecast).collect()
}

/// The factors of two terms by least squares of the relative errors, and the sum of those squares.
/// No factor may be negative.
fn fit(series: &[(usize, f64)], terms: [Term; 2]) -> Option<([f64; 2], f64)> {
    let rows = || series.iter().map(|&(ranks, seconds)| terms.map(|it| it(ranks as f64) / seconds));
    let sum = |of: &dyn Fn([f64; 2]) -> f64| rows().map(of).sum::<f64>();
    let (aa, ab, bb) = (sum(&|[a, _]| a * a), sum(&|[a, b]| a * b), sum(&|[_, b]| b * b));
    let (a, b) = (sum(&|[a, _]| a), sum(&|[_, b]| b));
    let factors = [a * bb - b * ab, b * aa - a * ab].map(|it| it / (aa * bb - ab * ab));
    let error = sum(&|[a, b]| (factors[0] * a + factors[1] * b - 1.0).powi(2));
    factors.iter().all(|&it| it >= 0.0 && it.is_finite()).then_some((factors, error))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(sizes: &[usize], is_weak: bool, seconds: fn(f64) -> f64, next: [usize; 2]) {
        let series: Vec<_> = sizes.iter().map(|&it| (it, seconds(it as f64))).collect();
        let found = of(&series, is_weak);
        assert_eq!(Vec::from_iter(found.iter().map(|it| it.ranks)), next);
        let is_right = |it: &Forecast| (it.runtime_s / seconds(it.ranks as f64) - 1.0).abs() < 1e-6;
        assert!(found.iter().all(is_right), "{found:?}");
    }

    #[test]
    fn each_kind_of_series_goes_on_as_it_began() {
        check(&[2, 4], false, |ranks| 0.6 + 1.5 / ranks, [8, 16]);
        check(&[4, 16, 64], false, |ranks| 100.0 / ranks + 0.05 * ranks, [256, 1024]);
        check(&[1, 2, 3], false, |ranks| 8.0 / ranks, [6, 12]);
        check(&[8, 16], true, |ranks| 5.0 + 0.1 * ranks.log2(), [32, 64]);
    }
}
