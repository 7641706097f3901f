//! Archives that are incomplete, damaged or of a kind that is not read.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use trace_format::ErrorKind;
use trace_format::otf2::{Body, archive_files};
use trace_format::timeline::Item;

use super::archive::{Archive, CHUNK, open};
use super::{fixture, warning_codes};

fn files_of(name: &str) -> BTreeMap<String, Vec<u8>> {
    let entry = |path: std::path::PathBuf| {
        let name = path.strip_prefix(fixture(name)).unwrap().to_str().unwrap().to_owned();
        (name, std::fs::read(path).unwrap())
    };
    archive_files(fixture(name)).unwrap().unwrap().into_iter().map(entry).collect()
}

#[test]
fn a_job_that_died_keeps_its_ranks_states_and_messages() {
    let mut files = files_of("eztrace-ring");
    files.retain(|name, _| name.ends_with(".evt"));
    let trace = open(files).unwrap();
    assert_eq!(
        warning_codes(&trace),
        [
            "missing_anchor",
            "missing_definitions",
            "missing_timer",
            "guessed_communicators",
            "undefined_regions",
            "otf2_records_left_out"
        ]
    );
    let count = |wanted: fn(&Item<'_>) -> bool| trace.timeline().flatten().filter(wanted).count();
    assert_eq!(trace.ranks().len(), 4);
    assert_eq!(count(|item| matches!(item, Item::State(_))), 88);
    assert_eq!(count(|item| matches!(item, Item::Message(_))), 20);
}

#[test]
fn a_missing_file_is_named_and_the_rest_is_read() {
    for (missing, ranks, codes) in [
        ("traces.otf2", 3, &["missing_anchor"][..]),
        ("traces/1.evt", 2, &["missing_locations", "missing_ranks"]),
        ("traces/1.def", 3, &[]),
    ] {
        let mut files = files_of("handmade-chain");
        files.remove(missing).unwrap();
        let trace = open(files).unwrap();
        assert_eq!((trace.ranks().len(), &warning_codes(&trace)[..]), (ranks, codes));
    }
}

#[test]
fn a_file_cut_anywhere_gives_the_events_before_the_cut() {
    let files = files_of("handmade-chain");
    let times =
        |trace: &trace_format::Trace| trace.rank_events(1).map(|it| it.time).collect::<Vec<_>>();
    let whole = open(files.clone()).unwrap();
    for length in 40..files["traces/1.evt"].len() - 1 {
        let mut files = files.clone();
        files.get_mut("traces/1.evt").unwrap().truncate(length);
        let trace = open(files).unwrap();
        assert_eq!(warning_codes(&trace), ["cut_files"], "at {length}");
        assert!(times(&whole).starts_with(&times(&trace)) && !trace.ranks()[1].is_complete());
    }
}

#[test]
fn zeros_in_a_chunk_cost_only_the_rest_of_that_chunk() {
    let mut archive = Archive::new(1);
    let region = archive.region("work");
    archive.log(0, &[Body::Enter { region }, Body::Leave { region }].repeat(30_000));
    let mut files = archive.files();
    // Each event takes 12 bytes with its time, after a header of 18.
    files.get_mut("t/0.evt").unwrap()[18 + 1200..][..4096].fill(0);
    let trace = open(files).unwrap();
    let rank = &trace.ranks()[0];
    assert_eq!(warning_codes(&trace), ["damaged_parts"]);
    assert_eq!(rank.events_before_gap(), Some(100));
    assert_eq!(rank.event_count(), 60_000 - (CHUNK - 20) / 12 + 100);
}

#[test]
fn sion_containers_are_refused_by_name() {
    let mut files = files_of("handmade-chain");
    files.get_mut("traces.otf2").unwrap()[28] = 2;
    let error = open(files).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Unsupported && error.to_string().contains("SION"),
        "{error}"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_changed_bytes_make_the_reader_panic_or_miscount(
        name in prop::sample::select(&["handmade-chain", "eztrace-mixed", "eztrace-threads"]),
        changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..20),
    ) {
        let mut files = files_of(name);
        let mut bytes: Vec<_> = files.values_mut().flatten().collect();
        for (place, byte) in changes {
            **place.get_mut(&mut bytes) = byte;
        }
        if let Ok(trace) = open(files) {
            prop_assert!(trace.timeline().all(|item| item.is_ok()));
        }
    }
}
