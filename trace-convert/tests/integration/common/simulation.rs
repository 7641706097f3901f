//! A simulated MPI job on one clock, which logs as the recorder does. All ranks take each step
//! together, so a step works out when each of them leaves it.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use trace_format::log::{CallSite, Communicator, Description, Logger, Options, Poll, Run, State};
use trace_format::{Fact, Frame, Relation, Site, Time};

const LATENCY: f64 = 5e-6;

/// The bytes of a log's preamble, and of each of its blocks.
const PREAMBLE: usize = 1024;
const BLOCK: usize = 65_536;

/// A way for the ranks to depend on each other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exchange {
    Barrier,
    Allreduce,
    Scan,
    /// With some work between its start and its wait.
    Iallreduce,
    /// A reduction to this root, and a broadcast from it.
    ReduceAndBcast(u32),
    /// Requests with the ranks this far to either side, completed by `MPI_Waitall`.
    Halo(u32),
    /// A ring of `MPI_Sendrecv`.
    Shift,
    /// Each even rank sends to the next with `MPI_Ssend`, and that one answers it.
    Pairs,
    /// Rank 0 probes for and receives a message from each rank, and then answers all.
    Star,
    /// An `MPI_Allreduce` among the even ranks, and one among the odd ones.
    Halves,
    /// A ring in which each rank tests for its message, and sleeps between the tests.
    PolledShift,
}

struct Rank {
    log: Logger,
    path: PathBuf,
    /// The bytes of its file that are to be lost.
    lost: Option<Range<usize>>,
    now: f64,
    /// The even or the odd ranks.
    half: Option<Communicator>,
    described: HashMap<(&'static str, u32), (State, CallSite)>,
}

pub struct Job {
    ranks: Vec<Rank>,
}

impl Job {
    pub fn new(folder: &Path, size: u32) -> Self {
        Self::on_hosts(folder, size, |_| String::new())
    }

    /// `host` names the host of each rank.
    pub fn on_hosts(folder: &Path, size: u32, host: impl Fn(u32) -> String) -> Self {
        std::fs::create_dir_all(folder).unwrap();
        let mut options = Options::new();
        options.simulated().clock_id(1).knows(Fact::Requests).knows(Fact::EveryMessage);
        let run = Run::start(size);
        let path = |rank| folder.join(format!("rank{rank}.clog2"));
        let rank = |rank| Rank {
            log: options.host(host(rank)).create(path(rank), run, rank).unwrap(),
            path: path(rank),
            lost: None,
            now: 0.0,
            half: None,
            described: HashMap::new(),
        };
        Self { ranks: (0..size).map(rank).collect() }
    }

    /// Each rank works for as many seconds as `seconds` gives for it.
    pub fn work(&mut self, mut seconds: impl FnMut(u32) -> f64) {
        self.ranks.iter_mut().zip(0..).for_each(|(rank, number)| rank.now += seconds(number));
    }

    /// Runs `body` inside a user state.
    pub fn phase(&mut self, name: &'static str, body: impl FnOnce(&mut Self)) {
        self.ranks.iter_mut().for_each(|rank| rank.enter(name, 0));
        body(self);
        self.ranks.iter_mut().for_each(|rank| rank.leave(name, 0, 0.0));
    }

    /// Runs `body` with all logs paused.
    pub fn paused(&mut self, body: impl FnOnce(&mut Self)) {
        let set = |job: &Self, switch: fn(&Logger)| {
            for rank in &job.ranks {
                rank.log.set_time(Time::from_seconds(rank.now));
                switch(&rank.log);
            }
        };
        set(self, Logger::pause);
        body(self);
        set(self, Logger::resume);
    }

    /// All of the exchange's calls are made from `line`.
    pub fn exchange(&mut self, exchange: Exchange, line: u32) {
        match exchange {
            Exchange::Barrier => {
                self.collective("MPI_Barrier", line, None, |_, entries| last(entries))
            }
            Exchange::Allreduce => {
                self.collective("MPI_Allreduce", line, None, |_, entries| last(entries))
            }
            Exchange::Scan => {
                self.collective("MPI_Scan", line, None, |rank, all| last(&all[..=rank as usize]))
            }
            Exchange::ReduceAndBcast(root) => {
                let needs = |rank, entries: &[f64]| if rank == root { last(entries) } else { 0.0 };
                self.collective("MPI_Reduce", line, Some(root), needs);
                self.collective("MPI_Bcast", line, Some(root), |_, entries| entries[root as usize]);
            }
            Exchange::Iallreduce => self.nonblocking_sum(line),
            Exchange::Halo(distance) => self.halo(distance, line),
            Exchange::Shift => self.shift(line),
            Exchange::Halves => self.sum_in_halves(line),
            Exchange::PolledShift => self.polled_shift(line),
            Exchange::Pairs => (1..self.size()).step_by(2).for_each(|odd| {
                self.message(odd - 1, odd, "MPI_Ssend", line);
                self.message(odd, odd - 1, "MPI_Send", line);
            }),
            Exchange::Star => {
                (1..self.size()).for_each(|rank| self.probed_message(rank, 0, line));
                (1..self.size()).for_each(|rank| self.message(0, rank, "MPI_Send", line));
            }
        }
    }

