//! OTF2 through the program: as the input of every command, and as an output.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::common::{MPE_CASES, Sandbox, fixture, from_env, mpe_ranks, public_trace};
use serde_json::Value;
use trace_format::otf2::{Anchor, Body, Definition, Reader};
use trace_format::{Event, EventKind, Time, Trace, log};

/// The folders that a `sources.tsv` lists, each with its columns.
fn archives(folder: &Path) -> Vec<(PathBuf, BTreeMap<String, String>)> {
    let table = fs::read_to_string(folder.join("sources.tsv")).unwrap();
    let mut rows = table.lines().map(|line| line.split('\t').map(str::to_owned));
    let header = rows.next().unwrap();
    let rows = rows.map(|row| header.clone().zip(row).collect::<BTreeMap<_, _>>());
    rows.map(|row| (folder.join(&row["name"]), row)).collect()
}

fn count(info: &Value, keys: &[&str]) -> u64 {
    keys.iter().map(|&key| info[key].as_u64().unwrap()).sum()
}

/// Every name in a folder, and in those below it, with its bytes.
fn listing(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            files.extend(listing(&path));
        }
        files.insert(path.clone(), fs::read(path).unwrap_or_default());
    }
    files
}

/// What the records of an archive add up to.
#[derive(Debug, Default, PartialEq)]
struct Totals {
    messages: u64,
    collective_ends: u64,
    requests: u64,
}

/// Checks an archive against all that makes Scalasca, ViTE or the Python bindings fail or hang.
fn check_replayable(anchor: &Path) -> Totals {
    let bytes = fs::read(anchor.with_extension("def")).unwrap();
    let definitions: Vec<_> =
        Reader::new(&bytes).unwrap().definitions().map(Result::unwrap).collect();
    let declared = Anchor::parse(&fs::read(anchor).unwrap()).unwrap().definitions;
    assert_eq!(declared, definitions.len() as u64);
    let (mut strings, mut regions, mut groups) = (Vec::new(), Vec::new(), Vec::new());
    let (mut comms, mut locations) = (Vec::<Vec<u64>>::new(), Vec::new());
    for definition in definitions {
        match definition {
            Definition::String { id, text } => strings.insert(id as usize, text),
            Definition::Region { id, name, file, .. } => {
                regions.insert(
                    id as usize,
                    (strings[name as usize], strings[file as usize] == b"MPI"),
                );
            }
            Definition::Group { id, members, .. } => groups.insert(id as usize, members),
            Definition::Comm { id, group, .. } => {
                comms.insert(id as usize, groups[group as usize].collect())
            }
            Definition::Location { id, events, group, .. } => {
                locations.push((id, events, u64::from(group)))
            }
            Definition::InterComm { .. } => panic!("there is an intercommunicator"),
            _ => {}
        }
    }

    let (mut totals, mut channels) = (Totals::default(), BTreeMap::<_, i64>::new());
    let mut collectives = BTreeMap::<_, Vec<_>>::new();
    // For each rank, when it enters and leaves its first `MPI_Init`, and its first `MPI_Finalize`.
    let mut meetings = BTreeMap::<_, BTreeMap<_, Vec<u64>>>::new();
    for (id, events, rank) in locations {
        let file = |extension| {
            fs::read(anchor.with_extension("").join(format!("{id}.{extension}"))).unwrap()
        };
        let (bytes, _) = (file("evt"), file("def"));
        let records: Vec<_> = Reader::new(&bytes).unwrap().records().map(Result::unwrap).collect();
        assert!(records.len() as u64 == events && records.is_sorted_by_key(|record| record.time));
        let (mut open, mut names, mut roots, mut begun) = (Vec::new(), BTreeSet::new(), 0, 0);
        let mut pauses = 0;
        for record in records {
            if let Body::Enter { region } | Body::Leave { region } = record.body
                && let name @ (b"MPI_Init" | b"MPI_Init_thread" | b"MPI_Finalize") =
                    regions[region as usize].0
                && id == rank
            {
                meetings.entry(&name[..8]).or_default().entry(rank).or_default().push(record.time);
            }
            let (comm, peer, tag, sign) = match record.body {
                Body::MpiSend { receiver, comm, tag, .. }
                | Body::MpiIsend { receiver, comm, tag, .. } => (comm, receiver, tag, 1),
                Body::MpiRecv { sender, comm, tag, .. }
                | Body::MpiIrecv { sender, comm, tag, .. } => (comm, sender, tag, -1),
                other => {
                    match other {
                        Body::Enter { region } => {
                            let is_wait =
                                |&it: &u32| regions[it as usize].0.starts_with(b"MPI_Wait");
                            assert!(
                                !open.last().is_some_and(is_wait),
                                "a region hides a wait from Scalasca"
                            );
                            roots += u32::from(open.is_empty());
                            names.insert(regions[region as usize].0);
                            open.push(region);
                        }
                        Body::Leave { region } => assert_eq!(open.pop(), Some(region)),
                        Body::MpiIrecvRequest { .. } => totals.requests += 1,
                        Body::MpiCollectiveBegin {} => begun += 1,
                        Body::MeasurementOnOff { mode } => pauses += if mode == 2 { 1 } else { -1 },
                        Body::MpiCollectiveEnd { operation, comm, root, sent, received } => {
                            let has_root = (root as usize) < comms[comm as usize].len();
                            assert_eq!(has_root, matches!(operation, 1..=5 | 12));
                            // Scalasca's ranks each decide alone whether to replay such a call.
                            let is_skipped =
                                matches!(operation, 6..=8 | 11 | 13..=16) && sent + received == 0;
                            let call = (operation, root, is_skipped, id == rank);
                            collectives.entry((comm, rank)).or_default().push(call);
                            (begun, totals.collective_ends) =
                                (begun - 1, totals.collective_ends + 1);
                        }
                        _ => {}
                    }
                    continue;
                }
            };
            assert!(
                open.last().is_some_and(|&region| regions[region as usize].1),
                "the innermost region around a message is not MPI's"
            );
            let peer = comms[comm as usize][peer as usize];
            let ends = if sign > 0 { (rank, peer) } else { (peer, rank) };
            // Scalasca replays only the first thread of each rank.
            *channels.entry((comm, ends, tag, id == rank)).or_default() += sign;
            totals.messages += u64::from(sign > 0);
        }
        assert!(open.is_empty() && begun == 0 && pauses == 0);
        if id == rank && !comms.is_empty() {
            assert!(roots == 1 && names.contains(&b"MPI_Finalize"[..]));
            assert!(names.iter().any(|name| name.starts_with(b"MPI_Init")));
        }
    }
    for ranks in meetings.values() {
        let (entries, exits) = (ranks.values().map(|it| it[0]), ranks.values().map(|it| it[1]));
        assert!(entries.max() <= exits.min(), "Scalasca takes {ranks:?} for wrong clocks");
    }
    assert!(channels.values().all(|&balance| balance == 0), "{channels:?}");
    for (&(comm, _), calls) in &collectives {
        assert!(
            comms[comm as usize].iter().all(|&rank| collectives.get(&(comm, rank)) == Some(calls))
        );
    }
    totals
}

