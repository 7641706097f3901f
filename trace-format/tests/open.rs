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
