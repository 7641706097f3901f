//! The steps to a verdict: the replay beside the search for the main loop and for errors, and then
//! the judging.

use trace_format::Fact;

use super::calls::CallFacts;
use super::proposals::Proposer;
use super::{Evidence, Verdict, judge};
use crate::analysis::causes::RankCauses;
use crate::analysis::check::{Check, Misuse};
use crate::analysis::diagnosis::{Breakdown, ClockTrust, Diagnosis, DiagnosisKind};
use crate::analysis::hang::Hang;
use crate::analysis::hosts::Hosts;
use crate::analysis::obstacles::Obstacles;
use crate::analysis::places::Places;
use crate::analysis::prediction::{Gains, Predictions, Predictor};
use crate::analysis::ranks::RankRow;
use crate::analysis::samples::Samples;
use crate::analysis::steps::Steps;
use crate::analysis::thresholds::SPREAD;
use crate::analysis::tracing::Traced;
use crate::analysis::traffic::PairRow;
use crate::analysis::waits::Dependency;
use crate::context::Stage;
use crate::error::Result;
use crate::rank_index::{PerRank, RankIndex};
use crate::scratch::Sorted;
use crate::selection::Selection;

/// All that the passes over a run have found.
pub struct Case<'a> {
    pub selection: &'a Selection,
    pub places: &'a Places<'a>,
    pub traced: &'a Traced,
    /// Those of the kept ranks.
    pub ranks: &'a [RankRow],
    pub causes: &'a PerRank<RankCauses>,
    pub pairs: &'a [PairRow],
    pub calls: &'a CallFacts<'a>,
    pub samples: &'a Samples<'a>,
    pub obstacles: &'a Obstacles,
    pub breakdown: Breakdown,
    pub clocks: ClockTrust,
    pub hang: Option<&'a Hang>,
    pub has_unfinished_calls: bool,
    /// The longest time of any rank.
    pub length_s: f64,
}

/// A verdict, and what was found on the way to it.
pub struct Decision {
    pub verdict: Verdict,
    pub predictions: Option<Predictions>,
    pub steps: Option<Steps>,
    pub errors: Vec<Misuse>,
}

impl Case<'_> {
    pub fn decide(&self, dependencies: Sorted<Dependency>) -> Result<Decision> {
        let Self { selection, places, traced, ranks, obstacles, breakdown, length_s, .. } = *self;
        let (hosts, members) = (&Hosts::new(selection.trace()), &traced.workers(selection));
        let has_calls = !self.calls.sites.is_empty();
        let is_replayed = !members.is_empty()
            && !selection.trace().knows(Fact::Overlap)
            && (has_calls || !traced.ledger.rows.is_empty());
        let names = places.names;
        let predictor = Predictor { selection, names, traced, hosts, ranks, members, length_s };
        let (context, trace) = (selection.context(), selection.trace());
        let task = context.task(Stage::Analysing, Check::steps(trace) + dependencies.len())?;
        let replay = || match is_replayed {
            true => context.join(
                || Steps::find(selection, traced, places, members, length_s),
                || predictor.gains(dependencies, &obstacles.all, &task),
            ),
            false => (Ok(None), Ok(Gains::default())),
        };
        let (check, (steps, gains)) = context.join(|| Check::new(trace, &task), replay);
        let (errors, steps, gains) = (check?.errors, steps?, gains?);

        let is_of_run = |it: &(RankIndex, _)| !selection.run().clocks().is_foreign(it.0);
        let own_ranks: Vec<_> = selection.indices().zip(ranks).filter(is_of_run).collect();
        let proposer = Proposer {
            places,
            traced,
            hosts,
            gains: &gains,
            samples: self.samples,
            obstacles,
            steps: steps.as_ref(),
            ranks: &own_ranks,
            causes: self.causes,
            pairs: self.pairs,
            calls: self.calls,
            breakdown: &breakdown,
            length_s,
        };
        let has_all_ranks = ranks.len() == selection.trace().world_size() as usize;
        let has_ended =
            selection.ranks().all(|rank| rank.is_complete()) && !self.has_unfinished_calls;
        // A call that goes on without a core hides no wait.
        let starved = obstacles.in_overlong_s.min(breakdown.overlong_s);
        let evidence = Evidence {
            length_s,
            job_s: length_s + traced.lifetimes.in_start_up_and_shutdown(selection.indices()),
            available_s: own_ranks.iter().map(|it| it.1.available_s()).sum(),
            lost_s: own_ranks.iter().map(|it| it.1.lost_s()).sum(),
            start_up_s: traced.lifetimes.waiting_for_init(selection.indices()),
            breakdown: Breakdown {
                unexplained_s: breakdown.unexplained_s - starved,
                overlong_s: breakdown.overlong_s - starved,
                ..breakdown
            },
            clocks: self.clocks,
            is_whole: has_all_ranks && has_ended && has_calls,
            has_errors: !errors.is_empty(),
            has_loop: steps.is_some(),
            has_gaps: selection.has_gap(),
        };
        let own_clocks = proposer.of_own_clocks().filter(|_| has_all_ranks);
        let verdict = judge(&evidence, self.hang.map(of_hang), proposer.proposals(), own_clocks);

        // A replay that lacks dependencies takes the waiting for them as fixed.
        let is_known = is_replayed
            && self.clocks != ClockTrust::None
            && breakdown.unexplained_s - breakdown.overlong_s <= SPREAD * evidence.available_s
            && !verdict.diagnoses.iter().any(Diagnosis::is_from_own_clocks);
        let predictions = is_known.then_some(Predictions {
            run_s: length_s,
            even_load_s: length_s - gains.even_load,
            ideal_network_s: length_s - gains.ideal_network,
        });
        Ok(Decision { verdict, predictions, steps, errors })
    }
}

fn of_hang(hang: &Hang) -> Diagnosis {
    let blocked = || hang.blocked.iter().map(|call| call.blocked_s);
    let longest = blocked().fold(0.0, f64::max);
    let hang = Diagnosis::new(DiagnosisKind::Hang, hang.ranks.clone(), longest);
    Diagnosis { cost_s: blocked().sum(), ..hang }
}
