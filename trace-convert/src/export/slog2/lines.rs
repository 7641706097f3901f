//! A line for each thread on each communicator, and the views that group them.

use std::collections::BTreeMap;

use foldhash::HashMap;
use trace_format::slog2::LineMap;
use trace_format::{Place, Rank, Trace};

pub struct Lines {
    world_size: u32,
    threads: u32,
    /// By world rank, the place asked for last and its line, which spares most look-ups.
    recent: Vec<Option<(Place, i32)>>,
    numbers: HashMap<Place, i32>,
    places: BTreeMap<i32, Place>,
    /// No number above this is free.
    spare: i32,
}

impl Lines {
    pub fn new(trace: &Trace) -> Self {
        Self {
            world_size: trace.world_size(),
            threads: trace.ranks().iter().map(Rank::thread_count).max().unwrap_or(1),
            recent: vec![None; trace.world_size() as usize],
            numbers: HashMap::default(),
            places: BTreeMap::new(),
            spare: i32::MAX,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    #[inline(always)]
    pub fn number(&mut self, place: Place) -> i32 {
        match self.recent[place.rank as usize] {
            Some((recent, line)) if recent == place => line,
            _ => self.look_up(place),
        }
    }

    /// A line that is shown as a rank after the last, and that takes no number from any other.
    pub fn add_beyond_ranks(&mut self) -> i32 {
        let (mut place, line) = (Place::default(), self.spare);
        (place.rank, place.comm_rank) = (self.world_size, self.world_size);
        self.places.insert(line, place);
        self.spare -= 1;
        line
    }

    fn look_up(&mut self, place: Place) -> i32 {
        let line = self.numbers.get(&place).copied().unwrap_or_else(|| self.add(place));
        self.recent[place.rank as usize] = Some((place, line));
        line
    }

    /// Gives `place` the number that MPE would, or a spare one if that is too large or is taken.
    #[cold]
    fn add(&mut self, place: Place) -> i32 {
        let process = place.comm.index() as u128 * u128::from(self.world_size);
        let usual = (process + u128::from(place.comm_rank)) * u128::from(self.threads);
        let mut line = i32::try_from(usual + u128::from(place.thread)).unwrap_or(self.spare);
        while self.places.contains_key(&line) {
            line = self.spare;
            self.spare -= 1;
        }
        self.numbers.insert(place, line);
        self.places.insert(line, place);
        line
    }

    /// The view by process and that by communicator, each with threads if there are any.
    pub fn maps(&self) -> [LineMap<'static>; 2] {
        let (titles, extra) = match self.threads {
            ..=1 => (["Process View", "Communicator View"], 0),
            _ => (["Process-Thread View", "Communicator-Thread View"], 1),
        };
        let mut by_process = LineMap::new(titles[0], &["world_rank", "thread"][..1 + extra]);
        let mut by_comm = LineMap::new(titles[1], &["commID", "comm_rank", "thread"][..2 + extra]);
        for (&line, place) in &self.places {
            let (comm, thread) = (place.comm.index() as i32, place.thread as i32);
            by_process.push(line, &[place.rank as i32, thread][..1 + extra]);
            by_comm.push(line, &[comm, place.comm_rank as i32, thread][..2 + extra]);
        }
        [by_process, by_comm]
    }
}
