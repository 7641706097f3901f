//! Which ranks a trace has, and which file each came from.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use super::Source;
use crate::{Error, ErrorKind, Process, Result, Warnings};

/// One process of the run. It displays as `rank 3 (node01)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rank {
    number: u32,
    source: usize,
    path: PathBuf,
    pub(crate) host: Option<String>,
    pub(crate) clock_id: Option<u32>,
    /// What the tracer called that clock, and its origin, which hold beyond this trace.
    pub(crate) clock_identity: Option<(u64, i64)>,
    pub(crate) threads: u32,
    pub(crate) thread_names: Vec<Option<String>>,
    pub(crate) events: u64,
    pub(crate) complete: bool,
    /// How it ends, if it is not complete.
    pub(crate) ending: Ending,
    pub(crate) gap: Option<u64>,
    pub(crate) is_excerpt: bool,
    pub(crate) process: Option<Process>,
}

/// How a rank's log ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Ending {
    /// The tracer closed it.
    Finished,
    /// The rank is still running, or was killed. The log holds all that it has done, and its last
    /// event is about when it was last alive.
    Alive,
    /// It reached its size limit, and the rank ran on.
    SizeLimit,
    /// It stops early, and what the rank did next is not known. The tracer may have crashed with
    /// records in its buffer, or the file may have been cut.
    Cut,
}

impl Rank {
    /// The world rank.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The host that it ran on, if the trace says.
    pub fn host(&self) -> Option<&str> {
        self.host.as_deref()
    }

    /// Its process, if the tracer recorded that.
    pub fn process(&self) -> Option<&Process> {
        self.process.as_ref()
    }

    /// A number that it shares with exactly those ranks whose times come from the same clock, if
    /// the tracer recorded that. A host's name does not tell: it may be cut, or cover several clocks.
    pub fn clock_id(&self) -> Option<u32> {
        self.clock_id
    }

    /// The file that holds its events.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A number that all of its thread numbers are below.
    pub fn thread_count(&self) -> u32 {
        self.threads
    }

    /// The name of one of its threads or accelerator streams, if the trace gives one.
    pub fn thread_name(&self, thread: u32) -> Option<&str> {
        self.thread_names.get(thread as usize)?.as_deref()
    }

    /// How many events it has.
    pub fn event_count(&self) -> u64 {
        self.events
    }

    /// Whether its file goes on to a proper end, which that of a crashed rank does not.
    pub fn is_complete(&self) -> bool {
        self.complete
    }

    /// Whether some of its log has been skipped, as an [`Excerpt`](crate::Excerpt) allows.
    pub fn is_excerpt(&self) -> bool {
        self.is_excerpt
    }

    /// How its log ends.
    pub fn ending(&self) -> Ending {
        if self.complete { Ending::Finished } else { self.ending }
    }

    /// If damage was skipped before some of its events, how many came before the first. From there
    /// on, halves that pair by their order may find the wrong partners.
    pub fn events_before_gap(&self) -> Option<u64> {
        self.gap
    }

    /// Whether there is any such damage.
    pub fn has_gap(&self) -> bool {
        self.gap.is_some()
    }
}

impl fmt::Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {}", self.number)?;
        self.host().map_or(Ok(()), |host| write!(f, " ({host})"))
    }
}

/// The ranks met so far.
#[derive(Debug, Default)]
pub(crate) struct Roster {
    ranks: BTreeMap<u32, Rank>,
    claimed_size: u32,
    /// The sources that stop early.
    cut: BTreeSet<usize>,
    /// Those in which damage has been skipped so far.
    holed: BTreeSet<usize>,
}

impl Roster {
    /// The entry of a rank that `source` has events of. No other file may have any.
    pub fn enrol(&mut self, number: u32, source: &Source<'_>) -> Result<&mut Rank> {
        let rank = self.ranks.entry(number).or_insert_with(|| Rank {
            number,
            source: source.index,
            path: source.path.to_owned(),
            host: None,
            clock_id: None,
            clock_identity: None,
            threads: 1,
            thread_names: Vec::new(),
            events: 0,
            complete: true,
            ending: Ending::Cut,
            gap: None,
            is_excerpt: false,
            process: None,
        });
        if rank.source != source.index {
            let (first, second) = (rank.path.display(), source.path.display());
            let message =
                format!("{first} and {second} both hold rank {number}; leave one of them out");
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        if self.holed.contains(&source.index) {
            rank.gap.get_or_insert(rank.events);
        }
        Ok(rank)
    }

    pub fn get_mut(&mut self, number: u32) -> Option<&mut Rank> {
        self.ranks.get_mut(&number)
    }

    /// Marks the ranks of `source` as stopping early.
    pub fn mark_cut(&mut self, source: &Source<'_>) {
        self.cut.insert(source.index);
    }

    /// Notes that records of `source` are lost, before any more of its events are enrolled.
    pub fn mark_gap(&mut self, source: &Source<'_>) {
        self.holed.insert(source.index);
    }

    /// Notes that a file says the run had this many ranks, so that any without events is missing.
    pub fn claim_world_size(&mut self, size: u32) {
        self.claimed_size = self.claimed_size.max(size);
    }

    /// Which ranks are missing, and what the hosts of the others suggest as the reason.
    fn explain(&self, missing: &[u32]) -> String {
        const MOST_NAMED: usize = 8;
        let stretch = missing.iter().zip(missing[0]..).take_while(|(a, b)| *a == b).count();
        let ranks = match stretch {
            1 => format!("rank {} of {}", missing[0], self.claimed_size),
            _ => format!("ranks {}-{} of {}", missing[0], missing[stretch - 1], self.claimed_size),
        };
        // Only the recorder names a rank's clock.
        let recorded = self.ranks.values().filter(|rank| rank.clock_id.is_some());
        let hosts = Vec::from_iter(recorded.filter_map(Rank::host).collect::<BTreeSet<_>>());
        let hosts = match hosts.len() {
            0 => return ranks,
            1..=MOST_NAMED => hosts.join(", "),
            count => format!("{count} hosts"),
        };
        format!(
            "{ranks}; the logs here are from {hosts}, and the other ranks may have run without the \
             recorder, or on hosts that do not share this folder"
        )
    }

    /// The ranks in order, and the size of the run. All are `expected`, unless that lists some.
    pub(super) fn finish(
        self,
        expected: Option<&[u32]>,
        warnings: &mut Warnings,
    ) -> (Vec<Rank>, u32) {
        let is_expected = |rank: &u32| expected.is_none_or(|it| it.binary_search(rank).is_ok());
        let absent = (0..self.claimed_size).filter(|rank| !self.ranks.contains_key(rank));
        let missing: Vec<_> = absent.filter(is_expected).collect();
        let what = "ranks of the run that are missing";
        warnings.add("missing_ranks", what, missing.len() as u64, true, || self.explain(&missing));
        let size = self.ranks.keys().next_back().map_or(0, |last| last + 1).max(self.claimed_size);
        let finish = |rank: Rank| Rank {
            complete: rank.complete && !self.cut.contains(&rank.source),
            ..rank
        };
        (self.ranks.into_values().map(finish).collect(), size)
    }
}
