//! One thread's event file, in which states must nest and end, and time must not run backwards.

use trace_format::calls::Stack;
use trace_format::otf2::note::Key;
use trace_format::otf2::{Body, Record, Value};

use super::definitions::keyed;
use super::file::FileWriter;
use super::plan::OpenCall;
use crate::error::Result;

/// The most states that are shown again after an end that they overlap. Starts that never end pile
/// up, and showing all of them would make the file grow with the square of their number.
const RESTARTS: usize = 64;

/// What the file has of an open state.
#[derive(Clone, Copy, Default)]
pub struct Written {
    pub region: u32,
    /// Whether the region is open for other readers too.
    pub is_shown: bool,
    /// Whether its start is a note, and so its end must be.
    pub is_noted: bool,
    /// The collective operation whose beginning follows its start.
    pub call: Option<OpenCall>,
}

pub struct States<'a> {
    pub file: FileWriter,
    /// The ticks of the records that are written next.
    pub now: u64,
    /// A record outside these ticks is moved to the nearer, with a key that keeps its true time.
    pub earliest: u64,
    pub latest: u64,
    pub stack: Stack<'a, Written>,
}

impl States<'_> {
    pub fn new(file: FileWriter) -> Self {
        Self { file, now: 0, earliest: 0, latest: u64::MAX, stack: Stack::default() }
    }

    #[inline]
    pub fn put(&mut self, body: Body<'_>) -> Result<()> {
        self.put_with(body, &[])
    }

    #[inline]
    pub fn put_with(&mut self, body: Body<'_>, attributes: &[(u32, Value)]) -> Result<()> {
        let (time, moved) = (self.now.min(self.latest).max(self.earliest), self.now as i64);
        if time == self.now {
            return Ok(self.file.write(&Record { time, attributes: attributes.into(), body })?);
        }
        let attributes = [attributes, &[keyed(Key::Time, moved)]].concat();
        Ok(self.file.write(&Record { time, attributes: attributes[..].into(), body })?)
    }

    /// Writes a record that is only there for other readers.
    pub fn add(&mut self, body: Body<'_>) -> Result<()> {
        self.put_with(body, &[keyed(Key::Added, 1)])
    }

    /// The depth of the innermost MPI call that is shown.
    #[inline]
    pub fn innermost_call(&self) -> Option<usize> {
        self.stack.call()?;
        self.stack.open().iter().rposition(|it| it.function.is_some() && it.data.is_shown)
    }

    /// Writes a record that must lie outside the open states from `depth` on. Those are cut in two
    /// at this time, and it returns their number.
    #[inline]
    pub fn put_at(
        &mut self,
        depth: usize,
        body: Body<'_>,
        attributes: &[(u32, Value)],
    ) -> Result<usize> {
        let mut cut = Vec::new();
        for state in self.stack.open_mut()[depth..].iter_mut().filter(|it| it.data.is_shown) {
            state.data.is_shown = cut.len() < RESTARTS;
            cut.push(state.data.region);
        }
        cut.iter().rev().try_for_each(|&region| self.add(Body::Leave { region }))?;
        self.put_with(body, attributes)?;
        cut.iter().take(RESTARTS).try_for_each(|&region| self.add(Body::Enter { region }))?;
        Ok(cut.len())
    }
}
