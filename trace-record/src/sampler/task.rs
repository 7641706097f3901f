//! What the kernel tells of a thread without any permission.
//!
//! Files are used by bare system calls. A tool that wraps the C library's would take the sampler's
//! descriptors for the program's of the same numbers.

use std::ffi::{CStr, CString};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::fs::{Mode, OFlags, RawDir};
use trace_format::ThreadState;

/// The system calls that always act on a file, and those that act on the descriptor they are given.
const ON_FILE: &[libc::c_long] = &[
    libc::SYS_openat,
    libc::SYS_close,
    libc::SYS_fsync,
    libc::SYS_fdatasync,
    libc::SYS_sync,
    libc::SYS_syncfs,
    libc::SYS_msync,
    libc::SYS_ftruncate,
    libc::SYS_fallocate,
    libc::SYS_fstat,
    libc::SYS_newfstatat,
    libc::SYS_statx,
    libc::SYS_getdents64,
    libc::SYS_unlinkat,
    libc::SYS_mkdirat,
    libc::SYS_renameat2,
    libc::SYS_copy_file_range,
    libc::SYS_io_getevents,
];
#[cfg(target_arch = "x86_64")]
const ON_PATH: &[libc::c_long] = &[
    libc::SYS_open,
    libc::SYS_creat,
    libc::SYS_stat,
    libc::SYS_lstat,
    libc::SYS_unlink,
    libc::SYS_mkdir,
    libc::SYS_rename,
    libc::SYS_renameat,
];
#[cfg(not(target_arch = "x86_64"))]
const ON_PATH: &[libc::c_long] = &[];
const ON_DESCRIPTOR: &[libc::c_long] = &[
    libc::SYS_read,
    libc::SYS_write,
    libc::SYS_pread64,
    libc::SYS_pwrite64,
    libc::SYS_readv,
    libc::SYS_writev,
    libc::SYS_preadv,
    libc::SYS_pwritev,
];

/// A descriptor of the sampler's.
pub struct Descriptor(ManuallyDrop<OwnedFd>);

impl Descriptor {
    pub fn new(descriptor: OwnedFd) -> Self {
        Self(ManuallyDrop::new(descriptor))
    }

    fn open(path: &CStr) -> Option<Self> {
        rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok().map(Self::new)
    }

    /// The text of a short file of the kernel's, as it is now.
    fn text(&self) -> Option<String> {
        let mut bytes = [0; 1024];
        let length = rustix::io::pread(self, &mut bytes[..], 0).ok()?;
        Some(String::from_utf8_lossy(&bytes[..length]).into_owned())
    }
}

impl AsFd for Descriptor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the descriptor is owned here, and is not used again.
        unsafe { rustix::io::close(self.0.as_raw_fd()) };
    }
}

pub fn read_whole(path: &CStr) -> Option<Vec<u8>> {
    let (file, mut all, mut piece) = (Descriptor::open(path)?, Vec::new(), [0; 4096]);
    loop {
        match rustix::io::read(&file, &mut piece[..]).ok()? {
            0 => return Some(all),
            length => all.extend(&piece[..length]),
        }
    }
}

/// The ids of the process's threads.
pub fn all_ids() -> Vec<u32> {
    let (mut ids, mut buffer) = (Vec::new(), [MaybeUninit::uninit(); 4096]);
    let Some(folder) = Descriptor::open(c"/proc/self/task") else { return ids };
    let mut entries = RawDir::new(&folder, &mut buffer);
    while let Some(Ok(entry)) = entries.next() {
        ids.extend(entry.file_name().to_str().ok().and_then(|name| name.parse::<u32>().ok()));
    }
    ids
}

/// The nanoseconds of the clock that the log reads.
pub fn now() -> i64 {
    nanoseconds(libc::CLOCK_MONOTONIC_RAW).unwrap_or(0)
}

fn nanoseconds(clock: libc::clockid_t) -> Option<i64> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a value of the right type.
    (unsafe { libc::clock_gettime(clock, &raw mut time) } == 0)
        .then_some(time.tv_sec * 1_000_000_000 + time.tv_nsec)
}

/// A bit for each core that a thread may run on.
pub type Cores = [u64; 64];

pub fn cores(thread: u32) -> Cores {
    let mut cores = [0; 64];
    // SAFETY: the kernel writes no more than it is told that there is room for.
    unsafe {
        libc::syscall(libc::SYS_sched_getaffinity, thread, size_of::<Cores>(), &raw mut cores)
    };
    cores
}

