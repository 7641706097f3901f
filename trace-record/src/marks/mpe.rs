//! MPE's logging calls, as `include/mpe_log.h` declares them.

use std::ffi::{c_char, c_int};
use std::slice;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

use trace_format::log::{Description, Logger};

use super::{mark, started_recording};
use crate::abi::abi;
use crate::argument::{Arg, Text};
use crate::communicators::{Comm, Kind};
use crate::lock::lock;
use crate::recorder::Recorder;
use crate::recording::Recording;

const OK: c_int = 0;
const PACK_FAIL: c_int = 5;

/// The bytes of `MPE_LOG_BYTES`.
pub const CARGO: usize = 32;

/// MPE keeps the numbers below the first for MPI's states. It hands out those of states from the
/// first, and those of instants from the second.
const FIRST_STATE: c_int = 600;
const FIRST_INSTANT: c_int = 5000;
/// The numbers from here up to those that the logger makes from names stand in for the program's
/// own, where these would be taken for something else.
const SUBSTITUTES: std::ops::Range<c_int> = 100_000..131_072;

static NEXT_STATE: AtomicI32 = AtomicI32::new(FIRST_STATE);
static NEXT_INSTANT: AtomicI32 = AtomicI32::new(FIRST_INSTANT);
static IS_FINISHED: AtomicBool = AtomicBool::new(false);

/// What was described before `MPI_Init`.
static EARLY: Mutex<Vec<Definition>> = Mutex::new(Vec::new());

/// An instant's number, or those of a state's start and end, with its name, colour and format.
struct Definition(c_int, Option<c_int>, [String; 3]);

impl Definition {
    fn write(&self, log: &Logger) {
        let Self(start, end, [name, color, format]) = self;
        let description = Description::new(name).color_name(color).format(format);
        match *end {
            Some(end) => log.describe_numbered_state(logged(*start), logged(end), description),
            None => log.describe_numbered_instant(logged(*start), description),
        }
    }
}

/// The number under which one of the program's is logged.
fn logged(number: c_int) -> c_int {
    match (FIRST_STATE..SUBSTITUTES.start).contains(&number) {
        true => number,
        false => SUBSTITUTES.start + number.rem_euclid(SUBSTITUTES.len() as c_int),
    }
}

pub fn describe(start: c_int, end: Option<c_int>, texts: [&[u8]; 3]) -> c_int {
    mark(|recording| {
        let definition = Definition(start, end, texts.map(|it| String::from_utf8_lossy(it).into()));
        definition.write(&recording.log);
        if Recorder::current().is_none() {
            lock(&EARLY).push(definition);
        }
    });
    OK
}

pub fn describe_again(log: &Logger) {
    lock(&EARLY).drain(..).for_each(|definition| definition.write(log));
}

/// The communicator that a call names, or else the world.
fn communicator(recording: &Recording, comm: Option<Arg>) -> Comm {
    let Some(recorder) = Recorder::current() else {
        return Comm { logged: recording.log.world(), size: 1, peers: 1, ..Comm::UNKNOWN };
    };
    let handle = comm.map_or(abi().comm_world, Arg::handle);
    recorder.communicators.get(Kind::Communicator, handle)
}

pub fn event(comm: Option<Arg>, number: c_int, cargo: Option<[u8; CARGO]>) -> c_int {
    mark(|recording| {
        let comm = communicator(recording, comm).logged;
        recording.log.now().on(comm).numbered(logged(number), cargo.as_ref());
    });
    OK
}

/// A pointer to cargo, or a null. As in MPE, 32 bytes are read whatever the program has put there.
pub type Cargo<'a> = Option<&'a [u8; CARGO]>;

fn message(comm: Option<Arg>, is_send: bool, peer: c_int, tag: c_int, bytes: c_int) -> c_int {
    mark(|recording| {
        let (comm, bytes) = (communicator(recording, comm), bytes.max(0) as u64);
        let Some(peer) = comm.peer(peer) else { return };
        let mut now = recording.log.now();
        match is_send {
            true => now.on(comm.logged).send(peer, tag, bytes),
            false => now.on(comm.logged).receive(peer, tag, bytes),
        };
    });
    OK
}

#[unsafe(no_mangle)]
pub extern "C" fn MPE_Init_log() -> c_int {
    IS_FINISHED.store(false, Ordering::Relaxed);
    MPE_Start_log()
}

/// The log is finished by `MPI_Finalize` or by the end of the process, under the recorder's name.
#[unsafe(no_mangle)]
pub extern "C" fn MPE_Finish_log(_name: Arg) -> c_int {
    IS_FINISHED.store(true, Ordering::Relaxed);
    OK
}

#[unsafe(no_mangle)]
pub extern "C" fn MPE_Initialized_logging() -> c_int {
    let has_started = started_recording().is_some();
    c_int::from(has_started) + c_int::from(has_started && IS_FINISHED.load(Ordering::Relaxed))
}

#[unsafe(no_mangle)]
pub extern "C" fn MPE_Start_log() -> c_int {
    mark(|recording| recording.log.resume());
    OK
}

#[unsafe(no_mangle)]
pub extern "C" fn MPE_Stop_log() -> c_int {
    mark(|recording| recording.log.pause());
    OK
}

/// The recorder compares the clocks by itself, and clock repair does the rest.
#[unsafe(no_mangle)]
pub extern "C" fn MPE_Log_sync_clocks() -> c_int {
    OK
}

/// The logger counts the threads by itself.
#[unsafe(no_mangle)]
extern "C" fn MPE_Log_thread_sync(_threads: c_int) {}

