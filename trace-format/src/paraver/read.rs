//! Reading records from borrowed text.

use std::iter::FusedIterator;

use super::{Endpoint, Header, Object, Record, Task};
use crate::{Error, ErrorKind, Result, limits};

/// A `.prv` file.
#[derive(Clone, Debug)]
pub struct Reader<'a> {
    header: Header,
    records: Records<'a>,
}

/// `bytes` from their first character that is no byte order mark and no white space.
pub(super) fn text_of(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes).trim_ascii_start()
}

impl<'a> Reader<'a> {
    /// Reads the header.
    ///
    /// # Errors
    ///
    /// If the bytes do not start with `#Paraver`, or the rest of that line makes no sense.
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        let mut records = Records { file: bytes, rest: text_of(bytes), numbers: Vec::new() };
        if !records.rest.starts_with(b"#Paraver") {
            return Err(Error::new(
                ErrorKind::NotATrace,
                "not the .prv file of a Paraver trace; give that file",
            ));
        }
        let header = parse_header(&String::from_utf8_lossy(records.line().0));
        let message = "the first line does not give the end, the nodes and the tasks as Paraver's header does";
        Ok(Self {
            header: header.ok_or_else(|| Error::new(ErrorKind::Corrupt, message).at(0))?,
            records,
        })
    }

    /// The first line.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The other lines in file order.
    pub fn records(&self) -> Records<'a> {
        self.records.clone()
    }
}

fn parse_header(line: &str) -> Option<Header> {
    let (end, rest) = line.split_once("):")?.1.split_once(':')?;
    let (end, unit) = end.split_once('_').unwrap_or((end, "us"));
    let ticks_per_second = [("ns", 1_000_000_000), ("us", 1_000_000), ("ms", 1000)]
        .into_iter()
        .find(|it| it.0 == unit)?
        .1;
    let (count, lists) = rest.split_once(':')?.1.split_once(':')?;
    let task = |text: &str| {
        let (threads, node) = text.split_once(':')?;
        Some(Task { threads: threads.trim().parse().ok()?, node: node.trim().parse().ok()? })
    };
    let application = |text: &str| text.split_once(')')?.0.split(',').map(task).collect();
    let applications: Vec<Vec<_>> =
        lists.split('(').skip(1).map(application).collect::<Option<_>>()?;
    let is_sound = count.parse() == Ok(applications.len())
        && applications.iter().map(Vec::len).sum::<usize>() <= limits::RANKS as usize;
    is_sound.then_some(Header { end: end.parse().ok()?, ticks_per_second, applications })
}

/// The records of a file. Lines end in LF, CRLF or CR, and empty ones are ignored. An error is damage,
/// and not the end. A last line that has no end and is no record is an [`ErrorKind::Cut`].
#[derive(Clone, Debug)]
pub struct Records<'a> {
    file: &'a [u8],
    rest: &'a [u8],
    /// Those of the latest line.
    numbers: Vec<i64>,
}

impl<'a> Records<'a> {
    /// Takes the next line, and says whether it has an end.
    fn line(&mut self) -> (&'a [u8], bool) {
        let end = self.rest.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
        let (line, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest.trim_ascii_start();
        (line.trim_ascii_end(), end.is_some())
    }

    fn parse(&mut self, line: &'a [u8]) -> Option<Record<'a>> {
        let (kind, fields) = match line {
            [b'#', ..] | [b'i' | b'4', b':', ..] => return Some(Record::Other(line)),
            [kind, b':', fields @ ..] => (*kind, fields),
            _ => return None,
        };
        self.numbers.clear();
        for field in fields.split(|&byte| byte == b':') {
            self.numbers.push(number(field)?);
        }
        let time = |time: i64| u64::try_from(time).ok();
        let end = |it: &[i64]| {
            Some(Endpoint { object: object(it)?, logical: time(it[4])?, physical: time(it[5])? })
        };
        Some(match (kind, &self.numbers[..]) {
            (b'c', &[application, id, _, ref tasks @ ..]) => Record::Communicator {
                application: application.try_into().ok()?,
                id,
                tasks: tasks.to_vec(),
            },
            (b'1', all @ &[_, _, _, _, begin, end, state]) => {
                Record::State { object: object(all)?, begin: time(begin)?, end: time(end)?, state }
            }
            (b'2', all @ &[_, _, _, _, at, ref events @ ..]) => {
                let (events @ [_, ..], []) = events.as_chunks() else { return None };
                Record::Events {
                    object: object(all)?,
                    time: time(at)?,
                    events: events.iter().map(|&pair| pair.into()).collect(),
                }
            }
            (b'3', &[ref ends @ .., bytes, tag]) if ends.len() == 12 => {
                Record::Communication { send: end(ends)?, receive: end(&ends[6..])?, bytes, tag }
            }
            _ => return None,
        })
    }
}

fn number(field: &[u8]) -> Option<i64> {
    let (digits, is_negative) =
        field.strip_prefix(b"-").map_or((field, false), |rest| (rest, true));
    let add = |sum: u64, byte: &u8| {
        sum.checked_mul(10)?.checked_add(char::from(*byte).to_digit(10)?.into())
    };
    let value = digits.first().and(digits.iter().try_fold(0, add))? as i64;
    Some(if is_negative { value.wrapping_neg() } else { value })
}

fn object(numbers: &[i64]) -> Option<Object> {
    let id = |at: usize| u32::try_from(numbers[at]).ok();
    Some(Object { cpu: id(0).unwrap_or(0), application: id(1)?, task: id(2)?, thread: id(3)? })
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.rest.first()?;
        let at = self.file.len() - self.rest.len();
        let (line, has_end) = self.line();
        Some(self.parse(line).ok_or_else(|| match has_end {
            true => Error::new(ErrorKind::Corrupt, "this line is no record of Paraver's").at(at),
            false => Error::new(ErrorKind::Cut, "the file stops inside a record").at(at),
        }))
    }
}

impl FusedIterator for Records<'_> {}
