//! Notes: what our logs say that CLOG2 has no record for.
//!
//! A note is a source-location record with a reserved id and an empty file name, which MPE's tools
//! pass on and otherwise skip. Its payload follows the name's NUL, and is little-endian in any file.

use super::raw::RawRecord;
use super::record::code;
use super::samples::Samples;
use super::{Body, Source};
use crate::bytes::{Fields, FieldsMut};
use crate::{
    ByteOrder, Direction, Ending, Fact, Helper, Measure, Partner, Polling, Relation, Signature,
    Sums, Time, Usage,
};

/// The bytes of a note's payload.
pub(super) const PAYLOAD: usize = 36;

/// The id of the first kind of note. Those of the others count down from it, as far as 100 kinds.
const FIRST_ID: i32 = -1001;

// A file holds each of these as its position in the list, so the lists may only grow at the end.
const STEPS: [Step; 5] = [Step::Send, Step::Receive, Step::Await, Step::Complete, Step::Drop];
const DIRECTIONS: [Direction; 2] = [Direction::Send, Direction::Receive];
const PARTS: [Part; 4] = [Part::More, Part::Module, Part::Site, Part::SharedSite];
const SAMPLER_PARTS: [Part; 3] = [Part::Stacks, Part::SharedStacks, Part::Process];
const ENDINGS: [Ending; 4] = [Ending::Finished, Ending::Alive, Ending::SizeLimit, Ending::Cut];
pub(super) const FACTS: [Fact; 5] = [
    Fact::Requests,
    Fact::EveryMessage,
    Fact::WindowsAndFiles,
    Fact::IntercommunicatorCalls,
    Fact::SkippedCalls,
];

/// No channel and no series has this many messages or calls, so a file that says so is damaged.
const MOST_SKIPPED: u64 = 1 << 44;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Note<'a> {
    /// What the tracer records, as a bit for each of [`FACTS`].
    Facts(u32),
    /// Which clock the rank reads, and what that showed, in nanoseconds, at time zero.
    Clock {
        id: u64,
        origin: i64,
    },
    /// How the rank's log ends, when the rank was last known to be alive, and when it had last
    /// done anything but poll in vain.
    Status {
        ending: Ending,
        alive: Time,
        progressed: Time,
    },
    /// A piece of a definition, and how many bytes that has from this piece on.
    Piece(Part, u32, &'a [u8]),
    /// The same step in the lives of some requests.
    Requests(Step, Batch),
    /// A receive is posted, with this request.
    Post(u32, Pattern),
    /// A collective operation is started: its request, and the start event of its state.
    StartCollective(u32, i32),
    Expect(Pattern),
    /// A probe has found a message of this many bytes.
    Found(Pattern, i64),
    Partner(Partner),
    Polling(Polling),
    Pause,
    Resume,
    /// Half of a ping, with the world rank of the other side.
    Ping(Direction, i32),
    /// The bytes of the rank's next message or collective call, whose own field is too small.
    Size(i64),
    /// A number that the launcher gave to all ranks of the run.
    Launch(u64),
    /// Halves or collective calls that are counted and not logged.
    Skip(Skip),
    /// See [`EventKind::Dropped`](crate::EventKind::Dropped).
    Dropped(f64),
    /// A half of this many bytes, whose partner was skipped.
    Unpaired(Direction, Pattern, i64),
    /// The padding of the record that ends at this offset of the unpacked log is higher by so much.
    Amend(u64, u32),
    /// The number of the block that it opens, in a log that may be packed.
    Block(u64),
    /// In a merged file, records of the rank were lost here, in damage to its own log.
    Gap,
    /// The sums of the states that have this start event and this number of a call site.
    Summary(Measure, i32, u32, &'a [u8; Sums::LENGTH]),
    /// See [`Datatype`](crate::Datatype).
    Datatype(Direction, u8, &'a [u8; Signature::LENGTH]),
    Samples(Samples),
    Usage(Usage),
    /// The rank is alive. A kind of note that a later version adds reads as this, too.
    Alive,
}

/// What a pause or a dropped stretch has left out, on the communicator of the note.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Skip {
    /// Halves of one channel, each of which overtakes the same number.
    Halves { direction: Direction, channel: Pattern, count: u64, overtakes: u32 },
    /// An unknown number of halves with this peer, and with tags from the first to the last.
    Uncounted { direction: Direction, peer: i32, tags: [i32; 2] },
    /// Collective calls whose state starts with this event.
    Calls(i32, u64),
    /// The end of the latest of those.
    EndOfCall(i32),
}

/// A source and a tag. A negative one is a wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Pattern {
    pub peer: i32,
    pub tag: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Send,
    Receive,
    Await,
    Complete,
    Drop,
}

