//! The rings into which the kernel copies a running thread's registers and the top of its stack.

use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use perf_event_open_sys::bindings as perf;

use super::task::Descriptor;
use super::walk::Registers;
use crate::loader::page_size;

/// The nanoseconds on a core between two samples. It is far from any simple multiple of a round number,
/// so that steps of a round length are sampled all over.
pub const PERIOD: i64 = 10_618_000;

/// The page faults between two samples of those.
const FAULTS: u64 = 61;

/// The bytes of stack in a sample. With its other fields, eight fit in the ring of a clock.
const STACK: u32 = 16_256;

/// The kernel's numbers of the frame pointer, any link register, the stack pointer and the counter.
const REGISTERS: u64 = if cfg!(target_arch = "x86_64") { 0b111 << 6 } else { 0b1111 << 29 };

/// What sets a sample off.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    /// The thread's time on a core, which takes privilege where the kernel runs.
    AnyTime,
    /// The same, but a sample that falls in the kernel is dropped.
    UserTime,
    PageFaults,
}

impl Trigger {
    fn ring_length(self) -> usize {
        (if self == Self::PageFaults { 16 << 10 } else { 128 << 10 }).max(page_size())
    }

    /// The bytes of locked memory that its ring takes.
    pub fn cost(self) -> usize {
        page_size() + self.ring_length()
    }
}

pub struct Sample<'a> {
    pub time: i64,
    /// How far its trigger had counted. There is none if samples before it were lost.
    pub count: Option<i64>,
    pub is_in_kernel: bool,
    pub registers: Registers,
    /// From the stack pointer up.
    pub stack: &'a [u8],
}

/// A child does not inherit its mapping.
pub struct Ring {
    event: Descriptor,
    header: NonNull<perf::perf_event_mmap_page>,
    length: usize,
    has_lost: bool,
}

impl Ring {
    pub fn open(thread: u32, trigger: Trigger) -> Option<Self> {
        let (event, access) = (open(thread, trigger)?, libc::PROT_READ | libc::PROT_WRITE);
        let (length, number) = (trigger.cost(), event.as_fd().as_raw_fd());
        // SAFETY: the kernel chooses the address, so no other mapping is replaced.
        let start = unsafe {
            libc::syscall(
                libc::SYS_mmap,
                0_usize,
                length,
                access,
                libc::MAP_SHARED,
                number,
                0_usize,
            )
        };
        let header = NonNull::new(ptr::with_exposed_provenance_mut(usize::try_from(start).ok()?))?;
        Some(Self { event, header, length: trigger.ring_length(), has_lost: false })
    }

    /// Sleeps until there is a sample, or for `limit`. Returns false if the thread has ended.
    pub fn wait(&self, limit: Duration) -> bool {
        let fd = self.event.as_fd().as_raw_fd();
        let mut question = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
        let mut limit = libc::timespec { tv_sec: 0, tv_nsec: limit.subsec_nanos().into() };
        // SAFETY: the pointers are to one entry and to a time, which the kernel may change.
        let code = unsafe {
            libc::syscall(
                libc::SYS_ppoll,
                &raw mut question,
                1_usize,
                &raw mut limit,
                0_usize,
                0_usize,
            )
        };
        code >= 0 && question.revents & !libc::POLLIN == 0
    }

