//! Merged RLOG.
//!
//! The file holds its arrows by time and then its states by rank and level, each behind a count,
//! so both pass through scratch files.

use std::collections::BTreeMap;

use crate::error::Result;
use foldhash::HashSet;
use trace_format::rlog::{Arrow, Description, Interval, Writer};
use trace_format::timeline::{Item, Message, State};
use trace_format::{ByteOrder, Category, CommId, Shape, StandIn, Time, Trace, Warnings};

use super::Job;
use super::losses::Losses;
use super::stand_ins::{self, Drawn, StandIns};
use crate::export::losses::fit_text;
use crate::export::output::Output;

use crate::scratch::Sorter;

const NAME_WIDTH: usize = 40;

pub fn write(&Job { selection, .. }: &Job<'_>, out: &mut Output<'_>) -> Result<Warnings> {
    let trace = selection.trace();
    let mut sections = Sections {
        trace,
        ids: state_ids(trace),
        // A level, if only an empty one, gives each rank a section.
        levels: selection.ranks().map(|rank| (rank.number(), vec![0])).collect(),
        intervals: Sorter::new(&selection.context().temp_dir),
        arrows: Sorter::new(&selection.context().temp_dir),
        losses: Losses::new(selection),
        stand_ins: StandIns::default(),
    };
    sections
        .stand_ins
        .first(selection)
        .into_iter()
        .try_for_each(|it| sections.push_stand_in(it))?;
    let mut warnings = selection.items(|item| sections.push(item))?;
    let Sections { ids, levels, intervals, arrows, losses, stand_ins, .. } = sections;
    warnings.merge(losses.warnings);

    let colors: Vec<_> = trace.categories().iter().map(|it| color_text(it.color().rgb())).collect();
    let names: Vec<_> = stand_ins.used.iter().map(ToString::to_string).collect();
    let gray = color_text(stand_ins::COLOR.1);
    let mut descriptions = descriptions(trace, &ids, &colors, &mut warnings);
    for (name, &state) in names.iter().zip(&ids[colors.len()..]) {
        descriptions
            .insert(0, Description { state, color: gray.as_bytes(), name: name.as_bytes() });
    }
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
    trace: &'a Trace,
    /// By category, and then by the kind of stand-in.
    ids: Vec<i32>,
    /// How many states each rank has at each level.
    levels: BTreeMap<u32, Vec<u64>>,
    intervals: Sorter<[u64; 4]>,
    arrows: Sorter<[u64; 5]>,
    losses: Losses<'a>,
    stand_ins: StandIns,
}

impl Sections<'_> {
    fn push(&mut self, item: &Item<'_>) -> Result<()> {
        self.stand_ins.of(item).map_or(Ok(()), |it| self.push_stand_in(it))?;
        match item {
            Item::State(state) => return self.push_state(state),
            Item::Message(message) => return self.push_message(message),
            Item::Instant(instant)
                if instant.place.comm == CommId::WORLD
                    && self.trace.category(instant.category).name() == StandIn::FINALIZE =>
            {
                let drawn =
                    self.stand_ins.draw(StandIn::Finalize, instant.place, 0, [instant.time; 2]);
                return self.push_stand_in(drawn);
            }
            Item::Instant(instant) => self.losses.instant(instant),
            _ => {}
        }
        Ok(())
    }

    fn push_state(&mut self, state: &State<'_>) -> Result<()> {
        self.losses.place(state.place);
        self.losses.cargo(state.category, state.place, state.cargo);
        let id = self.ids[state.category.index()];
        self.push_interval(id, state.place.rank, state.depth, [state.start, state.end])
    }

    fn push_stand_in(&mut self, Drawn { kind, place, depth, start, end }: Drawn) -> Result<()> {
        let id = self.ids[self.ids.len() - stand_ins::KINDS + kind];
        self.push_interval(id, place.rank, depth, [start, end])
    }

    fn push_interval(
        &mut self,
        id: i32,
        rank: u32,
        depth: u32,
        [start, end]: [Time; 2],
    ) -> Result<()> {
        let (counts, level) = (self.levels.entry(rank).or_default(), depth as usize);
        counts.resize(counts.len().max(level + 1), 0);
        counts[level] += 1;
        self.intervals.push([join(rank as i32, depth as i32), join(0, id), bits(start), bits(end)])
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
    kept.into_iter()
        .chain([None; stand_ins::KINDS])
        .filter_map(|id| id.or_else(|| fresh.next()))
        .collect()
}

fn color_text([red, green, blue]: [u8; 3]) -> String {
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
    descriptions.sort_by_key(|description| description.name == Description::DISK.name);
    descriptions
}
