//! The rules that every command follows, tested on the real program.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::common::{Outcome, PROGRAM, Sandbox, fixture, mpe_ranks};
use serde_json::Value;
use trace_bench::{Pattern, Workload};
use trace_format::clog2::{Body, EventDef, StateDef};

const NO_INPUT: &[&str] = &[];
const FORMATS: [&str; 4] = ["clog2", "json", "pftrace", "csv"];

impl Sandbox {
    /// Copies of the per-rank files of a case, by their names here.
    fn copy(&self, case: &str) -> Vec<PathBuf> {
        let copy = |path: PathBuf| {
            let name = path.file_name().unwrap().to_str().unwrap();
            self.put(name, &fs::read(&path).unwrap());
            name.into()
        };
        mpe_ranks(case).into_iter().map(copy).collect()
    }

    fn put(&self, name: &str, bytes: &[u8]) {
        fs::write(self.path(name), bytes).unwrap();
    }

    fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(self.path("")).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Asserts that the program exits with `code`, says all of `named`, and writes nothing.
    #[track_caller]
    fn refuses(&self, code: i32, words: &str, inputs: &[impl AsRef<OsStr>], named: &[&str]) {
        let before = self.files();
        let Outcome { code: found, stdout, stderr } = self.run(words, inputs);
        assert_eq!(found, Some(code), "{words}: {stderr}");
        assert!(named.iter().all(|name| stderr.contains(name)), "{words}: {stderr}");
        assert_eq!((self.files(), stdout), (before, Vec::new()));
    }
}

#[test]
fn outputs_are_named_after_their_inputs() {
    let sandbox = Sandbox::new();
    sandbox.ok("merge", &mpe_ranks("user"));
    sandbox.ok("convert", &mpe_ranks("user"));
    sandbox.ok("convert", &[fixture("mpe/user/mpe.clog2")]);
    sandbox.ok("convert -o run.clog2.zst", &["merged.clog2"]);
    sandbox.ok("convert --to csv.gz", &["run.clog2.zst"]);
    let expected = ["merged.clog2", "merged.json", "mpe.json", "run.clog2.zst", "run.csv.gz"];
    assert_eq!(sandbox.files(), expected);
}

#[test]
fn every_format_is_the_same_in_a_file_in_a_pipe_and_compressed() {
    let (sandbox, ranks) = (Sandbox::new(), mpe_ranks("user"));
    for format in FORMATS {
        let piped = |to: &str| sandbox.ok(&format!("merge -o - --to {to}"), &ranks).stdout;
        for suffix in ["", ".gz", ".zst"] {
            let name = format!("out.{format}{suffix}");
            sandbox.ok(&format!("convert -o {name}"), &ranks);
            assert!(sandbox.read(&name) == piped(&format!("{format}{suffix}")), "{name}");
        }
        let file = |suffix| File::open(sandbox.path(&format!("out.{format}.{suffix}"))).unwrap();
        let mut gunzipped = Vec::new();
        flate2::read::GzDecoder::new(file("gz")).read_to_end(&mut gunzipped).unwrap();
        assert!(gunzipped == piped(format) && gunzipped == zstd::decode_all(file("zst")).unwrap());
    }
}

#[test]
fn a_folder_stands_for_its_per_rank_files_whatever_their_names_and_compression() {
    let sandbox = Sandbox::new();
    let [first, second, third] = &mpe_ranks("user")[..] else { panic!("three ranks") };
    sandbox.put("z.json", &fs::read(first).unwrap());
    sandbox.put("clog2_Ab12Cd_taskID=000007", &fs::read(second).unwrap());
    sandbox.put("a", &zstd::encode_all(File::open(third).unwrap(), 0).unwrap());
    for other in ["mpe.clog2", "mpe.slog2", "mpe.txt"] {
        sandbox.put(other, &fs::read(fixture("mpe/user").join(other)).unwrap());
    }
    let merged = |inputs: &[PathBuf]| sandbox.ok("merge --strict -o -", inputs).stdout;
    assert!(merged(&[".".into()]) == merged(&mpe_ranks("user")));
}

