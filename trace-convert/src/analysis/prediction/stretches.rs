//! Each rank's time in each stretch of code, and which stretches are the same work.
//!
//! A stretch is named by the MPI calls at its ends, so one piece of work can have several names. The
//! first pass of a loop comes from another call than the later ones, and the first rank of a pipeline
//! skips the receive that the others make. Stretches that share an end are therefore joined.

use foldhash::{HashMap, HashSet};

use crate::analysis::delays::{Activity, PathId};
use crate::analysis::locations::Location;
use crate::analysis::names::CallSite;
use crate::analysis::numbers::{descending, lower_median, ratio};
use crate::analysis::thresholds::{MOST, NEGLIGIBLE};
use crate::analysis::tracing::Traced;

/// Visits are alike if their lengths, or their numbers, differ by no more than this factor.
pub const ALIKE: f64 = 2.0;
/// How many of the stretches with one end are searched for a match, from the longest on.
const SEARCHED: usize = 16;

/// One end of a stretch: which of the two, its user states, and its site or else its function.
pub type End = (usize, u32, Option<(bool, usize)>);

/// One rank's visits to a stretch, within the window.
#[derive(Clone, Copy, Default)]
pub struct Visits {
    /// The rank's position among those that share the work.
    pub member: usize,
    pub count: f64,
    pub seconds: f64,
    pub squares: f64,
    /// The waiting that they caused.
    pub cost: f64,
    /// Their seconds if the work were shared evenly within each group of ranks, and among all.
    pub even: [f64; 2],
}

impl Visits {
    /// A generous guess of the longest. That is no further from the mean than all deviations
    /// together, and is seldom far above the mean of the visits weighted by their lengths.
    fn longest(&self) -> f64 {
        let bound = self.seconds / self.count + self.variance().sqrt();
        ALIKE.sqrt() * bound.min(ALIKE * ratio(self.squares, self.seconds))
    }

    /// At most by how many seconds they differ from their mean, all together.
    pub fn differences(&self) -> f64 {
        (self.variance() * self.count).sqrt()
    }

    /// At most by how many seconds one of them exceeds the mean of the others.
    pub fn most_added_to_one(&self) -> f64 {
        if self.count > 1.0 {
            (self.variance() * self.count / (self.count - 1.0)).sqrt()
        } else {
            self.seconds
        }
    }

    /// The variance of their sum, if they vary by chance.
    pub fn variance(&self) -> f64 {
        (self.squares - self.seconds.powi(2) / self.count).max(0.0)
    }
}

pub struct Stretch {
    pub path: PathId,
    pub ends: [End; 2],
    /// In the order of their members.
    pub visits: Vec<Visits>,
    /// The first or last passes that count as visits here, each with its member.
    pub passes: Vec<(usize, PathId)>,
    /// Its [`Class`], and any class of real work whose place it takes on ranks that skip that.
    pub class: usize,
    pub stands_for: Option<usize>,
}

/// Stretches of different ranks that are the same work.
pub struct Class {
    pub ends: Vec<End>,
    pub members: HashSet<usize>,
    /// Those that have a stretch which stands for it.
    idle: HashSet<usize>,
    seconds: f64,
    /// The most seconds of any member, and the waiting that it causes.
    most: f64,
    cost: f64,
    /// The visits of an average member.
    pub count: f64,
}

impl Class {
    /// The seconds of an average member.
    pub fn mean(&self) -> f64 {
        ratio(self.seconds, self.members.len() as f64)
    }

    /// Whether its ranks differ by more than shows as waiting, in a run of so many `members`.
    pub fn differs_harmlessly(&self, members: usize) -> bool {
        self.cost / (members as f64) < MOST * (self.most - self.mean())
    }

    /// Whether some ranks pass through it with next to no work.
    pub fn has_idle(&self) -> bool {
        !self.idle.is_empty()
    }

    pub fn is_repeated(&self) -> bool {
        self.count > 1.0
    }
}

impl Stretch {
    fn mean(&self, of: fn(&Visits) -> f64) -> f64 {
        ratio(self.visits.iter().map(of).sum(), self.visits.len() as f64)
    }

