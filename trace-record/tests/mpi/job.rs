//! Building what the tests need, and running MPI jobs under the recorder.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::{env, fmt, fs};

use serde_json::Value;
use tempfile::TempDir;
use trace_format::Trace;

pub static RECORDER: LazyLock<PathBuf> =
    LazyLock::new(|| build("TRACE_RECORD_LIBRARY", "libtrace_record.so", "--package=trace-record"));
static CONVERTER: LazyLock<PathBuf> =
    LazyLock::new(|| build("TRACE_CONVERT", "trace-convert", "--bins"));

/// What keeps a job on this machine, and lets it have more ranks than there are cores.
const SETTINGS: [(&str, &str); 9] = [
    ("UCX_TLS", "self,sm"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "self,vader"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ("OMPI_MCA_mpi_yield_when_idle", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
];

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

/// Cargo builds neither a shared library nor another package's program for a test. `variable` may
/// name one that is built already.
fn build(variable: &str, name: &str, selection: &str) -> PathBuf {
    if let Some(path) = env::var_os(variable) {
        return path.into();
    }
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(source("..")).args(["build", "--message-format=json", selection]);
    let (messages, _) = succeed(&mut cargo);
    let messages = messages.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let mut files = messages.filter_map(|it| Some(PathBuf::from(it["filenames"][0].as_str()?)));
    files.rfind(|file| file.ends_with(name)).unwrap()
}

/// How a script has ended.
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn is(&self, code: i32, stdout: &str) -> &Self {
        assert!((self.code, self.stdout.as_str()) == (code, stdout), "expected {stdout:?}: {self}");
        self
    }

    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        assert!(self.stderr.contains(words), "expected {words:?}: {self}");
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "status {}\n{}{}", self.code, self.stdout, self.stderr)
    }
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
        command.args(["-n", &ranks.to_string()]);
        // `RANK_WRAPPER` may name a checker, such as Valgrind, for the ranks to run under.
        command.args(env::var("RANK_WRAPPER").unwrap_or_default().split_whitespace());
        command.args(words.split(' ')).env("LD_PRELOAD", &*RECORDER).envs(SETTINGS);
        command
    }

    /// Runs a script that finds `trace-convert` by its name, for two minutes at most.
    pub fn shell(&self, script: &str) -> Outcome {
        let folder = CONVERTER.parent().unwrap().display();
        let mut command = self.command("timeout");
        command.args(["--kill-after=5", "120", "sh", "-c", script]).envs(SETTINGS);
        command.env("TRACE_RECORD_LIBRARY", &*RECORDER);
        command.env("PATH", format!("{folder}:{}", variable("PATH").display()));
        let Output { status, stdout, stderr } = command.output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
        Outcome { code: status.code().unwrap_or(-1), stdout, stderr }
    }

    pub fn write_script(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// The names of all that is in a folder, in order.
    pub fn files(&self, folder: &str) -> Vec<String> {
        let names =
            fs::read_dir(self.path(folder)).unwrap().map(|entry| entry.unwrap().file_name());
        let mut names: Vec<_> = names.map(|name| name.into_string().unwrap()).collect();
        names.sort();
        names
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
