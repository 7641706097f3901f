//! Quoting the line of source that a frame stands for.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use trace_format::{Frame, Trace};

/// A trace may name any file, and a report is passed around. So only sources are quoted.
const EXTENSIONS: &str = "c h cc cpp cxx c++ hh hpp hxx cu f for f77 f90 f95 f03 f08 py pyx rs";

/// The most bytes of a file that are searched, and the most characters that are quoted.
const MOST_BYTES: u64 = 16 << 20;
const LONGEST: usize = 100;

/// There is none unless the file is at hand, and has not been changed since the run.
pub fn quote(trace: &Trace, frame: &Frame) -> Option<String> {
    let path = Path::new(frame.file.as_ref()?);
    let extension = path.extension()?.to_str()?.to_lowercase();
    let is_source = path.is_absolute() && EXTENSIONS.split(' ').any(|it| it == extension);
    let metadata = path.metadata().ok().filter(|it| is_source && it.is_file())?;
    if super::is_newer_than_run(metadata.modified().ok(), trace) {
        return None;
    }
    let mut lines = BufReader::new(File::open(path).ok()?.take(MOST_BYTES)).split(b'\n');
    let line = lines.nth(frame.line?.checked_sub(1)? as usize)?.ok()?;
    let line = Vec::from_iter(String::from_utf8_lossy(&line).split_whitespace().map(str::to_owned));
    let (line, mark) =
        (line.join(" "), |line: &str| if line.chars().count() > LONGEST { "…" } else { "" });
    (!line.is_empty()).then(|| line.chars().take(LONGEST).chain(mark(&line).chars()).collect())
}
