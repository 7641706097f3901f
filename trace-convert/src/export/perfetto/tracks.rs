//! Giving each slice a track on which it nests.
//!
//! Each thread has a main track. A state that overlaps another without nesting goes to a lane
//! beside it, and states nested deeper than Perfetto allows go to further tracks.

use std::io;

use foldhash::HashMap;
use trace_format::timeline::State;
use trace_format::{Helper, Place, Trace};

use super::pace::Nanos;

/// Perfetto nests 512 slices. The rest is room for waits, instants and the ends of messages.
const DEPTH_OF_TRACK: u32 = 400;
/// The room that the tracks of one thread have in the order of their rank's.
const ORDERS_OF_THREAD: u32 = 1000;

/// Tracks are numbered from 0, in order of first use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TrackId(pub u32);

pub struct Track {
    pub id: TrackId,
    pub parent: Parent,
    /// Its id where the format knows it as a thread.
    pub tid: u32,
    pub name: String,
    /// Its place among the tracks of its parent.
    pub order: u32,
    /// The unit of its values if it is a counter, which is empty for a plain count.
    pub unit: Option<String>,
}

/// What a track is shown under.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parent {
    /// The process of this world rank.
    Rank(u32),
    /// The track at the top, which is about the whole run.
    Top(TrackId),
    /// Nothing: this is the track at the top. Perfetto shows its slices even while it is folded.
    None,
}

/// The process id of a rank. Perfetto keeps 0 for the kernel.
pub fn pid(rank: u32) -> u32 {
    rank + 1
}

/// The name of a process or a thread. Perfetto appends the id, which would read as a part of the
/// name without a word before it: `rank 1 (node01), pid 2`.
pub fn before_id(name: &dyn std::fmt::Display, id: &str) -> String {
    format!("{name}, {id}")
}

/// One of the tracks of a thread.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Row {
    /// The nested states from this multiple of [`DEPTH_OF_TRACK`].
    Band(u32),
    Lane(u32),
    /// The stacks that were sampled of it, or of a helper of its rank.
    Samples(Option<Helper>),
    Pauses,
}

/// Writes the description of a new track.
pub trait Declare: FnOnce(&Track) -> io::Result<()> {}

impl<F: FnOnce(&Track) -> io::Result<()>> Declare for F {}

pub struct Tracks<'a> {
    trace: &'a Trace,
    count: u32,
    ids: HashMap<(u32, u32, Row), TrackId>,
    /// For each world rank, the main track of thread 0.
    usual: Vec<Option<TrackId>>,
    /// For each rank and thread, when the last slice of each lane ends.
    lane_ends: HashMap<(u32, u32), Vec<Nanos>>,
    /// For ranks that are no process but lie under the top track: that, their order and their label.
    listed: HashMap<u32, (TrackId, u32, String)>,
}

