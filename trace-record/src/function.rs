//! Calling the real MPI.

use std::ffi::c_int;
use std::sync::Once;

use crate::argument::Arg;
use crate::loader::Symbol;
use crate::warning::warn;

/// The most parameters that an MPI function has.
pub const MOST_PARAMETERS: usize = 13;

/// `MPI_ERR_OTHER` of the standard ABI, and an error in any other.
const ERR_OTHER: c_int = 16;

pub type Arguments = [Arg; MOST_PARAMETERS];

/// Calls a function with as many arguments as any can have. It ignores those that it does not take.
#[inline(always)]
pub unsafe fn forward(function: &Symbol, arguments: &Arguments) -> c_int {
    // An error handler may throw a C++ exception.
    #[rustfmt::skip]
    type Function = unsafe extern "C-unwind" fn(
        Arg, Arg, Arg, Arg, Arg, Arg, Arg, Arg, Arg, Arg, Arg, Arg, Arg,
    ) -> c_int;
    let Some(address) = function.address() else { return missing(function) };
    let [a, b, c, d, e, f, g, h, i, j, k, l, m] = *arguments;
    std::mem::transmute::<usize, Function>(address)(a, b, c, d, e, f, g, h, i, j, k, l, m)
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
