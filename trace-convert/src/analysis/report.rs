//! The report's data, and the passes that gather it.

use serde::{Serialize, Serializer};
use trace_format::Warnings;

use super::names::Names;
use super::overview::Overview;
use super::pass::Sums;
use super::profile::{CallRow, Profile, StateRow, VolumeRow};
use super::ranks::{Efficiency, Lifetimes, RankRow, TaskTime};
use super::traffic::{CollectiveRow, PairRow, SizeRow, Traffic};
use super::waits::{WaitRow, Waits};
use crate::clock;
use crate::error::Result;
use crate::selection::Selection;
use crate::text::{counted, duration};

/// What [`Selection::report`] finds. [`render::report`](crate::render::report) writes it.
#[derive(Serialize)]
pub struct Report {
    #[serde(skip)]
    pub(crate) format: String,
    #[serde(skip)]
    pub(crate) duration_s: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) efficiency: Option<Efficiency>,
    pub(crate) task_time: TaskTime,
    pub(crate) ranks: Vec<RankRow>,
    pub(crate) waits: Vec<WaitRow>,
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
    #[serde(skip)]
    pub(crate) overview: Option<Overview>,
}

impl Selection {
    /// Finds where the time went, and who waited for whom.
    ///
    /// # Errors
    ///
    /// As for [`Self::items`].
    pub fn report(&self) -> Result<Report> {
        Report::new(self)
    }
}

impl Report {
    fn new(selection: &Selection) -> Result<Self> {
        let trace = selection.trace();
        let clock = selection.run().clock_summary()?;
        let names = Names::new(trace);
        let overview = Some(Overview::new(selection));
        let mut sums = Sums {
            profile: Profile::new(trace, &names),
            traffic: Traffic::new(trace, &names),
            lifetimes: Lifetimes::new(selection, &names),
            waits: Waits::new(selection, &names, &clock, overview),
        };
        let mut warnings = selection.warnings();
        warnings.merge(sums.gather(selection)?);

        let Sums { profile, traffic, lifetimes, waits } = sums;
        let ledger = waits.finish(&mut warnings);
        let ranks = RankRow::all(selection, &lifetimes, &profile, &ledger);
        let task_time = TaskTime::new(&ranks);
        let profile = profile.finish(&ranks, &task_time);
        let traffic = traffic.finish(&task_time, &profile.sent, &mut warnings);
        Ok(Self {
            format: trace.format().to_string(),
            duration_s: lifetimes.duration(),
            efficiency: Efficiency::new(&ranks),
            task_time,
            ranks,
            waits: ledger.rows(&names),
            states: profile.states,
            calls: profile.calls,
            sent: profile.sent,
            io: profile.io,
            collectives: traffic.collectives,
            message_sizes: traffic.sizes,
            pairs: traffic.pairs,
            clock,
            warnings,
            overview: ledger.overview,
        })
    }

    /// What was damaged, guessed or left out.
    pub fn warnings(&self) -> &Warnings {
        &self.warnings
    }

    /// What the report is about, such as `4 ranks, 1.50 s, CLOG2`.
    pub(crate) fn subject(&self) -> String {
        let ranks = counted(self.ranks.len() as u64, "rank");
        format!("{ranks}, {}, {}", duration(self.duration_s), self.format)
    }

    /// The seconds that the ranks had between them, with each thread that calls MPI as a rank.
    pub(crate) fn available_s(&self) -> f64 {
        self.ranks.iter().map(|rank| rank.app_time_s * rank.mpi_threads.max(1) as f64).sum()
    }
}

fn as_sentences<S: Serializer>(warnings: &Warnings, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(warnings.iter().map(ToString::to_string))
}
