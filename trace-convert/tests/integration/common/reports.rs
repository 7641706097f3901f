//! The reports of simulated jobs, as JSON.

use std::path::Path;

use serde_json::{Value, json};
use trace_convert::Options;
use trace_convert::render::{self, Form};

use super::Sandbox;
use super::program::{Program, STEPS};
use super::simulation::Job;

pub fn report_of(path: &Path) -> Value {
    let run = Options::new().threads(1).open([path]).unwrap();
    let mut json = Vec::new();
    render::report(&run.whole().report().unwrap(), Form::Json, false, &mut json).unwrap();
    serde_json::from_slice(&json).unwrap()
}

pub fn simulate(ranks: u32, program: impl FnOnce(&mut Job)) -> Value {
    let sandbox = Sandbox::new();
    let mut job = Job::new(&sandbox.path("run"), ranks);
    program(&mut job);
    job.finish();
    report_of(&sandbox.path("run"))
}

pub fn rows<'a>(report: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    report[key].as_array().unwrap().iter()
}

pub fn sum<'a>(rows: impl Iterator<Item = &'a Value>, key: &str) -> f64 {
    rows.map(|row| row[key].as_f64().unwrap()).sum()
}

/// Each diagnosis, as its kind and its ranks.
pub fn verdicts(report: &Value) -> Value {
    rows(report, "diagnoses").map(|it| json!([it["kind"], it["ranks"]])).collect()
}

impl Program {
    /// `extra` gives the seconds that are planted in a step, a stretch and a rank.
    pub fn run(&mut self, extra: impl Fn(u32, usize, u32) -> f64) -> Value {
        simulate(self.ranks, |job| (0..STEPS).for_each(|step| self.step(job, step, &extra)))
    }
}
