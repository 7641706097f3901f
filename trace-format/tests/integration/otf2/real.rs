//! Archives of real tracers, held against what `otf2-print` makes of them.

use std::path::{Path, PathBuf};
use std::process::Command;

use trace_format::otf2::{Definition, Reader, archive_files};
use trace_format::timeline::Item;
use trace_format::{Direction, EventKind, Trace};

use super::{fixture, warning_codes};

/// Checks each archive in a folder against its row of `sources.tsv`, and its times against `print`.
fn check_all(folder: &Path, print: impl Fn(&Path) -> String) {
    let table = std::fs::read_to_string(folder.join("sources.tsv")).unwrap();
    let rows: Vec<Vec<_>> = table.lines().map(|line| line.split('\t').collect()).collect();
    assert!(rows.len() > 4);
    for row in &rows[1..] {
        let path = folder.join(row[0]);
        let (trace, files) =
            (Trace::open([&path]).unwrap(), archive_files(&path).unwrap().unwrap());
        assert!(trace.warnings().iter().all(|it| !it.is_damage()), "{:?}", trace.warnings());
        let events = files.iter().filter(|file| file.extension().unwrap() == "evt");
        let events: Vec<_> = events.map(|file| std::fs::read(file).unwrap()).collect();
        let records = events.iter().flat_map(|bytes| Reader::new(bytes).unwrap().records());
        let of_kind = |wanted: &str| times(&trace, wanted).len();
        let collectives = trace.events().filter(|it| matches!(it.kind, EventKind::Collective(_)));
        for (column, count) in [
            ("locations", events.len()),
            ("events", records.flatten().count()),
            ("enter", of_kind("ENTER")),
            ("sends", of_kind("SEND")),
            ("receives", of_kind("RECV")),
            ("collective_ends", collectives.count()),
            ("mpi_ranks", trace.ranks().len()),
        ] {
            let expected = row[rows[0].iter().position(|&name| name == column).unwrap()];
            let least = usize::from(column == "mpi_ranks");
            assert_eq!(
                count,
                expected.parse::<usize>().unwrap().max(least),
                "{column} of {path:?}"
            );
        }
        check_times(&trace, &files, &print(&files[0]));
    }
}

/// The sorted times of the events that `otf2-print` would call `wanted`, without `MPI_` and `I`.
fn times(trace: &Trace, wanted: &str) -> Vec<f64> {
    let name = |kind| match kind {
        EventKind::Enter(_) => "ENTER",
        EventKind::Leave(_) => "LEAVE",
        EventKind::Message(half) if half.direction == Direction::Send => "SEND",
        EventKind::Message(_) => "RECV",
        _ => "",
    };
    let events = trace.events().filter(|event| name(event.kind) == wanted);
    let mut times: Vec<_> = events.map(|event| event.time.seconds()).collect();
    times.sort_by(f64::total_cmp);
    times
}

fn check_times(trace: &Trace, files: &[PathBuf], printed: &str) {
    let definitions = std::fs::read(&files[1]).unwrap();
    let timer = Reader::new(&definitions).unwrap().definitions().find_map(|it| match it {
        Ok(Definition::ClockProperties { ticks_per_second, offset, .. }) => {
            Some((ticks_per_second, offset))
        }
        _ => None,
    });
    let (rate, offset) = timer.unwrap();
    let printed = printed.replace("CALLING_CONTEXT_", "");
    for wanted in ["ENTER", "LEAVE", "SEND", "RECV"] {
        let lines = printed.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let is_wanted =
            |word: &str| word.trim_start_matches("MPI_").trim_start_matches('I') == wanted;
        let mut expected: Vec<_> = lines
            .filter(|words| words.first().is_some_and(|word| is_wanted(word)))
            .map(|words| (words[2].parse::<i64>().unwrap() - offset as i64) as f64 / rate as f64)
            .collect();
        expected.sort_by(f64::total_cmp);
        assert_eq!(times(trace, wanted), expected, "{wanted} of {:?}", files[0]);
    }
}

