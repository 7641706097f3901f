//! Folding each thread's events into whole states, instants and readings of counters.
//!
//! The events of one moment may be spread over several lines, so each moment is held until the
//! thread's next one.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::labels::{COLLECTIVE, Labels, Meaning};
use crate::{Error, ErrorKind, Place, Result, limits};

/// An event, with the details of its moment.
#[derive(Clone)]
pub struct Happening {
    pub place: Place,
    pub time: u64,
    pub kind: i64,
    pub value: i64,
    pub details: Rc<[(i64, i64)]>,
    /// Whether it repeats the value of the collective call that it ends. Extrae of 2004 does that.
    pub is_repeat: bool,
}

impl Happening {
    pub fn detail(&self, wanted: i64) -> Option<i64> {
        self.details.iter().find(|detail| detail.0 == wanted).map(|detail| detail.1)
    }
}

pub enum Folded {
    /// Its start, and its end if it has one.
    State(Happening, Option<u64>),
    Instant(Happening),
    Counter(Happening),
    /// An end whose start is not in the trace.
    Unstarted(Happening),
}

pub type Sink<'s> = &'s mut dyn FnMut(Folded) -> Result<()>;

#[derive(Default)]
struct Thread {
    time: u64,
    moment: Vec<(i64, i64)>,
    /// By type, with the innermost last.
    open: BTreeMap<i64, Vec<Happening>>,
}

pub struct Threads<'a> {
    labels: &'a Labels,
    threads: BTreeMap<Place, Thread>,
}

impl<'a> Threads<'a> {
    pub fn new(labels: &'a Labels) -> Self {
        Self { labels, threads: BTreeMap::new() }
    }

    pub fn push(
        &mut self,
        place: Place,
        time: u64,
        events: &[(i64, i64)],
        sink: Sink<'_>,
    ) -> Result<()> {
        let thread = self.threads.entry(place).or_default();
        if time != thread.time {
            thread.end_moment(place, self.labels, sink)?;
        }
        thread.time = time;
        thread.moment.extend(events);
        Ok(())
    }

    pub fn finish(self, sink: Sink<'_>) -> Result<()> {
        for (place, mut thread) in self.threads {
            thread.end_moment(place, self.labels, sink)?;
            thread
                .open
                .into_values()
                .flatten()
                .try_for_each(|start| sink(Folded::State(start, None)))?;
        }
        Ok(())
    }
}

impl Thread {
    fn end_moment(&mut self, place: Place, labels: &Labels, sink: Sink<'_>) -> Result<()> {
        let is_detail =
            |&(kind, value): &(i64, i64)| value != 0 && labels.meaning(kind) == Meaning::Detail;
        let details: Rc<[_]> = self.moment.iter().copied().filter(is_detail).collect();
        for (kind, value) in self.moment.drain(..) {
            let event = || Happening {
                place,
                time: self.time,
                kind,
                value,
                details: Rc::clone(&details),
                is_repeat: false,
            };
            let meaning = labels.meaning(kind);
            match meaning {
                Meaning::Detail => {}
                Meaning::Counter => sink(Folded::Counter(event()))?,
                Meaning::Instant => sink(Folded::Instant(event()))?,
                Meaning::State | Meaning::NestedState => {
                    let open = self.open.entry(kind).or_default();
                    let is_repeat =
                        kind == COLLECTIVE && open.last().is_some_and(|last| last.value == value);
                    match open.pop_if(|last| {
                        value == 0 || meaning == Meaning::State || is_repeat || last.is_repeat
                    }) {
                        Some(start) => sink(Folded::State(start, Some(self.time)))?,
                        None if value == 0 => sink(Folded::Unstarted(event()))?,
                        None => {}
                    }
                    open.extend((value != 0).then(|| Happening { is_repeat, ..event() }));
                    if open.len() > limits::NESTING as usize {
                        let message = format!(
                            "the states open at once on {place} pass the nesting limit of {}",
                            limits::NESTING
                        );
                        return Err(Error::new(ErrorKind::Limit, message));
                    }
                }
            }
        }
        Ok(())
    }
}
