//! Files that are cut, corrupted, or no traces at all.

use std::fmt::Debug;

use proptest::prelude::*;
use proptest::sample::Index;
use trace_format::{ByteOrder, ErrorKind, Format};

use super::*;

/// A record as text, or the kind of damage.
type Entry = std::result::Result<String, ErrorKind>;

fn samples() -> Vec<(Format, Vec<u8>)> {
    let mut calls = read_fixture("mpip/dwarfcode/1.trace");
    let tenth = String::from_utf8_lossy(&calls).match_indices("Trace: Rank").nth(9).unwrap().0;
    calls.truncate(tenth);
    vec![
        (Format::Irlog, read_fixture("rlog/legacyB/log0.irlog")),
        (Format::Rlog, read_fixture("rlog/legacyA/legacyA.rlog")),
        (Format::Rlog, read_fixture("rlog/legacyB/legacyB.rlog")),
        (Format::Dlog, dlog::sample(ByteOrder::Big)),
        (Format::Clog, clog::sample(1024)),
        (Format::Mpip, calls),
    ]
}

/// What a format's reader yields, unless it refuses the bytes.
fn entries(format: Format, bytes: &[u8]) -> Option<Vec<Entry>> {
    fn all<T: Debug>(reader: Result<impl Iterator<Item = Result<T>>>) -> Option<Vec<Entry>> {
        let entry = |record: Result<T>| {
            record.map(|record| format!("{record:?}")).map_err(|error| {
                assert!(error.offset().is_some(), "{error}");
                error.kind()
            })
        };
        Some(reader.ok()?.map(entry).collect())
    }
    match format {
        Format::Irlog => all(trace_format::irlog::Reader::new(bytes).map(|r| r.records())),
        Format::Rlog => all(trace_format::rlog::Reader::new(bytes).map(|r| r.records())),
        Format::Dlog => all(trace_format::dlog::Reader::new(bytes).map(|r| r.records())),
        Format::Clog => all(trace_format::clog::Reader::new(bytes).map(|r| r.records())),
        _ => all(trace_format::mpip::Reader::new(bytes).map(|r| r.records())),
    }
}

/// The bytes by which a format is recognised.
const OPENING: usize = 128;

#[test]
fn a_file_cut_at_any_byte_keeps_what_came_before_and_says_so() {
    for (format, bytes) in samples() {
        let whole = entries(format, &bytes).unwrap();
        assert!(whole.iter().all(Entry::is_ok));
        let mut most = 0;
        for length in 0..bytes.len() {
            let Some(mut found) = entries(format, &bytes[..length]) else {
                assert!(length < OPENING, "{format} cut at {length} is refused");
                continue;
            };
            if found.pop_if(|last| *last == Err(ErrorKind::Cut)).is_none() {
                // Text that stops between two calls cannot be told from a whole file.
                assert!(bytes[..length].trim_ascii_end().ends_with(b"]") && format == Format::Mpip);
            }
            found.pop_if(|last| last.as_ref().is_ok_and(|call| call.ends_with("end: None }")));
            assert!(whole.starts_with(&found) && found.len() >= most, "{format} cut at {length}");
            most = found.len();
        }
        assert!(most + 1 >= whole.len());
    }
}

#[test]
fn reading_goes_on_after_a_bad_record() {
    let mut irlog = read_fixture("rlog/legacyB/log0.irlog");
    irlog[72] = 99;
    let mut text = read_fixture("mpip/dwarfcode/1.trace");
    text[500] = b'\n';
    for (format, path, bytes) in [
        (Format::Irlog, "rlog/legacyB/log0.irlog", irlog),
        (Format::Mpip, "mpip/dwarfcode/1.trace", text),
    ] {
        let mut expected = entries(format, &read_fixture(path)).unwrap();
        expected[1] = Err(ErrorKind::Corrupt);
        assert_eq!(entries(format, &bytes).unwrap(), expected);
    }
}

#[test]
fn other_files_are_refused() {
    let padded = |start: &[u8]| [start, &[0; 4096]].concat();
    for bytes in [
        read_fixture("mpip/app.c"),
        read_fixture("mpip/verbose-k0.mpiP"),
        read_fixture("rlog/fanin3/log0.irlog.txt"),
        std::fs::read(std::env::current_exe().unwrap()).unwrap(),
        padded(b""),
        padded(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01"),
        padded(b"\xff\xd8\xff\xe0\0\x10JFIF"),
        padded(b"MM\0*\0\0\0\x08\0\0\0\x01\0\0\0\x07"),
        // One record's worth of DLOG, IRLOG and CLOG.
        padded(b"\x03\0\0\0\x20\0\0\0"),
        padded(b"\x05\0\0\0\x50\0\0\0"),
        padded(b"\0\0\0\0\0\0\0\0\0\0\0\x01\0\0\0\x07"),
    ] {
        assert_eq!(open(&[bytes]).unwrap_err().kind(), ErrorKind::NotATrace);
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn corruption_keeps_what_came_before_and_never_panics(
        sample: Index,
        place: Index,
        junk in prop::collection::vec(
            prop_oneof![any::<u8>(), prop::sample::select(&b"\0\xff\x7f\x80-9\n"[..])],
            1..9,
        ),
    ) {
        let samples = samples();
        let (format, sound) = sample.get(&samples);
        let at = place.index(sound.len());
        let mut bytes = sound.clone();
        bytes[at..].iter_mut().zip(junk).for_each(|(byte, junk)| *byte = junk);

        let found = entries(*format, &bytes);
        if at >= OPENING {
            let mut before = entries(*format, &sound[..at]).unwrap();
            before.pop_if(|last| last.is_err());
            // A call is only whole with its last line.
            before.pop_if(|_| *format == Format::Mpip);
            prop_assert!(found.unwrap().starts_with(&before), "{format} at {at}");
        }
        match open(&[bytes]) {
            Ok(trace) => prop_assert!(trace.timeline().all(|item| item.is_ok())),
            Err(error) => prop_assert!(error.path().is_some(), "{error}"),
        }
    }

    #[test]
    fn random_bytes_are_refused(bytes in prop::collection::vec(any::<u8>(), 1..200)) {
        prop_assert_eq!(open(&[bytes]).unwrap_err().kind(), ErrorKind::NotATrace);
    }
}
