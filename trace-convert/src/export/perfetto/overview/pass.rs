//! One pass over the selection, which draws the overview at one resolution.

use foldhash::HashMap;
use trace_format::timeline::{Endpoint, Item, Message, State};
use trace_format::{Direction, Place, Time, Warnings};

use super::bins::Bins;
use super::rows::Rows;
use super::summary::Names;
use super::sums::{Counters, GroupSums, Part};
use super::thread::{Drawing, Link, ThreadRow};
use crate::analysis::Report;
use crate::error::{Error, Result};
use crate::export::perfetto::canvas::Canvas;
use crate::export::perfetto::colors::Color;
use crate::export::perfetto::diagnosis;
use crate::export::perfetto::encoder::{Encoder, Slice, Span};
use crate::export::perfetto::pace::Nanos;
use crate::export::perfetto::scene::{self, Viewer};
use crate::export::perfetto::tracks::Parent;
use crate::export::waits::{self, Waits};
use crate::selection::{Choice, Selection};
use crate::text::{counted, duration};

/// The least that a name adds to a summary, with its count and its time.
const BYTES_OF_ENTRY: u64 = 40;

pub struct Plan<'a> {
    pub selection: &'a Selection,
    pub report: &'a Report,
    pub choice: Option<&'a Choice>,
    pub rows: &'a Rows<'a>,
    /// Into how many parts the run is divided. A state that is shorter than one is summed up.
    pub bins: usize,
    /// A call with a longer wait than this is kept all the same.
    pub costly: Nanos,
    pub most_bytes: u64,
}

impl<'a> Plan<'a> {
    /// Returns what the overview holds in words, and its warnings, unless it grows too large.
    pub fn draw(
        &'a self,
        mut canvas: Canvas<'a, impl Encoder>,
    ) -> Result<Option<(String, Warnings)>> {
        let (trace, (start, end)) = (self.selection.trace(), self.selection.span());
        let times = [canvas.nanos(start), canvas.nanos(end)];
        let bins = Bins::new(times, self.bins);
        let top = diagnosis::draw_top(&mut canvas, self.selection, self.report, bins.width)?;
        let counters = Counters::new(&mut canvas, top, times)?;
        for (position, rank) in self.rows.drawn.iter().enumerate() {
            let mark = if position < self.rows.named { " ← diagnosis" } else { "" };
            canvas.list_rank(top, rank.number(), format!("{rank}{mark}"))?;
        }
        let (names, width, costly) = (Names::new(trace), bins.width, self.costly);
        let mut pass = Pass {
            plan: self,
            drawing: Drawing {
                canvas,
                names,
                width,
                costly,
                ranks: self.rows.drawn_ranks(),
                summaries: 0,
            },
            waits: Waits::new(self.selection, self.report),
            ranks: vec![RankState::default(); trace.world_size() as usize],
            threads: Vec::new(),
            further_threads: HashMap::default(),
            counters,
            groups: GroupSums::new(bins, self.rows.groups.len()),
        };
        let mut warnings = match scene::play(self.selection, &mut pass) {
            Err(_) if pass.is_too_large() => return Ok(None),
            outcome => outcome?,
        };

        pass.add_logged_times();
        let Pass { mut drawing, mut threads, mut counters, mut groups, mut waits, .. } = pass;
        threads.iter_mut().try_for_each(|thread| thread.finish(&mut drawing))?;
        let Drawing { mut canvas, names, summaries, .. } = drawing;
        for wait in waits.rest() {
            let wait = wait?;
            let times = [wait.start, wait.end].map(|time| canvas.nanos(time));
            counters.add(times, |load| &mut load.waiting, 1.0);
            match self.rows.group_of(wait.rank, wait.thread) {
                Some(group) => groups.add(group, times, |load| &mut load.waiting, 1.0),
                None => canvas.last_part(waits::place(&wait), &diagnosis::wait(&wait))?,
            }
        }
        counters.draw(&mut canvas.encoder, self.selection.ranks().count())?;
        let summaries = summaries + groups.draw(&mut canvas, top, &self.rows.groups, &names)?;
        let description = self.describe(width, summaries);
        let track = canvas.add_track(Parent::Top(top), "about", None)?;
        let about = Slice::new("about", description.as_str(), Color::Lime);
        canvas.slice(track, Span::new(times[0], times[1]), &about)?;
        canvas.encoder.finish()?;
        warnings.merge(canvas.warnings);
        Ok((canvas.encoder.position() <= self.most_bytes).then_some((description, warnings)))
    }

