//! The ways in which a rank waits.

use serde::{Deserialize, Serialize};

/// A kind of wait state. `docs/reference/report.md` defines each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Pattern {
    /// A receive, a probe or a polling loop waits for the send.
    LateSender,
    /// A send waits for the receive to be posted.
    LateReceiver,
    /// The partner has posted its side but is outside MPI, so that nothing moves.
    LateProgress,
    /// A barrier waits for the last rank.
    Barrier,
    /// A collective in which any rank may need any other waits for the last.
    AllToAll,
    /// A broadcast or a scatter waits for its root.
    LateBroadcast,
    /// The root of a reduction or a gather waits for the last sender.
    EarlyReduce,
    /// A scan waits for the last of the lower ranks.
    EarlyScan,
    /// A neighbourhood collective waits for the last neighbour.
    LateNeighbor,
    /// A collective waits for a rank whose data it does not need, but which its algorithm involves.
    LateRelay,
    /// A call that creates a communicator, or creates or frees a window, waits for the last rank.
    Management,
    /// `MPI_Win_fence` waits for the last rank.
    Fence,
    /// An access epoch waits for its target's `MPI_Win_post`.
    LatePost,
    /// `MPI_Win_wait` waits for the last origin's `MPI_Win_complete`.
    EarlyWait,
    /// An access to a window waits for another rank to release its lock.
    LockContention,
    /// Collective file I/O waits for the last rank.
    CollectiveIo,
    /// A rank has finished, and the job waits for the last one.
    Finalize,
}

impl Pattern {
    pub(crate) const ALL: [Self; 17] = [
        Self::LateSender,
        Self::LateReceiver,
        Self::LateProgress,
        Self::Barrier,
        Self::AllToAll,
        Self::LateBroadcast,
        Self::EarlyReduce,
        Self::EarlyScan,
        Self::LateNeighbor,
        Self::LateRelay,
        Self::Management,
        Self::Fence,
        Self::LatePost,
        Self::EarlyWait,
        Self::LockContention,
        Self::CollectiveIo,
        Self::Finalize,
    ];

    /// Its name for people, which is Scalasca's if Scalasca has one.
    pub fn title(self) -> &'static str {
        match self {
            Self::LateSender => "Late sender",
            Self::LateReceiver => "Late receiver",
            Self::LateProgress => "Late progress",
            Self::Barrier => "Wait at barrier",
            Self::AllToAll => "Wait at NxN",
            Self::LateBroadcast => "Late broadcast",
            Self::EarlyReduce => "Early reduce",
            Self::EarlyScan => "Early scan",
            Self::LateNeighbor => "Late neighbour",
            Self::LateRelay => "Late relay",
            Self::Management => "Wait at create or free",
            Self::Fence => "Wait at fence",
            Self::LatePost => "Late post",
            Self::EarlyWait => "Early wait",
            Self::LockContention => "Lock contention",
            Self::CollectiveIo => "Wait at collective I/O",
            Self::Finalize => "Wait at finalize",
        }
    }

    /// Whether the wait is for one message.
    pub(crate) fn is_point_to_point(self) -> bool {
        matches!(self, Self::LateSender | Self::LateReceiver | Self::LateProgress)
    }

    /// Whether MPI itself does not make the call wait, so that only the timing shows that it did.
    pub(crate) fn is_inferred(self) -> bool {
        matches!(self, Self::LateProgress | Self::LateRelay | Self::LockContention)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_pattern_stands_at_its_number() {
        assert!(Pattern::ALL.iter().enumerate().all(|(number, &it)| it as usize == number));
        assert_eq!(Pattern::ALL.len(), Pattern::Finalize as usize + 1);
    }
}
