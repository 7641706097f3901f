//! The recording of this process, from `MPI_Init` to `MPI_Finalize`.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use trace_format::log::{Description, Instant, Logger, Options, Run};

use crate::communicators::Communicators;
use crate::requests::Requests;
use crate::serial::Serial;
use crate::settings::Settings;
use crate::{abi, bypass, mpi, warn};

static SESSION: OnceLock<Session> = OnceLock::new();

pub struct Session {
    pub log: Logger,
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

    /// Starts to record, or warns why not. MPI has just been initialised.
    pub unsafe fn start() {
        if !mpi::is_compatible() {
            return warn_of_other_mpi();
        }
        bypass::in_children();
        let world = abi::COMM_WORLD.get();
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
        Self { log, communicators, requests, comm_init, comm_finalize }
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

fn warn_of_other_mpi() {
    // This MPI cannot be asked for the rank, but its launcher has said.
    let is_later = |name| std::env::var_os(name).is_some_and(|rank| rank != "0");
    if !["PMI_RANK", "PMIX_RANK"].into_iter().any(is_later) {
        let ours = if abi::IS_OPEN_MPI { "Open MPI" } else { "MPICH" };
        warn(format_args!(
            "built for {ours}, which this program does not use, so nothing is recorded; \
             build again with MPICC set to the program's mpicc"
        ));
    }
}
