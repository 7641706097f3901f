//! The report's data, put together from the passes that gather it.

use std::fmt;

use serde::{Serialize, Serializer};
use trace_format::{SiteId, Warnings};

use super::causes::{Causes, CriticalRow, DelayRow};
use super::diagnosis::{Breakdown, ClockTrust, Diagnosis, Evidence, diagnose};
use super::hang::Hang;
use super::ledger::{Ledger, WaitRow};
use super::names::Names;
use super::numbers::percent;
use super::overview::Overview;
use super::pass::{Sums, sum_up};
use super::phases::{self, PhaseRow};
use super::places::{Place, Places};
use super::profile::{CallRow, Profile, Rows, StateRow, VolumeRow};
use super::ranks::{Efficiency, RankRow, RankWaits, TaskTime};
use super::site::SiteKeys;
use super::stream::{PathSegment, Streams, Wait};
use super::tracing::{Traced, trace_waits};
use super::traffic::{CollectiveRow, PairRow, SizeRow};
use crate::clock;
use crate::error::Result;
use crate::rank_index::{PerRank, RankIndex};
use crate::run::Run;
use crate::selection::Selection;

/// What [`Selection::report`] finds. [`render::report`](crate::render::report) writes it.
#[derive(Serialize)]
pub struct Report {
    #[serde(skip)]
    pub(crate) duration_s: f64,
    #[serde(skip)]
    pub(crate) diagnoses: Vec<Diagnosis>,
    pub(crate) hang: Option<Hang>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) efficiency: Option<Efficiency>,
    pub(crate) task_time: TaskTime,
    pub(crate) breakdown: Breakdown,
    #[serde(skip)]
    pub(crate) clock_trust: ClockTrust,
    #[serde(skip)]
    pub(crate) polled_for: Option<u32>,
    pub(crate) ranks: Vec<RankRow>,
    pub(crate) waits: Vec<WaitRow>,
    pub(crate) delays: Vec<DelayRow>,
    pub(crate) critical_path: Vec<CriticalRow>,
    /// The seconds after the trace's first record between which the costliest wait lies.
    pub(crate) worst_moment: Option<[f64; 2]>,
    pub(crate) phases: Vec<PhaseRow>,
    pub(crate) sites: Vec<SiteSum>,
    pub(crate) states: Vec<StateRow>,
    pub(crate) calls: Vec<CallRow>,
    pub(crate) sent: Vec<VolumeRow>,
    pub(crate) io: Vec<VolumeRow>,
    pub(crate) collectives: Vec<CollectiveRow>,
    pub(crate) message_sizes: Vec<SizeRow>,
    pub(crate) pairs: Vec<PairRow>,
    pub(crate) clock: clock::Summary,
    #[serde(serialize_with = "as_sentences")]
    pub(crate) warnings: Warnings,
    /// Those of `warnings` that come from the search for waits.
    #[serde(skip)]
    pub(crate) wait_warnings: Warnings,
    /// The profile for each call site, if the trace has any.
    #[serde(skip)]
    pub(crate) by_site: Option<Rows>,
    #[serde(skip)]
    pub(crate) costliest_work: Option<Place>,
    #[serde(skip)]
    pub(crate) overview: Overview,
    #[serde(skip)]
    streams: Streams,
}

/// The calls of one function from one site.
#[derive(Serialize)]
pub(crate) struct SiteSum {
    #[serde(skip)]
    pub id: Option<SiteId>,
    #[serde(flatten)]
    pub site: SiteKeys,
    pub call: String,
    pub count: u64,
    pub total_s: f64,
    pub wait_s: f64,
}

impl Selection {
    /// Finds where the time went, who waited for whom, and why.
    ///
    /// # Errors
    ///
    /// As for [`Self::items`], or if a scratch file cannot be kept.
    pub fn report(&self) -> Result<Report> {
        self.run().clocks().check_are_own()?;
        let names = Names::new(self.trace());
        let profile = || Ok((sum_up(self, &names)?, self.run().clock_summary()?));
        let (summed, traced): (Result<_>, _) =
            self.context().join(profile, || trace_waits(self, &names));
        let (sums, clock) = summed?;
        Report::new(self, &names, sums, traced?, clock)
    }
}

