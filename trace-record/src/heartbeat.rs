//! The recorder's own threads, which pack the log, sample the program, and show that a process lives
//! while the program stands still.

use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, ptr, thread};

use trace_format::log::job::Notice;

use crate::lock::lock;
use crate::notices::post;
use crate::recorder::Recorder;
use crate::recording::Recording;
use crate::sampler::{FirstThread, Sampler};
use crate::thread::{Thread, kernel_id};
use crate::{failure, settings};

/// How closely the log of a killed process tells when it was last alive.
const BEAT: Duration = Duration::from_millis(100);

/// A log that has stood still for this many seconds is not packed, since `record` may read it in place.
const AT_REST: f64 = 0.5;

/// Samples are logged once in this many beats.
const BEATS_FOR_SAMPLES: u64 = 2;

/// A beat that comes this late shows that the process was suspended.
const SUSPENDED: Duration = Duration::from_secs(1);

/// What needs system calls is checked this often in the time for which a job may stand still, and
/// at least once in so many beats.
const CHECKS: f64 = 4.0;
const MOST_BEATS: u64 = 30;

/// How long a rank that `record` has ordered to end gets to heed `SIGTERM`.
const GRACE: Duration = Duration::from_secs(5);

static PACKER: Mutex<Option<thread::Thread>> = Mutex::new(None);

/// A log that `record --hang-after` watches, perhaps from another host.
pub struct Watched {
    /// The seconds for which the job may stand still.
    pub limit: f64,
    pub log: PathBuf,
    /// The file by which `record` ends ranks that are out of its reach.
    pub order_to_end: PathBuf,
}

impl Watched {
    /// NFS would show other hosts the log only after half a minute, and the rank would seem dead.
    /// So its status is written out, and all of it once a diagnosis may be near.
    fn check(&self, standstill: f64) {
        let length = if standstill < self.limit / 2.0 { 4096 } else { 0 };
        if let Ok(log) = File::open(&self.log) {
            // SAFETY: the descriptor is open, and the call takes no pointer.
            unsafe {
                libc::sync_file_range(log.as_raw_fd(), 0, length, libc::SYNC_FILE_RANGE_WRITE)
            };
        }
        if standstill >= self.limit && self.order_to_end.exists() {
            end_process();
        }
    }
}

/// Starts the thread that packs a log and keeps its status up to date. If there can be no more threads,
/// the program's own pack it, and it ends at its last record.
pub fn start(recording: &'static Recording, watched: Option<Watched>) {
    let beats_between_checks =
        |watched: &Watched| (watched.limit / CHECKS / BEAT.as_secs_f64()) as u64;
    let period = watched.as_ref().map_or(MOST_BEATS, beats_between_checks).clamp(1, MOST_BEATS);
    let first = FirstThread::current();
    spawn(move |starting| {
        *lock(&PACKER) = Some(thread::current());
        let (sampler, own_id) = (&recording.sampler, kernel_id());
        let thread = spawn(move |starting| {
            drop(starting);
            sampler.run(first, own_id)
        });
        let sampling = Sampling { sampler, thread };
        drop(starting);
        let (log, mut last_beat) = (&recording.log, Instant::now());
        for beat in (1..).take_while(|_| !recording.is_finished() && !failure::has_stopped()) {
            if last_beat.elapsed() > SUSPENDED {
                log.forgive_standstill();
            }
            Recorder::current().inspect(|recorder| recorder.note_long_waits());
            if beat % BEATS_FOR_SAMPLES == 0 {
                sampler.write(log);
            }
            log.still_alive();
            if beat % period == 0 {
                watched.iter().for_each(|watched| watched.check(log.standstill()));
                if log.standstill() > BEAT.as_secs_f64() && are_last_threads(1 + sampling.threads())
                {
                    return;
                }
            }
            last_beat = Instant::now();
            while let Some(rest) = BEAT.checked_sub(last_beat.elapsed()) {
                if log.standstill() > AT_REST || !log.pack() {
                    thread::park_timeout(rest);
                }
            }
        }
    });
}

/// The sampler's thread, which ends before the one that holds this. The last thread of a process runs
/// its handlers for `exit`, and those need the descriptors that the sampler lacks.
struct Sampling {
    sampler: &'static Sampler,
    thread: Option<thread::JoinHandle<()>>,
}

impl Sampling {
    fn threads(&self) -> usize {
        self.thread.iter().filter(|thread| !thread.is_finished()).count()
    }
}

impl Drop for Sampling {
    fn drop(&mut self) {
        self.sampler.stop();
        self.thread.take().map(thread::JoinHandle::join);
    }
}

/// Has that thread pack the log.
pub fn wake() {
    lock(&PACKER).iter().for_each(thread::Thread::unpark);
}

/// Makes the call to `MPI_Init`, and tells `record` for as long as it seems to hang.
pub fn watch_start<T>(call: impl FnOnce() -> T) -> T {
    /// On a busy host, MPI takes seconds to start even if no step of the program does.
    const LEAST_LIMIT: f64 = 10.0;
    let Some(limit) = settings::hang_after().map(|it| it.max(LEAST_LIMIT)) else { return call() };
    let (_until_it_returns, returned) = mpsc::channel::<()>();
    spawn(move |starting| {
        drop(starting);
        // Counting beats leaves out any time for which the process is suspended.
        let beats = (limit / BEAT.as_secs_f64()).ceil() as u64;
        while (0..beats).all(|_| returned.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout)) {
            post(Notice::StuckStarting);
        }
    });
    call()
}

/// Whether the program's own threads have all ended, so that `count` of the recorder's keep the process.
fn are_last_threads(count: usize) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.contains("\nState:\tZ") && status.contains(&format!("\nThreads:\t{}\n", count + 1))
}

fn end_process() {
    for signal in [libc::SIGTERM, libc::SIGKILL] {
        // SAFETY: neither call takes a pointer.
        unsafe { libc::kill(libc::getpid(), signal) };
        thread::sleep(GRACE);
    }
}

/// Starts a thread that never runs the program's signal handlers, as it inherits a full mask.
///
/// The C library aborts if a thread that is starting gets no memory. So the program goes on, and may
/// take all there is, only once `work` has dropped its argument.
fn spawn(work: impl FnOnce(mpsc::Sender<()>) + Send + 'static) -> Option<thread::JoinHandle<()>> {
    /// A thread cannot start while its caller holds the loader's lock, as a library's constructor does.
    const LONGEST_START: Duration = Duration::from_secs(1);
    let (starting, started) = mpsc::channel();
    let thread = thread::Builder::new().name("trace-record".into());
    let (mut blocked, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read.
    let thread = unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        // A fault that is blocked would end the process at once.
        libc::sigdelset(blocked.as_mut_ptr(), libc::SIGBUS);
        libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), before.as_mut_ptr());
        let thread = thread.spawn(|| _ = Thread::current().as_recorder(|| work(starting))).ok();
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
        thread
    };
    _ = started.recv_timeout(LONGEST_START);
    thread
}
