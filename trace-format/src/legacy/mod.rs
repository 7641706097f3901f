//! What the older formats share: CLOG, DLOG, RLOG, IRLOG, SLOG2 and mpiP's text.

pub mod catalog;
pub mod files;
pub mod frames;
pub mod halves;