fn check_counts(folder: &Path) {
    for (archive, row) in archives(folder) {
        let info = Sandbox::new().json("info --strict", &[&archive]);
        assert_eq!(info["format"], "otf2");
        for (column, keys) in [
            ("enter", ["states", "unfinished_states"]),
            ("sends", ["messages", "unmatched_sends"]),
            ("receives", ["messages", "unmatched_receives"]),
        ] {
            assert_eq!(count(&info, &keys).to_string(), row[column], "{column} of {archive:?}");
        }
        let dump = Sandbox::new().ok("dump --json", &[&archive]);
        let events = dump.text().lines().filter(|line| line.contains("\"ticks\":"));
        assert_eq!(events.count().to_string(), row["events"]);
    }
}

#[test]
fn fixtures_have_their_counts() {
    check_counts(&fixture("otf2"));
}

#[test]
#[ignore = "needs other people's archives in PUBLIC_TRACES, and PERFETTO_QUERY"]
fn every_archive_has_its_counts_and_imports_clean_into_perfetto() {
    check_counts(&public_trace("otf2"));
    let (tool, sandbox) = (from_env("PERFETTO_QUERY"), Sandbox::new());
    let clean = fs::read_to_string(tool.with_file_name("perfetto-clean.sql")).unwrap();
    for (archive, _) in [fixture("otf2"), public_trace("otf2")].iter().flat_map(|it| archives(it)) {
        for name in ["out.json", "out.pftrace"] {
            sandbox.ok(&format!("convert -o {name}"), &[&archive]);
            let query = std::process::Command::new(&tool)
                .arg(sandbox.path(name))
                .arg(&clean)
                .output()
                .unwrap();
            let rows = String::from_utf8_lossy(&query.stdout);
            assert!(
                query.status.success() && rows.trim().lines().count() <= 1,
                "{archive:?}: {rows}"
            );
        }
    }
}

