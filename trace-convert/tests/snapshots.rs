//! The help, the JSON and every output on the fixtures, compared with the files in `snapshots/`.
//!
//! After a change that is meant, `UPDATE_SNAPSHOTS=1 cargo test --test snapshots` rewrites them, and
//! `git diff` shows what changed. Large values are kept as their length and CRC-32.
//!
//! `snapshots/recorded/` has what `--clock recorded` gives. What depends on clock repair or on the
//! analysis of waits is apart from it, so that a better method cannot hide a changed conversion.

mod common;

use std::fmt::Write;
use std::path::Path;

use common::{Sandbox, fixture};
use serde_json::Value;

/// Each format and layout that is read, and each of MPE's runs.
const INPUTS: [&str; 17] = [
    "mpe/comms",
    "mpe/comms/mpe.clog2",
    "mpe/crash",
    "mpe/io",
    "mpe/resync",
    "mpe/skew",
    "mpe/stencil",
    "mpe/threads",
    "mpe/undescribed",
    "mpe/user",
    "mpe/user/mpe.slog2",
    "mpip/dwarfcode",
    "released/recorder-order",
    "released/merges/nested4.dlog.zst",
    "rlog/fanin3/fanin3.rlog",
    "rlog/legacyA",
    "rlog/nested4",
];

/// Inputs that are also converted in part, and the options that cut them.
const CUTS: [(&str, &str); 2] =
    [("mpe/stencil", "--ranks 1-2 --from 0.01 --until 0.02"), ("mpe/user", "--from 0.0002")];

/// The keys of a report, and of its `ranks`, that come from the profile alone.
const PROFILE_KEYS: [&str; 11] = [
    "format",
    "duration_s",
    "efficiency",
    "task_time",
    "states",
    "calls",
    "sent",
    "io",
    "collectives",
    "message_sizes",
    "pairs",
];
const RANK_PROFILE_KEYS: [&str; 6] =
    ["rank", "host", "app_time_s", "mpi_time_s", "mpi_percent", "mpi_threads"];

/// Runs the program in the folder of the fixtures, so that no message has a path of this checkout.
fn run(words: &str) -> Vec<u8> {
    let mut command = Sandbox::new().command(words, &[""; 0]);
    let output = command.current_dir(fixture("")).output().unwrap();
    assert!(output.status.success(), "{words}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn json(words: &str) -> Value {
    serde_json::from_slice(&run(&format!("{words} --json"))).unwrap()
}

fn digest(bytes: &[u8]) -> String {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    format!("{} bytes, crc {:08x}", bytes.len(), crc.sum())
}

/// A value in full if it fits on a line, and otherwise its digest.
fn brief(value: &Value) -> String {
    let text = value.to_string();
    if text.len() <= 400 { text } else { digest(text.as_bytes()) }
}

/// A line for each member of `object` that `keep` accepts.
fn members(object: &Value, keep: impl Fn(&str) -> bool) -> String {
    let kept = object.as_object().unwrap().iter().filter(|(key, _)| keep(key));
    kept.map(|(key, value)| format!("{key}: {}\n", brief(value))).collect()
}

/// A line for each key of the objects in `list` that `keep` accepts, with its value in all of them.
fn columns(list: &Value, keep: impl Fn(&str) -> bool) -> String {
    let rows = list.as_array().unwrap();
    let keys = rows.iter().take(1).flat_map(|row| row.as_object().unwrap().keys());
    let column = |key: &str| rows.iter().map(|row| row[key].to_string()).collect::<Vec<_>>();
    keys.filter(|key| keep(key)).map(|key| format!("{key}: {}\n", column(key).join(" "))).collect()
}

/// A section for each input, with what `describe` says of it.
fn for_each_input(describe: impl Fn(&str) -> String) -> String {
    INPUTS.map(|input| format!("# {input}\n{}", describe(input))).join("\n")
}

#[track_caller]
fn check(name: &str, found: &str) {
    check_with(name, found, |expected, found| expected == found);
}

/// Compares line by line, or rewrites the snapshot if that is asked for and it differs.
#[track_caller]
fn check_with(name: &str, found: &str, agree: impl Fn(&str, &str) -> bool) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/snapshots/{name}.txt"));
    let expected = std::fs::read_to_string(&path).unwrap_or_default();
    let ended = |text: &'_ str| text.lines().chain(["(the end)"]).map(str::to_owned).collect();
    let [old, new]: [Vec<String>; 2] = [ended(&expected), ended(found)];
    let Some(line) = old.iter().zip(&new).position(|(old, new)| !agree(old, new)) else { return };
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        return std::fs::write(path, found).unwrap();
    }
    panic!(
        "{}:{} differs; if that is meant, run again with UPDATE_SNAPSHOTS=1\n  was: {}\n  now: {}",
        path.display(),
        line + 1,
        old[line],
        new[line]
    );
}

