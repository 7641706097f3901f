//! What the names and arguments of PyTorch's profiler mean.

mod align;
mod calls;
mod groups;
mod matching;

use std::path::Path;

use super::index::{Entry, NEVER};
use super::scan::{File, Label};
use crate::{Purpose, limits};

pub use calls::Calls;
pub use matching::{Member, match_calls};

/// Whether a `cat`, as it is stored, is that of states that only span others.
#[inline]
pub fn is_cover(category: &[u8]) -> bool {
    matches!(category, br#""gpu_user_annotation""# | br#""Trace""#)
}

pub fn purpose(Label { group, name, .. }: &Label) -> Option<Purpose> {
    const HANDOVERS: [&str; 6] = [
        "c10d::",
        "_c10d_functional::",
        "c10d_functional::",
        "record_param_comms",
        "nccl:",
        "gloo:",
    ];
    Some(match &**group {
        "kernel" | "Kernel" => Purpose::Kernel,
        "gpu_memcpy" | "gpu_memset" | "Memcpy" | "Memset" => Purpose::Copy,
        // Old files have their annotations among the operators.
        "cpu_op" | "Operator" | "user_annotation" => {
            match name.strip_prefix("ProfilerStep#").map(str::parse) {
                Some(Ok(number)) => Purpose::Step(number),
                _ if HANDOVERS.iter().any(|prefix| name.starts_with(prefix)) => Purpose::Handover,
                _ if group == "user_annotation" => Purpose::Annotation,
                _ => Purpose::Operator,
            }
        }
        _ => return None,
    })
}

/// The rank that a file says it is of.
pub fn rank_of(file: &File<'_>) -> Option<u32> {
    file.distribution.get("rank").whole().filter(|&rank| rank < limits::RANKS)
}

/// The process of the program itself, beside which the others stand for devices and the profiler.
pub fn main_process(file: &File<'_>) -> Option<u32> {
    let labelled = file.processes.iter().position(|it| it.labels.as_deref() == Some("CPU"));
    let first = || file.threads.iter().find(|thread| thread.is_used).map(|thread| thread.process);
    labelled.map(|position| position as u32).or_else(first)
}

/// Whether the last entry is the mark of the recording's end, and lies over an hour after all else.
/// Some versions write such a time, which would make the run seem that long.
pub fn ends_absurdly_late(entries: &[Entry], file: &mut File<'_>, path: &Path) -> bool {
    const HOUR: i64 = 3_600_000_000_000;
    let Some((last, others @ [_, ..])) = entries.split_last() else { return false };
    let end = |it: &Entry| if it.is_state() && it.end != NEVER { it.end } else { it.start };
    let is_late = last.kind == super::index::kind::INSTANT
        && file.labels[last.label as usize].name == "Record Window End"
        && others.iter().all(|other| end(other) < last.start - HOUR);
    let what = "marks of the recording's end that lie hours after it, left out";
    file.warnings
        .warn_many("late_window_ends", what, is_late.into(), || path.display().to_string());
    is_late
}
