//! What the releases promised: their flags, their JSON keys, and that their files can be read.
//!
//! Unlike the snapshots, `fixtures/released` is never refreshed. A later release only adds to it.

use std::collections::BTreeSet;

use crate::common::{Sandbox, fixture};
use serde_json::Value;
use trace_format::Trace;

/// The words after `kind` on each line of `interface.txt` that starts with it.
fn promised(kind: &str) -> Vec<Vec<String>> {
    let text = std::fs::read_to_string(fixture("released/interface.txt")).unwrap();
    let lines = text.lines().filter_map(|line| line.strip_prefix(kind)?.strip_prefix(' '));
    let lines: Vec<_> = lines.map(|line| line.split(' ').map(str::to_owned).collect()).collect();
    assert!(!lines.is_empty(), "there is no `{kind}` line");
    lines
}

/// Adds each value in `value` to `found`, as its path and its type: `.ranks[].host:string`.
fn collect_keys(value: &Value, path: &str, found: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Null => return,
        Value::Array(list) => {
            return list.iter().for_each(|item| collect_keys(item, &format!("{path}[]"), found));
        }
        Value::Object(members) => {
            return (members.iter())
                .for_each(|(key, member)| collect_keys(member, &format!("{path}.{key}"), found));
        }
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
    };
    found.insert(format!("{path}:{kind}"));
}

#[test]
fn every_released_flag_is_still_there() {
    for line in promised("flags") {
        let (command, flags) = line.split_first().unwrap();
        let help = Sandbox::new().ok(&format!("{command} --help"), &[""; 0]);
        let options = help.text().lines().map(str::trim).filter(|line| line.starts_with('-'));
        let listed: Vec<_> = options.flat_map(|line| line.split([' ', ',']).take(3)).collect();
        for flag in flags {
            assert!(listed.contains(&flag.as_str()), "`{command}` has lost {flag}");
        }
    }
}

#[test]
fn every_released_json_key_is_still_there_with_its_type() {
    for line in promised("keys") {
        let [command, input, keys @ ..] = &line[..] else { panic!("{line:?} is too short") };
        let output = Sandbox::new().ok(&format!("{command} --json"), &[fixture(input)]).stdout;
        let mut found = BTreeSet::new();
        for value in serde_json::Deserializer::from_slice(&output).into_iter::<Value>() {
            let value = value.unwrap();
            collect_keys(&value, value["type"].as_str().unwrap_or_default(), &mut found);
        }
        for key in keys {
            assert!(found.contains(key), "`{command} --json` of {input} has lost {key}");
        }
    }
}

/// The header and then the sorted rows of a CSV table, with only its first `width` columns.
fn table(bytes: &[u8], width: usize) -> Vec<Vec<String>> {
    let rows = csv::ReaderBuilder::new().has_headers(false).from_reader(bytes).into_records();
    let mut rows: Vec<Vec<_>> =
        rows.map(|row| row.unwrap().iter().take(width).map(str::to_owned).collect()).collect();
    rows[1..].sort();
    rows
}

#[test]
fn every_released_file_opens_whole() {
    for line in promised("file") {
        let [input, rows, options @ ..] = &line[..] else { panic!("{line:?} is too short") };
        let expected = std::fs::read(fixture(&format!("released/{rows}"))).unwrap();
        let expected = table(&zstd::decode_all(&expected[..]).unwrap(), usize::MAX);
        let has_clocks = options.iter().any(|option| option == "--saved-clocks");
        let clock = if has_clocks { "" } else { "--clock recorded" };
        let words = format!("convert {input} {clock} --to csv -o - {}", options.join(" "));
        let mut command = Sandbox::new().command(&words, &[""; 0]);
        let output = command.current_dir(fixture("released")).output().unwrap();
        assert!(output.status.success(), "{words}: {}", String::from_utf8_lossy(&output.stderr));
        let found = table(&output.stdout, expected[0].len());
        found.iter().zip(&expected).for_each(|(found, row)| assert_eq!(found, row, "{input}"));
        assert_eq!(found.len(), expected.len(), "{input}");
    }
}

/// The rows have no column for requests, partners, pauses or the callers of a site.
#[test]
fn every_released_file_gives_all_its_events() {
    for line in promised("events") {
        let (input, counts) = line.split_first().unwrap();
        let trace = Trace::open([fixture(&format!("released/{input}"))]).unwrap();
        let kinds: Vec<_> = trace.events().map(|event| format!("{:?}", event.kind)).collect();
        for (kind, count) in counts.iter().filter_map(|count| count.split_once(':')) {
            let found = match kind {
                "frames" => trace.sites().iter().map(|site| site.frames.len()).sum(),
                _ => kinds.iter().filter(|it| it.split('(').next() == Some(kind)).count(),
            };
            assert_eq!(found.to_string(), count, "{kind} in {input}");
        }
    }
}
