//! The observer of a replay that collects the candidates for waits.

use trace_format::mpi::{Function, Operation};
use trace_format::timeline::Channel;
use trace_format::{
    CategoryId, Direction, Event, EventKind, Fact, Half, Partner, Place, Relation, Request, Time,
    Trace, Warnings,
};

use super::calls::{Calls, Location, Locations, Moment};
use super::candidate::Candidate;
use super::epochs::Epochs;
use super::finalize;
use super::instances::{Instances, Point};
use super::locks::Locks;
use super::messages::{self, Messages, Receive, SendKey};
use crate::analysis::lifetimes::Lifetimes;
use crate::analysis::names::Names;
use crate::clock::{Corrector, repaired_time};
use crate::context::Stage;
use crate::error::{Error, Result};
use crate::rank_index::{PerRank, RankIndex};
use crate::replay::{Instance, Inventory, Message, Observer, Series, Trust, replay};
use crate::scratch::{Sorted, Sorter};
use crate::selection::Selection;

/// What one replay finds.
pub struct Detected {
    pub candidates: Sorted<Candidate>,
    pub locations: Locations,
    pub lifetimes: Lifetimes,
    /// Each rank's seconds in calls that cannot wait, or whose partners are all known.
    pub examined: PerRank<f64>,
    pub warnings: Warnings,
}

/// Replays the whole run, and finds the candidates among the ranks that are kept.
pub fn detect(selection: &Selection, names: &Names<'_>) -> Result<Detected> {
    let (trace, context, clocks) =
        (selection.trace(), selection.context(), selection.run().clocks());
    let own_inventory;
    let inventory = match clocks.inventory() {
        Some(inventory) => inventory,
        None => {
            own_inventory = Inventory::take(trace, context, |_| ()).0;
            &own_inventory
        }
    };
    let mut detector = Detector {
        selection,
        trace,
        names,
        inventory,
        functions: trace.categories().iter().map(|category| category.function()).collect(),
        is_kept: PerRank::new(trace, |rank| selection.keeps(rank)),
        correctors: PerRank::new(trace, |rank| clocks.corrector(rank)),
        now: 0.0,
        locations: Locations::new(trace),
        threads: trace.ranks().iter().map(|_| Thread::default()).collect(),
        lifetimes: Lifetimes::new(selection),
        messages: Messages::new(trace.knows(Fact::Requests)),
        epochs: Epochs::default(),
        locks: Locks::new(&context.temp_dir),
        instances: Instances::new(selection),
        found: Vec::new(),
        sorter: Sorter::new(&context.temp_dir),
        failure: None,
        examined: PerRank::new(trace, |_| 0.0),
        warnings: Warnings::default(),
    };
    let task = context
        .task(Stage::Analysing, trace.ranks().iter().map(|rank| rank.event_count()).sum())?;
    replay(trace, inventory, None, &mut detector, &task)?;
    detector.finish()
}

#[derive(Default)]
struct Thread {
    calls: Calls,
    messages: messages::Thread,
    /// The ranks that the current call synchronises with, if it is one-sided.
    partners: Vec<Partner>,
}

#[derive(Clone, Copy)]
enum End {
    Ping,
    Send(SendKey, RankIndex),
    /// With whether its channel may lack receives.
    Receive(Receive, bool),
}

struct Detector<'a> {
    selection: &'a Selection,
    trace: &'a Trace,
    names: &'a Names<'a>,
    inventory: &'a Inventory,
    /// By category.
    functions: Vec<Option<Function>>,
    is_kept: PerRank<bool>,
    correctors: PerRank<Option<Corrector<'a>>>,
    /// The repaired time of the latest event.
    now: f64,
    locations: Locations,
    /// By location.
    threads: Vec<Thread>,
    lifetimes: Lifetimes,
    messages: Messages,
    epochs: Epochs,
    locks: Locks,
    instances: Instances<'a>,
    /// The candidates that have yet to go to the sorter.
    found: Vec<Candidate>,
    sorter: Sorter<Candidate>,
    failure: Option<Error>,
    examined: PerRank<f64>,
    warnings: Warnings,
}

