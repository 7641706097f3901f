//! A file of any format goes through the whole library: clock repair, a cut, and any output.
#![no_main]

use std::io;

use trace_convert::clock::Mode;
use trace_convert::render::{self, Form};
use trace_convert::{Cut, Options, RankSet, Result, export};
use trace_format::OpenOptions;

const OUTPUTS: [&str; 13] = [
    "clog2", "slog2", "json", "pftrace", "rlog", "dlog", "csv", "parquet", "overview", "report",
    "info", "check", "otf2",
];

/// `choice` picks the output, whether clocks are repaired, the cut, and whether waits are drawn.
fn run(bytes: &[u8], choice: usize) -> Result<()> {
    let trace = OpenOptions::new().threads(1).open_bytes([("input", bytes.to_vec())])?;
    let (output, choice) = (OUTPUTS[choice % OUTPUTS.len()], choice / OUTPUTS.len());
    let mode = if choice % 4 == 0 { Mode::Recorded } else { Mode::Auto };
    let mut cut = Cut::new();
    match choice / 4 % 4 {
        0 => cut.from(0.001).until(0.01).ranks(RankSet::from_iter(0..2)),
        1 => cut.from(0.001),
        _ => &mut cut,
    };
    let selection = Options::new().threads(1).clock(mode).repair(trace)?.select(&cut)?;
    match output {
        "report" => {
            let report = selection.report()?;
            for form in [Form::Text, Form::Json, Form::Html] {
                render::report(&report, form, true, io::sink())?;
            }
        }
        "info" => render::info(&selection.info()?, Form::Text, io::sink())?,
        "check" => render::check(&selection.run().check()?, Form::Text, io::sink())?,
        "otf2" => {
            let folder = tempfile::tempdir()?;
            selection.export_archive(
                &export::Options::new("otf2".parse()?),
                folder.path().join("t.otf2"),
            )?;
        }
        "overview" => {
            selection.export_overview(&export::Options::new("pftrace".parse()?), io::sink())?;
        }
        format => {
            let mut options = export::Options::new(format.parse()?);
            options.leaf_size(512).waits(choice / 16 % 3 == 0);
            selection.export_seekable(&options, io::Cursor::new(Vec::new()))?;
        }
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // An error is a fine answer to most inputs. A panic, a hang or a huge allocation is a finding.
    let _ = run(bytes, bytes.iter().map(|&byte| usize::from(byte)).sum());
});
