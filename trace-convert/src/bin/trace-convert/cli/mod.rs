//! The command line.

mod inputs;
mod values;

use std::ffi::OsString;
use std::fmt;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};
use trace_convert::export::Target;
use trace_convert::{Filter, RankSet, clock};
use trace_format::Warnings;

pub use inputs::check_exist;
use values::{byte_count, percentage, positive_seconds, seconds};

/// Merges MPI traces, repairs their clocks, and converts them for Perfetto or Jumpshot.
///
/// Reads CLOG2, OTF2, Paraver, PyTorch's and other Chrome JSON, SLOG2, RLOG, DLOG, legacy CLOG and
/// mpiP traces, plain or compressed with zstd
/// or gzip. A file's format comes from its content. Damaged files give all that can be read.
#[derive(Debug, Parser)]
#[command(
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  trace-convert merge rank*.clog2          merge a run into merged.clog2
  trace-convert convert merged.clog2       write merged.json, for ui.perfetto.dev
  trace-convert info logs/                 see what a crashed job left
  trace-convert report logs/ -o run.html   see where the time went
  trace-convert record -- mpiexec ./app    trace a program, and see why it is slow or hangs"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// Print only warnings and errors
    #[arg(short, long, global = true, display_order = 100)]
    pub quiet: bool,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Merge the files of one run, repairing its clocks [default output: merged.clog2]
    #[command(after_help = "\
Examples:
  trace-convert merge rank*.clog2
  trace-convert merge logs/ -o run.clog2.zst
  trace-convert merge log*.irlog -o run.rlog")]
    Merge(ConvertArgs),

    /// Convert a trace, repairing its clocks [default output: NAME.json, or merged.json for several files]
    #[command(after_help = "\
Examples:
  trace-convert convert merged.clog2
  trace-convert convert rank*.clog2 -o run.pftrace --ranks 0-3,8 --from 1.5 --until 2
  trace-convert convert logs/ --overview
  trace-convert convert run.clog2 --to slog2 --waits
  trace-convert convert run.clog2 --to csv -o - | head")]
    Convert(ConvertArgs),

    /// Show what is in a trace, what is wrong with it, and what its clocks need
    #[command(after_help = "\
Examples:
  trace-convert info rank*.clog2
  trace-convert info logs/ --json")]
    Info(InfoArgs),

    /// Print one file's records as they are stored
    #[command(after_help = "\
Examples:
  trace-convert dump rank0.clog2 | less
  trace-convert dump run.rlog --json")]
    Dump(DumpArgs),

    /// Show where the time went, and who waited for whom
    #[command(after_help = "\
Examples:
  trace-convert report rank*.clog2
  trace-convert report run.clog2 --verbose --from 10
  trace-convert report logs/ -o run.html")]
    Report(ReportArgs),

    /// Find errors in the use of MPI that a recorded run has survived; the status is 3 if there are any
    #[command(after_help = "\
Examples:
  trace-convert check trace/
  trace-convert check run.clog2 --json")]
    Check(CheckArgs),

    /// Show what got faster or slower between runs, or how a program scales
    #[command(after_help = "\
Examples:
  trace-convert compare before/ after/
  trace-convert compare baseline.json after/ --fail-above 10
  trace-convert compare run4/ run16/ run64/ -o scaling.html")]
    Compare(CompareArgs),

    /// Run an MPI program, record it, and say why it is slow or hangs
    #[command(after_help = "\
Examples:
  trace-convert record -o run -- mpiexec -n 4 ./app
  trace-convert record --hang-after 60 -- srun ./app input.dat")]
    Record(RecordArgs),

    /// Read a run on behalf of `record`, which must outlive whatever goes wrong in that
    #[command(hide = true)]
    Summarize(SummaryArgs),

    /// Fit the clocks of a run and save them, so that many jobs can each convert some of its ranks
    #[command(after_help = "\
Examples:
  trace-convert clocks logs/ -o run.clocks
  trace-convert convert logs/ --saved-clocks run.clocks --ranks 0-99 --halves -o table/0.parquet")]
    Clocks(ClocksArgs),

    /// Print a shell's completion script
    #[command(after_help = "\
Example:
  trace-convert completions bash > ~/.local/share/bash-completion/completions/trace-convert")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Debug, Args)]
pub struct ConvertArgs {
    /// Where to write, or - for standard output
    ///
    /// The extension gives the format: .clog2 .slog2 .json .pftrace .rlog .dlog .csv .parquet
    /// .otf2. Add .zst or .gz to compress any but the last.
    #[arg(short, long, value_name = "OUT", value_hint = ValueHint::FilePath)]
    pub output: Option<PathBuf>,

    /// The output's format, written as its extension would be: json, pftrace, clog2.zst, ...
    #[arg(long, value_name = "FORMAT")]
    pub to: Option<Target>,

    /// Show each wait inside its call, with its cause, and the critical path; for Perfetto and SLOG2. In CSV and Parquet, add each call's waiting time and cause
    #[arg(long)]
    pub waits: bool,