/// There is no merged file until `trace-convert merge` makes one.
#[unsafe(no_mangle)]
extern "C" fn MPE_Log_merged_logfilename() -> *const c_char {
    c"".as_ptr()
}

/// When the numbers below those of instants are used up, it goes on well above them.
#[unsafe(no_mangle)]
pub extern "C" fn MPE_Log_get_event_number() -> c_int {
    let number = NEXT_STATE.fetch_add(1, Ordering::Relaxed);
    if number < FIRST_INSTANT { number } else { number + SUBSTITUTES.start / 2 }
}

#[unsafe(no_mangle)]
pub extern "C" fn MPE_Log_get_state_eventIDs(start: &mut c_int, end: &mut c_int) -> c_int {
    (*start, *end) = (MPE_Log_get_event_number(), MPE_Log_get_event_number());
    OK
}

#[unsafe(no_mangle)]
pub extern "C" fn MPE_Log_get_solo_eventID(number: &mut c_int) -> c_int {
    *number = NEXT_INSTANT.fetch_add(1, Ordering::Relaxed);
    OK
}

#[unsafe(no_mangle)]
extern "C" fn MPE_Describe_state(start: c_int, end: c_int, name: Text, color: Text) -> c_int {
    describe(start, Some(end), [name.bytes(), color.bytes(), b""])
}

#[unsafe(no_mangle)]
extern "C" fn MPE_Describe_info_state(
    start: c_int,
    end: c_int,
    name: Text,
    color: Text,
    format: Text,
) -> c_int {
    describe(start, Some(end), [name.bytes(), color.bytes(), format.bytes()])
}

#[unsafe(no_mangle)]
extern "C" fn MPE_Describe_comm_state(
    _comm: Arg,
    start: c_int,
    end: c_int,
    name: Text,
    color: Text,
    format: Text,
) -> c_int {
    MPE_Describe_info_state(start, end, name, color, format)
}

#[unsafe(no_mangle)]
extern "C" fn MPE_Describe_event(number: c_int, name: Text, color: Text) -> c_int {
    describe(number, None, [name.bytes(), color.bytes(), b""])
}

#[unsafe(no_mangle)]
extern "C" fn MPE_Describe_info_event(
    number: c_int,
    name: Text,
    color: Text,
    format: Text,
) -> c_int {
    describe(number, None, [name.bytes(), color.bytes(), format.bytes()])
}

#[unsafe(no_mangle)]
extern "C" fn MPE_Describe_comm_event(
    _comm: Arg,
    number: c_int,
    name: Text,
    color: Text,
    format: Text,
) -> c_int {
    MPE_Describe_info_event(number, name, color, format)
}

#[unsafe(no_mangle)]
extern "C" fn MPE_Log_event(number: c_int, _unused: c_int, bytes: Cargo) -> c_int {
    event(None, number, bytes.copied())
}

#[unsafe(no_mangle)]
extern "C" fn MPE_Log_bare_event(number: c_int) -> c_int {
    event(None, number, None)
}

#[unsafe(no_mangle)]
extern "C" fn MPE_Log_info_event(number: c_int, bytes: Cargo) -> c_int {
    event(None, number, bytes.copied())
}

#[unsafe(no_mangle)]
extern "C" fn MPE_Log_comm_event(comm: Arg, number: c_int, bytes: Cargo) -> c_int {
    event(Some(comm), number, bytes.copied())
}

#[unsafe(no_mangle)]
pub extern "C" fn MPE_Log_send(to: c_int, tag: c_int, bytes: c_int) -> c_int {
    message(None, true, to, tag, bytes)
}

#[unsafe(no_mangle)]
pub extern "C" fn MPE_Log_receive(from: c_int, tag: c_int, bytes: c_int) -> c_int {
    message(None, false, from, tag, bytes)
}

#[unsafe(no_mangle)]
extern "C" fn MPE_Log_comm_send(comm: Arg, to: c_int, tag: c_int, bytes: c_int) -> c_int {
    message(Some(comm), true, to, tag, bytes)
}

#[unsafe(no_mangle)]
extern "C" fn MPE_Log_comm_receive(comm: Arg, from: c_int, tag: c_int, bytes: c_int) -> c_int {
    message(Some(comm), false, from, tag, bytes)
}

/// Appends `count` values of the type that `token` names to a cargo, big-endian. Text is one value,
/// of `count` bytes, and has its length before it.
///
/// # Safety
///
/// `cargo` must have 32 bytes, and `values` that many values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MPE_Log_pack(
    cargo: *mut u8,
    position: &mut c_int,
    token: u8,
    count: c_int,
    values: *const u8,
) -> c_int {
    let (prefix, width) = match token {
        b's' => (2, 1),
        b'h' => (0, 2),
        b'd' | b'x' | b'e' => (0, 4),
        b'l' | b'X' | b'E' => (0, 8),
        _ => return PACK_FAIL,
    };
    let (Ok(start), Ok(count)) = (usize::try_from(*position), usize::try_from(count)) else {
        return PACK_FAIL;
    };
    let length = prefix + count * width;
    if start + length > CARGO {
        return PACK_FAIL;
    }
    // SAFETY: these bytes are inside the cargo, as has just been checked.
    let packed = unsafe { slice::from_raw_parts_mut(cargo.add(start), length) };
    let (head, body) = packed.split_at_mut(prefix);
    head.copy_from_slice(&(count as u16).to_be_bytes()[..prefix]);
    // SAFETY: the body is as long as the values.
    unsafe { values.copy_to(body.as_mut_ptr(), body.len()) };
    body.chunks_mut(width).for_each(<[u8]>::reverse);
    *position += length as c_int;
    OK
}
