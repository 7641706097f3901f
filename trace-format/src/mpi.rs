//! The one table that says what each MPI function is.
//!
//! ```
//! use trace_format::mpi::{Flow, Form, Function, Operation};
//!
//! let function = Function::named("MPI_Ibcast").unwrap();
//! assert_eq!(function.operation(), Operation::Collective(Flow::FromRoot));
//! assert_eq!(function.form(), Form::Nonblocking);
//! ```

/// An MPI function, as far as its name tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    operation: Operation,
    form: Form,
    variant: Variant,
}

/// What the end of a name adds to its operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Variant {
    Plain,
    VaryingCounts,
    AllRequests,
    AnyRequest,
}

impl Variant {
    fn of(operation: Operation, name: &str) -> Self {
        let ends_in = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
        match operation {
            Operation::Collective(_) if ends_in(&["v", "w", "reduce_scatter"]) => {
                Self::VaryingCounts
            }
            Operation::Wait | Operation::Test if ends_in(&["all"]) => Self::AllRequests,
            Operation::Wait | Operation::Test if ends_in(&["any", "some"]) => Self::AnyRequest,
            _ => Self::Plain,
        }
    }
}

/// Whether a function does its operation itself, or leaves that to later calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Form {
    /// The operation is done when the call returns, as with `MPI_Send`.
    Blocking,
    /// The call does not wait, as with `MPI_Isend` and `MPI_Iprobe`.
    Nonblocking,
    /// The call prepares a request for `MPI_Start`, as with `MPI_Send_init`.
    Persistent,
}

/// What a function does, in any of its forms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// `MPI_Init` and `MPI_Init_thread`.
    Init,
    /// `MPI_Finalize`.
    Finalize,
    /// A send that may wait for its receiver: standard, synchronous or ready.
    Send,
    /// A send that copies its message, and so never waits for its receiver.
    BufferedSend,
    /// `MPI_Recv`.
    Receive,
    /// `MPI_Sendrecv` and `MPI_Sendrecv_replace`.
    SendReceive,
    /// `MPI_Probe`.
    Probe,
    /// `MPI_Mprobe`, which takes the message that it finds.
    MatchedProbe,
    /// `MPI_Mrecv`, which receives what a matched probe took.
    MatchedReceive,
    /// `MPI_Start` and `MPI_Startall`.
    Start,
    /// A call that blocks until requests complete.
    Wait,
    /// A call that may complete requests, but never blocks.
    Test,
    /// A collective operation that moves the program's data, or a barrier.
    Collective(Flow),
    /// A call that all members of a communicator make to create another.
    CreateCommunicator,
    /// A call that all members make to create or to free a window.
    CreateOrFreeWindow,
    /// `MPI_Win_fence`.
    Fence,
    /// `MPI_Win_post`, which exposes a window to some origins.
    Post,
    /// `MPI_Win_start`, which asks for access to some targets.
    StartAccess,
    /// `MPI_Win_complete`, which ends that access.
    CompleteAccess,
    /// `MPI_Win_wait`, and `MPI_Win_test` as its non-blocking form, which end the exposure.
    WaitForAccess,
    /// `MPI_Win_lock` and `MPI_Win_lock_all`.
    Lock,
    /// `MPI_Win_unlock` and `MPI_Win_unlock_all`.
    Unlock,
    /// The `MPI_Win_flush` calls.
    Flush,
    /// A one-sided transfer, such as `MPI_Put`.
    OneSided,
    /// A call on a file that a rank makes alone.
    File,
    /// A call that all ranks that share a file make together.
    CollectiveFile,
    /// Any other function, or one that this table does not know.
    Other,
}

impl Operation {
    /// Whether all members of a communicator must make such a call.
    pub fn is_collective(self) -> bool {
        use Operation::*;
        matches!(
            self,
            Collective(_) | CreateCommunicator | CreateOrFreeWindow | Fence | CollectiveFile
        )
    }
}