/// What a definition is of, or that a piece continues the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    More,
    Module,
    /// A call site, whose number holds for the rank that defines it.
    Site,
    /// A call site, whose number holds for every rank of the file.
    SharedSite,
    /// The whole name of a state or an instant, after its first event number.
    Name,
    /// Some stacks of samples, whose numbers hold for the rank that defines them.
    Stacks,
    /// The same, for every rank of the file.
    SharedStacks,
    Process,
}

/// As many requests as one note holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Batch {
    length: u8,
    requests: [u32; Self::CAPACITY],
}

impl Batch {
    pub const CAPACITY: usize = PAYLOAD / 4;

    /// Adds a request, unless the batch is full.
    #[inline]
    pub fn push(&mut self, request: u32) -> bool {
        let Some(slot) = self.requests.get_mut(usize::from(self.length)) else { return false };
        (*slot, self.length) = (request, self.length + 1);
        true
    }

    pub fn pop(&mut self) {
        self.length = self.length.saturating_sub(1);
    }

    #[inline]
    pub fn of(request: u32) -> Self {
        let mut batch = Self::default();
        batch.push(request);
        batch
    }

    #[inline]
    pub fn requests(&self) -> &[u32] {
        &self.requests[..self.length.into()]
    }
}

/// A note as the fields of its record.
pub(crate) struct Encoded {
    id: i32,
    value: i32,
    name: [u8; 4 + PAYLOAD],
}

impl Encoded {
    #[inline(always)]
    pub fn body(&self) -> Body<'_> {
        Body::Source(Source { id: self.id, line: self.value, file: &self.name })
    }
}

impl<'a> Note<'a> {
    pub fn facts(knows: impl Fn(Fact) -> bool) -> Self {
        Self::Facts(FACTS.iter().rev().fold(0, |bits, &fact| bits << 1 | u32::from(knows(fact))))
    }

    /// The notes that carry a definition.
    pub fn pieces(part: Part, definition: &'a [u8]) -> impl Iterator<Item = Self> {
        definition.chunks(PAYLOAD).enumerate().map(move |(index, piece)| {
            let rest = (definition.len() - index * PAYLOAD) as u32;
            Self::Piece(if index == 0 { part } else { Part::More }, rest, piece)
        })
    }

    /// How many events it stands for.
    pub(super) fn event_count(&self) -> usize {
        match self {
            Self::Facts(_) | Self::Clock { .. } | Self::Status { .. } => 0,
            Self::Piece(..) | Self::Size(_) | Self::Launch(_) => 0,
            Self::Skip(_) | Self::Amend(..) | Self::Block(_) | Self::Gap => 0,
            Self::Requests(_, batch) => batch.requests().len(),
            Self::Samples(samples) => samples.count.into(),
            Self::Post(..) => 2,
            _ => 1,
        }
    }

