//! Drawing in SVG: axes, stacked columns, lines and heat maps. Colours are classes of the style sheet.

use std::fmt::{self, Formatter, Write};
use std::ops::Range;

use crate::analysis::numbers::ratio;
use crate::render::escape::Text;
use crate::text::{duration, grouped, share};

/// The room for labels around the plotted area.
const LEFT: f64 = 64.0;
const RIGHT: f64 = 18.0;
const TOP: f64 = 8.0;
const BOTTOM: f64 = 24.0;
/// Up to this many columns stand apart and have tooltips.
const FEW_COLUMNS: usize = 64;
/// The shades of a heat map.
const SHADES: u8 = 10;

/// A label, and where it goes on an axis that runs from 0 to 1.
pub type Tick = (f64, String);

/// One colour of a column chart.
pub struct Series<'a> {
    pub name: &'a str,
    pub class: &'static str,
    pub values: Vec<f64>,
}

/// An open `<svg>`, with the size of its plotted area.
pub struct Plot<'a, 'b> {
    f: &'a mut Formatter<'b>,
    width: f64,
    height: f64,
}

impl<'a, 'b> Plot<'a, 'b> {
    pub fn open(
        f: &'a mut Formatter<'b>,
        title: &str,
        width: f64,
        height: f64,
    ) -> Result<Self, fmt::Error> {
        let (left, top) = (-LEFT, -TOP);
        writeln!(
            f,
            r#"<svg role="img" aria-label="{title}" viewBox="{left} {top} {width} {}">"#,
            height + TOP + BOTTOM
        )?;
        Ok(Self { f, width: width - LEFT - RIGHT, height })
    }

