//! Timing the merge of a PyTorch job's traces, beside the script that users would write.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::timing::Timing;

const RANKS: u64 = 8;
/// Each operator has a nested one, two calls of the runtime and a kernel. One in `BUCKET` is an
/// all-reduce.
const OPERATORS_IN_A_STEP: u64 = 2000;
const BUCKET: u64 = 200;
/// The nanoseconds between two operators, and about the bytes that each takes.
const PERIOD: u64 = 50_000;
const BYTES: u64 = 1890;

/// It loads and dumps one file. The others are as large, so its times count for each rank.
const SCRIPT: &str =
    "import json; open('python.json', 'w').write(json.dumps(json.load(open('rank0.json'))))";

pub fn merge(program: impl Fn() -> Command, megabytes: u64, runs: u32) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let files: Vec<_> = (0..RANKS).map(|rank| format!("rank{rank}.json")).collect();
    for (name, rank) in files.iter().zip(0..) {
        write(&folder.path().join(name), rank, megabytes * 1_000_000 / BYTES)?;
    }
    println!("{RANKS} files of {} MB", folder.path().join(&files[0]).metadata()?.len() / 1_000_000);
    let time = |command: &mut Command| Timing::of(command.current_dir(&folder));
    let (mut python, mut ours) = (Timing::NEVER, Timing::NEVER);
    for _ in 0..runs {
        python = python.min(time(Command::new("python3").args(["-c", SCRIPT]))?);
        ours = ours.min(time(program().args(["merge", "-o", "out.pftrace"]).args(&files))?);
    }
    let python =
        Timing { wall: python.wall * RANKS as f64, processor: python.processor * RANKS as f64 };
    for (name, Timing { wall, processor }) in [("Python's json", python), ("to .pftrace", ours)] {
        println!("  {name:26} {wall:6.2} s {:8} {processor:6.2} s CPU", "");
    }
    Ok(())
}

/// Writes one rank's file as the profiler lays it out: first the operators, then the rest.
fn write(path: &Path, rank: u64, operators: u64) -> Result<()> {
    let mut out = BufWriter::new(File::create(path)?);
    let pid = 2_910_240 + rank;
    let micros = |nanos: u64| format!("{}.{:03}", nanos / 1000, nanos % 1000);
    // Each rank's clock is 3 ms ahead of the one before.
    let time = |nanos: u64| micros(4_458_676_000_000_000 + rank * 3_000_000 + nanos);
    let slice = |[group, name]: [&str; 2],
                 [pid, tid]: [u64; 2],
                 [start, length]: [u64; 2],
                 args: String| {
        let (start, length) = (time(start), micros(length));
        format!(
            "  {{\n    \"ph\": \"X\", \"cat\": \"{group}\", \"name\": \"{name}\", \"pid\": {pid}, \"tid\": {tid},\n    \"ts\": {start}, \"dur\": {length},\n    \"args\": {{\n      {args}\n    }}\n  }},\n"
        )
    };
    let flow = |phase: &str, id: u64, [pid, tid]: [u64; 2], at: u64| {
        let (at, binding) = (time(at), if phase == "f" { r#", "bp": "e""# } else { "" });
        format!(
            "  {{\n    \"ph\": \"{phase}\", \"id\": {id}, \"pid\": {pid}, \"tid\": {tid}, \"ts\": {at},\n    \"cat\": \"ac2g\", \"name\": \"ac2g\"{binding}\n  }},\n"
        )
    };
    writeln!(
        out,
        r#"{{"schemaVersion": 1, "distributedInfo": {{"backend": "nccl", "rank": {rank}, "world_size": {RANKS}}}, "traceEvents": ["#
    )?;
    for number in 0..operators {
        let at = number * PERIOD;
        if number % OPERATORS_IN_A_STEP == 0 {
            let name = format!("ProfilerStep#{}", number / OPERATORS_IN_A_STEP);
            out.write_all(
                slice(
                    ["user_annotation", &name],
                    [pid; 2],
                    [at, OPERATORS_IN_A_STEP * PERIOD - 1],
                    String::new(),
                )
                .as_bytes(),
            )?;
        }
        let ids = format!(r#""External id": {number},"Record function id": 0, "Ev Idx": {number}"#);
        let shapes = r#""Input type": ["float", "float"], "Input Dims": [[64, 512], [512, 2048]]"#;
        let outer = format!("aten::operator{}", number % 90);
        let inner = if number % BUCKET == 0 {
            ["user_annotation", "nccl:all_reduce"]
        } else {
            ["cpu_op", "aten::mm"]
        };
        out.write_all(
            slice(["cpu_op", &outer], [pid; 2], [at + 1000, 40_123], format!("{ids}, {shapes}"))
                .as_bytes(),
        )?;
        out.write_all(
            slice(inner, [pid; 2], [at + 2000, 30_456], format!("{ids}, {shapes}")).as_bytes(),
        )?;
    }
    for number in 0..operators {
        let (at, id, jitter) =
            (number * PERIOD, 2 * number, (number * 7919 + rank * 104_729) % 9973);
        let call = |name, id, at| {
            let args = format!(r#""External id": {number}, "cbid": 211, "correlation": {id}"#);
            slice(["cuda_runtime", name], [pid; 2], [at, 4321], args)
        };
        let (name, stream) = match number % BUCKET {
            0 => (
                "ncclKernel_AllReduce_RING_LL_Sum_float(ncclDevComm*, unsigned long, ncclWork*)",
                20,
            ),
            _ => (
                "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float>, at::detail::Array<char*, 3> >(int, at::detail::Array<char*, 3>)",
                7,
            ),
        };
        let args = format!(
            r#""External id": {number}, "queued": 0, "device": 0, "context": 1, "stream": {stream}, "correlation": {id}, "registers per thread": 40, "shared memory": 400, "blocks per SM": 4.740741, "warps per SM": 75.851852, "grid": [512, 1, 1], "block": [512, 1, 1], "est. achieved occupancy %": 75"#
        );
        let start = at + 20_000 + jitter;
        for text in [
            call("cudaStreamIsCapturing", id + 1, at + 3000),
            flow("f", id + 1, [pid; 2], at + 3000),
            slice(["kernel", name], [0, stream], [start, 25_000 - jitter], args),
            flow("f", id, [0, stream], start),
            call("cudaLaunchKernel", id, at + 10_000),
            flow("s", id, [pid; 2], at + 10_000),
        ] {
            out.write_all(text.as_bytes())?;
        }
    }
    writeln!(
        out,
        r#"  {{"ph": "M", "name": "process_labels", "pid": {pid}, "args": {{"labels": "CPU"}}}}]}}"#
    )?;
    Ok(out.flush()?)
}