    fn most(&self, of: fn(&Visits) -> f64) -> f64 {
        self.visits.iter().map(of).fold(0.0, f64::max)
    }

    /// Whether its visits differ by design, as where one name stands for several pieces of code. It
    /// is then part of some ranks' role, and causes less waiting than its visits differ by. Making
    /// those equal would move work past the messages that it belongs between.
    pub fn has_pattern(&self, members: usize) -> bool {
        let is_of_all = self.visits.len() == members
            && self.visits.iter().all(|it| it.count == self.visits[0].count);
        let differences = lower_median(self.visits.iter().map(Visits::differences));
        !is_of_all && self.mean(|it| it.cost) < MOST * differences
    }

    fn position(&self, member: usize) -> Option<usize> {
        self.visits.binary_search_by_key(&member, |it| it.member).ok()
    }
}

/// By how many seconds each of so many `members` exceeds their mean in these stretches.
pub fn excesses<'a>(stretches: impl Iterator<Item = &'a Stretch>, members: usize) -> Vec<f64> {
    let mut seconds = vec![0.0; members];
    stretches.flat_map(|it| &it.visits).for_each(|it| seconds[it.member] += it.seconds);
    let mean = seconds.iter().sum::<f64>() / members as f64;
    seconds.into_iter().map(|it| it - mean).collect()
}

/// The stretches of `members`, the longest first, and their classes. If logs `lack_parts`, the ranks
/// are compared by the lengths of their visits alone.
pub fn of(traced: &Traced, members: &[Location], lack_parts: bool) -> (Vec<Stretch>, Vec<Class>) {
    let mut stretches = collect(traced, members);
    join_passes(&mut stretches);
    for stretch in stretches.iter_mut().filter(|_| lack_parts) {
        let count = stretch.mean(|it| it.count);
        for visits in &mut stretch.visits {
            let scale = count / visits.count;
            (visits.seconds, visits.squares) = (scale * visits.seconds, scale * visits.squares);
            visits.count = count;
        }
    }
    let classes = classify(&mut stretches);
    (stretches, classes)
}

fn collect(traced: &Traced, members: &[Location]) -> Vec<Stretch> {
    let mut by_path = vec![Vec::new(); traced.itineraries.paths.len()];
    for (member, &location) in members.iter().enumerate() {
        let has_ended = traced.lifetimes[location.rank()].finalizing.is_some();
        traced.totals[traced.locations.position(location)].for_each(|path, total| {
            let Activity::Work { before, .. } = traced.itineraries.paths.activity(path) else {
                return;
            };
            // The last stretch of a rank that crashed or hangs has no known length.
            if total.visits_inside > 0.0 && (before.is_some() || has_ended) {
                by_path[path.get()].push(Visits {
                    member,
                    count: total.visits_inside,
                    seconds: total.inside,
                    squares: total.squares * ratio(total.inside, total.seconds),
                    cost: traced.costs.by_path.get(&(location, path)).map_or(0.0, |it| it.total()),
                    even: [0.0; 2],
                });
            }
        });
    }
    let stretch = |(index, visits): (usize, Vec<Visits>)| {
        let path = PathId::new(index);
        let Activity::Work { after, before } = traced.itineraries.paths.activity(path) else {
            return None;
        };
        let name = |call: CallSite| {
            call.site.map_or((false, call.category.index()), |site| (true, site.index()))
        };
        let end = |side, call: Option<_>| {
            (side, traced.itineraries.paths.call_path(path), call.map(name))
        };
        let (ends, passes) = ([end(0, before), end(1, after)], Vec::new());
        Some(Stretch { path, ends, visits, passes, class: 0, stands_for: None })
    };
    let stretches = by_path.into_iter().enumerate().filter(|it| !it.1.is_empty());
    let stretches = stretches.filter_map(stretch).map(|it| (it.mean(|it| it.seconds), it));
    let mut stretches: Vec<_> =
        descending(stretches, |it| it.0).into_iter().map(|it| it.1).collect();
    // Those with the same ends follow the longest of them, so that they come to share a class.
    let mut firsts = HashMap::default();
    stretches.iter().enumerate().for_each(|(at, it)| _ = firsts.entry(it.ends).or_insert(at));
    stretches.sort_by_key(|it| firsts[&it.ends]);
    stretches
}

