//! One reason why a run is slow, with its evidence and its cure. The [`verdict`](super::verdict)
//! decides which a run has.

use serde::{Deserialize, Serialize};

use super::places::{CallAt, CodePlace};
use super::samples::{Crowding, Explanation, FunctionTime, Reason};

/// One reason why a run takes longer than it need.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// What is wrong.
    pub kind: DiagnosisKind,
    /// The world ranks that are to blame, the slowest first. It is empty if no rank is.
    pub ranks: Vec<u32>,
    /// The hosts that are to blame, likewise.
    pub hosts: Vec<String>,
    /// The seconds by which the run would be shorter without it.
    pub gain_s: f64,
    /// The seconds that it costs all ranks together.
    pub cost_s: f64,
    /// Why its ranks are late, if the trace can tell.
    pub reason: Option<Reason>,
    /// Where their extra time goes, the most first.
    pub functions: Vec<FunctionTime>,
    #[serde(skip)]
    pub(crate) crowding: Option<Crowding>,
    /// Whether the gain needs the load to be evened too, since an imbalance hides it.
    #[serde(skip)]
    pub(crate) is_hidden: bool,
    /// Whether the gain is from removing the extra time of its ranks, and not from sharing it.
    #[serde(skip)]
    pub(crate) is_removed: bool,
    #[serde(skip)]
    pub(crate) detail: Detail,
}

/// The kinds of [`Diagnosis`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DiagnosisKind {
    /// The job has stopped making progress.
    Hang,
    /// One rank, or a few, work longer than the others.
    SlowRank,
    /// Many ranks, always the same, work longer than the others.
    Imbalance,
    /// The slowest rank changes from step to step.
    MovingImbalance,
    /// The ranks have equal work, but do it one after another.
    Serialization,
    /// One rank serves the others, and cannot keep up.
    SaturatedMaster,
    /// Messages stall while a partner that has posted its side is outside MPI.
    LateProgress,
    /// MPI is busy moving data, or with its own overhead.
    Transfer,
    /// MPI-IO is busy reading or writing.
    Io,
    /// Much time is lost, and the trace cannot tell why.
    Unexplained,
    /// All ranks of a host take longer than the others for the same code.
    SlowHost,
    /// Messages take far longer on one link than on the others.
    SlowLink,
    /// MPI is busy with many small messages.
    SmallMessages,
    /// Some steps take far longer than the others, on all ranks.
    SlowSteps,
    /// Ranks wait for a core.
    NoCore,
    /// Ranks read or write files, outside MPI.
    FileIo,
    /// Ranks take page faults.
    PageFaults,
}

/// What is known of a diagnosis besides its kind.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Detail {
    #[default]
    None,
    Work(Work),
    Calls(BusyCalls),
    /// The seconds that a message takes on the slow link, and elsewhere.
    Link {
        slow_s: f64,
        usual_s: f64,
        is_pair: bool,
    },
}

/// The extra work of some ranks.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Work {
    /// The most first.
    pub places: Vec<ExtraWork>,
    /// The world ranks that run other code and have less to do, if that is the cause.
    pub underused: Vec<u32>,
    /// Whether it joins causes of which each hides the others.
    pub is_joint: bool,
    /// Whether it rests on each rank's own clock alone, since the waits cannot be told.
    pub is_from_own_clocks: bool,
    /// The gain if all of the extra time proves to be an obstacle.
    pub gain_as_obstacle_s: f64,
}

/// The work at one place, beyond an even share.
#[derive(Clone, Debug, PartialEq)]
pub struct ExtraWork {
    pub place: CodePlace,
    /// On all of the slow ranks.
    pub seconds: f64,
    /// By how much a typical long visit is longer than on the others.
    pub each_s: f64,
    pub is_once: bool,
}

/// The calls from one site that keep MPI busy the longest.
#[derive(Clone, Debug, PartialEq)]
pub struct BusyCalls {
    pub call: CallAt,
    pub count: u64,
    /// Their mean time without waiting.
    pub each_s: f64,
    /// The mean size of what they move, and whether latency then takes longer than the data.
    pub size: Option<(f64, bool)>,
    pub cure: Cure,
}

/// What to do about [`BusyCalls`]. It is never something that they do already.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cure {
    /// Move the same data in fewer calls.
    Combine,
    /// Use non-blocking calls, and work meanwhile.
    Overlap,
    MoveLess,
    /// Put the ranks that communicate closer together.
    PlaceCloser,
    SynchronizeLess,
    UseCollectiveIo,
}

/// Why a trace cannot tell what some time goes on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Doubt {
    /// Ranks may sleep or work between their polls.
    Polls,
    WrongClocks,
    VagueClocks,
    /// The ranks that were waited for were not logging.
    Pauses,
    /// A log has lost records.
    LostRecords,
    Overlong,
    UnknownPartners,
    /// No change that was replayed gains much.
    NoCure,
}

/// What the MPI time of all ranks went on. The first four add up to it.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Breakdown {
    /// Waiting for partners.
    pub wait_s: f64,
    /// MPI being busy after all partners have come, for as long as a transfer of that size can take.
    pub transfer_s: f64,
    /// The same in MPI-IO.
    pub io_s: f64,
    /// Calls for which the trace cannot tell waiting from transfer.
    pub unexplained_s: f64,
    /// The part of that by which calls outlasted any plausible transfer, though all partners had come.
    pub overlong_s: f64,
    /// The part of the transfer and of the overlong time for which ranks had no core.
    pub no_core_s: f64,
    /// The waiting that no delay explains, as when a rank was paused or started late.
    pub untraced_wait_s: f64,
    /// The time between the polls of waits, in which ranks may have slept or worked.
    pub between_polls_s: f64,
}

/// How far the ranks' times can be compared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ClockTrust {
    Full,
    /// Most of the waiting is within the uncertainty that repair has left.
    Vague,
    /// Messages still arrive before they are sent.
    None,
}

impl DiagnosisKind {
    /// Whether it is about who waits for whom.
    pub(crate) fn is_of_waiting(self) -> bool {
        use DiagnosisKind::*;
        matches!(self, SlowRank | Imbalance | SlowHost | SaturatedMaster)
            || matches!(self, MovingImbalance | Serialization | LateProgress)
    }
}

impl Diagnosis {
    /// The verdict sets its cost.
    pub(crate) fn new(kind: DiagnosisKind, ranks: Vec<u32>, gain_s: f64) -> Self {
        let (hosts, reason, functions, crowding, is_hidden, is_removed, detail) =
            Default::default();
        Self {
            kind,
            ranks,
            hosts,
            gain_s,
            cost_s: 0.0,
            reason,
            functions,
            crowding,
            is_hidden,
            is_removed,
            detail,
        }
    }

    /// The same with what the samples say of it, if anything.
    pub(crate) fn explained(self, explanation: Option<Explanation>) -> Self {
        let Some(Explanation { reason, functions, crowding }) = explanation else { return self };
        Self { reason: Some(reason), functions, crowding, ..self }
    }

    /// The extra work of its ranks, if that is what it is about.
    pub(crate) fn work(&self) -> Option<&Work> {
        if let Detail::Work(work) = &self.detail { Some(work) } else { None }
    }

    pub(crate) fn is_from_own_clocks(&self) -> bool {
        self.work().is_some_and(|work| work.is_from_own_clocks)
    }
}
