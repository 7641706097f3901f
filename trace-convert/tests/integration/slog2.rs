//! SLOG2 through the real binary, against what MPE's converter made of the same logs.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::path::{Path, PathBuf};

use crate::common::{Sandbox, fixture, public_trace};
use serde_json::Value;
use trace_format::cargo::CargoFormat;
use trace_format::slog2::{Category, Drawable, Reader, Record, Shape, Vertex, Writer};
use trace_format::timeline::Item;
use trace_format::{Color, Time, Trace};

const CASES: [&str; 7] = ["comms", "io", "resync", "skew", "stencil", "threads", "user"];

fn convert(options: &str, inputs: &[PathBuf]) -> (Vec<u8>, String) {
    let sandbox = Sandbox::new();
    let outcome = sandbox.ok(&format!("convert --clock recorded -o out.slog2 {options}"), inputs);
    (sandbox.read("out.slog2"), outcome.stderr)
}

fn categories(file: &[u8]) -> BTreeMap<String, Category<'_>> {
    let all = Reader::new(file).unwrap().categories().map(Result::unwrap);
    all.map(|one| (String::from_utf8_lossy(one.name).into_owned(), one)).collect()
}

/// Each drawable as text, with its category's name for its index, and its cargo decoded.
fn drawables(file: &[u8]) -> Vec<String> {
    let categories = categories(file);
    let mut lines = Vec::new();
    for record in Reader::new(file).unwrap().records() {
        let Record::Drawable(mut one) = record.unwrap() else { continue };
        let (name, kind) = categories.iter().find(|(_, kind)| kind.index == one.category).unwrap();
        // MPE gives size 0 to a message that arrives before it leaves.
        if one.shape == Shape::Arrow && one.vertices[1].time <= one.vertices[0].time {
            one.cargo = &one.cargo[..4];
        }
        let values: Vec<_> = kind.format.decode(one.cargo).map(|(_, value)| value).collect();
        // MPE pairs recursive states wrongly, which keeps only the sets of starts and ends.
        if name == "recurse" {
            lines.extend([0, 1].map(|end| format!("{name} {end} {:?}", one.vertices[end])));
        } else {
            lines.push(format!("{name} {:?} {:?} {values:?}", one.shape, one.vertices));
        }
    }
    lines.sort();
    lines
}

fn assert_like_mpes(inputs: &[PathBuf], theirs: &Path) {
    let (ours, _) = convert("", inputs);
    let (case, theirs) = (theirs.display(), std::fs::read(theirs).unwrap());
    let (drawn, expected) = (drawables(&ours), drawables(&theirs));
    drawn.iter().zip(&expected).for_each(|(ours, theirs)| assert_eq!(ours, theirs, "{case}"));
    assert_eq!(drawn.len(), expected.len(), "{case}");

    let (legend, expected) = (categories(&ours), categories(&theirs));
    assert!(legend.keys().eq(expected.keys()), "{case}");
    for ((name, ours), theirs) in legend.into_iter().zip(expected.into_values()) {
        let look = |one: &Category<'_>| (one.count, one.alpha, one.width, one.format.clone());
        assert_eq!(look(&ours), look(&theirs), "{case}: {name}");
        // A colour that X11 does not know is each tool's own choice.
        assert!(ours.color == theirs.color || name == "=overlap,B", "{case}: {name}");
        // MPE has NaN where it divides no time by no time.
        let off = (ours.inclusive - theirs.inclusive.max(0.0)).abs();
        assert!(off <= 1e-4 * ours.inclusive, "{case}: {ours:?} {theirs:?}");
    }
    let maps = |file| Vec::from_iter(Reader::new(file).unwrap().line_maps().map(Result::unwrap));
    assert_eq!(maps(&ours), maps(&theirs), "{case}");
}

/// The timeline as text, in an order that does not depend on the format.
fn items(path: &Path) -> Vec<String> {
    let trace = Trace::open([path]).unwrap();
    let kind = |id| (trace.category(id).name(), trace.category(id).color());
    let describe = |item| match item {
        Item::State(one) => Some(format!(
            "{:?}",
            (kind(one.category), one.place, one.start, one.end, one.finished, one.cargo)
        )),
        Item::Instant(one) => {
            Some(format!("{:?}", (kind(one.category), one.place, one.time, one.cargo)))
        }
        Item::Message(one) => {
            let ends = [one.send, one.receive].map(|end| (end.time, end.place));
            Some(format!("{:?}", (ends, one.send.half.tag, one.send.half.size)))
        }
        _ => None,
    };
    let mut lines: Vec<_> = trace.timeline().map(Result::unwrap).filter_map(describe).collect();
    lines.sort();
    lines
}

