//! The recording of an MPI process, from its first `MPI_Init` or session to its end.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use trace_format::log::job::{self, Notice};
use trace_format::log::{Description, Instant};

use crate::communicators::Communicators;
use crate::datatypes::Datatypes;
use crate::failure::{self, contain};
use crate::heartbeat::Watched;
use crate::launcher::Launch;
use crate::lock::{Biased, lock};
use crate::meeting::Meeting;
use crate::notices::{post, warn_once_for_host, warn_once_for_job};
use crate::recording::{self, Recording};
use crate::requests::{Alarm, Requests};
use crate::settings::{Settings, hang_after, largest_file};
use crate::{abi, heartbeat, marks, mpi, pings, thread, world};

static RECORDER: OnceLock<Recorder> = OnceLock::new();
static WAS_ATTEMPTED: AtomicBool = AtomicBool::new(false);

/// The meeting, if no rank could know yet that all others had left it.
static OPEN_MEETING: Mutex<Option<Meeting>> = Mutex::new(None);

/// The call with which a program has started MPI.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// `MPI_Init`, which all ranks make.
    World,
    /// `MPI_Session_init`, which is local, so that no rank may wait in it for another.
    Session,
}

pub struct Recorder {
    pub recording: Recording,
    pub communicators: Communicators,
    pub datatypes: Biased<Datatypes>,
    /// Locked before the log, where both are.
    pub requests: Biased<Requests>,
    /// When a wait for many requests will have lasted long enough to log them.
    pub long_waits: Alarm,
    /// MPE's instants for a communicator's creation and its freeing.
    pub comm_init: Instant,
    pub comm_finalize: Instant,
}

impl Recorder {
    #[inline]
    pub fn current() -> Option<&'static Self> {
        RECORDER.get()
    }

    /// Whether the program has started MPI through the recorder.
    pub fn was_attempted() -> bool {
        WAS_ATTEMPTED.load(Ordering::Relaxed)
    }

    /// Starts to record, or warns why not. MPI has just been started, and the process is a rank of
    /// `launch`. Only the first call does anything.
    pub fn start(how: Start, launch: Option<Launch>) {
        if WAS_ATTEMPTED.swap(true, Ordering::Relaxed) {
            return;
        }
        marks::leave_own_log();
        let position = abi::recognise().and_then(|()| world::position());
        let (rank, ranks) = match position {
            Ok(position) => position,
            Err(problem) => {
                return warn_once_for_job(format_args!("{problem}, so nothing is recorded"));
            }
        };
        thread::bypass_in_children();
        if let (1, Some((_, Some(count @ 2..)))) = (ranks, job::launched_as()) {
            post(Notice::Isolated(count));
        }
        let unrecorded = |problem| {
            warn_once_for_host(format_args!(
                "{problem}; the program runs on, unrecorded on this host"
            ))
        };
        let launch = launch.and_then(|launch| launch.of_world(ranks));
        let (settings, mut meeting) = match attend(how, launch, rank, ranks) {
            Ok(attendance) => attendance,
            Err(problem) => return unrecorded(problem),
        };
        // Once this rank's log exists the others count on it, so no failure may skip what follows.
        contain(|| Self::record(&settings, &meeting, launch, rank).map_err(unrecorded));
        meeting.sit_down();
        let is_everyone_here = how == Start::World && meeting.call_the_roll(&settings, rank);
        // Without a key from the launcher, those that are here may be the ranks of two jobs.
        let may_ping = is_everyone_here && launch.is_some();
        if may_ping {
            pings::start(Self::current().map(|recorder| &recorder.recording.log));
        }
        match ranks == 1 || may_ping {
            true if rank == 0 => meeting.close(),
            true => {}
            false => *lock(&OPEN_MEETING) = Some(meeting),
        }
        match Self::current() {
            Some(recorder) => recorder.begin(),
            None => failure::warn_if_stopped(),
        }
    }

    fn record(
        settings: &Settings,
        meeting: &Meeting,
        launch: Option<u64>,
        rank: u32,
    ) -> Result<(), String> {
        let mut venue = meeting.venue;
        venue.run = launch.map_or(venue.run, |launch| venue.run.launched_as(launch));
        let path = venue.log_of(rank, settings);
        let recording = Recording::create(settings, &venue, &path, rank, mpi::host())?;
        recording::announce(settings, &venue, rank);
        let log = &recording.log;
        let recorder = Self {
            communicators: Communicators::new(log.world(), venue.run.ranks()),
            datatypes: Biased::default(),
            requests: Biased::default(),
            long_waits: Alarm::default(),
            comm_init: log.describe_instant(Description::new("MPE_Comm_init")),
            comm_finalize: log.describe_instant(Description::new("MPE_Comm_finalize")),
            recording,
        };
        let order_to_end = job::order_to_end(&venue.folder(settings), venue.run.id());
        let watched = hang_after().map(|limit| Watched { limit, log: path, order_to_end });
        heartbeat::start(&RECORDER.get_or_init(|| recorder).recording, watched);
        Ok(())
    }

    /// Marks the moment at which the program takes over.
    fn begin(&'static self) {
        self.recording.log.now().instant(self.comm_init, &[]);
        marks::carry_over(&self.recording);
    }

    /// Notes that `MPI_Finalize` has returned, and so that every rank has been to the meeting.
    pub fn leave_world(&self) {
        world::finalized();
        lock(&OPEN_MEETING).take().inspect(Meeting::close);
        if !world::has_had_sessions() {
            self.finish();
        }
    }

    pub fn finish(&self) {
        self.recording.sampler.finish(&self.recording.log);
        marks::end_regions();
        for (receipt, more) in self.requests.lock().posted.all_amendments() {
            self.recording.log.overtook(receipt, more);
        }
        self.recording.log.now().instant(self.comm_finalize, &[]);
        self.recording.finish();
    }

    /// Logs what the waits for many requests are waiting for, if they have lasted long enough.
    pub fn note_long_waits(&self) {
        let log = &self.recording.log;
        if self.long_waits.rings(log.time()) {
            self.requests.visit(|requests| requests.note_long_waits(log, &self.long_waits));
        }
    }
}

fn attend(
    how: Start,
    launch: Option<u64>,
    rank: u32,
    ranks: u32,
) -> Result<(Settings, Meeting), String> {
    let settings = Settings::from_env()?;
    if largest_file() < 1 << 10 {
        return Err("`ulimit -f` allows no log".into());
    }
    // A world of one rank has nobody to meet. Any other without a key is known only by its size.
    let key = match ranks {
        1 => trace_format::log::Run::start(1).id() ^ u64::from(std::process::id()) << 40,
        _ => launch.unwrap_or(ranks.into()),
    };
    let meeting = Meeting::attend(&settings, key, rank, ranks).and_then(|meeting| {
        if how == Start::Session { meeting.refuse_roll_call() } else { Ok(()) }.map(|()| meeting)
    });
    match meeting {
        Ok(meeting) => Ok((settings, meeting)),
        Err(error) => Err(format!("{}: {error}", settings.folder.display())),
    }
}
