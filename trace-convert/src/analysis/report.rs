//! The report's data, put together from the passes that gather it.

use std::fmt;

use serde::{Serialize, Serializer};
use trace_format::{Fact, SiteId, Warnings};

use super::causes::{Causes, CriticalRow, DelayRow};
use super::check::Misuse;
use super::diagnosis::{Breakdown, ClockTrust, Diagnosis};
use super::hang::Hang;
use super::ledger::{Ledger, WaitRow};
use super::names::Names;
use super::numbers::{percent, ratio};
use super::obstacles::Obstacles;
use super::overview::Overview;
use super::pass::Sums;
use super::phases::{self, PhaseRow};
use super::places::{CodePlace, Places};
use super::prediction::Predictions;
use super::profile::{CallRow, Profile, ProfileRows, RankCalls, StateRow, VolumeRow};
use super::ranks::{Efficiency, RankRow, RankWaits, TaskTime};
use super::samples::{Flame, FunctionRow, ResourceRow, Samples};
use super::site::NamedSite;
use super::steps::Steps;
use super::stream::{PathSegment, Streams, Wait};
use super::tracing::{Traced, trace_waits};
use super::traffic::{CollectiveRow, PairRow, SizeRow};
use super::training::Training;
use super::verdict::{CallFacts, Case, Decision, Verdict};
use super::waits::Dependency;
use crate::clock;
use crate::error::Result;
use crate::rank_index::RankIndex;
use crate::run::Run;
use crate::scratch::{Sorted, Tape};
use crate::selection::Selection;

/// What [`Selection::report`] finds. [`render::report`](crate::render::report) writes it.
///
/// Its fields are the keys of `report --json`, which `docs/reference/json.md` defines. A name that ends in
/// `_s` is in seconds.
///
/// ```
/// # let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/mpe/stencil");
/// let report = trace_convert::Run::open([folder])?.whole().report()?;
/// let waiting: f64 = report.ranks.iter().map(|rank| rank.waits.wait_s).sum();
/// let caused: f64 = report.delays.iter().map(|delay| delay.cost_s).sum();
/// assert!(0.0 < caused && caused <= waiting + 1e-9);
/// assert!(report.calls.iter().any(|call| call.name == "MPI_Waitall"));
/// # Ok::<(), trace_convert::Error>(())
/// ```
#[derive(Serialize)]
pub struct Report {
    /// The time from the first record of any kept rank to the last, within the window.
    #[serde(skip)]
    pub duration_s: f64,
    #[serde(skip)]
    pub(crate) verdict: Verdict,
    pub(crate) hang: Option<Hang>,
    /// The errors in the use of MPI, in the whole run.
    pub errors: Vec<Misuse>,
    /// What a replay makes of the run, unless too much of its time is unexplained.
    pub predictions: Option<Predictions>,
    /// Its main loop, if it has one.
    pub steps: Option<Steps>,
    /// The POP metrics, unless a rank calls MPI from several threads, or none calls it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub efficiency: Option<Efficiency>,
    /// How the time of the ranks varies.
    pub task_time: TaskTime,
    /// What their time in MPI went on.
    pub breakdown: Breakdown,
    #[serde(skip)]
    pub(crate) clock_trust: ClockTrust,
    #[serde(skip)]
    pub(crate) polled_for: Option<u32>,
    /// Each rank, in order.
    pub ranks: Vec<RankRow>,
    /// The waiting by pattern and function, the most first. [`Self::waits`] has each wait.
    #[serde(rename = "waits")]
    pub wait_sums: Vec<WaitRow>,
    /// The 1,000 costliest delays, the costliest first.
    pub delays: Vec<DelayRow>,
    /// The 1,000 places that are longest on the [critical path](Self::critical_path).
    #[serde(rename = "critical_path")]
    pub critical_places: Vec<CriticalRow>,
    /// The seconds after the trace's first record between which the costliest wait lies.
    pub worst_moment: Option<[f64; 2]>,
    /// The states that the user marked, the longest first.
    pub phases: Vec<PhaseRow>,
    /// The MPI time by call site, the most first.
    pub sites: Vec<SiteRow>,
    /// Every state by its name, the longest first.
    pub states: Vec<StateRow>,
    /// The MPI time by function, the most first.
    pub calls: Vec<CallRow>,
    /// The sampled time outside MPI by function, the most of its own first. It has 1,000 at most.
    pub functions: Vec<FunctionRow>,
    /// What the kernel has counted for each rank that was sampled.
    pub resources: Vec<ResourceRow>,
    /// The stacks of all ranks, and those of the ranks that are late against the others'.
    #[serde(skip)]
    pub(crate) flame: Option<Flame>,
    #[serde(skip)]
    pub(crate) late_flame: Option<(Vec<u32>, Flame)>,
    /// The bytes that each function sent, the most first.
    pub sent: Vec<VolumeRow>,
    /// The bytes that each function read or wrote, the most first.
    pub io: Vec<VolumeRow>,
    /// The time in collective calls by their sizes, the most first.
    pub collectives: Vec<CollectiveRow>,
    /// The bytes of messages by their sizes, the most first.
    pub message_sizes: Vec<SizeRow>,
    /// Each pair of ranks that communicated, by sender and receiver.
    pub pairs: Vec<PairRow>,
    /// Who holds up a job whose calls run beside its computation, as PyTorch's do. It then has no
    /// efficiency, delays, phases or critical path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub training: Option<Training>,
    /// What each rank's clock needed.
    pub clock: clock::Summary,
    #[serde(serialize_with = "as_sentences")]
    pub(crate) warnings: Warnings,
    /// Those of `warnings` that come from the search for waits.
    #[serde(skip)]
    pub(crate) wait_warnings: Warnings,
    /// The profile for each call site, if the trace has any.
    #[serde(skip)]
    pub(crate) by_site: Option<ProfileRows>,
    #[serde(skip)]
    pub(crate) costliest_work: Option<CodePlace>,
    /// The longest time of any rank, without what its log has dropped.
    #[serde(skip)]
    pub(crate) length_s: f64,
    /// The seconds after the trace's first record between which the ranks run the program.
    #[serde(skip)]
    pub(crate) program_s: [f64; 2],
    #[serde(skip)]
    pub(crate) overview: Overview,
    #[serde(skip)]
    streams: Streams,
}

