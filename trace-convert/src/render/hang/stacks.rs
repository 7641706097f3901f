//! The stacks of ranks that are stuck in their own code.

use crate::analysis::hang::{Absence, Absent, Activity, Sighting};
use crate::render::place::function;

/// The most frames of a stack, the most processes of a group and the most other threads that are named.
const FRAMES: usize = 12;
const PROCESSES: usize = 4;
const THREADS: usize = 3;

/// What makes two sightings the same to a reader. A loop is seen at any of its lines.
pub fn outline(seen: &Sighting) -> (Option<Activity>, Vec<&Option<String>>) {
    (seen.activity, seen.stack.iter().skip(seen.below_program).map(|it| &it.function).collect())
}

/// Such as ``spins in `limiter` (mini.c:27)``, for one thread or for several.
pub fn doing(seen: &Sighting, is_one: bool) -> Option<String> {
    let verb = match (seen.activity?, is_one) {
        (Activity::Spinning, true) => "spins",
        (Activity::Spinning, false) => "spin",
        (Activity::Blocked, true) => "is blocked",
        (Activity::Blocked, false) => "are blocked",
    };
    let (below, own) = seen.stack.split_at(seen.below_program);
    Some(match (below.last(), own.first()) {
        (Some(callee), Some(own)) => {
            let callee = callee.function.as_deref().unwrap_or("a library");
            format!("{verb} in `{callee}`, called from {}", function(own))
        }
        (_, Some(own)) => format!("{verb} in {}", function(own)),
        (_, None) => format!("{verb}, and no stack could be sampled"),
    })
}

/// The lines that follow that of a group of ranks in the same state.
pub fn lines(group: &[&Absent]) -> Vec<String> {
    let first = group[0];
    if first.reason != Absence::InOwnCode {
        return Vec::new();
    }
    let process = |it: &&Absent| {
        let host = it.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
        Some(format!("{}{host}", it.pid?))
    };
    let mut processes = Vec::from_iter(group.iter().take(PROCESSES).filter_map(process));
    if processes.is_empty() {
        return Vec::new();
    }
    processes.extend((group.len() > PROCESSES).then(|| "…".to_owned()));
    let (is_one, processes) = (group.len() == 1, processes.join(", "));
    let subject = format!("{} {processes}", if is_one { "process" } else { "processes" });
    let unseen = || if is_one { "was not sampled" } else { "were not sampled" }.to_owned();
    let mut lines =
        vec![format!("  {subject} {}", doing(&first.seen, is_one).unwrap_or_else(unseen))];
    lines.extend(stack(&first.seen));
    for other in first.other_threads.iter().take(THREADS) {
        lines.extend(
            doing(other, true)
                .map(|doing| format!("  another thread of rank {} {doing}", first.rank)),
        );
        lines.extend(stack(other));
    }
    lines
}

/// A line for each frame, from what the program has called outwards.
fn stack(seen: &Sighting) -> Vec<String> {
    let frames = seen.stack.iter().enumerate().skip(seen.below_program.saturating_sub(1));
    let line = |(depth, frame)| {
        let source = seen.source.as_ref().filter(|_| depth == seen.below_program);
        format!("    {frame}{}", source.map(|text| format!(":  {text}")).unwrap_or_default())
    };
    let more = (frames.len() > FRAMES).then(|| "    …".to_owned());
    frames.take(FRAMES).map(line).chain(more).collect()
}