#[test]
fn every_command_and_output_takes_an_archive() {
    for (archive, _) in archives(&fixture("otf2")) {
        let sandbox = Sandbox::new();
        let messages = sandbox.json("info", &[&archive])["messages"].clone();
        for name in ["out.json", "out.pftrace", "out.csv"] {
            sandbox.ok(&format!("convert -o {name}"), &[&archive]);
        }
        sandbox.ok("report -o out.html", &[&archive]);
        for name in ["out.clog2", "out.slog2", "out.rlog", "out.dlog", "out.otf2"] {
            sandbox.ok(&format!("convert -o {name}"), &[&archive]);
            assert_eq!(
                sandbox.json("info", &[name])["messages"],
                messages,
                "{archive:?} as {name}"
            );
        }
    }
}

#[test]
fn an_archive_may_be_compressed_file_by_file_or_have_its_anchor_renamed() {
    let (sandbox, original) = (Sandbox::new(), fixture("otf2/eztrace-ring"));
    fs::create_dir_all(sandbox.path("run/eztrace_log")).unwrap();
    for (path, bytes) in listing(&original).into_iter().filter(|(path, _)| path.is_file()) {
        let name = path.strip_prefix(&original).unwrap().display();
        let file = fs::File::create(sandbox.path(&format!("run/{name}.gz"))).unwrap();
        flate2::write::GzEncoder::new(file, Default::default()).write_all(&bytes).unwrap();
    }
    let rows = |input: &Path| sandbox.ok("convert --strict --to csv -o -", &[input]).stdout;
    assert_eq!(rows(Path::new("run")), rows(&original));
    fs::remove_file(sandbox.path("run/eztrace_log.otf2.gz")).unwrap();
    for name in ["run/renamed.otf2", "run/anchor"] {
        fs::copy(original.join("eztrace_log.otf2"), sandbox.path(name)).unwrap();
        assert_eq!(rows(Path::new(name)), rows(&original));
    }
}

#[test]
fn dump_shows_one_file_or_the_whole_archive() {
    let dump = |path: &str| Sandbox::new().ok("dump", &[fixture("otf2/handmade-chain").join(path)]);
    let (whole, one) = (dump("traces.otf2"), dump("traces/1.evt"));
    assert!(
        whole.text().starts_with("Anchor version=\"3.0.0\"") && whole.text().contains(one.text())
    );
    assert!(one.text().starts_with("Enter location=1 ticks="), "{}", one.text());
    assert_eq!(dump("").stdout, whole.stdout);
}

#[test]
fn the_archive_of_every_fixture_and_cut_can_be_replayed() {
    let mut inputs: Vec<_> = MPE_CASES.into_iter().map(mpe_ranks).collect();
    inputs.push(mpe_ranks("comms")[1..].to_vec());
    inputs.extend(archives(&fixture("otf2")).into_iter().map(|(archive, _)| vec![archive]));
    let others = [
        "mpe/comms/mpe.slog2",
        "rlog/fanin3/fanin3.rlog",
        "mpip/dwarfcode",
        "released/recorder-deadlock",
        "released/recorder-collectives",
        "pytorch/ddp3",
    ];
    inputs.extend(others.map(|name| vec![fixture(name)]));
    for input in inputs {
        let sandbox = Sandbox::new();
        let duration = sandbox.json("info", &input)["duration_s"].as_f64().unwrap();
        let window = format!("--from {} --until {}", 0.4 * duration, 0.9 * duration);
        for cut in ["", "--clock recorded", "--ranks 1,3-5", &window] {
            println!("{input:?} {cut}");
            sandbox.ok(&format!("convert -o run/traces.otf2 {cut}"), &input);
            let totals = check_replayable(&sandbox.path("run/traces.otf2"));
            assert_eq!(sandbox.json(&format!("info {cut}"), &input)["messages"], totals.messages);
        }
    }
}

