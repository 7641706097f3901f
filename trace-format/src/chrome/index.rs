//! A file's events as entries of fixed size, sorted by process and time. Their arguments stay in
//! the file.

use std::cmp::Ordering;

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;

use super::Json;
use crate::trace::{Buffer, Scratch};
use crate::{OpenOptions, Result};

/// One event, or a `B` with its `E`. Its numbers are the file's own.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Entry {
    /// In nanoseconds.
    pub start: i64,
    /// What [`kind`] says.
    pub end: i64,
    /// Where its arguments start in [`Texts`]. Without any, it is the event's offset in the file.
    pub text: u64,
    pub length: u32,
    /// Its name, or its counter.
    pub label: u32,
    pub thread: u32,
    /// Entries are sorted by this first. Those with [`NONE`] are of no more use.
    pub process: u32,
    /// Its position among the file's calls that communicate, or [`NONE`].
    pub call: u32,
    pub kind: u32,
}

pub const NONE: u32 = u32::MAX;

/// The end of a state that has none.
pub const NEVER: i64 = i64::MAX;

/// The kinds of [`Entry`], each with what its `end` holds.
pub mod kind {
    /// A state that lies around any other with the same times. Its end.
    pub const COVER: u32 = 0;
    /// Its end.
    pub const STATE: u32 = 1;
    /// Nothing.
    pub const INSTANT: u32 = 2;
    /// The bits of its value.
    pub const COUNTER: u32 = 3;
    /// The number of the link, at which end this is.
    pub const LINK_START: u32 = 4;
    pub const LINK_END: u32 = 5;
    /// The same for an end that belongs to the thread's next state. Sorting leaves none.
    pub const LINK_AHEAD: u32 = 6;
    /// A hash of what ties a start to its end besides the thread. Sorting leaves none.
    pub const BEGIN: u32 = 7;
    pub const END: u32 = 8;
}

impl Entry {
    #[inline]
    pub fn is_state(&self) -> bool {
        self.kind <= kind::STATE
    }

    /// At one time the states that have a length come first, the longest first, and then the rest in
    /// file order.
    #[inline]
    fn order(&self, other: &Self) -> Ordering {
        let tie = |it: &Self| match it.is_state() && it.end > it.start {
            true => (!it.end, it.kind, it.text),
            false => (i64::MAX, NONE, it.text),
        };
        (self.process, self.start)
            .cmp(&(other.process, other.start))
            .then_with(|| tie(self).cmp(&tie(other)))
    }
}

/// Where arguments lie: in the file, among those that were mended, or among those that were joined
/// from a start and its end.
#[derive(Clone, Copy, Debug)]
pub struct Texts<'a>(pub [&'a [u8]; 3]);

/// What is added to a position in the second or the third of [`Texts`].
pub const MENDED: u64 = 1 << 62;
const JOINED: u64 = 2 << 62;

impl<'a> Texts<'a> {
    #[inline]
    pub fn of(&self, entry: &Entry) -> Json<'a> {
        let (text, start) = (self.0[(entry.text / MENDED) as usize], entry.text % MENDED);
        Json::new(&text[start as usize..][..entry.length as usize])
    }
}

/// What sorting leaves besides the entries.
pub struct Sorted {
    pub joined: Buffer,
    pub ends_without_start: u64,
}

