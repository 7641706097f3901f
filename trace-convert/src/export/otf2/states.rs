//! One thread's event file, in which states must nest and end, and time must not run backwards.

use trace_format::otf2::{Body, Record, Value};
use trace_format::{CategoryId, Pairing};

use super::file::FileWriter;
use crate::error::Result;

/// The most states that are started again after an end that they overlap. Any more are starts that
/// never end, and stay ended.
const RESTARTS: usize = 8;

/// How far down the open states an end looks for its start.
const SEARCH: usize = 1 << 10;

#[derive(Clone, Copy)]
pub struct Open {
    /// What its end will have.
    pub key: (CategoryId, Pairing),
    pub region: u32,
    pub is_mpi: bool,
}

pub struct States {
    pub file: FileWriter,
    /// The ticks of the records that are written next.
    pub now: u64,
    open: Vec<Open>,
    open_calls: u32,
}

impl States {
    pub fn new(file: FileWriter) -> Self {
        Self { file, now: 0, open: Vec::new(), open_calls: 0 }
    }

    #[inline]
    pub fn put(&mut self, body: Body<'_>) -> Result<()> {
        self.put_with(body, &[])
    }

    #[inline]
    pub fn put_with(&mut self, body: Body<'_>, attributes: &[(u32, Value)]) -> Result<()> {
        Ok(self.file.write(&Record { time: self.now, attributes: attributes.into(), body })?)
    }

    /// Writes a region of no length, with any event in it.
    pub fn put_moment(&mut self, region: u32, body: Option<Body<'_>>) -> Result<()> {
        let bodies = [Some(Body::Enter { region }), body, Some(Body::Leave { region })];
        bodies.into_iter().flatten().try_for_each(|body| self.put(body))
    }

    pub fn is_in_mpi(&self) -> bool {
        self.open_calls > 0
    }

    pub fn enter(&mut self, state: Open, attributes: &[(u32, Value)]) -> Result<()> {
        self.open.push(state);
        self.open_calls += u32::from(state.is_mpi);
        self.put_with(Body::Enter { region: state.region }, attributes)
    }

    /// How many states have started since the one that `key` ends, if that is open.
    pub fn find(&self, key: (CategoryId, Pairing)) -> Option<usize> {
        self.open.iter().rev().take(SEARCH).position(|open| open.key == key)
    }

    /// Ends the state that `later` others have started in. Those are cut in two at this time.
    pub fn leave(&mut self, later: usize, attributes: &[(u32, Value)]) -> Result<()> {
        if later == 0 {
            return self.leave_latest(attributes).map(drop);
        }
        let overlapping = self.open[self.open.len() - later..].to_vec();
        (0..later).try_for_each(|_| self.leave_latest(&[]).map(drop))?;
        self.leave_latest(attributes)?;
        overlapping.into_iter().take(RESTARTS).try_for_each(|state| self.enter(state, &[]))
    }

    /// Ends the latest open state, and returns it.
    pub fn leave_latest(&mut self, attributes: &[(u32, Value)]) -> Result<Option<Open>> {
        let Some(state) = self.open.pop() else { return Ok(None) };
        self.open_calls -= u32::from(state.is_mpi);
        self.put_with(Body::Leave { region: state.region }, attributes).map(|()| Some(state))
    }
}
