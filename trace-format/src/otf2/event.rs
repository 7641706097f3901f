//! The records of an event file.

use super::table::{records, rust_type};
use super::{List, Value};

/// The type bytes that the reader and the writer treat specially.
pub(super) mod code {
    pub const TIME: u8 = 5;
    pub const ATTRIBUTES: u8 = 6;

    /// Whether the event is one compressed integer, with no length before it.
    #[inline(always)]
    pub fn is_bare(code: u8) -> bool {
        matches!(code, 12 | 13 | 16 | 17 | 20 | 21 | 24 | 28..=30)
    }
}

/// An event as its location logged it, before any mapping of ids or clock offset.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Record<'a> {
    /// When, in ticks.
    pub time: u64,
    /// Further values, each with the id of an `Attribute` definition.
    pub attributes: List<'a, (u32, Value)>,
    /// What happened.
    pub body: Body<'a>,
}

impl<'a> Record<'a> {
    /// An event without attributes.
    #[inline(always)]
    pub fn new(time: u64, body: Body<'a>) -> Self {
        Self { time, attributes: List::default(), body }
    }
}

records! {
    /// What an event says. A sender, receiver, root or target is a rank in the event's communicator.
    pub enum Body {
        10 BufferFlush { end: u64 }
        11 MeasurementOnOff { mode: u8 }
        12 Enter { region: c32 }
        13 Leave { region: c32 }
        14 MpiSend { receiver: c32, comm: c32, tag: c32, bytes: c64 }
        15 MpiIsend { receiver: c32, comm: c32, tag: c32, bytes: c64, request: c64 }
        16 MpiIsendComplete { request: c64 }
        17 MpiIrecvRequest { request: c64 }
        18 MpiRecv { sender: c32, comm: c32, tag: c32, bytes: c64 }
        19 MpiIrecv { sender: c32, comm: c32, tag: c32, bytes: c64, request: c64 }
        20 MpiRequestTest { request: c64 }
        21 MpiRequestCancelled { request: c64 }
        22 MpiCollectiveBegin {}
        23 MpiCollectiveEnd { operation: u8, comm: c32, root: c32, sent: c64, received: c64 }
        24 OmpFork { threads: c32 }
        25 OmpJoin {}
        26 OmpAcquireLock { lock: c32, order: c32 }
        27 OmpReleaseLock { lock: c32, order: c32 }
        28 OmpTaskCreate { task: c64 }
        29 OmpTaskSwitch { task: c64 }
        30 OmpTaskComplete { task: c64 }
        31 Metric { metric: c32, values: readings }
        32 ParameterString { parameter: c32, string: c32 }
        33 ParameterInt { parameter: c32, value: s64 }
        34 ParameterUnsignedInt { parameter: c32, value: c64 }
        35 RmaWinCreate { window: c32 }
        36 RmaWinDestroy { window: c32 }
        37 RmaCollectiveBegin {}
        38 RmaCollectiveEnd {
            operation: u8, level: c32, window: c32, root: c32, sent: c64, received: c64
        }
        39 RmaGroupSync { level: c32, window: c32, group: c32 }
        40 RmaRequestLock { window: c32, target: c32, lock: c64, shared: u8 }
        41 RmaAcquireLock { window: c32, target: c32, lock: c64, shared: u8 }
        42 RmaTryLock { window: c32, target: c32, lock: c64, shared: u8 }
        43 RmaReleaseLock { window: c32, target: c32, lock: c64 }
        44 RmaSync { window: c32, target: c32, kind: u8 }
        45 RmaWaitChange { window: c32 }
        46 RmaPut { window: c32, target: c32, bytes: c64, matching: c64 }
        47 RmaGet { window: c32, target: c32, bytes: c64, matching: c64 }
        48 RmaAtomic { window: c32, target: c32, kind: u8, sent: c64, received: c64, matching: c64 }
        49 RmaOpCompleteBlocking { window: c32, matching: c64 }
        50 RmaOpCompleteNonBlocking { window: c32, matching: c64 }
        51 RmaOpTest { window: c32, matching: c64 }
        52 RmaOpCompleteRemote { window: c32, matching: c64 }
        53 ThreadFork { paradigm: u8, threads: c32 }
        54 ThreadJoin { paradigm: u8 }
        55 ThreadTeamBegin { comm: c32 }
        56 ThreadTeamEnd { comm: c32 }
        57 ThreadAcquireLock { paradigm: u8, lock: c32, order: c32 }
        58 ThreadReleaseLock { paradigm: u8, lock: c32, order: c32 }
        59 ThreadTaskCreate { comm: c32, creator: c32, generation: c32 }
        60 ThreadTaskSwitch { comm: c32, creator: c32, generation: c32 }
        61 ThreadTaskComplete { comm: c32, creator: c32, generation: c32 }
        62 ThreadCreate { comm: c32, sequence: c64 }
        63 ThreadBegin { comm: c32, sequence: c64 }
        64 ThreadWait { comm: c32, sequence: c64 }
        65 ThreadEnd { comm: c32, sequence: c64 }
        66 CallingContextEnter { context: c32, unwind_distance: c32 }
        67 CallingContextLeave { context: c32 }
        68 CallingContextSample { context: c32, unwind_distance: c32, generator: c32 }
        69 IoCreateHandle { handle: c32, access: u8, creation_flags: c32, status_flags: c32 }
        70 IoDestroyHandle { handle: c32 }
        71 IoDuplicateHandle { old_handle: c32, new_handle: c32, status_flags: c32 }
        72 IoSeek { handle: c32, requested: s64, whence: u8, result: c64 }
        73 IoChangeStatusFlags { handle: c32, status_flags: c32 }
        74 IoDeleteFile { paradigm: u8, file: c32 }
        75 IoOperationBegin { handle: c32, mode: u8, flags: c32, bytes: c64, matching: c64 }
        76 IoOperationTest { handle: c32, matching: c64 }
        77 IoOperationIssued { handle: c32, matching: c64 }
        78 IoOperationComplete { handle: c32, bytes: c64, matching: c64 }
        79 IoOperationCancelled { handle: c32, matching: c64 }
        80 IoAcquireLock { handle: c32, shared: u8 }
        81 IoReleaseLock { handle: c32, shared: u8 }
        82 IoTryLock { handle: c32, shared: u8 }
        83 ProgramBegin { program: c32, arguments: ids }
        84 ProgramEnd { exit_status: s64 }
        85 NonBlockingCollectiveRequest { request: c64 }
        86 NonBlockingCollectiveComplete {
            operation: u8, comm: c32, root: c32, sent: c64, received: c64, request: c64
        }
        87 CommCreate { comm: c32 }
        88 CommDestroy { comm: c32 }
        89 MpiProbe { sender: c32, comm: c32, tag: c32, message: c64 }
        90 MpiMrecv { message: c64, bytes: c64 }
        91 MpiImrecvRequest { message: c64, request: c64 }
        92 MpiImrecv { request: c64, bytes: c64 }
    }
}
