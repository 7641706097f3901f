//! Logging a trace.