impl Detector<'_> {
    #[inline(always)]
    fn locate(&mut self, rank: RankIndex, place: Place) -> Location {
        let location = self.locations.of(rank, place.thread);
        if location.get() == self.threads.len() {
            self.threads.push(Thread::default());
        }
        location
    }

    #[inline]
    fn enter(&mut self, rank: RankIndex, place: Place, category: CategoryId, function: Function) {
        let location = self.locate(rank, place);
        let Thread { calls, messages, .. } = &mut self.threads[location.get()];
        if calls.enter(category, function, self.now)
            && let Some(call) = &calls.current
        {
            self.messages.enter(messages, call, location);
        }
    }

    #[inline]
    fn leave(&mut self, rank: RankIndex, place: Place, category: CategoryId) {
        use Operation::*;
        let location = self.locate(rank, place);
        let Thread { calls, messages, partners } = &mut self.threads[location.get()];
        if !calls.is_ended_by(category) {
            return;
        }
        let (entry, span) = (calls.moment(location, self.now), calls.span(location, self.now));
        let Some(call) = &mut calls.current else { return };
        self.messages.leave(messages, call, span, &mut self.found);
        match call.function.operation() {
            // A trace that does not say what a probe found still shows where one waited.
            Probe | MatchedProbe if !call.has_partner && call.may_block() => {
                messages.note_probe(None, span);
                call.has_partner = true;
            }
            Probe | MatchedProbe if !call.has_partner && !self.trace.knows(Fact::Requests) => {
                messages.note_probe(None, span);
            }
            operation @ (Post | StartAccess | CompleteAccess | WaitForAccess)
                if !call.is_poll() =>
            {
                let (member, partners) =
                    ((place.comm, place.rank), partners.iter().map(|it| it.rank).collect());
                call.has_partner |=
                    self.epochs.leave(operation, member, partners, (entry, span), &mut self.found);
            }
            operation @ (Lock | Flush | Unlock) => {
                let mut each =
                    partners.iter().map(|&it| self.locks.leave(operation, place.comm, it, span));
                self.failure = self.failure.take().or(each.find_map(Result::err));
            }
            _ => {}
        }
        partners.clear();
        let (call, is_known) = (*call, call.has_partner && call.doubted == 0);
        if is_known || !call.may_block() && !call.is_poll() {
            let seconds = call.seconds(self.now) + calls.seconds_polling();
            self.examined[rank] +=
                seconds * self.lifetimes.share_inside(call.start.min(span.start), self.now);
        }
        calls.leave(self.now);
        if !self.found.is_empty() {
            self.store_found();
        }
    }

    #[inline(never)]
    fn rare(&mut self, rank: RankIndex, place: Place, kind: EventKind<'_>) {
        let location = self.locate(rank, place);
        let Thread { calls, messages, partners } = &mut self.threads[location.get()];
        let (now, span) = (calls.moment(location, self.now), calls.span(location, self.now));
        let Some(call) = &mut calls.current else { return };
        match kind {
            EventKind::Request(request) => {
                self.messages.request(rank, messages, now, request, &mut self.found);
                call.has_partner |= matches!(request, Request::Complete(_));
            }
            EventKind::Found(half) => {
                messages.note_probe(Some(&half), span);
                call.has_partner = true;
            }
            EventKind::Polling(polling) => call.polling = Some(polling),
            EventKind::Partner(partner)
                if matches!(partner.relation, Relation::Epoch | Relation::ExclusiveLock) =>
            {
                partners.push(partner);
            }
            _ => {}
        }
    }

    fn store_found(&mut self) {
        for candidate in self.found.drain(..) {
            let is_kept = |location| self.is_kept[self.locations.rank(location)];
            if is_kept(candidate.waiter)
                && is_kept(candidate.peer)
                && let Err(error) = self.sorter.push(candidate)
            {
                self.failure = Some(error);
            }
        }
    }

    fn finish(mut self) -> Result<Detected> {
        let messages = std::mem::replace(&mut self.messages, Messages::new(false));
        messages
            .finish(self.threads.iter_mut().map(|thread| &mut thread.messages), &mut self.found);
        let locks =
            std::mem::replace(&mut self.locks, Locks::new(&self.selection.context().temp_dir));
        locks.finish(|wait| {
            let share = self.lifetimes.share_inside(wait.start, wait.end);
            self.examined[self.locations.rank(wait.waiter)] += share * (wait.end - wait.start);
            self.found.push(wait);
            self.store_found();
        })?;
        finalize::propose(self.selection, &self.lifetimes, &mut self.found);
        self.store_found();
        let Self {
            failure, sorter, locations, lifetimes, examined, mut warnings, instances, ..
        } = self;
        warnings.merge(instances.warnings);
        failure.map_or(Ok(()), Err)?;
        Ok(Detected { candidates: sorter.finish()?, locations, lifetimes, examined, warnings })
    }
}