fn counts(info: &Value) -> [u64; 3] {
    ["states", "events", "messages"].map(|key| info[key].as_u64().unwrap())
}

/// A file of one drawable from line 0 to line 1.
fn single(sandbox: &Sandbox, name: &str, shape: Shape, format: &str, cargo: &[u8]) -> PathBuf {
    let mut writer = Writer::new(Cursor::new(Vec::new()), 1000, 2).unwrap();
    let vertices = [0, 1].map(|line| Vertex { time: Time::from_seconds(line.into()), line });
    writer.write(&Drawable { shape, category: 0, cargo, vertices }, 0.0).unwrap();
    let mut category = Category::new(0, name.as_bytes(), shape, Color::from_rgb([255, 0, 0]));
    category.format = CargoFormat::new(format);
    let path = sandbox.path("single.slog2");
    std::fs::write(&path, writer.finish(&[category], &[]).unwrap().into_inner()).unwrap();
    path
}

#[test]
fn our_output_holds_what_mpes_does() {
    for case in CASES {
        let folder = fixture(&format!("mpe/{case}"));
        assert_like_mpes(&[folder.join("mpe.clog2")], &folder.join("mpe.slog2"));
    }
}

#[test]
fn our_output_reads_back_as_the_trace_that_it_was_made_from() {
    let sandbox = Sandbox::new();
    for case in CASES.into_iter().chain(["crash", "undescribed"]) {
        let folder = fixture(&format!("mpe/{case}"));
        sandbox.ok("convert --clock recorded -o out.slog2 --leaf-size 1k", &[&folder]);
        let (found, expected) = (items(&sandbox.path("out.slog2")), items(&folder));
        found.iter().zip(&expected).for_each(|(found, expected)| assert_eq!(found, expected));
        assert_eq!(found.len(), expected.len(), "{case}");
    }
}

#[test]
fn mpes_files_are_inputs_with_the_counts_of_their_logs() {
    let sandbox = Sandbox::new();
    for case in CASES {
        let [log, drawn] = ["clog2", "slog2"]
            .map(|format| sandbox.json("info", &[fixture(&format!("mpe/{case}/mpe.{format}"))]));
        assert_eq!((counts(&drawn), &drawn["ranks"]), (counts(&log), &log["ranks"]), "{case}");
        assert_eq!(drawn["format"], "slog2");
    }
}

#[test]
fn exclusive_ratios_leave_out_nested_states() {
    let (file, _) = convert("-ls 1k", &[fixture("mpe/stencil")]);
    let legend = categories(&file);
    let (outer, inner) = (&legend["MPI_Waitall"], &legend["MPE_Irecv_waited"]);
    assert!((outer.inclusive - inner.inclusive - outer.exclusive).abs() < 1e-6);
    assert!(inner.inclusive > 1e-4 && (inner.inclusive - inner.exclusive).abs() < 1e-6);
}

#[test]
fn unfinished_states_have_categories_of_their_own() {
    let (file, _) = convert("", &[fixture("mpe/crash")]);
    let unfinished =
        categories(&file).into_iter().filter(|(name, _)| name.ends_with("(unfinished)"));
    assert_eq!(unfinished.map(|(_, category)| category.count).sum::<u64>(), 4);
}

#[test]
fn sizes_keep_their_unit_and_range() {
    let sandbox = Sandbox::new();
    let large = [&[0, 0, 0, 7][..], &(5_i64 << 30).to_be_bytes()].concat();
    for (format, cargo) in [
        ("msg_tag=%d, msg_size=%d", &b"\0\0\0\x07\xff\xff\xff\xfe"[..]),
        ("msg_tag=%d, msg_size=%l", &large),
        ("msg_tag=%d, msg_elements=%l", &large),
        ("msg_tag=%d", &large[..4]),
    ] {
        let input = single(&sandbox, "message", Shape::Arrow, format, cargo);
        sandbox.ok("convert --clock recorded -o out.slog2", &[&input]);
        let file = sandbox.read("out.slog2");
        assert!(categories(&file).values().any(|category| category.format.as_str() == format));
        assert_eq!(items(&sandbox.path("out.slog2")), items(&input));
    }
}