/// Sorts the entries, pairs starts with ends, and moves the ends of links to their states.
pub fn sort(entries: &mut [Entry], texts: Texts<'_>, options: &OpenOptions) -> Result<Sorted> {
    entries.sort_unstable_by(Entry::order);
    let (mut joined, mut ends_without_start) = (Scratch::one_of_many(options), 0);
    if entries.iter().all(|entry| entry.kind < kind::LINK_AHEAD) {
        return Ok(Sorted { joined: joined.finish()?, ends_without_start });
    }
    let mut open = HashMap::<(u32, i64), Vec<usize>>::default();
    // For each thread, when its latest state started, and the links that wait for its next.
    let mut threads = HashMap::<u32, (Option<i64>, Vec<usize>)>::default();
    for at in 0..entries.len() {
        let entry = entries[at];
        let (latest, waiting) = threads.entry(entry.thread).or_default();
        if entry.is_state() || entry.kind == kind::BEGIN {
            *latest = Some(entry.start);
            waiting.drain(..).for_each(|link| entries[link].start = entry.start);
        }
        match entry.kind {
            kind::LINK_AHEAD => {
                entries[at].kind = kind::LINK_END;
                waiting.extend((*latest != Some(entry.start)).then_some(at));
            }
            kind::BEGIN => {
                open.entry((entry.thread, entry.end)).or_default().push(at);
                (entries[at].kind, entries[at].end) = (kind::STATE, NEVER);
            }
            kind::END => {
                entries[at].process = NONE;
                let key = (entry.thread, entry.end);
                match open.get_mut(&key).and_then(Vec::pop) {
                    Some(start) => close(&mut entries[start], &entry, texts, &mut joined)?,
                    None => ends_without_start += 1,
                }
                if open.get(&key).is_some_and(Vec::is_empty) {
                    open.remove(&key);
                }
            }
            _ => {}
        }
    }
    entries.sort_unstable_by(Entry::order);
    Ok(Sorted { joined: joined.finish()?, ends_without_start })
}

/// Gives a state its end, and the arguments of that. Of two with one name, the end's counts.
fn close(state: &mut Entry, end: &Entry, texts: Texts<'_>, joined: &mut Scratch) -> Result<()> {
    state.end = end.start;
    if end.length == 0 {
        return Ok(());
    }
    let mut members = Vec::new();
    for arguments in [texts.of(state), texts.of(end)] {
        arguments.for_each_member(|name, value| members.push((name.0, value.as_bytes())));
    }
    let last: HashMap<_, _> =
        members.iter().enumerate().map(|(at, member)| (member.0, at)).collect();
    let kept = members.iter().enumerate().filter(|(at, member)| last[member.0] == *at);
    let object = object_of(kept.map(|(_, member)| *member));
    (state.text, state.length) = (JOINED + joined.len() as u64, object.len() as u32);
    joined.push(&object)
}

/// The JSON object of names and values as they were stored, or nothing if there are none.
pub fn object_of<'a>(members: impl IntoIterator<Item = (&'a [u8], &'a [u8])>) -> Vec<u8> {
    let mut object = Vec::new();
    for (name, value) in members {
        let opening: &[u8] = if object.is_empty() { b"{\"" } else { b",\"" };
        [opening, name, b"\":", value].iter().for_each(|part| object.extend_from_slice(part));
    }
    object.extend((!object.is_empty()).then_some(b'}'));
    object
}

/// One event of a flow, before the flows are paired.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct FlowStep {
    /// A hash of what the events of one flow share.
    pub key: u64,
    pub time: i64,
    /// Its offset in the file, or 0 if it must come before the states of no length at its time.
    pub offset: u64,
    pub label: u32,
    pub thread: u32,
    /// The kind of entry with which a link ends here, or [`NONE`] if the flow starts here.
    pub arrival: u32,
    /// Whether a link may start here, as 0 or 1.
    pub goes_on: u32,
}

/// Adds a link for each two steps of a flow that follow each other, and returns how many those are.
/// A step that is alone draws nothing. PyTorch writes one for each call of CUDA's runtime.
pub fn add_links(steps: &mut [FlowStep], entries: &mut Scratch) -> Result<u64> {
    steps.sort_unstable_by_key(|step| (step.key, step.time, step.arrival != NONE, step.offset));
    let mut count = 0;
    for flow in steps.chunk_by_mut(|a, b| a.key == b.key) {
        // A device's clock can put a kernel before its launch.
        if matches!(flow, [end, start] if end.goes_on == 0 && start.arrival == NONE) {
            flow.reverse();
        }
        for pair in flow.windows(2).filter(|pair| pair[0].goes_on == 1 && pair[1].arrival != NONE) {
            for (step, kind) in [(pair[0], kind::LINK_START), (pair[1], pair[1].arrival)] {
                let FlowStep { time: start, offset: text, thread, .. } = step;
                let (end, label) = (count as i64, pair[0].label);
                let entry =
                    Entry { start, end, text, label, thread, kind, call: NONE, ..Entry::zeroed() };
                entries.push(bytemuck::bytes_of(&entry))?;
            }
            count += 1;
        }
    }
    Ok(count)
}
