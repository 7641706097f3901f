//! Calling the real MPI.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::Once;

use crate::argument::Arg;
use crate::loader::Symbol;
use crate::notices::warn;

/// The most parameters that an MPI function has.
pub const MOST_PARAMETERS: usize = 13;

/// `MPI_ERR_OTHER` of the standard ABI, and an error in any other.
const ERR_OTHER: c_int = 16;

/// A call of the program on its way to the function that it would have reached unrecorded.
pub struct Forwarded<'a> {
    next: &'a Symbol,
    /// The address of another function of that name, which takes its place.
    private: Cell<Option<usize>>,
    parameters: usize,
    arguments: &'a [Cell<Arg>; MOST_PARAMETERS],
    outcome: Cell<Option<c_int>>,
}

impl<'a> Forwarded<'a> {
    /// # Safety
    ///
    /// The first `parameters` arguments must be ones that the program has passed to this function.
    #[inline(always)]
    pub unsafe fn new(
        next: &'a Symbol,
        parameters: usize,
        arguments: &'a [Cell<Arg>; MOST_PARAMETERS],
    ) -> Self {
        Self { next, private: Cell::new(None), parameters, arguments, outcome: Cell::new(None) }
    }

    #[inline(always)]
    pub fn arguments(&self) -> [Arg; MOST_PARAMETERS] {
        self.arguments.each_ref().map(Cell::get)
    }

    /// The last argument. It is the status or the new request of any function that has one.
    #[inline(always)]
    pub fn last(&self) -> Arg {
        self.arguments[self.parameters - 1].get()
    }

    /// # Safety
    ///
    /// The function must accept `argument` in place of its last, for as long as the call takes.
    #[inline(always)]
    pub unsafe fn replace_last(&self, argument: Arg) {
        self.arguments[self.parameters - 1].set(argument);
    }

    /// Sends the call to the function of the same name that the loader has found at `address`.
    pub fn redirect(&self, address: usize) {
        self.private.set(Some(address));
    }

    #[inline(always)]
    pub fn call(&self) -> c_int {
        let (next, private) = (self.next, self.private.get());
        // SAFETY: the arguments are as `new` and `replace_last` demand, and all of them are passed.
        let code = unsafe {
            match self.arguments.first_chunk::<7>().filter(|_| self.parameters <= 7) {
                Some(arguments) => forward(next, private, arguments),
                None => forward(next, private, self.arguments),
            }
        };
        self.outcome.set(Some(code));
        code
    }

    /// Has the program get `code` in place of what the call has returned.
    pub fn overrule(&self, code: c_int) -> c_int {
        self.outcome.set(Some(code));
        code
    }

    /// What the call has returned, if it has been made.
    #[inline(always)]
    pub fn outcome(&self) -> Option<c_int> {
        self.outcome.get()
    }
}

/// Calls `function`, or the one at the address `instead`. Either ignores any extra arguments.
///
/// # Safety
///
/// The arguments must start with all of the function's, and be valid for it.
#[inline(always)]
pub unsafe fn forward<const N: usize>(
    function: &Symbol,
    instead: Option<usize>,
    arguments: &[Cell<Arg>; N],
) -> c_int {
    let Some(address) = instead.or_else(|| function.address()) else { return missing(function) };
    let argument = |index: usize| arguments.get(index).map_or(Arg(0), Cell::get);
    macro_rules! call {
        (@type $index:literal) => { Arg };
        ($($index:literal)*) => {{
            // An error handler may throw a C++ exception.
            type Function = unsafe extern "C-unwind" fn($(call!(@type $index)),*) -> c_int;
            // SAFETY: every parameter of an MPI function takes one register or one stack slot, and
            // it is the caller that removes them.
            unsafe { std::mem::transmute::<usize, Function>(address)($(argument($index)),*) }
        }};
    }
    if N <= 7 { call!(0 1 2 3 4 5 6) } else { call!(0 1 2 3 4 5 6 7 8 9 10 11 12) }
}

/// Fails a call that only the recorder defines. The program may have found it by `dlsym`, or the
/// linker may have dropped MPI because the recorder supplied all that the program needed.
#[cold]
fn missing(function: &Symbol) -> c_int {
    static WARNING: Once = Once::new();
    let name = function.name().to_string_lossy();
    let name = name.trim_start_matches('P');
    WARNING.call_once(|| {
        warn(format_args!("the program calls {name}, but has loaded no MPI that defines it"));
    });
    ERR_OTHER
}

/// Calls the `PMPI_` twin of an MPI function, with anything that converts to arguments. That is as
/// unsafe as calling it from C.
macro_rules! pmpi {
    ($name:ident($($argument:expr),*)) => {{
        use $crate::loader::Symbol;
        static SYMBOL: Symbol = Symbol::terminated(concat!("P", stringify!($name), "\0"));
        // Within one expression, any temporary that an argument points to outlives the call.
        $crate::function::forward(
            &SYMBOL,
            None,
            &[$(std::cell::Cell::new($crate::argument::Arg::from($argument))),*],
        )
    }};
}
pub(crate) use pmpi;