impl<'a> Observer<'a> for Detector<'a> {
    type End = End;
    type Point = Point;

    fn follows(&self, _: &Series) -> bool {
        true
    }

    #[inline(always)]
    fn event(&mut self, rank: RankIndex, event: &Event<'a>) {
        self.now = repaired_time(&mut self.correctors[rank], event).seconds();
        self.lifetimes.add(rank, Time::from_seconds(self.now), event, self.names);
        match event.kind {
            EventKind::Enter(mark) => {
                if let Some(function) = self.functions[mark.category.index()] {
                    self.enter(rank, event.place, mark.category, function);
                }
            }
            EventKind::Leave(mark) if self.functions[mark.category.index()].is_some() => {
                self.leave(rank, event.place, mark.category);
            }
            // The replay asks for the end of a message only if it can have a partner.
            EventKind::Message(_) => {
                let location = self.locate(rank, event.place);
                self.threads[location.get()]
                    .calls
                    .current
                    .iter_mut()
                    .for_each(|call| call.doubted += 1);
            }
            EventKind::Partner(partner) if partner.relation == Relation::Neighbor => {
                self.instances.add_neighbor(event.place, partner.rank);
            }
            EventKind::Request(_)
            | EventKind::Found(_)
            | EventKind::Polling(_)
            | EventKind::Partner(_) => {
                self.rare(rank, event.place, event.kind);
            }
            _ => {}
        }
    }

    #[inline]
    fn end(&mut self, rank: RankIndex, event: &Event<'a>, half: &Half) -> End {
        if matches!(event.kind, EventKind::Ping(_)) {
            return End::Ping;
        }
        let location = self.locate(rank, event.place);
        let Thread { calls, messages, .. } = &mut self.threads[location.get()];
        if let Some(call) = &mut calls.current {
            call.has_partner = true;
            let peer = half.peer.and_then(|peer| RankIndex::of(self.trace, peer));
            call.doubted -= u32::from(peer.is_some_and(|peer| self.is_kept[peer]));
        }
        if half.direction == Direction::Send {
            let moment = calls.moment(location, self.now);
            return End::Send(
                self.messages.send(rank, messages, calls, moment, &mut self.found),
                rank,
            );
        }
        let long_channels = &self.inventory.long_channels;
        let is_doubted = !long_channels.is_empty()
            && Channel::of(event.place, half)
                .is_some_and(|channel| long_channels.contains(&channel));
        End::Receive(
            Messages::receive(messages, calls, half, calls.span(location, self.now)),
            is_doubted,
        )
    }

    fn point(&mut self, rank: RankIndex, event: &Event<'a>) -> Point {
        let location = self.locate(rank, event.place);
        let calls = &self.threads[location.get()].calls;
        let span = calls.span(location, self.now);
        match event.kind {
            EventKind::Request(_) => {
                Point { moment: calls.moment(location, self.now), call: Some(span) }
            }
            // A blocking call that ends here has been left already, and its entry gives its start.
            _ => Point {
                moment: Moment { location, time: self.now },
                call: calls.current.is_none().then_some(span),
            },
        }
    }

    #[inline]
    fn message(&mut self, message: Message<End>) {
        let (End::Send(key, sender), End::Receive(receive, is_doubted)) =
            (message.send, message.receive)
        else {
            return;
        };
        let receiver = &mut self.threads[receive.call.location.get()];
        let is_doubted = is_doubted || message.in_cycle || message.trust == Trust::Suspect;
        if !is_doubted && self.is_kept[sender] {
            return self.messages.matched(key, receive, &mut receiver.messages, &mut self.found);
        }
        self.messages.discard(key, &mut self.found);
        receiver.calls.current.iter_mut().for_each(|call| call.doubted += 1);
        let what = "messages on channels that lack sends or receives, whose waits cannot be told";
        self.warnings.warn_many("uneven_channels", what, is_doubted.into(), || {
            let rank = self.locations.rank(receive.call.location).rank(self.trace).number();
            format!(
                "rank {} to rank {rank} at {:.6} s",
                sender.rank(self.trace).number(),
                receive.call.end
            )
        });
    }

    fn collective(&mut self, instance: &Instance<Point>) {
        let series = &self.inventory.series[instance.id.0];
        for call in self.instances.add(series, instance, &mut self.found) {
            let seconds =
                self.lifetimes.share_inside(call.start, call.end) * (call.end - call.start);
            self.examined[self.locations.rank(call.location)] += seconds;
        }
        self.store_found();
    }

    fn is_done(&self) -> bool {
        self.failure.is_some()
    }
}
