//! The ways of opening a trace all give the same one.
#![cfg(all(feature = "mmap", feature = "zstd"))]

use std::fs;
use std::path::{Path, PathBuf};

use trace_format::{ErrorKind, OpenOptions, Trace};

/// Files that are read in place, that are indexed, that are sorted, and that are compressed.
const INPUTS: [&[&str]; 4] = [
    &["mpe/threads/rank1.clog2", "mpe/threads/rank0.clog2"],
    &["mpe/comms/mpe.clog2"],
    &["rlog/fanin3/fanin3.rlog"],
    &["released/recorder-order/rank0.clog2.zst", "released/recorder-order/rank1.clog2.zst"],
];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures").join(name)
}

fn contents(trace: &Trace) -> Vec<String> {
    let warnings = trace.warnings().iter().map(ToString::to_string);
    trace.events().map(|event| format!("{event:?}")).chain(warnings).collect()
}

#[test]
fn bytes_unmapped_files_and_one_thread_give_the_same_trace() {
    for names in INPUTS {
        let paths: Vec<_> = names.iter().map(|name| fixture(name)).collect();
        let expected = contents(&Trace::open(&paths).unwrap());
        assert!(expected.len() > 50);
        let files = paths.iter().map(|path| (path, fs::read(path).unwrap()));
        for trace in [
            OpenOptions::new().open_bytes(files),
            OpenOptions::new().mmap(false).open(&paths),
            OpenOptions::new().threads(0).open(&paths),
            OpenOptions::new().threads(3).open(&paths),
        ] {
            assert_eq!(contents(&trace.unwrap()), expected, "{names:?}");
        }
    }
}

#[test]
fn errors_about_bytes_give_their_name() {
    let error = OpenOptions::new().open_bytes([("upload", "some text")]).unwrap_err();
    assert_eq!((error.kind(), error.path()), (ErrorKind::NotATrace, Some(Path::new("upload"))));
}

/// A mapping of the file would end this test with `SIGBUS`.
#[test]
fn an_unmapped_file_may_be_cut_once_it_is_open() {
    let (original, copy) = (fixture("mpe/user/mpe.clog2"), tempfile::NamedTempFile::new().unwrap());
    fs::copy(&original, &copy).unwrap();
    let trace = OpenOptions::new().mmap(false).open([&copy]).unwrap();
    copy.as_file().set_len(0).unwrap();
    assert_eq!(trace.events().count(), Trace::open([original]).unwrap().events().count());
}

#[test]
fn without_mappings_no_scratch_file_is_needed() {
    let mut bytes = fs::read(fixture("mpe/user/mpe.clog2")).unwrap();
    bytes.resize(9 << 20, 0);
    let large = zstd::encode_all(&bytes[..], 1).unwrap();
    let open = |mmap| {
        let missing = fixture("no such folder");
        OpenOptions::new().temp_dir(missing).mmap(mmap).open_bytes([("large", &large[..])])
    };
    assert_eq!(open(true).unwrap_err().kind(), ErrorKind::Io(std::io::ErrorKind::NotFound));
    assert_eq!(open(false).unwrap().ranks().len(), 3);
}

/// A folder with copies of fixtures, each given after its path there.
fn folder_of(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, original) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::copy(fixture(original), path).unwrap();
    }
    folder
}

#[test]
fn a_folder_without_logs_stands_for_its_nodes_and_never_for_a_rerun() {
    let folder = folder_of(&[
        ("node01/a", "mpe/user/rank0.clog2"),
        ("node01/b", "mpe/user/rank1.clog2"),
        ("node01/older/a", "mpe/io/rank0.clog2"),
        ("node02/tmp/job/a", "mpe/user/rank2.clog2"),
        ("node03/run-17/rank3.clog2", "mpe/io/rank3.clog2"),
        (".snapshot/node01/a", "mpe/user/rank0.clog2"),
        ("merged.clog2", "mpe/user/mpe.clog2"),
    ]);
    let flat = Trace::open([fixture("mpe/user")]).unwrap();
    assert_eq!(contents(&Trace::open([&folder]).unwrap()), contents(&flat));
    let error = Trace::open([folder.path().join("node03")]).unwrap_err();
    assert!(error.to_string().contains("run-17 is a run of its own"), "{error}");
}

#[test]
fn subfolders_of_different_runs_are_refused() {
    for [first, second] in [
        ["mpe/user/rank0.clog2", "mpe/io/rank1.clog2"],
        ["mpip/dwarfcode/0.trace", "mpip/dwarfcode/0.trace"],
    ] {
        let folder = folder_of(&[("monday/log", first), ("tuesday/log", second)]);
        assert_eq!(Trace::open([&folder]).unwrap_err().kind(), ErrorKind::Mismatch);
    }
}

#[test]
fn a_log_may_have_any_window_of_zstd() {
    let names = ["rank0.clog2", "rank1.clog2"].map(|name| format!("mpe/threads/{name}"));
    let folder = folder_of(&[("0", &names[0])]);
    let expected = contents(&Trace::open(names.each_ref().map(|name| fixture(name))).unwrap());
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    std::io::copy(&mut fs::File::open(fixture(&names[1])).unwrap(), &mut encoder).unwrap();
    let mut compressed = encoder.finish().unwrap();
    for window_log in [28, 30] {
        // This is the frame's window descriptor, as `zstd --long` sets it for a pipe.
        compressed[5] = (window_log - 10) << 3;
        fs::write(folder.path().join("1"), &compressed).unwrap();
        assert_eq!(contents(&Trace::open([&folder]).unwrap()), expected);
    }
}

#[test]
fn alog_is_refused_by_name() {
    let refusal = |text: &str| OpenOptions::new().open_bytes([("log", text)]).unwrap_err();
    assert!(refusal("-1 0 0 0 0 0 test\n-2 0 0 2 0 0\n").to_string().contains("ALOG"));
    assert!(refusal("-3 0 0 16 0 0\r\n").to_string().contains("ALOG"));
    assert!(!refusal("-1 0 0\n0 0 0\n").to_string().contains("ALOG"));
}

#[test]
fn the_last_states_that_mpe_reserves_are_named_without_definitions() {
    use trace_format::clog2::{Body, Preamble, Record, Writer};
    let mut writer = Writer::new(std::io::Cursor::new(Vec::new()), Preamble::per_rank(1)).unwrap();
    for event in [-10, 2 * 215, 2 * 225] {
        let (time, body) = (Default::default(), Body::Event(event));
        writer.write(&Record { time, comm: 0, rank: 0, thread: 0, body }).unwrap();
    }
    let bytes = writer.finish(&[]).unwrap().into_inner();
    let trace = OpenOptions::new().open_bytes([("log", bytes)]).unwrap();
    let names: Vec<_> = trace.categories().iter().map(|category| category.name()).collect();
    assert_eq!(names, ["MPE_Comm_init", "MPI_Dist_graph_neighbors_count", "MPI_Comm_idup"]);
}
