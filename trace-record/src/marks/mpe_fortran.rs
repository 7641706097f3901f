//! MPE's logging calls for Fortran, as `include/mpe_logf.h` declares them.
//!
//! Fortran passes arguments by reference, and after them the length of each string.

use std::ffi::c_int;

use super::mpe::{self, CARGO};
use crate::argument::{Arg, fortran_text};

/// Defines each function with a Fortran compiler's usual spelling of its name.
macro_rules! functions {
    ($($name:ident($($parameter:ident: $type:ty),*) => $body:expr;)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, reason = "not every function has a string")]
        unsafe extern "C" fn $name($($parameter: $type),*) -> c_int {
            // SAFETY: each string is read with the length that Fortran passes for it, and a cargo
            // has the 32 bytes that `mpe_logf.h` asks for.
            unsafe { $body }
        }
    )*};
}

type Integer<'a> = &'a c_int;

functions! {
    mpe_init_log_() => mpe::MPE_Init_log();
    mpe_finish_log_(name: Arg) => mpe::MPE_Finish_log(name);
    mpe_initialized_logging_() => mpe::MPE_Initialized_logging();
    mpe_start_log_() => mpe::MPE_Start_log();
    mpe_stop_log_() => mpe::MPE_Stop_log();
    mpe_log_sync_clocks_() => mpe::MPE_Log_sync_clocks();
    mpe_log_get_event_number_() => mpe::MPE_Log_get_event_number();
    mpe_log_get_state_eventids_(start: &mut c_int, end: &mut c_int)
        => mpe::MPE_Log_get_state_eventIDs(start, end);
    mpe_log_get_solo_eventid_(number: &mut c_int) => mpe::MPE_Log_get_solo_eventID(number);
    mpe_describe_state_(start: Integer, end: Integer, name: Arg, color: Arg, a: Arg, b: Arg)
        => mpe::describe(*start, Some(*end), texts([name, color, Arg(0)], [a, b, Arg(0)]));
    mpe_describe_info_state_(
        start: Integer, end: Integer, name: Arg, color: Arg, format: Arg, a: Arg, b: Arg, c: Arg
    ) => mpe::describe(*start, Some(*end), texts([name, color, format], [a, b, c]));
    mpe_describe_event_(number: Integer, name: Arg, color: Arg, a: Arg, b: Arg)
        => mpe::describe(*number, None, texts([name, color, Arg(0)], [a, b, Arg(0)]));
    mpe_describe_info_event_(
        number: Integer, name: Arg, color: Arg, format: Arg, a: Arg, b: Arg, c: Arg
    ) => mpe::describe(*number, None, texts([name, color, format], [a, b, c]));
    mpe_log_event_(number: Integer, _unused: Integer, bytes: Arg, length: Arg)
        => mpe::event(None, *number, cargo(bytes, length));
    mpe_log_info_event_(number: Integer, bytes: Arg, length: Arg)
        => mpe::event(None, *number, cargo(bytes, length));
    mpe_log_bare_event_(number: Integer) => mpe::event(None, *number, None);
    mpe_log_send_(to: Integer, tag: Integer, bytes: Integer)
        => mpe::MPE_Log_send(*to, *tag, *bytes);
    mpe_log_receive_(from: Integer, tag: Integer, bytes: Integer)
        => mpe::MPE_Log_receive(*from, *tag, *bytes);
    mpe_log_pack_(
        cargo: *mut u8, position: &mut c_int, token: &u8, count: Integer, values: *const u8
    ) => mpe::MPE_Log_pack(cargo, position, *token, *count, values);
}

/// # Safety
///
/// Each string must have its length.
unsafe fn texts<'a>(strings: [Arg; 3], lengths: [Arg; 3]) -> [&'a [u8]; 3] {
    // SAFETY: the caller promises that.
    [0, 1, 2].map(|index| unsafe { fortran_text(strings[index], lengths[index]) })
}

/// An empty string or a single blank means no cargo. An array of characters has the length of one
/// of them, so the length does not bound the cargo.
///
/// # Safety
///
/// The string must have its length, and 32 bytes unless it means no cargo.
unsafe fn cargo(bytes: Arg, length: Arg) -> Option<[u8; CARGO]> {
    // SAFETY: the caller promises both.
    unsafe {
        let is_none = length.int() <= 1 && fortran_text(bytes, length).is_empty();
        if is_none { None } else { bytes.at(0) }
    }
}
