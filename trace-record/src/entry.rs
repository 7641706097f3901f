//! Where every call to a row of the table arrives.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr;

use crate::argument::Arg;
use crate::bypass::Bypass;
use crate::calls::{Call, Row};
use crate::function::{MOST_PARAMETERS, forward};
use crate::session::Session;
use crate::stack::Origin;
use crate::stub::{self, REGISTERS, Smuggled};

/// Logs a call of the program, and passes any other on unseen.
///
/// `row` is the address of the call's row, plus one if it was called by its `PMPI_` name.
pub unsafe extern "C-unwind" fn enter(
    a: Arg,
    b: Arg,
    c: Arg,
    d: Arg,
    e: Arg,
    f: Arg,
    #[cfg(target_arch = "aarch64")] g: Arg,
    #[cfg(target_arch = "aarch64")] h: Arg,
    return_address: Smuggled,
    stack_pointer: Smuggled,
    frame_pointer: Smuggled,
    row: Smuggled,
) -> c_int {
    let caller = stub::caller(return_address, stack_pointer, frame_pointer);
    let by_pmpi_name = row.get() & 1 == 1;
    let row: &'static Row = &*ptr::with_exposed_provenance(row.get() & !1);

    let mut arguments = [Arg::default(); MOST_PARAMETERS];
    arguments[..6].copy_from_slice(&[a, b, c, d, e, f]);
    #[cfg(target_arch = "aarch64")]
    arguments[6..8].copy_from_slice(&[g, h]);
    let stack = ptr::with_exposed_provenance::<Arg>(caller.stack_pointer);
    if row.parameters > REGISTERS {
        for (index, argument) in arguments[REGISTERS..].iter_mut().enumerate() {
            if REGISTERS + index < row.parameters {
                *argument = stack.add(index).read();
            }
        }
    }

    let arguments = Cell::from_mut(&mut arguments).as_array_of_cells();
    let real = || forward(&row.real, row.parameters, arguments);
    let bypass = Bypass::of_thread();
    let Some(session) = Session::current().filter(|_| !bypass.is_on()) else { return real() };
    let (function, return_address) = (row.real.name(), caller.return_address);
    bypass.during(|| {
        if !session.callers.is_program(Origin { return_address, function, by_pmpi_name }) {
            return bypass.except_during(real);
        }
        let site = session.recording.paths.site(&session.recording.log, caller);
        (row.handler)(&Call { session, row, arguments, site, bypass })
    })
}