    /// In CSV and Parquet, give each send and receive a row, with a key to join them on
    #[arg(long, conflicts_with_all = ["from", "until"])]
    pub halves: bool,

    /// Apply the clocks that `clocks` saved, and read only the CLOG2 files of --ranks
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, conflicts_with_all = ["clock", "waits", "overview"])]
    pub saved_clocks: Option<PathBuf>,

    /// Sum up a run of any size in under 25 MB for Perfetto, with its waits [default output: NAME.overview.pftrace]
    #[arg(long)]
    pub overview: bool,

    #[command(flatten)]
    pub trace: TraceArgs,

    #[command(flatten)]
    pub cut: CutArgs,

    #[command(flatten)]
    pub filter: FilterArgs,

    #[command(flatten)]
    pub tree: TreeArgs,
}

#[derive(Debug, Args)]
pub struct ClocksArgs {
    /// Where to write, or - for standard output
    #[arg(short, long, value_name = "OUT", default_value = "run.clocks", value_hint = ValueHint::FilePath)]
    pub output: PathBuf,

    #[command(flatten)]
    pub trace: TraceArgs,
}

#[derive(Debug, Args)]
pub struct InfoArgs {
    /// Print JSON
    #[arg(long)]
    pub json: bool,

    #[command(flatten)]
    pub trace: TraceArgs,

    #[command(flatten)]
    pub cut: CutArgs,
}

#[derive(Debug, Args)]
pub struct CheckArgs {
    /// Print JSON
    #[arg(long)]
    pub json: bool,

    #[command(flatten)]
    pub trace: TraceArgs,
}

#[derive(Debug, Args)]
pub struct DumpArgs {
    /// The file, or the anchor or the folder of an OTF2 archive
    #[arg(value_hint = ValueHint::FilePath)]
    pub file: PathBuf,

    /// Print each record as a line of JSON
    #[arg(long)]
    pub json: bool,

    #[command(flatten)]
    pub reading: ReadingArgs,
}

#[derive(Debug, Args)]
pub struct DocumentArgs {
    /// Where to write: a .txt, .json or .html file [default: standard output]
    #[arg(short, long, value_name = "OUT", value_hint = ValueHint::FilePath)]
    pub output: Option<PathBuf>,

    /// Write JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub struct ReportArgs {
    #[command(flatten)]
    pub document: DocumentArgs,

    /// Show every row, and each rank's figures, in the text and on the page
    #[arg(short, long)]
    pub verbose: bool,

    #[command(flatten)]
    pub trace: TraceArgs,

    #[command(flatten)]
    pub cut: CutArgs,
}

#[derive(Debug, Args)]
pub struct CompareArgs {
    /// Two runs or more, the oldest first; each is a folder, one file with all its ranks, or a saved `report --json`
    #[arg(required = true, value_name = "RUN", value_hint = ValueHint::AnyPath)]
    pub runs: Vec<PathBuf>,

    #[command(flatten)]
    pub document: DocumentArgs,

    /// Show every row in the text and on the page
    #[arg(short, long)]
    pub verbose: bool,

    /// The problem grows with the ranks, so that the time should stay the same
    #[arg(long)]
    pub weak: bool,

    /// Exit with 3 if the last run is more than this much slower than the first
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    pub fail_above: Option<f64>,

    /// What to do about the ranks' clocks
    #[arg(long, value_enum, default_value_t, value_name = "MODE")]
    pub clock: ClockMode,

    #[command(flatten)]
    pub reading: ReadingArgs,

    #[command(flatten)]
    pub cut: CutArgs,
}

#[derive(Debug, Args)]
pub struct RecordArgs {
    /// The folder for the logs; if it holds a run already, they go into a subfolder
    #[arg(short, long, value_name = "DIR", default_value = "trace", value_hint = ValueHint::DirPath)]
    pub output: PathBuf,

    /// End the job once no rank has got anywhere for this long, say why, and exit with 124
    #[arg(long, value_name = "SECONDS", value_parser = positive_seconds)]
    pub hang_after: Option<f64>,

    /// Only record: do not read the logs when the job ends
    #[arg(long)]
    pub no_report: bool,

    /// How many threads may read the logs [default: all the cores that the process may use]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZero<usize>>,

    /// The command that starts the program, with its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "LAUNCHER", value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

#[derive(Debug, Args)]
pub struct SummaryArgs {
    pub folder: PathBuf,

    /// Read the logs of only so many ranks
    #[arg(long)]
    pub ranks: Option<u32>,

    /// Read only about so many of the last bytes of each packed log
    #[arg(long)]
    pub latest: u64,

    /// The job has failed by itself
    #[arg(long)]
    pub failed: bool,

    /// Only print why the job hangs, on standard output
    #[arg(long)]
    pub hang_only: bool,

    #[arg(long)]
    pub hang_after: Option<f64>,

