//! What Extrae's types of event mean, and the names that a `.pcf` and a `.row` give.

use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::read::text_of;
use crate::Frame;

pub const MPI: RangeInclusive<i64> = 50_000_001..=50_000_005;
pub const COLLECTIVE: i64 = 50_000_002;
pub const BYTES_SENT: i64 = 50_100_001;
pub const BYTES_RECEIVED: i64 = 50_100_002;
pub const IS_ROOT: i64 = 50_100_003;
pub const COMMUNICATOR: i64 = 50_100_004;
const APPLICATION: i64 = 40_000_001;
const TRACING: i64 = 40_000_012;
const USER_FUNCTION: i64 = 60_000_019;
const OUTLINED_FUNCTION: i64 = 60_000_018;
const SAMPLE: i64 = 30_000_000;
const CALLER: i64 = 70_000_000;
const CALLER_LINE: i64 = 80_000_000;
/// The type of a function's line is this much above that of the function.
const LINE: i64 = 100;

/// What the events of one type are.
#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    /// A value starts a state and ends the one before, and 0 only ends it.
    State,
    /// A value starts a state inside the one before, and 0 ends the innermost.
    NestedState,
    /// The increase of a counter since the thread's last reading.
    Counter,
    /// It describes another event of its thread at that time.
    Detail,
    Instant,
}

/// The MPI functions that a trace without a `.pcf` can name.
const FUNCTIONS: &str = "1 Send 2 Recv 3 Isend 4 Irecv 5 Wait 6 Waitall 7 Bcast 8 Barrier 9 Reduce 10 Allreduce \
    11 Alltoall 12 Alltoallv 13 Gather 14 Gatherv 15 Scatter 16 Scatterv 17 Allgather 18 Allgatherv \
    19 Comm_rank 20 Comm_size 21 Comm_create 22 Comm_dup 23 Comm_split 25 Comm_free 30 Scan 31 Init \
    32 Finalize 33 Bsend 34 Ssend 39 Test 41 Sendrecv 59 Waitany 60 Waitsome 61 Probe 62 Iprobe \
    80 Reduce_scatter 154 Ireduce 155 Iallreduce 156 Ibarrier 157 Ibcast 158 Ialltoall 159 Ialltoallv \
    160 Iallgather 161 Iallgatherv 162 Igather 163 Igatherv 164 Iscatter 165 Iscatterv \
    166 Ireduce_scatter 167 Iscan";

#[derive(Default)]
pub struct Labels {
    states: HashMap<i64, String>,
    /// Each type's label, and the position of its list of values.
    types: HashMap<i64, (String, usize)>,
    values: Vec<HashMap<i64, String>>,
    hosts: Vec<String>,
}

/// The number at the start of a line, and the rest.
fn numbered(line: &str) -> Option<(i64, &str)> {
    let (number, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    Some((number.parse::<i128>().ok()? as i64, rest.trim()))
}

/// A long label is shortened with `..`, and followed by the whole in brackets.
fn whole(label: &str) -> &str {
    let parts = label.strip_suffix(']').and_then(|label| label.split_once(" ["));
    parts.filter(|(short, _)| short.contains("..")).map_or(label, |(_, whole)| whole)
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty())
}

impl Labels {
    pub fn read_pcf(&mut self, bytes: &[u8]) {
        let (text, mut block) = (String::from_utf8_lossy(text_of(bytes)), "");
        for line in lines(&text) {
            let Some((number, label)) = numbered(line) else {
                block = line;
                self.values.extend((block == "EVENT_TYPE").then(HashMap::default));
                continue;
            };
            match (block, numbered(label), self.values.len().checked_sub(1)) {
                ("STATES", ..) => _ = self.states.insert(number, label.to_owned()),
                ("EVENT_TYPE", Some((kind, label)), Some(list)) => {
                    _ = self.types.insert(kind, (label.to_owned(), list))
                }
                ("VALUES", _, Some(list)) => {
                    _ = self.values[list].insert(number, whole(label).to_owned())
                }
                _ => {}
            }
        }
    }

    pub fn read_row(&mut self, bytes: &[u8]) {
        let text = String::from_utf8_lossy(text_of(bytes));
        let names = lines(&text).skip_while(|line| !line.starts_with("LEVEL NODE ")).skip(1);
        self.hosts =
            names.take_while(|line| !line.starts_with("LEVEL ")).map(str::to_owned).collect();
    }

    pub fn host(&self, node: u32) -> Option<String> {
        let name = self.hosts.get(node.checked_sub(1)? as usize);
        Some(name.cloned().unwrap_or_else(|| format!("node {node}")))
    }