/// Asks for the shortest time slice. Since Linux 6.12 that lets the calling thread have a core as
/// soon as it wakes. It would otherwise wait for the program to block, and see it blocked too often.
pub fn ask_for_prompt_turns() {
    // SAFETY: the attributes are plain numbers, and both calls are told their size.
    unsafe {
        let (mut it, size) =
            (std::mem::zeroed::<libc::sched_attr>(), size_of::<libc::sched_attr>());
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut it, size, 0) == 0
            && it.sched_policy == libc::SCHED_OTHER as u32
        {
            it.sched_runtime = 100_000;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const it, 0);
        }
    }
}

/// Counts since a thread began, which take several microseconds to read.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub faults: f64,
    /// Seconds, in steps of a hundredth.
    pub in_kernel: f64,
    pub read: f64,
    pub written: f64,
    pub file_calls: f64,
    /// The bytes of the whole process that are in memory.
    pub resident: f64,
}

/// Where a thread is blocked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Blockage {
    /// The number of its system call, which is negative in a page fault, and the first argument.
    call: libc::c_long,
    argument: usize,
    pub stack_pointer: usize,
    pub instruction: usize,
}

impl Blockage {
    pub fn state(&self) -> ThreadState {
        let is_file = || {
            let target = rustix::fs::readlink(format!("/proc/self/fd/{}", self.argument), []);
            let is_file =
                |path: &[u8]| !path.starts_with(b"/dev/") || path.starts_with(b"/dev/shm/");
            target.is_ok_and(|it| it.to_bytes().starts_with(b"/") && is_file(it.to_bytes()))
        };
        match self.call {
            ..0 => ThreadState::Faulting,
            call if ON_FILE.contains(&call) || ON_PATH.contains(&call) => {
                ThreadState::BlockedOnFile
            }
            call if ON_DESCRIPTOR.contains(&call) && is_file() => ThreadState::BlockedOnFile,
            _ => ThreadState::Blocked,
        }
    }
}

/// One thread of the process.
pub struct Task {
    pub id: u32,
    schedstat: Option<Descriptor>,
    syscall: Option<Descriptor>,
}

impl Task {
    pub fn new(id: u32) -> Self {
        Self { id, schedstat: open(id, "schedstat"), syscall: open(id, "syscall") }
    }

    /// The nanoseconds for which it has had a core, or nothing once it has ended.
    pub fn on_core(id: u32) -> Option<i64> {
        // The kernel's number for the clock that `pthread_getcpuclockid` gives.
        nanoseconds(!id.cast_signed() << 3 | 6)
    }

    /// The nanoseconds for which it has waited for a core. A wait counts only once it has ended.
    pub fn no_core(&self) -> Option<i64> {
        self.schedstat.as_ref()?.text()?.split(' ').nth(1)?.parse().ok()
    }

    /// There is none while it runs or is ready to.
    pub fn blockage(&self) -> Option<Blockage> {
        let text = self.syscall.as_ref()?.text()?;
        let mut words = text.split_whitespace();
        let call = words.next()?.parse().ok()?;
        let mut numbers = words.filter_map(|it| usize::from_str_radix(it.get(2..)?, 16).ok());
        let (instruction, stack_pointer) = (numbers.next_back()?, numbers.next_back()?);
        let argument = numbers.next().unwrap_or(0);
        // A thread that has ended, and has yet to be reaped, has no registers.
        (stack_pointer != 0).then_some(Blockage { call, argument, stack_pointer, instruction })
    }

    /// What the kernel does not count is 0.
    pub fn counts(&self) -> Counts {
        let text = |name| open(self.id, name).and_then(|file| file.text()).unwrap_or_default();
        let (stat, io) = (text("stat"), text("io"));
        let number = |word: Option<&str>| word.and_then(|it| it.parse().ok()).unwrap_or(0.0);
        // The thread's name is the second field, and may hold anything.
        let fields = stat.rsplit(')').next().unwrap_or_default();
        let field = |position: usize| number(fields.split_whitespace().nth(position - 3));
        let named = |name| number(io.lines().find_map(|line| line.strip_prefix(name)));
        Counts {
            faults: field(10) + field(12),
            in_kernel: field(15) / 100.0,
            read: named("rchar: "),
            written: named("wchar: "),
            file_calls: named("syscr: ") + named("syscw: "),
            resident: field(24) * crate::loader::page_size() as f64,
        }
    }
}

fn open(thread: u32, name: &str) -> Option<Descriptor> {
    Descriptor::open(&CString::new(format!("/proc/self/task/{thread}/{name}")).ok()?)
}