#[test]
fn fixtures_have_the_counts_and_times_that_otf2_print_gave() {
    check_all(&fixture(""), |anchor| {
        let path = anchor.with_file_name("otf2-print.txt");
        std::fs::read_to_string(path.to_str().unwrap().replace("-big-endian", "")).unwrap()
    });
}

#[test]
#[ignore = "needs other people's archives in PUBLIC_TRACES, and otf2-print"]
fn score_p_archives_have_the_counts_and_times_that_otf2_print_gives() {
    let folder = PathBuf::from(std::env::var_os("PUBLIC_TRACES").expect("set PUBLIC_TRACES"));
    check_all(&folder.join("otf2"), |anchor| {
        String::from_utf8(Command::new("otf2-print").arg(anchor).output().unwrap().stdout).unwrap()
    });
    for (name, messages) in [("scorep2-sst", 1440), ("scorep3-stencil", 512)] {
        assert_eq!(arrows(&Trace::open([folder.join("otf2").join(name)]).unwrap()).len(), messages);
    }
}

fn arrows(trace: &Trace) -> Vec<(u32, u32)> {
    let arrow = |item| match item {
        Item::Message(message) => Some((message.send.place.rank, message.receive.place.rank)),
        _ => None,
    };
    let mut arrows: Vec<_> = trace.timeline().flatten().filter_map(arrow).collect();
    arrows.sort();
    arrows
}

#[test]
fn eztrace_messages_find_their_ranks() {
    // The split communicators have their ranks in reverse.
    assert_eq!(arrows(&Trace::open([fixture("eztrace-mixed")]).unwrap()), [(2, 0), (3, 1)]);
    // The world is defined a second time, with one rank.
    let threads = Trace::open([fixture("eztrace-threads")]).unwrap();
    assert_eq!(arrows(&threads), [(0, 1)]);
    let rank = &threads.ranks()[1];
    assert_eq!((rank.thread_count(), rank.thread_name(2), rank.host()), (3, Some("P#1T#2"), None));
    assert_eq!(threads.categories().iter().filter(|it| it.name() == "MPI_Barrier").count(), 1);
}

#[test]
fn counters_streams_and_calling_contexts_of_the_official_library_are_read() {
    let trace = Trace::open([fixture("python-devices")]).unwrap();
    let rank = &trace.ranks()[1];
    assert_eq!(
        (rank.host(), rank.thread_count(), rank.thread_name(1)),
        (Some("gpu01"), 2, Some("stream 1"))
    );
    let (mut values, mut sites) = (Vec::new(), Vec::new());
    for item in trace.timeline().flatten() {
        match item {
            Item::Sample(sample) if sample.place.rank == 1 => {
                let counter = trace.counter(sample.counter);
                values.push(format!("{} {}{}", counter.name(), sample.value, counter.unit()));
            }
            Item::State(state) if state.place.rank == 1 => {
                sites.push(trace.sites()[state.site.unwrap().index()].frames[0].to_string());
            }
            _ => {}
        }
    }
    assert_eq!(values[..4], ["cycles 2000000", "power 250W", "cycles 4000000", "power 250.5W"]);
    assert_eq!(sites[..3], ["app.cu:3", "app.c:40", "main"]);
    assert!(trace.warnings().is_empty(), "{:?}", trace.warnings());
}

#[test]
fn any_part_of_an_archive_stands_for_all_of_it() {
    let whole = Trace::open([fixture("handmade-chain/traces.otf2")]).unwrap();
    assert_eq!((whole.ranks()[0].host(), warning_codes(&whole)), (Some("host0"), vec![]));
    for parts in
        [&[""][..], &["traces/"], &["traces/1.evt"], &["traces", "traces.def", "traces.otf2"]]
    {
        let paths = parts.iter().map(|part| fixture("handmade-chain-big-endian").join(part));
        assert!(Trace::open(paths).unwrap().events().eq(whole.events()), "{parts:?}");
    }
    let two = Trace::open([fixture("handmade-chain"), fixture("eztrace-ring")]).unwrap_err();
    assert!(two.to_string().contains("different OTF2 archives"), "{two}");
}