#[test]
fn the_bytes_depend_on_neither_the_order_of_arguments_nor_the_threads() {
    let sandbox = Sandbox::new();
    let mut reversed = sandbox.copy("crash");
    reversed.reverse();
    for format in FORMATS {
        let words = format!("merge -q -o - --to {format}");
        let mut one_core = Command::new("taskset");
        one_core.args(["-c", &own_core(), PROGRAM]).args(words.split(' ')).args(mpe_ranks("crash"));
        assert!(one_core.output().unwrap().stdout == sandbox.ok(&words, &reversed).stdout);
    }
}

/// A core on which this process may run.
fn own_core() -> String {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let list = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap();
    list.trim().chars().take_while(char::is_ascii_digit).collect()
}

#[test]
fn standard_error_says_what_was_done_unless_quiet() {
    let sandbox = Sandbox::new();
    let Outcome { stdout, stderr, .. } = sandbox.ok("convert", &mpe_ranks("stencil"));
    assert!(stdout.is_empty());
    assert!(["wrote merged.json", "clock", "ui.perfetto.dev"].iter().all(|s| stderr.contains(s)));
    assert_eq!(sandbox.ok("convert -q", &mpe_ranks("stencil")).stderr, "");
    let warnings = sandbox.ok("convert -q", &mpe_ranks("crash")).stderr;
    assert!(!warnings.is_empty() && warnings.lines().all(|line| line.starts_with("warning: ")));
}

#[test]
fn wrong_usage_exits_with_2() {
    let (sandbox, ranks) = (Sandbox::new(), mpe_ranks("user"));
    sandbox.refuses(2, "merge", NO_INPUT, &["INPUT"]);
    sandbox.refuses(2, "convert -o out.xyz", &ranks, &["out.xyz", ".pftrace"]);
    sandbox.refuses(2, "convert --ranks 3-1", &ranks, &["0-3,8"]);
    sandbox.refuses(2, "convert --from 2 --until 1", &ranks, &["--from"]);
    sandbox.refuses(2, "convert -ls 64k", &ranks, &["SLOG2"]);
    sandbox.refuses(2, "dump", &["."], &["folder"]);
}

#[test]
fn completions_know_the_options() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(Sandbox::new().ok("completions", &[shell]).text().contains("temp-dir"));
    }
}

#[test]
fn a_sound_run_converts_without_a_warning() {
    let sandbox = Sandbox::new();
    for input in ["mpe/stencil", "released/recorder-collectives", "otf2/handmade-chain"] {
        for format in ["clog2", "slog2", "json", "pftrace", "csv"] {
            let outcome = sandbox.ok(&format!("convert -q --to {format}"), &[fixture(input)]);
            let mut lines = outcome.stderr.lines();
            let is_of_slog2 =
                |line: &str| format == "slog2" && line.contains("lack some of what a report needs");
            assert!(lines.all(is_of_slog2), "{input} as {format}: {}", outcome.stderr);
        }
    }
}

#[test]
fn only_mpe_is_said_to_lose_its_buffer() {
    for (input, is_mpes) in [("mpe/crash", true), ("released/recorder-deadlock", false)] {
        let info = Sandbox::new().ok("info", &[fixture(input)]);
        assert!(info.text().contains("* This log stops early."));
        assert_eq!(info.text().contains("MPE"), is_mpes, "{}", info.text());
    }
}

#[test]
fn dump_shows_the_times_of_a_per_rank_file_as_stored() {
    let sandbox = Sandbox::new();
    let ranks = sandbox.logs(&[vec![(1.0, Body::Shift(0.5)), (2.0, Body::Event(5000))]]);
    let dump = sandbox.ok("dump", &ranks);
    assert!(dump.text().contains("shift=0.500000\nts=2.000000 "), "{}", dump.text());
    sandbox.ok("merge --clock recorded", &ranks);
    assert!(sandbox.ok("dump", &["merged.clog2"]).text().contains("ts=2.500000 "));
}

