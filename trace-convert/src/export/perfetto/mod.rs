//! Perfetto's two formats: Chrome's trace JSON, and its own protobuf.
//!
//! [`scene`] goes through a selection, [`canvas`] decides which slices go on which track, and an
//! [`Encoder`] writes them. In a full export a rank is a process, and every item is drawn.
//! The [`overview`] draws a choice of them, and sums up the rest.

mod canvas;
mod colors;
mod diagnosis;
mod encoder;
mod json;
pub mod overview;
mod pace;
mod protobuf;
mod samples;
mod scene;
mod schema;
mod tracks;
mod wire;

use trace_format::timeline::{Item, State};
use trace_format::{Event, Partner, Time, Warnings};

use super::Job;
use super::output::Output;
use super::waits::{self, Waits};
use crate::error::Result;
use crate::text::{decimal_bytes, grouped};
use canvas::Canvas;
use encoder::Encoder;
use samples::Samples;
use scene::Viewer;

/// Perfetto takes a quarter of a minute or so to import this many slices.
const MANY_SLICES: u64 = 2_000_000;
/// At about 200 bytes each, this many fill the 4 GB that a browser without 64-bit WebAssembly
/// memory gives Perfetto.
const TOO_MANY_SLICES: u64 = 20_000_000;

pub fn write_json(job: &Job<'_>, out: &mut Output<'_>) -> Result<Warnings> {
    draw(job, json::Json::new(job.selection.trace(), out)?)
}

pub fn write_protobuf(job: &Job<'_>, out: &mut Output<'_>) -> Result<Warnings> {
    draw(job, protobuf::Protobuf::new(job.selection.trace(), out)?)
}

/// With a report, its waits and its critical path are drawn too.
fn draw(&Job { selection, report, .. }: &Job<'_>, mut encoder: impl Encoder) -> Result<Warnings> {
    selection.ranks().try_for_each(|rank| encoder.process(rank))?;
    let mut canvas = Canvas::new(selection, encoder);
    if let Some(report) = report {
        diagnosis::draw_top(&mut canvas, selection, report, 0)?;
    }
    let waits = report.map(|report| Waits::new(selection, report));
    let mut full = Full { canvas, waits, samples: Samples::new(selection.trace()) };
    let mut warnings = scene::play(selection, &mut full)?;
    for wait in full.waits.iter_mut().flat_map(Waits::rest) {
        let wait = wait?;
        full.canvas.last_part(waits::place(&wait), &diagnosis::wait(&wait))?;
    }
    full.samples.finish(&mut full.canvas)?;
    let Canvas { mut encoder, slices, warnings: found, .. } = full.canvas;
    encoder.finish()?;
    warnings.merge(found);
    if slices > MANY_SLICES {
        let what = match slices {
            ..TOO_MANY_SLICES => "outputs that Perfetto will be slow to open",
            _ => "outputs that may not fit the memory of Perfetto's UI",
        };
        warnings.warn("large_for_perfetto", what, || {
            format!("{} slices in {}", grouped(slices), decimal_bytes(encoder.position()))
        });
    }
    Ok(warnings)
}

/// Draws everything.
struct Full<'a, E> {
    canvas: Canvas<'a, E>,
    waits: Option<Waits<'a>>,
    samples: Samples<'a>,
}

impl<'a, E: Encoder> Viewer<'a> for Full<'a, E> {
    #[inline(always)]
    fn item(&mut self, item: &Item<'a>) -> Result<()> {
        match item {
            Item::State(state) if self.waits.is_some() => self.call(state, &[]),
            Item::Link(end) => {
                self.canvas.link(end);
                Ok(())
            }
            _ => Ok(self.canvas.item(item)?),
        }
    }

    #[inline(never)]
    fn call(&mut self, call: &State<'a>, targets: &[Partner]) -> Result<()> {
        let waits = self.waits.as_mut().map_or(Ok(&[][..]), |waits| waits.of(call))?;
        let parts: Vec<_> = waits.iter().map(diagnosis::wait).collect();
        Ok(self.canvas.detailed_state(call, targets, &parts)?)
    }

    #[inline(never)]
    fn sampled(&mut self, event: &Event<'a>) -> Result<()> {
        Ok(self.samples.add(event, &mut self.canvas)?)
    }

    fn pause(&mut self, rank: u32, start: Time, end: Time) -> Result<()> {
        Ok(self.canvas.pause(rank, start, end)?)
    }
}
