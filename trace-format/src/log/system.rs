//! What the logger asks of the operating system and the standard library does not offer.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;

/// Nanoseconds on a clock that NTP neither steps nor slews, so that its drift stays steady.
#[cfg(target_os = "linux")]
#[inline(always)]
pub(super) fn steady_clock() -> i64 {
    // SAFETY: a `timespec` is plain integers, and the call writes only to the one that it is given.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_MONOTONIC_RAW, &raw mut time);
        time
    };
    (i128::from(time.tv_sec) * 1_000_000_000 + i128::from(time.tv_nsec)) as i64
}

/// Nanoseconds on a monotonic clock.
#[cfg(not(target_os = "linux"))]
pub(super) fn steady_clock() -> i64 {
    static START: std::sync::LazyLock<std::time::Instant> =
        std::sync::LazyLock::new(std::time::Instant::now);
    START.elapsed().as_nanos() as i64
}

/// What tells [`steady_clock`] from any other: the kernel's boot, and the offsets of a time namespace.
pub(super) fn clock_identity() -> Option<Vec<u8>> {
    let mut identity = std::fs::read("/proc/sys/kernel/random/boot_id").ok()?;
    identity.extend(std::fs::read("/proc/self/timens_offsets").unwrap_or_default());
    Some(identity)
}

/// The kernel's id of the calling thread.
#[cfg(target_os = "linux")]
pub(super) fn thread_id() -> Option<u32> {
    // SAFETY: this system call has no arguments. An old C library has no function for it.
    u32::try_from(unsafe { libc::syscall(libc::SYS_gettid) }).ok()
}

/// Elsewhere no thread is sampled.
#[cfg(not(target_os = "linux"))]
pub(super) fn thread_id() -> Option<u32> {
    None
}

/// The device and the inode of an open file.
#[cfg(unix)]
pub(super) fn file_identity(file: &File) -> io::Result<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    file.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// Elsewhere a program has no way to close all its files at once, so all count as the same.
#[cfg(not(unix))]
pub(super) fn file_identity(_: &File) -> io::Result<(u64, u64)> {
    Ok((0, 0))
}

/// The limit of `ulimit -f`, which a program may lower at any time.
#[cfg(unix)]
pub(super) fn largest_file() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the pointer is to a value of the right type.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &raw mut limit) };
    u64::try_from(i128::from(limit.rlim_cur)).unwrap_or(u64::MAX)
}

/// Elsewhere there is no such limit.
#[cfg(not(unix))]
pub(super) fn largest_file() -> u64 {
    u64::MAX
}

/// Closes a file. Some errors, such as an exceeded quota on NFS, come only then.
#[cfg(unix)]
pub(super) fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor is owned here, and is not used again.
    match unsafe { libc::close(std::os::fd::IntoRawFd::into_raw_fd(file)) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Closes a file, once all of it is on disk.
#[cfg(not(unix))]
pub(super) fn close(file: File) -> io::Result<()> {
    file.sync_data()
}
