//! What a `.prv` file holds. Applications, tasks, threads and nodes count from 1.

/// The first line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// The time at which the trace says that it ends. Records may be later.
    pub end: u64,
    /// The unit of all times.
    pub ticks_per_second: u64,
    /// The tasks of each application.
    pub applications: Vec<Vec<Task>>,
}

/// One process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Task {
    /// How many threads it has.
    pub threads: u32,
    /// The node that it ran on, or 0.
    pub node: u32,
}

/// Where something happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is the number of what it names")]
pub struct Object {
    pub cpu: u32,
    pub application: u32,
    pub task: u32,
    pub thread: u32,
}

/// One end of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// Where.
    pub object: Object,
    /// When the program asked for it.
    pub logical: u64,
    /// When it was done.
    pub physical: u64,
}

/// A line after the header.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields have the names that SPEC.md gives them")]
pub enum Record<'a> {
    /// The tasks of a communicator, in the order of their ranks in it.
    Communicator { application: u32, id: i64, tasks: Vec<i64> },
    /// What a thread did for a while, in one of a few kinds. States do not nest.
    State { object: Object, begin: u64, end: u64, state: i64 },
    /// Types, each with a value. A value beyond 63 bits wraps.
    Events { object: Object, time: u64, events: Vec<(i64, i64)> },
    /// A whole message.
    Communication { send: Endpoint, receive: Endpoint, bytes: i64, tag: i64 },
    /// A comment, an intercommunicator, or an old record of a collective call.
    Other(&'a [u8]),
}
