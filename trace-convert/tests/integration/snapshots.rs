//! The help, the JSON and every output on the fixtures, compared with the files in `snapshots/`.
//!
//! After a change that is meant, `UPDATE_SNAPSHOTS=1 cargo test snapshots::` rewrites them, and
//! `git diff` shows what changed. A few small inputs are kept in full. Of the others there are the
//! totals: how many records of each kind there are, and what each of their fields adds up to.
//!
//! `snapshots/recorded/` has what `--clock recorded` gives. What depends on clock repair or on the
//! analysis of waits is apart from it, so that a better method cannot hide a changed conversion.

use std::fmt::Write;
use std::path::Path;

use crate::common::outline::{columns, members, plain, totals_by};
use crate::common::pftrace::Pftrace;
use crate::common::{Sandbox, fixture};
use serde_json::{Value, json};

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

/// The input whose outputs are kept in full.
const SMALL: &str = "released/recorder-order";

/// The inputs whose reports are kept in full.
const REPORTED: [&str; 4] = ["mpe/crash", "mpe/io", "mpe/stencil", SMALL];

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

fn text(words: &str) -> String {
    String::from_utf8(run(words)).unwrap()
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
    const SEPARATORS: [char; 5] = [' ', ',', '[', ']', '}'];
    let agree = |(old, new): (&str, &str)| match (old.parse::<f64>(), new.parse::<f64>()) {
        (Ok(old), Ok(new)) => (old - new).abs() <= 2e-9 + 1e-6 * old.abs(),
        _ => old == new,
    };
    let (old, new) = (expected.split(SEPARATORS), found.split(SEPARATORS));
    old.clone().count() == new.clone().count() && old.zip(new).all(agree)
}

#[test]
fn help() {
    let overall = text("--help");
    check("help/trace-convert", &overall);
    let listed = overall.lines().skip_while(|line| *line != "Commands:").skip(1);
    let entries =
        listed.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    for command in entries.filter_map(|line| line.split_whitespace().next()) {
        if command != "help" {
            check(&format!("help/{command}"), &text(&format!("{command} --help")));
        }
    }
}

/// The records of a file, as `dump` gives them.
fn dumped(path: &str) -> Vec<Value> {
    let lines = run(&format!("dump --json {path}"));
    serde_json::Deserializer::from_slice(&lines).into_iter().map(Result::unwrap).collect()
}

fn csv_records(bytes: &[u8]) -> Vec<Value> {
    let mut reader = csv::Reader::from_reader(bytes);
    let names = reader.headers().unwrap().clone();
    let cell = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| json!(text));
    let record = |row: csv::StringRecord| {
        let given = names.iter().zip(&row).filter(|(_, text)| !text.is_empty());
        given.map(|(name, text)| (name.replace("kind", "type"), cell(text))).collect()
    };
    reader.records().map(|row| record(row.unwrap())).collect()
}

fn perfetto_records(trace: &Pftrace) -> Vec<Value> {
    let tracks = trace.tracks.values().map(|it| {
        json!({
            "type": "track", "name": it.name, "pid": it.pid,
            "parent": it.parent.map(|parent| &trace.tracks[&parent].name), "tid": it.tid, "samples": it.samples,
        })
    });
    let slices = trace.slices.iter().map(|it| {
        json!({
            "type": "slice", "track": trace.tracks[&it.track].name, "start": it.start, "end": it.end,
            "name": it.name, "category": it.category, "parent": it.parent,
            "arguments": it.arguments, "flow_out": it.flow_out, "flow_in": it.flow_in,
        })
    });
    tracks.chain(slices).collect()
}

/// The records of what `job` is converted to. Each has a `type`.
fn converted(format: &str, job: &str) -> Vec<Value> {
    let (sandbox, name) = (Sandbox::new(), format!("out.{format}"));
    let path = sandbox.path(&name).display().to_string();
    run(&format!("convert --clock recorded -o {path} {job}"));
    match format {
        "csv" => csv_records(&sandbox.read(&name)),
        "json" => perfetto_records(&Pftrace::from_json(&sandbox.read(&name))),
        "pftrace" => perfetto_records(&Pftrace::decode(&sandbox.read(&name))),
        _ => dumped(&path),
    }
}

fn check_output(format: &str) {
    let mut found = String::new();
    for (input, cut) in INPUTS.map(|input| (input, "")).into_iter().chain(CUTS) {
        let job = format!("{input} {cut}");
        let totals = totals_by("type", &converted(format, &job));
        writeln!(found, "# {}\n{totals}", job.trim_end()).unwrap();
    }
    writeln!(found, "# {SMALL}, in full").unwrap();
    found.extend(converted(format, SMALL).iter().map(|record| plain(record) + "\n"));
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
    recorded_otf2: "otf2",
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
    let describe = |file: &str| {
        let lines = text(&format!("dump {file}"));
        let some = lines.lines().step_by(lines.lines().count().div_ceil(20));
        let some: String = some.map(|line| format!("  {line}\n")).collect();
        format!("# {file}\n{}some of its lines:\n{some}", totals_by("type", &dumped(file)))
    };
    check("recorded/dump", &files.map(describe).join("\n"));
}

#[test]
fn recorded_info() {
    let describe = |input: &str| {
        let words = format!("info --clock recorded {input}");
        let info = json(&words);
        members(&info, |key| !matches!(key, "clock" | "rank_details"))
            + &columns(&info["rank_details"], |_| true)
            + &text(&words)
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
    check_with("recorded/profile", &for_each_input(describe), nearly_equal);
}

/// The clocks are left as recorded, so that this changes only with the analysis.
#[test]
fn waits() {
    let describe = |input: &str| {
        let report = json(&format!("report --clock recorded {input}"));
        members(&report, |key| !PROFILE_KEYS.contains(&key) && !matches!(key, "ranks" | "clock"))
            + &columns(&report["ranks"], |key| !RANK_PROFILE_KEYS.contains(&key))
    };
    check_with("waits", &for_each_input(describe), nearly_equal);
}

#[test]
fn report_text() {
    let describe =
        |input| format!("# {input}\n{}", text(&format!("report --clock recorded {input}")));
    check("report", &REPORTED.map(describe).join("\n"));
}

#[test]
fn report_page() {
    let sandbox = Sandbox::new();
    run(&format!("report --clock recorded {SMALL} -o {}", sandbox.path("page.html").display()));
    let page = String::from_utf8(sandbox.read("page.html")).unwrap();
    check("page", &page.replace("</tr><", "</tr>\n<").replace("/><", "/>\n<"));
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