    /// One rank works, and the others do not.
    pub fn work_on(&mut self, rank: u32, seconds: f64) {
        self.ranks[rank as usize].now += seconds;
    }

    /// One rank makes a call that concerns no other.
    pub fn call(&mut self, name: &'static str, rank: u32, line: u32) {
        self.ranks[rank as usize].enter(name, line);
        self.ranks[rank as usize].leave(name, line, 0.0);
    }

    /// A blocking send, which waits for its receive if it is an `MPI_Ssend`.
    pub fn message(&mut self, from: u32, to: u32, call: &'static str, line: u32) {
        let posted = self.ranks[to as usize].now;
        let arrival =
            self.send(from, to, call, line, if call == "MPI_Ssend" { posted } else { 0.0 });
        self.receive(from, to, line, arrival);
    }

    /// Two messages, of which the second's send is held until the first's receive has started.
    pub fn held_pair(&mut self, from: u32, to: u32, line: u32) {
        let returns = self.ranks[to as usize].now;
        let first = self.send(from, to, "MPI_Send", line, 0.0);
        let second = self.send(from, to, "MPI_Send", line + 1, returns);
        self.receive(from, to, line, first);
        self.work_on(to, 20e-6);
        self.receive(from, to, line + 1, second);
    }

    /// A message whose send and receive are on different `lines`.
    pub fn token(&mut self, from: u32, to: u32, lines: [u32; 2]) {
        let arrival = self.send(from, to, "MPI_Send", lines[0], 0.0);
        self.receive(from, to, lines[1], arrival);
    }

    /// A message of `bytes` that arrives `seconds` after both ranks have come.
    pub fn transfer(&mut self, from: u32, to: u32, bytes: u64, seconds: f64) {
        let done = self.ranks[from as usize].now.max(self.ranks[to as usize].now) + seconds;
        let sender = &mut self.ranks[from as usize];
        sender.enter("MPI_Send", 40);
        sender.log.now().send(to, 3, bytes);
        sender.leave("MPI_Send", 40, done);
        let receiver = &mut self.ranks[to as usize];
        receiver.enter("MPI_Recv", 41);
        receiver.at(done).receive(from, 3, bytes);
        receiver.leave("MPI_Recv", 41, 0.0);
    }

    /// Each rank leaves `MPI_Init` at the time that `end` gives for it.
    pub fn init(&mut self, end: impl Fn(u32) -> f64) {
        for (rank, number) in self.ranks.iter_mut().zip(0..) {
            rank.enter("MPI_Init", 1);
            rank.leave("MPI_Init", 1, end(number));
        }
    }

    /// All ranks create a window.
    pub fn create_window(&mut self) {
        self.collective("MPI_Win_create", 2, None, |_, entries| last(entries));
    }

    /// `origin` reads from the window of `target`, which serves that only in its next call.
    pub fn get(&mut self, origin: u32, target: u32, bytes: u64) {
        let served = self.ranks[target as usize].now;
        let rank = &mut self.ranks[origin as usize];
        rank.enter("MPI_Get", 60);
        rank.log.now().partner(target, Relation::Get, bytes);
        rank.leave("MPI_Get", 60, 0.0);
        rank.enter("MPI_Win_flush", 61);
        rank.log.now().partner(target, Relation::Epoch, 0);
        rank.leave("MPI_Win_flush", 61, served + LATENCY);
    }

    /// A send that is logged and never leaves, so that later receives pair with the wrong sends.
    pub fn phantom_send(&mut self, from: u32, to: u32) {
        self.send(from, to, "MPI_Send", 50, 0.0);
    }

    /// A send and a collective call of one rank that MPI refuses.
    pub fn refused_calls(&mut self, rank: u32, to: u32) {
        let rank = &mut self.ranks[rank as usize];
        let [send, sum] = ["MPI_Send", "MPI_Allreduce"].map(|name| rank.describe(name, 60).0);
        rank.at(0.0);
        let mut call = rank.log.now().open(send);
        rank.log.now().send(to, 0, 8).refused(&mut call);
        drop(call);
        let mut call = rank.log.now().open(sum);
        rank.log.now().collective(sum, None, 8).refused(&mut call);
    }

