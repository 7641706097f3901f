//! A call site as the JSON gives it.

use std::fmt;

use serde::Serialize;
use trace_format::{Frame, Site};

use super::samples::stacks::is_users_file;

/// The innermost frame of a call path, and its callers. What is not known is null.
///
/// It displays as the most exact place that is known, such as `solver.c:40`. Where a library makes the
/// call, it starts at the user's own line, as in `heat.py:21 → KSPSolve → VecTDot`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct NamedSite {
    /// The function that makes the call.
    pub function: Option<String>,
    /// Its source file.
    pub file: Option<String>,
    /// The line of the call.
    pub line: Option<u32>,
    /// The module and the offset, as in `app+0x12f4`, where there is no line.
    pub address: Option<String>,
    /// From the inside out. Their own lists are empty.
    pub callers: Vec<Self>,
    #[serde(skip)]
    place: String,
}

impl NamedSite {
    pub(crate) fn of(site: Option<&Site>) -> Self {
        let mut frames = site.into_iter().flat_map(|site| &site.frames).map(Self::of_frame);
        let innermost = frames.next().unwrap_or_else(|| Self::of_frame(&Frame::default()));
        Self { callers: frames.collect(), ..innermost }
    }

    /// Its frames, from the inside out.
    pub(crate) fn frames(&self) -> impl Iterator<Item = &Self> + Clone {
        [self].into_iter().chain(&self.callers)
    }

    /// The most exact place of this frame alone.
    pub(crate) fn label(&self) -> &str {
        &self.place
    }

    /// How many frames of libraries lie below the user's own code. It is 0 if no line is the user's.
    pub(crate) fn depth_of_user(&self) -> usize {
        let is_users =
            |it: &Self| it.line.is_some() && it.file.as_deref().is_some_and(is_users_file);
        self.frames().position(is_users).unwrap_or(0)
    }

    /// The function of a library that the user's code has called, and the innermost that looks like
    /// a part of the same interface, if that is another.
    pub(crate) fn library_functions(&self) -> Vec<&str> {
        let names =
            self.frames().take(self.depth_of_user()).filter_map(|it| it.function.as_deref());
        let names =
            Vec::from_iter(names.filter(|it| !it.starts_with('_') && !it.starts_with("std::")));
        let Some(&entry) = names.last() else { return Vec::new() };
        // A library whose interface has no underscores keeps those for its insides.
        let inner = names.iter().find(|name| entry.contains('_') || !name.contains('_'));
        [entry].into_iter().chain(inner.copied().filter(|&inner| inner != entry)).collect()
    }

    /// The functions of the call path, without anything that an edit or a rebuild would change.
    pub(crate) fn outline(&self) -> Self {
        let function = self.function.clone();
        let module = || Some(self.address.as_ref()?.rsplit_once('+')?.0.to_owned());
        Self {
            place: function.clone().or_else(module).unwrap_or_else(|| self.place.clone()),
            function,
            callers: self.callers.iter().map(Self::outline).collect(),
            ..Self::default()
        }
    }

    /// Each frame's line, or failing that its offset.
    pub(crate) fn positions(&self) -> Vec<Option<u64>> {
        let offset = |frame: &Self| {
            u64::from_str_radix(frame.address.as_ref()?.rsplit_once("+0x")?.1, 16).ok()
        };
        self.frames().map(|frame| frame.line.map(u64::from).or_else(|| offset(frame))).collect()
    }

    fn of_frame(frame: &Frame) -> Self {
        let mut bare = Frame::default();
        bare.address = frame.address.clone().filter(|_| frame.line.is_none());
        Self {
            function: frame.function.clone(),
            file: frame.file.clone(),
            line: frame.line,
            address: bare.address.is_some().then(|| bare.to_string()),
            callers: Vec::new(),
            place: frame.to_string(),
        }
    }
}

impl fmt::Display for NamedSite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let depth = self.depth_of_user();
        f.write_str(self.frames().nth(depth).unwrap_or(self).label())?;
        match &self.library_functions()[..] {
            [] if depth > 0 => write!(f, " → {}", self.place),
            functions => functions.iter().try_for_each(|function| write!(f, " → {function}")),
        }
    }
}
