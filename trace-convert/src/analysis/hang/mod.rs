//! Why a job hangs, from the logs of ranks that are still running or were killed.
//!
//! One pass finds where each thread stands ([`threads`]), which messages are under way
//! ([`messages`]) and who has reached which collective call ([`collectives`]). That gives what each
//! blocked call [`needs`], which makes an AND-OR wait-for [`graph`] of [`actors`]. The [`verdict`] comes from
//! reducing that graph, as in the deadlock detection of Hilbrich, de Supinski, Schulz and Müller (2009).

mod actors;
pub(super) mod collectives;
mod crash;
mod graph;
pub(super) mod messages;
mod needs;
mod sighting;
mod threads;
pub(super) mod verdict;

use std::sync::Arc;

use serde::{Serialize, Serializer};
use trace_format::{Ending, Time, Trace};

use super::site::NamedSite;
use crate::context::Stage;
use crate::error::Result;
use crate::rank_index::RankIndex;
use crate::run::Run;
use collectives::Collectives;
pub use crash::Crash;
pub(crate) use crash::Evidence as CrashEvidence;
use messages::Messages;
pub(crate) use sighting::{Activity, Sighting};
use threads::Ranks;

/// The most ranks that the JSON lists for one call, which keeps its size in step with the ranks.
const MOST_LISTED: usize = 256;

/// Who waits for whom in a job that has stopped getting anywhere. It serializes as the JSON key
/// `hang`, and displays as the text that `info` prints.
#[derive(Clone, Debug, Serialize)]
pub struct Hang {
    pub(crate) kind: HangKind,
    pub(crate) ranks: Vec<u32>,
    /// The shortest cycle through the lowest of `ranks`, in which each waits for the next.
    pub(crate) cycle: Vec<u32>,
    pub(crate) blocked: Vec<Blocked>,
    /// The ranks that others wait for and that are in no call, or not known to be.
    pub(crate) absent: Vec<Absent>,
    /// The collective calls that should have been the same, the commonest first.
    pub(crate) differing: Vec<Variant>,
    /// The first collective call before the jam that the ranks made from different places.
    pub(crate) origin: Vec<Variant>,
}

/// What holds a job up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HangKind {
    /// Ranks wait for each other in a cycle.
    Deadlock,
    /// Ranks made different collective calls where they must make the same.
    Mismatch,
    /// Ranks wait for some that are in their own code, or have ended.
    OutsideMpi,
    /// Calls have lasted far longer than usual, and the logs do not show why.
    Unknown,
}

/// A call that does not return.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Blocked {
    pub rank: u32,
    pub thread: u32,
    pub call: String,
    /// Sorted.
    #[serde(serialize_with = "first_ranks")]
    pub waits_for: Arc<[u32]>,
    /// Whether any one of those ranks may be enough.
    pub waits_for_any: bool,
    pub tag: Option<i32>,
    pub site: Option<Arc<NamedSite>>,
    pub communicator: usize,
    /// Where the communicator, the window or the file was made.
    pub created_at: Option<Arc<NamedSite>>,
    /// The number by which the call names the one rank that it waits for, if that is not its world rank.
    pub peer_as_named: Option<u32>,
    /// The hosts that a message which has been sent, and has not arrived, is from and for.
    pub undelivered: Option<[String; 2]>,
    pub blocked_s: f64,
    /// Whether it is a loop of tests or probes.
    pub polling: bool,
    pub near_miss: Option<NearMiss>,
    #[serde(skip)]
    pub want: Want,
    /// The collective operation that it waits for others to join.
    #[serde(skip)]
    pub operation: Option<String>,
}

/// What a blocked call lacks, from the surest reason to block to the least sure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Want {
    Message,
    Members,
    /// A lock that another rank holds.
    Lock,
    Receiver,
    /// Nothing that the logs show, or only that some ranks take part.
    Unknown,
}

