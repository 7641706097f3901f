//! Clocks that were fitted once, as a file that other processes apply to their own ranks.
//!
//! `docs/reference/json.md` describes the file.

use std::collections::BTreeSet;
use std::fmt;
use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use trace_format::clog2::Shared;
use trace_format::{OpenOptions, Time, Trace};

use super::Clocks;
use super::continuous::checksum;
use super::correction::Correction;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::rank_index::{PerRank, RankIndex};
use crate::rank_set::RankSet;

const FORMAT: &str = "trace-convert clocks";
/// It rises whenever the file changes its meaning. Files of earlier versions must then still be read.
/// Version 1 also numbered the place of each jump, which its times tell as well.
const VERSION: u64 = 2;

/// The clocks of a run, as [`Run::save_clocks`](crate::Run::save_clocks) wrote them. Clones share them.
#[derive(Clone)]
pub struct Saved {
    path: PathBuf,
    contents: Arc<Contents>,
}

/// What every version of the file has.
#[derive(Deserialize)]
struct Header {
    format: String,
    version: u64,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    format: String,
    version: u64,
    description: String,
    origin_s: f64,
    /// In order.
    ranks: Vec<SavedRank>,
    /// None if the files can only be read all together.
    definitions: Option<Definitions>,
}

#[derive(Serialize, Deserialize)]
struct SavedRank {
    rank: u32,
    /// From the folder that all the files are under.
    file: String,
    events: u64,
    checksum: u64,
    /// None if its times stay as recorded.
    correction: Option<Correction>,
}

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Definitions(#[serde(with = "SharedFields")] Shared);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Shared")]
#[allow(clippy::type_complexity, reason = "these are the types of `Shared`, which explains them")]
struct SharedFields {
    world_size: u32,
    categories: Vec<(String, String, [u8; 3], Option<i32>, [i32; 2])>,
    events: Vec<(i32, u32)>,
    communicators: Vec<(Option<(i32, u64, Vec<u8>)>, Option<i32>, bool, Vec<(u32, u32)>)>,
    clock_origins: Vec<(u64, i64)>,
    moved_receives: Vec<(u32, u64, u32, u32, Option<u32>)>,
    shifted_receives: Vec<(u32, u64, Option<u32>)>,
}

impl Saved {
    /// Reads a file of saved clocks.
    ///
    /// # Errors
    ///
    /// If it cannot be read, is no such file, is of another version or is damaged.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        use trace_format::ErrorKind::{Corrupt, NotATrace, Unsupported};
        let path = path.as_ref();
        let refusal = |kind, why: &str| Error::new(kind, format!("{}: {why}", path.display()));
        let bytes = std::fs::read(path)
            .map_err(|error| refusal(ErrorKind::Io(error.kind()), &error.to_string()))?;
        let is_current = |it: &Contents| it.format == FORMAT && (1..=VERSION).contains(&it.version);
        if let Some(contents) = serde_json::from_slice(&bytes).ok().filter(is_current)
            && contents.is_sound()
        {
            return Ok(Self { path: path.to_owned(), contents: Arc::new(contents) });
        }
        let header = serde_json::from_slice::<Header>(&bytes).ok();
        let (kind, why) = match header.filter(|it| it.format == FORMAT).map(|it| it.version) {
            Some(1..=VERSION) => (Corrupt, "these saved clocks are damaged".to_owned()),
            Some(other) => (
                Unsupported,
                format!(
                    "these clocks are of version {other}, and this release reads up to {VERSION}"
                ),
            ),
            None => (NotATrace, "this is not a whole file of saved clocks".to_owned()),
        };
        let why = format!("{why}; `trace-convert clocks` saves them anew");
        Err(refusal(ErrorKind::Trace(kind), &why))
    }

    /// Each world rank that has a log, with its number of events, by which work can be shared out.
    pub fn event_counts(&self) -> impl Iterator<Item = (u32, u64)> {
        self.contents.ranks.iter().map(|rank| (rank.rank, rank.events))
    }

    /// Opens as few of `inputs` as hold `ranks`.
    pub(crate) fn open(
        &self,
        inputs: &[PathBuf],
        ranks: Option<&RankSet>,
        reading: &OpenOptions,
    ) -> Result<Trace> {
        let Some(Definitions(shared)) = &self.contents.definitions else {
            return Ok(reading.open(inputs)?);
        };
        let is_wanted = |rank: &u32| ranks.is_none_or(|ranks| ranks.contains(*rank));
        let wanted = self.contents.ranks.iter().filter(|rank| is_wanted(&rank.rank));
        let names: BTreeSet<_> = wanted.map(|rank| rank.file.as_str()).collect();
        if names.is_empty() {
            let size = shared.world_size;
            let message = format!("--ranks selects none of the ranks of the run, which had {size}");
            return Err(Error::new(ErrorKind::InvalidOption, message));
        }
        let files = ranks.and_then(|_| files_named(inputs, &names));
        let expected = (0..shared.world_size).filter(is_wanted).collect();
        let mut reading = reading.clone();
        Ok(reading.part_of(shared.clone(), expected).open(files.as_deref().unwrap_or(inputs))?)
    }

    /// The clocks of the ranks that `trace` has, and the run's origin.
    pub(crate) fn apply(&self, trace: &Trace, context: &Context) -> Result<(Clocks, Time)> {
        let Contents { ranks, definitions, description, origin_s, .. } = &*self.contents;
        let mismatch = |why: String| {
            let message = format!(
                "the clocks in {} are not of these files: {why}; give the files that they were \
                 fitted to, or save the clocks anew",
                self.path.display()
            );
            Error::new(ErrorKind::Trace(trace_format::ErrorKind::Mismatch), message)
        };
        let mut corrections = Vec::new();
        for (rank, checksum) in trace.ranks().iter().zip(checksums(trace, context)) {
            let saved = ranks.binary_search_by_key(&rank.number(), |it| it.rank).ok();
            let why = match saved.map(|position| &ranks[position]) {
                None => "had no log then".to_owned(),
                Some(saved) if saved.events != rank.event_count() => {
                    format!("has {} events and had {}", rank.event_count(), saved.events)
                }
                Some(saved) if saved.checksum != checksum => "has other times".to_owned(),
                Some(saved) => {
                    corrections.push(saved.correction.clone());
                    continue;
                }
            };
            return Err(mismatch(format!("{rank} in {} {why}", rank.path().display())));
        }
        if definitions.is_none() && trace.ranks().len() < ranks.len() {
            let (found, format) = (trace.ranks().len(), trace.format());
            let why =
                format!("{format} is read whole, and they have {found} of {} ranks", ranks.len());
            return Err(mismatch(why));
        }
        // Repair corrects every rank or none.
        let corrections: Option<PerRank<_>> = corrections.into_iter().collect();
        let clocks = Clocks::applied(corrections.unwrap_or_default(), description.clone());
        Ok((clocks, Time::from_seconds(*origin_s)))
    }
}

