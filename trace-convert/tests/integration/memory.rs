//! What the program does when memory runs out.
#![cfg(target_os = "linux")]

use crate::common::Sandbox;
use trace_bench::{Pattern, Workload};

#[test]
fn running_out_of_memory_is_said_and_leaves_no_file() {
    let sandbox = Sandbox::new();
    Workload::new(Pattern::Backlog, 2, 150_000).write(&sandbox.path("logs")).unwrap();
    // Without repair, the messages in flight first pile up once the output has been begun.
    for output in ["out.pftrace", "out.otf2", "out.slog2 --clock auto"] {
        let clock = if output.contains("--clock") { "" } else { "--clock recorded" };
        for kibibytes in [3000, 14_000] {
            let words = format!("convert logs -o {output} {clock}");
            let outcome =
                sandbox.after(&format!("ulimit -d {kibibytes}"), &words).output().unwrap();
            let stderr = String::from_utf8_lossy(&outcome.stderr);
            assert_eq!(outcome.status.code(), Some(1), "{words}, {kibibytes}: {stderr}");
            assert!(stderr.contains("error: out of memory; raise the limit"), "{words}: {stderr}");
            assert_eq!(sandbox.path("").read_dir().unwrap().count(), 1, "{words}");
        }
    }
}