impl Report {
    fn new(
        selection: &Selection,
        names: &Names<'_>,
        sums: Sums<'_>,
        traced: Traced,
        clock: clock::Summary,
    ) -> Result<Self> {
        let Sums { profile, traffic, mut overview, warnings: unpaired } = sums;
        let mut warnings = selection.warnings();
        warnings.merge(unpaired);
        warnings.merge(traced.warnings.clone());

        let kept_ranks = selection.ranks().count();
        let places = Places { trace: selection.trace(), names, paths: &traced.paths };
        let ledger = Ledger::new(selection, names, &traced, &clock, &mut overview)?;
        let causes = Causes::new(&places, &traced, kept_ranks);
        let phases = phases::rows(&places, &traced, &ledger, kept_ranks);
        let ranks = rank_rows(selection, &traced, &profile, &ledger, &causes);
        let task_time = TaskTime::new(&ranks);
        let (Rows { states, calls, sent, io }, by_site) = profile.finish(&ranks, &task_time);
        let all_bytes = sent.iter().map(|row| row.volume.bytes as f64).sum();
        let traffic = traffic.finish(&task_time, all_bytes, &mut warnings);
        let sites =
            site_sums(selection, by_site.as_ref().map_or(&calls, |rows| &rows.calls), &ledger);
        let breakdown = breakdown(&ranks, &calls, &ledger);

        let messages = message_counts(selection, &traffic.pairs);
        let evidence = |(index, row)| Evidence {
            row,
            causes: &causes.ranks[index],
            messages: messages[index],
        };
        let evidence: Vec<_> = selection.indices().zip(&ranks).map(evidence).collect();
        let clock_trust = match clock.backward_after {
            0 if 2.0 * ledger.doubtful <= breakdown.wait_s => ClockTrust::Full,
            0 => ClockTrust::Vague,
            _ => ClockTrust::None,
        };
        let hang = selection.run().hang()?;
        let diagnoses = diagnose(&evidence, &breakdown, clock_trust, hang.as_ref());

        let Traced { locations, lifetimes, paths, waits, costs, warnings: wait_warnings, .. } =
            traced;
        let origin = selection.run().origin().seconds();
        let critical_path = costs.critical_path;
        Ok(Self {
            wait_warnings,
            duration_s: lifetimes.duration(selection.indices()),
            diagnoses,
            hang,
            efficiency: Efficiency::new(&ranks),
            task_time,
            breakdown,
            clock_trust,
            polled_for: ledger.polled_for,
            ranks,
            waits: ledger.rows,
            delays: causes.delays,
            critical_path: causes.critical_path,
            worst_moment: costs
                .worst
                .map(|worst| [worst.wait.start - origin, worst.wait.end - origin]),
            phases,
            sites,
            states,
            calls,
            sent,
            io,
            collectives: traffic.collectives,
            message_sizes: traffic.sizes,
            pairs: traffic.pairs,
            clock,
            warnings,
            by_site,
            costliest_work: causes.costliest_work,
            overview,
            streams: Streams {
                run: selection.run().clone(),
                locations,
                paths,
                waits,
                critical_path,
            },
        })
    }

    /// Why the run takes longer than it need, the costliest reason first, after any hang. A healthy run has none.
    pub fn diagnoses(&self) -> &[Diagnosis] {
        &self.diagnoses
    }

    /// Why the job has stopped making progress, if it has.
    pub fn hang(&self) -> Option<&Hang> {
        self.hang.as_ref()
    }

    /// Every wait among the selected ranks, in the order of their ends and over the whole run.
    /// They are read from scratch space, which can fail.
    pub fn waits(&self) -> impl Iterator<Item = Result<Wait>> {
        self.streams.waits()
    }

    /// The critical path through the selected ranks, from the start of the whole run to its end.
    pub fn critical_path(&self) -> impl Iterator<Item = Result<PathSegment>> {
        self.streams.critical_path()
    }

    /// What was damaged, guessed or left out.
    pub fn warnings(&self) -> &Warnings {
        &self.warnings
    }

    pub(crate) fn run(&self) -> &Run {
        &self.streams.run
    }

    /// The seconds that the ranks had between them, of which shares "of the run" are taken.
    pub(crate) fn available_s(&self) -> f64 {
        self.ranks.iter().map(RankRow::available_s).sum()
    }

