//! The categories of the output: those of arrows, and then two for each of the trace's own.

use trace_format::cargo::CargoFormat;
use trace_format::slog2::{Category, Shape};
use trace_format::{Color, Size, Trace, Warnings};

use crate::export::losses::fit_text;

/// The most bytes in a string or a cargo.
pub const LONGEST: usize = i16::MAX as usize;

/// The most bytes in an arrow's cargo.
pub const ARROW_CARGO: usize = 12;

/// The name and format of each category of arrows. The first is MPE's.
const ARROWS: [(&str, &str); 4] = [
    ("message", "msg_tag=%d, msg_size=%d"),
    ("message (2 GiB or more)", "msg_tag=%d, msg_size=%l"),
    ("message (size in elements)", "msg_tag=%d, msg_elements=%l"),
    ("message (size unknown)", "msg_tag=%d"),
];

/// The category and cargo of a message's arrow.
#[inline]
pub fn arrow(tag: i32, size: Size, cargo: &mut [u8; ARROW_CARGO]) -> (i32, &[u8]) {
    let (index, amount, width) = match (size.bytes(), size.elements()) {
        (Some(bytes), _) if i32::try_from(bytes).is_ok() => (0, bytes << 32, 4),
        (Some(bytes), _) => (1, bytes, 8),
        (_, Some(elements)) => (2, elements, 8),
        _ => (3, 0, 0),
    };
    cargo[..4].copy_from_slice(&tag.to_be_bytes());
    cargo[4..].copy_from_slice(&amount.to_be_bytes());
    (index, &cargo[..4 + width])
}

/// The index for the trace's category at `position`. States that never end have one of their own.
#[inline]
pub fn index(position: usize, finished: bool) -> i32 {
    (ARROWS.len() + 2 * position + usize::from(!finished)) as i32
}

/// The index for a kind of stand-in. Those follow the trace's own.
pub fn stand_in_index(trace: &Trace, kind: usize) -> i32 {
    index(trace.categories().len(), true) + kind as i32
}

pub struct Legend<'a> {
    trace: &'a Trace,
    /// For each of the trace's categories, its name with the suffix of unfinished states.
    names: Vec<String>,
}

impl<'a> Legend<'a> {
    pub fn new(trace: &'a Trace, warnings: &mut Warnings) -> Self {
        let names = trace.categories().iter().map(|category| {
            let name = category.name();
            let is_markup = name.get(..6).is_some_and(|start| start.eq_ignore_ascii_case("<html>"));
            if is_markup {
                let what = "names that Jumpshot would render as HTML, written after a blank";
                warnings.warn("escaped_html", what, || format!("{name:?}"));
            }
            let name = fit_text(name, LONGEST - Category::UNFINISHED_SUFFIX.len(), warnings);
            [if is_markup { " " } else { "" }, name, Category::UNFINISHED_SUFFIX].concat()
        });
        Self { trace, names: names.collect() }
    }

    /// All that could be in use.
    pub fn categories(&self) -> Vec<Category<'_>> {
        let mut all = Vec::new();
        for (index, (name, format)) in (0..).zip(ARROWS) {
            let white = Color::from_rgb([255; 3]);
            let mut arrow = Category::new(index, name.as_bytes(), Shape::Arrow, white);
            arrow.format = CargoFormat::new(format);
            all.push(arrow);
        }
        for (position, (own, name)) in self.trace.categories().iter().zip(&self.names).enumerate() {
            let shape = match own.shape() {
                trace_format::Shape::State => Shape::State,
                trace_format::Shape::Instant => Shape::Event,
            };
            let mut unfinished =
                Category::new(index(position, false), name.as_bytes(), shape, own.color());
            unfinished.format = own.format().clone();
            let mut finished = unfinished.clone();
            finished.index = index(position, true);
            finished.name = &name.as_bytes()[..name.len() - Category::UNFINISHED_SUFFIX.len()];
            unfinished.alpha = Category::UNFINISHED_ALPHA;
            all.extend([finished, unfinished]);
        }
        all
    }
}
