//! How long each stretch would take if the work were shared evenly.
//!
//! Work that all ranks run is shared by itself. The rest is pooled, and each rank gets an equal part
//! of the pool. If ranks that run different code have unequal work, they form groups. The work is
//! then shared within each group first, and between the groups as a second step.

use foldhash::HashMap;

use super::stretches::{Class, End, Stretch, excesses};
use crate::analysis::numbers::{lower_median, ratio};
use crate::analysis::thresholds::{MOST, NEGLIGIBLE, WORTH_A_REPLAY};

/// The positions in [`Visits::even`](super::stretches::Visits::even).
pub const WITHIN_GROUPS: usize = 0;
pub const AMONG_ALL: usize = 1;

/// Work that is shared as a whole.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Class(usize),
    /// What is run once is never moved into a loop.
    Pool {
        is_repeated: bool,
    },
}

/// How the stretches of each class are shared.
pub struct Sharing {
    pub units: Vec<Unit>,
    /// Whether its work also moves between the groups.
    pub is_grouped: Vec<bool>,
}

/// Sets the even seconds of all visits, in a run of `length_s` on so many `members`.
pub fn share(
    stretches: &mut [Stretch],
    classes: &[Class],
    members: usize,
    length_s: f64,
) -> Sharing {
    let is_common = common_classes(classes, members);
    let is_of_some = |class: usize| !is_common[class] && classes[class].is_repeated();
    let groups = groups(stretches, classes, members, is_of_some, length_s);
    let mut sizes = HashMap::<usize, usize>::default();
    groups.iter().flatten().for_each(|&group| *sizes.entry(group).or_default() += 1);
    let is_of_one_group = |class: &Class| {
        let mut own = class.members.iter().filter_map(|&it| Some(groups.as_ref()?[it]));
        own.next().is_some_and(|first| {
            sizes[&first] == class.members.len() && own.all(|group| group == first)
        })
    };
    let unit = |(index, class): (usize, &Class)| match is_common[index]
        || class.is_repeated() && is_of_one_group(class)
    {
        true => Unit::Class(index),
        false => Unit::Pool { is_repeated: class.is_repeated() },
    };
    let units: Vec<_> = classes.iter().enumerate().map(unit).collect();
    let is_grouped: Vec<_> =
        (0..classes.len()).map(|class| groups.is_some() && is_of_some(class)).collect();

    let in_loop = |it: &Stretch| units[it.class] == Unit::Pool { is_repeated: true };
    let in_loops = excesses(stretches.iter().filter(|it| in_loop(it)), members);
    let takes_turns = groups.is_none() && in_loops.iter().all(|&it| it < WORTH_A_REPLAY * length_s);
    for stretch in stretches.iter_mut() {
        // Ranks that have equal work in different code are held up by its order, and not its amount.
        if takes_turns && in_loop(stretch) {
            stretch.visits.iter_mut().for_each(|visits| visits.even = [visits.seconds; 2]);
            continue;
        }
        // Stretches in a pool may have been joined by mistake, so they keep harmless differences.
        let class = &classes[stretch.class];
        let is_kept =
            units[stretch.class] != Unit::Class(stretch.class) && class.differs_harmlessly(members);
        for visits in &mut stretch.visits {
            let excess = visits.seconds - class.mean();
            let is_harmful = excess > 0.0 && visits.cost / members as f64 >= MOST * excess;
            visits.even = [if is_kept && !is_harmful { visits.seconds } else { class.mean() }; 2];
        }
    }
    let as_one = vec![0; members];
    for (is_repeated, groups) in [(false, &as_one), (true, groups.as_ref().unwrap_or(&as_one))] {
        let pool = stretches.iter_mut().filter(|it| units[it.class] == Unit::Pool { is_repeated });
        level(pool.collect(), classes, groups, WITHIN_GROUPS);
    }
    let mut grouped = Vec::from_iter(stretches.iter_mut().filter(|it| is_grouped[it.class]));
    // What all groups run is made equal first, so that they still meet at its end.
    for stretch in &mut grouped {
        let class = &classes[stretch.class];
        if class.members.len() == members && !class.differs_harmlessly(members) {
            stretch.visits.iter_mut().for_each(|visits| visits.even[AMONG_ALL] = class.mean());
        }
    }
    level(grouped, classes, &as_one, AMONG_ALL);
    Sharing { units, is_grouped }
}

