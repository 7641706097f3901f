//! The open states of one thread.

use std::num::NonZero;

use foldhash::HashMap;

use super::{Call, State};
use crate::{
    CategoryId, Collective, Error, ErrorKind, Mark, Pairing, Place, Polling, Result, Role, Time,
    limits,
};

/// The open states that are searched one by one. Starts that never end can pile up far deeper.
const SHALLOW: usize = 64;

#[derive(Clone, Debug, Default)]
pub(super) struct Stack<'a> {
    /// In the order in which they started.
    open: Vec<Open<'a>>,
    /// How many of each kind started deeper than [`SHALLOW`], which spares an end that has no
    /// start from searching them all.
    deep: HashMap<Kind, u32>,
    /// The position of the first MPI call among them.
    outermost_call: Option<usize>,
    /// When the latest of them became the latest.
    top_since: Time,
}

#[derive(Clone, Copy, Debug)]
struct Open<'a> {
    start: Time,
    place: Place,
    mark: Mark<'a>,
    number: NonZero<u64>,
    is_call: bool,
    is_deep: bool,
    self_time: f64,
    collective: Option<Collective>,
    polling: Option<Polling>,
}

/// What a start and its end share.
type Kind = (CategoryId, Pairing);

impl Open<'_> {
    #[inline(always)]
    fn kind(&self) -> Kind {
        (self.mark.category, self.mark.pairing)
    }
}

impl<'a> Stack<'a> {
    #[inline(always)]
    pub fn enter(
        &mut self,
        start: Time,
        place: Place,
        mark: &Mark<'a>,
        role: Role,
        number: NonZero<u64>,
    ) -> Result<()> {
        let is_deep = self.open.len() >= SHALLOW;
        if is_deep {
            self.note_deep(place, (mark.category, mark.pairing))?;
        }
        self.charge_top(start);
        if role.is_mpi() && self.outermost_call.is_none() {
            self.outermost_call = Some(self.open.len());
        }
        self.open.push(Open {
            start,
            place,
            mark: *mark,
            number,
            is_call: role.is_mpi(),
            is_deep,
            self_time: 0.0,
            collective: None,
            polling: None,
        });
        Ok(())
    }

    /// Closes the latest open state that `mark` can end.
    #[inline(always)]
    pub fn leave(&mut self, end: Time, mark: &Mark<'a>) -> Option<State<'a>> {
        let kind = (mark.category, mark.pairing);
        let depth = match self.open.last()? {
            top if top.kind() == kind => self.open.len() - 1,
            _ => self.find(kind)?,
        };
        let mut state = self.close(depth, end);
        if !mark.cargo.is_empty() {
            state.cargo = mark.cargo;
        }
        Some(state)
    }

    /// Closes the latest open state, which has no end of its own.
    pub fn abandon(&mut self, end: Time) -> Option<State<'a>> {
        let depth = self.open.len().checked_sub(1)?;
        Some(State { finished: false, ..self.close(depth, end) })
    }

    #[inline]
    pub fn call(&self) -> Option<Call> {
        let open = &self.open[self.outermost_call?];
        let Mark { category, site, .. } = open.mark;
        Some(Call { category, start: open.start, site, number: open.number })
    }

    pub fn describe_collective(&mut self, details: Collective) {
        if let Some(open) = self.open.iter_mut().rev().take(SHALLOW).find(|open| open.is_call) {
            open.collective = Some(details);
        }
    }

    pub fn describe_polling(&mut self, polling: Polling) {
        if let Some(open) = self.open.last_mut() {
            open.polling = Some(polling);
        }
    }

    #[cold]
    fn find(&self, kind: Kind) -> Option<usize> {
        let candidates = match self.open.get(..SHALLOW) {
            Some(shallow) if !self.deep.contains_key(&kind) => shallow,
            _ => &self.open,
        };
        candidates.iter().rposition(|open| open.kind() == kind)
    }

    #[inline(always)]
    fn close(&mut self, depth: usize, end: Time) -> State<'a> {
        self.charge_top(end);
        let open = self.open[depth];
        if open.is_deep {
            self.forget_deep(open.kind());
        }
        let overlaps = depth + 1 < self.open.len();
        if overlaps {
            self.open.remove(depth);
        } else {
            self.open.truncate(depth);
        }
        let call = match self.outermost_call {
            Some(position) if position < depth => self.call(),
            Some(_) => {
                self.outermost_call =
                    (depth..self.open.len()).find(|&position| self.open[position].is_call);
                None
            }
            None => None,
        };
        State {
            category: open.mark.category,
            place: open.place,
            start: open.start,
            end,
            cargo: open.mark.cargo,
            finished: true,
            depth: depth as u32,
            parent_start: depth.checked_sub(1).map(|parent| self.open[parent].start),
            overlaps,
            self_time: open.self_time,
            call,
            collective: open.collective,
            polling: open.polling,
            site: open.mark.site,
            number: open.number,
        }
    }

    #[cold]
    fn note_deep(&mut self, place: Place, kind: Kind) -> Result<()> {
        if self.open.len() >= limits::NESTING as usize {
            let message = format!(
                "the states open at once on {place} pass the nesting limit of {}",
                limits::NESTING
            );
            return Err(Error::new(ErrorKind::Limit, message));
        }
        *self.deep.entry(kind).or_default() += 1;
        Ok(())
    }

    #[cold]
    fn forget_deep(&mut self, kind: Kind) {
        if let Some(count @ 2..) = self.deep.remove(&kind) {
            self.deep.insert(kind, count - 1);
        }
    }

    #[inline]
    fn charge_top(&mut self, now: Time) {
        if let Some(top) = self.open.last_mut() {
            top.self_time += now - self.top_since;
        }
        self.top_since = now;
    }
}
