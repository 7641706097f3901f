//! The lines of a Python program, which take the place of the interpreter's frames in a call path.
//!
//! Python's frames may only be read with the global interpreter lock (GIL). mpi4py releases that for
//! most calls and takes it again afterwards, so the recorder may take it as well, with two limits:
//!
//! - Only the main thread does. Any other could be ended inside the recorder as Python exits.
//! - Other threads can keep the GIL for milliseconds, and a late call would get its rank blamed. So
//!   calls go without their lines whenever waiting for the GIL has taken a noticeable time.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{self, NonNull};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use trace_format::Frame;

use crate::loader::find_variable;
use crate::lock;

/// Waiting for the GIL may take this time, and besides it one part in so many of the run.
const PATIENCE: (Duration, u32) = (Duration::from_millis(5), 100);

/// A shorter wait is only the cost of the lock itself.
const CONTENDED: Duration = Duration::from_micros(50);

/// Code that is compiled on the fly can make ever more lines. Those beyond this many are left out.
const MOST_LINES: usize = 1 << 16;

/// The most frames that are looked at for one path.
const MOST_FRAMES: usize = 128;

/// Parts of the file names of code that stands between a program and its call.
const HIDDEN: [&str; 5] =
    ["-packages/mpi4py/", "-packages/trace_convert/", "/contextlib.py", "/runpy.py", "<frozen "];

type Object = NonNull<c_void>;

/// Declares the functions of Python's C interface that are used. Python 3.9 has them all.
macro_rules! interface {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        struct Interface {
            $($name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
            /// `PyGC_Disable` and `PyGC_Enable`, which came with Python 3.10.
            collector: Option<[unsafe extern "C" fn() -> c_int; 2]>,
        }

        impl Interface {
            unsafe fn find() -> Option<Self> {
                let collector = function(b"PyGC_Disable\0").zip(function(b"PyGC_Enable\0"));
                Some(Self {
                    $($name: function(concat!(stringify!($name), "\0").as_bytes())?,)*
                    collector: collector.map(Into::into),
                })
            }
        }
    };
}

interface! {
    Py_IsInitialized() -> c_int;
    Py_DecRef(Object);
    Py_IncRef(Object);
    PyErr_Fetch(*mut Option<Object>, *mut Option<Object>, *mut Option<Object>);
    PyErr_Restore(Option<Object>, Option<Object>, Option<Object>);
    PyEval_GetFrame() -> Option<Object>;
    PyFrame_GetBack(Object) -> Option<Object>;
    PyFrame_GetCode(Object) -> Object;
    PyFrame_GetLineNumber(Object) -> c_int;
    PyGILState_Ensure() -> c_int;
    PyGILState_Release(c_int);
    PyInterpreterState_Head() -> *mut c_void;
    PyInterpreterState_Main() -> *mut c_void;
    PyObject_GetAttrString(Object, *const c_char) -> Option<Object>;
    PyUnicode_AsUTF8(Object) -> *const c_char;
}

/// The function of this name, whose type must be the function pointer `F`.
unsafe fn function<F>(name: &[u8]) -> Option<F> {
    let address = find_variable(CStr::from_bytes_with_nul(name).ok()?)?;
    Some(std::mem::transmute_copy(&ptr::with_exposed_provenance::<c_void>(address)))
}

/// The lines that have made calls. In a path each stands as an address at which no code can be.
#[derive(Default)]
pub struct Python {
    interface: OnceLock<Option<(Interface, Instant)>>,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// By the address of the code object and the line. A hidden line has no stand-in.
    stand_ins: HashMap<(usize, c_int), Option<usize>>,
    frames: Vec<Frame>,
    waited: Duration,
}

impl Python {
    /// The line for which `address` stands, if it is a stand-in.
    pub fn frame(&self, address: usize) -> Option<Frame> {
        lock(&self.known).frames.get(!address).cloned()
    }

