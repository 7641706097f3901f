//! Merged RLOG.
//!
//! The file holds its arrows by time and then its states by rank and level, each behind a count,
//! so both pass through scratch files.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::sorting::sort_by_key;
use foldhash::HashSet;
use trace_format::rlog::{Arrow, Description, Interval, Writer};
use trace_format::timeline::{Item, Message, State};
use trace_format::{ByteOrder, Category, Shape, Time, Trace, Warnings};

use super::losses::Losses;
use crate::export::losses::fit_text;
use crate::export::output::Output;
use crate::selection::Selection;

use crate::scratch::Sorter;

const NAME_WIDTH: usize = 40;

pub fn write(selection: &Selection, out: &mut Output<'_>) -> Result<Warnings> {
    let trace = selection.trace();
    let mut sections = Sections {
        ids: state_ids(trace),
        // A level, if only an empty one, gives each rank a section.
        levels: selection.ranks().map(|rank| (rank.number(), vec![0])).collect(),
        intervals: Sorter::new(&selection.context().temp_dir),
        arrows: Sorter::new(&selection.context().temp_dir),
        losses: Losses::new(selection),
    };
    let mut warnings = selection.items(|item| sections.push(item))?;
    let Sections { ids, levels, intervals, arrows, losses } = sections;
    warnings.merge(losses.warnings);

    let colors: Vec<_> = trace.categories().iter().map(color_text).collect();
    let descriptions = descriptions(trace, &ids, &colors, &mut warnings);
    let [lowest, highest] = [levels.keys().next(), levels.keys().next_back()]
        .map(|rank| rank.map_or(0, |&rank| rank as i32));
    let mut writer = Writer::new(out, ByteOrder::Little, lowest..=highest, &descriptions)?;
    if arrows.count() > 0 {
        writer.begin_arrows(arrows.count())?;
        for entry in arrows.finish()? {
            writer.write_arrow(&unpack_arrow(entry?))?;
        }
    }
    let mut intervals = intervals.finish()?;
    for (rank, counts) in levels {
        writer.begin_rank(rank as i32, &counts)?;
        for _ in 0..counts.iter().sum() {
            let entry = intervals
                .next()
                .ok_or_else(|| std::io::Error::other("a scratch file was cut short"))??;
            writer.write_interval(&unpack_interval(entry))?;
        }
    }
    writer.finish()?;
    Ok(warnings)
}

struct Sections<'a> {
    /// By category.
    ids: Vec<i32>,
    /// How many states each rank has at each level.
    levels: BTreeMap<u32, Vec<u64>>,
    intervals: Sorter<[u64; 4]>,
    arrows: Sorter<[u64; 5]>,
    losses: Losses<'a>,
}

impl Sections<'_> {
    fn push(&mut self, item: &Item<'_>) -> Result<()> {
        match item {
            Item::State(state) => return self.push_state(state),
            Item::Message(message) => return self.push_message(message),
            Item::Instant(instant) => self.losses.instant(instant),
            _ => {}
        }
        Ok(())
    }

    fn push_state(&mut self, state: &State<'_>) -> Result<()> {
        self.losses.place(state.place);
        self.losses.cargo(state.category, state.place, state.cargo);
        let counts = self.levels.entry(state.place.rank).or_default();
        let level = state.depth as usize;
        counts.resize(counts.len().max(level + 1), 0);
        counts[level] += 1;
        let key = join(state.place.rank as i32, state.depth as i32);
        let id = join(0, self.ids[state.category.index()]);
        self.intervals.push([key, id, bits(state.start), bits(state.end)])
    }

    fn push_message(&mut self, Message { send, receive, .. }: &Message) -> Result<()> {
        self.losses.place(send.place);
        self.losses.place(receive.place);
        let elements = self.losses.elements(send.place, send.half.size);

        self.arrows.push([
            send.time.max(receive.time).sort_key(),
            join(send.place.rank as i32, receive.place.rank as i32),
            join(send.half.tag, elements),
            bits(send.time),
            bits(receive.time),
        ])
    }
}

fn unpack_interval([key, id, start, end]: [u64; 4]) -> Interval {
    let ((rank, level), (_, state)) = (split(key), split(id));
    Interval { rank, state, level, start: time(start), end: time(end) }
}

fn unpack_arrow([_, ranks, envelope, sent, received]: [u64; 5]) -> Arrow {
    let ((from, to), (tag, elements)) = (split(ranks), split(envelope));
    Arrow { from, to, tag, elements, sent: time(sent), received: time(received) }
}

fn join(high: i32, low: i32) -> u64 {
    u64::from(high as u32) << 32 | u64::from(low as u32)
}

fn split(word: u64) -> (i32, i32) {
    ((word >> 32) as i32, word as i32)
}

fn bits(time: Time) -> u64 {
    time.seconds().to_bits()
}

fn time(bits: u64) -> Time {
    Time::from_seconds(f64::from_bits(bits))
}

/// The id of each state: its own, unless that is taken or means something else in RLOG.
fn state_ids(trace: &Trace) -> Vec<i32> {
    let mut taken = HashSet::from_iter([Description::ARROW.state]);
    let keep = |category: &Category| {
        let state = category.number().filter(|_| category.shape() == Shape::State)?;
        let description = Description { state, color: b"", name: category.name().as_bytes() };
        (state >= 0 && !description.is_arrow() && taken.insert(state)).then_some(state)
    };
    let kept: Vec<_> = trace.categories().iter().map(keep).collect();
    let mut fresh = (Description::DISK.state + 1..).filter(|id| !taken.contains(id));
    kept.into_iter().filter_map(|id| id.or_else(|| fresh.next())).collect()
}

fn color_text(category: &Category) -> String {
    let [red, green, blue] = category.color().rgb();
    format!("{red:3} {green:3} {blue:3}")
}

/// The descriptions in the order of `irlog2rlog`: the latest first, and the tracer's own last.
fn descriptions<'a>(
    trace: &'a Trace,
    ids: &[i32],
    colors: &'a [String],
    warnings: &mut Warnings,
) -> Vec<Description<'a>> {
    let mut descriptions: Vec<_> = (trace.categories().iter().zip(ids).zip(colors).rev())
        .filter(|((category, _), _)| category.shape() == Shape::State)
        .map(|((category, &state), color)| Description {
            state,
            color: color.as_bytes(),
            name: fit_text(category.name(), NAME_WIDTH, warnings).as_bytes(),
        })
        .chain([Description::ARROW])
        .collect();
    sort_by_key(&mut descriptions, |description| description.name == Description::DISK.name);
    descriptions
}