#[test]
fn a_merged_file_keeps_the_pairs_behind_receives_that_mpe_did_not_log() {
    let sandbox = Sandbox::new();
    for case in ["mpe-mrecv", "mpe-imrecv", "mpe-waitall-1025"] {
        let original = fixture(&format!("cases/{case}.clog2.zst"));
        sandbox.ok("merge", &[&original]);
        sandbox.ok("convert -o o/t.otf2", &[&original]);
        for input in [original, "merged.clog2".into(), "o/t.otf2".into()] {
            let bytes = sandbox.json("info", &[&input])["message_bytes"].clone();
            assert_eq!(bytes, if case == "mpe-imrecv" { 404 } else { 400 }, "{input:?}");
        }
    }
}

#[test]
fn a_descriptor_is_written_to_and_its_file_is_not_replaced() {
    let sandbox = Sandbox::new();
    sandbox.script(&["1 !"]);
    let table = sandbox.ok("convert --to csv -o -", &["rank0.clog2"]).stdout;
    for output in ["/dev/stdout >> log", "/dev/fd/3 3>> log"] {
        let words = format!("convert rank0.clog2 --to csv -o {output}");
        assert!(sandbox.after("echo kept > log", &words).output().unwrap().status.success());
        assert_eq!(sandbox.read("log"), [b"kept\n", &table[..]].concat(), "{output}");
    }
}

#[test]
fn a_name_never_promises_another_compression_than_it_has() {
    let outcome = Sandbox::new().run("convert --to json.gz -o out.zst", &mpe_ranks("stencil"));
    assert_eq!(outcome.code, Some(2), "{}", outcome.stderr);
}

#[test]
fn what_is_dropped_or_closed_is_one_warning_of_each_kind() {
    let sandbox = Sandbox::new();
    let ranks = sandbox.script(&["1 -a, 2 -b, 3 +c, 4 >1, 5 >1, 6 >1", "7 !"]);
    let expected = "\
        warning: ends of states that never started, left out: 2 \
            (first: \"a\" on rank 0 at 1.000000 s)\n\
        warning: states that never end, shown up to their rank's last record: 1 \
            (\"c\" on rank 0 from 3.000000 s)\n\
        warning: sends without a receive, which get no arrow: 3 \
            (first: rank 0 at 4.000000 s, tag 7)\n";
    assert_eq!(sandbox.ok("convert -q --clock recorded", &ranks).stderr, expected);
}

#[test]
fn damage_is_a_warning_with_file_and_offset_and_an_error_when_strict() {
    let whole = fs::read(fixture("mpe/stencil/rank2.clog2")).unwrap();
    let mut bad_block = whole.clone();
    bad_block[2048..2072].fill(0xee);
    let compressed = zstd::encode_all(&whole[..], 0).unwrap();
    for (bytes, place) in [
        (&whole[..2050], "rank2.clog2, byte 2048"),
        (&whole[..500], "rank2.clog2, byte 500"),
        (&whole[..whole.len() - 1], &format!("rank2.clog2, byte {}", whole.len() - 1)),
        (&[], "rank2.clog2, byte 0"),
        (&bad_block, "rank2.clog2, byte 2048"),
        (&compressed[..100], "rank2.clog2, byte 0"),
    ] {
        let sandbox = Sandbox::new();
        let ranks = sandbox.copy("stencil");
        sandbox.put("rank2.clog2", bytes);
        for command in ["merge", "convert -o -", "info"] {
            sandbox.refuses(1, &format!("{command} --strict"), &ranks, &[place]);
        }
        assert!(sandbox.ok("merge", &ranks).stderr.contains(place), "{place}");
        assert!(sandbox.json("info", &["merged.clog2"])["states"].as_u64() >= Some(3 * 280));
    }
}

