//! What all outputs have in common, and Parquet against CSV.

use std::fs::File;

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use trace_bench::{Pattern, Workload};
use trace_convert::export::{Content, Target};
use trace_format::{CommId, Event, EventKind, StandIn, Trace};

use crate::common::{Sandbox, fixture};

fn shows(trace: &Trace, content: Content, event: &Event<'_>) -> bool {
    match (content, event.kind) {
        (Content::Threads, _) => event.place.thread > 0,
        (Content::Communicators, EventKind::Message(_)) => event.place.comm != CommId::WORLD,
        (Content::Cargo, EventKind::Enter(mark) | EventKind::Leave(mark)) => !mark.cargo.is_empty(),
        (Content::CallSites, EventKind::Enter(mark)) => mark.site.is_some(),
        (Content::Instants, EventKind::Instant(mark)) => {
            trace.category(mark.category).name() != StandIn::FINALIZE
        }
        (Content::Requests, EventKind::Request(_)) | (Content::Counters, EventKind::Counter(_)) => {
            true
        }
        _ => false,
    }
}

#[test]
fn a_format_holds_just_what_comes_back_from_it() {
    for (content, input) in [
        (Content::Threads, "mpe/threads"),
        (Content::Communicators, "mpe/comms"),
        (Content::Instants, "mpe/user"),
        (Content::Cargo, "mpe/user"),
        (Content::CallSites, "released/31b38fc/merges/requests.clog2.zst"),
        (Content::Requests, "released/31b38fc/merges/requests.clog2.zst"),
        (Content::Counters, "otf2/python-devices"),
    ] {
        for format in ["clog2", "slog2", "rlog", "dlog", "otf2"] {
            let sandbox = Sandbox::new();
            sandbox.ok(&format!("convert -o out.{format}"), &[fixture(input)]);
            let trace = Trace::open([sandbox.path(&format!("out.{format}"))]).unwrap();
            let is_back = trace.events().any(|event| shows(&trace, content, &event));
            let is_held = format.parse::<Target>().unwrap().format.holds(content);
            assert_eq!(is_back, is_held, "{content:?} in {format}");
        }
    }
}

#[test]
fn the_bytes_are_the_same_for_any_number_of_threads() {
    let sandbox = Sandbox::new();
    Workload::new(Pattern::Halo, 300, 20).write(&sandbox.path("logs")).unwrap();
    for format in ["clog2", "pftrace", "parquet", "csv"] {
        let words = format!("convert logs --clock recorded --to {format} -o - --threads");
        let [one, many] = ["1", "7"].map(|threads| sandbox.ok(&words, &[threads]).stdout);
        assert!(one == many, "{format}");
    }
}

/// Checks every cell, and returns the number of row groups.
fn compare_parquet_with_csv(sandbox: &Sandbox, job: &str) -> usize {
    sandbox.ok(&format!("convert {job} -o out.parquet"), &[""; 0]);
    let csv = sandbox.ok(&format!("convert {job} --to csv -o -"), &[""; 0]).stdout;
    let reader =
        SerializedFileReader::new(File::open(sandbox.path("out.parquet")).unwrap()).unwrap();
    let mut rows = reader.get_row_iter(None).unwrap();
    for texts in csv::Reader::from_reader(&csv[..]).into_records() {
        let (texts, row) = (texts.unwrap(), rows.next().unwrap().unwrap());
        assert_eq!(texts.len(), row.len());
        for (text, (name, cell)) in texts.iter().zip(row.get_column_iter()) {
            match cell {
                Field::Null => assert_eq!(text, "", "{name}"),
                // CSV keeps a spreadsheet from taking a name for a formula.
                Field::Str(cell) => assert_eq!(text.trim_start_matches('\''), cell, "{name}"),
                Field::Double(cell) => assert_eq!(text.parse(), Ok(*cell), "{name}"),
                cell => assert_eq!(text, cell.to_string(), "{name}"),
            }
        }
    }
    assert!(rows.next().is_none());
    reader.num_row_groups()
}

#[test]
fn parquet_has_the_cells_of_csv() {
    let sandbox = Sandbox::new();
    for (input, options) in [
        ("mpe/user", "--waits"),
        ("otf2/python-devices", ""),
        ("released/31b38fc/merges/requests.clog2.zst", "--halves"),
    ] {
        compare_parquet_with_csv(&sandbox, &format!("{} {options}", fixture(input).display()));
    }
    Workload::new(Pattern::Halo, 4, 5600).write(&sandbox.path("logs")).unwrap();
    assert!(compare_parquet_with_csv(&sandbox, "logs --clock recorded") > 1);
}
