//! Waiting in collective calls.
//!
//! The nth call of a function on a communicator is the same operation on each member: a round.

use std::collections::BTreeMap;

use foldhash::HashMap;
use trace_format::timeline::State;
use trace_format::{CategoryId, CommId, Role, Time, Trace, Warnings};

use super::ledger::{Bookmark, Ledger};
use super::{Pattern, Wait};
use crate::analysis::names::{NameId, Names};
use crate::analysis::numbers::by_key;
use crate::selection::Selection;

/// Calls that may be kept for members that have not come yet. One whose log is cut never does.
const MOST_KEPT: usize = 1 << 17;

type SeriesKey = (CommId, NameId);

pub struct Collectives<'a> {
    trace: &'a Trace,
    names: &'a Names<'a>,
    /// Whether the cut keeps each rank, by position.
    is_kept: Vec<bool>,
    kept_ranks: usize,
    series: HashMap<SeriesKey, Series>,
    /// How many calls of each series each rank has made.
    made: HashMap<(SeriesKey, usize), u64>,
    kept_calls: usize,
    warnings: Warnings,
}

/// The calls of one function on one communicator.
struct Series {
    call: NameId,
    pattern: Pattern,
    members: usize,
    /// Whether no rank gets through a round before all ranks have come.
    stops_everyone: bool,
    open: BTreeMap<u64, Vec<Arrival>>,
    /// The rounds before this one are over.
    closed: u64,
    /// Each member's waiting as of its last round.
    met: HashMap<usize, Bookmark>,
}

struct Arrival {
    position: usize,
    start: Time,
    end: Time,
    is_root: bool,
    is_timed: bool,
}

impl<'a> Collectives<'a> {
    pub fn new(selection: &'a Selection, names: &'a Names<'a>) -> Self {
        let trace = selection.trace();
        let mut is_kept = vec![false; trace.ranks().len()];
        for position in selection.ranks().filter_map(|rank| trace.position(rank.number())) {
            is_kept[position] = true;
        }
        Self {
            trace,
            names,
            is_kept,
            kept_ranks: selection.ranks().count(),
            series: HashMap::default(),
            made: HashMap::default(),
            kept_calls: 0,
            warnings: Warnings::default(),
        }
    }

    pub fn add(&mut self, position: usize, state: &State<'_>, ledger: &mut Ledger) {
        let Some(pattern) = self.pattern(state.category) else { return };
        let key = (state.place.comm, self.names.id(state.category));
        let round = self.next_round(key, position);
        let root = state.collective.and_then(|details| u32::try_from(details.root).ok());
        if matches!(pattern, Pattern::LateBroadcast | Pattern::EarlyReduce) {
            if root.is_none() {
                return;
            }
            ledger.knows_roots = true;
        }
        let example = || format!("{:?} on {}", self.names.text(key.1), state.place);
        if !self.trace.knows_communicators() && ledger.window.touches(state.start, state.end) {
            self.warnings.warn(
                "collectives_without_communicator",
                "collective calls without a communicator, taken to be on all ranks",
                example,
            );
        }

        let series = self.series.entry(key).or_insert_with(|| {
            let members = self.trace.communicator(key.0).members();
            let members = members.filter_map(|(_, rank)| self.trace.position(rank));
            let members = members.filter(|&position| self.is_kept[position]).count();
            Series::new(key.1, pattern, members, self.kept_ranks)
        });
        if round < series.closed {
            return;
        }
        let arrivals = series.open.entry(round).or_default();
        arrivals.push(Arrival {
            position,
            start: state.start,
            end: state.end,
            is_root: root == Some(state.place.comm_rank),
            is_timed: self.names.is_timed_call(state),
        });
        self.kept_calls += 1;

        let is_complete = arrivals.len() >= series.members;
        while series.open.first_key_value().is_some_and(|(&oldest, _)| {
            is_complete && oldest <= round || self.kept_calls > MOST_KEPT && oldest < round
        }) {
            self.kept_calls -= series.close_oldest(self.names, ledger, &mut self.warnings);
        }
    }

    pub fn finish(mut self, ledger: &mut Ledger) -> Warnings {
        for (_, mut series) in by_key(self.series) {
            while series.close_oldest(self.names, ledger, &mut self.warnings) > 0 {}
        }
        self.warnings
    }

    fn pattern(&self, category: CategoryId) -> Option<Pattern> {
        match self.trace.category(category).role() {
            Role::Barrier => Some(Pattern::Barrier),
            Role::AllToAll => Some(Pattern::AllToAll),
            Role::FromRoot => Some(Pattern::LateBroadcast),
            Role::ToRoot => Some(Pattern::EarlyReduce),
            _ => None,
        }
    }

    fn next_round(&mut self, key: SeriesKey, position: usize) -> u64 {
        let made = self.made.entry((key, position)).or_default();
        std::mem::replace(made, *made + 1)
    }
}

impl Series {
    fn new(call: NameId, pattern: Pattern, members: usize, all_ranks: usize) -> Self {
        let synchronises = matches!(pattern, Pattern::Barrier | Pattern::AllToAll);
        Self {
            call,
            pattern,
            members,
            stops_everyone: synchronises && members == all_ranks,
            open: BTreeMap::new(),
            closed: 0,
            met: HashMap::default(),
        }
    }

    /// Charges the waits of the oldest open round, and returns how many calls it had.
    fn close_oldest(
        &mut self,
        names: &Names<'_>,
        ledger: &mut Ledger,
        warnings: &mut Warnings,
    ) -> usize {
        let Some((round, arrivals)) = self.open.pop_first() else { return 0 };
        self.closed = round + 1;
        let is_inside = |call: &Arrival| ledger.window.touches(call.start, call.end);
        if arrivals.len() < self.members && arrivals.iter().any(is_inside) {
            warnings.warn(
                "incomplete_collectives",
                "collectives that lack members, with waits only for those present",
                || {
                    let (call, present) = (names.text(self.call), arrivals.len());
                    format!("{call:?} at {:.6} s, {present} of {}", arrivals[0].start, self.members)
                },
            );
        }
        self.charge(&arrivals, ledger);
        for &Arrival { position, .. } in &arrivals {
            if self.stops_everyone {
                ledger.settle(position);
            } else {
                self.met.insert(position, ledger.bookmark(position));
            }
        }
        arrivals.len()
    }

    fn charge(&self, arrivals: &[Arrival], ledger: &mut Ledger) {
        let by_entry = |a: &&Arrival, b: &&Arrival| a.start.seconds().total_cmp(&b.start.seconds());
        let awaited = match self.pattern {
            Pattern::LateBroadcast => arrivals.iter().find(|arrival| arrival.is_root),
            Pattern::EarlyReduce => arrivals.iter().filter(|other| !other.is_root).min_by(by_entry),
            _ => arrivals.iter().max_by(by_entry),
        };
        let Some(&Arrival { position: latecomer, start: entry, .. }) = awaited else { return };
        let met = self.met.get(&latecomer).copied().unwrap_or_default();
        let can_wait = |arrival: &&Arrival| {
            arrival.is_timed && (arrival.is_root || self.pattern != Pattern::EarlyReduce)
        };
        for &Arrival { position: waiter, start: from, end, .. } in arrivals.iter().filter(can_wait)
        {
            let until = entry.min(end);
            let cause = ledger.cause(waiter, latecomer, met, until - from);
            let (pattern, call) = (self.pattern, self.call);
            ledger.charge(Wait { pattern, call, from, until, waiter, latecomer, cause });
        }
    }
}