/// A message that nobody has received, and that differs in one thing from the one a call waits for.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct NearMiss {
    pub differs_in: Difference,
    pub sender: u32,
    pub receiver: u32,
    pub tag: i32,
    pub communicator: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Difference {
    Tag,
    Communicator,
    Sender,
    Receiver,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Absent {
    pub rank: u32,
    pub host: Option<String>,
    pub reason: Absence,
    /// For how long it has been in its own code.
    pub outside_s: f64,
    /// The last MPI call that it made, and where.
    pub after: Option<String>,
    pub site: Option<Arc<NamedSite>>,
    /// The innermost of the program's own states that it is in.
    pub state: Option<String>,
    /// The id of its process, what it was last seen to do, and the same of threads that call no MPI.
    pub pid: Option<u32>,
    #[serde(flatten)]
    pub seen: Sighting,
    pub other_threads: Vec<Sighting>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Absence {
    InOwnCode,
    /// It was no longer alive, or was stopped, while the others still were.
    Died,
    Finished,
    /// Its log is missing, paused or cut short.
    Unrecorded,
}

/// The ranks that made one collective call in one way.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Variant {
    pub ranks: Vec<u32>,
    pub call: String,
    pub root: Option<u32>,
    pub bytes: Option<i64>,
    /// The operator of a reduction, if it is a predefined one, and the basic type, if there is just one.
    pub operator: Option<&'static str>,
    pub datatype: Option<&'static str>,
    pub site: Option<Arc<NamedSite>>,
}

impl Hang {
    /// What holds the job up.
    pub fn kind(&self) -> HangKind {
        self.kind
    }

    /// The ranks to look at, in order: those in the cycle, those in the odd collective call, or
    /// those that the others wait for.
    pub fn ranks(&self) -> &[u32] {
        &self.ranks
    }
}

impl Run {
    /// Why the job hangs, if it is still running or was killed, and does. Unless a deadlock is
    /// proven, it counts as hung only after far longer than such a wait has taken it before.
    ///
    /// # Errors
    ///
    /// If the work is cancelled.
    pub fn hang(&self) -> Result<Option<Hang>> {
        self.find_hang(None)
    }

    /// As [`Self::hang`], for a caller who knows that nothing in the job should take `seconds`.
    ///
    /// # Errors
    ///
    /// If the work is cancelled.
    pub fn hang_after(&self, seconds: f64) -> Result<Option<Hang>> {
        self.find_hang(Some(seconds))
    }

    /// Which ranks ended a job that is known to have failed, if its logs tell.
    ///
    /// # Errors
    ///
    /// If the work is cancelled.
    pub fn crash(&self) -> Result<Option<Crash>> {
        Ok(self.scene()?.and_then(|scene| crash::find(&scene)))
    }

    fn find_hang(&self, patience: Option<f64>) -> Result<Option<Hang>> {
        Ok(self.scene()?.and_then(|scene| verdict::reach(&scene, patience)))
    }

    /// There is none if no rank is still running or was killed.
    fn scene(&self) -> Result<Option<Scene<'_>>> {
        let trace = self.trace();
        if trace.ranks().iter().all(|rank| rank.ending() != Ending::Alive) {
            return Ok(None);
        }
        let events = trace.ranks().iter().map(|rank| rank.event_count()).sum();
        let task = self.context().task(Stage::Reading, events)?;
        let (mut meter, mut order) = (task.meter(), trace.events());
        let mut scene = Scene {
            trace,
            ranks: Ranks::new(trace),
            messages: Messages::new(trace),
            collectives: Collectives::new(trace),
            ends: self
                .context()
                .map(RankIndex::all(trace), |it| self.clocks().last_time(trace, it)),
        };
        while let Some(burst) = order.next_burst() {
            meter.advance(burst.len() as u64)?;
            for event in burst {
                scene.ranks.push(event, &mut scene.messages, &mut scene.collectives);
            }
        }
        scene.ranks.finish(&mut scene.messages, &mut scene.collectives);
        Ok(Some(scene))
    }
}

/// How things stand where the logs end.
struct Scene<'t> {
    trace: &'t Trace,
    ranks: Ranks<'t>,
    messages: Messages<'t>,
    collectives: Collectives<'t>,
    /// The repaired time of each rank's last event. All other times are as recorded.
    ends: Vec<Time>,
}

/// Whether the log of `rank` holds all that the rank has done. Nothing is kept for any other rank,
/// since what it lacks would pile up for the rest of the run.
pub(super) fn is_recorded(trace: &Trace, rank: u32) -> bool {
    let ending = trace.position(rank).map(|position| trace.ranks()[position].ending());
    matches!(ending, Some(Ending::Finished | Ending::Alive))
}

fn host(trace: &Trace, rank: u32) -> Option<String> {
    trace.ranks()[trace.position(rank)?].host().map(str::to_owned)
}

fn first_ranks<S: Serializer>(ranks: &[u32], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(ranks.iter().take(MOST_LISTED))
}
