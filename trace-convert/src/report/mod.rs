//! Where the time went, and who waited for whom.
//!
//! A [`pass`] feeds the timeline to [`profile`], [`traffic`] and [`waits`]. Their sums make a
//! [`Report`], which is the JSON as it stands. [`findings`] puts it into words and [`tables`] into
//! rows, for both the [`text`] and the [`html`] page.

mod findings;
mod html;
mod names;
mod numbers;
mod overview;
mod pass;
mod profile;
mod ranks;
mod tables;
mod text;
mod traffic;
mod waits;

use std::io::{self, Write};

use anyhow::Result;
use serde::{Serialize, Serializer};
use trace_format::Warnings;

use crate::clock;
use crate::console::{PrintableJson, counted, duration};
use crate::pipeline::Pipeline;
use names::Names;
use overview::Overview;
use pass::Sums;
use profile::{CallRow, Profile, StateRow, VolumeRow};
use ranks::{Efficiency, Lifetimes, RankRow, TaskTime};
pub use traffic::sent_bytes;
use traffic::{CollectiveRow, PairRow, SizeRow, Traffic};
use waits::{WaitRow, Waits};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Text,
    Json,
    Html,
}

#[derive(Serialize)]
pub struct Report {
    format: String,
    duration_s: f64,
    findings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    efficiency: Option<Efficiency>,
    task_time: TaskTime,
    ranks: Vec<RankRow>,
    waits: Vec<WaitRow>,
    states: Vec<StateRow>,
    calls: Vec<CallRow>,
    sent: Vec<VolumeRow>,
    io: Vec<VolumeRow>,
    collectives: Vec<CollectiveRow>,
    message_sizes: Vec<SizeRow>,
    pairs: Vec<PairRow>,
    clock: clock::Summary,
    #[serde(serialize_with = "as_sentences")]
    warnings: Warnings,
    #[serde(skip)]
    overview: Option<Overview>,
}

impl Report {
    /// Analyses what the cut keeps, as far as `form` shows it.
    pub fn new(pipeline: &Pipeline, form: Form) -> Result<Self> {
        let trace = &pipeline.trace;
        let clock = pipeline.clocks.summary(trace);
        let names = Names::new(trace);
        let overview = (form == Form::Html).then(|| Overview::new(pipeline));
        let mut sums = Sums {
            profile: Profile::new(trace, &names),
            traffic: Traffic::new(trace, &names),
            lifetimes: Lifetimes::new(pipeline, &names),
            waits: Waits::new(pipeline, &names, &clock, overview),
        };
        let mut warnings = pipeline.warnings();
        warnings.merge(sums.gather(pipeline)?);

        let Sums { profile, traffic, lifetimes, waits } = sums;
        let ledger = waits.finish(&mut warnings);
        let ranks = RankRow::all(pipeline, &lifetimes, &profile, &ledger);
        let task_time = TaskTime::new(&ranks);
        let profile = profile.finish(&ranks, &task_time);
        let traffic = traffic.finish(&task_time, &profile.sent, &mut warnings);
        let mut report = Self {
            format: trace.format().to_string(),
            duration_s: lifetimes.duration(),
            findings: Vec::new(),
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
        };
        report.findings = findings::of(&report);
        Ok(report)
    }

    pub fn warnings(&self) -> &Warnings {
        &self.warnings
    }

    /// `verbose` adds each rank's figures to the text and the page. JSON always has them.
    pub fn write(&self, form: Form, verbose: bool, out: &mut impl Write) -> io::Result<()> {
        match form {
            Form::Text => text::write(self, verbose, out),
            Form::Html => write!(out, "{}", html::Page { report: self, verbose }),
            Form::Json => {
                serde_json::to_writer_pretty(PrintableJson(&mut *out), self)?;
                writeln!(out)
            }
        }
    }

    /// What the report is about, such as `4 ranks, 1.50 s, CLOG2`.
    fn subject(&self) -> String {
        let ranks = counted(self.ranks.len() as u64, "rank");
        format!("{ranks}, {}, {}", duration(self.duration_s), self.format)
    }

    /// The seconds that the ranks had between them, with each thread that calls MPI as a rank.
    fn available_s(&self) -> f64 {
        self.ranks.iter().map(|rank| rank.app_time_s * rank.mpi_threads.max(1) as f64).sum()
    }
}

fn as_sentences<S: Serializer>(warnings: &Warnings, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(warnings.iter().map(ToString::to_string))
}
