//! Naming a place in the program in few words.

use crate::analysis::causes::DelayRow;
use crate::analysis::numbers::ratio;
use crate::analysis::places::{CallAt, Place};
use crate::analysis::site::SiteKeys;
use crate::sorting::descending;

/// Such as `between solver.c:40 and solver.c:52 in "step"`, or `in MPI_Recv at solver.c:52`.
pub fn describe(place: &Place) -> String {
    let state =
        place.state.as_ref().map(|state| format!(" in \"{}\"", state.trim())).unwrap_or_default();
    format!("{}{state}", stretch(place))
}

/// Such as `MPI_Send at comm.c:12 from solver.c:40`.
pub fn describe_call(CallAt { call, site }: &CallAt) -> String {
    let frames = [" at", " from"].into_iter().zip(frames(site));
    let frames: String = frames.map(|(word, frame)| format!("{word} {frame}")).collect();
    format!("{}{frames}", call.as_deref().unwrap_or_default())
}

/// The delays of one rank at all the places that read the same.
pub struct Delay {
    pub rank: u32,
    pub place: String,
    pub cost_s: f64,
    /// That of a typical costly visit.
    pub delay_s: f64,
}

/// Joins the rows whose call paths differ only in frames that their descriptions leave out, and
/// puts the costliest first.
pub fn merged<'a>(rows: impl Iterator<Item = &'a DelayRow>) -> Vec<Delay> {
    let mut delays = Vec::<Delay>::new();
    for &DelayRow { rank, cost_s, delay_s, ref place, .. } in rows {
        let place = describe(place);
        match delays.iter_mut().find(|it| it.rank == rank && it.place == place) {
            Some(known) => {
                known.cost_s += cost_s;
                known.delay_s += (delay_s - known.delay_s) * ratio(cost_s, known.cost_s);
            }
            None => delays.push(Delay { rank, place, cost_s, delay_s }),
        }
    }
    descending(delays, |it| it.cost_s)
}

fn stretch(Place { call, after, before, .. }: &Place) -> String {
    let (from, to) = (frames(&after.site), frames(&before.site));
    let named = |call: &CallAt, frame: Option<&&SiteKeys>| {
        frame.map(ToString::to_string).or_else(|| Some(call.call.as_ref()?.trim().to_owned()))
    };
    if let Some(call) = call {
        return format!(
            "in {}{}",
            call.trim(),
            from.first().map(|it| format!(" at {it}")).unwrap_or_default()
        );
    }
    let [one, other] = parting(&from, &to);
    match (named(after, from.get(one)), named(before, to.get(other))) {
        (Some(start), Some(end)) if start != end => {
            let goes_back = from
                .get(one)
                .zip(to.get(other))
                .is_some_and(|(from, to)| from.function == to.function && from.line > to.line);
            format!("between {start} and {end}{}", if goes_back { " on the next pass" } else { "" })
        }
        (Some(_), Some(end)) if from.is_empty() => format!("between two calls of {end}"),
        (Some(_), Some(end)) if from[one].line.is_none() => format!("between two calls from {end}"),
        (Some(_), Some(end)) => {
            let caller =
                from.get(one + 1).map(|it| format!(" (called from {it})")).unwrap_or_default();
            format!("between two calls at {end}{caller}")
        }
        (Some(start), None) => format!("after {start}"),
        (None, Some(end)) => format!("before {end}"),
        (None, None) => "outside MPI".to_owned(),
    }
}

/// The known frames of a call path, from the inside out.
fn frames(site: &SiteKeys) -> Vec<&SiteKeys> {
    let is_known = |frame: &&SiteKeys| {
        frame.function.is_some() || frame.line.is_some() || frame.address.is_some()
    };
    [site].into_iter().chain(&site.callers).filter(is_known).collect()
}

/// The frames of two call paths that tell best what lies between them.
///
/// A program often calls MPI through a layer of its own, whose lines say little. So this looks for
/// two lines of one function, and failing that takes the innermost frames that differ.
fn parting(from: &[&SiteKeys], to: &[&SiteKeys]) -> [usize; 2] {
    let is_same = |a: &SiteKeys, b: &SiteKeys| {
        (&a.function, a.line) == (&b.function, b.line) && a.to_string() == b.to_string()
    };
    let shared = from.iter().zip(to).take_while(|(a, b)| is_same(a, b)).count();
    if shared == from.len().min(to.len()) {
        return [0, 0];
    }
    let in_one_function = (shared..from.len()).find_map(|one| {
        let frame = from[one];
        let is_other_line = |other: &usize| {
            let other = to[*other];
            (&other.function, &other.file) == (&frame.function, &frame.file)
                && other.line != frame.line
        };
        Some([one, (shared..to.len()).find(is_other_line)?])
    });
    in_one_function.unwrap_or([shared; 2])
}

#[cfg(test)]
mod tests {
    use trace_format::{Frame, Site};

    use super::*;

    /// A call of `MPI_Send` from frames that are written as `function:line`, or `function` alone.
    fn call_at(path: &str) -> CallAt {
        let mut site = Site::default();
        for text in path.split_whitespace() {
            let mut frame = Frame::default();
            let (function, line) =
                text.split_once(':').map_or((text, None), |it| (it.0, it.1.parse().ok()));
            (frame.function, frame.file, frame.line) =
                (Some(function.to_owned()), Some("src/a.c".to_owned()), line);
            site.frames.push(frame);
        }
        CallAt { call: Some("MPI_Send".to_owned()), site: SiteKeys::of(Some(&site)) }
    }

    #[test]
    fn a_stretch_is_named_by_the_frames_where_its_calls_part() {
        for (after, before, expected) in [
            ("step:4 main:9", "step:6 main:9", "between a.c:4 and a.c:6"),
            ("sum:1 step:4 main:9", "sum:1 step:6 main:9", "between a.c:4 and a.c:6"),
            ("put:1 halo:2 step:4", "sum:3 step:6 main:9", "between a.c:4 and a.c:6"),
            ("sum:1 main:9", "sum:1 main:9", "between two calls at a.c:1 (called from a.c:9)"),
            ("wait forward run", "wait reverse run", "between forward and reverse"),
            ("step:6", "step:4", "between a.c:6 and a.c:4 on the next pass"),
            ("", "", "between two calls of MPI_Send"),
        ] {
            let place =
                Place { state: None, call: None, after: call_at(after), before: call_at(before) };
            assert_eq!(describe(&place), expected);
        }
    }
}
