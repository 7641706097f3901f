//! Which ranks share a clock.
//!
//! The recorder's logs say so exactly. In other traces, ranks with the same host name are presumed
//! to share one, until the messages and calls among them contradict that.

use foldhash::{HashMap, HashSet};

use super::survey::Survey;
use super::violations::Violations;
use crate::rank_index::{PerRank, RankIndex};

/// Clocks whose steps add up to the same, within so many seconds, may still be one.
const SAME_STEP: f64 = 1e-7;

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
    /// Whether any host has several clocks.
    pub is_split: bool,
}

/// What ties the ranks of a clock together.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Tie<'a> {
    ClockId(u32),
    Host(&'a str),
    Alone(RankIndex),
}

impl<'a> Tie<'a> {
    pub fn of(survey: &Survey<'a>, rank: RankIndex, may_presume: bool) -> Self {
        match (rank.rank(survey.trace).clock_id(), rank.rank(survey.trace).host()) {
            (Some(id), _) => Self::ClockId(id),
            (None, Some(host)) if may_presume => Self::Host(host),
            _ => Self::Alone(rank),
        }
    }
}

impl ClockMap {
    /// One clock for each host, unless the hypothesis splits them. Ranks whose times took other
    /// steps than the rest have a clock of their own.
    pub fn by_host(survey: &Survey<'_>) -> Self {
        Self::new(survey, |_| !survey.hypothesis.splits_hosts)
    }

    /// A clock for each of the parts into which the jumps of the hypothesis cut every log.
    pub fn by_part(survey: &Survey<'_>) -> Self {
        let mut spans = Vec::new();
        let of_rank = PerRank::new(survey.trace, |rank| {
            let (first, [mut start, end]) = (spans.len() as u32, survey.histories[rank].span);
            for jump in &survey.hypothesis.jumps[rank] {
                spans.push([std::mem::replace(&mut start, jump.at.after), jump.at.before]);
            }
            spans.push([start, end]);
            first
        });
        let is_presumed = vec![false; spans.len()];
        Self { of_rank, is_presumed, spans, is_in_parts: true, is_split: true }
    }

    /// The same presumptions, with the steps and the spans that the survey has learnt since.
    pub fn updated(&self, survey: &Survey<'_>) -> Self {
        match self.is_in_parts {
            true => Self::by_part(survey),
            false => Self::new(survey, |rank| self.is_presumed[self.of_rank[rank] as usize]),
        }
    }

    /// Splits the presumed clocks that their `tests` refute, if there are any.
    pub fn revised(&self, survey: &Survey<'_>, tests: &HostTests) -> Option<Self> {
        let is_refuted = |clock: u32| {
            self.is_presumed[clock as usize] && tests.get(&clock).is_some_and(|it| !it.are_strays())
        };
        let refuted = tests.keys().filter(|&&clock| is_refuted(clock)).count();
        // Whether each process has its own time depends on the MPI library, so most speak for all.
        let are_most = 2 * refuted > self.is_presumed.iter().filter(|&&is| is).count();
        let stays = |rank| {
            let clock = self.of_rank[rank];
            self.is_presumed[clock as usize] && !is_refuted(clock) && !are_most
        };
        (refuted > 0).then(|| Self::new(survey, stays))
    }

    fn new(survey: &Survey<'_>, may_presume: impl Fn(RankIndex) -> bool) -> Self {
        let (mut numbers, mut is_presumed) = (HashMap::default(), Vec::new());
        let mut spans: Vec<[f64; 2]> = Vec::new();
        let of_rank = survey.histories.indexed().map(|(rank, history)| {
            let tie = Tie::of(survey, rank, may_presume(rank));
            let steps = (history.net_step / SAME_STEP).round() as i64;
            let clock = *numbers.entry((tie, steps)).or_insert(spans.len());
            if let Some([start, end]) = spans.get_mut(clock) {
                (*start, *end) = (history.span[0].min(*start), history.span[1].max(*end));
                is_presumed[clock] = matches!(tie, Tie::Host(_));
            } else {
                spans.push(history.span);
                is_presumed.push(false);
            }
            clock as u32
        });
        let of_rank = of_rank.collect();
        let hosts = RankIndex::all(survey.trace).map(|rank| Tie::of(survey, rank, true));
        let is_split = spans.len() > hosts.collect::<HashSet<_>>().len();
        Self { of_rank, spans, is_presumed, is_in_parts: false, is_split }
    }
}

/// By clock, the violations among its ranks, which no correction of that clock can remove.
pub type HostTests = HashMap<u32, Violations>;
