//! Turning what is seen of one thread into samples.
//!
//! The kernel's counts say how long the thread ran and was blocked, and the samples only say where.
//! So a sampler that gets its turns at telling moments, as on a full host, does not skew the totals.

use trace_format::{Helper, Sight, ThreadState, Usage};

use super::memory::LiveStack;
use super::ring::{self, PERIOD, Ring, Trigger};
use super::scribe::{Finding, Seen};
use super::task::{self, Counts, Task};
use super::walk::{Location, Path, Registers, StackNumber, Walker, follows_system_call};

/// The nanoseconds for which a thread must have been blocked to be worth a look.
const NOTABLE: i64 = 200_000;

/// The most nanoseconds that one sample stands for.
const LONGEST: i64 = 1_000_000_000;

/// Time that no count explains may also have been taken by a hypervisor. So it is put down to a
/// blocked thread only for this many rounds.
const ROUNDS_OWED: i64 = 4;

/// A thread that has been found blocked outside MPI is looked at often, for this many nanoseconds.
const ALERT: i64 = 300_000_000;

/// Python's lines belong to a sample that is at most this many nanoseconds older.
const FRESH: i64 = 1_000_000;

/// Time in the kernel is put down to page faults or to files if their counts explain this share of
/// it, at these seconds for each fault, call and byte. Real costs are often several times higher.
const EXPLAINED: f64 = 0.02;
const FAULT: f64 = 1e-6;
const FILE_CALL: f64 = 0.5e-6;
const BYTE: f64 = 0.2e-9;

/// What all watches work with.
pub struct Kit {
    pub walker: Walker,
    pub findings: Vec<Finding>,
    /// Room for a record of a ring.
    pub record: Vec<u8>,
}

/// A moment, and the nanoseconds for which the thread had had a core and had waited for one.
#[derive(Clone, Copy)]
struct Clocks {
    time: i64,
    on_core: i64,
    no_core: i64,
}

/// A stay off the core.
struct Rest {
    /// There is none in a call to MPI.
    sample: Option<(Option<StackNumber>, ThreadState)>,
    since: i64,
    /// The nanoseconds that no sample stands for yet.
    unlogged: i64,
}

/// A sample of a thread on its core. `state` is not known where only the counts can tell it.
struct Tick {
    time: i64,
    path: Option<Path>,
    state: Option<ThreadState>,
}

pub struct Watch {
    pub task: Task,
    pub helper: Helper,
    is_python: bool,
    clock_ring: Option<Ring>,
    fault_ring: Option<Ring>,
    pub sight: Sight,
    /// As they were in the latest round.
    clocks: Clocks,
    /// The nanoseconds for which it was blocked since it was last seen so.
    owed: i64,
    rest: Option<Rest>,
    /// When it was last found in a new stay off the core, outside MPI.
    restless: i64,
    /// The time and the count of the latest sample of its clock, and its nanoseconds on a core since.
    last_tick: (i64, i64),
    unsampled: i64,
    last_fault: Option<Path>,
    last_lines: Path,
    /// As they were when time in the kernel was last explained, and when its usage was last given.
    explained: Counts,
    reported: (Clocks, Counts),
}

impl Watch {
    /// `open` gives a ring for the thread, if it can.
    pub fn new(
        id: u32,
        helper: Helper,
        is_python: bool,
        mut open: impl FnMut(Trigger) -> Option<Ring>,
    ) -> Option<Self> {
        let (sight, clock_ring) =
            [(Sight::Kernel, Trigger::AnyTime), (Sight::Running, Trigger::UserTime)]
                .into_iter()
                .find_map(|(sight, trigger)| Some((sight, Some(open(trigger)?))))
                .unwrap_or((Sight::Blocked, None));
        let fault_ring = (sight == Sight::Running).then(|| open(Trigger::PageFaults)).flatten();
        let task = Task::new(id);
        let (time, on_core, no_core) =
            (task::now(), Task::on_core(id)?, task.no_core().unwrap_or(0));
        let (clocks, counts) = (Clocks { time, on_core, no_core }, task.counts());
        Some(Self {
            task,
            helper,
            is_python,
            clock_ring,
            fault_ring,
            sight,
            clocks,
            owed: 0,
            rest: None,
            restless: time,
            last_tick: (time, 0),
            unsampled: 0,
            last_fault: None,
            last_lines: Path::new(),
            explained: counts,
            reported: (clocks, counts),
        })
    }

    /// The bytes of locked memory that it takes.
    pub fn cost(&self) -> usize {
        self.clock_ring.as_ref().map_or(0, |_| Trigger::UserTime.cost())
            + self.fault_ring.as_ref().map_or(0, |_| Trigger::PageFaults.cost())
    }

    /// The ring of a Python thread, whose samples must be met at once to be given their lines.
    pub fn urgent_ring(&self) -> Option<&Ring> {
        self.clock_ring.as_ref().filter(|_| self.is_python)
    }

    /// Whether it has lately blocked, which only a look can place.
    pub fn is_restless(&self) -> bool {
        self.clocks.time - self.restless < ALERT
    }

