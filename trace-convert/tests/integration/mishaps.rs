//! Outputs stay whole, and errors name their cause, when a file system or a signal gets in the way.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use crate::common::{Sandbox, fixture};
use trace_bench::{Pattern, Workload};

/// The library that `programs/mishaps.c` describes.
static STAND_IN: LazyLock<PathBuf> = LazyLock::new(|| {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs/mishaps.c");
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("libmishaps.so");
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-o"]).arg(&library).arg(source).arg("-ldl");
    assert!(compiler.status().unwrap().success());
    library
});

/// What the path of every unfinished output contains.
const UNFINISHED: &str = ".trace-convert-";

/// A sandbox with the merged file `in.clog2`, and the logs of its ranks in `logs`.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    let copy = |from: &str, to: &str| fs::write(sandbox.path(to), fs::read(fixture(from)).unwrap());
    copy("mpe/stencil/mpe.clog2", "in.clog2").unwrap();
    fs::create_dir(sandbox.path("logs")).unwrap();
    for name in (0..4).map(|rank| format!("rank{rank}.clog2")) {
        copy(&format!("mpe/stencil/{name}"), &format!("logs/{name}")).unwrap();
    }
    sandbox
}

impl Sandbox {
    /// The program with `words`, which a shell reads, and with `mishap` in store for `file`.
    fn with(&self, mishap: &str, file: &str, words: &str) -> Command {
        let mut command = self.after(&format!("export LD_PRELOAD='{}'", STAND_IN.display()), words);
        command.env("MISHAP", mishap).env("MISHAP_FILE", file);
        command
    }

    /// Each file and folder, and the bytes of each file.
    fn contents(&self) -> Vec<(PathBuf, Option<Vec<u8>>)> {
        let paths = glob::glob(self.path("**/*").to_str().unwrap()).unwrap().map(Result::unwrap);
        paths.map(|path| (path.clone(), fs::read(path).ok())).collect()
    }

    /// Returns the message of a command that must fail and change no file.
    #[track_caller]
    fn fails(&self, command: &mut Command) -> String {
        let before = self.contents();
        let message = error_of(command);
        assert!(self.contents() == before, "{command:?} changed a file");
        message
    }

    fn mode(&self, name: &str) -> u32 {
        self.path(name).metadata().unwrap().permissions().mode() & 0o777
    }
}

#[track_caller]
fn error_of(command: &mut Command) -> String {
    let Output { status, stderr, .. } = command.output().unwrap();
    let message = String::from_utf8(stderr).unwrap();
    assert_eq!(status.code(), Some(1), "{command:?}: {message}");
    message
}

#[test]
fn an_error_at_close_leaves_the_older_output() {
    let sandbox = sandbox();
    for words in
        ["convert -o o.json", "merge -o o.clog2.zst", "convert -o o.otf2", "report -o o.html"]
    {
        sandbox.ok(words, &["in.clog2"]);
        let message =
            sandbox.fails(&mut sandbox.with("close", UNFINISHED, &format!("{words} logs")));
        assert!(message.contains("cannot write o.") && message.contains("uota"), "{message}");
    }
}

#[test]
fn an_error_at_close_of_standard_output_is_a_failure() {
    let sandbox = sandbox();
    for words in ["convert -o -", "report", "info", "dump"] {
        let words = format!("{words} in.clog2 > redirected");
        let message = error_of(&mut sandbox.with("close", "redirected", &words));
        assert!(message.contains("standard output") && message.contains("uota"), "{message}");
    }
}

#[test]
fn a_replaced_output_keeps_its_mode() {
    let sandbox = sandbox();
    for (output, part, mode) in [
        ("o.json", "o.json", 0o600),
        ("o.json", "o.json", 0o664),
        ("o.otf2", "o.def", 0o600),
        ("o.otf2", "o", 0o700),
    ] {
        let convert =
            || sandbox.after("umask 022", &format!("convert -q logs -o {output}")).output();
        assert!(convert().unwrap().status.success());
        fs::set_permissions(sandbox.path(part), Permissions::from_mode(mode)).unwrap();
        assert!(convert().unwrap().status.success());
        assert_eq!(sandbox.mode(part), mode, "{part}");
    }
}