/// The calls of one function from one site.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SiteRow {
    #[serde(skip)]
    pub(crate) id: Option<SiteId>,
    /// Where they are made.
    #[serde(flatten)]
    pub site: NamedSite,
    /// The MPI function.
    pub call: String,
    /// How many there are.
    pub count: u64,
    /// Their time.
    pub total_s: f64,
    /// The part of that which is waiting.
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
        let clock = self.run().clock_summary()?;
        let (sums, traced, dependencies) = trace_waits(self, &names, &clock)?;
        let report = Report::new(self, &names, sums, (traced, dependencies), clock)?;
        if self.trace().knows(Fact::Overlap) { report.of_training(self) } else { Ok(report) }
    }
}

impl Report {
    fn new(
        selection: &Selection,
        names: &Names<'_>,
        sums: Sums<'_>,
        (traced, dependencies): (Traced, Sorted<Dependency>),
        clock: clock::Summary,
    ) -> Result<Self> {
        let Sums { profile, traffic, samples, warnings: unpaired, .. } = sums;
        let samples = Samples::new(selection.trace(), samples);
        let mut warnings = selection.warnings();
        warnings.merge(unpaired);
        warnings.merge(traced.warnings.clone());

        let kept_ranks = selection.ranks().count();
        let places = Places { trace: selection.trace(), names, paths: &traced.itineraries.paths };
        let ledger = &traced.ledger;
        let causes = Causes::new(&places, &traced, kept_ranks);
        let phases = phases::rows(&places, &traced, &profile, kept_ranks);
        let ranks = rank_rows(selection, &traced, &profile, &causes);
        let task_time = TaskTime::new(&ranks);
        let (ProfileRows { states, calls, sent, io }, by_site) = profile.finish(&ranks, &task_time);
        let all_bytes = sent.iter().map(|row| row.volume.bytes as f64).sum();
        let traffic = traffic.finish(&task_time, all_bytes, &mut warnings);
        let sites =
            site_sums(selection, by_site.as_ref().map_or(&calls, |rows| &rows.calls), ledger);
        let mut breakdown = breakdown(
            &ranks,
            &calls,
            ledger,
            selection.indices().map(|it| traced.overlong[it]).sum(),
        );

        let clock_trust = match clock.backward_after {
            0 if 2.0 * ledger.doubtful <= breakdown.wait_s => ClockTrust::Full,
            0 => ClockTrust::Vague,
            _ => ClockTrust::None,
        };
        let hang = selection.run().hang()?;
        let (first, last) = traced.lifetimes.logged(selection.indices());
        let duration_s = selection.window().seconds_of(first, last);
        let length_s = ranks.iter().map(|row| row.app_time_s).fold(0.0, f64::max);

        let volumes = by_site.as_ref().map_or((&sent, &io), |rows| (&rows.sent, &rows.io));
        let obstacles = Obstacles::new(&samples, &traced, names, length_s);
        breakdown.no_core_s = obstacles.in_transfer_s.min(breakdown.transfer_s)
            + obstacles.in_overlong_s.min(breakdown.overlong_s);
        let case = Case {
            selection,
            places: &places,
            traced: &traced,
            ranks: &ranks,
            causes: &causes.ranks,
            pairs: &traffic.pairs,
            calls: &CallFacts {
                sites: &sites,
                sent: volumes.0,
                io: volumes.1,
                sizes: &traffic.sizes,
                ranks: kept_ranks,
            },
            samples: &samples,
            obstacles: &obstacles,
            breakdown,
            clocks: clock_trust,
            hang: hang.as_ref(),
            has_unfinished_calls: states.iter().any(|row| row.mpi && row.unfinished > 0),
            length_s,
        };
        let Decision { verdict, predictions, steps, errors } = case.decide(dependencies)?;
        let on_ideal_network = predictions
            .filter(|_| clock_trust == ClockTrust::Full)
            .map(|it| ratio(it.ideal_network_s, length_s));

        let late = verdict.diagnoses.iter().find(|it| hang.is_none() && it.work().is_some());
        let late_flame =
            late.and_then(|it| Some((it.ranks.clone(), samples.flame(Some(&it.ranks))?)));

        let program = traced.lifetimes.program(selection.indices());
        let Traced { locations, itineraries, waits, ledger, costs, overview, .. } = traced;
        let origin = selection.run().origin().seconds();
        let critical_path = costs.critical_path;
        Ok(Self {
            wait_warnings: traced.warnings,
            duration_s,
            verdict,
            hang,
            errors,
            predictions,
            steps,
            efficiency: Efficiency::new(&ranks, on_ideal_network),
            task_time,
            breakdown,
            clock_trust,
            polled_for: ledger.polled_for,
            ranks,
            wait_sums: ledger.rows,
            delays: causes.delays,
            critical_places: causes.critical_path,
            worst_moment: costs
                .worst
                .map(|worst| [worst.wait.start - origin, worst.wait.end - origin]),
            phases,
            sites,
            states,
            calls,
            functions: samples.function_rows(),
            resources: samples.resource_rows(),
            flame: samples.flame(None),
            late_flame,
            sent,
            io,
            collectives: traffic.collectives,
            message_sizes: traffic.sizes,
            pairs: traffic.pairs,
            training: None,
            clock,
            warnings,
            by_site,
            costliest_work: causes.costliest_work,
            length_s,
            program_s: program.map(|time| time.seconds() - origin),
            overview,
            streams: Streams {
                run: selection.run().clone(),
                locations,
                paths: itineraries.paths,
                waits,
                critical_path,
            },
        })
    }

