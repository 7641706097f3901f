//! The lines of a Python program, which take the place of the interpreter's frames in a call path.
//!
//! Python's interface gives frames only under the global interpreter lock (GIL), which mpi4py has
//! released, and waiting for that could delay a call for ever. But a thread's frames do not change
//! while it is in a call, so they are read where they lie, as `faulthandler` reads them. No object
//! is made and no count of references is touched, so the collector notices nothing.
//!
//! Only the main thread's are read. Python frees those of the others as it exits, without waiting.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};
use std::ptr;
use std::sync::{Mutex, OnceLock};

use foldhash::HashMap;
use trace_format::Frame;

use super::role::Role;
use crate::loader::{Object, find_variable};
use crate::lock::lock;

/// Code that is compiled on the fly can make ever more lines. Those beyond this many are left out.
const MOST_LINES: usize = 1 << 16;

/// The most frames that are looked at for one path.
const MOST_FRAMES: usize = 128;

/// Parts of the file names of code that stands between a program and its call.
const HIDDEN: [&str; 6] = [
    "-packages/mpi4py/",
    "-packages/trace_convert/",
    "/contextlib.py",
    "/runpy.py",
    "<frozen ",
    "<shim>",
];

/// The offsets of the fields that are read, as the headers of one version of CPython have them.
pub struct Layout {
    /// The pointers that lead from a thread's state to its innermost frame.
    pub innermost: &'static [usize],
    /// In a frame.
    pub previous: usize,
    pub code: usize,
    /// In a code object, `co_filename`, which `co_name` follows.
    pub file: usize,
    line: Line,
}

/// How a frame's line is found. None of these functions needs the GIL.
#[derive(Clone, Copy)]
enum Line {
    /// By the function of this name, from the frame.
    OfFrame(&'static CStr),
    /// By `PyCode_Addr2Line`, from the frame's last instruction and the code's first.
    OfInstruction { last: usize, first: usize },
}

impl Layout {
    fn of(minor_version: u32) -> Option<Self> {
        let newer = Line::OfFrame(c"PyUnstable_InterpreterFrame_GetLine");
        let (innermost, previous, code, file, line): (&[usize], _, _, _, _) = match minor_version {
            9 | 10 => (&[24], 24, 32, 104, Line::OfFrame(c"PyFrame_GetLineNumber")),
            11 => (&[56, 8], 48, 32, 112, Line::OfInstruction { last: 56, first: 184 }),
            12 => (&[56, 0], 8, 0, 112, newer),
            13 | 14 => (&[72], 8, 0, 112, newer),
            _ => return None,
        };
        Some(Self { innermost, previous, code, file, line })
    }
}

/// The interpreter of this process. Its objects are known by their addresses.
struct Interpreter {
    minor_version: u32,
    layout: Layout,
    code_type: usize,
    is_initialized: unsafe extern "C" fn() -> c_int,
    thread_state: unsafe extern "C" fn() -> usize,
    line: unsafe extern "C" fn(usize, c_int) -> c_int,
    length: unsafe extern "C" fn(usize) -> isize,
    character: unsafe extern "C" fn(usize, isize) -> u32,
}

/// A line of a code object. The address of one that is freed may be used again, but hardly with
/// those of the same two names.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct SourceLine {
    code: usize,
    file: usize,
    function: usize,
    number: u32,
}

impl Interpreter {
    fn find() -> Option<Self> {
        // SAFETY: each function has the type of its field in all the versions that `Layout` knows,
        // but that `line` may ignore its second argument. The version may be asked at any time.
        unsafe {
            let version = function::<unsafe extern "C" fn() -> *const c_char>(c"Py_GetVersion")?();
            let version = CStr::from_ptr(version).to_str().ok()?.strip_prefix("3.")?;
            // A build without the GIL lays its objects out differently, and locks each by itself.
            let version = Some(version).filter(|it| !it.contains("free-threading"))?;
            let minor_version = version.split('.').next()?.parse().ok()?;
            let layout = Layout::of(minor_version)?;
            let line =
                if let Line::OfFrame(name) = layout.line { name } else { c"PyCode_Addr2Line" };
            Some(Self {
                minor_version,
                layout,
                code_type: find_variable(c"PyCode_Type")?,
                is_initialized: function(c"Py_IsInitialized")?,
                thread_state: function(c"PyGILState_GetThisThreadState")?,
                line: function(line)?,
                length: function(c"PyUnicode_GetLength")?,
                character: function(c"PyUnicode_ReadChar")?,
            })
        }
    }

    /// That of the calling thread, if it has one.
    fn state(&self) -> Option<usize> {
        // SAFETY: both may be asked at any time, by any thread.
        let state = unsafe { ((self.is_initialized)() != 0).then(|| (self.thread_state)()) };
        state.filter(|&state| state != 0)
    }