#[test]
fn scalasca_finds_the_messages_of_a_second_thread_and_the_waits_of_unsized_calls() {
    let sandbox = Sandbox::new();
    let (mut options, run) = (log::Options::new(), log::Run::start(2));
    let [sender, receiver] = [0, 1].map(|rank| {
        options.simulated().create(sandbox.path(&format!("rank{rank}.clog2")), run, rank).unwrap()
    });
    let call = |log: &log::Logger, name, time: f64, body: &dyn Fn(&mut log::Moment<'_>)| {
        let state = log.describe_state(log::Description::new(name));
        body(log.at(Time::from_seconds(time)).enter(state, &[]));
        log.at(Time::from_seconds(time + 1.0)).leave(state, &[]);
    };
    [&sender, &receiver].into_iter().for_each(|log| call(log, "MPI_Allreduce", 0.0, &|_| {}));
    std::thread::scope(|scope| {
        _ = scope.spawn(|| call(&sender, "MPI_Send", 2.0, &|now| _ = now.send(1, 0, 4)))
    });
    call(&receiver, "MPI_Recv", 3.0, &|now| _ = now.receive(0, 0, 4));
    [sender, receiver].into_iter().for_each(|log| log.finish().unwrap());

    let said = sandbox.ok("convert -o out/traces.otf2", &["rank0.clog2", "rank1.clog2"]).stderr;
    assert!(said.contains("messages of further threads"), "{said}");
    assert_eq!(check_replayable(&sandbox.path("out/traces.otf2")).messages, 1);
    assert!(sandbox.ok("dump", &["out/traces/0.evt"]).text().contains("sent=2 received=2"));
    let rows = |input| sandbox.ok("convert --to csv -o -", &[input]).text().to_owned();
    assert_eq!(rows("out"), rows("."));
}

#[test]
fn a_sound_archive_is_written_again_without_loss() {
    let (sandbox, input) = (Sandbox::new(), fixture("otf2/handmade-chain"));
    assert!(!sandbox.ok("convert -o copy.otf2", &[&input]).stderr.contains("warning"));
    let rows = |input: &Path| {
        sandbox.ok("convert --clock recorded --to csv -o -", &[input]).text().to_owned()
    };
    assert_eq!(rows(Path::new("copy.otf2")), rows(&input));
    let expected = Totals { messages: 5, collective_ends: 6, requests: 3 };
    assert_eq!(check_replayable(&sandbox.path("copy.otf2")), expected);
}

#[test]
fn counters_and_source_lines_are_written_again() {
    let (sandbox, input) = (Sandbox::new(), fixture("otf2/python-devices"));
    sandbox.ok("convert -o copy.otf2", &[&input]);
    let marks = |path: &Path| {
        let trace = Trace::open([path]).unwrap();
        let describe = |event: Event<'_>| match event.kind {
            EventKind::Counter(it) => Some(format!("{:?} {}", trace.counter(it.counter), it.value)),
            EventKind::Partner(partner) => Some(format!("{partner:?}")),
            EventKind::Enter(mark) => {
                let frame = &trace.sites()[mark.site?.index()].frames[0];
                frame.line.map(|_| format!("{frame} {:?} on {}", mark.cargo, event.place))
            }
            _ => None,
        };
        trace.rank_events(1).filter_map(describe).collect::<Vec<_>>()
    };
    assert_eq!(marks(&input).len(), 16);
    assert_eq!(marks(&sandbox.path("copy.otf2")), marks(&input));
    assert!(sandbox.ok("convert -o out.clog2", &[&input]).stderr.contains("counters, left out: 2"));
}

#[test]
fn a_window_keeps_each_collective_call_with_its_partners() {
    let (sandbox, input) = (Sandbox::new(), fixture("otf2/eztrace-ring"));
    let barriers = |words: &str| {
        sandbox.ok(&format!("convert -o t.otf2 {words}"), &[&input]);
        check_replayable(&sandbox.path("t.otf2"));
        // In a call that every rank needs every other for, none leaves before all have entered.
        let mut calls = BTreeMap::<u32, Vec<_>>::new();
        for rank in 0..4 {
            let (bytes, mut start) = (sandbox.read(&format!("t/{rank}.evt")), 0);
            for record in Reader::new(&bytes).unwrap().records().flatten() {
                match record.body {
                    Body::MpiCollectiveBegin {} => start = record.time,
                    Body::MpiCollectiveEnd { root: u32::MAX, .. } => {
                        calls.entry(rank).or_default().push((start, record.time));
                    }
                    _ => {}
                }
            }
        }
        for (one, other) in calls.values().zip(calls.values().cycle().skip(1)) {
            assert!(one.iter().zip(other).all(|(one, other)| one.0 <= other.1), "{words}");
        }
        calls.get(&0).map_or(0, Vec::len)
    };
    let (all, duration) =
        (barriers(""), sandbox.json("info", &[&input])["duration_s"].as_f64().unwrap());
    let counts: BTreeSet<_> = (1..40)
        .map(|step| barriers(&format!("--from {}", duration * f64::from(step) / 40.0)))
        .collect();
    assert!(counts.len() > 3 && counts.last() <= Some(&all), "{counts:?}");
    assert_eq!(barriers("--min-duration 0.0001"), 0);
}