    /// Shows `take` each new sample. `record` is room for one.
    pub fn drain(&mut self, record: &mut Vec<u8>, mut take: impl FnMut(Sample<'_>)) {
        let header = self.header.as_ptr();
        // SAFETY: both fields are aligned and mapped while the ring lives. The kernel writes the head
        // and reads the tail atomically.
        let [head, tail] = unsafe {
            [&raw mut (*header).data_head, &raw mut (*header).data_tail]
                .map(|it| AtomicU64::from_ptr(it))
        };
        let (mut next, end) = (tail.load(Ordering::Relaxed), head.load(Ordering::Acquire));
        while next < end {
            self.copy(next, size_of::<perf::perf_event_header>(), record);
            let kind = u32::from_ne_bytes([record[0], record[1], record[2], record[3]]);
            let [flags, length] = [4, 6].map(|at| u16::from_ne_bytes([record[at], record[at + 1]]));
            if !(8..=end - next).contains(&length.into()) {
                break;
            }
            if kind == perf::PERF_RECORD_SAMPLE {
                self.copy(next + 8, usize::from(length) - 8, record);
                parse(record, flags, std::mem::take(&mut self.has_lost))
                    .into_iter()
                    .for_each(&mut take);
            } else {
                self.has_lost = true;
            }
            next += u64::from(length);
        }
        tail.store(end, Ordering::Release);
    }

    /// Copies bytes that lie between the tail and the head, and may wrap around the ring's end.
    fn copy(&self, position: u64, length: usize, bytes: &mut Vec<u8>) {
        let (start, length) = (position as usize % self.length, length.min(self.length));
        let first = length.min(self.length - start);
        bytes.clear();
        for (offset, length) in [(start, first), (0, length - first)] {
            // SAFETY: the range is in the ring, and the kernel leaves it alone until the tail passes it.
            bytes.extend_from_slice(unsafe {
                std::slice::from_raw_parts(
                    self.header.as_ptr().cast::<u8>().add(page_size() + offset),
                    length,
                )
            });
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: the mapping is this ring's own, and nothing borrows from it.
        unsafe { libc::syscall(libc::SYS_munmap, self.header.as_ptr(), page_size() + self.length) };
    }
}

/// Makes the one call that a filter is likely to forbid.
pub fn try_to_open() {
    open(0, Trigger::UserTime);
}

fn open(thread: u32, trigger: Trigger) -> Option<Descriptor> {
    let mut it = perf::perf_event_attr::default();
    (it.type_, it.size) = (perf::PERF_TYPE_SOFTWARE, perf::PERF_ATTR_SIZE_VER3);
    let (source, period) = match trigger {
        Trigger::PageFaults => (perf::PERF_COUNT_SW_PAGE_FAULTS, FAULTS),
        _ => (perf::PERF_COUNT_SW_TASK_CLOCK, PERIOD as u64),
    };
    it.config = source.into();
    it.sample_period = period;
    it.wakeup_events = 1;
    it.sample_type = u64::from(
        perf::PERF_SAMPLE_TIME
            | perf::PERF_SAMPLE_READ
            | perf::PERF_SAMPLE_REGS_USER
            | perf::PERF_SAMPLE_STACK_USER,
    );
    (it.sample_regs_user, it.sample_stack_user) = (REGISTERS, STACK);
    it.set_exclude_kernel((trigger != Trigger::AnyTime).into());
    it.set_exclude_hv(1);
    it.set_use_clockid(1);
    it.clockid = libc::CLOCK_MONOTONIC_RAW;
    let (any_core, no_group, flags) = (-1, -1, perf::PERF_FLAG_FD_CLOEXEC.into());
    // SAFETY: the attributes are at least as long as they say. A new descriptor has no other owner.
    unsafe {
        let event = perf_event_open_sys::perf_event_open(
            &raw mut it,
            thread as i32,
            any_core,
            no_group,
            flags,
        );
        (event >= 0).then(|| Descriptor::new(OwnedFd::from_raw_fd(event)))
    }
}

/// The fields of a sample come in the order that `perf_event_open(2)` lists.
fn parse(mut record: &[u8], flags: u16, follows_loss: bool) -> Option<Sample<'_>> {
    let mut word = || Some(usize::from_ne_bytes(*record.split_off(..8)?.first_chunk()?));
    let (time, count) = (word()? as i64, word()? as i64);
    word().filter(|&abi| abi == perf::PERF_SAMPLE_REGS_ABI_64 as usize)?;
    let frame_pointer = Some(word()?);
    let link = if cfg!(target_arch = "aarch64") { Some(word()?) } else { None };
    let (stack_pointer, instruction, room) = (word()?, word()?, word()?);
    let (stack, rest) = record.split_at_checked(room)?;
    let used = rest.first_chunk().map_or(0, |&used| usize::from_ne_bytes(used));
    let mode = u32::from(flags) & perf::PERF_RECORD_MISC_CPUMODE_MASK;
    Some(Sample {
        time,
        count: (!follows_loss).then_some(count),
        is_in_kernel: mode == perf::PERF_RECORD_MISC_KERNEL,
        registers: Registers { instruction, stack_pointer, frame_pointer, link },
        stack: stack.get(..used)?,
    })
}