    /// Runs `body` with one rank's log paused.
    pub fn paused_on(&mut self, rank: u32, body: impl FnOnce(&mut Self)) {
        self.ranks[rank as usize].at(0.0);
        self.ranks[rank as usize].log.pause();
        body(self);
        self.ranks[rank as usize].at(0.0);
        self.ranks[rank as usize].log.resume();
    }

    /// Runs `body`, and later zeroes the blocks of one rank's file that hold it, as a disk may.
    pub fn lost_on(&mut self, rank: u32, body: impl FnOnce(&mut Self)) {
        let fill_block = |job: &mut Self| {
            let rank = &mut job.ranks[rank as usize];
            let filler = rank.log.describe_instant(Description::new("filler"));
            (0..2 * BLOCK / 32).for_each(|_| _ = rank.at(0.0).instant(filler, &[]));
            let bytes = std::fs::read(&rank.path).unwrap();
            (bytes.iter().rposition(|&byte| byte != 0).unwrap() - PREAMBLE) / BLOCK
        };
        let first = fill_block(self);
        body(self);
        let lost = PREAMBLE + first * BLOCK..PREAMBLE + fill_block(self) * BLOCK;
        self.ranks[rank as usize].lost = Some(lost);
    }

    pub fn finish(mut self) {
        let end = last(&self.times());
        for rank in &mut self.ranks {
            rank.enter("MPI_Finalize", 999);
            rank.leave("MPI_Finalize", 999, end);
            rank.log.finish().unwrap();
            if let Some(lost) = rank.lost.take() {
                let mut bytes = std::fs::read(&rank.path).unwrap();
                bytes[lost].fill(0);
                std::fs::write(&rank.path, bytes).unwrap();
            }
        }
    }

    pub fn size(&self) -> u32 {
        self.ranks.len() as u32
    }

    fn times(&self) -> Vec<f64> {
        self.ranks.iter().map(|rank| rank.now).collect()
    }

    /// Returns when the message arrives.
    fn send(&mut self, from: u32, to: u32, call: &'static str, line: u32, held_until: f64) -> f64 {
        let sender = &mut self.ranks[from as usize];
        sender.enter(call, line);
        sender.log.now().send(to, 0, 8);
        sender.leave(call, line, held_until + LATENCY);
        sender.now + LATENCY
    }

    fn receive(&mut self, from: u32, to: u32, line: u32, arrival: f64) {
        let receiver = &mut self.ranks[to as usize];
        receiver.enter("MPI_Recv", line);
        receiver.at(arrival).receive(from, 0, 8);
        receiver.leave("MPI_Recv", line, 0.0);
    }

    fn probed_message(&mut self, from: u32, to: u32, line: u32) {
        let arrival = self.send(from, to, "MPI_Send", line, 0.0);
        let receiver = &mut self.ranks[to as usize];
        receiver.enter("MPI_Probe", line);
        receiver.at(arrival).found(from, 0, 8);
        receiver.leave("MPI_Probe", line, 0.0);
        self.receive(from, to, line, arrival);
    }

    /// `needs` gives the entry that a rank has to wait for.
    fn collective(
        &mut self,
        call: &'static str,
        line: u32,
        root: Option<u32>,
        needs: impl Fn(u32, &[f64]) -> f64,
    ) {
        let entries = self.times();
        for (rank, number) in self.ranks.iter_mut().zip(0..) {
            rank.enter(call, line);
            let state = rank.describe(call, line).0;
            rank.log.now().collective(state, root, 8);
            rank.leave(call, line, needs(number, &entries) + LATENCY);
        }
    }

    fn nonblocking_sum(&mut self, line: u32) {
        let done = last(&self.times()) + LATENCY;
        for rank in &mut self.ranks {
            rank.enter("MPI_Iallreduce", line);
            let state = rank.describe("MPI_Iallreduce", line).0;
            let request = rank.log.now().start_collective(state);
            rank.leave("MPI_Iallreduce", line, 0.0);
            rank.now += 20.0 * LATENCY;
            rank.enter("MPI_Wait", line);
            rank.at(done).complete(&[request]);
            rank.leave("MPI_Wait", line, 0.0);
        }
    }

