//! What the program tells its user, on standard error.

use std::borrow::Cow;
use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use trace_format::Warnings;

#[derive(Clone, Copy, Debug)]
pub struct Console {
    quiet: bool,
}

impl Console {
    pub fn new(quiet: bool) -> Self {
        Self { quiet }
    }

    /// A bar that shows only on a terminal, and clears itself when dropped.
    pub fn progress(&self, activity: &'static str, length: u64) -> ProgressBar {
        if self.quiet {
            return ProgressBar::hidden();
        }
        let style = ProgressStyle::with_template("{msg:18} {wide_bar} {percent:>3}% {eta:>4}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
        ProgressBar::new(length)
            .with_style(style)
            .with_message(activity)
            .with_finish(ProgressFinish::AndClear)
    }

    pub fn say(&self, line: &str) {
        if !self.quiet {
            print_line(line);
        }
    }

    pub fn warn(&self, warnings: &Warnings) {
        warnings.iter().for_each(|warning| print_line(&format!("warning: {warning}")));
    }

    pub fn error(&self, error: &anyhow::Error) {
        print_line(&format!("error: {error:#}"));
    }
}

/// Advances a bar in strides, since each call to one reads the clock.
pub struct Meter<'a> {
    bar: &'a ProgressBar,
    unreported: u64,
}

impl<'a> Meter<'a> {
    const STRIDE: u64 = 1 << 16;

    pub fn new(bar: &'a ProgressBar) -> Self {
        Self { bar, unreported: 0 }
    }

    #[inline(always)]
    pub fn advance(&mut self, steps: u64) {
        self.unreported += steps;
        if self.unreported >= Self::STRIDE {
            self.bar.inc(std::mem::take(&mut self.unreported));
        }
    }
}

fn print_line(line: &str) {
    // There is nowhere left to report a failure of standard error.
    let _ = writeln!(io::stderr(), "{}", printable(line));
}

/// Text from a trace, with the characters that would command a terminal written as escapes.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(commands) {
        return text.into();
    }
    text.chars()
        .map(|c| if commands(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

fn commands(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Passes on JSON, with those characters escaped too. JSON itself asks that only of the ASCII ones.
pub struct PrintableJson<W>(pub W);

impl<W: Write> Write for PrintableJson<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.is_ascii() {
            return self.0.write(bytes);
        }
        for c in String::from_utf8_lossy(bytes).chars() {
            match c {
                '\u{80}'.. if commands(c) => write!(self.0, "\\u{:04x}", u32::from(c))?,
                _ => write!(self.0, "{c}")?,
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// A span of time in the unit that suits it, to three or four digits.
pub fn duration(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")];
    let Some((size, unit)) = units.into_iter().find(|&(size, _)| seconds.abs() >= size) else {
        return "0 s".to_owned();
    };
    let value = seconds / size;
    format!("{value:.*} {unit}", if value.abs() < 10.0 { 2 } else { 1 })
}

/// A count with its noun, such as `1 rank` or `1,024 ranks`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_text() {
        assert_eq!(printable("a\u{1b}[2J\né\\"), "a\\u{1b}[2J\\né\\");
    }

    #[test]
    fn json_escapes_what_would_command_a_terminal() {
        let mut json = Vec::new();
        serde_json::to_writer(PrintableJson(&mut json), "é\u{9b}2J\u{202e}\u{1b}").unwrap();
        assert_eq!(String::from_utf8(json).unwrap(), r#""é\u009b2J\u202e\u001b""#);
    }

    #[test]
    fn durations_pick_their_unit() {
        assert_eq!(
            [2.5e-6, -0.25, 3600.0, 1e-12].map(duration),
            ["2.50 µs", "-250.0 ms", "3600.0 s", "0 s"]
        );
    }
}
