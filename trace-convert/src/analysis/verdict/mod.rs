//! Deciding what to say of a run.
//!
//! A [`case`] has the run replayed. The [`proposals`] turn each change that was tried into a diagnosis,
//! with what it gains. [`calls`] adds what keeps MPI busy, and [`own_clocks`] the extra work that
//! shows without any waits. [`judge`] then withholds those that the trace cannot bear out, and keeps
//! those that gain enough. All its bars are in [`thresholds`](super::thresholds).

mod calls;
mod case;
mod own_clocks;
mod proposals;
mod reasons;

use super::diagnosis::{Breakdown, ClockTrust, Diagnosis, DiagnosisKind, Doubt};
use super::numbers::{descending, ratio};
use super::samples::Reason;
use super::thresholds::{INHERENT, MEASURABLE, MOST, NAMED, SETTLING, SPREAD, UNHEALTHY};
pub use calls::CallFacts;
pub use case::{Case, Decision};

/// What a run's diagnoses are held against. Costs are seconds of all ranks together.
#[derive(Clone, Copy)]
pub struct Evidence {
    /// The longest time of any rank, and the same with `MPI_Init` and `MPI_Finalize`.
    pub length_s: f64,
    pub job_s: f64,
    /// The time of all ranks, and the part of it in MPI or after their ends that is not idle.
    pub available_s: f64,
    pub lost_s: f64,
    /// The part of the waiting that is for ranks to leave `MPI_Init`.
    pub start_up_s: f64,
    pub breakdown: Breakdown,
    pub clocks: ClockTrust,
    /// Whether it has all ranks, each to its end, with calls that show how they work together.
    pub is_whole: bool,
    pub has_errors: bool,
    pub has_loop: bool,
    /// Whether a log has lost records. Their time looks like one long stretch of work.
    pub has_gaps: bool,
}

/// All that is decided of a run.
#[derive(Debug)]
pub struct Verdict {
    /// Any hang, and then the greatest gain first.
    pub diagnoses: Vec<Diagnosis>,
    pub health: Health,
    /// The main reason why any time is unexplained.
    pub doubt: Doubt,
}

/// What can be said of a run besides its diagnoses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    /// No change that was tried gains enough.
    Healthy,
    /// It is nearly all MPI's start-up and shutdown.
    TooShort,
    /// It has diagnoses or errors, or the trace does not show enough.
    Unproven,
}

