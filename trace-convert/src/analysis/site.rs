//! A call site as the JSON gives it.

use std::fmt;

use serde::Serialize;
use trace_format::{Frame, Site};

/// The innermost frame of a call path, and its callers. What is not known is null.
///
/// It displays as the most exact place that is known, such as `solver.c:40`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct SiteKeys {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The module and the offset, as in `app+0x12f4`, where there is no line.
    pub address: Option<String>,
    /// From the inside out. Their own lists are empty.
    pub callers: Vec<Self>,
    #[serde(skip)]
    place: String,
}

impl SiteKeys {
    pub fn of(site: Option<&Site>) -> Self {
        let mut frames = site.into_iter().flat_map(|site| &site.frames).map(Self::of_frame);
        let innermost = frames.next().unwrap_or_else(|| Self::of_frame(&Frame::default()));
        Self { callers: frames.collect(), ..innermost }
    }

    /// The functions of the call path, without anything that an edit or a rebuild would change.
    pub fn outline(&self) -> Self {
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
    pub fn positions(&self) -> Vec<Option<u64>> {
        let offset = |frame: &Self| {
            u64::from_str_radix(frame.address.as_ref()?.rsplit_once("+0x")?.1, 16).ok()
        };
        let frames = [self].into_iter().chain(&self.callers);
        frames.map(|frame| frame.line.map(u64::from).or_else(|| offset(frame))).collect()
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

impl fmt::Display for SiteKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.place)
    }
}
