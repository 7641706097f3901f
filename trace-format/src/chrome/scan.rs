//! The one pass over a file, which gathers its names and makes its index.

use std::hash::{BuildHasher, Hash};

use bytemuck::Zeroable;
use foldhash::HashMap;
use foldhash::quality::FixedState;

use super::index::{self, Entry, FlowStep, MENDED, NONE, Texts, kind};
use super::{Event, Json, Reader, Record, pytorch};
use crate::trace::{Buffer, Scratch, Source};
use crate::{Error, ErrorKind, OpenOptions, Result, Shape, Warnings, limits};

/// The most nanoseconds between a time and zero.
pub const LATEST: i64 = (limits::SECONDS * 1e9) as i64;

/// What a file says, besides its events.
#[derive(Default)]
pub struct File<'a> {
    /// PyTorch's `distributedInfo`.
    pub distribution: Json<'a>,
    pub host: Option<String>,
    /// The nanoseconds from which its times count.
    pub base: i64,
    pub labels: Vec<Label>,
    pub counters: Vec<String>,
    pub processes: Vec<Process>,
    pub threads: Vec<Thread>,
    pub has_links: bool,
    pub is_cut: bool,
    pub warnings: Warnings,
}

/// What becomes a category.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Label {
    pub shape: Shape,
    /// Its `cat`.
    pub group: String,
    pub name: String,
}

#[derive(Default)]
pub struct Process {
    pub id: String,
    pub name: Option<String>,
    /// Its `process_labels`, such as `GPU 0`.
    pub labels: Option<String>,
}

pub struct Thread {
    pub process: u32,
    pub id: String,
    pub name: Option<String>,
    /// Whether it has any event but a counter's.
    pub is_used: bool,
}

/// A file's sorted entries, and the arguments that are not as the file has them.
pub struct Index {
    pub entries: Buffer,
    pub mended: Buffer,
    pub joined: Buffer,
}

/// Reads a file. If it `is_one_rank`, its processes are sorted as one.
pub fn scan<'a>(
    source: Source<'a>,
    is_one_rank: bool,
    options: &OpenOptions,
) -> Result<(File<'a>, Index)> {
    let [entries, flows, mended] = [(); 3].map(|()| Scratch::one_of_many(options));
    let (file, labels, counters, processes, threads, last_thread) = Default::default();
    let mut scan = Scan {
        source,
        previous: Entry::zeroed(),
        file,
        labels,
        counters,
        processes,
        threads,
        last_thread,
        entries,
        flows,
        mended,
    };
    for record in Reader::new(source.bytes)?.records() {
        match record {
            Ok(Record::Event(ref event)) => scan.event(event)?,
            Ok(Record::Member(name, value)) => scan.member(&name, value),
            Err(error) => scan.damage(error),
        }
    }

    let Scan { mut file, mut entries, flows, mended, .. } = scan;
    file.has_links = index::add_links(flows.finish()?.items_mut(), &mut entries)? > 0;
    let (mut entries, mended) = (entries.finish()?, mended.finish()?);
    if !is_one_rank {
        for entry in entries.items_mut::<Entry>() {
            entry.process = file.threads[entry.thread as usize].process;
        }
    }
    let sorted = index::sort(entries.items_mut(), Texts([source.bytes, &mended, &[]]), options)?;
    let what = "ends of states that never started, left out";
    file.warnings.warn_many("unstarted_states", what, sorted.ends_without_start, || {
        source.path.display().to_string()
    });
    Ok((file, Index { entries, mended, joined: sorted.joined }))
}

/// Numbers what has two texts and a tag, without copying the texts to look them up.
#[derive(Default)]
struct Numbers {
    known: HashMap<Vec<u8>, u32>,
    key: Vec<u8>,
}

impl Numbers {
    /// `new` is asked for the number of what has none yet.
    #[inline]
    fn of(&mut self, tag: u8, [first, second]: [&[u8]; 2], new: impl FnOnce() -> u32) -> u32 {
        self.key.clear();
        // No JSON value holds a byte below 9.
        [first, &[tag], second].iter().for_each(|part| self.key.extend_from_slice(part));
        match self.known.get(&self.key) {
            Some(&number) => number,
            None => *self.known.entry(self.key.clone()).or_insert(new()),
        }
    }
}

struct Scan<'a> {
    source: Source<'a>,
    file: File<'a>,
    labels: Numbers,
    counters: Numbers,
    processes: HashMap<String, u32>,
    threads: Numbers,
    /// The `pid` and `tid` of the latest event, and that thread's number.
    last_thread: Option<([Vec<u8>; 2], u32)>,
    /// The latest state or instant.
    previous: Entry,
    entries: Scratch,
    flows: Scratch,
    mended: Scratch,
}

