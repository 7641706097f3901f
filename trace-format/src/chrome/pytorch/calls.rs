//! Finding the states of one file in which ranks meet, and what the events around them say of each.
//!
//! Those are NCCL's kernels and gloo's annotations. The operator that the program calls only hands
//! the work over, but it has the step, and often the arguments.

use foldhash::HashMap;

use super::purpose;
use crate::Purpose;
use crate::chrome::Json;
use crate::chrome::index::{Entry, NEVER, Texts};
use crate::chrome::scan::{File, Label};
use crate::mpi::Function;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operation {
    Barrier,
    ReduceScatter,
    AllReduce,
    AllGather,
    AllToAll,
    /// An all-to-all in which this rank has nothing for some other, or gets nothing.
    SparseAllToAll,
    Broadcast,
    Gather,
    Scatter,
    Reduce,
    Send,
    Receive,
    /// Such as a batch of messages in one kernel.
    #[default]
    Unknown,
}

impl Operation {
    /// The first whose word is in the name, whatever its case and its underscores.
    fn named(name: &str) -> Option<Self> {
        use Operation::*;
        let name = name.replace('_', "").to_ascii_lowercase();
        let words = [
            ("barrier", Barrier),
            ("reducescatter", ReduceScatter),
            ("allreduce", AllReduce),
            ("allgather", AllGather),
            ("alltoall", AllToAll),
            ("broadcast", Broadcast),
            ("gather", Gather),
            ("scatter", Scatter),
            ("reduce", Reduce),
            ("sendrecv", Unknown),
            ("send", Send),
            ("recv", Receive),
        ];
        words.into_iter().find(|(word, _)| name.contains(word)).map(|(_, operation)| operation)
    }

    /// The MPI function that does the same.
    pub fn function(self) -> Option<Function> {
        Function::named(match self {
            Self::Barrier => "MPI_Barrier",
            Self::ReduceScatter => "MPI_Reduce_scatter_block",
            Self::AllReduce => "MPI_Allreduce",
            Self::AllGather => "MPI_Allgather",
            Self::AllToAll => "MPI_Alltoall",
            Self::SparseAllToAll => "MPI_Alltoallv",
            Self::Broadcast => "MPI_Bcast",
            Self::Gather => "MPI_Gather",
            Self::Scatter => "MPI_Scatter",
            Self::Reduce => "MPI_Reduce",
            Self::Send => "MPI_Send",
            Self::Receive => "MPI_Recv",
            Self::Unknown => "MPI_Unknown",
        })
    }

    pub fn is_collective(self) -> bool {
        self < Self::Send
    }

