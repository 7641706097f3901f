//! A trace as the rows of its CSV output.

use std::ffi::OsStr;

use serde::Deserialize;

use super::Sandbox;

#[derive(Clone, Debug, Deserialize, PartialEq, PartialOrd)]
pub struct Row {
    pub kind: String,
    pub rank: u32,
    pub start_s: f64,
    pub end_s: f64,
    pub name: String,
    pub thread: u32,
    pub comm: u32,
    pub depth: Option<u32>,
    pub finished: Option<bool>,
    pub peer_rank: Option<u32>,
    pub peer_thread: Option<u32>,
    pub tag: Option<i32>,
    pub bytes: Option<i64>,
    pub cargo: String,
}

impl Sandbox {
    /// The rows that `convert` gives with `options`, by kind, rank and time.
    #[track_caller]
    pub fn rows(&self, options: &str, inputs: &[impl AsRef<OsStr>]) -> Vec<Row> {
        let table = self.ok(&format!("convert --to csv -o - {options}"), inputs).stdout;
        let rows = csv::Reader::from_reader(&table[..]).into_deserialize();
        let mut rows: Vec<Row> = rows.map(Result::unwrap).collect();
        rows.sort_by(|a, b| a.partial_cmp(b).unwrap());
        rows
    }

    /// The rows with the recorded clocks, each as text such as `0: a 1..2`.
    #[track_caller]
    pub fn sketch(&self, options: &str, inputs: &[impl AsRef<OsStr>]) -> Vec<String> {
        let sketch = |row: Row| {
            let what = if row.kind == "state" || row.kind == "event" { row.name } else { row.kind };
            let open = if row.finished == Some(false) { " unfinished" } else { "" };
            format!("{}: {what} {}..{}{open}", row.rank, row.start_s, row.end_s)
        };
        self.rows(&format!("--clock recorded {options}"), inputs).into_iter().map(sketch).collect()
    }
}