impl<'a> Scan<'a> {
    fn member(&mut self, name: &str, value: Json<'a>) {
        match name {
            "distributedInfo" => self.file.distribution = value,
            "host_name" => {
                self.file.host = value.string().filter(|it| !it.is_empty()).map(Into::into)
            }
            "baseTimeNanoseconds" => {
                self.file.base =
                    value.whole().filter(|base| (0..LATEST).contains(base)).unwrap_or(0);
            }
            _ => {}
        }
    }

    fn damage(&mut self, error: Error) {
        self.file.is_cut |= error.kind() == ErrorKind::Cut;
        self.file.warnings.note_damage(&error.in_file(self.source.path));
    }

    #[cold]
    fn warn(&mut self, code: &'static str, what: &'static str, event: &Event<'_>) {
        let example = || format!("{}, byte {}", self.source.path.display(), event.offset());
        self.file.warnings.warn(code, what, example);
    }

    #[inline(always)]
    fn event(&mut self, event: &Event<'_>) -> Result<()> {
        if event.is_mended() {
            self.warn("mended_events", "events that were no JSON, mended", event);
        }
        let phase = event.phase();
        if phase == b'M' {
            self.metadata(event);
            return Ok(());
        }
        if !b"XBEiIRCstfbenSTpF".contains(&phase) {
            // Some writers end their array with `{}`, to spare themselves a comma.
            if phase != 0 || event.time() != Json::default() {
                self.warn("unknown_events", "events of a kind that is not read, left out", event);
            }
            return Ok(());
        }
        let time = |json: Json<'_>| json.nanoseconds().filter(|it| (-LATEST..LATEST).contains(it));
        let Some(start) = time(event.time()) else {
            let error =
                Error::new(ErrorKind::Corrupt, "this event has no time that a clock could give");
            self.damage(error.at(event.offset()));
            return Ok(());
        };
        let is_async = b"benSTpF".contains(&phase);
        let thread = self.thread(event, is_async);
        self.file.threads[thread as usize].is_used |= !b"Cstf".contains(&phase);
        let mut entry =
            Entry { start, thread, call: NONE, text: event.offset() as u64, ..Entry::zeroed() };
        (entry.kind, entry.end) = match phase {
            b'X' if event.duration() == Json::default() => (kind::STATE, index::NEVER),
            b'X' => {
                let duration = time(event.duration()).filter(|&it| it >= 0).unwrap_or_else(|| {
                    self.warn(
                        "negative_durations",
                        "durations that are negative or impossible, taken as 0",
                        event,
                    );
                    0
                });
                let is_cover = pytorch::is_cover(event.category().as_bytes());
                (if is_cover { kind::COVER } else { kind::STATE }, start + duration)
            }
            b'B' => (kind::BEGIN, 0),
            b'E' => (kind::END, 0),
            b'b' | b'S' => (kind::BEGIN, hash(event.id().text()) as i64),
            b'e' | b'F' => (kind::END, hash(event.id().text()) as i64),
            b'C' => return self.counters(event, entry),
            b's' | b't' | b'f' => return self.flow(event, entry),
            _ => (kind::INSTANT, 0),
        };
        if entry.kind != kind::END {
            let shape = if entry.kind == kind::INSTANT { Shape::Instant } else { Shape::State };
            entry.label = self.label(shape, event.category(), event.name());
        }
        if event.bind_id() != Json::default() {
            self.bound_flow(event, entry)?;
        }
        let arguments = event.arguments().as_bytes();
        if arguments.len() > 2 && arguments[0] == b'{' {
            entry.length = arguments.len() as u32;
            entry.text += event.arguments_start() as u64;
            if event.is_mended() {
                entry.text = MENDED + self.mended.len() as u64;
                self.mended.push(arguments)?;
            }
        }
        self.previous = entry;
        self.entries.push(bytemuck::bytes_of(&entry))
    }

    /// Of two names for one thing the first counts, since PyTorch's second is the less exact.
    fn metadata(&mut self, event: &Event<'_>) {
        let text = |key| {
            event
                .arguments()
                .get(key)
                .string()
                .map(|it| it.trim().to_owned())
                .filter(|it| !it.is_empty())
        };
        let (field, value) = match &*event.name().text() {
            "thread_name" => {
                let thread = self.thread(event, false) as usize;
                (&mut self.file.threads[thread].name, text("name"))
            }
            name @ ("process_name" | "process_labels") => {
                let process = self.process(event.process()) as usize;
                let process = &mut self.file.processes[process];
                if name == "process_name" {
                    (&mut process.name, text("name"))
                } else {
                    (&mut process.labels, text("labels"))
                }
            }
            _ => return,
        };
        *field = field.take().or(value);
    }

