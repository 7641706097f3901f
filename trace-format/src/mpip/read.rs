//! Reading calls from borrowed text.

use std::iter::FusedIterator;

use super::Call;
use super::record::are_arguments;
use crate::{Error, ErrorKind, Result, limits};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const FIRST_LINE: &str = "Trace: Rank=";
/// What every line of a call starts with.
const ANY_LINE: &str = "Trace: ";
/// The bytes of stray lines that may come before the first call.
const MOST_STRAY: usize = 4096;

/// One rank's file.
#[derive(Clone, Debug)]
pub struct Reader<'a>(Records<'a>);

impl<'a> Reader<'a> {
    /// Recognises the file in `bytes`.
    ///
    /// # Errors
    ///
    /// If the bytes do not start with `Trace: Rank=`, nor have a call within their first 4 KiB.
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        Records::new(bytes).map(Self)
    }

    /// The calls in file order.
    pub fn records(&self) -> Records<'a> {
        self.0.clone()
    }
}

/// The calls of a file. Lines end in LF, CRLF or CR. A byte order mark and empty lines are ignored,
/// and so are stray lines before the first call, such as a title or a launcher's message.
///
/// An error is damage, and not the end: reading goes on with the next call. A file that stops
/// inside a call ends with an [`ErrorKind::Cut`], after that call if it has a start time.
#[derive(Clone, Debug)]
pub struct Records<'a> {
    file: &'a [u8],
    /// What is left of the file, from its next line that is not empty.
    rest: &'a [u8],
    /// Whether the latest call was given out although the file stops inside it.
    is_cut: bool,
}

impl<'a> Records<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Result<Self> {
        let rest = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes).trim_ascii_start();
        let mut records = Self { file: bytes, rest, is_cut: false };
        if rest.starts_with(FIRST_LINE.as_bytes()) {
            return Ok(records);
        }
        // What is left of a call that has lost its start is damage, so reading begins there.
        let mut start = None;
        while !records.rest.is_empty() && bytes.len() - records.rest.len() < MOST_STRAY {
            if is_of_a_call(records.split_line().0) {
                let start = start.get_or_insert_with(|| records.clone());
                if records.clone().entry().is_some() {
                    return Ok(start.clone());
                }
            }
            records.rest = records.split_line().1;
        }
        Err(Error::new(ErrorKind::NotATrace, "not an mpiP trace"))
    }

    /// The next line, and what follows it.
    fn split_line(&self) -> (&'a [u8], &'a [u8]) {
        let end = self.rest.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
        let (line, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        (line.trim_ascii_end(), rest.trim_ascii_start())
    }

    /// Takes the next line if `parse` accepts what it has between `prefix` and `suffix`.
    fn line<T>(
        &mut self,
        prefix: &str,
        suffix: &str,
        parse: impl FnOnce(&'a str) -> Option<T>,
    ) -> Option<T> {
        let (line, rest) = self.split_line();
        let value = parse(str::from_utf8(line).ok()?.strip_prefix(prefix)?.strip_suffix(suffix)?)?;
        self.rest = rest;
        Some(value)
    }

    fn micros(&mut self, prefix: &str) -> Option<i64> {
        self.line(prefix, "]", |text| text.trim_ascii().parse().ok())
    }

    /// The four lines that are written before the call is made.
    fn entry(&mut self) -> Option<Call<'a>> {
        let (rank, function) = self.line(FIRST_LINE, "", |text| {
            let (rank, function) = text.split_once(" Function: ")?;
            Some((rank.parse().ok().filter(|&rank| rank < limits::RANKS)?, function))
        })?;
        let parameters = self.line("Trace: Parameters: = (", ")", Some)?;
        let values =
            self.line("Trace: Paravalues: = (", ")", |text| are_arguments(text).then_some(text))?;
        let start = self.micros("Trace: Starttime = [")?;
        Some(Call { rank, function, parameters, values, start, end: None })
    }

    /// Whether no more than one line is left, which may then be a part of one.
    fn is_at_end(&self) -> bool {
        self.split_line().1.is_empty()
    }

    #[cold]
    fn skip_damage(&mut self, call_start: usize) -> Error {
        let at = self.file.len() - self.rest.len();
        if self.is_at_end() {
            self.rest = &[];
            return Error::new(ErrorKind::Cut, "the file stops inside a call").at(at);
        }
        let problem = diagnose(self.split_line().0);
        if at == call_start {
            self.rest = self.split_line().1;
        }
        while !self.rest.is_empty() && !self.rest.starts_with(FIRST_LINE.as_bytes()) {
            self.rest = self.split_line().1;
        }
        Error::new(ErrorKind::Corrupt, problem).at(at)
    }
}

/// Whether a line is one of a call's six, if only with something in front of it.
fn is_of_a_call(line: &[u8]) -> bool {
    line.starts_with(ANY_LINE.as_bytes())
        || line.windows(FIRST_LINE.len()).any(|part| part == FIRST_LINE.as_bytes())
}

/// Why a line was not taken. A stray character is named, since an editor may not show it.
fn diagnose(line: &[u8]) -> String {
    match String::from_utf8_lossy(line).chars().find(|c| !matches!(c, ' '..='~')) {
        Some(stray) => format!("this line holds {stray:?}, which mpiP never writes"),
        None => "this line is not the next of a call's six".to_owned(),
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Call<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        let call_start = self.file.len() - self.rest.len();
        if !std::mem::take(&mut self.is_cut) {
            self.rest.first()?;
            if let Some(mut call) = self.entry() {
                call.end = self.micros("Trace: Endtime = [");
                let is_whole = call.end.is_some() && self.micros("Trace: Durtime = [").is_some();
                if is_whole || self.is_at_end() {
                    self.is_cut = !is_whole;
                    return Some(Ok(call));
                }
            }
        }
        Some(Err(self.skip_damage(call_start)))
    }
}

impl FusedIterator for Records<'_> {}
