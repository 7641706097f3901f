//! The event numbers that MPE reserves, which name a log whose definitions were never written.

use super::{EventDef, StateDef};

/// Lines of a state id, a name, a colour and perhaps a cargo format, separated by tabs.
const STATES: &str = include_str!("known-states.tsv");

/// The event that MPE's MPI wrappers log for each new communicator. Without it, a log's low event
/// numbers are the program's own.
pub(crate) const COMM_INIT: i32 = -10;

/// The state in which MPE writes out its buffer, with or without the MPI wrappers.
pub(super) const BUFFER_WRITE: i32 = 280;

/// Undefined event numbers from 0 up to this one pair as states.
pub(super) const FIRST_SOLO: i32 = 5000;

pub(crate) const INSTANTS: [EventDef<'static>; 2] = [
    EventDef { event: COMM_INIT, color: b"red", name: b"MPE_Comm_init", format: b"" },
    EventDef { event: -9, color: b"orange", name: b"MPE_Comm_finalize", format: b"" },
];

pub(crate) fn states() -> impl Iterator<Item = StateDef<'static>> {
    STATES.lines().filter_map(|line| {
        let mut columns = line.split('\t');
        let id = columns.next()?.parse().ok()?;
        let mut text = || columns.next().unwrap_or_default().as_bytes();
        Some(StateDef {
            id,
            start: 2 * id,
            end: 2 * id + 1,
            name: text(),
            color: text(),
            format: text(),
        })
    })
}
