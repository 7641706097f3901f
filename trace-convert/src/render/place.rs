//! Naming a place in the program in few words.

use std::fmt;

use crate::analysis::NamedFrame;
use crate::analysis::causes::DelayRow;
use crate::analysis::numbers::{descending, ratio};
use crate::analysis::places::{CallAt, CodePlace};
use crate::analysis::site::NamedSite;

/// Such as `between solver.c:40 and solver.c:52 in "step"`, or `in MPI_Recv at solver.c:52`.
pub fn describe(place: &CodePlace) -> String {
    let state =
        place.state.as_ref().map(|state| format!(" in \"{}\"", state.trim())).unwrap_or_default();
    format!("{}{state}", stretch(place))
}

/// The same for each row of a table. Places that would read the same are told apart by the frames at
/// which their call paths part, or else by their MPI functions.
pub fn describe_all<'a>(places: impl Iterator<Item = &'a CodePlace>) -> Vec<String> {
    let places = Vec::from_iter(places.map(|place| (place, describe(place))));
    let steps =
        |call: &'a CallAt| call.site.frames().map(NamedSite::label).chain(call.call.as_deref());
    let text = |(place, text): &(&'a CodePlace, String)| {
        let mut marks = Vec::new();
        for (rival, _) in places.iter().filter(|other| other.1 == *text) {
            let ends =
                [("after", &place.after, &rival.after), ("before", &place.before, &rival.before)];
            let mark = ends.into_iter().find_map(|(word, own, other)| {
                let mut others = steps(other);
                let step = steps(own).find(|&step| others.next() != Some(step))?.trim();
                Some(format!("{} {step}", if place.call.is_some() { "from" } else { word }))
            });
            marks.extend(mark.filter(|mark| !marks.contains(mark)));
        }
        if marks.is_empty() { text.clone() } else { format!("{text} ({})", marks.join(", ")) }
    };
    places.iter().map(text).collect()
}

/// A function's name without the arguments of its templates, which can fill a page.
pub fn short_name(name: &str) -> String {
    if name.starts_with('<') || name.contains("operator<") || name.contains("operator>") {
        return name.to_owned();
    }
    let mut depth = 0_usize;
    let is_outside = |character: &char| {
        let before = depth;
        depth = (depth + usize::from(*character == '<')).saturating_sub((*character == '>').into());
        before == 0 && depth == 0
    };
    name.chars().filter(is_outside).collect()
}

/// A frame in a sentence, such as `` `chemistry` (mini.c:25) ``.
pub fn function(frame: &NamedFrame) -> String {
    quoted(frame, "`")
}

impl fmt::Display for NamedFrame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&quoted(self, ""))
    }
}

fn quoted(NamedFrame { function, file, line }: &NamedFrame, quote: &str) -> String {
    let file = file.as_deref().and_then(|path| path.rsplit('/').next());
    let place = file.zip(*line).map(|(file, line)| format!("{file}:{line}"));
    // That is Python's name for the code of a file that is in no function.
    let name = function.as_deref().filter(|&name| name != "<module>").map(short_name);
    match (name, place) {
        (Some(name), Some(place)) => format!("{quote}{name}{quote} ({place})"),
        (Some(name), None) => format!("{quote}{name}{quote}"),
        (None, place) => place.unwrap_or_else(|| "an unknown place".to_owned()),
    }
}

/// Such as `MPI_Send at comm.c:12 from solver.c:40`.
pub fn describe_call(CallAt { call, site }: &CallAt) -> String {
    let frames = frames(site);
    let callers = frames.iter().skip(1 + site.depth_of_user());
    let frames = [" at", " from"].into_iter().zip(frames.first().into_iter().chain(callers));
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

fn stretch(CodePlace { call, after, before, .. }: &CodePlace) -> String {
    let (from, to) = (frames(&after.site), frames(&before.site));
    if let Some(call) = call {
        let site = from.first().map(|_| format!(" at {}", after.site));
        return format!("in {}{}", call.trim(), site.unwrap_or_default());
    }
    if let Some(text) = through_library(&after.site, &before.site) {
        return text;
    }
    let named = |call: &CallAt, frame: Option<&&NamedSite>| {
        frame.map(ToString::to_string).or_else(|| Some(call.call.as_ref()?.trim().to_owned()))
    };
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

/// A stretch between two calls of which a library makes at least one, unless the user's code has more
/// to tell them apart by.
fn through_library(after: &NamedSite, before: &NamedSite) -> Option<String> {
    let sites = [after, before];
    let [Some(one), Some(other)] = sites.map(|it| frames(it).get(it.depth_of_user()).copied())
    else {
        return None;
    };
    let (from, to) = (after.library_functions(), before.library_functions());
    match (from.first(), to.first()) {
        _ if sites.iter().all(|it| it.depth_of_user() == 0) => None,
        _ if one.label() != other.label() => Some(format!("between {after} and {before}")),
        (Some(entry), Some(next)) if entry == next => {
            let (line, [start, end]) = (one.label(), [&from, &to].map(|it| it[it.len() - 1]));
            Some(match (start == end, start == *entry) {
                (true, true) => format!("in {line} → {entry}"),
                (true, false) => format!("in {line} → {entry}, between two calls from {start}"),
                (false, _) => format!("in {line} → {entry}, between {start} and {end}"),
            })
        }
        _ if from == to => Some(format!("between two calls at {after}")),
        _ => Some(format!("between {after} and {before}")),
    }
}

/// The known frames of a call path, from the inside out.
fn frames(site: &NamedSite) -> Vec<&NamedSite> {
    let is_known = |frame: &&NamedSite| {
        frame.function.is_some() || frame.line.is_some() || frame.address.is_some()
    };
    site.frames().filter(is_known).collect()
}

/// The frames of two call paths that tell best what lies between them.
///
/// A program often calls MPI through a layer of its own, whose lines say little. So this looks for
/// two lines of one function, and failing that takes the innermost frames that differ.
fn parting(from: &[&NamedSite], to: &[&NamedSite]) -> [usize; 2] {
    let is_same = |a: &NamedSite, b: &NamedSite| {
        (&a.function, a.line) == (&b.function, b.line) && a.label() == b.label()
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
        CallAt { call: Some("MPI_Send".to_owned()), site: NamedSite::of(Some(&site)) }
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
            (
                "H5FD_write H5Dwrite main:13",
                "H5F_flush H5Fclose main:14",
                "between a.c:13 → H5Dwrite and a.c:14 → H5Fclose",
            ),
            (
                "VecTDot_MPI VecTDot KSPSolve main:21",
                "VecNorm KSPSolve main:21",
                "in a.c:21 → KSPSolve, between VecTDot and VecNorm",
            ),
            (
                "VecTDot KSPSolve main:21",
                "VecTDot KSPSolve main:21",
                "in a.c:21 → KSPSolve, between two calls from VecTDot",
            ),
        ] {
            let place = CodePlace {
                state: None,
                call: None,
                after: call_at(after),
                before: call_at(before),
            };
            assert_eq!(describe(&place), expected);
        }
    }

    #[test]
    fn rows_that_differ_do_not_read_the_same() {
        let places = ["main:8", "main:9", "main:9"].map(|caller| CodePlace {
            state: None,
            call: None,
            after: call_at(&format!("step:4 {caller}")),
            before: call_at(&format!("step:6 {caller}")),
        });
        let expected = [8, 9, 9].map(|line| format!("between a.c:4 and a.c:6 (after a.c:{line})"));
        assert_eq!(describe_all(places.iter()), expected);
        assert_eq!(describe_all(places[1..].iter()), ["between a.c:4 and a.c:6"; 2]);
    }
}
