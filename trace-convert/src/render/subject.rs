//! What a report is about, and how to look closer at it.

use std::path::Path;

use crate::analysis::{Diagnosis, Report};
use crate::text::{counted, duration, shell_word};

/// Such as `4 ranks, 1.50 s, clog2`.
pub fn of(report: &Report) -> String {
    let ranks = counted(report.ranks.len() as u64, "rank");
    format!("{ranks}, {}, {}", duration(report.duration_s), report.run().trace().format())
}

/// The command that cuts the costliest wait out for Perfetto, with as much time again on either side.
pub fn worst_moment_command(report: &Report) -> Option<String> {
    let is_of_waits = |it: &Diagnosis| it.kind.is_of_waiting() && !it.is_from_own_clocks();
    let [start, end] =
        report.worst_moment.filter(|_| report.diagnoses().iter().any(is_of_waits))?;
    let (from, until) = ((start - (end - start)).max(0.0), end + (end - start));
    let digits = (2.0 - (end - start).log10()).clamp(1.0, 9.0) as usize + 1;
    let input = match report.run().trace().paths() {
        [file] => file.as_path(),
        files => {
            let holds_all = |folder: &&Path| files.iter().all(|file| file.starts_with(folder));
            files
                .first()?
                .ancestors()
                .find(holds_all)
                .filter(|it| *it != "")
                .unwrap_or(Path::new("."))
        }
    };
    let input = shell_word(input);
    Some(format!(
        "trace-convert convert {input} --from {from:.digits$} --until {until:.digits$} --waits -o worst.pftrace"
    ))
}
