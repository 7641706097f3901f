//! States that stand for what SLOG2, RLOG and DLOG have no record of.
//!
//! Without them, a pause or a gap would be read as work, work between polls as waiting, and a part of a run
//! as the whole. A viewer draws them like any state, and opening the file turns them back.

use std::fmt;

/// What a state stands for. It displays as the state's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StandIn {
    /// Its rank was not logging. Score-P's tools use the same name.
    Pause,
    /// It lies at the end of a run of failed tests, and is as long as the work between those.
    BetweenPolls,
    /// It has no length, and says how many ranks the run had.
    WorldSize(u32),
    /// It has no length, and says that records of its rank were lost somewhere.
    Gap,
    /// It has no length, and is the instant that MPE logs as `MPI_Finalize` starts.
    Finalize,
}

impl StandIn {
    /// The name of [`Self::Finalize`], and of the instant on the world that it stands for.
    pub const FINALIZE: &str = "MPE_Comm_finalize";

    /// What a state of this name stands for, if anything.
    #[inline]
    pub(crate) fn named(name: &str) -> Option<Self> {
        match name {
            "MEASUREMENT OFF" => Some(Self::Pause),
            "WORK BETWEEN POLLS" => Some(Self::BetweenPolls),
            "RECORDS LOST" => Some(Self::Gap),
            Self::FINALIZE => Some(Self::Finalize),
            _ => name.strip_prefix("RANKS IN THE RUN: ")?.parse().ok().map(Self::WorldSize),
        }
    }
}

impl fmt::Display for StandIn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pause => f.write_str("MEASUREMENT OFF"),
            Self::BetweenPolls => f.write_str("WORK BETWEEN POLLS"),
            Self::Gap => f.write_str("RECORDS LOST"),
            Self::Finalize => f.write_str(Self::FINALIZE),
            Self::WorldSize(size) => write!(f, "RANKS IN THE RUN: {size}"),
        }
    }
}
