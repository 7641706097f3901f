//! The recording of this process, from `MPI_Init` to `MPI_Finalize`.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use trace_format::log::{Description, Instant, Logger, Options, Run};

use crate::abi::{self, abi};
use crate::communicators::Communicators;
use crate::requests::Requests;
use crate::serial::Serial;
use crate::settings::Settings;
use crate::stack::Callers;
use crate::warning::{warn, warn_once_for_job};
use crate::{bypass, mpi};

static SESSION: OnceLock<Session> = OnceLock::new();
static WAS_ATTEMPTED: AtomicBool = AtomicBool::new(false);

pub struct Session {
    pub log: Logger,
    pub callers: Callers,
    pub communicators: Communicators,
    /// Locked before the log, where both are.
    pub requests: Serial<Requests>,
    /// MPE's instants for a communicator's creation and its freeing.
    pub comm_init: Instant,
    pub comm_finalize: Instant,
}

impl Session {
    #[inline]
    pub fn current() -> Option<&'static Self> {
        SESSION.get()
    }

    pub fn was_attempted() -> bool {
        WAS_ATTEMPTED.load(Ordering::Relaxed)
    }

    /// Starts to record, or warns why not. MPI has just been initialised.
    pub unsafe fn start() {
        if WAS_ATTEMPTED.swap(true, Ordering::Relaxed) {
            return;
        }
        if let Err(problem) = abi::recognise() {
            return warn_once_for_job(format_args!("{problem}, so nothing is recorded"));
        }
        bypass::in_children();
        let world = abi().comm_world;
        let (rank, ranks) = (mpi::rank(world), mpi::size(world));
        let log = create_log(rank, ranks);
        // Of the ranks that failed, the lowest speaks for all.
        let [first] = mpi::largest([if log.is_err() { -i64::from(rank) } else { i64::MIN }]);
        match log {
            Ok(log) => drop(SESSION.set(Self::new(log, ranks))),
            Err(problem) if first == -i64::from(rank) => {
                warn(format_args!("{problem}; the program runs on, unrecorded where this happened"))
            }
            Err(_) => {}
        }
    }

    unsafe fn new(log: Logger, ranks: u32) -> Self {
        let requests = Serial::new(Requests::default(), mpi::calls_may_overlap());
        let communicators = Communicators::new(log.world(), ranks);
        let comm_init = log.describe_instant(Description::new("MPE_Comm_init"));
        let comm_finalize = log.describe_instant(Description::new("MPE_Comm_finalize"));
        log.now().instant(comm_init, &[]);
        Self { log, callers: Callers::default(), communicators, requests, comm_init, comm_finalize }
    }

    pub fn finish(&self) {
        self.log.now().instant(self.comm_finalize, &[]);
        // A failure has been reported as it happened.
        self.log.finish().ok();
    }
}

/// Agrees with the other ranks on the run's id and its folder, and creates this rank's file.
unsafe fn create_log(rank: u32, ranks: u32) -> Result<Logger, String> {
    let settings = Settings::from_env();
    let is_taken = settings.as_ref().is_ok_and(|settings| {
        mpi::was_spawned() || !settings.overwrite && file_of(rank, &settings.folder).exists()
    });
    // Every rank must get this far, whatever has gone wrong.
    let [id, any_is_taken] = mpi::largest([Run::start(ranks).id() as i64, is_taken.into()]);
    let Settings { mut folder, overwrite, size_limit } = settings?;
    if any_is_taken != 0 {
        folder.push(format!("run-{id}"));
    }
    fs::create_dir_all(&folder).map_err(|error| format!("{}: {error}", folder.display()))?;
    let log = Options::new()
        .host(mpi::host())
        .overwrite(overwrite)
        .size_limit(size_limit)
        .on_failure(|error| warn(format_args!("{error}; the log stops here, the program runs on")))
        .create(file_of(rank, &folder), Run::join(ranks, id as u64), rank)
        .map_err(|error| error.to_string())?;
    if any_is_taken != 0 && rank == 0 {
        warn(format_args!("recording into {}, to keep another run's files", folder.display()));
    }
    Ok(log)
}

fn file_of(rank: u32, folder: &Path) -> PathBuf {
    folder.join(format!("rank{rank}.clog2"))
}
