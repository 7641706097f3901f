//! The causal pass, which removes the violations that the fit has left, and counts what remains.

use foldhash::HashSet;
use trace_format::{Trace, Warnings};

use super::correction::Correction;
use super::evidence::Witness;
use super::walk::{Meeting, Pair, Stamp, Visitor, Walker};
use crate::replay::Trust;

/// How often lifts are spread over the time before them, before the rest are applied as steps.
const SMOOTHING_PASSES: usize = 4;

/// Adds to `corrections` whatever it takes to satisfy every witness that is not `discredited`.
pub fn enforce(
    walker: &Walker<'_>,
    corrections: &mut [Correction],
    discredited: &HashSet<Witness>,
) -> crate::Result<Audit> {
    let mut passes_left = SMOOTHING_PASSES;
    loop {
        let mut audit = Audit::default();
        let lifts = walker.enforce(corrections, discredited, &mut audit)?;
        let is_last = passes_left == 0 || lifts.iter().all(Vec::is_empty);
        for (correction, lifts) in corrections.iter_mut().zip(lifts) {
            if is_last { correction.set_lifts(lifts) } else { correction.add_ramps(&lifts) }
        }
        if is_last {
            return Ok(audit);
        }
        passes_left -= 1;
    }
}

/// Whether every collective call is in order under the curves of `corrections`.
pub fn calls_hold(walker: &Walker<'_>, corrections: &[Correction]) -> crate::Result<bool> {
    struct Check<'a> {
        corrections: &'a [Correction],
        holds: bool,
    }

    impl Visitor for Check<'_> {
        const SEES_MESSAGES: bool = false;

        fn message(&mut self, _: &Pair) {}

        fn meeting(&mut self, meeting: &Meeting) {
            let fitted = |Stamp { rank, steady, time, .. }| {
                let curve = self.corrections[rank as usize].curve.as_ref();
                curve.map_or(time, |curve| steady + curve.at(steady))
            };
            self.holds &= !meeting.in_cycle && !meeting.is_violated_under(fitted);
        }
    }

    Ok(walker.observe(|| Check { corrections, holds: true })?.iter().all(|leg| leg.holds))
}

/// The violations that one walk saw.
#[derive(Clone, Default)]
pub struct Audit {
    /// Messages received before they were sent.
    pub backward: u64,
    /// The witnesses with a violation that is not part of a cycle: sound messages, and the others.
    violates_messages: bool,
    violated: HashSet<Witness>,
    /// The witnesses, other than sound messages, that are part of a cycle.
    pub in_cycles: HashSet<Witness>,
    pub ambiguous_collectives: u64,
    cyclic_messages: Tally,
    mispaired_messages: Tally,
    violated_collectives: Tally,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    count: u64,
    first: Option<Stamp>,
}

impl Tally {
    fn add(&mut self, example: Option<Stamp>) {
        self.append(Self { count: 1, first: example });
    }

    fn append(&mut self, later: Self) {
        self.count += later.count;
        self.first = self.first.or(later.first);
    }
}

impl Audit {
    /// Adds what a later leg saw.
    pub fn append(&mut self, later: Self) {
        self.backward += later.backward;
        self.violates_messages |= later.violates_messages;
        self.violated.extend(later.violated);
        self.in_cycles.extend(later.in_cycles);
        self.cyclic_messages.append(later.cyclic_messages);
        self.mispaired_messages.append(later.mispaired_messages);
        self.violated_collectives.append(later.violated_collectives);
    }

    /// The witnesses with a violation that is not part of a cycle.
    pub fn violated(&self) -> impl Iterator<Item = Witness> {
        self.violated.iter().copied().chain(self.violates_messages.then_some(Witness::Messages))
    }

    pub fn has_cycles(&self) -> bool {
        self.cyclic_messages.count > 0 || !self.in_cycles.is_empty()
    }

    pub fn dropped_collectives(&self) -> u64 {
        self.violated_collectives.count + self.ambiguous_collectives
    }

    /// What remains wrong, if this is the walk of the final clocks.
    pub fn warnings(&self, trace: &Trace) -> Warnings {
        let mut warnings = Warnings::default();
        for (code, what, Tally { count, first }) in [
            (
                "cyclic_messages",
                "messages whose pairing forms a cycle, which no clocks could put in order",
                self.cyclic_messages,
            ),
            (
                "mispaired_messages",
                "messages left backward, since their channel lacks sends and is probably mispaired",
                self.mispaired_messages,
            ),
            (
                "dropped_collectives",
                "collective calls that contradict better evidence, dropped from clock repair",
                self.violated_collectives,
            ),
        ] {
            let example = |stamp: Stamp| {
                format!(
                    "rank {} at {:.6} s",
                    trace.ranks()[stamp.rank as usize].number(),
                    stamp.time
                )
            };
            warnings.warn_many(code, what, count, || first.map(example).unwrap_or_default());
        }
        warnings.warn_many(
            "ambiguous_collectives",
            "collective calls that may be an intercommunicator's, dropped from clock repair",
            self.ambiguous_collectives,
            || "any on a communicator after it became the side of one".to_owned(),
        );
        warnings
    }
}

impl Visitor for Audit {
    #[inline]
    fn message(&mut self, pair: &Pair) {
        let is_backward = pair.receive.time < pair.send.time;
        self.backward += u64::from(is_backward);
        if is_backward && pair.trust == Trust::Suspect {
            self.mispaired_messages.add(Some(pair.receive));
        }
        match (pair.in_cycle, pair.trust) {
            (true, Trust::Suspect) => drop(self.in_cycles.insert(pair.witness())),
            (true, _) => self.cyclic_messages.add(Some(pair.receive)),
            (false, Trust::Suspect) if is_backward => drop(self.violated.insert(pair.witness())),
            (false, _) => self.violates_messages |= is_backward,
        }
    }

    fn meeting(&mut self, meeting: &Meeting) {
        if meeting.in_cycle || meeting.is_violated() {
            let witnesses = if meeting.in_cycle { &mut self.in_cycles } else { &mut self.violated };
            witnesses.insert(meeting.witness());
            self.violated_collectives.add(meeting.entries().next());
        }
    }
}
