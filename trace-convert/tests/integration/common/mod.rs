//! What the tests of the real binary share.

pub mod outline;
pub mod pftrace;
pub mod program;
pub mod reports;
mod script;
pub mod simulation;
pub mod table;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_trace-convert");

pub fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures").join(path)
}

/// The runs in `fixtures/mpe`.
pub const MPE_CASES: [&str; 9] =
    ["comms", "crash", "io", "resync", "skew", "stencil", "threads", "undescribed", "user"];

/// The per-rank files of one of the [`MPE_CASES`], in order.
pub fn mpe_ranks(case: &str) -> Vec<PathBuf> {
    let paths = (0..).map(|rank| fixture(&format!("mpe/{case}/rank{rank}.clog2")));
    paths.take_while(|path| path.exists()).collect()
}

/// The path in an environment variable that an ignored test needs.
pub fn from_env(variable: &str) -> PathBuf {
    let path =
        PathBuf::from(std::env::var_os(variable).unwrap_or_else(|| panic!("set {variable}")));
    assert!(path.exists(), "{variable} names {}, which does not exist", path.display());
    path
}

/// One of other people's traces, which the project does not hold.
pub fn public_trace(name: &str) -> PathBuf {
    from_env("PUBLIC_TRACES").join(name)
}

/// A folder in which the program runs.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// The program with `words`, split at blanks, and then `inputs`.
    pub fn command(&self, words: &str, inputs: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(PROGRAM);
        command.current_dir(&self.0).args(words.split_whitespace()).args(inputs);
        command
    }

    /// The program, started by a shell that has run `setup`.
    pub fn after(&self, setup: &str, words: &str) -> Command {
        let mut command = Command::new("sh");
        command.current_dir(self.path("")).arg("-c");
        command.arg(format!("{setup}; exec \"$0\" {words}")).arg(PROGRAM);
        command
    }

    pub fn run(&self, words: &str, inputs: &[impl AsRef<OsStr>]) -> Outcome {
        let Output { status, stdout, stderr } = self.command(words, inputs).output().unwrap();
        Outcome { code: status.code(), stdout, stderr: String::from_utf8(stderr).unwrap() }
    }

    /// Runs the program, which must succeed.
    #[track_caller]
    pub fn ok(&self, words: &str, inputs: &[impl AsRef<OsStr>]) -> Outcome {
        let outcome = self.run(words, inputs);
        assert_eq!(outcome.code, Some(0), "{words}: {}", outcome.stderr);
        outcome
    }

    /// What the program prints when `--json` is added to `words`.
    #[track_caller]
    pub fn json(&self, words: &str, inputs: &[impl AsRef<OsStr>]) -> Value {
        serde_json::from_slice(&self.ok(&format!("{words} --json"), inputs).stdout).unwrap()
    }
}

pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Outcome {
    pub fn text(&self) -> &str {
        std::str::from_utf8(&self.stdout).unwrap()
    }
}