    /// The position of the root or the peer among the inputs of its `c10d::` operator.
    fn partner_input(self) -> Option<usize> {
        match self {
            Self::Broadcast | Self::Send | Self::Receive => Some(2),
            Self::Gather | Self::Scatter | Self::Reduce => Some(3),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Backend {
    #[default]
    Gloo,
    Nccl,
}

/// One rank's part in a collective operation or a message.
#[derive(Clone, Copy, Debug, Default)]
pub struct Call {
    /// In nanoseconds, with the file's base.
    pub start: i64,
    pub end: i64,
    pub backend: Backend,
    pub operation: Operation,
    /// The numbers that the file has for its name and its thread.
    pub label: u32,
    pub thread: u32,
    /// When the program made the call, and in which step.
    pub made: Option<i64>,
    pub step: Option<u64>,
    /// The size of its input.
    pub elements: Option<i64>,
    pub bytes: Option<i64>,
    /// Its root or peer, as a rank in its group.
    pub partner: Option<u32>,
    pub tag: i32,
    /// Its position in [`Calls::groups`], and its number in that group.
    pub group: Option<u32>,
    pub sequence: Option<i64>,
    /// Whether it is only the operator that makes a send of gloo. The message leaves in there, and may
    /// have arrived before the annotation starts.
    pub is_operator: bool,
}

/// A file's calls in the order of their starts, and then likewise the operators of gloo's sends.
#[derive(Default)]
pub struct Calls {
    pub list: Vec<Call>,
    /// The name of each process group that they name, and the text of its ranks.
    pub groups: Vec<(String, String)>,
}

/// What a state has to do with calls.
#[derive(Clone, Copy)]
enum Part {
    None,
    Step(u64),
    /// A `c10d::` operator.
    Operator(Operation),
    /// `record_param_comms`.
    Parameters,
    /// An `nccl:` annotation, with any peer that it names.
    Enqueue(Option<Operation>, Option<u32>),
    /// A call of CUDA's runtime or driver, which may launch a kernel.
    Runtime,
    Call(Backend, Operation),
}

impl Part {
    fn of(label: &Label) -> Self {
        let name = &*label.name;
        match purpose(label) {
            Some(Purpose::Step(number)) => Self::Step(number),
            Some(Purpose::Kernel)
                if ["ncclKernel", "ncclDevKernel", "mscclKernel", "rccl"]
                    .iter()
                    .any(|it| name.trim_start_matches("void ").starts_with(it)) =>
            {
                let operation = name.split(['_', '(']).nth(1).and_then(Operation::named);
                Self::Call(Backend::Nccl, operation.unwrap_or_default())
            }
            Some(Purpose::Handover) => match name.split_once(':') {
                Some(("gloo", name)) => {
                    Self::Call(Backend::Gloo, Operation::named(name).unwrap_or_default())
                }
                Some(("c10d", name)) => Self::Operator(Operation::named(name).unwrap_or_default()),
                // The peer is last in both `nccl:send 0->1` and `nccl:recv 1<-0`.
                Some(("nccl", name)) => Self::Enqueue(
                    Operation::named(name),
                    name.rsplit_once(['>', '-']).and_then(|it| it.1.parse().ok()),
                ),
                None => Self::Parameters,
                _ => Self::None,
            },
            _ if matches!(&*label.group, "cuda_runtime" | "cuda_driver" | "Runtime") => {
                Self::Runtime
            }
            _ => Self::None,
        }
    }
}

/// The latest states of a thread that lead to a call, each with its end.
#[derive(Clone, Copy, Default)]
struct Making<'a> {
    operator: Option<(i64, Json<'a>)>,
    parameters: Option<(i64, Json<'a>)>,
    enqueue: Option<(i64, Enqueue<'a>)>,
}

#[derive(Clone, Copy, Default)]
struct Enqueue<'a> {
    operation: Option<Operation>,
    peer: Option<u32>,
    arguments: Json<'a>,
}

/// What the host knew of a call when it made it.
#[derive(Clone, Copy, Default)]
struct Origin<'a> {
    time: Option<i64>,
    /// The position of the entry that has this time.
    entry: usize,
    step: Option<u64>,
    operator: Json<'a>,
    parameters: Json<'a>,
    enqueue: Enqueue<'a>,
}

impl Calls {
    /// Gives each entry that is a call its position.
    pub fn find(entries: &mut [Entry], texts: Texts<'_>, file: &File<'_>) -> Self {
        let parts: Vec<_> = file.labels.iter().map(Part::of).collect();
        let (mut threads, mut step) = (vec![Making::default(); file.threads.len()], None);
        // NCCL's launches by their correlation, and the operators that gloo's calls may come from.
        let (mut launches, mut operators) = (HashMap::default(), HashMap::<_, Vec<_>>::default());
        let mut found = Vec::new();
        for (position, entry) in
            entries.iter_mut().enumerate().filter(|(_, it)| it.is_state() && it.end != NEVER)
        {
            let (making, arguments) = (&mut threads[entry.thread as usize], texts.of(entry));
            let (start, end) =
                (entry.start.saturating_add(file.base), entry.end.saturating_add(file.base));
            let origin = || Origin {
                time: Some(start),
                entry: position,
                step: still_open(step, start),
                ..Origin::default()
            };
            match parts[entry.label as usize] {
                Part::None => {}
                Part::Step(number) => step = Some((end, number)),
                Part::Operator(operation) => {
                    making.operator = Some((end, arguments));
                    operators
                        .entry(operation)
                        .or_default()
                        .push(Origin { operator: arguments, ..origin() });
                }
                Part::Parameters => making.parameters = Some((end, arguments)),
                Part::Enqueue(operation, peer) => {
                    making.enqueue = Some((end, Enqueue { operation, peer, arguments }))
                }
                Part::Runtime => {
                    let (enqueue, parameters) =
                        (still_open(making.enqueue, start), still_open(making.parameters, start));
                    if (enqueue.is_some() || parameters.is_some())
                        && let Some(id) = arguments.get("correlation").whole::<i64>()
                    {
                        let operator = still_open(making.operator, start).unwrap_or_default();
                        let (enqueue, parameters) =
                            (enqueue.unwrap_or_default(), parameters.unwrap_or_default());
                        launches.insert(id, Origin { operator, parameters, enqueue, ..origin() });
                    }
                }
                Part::Call(backend, operation) => {
                    entry.call = found.len() as u32;
                    let (label, thread) = (entry.label, entry.thread);
                    found.push((
                        Call { start, end, backend, operation, label, thread, ..Call::default() },
                        arguments,
                    ));
                }
            }
        }

        let (mut groups, mut sends) = (HashMap::default(), Vec::new());
        for (call, arguments) in found.iter_mut().rev() {
            let origin = match call.backend {
                Backend::Gloo => operators
                    .get_mut(&call.operation)
                    .and_then(|it| take_operator(it, call.start, *arguments)),
                Backend::Nccl => arguments
                    .get("correlation")
                    .whole::<i64>()
                    .and_then(|id| launches.get(&id).copied()),
            };
            call.describe(*arguments, origin.unwrap_or_default(), &mut groups);
            let is_send = (call.backend, call.operation) == (Backend::Gloo, Operation::Send);
            sends.extend(origin.filter(|_| is_send).map(|origin| (origin.entry, *call)));
        }
        let mut list: Vec<_> = found.into_iter().map(|it| it.0).collect();
        sends.sort_by_key(|send| send.0);
        for (position, call) in sends {
            let (entry, start) = (&mut entries[position], call.made.unwrap_or(call.start));
            entry.call = list.len() as u32;
            list.push(Call { start, label: entry.label, is_operator: true, ..call });
        }
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|group| group.1);
        Self { list, groups: groups.into_iter().map(|it| it.0).collect() }
    }
}

fn still_open<T>(state: Option<(i64, T)>, now: i64) -> Option<T> {
    state.filter(|(end, _)| now <= *end).map(|(_, value)| value)
}

/// The operator that a call of gloo comes from. The calls ask from the last to the first, so that
/// those in a queue keep their order. Two workers may swap two calls, which their sizes then show.
fn take_operator<'a>(
    operators: &mut Vec<Origin<'a>>,
    start: i64,
    arguments: Json<'_>,
) -> Option<Origin<'a>> {
    const SEARCHED: usize = 4;
    operators.truncate(operators.partition_point(|it| it.time <= Some(start)));
    let (last, size) = (operators.len().checked_sub(1)?, first_tensor(arguments));
    let same_size =
        (0..=last).rev().take(SEARCHED).find(|&at| first_tensor(operators[at].operator) == size);
    Some(operators.remove(same_size.unwrap_or(last)))
}