    /// Replaces all that takes a thread in a call for a rank that does nothing else.
    fn of_training(mut self, selection: &Selection) -> Result<Self> {
        let training = Training::new(selection, self.waits())?;
        self.verdict.diagnoses = training.diagnose(self.clock_trust);
        self.worst_moment =
            training.worst_wait.map(|times| times.map(|it| it - self.run().origin()));
        for (row, own) in self.ranks.iter_mut().zip(&training.ranks) {
            (row.caused_wait_s, row.critical_path_s) = (own.caused_s, 0.0);
        }
        (self.efficiency, self.costliest_work, self.delays, self.critical_places, self.phases) =
            Default::default();
        self.streams.critical_path = Tape::new(&selection.context().temp_dir);
        Ok(Self { training: Some(training), ..self })
    }

    /// Why the run takes longer than it need, the greatest gain first, after any hang. A healthy run has none.
    pub fn diagnoses(&self) -> &[Diagnosis] {
        &self.verdict.diagnoses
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
        f.debug_struct("Report").field("diagnoses", &self.diagnoses()).finish_non_exhaustive()
    }
}

fn rank_rows(
    selection: &Selection,
    traced: &Traced,
    profile: &Profile<'_>,
    causes: &Causes,
) -> Vec<RankRow> {
    let (ledger, no_calls) = (&traced.ledger, RankCalls::default());
    let is_rooted = |waits: &RankWaits| waits.late_broadcast_s.or(waits.early_reduce_s).is_some();
    let has_roots = profile.knows_roots || ledger.ranks.iter().any(is_rooted);
    let row = |index: RankIndex| {
        let (rank, mut waits) = (index.rank(selection.trace()), ledger.ranks[index].clone());
        let calls = profile.rank(rank.number()).unwrap_or(&no_calls);
        for seconds in [&mut waits.late_broadcast_s, &mut waits.early_reduce_s] {
            *seconds = seconds.or(has_roots.then_some(0.0));
        }
        let busy = (calls.seconds - waits.in_calls_s()).max(0.0);
        let unexamined = (calls.seconds - traced.examined[index]).clamp(0.0, busy);
        let app_time_s = traced.lifetimes.app_time(index);
        RankRow {
            rank: rank.number(),
            host: rank.host().map(str::to_owned),
            app_time_s,
            mpi_time_s: calls.seconds,
            mpi_percent: percent(calls.seconds, app_time_s),
            mpi_threads: calls.threads.count(),
            paused_s: (traced.lifetimes.paused(index) - calls.dropped_seconds).max(0.0),
            dropped_s: calls.dropped_seconds,
            dropped_mpi_s: calls.dropped_mpi_seconds,
            caused_wait_s: causes.ranks[index].total(),
            critical_path_s: causes.ranks[index].critical_path_s,
            unexplained_s: (unexamined + traced.overlong[index]).min(busy),
            waits,
        }
    };
    selection.indices().map(row).collect()
}

fn site_sums(selection: &Selection, calls: &[CallRow], ledger: &Ledger) -> Vec<SiteRow> {
    let sum = |row: &CallRow| SiteRow {
        id: row.key.1,
        site: NamedSite::of(row.key.1.and_then(|site| selection.trace().sites().get(site.index()))),
        call: row.name.clone(),
        count: row.time.count,
        total_s: row.time.total_s,
        wait_s: ledger.by_site.get(&row.key).copied().unwrap_or(0.0),
    };
    calls.iter().map(sum).collect()
}

fn breakdown(ranks: &[RankRow], calls: &[CallRow], ledger: &Ledger, overlong: f64) -> Breakdown {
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
        overlong_s: overlong.clamp(0.0, unexplained_s),
        no_core_s: 0.0,
        untraced_wait_s,
        between_polls_s: sum(|row| row.waits.between_polls_s),
    }
}

fn as_sentences<S: Serializer>(warnings: &Warnings, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(warnings.iter().map(ToString::to_string))
}