#[test]
fn the_archive_has_repaired_clocks() {
    let sandbox = Sandbox::new();
    let backward = |input: &[PathBuf]| {
        sandbox.json("info --clock recorded", input)["clock"]["backward_before"].as_u64()
    };
    sandbox.ok("convert -o skew.otf2", &mpe_ranks("skew"));
    assert!(backward(&mpe_ranks("skew")) > Some(0));
    assert_eq!(backward(&["skew.otf2".into()]), Some(0));
}

#[test]
fn a_crash_is_warned_of() {
    let warnings = Sandbox::new().ok("convert -o crash.otf2", &mpe_ranks("crash")).stderr;
    for words in ["without their other half", "states that never end"] {
        assert!(warnings.contains(words), "{warnings}");
    }
}

#[test]
fn an_archive_replaces_only_an_earlier_one_of_ours() {
    let (stencil, user) = (mpe_ranks("stencil"), mpe_ranks("user"));
    let refuses = |sandbox: &Sandbox, words: &str, inputs: &[PathBuf]| {
        let before = listing(&sandbox.path(""));
        let outcome = sandbox.run(words, inputs);
        assert!(
            outcome.code == Some(1) && outcome.stderr.contains("not replaced"),
            "{}",
            outcome.stderr
        );
        assert_eq!(listing(&sandbox.path("")), before);
    };
    for name in ["t", "t.def", "t/0.evt", "t/notes.txt"] {
        let sandbox = Sandbox::new();
        fs::create_dir_all(sandbox.path(name).parent().unwrap()).unwrap();
        fs::write(sandbox.path(name), "precious").unwrap();
        refuses(&sandbox, "convert -o t.otf2", &user);
    }
    let sandbox = Sandbox::new();
    fs::copy(fixture("otf2/eztrace-ring/eztrace_log.otf2"), sandbox.path("theirs.otf2")).unwrap();
    refuses(&sandbox, "convert -o theirs.otf2", &user);

    sandbox.ok("convert -o t.otf2", &stencil);
    sandbox.ok("convert -o t.otf2", &user);
    assert_eq!(sandbox.json("info --strict", &["t.otf2"])["ranks"], 3);
    refuses(&sandbox, "convert --ranks 0 -o t.otf2", &["t".into()]);
    refuses(&sandbox, "convert --to csv -o t/0.evt", &["t.otf2".into()]);
    for words in ["convert --to csv", "clocks", "report --json"] {
        refuses(&sandbox, &format!("{words} -o t.otf2"), &user);
    }
    fs::write(sandbox.path("t/notes.txt"), "precious").unwrap();
    refuses(&sandbox, "convert -o t.otf2", &stencil);
}

#[test]
fn a_failure_leaves_no_part_of_the_archive() {
    let sandbox = Sandbox::new();
    let words = format!("convert -o run/traces.otf2 {}", fixture("mpe/stencil").display());
    let outcome = sandbox.after("ulimit -f 4", &words).output().unwrap();
    assert_eq!(outcome.status.code(), Some(1));
    assert_eq!(listing(&sandbox.path("")), BTreeMap::new());
    for words in ["-o t.otf2.gz", "--to otf2 -o -", "--to otf2 -o t.json"] {
        assert_eq!(
            sandbox.run(&format!("convert {words}"), &mpe_ranks("user")).code,
            Some(2),
            "{words}"
        );
    }
}

#[test]
fn there_may_be_more_locations_than_open_files() {
    let sandbox = Sandbox::new();
    let input = fixture("mpe/threads");
    for words in
        [format!("convert -q -o a.otf2 {}", input.display()), "convert -q -o b.otf2 a.otf2".into()]
    {
        assert!(sandbox.after("ulimit -n 12", &words).status().unwrap().success());
    }
    assert_eq!(sandbox.path("b").read_dir().unwrap().count(), 16);
}