    fn describe(&self, width: Nanos, summaries: u64) -> String {
        let (all, drawn) = (self.selection.ranks().count() as u64, self.rows.drawn.len() as u64);
        let ranks = match all - drawn {
            0 => counted(all, "rank"),
            _ => format!("{drawn} of {}, and sums up the others by host", counted(all, "rank")),
        };
        format!(
            "the overview draws {ranks}; states under {} are in {}, whose argument `options` cuts them out in full",
            duration(width as f64 / 1e9),
            counted(summaries, "summary slice")
        )
    }
}

#[derive(Clone, Copy, Default)]
struct RankState {
    /// The times of its first event and of its latest.
    logged: Option<[Time; 2]>,
    /// The first of its threads to call MPI, which says whether the rank works or waits.
    calling_thread: Option<u32>,
    /// The position of its first thread's row.
    row: Option<usize>,
}

struct Pass<'a, E> {
    plan: &'a Plan<'a>,
    drawing: Drawing<'a, E>,
    waits: Waits<'a>,
    /// By world rank.
    ranks: Vec<RankState>,
    threads: Vec<ThreadRow<'a>>,
    /// The positions of the other threads' rows, by rank and thread.
    further_threads: HashMap<(u32, u32), usize>,
    counters: Counters,
    groups: GroupSums,
}

impl<'a, E: Encoder> Viewer<'a> for Pass<'a, E> {
    #[inline(never)]
    fn item(&mut self, item: &Item<'a>) -> Result<()> {
        let choice = self.plan.choice;
        match item {
            Item::State(state) => self.state(item, state)?,
            Item::Instant(instant)
                if choice.is_none_or(|choice| choice.keeps(instant.category)) =>
            {
                match self.row_of(instant.place) {
                    Ok(row) => self.threads[row].instant(&self.drawing, instant),
                    Err(group) => {
                        let time = self.drawing.canvas.nanos(instant.time);
                        self.groups.count(
                            group,
                            self.drawing.names.of(instant.category),
                            [time; 2],
                        );
                    }
                }
            }
            Item::Message(message) => {
                self.message(Some(message), [&message.receive, &message.send])?
            }
            Item::Unmatched(end) => self.message(None, [end])?,
            _ => {}
        }
        // The caller knows this error by asking the same question.
        if self.is_too_large() { Err(Error::cancelled()) } else { Ok(()) }
    }

    /// Paused time is nobody's work. A rank's row shows its long pauses.
    fn pause(&mut self, rank: u32, start: Time, end: Time) -> Result<()> {
        self.tick(rank, end);
        let times = [start, end].map(|time| self.drawing.canvas.nanos(time));
        self.add_load(rank, times, |load| &mut load.logged, -1.0);
        if times[1] - times[0] >= self.drawing.width && self.plan.rows.group_of(rank, 0).is_none() {
            self.drawing.canvas.pause(rank, start, end)?;
        } else if let Some(row) = self.ranks[rank as usize].row {
            self.threads[row].pause(times);
        }
        Ok(())
    }

    #[inline(always)]
    fn tick(&mut self, rank: u32, time: Time) {
        self.ranks[rank as usize].logged.get_or_insert([time; 2])[1] = time;
    }
}

impl<'a, E: Encoder> Pass<'a, E> {
    #[inline]
    fn is_too_large(&self) -> bool {
        let to_come = self.groups.entries * BYTES_OF_ENTRY;
        self.drawing.canvas.encoder.position() + to_come > self.plan.most_bytes
    }