#[test]
fn a_zeroed_sector_in_the_last_block_is_no_end_of_log() {
    let sandbox = Sandbox::new();
    Workload::new(Pattern::Halo, 2, 20).write(&sandbox.path("")).unwrap();
    sandbox.ok("merge", &["."]);
    let whole = sandbox.read("merged.clog2");
    for sector in 8..30 {
        let mut bytes = whole.clone();
        bytes[512 * sector..][..512].fill(0);
        sandbox.put("holed.clog2", &bytes);
        sandbox.refuses(1, "info --strict", &["holed.clog2"], &["holed.clog2, byte"]);
    }
    sandbox.put("two.clog2", &whole.repeat(2));
    sandbox.refuses(1, "info --strict", &["two.clog2"], &["appended"]);
}

#[test]
fn a_log_that_cannot_be_decompressed_is_named_with_the_cause() {
    let sandbox = Sandbox::new();
    sandbox.copy("user");
    let compressed = zstd::encode_all(&sandbox.read("rank2.clog2")[..], 0).unwrap();
    sandbox.put("rank2.clog2", &compressed[..compressed.len() - 20]);
    let cause = "rank2.clog2, byte 0: decompression stopped";
    for (command, input) in
        [("info --strict", "."), ("info", "rank2.clog2"), ("dump", "rank2.clog2")]
    {
        sandbox.refuses(1, command, &[input], &[cause]);
    }
    assert_eq!(sandbox.json("info", &["."])["ranks"], 2);

    let sandbox = Sandbox::new();
    sandbox.put("rank0.clog2.xz", b"\xfd7zXZ\0");
    sandbox.refuses(1, "info", &["."], &["rank0.clog2.xz", "compressed with xz"]);
}

#[test]
fn a_log_that_stops_within_its_first_bytes_is_damage() {
    let sandbox = Sandbox::new();
    let [first, second] = [0, 1].map(|rank| fixture(&format!("mpip/dwarfcode/{rank}.trace")));
    sandbox.put("1.trace", &fs::read(second).unwrap()[..7]);
    assert!(sandbox.ok("merge", &[first, "1.trace".into()]).stderr.contains("1.trace, byte 7"));
}

#[test]
fn a_log_that_has_lost_its_rank_is_not_taken_for_another() {
    use trace_format::clog2::{Preamble, Record, Writer};
    let sandbox = Sandbox::new();
    let ranks = sandbox.script(&["1 !", "1 !"]);
    let mut writer = Writer::new(File::create(&ranks[1]).unwrap(), Preamble::per_rank(2)).unwrap();
    let (time, body) = (trace_format::Time::from_seconds(1.0), Body::Event(5000));
    writer.write(&Record { time, comm: 2, rank: 0, thread: 0, body }).unwrap();
    writer.finish(&[]).unwrap();
    assert!(sandbox.ok("merge", &ranks).stderr.contains("which rank logged it"));
}