/// The elements of the first tensor in `Input Dims`, which may lie in a list of tensors.
fn first_tensor(arguments: Json<'_>) -> Option<i64> {
    let first = arguments.get("Input Dims").items().next()?;
    let dimensions =
        first.items().next().filter(|it| it.as_bytes().starts_with(b"[")).unwrap_or(first);
    dimensions.items().try_fold(1_i64, |product, it| product.checked_mul(it.whole::<i64>()?))
}

/// The bytes of an element, by the name of its type in C++ or in PyTorch.
fn element_size(name: &str) -> Option<i64> {
    Some(match name.trim_start_matches("c10::") {
        "bool" | "Bool" | "unsigned char" | "Byte" | "signed char" | "Char" => 1,
        name if name.starts_with("Float8") => 1,
        "short int" | "short" | "Short" | "Half" | "BFloat16" => 2,
        "int" | "Int" | "float" | "Float" => 4,
        "long int" | "long" | "Long" | "double" | "Double" | "complex<float>" | "ComplexFloat" => 8,
        "complex<double>" | "ComplexDouble" => 16,
        _ => return None,
    })
}

impl Call {
    fn describe(
        &mut self,
        arguments: Json<'_>,
        origin: Origin<'_>,
        groups: &mut HashMap<(String, String), u32>,
    ) {
        let parameter = |name| {
            Some(arguments.get(name))
                .filter(|it| *it != Json::default())
                .unwrap_or_else(|| origin.parameters.get(name))
        };
        let annotation =
            if self.backend == Backend::Gloo { arguments } else { origin.enqueue.arguments };
        (self.made, self.step) = (origin.time, origin.step);
        if self.backend == Backend::Nccl {
            // A kernel's name misleads: an all-to-all runs as `SendRecv`.
            let named = origin
                .enqueue
                .operation
                .or_else(|| Operation::named(&parameter("Collective name").text()));
            let has_zero =
                |name| parameter(name).text().split([',', '[', ']']).any(|it| it.trim() == "0");
            self.operation = match named.unwrap_or(self.operation) {
                Operation::Barrier => Operation::AllReduce,
                Operation::AllToAll if has_zero("In split size") || has_zero("Out split size") => {
                    Operation::SparseAllToAll
                }
                operation => operation,
            };
        }
        let is_tensor = |name: &Json<'_>| element_size(&name.text()).is_some();
        let (elements, data_type) = match parameter("In msg nelems").whole::<i64>() {
            Some(elements) => (Some(elements), Some(parameter("dtype"))),
            None => {
                let data_type = annotation.get("Input type").items().next().filter(is_tensor);
                (data_type.and_then(|_| first_tensor(annotation)), data_type)
            }
        };
        self.elements = elements.filter(|&elements| elements >= 0);
        self.bytes = self
            .elements
            .zip(data_type)
            .and_then(|(count, name)| count.checked_mul(element_size(&name.text())?));

        let input = |position| {
            origin.operator.get("Concrete Inputs").items().nth(position)?.text().parse::<i32>().ok()
        };
        self.partner =
            origin.enqueue.peer.or_else(|| input(self.operation.partner_input()?)?.try_into().ok());
        // NCCL ignores tags.
        if self.backend == Backend::Gloo && !self.operation.is_collective() {
            self.tag = input(3).unwrap_or(0);
        }
        self.sequence = parameter("Seq").whole::<i64>();
        self.group = parameter("Process Group Name").string().map(|name| {
            let next = groups.len() as u32;
            *groups
                .entry((name.into(), parameter("Process Group Ranks").text().into()))
                .or_insert(next)
        });
    }
}
