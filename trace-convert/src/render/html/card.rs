//! A chart with its title, its note and its legend.

use std::fmt::{self, Formatter};

use super::plot::{Plot, Series, Tick, Unit, slot_ticks};
use crate::render::escape::Text;

/// The widths of a chart that fills a line, and of one that shares it.
pub const FULL: f64 = 1040.0;
pub const HALF: f64 = 496.0;

/// A chart's card.
pub struct Card<'a> {
    pub title: &'a str,
    pub note: &'a str,
    pub width: f64,
    pub height: f64,
}

impl Card<'_> {
    /// `legend` has classes and their meanings. `draw` returns the ticks across and down.
    pub fn write<'a>(
        &self,
        f: &mut Formatter<'_>,
        legend: impl IntoIterator<Item = (&'a str, &'a str)>,
        draw: impl FnOnce(&mut Plot<'_, '_>) -> Result<[Vec<Tick>; 2], fmt::Error>,
    ) -> fmt::Result {
        let class = if self.width == FULL { "full" } else { "half" };
        writeln!(f, r#"<section class="{class}"><h2>{}</h2><p>{}</p>"#, self.title, self.note)?;
        let mut plot = Plot::open(f, self.title, self.width, self.height)?;
        let [across, down] = draw(&mut plot)?;
        plot.close(&across, &down)?;
        write!(f, r#"<ul class="legend">"#)?;
        for (class, meaning) in legend {
            write!(f, r#"<li><i class="{class}"></i>{}</li>"#, Text(meaning))?;
        }
        writeln!(f, "</ul></section>")
    }

    /// A column for each rank. Where they would be too thin, the most extreme rank of each group
    /// stands for it, since an average would hide the very rank that the reader is looking for.
    pub fn write_ranks(
        &self,
        f: &mut Formatter<'_>,
        ranks: &[u32],
        series: &[Series<'_>],
        unit: Unit,
    ) -> fmt::Result {
        let group = ranks.len().div_ceil(if self.width == FULL { 256 } else { 128 }).max(1);
        let sum = |index: usize| series.iter().map(|series| series.values[index]).sum::<f64>();
        let mut sums: Vec<_> = (0..ranks.len()).map(sum).collect();
        sums.sort_by(f64::total_cmp);
        let Some(&median) = sums.get(sums.len() / 2) else { return Ok(()) };
        let oddity = |index: &usize| (sum(*index) - median).abs();
        let oddest = |first: usize| {
            (first..ranks.len().min(first + group)).max_by(|a, b| oddity(a).total_cmp(&oddity(b)))
        };
        let shown: Vec<_> = (0..ranks.len()).step_by(group).filter_map(oddest).collect();

        let names: Vec<_> = shown.iter().map(|&index| format!("rank {}", ranks[index])).collect();
        let thin = |series: &Series<'_>| shown.iter().map(|&index| series.values[index]).collect();
        let series: Vec<_> =
            series.iter().map(|all| Series { values: thin(all), ..*all }).collect();
        let note = match group {
            1 => self.note.to_owned(),
            _ => format!("{} A column is the least typical of {group} ranks.", self.note),
        };
        let legend = series.iter().map(|series| (series.class, series.name));
        Card { note: &note, ..*self }.write(f, legend, |plot| {
            let most = if self.width == FULL { 16 } else { 8 };
            let across = slot_ticks(shown.len(), most, |slot| ranks[slot * group].to_string());
            Ok([across, plot.columns(&names, &series, unit)?])
        })
    }
}