/// For each class, whether all ranks run it, and do the same work there. They may not if some of them
/// make a call that divides it, and so have a part of it under another name.
fn common_classes(classes: &[Class], members: usize) -> Vec<bool> {
    let mut of_some = HashMap::<(End, bool), f64>::default();
    for class in classes.iter().filter(|class| class.members.len() < members) {
        for &end in &class.ends {
            let most = of_some.entry((end, class.is_repeated())).or_default();
            *most = most.max(class.mean());
        }
    }
    let is_common = |class: &Class| {
        // Where the ranks of a loop end it with different calls, the rest may lie beyond one of those.
        let is_of_some = |end: &&End| {
            class.is_repeated() && class.ends.iter().any(|it| it.0 == end.0 && it != *end)
        };
        let beyond = class.ends.iter().filter(is_of_some).map(|it| (1 - it.0, it.1, it.2));
        let ends = class.ends.iter().copied().chain(beyond);
        let mut beside = ends.filter_map(|it| of_some.get(&(it, class.is_repeated())));
        class.members.len() == members && beside.all(|&mean| mean <= NEGLIGIBLE * class.mean())
    };
    classes.iter().map(is_common).collect()
}

/// Each member's group, which is the longest class that it runs and not all do. There are none if a
/// typical rank of each has about as much work, be it in such code or in all.
fn groups(
    stretches: &[Stretch],
    classes: &[Class],
    members: usize,
    is_of_some: impl Fn(usize) -> bool,
    length_s: f64,
) -> Option<Vec<usize>> {
    let (mut groups, mut seconds) = (vec![usize::MAX; members], vec![[0.0; 2]; members]);
    for stretch in stretches.iter().filter(|it| classes[it.class].is_repeated()) {
        let is_of_some = is_of_some(stretch.class);
        for visits in &stretch.visits {
            seconds[visits.member][usize::from(is_of_some)] += visits.seconds;
            if classes[stretch.class].members.len() < members {
                groups[visits.member] = groups[visits.member].min(stretch.class);
            }
        }
    }
    let mut by_group: Vec<_> = groups.iter().zip(seconds).collect();
    by_group.sort_by_key(|it| it.0);
    let differ = |work: fn([f64; 2]) -> f64| {
        let (mut most, mut sum) = (0.0_f64, 0.0);
        for group in by_group.chunk_by(|a, b| a.0 == b.0) {
            let typical = lower_median(group.iter().map(|it| work(it.1)));
            (most, sum) = (most.max(typical), sum + typical * group.len() as f64);
        }
        most - sum / members as f64 >= WORTH_A_REPLAY * length_s
    };
    (differ(|[_, own]| own) && differ(|[common, own]| common + own)).then_some(groups)
}

/// Gives the ranks of each group equal seconds in these stretches, from the step `stage` on. A rank
/// takes on work where others have some and it has none, and hands it over where others have none.
/// Any rest changes in proportion to its own.
fn level(stretches: Vec<&mut Stretch>, classes: &[Class], groups: &[usize], stage: usize) {
    #[derive(Clone, Copy, Default)]
    struct Load {
        actual: f64,
        even: f64,
        room: f64,
        spare: f64,
        visits: f64,
    }
    let room = |stretch: &Stretch| stretch.stands_for.map_or(0.0, |class| classes[class].mean());
    let mut loads = vec![Load::default(); groups.len()];
    for stretch in &stretches {
        for visits in &stretch.visits {
            let load = &mut loads[visits.member];
            load.actual += visits.seconds;
            load.even += visits.even[stage];
            load.room += room(stretch);
            load.spare += if classes[stretch.class].has_idle() { visits.even[stage] } else { 0.0 };
            load.visits += visits.count;
        }
    }
    let mut sums = HashMap::<usize, (f64, f64)>::default();
    for (load, &group) in loads.iter().zip(groups).filter(|it| it.0.visits > 0.0) {
        let sum = sums.entry(group).or_default();
        *sum = (sum.0 + load.actual, sum.1 + 1.0);
    }
    for stretch in stretches {
        let (room, has_idle) = (room(stretch), classes[stretch.class].has_idle());
        for visits in &mut stretch.visits {
            let (load, (seconds, ranks)) = (loads[visits.member], sums[&groups[visits.member]]);
            let taken_on = (seconds / ranks - load.even).clamp(0.0, load.room);
            let handed_over = (load.even - seconds / ranks).clamp(0.0, load.spare);
            let spare = if has_idle { visits.even[stage] } else { 0.0 };
            let part = match load.even > 0.0 {
                true => visits.even[stage] / load.even,
                false => visits.count / load.visits,
            };
            let even = part * (seconds / ranks - taken_on + handed_over)
                + ratio(room, load.room) * taken_on
                - ratio(spare, load.spare) * handed_over;
            visits.even[stage..].fill(even);
        }
    }
}
