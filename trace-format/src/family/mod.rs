//! What the smaller formats share: IRLOG, RLOG, DLOG, legacy CLOG and mpiP's text.

pub mod catalog;
pub mod files;
pub mod frames;
pub mod halves;
