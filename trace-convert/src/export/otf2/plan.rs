//! The first pass, which finds what the archive must leave out, and what it must add.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use trace_format::mpi::{Form, Operation};
use trace_format::timeline::{Channel, Matcher};
use trace_format::{
    CategoryId, Collective, Event, EventKind, Fact, Half, Place, Time, Trace, Warnings,
};

use super::collectives::{Agreement, Kind, Numbering};
use super::communicators::Communicators;
use super::locations::Location;
use crate::error::Result;
use crate::export::pairing::PairingCheck;
use crate::selection::{Selection, Window};

pub struct Plan<'a> {
    pub communicators: Communicators<'a>,
    /// By the archive's rank.
    pub ranks: Vec<RankPlan>,
    /// The locations besides each rank's first thread.
    pub locations: BTreeSet<Location>,
    /// The earliest and the latest time.
    pub span: Option<(Time, Time)>,
    /// Whether the run used MPI at all.
    pub has_mpi: bool,
    /// The halves without a partner, by their number among all whose peer is written.
    pub unmatched: HashSet<u64>,
    /// Whether any send is received after a later one of its channel.
    pub has_overtaking: bool,
    /// By category, the blocking collective operation that it is.
    kinds: Vec<Option<Kind>>,
    pub agreement: Agreement,
    /// Whether damage or a pause may have cost a rank some calls in the middle of its log.
    may_lack_calls: bool,
    /// The calls that ended before the window.
    pub numbering: Numbering,
}

#[derive(Default)]
pub struct RankPlan {
    pub has_init: bool,
    pub has_finalize: bool,
    root: Root,
    /// The collective call that each thread is in.
    calls: BTreeMap<u32, Option<OpenCall>>,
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

impl RankPlan {
    pub fn has_root(&self) -> bool {
        matches!(self.root, Root::Open(..) | Root::Ended)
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
            Kind::of(category).filter(|_| is_blocking && trace.knows(Fact::Communicators))
        };
        let mut plan = Self {
            communicators: Communicators::new(selection),
            ranks: selection.ranks().map(|_| RankPlan::default()).collect(),
            locations: BTreeSet::new(),
            may_lack_calls: selection.ranks().any(|rank| rank.events_before_gap().is_some()),
            span: None,
            has_mpi: false,
            unmatched: HashSet::default(),
            has_overtaking: false,
            kinds: trace.categories().iter().map(kind).collect(),
            agreement: Agreement::default(),
            numbering: Numbering::default(),
        };
        plan.count_calls_before_window(selection)?;

        let before = plan.numbering.clone();
        let (mut matcher, mut halves) = (Matcher::new(), 0);
        // The send that was last received, on the channels where a receive passes over any.
        let mut latest_received = foldhash::HashMap::default();
        let (mut pairing, mut changed) = (PairingCheck::default(), Warnings::default());
        let mut warnings = selection.events(|event| {
            if let EventKind::Message(half) = &event.kind
                && plan.has_peer(half)
            {
                pairing.check(event, &mut changed);
                let channel = Channel::of(event.place, half);
                if half.pairing.overtakes() > 0 {
                    latest_received.entry(channel).or_insert(0);
                }
                matcher.push(event.place, half, halves, |send, _| {
                    if let Some(latest) = latest_received.get_mut(&channel) {
                        plan.has_overtaking |= std::mem::replace(latest, send) > send;
                    }
                });
                halves += 1;
            }
            plan.push(trace, event);
            Ok(())
        })?;
        warnings.merge(changed);
        plan.unmatched.extend(matcher.into_unmatched());
        plan.numbering = before;
        // Calls pair by their order, so after one that is missing the others find wrong partners.
        if drops_short_states || plan.may_lack_calls {
            plan.agreement.distrust(drops_short_states);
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
        let number = self.numbering.next(comm, self.communicators.rank_in(comm, place.rank)?);
        Some(OpenCall { category, kind, place, comm, number, details: None })
    }

    pub fn root_of(&self, call: &OpenCall, trace: &Trace) -> Option<u32> {
        call.kind.root(call.details, (call.place, call.comm), trace, &self.communicators)
    }

    /// When the window starts, some members may have left a call that others are still in.
    fn count_calls_before_window(&mut self, selection: &Selection) -> Result<()> {
        let Some(from) = selection.window().from else { return Ok(()) };
        selection.events_in(Window { from: None, until: Some(from) }, |event| {
            if let EventKind::Leave(mark) = event.kind
                && event.time < from
            {
                self.open_call(mark.category, event.place);
            }
            Ok(())
        })?;
        self.agreement = Agreement::new(&self.numbering);
        Ok(())
    }

    #[inline(never)]
    fn push(&mut self, trace: &Trace, &Event { time, place, ref kind, .. }: &Event<'_>) {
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
        let call = rank.calls.entry(place.thread).or_default();
        match kind {
            EventKind::Enter(mark) => {
                *call = entered.or(*call);
                let operation = trace.category(mark.category).function().map(|it| it.operation());
                self.has_mpi |= operation.is_some();
                rank.has_init |= operation == Some(Operation::Init);
                rank.has_finalize |= operation == Some(Operation::Finalize);
            }
            EventKind::Collective(details) => {
                call.iter_mut().for_each(|call| call.details = Some(*details));
            }
            EventKind::Leave(mark) => {
                if let Some(call) = call.take_if(|call| call.category == mark.category) {
                    let (root, size) =
                        (self.root_of(&call, trace), self.communicators.size(call.comm));
                    let operation = (call.category, call.kind);
                    self.agreement.finish((call.comm, size), call.number, operation, root);
                }
            }
            EventKind::Message(_) => self.has_mpi = true,
            EventKind::Counter(_) => drop(self.locations.insert(Location::meter(number))),
            EventKind::Resume => self.may_lack_calls = true,
            _ => {}
        }
    }
}