impl fmt::Debug for Saved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Saved").field("path", &self.path).finish_non_exhaustive()
    }
}

impl Contents {
    fn is_sound(&self) -> bool {
        let mut corrections = self.ranks.iter().filter_map(|rank| rank.correction.as_ref());
        self.ranks.is_sorted_by(|one, next| one.rank < next.rank)
            && corrections.all(|it| it.curve.as_ref().is_none_or(|curve| curve.is_sound()))
            && self.definitions.as_ref().is_none_or(|it| it.0.check().is_ok())
    }
}

pub(crate) fn save(
    trace: &Trace,
    clocks: &Clocks,
    origin: Time,
    context: &Context,
    out: &mut dyn Write,
) -> Result<()> {
    let is_above_all =
        |folder: &&Path| trace.ranks().iter().all(|it| it.path().starts_with(folder));
    let top =
        trace.ranks()[0].path().ancestors().skip(1).find(is_above_all).unwrap_or(Path::new(""));
    let saved_rank = |(index, checksum): (RankIndex, u64)| {
        let rank = index.rank(trace);
        SavedRank {
            rank: rank.number(),
            file: rank
                .path()
                .strip_prefix(top)
                .unwrap_or(rank.path())
                .to_string_lossy()
                .into_owned(),
            events: rank.event_count(),
            checksum,
            correction: clocks.correction(index).cloned(),
        }
    };
    let histories = clocks.repair.as_ref().map(|repair| &repair.evidence.histories);
    let known = histories.map(|all| all.iter().map(|history| history.checksum).collect());
    let checksums = known.unwrap_or_else(|| checksums(trace, context));
    let contents = Contents {
        format: FORMAT.to_owned(),
        version: VERSION,
        description: clocks.description(),
        origin_s: origin.seconds(),
        ranks: RankIndex::all(trace).zip(checksums).map(saved_rank).collect(),
        definitions: trace.shared().map(Definitions),
    };
    let mut out = BufWriter::new(out);
    serde_json::to_writer(&mut out, &contents).map_err(io::Error::from)?;
    Ok(out.write_all(b"\n").and_then(|()| out.flush())?)
}

/// The files of `inputs` that have one of `names`, unless a name is not found, as when the logs
/// have since been compressed.
fn files_named(inputs: &[PathBuf], names: &BTreeSet<&str>) -> Option<Vec<PathBuf>> {
    let (folders, given): (Vec<_>, Vec<_>) = inputs.iter().partition(|input| input.is_dir());
    let mut files = BTreeSet::new();
    for name in names {
        // A folder may be the top one, or any on the way from there to the file.
        let tails = || std::iter::successors(Some(*name), |tail| Some(tail.split_once('/')?.1));
        let inside = |folder: &&PathBuf| tails().map(|it| folder.join(it)).find(|it| it.is_file());
        let named = given.iter().filter(|file| file.file_name() == Path::new(name).file_name());
        let mut found = folders.iter().filter_map(inside).chain(named.copied().cloned()).peekable();
        found.peek()?;
        files.extend(found);
    }
    Some(files.into_iter().collect())
}

/// Each rank's checksum, where no repair has found it on the way.
fn checksums(trace: &Trace, context: &Context) -> Vec<u64> {
    context.map(RankIndex::all(trace), |rank| {
        let mut sum = 0_u64;
        let _ = trace.rank_events(rank.rank(trace).number()).visit::<()>(|event| {
            sum = checksum(sum, event);
            ControlFlow::Continue(())
        });
        sum
    })
}
