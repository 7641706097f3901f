//! The place from which a call was made, as the cells `function`, `file`, `line` and `call_path`.

use trace_format::{Frame, SiteId, Trace};

use super::columns::Labels;
use crate::export::arguments::call_path;

/// The builders of `function`, `file` and `call_path`, which are set by the index of a site.
pub fn labels(trace: &Trace) -> [Labels; 3] {
    let of_each = |part: fn(&Frame) -> Option<&str>| {
        let frames = trace.sites().iter().map(|site| site.frames.first());
        Labels::new(&frames.map(|frame| frame.and_then(part)).collect::<Vec<_>>())
    };
    let paths = Vec::from_iter(trace.sites().iter().map(call_path));
    let paths =
        Vec::from_iter(paths.iter().map(|it| Some(it.as_str()).filter(|it| !it.is_empty())));
    [of_each(|it| it.function.as_deref()), of_each(|it| it.file.as_deref()), Labels::new(&paths)]
}

#[inline]
pub fn line(trace: &Trace, site: SiteId) -> Option<i64> {
    trace.sites()[site.index()].frames.first()?.line.map(i64::from)
}
