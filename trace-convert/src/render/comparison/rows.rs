//! The changes under the names that people read.

use std::mem::discriminant;

use foldhash::HashMap;

use crate::analysis::Comparison;
use crate::analysis::comparison::changes::Change;
use crate::analysis::comparison::summary::{Part, Subject, Summary};
use crate::analysis::numbers::descending;
use crate::render::place;

pub struct Rows<'a> {
    pub comparison: &'a Comparison,
    /// The largest change first.
    rows: Vec<Row>,
}

pub struct Row {
    pub name: String,
    pub change: Change,
}

/// Says whether a subject is of some kind.
pub type Kind = fn(&Subject) -> bool;

pub const PARTS: Kind = |subject| matches!(subject, Subject::Part { .. });
pub const CALLS: Kind = |subject| matches!(subject, Subject::Call { .. });
pub const SITES: Kind = |subject| matches!(subject, Subject::Site(_));
pub const PHASES: Kind = |subject| matches!(subject, Subject::Phase { .. });
pub const WAITS: Kind = |subject| matches!(subject, Subject::Wait { .. });
pub const CRITICAL_PATH: Kind = |subject| matches!(subject, Subject::CriticalPath(_));

impl<'a> Rows<'a> {
    /// Joins the changes whose call paths differ only in frames that their names leave out.
    pub fn new(comparison: &'a Comparison, changes: &[Change]) -> Self {
        let (mut rows, mut positions) = (Vec::<Row>::new(), HashMap::default());
        for change in changes {
            let name = name_of(&change.subject);
            let key = (discriminant(&change.subject), name.clone());
            let position = *positions.entry(key).or_insert(rows.len());
            match rows.get_mut(position) {
                Some(Row { change: sum, .. }) => {
                    sum.change_s += change.change_s;
                    sum.times_s.iter_mut().zip(&change.times_s).for_each(|(a, b)| *a += b);
                    sum.counts.iter_mut().zip(&change.counts).for_each(|(a, b)| *a += b);
                }
                None => rows.push(Row { name, change: change.clone() }),
            }
        }
        Self { comparison, rows: descending(rows, |row| row.change.change_s.abs()) }
    }

    pub fn of(&self, kind: Kind) -> impl Iterator<Item = &Row> + Clone {
        self.rows.iter().filter(move |row| kind(&row.change.subject))
    }

    /// The baseline, and the run that is compared with it.
    pub fn ends(&self) -> [&'a Summary; 2] {
        self.comparison.ends().map(|position| &self.comparison.runs[position])
    }

    /// A row's seconds in those two.
    pub fn times_at_ends(&self, row: &Row) -> [f64; 2] {
        self.comparison.ends().map(|position| row.change.times_s[position])
    }
}

pub fn part_name(part: Part) -> &'static str {
    match part {
        Part::Work => "work outside MPI",
        Part::Waiting => "waiting",
        Part::Transfer => "transfer and overhead",
        Part::Io => "MPI-IO",
        Part::Unexplained => "unexplained MPI time",
    }
}

fn name_of(subject: &Subject) -> String {
    match subject {
        Subject::Part { name } => part_name(*name).to_owned(),
        Subject::Call { name } | Subject::Phase { name } => name.clone(),
        Subject::Site(call) => place::describe_call(call),
        Subject::Wait { pattern, name } => format!("{} in {name}", pattern.title()),
        Subject::CriticalPath(place) => place::describe(place),
    }
}