    /// Looks at the thread once. Returns false if it has ended.
    pub fn look(&mut self, kit: &mut Kit) -> bool {
        let (before, time) = (self.clocks, task::now());
        let Some(on_core) = Task::on_core(self.task.id) else {
            self.drain(kit);
            return false;
        };
        let (passed, ran) = ((time - before.time).min(LONGEST), on_core - before.on_core);
        let no_core = (ran > 0).then(|| self.task.no_core()).flatten().unwrap_or(before.no_core);
        self.clocks = Clocks { time, on_core, no_core };
        let blocked = passed - ran - (no_core - before.no_core);
        self.owed = (self.owed + blocked).clamp(0, ROUNDS_OWED * passed.max(PERIOD));

        if ran > 0 {
            self.log_rest(before.time, kit);
            self.rest = None;
        }
        if self.rest.is_none() && self.owed > NOTABLE {
            self.rest = self.find_rest(kit);
            if self.rest.as_ref().is_some_and(|rest| rest.sample.is_some()) {
                self.restless = time;
            }
        }
        if let Some(rest) = &mut self.rest {
            rest.unlogged += std::mem::take(&mut self.owed);
            // The longer a thread rests, the fewer samples it takes to say so.
            if rest.unlogged >= ((time - rest.since) / 4).min(LONGEST) {
                self.log_rest(time, kit);
            }
        }
        self.unsampled += ran;
        match self.clock_ring {
            Some(_) if ran > 0 => self.drain(kit),
            None if self.rest.is_none() && ran > 0 => self.estimate(kit),
            _ => {}
        }
        true
    }

    fn find_rest(&mut self, kit: &mut Kit) -> Option<Rest> {
        let (blockage, mut stack) = (self.task.blockage()?, LiveStack::new());
        let on_core = Task::on_core(self.task.id);
        let registers = Registers {
            instruction: blockage.instruction.wrapping_sub(1),
            stack_pointer: blockage.stack_pointer,
            frame_pointer: None,
            link: None,
        };
        let mut path = kit.walker.walk(registers, &mut |address| stack.word(address));
        if let Some(path) = path.as_mut().filter(|_| self.is_python) {
            self.read_lines(kit);
            self.add_lines(path, kit);
        }
        // A stack that was read while its thread went on may be anything. One that has only been
        // woken, as after a brief write, is still as it was.
        (Task::on_core(self.task.id) == on_core || self.task.blockage() == Some(blockage)).then(
            || Rest {
                sample: path.map(|path| (kit.walker.number(&path), blockage.state())),
                since: self.clocks.time,
                unlogged: 0,
            },
        )
    }

    fn log_rest(&mut self, time: i64, kit: &mut Kit) {
        if let Some(Rest { sample: Some((stack, state)), unlogged: unlogged @ 1.., .. }) =
            &mut self.rest
        {
            let seen = Seen::sample(*stack, *state, std::mem::take(unlogged));
            kit.findings.push(self.finding(time, seen));
        }
    }

