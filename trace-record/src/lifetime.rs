//! The exported functions that are not logged: those that start the recording or keep it safe.

use std::ffi::{c_int, c_void};

use crate::abi::SUCCESS;
use crate::argument::Arg;
use crate::function::pmpi;
use crate::loader::{self, Object};
use crate::session::Session;
use crate::warning::warn_once_for_job;
use crate::{bypass, marks, mpi};

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn MPI_Init(argc: Arg, argv: Arg) -> c_int {
    initialise(|| pmpi!(MPI_Init(argc, argv)))
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn PMPI_Init(argc: Arg, argv: Arg) -> c_int {
    initialise(|| pmpi!(MPI_Init(argc, argv)))
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn MPI_Init_thread(argc: Arg, argv: Arg, want: Arg, got: Arg) -> c_int {
    initialise(|| pmpi!(MPI_Init_thread(argc, argv, want, got)))
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn PMPI_Init_thread(argc: Arg, argv: Arg, want: Arg, got: Arg) -> c_int {
    initialise(|| pmpi!(MPI_Init_thread(argc, argv, want, got)))
}

/// One of these functions may call another, and only the outermost starts the recording.
unsafe fn initialise(real: impl Fn() -> c_int) -> c_int {
    let outermost = bypass::unless_on(|| {
        loader::hide_missing_functions();
        let code = real();
        if code == SUCCESS {
            marks::move_to_mpi(|| Session::start());
        }
        code
    });
    outermost.unwrap_or_else(real)
}

/// The loader runs this before `main`, where a program may look for MPI by a weak reference.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: unsafe extern "C" fn() = {
    unsafe extern "C" fn on_load() {
        loader::hide_missing_functions();
    }
    on_load
};

/// A library that is loaded after `MPI_Init`, as mpi4py can be, asks this before anything else. So
/// do libraries that look for MPI in any process, which must be told that there is none.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn MPI_Initialized(flag: Option<&mut c_int>) -> c_int {
    bypass::unless_on(|| loader::hide_missing_functions());
    if mpi::is_loaded() {
        return pmpi!(MPI_Initialized(flag.map_or(Arg(0), Arg::from)));
    }
    if let Some(flag) = flag {
        *flag = 0;
    }
    SUCCESS
}

/// A program with sessions may still call `MPI_Init`, so the warning waits for its end.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn MPI_Session_init(info: Arg, handler: Arg, session: Arg) -> c_int {
    extern "C" fn explain() {
        if !Session::was_attempted() {
            warn_once_for_job(
                "the program used sessions and never MPI_Init, so nothing was recorded",
            );
        }
    }
    static EXPLAIN: std::sync::Once = std::sync::Once::new();
    EXPLAIN.call_once(|| _ = libc::atexit(explain));
    pmpi!(MPI_Session_init(info, handler, session))
}

/// What is known of return addresses must go with their code, or the unwinder would follow the
/// rules of one library through the frames of the next.
#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(library: *mut c_void) -> c_int {
    let Some(recording) = marks::started_recording() else { return loader::close(library) };
    let before = Object::changes();
    let code = loader::close(library);
    if Object::changes() != before {
        bypass::unless_on(|| {
            let objects = Object::all();
            let is_loaded = |address| objects.iter().any(|object| object.contains(address));
            recording.paths.retain(&is_loaded);
            if let Some(session) = Session::current() {
                session.callers.retain(&is_loaded);
            }
        });
    }
    code
}
