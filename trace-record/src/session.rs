//! The recording of an MPI process, from `MPI_Init` to `MPI_Finalize`.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use trace_format::log::{Description, Instant, Run};

use crate::abi::{self, abi};
use crate::communicators::Communicators;
use crate::pings::Pings;
use crate::recording::{self, Recording};
use crate::requests::Requests;
use crate::serial::Serial;
use crate::settings::Settings;
use crate::stack::Callers;
use crate::warning::{warn, warn_once_for_job};
use crate::{bypass, mpi};

static SESSION: OnceLock<Session> = OnceLock::new();
static WAS_ATTEMPTED: AtomicBool = AtomicBool::new(false);

pub struct Session {
    pub recording: Recording,
    pub callers: Callers,
    pub communicators: Communicators,
    /// Locked before the log, where both are.
    pub requests: Serial<Requests>,
    /// This rank's part in comparing the clocks, if it has one.
    pub pings: Option<Pings>,
    /// MPE's instants for a communicator's creation and its freeing.
    pub comm_init: Instant,
    pub comm_finalize: Instant,
}

impl Session {
    #[inline]
    pub fn current() -> Option<&'static Self> {
        SESSION.get()
    }

    /// Whether `MPI_Init` has passed through the recorder.
    pub fn was_attempted() -> bool {
        WAS_ATTEMPTED.load(Ordering::Relaxed)
    }

    /// Starts to record, or warns why not. MPI has just been initialised.
    ///
    /// Every rank makes all the collective calls here, whatever has gone wrong on it.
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
        let recording = create_recording(rank, ranks);
        // Of the ranks that failed, the lowest speaks for all.
        let [first] = mpi::largest([if recording.is_err() { -i64::from(rank) } else { i64::MIN }]);
        let pings = Pings::start(recording.as_ref().ok().map(|recording| &recording.log));
        match recording {
            Ok(recording) => {
                SESSION
                    .get_or_init(|| Self::new(recording, pings, ranks))
                    .recording
                    .start_heartbeat();
            }
            Err(problem) if first == -i64::from(rank) => {
                warn(format_args!("{problem}; the program runs on, unrecorded where this happened"))
            }
            Err(_) => {}
        }
    }

    unsafe fn new(recording: Recording, pings: Option<Pings>, ranks: u32) -> Self {
        let log = &recording.log;
        let requests = Serial::new(Requests::default(), mpi::calls_may_overlap());
        let communicators = Communicators::new(log.world(), ranks);
        let comm_init = log.describe_instant(Description::new("MPE_Comm_init"));
        let comm_finalize = log.describe_instant(Description::new("MPE_Comm_finalize"));
        log.now().instant(comm_init, &[]);
        let callers = Callers::default();
        Self { recording, callers, communicators, requests, pings, comm_init, comm_finalize }
    }

    pub fn finish(&self) {
        self.recording.log.now().instant(self.comm_finalize, &[]);
        self.recording.finish();
    }
}

/// Agrees with the other ranks on the run's id and its folder, and creates this rank's file.
unsafe fn create_recording(rank: u32, ranks: u32) -> Result<Recording, String> {
    let settings = Settings::from_env();
    let is_taken = settings.as_ref().is_ok_and(|settings| {
        mpi::was_spawned()
            || !settings.overwrite && recording::file_of(rank, &settings.folder).exists()
    });
    let [id, any_is_taken] = mpi::largest([Run::start(ranks).id() as i64, is_taken.into()]);
    let (settings, run) = (settings?, Run::join(ranks, id as u64));
    let folder = match any_is_taken {
        0 => settings.folder.clone(),
        _ => recording::subfolder(&settings.folder, run),
    };
    let path = recording::file_of(rank, &folder);
    let recording = Recording::create(&settings, &path, run, rank, mpi::host())?;
    if any_is_taken != 0 && rank == 0 {
        recording::warn_of_subfolder(&folder);
    }
    Ok(recording)
}
