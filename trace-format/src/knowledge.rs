//! What a trace knows. Its importer declares that, so that no later stage asks for its format.

/// Something that some tracers record and others do not: see [`Trace::knows`](crate::Trace::knows).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fact {
    /// On which communicator a call was made. Without it, all calls are placed on the world.
    Communicators,
    /// Whether a collective call was on an intercommunicator. Without it, a call on a communicator
    /// that is the side of one may have been on either.
    IntercommunicatorCalls,
    /// Which ranks share a window or a file. Each is then a communicator of its own, on which the
    /// calls that use or free it are placed.
    WindowsAndFiles,
    /// Which call starts and which completes each non-blocking operation.
    Requests,
    /// Every send and receive of the calls that it logs. MPE has none for some, like `MPI_Mrecv`.
    EveryMessage,
    /// The arrows between states: see [`Link`](crate::Link).
    Links,
    /// What goes on beside the calls. They run on threads or streams of their own while the rank
    /// computes, as NCCL's and gloo's do, and states have a [`Purpose`](crate::Purpose).
    Overlap,
    /// How many messages and collective calls a pause has left out, so that the later ones pair as
    /// they should. A collective call that another member has left out is placed on the rank alone.
    SkippedCalls,
}

/// A set of facts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Knowledge(u32);

impl Knowledge {
    pub fn declare(&mut self, fact: Fact) {
        self.0 |= 1 << fact as u32;
    }

    pub fn retract(&mut self, fact: Fact) {
        self.0 &= !(1 << fact as u32);
    }

    #[inline]
    pub fn has(self, fact: Fact) -> bool {
        self.0 & 1 << fact as u32 != 0
    }
}
