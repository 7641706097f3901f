//! What the overview sums up in bins: the counters of all ranks, and the rows of groups of ranks.

use std::io;

use super::bins::Bins;
use super::rows::Group;
use super::summary::{Load, Names, Summary, Tally};
use crate::export::perfetto::canvas::Canvas;
use crate::export::perfetto::encoder::{Encoder, Span};
use crate::export::perfetto::pace::Nanos;
use crate::export::perfetto::tracks::{Parent, TrackId};

/// About as many as a screen has pixels.
const SAMPLES: usize = 1000;

/// One of the times in a [`Load`].
pub type Part = fn(&mut Load) -> &mut f64;

/// The shares of all ranks that work and that wait, and the bytes that they send, over time.
pub struct Counters {
    bins: Bins,
    loads: Vec<Load>,
    /// None, until a message's size is known in bytes.
    bytes: Option<Vec<f64>>,
    tracks: [TrackId; 3],
}

impl Counters {
    pub fn new(
        canvas: &mut Canvas<'_, impl Encoder>,
        top: TrackId,
        times: [Nanos; 2],
    ) -> io::Result<Self> {
        let mut add = |name, unit| canvas.add_track(Parent::Top(top), name, Some(unit));
        let tracks =
            [add("ranks working", "%")?, add("ranks waiting", "%")?, add("sent", "bytes/s")?];
        let bins = Bins::new(times, SAMPLES);
        Ok(Self { bins, loads: vec![Load::default(); bins.count], bytes: None, tracks })
    }

    #[inline]
    pub fn add(&mut self, times: [Nanos; 2], part: Part, weight: f64) {
        self.bins.spread(times, |bin, time| *part(&mut self.loads[bin]) += weight * time as f64);
    }

    #[inline]
    pub fn add_bytes(&mut self, time: Nanos, bytes: i64) {
        let sums = self.bytes.get_or_insert_with(|| vec![0.0; self.bins.count]);
        sums[self.bins.of(time)] += bytes.max(0) as f64;
    }

    pub fn draw(&self, encoder: &mut impl Encoder, ranks: usize) -> io::Result<()> {
        for (bin, load) in self.loads.iter().enumerate() {
            let [start, end] = self.bins.times(bin);
            let length = (end - start) as f64;
            let percent =
                |time: f64| (1e3 * time / (length * ranks as f64)).round().min(1e3) / 10.0;
            let rate = self.bytes.as_ref().map(|bytes| (bytes[bin] * 1e9 / length).round());
            let values = [Some(percent(load.work())), Some(percent(load.waiting)), rate];
            for (track, value) in self.tracks.into_iter().zip(values) {
                value.map_or(Ok(()), |value| encoder.sample(track, start, value))?;
            }
        }
        Ok(())
    }
}

/// For each group of ranks, a summary of each bin.
pub struct GroupSums {
    bins: Bins,
    /// By group, and then by bin.
    cells: Vec<(Tally, Load)>,
    /// How many names the cells have in all.
    pub entries: u64,
}

impl GroupSums {
    pub fn new(bins: Bins, groups: usize) -> Self {
        Self { bins, cells: vec![Default::default(); groups * bins.count], entries: 0 }
    }

    /// A state counts in the bin where it starts, and its time in each bin that it lasts into.
    #[inline]
    pub fn count(&mut self, group: usize, name: u32, times: [Nanos; 2]) {
        let (cells, mut count) = (&mut self.cells[group * self.bins.count..], 1);
        self.bins.spread(times, |bin, time| {
            self.entries += u64::from(cells[bin].0.add(name, std::mem::take(&mut count), time));
        });
    }

    #[inline]
    pub fn add(&mut self, group: usize, times: [Nanos; 2], part: Part, weight: f64) {
        let cells = &mut self.cells[group * self.bins.count..];
        self.bins.spread(times, |bin, time| *part(&mut cells[bin].1) += weight * time as f64);
    }

    /// Draws each group on a new track, and returns how many summaries that took.
    pub fn draw(
        &self,
        canvas: &mut Canvas<'_, impl Encoder>,
        top: TrackId,
        groups: &[Group],
        names: &Names,
    ) -> io::Result<u64> {
        let mut summaries = 0;
        for (group, cells) in groups.iter().zip(self.cells.chunks(self.bins.count)) {
            let track = canvas.add_track(Parent::Top(top), &group.label, None)?;
            for (bin, (tally, load)) in cells.iter().enumerate() {
                if !tally.is_empty() || load.logged >= 1.0 {
                    let times = self.bins.times(bin);
                    let summary = Summary { times, tally, load: *load, ranks: Some(&group.ranks) };
                    canvas.slice(track, Span::new(times[0], times[1]), &summary.slice(names))?;
                    summaries += 1;
                }
            }
        }
        Ok(summaries)
    }
}