/// Counts a stretch that is run once as a visit to a repeated one, if they share an end and it is
/// about as long as a visit there can be.
fn join_passes(stretches: &mut Vec<Stretch>) {
    let (mut repeated, mut single) = (HashMap::<End, Vec<usize>>::default(), Vec::new());
    for (index, stretch) in stretches.iter().enumerate() {
        match stretch.most(|it| it.count) > 1.0 {
            true => stretch.ends.iter().for_each(|&it| repeated.entry(it).or_default().push(index)),
            false => single.push(index),
        }
    }
    for index in single {
        let (path, seconds) = (stretches[index].path, stretches[index].most(|it| it.seconds));
        for end in stretches[index].ends {
            let loops = repeated.get(&end).map_or(&[][..], |all| &all[..all.len().min(SEARCHED)]);
            let longest = loops.iter().map(|&it| stretches[it].most(Visits::longest));
            if seconds > longest.fold(0.0, f64::max) {
                continue;
            }
            for pass in std::mem::take(&mut stretches[index].visits) {
                let own =
                    loops.iter().find_map(|&it| Some((it, stretches[it].position(pass.member)?)));
                let is_like = |&(target, at): &(usize, usize)| {
                    let Visits { count, seconds: all, .. } = stretches[target].visits[at];
                    ALIKE * ALIKE * seconds * count >= all
                };
                let Some((target, at)) = own.filter(is_like) else {
                    stretches[index].visits.push(pass);
                    continue;
                };
                let visits = &mut stretches[target].visits[at];
                visits.count += pass.count;
                visits.seconds += pass.seconds;
                visits.squares += pass.squares;
                visits.cost += pass.cost;
                stretches[target].passes.push((pass.member, path));
            }
        }
    }
    stretches.retain(|stretch| !stretch.visits.is_empty());
}

/// Puts each stretch into a class that shares an end with it, has none of its ranks, and is visited
/// about as often. One that shares both ends comes first.
fn classify(stretches: &mut [Stretch]) -> Vec<Class> {
    let (mut classes, mut by_end) = (Vec::<Class>::new(), HashMap::<End, Vec<usize>>::default());
    for stretch in stretches {
        let (seconds, count) = (stretch.mean(|it| it.seconds), stretch.mean(|it| it.count));
        let fits = |&class: &usize| {
            let class = &classes[class];
            count.max(class.count) <= ALIKE * count.min(class.count)
                && (count > 1.0) == class.is_repeated()
                && stretch.visits.iter().all(|it| {
                    !class.members.contains(&it.member) && !class.idle.contains(&it.member)
                })
        };
        let near = stretch.ends.iter().filter_map(|end| by_end.get(end));
        let near = near.flat_map(|all| all.iter().copied().take(SEARCHED)).filter(fits);
        let lacks_an_end = |class: &Class| stretch.ends.iter().any(|it| !class.ends.contains(it));
        let best = near.min_by_key(|&class| (lacks_an_end(&classes[class]), class));
        stretch.stands_for = best.filter(|&class| seconds < NEGLIGIBLE * classes[class].mean());
        if let Some(class) = stretch.stands_for {
            classes[class].idle.extend(stretch.visits.iter().map(|it| it.member));
        }
        stretch.class = best.filter(|_| stretch.stands_for.is_none()).unwrap_or(classes.len());
        if stretch.class == classes.len() {
            let (ends, members, idle) = Default::default();
            classes.push(Class { ends, members, idle, seconds: 0.0, most: 0.0, cost: 0.0, count });
        }
        let class = &mut classes[stretch.class];
        class.members.extend(stretch.visits.iter().map(|it| it.member));
        class.seconds += seconds * stretch.visits.len() as f64;
        class.most = class.most.max(stretch.most(|it| it.seconds));
        class.cost += stretch.visits.iter().map(|it| it.cost).sum::<f64>();
        for end in stretch.ends {
            if !class.ends.contains(&end) {
                class.ends.push(end);
                by_end.entry(end).or_default().push(stretch.class);
            }
        }
    }
    classes
}
