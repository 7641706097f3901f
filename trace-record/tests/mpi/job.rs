//! Building what the tests need, and running MPI jobs under the recorder.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;
use trace_format::Trace;

pub static RECORDER: LazyLock<PathBuf> = LazyLock::new(|| build("trace-record"));
static CONVERTER: LazyLock<PathBuf> = LazyLock::new(|| build("trace-convert"));

pub fn variable(name: &str) -> OsString {
    env::var_os(name).unwrap_or_else(|| panic!("set {name}"))
}

pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Runs a command that must succeed, and gives its standard output and standard error.
#[track_caller]
pub fn succeed(command: &mut Command) -> (String, String) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(status.success(), "{command:?}: {status}\n{stdout}{stderr}");
    (stdout, stderr)
}

/// Cargo builds neither a shared library nor another package's program for a test.
fn build(package: &str) -> PathBuf {
    let arguments = ["build", "--message-format=json", "--package", package];
    let (messages, _) = succeed(Command::new(env!("CARGO")).args(arguments));
    let messages = messages.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let last = messages.rev().find_map(|message| Some(message["filenames"][0].as_str()?.into()));
    last.unwrap()
}

/// A folder to run in. There is one at a time, since waiting ranks keep their cores busy.
pub struct Job {
    folder: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Job {
    pub fn new() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        Self { folder: TempDir::new().unwrap(), _turn }
    }

    /// A job whose `./program` is built from `path`.
    pub fn of(path: &str) -> Self {
        let job = Self::new();
        job.compile(variable("MPICC"), path, "-o program");
        job
    }

    /// A job that has run one of `cases.c`, without a warning.
    pub fn case(name: &str, ranks: u32) -> Self {
        Self::run("tests/programs/cases.c", name, ranks)
    }

    /// A job that has run the program at `path` with these arguments, without a warning.
    pub fn run(path: &str, arguments: &str, ranks: u32) -> Self {
        let job = Self::of(path);
        let (_, stderr) = succeed(&mut job.launch(ranks, &format!("./program {arguments}")));
        assert!(!stderr.contains("trace-record"), "{stderr}");
        job
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder);
        command
    }

    pub fn compile(&self, compiler: impl AsRef<OsStr>, path: &str, words: &str) {
        let mut command = self.command(compiler);
        command.arg(source(path)).args(["-g", "-pthread", "-I"]).arg(source("include"));
        succeed(command.args(words.split(' ')));
    }

    /// As [`Self::compile`], for a `./program` that is linked with the recorder.
    pub fn link(&self, compiler: impl AsRef<OsStr>, path: &str, words: &str) {
        let folder = RECORDER.parent().unwrap().display();
        let library = format!("-Wl,--as-needed -L{folder} -Wl,-rpath,{folder} -ltrace_record");
        self.compile(compiler, path, &format!("{words} -o program {library}"));
    }

    /// `mpiexec` with the recorder preloaded, kept to this machine and to three minutes.
    pub fn launch(&self, ranks: u32, words: &str) -> Command {
        self.launch_with(variable("MPIEXEC"), ranks, words)
    }

    pub fn launch_with(&self, mpiexec: OsString, ranks: u32, words: &str) -> Command {
        let mut command = self.command("timeout");
        command.args(["--kill-after=5", "180"]).arg(mpiexec);
        command.args(["-n", &ranks.to_string()]).args(words.split(' '));
        command.env("LD_PRELOAD", &*RECORDER).envs([
            ("UCX_TLS", "self,sm"),
            ("OMPI_MCA_pml", "ob1"),
            ("OMPI_MCA_btl", "self,vader"),
            ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
            ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
            ("OMPI_MCA_hwloc_base_binding_policy", "none"),
            ("OMPI_MCA_mpi_yield_when_idle", "1"),
            ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
            ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        ]);
        command
    }

    /// Kills these ranks of the job, unless the launcher is quicker to kill the later ones.
    pub fn kill(&self, processes: &[String]) {
        self.command("sh")
            .args(["-c", "kill -KILL \"$@\"", "sh"])
            .args(processes)
            .output()
            .unwrap();
    }

    pub fn trace(&self) -> Trace {
        open(self.folder.path())
    }

    /// What `trace-convert` prints.
    pub fn convert(&self, words: &str) -> String {
        succeed(self.command(&*CONVERTER).args(words.split(' '))).0
    }

    pub fn info(&self) -> Value {
        serde_json::from_str(&self.convert("info --json .")).unwrap()
    }
}

/// The per-rank files of a folder.
pub fn open(folder: &Path) -> Trace {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let is_log = |path: &PathBuf| path.file_name().unwrap().to_string_lossy().starts_with("rank");
    Trace::open(paths.filter(is_log)).unwrap()
}