impl<'a> Tracks<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        Self {
            trace,
            count: 0,
            ids: HashMap::default(),
            usual: vec![None; trace.world_size() as usize],
            lane_ends: HashMap::default(),
            listed: HashMap::default(),
        }
    }

    /// A track that belongs to no thread. It comes after the tracks that its parent has so far.
    pub fn add(
        &mut self,
        parent: Parent,
        name: String,
        unit: Option<String>,
        declare: impl Declare,
    ) -> io::Result<TrackId> {
        let (id, tid) = self.next_ids();
        let order = if let Parent::Rank(_) = parent { i32::MAX as u32 } else { self.next_order() };
        declare(&Track { id, parent, tid, name, order, unit }).map(|()| id)
    }

    /// Puts the tracks of a rank next under the top track, where they take less height than a
    /// process does, and keep their order in every version of Perfetto.
    pub fn list(
        &mut self,
        top: TrackId,
        rank: u32,
        label: String,
        declare: impl Declare,
    ) -> io::Result<TrackId> {
        self.listed.insert(rank, (top, self.next_order(), label));
        self.find(rank, 0, Row::Band(0), declare)
    }

    /// The main track of a thread.
    #[inline(always)]
    pub fn of_thread(&mut self, place: Place, declare: impl Declare) -> io::Result<TrackId> {
        match self.usual[place.rank as usize] {
            Some(id) if place.thread == 0 => Ok(id),
            _ => self.find(place.rank, place.thread, Row::Band(0), declare),
        }
    }

    /// The track of a state.
    #[inline(always)]
    pub fn of_state(
        &mut self,
        state: &State<'_>,
        times: [Nanos; 2],
        declare: impl Declare,
    ) -> io::Result<TrackId> {
        let place = state.place;
        match state.depth / DEPTH_OF_TRACK {
            _ if state.overlaps => self.free_lane(place, times, declare),
            0 => self.of_thread(place, declare),
            band => self.find(place.rank, place.thread, Row::Band(band), declare),
        }
    }

    /// Whether a state is on the track where the state around it will probably be.
    #[inline]
    pub fn is_with_parent(state: &State<'_>) -> bool {
        !state.overlaps && !state.depth.is_multiple_of(DEPTH_OF_TRACK)
    }

    /// Takes a lane of a thread whose slices have all ended by `start`.
    pub fn free_lane(
        &mut self,
        place: Place,
        [start, end]: [Nanos; 2],
        declare: impl Declare,
    ) -> io::Result<TrackId> {
        let ends = self.lane_ends.entry((place.rank, place.thread)).or_default();
        let lane = ends.iter().position(|&last| last <= start).unwrap_or(ends.len());
        ends.resize(ends.len().max(lane + 1), 0);
        ends[lane] = end;
        self.find(place.rank, place.thread, Row::Lane(lane as u32), declare)
    }

    #[inline(never)]
    pub fn find(
        &mut self,
        rank: u32,
        thread: u32,
        row: Row,
        declare: impl Declare,
    ) -> io::Result<TrackId> {
        if let Some(&id) = self.ids.get(&(rank, thread, row)) {
            return Ok(id);
        }
        let (id, tid) = self.next_ids();
        self.ids.insert((rank, thread, row), id);
        let (suffix, order) = match row {
            Row::Band(0) => (String::new(), 0),
            Row::Band(band) => (format!(" (depth {}+)", band * DEPTH_OF_TRACK), band),
            Row::Lane(lane) => (format!(" (overlapping {})", lane + 1), (200 + lane).min(699)),
            Row::Samples(helper) => {
                (" (samples)".to_owned(), (700 + u32::from(helper.map_or(0, Helper::get))).min(998))
            }
            Row::Pauses => (" (log paused)".to_owned(), 999),
        };
        let position = self.trace.position(rank);
        let name = match position.and_then(|at| self.trace.ranks()[at].thread_name(thread)) {
            _ if let Row::Samples(Some(helper)) = row => format!("helper {helper}{suffix}"),
            Some(name) => format!("thread {thread} ({name}){suffix}"),
            None => format!("thread {thread}{suffix}"),
        };
        let order = thread * ORDERS_OF_THREAD + order;
        let mut track = Track { id, parent: Parent::Rank(rank), tid, name, order, unit: None };
        let is_main = (thread, row) == (0, Row::Band(0));
        if is_main {
            self.usual[rank as usize] = Some(id);
        }
        if let Some((top, first, label)) = self.listed.get(&rank) {
            (track.parent, track.order) = (Parent::Top(*top), first + order);
            track.name = match thread {
                0 => format!("{label}{suffix}"),
                _ => format!("rank {rank}, {}", track.name),
            };
        } else if is_main {
            // A thread whose id is its process's counts as the main one.
            track.tid = pid(rank);
        }
        declare(&track).map(|()| id)
    }

    /// The id of a new track, and a thread id that no other track and no process has.
    fn next_ids(&mut self) -> (TrackId, u32) {
        self.count += 1;
        (TrackId(self.count - 1), pid(self.trace.world_size()) + self.count - 1)
    }

    /// A place under the top track, with room after it for the threads of a rank.
    fn next_order(&self) -> u32 {
        self.count.min(1000) * 1000 * ORDERS_OF_THREAD
    }
}
