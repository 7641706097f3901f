//! What a run's time went on, and who waited for whom. This is data only:
//! [`render`](crate::render) puts it into words and pictures.

pub(crate) mod hang;
pub(crate) mod info;
pub(crate) mod names;
pub(crate) mod numbers;
pub(crate) mod overview;
mod pass;
pub(crate) mod profile;
pub(crate) mod ranks;
mod report;
pub(crate) mod site;
mod traffic;
pub(crate) mod waits;

pub use hang::{Hang, HangKind};
pub use info::Info;
pub use report::Report;
