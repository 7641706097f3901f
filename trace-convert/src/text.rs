//! Numbers and names as text for people. The program shares this with the library, but it is no
//! part of the library's API.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::Path;

/// A path as one word of a command, which no shell splits and no program takes for an option.
pub fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    let text = if text.starts_with('-') { format!("./{text}").into() } else { text };
    shlex::try_quote(&text).map_or_else(|_| text.to_string(), Into::into)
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
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// A number with commas between its thousands.
pub fn grouped(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

/// A size in powers of 1,000, such as `1.50 MB`.
pub fn decimal_bytes(bytes: u64) -> String {
    in_units(bytes, 1000, ["kB", "MB", "GB", "TB", "PB", "EB"])
}

/// A size in powers of 1,024, such as `1.50 MiB`.
pub fn binary_bytes(bytes: u64) -> String {
    in_units(bytes, 1024, ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"])
}

fn in_units(bytes: u64, base: u64, units: [&str; 6]) -> String {
    match bytes.max(1).ilog(base) {
        0 => format!("{bytes} B"),
        power => {
            format!("{:.2} {}", bytes as f64 / base.pow(power) as f64, units[power as usize - 1])
        }
    }
}

/// Bytes in hexadecimal.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A fraction as a percentage, to two digits.
pub fn share(fraction: f64) -> String {
    format!("{:.*}%", usize::from(fraction < 0.0995), 100.0 * fraction)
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
