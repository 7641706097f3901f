//! What a comparison keeps of each run's report.

use serde::Serialize;
use trace_format::Warnings;

use crate::analysis::diagnosis::ClockTrust;
use crate::analysis::numbers::ratio;
use crate::analysis::places::{CallAt, CodePlace};
use crate::analysis::ranks::Efficiency;
use crate::analysis::{Diagnosis, DiagnosisKind, Pattern, Report};

#[derive(Serialize)]
pub struct Summary {
    pub name: String,
    pub ranks: usize,
    pub duration_s: f64,
    /// The longest time of any rank between `MPI_Init` and `MPI_Finalize`.
    pub runtime_s: f64,
    /// Whether every rank has a log, and finished it.
    pub complete: bool,
    pub efficiency: Option<Efficiency>,
    pub diagnoses: Vec<Fault>,
    #[serde(skip)]
    pub warnings: Warnings,
    #[serde(skip)]
    pub has_sites: bool,
    #[serde(skip)]
    pub clock_trust: ClockTrust,
    #[serde(skip)]
    pub amounts: Vec<Amount>,
}

/// A diagnosis, with the code where most of it arises if it comes from work.
#[derive(Serialize)]
pub struct Fault {
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    #[serde(skip)]
    pub place: Option<CodePlace>,
}

/// The time that one run spent on one subject.
#[derive(Clone)]
pub struct Amount {
    pub subject: Subject,
    /// On an average rank, or on the critical path.
    pub seconds: f64,
    /// On all ranks together.
    pub count: Option<u64>,
}

/// Something that time is spent on. The subjects of one kind divide a run in one way.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Subject {
    Part { name: Part },
    Call { name: String },
    Site(CallAt),
    Phase { name: String },
    Wait { pattern: Pattern, name: String },
    CriticalPath(Box<CodePlace>),
}

/// The parts that a rank's time adds up from.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Work,
    Waiting,
    Transfer,
    Io,
    Unexplained,
}

impl Summary {
    pub fn new(name: String, report: &Report) -> Self {
        let trace = report.run().trace();
        let fault = |diagnosis: &Diagnosis| Fault {
            diagnosis: diagnosis.clone(),
            place: place_of(report, diagnosis).cloned(),
        };
        Self {
            name,
            ranks: report.ranks.len(),
            duration_s: report.duration_s,
            runtime_s: report.task_time.app_time_s.max,
            complete: trace.ranks().len() == trace.world_size() as usize
                && trace.ranks().iter().all(|rank| rank.is_complete())
                && report.hang().is_none(),
            efficiency: report.efficiency.clone(),
            diagnoses: report.diagnoses().iter().map(fault).collect(),
            warnings: report.warnings().clone(),
            has_sites: report.by_site.is_some(),
            clock_trust: report.clock_trust,
            amounts: amounts(report).all,
        }
    }
}

fn place_of<'a>(report: &'a Report, diagnosis: &'a Diagnosis) -> Option<&'a CodePlace> {
    use DiagnosisKind::*;
    match diagnosis.kind {
        MovingImbalance | Serialization => report.costliest_work.as_ref(),
        _ => Some(&diagnosis.work()?.places.first()?.place),
    }
}

/// The amounts of one run, as they are gathered.
pub struct Amounts {
    ranks: usize,
    pub all: Vec<Amount>,
}

impl Amounts {
    pub fn new(ranks: usize) -> Self {
        Self { ranks, all: Vec::new() }
    }

    /// Takes the seconds of all ranks together, or those on the critical path.
    pub fn add(&mut self, mut subject: Subject, total_s: f64, count: Option<u64>) {
        let mut seconds = ratio(total_s, self.ranks as f64);
        match &mut subject {
            Subject::Call { name }
            | Subject::Phase { name }
            | Subject::Wait { name, .. }
            | Subject::Site(CallAt { call: Some(name), .. }) => *name = name.trim().to_owned(),
            Subject::CriticalPath(_) => seconds = total_s,
            Subject::Part { .. } | Subject::Site(_) => {}
        }
        self.all.push(Amount { subject, seconds, count });
    }
}

fn amounts(report: &Report) -> Amounts {
    let mut amounts = Amounts::new(report.ranks.len());
    let mut add = |subject, total_s, count| amounts.add(subject, total_s, count);
    for (name, total_s) in [
        (Part::Work, report.ranks.iter().map(|row| row.useful_s()).sum()),
        (Part::Waiting, report.wait_s()),
        (Part::Transfer, report.breakdown.transfer_s),
        (Part::Io, report.breakdown.io_s),
        (Part::Unexplained, report.breakdown.unexplained_s),
    ] {
        add(Subject::Part { name }, total_s, None);
    }
    for row in &report.calls {
        add(Subject::Call { name: row.name.clone() }, row.time.total_s, Some(row.time.count));
    }
    for row in &report.sites {
        let site = CallAt { call: Some(row.call.clone()), site: row.site.clone() };
        add(Subject::Site(site), row.total_s, Some(row.count));
    }
    for row in &report.phases {
        add(Subject::Phase { name: row.name.clone() }, row.total_s, None);
    }
    for row in &report.wait_sums {
        let subject = Subject::Wait { pattern: row.pattern, name: row.call.clone() };
        add(subject, row.sum.total_s, Some(row.sum.count));
    }
    for row in &report.critical_places {
        add(Subject::CriticalPath(Box::new(row.place.clone())), row.total_s, None);
    }
    amounts
}

impl Subject {
    /// The calls that name it.
    pub fn calls_mut(&mut self) -> Vec<&mut CallAt> {
        match self {
            Self::Site(call) => vec![call],
            Self::CriticalPath(place) => vec![&mut place.after, &mut place.before],
            _ => Vec::new(),
        }
    }
}
