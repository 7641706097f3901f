//! The colours of slices: green for the program's own work, blue to purple for MPI, and yellow to
//! red for waiting.
//!
//! Perfetto has no field for a colour. Its UI takes the hue and the lightness from a hash of the
//! slice's name, which gives many MPI calls the same blue, or else from a hash of its correlation
//! id. Only `.pftrace` has such ids, and ours are short texts that hash to the colours below.

use trace_format::mpi::{Flow, Operation};
use trace_format::{Category, Shape, Trace};

/// A position in [`Color::SEEDS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Color {
    Red,
    Orange,
    Amber,
    Yellow,
    Lime,
    Green,
    Forest,
    Olive,
    Cyan,
    Sky,
    Blue,
    Navy,
    Violet,
    Lilac,
    Magenta,
    Pink,
    Brown,
}

impl Color {
    /// For each colour in turn, a text that Perfetto's UI draws in it.
    pub const SEEDS: [&'static str; 17] = [
        "axz", "brf", "acd", "grr", "azq", "bgu", "cog", "hji", "aih", "cic", "ahd", "cqn", "qjs",
        "biy", "diu", "ani", "aiy",
    ];

    /// The colour of each of the trace's categories.
    pub fn of_categories(trace: &Trace) -> Vec<Self> {
        let mut greens = [Self::Green, Self::Forest, Self::Lime, Self::Olive].into_iter().cycle();
        let color = |category: &Category| match category.shape() {
            Shape::State => Self::of_call(category).or_else(|| greens.next()),
            Shape::Instant => Some(Self::Lime),
        };
        trace.categories().iter().filter_map(color).collect()
    }

    fn of_call(category: &Category) -> Option<Self> {
        use Operation::*;
        Some(match category.function()?.operation() {
            Send | BufferedSend | Start => Self::Sky,
            Receive | MatchedReceive | Probe | MatchedProbe => Self::Blue,
            SendReceive => Self::Navy,
            Wait | Test => Self::Cyan,
            Collective(Flow::Barrier) => Self::Magenta,
            Collective(_) => Self::Violet,
            File | CollectiveFile => Self::Brown,
            Init | Finalize | CreateCommunicator | Other => Self::Pink,
            _ => Self::Lilac,
        })
    }

    /// Colours that tell a few ranks apart, and that nobody takes for waiting.
    pub fn of_rank(rank: u32) -> Self {
        [Self::Blue, Self::Green, Self::Magenta, Self::Cyan, Self::Olive, Self::Lilac, Self::Navy]
            [rank as usize % 7]
    }

    /// The colour of a stretch of time, by the shares of it that are work and waiting.
    pub fn of_shares(work: f64, waiting: f64) -> Self {
        match waiting {
            0.6.. => Self::Red,
            0.4.. => Self::Orange,
            0.25.. => Self::Amber,
            0.15.. => Self::Yellow,
            _ if work < 0.5 => Self::Sky,
            _ => Self::Green,
        }
    }
}
