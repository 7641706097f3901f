//! The simulated MPI library: calls that take time and leave records in the ranks' logs.

use fastrand::Rng;
use trace_format::Result;

use crate::{Faults, Log, Workload, state};

/// A message on its way.
#[derive(Clone, Copy)]
pub struct Letter {
    pub from: usize,
    tag: i32,
    sent: f64,
    pub arrival: f64,
}

/// The members of a communicator, each with its handle for it. The world needs no handle.
pub type Group = Vec<(usize, Option<(i32, i32)>)>;

pub struct Run<'a> {
    pub workload: &'a Workload,
    pub logs: Vec<Log>,
    pub inboxes: Vec<Vec<Letter>>,
    pub random: Rng,
    /// The number of the current step, from 1.
    pub step: u32,
    /// The faults that have yet to happen.
    faults: Faults,
    /// The receiver and the tag of the channel that loses records, once it is chosen.
    lossy: Option<(usize, i32)>,
    communicators: i32,
}

impl<'a> Run<'a> {
    pub fn new(workload: &'a Workload, logs: Vec<Log>) -> Self {
        Self {
            workload,
            inboxes: vec![Vec::new(); logs.len()],
            logs,
            random: Rng::with_seed(workload.seed),
            step: 0,
            faults: workload.faults,
            lossy: None,
            communicators: 0,
        }
    }

    pub fn compute(&mut self, rank: usize) -> Result<()> {
        let Workload { work, slow_rank, .. } = *self.workload;
        let extra = slow_rank.filter(|slow| slow.0 as usize == rank).map_or(0.0, |slow| slow.1);
        let log = &mut self.logs[rank];
        log.enter(state::COMPUTE)?;
        log.now += work + work / 5.0 * self.random.f64() + extra;
        log.leave(state::COMPUTE).map(drop)
    }

    pub fn send(&mut self, from: usize, to: usize, tag: i32) -> Result<()> {
        if from == 1 && 3 * self.step > self.workload.steps {
            self.lossy.get_or_insert((to, tag));
        }
        let is_lost = self.lossy.is_some() && std::mem::take(&mut self.faults.loses_send);
        let log = &mut self.logs[from];
        log.enter(state::ISEND)?;
        let sent = if is_lost { log.now } else { log.send(to, tag)? };
        log.leave(state::ISEND)?;
        let arrival = sent + self.latency(from, to);
        self.inboxes[to].push(Letter { from, tag, sent, arrival });
        Ok(())
    }

    /// Receives one message in a call of its own.
    pub fn receive(&mut self, rank: usize, letter: Letter) -> Result<()> {
        self.wait(rank, state::RECV, &[letter])
    }

    /// Receives all that has been sent to the rank, in one call.
    pub fn wait_all(&mut self, rank: usize) -> Result<()> {
        let mut letters = std::mem::take(&mut self.inboxes[rank]);
        letters.sort_by_key(|letter| letter.tag);
        if letters.is_empty() { Ok(()) } else { self.wait(rank, state::WAITALL, &letters) }
    }

    /// A call that no member leaves before the last has entered.
    pub fn collective(&mut self, state: i32, group: &Group) -> Result<()> {
        let mut last = (0, 0.0);
        for &(rank, comm) in group {
            self.logs[rank].use_comm(comm);
            let entry = self.logs[rank].enter(state)?;
            last = if entry > last.1 { (rank, entry) } else { last };
        }
        for &(rank, _) in group {
            self.logs[rank].now = last.1 + self.latency(last.0, rank);
            self.logs[rank].leave(state)?;
            self.logs[rank].use_comm(None);
        }
        Ok(())
    }

    pub fn split(&mut self, ranks: impl Iterator<Item = usize>) -> Result<Group> {
        self.communicators += 1;
        let join = |(rank, position): (usize, i32)| {
            Ok((rank, Some(self.logs[rank].create_comm(self.communicators, position)?)))
        };
        ranks.zip(0..).map(join).collect()
    }

    pub fn free(&mut self, group: Group) -> Result<()> {
        group.into_iter().try_for_each(|(rank, comm)| {
            self.logs[rank].use_comm(comm);
            self.logs[rank].free_comm()
        })
    }

    /// As in MPE, the receives are logged once the wait is over.
    fn wait(&mut self, rank: usize, state: i32, letters: &[Letter]) -> Result<()> {
        let (log, steps) = (&mut self.logs[rank], self.workload.steps);
        log.enter(state)?;
        log.now = letters.iter().map(|letter| letter.arrival).fold(log.now, f64::max);
        for &Letter { from, tag, sent, arrival } in letters {
            let is_lossy = from == 1 && self.lossy == Some((rank, tag));
            if is_lossy && 3 * self.step > 2 * steps && self.faults.loses_receive {
                self.faults.loses_receive = false;
            } else if let Some(seconds) = self.faults.glitch.filter(|_| 2 * self.step > steps)
                && log.receive_early(from, tag, sent - seconds)?
            {
                self.faults.glitch = None;
            } else {
                log.receive(from, tag, arrival)?;
            }
        }
        log.leave(state).map(drop)
    }

    /// Between hosts, 2 µs and an exponential of mean 3 µs. Within one, 0.3 µs and a mean of 0.1.
    fn latency(&mut self, from: usize, to: usize) -> f64 {
        let shares_host = |ranks: u32| from / ranks as usize == to / ranks as usize;
        let is_local = self.workload.hosts.is_some_and(|hosts| shares_host(hosts.ranks));
        let (least, mean) = if is_local { (0.3e-6, 0.1e-6) } else { (2e-6, 3e-6) };
        least - mean * (1.0 - self.random.f64()).ln()
    }
}