    /// Each argument is a counter.
    fn counters(&mut self, event: &Event<'_>, entry: Entry) -> Result<()> {
        let mut outcome = Ok(());
        event.arguments().for_each_member(|key, value| {
            let Some(value) = value.number().filter(|_| outcome.is_ok()) else { return };
            let names = [event.name().text(), event.id().text(), key.lossy()];
            let parts = names.iter().map(|it| &**it).filter(|it| !it.is_empty() && *it != "value");
            let name = parts.collect::<Vec<_>>().join(" ");
            let new = || push(&mut self.file.counters, name.clone());
            let label = self.counters.of(0, [name.as_bytes(), &[]], new);
            let entry = Entry { kind: kind::COUNTER, label, end: value.to_bits() as i64, ..entry };
            outcome = self.entries.push(bytemuck::bytes_of(&entry));
        });
        outcome
    }

    fn flow(&mut self, event: &Event<'_>, at: Entry) -> Result<()> {
        let label = self.label(Shape::Instant, event.category(), event.name());
        let (arrival, goes_on) = match event.phase() {
            b's' => (NONE, true),
            b'f' if !event.binds_to_enclosing() => (kind::LINK_AHEAD, false),
            phase => (kind::LINK_END, phase == b't'),
        };
        let id = event.id().as_bytes();
        // An `id2` that is local holds for one process.
        let scope = id
            .starts_with(b"{")
            .then(|| event.id().get("local"))
            .filter(|it| *it != Json::default());
        let key = hash((label, id, scope.map(|_| event.process())));
        // PyTorch writes a step right after its state. In whole microseconds, others may start with that.
        let owner = self.previous;
        let is_of_owner = owner.is_state()
            && (owner.thread, owner.start) == (at.thread, at.start)
            && owner.end > owner.start;
        self.push_step(
            key,
            label,
            Entry { text: if is_of_owner { 0 } else { at.text }, ..at },
            arrival,
            goes_on,
        )
    }

    /// The other way to write a flow, in the slices themselves.
    #[cold]
    fn bound_flow(&mut self, event: &Event<'_>, at: Entry) -> Result<()> {
        let has = |key| event.json().get(key).as_bytes() == b"true";
        let label = self.label(Shape::Instant, Json::default(), Json::new(b"flow"));
        let arrival = if has("flow_in") { kind::LINK_END } else { NONE };
        let text =
            if at.end > at.start { 0 } else { at.text + event.json().as_bytes().len() as u64 };
        self.push_step(hash(event.bind_id()), label, Entry { text, ..at }, arrival, has("flow_out"))
    }

    fn push_step(
        &mut self,
        key: u64,
        label: u32,
        at: Entry,
        arrival: u32,
        goes_on: bool,
    ) -> Result<()> {
        let Entry { start: time, text: offset, thread, .. } = at;
        let step = FlowStep { key, time, offset, label, thread, arrival, goes_on: goes_on.into() };
        self.flows.push(bytemuck::bytes_of(&step))
    }

    #[inline]
    fn label(&mut self, shape: Shape, group: Json<'_>, name: Json<'_>) -> u32 {
        self.labels.of(shape as u8, [group.as_bytes(), name.as_bytes()], || {
            push(
                &mut self.file.labels,
                Label { shape, group: group.text().into(), name: name.text().into() },
            )
        })
    }

    fn process(&mut self, id: Json<'_>) -> u32 {
        let new = || {
            push(&mut self.file.processes, Process { id: id.text().into(), ..Process::default() })
        };
        *self.processes.entry(id.text().into()).or_insert_with(new)
    }

    /// The asynchronous events of a process have a thread for each `cat`.
    #[inline]
    fn thread(&mut self, event: &Event<'_>, is_async: bool) -> u32 {
        let ids = [event.process().as_bytes(), event.thread().as_bytes()];
        if let Some((last, number)) = &self.last_thread
            && !is_async
            && last[0] == ids[0]
            && last[1] == ids[1]
        {
            return *number;
        }
        let id = if is_async { event.category().text() } else { event.thread().text() };
        let mut is_new = false;
        let next = self.file.threads.len() as u32;
        let number = self.threads.of(
            is_async.into(),
            [event.process().text().as_bytes(), id.as_bytes()],
            || {
                is_new = true;
                next
            },
        );
        if is_new {
            let (process, name) =
                (self.process(event.process()), is_async.then(|| format!("async {id}")));
            self.file.threads.push(Thread { process, id: id.into(), name, is_used: false });
        }
        if !is_async {
            let (last, last_number) = self.last_thread.get_or_insert_default();
            last.iter_mut().zip(ids).for_each(|(last, id)| id.clone_into(last));
            *last_number = number;
        }
        number
    }
}

/// Appends `value`, and returns its position.
fn push<T>(list: &mut Vec<T>, value: T) -> u32 {
    list.push(value);
    list.len() as u32 - 1
}

/// The same in every run, so that links keep their numbers.
fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}
