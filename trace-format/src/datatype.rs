//! What MPI requires two sides to agree on: type signatures, and the operators of reductions.

use std::num::NonZero;

use crate::Direction;

/// The basic datatypes, without their `MPI_`. Files hold their positions, so a new one goes at the end.
const BASIC: &str = "CHAR SHORT INT LONG LONG_LONG_INT SIGNED_CHAR UNSIGNED_CHAR UNSIGNED_SHORT \
    UNSIGNED UNSIGNED_LONG UNSIGNED_LONG_LONG FLOAT DOUBLE LONG_DOUBLE WCHAR C_BOOL INT8_T INT16_T \
    INT32_T INT64_T UINT8_T UINT16_T UINT32_T UINT64_T C_DOUBLE_COMPLEX BYTE AINT OFFSET COUNT \
    INTEGER REAL DOUBLE_PRECISION COMPLEX DOUBLE_COMPLEX LOGICAL CHARACTER";

/// The predefined operators, likewise, and then any of the program's own.
const OPERATORS: &str = "MAX MIN SUM PROD LAND BAND LOR BOR LXOR BXOR MINLOC MAXLOC";

/// A basic datatype, such as `MPI_INT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BasicType(pub(crate) NonZero<u8>);

impl BasicType {
    /// The type that MPI calls `name`. There is none for `MPI_PACKED`, which matches any.
    pub fn named(name: &str) -> Option<Self> {
        let position = BASIC.split(' ').position(|it| name.strip_prefix("MPI_") == Some(it))?;
        Self::numbered(position as u8 + 1)
    }

    pub(crate) fn numbered(number: u8) -> Option<Self> {
        NonZero::new(number).map(Self)
    }

    /// Its name, without the `MPI_`.
    pub fn name(self) -> &'static str {
        BASIC.split(' ').nth(usize::from(self.0.get() - 1)).unwrap_or("?")
    }
}

/// The operator of a reduction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Operator(pub(crate) NonZero<u8>);

impl Operator {
    /// The one at this position among `MPI_MAX`, `MIN`, `SUM`, `PROD`, `LAND`, `BAND`, `LOR`, `BOR`,
    /// `LXOR`, `BXOR`, `MINLOC` and `MAXLOC`. Without a position it is one of the program's own.
    pub fn new(position: Option<usize>) -> Self {
        let number = position.and_then(|position| NonZero::new(position as u8 + 1));
        Self(number.unwrap_or(NonZero::<u8>::MAX))
    }

    /// Its name without the `MPI_`, unless it is the program's own.
    pub fn name(self) -> Option<&'static str> {
        OPERATORS.split(' ').nth(usize::from(self.0.get() - 1))
    }
}

/// What a collective call's data is, as far as the trace says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Elements {
    /// The basic type of all of it, if it has just one.
    pub basic: Option<BasicType>,
    /// What reduces it.
    pub operator: Option<Operator>,
}

impl Elements {
    pub(crate) fn encode(self) -> u32 {
        let bytes = [self.basic.map(|it| it.0), self.operator.map(|it| it.0)];
        u16::from_le_bytes(bytes.map(|byte| byte.map_or(0, NonZero::get))).into()
    }

    pub(crate) fn decode(word: u32) -> Self {
        let [basic, operator, ..] = word.to_le_bytes();
        Self { basic: BasicType::numbered(basic), operator: NonZero::new(operator).map(Operator) }
    }
}

/// The sequence of basic types in a datatype, or its start.
///
/// It is up to eight runs, each a word with the type in its low byte and the run's bytes above that.
/// A word of 0 says that the sequence starts again, and a run without a type that the rest is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Signature(pub(crate) [u8; Self::LENGTH]);

impl Signature {
    /// One of which nothing is known.
    pub const UNKNOWN: Self = Self([0; Self::LENGTH]);

    pub(crate) const LENGTH: usize = 32;
    const LONGEST_RUN: u64 = (1 << 24) - 1;

    /// Two signatures are compared for this many runs at most. Those that differ do so far sooner.
    const MOST_COMPARED: usize = 64;