    /// The lines of the calling thread, from the innermost. They are good until its call returns.
    fn lines(&self) -> impl Iterator<Item = SourceLine> {
        let Layout { innermost, previous, code, file, line } = self.layout;
        // SAFETY: the state, its frames and their code live as long as the thread is in this call,
        // and each offset is that of a pointer in the structure that it is applied to.
        let field = |structure: usize, offset: usize| unsafe {
            Some(ptr::with_exposed_provenance::<usize>(structure + offset).read())
                .filter(|&it| it != 0)
        };
        let first = self
            .state()
            .and_then(|state| innermost.iter().try_fold(state, |it, &at| field(it, at)));
        let frames = std::iter::successors(first, move |&frame| field(frame, previous));
        frames.take(MOST_FRAMES).filter_map(move |frame| {
            // The lowest bits may be a tag, and a frame that enters from C has `None` for its code.
            let code = Some(field(frame, code)? & !3).filter(|&code| code != 0)?;
            field(code, size_of::<usize>()).filter(|&kind| kind == self.code_type)?;
            let (subject, offset) = match line {
                Line::OfFrame(_) => (frame, 0),
                Line::OfInstruction { last, first } => {
                    (code, field(frame, last)?.wrapping_sub(code + first))
                }
            };
            // SAFETY: the function is given what `line` says that it takes, and only reads it.
            let number = unsafe { (self.line)(subject, offset as c_int) };
            let number = u32::try_from(number).ok().filter(|&number| number > 0)?;
            let (file, function) = (field(code, file)?, field(code, file + size_of::<usize>())?);
            Some(SourceLine { code, file, function, number })
        })
    }

    fn describe(&self, line: SourceLine) -> Frame {
        // SAFETY: a code object's names are strings, which never change and are only read here.
        let text = |string| unsafe {
            let points = (0..(self.length)(string)).map(|index| (self.character)(string, index));
            Some(
                points
                    .map(|it| char::from_u32(it).unwrap_or(char::REPLACEMENT_CHARACTER))
                    .collect(),
            )
        };
        let mut frame = Frame::default();
        (frame.function, frame.file, frame.line) =
            (text(line.function), text(line.file), Some(line.number));
        frame
    }
}

/// # Safety
///
/// `F` must be the type of a pointer to the function of this name.
unsafe fn function<F>(name: &CStr) -> Option<F> {
    // SAFETY: the caller promises that.
    find_variable(name).map(|address| unsafe { std::mem::transmute_copy(&address) })
}

/// Where the sampler finds the frames of Python's main thread.
pub struct PythonThread {
    pub minor_version: u32,
    pub layout: Layout,
    pub state: usize,
    pub code_type: usize,
    pub address_in_interpreter: usize,
}

impl PythonThread {
    /// There is none unless the calling thread is the main one, and runs under a Python interpreter.
    pub fn current() -> Option<Self> {
        let interpreter = is_main_thread().then(Interpreter::find)??;
        let address_in_interpreter = interpreter.is_initialized as usize;
        Object::containing(address_in_interpreter)
            .filter(|it| Role::of(it) == Role::Interpreter)?;
        let (state, Interpreter { minor_version, layout, code_type, .. }) =
            (interpreter.state()?, interpreter);
        Some(Self { minor_version, layout, state, code_type, address_in_interpreter })
    }
}

pub fn is_hidden_python(file: &str) -> bool {
    HIDDEN.iter().any(|part| file.contains(part))
}

/// The lines that have made calls. In a path each stands as an address at which no code can be.
#[derive(Default)]
pub struct Python {
    interpreter: OnceLock<Option<Interpreter>>,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// A hidden line has no stand-in.
    stand_ins: HashMap<SourceLine, Option<usize>>,
    frames: Vec<Frame>,
}

impl Python {
    /// The line for which `address` stands, if it is a stand-in.
    pub fn frame(&self, address: usize) -> Option<Frame> {
        lock(&self.known).frames.get(!address).cloned()
    }

    /// Gives `push` the calling thread's lines from the innermost, for as long as it returns true.
    #[cold]
    pub fn walk(&self, push: &mut dyn FnMut(usize) -> bool) {
        if is_main_thread()
            && let Some(interpreter) = self.interpreter.get_or_init(Interpreter::find)
        {
            let mut known = lock(&self.known);
            interpreter.lines().filter_map(|line| known.stand_in(interpreter, line)).all(push);
        }
    }
}

impl Known {
    fn stand_in(&mut self, interpreter: &Interpreter, line: SourceLine) -> Option<usize> {
        let found = self.stand_ins.get(&line).copied();
        if found.is_some() || self.stand_ins.len() == MOST_LINES {
            return found.flatten();
        }
        let frame = interpreter.describe(line);
        let file = frame.file.as_deref().unwrap_or_default();
        let stand_in = (!is_hidden_python(file)).then_some(!self.frames.len());
        self.frames.push(frame);
        self.stand_ins.insert(line, stand_in);
        stand_in
    }
}

fn is_main_thread() -> bool {
    thread_local!(static IS_MAIN: Cell<Option<bool>> = const { Cell::new(None) });
    let ask = || crate::thread::kernel_id() == std::process::id();
    let is_main = IS_MAIN.get().unwrap_or_else(ask);
    IS_MAIN.set(Some(is_main));
    is_main
}
