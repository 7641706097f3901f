//! One process's log, with or without MPI.

use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io};

use foldhash::HashMap;
use trace_format::log::job::Notice;
use trace_format::log::{Logger, Options, State};
use trace_format::{Error, ErrorKind, Fact};

use crate::meeting::Venue;
use crate::notices::{job_folder, post, warn};
use crate::sampler::Sampler;
use crate::settings::Settings;
use crate::stack::Paths;
use crate::{failure, heartbeat};

pub struct Recording {
    pub log: Logger,
    pub paths: Paths,
    pub sampler: Sampler,
    /// The states of the regions that the program has begun, by name.
    pub regions: Mutex<HashMap<&'static str, State>>,
    is_finished: AtomicBool,
}

impl Recording {
    /// Creates the log of one rank at `path`, and the folder that it is in.
    ///
    /// The ranks share half of the space that was free. Since other runs may be filling the same
    /// disk, each also stops before the other half is touched.
    pub fn create(
        settings: &Settings,
        venue: &Venue,
        path: &Path,
        rank: u32,
        host: String,
    ) -> Result<Self, String> {
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder).map_err(|error| format!("{}: {error}", folder.display()))?;
        }
        if settings.is_mapped {
            failure::bus_error::survive();
        }
        let (half, ranks, mut options) = (venue.free / 2, venue.run.ranks(), Options::new());
        if settings.is_packed {
            options.packed(heartbeat::wake);
        }
        let size_limit = settings.size_limit(ranks).min(half / u64::from(ranks));
        let log = options
            .host(host)
            .overwrite(settings.overwrite)
            .size_limit(size_limit)
            .keep_free(half)
            .mapped(settings.is_mapped)
            .knows(Fact::Requests)
            .knows(Fact::EveryMessage)
            .knows(Fact::WindowsAndFiles)
            .knows(Fact::IntercommunicatorCalls)
            .on_failure(|error| {
                warn(format_args!("{error}; the log stops here, the program runs on"))
            })
            .create(path, venue.run, rank)
            .map_err(|error| explain(&error, settings, venue))?;
        let paths = Paths::new(settings.depth);
        let sampler = Sampler::new(settings.is_sampled, size_limit);
        Ok(Self {
            log,
            paths,
            sampler,
            regions: Mutex::default(),
            is_finished: AtomicBool::new(false),
        })
    }

    pub fn is_finished(&self) -> bool {
        self.is_finished.load(Ordering::Relaxed)
    }

    /// Closes the log, or marks it as cut short if the recorder has stopped.
    pub fn finish(&self) {
        match failure::explanation() {
            Some(explanation) => self.log.abandon(io::Error::other(explanation)),
            None => self.sampler.finish(&self.log),
        }
        self.is_finished.store(true, Ordering::Relaxed);
        // A failure has been reported as it happened.
        self.log.finish().ok();
    }
}

/// Tells `record` where a run goes, and the user too if that is not where they asked.
pub fn announce(settings: &Settings, venue: &Venue, rank: u32) {
    let folder = venue.folder(settings);
    if venue.is_subfolder && rank == 0 && !job_folder().is_some_and(|job| job.is_dir()) {
        warn(format_args!("recording into {}, to keep another run's files", folder.display()));
    }
    post(Notice::Joined { run_id: venue.run.id(), ranks: venue.run.ranks(), folder });
}

fn explain(error: &Error, settings: &Settings, venue: &Venue) -> String {
    let ranks = venue.run.ranks();
    match error.kind() {
        ErrorKind::CannotMap => format!("{error} (TRACE_RECORD_MMAP=0 writes without mapping)"),
        ErrorKind::Limit if venue.free / 2 / u64::from(ranks) < settings.size_limit(ranks) => {
            format!(
                "{error}, since the disk is nearly full and the logs leave half of what is free"
            )
        }
        _ => error.to_string(),
    }
}