/// Who needs whose data in a collective operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Flow {
    /// No data moves, and every rank waits for every other.
    Barrier,
    /// Every rank needs data from every other, as in `MPI_Allreduce`.
    AllToAll,
    /// Any rank may need data from any other, or none: `MPI_Alltoallv` and `MPI_Alltoallw`.
    Pairwise,
    /// Every rank needs data from the root.
    FromRoot,
    /// The root needs data from every rank.
    ToRoot,
    /// Every rank needs data from the lower ranks: `MPI_Scan` and `MPI_Exscan`.
    Prefix,
    /// Every rank needs data from its neighbours in a topology.
    Neighbors,
}

/// Each operation with its blocking functions, in lower case and without `MPI_`. A name that ends
/// in `*` stands for all that start with it, and the first row that fits counts.
const TABLE: &[(Operation, &str)] = &[
    (Operation::Init, "init init_thread"),
    (Operation::Finalize, "finalize"),
    (Operation::Send, "send ssend rsend psend"),
    (Operation::BufferedSend, "bsend"),
    (Operation::Receive, "recv precv"),
    (Operation::SendReceive, "sendrecv sendrecv_replace"),
    (Operation::Probe, "probe"),
    (Operation::MatchedProbe, "mprobe"),
    (Operation::MatchedReceive, "mrecv"),
    (Operation::Start, "start startall"),
    (Operation::Wait, "wait waitall waitany waitsome"),
    (Operation::Test, "test testall testany testsome request_get_status* parrived"),
    (Operation::Collective(Flow::Barrier), "barrier"),
    (Operation::Collective(Flow::AllToAll), "allreduce allgather* alltoall reduce_scatter*"),
    (Operation::Collective(Flow::Pairwise), "alltoallv alltoallw"),
    (Operation::Collective(Flow::FromRoot), "bcast scatter scatterv"),
    (Operation::Collective(Flow::ToRoot), "reduce gather gatherv"),
    (Operation::Collective(Flow::Prefix), "scan exscan"),
    (Operation::Collective(Flow::Neighbors), "neighbor_*"),
    (
        Operation::CreateCommunicator,
        "comm_create comm_dup* comm_split* cart_create cart_sub graph_create dist_graph_create* \
         intercomm_create intercomm_merge comm_spawn* comm_accept comm_connect",
    ),
    (Operation::CreateOrFreeWindow, "win_create win_create_dynamic win_allocate* win_free"),
    (Operation::Fence, "win_fence"),
    (Operation::Post, "win_post"),
    (Operation::StartAccess, "win_start"),
    (Operation::CompleteAccess, "win_complete"),
    (Operation::WaitForAccess, "win_wait"),
    (Operation::Lock, "win_lock*"),
    (Operation::Unlock, "win_unlock*"),
    (Operation::Flush, "win_flush*"),
    (Operation::OneSided, "put get accumulate get_accumulate fetch_and_op compare_and_swap"),
    (
        Operation::CollectiveFile,
        "file_open file_close file_set_size file_preallocate file_set_view file_set_atomicity \
         file_sync file_seek_shared file_read_all* file_write_all* file_read_at_all* \
         file_write_at_all* file_read_ordered* file_write_ordered*",
    ),
    (Operation::File, "file_*"),
];

/// The names under which MPICH 1 logged its communication calls.
const LEGACY_NAMES: &str = "ALLGATHER ALLGATHERV ALLREDUCE ALLTOALL ALLTOALLV BARRIER BCAST BSEND \
    GATHER GATHERV IBSEND IPROBE IRECV IRSEND ISEND ISSEND PROBE RECV REDUCE REDUCE_SCATTER RSEND \
    SCAN SCATTER SCATTERV SEND SENDRECV SENDRECV_REPLACE SSEND TESTALL TESTANY TESTSOME WAIT \
    WAITALL WAITANY WAITSOME";

impl Function {
    /// Whether all members of a communicator must call it, and it returns only once it is done.
    pub fn is_blocking_collective(self) -> bool {
        self.form == Form::Blocking && self.operation.is_collective()
    }