    /// Gives `push` the calling thread's lines from the innermost, for as long as it returns true.
    #[cold]
    pub unsafe fn walk(&self, push: &mut dyn FnMut(usize) -> bool) {
        if !is_main_thread() {
            return;
        }
        let found = self.interface.get_or_init(|| Some((Interface::find()?, Instant::now())));
        let Some((python, first_use)) = found else { return };
        // `PyGILState_Ensure` can deadlock in a process with several interpreters.
        let is_usable = (python.Py_IsInitialized)() != 0
            && (python.PyInterpreterState_Head)() == (python.PyInterpreterState_Main)();
        let start = Instant::now();
        if !is_usable || lock(&self.known).waited > PATIENCE.0 + (start - *first_use) / PATIENCE.1 {
            return;
        }
        let gil = (python.PyGILState_Ensure)();
        let waited = start.elapsed();
        if waited > CONTENDED {
            lock(&self.known).waited += waited;
        }
        python.unnoticed(|| self.walk_with_gil(python, push));
        (python.PyGILState_Release)(gil);
    }

    unsafe fn walk_with_gil(&self, python: &Interface, push: &mut dyn FnMut(usize) -> bool) {
        let mut next = (python.PyEval_GetFrame)().inspect(|&frame| (python.Py_IncRef)(frame));
        let mut left = MOST_FRAMES;
        while let Some(frame) = next {
            left -= 1;
            let goes_on = self.stand_in(python, frame).is_none_or(&mut *push) && left > 0;
            next = if goes_on { (python.PyFrame_GetBack)(frame) } else { None };
            (python.Py_DecRef)(frame);
        }
    }

    unsafe fn stand_in(&self, python: &Interface, frame: Object) -> Option<usize> {
        let (code, line) = ((python.PyFrame_GetCode)(frame), (python.PyFrame_GetLineNumber)(frame));
        // The running frame keeps its code alive.
        (python.Py_DecRef)(code);
        let key = (code.addr().get(), line);
        let mut known = lock(&self.known);
        let found = known.stand_ins.get(&key).copied();
        if found.is_some() || known.stand_ins.len() == MOST_LINES {
            return found.flatten();
        }
        // This reference is never given back, so no other code can get the same address.
        (python.Py_IncRef)(code);
        let mut frame = Frame::default();
        frame.function = python.text(code, c"co_name");
        frame.file = python.text(code, c"co_filename");
        frame.line = u32::try_from(line).ok().filter(|&line| line > 0);
        let file = frame.file.as_deref().unwrap_or_default();
        let stand_in =
            (!HIDDEN.iter().any(|part| file.contains(part))).then(|| !known.frames.len());
        known.frames.push(frame);
        known.stand_ins.insert(key, stand_in);
        stand_in
    }
}

impl Interface {
    /// Runs `work` so that it neither changes the pending exception nor starts the garbage
    /// collector, which would run the program's finalizers in the middle of a call.
    unsafe fn unnoticed(&self, work: impl FnOnce()) {
        let (mut kind, mut value, mut traceback) = (None, None, None);
        (self.PyErr_Fetch)(&raw mut kind, &raw mut value, &raw mut traceback);
        let stopped = self.collector.filter(|[disable, _]| disable() != 0);
        work();
        if let Some([_, enable]) = stopped {
            enable();
        }
        (self.PyErr_Restore)(kind, value, traceback);
    }

    unsafe fn text(&self, object: Object, attribute: &CStr) -> Option<String> {
        let string = (self.PyObject_GetAttrString)(object, attribute.as_ptr())?;
        let bytes = (self.PyUnicode_AsUTF8)(string);
        let text = (!bytes.is_null()).then(|| CStr::from_ptr(bytes).to_string_lossy().into_owned());
        (self.Py_DecRef)(string);
        text
    }
}

fn is_main_thread() -> bool {
    thread_local!(static IS_MAIN: Cell<Option<bool>> = const { Cell::new(None) });
    // SAFETY: this system call has no arguments. An old C library has no function for it.
    let ask = || unsafe { libc::syscall(libc::SYS_gettid) } == std::process::id().into();
    let is_main = IS_MAIN.get().unwrap_or_else(ask);
    IS_MAIN.set(Some(is_main));
    is_main
}
