//! What an archive of `trace-convert` holds beyond OTF2's own records.
//!
//! OTF2 has no record for some things that an analysis needs, such as a run of failed tests, and its
//! other readers need things that never happened, such as an `MPI_Finalize` on a rank that crashed.
//! Notes keep the two apart. A [`Key`] is an attribute that says how to take its record, and a
//! [`Note`] is a `ParameterInt` event that stands for an event of its own. Other readers pass over
//! both. `SPEC.md` has their values.

use crate::Fact;

/// How the name of each note's parameter, and of each key's attribute, starts.
pub const PREFIX: &str = "trace_convert::";
/// The anchor's property that lists the trace's [`Fact`]s. An archive has notes if it has this.
pub const FACTS: &str = "TRACE_CONVERT::FACTS";
/// The anchor's property that gives the number of ranks of the run, which the archive may not all have.
pub const WORLD_SIZE: &str = "TRACE_CONVERT::WORLD_SIZE";

/// The property of a sample's calling context that has its module and address, as in `/bin/app+0x12f4`.
pub const ADDRESS: &str = "trace_convert::address";

/// The name of each fact in [`FACTS`], where blanks separate them. Other words mean nothing.
pub const FACT_NAMES: &[(Fact, &str)] = &[
    (Fact::Communicators, "communicators"),
    (Fact::IntercommunicatorCalls, "intercommunicator_calls"),
    (Fact::WindowsAndFiles, "windows_and_files"),
    (Fact::Requests, "requests"),
    (Fact::EveryMessage, "every_message"),
    (Fact::SkippedCalls, "skipped_calls"),
];

macro_rules! named {
    ($(#[$about:meta])* $kind:ident { $($(#[$doc:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $kind { $($(#[$doc])* $variant,)* }

        impl $kind {
            /// All of them, each at its number.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Its name in an archive, after [`PREFIX`].
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub(super) fn named(name: &[u8]) -> Option<Self> {
                let name = name.strip_prefix(PREFIX.as_bytes())?;
                Self::ALL.iter().copied().find(|it| it.name().as_bytes() == name)
            }
        }
    };
}

named! {
    /// An attribute whose value is an `i64`.
    Key {
        /// The record is only there for other readers.
        Added = "added",
        /// The ticks at which a record that was moved really happened.
        Time = "time",
        /// The id of the communicator that the record is on, if that is not the world.
        Comm = "communicator",
        /// A size. On the end of a collective call it is the rank's own part, or -1 if that is not known.
        Bytes = "bytes",
        /// A message's tag.
        Tag = "tag",
        /// How many sends a receive passes over.
        Overtakes = "overtakes",
        /// The number that a half shares with its partner.
        Pair = "pair",
        /// The partner of a half lies where its rank was not logging.
        Unlogged = "unlogged",
        /// What its note says that it is.
        Detail = "detail",
        /// The helper thread that was sampled, or 0 for the record's own thread.
        Helper = "helper",
        /// The ticks by which a sample precedes its record.
        Age = "age",
        /// The ticks that a sample or a thread's usage stands for.
        Length = "length",
        /// The ticks of those for which the thread ran.
        OnCore = "on_core",
        /// Likewise, the kernel ran for it.
        InKernel = "in_kernel",
        /// Likewise, it waited for a core.
        NoCore = "no_core",
        /// Its page faults.
        Faults = "faults",
        /// The bytes that it read.
        Read = "read",
        /// The bytes that it wrote.
        Written = "written",
        /// How many threads of a process were usually busy.
        Threads = "threads",
    }
}

named! {
    /// An event that has a value, and may have keys.
    Note {
        /// This region starts. The note has the attributes that an `Enter` would.
        Enter = "enter",
        /// Likewise, it ends.
        Leave = "leave",
        /// The rank was logging.
        Alive = "alive",
        /// Records of the rank are lost here.
        Gap = "gap",
        /// The rank's log stops early.
        Cut = "cut",
        /// A message leaves for this rank of the communicator, or for an unknown one if it is -1.
        Send = "send",
        /// Likewise, one arrives.
        Receive = "receive",
        /// Likewise, a probe finds one.
        Found = "found",
        /// The channel from this rank of the communicator lacks halves, and yet its pairs are right.
        Realigned = "realigned",
        /// A ping to or from this world rank. The detail is 1 if it is received.
        Ping = "ping",
        /// The root of a collective call. The detail is 1 on an intercommunicator.
        Collective = "collective",
        /// The request of the send that follows.
        StartSend = "start_send",
        /// The request of a collective operation. The detail is the region of its function.
        StartCollective = "start_collective",
        /// A request that is completed.
        Complete = "complete",
        /// A request that is cancelled or freed.
        Drop = "drop",
        /// The world rank of a partner. The detail is the number of its relation.
        Partner = "partner",
        /// How many failed tests the state stands for. The detail is the ticks of other work in it.
        Polling = "polling",
        /// Its communicator is the local side of a new intercommunicator.
        LocalSide = "local_side",
        /// The communicator with this id is the remote side of that.
        RemoteSide = "remote_side",
        /// A thread is seen in this calling context, or in none if it is -1. The detail is its state.
        Sample = "sample",
        /// What the kernel has counted for a thread. The value is the bytes of its process in memory.
        Usage = "usage",
        /// The id of the rank's process. The detail is what could be sampled.
        Process = "process",
        /// The first of some cores in a row that the process may run on. The detail is their number.
        Cores = "cores",
    }
}
