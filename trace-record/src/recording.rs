//! One process's log, with or without MPI.

use std::mem::MaybeUninit;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, ptr, thread};

use foldhash::HashMap;
use trace_format::log::{Logger, Options, Run, State};
use trace_format::{Error, ErrorKind, Fact};

use crate::settings::Settings;
use crate::stack::Paths;
use crate::warning::warn;

/// How closely the log of a killed process tells when it was last alive.
const HEARTBEAT: Duration = Duration::from_millis(100);

pub struct Recording {
    pub log: Logger,
    pub paths: Paths,
    /// The states of the regions that the program has begun, by name.
    pub regions: Mutex<HashMap<&'static str, State>>,
    is_finished: AtomicBool,
}

impl Recording {
    /// Creates the log of one rank at `path`, and the folder that it is in.
    pub fn create(
        settings: &Settings,
        path: &Path,
        run: Run,
        rank: u32,
        host: String,
    ) -> Result<Self, String> {
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder).map_err(|error| format!("{}: {error}", folder.display()))?;
        }
        let log = Options::new()
            .host(host)
            .overwrite(settings.overwrite)
            .size_limit(settings.size_limit)
            .mapped(settings.is_mapped)
            .knows(Fact::Requests)
            .knows(Fact::EveryMessage)
            .knows(Fact::WindowsAndFiles)
            .knows(Fact::IntercommunicatorCalls)
            .on_failure(|error| {
                warn(format_args!("{error}; the log stops here, the program runs on"))
            })
            .create(path, run, rank)
            .map_err(|error| explain(&error))?;
        let paths = Paths::new(settings.depth);
        Ok(Self { log, paths, regions: Mutex::default(), is_finished: AtomicBool::new(false) })
    }

    /// Starts the thread that notes in the log that the process is still alive. If there can be no
    /// more threads, the log ends at its last record.
    pub fn start_heartbeat(&'static self) {
        let beat = || {
            while !self.is_finished() {
                self.log.still_alive();
                thread::sleep(HEARTBEAT);
            }
        };
        with_signals_blocked(|| {
            thread::Builder::new().name("trace-record".into()).spawn(beat).ok()
        });
    }

    pub fn is_finished(&self) -> bool {
        self.is_finished.load(Ordering::Relaxed)
    }

    pub fn finish(&self) {
        self.is_finished.store(true, Ordering::Relaxed);
        // A failure has been reported as it happened.
        self.log.finish().ok();
    }
}

pub fn file_of(rank: u32, folder: &Path) -> PathBuf {
    folder.join(format!("rank{rank}.clog2"))
}

/// The subfolder for a run that would otherwise replace another's files.
pub fn subfolder(folder: &Path, run: Run) -> PathBuf {
    folder.join(format!("run-{}", run.id()))
}

pub fn warn_of_subfolder(folder: &Path) {
    warn(format_args!("recording into {}, to keep another run's files", folder.display()));
}

fn explain(error: &Error) -> String {
    match error.kind() {
        ErrorKind::CannotMap => format!("{error} (TRACE_RECORD_MMAP=0 writes without mapping)"),
        _ => error.to_string(),
    }
}

/// A thread inherits the mask, so one that is started here never runs the program's handlers.
fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
        result
    }
}