    #[arg(long)]
    pub threads: Option<NonZero<usize>>,
}

/// Which trace to read, and how.
#[derive(Debug, Args)]
pub struct TraceArgs {
    /// Trace files of one run; a folder stands for the per-rank files or the OTF2 archive in it
    #[arg(required = true, value_name = "INPUT", value_hint = ValueHint::AnyPath)]
    pub inputs: Vec<PathBuf>,

    /// What to do about the ranks' clocks
    #[arg(long, value_enum, default_value_t, value_name = "MODE")]
    pub clock: ClockMode,

    #[command(flatten)]
    pub reading: ReadingArgs,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
pub enum ClockMode {
    /// Repair them, so that no message is received before it was sent
    #[default]
    Auto,
    /// Apply only the shifts that the files record, as MPE does
    Recorded,
}

impl From<ClockMode> for clock::Mode {
    fn from(mode: ClockMode) -> Self {
        match mode {
            ClockMode::Auto => Self::Auto,
            ClockMode::Recorded => Self::Recorded,
        }
    }
}

#[derive(Clone, Debug, Args)]
pub struct ReadingArgs {
    /// Fail, with no output, if a file is damaged or a rank is missing
    #[arg(long)]
    pub strict: bool,

    /// Where to keep unnamed scratch files [default: beside any output file, or else in the system's]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub temp_dir: Option<PathBuf>,

    /// Read the files into memory, for a file system that refuses to map them
    #[arg(long)]
    pub no_mmap: bool,

    /// How many threads may work at once [default: all the cores that the process may use]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZero<usize>>,
}

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Cutting (clocks are repaired on the whole trace first)")]
pub struct CutArgs {
    /// Keep only these ranks, such as 0-3,8
    #[arg(long, value_name = "LIST")]
    pub ranks: Option<RankSet>,

    /// Start this many seconds after the trace's first record
    #[arg(long, value_name = "S", value_parser = seconds)]
    pub from: Option<f64>,

    /// Stop this many seconds after the trace's first record
    #[arg(long, value_name = "S", value_parser = seconds)]
    pub until: Option<f64>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Choosing states and events")]
pub struct FilterArgs {
    /// Keep only those whose name matches, such as 'MPI_*'; may be repeated
    #[arg(long, value_name = "GLOB")]
    pub include: Vec<String>,

    /// Leave out those whose name matches, or with `message` all messages; may be repeated
    #[arg(long, value_name = "GLOB")]
    pub exclude: Vec<String>,

    /// Leave out the states that are shorter than this many seconds
    #[arg(long, value_name = "S", value_parser = seconds)]
    pub min_duration: Option<f64>,
}

/// The shape of an SLOG2 tree.
#[derive(Debug, Args)]
#[command(next_help_heading = "SLOG2 output")]
pub struct TreeArgs {
    /// Bytes in a leaf of the tree, such as 65536, 64k or 1m; also -ls [default: by the number of ranks]
    #[arg(long, value_name = "BYTES", value_parser = byte_count)]
    pub leaf_size: Option<u32>,

    /// Children of each node; also -nc [default: 2]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(2..=i64::from(i16::MAX)))]
    pub children: Option<u16>,
}

impl Cli {
    /// Parses the program's arguments, accepting `clog2TOslog2`'s spellings of the tree options.
    pub fn from_arguments() -> Self {
        let mut options_ended = false;
        Self::parse_from(std::env::args_os().map(|argument| {
            options_ended |= argument == "--" || argument == "record";
            match argument.to_str() {
                Some("-ls") if !options_ended => "--leaf-size".into(),
                Some("-nc") if !options_ended => "--children".into(),
                _ => argument,
            }
        }))
    }
}

impl FilterArgs {
    pub fn filter(&self) -> Filter {
        let mut filter = Filter::new();
        self.include.iter().for_each(|pattern| _ = filter.include(pattern));
        self.exclude.iter().for_each(|pattern| _ = filter.exclude(pattern));
        filter.min_duration(self.min_duration.unwrap_or(0.0));
        filter
    }
}

impl ReadingArgs {
    /// The folder for scratch files.
    pub fn temp_dir(&self, output_folder: Option<&Path>) -> Result<PathBuf> {
        match &self.temp_dir {
            Some(folder) if !folder.is_dir() => {
                bail!("--temp-dir {} is not a folder; create it or name another", folder.display())
            }
            Some(folder) => Ok(folder.clone()),
            None => Ok(output_folder.map_or_else(std::env::temp_dir, Path::to_owned)),
        }
    }

    /// With `--strict`, makes damage an error.
    pub fn check(&self, warnings: &Warnings) -> Result<()> {
        match warnings.iter().find(|warning| warning.is_damage()) {
            Some(damage) if self.strict => bail!(
                "the input is damaged; without --strict it would be read with this warning: {damage}"
            ),
            _ => Ok(()),
        }
    }
}

/// A mistake on the command line that only shows once the arguments are taken together.
#[derive(Debug)]
pub struct UsageError(pub String);

impl fmt::Display for UsageError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for UsageError {}