#[test]
fn what_jumpshot_would_exit_on_or_render_is_made_harmless() {
    let sandbox = Sandbox::new();
    let input = single(&sandbox, "<HTML><b>x", Shape::Event, "a=%h b=%d", &[0, 1, 2]);
    let (file, stderr) = convert("", &[input]);
    assert!(stderr.contains("cargoes too short") && stderr.contains("HTML"), "{stderr}");
    let [event] = &drawables(&file)[..] else { panic!("not one drawable") };
    assert!(event.starts_with(" <HTML><b>x Event") && event.ends_with("[]"), "{event}");
}

#[test]
fn the_tree_takes_its_shape_from_either_spelling_of_the_options() {
    let input = [fixture("mpe/stencil")];
    let (file, _) = convert("--leaf-size 2k --children 3", &input);
    assert!(file == convert("-ls 2048 -nc 3", &input).0);
    let reader = Reader::new(&file).unwrap();
    assert_eq!((reader.header().leaf_size, reader.header().children), (2048, 3));
    let leaves = reader.directory().map(Result::unwrap).filter(|node| node.depth == 0);
    assert!((2000..=2048).contains(&leaves.map(|leaf| leaf.pointer.size).max().unwrap()));
}

#[test]
fn a_pipe_gets_the_same_bytes_as_a_file() {
    let input = [fixture("mpe/threads")];
    let piped = Sandbox::new().ok("convert --clock recorded --to slog2 -o -", &input);
    assert!(piped.stdout == convert("", &input).0);
}

#[test]
fn dump_lists_every_part_and_reports_a_cut() {
    let sandbox = Sandbox::new();
    let input = fixture("mpe/skew/mpe.slog2");
    let mut kinds = BTreeMap::new();
    for line in sandbox.ok("dump --json", &[&input]).text().lines() {
        let record: Value = serde_json::from_str(line).unwrap();
        *kinds.entry(record["type"].as_str().unwrap().to_owned()).or_insert(0) += 1;
    }
    let found = ["header", "line_map", "state", "event", "arrow"].map(|kind| kinds[kind]);
    assert_eq!(found, [1, 3, 5816, 8, 1600]);
    assert_eq!([kinds["node"], kinds["child"] + 1], [kinds["directory_entry"]; 2]);

    std::fs::write(sandbox.path("cut"), &std::fs::read(input).unwrap()[..1000]).unwrap();
    let outcome = sandbox.ok("dump", &["cut"]);
    assert!(outcome.text().contains("\narrow category=0") && outcome.stderr.contains("byte 1000"));
    assert_eq!(sandbox.run("convert --strict", &["cut"]).code, Some(1));
}

#[test]
#[ignore = "needs PUBLIC_TRACES"]
fn jacobi_holds_what_its_owners_file_does() {
    assert_like_mpes(&[public_trace("jacobi16.clog2")], &public_trace("jacobi16.slog2"));
}

#[test]
#[ignore = "needs PUBLIC_TRACES"]
fn taus_file_converts_whole() {
    let (sandbox, input) = (Sandbox::new(), public_trace("tau1000.slog2"));
    let info = sandbox.json("info", &[&input]);
    assert_eq!(counts(&info), [8998, 2998, 999]);
    assert_eq!([&info["clock"]["backward_before"], &info["clock"]["backward_after"]], [59, 0]);
    sandbox.ok("convert --clock recorded -o out.slog2", &[&input]);
    assert!(items(&sandbox.path("out.slog2")) == items(&input));
}

#[test]
#[ignore = "needs PUBLIC_TRACES"]
fn old_files_are_read_or_refused_by_name() {
    let sandbox = Sandbox::new();
    assert_eq!(counts(&sandbox.json("info", &[public_trace("fpilog.slog2")])), [114, 0, 39]);
    let outcome = sandbox.run("info", &[public_trace("version-2.0.5.slog2")]);
    assert!(outcome.code == Some(1) && outcome.stderr.contains("SLOG 2.0.5"), "{}", outcome.stderr);
}