    /// The function that a state of this name stands for, or `None` if it is no MPI call.
    ///
    /// It also knows TAU's `MPI_Send()  `, MPICH 1's `SEND` and the large-count `MPI_Send_c`.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.trim_end_matches([' ', '(', ')']);
        let legacy = || LEGACY_NAMES.split(' ').find(|&call| call == name);
        let name = name.strip_prefix("MPI_").or_else(legacy)?.to_ascii_lowercase();
        let name = name.strip_suffix("_c").unwrap_or(&name);
        let known = |(name, form): (String, Form)| {
            let operation = look_up(&name)?;
            Some(Self { operation, form, variant: Variant::of(operation, &name) })
        };
        let other =
            Self { operation: Operation::Other, form: Form::Blocking, variant: Variant::Plain };
        Some(readings(name).find_map(known).unwrap_or(other))
    }

    /// What it does.
    #[inline]
    pub fn operation(self) -> Operation {
        self.operation
    }

    /// Whether it does that itself.
    #[inline]
    pub fn form(self) -> Form {
        self.form
    }

    /// Whether it is a collective with a count for each rank, any of which may be zero.
    #[inline]
    pub fn has_varying_counts(self) -> bool {
        self.variant == Variant::VaryingCounts
    }

    /// Whether it is a wait or a test that succeeds only once all of its requests are complete.
    #[inline]
    pub fn takes_all_requests(self) -> bool {
        self.variant == Variant::AllRequests
    }

    /// Whether it is a wait or a test that succeeds as soon as any of its requests is complete.
    #[inline]
    pub fn takes_any_request(self) -> bool {
        self.variant == Variant::AnyRequest
    }
}

/// The ways to read a name as a form of some blocking function, the most specific first.
fn readings(name: &str) -> impl Iterator<Item = (String, Form)> {
    let without = |mark: &str, plain: &str| {
        Some((format!("{plain}{}", name.strip_prefix(mark)?), Form::Nonblocking))
    };
    let is_request_form = ["rput", "rget", "raccumulate", "rget_accumulate"].contains(&name);
    let readings = [
        name.strip_suffix("_init").map(|plain| (plain.to_owned(), Form::Persistent)),
        without("file_i", "file_"),
        without("comm_idup", "comm_dup"),
        without("win_test", "win_wait"),
        without("r", "").filter(|_| is_request_form),
        Some((name.to_owned(), Form::Blocking)),
        without("i", ""),
    ];
    readings.into_iter().flatten()
}

fn look_up(name: &str) -> Option<Operation> {
    let fits =
        |entry: &str| entry.strip_suffix('*').map_or(entry == name, |it| name.starts_with(it));
    TABLE.iter().find(|(_, entries)| entries.split(' ').any(fits)).map(|&(operation, _)| operation)
}

#[cfg(test)]
mod tests {
    use super::Form::*;
    use super::Operation::*;
    use super::*;

    #[test]
    fn names_give_their_operation_and_form() {
        for (name, operation, form) in [
            ("MPI_Init", Init, Blocking),
            ("MPI_Initialized", Other, Blocking),
            ("MPI_Session_init", Other, Blocking),
            ("MPI_Issend", Send, Nonblocking),
            ("MPI_Rsend", Send, Blocking),
            ("MPI_Send_init_c", Send, Persistent),
            ("IBSEND", BufferedSend, Nonblocking),
            ("MPI_Improbe", MatchedProbe, Nonblocking),
            ("MPI_Test_cancelled", Other, Blocking),
            ("MPI_Allgatherv()  ", Collective(Flow::AllToAll), Blocking),
            ("MPI_Allgatherv_init", Collective(Flow::AllToAll), Persistent),
            ("MPI_Ineighbor_alltoallw", Collective(Flow::Neighbors), Nonblocking),
            ("MPI_Reduce_local", Other, Blocking),
            ("MPI_Intercomm_merge", CreateCommunicator, Blocking),
            ("MPI_Comm_idup_with_info", CreateCommunicator, Nonblocking),
            ("MPI_Comm_create_group", Other, Blocking),
            ("MPI_Rget", OneSided, Nonblocking),
            ("MPI_Win_test", WaitForAccess, Nonblocking),
            ("MPI_File_iwrite_at_all", CollectiveFile, Nonblocking),
            ("MPI_File_write_at", File, Blocking),
        ] {
            let function = Function::named(name).unwrap();
            assert_eq!((function.operation(), function.form()), (operation, form), "{name}");
        }
        assert_eq!(Function::named("Send"), None);
    }
}
