//! The row of a thread that the overview draws: which of its states and messages are kept.

use std::io;

use trace_format::timeline::{Endpoint, Instant, Item, Message, State};
use trace_format::{Place, Time};

use super::folding::{Folding, Short};
use super::summary::{Load, Names, Summary};
use crate::analysis::Wait;
use crate::export::perfetto::canvas::Canvas;
use crate::export::perfetto::diagnosis;
use crate::export::perfetto::encoder::{Encoder, Span};
use crate::export::perfetto::pace::{Nanos, nanos};

/// The most messages that are drawn for one call.
const MESSAGES_OF_CALL: usize = 8;
/// Of the states that lie in this many others, only MPI calls are kept. Recursion, and starts that
/// never end, can pile up any number of long states.
const DEPTH: u32 = 16;

/// What the rows of all threads draw with.
pub struct Drawing<'a, E> {
    pub canvas: Canvas<'a, E>,
    pub names: Names,
    /// The length of the shortest state that is kept, and of the longest summary.
    pub width: Nanos,
    /// A call with a longer wait than this is kept too.
    pub costly: Nanos,
    /// The ranks that a summary cuts out, unless that is all of them.
    pub ranks: Option<String>,
    pub summaries: u64,
}

/// A message, or one end of it if the other's thread is not drawn.
#[derive(Clone, Copy)]
pub enum Link {
    Whole(Message),
    End(Endpoint),
}

impl Link {
    pub fn draw(&self, canvas: &mut Canvas<'_, impl Encoder>) -> io::Result<()> {
        match self {
            Self::Whole(message) => canvas.arrow(message),
            Self::End(end) => canvas.lone_end(end),
        }
    }
}

pub struct ThreadRow<'a> {
    place: Place,
    folding: Folding<'a>,
    /// The start of the latest MPI call that has ended, and how many more messages it may show.
    last_call: Option<(Time, usize)>,
    /// The messages of the call that is under way, which are drawn if it is kept.
    links: Vec<Link>,
}

impl<'a> ThreadRow<'a> {
    pub fn new(place: Place) -> Self {
        Self { place, folding: Folding::default(), last_call: None, links: Vec::new() }
    }

    /// Draws or folds a state. `in_mpi` is its time in MPI if it is a call that lies in no other.
    #[inline]
    pub fn state(
        &mut self,
        drawing: &mut Drawing<'_, impl Encoder>,
        (item, state): (&Item<'a>, &State<'a>),
        in_mpi: Option<f64>,
        waits: &[Wait],
    ) -> io::Result<()> {
        let [start, end] = [state.start, state.end].map(|time| drawing.canvas.nanos(time));
        let lengths = waits.iter().map(|wait| nanos(wait.start, wait.end));
        let is_notable = end - start >= drawing.width
            || !state.finished
            || lengths.clone().any(|length| length > drawing.costly)
            || self.folding.is_around_drawn(start) && !state.overlaps;
        let is_kept = is_notable && (state.depth < DEPTH || in_mpi.is_some());
        if in_mpi.is_some() {
            let room = if is_kept { MESSAGES_OF_CALL - self.links.len() } else { 0 };
            self.last_call = Some((state.start, room));
            let mut links = self.links.drain(..).filter(|_| is_kept);
            links.try_for_each(|link| link.draw(&mut drawing.canvas))?;
        }
        if is_kept {
            if !state.overlaps {
                self.folding.close(end);
                self.draw_done(drawing)?;
            }
            let parts: Vec<_> = waits.iter().map(diagnosis::wait).collect();
            return drawing.canvas.detailed_state(state, &[], &parts);
        }
        let waiting = lengths.sum::<Nanos>() as f64;
        let load = Load { logged: 0.0, in_mpi: in_mpi.unwrap_or(0.0), waiting };
        let parent_start = state.parent_start.map(|time| drawing.canvas.nanos(time));
        let name = drawing.names.of(state.category);
        let short = Short { item, name, start, end, parent_start, load };
        match state.overlaps || is_notable {
            true => self.folding.count(&short, drawing.width),
            false => self.folding.fold(&short, drawing.width),
        }
        self.draw_done(drawing)
    }

    pub fn instant(&mut self, drawing: &Drawing<'_, impl Encoder>, instant: &Instant<'a>) {
        let (time, name) = (drawing.canvas.nanos(instant.time), drawing.names.of(instant.category));
        let (item, load) = (&Item::Instant(*instant), Load::default());
        let short = Short { item, name, start: time, end: time, parent_start: None, load };
        self.folding.count(&short, drawing.width);
    }

    /// Whether `end` is in a call that was kept and has room for it, which it then takes.
    #[inline]
    pub fn takes_at_once(&mut self, end: &Endpoint) -> bool {
        match (&mut self.last_call, end.call) {
            (Some((start, room @ 1..)), Some(call)) if *start == call.start => {
                *room -= 1;
                true
            }
            _ => false,
        }
    }

    /// Whether `end` is in the call that is under way.
    #[inline]
    pub fn is_in_open_call(&self, end: &Endpoint) -> bool {
        end.call.is_some_and(|call| self.last_call.is_none_or(|(start, _)| start < call.start))
    }

    /// Has a message drawn if the call that is under way is kept.
    #[inline]
    pub fn hold(&mut self, link: Link) {
        if self.links.len() < MESSAGES_OF_CALL {
            self.links.push(link);
        }
    }

    pub fn pause(&mut self, [start, end]: [Nanos; 2]) {
        self.folding.pause(end - start);
    }

    pub fn finish(&mut self, drawing: &mut Drawing<'_, impl Encoder>) -> io::Result<()> {
        self.folding.close(0);
        self.draw_done(drawing)
    }

    #[inline]
    fn draw_done(&mut self, drawing: &mut Drawing<'_, impl Encoder>) -> io::Result<()> {
        for run in self.folding.done.drain(..) {
            if let Some(item) = &run.only {
                drawing.canvas.item(item)?;
                continue;
            }
            let load = Load { logged: (run.end - run.start) as f64 + run.load.logged, ..run.load };
            let (times, ranks) = ([run.start, run.end], drawing.ranks.as_deref());
            let slice = Summary { times, tally: &run.tally, load, ranks }.slice(&drawing.names);
            let shares_start = run.parent_start == Some(run.start);
            let track = drawing.canvas.thread_track(self.place)?;
            drawing.canvas.slice(
                track,
                Span { shares_start, ..Span::new(run.start, run.end) },
                &slice,
            )?;
            drawing.summaries += 1;
        }
        Ok(())
    }
}
