//! What a call does, as told by its name and by where MPI puts each parameter.

use super::{Argument, Call};
use crate::{Direction, Size};

/// One side of a message, as a call's arguments give it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Transfer {
    pub direction: Direction,
    pub size: Size,
    pub peer: i32,
    pub tag: i32,
}

/// The request variables that a call is given. Only their addresses are known.
#[derive(Clone, Copy, Debug)]
pub(super) struct Requests {
    pub address: u32,
    pub count: u32,
}

/// How a new communicator comes from the call's own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Recipe {
    Duplicate,
    Split {
        color: i32,
        key: i32,
    },
    /// The members are in arguments that were not recorded.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Operation {
    /// Sends, receives or does both, and is done when it returns.
    Blocking([Option<Transfer>; 2]),
    /// Begins a transfer, whose request is at this address.
    Post(Transfer, u32),
    /// Prepares a persistent request at this address.
    Prepare(Transfer, u32),
    Start(Requests),
    /// Completes all the requests.
    Wait(Requests),
    /// Completes some of the requests or none, and does not record which.
    Test(Requests),
    Cancel(u32),
    Collective {
        root: Option<i32>,
        size: Size,
    },
    /// Creates a communicator in the variable at this address.
    Create(Recipe, u32),
    /// Frees the communicator in the variable at this address.
    Free(u32),
    Other,
}

/// The handle of the communicator that a call is made on.
pub(super) fn comm_handle(arguments: &[Argument<'_>]) -> Option<i32> {
    let is_comm =
        |argument: &&Argument<'_>| argument.type_name == "MPI_Comm" && !argument.is_pointer;
    arguments.iter().find(is_comm).map(|argument| argument.value)
}

impl Operation {
    pub fn of(call: &Call<'_>, arguments: &[Argument<'_>]) -> Self {
        let name = call.function().strip_prefix("MPI_");
        name.and_then(|name| Self::parse(name, arguments)).unwrap_or(Self::Other)
    }

    /// The ranks of the call's communicator that it names.
    pub fn ranks(self) -> [Option<i32>; 2] {
        match self {
            Self::Blocking(transfers) => transfers.map(|transfer| Some(transfer?.peer)),
            Self::Post(transfer, _) | Self::Prepare(transfer, _) => [Some(transfer.peer), None],
            Self::Collective { root, .. } => [root, None],
            _ => [None; 2],
        }
    }

    fn parse(name: &str, arguments: &[Argument<'_>]) -> Option<Self> {
        let at = |index: usize| arguments.get(index).map(|argument| argument.value);
        let size_at = |count| Some(size(at(count)?, at(count + 1)?));
        let transfer = |direction, count, peer| {
            Some(Transfer { direction, size: size_at(count)?, peer: at(peer)?, tag: at(peer + 1)? })
        };
        let send = || transfer(Direction::Send, 1, 3);
        let receive = |count, peer| transfer(Direction::Receive, count, peer);
        let one = || Some(Requests { address: at(0)? as u32, count: 1 });
        let many = || Some(Requests { address: at(1)? as u32, count: at(0)?.try_into().ok()? });
        let collective = |count: Option<usize>, root: Option<usize>| {
            let size = count.map_or(Some(Size::from_bytes(0)), size_at)?;
            Some(Self::Collective { root: root.and_then(at), size })
        };
        let last = || arguments.last().map(|argument| argument.value as u32);
        Some(match name {
            "Send" | "Bsend" | "Rsend" | "Ssend" => Self::Blocking([send(), None]),
            "Recv" => Self::Blocking([None, receive(1, 3)]),
            "Sendrecv" => Self::Blocking([send(), receive(6, 8)]),
            "Sendrecv_replace" => Self::Blocking([send(), receive(1, 5)]),
            "Isend" | "Ibsend" | "Irsend" | "Issend" => Self::Post(send()?, last()?),
            "Irecv" => Self::Post(receive(1, 3)?, last()?),
            "Send_init" | "Bsend_init" | "Rsend_init" | "Ssend_init" => {
                Self::Prepare(send()?, last()?)
            }
            "Recv_init" => Self::Prepare(receive(1, 3)?, last()?),
            "Start" => Self::Start(one()?),
            "Startall" => Self::Start(many()?),
            "Wait" => Self::Wait(one()?),
            "Waitall" => Self::Wait(many()?),
            "Test" => Self::Test(one()?),
            "Testall" | "Testany" | "Testsome" | "Waitany" | "Waitsome" => Self::Test(many()?),
            "Cancel" => Self::Cancel(last()?),
            "Barrier" | "Ibarrier" | "Alltoallv" | "Ialltoallv" | "Reduce_scatter"
            | "Ireduce_scatter" => collective(None, None)?,
            "Allgather" | "Iallgather" | "Allgatherv" | "Iallgatherv" | "Alltoall"
            | "Ialltoall" => collective(Some(1), None)?,
            "Allreduce" | "Iallreduce" | "Scan" | "Iscan" | "Exscan" | "Iexscan" => {
                collective(Some(2), None)?
            }
            "Bcast" | "Ibcast" => collective(Some(1), Some(3))?,
            "Reduce" | "Ireduce" => collective(Some(2), Some(5))?,
            "Gather" | "Igather" | "Scatter" | "Iscatter" => collective(Some(1), Some(6))?,
            "Gatherv" | "Igatherv" => collective(Some(1), Some(7))?,
            "Scatterv" | "Iscatterv" => collective(None, Some(7))?,
            "Comm_dup" => Self::Create(Recipe::Duplicate, last()?),
            "Comm_split" => Self::Create(Recipe::Split { color: at(1)?, key: at(2)? }, last()?),
            "Comm_free" => Self::Free(last()?),
            _ => {
                let out = arguments.last().filter(|last| last.type_name == "MPI_Comm");
                Self::Create(Recipe::Unknown, out.filter(|out| out.is_pointer)?.value as u32)
            }
        })
    }
}

/// MPICH's handle of a built-in datatype holds its size. No other handle tells anything.
fn size(count: i32, datatype: i32) -> Size {
    match datatype.to_be_bytes() {
        [0x4c, 0, bytes, _] => Size::from_bytes(i64::from(count) * i64::from(bytes)),
        _ => Size::from_elements(count.into()),
    }
}