/// Whether two lines are the same but for rounding, which depends on the order of a solver's sums.
fn nearly_equal(expected: &str, found: &str) -> bool {
    let agree = |(old, new): (&str, &str)| match (old.parse::<f64>(), new.parse::<f64>()) {
        (Ok(old), Ok(new)) => (old - new).abs() <= 1e-9 + 1e-6 * old.abs(),
        _ => old == new,
    };
    let (old, new) = (expected.split(' '), found.split(' '));
    old.clone().count() == new.clone().count() && old.zip(new).all(agree)
}

#[test]
fn help() {
    let overall = String::from_utf8(run("--help")).unwrap();
    check("help/trace-convert", &overall);
    let listed = overall.lines().skip_while(|line| *line != "Commands:").skip(1);
    let entries =
        listed.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    for command in entries.filter_map(|line| line.split_whitespace().next()) {
        if command != "help" {
            let help = String::from_utf8(run(&format!("{command} --help"))).unwrap();
            check(&format!("help/{command}"), &help);
        }
    }
}

fn check_output(format: &str) {
    let mut found = String::new();
    for (input, cut) in INPUTS.map(|input| (input, "")).into_iter().chain(CUTS) {
        let job = format!("{input} {cut}");
        let output = run(&format!("convert --clock recorded --to {format} -o - {job}"));
        writeln!(found, "{}: {}", job.trim_end(), digest(&output)).unwrap();
    }
    check(&format!("recorded/{format}"), &found);
}

macro_rules! output_tests {
    ($($test:ident: $format:literal,)*) => {$(
        #[test]
        fn $test() {
            check_output($format);
        }
    )*};
}

output_tests! {
    recorded_clog2: "clog2",
    recorded_slog2: "slog2",
    recorded_json: "json",
    recorded_pftrace: "pftrace",
    recorded_rlog: "rlog",
    recorded_dlog: "dlog",
    recorded_csv: "csv",
}

#[test]
fn recorded_dump() {
    let files = [
        "mpe/comms/mpe.clog2",
        "mpe/user/rank0.clog2",
        "mpe/user/mpe.slog2",
        "mpip/dwarfcode/1.trace",
        "released/recorder-order/rank1.clog2.zst",
        "released/merges/nested4.dlog.zst",
        "rlog/legacyA/log0.irlog",
        "rlog/fanin3/fanin3.rlog",
    ];
    let line = |words: String| format!("{words}: {}\n", digest(&run(&words)));
    let jobs =
        files.iter().flat_map(|file| [format!("dump {file}"), format!("dump {file} --json")]);
    check("recorded/dump", &jobs.map(line).collect::<String>());
}

#[test]
fn recorded_info() {
    let describe = |input: &str| {
        let words = format!("info --clock recorded {input}");
        let info = json(&words);
        members(&info, |key| !matches!(key, "clock" | "rank_details"))
            + &columns(&info["rank_details"], |_| true)
            + &format!("text: {}\n", digest(&run(&words)))
    };
    check("recorded/info", &for_each_input(describe));
}

#[test]
fn recorded_profile() {
    let describe = |input: &str| {
        let report = json(&format!("report --clock recorded {input}"));
        members(&report, |key| PROFILE_KEYS.contains(&key))
            + &columns(&report["ranks"], |key| RANK_PROFILE_KEYS.contains(&key))
    };
    check("recorded/profile", &for_each_input(describe));
}

/// The clocks are left as recorded, so that this changes only with the analysis.
#[test]
fn waits() {
    let describe = |input: &str| {
        let words = format!("report --clock recorded {input}");
        let report = json(&words);
        let sandbox = Sandbox::new();
        run(&format!("{words} -o {}", sandbox.path("page.html").display()));
        members(&report, |key| !PROFILE_KEYS.contains(&key) && !matches!(key, "ranks" | "clock"))
            + &columns(&report["ranks"], |key| !RANK_PROFILE_KEYS.contains(&key))
            + &format!("text: {}\n", digest(&run(&words)))
            + &format!("page: {}\n", digest(&sandbox.read("page.html")))
    };
    check("waits", &for_each_input(describe));
}

#[test]
fn repaired_clocks() {
    let describe = |input: &str| {
        let clock = &json(&format!("info {input}"))["clock"];
        let rows = Sandbox::new().rows("", &[fixture(input)]);
        let first = rows.iter().map(|row| row.start_s).fold(f64::INFINITY, f64::min);
        let starts: f64 = rows.iter().map(|row| row.start_s - first).sum();
        let durations: f64 = rows.iter().map(|row| row.end_s - row.start_s).sum();
        members(clock, |key| key != "ranks")
            + &columns(&clock["ranks"], |_| true)
            + &format!("sum of starts: {starts}\nsum of durations: {durations}\n")
    };
    check_with("repaired", &for_each_input(describe), nearly_equal);
}
