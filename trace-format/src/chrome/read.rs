//! Reading records from borrowed text.
//!
//! Each value goes to a JSON parser by itself, so that a malformed event costs only that event.

use std::iter::FusedIterator;

use super::mend::mend;
use super::{Event, Json, Record};
use crate::{Error, ErrorKind, Result};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// A file: an object with `traceEvents`, or a bare array of events.
#[derive(Clone, Debug)]
pub struct Reader<'a>(Records<'a>);

impl<'a> Reader<'a> {
    /// Recognises the file in `bytes`.
    ///
    /// # Errors
    ///
    /// If the bytes start with neither an object nor an array.
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        let (is_bare, rest) =
            match bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes).trim_ascii_start() {
                [b'[', rest @ ..] => (true, rest),
                [b'{', rest @ ..] => (false, rest),
                _ => return Err(Error::new(ErrorKind::NotATrace, "not Chrome's JSON")),
            };
        let stage = if is_bare { Stage::Events } else { Stage::Members };
        Ok(Self(Records { file: bytes, rest, stage, is_bare }))
    }

    /// The records in file order.
    pub fn records(&self) -> Records<'a> {
        self.0.clone()
    }
}

/// The records of a file. An error is damage, and not the end: reading goes on with the next event.
/// A file that stops early ends with an [`ErrorKind::Cut`], but a bare array may stop after any event.
#[derive(Clone, Debug)]
pub struct Records<'a> {
    file: &'a [u8],
    rest: &'a [u8],
    stage: Stage,
    is_bare: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Members,
    Events,
    /// Past the last bracket.
    Closed,
    Done,
}

impl<'a> Records<'a> {
    fn offset(&self) -> usize {
        self.file.len() - self.rest.len()
    }

    /// The next member, or nothing if that is the array of events.
    fn member(&mut self) -> Result<Option<Record<'a>>> {
        let name = Json::first_of(self.rest).ok().filter(|name| name.string().is_some());
        let after = name.and_then(|name| {
            let after = self.rest[name.as_bytes().len()..].trim_ascii_start().strip_prefix(b":")?;
            Some((name.text(), after.trim_ascii_start()))
        });
        let Some((name, after)) = after else { return Err(self.skip_member()) };
        if name == "traceEvents"
            && let Some(events) = after.strip_prefix(b"[")
        {
            (self.rest, self.stage) = (events, Stage::Events);
            return Ok(None);
        }
        if let Ok(value) = Json::first_of(after) {
            self.rest = &after[value.as_bytes().len()..];
            return Ok(Some(Record::Member(name, value)));
        }
        // PyTorch does not escape the backslashes in `traceName`, of which nothing is needed.
        let Some((_, length)) = mend(after).filter(|_| after.starts_with(b"\"")) else {
            return Err(self.skip_member());
        };
        self.rest = &after[length..];
        Ok(None)
    }

    /// Goes on with the events, if they have yet to come.
    #[cold]
    fn skip_member(&mut self) -> Error {
        const EVENTS: &[u8] = b"\"traceEvents\"";
        let at = self.offset();
        if let Some(found) = self.rest[1..].windows(EVENTS.len()).position(|part| part == EVENTS) {
            self.rest = &self.rest[1 + found..];
            return Error::new(ErrorKind::Corrupt, "this member is no JSON").at(at);
        }
        self.give_up()
    }

    #[cold]
    fn malformed_event(&mut self) -> Result<Record<'a>> {
        let at = self.offset();
        if let Some((mended, length)) = mend(self.rest)
            && let Some(event) = Event::from_mended(mended, at)
        {
            self.rest = &self.rest[length..];
            return Ok(Record::Event(event));
        }
        let starts_event = |&start: &usize| {
            self.rest[start] == b'{'
                && Event::parse(&self.rest[start..], 0).is_ok_and(|it| it.phase() != 0)
        };
        let Some(next) = (1..self.rest.len()).find(starts_event) else {
            return Err(self.give_up());
        };
        self.rest = &self.rest[next..];
        Err(Error::new(ErrorKind::Corrupt, "this event is no JSON").at(at))
    }

    #[cold]
    fn give_up(&mut self) -> Error {
        self.stage = Stage::Done;
        Error::new(ErrorKind::Cut, "the JSON stops here, before its end").at(self.offset())
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let gap = self.rest.iter().take_while(|&&it| it == b',' || it.is_ascii_whitespace());
            self.rest = &self.rest[gap.count()..];
            match (self.stage, self.rest) {
                (Stage::Done, _) | (Stage::Closed, []) => return None,
                (Stage::Closed, _) => {
                    self.stage = Stage::Done;
                    let message = "there is more after the end of the JSON; keep each trace in a file of its own";
                    return Some(Err(Error::new(ErrorKind::Corrupt, message).at(self.offset())));
                }
                (_, []) if self.is_bare => return None,
                (_, []) => return Some(Err(self.give_up())),
                (Stage::Members, [b'}', rest @ ..]) => {
                    (self.rest, self.stage) = (rest, Stage::Closed)
                }
                (Stage::Members, _) => {
                    if let Some(member) = self.member().transpose() {
                        return Some(member);
                    }
                }
                (Stage::Events, [b']', rest @ ..]) => {
                    self.rest = rest;
                    self.stage = if self.is_bare { Stage::Closed } else { Stage::Members };
                }
                (Stage::Events, _) => {
                    let Ok(event) = Event::parse(self.rest, self.offset()) else {
                        return Some(self.malformed_event());
                    };
                    self.rest = &self.rest[event.json().as_bytes().len()..];
                    return Some(Ok(Record::Event(event)));
                }
            }
        }
    }
}

impl FusedIterator for Records<'_> {}
