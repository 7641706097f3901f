//! Timing OTF2: reading beside OTF2's own library, and converting under a login node's limits.

use std::ops::ControlFlow;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use trace_bench::{Pattern, Workload};
use trace_format::otf2::{Body, Reader, Record, archive_files};
use trace_format::{Input, Trace};

use crate::bench::Bench;
use crate::timing::Timing;

const ANCHOR: &str = "traces.otf2";

/// Converts halo runs of `steps` in all to OTF2 and back, and reads the first. `under` gives the
/// program under some limits.
pub fn convert(under: impl Fn(&str) -> Command, limits: &str, steps: u32, runs: u32) -> Result<()> {
    let only_files = "ulimit -n 1024";
    for (ranks, length, limits) in [(64, 1, limits), (64, 10, limits), (16_384, 1, only_files)] {
        let program = || under(limits);
        let bench = Bench::new(Workload::new(Pattern::Halo, ranks, length * steps / ranks), runs)?;
        let anchor = bench.paths()[0].with_file_name(ANCHOR);
        let mut export = program();
        export.args(["convert", "-o", ANCHOR, "."]).current_dir(anchor.with_file_name(""));
        let Timing { wall, processor } = Timing::of(&mut export)?;
        println!("  {:26} {wall:6.2} s {:8} {processor:6.2} s CPU", "to OTF2", "");
        bench.job("OTF2 to .pftrace", vec![program()], "convert -o out.pftrace", &[ANCHOR])?;
        if (ranks, length) == (64, 1) {
            read(&anchor, runs)?;
        }
    }
    Ok(())
}

/// Prints the least processor time of each way to read an archive on one core. They run in turns.
pub fn read(archive: &Path, runs: u32) -> Result<()> {
    let files = archive_files(archive)?.context("that is no OTF2 archive")?;
    let (trace, mut least) = (Trace::open([archive])?, [f64::INFINITY; 4]);
    for _ in 0..runs {
        let seconds = [
            Timing::of(Command::new("otf2-print").arg("--silent").arg(&files[0]))?.processor,
            processor_time(|| {
                let mut events = files.iter().filter(|it| it.extension() == Some("evt".as_ref()));
                events.try_for_each(|file| read_records(file))
            })?,
            processor_time(|| Ok(Trace::open([archive]).map(drop)?))?,
            processor_time(|| {
                read_events(&trace);
                Ok(())
            })?,
        ];
        least = std::array::from_fn(|way| least[way].min(seconds[way]));
    }
    let names = ["otf2-print --silent", "otf2::Reader", "Trace::open", "a pass over its events"];
    for (name, seconds) in names.into_iter().zip(least) {
        println!("  {name:26} {seconds:6.3} s CPU {:5.1} x as fast", least[0] / seconds);
    }
    Ok(())
}

fn processor_time(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let used = || getrusage(UsageWho::RUSAGE_SELF).map(|it| it.user_time() + it.system_time());
    let start = used()?;
    work()?;
    Ok((used()? - start).num_microseconds() as f64 / 1e6)
}

/// Uses every record's time, and the fields of regions, messages and collective operations.
fn read_records(file: &Path) -> Result<()> {
    let (input, mut digest) = (Input::open(file)?, 0);
    for record in Reader::new(input.bytes())?.records() {
        let Record { time, body, .. } = record?;
        digest ^= time
            ^ match body {
                Body::Enter { region } | Body::Leave { region } => region.into(),
                Body::MpiSend { receiver: peer, comm, tag, bytes }
                | Body::MpiIsend { receiver: peer, comm, tag, bytes, .. }
                | Body::MpiRecv { sender: peer, comm, tag, bytes }
                | Body::MpiIrecv { sender: peer, comm, tag, bytes, .. } => {
                    u64::from(peer ^ comm ^ tag) ^ bytes
                }
                Body::MpiCollectiveEnd { comm, root, sent, .. } => u64::from(comm ^ root) ^ sent,
                _ => 0,
            };
    }
    std::hint::black_box(digest);
    Ok(())
}

fn read_events(trace: &Trace) {
    for rank in trace.ranks() {
        let _ = trace.rank_events(rank.number()).visit(|event| {
            std::hint::black_box(event);
            ControlFlow::<()>::Continue(())
        });
    }
}
