//! A packed log is read to its end whatever its frames hold, even if their checksums are right.
#![no_main]

use std::ops::Range;
use std::sync::LazyLock;

use trace_format::log::{Description, Options, Run};
use trace_format::{Excerpt, OpenOptions, Time};

const HEADER: usize = 48;

/// A log with parts and checkpoints, and where each of its frames is.
static LOG: LazyLock<(Vec<u8>, Vec<Range<usize>>)> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut options) = (folder.path().join("rank0.clog2"), Options::new());
    options.simulated().size_limit(800_000).packed(|| ());
    let log = options.create(&path, Run::start(1), 0).unwrap();
    let call = log.describe_state(Description::new("MPI_Sendrecv"));
    for step in 0..1500 {
        let mut now = log.at(Time::from_seconds(f64::from(step * step) * 1e-9));
        now.enter(call, &[])
            .send(0, step % 3, step as u64)
            .receive(0, step % 3, 8)
            .leave(call, &[]);
    }
    log.finish().unwrap();
    let bytes = std::fs::read(path).unwrap();
    let starts = (0..bytes.len()).step_by(8).filter(|&at| bytes[at..].starts_with(b"\x89PK3"));
    let length = |at: usize| u32::from_le_bytes(bytes[at + 12..][..4].try_into().unwrap());
    let frames = Vec::from_iter(starts.map(|at| at..at + HEADER + length(at) as usize));
    assert!(frames.len() > 1);
    (bytes, frames)
});

libfuzzer_sys::fuzz_target!(|changes: &[u8]| {
    let (mut bytes, frames) = LOG.clone();
    // Each change names a frame, an offset in it and a new byte.
    for &[frame, low, high, byte] in changes.as_chunks().0 {
        let frame = &mut bytes[frames[usize::from(frame) % frames.len()].clone()];
        frame[usize::from(u16::from_le_bytes([low, high])) % frame.len()] = byte;
    }
    for frame in frames {
        let (header, content) = bytes[frame].split_at_mut(HEADER);
        header[8..12].copy_from_slice(&crc32fast::hash(content).to_le_bytes());
        let checksum = crc32fast::hash(&header[8..]);
        header[4..8].copy_from_slice(&checksum.to_le_bytes());
    }
    let excerpt =
        if changes.len().is_multiple_of(4) { Excerpt::Latest(1000) } else { Excerpt::Whole };
    if let Ok(trace) = OpenOptions::new().threads(1).excerpt(excerpt).open_bytes([("log", bytes)]) {
        trace.timeline().for_each(drop);
    }
});
