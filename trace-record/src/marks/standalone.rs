//! The log of a process that has not called `MPI_Init`, as the only rank of a run.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, process};

use trace_format::log::Run;

use crate::recording::{self, Recording};
use crate::settings::Settings;
use crate::warning::{launcher_rank, warn, warn_once_for_job};
use crate::{bypass, mpi};

static STANDALONE: OnceLock<Option<Standalone>> = OnceLock::new();

struct Standalone {
    recording: Recording,
    settings: Settings,
    run: Run,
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
    // SAFETY: MPI may be asked this at any time.
    let (has_mpi, is_too_late) = (mpi::is_loaded(), unsafe { mpi::is_initialized() });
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
        Standalone::create(has_mpi || launcher_rank().is_some(), before_finish)
            .map_err(|problem| warn(format_args!("{problem}; the program runs on, unrecorded")))
            .ok()
    });
    let recording = &standalone.as_ref()?.recording;
    if is_new {
        bypass::in_children();
        recording.start_heartbeat();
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
    bypass::unless_on(|| {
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
        let (mut settings, run) = (Settings::from_env()?, Run::start(1));
        // The program may change its folder before the log is renamed.
        settings.folder = std::path::absolute(&settings.folder).unwrap_or(settings.folder);
        let path = match is_provisional {
            true => settings.folder.join(format!("process{}-{}.clog2", process::id(), run.id())),
            false => final_path(&settings, run),
        };
        let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let recording = Recording::create(&settings, &path, run, 0, host.trim().into())?;
        let has_ended = AtomicBool::new(false);
        Ok(Self { recording, settings, run, path, is_provisional, before_finish, has_ended })
    }

    /// A link never replaces the log of another process that ends at the same time. If none can be
    /// made, the log keeps its name.
    fn rename(&self) {
        let path = final_path(&self.settings, self.run);
        if self.settings.overwrite {
            fs::remove_file(&path).ok();
        }
        let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
        if folder.and_then(|()| fs::hard_link(&self.path, &path)).is_ok() {
            fs::remove_file(&self.path).ok();
        }
    }
}

fn final_path(settings: &Settings, run: Run) -> PathBuf {
    let path = recording::file_of(0, &settings.folder);
    if settings.overwrite || !path.exists() {
        return path;
    }
    let folder = recording::subfolder(&settings.folder, run);
    recording::warn_of_subfolder(&folder);
    recording::file_of(0, &folder)
}