    #[inline(always)]
    pub fn encode(&self) -> Encoded {
        let mut name = [0; 4 + PAYLOAD];
        let mut f = FieldsMut { bytes: &mut name[4..], order: ByteOrder::Little };
        let (kind, value) = match *self {
            Self::Facts(bits) => (0, bits as i32),
            Self::Clock { id, origin } => {
                f.i64(4, id as i64);
                f.i64(12, origin);
                (1, 0)
            }
            Self::Status { ending, alive, progressed } => {
                f.f64(4, alive.seconds());
                f.f64(12, progressed.seconds());
                (2, position(&ENDINGS, ending))
            }
            Self::Piece(part, rest, piece) => {
                f.raw(0, PAYLOAD, piece);
                let kind = match part {
                    Part::Name => 25,
                    _ if PARTS.contains(&part) => 3 + position(&PARTS, part),
                    _ => 60 + position(&SAMPLER_PARTS, part),
                };
                (kind, rest as i32)
            }
            Self::Requests(step, batch) => {
                f.i32s(0, batch.requests.map(u32::cast_signed));
                (7 + position(&STEPS, step), batch.length.into())
            }
            Self::Post(request, Pattern { peer, tag }) => {
                f.i32s(0, [tag, request as i32]);
                (12, peer)
            }
            Self::StartCollective(request, event) => {
                f.i32(4, request as i32);
                (13, event)
            }
            Self::Expect(Pattern { peer, tag }) => {
                f.i32(0, tag);
                (14, peer)
            }
            Self::Found(Pattern { peer, tag }, bytes) => {
                f.i32(0, tag);
                f.i64(4, bytes);
                (15, peer)
            }
            Self::Partner(Partner { rank, relation, bytes }) => {
                f.i32(0, position(&Relation::ALL, relation));
                f.i64(4, bytes);
                (16, rank as i32)
            }
            Self::Polling(Polling { calls, elsewhere }) => {
                f.i64(4, calls as i64);
                f.f64(12, elsewhere);
                (17, 0)
            }
            Self::Pause => (18, 0),
            Self::Resume => (19, 0),
            Self::Ping(direction, peer) => (20 + position(&DIRECTIONS, direction), peer),
            Self::Size(bytes) => {
                f.i64(4, bytes);
                (22, 0)
            }
            Self::Alive => (23, 0),
            Self::Launch(launch) => {
                f.i64(4, launch as i64);
                (24, 0)
            }
            Self::Skip(Skip::Halves { direction, channel, count, overtakes }) => {
                f.i32(0, channel.tag);
                f.i64(4, count as i64);
                f.i32(12, overtakes as i32);
                (26 + position(&DIRECTIONS, direction), channel.peer)
            }
            Self::Skip(Skip::Uncounted { direction, peer, tags }) => {
                f.i32s(0, tags);
                (28 + position(&DIRECTIONS, direction), peer)
            }
            Self::Skip(Skip::Calls(event, count)) => {
                f.i64(4, count as i64);
                (30, event)
            }
            Self::Skip(Skip::EndOfCall(event)) => (31, event),
            Self::Dropped(seconds) => {
                f.f64(4, seconds);
                (32, 0)
            }
            Self::Unpaired(direction, Pattern { peer, tag }, bytes) => {
                f.i32(0, tag);
                f.i64(4, bytes);
                (33 + position(&DIRECTIONS, direction), peer)
            }
            Self::Amend(end, by) => {
                f.i64(4, end as i64);
                (35, by as i32)
            }
            Self::Block(number) => {
                f.i64(4, number as i64);
                (36, 0)
            }
            Self::Gap => (37, 0),
            Self::Datatype(direction, class, signature) => {
                f.raw(4, Signature::LENGTH, signature);
                (40 + position(&DIRECTIONS, direction), class.into())
            }
            Self::Summary(measure, event, site, sums) => {
                f.i32(0, site as i32);
                f.raw(4, Sums::LENGTH, sums);
                (50 + position(&Measure::ALL, measure), event)
            }
            Self::Samples(Samples { helper, count, bytes }) => {
                f.raw(0, PAYLOAD, &bytes);
                (63, i32::from(helper.map_or(0, Helper::get)) << 8 | i32::from(count))
            }
            Self::Usage(usage) => {
                f.i32s(0, usage.figures().map(|figure| figure.to_bits().cast_signed()));
                (64, usage.helper.map_or(0, Helper::get).into())
            }
        };
        Encoded { id: FIRST_ID - kind, value, name }
    }

    /// The note that a record is, if it is one.
    #[inline]
    pub(crate) fn of(record: RawRecord<'a>) -> Option<Self> {
        let fields = Some(record.fields()).filter(|_| record.code == code::SOURCE)?;
        let kind = FIRST_ID.checked_sub(fields.i32(24)).filter(|kind| (0..100).contains(kind))?;
        let payload = Fields { bytes: &fields.bytes[36..], order: ByteOrder::Little };
        Some(Self::decode(kind as usize, fields.i32(28), payload).unwrap_or(Self::Alive))
    }

