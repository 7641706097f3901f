//! Giving each slice a track on which it nests.
//!
//! Each thread has a main track. A state that overlaps another without nesting goes to a lane
//! beside it, and states nested deeper than Perfetto allows go to further tracks.

use std::io;

use foldhash::HashMap;
use trace_format::timeline::State;
use trace_format::{Place, Trace};

use super::Nanos;

/// Perfetto nests 512 slices. The rest is room for instants and the ends of messages.
const DEPTH_OF_TRACK: u32 = 400;

/// Tracks are numbered from 0, in order of first use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TrackId(pub u32);

/// A track, which Perfetto knows as a thread.
pub struct Track {
    pub id: TrackId,
    pub pid: u32,
    pub tid: u32,
    pub name: String,
    /// Its place among the tracks of its process.
    pub order: u32,
}

/// The process id of a rank. Perfetto keeps 0 for the kernel.
pub fn pid(rank: u32) -> u32 {
    rank + 1
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Row {
    /// The nested states from this multiple of [`DEPTH_OF_TRACK`].
    Band(u32),
    Lane(u32),
}

pub struct Tracks<'a> {
    trace: &'a Trace,
    ids: HashMap<(u32, u32, Row), TrackId>,
    /// For each world rank, the main track of thread 0.
    usual: Vec<Option<TrackId>>,
    /// For each rank and thread, when the last slice of each lane ends.
    lane_ends: HashMap<(u32, u32), Vec<Nanos>>,
}

impl<'a> Tracks<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        Self {
            trace,
            ids: HashMap::default(),
            usual: vec![None; trace.world_size() as usize],
            lane_ends: HashMap::default(),
        }
    }

    /// The main track of a thread. `declare` is called if it is new.
    #[inline(always)]
    pub fn of_thread(
        &mut self,
        place: Place,
        declare: impl FnOnce(&Track) -> io::Result<()>,
    ) -> io::Result<TrackId> {
        match self.usual[place.rank as usize] {
            Some(id) if place.thread == 0 => Ok(id),
            _ => self.find(place, Row::Band(0), declare),
        }
    }

    /// The track of a state. A thread's states must come in the order in which they end.
    #[inline(always)]
    pub fn of_state(
        &mut self,
        state: &State<'_>,
        [start, end]: [Nanos; 2],
        declare: impl FnOnce(&Track) -> io::Result<()>,
    ) -> io::Result<TrackId> {
        let place = state.place;
        if state.overlaps {
            let lane = self.free_lane(place, start, end);
            return self.find(place, Row::Lane(lane), declare);
        }
        match state.depth / DEPTH_OF_TRACK {
            0 => self.of_thread(place, declare),
            band => self.find(place, Row::Band(band), declare),
        }
    }

    /// Whether a state is on the track where the state around it will probably be.
    #[inline]
    pub fn is_with_parent(state: &State<'_>) -> bool {
        !state.overlaps && !state.depth.is_multiple_of(DEPTH_OF_TRACK)
    }

    fn free_lane(&mut self, place: Place, start: Nanos, end: Nanos) -> u32 {
        let ends = self.lane_ends.entry((place.rank, place.thread)).or_default();
        let lane = ends.iter().position(|&last| last <= start).unwrap_or(ends.len());
        ends.resize(ends.len().max(lane + 1), 0);
        ends[lane] = end;
        lane as u32
    }

    #[inline(never)]
    fn find(
        &mut self,
        place: Place,
        row: Row,
        declare: impl FnOnce(&Track) -> io::Result<()>,
    ) -> io::Result<TrackId> {
        let Place { rank, thread, .. } = place;
        if let Some(&id) = self.ids.get(&(rank, thread, row)) {
            return Ok(id);
        }
        let id = TrackId(self.ids.len() as u32);
        self.ids.insert((rank, thread, row), id);
        let (name, order) = match row {
            Row::Band(0) => (format!("thread {thread}"), 0),
            Row::Band(band) => {
                (format!("thread {thread} (depth {}+)", band * DEPTH_OF_TRACK), band)
            }
            Row::Lane(lane) => {
                (format!("thread {thread} (overlapping {})", lane + 1), (200 + lane).min(999))
            }
        };
        // A thread whose id is its process's counts as the main one. All other ids are unique.
        let tid = if (thread, row) == (0, Row::Band(0)) {
            self.usual[rank as usize] = Some(id);
            pid(rank)
        } else {
            pid(self.trace.world_size()) + id.0
        };
        declare(&Track { id, pid: pid(rank), tid, name, order: thread * 1000 + order })?;
        Ok(id)
    }
}
