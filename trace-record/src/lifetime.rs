//! The exported functions that are not logged: those that start the recording or keep it safe.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::process;
use std::sync::Once;

use trace_format::log::job::Notice;

use crate::abi::{self, SUCCESS};
use crate::argument::Arg;
use crate::function::forward;
use crate::launcher::{self, Launch};
use crate::loader::{self, Object, Symbol};
use crate::notices::post;
use crate::recorder::{Recorder, Start};
use crate::stack::CALLERS;
use crate::stub::{Smuggled, stub};
use crate::thread::unless_bypassed;
use crate::{failure, heartbeat, marks, sampler, world};

/// The loader runs this before `main`, where a program may look for MPI by a weak reference.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn(c_int, *mut *const c_char) = {
    extern "C" fn on_load(count: c_int, words: *mut *const c_char) {
        // The tests of this crate are linked with it, and their panics are their own.
        if cfg!(test) {
            return;
        }
        failure::catch_panics();
        unless_bypassed(|| {
            loader::mend_bindings();
            if cfg!(target_env = "gnu") {
                // SAFETY: glibc passes the arguments of `main`, which has not started.
                unsafe { launcher::prepare(std::slice::from_raw_parts_mut(words, count as usize)) };
            }
        });
    }
    on_load
};

/// AddressSanitizer refuses to start if any library is loaded before its own, in case that one
/// replaces `malloc`. The recorder does not.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

/// Exports each function under its two names, as a stub that goes to the given target.
macro_rules! starters {
    ($($name:ident => $target:path;)*) => {$(
        starters!(@export stringify!($name), $target);
        starters!(@export concat!("P", stringify!($name)), $target);
    )*};
    (@export $name:expr, $target:path) => {
        const _: () = {
            static NEXT: Symbol = Symbol::terminated(concat!($name, "\0"));
            stub!($name, $target, NEXT, 0);
        };
    };
}

starters! {
    MPI_Init => init;
    MPI_Init_thread => init;
    MPI_Session_init => session_init;
    MPI_Initialized => initialized;
}

/// A call to one of those functions. None has more than four parameters.
struct Starter {
    /// The function that it would have reached without the recorder.
    next: &'static Symbol,
    /// The same, if that belongs to a private stand-in for MPI.
    private: Option<usize>,
    arguments: [Cell<Arg>; 4],
}

impl Starter {
    /// # Safety
    ///
    /// The arguments must be those that a stub of [`starters`] passes on.
    unsafe fn new(arguments: [Arg; 4], return_address: Smuggled, next: Smuggled) -> Self {
        // SAFETY: the stub adds the address of its `NEXT`.
        let next: &Symbol = unsafe { &*std::ptr::with_exposed_provenance(next.get()) };
        let private = unless_bypassed(|| loader::private_target(return_address.get(), next.name()));
        Self { next, private: private.flatten(), arguments: arguments.map(Cell::new) }
    }

    fn real(&self) -> c_int {
        // SAFETY: these are the program's arguments for this function.
        unsafe { forward(self.next, self.private, &self.arguments) }
    }

    /// Makes the call, and then `record`s if it has started MPI.
    ///
    /// One of these functions may call another, and only the outermost starts the recording.
    fn start(&self, record: impl FnOnce(Option<Launch>)) -> c_int {
        let outcome = Cell::new(None);
        if self.private.is_none() {
            unless_bypassed(|| {
                sampler::probe();
                let launch = Launch::of_process();
                post(Notice::Starting(process::id()));
                outcome.set(Some(heartbeat::watch_start(|| self.real())));
                post(Notice::Started(process::id()));
                if outcome.get() == Some(SUCCESS) {
                    record(launch);
                }
            });
        }
        outcome.get().unwrap_or_else(|| self.real())
    }
}

unsafe extern "C-unwind" fn init(
    a: Arg,
    b: Arg,
    c: Arg,
    d: Arg,
    return_address: Smuggled,
    _: Smuggled,
    _: Smuggled,
    next: Smuggled,
) -> c_int {
    // SAFETY: only the stubs call this.
    unsafe { Starter::new([a, b, c, d], return_address, next) }.start(|launch| {
        world::initialized();
        Recorder::start(Start::World, launch);
    })
}

/// A program may start another session at any time, so its log is finished only when it exits.
unsafe extern "C-unwind" fn session_init(
    info: Arg,
    handler: Arg,
    session: Arg,
    return_address: Smuggled,
    _: Smuggled,
    _: Smuggled,
    next: Smuggled,
) -> c_int {
    extern "C" fn finish() {
        unless_bypassed(|| Recorder::current().inspect(|recorder| recorder.finish()));
    }
    // SAFETY: only the stubs call this.
    let call = unsafe { Starter::new([info, handler, session, Arg(0)], return_address, next) };
    call.start(|launch| {
        // SAFETY: the call has put a handle there, whose size is known once the interface is.
        let session = abi::recognise().ok().and_then(|()| unsafe { session.one_handle() }.get(0));
        session.into_iter().for_each(world::session_opened);
        Recorder::start(Start::Session, launch);
        static AT_EXIT: Once = Once::new();
        // SAFETY: the handler is an ordinary function.
        AT_EXIT.call_once(|| _ = unsafe { libc::atexit(finish) });
    })
}

/// A library that is loaded after `MPI_Init`, as mpi4py can be, asks this before anything else. So
/// do libraries that look for MPI in any process, which must be told that there is none.
unsafe extern "C-unwind" fn initialized(
    flag: *mut c_int,
    return_address: Smuggled,
    _: Smuggled,
    _: Smuggled,
    next: Smuggled,
) -> c_int {
    let arguments = [Arg(flag.expose_provenance() as isize), Arg(0), Arg(0), Arg(0)];
    // SAFETY: only the stubs call this.
    let call = unsafe { Starter::new(arguments, return_address, next) };
    if call.private.or_else(|| call.next.address()).is_some() {
        return call.real();
    }
    // SAFETY: the program passes a pointer to its flag, or a null.
    if let Some(flag) = unsafe { flag.as_mut() } {
        *flag = 0;
    }
    SUCCESS
}

/// What is known of return addresses must go with their code, or the unwinder would follow the
/// rules of one library through the frames of the next.
#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(library: *mut c_void) -> c_int {
    let before = Object::changes();
    // SAFETY: the program has opened this library.
    let code = unsafe { loader::close(library) };
    if Object::changes() != before {
        unless_bypassed(|| {
            let objects = Object::all();
            let is_loaded = |address| objects.iter().any(|object| object.contains(address));
            CALLERS.retain(&is_loaded);
            if let Some(recording) = marks::started_recording() {
                recording.paths.retain(&is_loaded);
                recording.sampler.forget_code();
            }
        });
    }
    code
}
