//! Which ranks and which time a selection keeps.

use trace_format::{Time, Trace};

use super::window::Window;
use crate::error::{Error, ErrorKind, Result};
use crate::rank_set::RankSet;

/// The ranks and the time to keep: see [`Run::select`](crate::Run::select). The default keeps all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cut {
    ranks: Option<RankSet>,
    from: Option<f64>,
    until: Option<f64>,
}

impl Cut {
    /// A cut that keeps everything.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps only these ranks.
    pub fn ranks(&mut self, ranks: impl Into<Option<RankSet>>) -> &mut Self {
        self.ranks = ranks.into();
        self
    }

    /// Starts this many seconds after the trace's first record.
    pub fn from(&mut self, seconds: impl Into<Option<f64>>) -> &mut Self {
        self.from = seconds.into();
        self
    }

    /// Stops this many seconds after the trace's first record.
    pub fn until(&mut self, seconds: impl Into<Option<f64>>) -> &mut Self {
        self.until = seconds.into();
        self
    }

    /// Fails if the cut keeps no time, or none of the ranks of `trace`.
    ///
    /// # Errors
    ///
    /// With [`ErrorKind::InvalidOption`].
    pub fn check(&self, trace: &Trace) -> Result<()> {
        let (from, until) = (self.from.unwrap_or(0.0), self.until.unwrap_or(f64::INFINITY));
        let problem = if !(0.0..until).contains(&from) {
            "--until must be greater than --from, which is 0 by default".to_owned()
        } else if !trace.ranks().iter().any(|rank| self.keeps(rank.number())) {
            format!(
                "--ranks selects none of the ranks in the trace, whose run had {}; `info` lists them",
                trace.world_size()
            )
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::InvalidOption, problem))
    }

    #[inline]
    pub(crate) fn keeps(&self, rank: u32) -> bool {
        self.ranks.as_ref().is_none_or(|set| set.contains(rank))
    }

    pub(super) fn rank_set(&self) -> Option<&RankSet> {
        self.ranks.as_ref()
    }

    pub(super) fn window(&self, origin: Time) -> Window {
        let at = |seconds: Option<f64>| seconds.map(|seconds| origin + seconds);
        Window { from: at(self.from), until: at(self.until) }
    }
}
