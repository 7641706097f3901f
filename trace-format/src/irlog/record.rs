//! IRLOG's records, with the numbers that the file holds.

use crate::rlog::{Description, HalfArrow, Interval};

pub(super) const INTERVAL: i32 = 2;
pub(super) const HALF_ARROW: i32 = 4;
pub(super) const DESCRIPTION: i32 = 5;
pub(super) const COMM: i32 = 6;

pub(super) const COMM_LENGTH: usize = 8;

/// One record of an IRLOG file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Record<'a> {
    /// The last record of the file.
    EndLog,
    /// A state that has just ended.
    Interval(Interval),
    /// One side of a message.
    HalfArrow(HalfArrow),
    /// Names a state.
    Description(Description<'a>),
    /// The rank has a communicator.
    Comm {
        /// MPICH's handle for it.
        handle: i32,
        /// The world rank.
        rank: i32,
    },
}

impl Record<'_> {
    pub(super) fn rank(&self) -> Option<i32> {
        match *self {
            Self::Interval(Interval { rank, .. })
            | Self::HalfArrow(HalfArrow { rank, .. })
            | Self::Comm { rank, .. } => Some(rank),
            Self::EndLog | Self::Description(_) => None,
        }
    }
}