/// `own_clocks` is the extra work that needs no waits to be seen, if there is any.
pub fn judge(
    run: &Evidence,
    hang: Option<Diagnosis>,
    proposals: Vec<Diagnosis>,
    own_clocks: Option<Diagnosis>,
) -> Verdict {
    use DiagnosisKind::*;
    let ranks = ratio(run.available_s, run.length_s);
    let gains = |all: &[Diagnosis], keep: &dyn Fn(&Diagnosis) -> bool| -> f64 {
        all.iter().filter(|it| keep(it)).map(|it| it.gain_s).sum()
    };
    // From here on, all seconds are of the run's length. The calls of a hang never end, and say
    // nothing against what was found before them. A slow link explains its overlong calls.
    let hung = hang.as_ref().map_or(0.0, |hang| ratio(hang.cost_s, ranks));
    let of_run = |cost_s: f64| ratio(cost_s, ranks);
    let parts = run.breakdown;
    let on_link = gains(&proposals, &|it| it.kind == SlowLink).min(of_run(parts.overlong_s));
    let unexplained = (of_run(parts.unexplained_s) - hung - on_link).max(0.0);

    // Waits that cannot be seen, or that wrong clocks made up, might be what really matters.
    let (mut found, withheld): (Vec<_>, Vec<_>) = proposals
        .into_iter()
        .partition(|it| !it.kind.is_of_waiting() || run.supports(it) && it.gain_s >= unexplained);
    let polling = of_run(parts.between_polls_s) - gains(&found, &|it| it.kind.is_of_waiting());
    let untraced = of_run(parts.untraced_wait_s - run.start_up_s).max(0.0);
    let mut hidden =
        unexplained + untraced + polling.max(0.0) + gains(&withheld, &|it| !it.is_hidden);
    if run.clocks == ClockTrust::None {
        hidden = hidden.max(unexplained + of_run(parts.wait_s - run.start_up_s));
    }

    // Extra work is named in place of the same ranks' waits, if much of its gain is hidden there.
    if let Some(mut extra) = own_clocks {
        let is_same = |it: &Diagnosis| {
            it.work().is_some() && it.ranks.iter().all(|rank| extra.ranks.contains(rank))
        };
        let told = gains(&found, &is_same);
        // A call that goes on without a core may also have been waiting.
        let is_borne_out = extra.reason.is_some_and(|it| it != Reason::NoCore);
        let starved = if is_borne_out { of_run(parts.no_core_s) } else { 0.0 };
        let more = (extra.gain_s - told).min(hidden + starved);
        if more > told.max(NAMED * run.length_s) {
            found.retain(|it| !is_same(it));
            (extra.gain_s, hidden) = (told + more, (hidden - more).max(0.0));
            found.push(extra);
        }
    }
    let lost = of_run(run.lost_s - run.start_up_s) - hung;
    found.push(Diagnosis::new(Unexplained, Vec::new(), hidden.min(lost)));

    let length = run.length_s - hung;
    let settling = if run.has_loop { 0.0 } else { SETTLING.min(run.job_s - run.length_s) };
    let measurable = settling.max(MEASURABLE * run.job_s);
    let is_too_short = measurable > UNHEALTHY * length;
    let least = |bar: f64| (bar * length).max(measurable).max(f64::MIN_POSITIVE);
    let with_cores = 1.0 - ratio(gains(&found, &|it| it.kind == NoCore), length).min(1.0);
    let (mut found, mut minor): (Vec<_>, Vec<_>) =
        descending(found, |it| it.gain_s).into_iter().partition(|it| {
            // What a crowded host cannot have made up matters by how long the run would take with its cores.
            let is_sure = matches!(it.reason, Some(Reason::FileIo | Reason::PageFaults))
                || it.work().is_some_and(|work| !work.underused.is_empty());
            it.gain_s >= least(bar_of(it.kind) * if is_sure { with_cores } else { 1.0 })
        });
    let mut doubt = run.doubt(untraced * ranks);
    if found.is_empty() && !is_too_short && lost >= least(UNHEALTHY) {
        minor.truncate(1);
        found = minor;
        if found.first().is_none_or(|it| it.gain_s < least(NAMED)) {
            (found, doubt) = (vec![Diagnosis::new(Unexplained, Vec::new(), lost)], Doubt::NoCure);
        }
    }
    found.retain(|it| hang.is_none() || it.kind != Unexplained);
    found.iter_mut().for_each(|it| it.cost_s = it.gain_s * ranks);
    let diagnoses: Vec<_> = hang.into_iter().chain(found).collect();

    let is_sound = run.is_whole && !run.has_errors && run.clocks != ClockTrust::None;
    let health = match diagnoses.is_empty() && is_sound {
        true if is_too_short => Health::TooShort,
        true => Health::Healthy,
        false => Health::Unproven,
    };
    Verdict { diagnoses, health, doubt }
}

fn bar_of(kind: DiagnosisKind) -> f64 {
    use DiagnosisKind::*;
    match kind {
        Hang | SlowRank | SaturatedMaster | LateProgress | SlowHost | SlowLink => NAMED,
        Imbalance | MovingImbalance | Serialization | SlowSteps | Unexplained => SPREAD,
        NoCore | FileIo | PageFaults => SPREAD,
        Transfer | SmallMessages | Io => INHERENT,
    }
}

impl ClockTrust {
    /// That a rank works longer than others shows on each rank's own clock.
    fn supports(self, kind: DiagnosisKind) -> bool {
        use DiagnosisKind::*;
        self == Self::Full || self == Self::Vague && matches!(kind, SlowRank | Imbalance | SlowHost)
    }
}

impl Evidence {
    /// Whether neither wrong clocks nor lost records can have made up a diagnosis of waiting.
    fn supports(&self, found: &Diagnosis) -> bool {
        self.clocks.supports(found.kind) && !(self.has_gaps && found.ranks.is_empty())
    }

    fn doubt(&self, untraced_s: f64) -> Doubt {
        let Breakdown { unexplained_s, overlong_s, no_core_s, between_polls_s, .. } =
            self.breakdown;
        match self.clocks {
            ClockTrust::None => Doubt::WrongClocks,
            ClockTrust::Vague => Doubt::VagueClocks,
            _ if self.has_gaps => Doubt::LostRecords,
            _ if between_polls_s > unexplained_s + untraced_s => Doubt::Polls,
            _ if untraced_s > unexplained_s => Doubt::Pauses,
            _ if overlong_s + no_core_s > MOST * unexplained_s => Doubt::Overlong,
            _ => Doubt::UnknownPartners,
        }
    }
}

#[cfg(test)]
mod tests {
    use DiagnosisKind::*;

    use super::*;
    use crate::analysis::diagnosis::{Detail, Work};

    /// Four ranks that run for 10 s, and wait for a tenth of that.
    fn run() -> Evidence {
        Evidence {
            length_s: 10.0,
            job_s: 10.5,
            available_s: 40.0,
            lost_s: 4.0,
            start_up_s: 0.0,
            breakdown: Breakdown::default(),
            clocks: ClockTrust::Full,
            is_whole: true,
            has_errors: false,
            has_loop: true,
            has_gaps: false,
        }
    }

