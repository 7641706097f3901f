//! The log of a process that has not called `MPI_Init`, as the only rank of a run.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, process};

use trace_format::log::job::launched_as;

use crate::meeting::Venue;
use crate::notices::{host_name, warn, warn_once_for_job};
use crate::recording::{self, Recording};
use crate::settings::Settings;
use crate::thread::{self, unless_bypassed};
use crate::{heartbeat, mpi};

static STANDALONE: OnceLock<Option<Standalone>> = OnceLock::new();

struct Standalone {
    recording: Recording,
    settings: Settings,
    venue: Venue,
    path: PathBuf,
    /// Whether the log is under a name of its own, since it may yet become a rank of a larger job.
    is_provisional: bool,
    before_finish: fn(),
    has_ended: AtomicBool,
}

pub fn started() -> Option<&'static Recording> {
    STANDALONE.get()?.as_ref().map(|standalone| &standalone.recording)
}

/// Starts the log, which calls `before_finish` and finishes when the process exits.
pub fn start(before_finish: fn()) -> Option<&'static Recording> {
    if STANDALONE.get().is_some() {
        return started();
    }
    let (has_mpi, is_too_late) = (mpi::is_loaded(), mpi::is_initialized());
    let mut is_new = false;
    let standalone = STANDALONE.get_or_init(|| {
        is_new = true;
        if is_too_late {
            warn_once_for_job(
                "MPI_Init did not pass through the recorder, so nothing is recorded; \
                 preload the recorder, or link it before MPI",
            );
            return None;
        }
        Standalone::create(has_mpi || launched_as().is_some(), before_finish)
            .map_err(|problem| warn(format_args!("{problem}; the program runs on, unrecorded")))
            .ok()
    });
    let recording = &standalone.as_ref()?.recording;
    if is_new {
        thread::bypass_in_children();
        heartbeat::start(recording, None);
        // SAFETY: the handler is an ordinary function.
        unsafe { libc::atexit(finish) };
    }
    Some(recording)
}

/// Ends the log and removes it, if there is one.
pub fn discard() {
    if let Some(standalone) = end() {
        standalone.recording.finish();
        fs::remove_file(&standalone.path).ok();
    }
}

extern "C" fn finish() {
    unless_bypassed(|| {
        let Some(standalone) = end() else { return };
        (standalone.before_finish)();
        standalone.recording.finish();
        if standalone.is_provisional {
            standalone.rename();
        }
    });
}

/// The log, for the first to ask.
fn end() -> Option<&'static Standalone> {
    STANDALONE.get()?.as_ref().filter(|it| !it.has_ended.swap(true, Ordering::Relaxed))
}

impl Standalone {
    fn create(is_provisional: bool, before_finish: fn()) -> Result<Self, String> {
        let settings = Settings::from_env()?;
        fs::create_dir_all(&settings.folder).ok();
        let venue = Venue::propose(&settings, 1, true);
        let path = match is_provisional {
            true => {
                settings.folder.join(format!("process{}-{}.clog2", process::id(), venue.run.id()))
            }
            false => venue.log_of(0, &settings),
        };
        let recording = Recording::create(&settings, &venue, &path, 0, host_name())?;
        if !is_provisional {
            recording::announce(&settings, &venue, 0);
        }
        let has_ended = AtomicBool::new(false);
        Ok(Self { recording, settings, venue, path, is_provisional, before_finish, has_ended })
    }

    /// A link never replaces the log of another process that ends at the same time. If none can be
    /// made, the log keeps its name.
    fn rename(&self) {
        let venue = Venue { run: self.venue.run, ..Venue::propose(&self.settings, 1, true) };
        let path = venue.log_of(0, &self.settings);
        if self.settings.overwrite {
            fs::remove_file(&path).ok();
        }
        let folder = fs::create_dir_all(venue.folder(&self.settings));
        if folder.and_then(|()| fs::hard_link(&self.path, &path)).is_ok() {
            fs::remove_file(&self.path).ok();
            recording::announce(&self.settings, &venue, 0);
        }
    }
}
