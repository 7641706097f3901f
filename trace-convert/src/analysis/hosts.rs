//! The hosts of a run, by number.

use foldhash::HashMap;
use trace_format::{Rank, Trace};

use crate::rank_index::{PerRank, RankIndex};

/// Hosts are numbered in the order of their first ranks. Ranks that name none share one.
pub struct Hosts {
    numbers: PerRank<u32>,
    names: Vec<String>,
}

impl Hosts {
    pub fn new(trace: &Trace) -> Self {
        let (mut known, mut names) = (HashMap::default(), Vec::new());
        let number = |rank: &Rank| {
            *known.entry(rank.host().map(str::to_owned)).or_insert_with(|| {
                names.push(rank.host().unwrap_or("[unknown]").to_owned());
                names.len() as u32 - 1
            })
        };
        let numbers = trace.ranks().iter().map(number).collect();
        Self { numbers, names }
    }

    #[inline]
    pub fn of(&self, rank: RankIndex) -> u32 {
        self.numbers[rank]
    }

    pub fn names(&self, hosts: &[u32]) -> Vec<String> {
        hosts.iter().map(|&host| self.names[host as usize].clone()).collect()
    }
}
