//! Which ranks share a clock.
//!
//! The recorder's logs say so exactly. In other traces, ranks with the same host name are presumed
//! to share one, until the messages and calls among them contradict that.

use foldhash::HashMap;

use super::continuous::History;
use super::survey::Survey;
use super::violations::Share;
use crate::rank_index::PerRank;

/// The clocks of a run, numbered in the order of their lowest ranks.
#[derive(Clone)]
pub struct ClockMap {
    pub of_rank: PerRank<u32>,
    /// For each clock, its earliest and its latest reading.
    pub spans: Vec<[f64; 2]>,
    /// For each clock, whether it is presumed to serve several ranks.
    pub is_presumed: Vec<bool>,
    /// Whether each part of each log has a clock of its own. The first is then in `of_rank`.
    pub is_in_parts: bool,
}

/// What ties the ranks of a clock together.
#[derive(PartialEq, Eq, Hash)]
enum Tie<'a> {
    ClockId(u32),
    Host(&'a str),
    Alone(usize),
}

impl ClockMap {
    /// One clock for each host. A rank whose own clock was set during the run stands alone.
    pub fn by_host(survey: &Survey<'_>) -> Self {
        Self::new(survey, |_| true)
    }

    /// A clock for each of the [`History::parts`] of every log.
    pub fn by_part(survey: &Survey<'_>) -> Self {
        let spans: Vec<_> = survey.histories.iter().flat_map(History::parts).collect();
        let of_rank = (0..spans.len() as u32).step_by(History::PARTS).collect();
        Self { of_rank, is_presumed: vec![false; spans.len()], spans, is_in_parts: true }
    }

    /// Gives each rank of a presumed clock a clock of its own.
    pub fn without_presumptions(survey: &Survey<'_>) -> Self {
        Self::new(survey, |_| false)
    }

    /// Splits the presumed clocks that their `tests` refute, if there are any.
    pub fn revised(&self, survey: &Survey<'_>, tests: &[HostTest]) -> Option<Self> {
        let is_refuted = |clock: usize| self.is_presumed[clock] && tests[clock].is_refuted();
        let refuted = (0..tests.len()).filter(|&clock| is_refuted(clock)).count();
        // Whether each process has its own time depends on the MPI library, so most speak for all.
        let are_most = 2 * refuted > self.is_presumed.iter().filter(|&&is| is).count();
        let stays = |rank: usize| {
            let clock = self.of_rank.iter().as_slice()[rank] as usize;
            self.is_presumed[clock] && !is_refuted(clock) && !are_most
        };
        (refuted > 0).then(|| Self::new(survey, stays))
    }

    fn new(survey: &Survey<'_>, may_presume: impl Fn(usize) -> bool) -> Self {
        let (mut numbers, mut is_presumed) = (HashMap::default(), Vec::new());
        let mut spans: Vec<[f64; 2]> = Vec::new();
        let ranks = survey.trace.ranks().iter().zip(survey.histories.iter()).enumerate();
        let of_rank = ranks.map(|(position, (rank, history))| {
            let tie = match (rank.clock_id(), rank.host()) {
                _ if history.largest_step > 0.0 => Tie::Alone(position),
                (Some(id), _) => Tie::ClockId(id),
                (None, Some(host)) if may_presume(position) => Tie::Host(host),
                _ => Tie::Alone(position),
            };
            let is_host = matches!(tie, Tie::Host(_));
            let clock = *numbers.entry(tie).or_insert(spans.len());
            if let Some([start, end]) = spans.get_mut(clock) {
                (*start, *end) = (history.span[0].min(*start), history.span[1].max(*end));
                is_presumed[clock] = is_host;
            } else {
                spans.push(history.span);
                is_presumed.push(false);
            }
            clock as u32
        });
        Self { of_rank: of_rank.collect(), spans, is_presumed, is_in_parts: false }
    }
}

/// The violations among the ranks of one clock, which no correction of that clock can remove.
#[derive(Clone, Copy, Default)]
pub struct HostTest {
    /// Messages and barriers.
    pub certain: Share,
    /// Collective calls that need not synchronise if they are empty.
    pub assumed: Share,
}

impl HostTest {
    fn is_refuted(&self) -> bool {
        !self.certain.is_few() || self.assumed.outweighs(self.certain)
    }
}
