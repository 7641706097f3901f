//! Finding out which of the sampler's system calls are safe here.
//!
//! A seccomp filter may answer a call by killing the process, and does not tell beforehand. So under
//! a filter the calls are first made by a child, before MPI has registered any memory that a fork
//! could upset.

use std::mem::MaybeUninit;
use std::sync::OnceLock;
use std::{env, fs, ptr};

use super::{memory, ring, task};

/// The filters that were tried, and whether they spare the sampler's usual calls and those for rings.
static PROBED: OnceLock<(String, [bool; 2])> = OnceLock::new();

/// The right to sample, for a thread that has descriptors of its own.
pub struct Permit {
    filters: String,
    allows_rings: bool,
}

impl Permit {
    /// A program may put a filter on all its threads at any time.
    pub fn still_holds(&self) -> bool {
        filters().is_none_or(|filters| filters == self.filters)
    }

    pub fn allows_rings(&self) -> bool {
        self.allows_rings
    }
}

/// Tries the calls, if a filter makes that necessary.
pub fn probe() {
    if let Some(filters) = filters().filter(|it| !it.is_empty() && !is_under_valgrind()) {
        let usual = || {
            close_shared_descriptors();
            memory::word(0);
            task::cores(0);
        };
        let for_rings = || {
            ring::try_to_open();
            task::ask_for_prompt_turns();
        };
        PROBED.get_or_init(|| (filters, [child_survives(usual), child_survives(for_rings)]));
    }
}

/// Gives the calling thread a table of descriptors of its own, if it may sample.
pub fn obtain() -> Option<Permit> {
    let filters = filters().filter(|_| !is_under_valgrind())?;
    let probed = || PROBED.get().filter(|it| it.0 == filters).map(|it| it.1);
    let [is_safe, allows_rings] = if filters.is_empty() { [true; 2] } else { probed()? };
    let has_own_descriptors = is_safe && (close_shared_descriptors() || close_copies());
    has_own_descriptors.then_some(Permit { filters, allows_rings })
}

/// What the kernel says of the calling thread's filters, which is nothing if it has none.
fn filters() -> Option<String> {
    let status = task::read_whole(c"/proc/thread-self/status")?;
    let status = String::from_utf8_lossy(&status);
    Some(status.lines().filter(|it| it.starts_with("Seccomp") && !it.ends_with("\t0")).collect())
}

/// There the registers are those of Valgrind's own code, and its descriptors must stay open.
fn is_under_valgrind() -> bool {
    env::var("LD_PRELOAD").is_ok_and(|libraries| libraries.contains("vgpreload"))
}

/// Leaves the process's descriptors to the other threads, and starts with none.
fn close_shared_descriptors() -> bool {
    // SAFETY: the call takes no pointer. The table is unshared before anything is closed, and the
    // calling thread has nothing open.
    unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) == 0 }
}

/// The same before Linux 5.9. The copies must go, or a pipe that the program closes would stay open.
fn close_copies() -> bool {
    let is_unfiltered = filters().is_some_and(|filters| filters.is_empty());
    // SAFETY: the call takes no pointer, and changes only the calling thread.
    if !is_unfiltered || unsafe { libc::unshare(libc::CLONE_FILES) } != 0 {
        return false;
    }
    let Ok(copies) = fs::read_dir("/proc/thread-self/fd") else { return false };
    let number = |copy: fs::DirEntry| copy.file_name().to_str()?.parse::<i32>().ok();
    for copy in Vec::from_iter(copies.flatten().filter_map(number)) {
        // SAFETY: nothing on this thread owns the descriptor.
        unsafe { libc::syscall(libc::SYS_close, copy) };
    }
    true
}

/// Whether a child lives through `calls`, which must not allocate. The program is sent no signal
/// when it ends, cannot wait for it by chance, and has none of its handlers for `fork` run.
fn child_survives(calls: impl FnOnce()) -> bool {
    let (mut all, mut before, mut status) = (MaybeUninit::uninit(), MaybeUninit::uninit(), -1);
    // SAFETY: each set is filled before it is read. The child has a copy of the memory, takes no
    // lock and never returns. With every signal blocked, a filter's trap kills it.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), before.as_mut_ptr());
        let child = libc::syscall(libc::SYS_clone, 0, 0, 0, 0, 0);
        if child == 0 {
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            calls();
            libc::syscall(libc::SYS_exit_group, 0);
        } else if child > 0 {
            libc::waitpid(child as libc::pid_t, &raw mut status, libc::__WCLONE);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
    }
    status == 0
}
