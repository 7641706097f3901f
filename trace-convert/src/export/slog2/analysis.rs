//! The analysis as drawables: each wait inside its call, and the critical path on a line of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::Peekable;

use trace_format::cargo::CargoFormat;
use trace_format::slog2::{Category, Shape, Vertex};
use trace_format::timeline::State;
use trace_format::{Color, Time};

use super::drawables::Drawing;
use super::lines::Lines;
use crate::analysis::{PathSegment, Pattern, Report, Wait};
use crate::error::Result;
use crate::export::waits::{self, Waits};
use crate::relay::Sender;
use crate::selection::Selection;

/// The colours of the ranks on the critical path, in turn.
const RANK_COLORS: [[u8; 3]; 5] =
    [[66, 133, 244], [52, 168, 83], [171, 71, 188], [0, 188, 212], [175, 180, 43]];

/// The categories that the analysis has used, by their indices.
#[derive(Default)]
pub struct Used {
    patterns: BTreeMap<i32, Pattern>,
    ranks: BTreeSet<u32>,
    /// The index for rank 0 on the critical path. Those of the patterns follow the last rank's.
    first_index: i32,
    first_pattern: i32,
}

impl Used {
    fn wait<'a>(&mut self, wait: &Wait, line: i32) -> Drawing<'a> {
        let category = self.first_pattern + wait.pattern as i32;
        self.patterns.insert(category, wait.pattern);
        let vertices = [wait.start, wait.end].map(|time| Vertex { time, line });
        Drawing::Analysed { category, vertices, ranks: Some([wait.peer, wait.cause]) }
    }

    /// Each one's index, name and colour, and whether it is a wait.
    pub fn entries(&self) -> Vec<(i32, String, [u8; 3], bool)> {
        let waits = self
            .patterns
            .iter()
            .map(|(&index, pattern)| (index, waits::name(*pattern), [230, 20, 20], true));
        let path = self.ranks.iter().map(|&rank| {
            let color = RANK_COLORS[rank as usize % RANK_COLORS.len()];
            (self.first_index + rank as i32, format!("critical path: rank {rank}"), color, false)
        });
        waits.chain(path).collect()
    }
}

pub fn category((index, name, color, is_wait): &(i32, String, [u8; 3], bool)) -> Category<'_> {
    let mut category =
        Category::new(*index, name.as_bytes(), Shape::State, Color::from_rgb(*color));
    if *is_wait {
        category.format = CargoFormat::new("waited_for=%d, cause=%d");
    }
    category
}

pub struct Analysis<'a> {
    waits: Waits<'a>,
    path: Peekable<Box<dyn Iterator<Item = Result<PathSegment>> + 'a>>,
    path_line: i32,
    used: Used,
}

impl<'a> Analysis<'a> {
    /// Its categories have the indices from `first_index` on.
    pub fn new(
        selection: &'a Selection,
        report: &'a Report,
        first_index: i32,
        path_line: i32,
    ) -> Self {
        let path: Box<dyn Iterator<Item = _>> = Box::new(waits::critical_path(selection, report));
        Self {
            waits: Waits::new(selection, report),
            path: path.peekable(),
            path_line,
            used: Used {
                first_index,
                first_pattern: first_index + selection.trace().world_size() as i32,
                ..Used::default()
            },
        }
    }

    /// Sends the waits of `state`, which is on `line`, and returns their seconds in it.
    pub fn draw_waits(
        &mut self,
        state: &State<'_>,
        line: i32,
        sender: &mut Sender<'_, Drawing<'_>>,
    ) -> Result<f64> {
        let mut seconds = 0.0;
        for wait in self.waits.of(state)? {
            seconds += (wait.end - wait.start.max(state.start)).max(0.0);
            sender.send(self.used.wait(wait, line))?;
        }
        Ok(seconds)
    }

    /// Sends what is left after the last state.
    pub fn finish(
        mut self,
        lines: &mut Lines,
        sender: &mut Sender<'_, Drawing<'_>>,
    ) -> Result<Used> {
        for wait in self.waits.rest() {
            let wait = wait?;
            sender.send(self.used.wait(&wait, lines.number(waits::place(&wait))))?;
        }
        self.draw_path(None, sender).map(|()| self.used)
    }

    /// Sends the critical path as far as `time`, or all that is left of it.
    pub fn draw_path(
        &mut self,
        time: Option<Time>,
        sender: &mut Sender<'_, Drawing<'_>>,
    ) -> Result<()> {
        let is_later = |segment: &PathSegment| time.is_some_and(|time| segment.end > time);
        while let Some(segment) = self.path.next_if(|next| !next.as_ref().is_ok_and(is_later)) {
            let segment = segment?;
            self.used.ranks.insert(segment.rank);
            let category = self.used.first_index + segment.rank as i32;
            let line = self.path_line;
            let vertices = [segment.start, segment.end].map(|time| Vertex { time, line });
            sender.send(Drawing::Analysed { category, vertices, ranks: None })?;
        }
        Ok(())
    }
}
