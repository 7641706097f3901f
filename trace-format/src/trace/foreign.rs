//! Traces of other tools that are recognised and not read.

/// The number of the event with which TAU starts a trace.
const TAU_INIT: u32 = 60_000;

/// What a file is and what to do about it, if it is of such a format.
pub fn advice(bytes: &[u8]) -> Option<&'static str> {
    let text = String::from_utf8_lossy(bytes.get(..4096).unwrap_or(bytes));
    let mut lines =
        text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let first = lines.next().unwrap_or_default();
    let is_tau =
        [TAU_INIT.to_le_bytes(), TAU_INIT.to_be_bytes()].iter().any(|it| bytes.starts_with(it));
    Some(if is_tau || first.ends_with(" dynamic_trace_events") {
        "this is TAU's own trace format, which is not read; merge it with tau_treemerge.pl and convert it with \
         tau2slog2, or run again with TAU_TRACE_FORMAT=otf2"
    } else if first.starts_with("%EventDef") {
        "this is a Paje trace, which is not read; open it in ViTE, or record the run with trace-convert record"
    } else if bytes.starts_with(b"\xff\xaa\xddDUMPI")
        || first.starts_with("hostname=") && text.contains("\nfileprefix=")
    {
        "this is a DUMPI trace, which is not read; convert it with dumpi2otf2, and give the OTF2 archive"
    } else if is_otf1_stream(first) && lines.take(8).all(is_otf1_stream) {
        "this is OTF 1, VampirTrace's format, which is not read; record the run again with Score-P or \
         trace-convert record"
    } else if bytes.starts_with(b"NVIDIA Tegra Profiler Report") || bytes.starts_with(b"NVR\0") {
        "this is a report of NVIDIA Nsight, which is not read; open it in Nsight, or record a PyTorch job with \
         torch.profiler and an MPI job with trace-convert record"
    } else {
        return None;
    })
}

/// Whether a line of an `.otf` file lists a stream and its processes, as `1:1,2` does.
fn is_otf1_stream(line: &str) -> bool {
    let is_id =
        |text: &str| (1..=8).contains(&text.len()) && text.bytes().all(|it| it.is_ascii_hexdigit());
    line.split_once(':')
        .is_some_and(|(stream, processes)| is_id(stream) && processes.split(',').all(is_id))
}
