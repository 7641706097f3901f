//! OTF2: its bytes, real archives, what its records become, and damage.

mod archive;
mod damage;
mod events;
mod real;
mod records;
mod score_p;

use std::path::{Path, PathBuf};

use trace_format::Trace;

fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/otf2").join(path)
}

fn warning_codes(trace: &Trace) -> Vec<&'static str> {
    trace.warnings().iter().map(|warning| warning.code()).collect()
}