    /// The position of a thread's row, or else its group.
    #[inline]
    fn row_of(&mut self, place: Place) -> Result<usize, usize> {
        let Place { rank, thread, .. } = place;
        if let Some(group) = self.plan.rows.group_of(rank, thread) {
            return Err(group);
        }
        let add = || {
            self.threads.push(ThreadRow::new(place));
            self.threads.len() - 1
        };
        Ok(match thread {
            0 => *self.ranks[rank as usize].row.get_or_insert_with(add),
            _ => *self.further_threads.entry((rank, thread)).or_insert_with(add),
        })
    }

    #[inline]
    fn state(&mut self, item: &Item<'a>, state: &State<'a>) -> Result<()> {
        let Place { rank, thread, .. } = state.place;
        let times = [state.start, state.end].map(|time| self.drawing.canvas.nanos(time));
        let category = self.plan.selection.trace().category(state.category);
        let length = (times[1] - times[0]) as f64;
        let in_mpi = (state.call.is_none() && category.is_mpi()).then(|| {
            (length - state.polling.map_or(0.0, |polling| polling.elsewhere * 1e9)).max(0.0)
        });
        let row = self.row_of(state.place);
        let waits = self.waits.of(state)?;

        if let Some(in_mpi) = in_mpi
            && *self.ranks[rank as usize].calling_thread.get_or_insert(thread) == thread
        {
            let mut add = |times, part: Part, weight| {
                self.counters.add(times, part, weight);
                if let Err(group) = row {
                    self.groups.add(group, times, part, weight);
                }
            };
            add(times, |load| &mut load.in_mpi, in_mpi / length.max(1.0));
            for wait in waits {
                let times = [wait.start, wait.end].map(|time| self.drawing.canvas.nanos(time));
                add(times, |load| &mut load.waiting, 1.0);
            }
        }
        match row {
            _ if self.plan.choice.is_some_and(|choice| !choice.keeps_state(state)) => {}
            Ok(row) => self.threads[row].state(&mut self.drawing, (item, state), in_mpi, waits)?,
            Err(group) => self.groups.count(group, self.drawing.names.of(state.category), times),
        }
        Ok(())
    }

    /// Counts a message's bytes, and draws it if one of its `ends` is in a call that is kept.
    #[inline]
    fn message<const N: usize>(
        &mut self,
        whole: Option<&Message>,
        ends: [&Endpoint; N],
    ) -> Result<()> {
        let send = ends.iter().find(|end| end.half.direction == Direction::Send);
        if let Some((send, bytes)) = send.and_then(|send| Some((send, send.half.size.bytes()?))) {
            self.counters.add_bytes(self.drawing.canvas.nanos(send.time), bytes);
        }
        if self.plan.choice.is_some_and(|choice| !choice.messages) {
            return Ok(());
        }
        let rows = ends.map(|end| self.row_of(end.place).ok());
        let whole = whole.filter(|_| rows.iter().all(Option::is_some));
        let link = |end: &Endpoint| whole.map_or(Link::End(*end), |message| Link::Whole(*message));
        let drawn = ends.into_iter().zip(rows).filter_map(|(end, row)| Some((end, row?)));
        if let Some((end, _)) =
            drawn.clone().find(|&(end, row)| self.threads[row].takes_at_once(end))
        {
            return Ok(link(end).draw(&mut self.drawing.canvas)?);
        }
        // Of two calls that are under way, the one that started first is the likelier to be kept.
        let open = drawn.filter(|&(end, row)| self.threads[row].is_in_open_call(end));
        if let Some((end, row)) =
            open.min_by_key(|(end, _)| end.call.map(|call| call.start.sort_key()))
        {
            self.threads[row].hold(link(end));
        }
        Ok(())
    }

    fn add_load(&mut self, rank: u32, times: [Nanos; 2], part: Part, weight: f64) {
        self.counters.add(times, part, weight);
        if let Some(group) = self.plan.rows.group_of(rank, 0) {
            self.groups.add(group, times, part, weight);
        }
    }

    /// A rank neither works nor waits before its log starts or after it stops.
    fn add_logged_times(&mut self) {
        for rank in 0..self.ranks.len() {
            if let Some(times) = self.ranks[rank].logged {
                let times = times.map(|time| self.drawing.canvas.nanos(time));
                self.add_load(rank as u32, times, |load| &mut load.logged, 1.0);
            }
        }
    }
}
