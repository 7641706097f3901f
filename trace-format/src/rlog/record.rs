//! The entries of IRLOG and RLOG files, with the numbers that the file holds.

use crate::bytes::{Fields, FieldsMut};
use crate::{Direction, Time};

/// One entry of an RLOG file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Record<'a> {
    /// The range of the ranks that have intervals.
    Header {
        /// The first of them.
        lowest_rank: i32,
        /// The last of them.
        highest_rank: i32,
    },
    /// Names a state.
    Description(Description<'a>),
    /// A message.
    Arrow(Arrow),
    /// Comes before the intervals of a rank.
    Levels(Levels<'a>),
    /// One occurrence of a state.
    Interval(Interval),
    /// A section of a type that the format does not have was passed over.
    #[non_exhaustive]
    Unknown {
        /// That type.
        section: i32,
        /// The byte of the file at which it starts.
        offset: u64,
    },
}

/// How many intervals a rank has at each level.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Levels<'a> {
    pub(super) rank: i32,
    pub(super) counts: Fields<'a>,
}

impl<'a> Levels<'a> {
    /// The world rank.
    pub fn rank(&self) -> i32 {
        self.rank
    }

    /// The counts that the file claims, outermost first.
    pub fn counts(&self) -> impl Iterator<Item = i32> + use<'a> {
        let counts = self.counts;
        (0..counts.bytes.len()).step_by(4).map(move |at| counts.i32(at))
    }
}

/// Names a state. Strings are the bytes before the first NUL, and are cut to fit when written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Description<'a> {
    /// The state's id.
    pub state: i32,
    /// Red, green and blue in decimal, such as `  0 128 255`: up to 23 bytes.
    pub color: &'a [u8],
    /// Up to 39 bytes, or 31 before February 2003.
    pub name: &'a [u8],
}

impl<'a> Description<'a> {
    /// The look of all arrows, which is no state.
    pub const ARROW: Self = Self { state: 1499, color: b"255 255 255", name: b"Arrow" };
    /// The state in which the tracer writes out its buffer.
    pub const DISK: Self = Self { state: 1500, color: b"255   0   0", name: b"RLOG_DISK" };

    pub(crate) const LENGTH: usize = 72;
    /// The length in layouts A and B.
    pub(crate) const OLD_LENGTH: usize = 64;
    pub(crate) const NAME_AT: usize = 32;

    /// Whether this is [`Self::ARROW`], under its id or the one that it had before November 2003.
    pub fn is_arrow(&self) -> bool {
        self.name == Self::ARROW.name && [Self::ARROW.state, 499].contains(&self.state)
    }

    pub(crate) fn decode(f: Fields<'a>) -> Self {
        let name = f.text(Self::NAME_AT, f.bytes.len() - Self::NAME_AT);
        Self { state: f.i32(0), color: f.text(8, 24), name }
    }

    pub(crate) fn encode(&self, f: &mut FieldsMut<'_>) {
        f.i32(0, self.state);
        f.raw(8, 23, self.color);
        f.raw(Self::NAME_AT, 39, self.name);
    }
}

/// One finished occurrence of a state, which MPICH calls an event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    /// The world rank.
    pub rank: i32,
    /// The state's id.
    pub state: i32,
    /// How deep the tracer took it to be nested, which may be wrong.
    pub level: i32,
    /// When it started.
    pub start: Time,
    /// When it ended.
    pub end: Time,
}

impl Interval {
    pub(crate) const LENGTH: usize = 32;

    pub(crate) fn decode(f: Fields<'_>) -> Self {
        let (start, end) = (f.time(16), f.time(24));
        Self { rank: f.i32(0), state: f.i32(4), level: f.i32(12), start, end }
    }

    pub(crate) fn encode(&self, f: &mut FieldsMut<'_>) {
        f.i32s(0, [self.rank, self.state, 0, self.level]);
        f.f64(16, self.start.seconds());
        f.f64(24, self.end.seconds());
    }
}

/// One side of a message, as the arguments of its call give it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HalfArrow {
    /// Which side.
    pub direction: Direction,
    /// The world rank.
    pub rank: i32,
    /// The other side's rank in the call's communicator; -1 is nobody, and -2 anybody.
    pub peer: i32,
    /// The tag; -1 is any.
    pub tag: i32,
    /// The number of elements sent, or that the buffer has room for.
    pub elements: i32,
    /// When.
    pub time: Time,
}

impl HalfArrow {
    pub(crate) const LENGTH: usize = 32;

    pub(crate) fn decode(f: Fields<'_>) -> Self {
        let direction = if f.i32(0) == 0 { Direction::Receive } else { Direction::Send };
        let [rank, peer, tag, elements] = [4, 8, 12, 16].map(|at| f.i32(at));
        Self { direction, rank, peer, tag, elements, time: f.time(24) }
    }

    pub(crate) fn encode(&self, f: &mut FieldsMut<'_>) {
        let is_send = self.direction == Direction::Send;
        f.i32s(0, [is_send.into(), self.rank, self.peer, self.tag, self.elements]);
        f.f64(24, self.time.seconds());
    }
}

/// A whole message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arrow {
    /// The sending rank. Layout A has -1 for a receive without a send.
    pub from: i32,
    /// The receiving rank.
    pub to: i32,
    /// The tag.
    pub tag: i32,
    /// The number of elements sent.
    pub elements: i32,
    /// When it left, by the sender's clock.
    pub sent: Time,
    /// When it arrived, by the receiver's clock.
    pub received: Time,
}

impl Arrow {
    pub(crate) const LENGTH: usize = 40;
    /// The length in layout A.
    pub(crate) const OLD_LENGTH: usize = 32;

    pub(crate) fn decode(f: Fields<'_>) -> Self {
        let [from, to, tag, elements] = [0, 4, 8, 12].map(|at| f.i32(at));
        let times = match (f.bytes.len(), f.i32(16)) {
            (Self::OLD_LENGTH, _) => [16, 24],
            (_, 0) => [24, 32],
            _ => [32, 24],
        };
        let [sent, received] = times.map(|at| f.time(at));
        Self { from, to, tag, elements, sent, received }
    }

    pub(crate) fn encode(&self, f: &mut FieldsMut<'_>) {
        let is_backward = self.received < self.sent;
        let [sent_at, received_at] = if is_backward { [32, 24] } else { [24, 32] };
        f.i32s(0, [self.from, self.to, self.tag, self.elements, is_backward.into()]);
        f.f64(sent_at, self.sent.seconds());
        f.f64(received_at, self.received.seconds());
    }
}

/// The types of an RLOG file's sections.
pub(crate) mod section {
    pub const HEADER: i32 = 0;
    pub const DESCRIPTIONS: i32 = 1;
    pub const ARROWS: i32 = 2;
    pub const INTERVALS: i32 = 3;
}
