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
}

/// A set of facts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Knowledge(u32);

impl Knowledge {
    pub fn declare(&mut self, fact: Fact) {
        self.0 |= 1 << fact as u32;
    }

    #[inline]
    pub fn has(self, fact: Fact) -> bool {
        self.0 & 1 << fact as u32 != 0
    }
}
