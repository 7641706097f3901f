//! Summary slices, which stand for many states and carry their counts and times by name.

use foldhash::HashMap;
use trace_format::{CategoryId, Trace};

use crate::export::arguments::Argument;
use crate::export::perfetto::colors::Color;
use crate::export::perfetto::encoder::{Slice, shown_name};
use crate::export::perfetto::pace::Nanos;

/// The distinct names of a trace's categories, of which several may have the same.
pub struct Names {
    of_category: Vec<u32>,
    /// For each name, what the arguments with its count and with its seconds are called.
    arguments: Vec<[String; 2]>,
}

impl Names {
    pub fn new(trace: &Trace) -> Self {
        let (mut numbers, mut arguments) = (HashMap::default(), Vec::new());
        let number = |name| {
            *numbers.entry(name).or_insert_with(|| {
                arguments.push([format!("{name} (count)"), format!("{name} (s)")]);
                arguments.len() as u32 - 1
            })
        };
        let names = trace.categories().iter().map(|category| shown_name(category.name()));
        Self { of_category: names.map(number).collect(), arguments }
    }

    #[inline]
    pub fn of(&self, category: CategoryId) -> u32 {
        self.of_category[category.index()]
    }
}

/// The count and the time of each name that occurs, sorted by name.
#[derive(Clone, Default)]
pub struct Tally(Vec<(u32, u64, Nanos)>);

impl Tally {
    /// Returns whether the name is new here.
    #[inline]
    pub fn add(&mut self, name: u32, count: u64, time: Nanos) -> bool {
        match self.0.binary_search_by_key(&name, |entry| entry.0) {
            Ok(at) => {
                let entry = &mut self.0[at];
                (entry.1, entry.2) = (entry.1 + count, entry.2.saturating_add(time));
                false
            }
            Err(at) => {
                self.0.insert(at, (name, count, time));
                true
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|&(name, count, time)| _ = self.add(name, count, time));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// How some ranks spent a stretch of time, in nanoseconds summed over the ranks.
#[derive(Clone, Copy, Default)]
pub struct Load {
    /// The time for which they were logging.
    pub logged: f64,
    pub in_mpi: f64,
    /// The part of the time in MPI that the analysis found to be waiting.
    pub waiting: f64,
}

impl Load {
    /// The time outside MPI.
    pub fn work(self) -> f64 {
        (self.logged - self.in_mpi).max(0.0)
    }
}

/// What one summary slice says.
pub struct Summary<'a> {
    pub times: [Nanos; 2],
    pub tally: &'a Tally,
    pub load: Load,
    /// The ranks to cut out with it, where all of them would be too many.
    pub ranks: Option<&'a str>,
}

impl Summary<'_> {
    pub fn slice<'n>(&self, names: &'n Names) -> Slice<'n> {
        let Load { logged, waiting, .. } = self.load;
        let mut slice = Slice::new("summary", "summary", Color::Green);
        if logged >= 1.0 {
            let [work, waiting] = [self.load.work(), waiting].map(|part| (part / logged).min(1.0));
            // Perfetto colours JSON by the words of a name, so the larger share comes first.
            let [work_text, waiting_text] = [(work, "work"), (waiting, "waiting")]
                .map(|(share, what)| format!("{:.0}% {what}", 100.0 * share));
            slice.name = match waiting > work {
                true => format!("{waiting_text}, {work_text}").into(),
                false => format!("{work_text}, {waiting_text}").into(),
            };
            slice.color = Color::of_shares(work, waiting);
        }
        slice.add("options", Argument::Text(self.options()));
        slice.add("waiting_s", Argument::Real(waiting.round() / 1e9));
        for &(name, count, time) in &self.tally.0 {
            let [count_name, time_name] = &names.arguments[name as usize];
            slice.add(count_name, Argument::Integer(count as i64));
            slice.add(time_name, Argument::Real(time as f64 / 1e9));
        }
        slice
    }

    /// The options that cut the summary's moment out, with a nanosecond to spare for rounding.
    fn options(&self) -> String {
        let [start, end] = self.times;
        let [from, until] = [start.saturating_sub(1), end + 1].map(|time| time as f64 / 1e9);
        let ranks = self.ranks.map_or(String::new(), |ranks| format!("--ranks {ranks} "));
        format!("{ranks}--from {from} --until {until}")
    }
}
