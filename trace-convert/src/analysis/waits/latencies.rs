//! Finding a link that is slower than the others.
//!
//! A link is timed by its fastest message of each size, which neither a late receiver nor a busy
//! host can make look slow for long. It must be slow in both directions, since a wrong clock adds to
//! one what it takes from the other.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::analysis::numbers::{by_key, ratio};
use crate::analysis::thresholds::{LATENCY, MOST, SLOWEST_TRANSFER};

/// A link is judged by the sizes of which it carries at least this many messages.
const FEWEST: u64 = 3;

/// The numbers of a sending and a receiving host.
type Link = [u32; 2];

/// For each bin of sizes and each link, its messages and the seconds of the fastest.
#[derive(Default)]
pub struct Latencies(HashMap<(u32, Link), (u64, f64)>);

/// The links of some hosts to all others, or the one between two.
#[derive(Clone, Debug, PartialEq)]
pub struct SlowLink {
    /// Their numbers.
    pub hosts: Vec<u32>,
    pub is_pair: bool,
    /// The seconds that a message takes there, and that one of its size takes elsewhere.
    pub slow_s: f64,
    pub usual_s: f64,
}

/// The sums over the messages of a link that are of a size at which it is slow.
#[derive(Clone, Copy, Default)]
struct Slowness {
    messages: f64,
    seconds: f64,
    usual: f64,
    /// The seconds of its messages of all sizes.
    all: f64,
}

impl Latencies {
    #[inline]
    pub fn add(&mut self, link: Link, size: u32, seconds: f64) {
        self.join((size, link), (1, seconds));
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(&key, &more)| self.join(key, more));
    }

    #[inline]
    fn join(&mut self, key: (u32, Link), (count, seconds): (u64, f64)) {
        let known = self.0.entry(key).or_insert((0, seconds));
        *known = (known.0 + count, known.1.min(seconds));
    }

    /// The hosts all of whose links are slow, or else the two with the slowest link between them.
    pub fn slow_link(&self) -> Option<SlowLink> {
        let links = self.slowness();
        let is_slow = |link: &Link| links.get(link).is_some_and(|it| it.seconds > MOST * it.all);
        // For each host, whether all that it sends is slow, and all that it receives.
        let mut ends = BTreeMap::<u32, [Option<bool>; 2]>::new();
        for link in links.keys() {
            for (side, &host) in link.iter().enumerate() {
                *ends.entry(host).or_default()[side].get_or_insert(true) &= is_slow(link);
            }
        }
        let cut_off = ends.iter().filter(|host| *host.1 == [Some(true); 2]).map(|host| *host.0);
        let mut hosts: Vec<_> = cut_off.collect();
        let is_pair = hosts.is_empty();
        if is_pair {
            let pairs = links.iter().filter(|&(&[a, b], _)| is_slow(&[a, b]) && is_slow(&[b, a]));
            hosts = pairs.max_by(|a, b| a.1.seconds.total_cmp(&b.1.seconds))?.0.to_vec();
            hosts.sort_unstable();
        } else if 2 * hosts.len() > ends.len() {
            return None;
        }
        let is_part = |link: &Link| {
            link.iter().filter(|host| hosts.binary_search(host).is_ok()).count()
                > usize::from(is_pair)
        };
        let sum = |of: fn(&Slowness) -> f64| -> f64 {
            links.iter().filter(|link| is_part(link.0)).map(|link| of(link.1)).sum()
        };
        let [slow_s, usual_s] =
            [sum(|it| it.seconds), sum(|it| it.usual)].map(|it| ratio(it, sum(|it| it.messages)));
        Some(SlowLink { hosts, is_pair, slow_s, usual_s })
    }

    fn slowness(&self) -> BTreeMap<Link, Slowness> {
        let timed = by_key(self.0.iter().filter(|it| it.1.0 >= FEWEST).map(|(&a, &b)| (a, b)));
        let mut links = BTreeMap::<Link, Slowness>::new();
        for of_size in timed.chunk_by(|a, b| a.0.0 == b.0.0) {
            let mut times: Vec<_> = of_size.iter().map(|it| it.1.1.max(0.0)).collect();
            times.sort_by(f64::total_cmp);
            let usual = times[(times.len() - 1) / 4];
            for &((_, link), (count, seconds)) in of_size {
                let (link, count) = (links.entry(link).or_default(), count as f64);
                link.all += count * seconds.max(0.0);
                if seconds > SLOWEST_TRANSFER * usual.max(LATENCY) {
                    link.messages += count;
                    link.seconds += count * seconds;
                    link.usual += count * usual;
                }
            }
        }
        links
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Six hosts in a ring that is used in both directions.
    fn ring(seconds: impl Fn(Link) -> f64) -> Option<(Vec<u32>, bool)> {
        let mut latencies = Latencies::default();
        for host in (0..6).cycle().take(60) {
            for link in [[host, (host + 1) % 6], [(host + 1) % 6, host]] {
                latencies.add(link, 0, 1e-5 + seconds(link));
            }
        }
        latencies.slow_link().map(|it| (it.hosts, it.is_pair))
    }

    #[test]
    fn a_host_or_a_pair_is_named_if_both_directions_are_slow() {
        let slow_if = |is_slow: bool| if is_slow { 0.01 } else { 0.0 };
        assert_eq!(ring(|link| slow_if(link.contains(&2))), Some((vec![2], false)));
        assert_eq!(ring(|[a, b]| slow_if(a + b == 7)), Some((vec![3, 4], true)));
        assert_eq!(ring(|_| 0.01), None);
    }

    #[test]
    fn a_wrong_clock_or_a_late_receiver_is_no_slow_link() {
        let offset = |host| if host == 2 { 0.01 } else { 0.0 };
        assert_eq!(ring(|[from, to]| offset(to) - offset(from)), None);
        assert_eq!(ring(|[_, to]| offset(to)), None);
    }
}