    fn with_unexplained(unexplained_s: f64) -> Evidence {
        let breakdown = Breakdown { unexplained_s, overlong_s: unexplained_s, ..run().breakdown };
        Evidence { lost_s: 20.0, breakdown, ..run() }
    }

    fn verdict(run: Evidence, gains: &[(DiagnosisKind, f64)]) -> Verdict {
        let proposals = gains.iter().map(|&(kind, gain)| Diagnosis::new(kind, Vec::new(), gain));
        judge(&run, None, proposals.collect(), None)
    }

    fn gains(verdict: &Verdict) -> Vec<(DiagnosisKind, f64)> {
        verdict.diagnoses.iter().map(|it| (it.kind, it.gain_s)).collect()
    }

    #[test]
    fn each_kind_must_meet_its_bar_and_the_greatest_gain_leads() {
        let found =
            verdict(run(), &[(SlowRank, 0.6), (MovingImbalance, 0.9), (Transfer, 1.4), (Io, 2.0)]);
        assert_eq!(gains(&found), [(Io, 2.0), (SlowRank, 0.6)]);
        assert_eq!((found.diagnoses[0].cost_s, found.health), (8.0, Health::Unproven));
    }

    #[test]
    fn only_a_whole_run_with_sound_clocks_and_no_errors_is_healthy() {
        assert_eq!(verdict(run(), &[(SlowRank, 0.4)]).health, Health::Healthy);
        for run in [
            Evidence { is_whole: false, ..run() },
            Evidence { has_errors: true, ..run() },
            Evidence { clocks: ClockTrust::None, ..run() },
        ] {
            assert_eq!(verdict(run, &[]).health, Health::Unproven);
        }
    }

    #[test]
    fn a_job_that_is_all_start_up_has_no_diagnosis() {
        let found = verdict(Evidence { job_s: 1000.0, lost_s: 30.0, ..run() }, &[(SlowRank, 7.0)]);
        assert_eq!((gains(&found), found.health), (vec![], Health::TooShort));
    }

    #[test]
    fn a_moment_without_a_loop_is_not_judged() {
        let run =
            Evidence { length_s: 0.04, job_s: 0.08, available_s: 0.16, lost_s: 0.12, ..run() };
        let found = |has_loop| verdict(Evidence { has_loop, ..run }, &[(SlowRank, 0.02)]);
        assert_eq!((found(false).health, found(true).diagnoses.len()), (Health::TooShort, 1));
    }

    #[test]
    fn a_run_that_loses_much_is_never_healthy() {
        let run = Evidence { lost_s: 12.0, ..run() };
        assert_eq!(gains(&verdict(run, &[(Transfer, 1.0), (Io, 0.9)])), [(Transfer, 1.0)]);
        let found = verdict(run, &[(SlowRank, 0.1)]);
        assert_eq!((gains(&found), found.doubt), (vec![(Unexplained, 3.0)], Doubt::NoCure));
    }

    #[test]
    fn nobody_is_named_where_the_verdict_could_be_overturned() {
        assert_eq!(
            gains(&verdict(with_unexplained(8.0), &[(SlowRank, 1.0)])),
            [(Unexplained, 3.0)]
        );
        let vague = Evidence { clocks: ClockTrust::Vague, lost_s: 20.0, ..run() };
        assert_eq!(
            gains(&verdict(vague, &[(SlowRank, 1.0), (Serialization, 2.0)])),
            [(Unexplained, 2.0), (SlowRank, 1.0)]
        );
    }

    #[test]
    fn lost_records_are_not_taken_for_work() {
        let run = Evidence { has_gaps: true, lost_s: 20.0, ..run() };
        let found = |kind, ranks| judge(&run, None, vec![Diagnosis::new(kind, ranks, 2.0)], None);
        assert_eq!(gains(&found(SlowRank, vec![1])), [(SlowRank, 2.0)]);
        let found = found(MovingImbalance, Vec::new());
        assert_eq!((gains(&found), found.doubt), (vec![(Unexplained, 2.0)], Doubt::LostRecords));
    }

    #[test]
    fn a_slow_link_explains_overlong_calls() {
        assert_eq!(gains(&verdict(with_unexplained(16.0), &[(SlowLink, 4.0)])), [(SlowLink, 4.0)]);
    }

    #[test]
    fn extra_work_is_named_from_own_clocks_only_where_time_is_unexplained() {
        let detail = Detail::Work(Work { is_from_own_clocks: true, ..Work::default() });
        let extra = Diagnosis { detail, ..Diagnosis::new(SlowRank, vec![1], 4.0) };
        let found = |run| gains(&judge(&run, None, Vec::new(), Some(extra.clone())));
        assert_eq!(found(with_unexplained(16.0)), [(SlowRank, 4.0)]);
        assert_eq!(found(run()), []);
    }
}