    /// Takes the samples that the kernel has taken.
    pub fn drain(&mut self, kit: &mut Kit) {
        let mut ticks = Vec::new();
        let Kit { walker, record, .. } = kit;
        let mut walk = |ring::Sample { registers, stack, .. }: &ring::Sample<'_>| {
            walker.walk(*registers, &mut |address| {
                let word = stack.get(address.checked_sub(registers.stack_pointer)?..)?;
                word.first_chunk().copied().map(usize::from_ne_bytes)
            })
        };
        if let Some(ring) = &mut self.fault_ring {
            ring.drain(record, |sample| self.last_fault = walk(&sample));
        }
        let Some(ring) = &mut self.clock_ring else { return };
        ring.drain(record, |sample| {
            // Without privilege, the samples that are missing are those that fell in the kernel.
            let ((start, counted), count) = (self.last_tick, sample.count.unwrap_or(0));
            let periods = if self.sight == Sight::Running && counted >= 0 {
                ((count - counted + PERIOD / 2) / PERIOD).min(LONGEST / PERIOD)
            } else {
                0
            };
            let times = (1..periods).map(|it| start + (sample.time - start) / periods * it);
            ticks.extend(times.map(|time| Tick { time, path: None, state: None }));
            (self.last_tick, self.unsampled) = ((sample.time, sample.count.unwrap_or(-1)), 0);

            let state = match sample.is_in_kernel {
                false => Some(ThreadState::Running),
                true => follows_system_call(sample.registers.instruction)
                    .then_some(ThreadState::InKernel),
            };
            ticks.extend(walk(&sample).map(|path| Tick {
                time: sample.time,
                path: Some(path),
                state,
            }));
        });
        while self.sight == Sight::Running && self.unsampled > 4 * PERIOD {
            let time = self.clocks.time.max(self.last_tick.0);
            ticks.push(Tick { time, path: None, state: None });
            let count = if self.last_tick.1 < 0 { -1 } else { self.last_tick.1 + PERIOD };
            (self.last_tick, self.unsampled) = ((time, count), self.unsampled - PERIOD);
        }
        self.log_ticks(ticks, kit);
    }

    fn log_ticks(&mut self, ticks: Vec<Tick>, kit: &mut Kit) {
        let unknown = ticks.iter().filter(|tick| tick.state.is_none()).count() as i64;
        let in_kernel = (unknown > 0).then(|| self.explain(self.task.counts(), unknown * PERIOD));
        let stood_still = self.is_python && !ticks.is_empty() && !self.read_lines(kit);
        let now = task::now();
        for Tick { time, path, state } in ticks {
            let (state, mut path) = match (state.or(in_kernel), path) {
                // Outside a system call, the kernel serves a fault or an interrupt.
                (Some(it), Some(path)) if state.is_none() && it != ThreadState::Faulting => {
                    (ThreadState::Running, Some(path))
                }
                (Some(it @ ThreadState::Faulting), None) => (it, self.last_fault.clone()),
                (it, path) => (it.unwrap_or(ThreadState::Running), path),
            };
            if stood_still || self.is_python && now - time < FRESH {
                self.add_lines(path.get_or_insert_default(), kit);
            }
            let stack = path.and_then(|path| kit.walker.number(&path));
            kit.findings.push(self.finding(time, Seen::sample(stack, state, PERIOD)));
        }
    }

    /// Without a ring, all its time on a core since the last sample is put down to this moment.
    fn estimate(&mut self, kit: &mut Kit) {
        if self.unsampled < PERIOD / 2 {
            return;
        }
        let (ran, counts) = (std::mem::take(&mut self.unsampled), self.task.counts());
        let was_in_kernel = counts.in_kernel > self.explained.in_kernel;
        let state = if was_in_kernel { self.explain(counts, ran) } else { ThreadState::Running };
        if self.is_python {
            self.read_lines(kit);
        }
        let stack = kit.walker.number(&self.last_lines);
        kit.findings.push(self.finding(self.clocks.time, Seen::sample(stack, state, ran)));
    }

    /// What so many nanoseconds in the kernel went on, going by the counts since the last such.
    fn explain(&mut self, now: Counts, nanoseconds: i64) -> ThreadState {
        let before = std::mem::replace(&mut self.explained, now);
        let faults = (now.faults - before.faults) * FAULT;
        let bytes = now.read + now.written - before.read - before.written;
        let files = (now.file_calls - before.file_calls) * FILE_CALL + bytes * BYTE;
        // A huge page is one fault that takes long, so a sample outside any call needs only that.
        if self.sight == Sight::Kernel {
            return if faults > 0.0 { ThreadState::Faulting } else { ThreadState::Running };
        }
        match faults.max(files) >= EXPLAINED * nanoseconds as f64 * 1e-9 {
            true if faults > files => ThreadState::Faulting,
            true => ThreadState::InFileCall,
            false => ThreadState::InKernel,
        }
    }

    /// Reads the lines that the Python thread is at, and returns whether they have changed.
    fn read_lines(&mut self, kit: &mut Kit) -> bool {
        let lines = kit.walker.python.as_mut().map(|python| python.lines()).unwrap_or_default();
        std::mem::replace(&mut self.last_lines, lines) != self.last_lines
    }

    /// Puts those lines in the place of the interpreter's frames and all that called them.
    fn add_lines(&self, path: &mut Path, kit: &mut Kit) {
        let Walker { code, python, .. } = &mut kit.walker;
        let interpreter = python.as_ref().and_then(|it| code.at(it.thread.address_in_interpreter));
        if let Some(interpreter) = interpreter.filter(|_| !self.last_lines.is_empty()) {
            let is_inside = |it: &Location| matches!(*it, Location::Native(module, _) if module == interpreter.module);
            path.truncate(path.iter().position(is_inside).unwrap_or(path.len()));
            path.extend(&self.last_lines);
        }
    }

    /// Gives its usage since the last time, if it has run. Returns the share of that time for which
    /// it asked for a core.
    pub fn report(&mut self, kit: &mut Kit) -> f32 {
        let ((then, before), now) = (self.reported, self.clocks);
        if now.on_core == then.on_core {
            return 0.0;
        }
        let (counts, mut usage) = (self.task.counts(), Usage::default());
        let seconds = |nanoseconds: i64| nanoseconds.max(0) as f32 * 1e-9;
        let more = |count: fn(&Counts) -> f64| (count(&counts) - count(&before)).max(0.0) as f32;
        usage.seconds = seconds(now.time - then.time);
        usage.on_core = seconds(now.on_core - then.on_core);
        usage.no_core = seconds(now.no_core - then.no_core);
        (usage.in_kernel, usage.faults) = (more(|it| it.in_kernel), more(|it| it.faults));
        (usage.read, usage.written) = (more(|it| it.read), more(|it| it.written));
        usage.resident = counts.resident as f32;
        self.reported = (now, counts);
        kit.findings.push(self.finding(now.time, Seen::Usage(usage)));
        (usage.on_core + usage.no_core) / usage.seconds
    }

    fn finding(&self, time: i64, seen: Seen) -> Finding {
        Finding { thread: self.task.id, helper: self.helper, time, seen }
    }
}