#[test]
fn a_link_stays_one_though_its_target_does_not_exist_yet() {
    let sandbox = sandbox();
    for (link, target) in [
        ("o.json", "logs/next"),
        ("logs/next", "new.json"),
        ("far.json", "absent/o.json"),
        ("loop.json", "loop.json"),
        ("o.otf2", "logs/new.otf2"),
    ] {
        symlink(target, sandbox.path(link)).unwrap();
    }
    sandbox.ok("convert -o o.json", &["in.clog2"]);
    assert!(sandbox.path("o.json").is_symlink() && sandbox.read("logs/new.json").starts_with(b"{"));
    for (output, cause) in
        [("far.json", "no folder ./absent"), ("loop.json", "links"), ("o.otf2", "not a plain file")]
    {
        let message = error_of(&mut sandbox.command("convert in.clog2 -o", &[output]));
        assert!(message.contains(cause) && sandbox.path(output).is_symlink(), "{message}");
    }
}

#[test]
fn no_stream_is_appended_to_an_input() {
    let sandbox = sandbox();
    sandbox.ok("convert -o o.otf2", &["in.clog2"]);
    for (words, what) in [
        ("convert in.clog2 -o /dev/stdout >> in.clog2", "an input"),
        ("convert in.clog2 --to csv -o /dev/fd/3 3>> in.clog2", "an input"),
        ("merge logs -o - >> logs/rank1.clog2", "the log of a rank"),
        ("convert o -o - >> o.otf2", "part of an OTF2 archive"),
        ("report in.clog2 >> in.clog2", "an input"),
        ("info in.clog2 >> in.clog2", "an input"),
        ("dump in.clog2 >> in.clog2", "an input"),
    ] {
        let message = sandbox.fails(&mut sandbox.after("true", words));
        assert!(message.contains(what), "{words}: {message}");
    }
}

#[test]
fn a_fatal_signal_leaves_nothing() {
    let sandbox = sandbox();
    let before = sandbox.contents();
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM, libc::SIGUSR1] {
        for output in ["o.json", "run/o.otf2"] {
            let mut command =
                sandbox.with("signal", UNFINISHED, &format!("convert logs -o {output}"));
            let status = command.env("MISHAP_SIGNAL", signal.to_string()).status().unwrap();
            assert_eq!(status.signal(), Some(signal));
            assert!(sandbox.contents() == before, "signal {signal}, {output}");
        }
    }
}

#[test]
fn an_ignored_signal_stays_ignored() {
    let sandbox = sandbox();
    let expected = sandbox.ok("convert -o -", &["logs"]).stdout;
    for signal in [libc::SIGHUP, libc::SIGINT] {
        let mut command =
            sandbox.with("ignored", UNFINISHED, &format!("convert -q logs -o {signal}.json"));
        assert!(command.env("MISHAP_SIGNAL", signal.to_string()).status().unwrap().success());
        assert!(sandbox.read(&format!("{signal}.json")) == expected);
    }
}

#[test]
fn a_full_scratch_folder_is_named_in_place_of_the_output() {
    let sandbox = sandbox();
    fs::create_dir(sandbox.path("scratch")).unwrap();
    for output in ["-", "o.clog2.zst"] {
        let words = format!("merge logs --temp-dir scratch -o {output}");
        let message = sandbox.fails(&mut sandbox.with("full", "/scratch/", &words));
        assert!(message.starts_with("error: cannot keep a scratch file in scratch"), "{message}");
    }
    let limited = &mut sandbox.after("ulimit -f 8", "merge logs --temp-dir scratch -o -");
    assert!(sandbox.fails(limited).starts_with("error: cannot keep a scratch file in scratch"));
}

