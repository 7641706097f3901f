//! The place from which a call was made, as the cells `function`, `file` and `line`.

use trace_format::{Frame, SiteId, Trace};

use super::columns::Labels;

/// The builders of `function` and `file`, which are set by the index of a site.
pub fn labels(trace: &Trace) -> [Labels; 2] {
    let of_each = |part: fn(&Frame) -> Option<&str>| {
        let frames = trace.sites().iter().map(|site| site.frames.first());
        Labels::new(&frames.map(|frame| frame.and_then(part)).collect::<Vec<_>>())
    };
    [of_each(|frame| frame.function.as_deref()), of_each(|frame| frame.file.as_deref())]
}

#[inline]
pub fn line(trace: &Trace, site: SiteId) -> Option<i64> {
    trace.sites()[site.index()].frames.first()?.line.map(i64::from)
}
