//! The library as another tool uses it.

use std::io::{self, Cursor, Write};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::common::{Sandbox, fixture};
use trace_convert::{Cut, Error, ErrorKind, Options, RankSet, Run, Selection, Stage, export};

const TARGETS: [&str; 9] =
    ["clog2", "clog2.zst", "slog2", "json", "json.gz", "pftrace", "rlog", "dlog", "csv"];

fn exported(selection: &Selection, target: &str) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    selection.export(&export::Options::new(target.parse()?), &mut bytes).map(|_| bytes)
}

#[test]
fn any_writer_gets_what_the_program_writes_with_or_without_threads() -> Result<(), Error> {
    let (input, sandbox) = ([fixture("mpe/skew")], Sandbox::new());
    let runs = [Run::open(&input)?, Options::new().threads(1).open(&input)?];
    let mut cut = Cut::new();
    cut.ranks(RankSet::from_iter(1..3)).from(0.01);
    for target in TARGETS {
        sandbox.ok(&format!("convert -o out.{target} --ranks 1-2 --from 0.01"), &input);
        let expected = sandbox.read(&format!("out.{target}"));
        for run in &runs {
            let (selection, mut file) = (run.select(&cut)?, Cursor::new(Vec::new()));
            file.write_all(b"before")?;
            selection.export_seekable(&export::Options::new(target.parse()?), &mut file)?;
            assert!(file.get_ref()[6..] == expected, "{target} to a file");
            assert!(exported(&selection, target)? == expected, "{target} to a stream");
        }
    }
    Ok(())
}

/// Every stage reports from the threads that do its work, and so does the writer.
#[test]
fn with_one_thread_all_work_is_done_on_the_callers() -> Result<(), Error> {
    struct Here(thread::ThreadId);

    impl Write for Here {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            assert_eq!(thread::current().id(), self.0);
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let (caller, stages) = (thread::current().id(), Arc::new(Mutex::new(Vec::new())));
    let seen = Arc::clone(&stages);
    let mut options = Options::new();
    options.threads(1).progress(move |progress| {
        assert_eq!(thread::current().id(), caller);
        seen.lock().unwrap().push(progress.stage);
        ControlFlow::Continue(())
    });
    let selection = options.open([fixture("mpe/skew")])?.whole();
    selection.report()?;
    for target in TARGETS {
        selection.export(&export::Options::new(target.parse()?), Here(caller))?;
    }
    for stage in [
        Stage::Reading,
        Stage::CheckingClocks,
        Stage::FittingClocks,
        Stage::Analysing,
        Stage::Converting,
    ] {
        assert!(stages.lock().unwrap().contains(&stage), "{stage}");
    }
    Ok(())
}

#[test]
fn the_work_can_be_cancelled_at_every_report_of_progress() {
    let work = |allowed: usize| {
        let reports = AtomicUsize::new(0);
        let mut options = Options::new();
        options.progress(move |_| match reports.fetch_add(1, Ordering::Relaxed) < allowed {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        });
        let selection = options.open([fixture("mpe/stencil")])?.whole();
        selection.report().and_then(|_| exported(&selection, "slog2"))
    };
    let errors: Vec<_> = (0..).map_while(|allowed| work(allowed).err()).collect();
    assert!(
        errors.len() > 5 && errors.iter().all(|error| error.kind() == ErrorKind::Cancelled),
        "{errors:?}"
    );
}

#[test]
fn errors_tell_their_kind() -> Result<(), Error> {
    let not_a_trace = trace_format::ErrorKind::NotATrace;
    assert_eq!(
        Run::open([fixture("README.md")]).unwrap_err().kind(),
        ErrorKind::Trace(not_a_trace)
    );
    let run = Options::new().temp_dir(fixture("no such folder")).open([fixture("mpe/stencil")])?;
    assert_eq!(
        run.select(Cut::new().from(2.0).until(1.0)).unwrap_err().kind(),
        ErrorKind::InvalidOption
    );
    assert_eq!(exported(&run.whole(), "clog2").unwrap_err().kind(), ErrorKind::Scratch);
    let full = run.whole().export(&export::Options::new("json".parse()?), &mut [0_u8; 100][..]);
    assert_eq!(full.unwrap_err().kind(), ErrorKind::Io(io::ErrorKind::WriteZero));
    Ok(())
}