    pub fn meaning(&self, kind: i64) -> Meaning {
        match kind {
            USER_FUNCTION | OUTLINED_FUNCTION | COLLECTIVE => Meaning::NestedState,
            _ if MPI.contains(&kind) => Meaning::State,
            SAMPLE | APPLICATION | TRACING => Meaning::Instant,
            42_000_000..47_000_000 => Meaning::Counter,
            BYTES_SENT..=COMMUNICATOR
            | SAMPLE..30_000_200
            | CALLER..70_000_100
            | CALLER_LINE..80_000_100 => Meaning::Detail,
            _ if [USER_FUNCTION, OUTLINED_FUNCTION].contains(&kind.wrapping_sub(LINE)) => {
                Meaning::Detail
            }
            _ if self.value(kind, 0).is_some_and(|it| it == "End" || it.starts_with("Outside")) => {
                Meaning::State
            }
            _ => Meaning::Instant,
        }
    }

    pub fn value(&self, kind: i64, value: i64) -> Option<&str> {
        self.values[self.types.get(&kind)?.1].get(&value).map(String::as_str)
    }

    pub fn type_name(&self, kind: i64) -> String {
        let label = self.types.get(&kind).map(|it| it.0.clone()).filter(|label| !label.is_empty());
        label.unwrap_or_else(|| format!("type {kind}"))
    }

    /// Such as `PAPI_TOT_INS`, without the description that follows it.
    pub fn counter_name(&self, kind: i64) -> String {
        let name = self.type_name(kind);
        name.split(" [").flat_map(|it| it.split(" (")).next().unwrap_or(&name).to_owned()
    }

    /// The name of what a state record says that a thread did.
    pub fn activity_name(&self, state: i64) -> String {
        self.states.get(&state).cloned().unwrap_or_else(|| format!("state {state}"))
    }

    /// The name of the state that an event starts. That of an MPI call always starts with `MPI_`.
    pub fn state_name(&self, kind: i64, value: i64) -> String {
        let label = self.value(kind, value);
        if MPI.contains(&kind) {
            let mut words =
                FUNCTIONS.split_whitespace().skip_while(|word| word.parse() != Ok(value));
            let known = words
                .nth(1)
                .map_or_else(|| format!("MPI_Call_{value}"), |name| format!("MPI_{name}"));
            return label.filter(|label| label.starts_with("MPI_")).map_or(known, str::to_owned);
        }
        match label {
            Some("Begin") => self.type_name(kind),
            Some(label) => label.to_owned(),
            None if kind == USER_FUNCTION => format!("function {value}"),
            None => format!("{} {value}", self.type_name(kind)),
        }
    }

    /// The call path that `details` give an event, from the innermost frame.
    pub fn frames(&self, (kind, value): (i64, i64), details: &[(i64, i64)]) -> Vec<Frame> {
        let detail = |wanted: i64| details.iter().find(|it| it.0 == wanted).map(|it| it.1);
        // Of callers and samples, 1 and 2 stand for addresses that were not resolved.
        let resolved =
            |kind, value: Option<i64>| self.value(kind, value.filter(|&value| value > 2)?);
        let path = |functions: i64, lines: i64, innermost: Option<i64>| {
            let depths = details
                .iter()
                .map(|it| it.0.wrapping_sub(functions))
                .filter(|depth| (1..LINE).contains(depth));
            let depths: std::collections::BTreeSet<_> =
                innermost.map(|_| 0).into_iter().chain(depths).collect();
            let at = |depth| {
                let function = if depth == 0 { innermost } else { detail(functions + depth) };
                frame(
                    resolved(functions + depth, function),
                    resolved(lines + depth, detail(lines + depth)),
                )
            };
            depths.into_iter().filter_map(at).collect()
        };
        match kind {
            USER_FUNCTION | OUTLINED_FUNCTION => {
                let line = detail(kind + LINE).and_then(|line| self.value(kind + LINE, line));
                Vec::from_iter(line.and_then(|line| frame(self.value(kind, value), Some(line))))
            }
            SAMPLE => path(SAMPLE, SAMPLE + LINE, Some(value)),
            _ if MPI.contains(&kind) => path(CALLER, CALLER_LINE, None),
            _ => Vec::new(),
        }
    }
}

/// `line` reads `71 (balance.F90, epoch2d)` or `23 (add.f) [bt.B]`.
fn frame(function: Option<&str>, line: Option<&str>) -> Option<Frame> {
    let source = line.and_then(numbered).and_then(|(line, rest)| {
        let file = rest.strip_prefix('(')?.split([',', ')']).next()?;
        Some((file.to_owned(), u32::try_from(line).ok().filter(|&line| line > 0)?))
    });
    let (function, (file, line)) = (function.map(str::to_owned), source.unzip());
    (function.is_some() || line.is_some()).then_some(Frame { function, file, line, address: None })
}
