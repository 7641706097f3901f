//! What the formats other than CLOG2 share.

pub mod catalog;
pub mod files;
pub mod frames;
pub mod halves;