    /// Gives nothing for a kind or a value that this version does not know.
    #[inline]
    fn decode(kind: usize, value: i32, f: Fields<'a>) -> Option<Self> {
        let pattern = Pattern { peer: value, tag: f.i32(0) };
        let count = || Some(f.i64(4) as u64).filter(|&count| count < MOST_SKIPPED);
        Some(match kind {
            0 => Self::Facts(value as u32),
            1 => Self::Clock { id: f.i64(4) as u64, origin: f.i64(12) },
            2 => Self::Status {
                ending: *ENDINGS.get(value as usize).unwrap_or(&Ending::Cut),
                alive: f.time(4),
                progressed: f.time(12),
            },
            3..=6 | 25 => {
                let (part, rest) = (*PARTS.get(kind - 3).unwrap_or(&Part::Name), value as u32);
                Self::Piece(part, rest, &f.bytes[..PAYLOAD.min(rest as usize)])
            }
            7..=11 => {
                let length = u8::try_from(value).ok().filter(|length| (1..=9).contains(length))?;
                let requests = std::array::from_fn(|index| f.i32(4 * index) as u32);
                Self::Requests(STEPS[kind - 7], Batch { length, requests })
            }
            12 => Self::Post(f.i32(4) as u32, pattern),
            13 => Self::StartCollective(f.i32(4) as u32, value),
            14 => Self::Expect(pattern),
            15 => Self::Found(pattern, f.i64(4)),
            16 => Self::Partner(Partner {
                rank: u32::try_from(value).ok().filter(|&rank| rank < crate::limits::RANKS)?,
                relation: *Relation::ALL.get(f.i32(0) as usize)?,
                bytes: f.i64(4),
            }),
            17 => Self::Polling(Polling {
                calls: f.i64(4) as u64,
                elsewhere: Some(f.f64(12)).filter(|seconds| (0.0..1e10).contains(seconds))?,
            }),
            18 => Self::Pause,
            19 => Self::Resume,
            20..=21 => Self::Ping(DIRECTIONS[kind - 20], value),
            22 => Self::Size(f.i64(4)),
            24 => Self::Launch(f.i64(4) as u64),
            26..=27 => Self::Skip(Skip::Halves {
                direction: DIRECTIONS[kind - 26],
                channel: pattern,
                count: count()?,
                // A rank cannot have more receives posted than it can number.
                overtakes: Some(f.i32(12) as u32).filter(|&it| it < 1 << 24)?,
            }),
            28..=29 => Self::Skip(Skip::Uncounted {
                direction: DIRECTIONS[kind - 28],
                peer: value,
                tags: [f.i32(0), f.i32(4)],
            }),
            30 => Self::Skip(Skip::Calls(value, count()?)),
            31 => Self::Skip(Skip::EndOfCall(value)),
            32 => Self::Dropped(Some(f.f64(4)).filter(|seconds| (0.0..1e10).contains(seconds))?),
            33..=34 => Self::Unpaired(DIRECTIONS[kind - 33], pattern, f.i64(4)),
            35 => Self::Amend(f.i64(4) as u64, value as u32),
            36 => Self::Block(count()?),
            37 => Self::Gap,
            40..=41 => {
                let class = crate::Datatype::class_of(value);
                Self::Datatype(DIRECTIONS[kind - 40], class, f.bytes[4..].first_chunk()?)
            }
            60..=62 => {
                let (part, rest) = (SAMPLER_PARTS[kind - 60], value as u32);
                Self::Piece(part, rest, &f.bytes[..PAYLOAD.min(rest as usize)])
            }
            63 => Self::Samples(Samples {
                helper: Helper::new((value >> 8) as u16),
                count: Some(value as u8)
                    .filter(|&it| (1..=Samples::CAPACITY).contains(&it.into()))?,
                bytes: *f.bytes.first_chunk()?,
            }),
            64 => {
                let figures = std::array::from_fn(|at| f32::from_bits(f.i32(4 * at) as u32));
                Self::Usage(Usage::of(Helper::new(value as u16), figures)?)
            }
            50.. => {
                let (measure, sums) = (*Measure::ALL.get(kind - 50)?, f.bytes[4..].first_chunk()?);
                Self::Summary(measure, value, f.i32(0) as u32, sums)
            }
            _ => return None,
        })
    }
}

#[inline(always)]
fn position<T: PartialEq>(list: &[T], item: T) -> i32 {
    list.iter().position(|listed| *listed == item).map_or(-1, |position| position as i32)
}
