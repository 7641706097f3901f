//! Choosing which ranks the overview draws, and how it groups the others.

use foldhash::HashMap;
use trace_format::Rank;

use crate::rank_set::RankSet;
use crate::selection::Selection;
use crate::text::counted;

/// The most ranks that are all drawn, and the most groups of the others.
const MOST_ROWS: usize = 64;
/// Of more ranks than that, how many are drawn because the diagnosis names them.
const NAMED: usize = 8;
/// And how many are drawn as typical, from the one that waits least to the one that waits most.
const TYPICAL: usize = 5;
/// The most threads that are drawn, of all ranks together.
const MOST_THREADS: usize = 256;
/// The longest list of ranks that every summary of a group repeats.
const LONGEST_LIST: usize = 100;

/// Ranks that are summed up in one row.
pub struct Group {
    pub label: String,
    /// The ranks as `--ranks` takes them, perhaps with others between them.
    pub ranks: String,
}

pub struct Rows<'a> {
    /// In the order in which they are shown.
    pub drawn: Vec<&'a Rank>,
    /// How many of those come first because the diagnosis names them.
    pub named: usize,
    /// How many threads of each of those are drawn. The last group has any further ones.
    pub threads: u32,
    pub groups: Vec<Group>,
    /// For each world rank, its group unless it is drawn.
    group_of: Vec<Option<u32>>,
}

impl<'a> Rows<'a> {
    /// `named` are the ranks that the diagnosis names, the costliest first. `waiting` gives the
    /// seconds that a rank waits.
    pub fn new(selection: &'a Selection, named: &[u32], waiting: impl Fn(u32) -> f64) -> Self {
        let mut others: Vec<_> = selection.ranks().collect();
        let is_crowded = others.len() > MOST_ROWS;
        let mut drawn = Vec::new();
        for &rank in named {
            let found = others.binary_search_by_key(&rank, |rank| rank.number());
            drawn.extend(found.ok().filter(|_| drawn.len() < NAMED).map(|at| others.remove(at)));
        }
        let (named, mut typical) = (drawn.len(), others.clone());
        if is_crowded {
            typical.sort_by(|a, b| waiting(a.number()).total_cmp(&waiting(b.number())));
            let last = typical.len() - 1;
            typical = (0..TYPICAL).map(|step| typical[step * last / (TYPICAL - 1)]).collect();
            typical.sort_by_key(|rank| rank.number());
        }
        others.retain(|rank| is_crowded && !typical.contains(rank));
        drawn.extend(typical);

        let threads = (MOST_THREADS / drawn.len()) as u32;
        let mut group_of = vec![None; selection.trace().world_size() as usize];
        let mut groups = Vec::new();
        for members in by_host(&others) {
            members
                .iter()
                .for_each(|rank| group_of[rank.number() as usize] = Some(groups.len() as u32));
            groups.push(Group { label: label(&members), ranks: list(&members) });
        }
        if drawn.iter().any(|rank| rank.thread_count() > threads) {
            groups.push(Group { label: format!("threads from {threads} on"), ranks: list(&drawn) });
        }
        Self { drawn, named, threads, groups, group_of }
    }

    /// The group in which a thread is summed up, unless it is drawn.
    #[inline]
    pub fn group_of(&self, rank: u32, thread: u32) -> Option<usize> {
        let further = || (thread >= self.threads).then(|| self.groups.len() - 1);
        self.group_of[rank as usize].map(|group| group as usize).or_else(further)
    }

    /// The drawn ranks as `--ranks` takes them, unless they are all.
    pub fn drawn_ranks(&self) -> Option<String> {
        self.group_of.iter().any(Option::is_some).then(|| list(&self.drawn))
    }

    /// How many rows there are, lanes aside.
    pub fn count(&self) -> usize {
        let threads = self.drawn.iter().map(|rank| rank.thread_count().clamp(1, self.threads));
        threads.sum::<u32>() as usize + self.groups.len()
    }
}

/// The ranks of each host, or of several hosts in turn if those are many. A rank whose host is not
/// known counts as one.
fn by_host<'a>(ranks: &[&'a Rank]) -> Vec<Vec<&'a Rank>> {
    let (mut hosts, mut positions) = (Vec::<Vec<_>>::new(), HashMap::default());
    for &rank in ranks {
        let new = hosts.len();
        let at = rank.host().map_or(new, |host| *positions.entry(host).or_insert(new));
        hosts.resize_with(new.max(at + 1), Vec::new);
        hosts[at].push(rank);
    }
    hosts.chunks(hosts.len().div_ceil(MOST_ROWS).max(1)).map(<[_]>::concat).collect()
}

fn label(ranks: &[&Rank]) -> String {
    let count = counted(ranks.len() as u64, "rank");
    match [ranks.first(), ranks.last()].map(|rank| rank.and_then(|rank| rank.host())) {
        [Some(first), Some(last)] if first == last => format!("{first}: {count}"),
        [Some(first), Some(last)] => format!("{first} to {last}: {count}"),
        _ => format!("ranks {}", list(ranks)),
    }
}

fn list(ranks: &[&Rank]) -> String {
    let mut numbers: Vec<_> = ranks.iter().map(|rank| rank.number()).collect();
    numbers.sort_by_key(|&number| number);
    let exact = numbers.iter().copied().collect::<RankSet>().to_string();
    match numbers[..] {
        [first, .., last] if exact.len() > LONGEST_LIST => format!("{first}-{last}"),
        _ => exact,
    }
}
