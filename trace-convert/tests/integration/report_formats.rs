//! Reports on formats other than CLOG2, one of them against mpiP's own report of the same program.

use crate::common::{Sandbox, fixture};
use serde_json::{Value, json};

/// The rows of one section of mpiP's report, split at blanks.
fn section(title: &str) -> Vec<Vec<String>> {
    let text = std::fs::read_to_string(fixture("mpip/verbose-k0.mpiP")).unwrap();
    let lines = text.lines().skip_while(|line| !line.contains(title)).skip(3);
    let lines = lines.take_while(|line| !line.starts_with("---")).filter(|line| !line.is_empty());
    let rows: Vec<_> =
        lines.map(|line| line.split_whitespace().map(str::to_owned).collect()).collect();
    assert!(!rows.is_empty(), "{title}");
    rows
}

fn find(rows: &Value, keys: Value) -> &Value {
    let matches =
        |row: &&Value| keys.as_object().unwrap().iter().all(|(key, value)| row[key] == *value);
    rows.as_array().unwrap().iter().find(matches).unwrap_or_else(|| panic!("no row has {keys}"))
}

/// Our figures for a row of mpiP's that starts with a call, a site and a rank or `*`.
fn counterpart<'a>(rows: &'a Value, row: &[String]) -> &'a Value {
    let call = find(rows, json!({"name": format!("MPI_{}", row[0])}));
    row[2].parse::<u32>().map_or(call, |rank| find(&call["ranks"], json!({"rank": rank})))
}

fn dwarfcode() -> Value {
    Sandbox::new().json("report", &[fixture("mpip/dwarfcode")])
}

#[test]
fn call_counts_are_mpips() {
    let (report, rows) = (dwarfcode(), section("Callsite Time statistics"));
    for row in &rows {
        assert_eq!(counterpart(&report["calls"], row)["count"].to_string(), row[3], "{row:?}");
    }
    let calls = rows.iter().filter(|row| row[2] == "*").count();
    assert_eq!(report["calls"].as_array().unwrap().len(), calls);
}

/// mpiP prints four digits.
#[test]
fn sent_bytes_are_mpips() {
    let report = dwarfcode();
    for row in section("Callsite Message Sent statistics") {
        let ours = counterpart(&report["sent"], &row);
        for (key, printed) in
            ["count", "max_bytes", "mean_bytes", "min_bytes", "bytes"].iter().zip(&row[3..])
        {
            let error = ours[key].as_f64().unwrap() / printed.parse::<f64>().unwrap() - 1.0;
            assert!(error.abs() < 5e-4, "{key} is {} for {row:?}", ours[key]);
        }
    }
    let pairs = report["pairs"].as_array().unwrap().iter();
    assert_eq!(
        pairs.map(|pair| pair["bytes"].as_u64().unwrap()).sum::<u64>(),
        4 * 8 * 1023 + 30 * 400
    );
}

#[test]
fn the_size_histogram_is_mpips() {
    let (report, rows) = (dwarfcode(), section("Aggregate Point-To-Point Sent"));
    assert_eq!(report["message_sizes"].as_array().unwrap().len(), rows.len());
    for row in rows {
        let bin = |at: usize| [at, at + 2].map(|at| row[at].parse::<u64>().unwrap());
        let ours =
            find(&report["message_sizes"], json!({"comm_size": bin(2), "data_size": bin(5)}));
        let error = ours["sent_percent"].as_f64().unwrap() / row[1].parse::<f64>().unwrap() - 1.0;
        assert!(error.abs() < 5e-3, "{ours} for {row:?}");
    }
}

#[test]
fn elements_are_never_called_bytes() {
    let sandbox = Sandbox::new();
    let report = sandbox.json("report", &[fixture("rlog/fanin3")]);
    let pair = &report["pairs"][0];
    assert!(pair["bytes"].is_null() && pair["elements"].as_u64() > Some(0), "{pair}");
    assert_eq!([&report["sent"], &report["message_sizes"]], [&json!([]); 2]);
    let text = sandbox.ok("report --verbose", &[fixture("rlog/fanin3")]);
    assert!(text.text().contains("Elements") && !text.text().to_lowercase().contains("bytes"));
}

#[test]
fn mpes_slog2_gives_the_waits_of_the_clog2_that_it_was_made_from() {
    for run in ["stencil", "comms"] {
        let [clog2, slog2] = ["clog2", "slog2"].map(|format| {
            Sandbox::new()
                .json("report --clock recorded", &[fixture(&format!("mpe/{run}/mpe.{format}"))])
        });
        assert_eq!(clog2["pairs"], slog2["pairs"], "{run}");
        for key in ["mpi_time_s", "late_sender_s", "collective_wait_s"] {
            let [a, b] = [&clog2, &slog2].map(|report| report["ranks"][1][key].as_f64().unwrap());
            assert!(a > 0.0 && (a - b).abs() < 1e-9, "{run}, {key}: {a} and {b}");
        }
    }
}
