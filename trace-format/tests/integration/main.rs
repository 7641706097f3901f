//! The tests of the library's public interface, with a module for each format or topic.

mod clog2_bytes;
mod clog2_properties;
mod legacy;
mod log;
mod log_additions;
mod open;
mod otf2;
mod packed;
mod slog2;
mod unlogged;
