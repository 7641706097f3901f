//! What a run's time went on, who waited for whom, and why. This is data only:
//! [`render`](crate::render) puts it into words and pictures.
//!
//! A report reads the events twice, and each time groups of ranks side by side. A sweep that pairs
//! their messages and collective calls finds the waits, and a pass over each rank by itself gives the
//! profile and the traffic. Two passes over the waits then give the delay costs and the critical
//! path. A replay of the run without each likely cause ranks them for the verdict.
//! `docs/reference/report.md` has the definitions.

pub(crate) mod causes;
pub(crate) mod check;
pub(crate) mod comparison;
mod delays;
pub(crate) mod diagnosis;
pub(crate) mod hang;
mod hosts;
pub(crate) mod info;
pub(crate) mod ledger;
mod lifetimes;
mod locations;
pub(crate) mod names;
pub(crate) mod numbers;
mod obstacles;
pub(crate) mod overview;
mod pass;
pub(crate) mod phases;
pub(crate) mod places;
mod prediction;
pub(crate) mod profile;
pub(crate) mod ranks;
pub(crate) mod report;
pub(crate) mod samples;
pub(crate) mod site;
pub(crate) mod steps;
mod stream;
pub(crate) mod thresholds;
mod tracing;
mod traffic;
mod training;
pub(crate) mod verdict;
mod waits;

pub use causes::{CriticalRow, DelayRow, RankSeconds};
pub use check::{Check, Misuse, MisuseKind};
pub use comparison::Comparison;
pub use diagnosis::{Breakdown, Diagnosis, DiagnosisKind};
pub use hang::{Crash, Hang, HangKind};
pub use info::Info;
pub use ledger::{WaitRow, WaitSum};
pub use numbers::{Bin, Spread};
pub use phases::PhaseRow;
pub use places::{CallAt, CodePlace};
pub use prediction::Predictions;
pub use profile::{CallRow, CallTime, OnRank, StateRow, Volume, VolumeRow};
pub use ranks::{Efficiency, RankRow, RankWaits, TaskTime};
pub use report::{Report, SiteRow};
pub use samples::{FunctionRow, FunctionTime, NamedFrame, Reason, ResourceRow};
pub use site::NamedSite;
pub use steps::{SlowSteps, Steps};
pub use stream::{PathSegment, Wait};
pub use traffic::{CollectiveRow, PairRow, SizeRow};
pub use training::{ExtraKind, ExtraTime, StepRow, Training, TrainingRank};
pub use waits::Pattern;