#[test]
fn an_input_that_is_cut_while_it_is_read_is_named() {
    let sandbox = Sandbox::new();
    // Its output is several times what can wait to be written, so reading goes on after the cut.
    Workload::new(Pattern::Halo, 2, 40_000).write(&sandbox.path("")).unwrap();
    let mut command = sandbox.with("cut", UNFINISHED, "convert . --clock recorded -o o.json");
    let names = || sandbox.contents().into_iter().map(|(path, _)| path).collect::<Vec<_>>();
    let before = names();
    let message = error_of(command.env("MISHAP_INPUT", &before[1]));
    let name = before[1].file_name().unwrap().display();
    assert!(message.contains(&format!("{name} was cut short while it was read")), "{message}");
    assert_eq!(names(), before);
}

#[test]
fn a_log_that_shrinks_while_it_is_opened_is_opened_again() {
    let sandbox = sandbox();
    let log = sandbox.path("logs/rank1.clog2").canonicalize().unwrap();
    let mut command = sandbox.with("shrink", log.to_str().unwrap(), "info logs");
    let output = command.env("MISHAP_LENGTH", "8192").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(log.metadata().unwrap().len(), 8192);
    assert_eq!(output.stdout, sandbox.ok("info", &["logs"]).stdout);
}

#[test]
fn saved_clocks_that_are_in_use_are_not_replaced() {
    let sandbox = sandbox();
    sandbox.ok("clocks -o run.clocks", &["logs"]);
    let words = "convert --saved-clocks run.clocks --to csv -o ./run.clocks";
    assert!(sandbox.fails(&mut sandbox.command(words, &["logs"])).contains("saved clocks"));
}

#[test]
fn a_command_that_is_suggested_runs_as_it_is_printed() {
    let sandbox = sandbox();
    let said = sandbox.ok("merge logs", &["--output=-a b;$x'.clog2"]).stderr;
    let (_, words) = said.trim_end().rsplit_once("trace-convert ").unwrap();
    assert!(sandbox.after(":", words).output().unwrap().status.success(), "{words}");
}

#[test]
fn record_maps_no_log_if_its_recorder_does_not() {
    let sandbox = sandbox();
    let logs = fixture("released/recorder-order");
    for name in ["rank0.clog2", "rank1.clog2"] {
        let compressed = fs::File::open(logs.join(format!("{name}.zst"))).unwrap();
        fs::write(sandbox.path(name), zstd::decode_all(compressed).unwrap()).unwrap();
    }
    let run = trace_format::log::Status::read(sandbox.path("rank0.clog2")).unwrap().run_id;
    let notice =
        format!(r"printf 'joined {run} 2 %s\0' $TRACE_RECORD_DIR >$TRACE_RECORD_JOB/h.notices");
    fs::write(sandbox.path("job.sh"), format!("cp rank?.clog2 trace; {notice}")).unwrap();
    let mut command = sandbox.with("mmap", "/trace/", "record -- sh job.sh");
    command.env("TRACE_RECORD_LIBRARY", &*STAND_IN).env("TRACE_RECORD_MMAP", "0");
    let said = String::from_utf8(command.output().unwrap().stderr).unwrap();
    assert!(said.contains("recorded 2 ranks") && said.contains("report trace --no-mmap"), "{said}");
}

#[test]
fn a_file_system_that_refuses_mappings_is_told_of_the_flag() {
    let sandbox = sandbox();
    for words in ["convert -o - logs", "info logs", "report logs", "dump logs/rank0.clog2"] {
        assert!(error_of(&mut sandbox.with("mmap", "/logs/", words)).contains("--no-mmap"));
        let unmapped = sandbox.with("mmap", "/logs/", &format!("{words} --no-mmap")).output();
        assert!(unmapped.unwrap().stdout == sandbox.ok(words, &[""; 0]).stdout, "{words}");
    }
}
