//! The first pass, which finds what the archive must leave out, and what it must add.

use std::collections::BTreeSet;

use foldhash::HashSet;
use trace_format::calls::{Channel, Matcher, Stack, Step, Threads};
use trace_format::mpi::{Form, Operation};
use trace_format::{
    CategoryId, Collective, Event, EventKind, Fact, Half, Place, Time, Trace, Warnings,
};

use super::collectives::{Agreement, Kind, Outcome};
use super::communicators::Communicators;
use super::frame::Additions;
use super::locations::Location;
use crate::error::Result;
use crate::export::pairing::PairingCheck;
use crate::replay::collectives;
use crate::selection::{Selection, Window};

pub struct Plan<'a> {
    trace: &'a Trace,
    pub communicators: Communicators<'a>,
    /// By the archive's rank.
    pub ranks: Vec<RankPlan<'a>>,
    /// The locations besides each rank's first thread.
    pub locations: BTreeSet<Location>,
    /// The earliest and the latest time.
    pub span: Option<(Time, Time)>,
    /// Whether the run used MPI at all.
    pub has_mpi: bool,
    /// The halves without a partner or with a wrong one, by their number among all whose peer is written.
    pub unmatched: HashSet<u64>,
    /// Whether any send is received after a later one of its channel.
    pub has_overtaking: bool,
    /// In a run with several threads, the channels that any first thread uses.
    pub first_thread_channels: HashSet<Option<Channel>>,
    /// By category, the blocking collective operation that it is.
    kinds: Vec<Option<Kind>>,
    pub agreement: Agreement,
    /// Whether damage or a pause may have cost a rank some calls in the middle of its log.
    may_lack_calls: bool,
    /// Numbers the calls on each of the archive's communicators.
    numbering: collectives::Matcher<u32, ()>,
}

#[derive(Default)]
pub struct RankPlan<'a> {
    /// The times of its first and its last event.
    span: Option<(Time, Time)>,
    /// On its first thread, the end of `MPI_Init` and the start of `MPI_Finalize`.
    init: Option<Time>,
    finalize: Option<Time>,
    root: Root,
    /// Each open state comes with the collective call that it is.
    threads: Threads<Stack<'a, Option<OpenCall>>>,
}

/// Whether all that a rank's first thread has logged so far lies in one state.
#[derive(Clone, Copy, Default, PartialEq)]
enum Root {
    #[default]
    Unstarted,
    /// With how many of its category are open.
    Open(CategoryId, u32),
    Ended,
    Missing,
}

/// A collective call that is under way.
#[derive(Clone, Copy)]
pub struct OpenCall {
    pub category: CategoryId,
    pub kind: Kind,
    pub place: Place,
    /// The archive's communicator, and the call's number on that.
    pub comm: u32,
    pub number: u64,
    pub details: Option<Collective>,
}

impl RankPlan<'_> {
    /// When it leaves its own `MPI_Init` or the one that is added.
    pub fn initialized(&self) -> Option<Time> {
        self.init.or(self.span.map(|span| span.0))
    }

    /// When it has entered its own `MPI_Finalize` or the one that is added.
    pub fn finalizing(&self) -> Option<Time> {
        self.finalize.or(self.span.map(|span| span.1))
    }

    fn follow_root(&mut self, kind: &EventKind<'_>) {
        self.root = match (self.root, kind) {
            (Root::Unstarted, EventKind::Enter(mark)) => Root::Open(mark.category, 1),
            (Root::Open(root, depth), EventKind::Enter(mark)) if mark.category == root => {
                Root::Open(root, depth + 1)
            }
            (Root::Open(root, depth), EventKind::Leave(mark)) if mark.category == root => {
                if depth > 1 { Root::Open(root, depth - 1) } else { Root::Ended }
            }
            (root @ Root::Open(..), _) => root,
            _ => Root::Missing,
        };
    }
}

impl<'a> Plan<'a> {
    /// It also returns the warnings of the cut, and of pairs that the archive cannot keep.
    pub fn make(selection: &'a Selection, drops_short_states: bool) -> Result<(Self, Warnings)> {
        let trace = selection.trace();
        let kind = |category: &trace_format::Category| {
            let is_blocking = category.function()?.form() == Form::Blocking;
            Kind::of(category).filter(|_| is_blocking)
        };
        let mut plan = Self {
            trace,
            communicators: Communicators::new(selection),
            ranks: selection.ranks().map(|_| RankPlan::default()).collect(),
            locations: BTreeSet::new(),
            may_lack_calls: selection.has_gap(),
            span: None,
            has_mpi: false,
            unmatched: HashSet::default(),
            has_overtaking: false,
            first_thread_channels: HashSet::default(),
            kinds: trace.categories().iter().map(kind).collect(),
            agreement: Agreement::default(),
            numbering: Default::default(),
        };
        plan.count_calls_before_window(selection)?;

        let before = plan.numbering.clone();
        let (mut matcher, mut halves) = (Matcher::new(), 0);
        // The send that was last received, on the channels where a receive passes over any.
        let mut latest_received = foldhash::HashMap::default();
        let (mut pairing, mut changed) = (PairingCheck::new(trace), Warnings::default());
        let has_threads = selection.ranks().any(|rank| rank.thread_count() > 1);
        let mut warnings = selection.events(|event| {
            if let EventKind::Message(half) = &event.kind
                && plan.has_peer(half)
            {
                pairing.check(event, &mut changed);
                let channel = Channel::of(event.place, half);
                if has_threads && event.place.thread == 0 {
                    plan.first_thread_channels.insert(channel);
                }
                if half.pairing.overtakes() > 0 {
                    latest_received.entry(channel).or_insert(0);
                }
                matcher.push(
                    event.place,
                    half,
                    (halves, event.time),
                    |(send, sent), (receive, received)| {
                        // A send is missing then, and a replay of this pair could wait for ever.
                        if plan.may_lack_calls && received < sent {
                            plan.unmatched.extend([send, receive]);
                        }
                        if let Some(latest) = latest_received.get_mut(&channel) {
                            plan.has_overtaking |= std::mem::replace(latest, send) > send;
                        }
                    },
                );
                halves += 1;
            }
            plan.push(trace, event);
            Ok(())
        })?;
        warnings.merge(changed);
        plan.unmatched.extend(matcher.into_unmatched().into_iter().map(|half| half.0));
        plan.numbering = before;
        // Calls pair by their order, so after one that is missing the others find wrong partners.
        // Without communicators they are taken to be on the world, unless their times refute that.
        let is_guess = !trace.knows(Fact::Communicators);
        if drops_short_states || plan.may_lack_calls || is_guess {
            plan.agreement
                .distrust(drops_short_states || is_guess && plan.agreement.has_any_apart());
        }
        Ok((plan, warnings))
    }