    fn halo(&mut self, distance: u32, line: u32) {
        let (size, posts) = (self.size(), self.times());
        for (rank, number) in self.ranks.iter_mut().zip(0..) {
            let peers =
                [distance % size, size - distance % size].map(|offset| (number + offset) % size);
            let mut post = |call, start: &dyn Fn(&Logger) -> _| {
                rank.enter(call, line);
                let request = start(&rank.log);
                rank.leave(call, line, 0.0);
                request
            };
            let receives = peers
                .map(|peer| post("MPI_Irecv", &|log| log.now().post_receive(Some(peer), Some(1))));
            let sends =
                peers.map(|peer| post("MPI_Isend", &|log| log.now().start_send(peer, 1, 8)));
            rank.enter("MPI_Waitall", line);
            let mut done = rank.at(last(&peers.map(|peer| posts[peer as usize])) + LATENCY);
            for (request, peer) in receives.into_iter().zip(peers) {
                done.complete_receive(request, peer, 1, 8, 0);
            }
            done.complete(&sends);
            drop(done);
            rank.leave("MPI_Waitall", line, 0.0);
        }
    }

    fn sum_in_halves(&mut self, line: u32) {
        let entries = self.times();
        for (rank, number) in self.ranks.iter_mut().zip(0_u32..) {
            let (state, site) = rank.describe("MPI_Allreduce", line);
            let create =
                |rank: &mut Rank| rank.at(0.0).create_communicator((number % 2).into(), number / 2);
            let half = rank.half.unwrap_or_else(|| create(rank));
            rank.half = Some(half);
            rank.at(0.0)
                .on(half)
                .called_from(Some(site))
                .enter(state, &[])
                .collective(state, None, 8);
            let members: Vec<_> =
                entries.iter().copied().skip(number as usize % 2).step_by(2).collect();
            rank.at(last(&members) + LATENCY).on(half).leave(state, &[]);
        }
    }

    fn polled_shift(&mut self, line: u32) {
        let (size, entries) = (self.size(), self.times());
        for (rank, number) in self.ranks.iter_mut().zip(0..) {
            let from = (number + size - 1) % size;
            rank.enter("MPI_Irecv", line);
            let request = rank.log.now().post_receive(Some(from), Some(4));
            rank.leave("MPI_Irecv", line, 0.0);
            rank.enter("MPI_Send", line);
            rank.log.now().send((number + 1) % size, 4, 8);
            rank.leave("MPI_Send", line, 0.0);
            let (state, site) = rank.describe("MPI_Test", line);
            while rank.now < entries[from as usize] + LATENCY {
                let start = Time::from_seconds(rank.now);
                rank.log.set_time(start + LATENCY / 5.0);
                rank.log.failed_test(Poll { state, site: Some(site), start }, [request]);
                rank.now += 10.0 * LATENCY;
            }
            rank.enter("MPI_Test", line);
            rank.at(rank.now + LATENCY / 50.0).complete_receive(request, from, 4, 8, 0);
            rank.leave("MPI_Test", line, 0.0);
        }
    }

    fn shift(&mut self, line: u32) {
        let (size, entries) = (self.size(), self.times());
        for (rank, number) in self.ranks.iter_mut().zip(0..) {
            let from = (number + size - 1) % size;
            rank.enter("MPI_Sendrecv", line);
            rank.log.now().send((number + 1) % size, 2, 8);
            rank.at(entries[from as usize] + LATENCY).receive(from, 2, 8);
            rank.leave("MPI_Sendrecv", line, 0.0);
        }
    }
}

impl Rank {
    fn describe(&mut self, name: &'static str, line: u32) -> (State, CallSite) {
        *self.described.entry((name, line)).or_insert_with(|| {
            let (mut site, mut frame) = (Site::default(), Frame::default());
            (frame.function, frame.file, frame.line) =
                (Some("solve".into()), Some("solver.c".into()), Some(line));
            site.frames.push(frame);
            (self.log.describe_state(Description::new(name)), self.log.describe_site(&site))
        })
    }

    /// Moves on to `time`, unless that has passed.
    fn at(&mut self, time: f64) -> trace_format::log::Moment<'_> {
        self.now = self.now.max(time);
        self.log.at(Time::from_seconds(self.now))
    }

    fn enter(&mut self, name: &'static str, line: u32) {
        let (state, site) = self.describe(name, line);
        self.at(0.0).called_from(Some(site)).enter(state, &[]);
    }

    /// Every call takes some time.
    fn leave(&mut self, name: &'static str, line: u32, time: f64) {
        let state = self.describe(name, line).0;
        self.at(time.max(self.now + LATENCY / 50.0)).leave(state, &[]);
    }
}

fn last(times: &[f64]) -> f64 {
    times.iter().copied().fold(0.0, f64::max)
}