    /// That of a datatype with these runs, each a type if that is known, and its bytes.
    pub fn of(runs: impl IntoIterator<Item = (Option<BasicType>, u64)>) -> Self {
        let mut joined = Vec::<(Option<BasicType>, u64)>::new();
        for (basic, bytes) in runs.into_iter().filter(|run| run.1 > 0) {
            match joined.last_mut() {
                Some(last) if last.0 == basic => last.1 = last.1.saturating_add(bytes),
                _ => joined.push((basic, bytes)),
            }
        }
        if let [(_, bytes)] = &mut joined[..] {
            *bytes = Self::LONGEST_RUN;
        }
        if let Some(long) = joined.iter().position(|run| run.1 > Self::LONGEST_RUN) {
            joined[long].1 = Self::LONGEST_RUN;
            joined.insert(long + 1, (None, 1));
        }
        let mut words = [[0; 4]; Self::LENGTH / 4];
        for (word, (basic, bytes)) in words.iter_mut().zip(joined) {
            let bytes = bytes.min(Self::LONGEST_RUN) as u32;
            *word = (bytes << 8 | basic.map_or(0, |it| u32::from(it.0.get()))).to_le_bytes();
        }
        Self(bytemuck::cast(words))
    }

    /// The runs of any number of such elements, for as long as they are known.
    pub fn runs(self) -> impl Iterator<Item = (BasicType, u64)> {
        let words = bytemuck::cast::<_, [[u8; 4]; 8]>(self.0).map(u32::from_le_bytes);
        let period = words.iter().position(|&word| word == 0);
        let runs = words.into_iter().take(period.unwrap_or(words.len())).cycle();
        let known = runs.take(if period.is_some() { usize::MAX } else { words.len() });
        known
            .map_while(|word| Some((BasicType::numbered(word as u8)?, u64::from(word >> 8).max(1))))
    }

    /// Its basic type, if it has just one.
    pub fn basic(self) -> Option<BasicType> {
        BasicType::numbered(self.0[0]).filter(|_| self.0[4..8] == [0; 4])
    }

    /// The first two types that differ within a message of so many `bytes`, if any are known to.
    pub fn difference(self, other: Self, mut bytes: u64) -> Option<[BasicType; 2]> {
        if self == other {
            return None;
        }
        let (mut sides, mut runs) = ([self.runs(), other.runs()], [None; 2]);
        for _ in 0..Self::MOST_COMPARED {
            for (run, side) in runs.iter_mut().zip(&mut sides) {
                *run = run.filter(|&(_, left)| left > 0).or_else(|| side.next());
            }
            let [(one, left), (two, right)] = [runs[0].filter(|_| bytes > 0)?, runs[1]?];
            if one != two {
                return Some([one, two]);
            }
            let common = left.min(right);
            (runs, bytes) = (
                [Some((one, left - common)), Some((two, right - common))],
                bytes.saturating_sub(common),
            );
        }
        None
    }
}

/// The datatype of the rank's later halves that have this direction and this class of tag.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Datatype<'a> {
    /// Of the halves.
    pub direction: Direction,
    /// What [`Self::class_of`] gives for their tags.
    pub class: u8,
    pub(crate) signature: &'a [u8; Signature::LENGTH],
}

impl Datatype<'_> {
    /// How many classes of tags there are.
    pub const CLASSES: usize = 64;

    /// The class of a tag.
    #[inline]
    pub fn class_of(tag: i32) -> u8 {
        (tag as usize % Self::CLASSES) as u8
    }

    /// Its signature.
    pub fn signature(&self) -> Signature {
        Signature(*self.signature)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_must_be_a_prefix_of_what_its_receive_describes() {
        let [int, double] = ["MPI_INT", "MPI_DOUBLE"].map(BasicType::named);
        let (ints, pair) = (Signature::of([(int, 4)]), Signature::of([(int, 8), (double, 8)]));
        let differs = Some([int.unwrap(), double.unwrap()]);
        assert_eq!(ints, Signature::of([(int, 4), (int, 400)]));
        assert_eq!([8, 12].map(|bytes| ints.difference(pair, bytes)), [None, differs]);
        let twice = Signature::of([(int, 8), (double, 8), (int, 8), (double, 8)]);
        assert_eq!(pair.difference(twice, 1 << 40), None);
        let packed = Signature::of([(BasicType::named("MPI_PACKED"), 1)]);
        assert_eq!([packed, Signature::UNKNOWN].map(|it| it.difference(pair, 99)), [None, None]);
        let huge = Signature::of([(int, 1 << 30), (double, 8)]);
        assert_eq!((huge.difference(ints, 1 << 31), huge.basic(), ints.basic()), (None, None, int));
    }
}
