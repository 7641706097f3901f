//! What a run's time went on, who waited for whom, and why. This is data only:
//! [`render`](crate::render) puts it into words and pictures.
//!
//! One pass over the timeline gives the profile and the traffic. Beside it, a replay finds the
//! waits, and two passes over those give the delay costs and the critical path. The diagnoses are
//! drawn from all of that. `docs/report.md` has the definitions.

pub(crate) mod causes;
pub(crate) mod comparison;
mod delays;
pub(crate) mod diagnosis;
pub(crate) mod hang;
pub(crate) mod info;
pub(crate) mod ledger;
mod lifetimes;
pub(crate) mod names;
pub(crate) mod numbers;
pub(crate) mod overview;
mod pass;
pub(crate) mod phases;
pub(crate) mod places;
pub(crate) mod profile;
pub(crate) mod ranks;
pub(crate) mod report;
pub(crate) mod site;
mod stream;
mod tracing;
mod traffic;
mod waits;

pub use comparison::Comparison;
pub use diagnosis::{Diagnosis, DiagnosisKind};
pub use hang::{Hang, HangKind};
pub use info::Info;
pub use report::Report;
pub use stream::{PathSegment, Wait};
pub use waits::Pattern;
