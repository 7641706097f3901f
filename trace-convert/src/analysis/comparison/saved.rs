//! A run's summary from the JSON of its report, so that a baseline needs no logs.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use trace_format::{Frame, Module, Site, Warnings};

use super::summary::{Amounts, Fault, Part, Subject, Summary};
use crate::analysis::diagnosis::ClockTrust;
use crate::analysis::numbers::ratio;
use crate::analysis::places::{CallAt, CodePlace};
use crate::analysis::{Diagnosis, DiagnosisKind, Efficiency, NamedSite, Pattern};

/// The warnings that say that a rank has no log, or did not finish it.
const UNFINISHED: [&str; 2] = ["missing_ranks", "cut_files"];

/// The keys that a comparison needs.
#[derive(Deserialize)]
pub struct Saved {
    duration_s: f64,
    diagnoses: Vec<SavedDiagnosis>,
    hang: Option<IgnoredAny>,
    efficiency: Option<Efficiency>,
    breakdown: SavedBreakdown,
    ranks: Vec<SavedRank>,
    calls: Vec<Row<Name>>,
    sites: Vec<Row<SavedCall>>,
    phases: Vec<Row<Name>>,
    waits: Vec<Row<SavedWait>>,
    critical_path: Vec<Row<SavedPlace>>,
    delays: Vec<SavedDelay>,
    clock: SavedClock,
    warning_codes: Vec<String>,
}

#[derive(Deserialize)]
struct SavedDiagnosis {
    kind: DiagnosisKind,
    ranks: Vec<u32>,
    #[serde(default)]
    hosts: Vec<String>,
    gain_s: Option<f64>,
    cost_s: f64,
}

#[derive(Deserialize)]
struct SavedBreakdown {
    transfer_s: f64,
    io_s: f64,
    unexplained_s: f64,
}

#[derive(Deserialize)]
struct SavedRank {
    app_time_s: f64,
    mpi_time_s: f64,
    wait_s: f64,
    #[serde(default)]
    dropped_s: f64,
}

#[derive(Deserialize)]
struct SavedClock {
    backward_after: u64,
}

#[derive(Deserialize)]
struct Row<T> {
    #[serde(flatten)]
    subject: T,
    total_s: f64,
    count: Option<u64>,
}

#[derive(Deserialize)]
struct Name {
    name: String,
}

#[derive(Deserialize)]
struct SavedWait {
    pattern: Pattern,
    name: String,
}

#[derive(Deserialize)]
struct SavedDelay {
    rank: u32,
    #[serde(flatten)]
    place: SavedPlace,
}

#[derive(Deserialize)]
struct SavedPlace {
    state: Option<String>,
    call: Option<String>,
    after: SavedCall,
    before: SavedCall,
}

/// A frame, with its call and its callers if it is the innermost.
#[derive(Deserialize)]
struct SavedCall {
    call: Option<String>,
    function: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    address: Option<String>,
    #[serde(default)]
    callers: Vec<Self>,
}

impl SavedCall {
    fn frame(&self) -> Frame {
        let address = |text: &String| {
            let ((name, offset), mut module) = (text.rsplit_once("+0x")?, Module::default());
            module.path = name.into();
            Some((Arc::new(module), u64::from_str_radix(offset, 16).ok()?))
        };
        let mut frame = Frame::default();
        (frame.function, frame.file) = (self.function.clone(), self.file.clone());
        (frame.line, frame.address) = (self.line, self.address.as_ref().and_then(address));
        frame
    }

    fn call_at(&self) -> CallAt {
        let mut site = Site::default();
        site.frames.extend([self].into_iter().chain(&self.callers).map(Self::frame));
        CallAt { call: self.call.clone(), site: NamedSite::of(Some(&site)) }
    }
}

impl SavedPlace {
    fn place(&self) -> CodePlace {
        let (after, before) = (self.after.call_at(), self.before.call_at());
        CodePlace { state: self.state.clone(), call: self.call.clone(), after, before }
    }
}

impl Saved {
    pub fn summary(&self, name: String) -> Summary {
        let fault = |saved: &SavedDiagnosis| {
            let gain_s = saved.gain_s.unwrap_or(ratio(saved.cost_s, self.ranks.len() as f64));
            let own = self.delays.iter().filter(|it| saved.ranks.contains(&it.rank));
            Fault {
                diagnosis: Diagnosis {
                    hosts: saved.hosts.clone(),
                    cost_s: saved.cost_s,
                    ..Diagnosis::new(saved.kind, saved.ranks.clone(), gain_s)
                },
                place: own.map(|it| &it.place).find(|it| it.call.is_none()).map(SavedPlace::place),
            }
        };
        let is_placed = |row: &Row<SavedCall>| row.subject.frame() != Frame::default();
        Summary {
            name,
            ranks: self.ranks.len(),
            duration_s: self.duration_s,
            runtime_s: self.ranks.iter().map(|it| it.app_time_s + it.dropped_s).fold(0.0, f64::max),
            complete: self.hang.is_none()
                && !self.warning_codes.iter().any(|code| UNFINISHED.contains(&code.as_str())),
            efficiency: self.efficiency.clone(),
            diagnoses: self.diagnoses.iter().map(fault).collect(),
            warnings: Warnings::default(),
            has_sites: self.sites.iter().any(is_placed),
            clock_trust: match self.clock.backward_after {
                0 => ClockTrust::Full,
                _ => ClockTrust::None,
            },
            amounts: self.amounts().all,
        }
    }

    fn amounts(&self) -> Amounts {
        let mut amounts = Amounts::new(self.ranks.len());
        let sum = |of: fn(&SavedRank) -> f64| self.ranks.iter().map(of).sum();
        for (name, total_s) in [
            (Part::Work, sum(|it| (it.app_time_s - it.mpi_time_s).max(0.0))),
            (Part::Waiting, sum(|it| it.wait_s)),
            (Part::Transfer, self.breakdown.transfer_s),
            (Part::Io, self.breakdown.io_s),
            (Part::Unexplained, self.breakdown.unexplained_s),
        ] {
            amounts.add(Subject::Part { name }, total_s, None);
        }
        amounts.add_rows(&self.calls, |it| Subject::Call { name: it.name.clone() });
        amounts.add_rows(&self.sites, |it| Subject::Site(it.call_at()));
        amounts.add_rows(&self.phases, |it| Subject::Phase { name: it.name.clone() });
        amounts.add_rows(&self.waits, |it| Subject::Wait {
            pattern: it.pattern,
            name: it.name.clone(),
        });
        amounts.add_rows(&self.critical_path, |it| Subject::CriticalPath(Box::new(it.place())));
        amounts
    }
}

impl Amounts {
    fn add_rows<T>(&mut self, rows: &[Row<T>], subject: impl Fn(&T) -> Subject) {
        rows.iter().for_each(|row| self.add(subject(&row.subject), row.total_s, row.count));
    }
}