    /// Whether the rank at the other end of a message is written.
    #[inline]
    pub fn has_peer(&self, half: &Half) -> bool {
        half.peer.and_then(|peer| self.communicators.number(peer)).is_some()
    }

    /// Numbers a call if it is a blocking collective, and its rank is known to be a member.
    #[inline]
    pub fn open_call(&mut self, category: CategoryId, place: Place) -> Option<OpenCall> {
        let kind = self.kinds[category.index()]?;
        let comm = self.communicators.id(place.comm);
        let (_, number) = self.numbering.enter(comm, self.communicators.rank_in(comm, place.rank)?);
        Some(OpenCall { category, kind, place, comm, number, details: None })
    }

    fn root_of(&self, call: &OpenCall) -> Option<u32> {
        call.kind.root(call.details, (call.place, call.comm), self.trace, &self.communicators)
    }

    pub fn outcome_of(&self, call: &OpenCall) -> Option<Outcome> {
        let rank = self.communicators.rank_in(call.comm, call.place.rank)?;
        let ranks = [rank, self.root_of(call)?, self.communicators.size(call.comm)];
        Some(call.kind.outcome(call.details, ranks, self.agreement.is_apart(call)))
    }

    pub fn additions(&self, rank: usize) -> Additions {
        let rank = &self.ranks[rank];
        let (init, finalize) = (rank.init.is_none(), rank.finalize.is_none());
        let root = init || finalize || !matches!(rank.root, Root::Open(..) | Root::Ended);
        if self.has_mpi { Additions { root, init, finalize } } else { Additions::default() }
    }

    /// When the window starts, some members may have left a call that others are still in.
    fn count_calls_before_window(&mut self, selection: &Selection) -> Result<()> {
        let Some(from) = selection.window().from else { return Ok(()) };
        selection.events_in(Window { from: None, until: Some(from) }, |event| {
            if let EventKind::Leave(mark) = event.kind
                && event.time < from
                && let Some(call) = self.open_call(mark.category, event.place)
            {
                self.agreement.skip(call.comm, call.number);
            }
            Ok(())
        })?;
        Ok(())
    }

    #[inline(never)]
    fn push(&mut self, trace: &Trace, event: &Event<'a>) {
        let &Event { time, place, ref kind, .. } = event;
        let Some(number) = self.communicators.number(place.rank) else { return };
        let (start, end) = self.span.unwrap_or((time, time));
        self.span = Some((start.min(time), end.max(time)));
        if place.thread > 0 {
            self.locations.insert(Location::thread(number, place.thread));
        }
        let entered = match kind {
            EventKind::Enter(mark) => self.open_call(mark.category, place),
            _ => None,
        };
        let rank = &mut self.ranks[number as usize];
        rank.span = Some(rank.span.map_or((time, time), |span| (span.0, span.1.max(time))));
        let is_drawn = matches!(
            kind,
            EventKind::Enter(_)
                | EventKind::Leave(_)
                | EventKind::Instant(_)
                | EventKind::Message(_)
        );
        if is_drawn && place.thread == 0 {
            rank.follow_root(kind);
        }
        let stack = rank.threads.get_mut(place.thread);
        let step = stack.push(trace, event);
        match kind {
            EventKind::Enter(mark) => {
                stack.open_mut().last_mut().into_iter().for_each(|state| state.data = entered);
                let operation = trace.category(mark.category).operation();
                self.has_mpi |= operation.is_some();
                match operation.filter(|_| place.thread == 0) {
                    Some(Operation::Init) => rank.init = rank.init.or(Some(time)),
                    Some(Operation::Finalize) => rank.finalize = Some(time),
                    _ => {}
                }
            }
            EventKind::Leave(_) => match step {
                Step::Leave(state, Some(call)) => {
                    let call = OpenCall { details: state.collective, ..call };
                    let (root, size) = (self.root_of(&call), self.communicators.size(call.comm));
                    self.agreement.finish(&call, size, [state.start, state.end], root);
                }
                Step::Leave(state, None)
                    if rank.init == Some(state.start)
                        && trace.category(state.category).operation() == Some(Operation::Init) =>
                {
                    rank.init = Some(time);
                }
                _ => {}
            },
            EventKind::Message(_) => self.has_mpi = true,
            EventKind::Counter(_) => drop(self.locations.insert(Location::meter(number))),
            EventKind::Resume => self.may_lack_calls = true,
            _ => {}
        }
    }
}
