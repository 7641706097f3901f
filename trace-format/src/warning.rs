//! Warnings, counted by kind.

use std::fmt;

use crate::{Error, ErrorKind};

/// One kind of thing that was dropped, guessed or found damaged: how often, and its first example.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    code: &'static str,
    what: &'static str,
    count: u64,
    example: String,
    damage: bool,
}

impl Warning {
    /// A name for its kind, such as `unmatched_sends`, that stays the same from release to release.
    pub fn code(&self) -> &'static str {
        self.code
    }

    /// What happened, as a plural phrase. It is meant for people, and may be reworded.
    pub fn what(&self) -> &str {
        self.what
    }

    /// Where it first happened.
    pub fn example(&self) -> &str {
        &self.example
    }

    /// How often it happened.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Whether it tells of a damaged or missing file, rather than of what a sound file holds.
    pub fn is_damage(&self) -> bool {
        self.damage
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.count {
            1 => write!(f, "{}: 1 ({})", self.what, self.example),
            count => write!(f, "{}: {count} (first: {})", self.what, self.example),
        }
    }
}

/// A list with one [`Warning`] for each kind, in order of first occurrence.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Warnings(Vec<Warning>);

impl Warnings {
    /// Counts one more of `what`, a plural phrase whose [`Warning::code`] is `code`. `example` is
    /// called for the first only.
    pub fn warn(
        &mut self,
        code: &'static str,
        what: &'static str,
        example: impl FnOnce() -> String,
    ) {
        self.warn_many(code, what, 1, example);
    }

    /// Counts `count` more of `what`, which may be none.
    pub fn warn_many(
        &mut self,
        code: &'static str,
        what: &'static str,
        count: u64,
        example: impl FnOnce() -> String,
    ) {
        self.add(code, what, count, false, example);
    }

    /// Counts damage that a reader reported and got past.
    pub fn note_damage(&mut self, error: &Error) {
        let (code, what) = match error.kind() {
            ErrorKind::Cut => ("cut_files", "files that stop early, read as far as they go"),
            _ => ("damaged_parts", "damaged parts, skipped"),
        };
        self.add(code, what, 1, true, || error.to_string());
    }

    /// Adds the counts of `other`.
    pub fn merge(&mut self, other: Self) {
        for Warning { code, what, count, example, damage } in other.0 {
            self.add(code, what, count, damage, || example);
        }
    }

    /// The warnings.
    pub fn iter(&self) -> std::slice::Iter<'_, Warning> {
        self.0.iter()
    }

    /// Whether there is nothing to warn of.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn add(
        &mut self,
        code: &'static str,
        what: &'static str,
        count: u64,
        damage: bool,
        example: impl FnOnce() -> String,
    ) {
        match self.0.iter_mut().find(|warning| warning.what == what) {
            Some(warning) => warning.count += count,
            None if count > 0 => {
                self.0.push(Warning { code, what, count, example: example(), damage })
            }
            None => {}
        }
    }
}

impl<'a> IntoIterator for &'a Warnings {
    type Item = &'a Warning;
    type IntoIter = std::slice::Iter<'a, Warning>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}
