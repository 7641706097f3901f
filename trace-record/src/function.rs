//! Calling the real MPI.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::Once;

use crate::argument::Arg;
use crate::loader::Symbol;
use crate::warning::warn;

/// The most parameters that an MPI function has.
pub const MOST_PARAMETERS: usize = 13;

/// `MPI_ERR_OTHER` of the standard ABI, and an error in any other.
const ERR_OTHER: c_int = 16;

pub type Arguments = [Cell<Arg>; MOST_PARAMETERS];

/// Calls a function that has so many parameters, with those or more. It ignores the extra ones.
#[inline(always)]
pub unsafe fn forward(function: &Symbol, parameters: usize, arguments: &Arguments) -> c_int {
    let Some(address) = function.address() else { return missing(function) };
    macro_rules! call {
        (@type $index:literal) => { Arg };
        ($($index:literal)*) => {{
            // An error handler may throw a C++ exception.
            type Function = unsafe extern "C-unwind" fn($(call!(@type $index)),*) -> c_int;
            std::mem::transmute::<usize, Function>(address)($(arguments[$index].get()),*)
        }};
    }
    if parameters <= 7 { call!(0 1 2 3 4 5 6) } else { call!(0 1 2 3 4 5 6 7 8 9 10 11 12) }
}

/// Fails a call that only the recorder defines. The program may have found it by `dlsym`, or the
/// linker may have dropped MPI because the recorder supplied all that the program needed.
#[cold]
pub fn missing(function: &Symbol) -> c_int {
    static WARNING: Once = Once::new();
    let name = function.name()[1..].to_string_lossy();
    WARNING.call_once(|| {
        warn(format_args!("the program calls {name}, but has loaded no MPI that defines it"));
    });
    ERR_OTHER
}

/// Calls the `PMPI_` twin of an MPI function, with anything that converts to arguments.
macro_rules! pmpi {
    (@type $argument:expr) => { $crate::argument::Arg };
    ($name:ident($($argument:expr),*)) => {{
        use $crate::loader::Symbol;
        static SYMBOL: Symbol = Symbol::terminated(concat!("P", stringify!($name), "\0"));
        type Function = unsafe extern "C-unwind" fn($(pmpi!(@type $argument)),*) -> std::ffi::c_int;
        match SYMBOL.address() {
            Some(address) => {
                let function = std::mem::transmute::<usize, Function>(address);
                function($($crate::argument::Arg::from($argument)),*)
            }
            None => $crate::function::missing(&SYMBOL),
        }
    }};
}
pub(crate) use pmpi;
