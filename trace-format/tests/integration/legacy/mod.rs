//! RLOG, DLOG, legacy CLOG and mpiP, through the library's public API.

mod clog;
mod damage;
mod dlog;
mod mpip;
mod rlog;

use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use trace_format::timeline::Item;
use trace_format::{ByteOrder, Direction, Result, Time, Trace};

fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures").join(path)
}

fn read_fixture(path: &str) -> Vec<u8> {
    std::fs::read(fixture(path)).unwrap()
}

/// Opens the contents of files as one trace.
fn open(files: &[impl AsRef<[u8]>]) -> Result<Trace> {
    let folder = tempfile::tempdir().unwrap();
    let save = |(index, bytes): (usize, &_)| {
        let path = folder.path().join(index.to_string());
        std::fs::write(&path, bytes).unwrap();
        path
    };
    Trace::open(files.iter().enumerate().map(save))
}

/// A trace's items, a line each, with times multiplied by `scale`.
fn lines(trace: &Trace, scale: f64) -> Vec<String> {
    let at = |time: Time| (time.seconds() * scale).round();
    let name = |category| trace.category(category).name();
    let line = |item: Result<Item<'_>>| match item.unwrap() {
        Item::State(s) => {
            format!("{} on {}: {}..{}", name(s.category), s.place.rank, at(s.start), at(s.end))
        }
        Item::Instant(i) => format!("{} on {}: {}", name(i.category), i.place.rank, at(i.time)),
        Item::Message(m) => {
            let (send, receive) = (m.send, m.receive);
            let (from, to, size) = (send.place.rank, receive.place.rank, send.half.size);
            format!("{from}>{to} {size:?}: {}..{}", at(send.time), at(receive.time))
        }
        Item::Unmatched(end) if end.half.direction == Direction::Send => {
            format!("{}>?: {}", end.place.rank, at(end.time))
        }
        Item::Unmatched(end) => format!("?>{}: {}", end.place.rank, at(end.time)),
        other => panic!("{other:?}"),
    };
    trace.timeline().map(line).collect()
}

fn warnings(trace: &Trace) -> String {
    trace.warnings().iter().map(|warning| format!("{warning}\n")).collect()
}

/// Bytes put together field by field, without the library's writers.
struct Bytes(Vec<u8>, ByteOrder);

impl Bytes {
    fn number<const N: usize>(&mut self, mut bytes: [u8; N]) -> &mut Self {
        if self.1 == ByteOrder::Little {
            bytes.reverse();
        }
        self.0.extend(bytes);
        self
    }

    fn ints(&mut self, values: &[i32]) -> &mut Self {
        values.iter().fold(self, |this, value| this.number(value.to_be_bytes()))
    }

    fn real(&mut self, value: f64) -> &mut Self {
        self.number(value.to_be_bytes())
    }

    /// A string with junk after its NUL.
    fn text(&mut self, text: &str, width: usize) -> &mut Self {
        self.0.extend(text.bytes().chain([0]).chain(std::iter::repeat(b'#')).take(width));
        self
    }
}

const ORDERS: [ByteOrder; 2] = [ByteOrder::Little, ByteOrder::Big];

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() }
}

fn any_order() -> impl Strategy<Value = ByteOrder> {
    prop::sample::select(&ORDERS[..])
}

fn any_time() -> impl Strategy<Value = Time> + Clone {
    (-1e6..1e6).prop_map(Time::from_seconds)
}

/// A string of up to `length` bytes, which lives as long as the test program.
fn any_text(length: usize) -> impl Strategy<Value = &'static [u8]> + Clone {
    prop::collection::vec(1..=u8::MAX, 0..=length).prop_map(|bytes| &*bytes.leak())
}