    pub(crate) fn wait_s(&self) -> f64 {
        self.ranks.iter().map(|row| row.waits.wait_s).sum()
    }

    pub(crate) fn uncertain_wait_s(&self) -> f64 {
        self.ranks.iter().map(|row| row.waits.uncertain_wait_s).sum()
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Report").field("diagnoses", &self.diagnoses).finish_non_exhaustive()
    }
}

fn rank_rows(
    selection: &Selection,
    traced: &Traced,
    profile: &Profile<'_>,
    ledger: &Ledger,
    causes: &Causes,
) -> Vec<RankRow> {
    let is_rooted = |waits: &RankWaits| waits.late_broadcast_s.or(waits.early_reduce_s).is_some();
    let has_roots = profile.knows_roots || ledger.ranks.iter().any(is_rooted);
    let row = |index: RankIndex| {
        let (rank, calls, mut waits) =
            (index.rank(selection.trace()), profile.rank(index), ledger.ranks[index].clone());
        for seconds in [&mut waits.late_broadcast_s, &mut waits.early_reduce_s] {
            *seconds = seconds.or(has_roots.then_some(0.0));
        }
        let app_time_s = traced.lifetimes.app_time(index);
        RankRow {
            rank: rank.number(),
            host: rank.host().map(str::to_owned),
            app_time_s,
            mpi_time_s: calls.seconds,
            mpi_percent: percent(calls.seconds, app_time_s),
            mpi_threads: calls.threads.count(),
            paused_s: traced.lifetimes.paused(index),
            caused_wait_s: causes.ranks[index].total(),
            critical_path_s: causes.ranks[index].critical_path_s,
            unexplained_s: (calls.seconds - traced.examined[index].max(waits.in_calls_s()))
                .max(0.0),
            waits,
        }
    };
    selection.indices().map(row).collect()
}

fn site_sums(selection: &Selection, calls: &[CallRow], ledger: &Ledger) -> Vec<SiteSum> {
    let sum = |row: &CallRow| SiteSum {
        id: row.key.1,
        site: SiteKeys::of(row.key.1.and_then(|site| selection.trace().sites().get(site.index()))),
        call: row.name.clone(),
        count: row.time.count,
        total_s: row.time.total_s,
        wait_s: ledger.by_site.get(&row.key).copied().unwrap_or(0.0),
    };
    calls.iter().map(sum).collect()
}

fn breakdown(ranks: &[RankRow], calls: &[CallRow], ledger: &Ledger) -> Breakdown {
    let sum = |of: fn(&RankRow) -> f64| ranks.iter().map(of).sum::<f64>();
    let (wait_s, unexplained_s) = (sum(|row| row.waits.in_calls_s()), sum(|row| row.unexplained_s));
    let busy = (sum(|row| row.mpi_time_s) - wait_s - unexplained_s).max(0.0);
    let waited_in = |call: &CallRow| {
        ledger
            .rows
            .iter()
            .filter(|row| row.call == call.name)
            .map(|row| row.sum.total_s)
            .sum::<f64>()
    };
    let in_files = calls
        .iter()
        .filter(|call| call.io)
        .fold(0.0, |sum, call| sum + call.time.total_s - waited_in(call));
    let io_s = in_files.clamp(0.0, busy);
    let untraced_wait_s =
        sum(|row| row.waits.wait_s - row.waits.idle_s - row.caused_wait_s).max(0.0);
    Breakdown {
        wait_s,
        transfer_s: busy - io_s,
        io_s,
        unexplained_s,
        untraced_wait_s,
        between_polls_s: sum(|row| row.waits.between_polls_s),
    }
}

/// How many messages each rank sent and received.
fn message_counts(selection: &Selection, pairs: &[PairRow]) -> PerRank<u64> {
    let mut counts = PerRank::new(selection.trace(), |_| 0);
    for pair in pairs {
        for rank in [pair.from, pair.to]
            .into_iter()
            .filter_map(|rank| RankIndex::of(selection.trace(), rank))
        {
            counts[rank] += pair.flow.messages;
        }
    }
    counts
}

fn as_sentences<S: Serializer>(warnings: &Warnings, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(warnings.iter().map(ToString::to_string))
}