    /// Labels the axes and closes the picture. `down` counts from the top.
    pub fn close(self, across: &[Tick], down: &[Tick]) -> fmt::Result {
        for (at, label) in across {
            let (x, y) = (at * self.width, self.height + 17.0);
            writeln!(self.f, r#"<text class="x" x="{x:.1}" y="{y}">{}</text>"#, Text(label))?;
        }
        for (at, label) in down {
            writeln!(
                self.f,
                r#"<text class="y" x="-8" y="{:.1}">{label}</text>"#,
                at * self.height + 4.0
            )?;
        }
        writeln!(self.f, "</svg>")
    }

    /// Fills the plotted area.
    pub fn background(&mut self) -> fmt::Result {
        writeln!(self.f, r#"<rect class="rest" width="{}" height="{}"/>"#, self.width, self.height)
    }

    /// Parts the plotted area into rows, if they are tall enough to show it.
    pub fn part_rows(&mut self, rows: usize) -> fmt::Result {
        let step = self.height / rows as f64;
        for row in (1..rows).filter(|_| step >= 10.0) {
            writeln!(
                self.f,
                r#"<path class="gap" d="M0 {:.1}h{}"/>"#,
                row as f64 * step,
                self.width
            )?;
        }
        Ok(())
    }

    /// Shades a grid, given row by row in values from 0 to 1. Each shade is one path of runs.
    pub fn heat(&mut self, class: &str, values: &[f64], columns: usize) -> fmt::Result {
        self.shade(class, values, columns, 1.0)
    }

    /// The same, but with a thin line along the middle of each row.
    pub fn underline(&mut self, class: &str, values: &[f64], columns: usize) -> fmt::Result {
        let row_height = self.height / (values.len() / columns) as f64;
        self.shade(class, values, columns, (4.0 / row_height).min(1.0))
    }

    /// `thickness` is the share of a row's height that is painted.
    fn shade(
        &mut self,
        class: &str,
        values: &[f64],
        columns: usize,
        thickness: f64,
    ) -> fmt::Result {
        let shade = |value: &f64| (value.clamp(0.0, 1.0) * f64::from(SHADES)).round() as usize;
        let mut paths = vec![String::new(); usize::from(SHADES) + 1];
        for (y, row) in values.chunks(columns).enumerate() {
            let mut pens = [None; SHADES as usize + 1];
            let mut x = 0;
            for run in row.chunk_by(|a, b| shade(a) == shade(b)) {
                let (shade, length) = (shade(&run[0]), run.len());
                match pens[shade].replace(x + length) {
                    Some(pen) => write!(paths[shade], "m{} 0h{length}", x - pen)?,
                    None => write!(paths[shade], "M{x} {y}.5h{length}")?,
                }
                x += length;
            }
        }
        let (across, down) =
            (self.width / columns as f64, self.height / (values.len() / columns) as f64);
        writeln!(
            self.f,
            r#"<g class="heat {class}" stroke-width="{thickness:.3}" transform="scale({across:.4} {down:.4})">"#
        )?;
        for (path, shade) in paths.iter().zip(0..).skip(1).filter(|(path, _)| !path.is_empty()) {
            writeln!(
                self.f,
                r#"<path opacity="{}" d="{path}"/>"#,
                f64::from(shade) / f64::from(SHADES)
            )?;
        }
        writeln!(self.f, "</g>")
    }

    /// Gives a cell of a square grid a tooltip.
    pub fn tip(&mut self, side: usize, column: usize, row: usize, tip: &str) -> fmt::Result {
        let (width, height) = (self.width / side as f64, self.height / side as f64);
        let (x, y) = (column as f64 * width, row as f64 * height);
        self.rectangle("tip", x..x + width, y..y + height, tip)
    }

    /// Stacks `series` over the columns called `names`, and returns the ticks of the values.
    pub fn columns(
        &mut self,
        names: &[String],
        series: &[Series<'_>],
        unit: Unit,
    ) -> Result<Vec<Tick>, fmt::Error> {
        let mut levels = vec![vec![0.0; names.len()]];
        for Series { values, .. } in series {
            levels.push(levels[levels.len() - 1].iter().zip(values).map(|(a, b)| a + b).collect());
        }
        let all = || levels.iter().flatten().copied();
        let (low, high) = (all().fold(0.0, f64::min), all().fold(0.0, f64::max));
        let height = self.height;
        let y = |value: f64| height * (1.0 - ratio(value - low, high - low));
        let ticks = self.grid(unit, low..high)?;

        let step = self.width / names.len() as f64;
        // The highest comes first, so that each outline hides the lower part of the one before.
        for (series, bounds) in series.iter().zip(levels.windows(2)).rev() {
            if names.len() > FEW_COLUMNS {
                let class = series.class;
                write!(
                    self.f,
                    r#"<path class="steps {class}" transform="scale({step:.4} 1)" d="M0 {:.0}"#,
                    y(0.0)
                )?;
                let tops: Vec<_> = bounds[1].iter().map(|&top| y(top).round()).collect();
                for run in tops.chunk_by(|a, b| a == b) {
                    write!(self.f, "V{}h{}", run[0], run.len())?;
                }
                writeln!(self.f, r#"V{:.0}z"/>"#, y(0.0))?;
                continue;
            }
            for (column, name) in names.iter().enumerate().filter(|bar| series.values[bar.0] != 0.0)
            {
                let (middle, half) = ((column as f64 + 0.5) * step, (0.4 * step).min(48.0));
                let (a, b) = (y(bounds[0][column]), y(bounds[1][column]));
                let tip = format!("{name}, {}: {}", series.name, unit.exact(series.values[column]));
                self.rectangle(
                    series.class,
                    middle - half..middle + half,
                    a.min(b)..a.max(b),
                    &tip,
                )?;
            }
        }
        Ok(ticks)
    }

    /// Draws `series` as lines over the slots called `names`, and returns the ticks of the values.
    /// A value that is not a number is left out.
    pub fn lines(
        &mut self,
        names: &[String],
        series: &[Series<'_>],
        unit: Unit,
    ) -> Result<Vec<Tick>, fmt::Error> {
        let high = series.iter().flat_map(|series| &series.values).copied().fold(1.0, f64::max);
        let ticks = self.grid(unit, 0.0..high)?;
        let (step, height) = (self.width / names.len() as f64, self.height);
        for Series { name, class, values } in series {
            let known = values.iter().enumerate().filter(|(_, value)| !value.is_nan());
            let at = |slot: usize, value: f64| {
                ((slot as f64 + 0.5) * step, height * (1.0 - value / high))
            };
            write!(self.f, r#"<polyline class="{class}" points=""#)?;
            for (x, y) in known.clone().map(|(slot, &value)| at(slot, value)) {
                write!(self.f, "{x:.1},{y:.1} ")?;
            }
            writeln!(self.f, r#""/>"#)?;
            for (slot, &value) in known {
                let (x, y) = at(slot, value);
                let tip = format!("{}, {name}: {}", names[slot], unit.exact(value));
                self.rectangle(class, x - 3.5..x + 3.5, y - 3.5..y + 3.5, &tip)?;
            }
        }
        Ok(ticks)
    }

    /// Rules the plotted area at round values, and returns their ticks.
    fn grid(&mut self, unit: Unit, range: Range<f64>) -> Result<Vec<Tick>, fmt::Error> {
        let ticks: Vec<_> =
            unit.ticks(range, 5).into_iter().map(|(at, label)| (1.0 - at, label)).collect();
        for (at, _) in &ticks {
            writeln!(
                self.f,
                r#"<path class="grid" d="M0 {:.1}h{}"/>"#,
                at * self.height,
                self.width
            )?;
        }
        Ok(ticks)
    }

    fn rectangle(&mut self, class: &str, x: Range<f64>, y: Range<f64>, tip: &str) -> fmt::Result {
        writeln!(
            self.f,
            r#"<rect class="{class}" x="{:.1}" y="{:.1}" width="{:.1}" height="{:.1}"><title>{}</title></rect>"#,
            x.start,
            y.start,
            x.end - x.start,
            y.end - y.start,
            Text(tip)
        )
    }
}

/// What the values on an axis are.
#[derive(Clone, Copy)]
pub enum Unit {
    Seconds,
    Count,
    PartsPerMillion,
    Factor,
    Share,
}

impl Unit {
    /// At most `most` + 1 round values in `range`.
    pub fn ticks(self, range: Range<f64>, most: u8) -> Vec<Tick> {
        let length = range.end - range.start;
        let least = match self {
            Self::Count => (length / f64::from(most)).max(1.0),
            _ => length / f64::from(most),
        };
        let power = 10f64.powf(least.log10().floor());
        let steps = [1.0, 2.0, 5.0, 10.0].map(|factor| factor * power);
        let Some(step) = steps.into_iter().find(|&step| step >= least && step > 0.0) else {
            return Vec::new();
        };
        let scales: &[_] = match self {
            Self::Seconds => &[(1.0, " s"), (1e-3, " ms"), (1e-6, " µs"), (1e-9, " ns")],
            Self::Count => &[(1e9, " G"), (1e6, " M"), (1e3, " k"), (1.0, "")],
            Self::PartsPerMillion => &[(1.0, " ppm")],
            Self::Factor => &[(1.0, "")],
            Self::Share => &[(0.01, "%")],
        };
        let largest = range.end.max(-range.start);
        let (scale, suffix) =
            *scales.iter().find(|scale| largest >= scale.0).unwrap_or(&scales[scales.len() - 1]);
        let decimals = (-(step / scale).log10() - 1e-9).ceil().clamp(0.0, 9.0) as usize;
        let first = (range.start / step).ceil();
        let values = (0..=most).map(|index| (first + f64::from(index)) * step);
        let tick = |value: f64| {
            let label = if value == 0.0 {
                "0".to_owned()
            } else {
                format!("{:.decimals$}{suffix}", value / scale)
            };
            (ratio(value - range.start, length), label)
        };
        values.filter(|&value| value <= range.end).map(tick).collect()
    }

    fn exact(self, value: f64) -> String {
        match self {
            Self::Seconds => duration(value),
            Self::Count => grouped(value as u64),
            Self::PartsPerMillion => format!("{value:.2} ppm"),
            Self::Factor => format!("{value:.2}"),
            Self::Share => share(value),
        }
    }
}

/// Labels for at most `most` of `count` equal slots.
pub fn slot_ticks(count: usize, most: usize, label: impl Fn(usize) -> String) -> Vec<Tick> {
    let slots = (0..count).step_by(count.div_ceil(most).next_power_of_two());
    slots.map(|slot| ((slot as f64 + 0.5) / count as f64, label(slot))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(unit: Unit, range: Range<f64>) -> Vec<String> {
        unit.ticks(range, 4).into_iter().map(|tick| tick.1).collect()
    }

    #[test]
    fn ticks_are_round_and_share_a_unit() {
        assert_eq!(labels(Unit::Seconds, 0.0..1.7), ["0", "0.5 s", "1.0 s", "1.5 s"]);
        assert_eq!(labels(Unit::Seconds, -0.03..0.045), ["-20 ms", "0", "20 ms", "40 ms"]);
        assert_eq!(labels(Unit::Count, 0.0..2.0), ["0", "1", "2"]);
        assert!(labels(Unit::Seconds, 0.0..0.0).is_empty());
    }
}
