//! Timing the library's CLOG2 reader alone, on one core.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use trace_format::{Input, clog2};

/// The best rate of several runs.
pub fn records_a_second(paths: &[PathBuf], runs: u32) -> Result<f64> {
    let inputs = paths.iter().map(Input::open).collect::<Result<Vec<_>, _>>()?;
    let mut best: f64 = 0.0;
    for _ in 0..runs {
        let (start, mut records, mut digest) = (Instant::now(), 0_u32, 0);
        for input in &inputs {
            for record in clog2::Reader::new(input.bytes())?.records() {
                digest ^= digest_of(&record?);
                records += 1;
            }
        }
        std::hint::black_box(digest);
        best = best.max(f64::from(records) / start.elapsed().as_secs_f64());
    }
    Ok(best)
}

/// Uses every field of a record's header, and those of an event or a message.
#[inline]
fn digest_of(record: &clog2::Record<'_>) -> i32 {
    let body = match record.body {
        clog2::Body::Event(event) => event,
        clog2::Body::Message(half) => half.event ^ half.peer ^ half.tag ^ half.bytes,
        _ => 0,
    };
    record.time.seconds().to_bits() as i32 ^ record.comm ^ record.rank ^ record.thread ^ body
}