#[test]
fn what_definitions_leave_in_doubt_is_not_lost() {
    let sandbox = Sandbox::new();
    let define = |name| {
        (0.0, Body::EventDef(EventDef { event: 5000, color: b"", name, format: b"i=%d x=%f" }))
    };
    let log = vec![define(b"old"), define(b"new"), (1.0, Body::Cargo(5000, &[0, 0, 0, 1, 0xab]))];
    let ranks = sandbox.logs(&[log]);
    assert_eq!(sandbox.rows("", &ranks)[0].cargo, r#"{"i":1,"cargo":"00000001ab"}"#);
    assert!(sandbox.ok("merge", &ranks).stderr.contains(r#"event 5000, "old" and "new""#));
}

#[test]
fn a_missing_rank_is_damage() {
    let (sandbox, ranks) = (Sandbox::new(), mpe_ranks("stencil"));
    sandbox.refuses(1, "merge --strict", &ranks[..3], &["rank 3 of 4"]);
    assert!(sandbox.ok("merge", &ranks[..3]).stderr.contains("rank 3 of 4"));
}

#[test]
fn a_file_that_is_no_trace_is_an_error_that_names_it() {
    let sandbox = Sandbox::new();
    sandbox.put("notes.clog2", b"These are not the records that you are looking for.");
    sandbox.put("printed", &fs::read(fixture("mpe/user/mpe.txt")).unwrap());
    for name in ["notes.clog2", "printed", "absent.clog2"] {
        let inputs = [mpe_ranks("user"), vec![name.into()]].concat();
        sandbox.refuses(1, "merge", &inputs, &[name]);
        sandbox.refuses(1, "dump", &[name], &[name]);
    }
}

#[test]
fn a_file_that_is_no_trace_gets_advice() {
    let sandbox = Sandbox::new();
    let tar = [&[b'x'; 257][..], b"ustar\0"].concat();
    for (bytes, advice) in [
        (&b"Step Temp E_pair E_mol TotEng Press\n"[..], "give the logs that the run wrote"),
        (b"", "check that the run wrote its log"),
        (b"PK\x03\x04", "unpack it"),
        (b"\xff\xfeT\0r\0a\0c\0e\0", "save it as UTF-8"),
        (b"@ mpiP\n@ Command : ./app\n", "mpiP's report"),
        (&zstd::encode_all(&tar[..], 0).unwrap(), "unpack it"),
    ] {
        sandbox.put("input", bytes);
        for command in ["convert", "dump"] {
            sandbox.refuses(1, command, &["input"], &["input: ", advice]);
        }
    }
}

#[test]
fn an_input_that_does_not_exist_gets_advice() {
    let sandbox = Sandbox::new();
    sandbox.copy("stencil");
    for (words, advice) in [
        ("convert absent", "absent: no such file; check the name"),
        ("dump -", "/dev/stdin"),
        ("merge log*.clog2", "do not quote"),
        ("info rank0.clog2 --ranks 0 1", "commas"),
        ("convert rank0.clog2 out.json", "put -o before it"),
    ] {
        sandbox.refuses(1, words, NO_INPUT, &[advice]);
    }
    sandbox.ok("convert .", NO_INPUT);
    sandbox.refuses(1, "convert merged.json", NO_INPUT, &["merged.json is an input", "with -o"]);
}

#[test]
fn wrong_sets_of_files_are_refused_with_both_names() {
    let sandbox = Sandbox::new();
    sandbox.copy("user");
    sandbox.put("twin", &sandbox.read("rank1.clog2"));
    sandbox.put("whole", &fs::read(fixture("mpe/user/mpe.clog2")).unwrap());
    sandbox.put("stranger", &fs::read(fixture("mpe/io/rank2.clog2")).unwrap());
    for (other, why) in [("twin", "rank 1"), ("whole", "rank 1"), ("stranger", "different runs")] {
        sandbox.refuses(1, "merge", &["rank1.clog2", other], &["rank1.clog2", other, why]);
    }
}

#[test]
fn an_older_output_is_replaced_but_never_an_input_or_a_per_rank_log() {
    let sandbox = Sandbox::new();
    let ranks = sandbox.copy("user");
    sandbox.put("merged.clog2", b"older");
    sandbox.ok("merge", &ranks);
    let merged = sandbox.read("merged.clog2");
    assert!(merged.starts_with(b"CLOG"));

    std::os::unix::fs::symlink("merged.clog2", sandbox.path("link.clog2")).unwrap();
    sandbox.refuses(1, "merge", &["./merged.clog2"], &["is an input"]);
    sandbox.refuses(1, "merge -o link.clog2", &["merged.clog2"], &["is an input"]);
    // What `merge -o rank*.clog2` becomes.
    sandbox.refuses(1, "merge -o", &ranks, &["rank0.clog2 is the log of a rank"]);
    assert!(sandbox.read("merged.clog2") == merged);
    assert!(sandbox.read("rank0.clog2") == fs::read(&mpe_ranks("user")[0]).unwrap());
}

#[test]
fn a_write_that_fails_leaves_the_older_output() {
    let sandbox = Sandbox::new();
    sandbox.copy("stencil");
    for format in FORMATS {
        let name = format!("out.{format}");
        sandbox.put(&name, b"older");
        let before = sandbox.files();
        let result = sandbox.after("ulimit -f 8", &format!("merge . -o {name}")).output().unwrap();
        assert_eq!(result.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&result.stderr).contains(&format!("cannot write {name}")));
        assert_eq!((sandbox.files(), sandbox.read(&name)), (before, b"older".to_vec()));
    }
}

#[test]
fn a_reader_that_stops_early_is_no_error() {
    for words in ["dump", "convert -q -o -", "convert -q -o - --to csv", "merge -q -o -"] {
        let sandbox = Sandbox::new();
        let mut command = sandbox.command(words, &[fixture("mpe/skew/mpe.clog2")]);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        let result = child.wait_with_output().unwrap();
        assert_eq!((result.status.code(), result.stderr), (Some(0), Vec::new()), "{words}");
    }
}

#[test]
fn more_ranks_than_open_files_are_merged() {
    let sandbox = Sandbox::new();
    sandbox.script(&["1 !"; 100]);
    assert!(sandbox.after("ulimit -n 32", "merge -q .").status().unwrap().success());
    assert_eq!(sandbox.json("info", &["merged.clog2"])["events"], 100);
}

#[test]
fn limits_are_refused_by_name() {
    let sandbox = Sandbox::new();
    let deep = sandbox.script(&["1 +a,".repeat(65_537)]);
    sandbox.refuses(1, "convert", &deep, &["rank0.clog2", "nesting limit of 65536"]);

    let mut bomb = zstd::Encoder::new(File::create(sandbox.path("bomb")).unwrap(), 0).unwrap();
    bomb.write_all(&sandbox.read("rank0.clog2")[..1024]).unwrap();
    std::io::copy(&mut std::io::repeat(0).take(64 << 20), &mut bomb).unwrap();
    bomb.finish().unwrap();
    sandbox.refuses(1, "convert", &["bomb"], &["bomb", "decompresses to more than the limit"]);
    sandbox.refuses(1, "convert --temp-dir absent", &["bomb"], &["--temp-dir absent"]);
}

#[test]
fn names_from_a_trace_stay_text() {
    let sandbox = Sandbox::new();
    let name = "=1+\"\u{1b}[2J\",\n<b>é\\";
    let definition = EventDef { event: 7, color: b"\xff", name: name.as_bytes(), format: b"" };
    let state =
        StateDef { id: 1, start: 2, end: 3, color: b"", name: name.as_bytes(), format: b"" };
    let log = [Body::EventDef(definition), Body::StateDef(state), Body::Event(2), Body::Event(7)];
    let ranks = sandbox.logs(&[log.map(|body| (1.0, body)).to_vec()]);

    let json: Value = serde_json::from_slice(&sandbox.ok("convert -o -", &ranks).stdout).unwrap();
    let events = json["traceEvents"].as_array().unwrap();
    assert_eq!(events.iter().filter(|event| event["name"] == name).count(), 2);
    assert_eq!(sandbox.rows("", &ranks)[0].name, format!("'{name}"));
    for command in ["info", "dump", "convert"] {
        let outcome = sandbox.ok(command, &ranks);
        let shown = format!("{}{}", outcome.text(), outcome.stderr);
        assert!(shown.contains("\\u{1b}[2J") && !shown.contains('\u{1b}'), "{shown}");
    }
}

#[test]
fn files_that_are_not_mapped_give_the_same_result() {
    let (sandbox, merged) = (Sandbox::new(), [fixture("mpe/user/mpe.clog2")]);
    for words in ["convert -o -", "dump"] {
        let unmapped = sandbox.ok(&format!("{words} --no-mmap"), &merged);
        assert!(unmapped.stdout == sandbox.ok(words, &merged).stdout, "{words}");
    }
}
