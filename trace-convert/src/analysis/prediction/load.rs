//! Proposing the ranks whose extra work may hold the run up.
//!
//! Work is uneven in a lasting way if some ranks have more of it than chance would give, by enough to
//! explain most of the waiting that it causes. All such work with the same slowest rank is one cause.
//! The rest is uneven only from visit to visit, if at all.

use std::collections::BTreeMap;

use super::sharing::{self, AMONG_ALL, Unit, WITHIN_GROUPS};
use super::stretches::{self, ALIKE, Stretch, Visits};
use crate::analysis::delays::{PathId, Total};
use crate::analysis::locations::Location;
use crate::analysis::numbers::{descending, lower_median, ratio};
use crate::analysis::thresholds::{
    FEW_RANKS, MOST, NEGLIGIBLE, ONCE, SIGNIFICANT, SPREAD, WORTH_A_REPLAY,
};
use crate::analysis::tracing::Traced;

/// The most causes that are replayed one by one. The last stands for all that remain.
pub const MOST_CAUSES: usize = 3;
/// The owner of the work that belongs to no cause.
pub const MOVING: usize = MOST_CAUSES;
/// The ratio of a normal distribution's standard deviation to its median absolute deviation.
const DEVIATIONS_PER_MAD: f64 = 1.4826;

/// What evenly shared work makes of a thread's visits to one path.
#[derive(Clone, Copy)]
pub struct Share {
    /// After either step of [`sharing`], the seconds of each, or their factor if they are scaled.
    pub even: [f32; 2],
    pub is_scaled: bool,
    /// The position of its cause, or [`MOVING`].
    pub owner: u8,
    pub is_grouped: bool,
}

impl Share {
    /// The seconds that `total` has within the window, after either step.
    #[inline(always)]
    pub fn seconds_of(&self, total: &Total) -> [f64; 2] {
        let amount = if self.is_scaled { total.inside } else { total.visits_inside };
        self.even.map(|even| amount * f64::from(even))
    }
}

/// Ranks that have more work than the others, in the same code.
pub struct Cause {
    /// The slowest first.
    pub threads: Vec<Location>,
    /// Whether the least slow of them has most of the excess of the slowest.
    pub are_alike: bool,
    /// Where they exceed an even share, the most first.
    pub extras: Vec<Extra>,
    /// The ranks that run other code and have less to do, if that is the cause.
    pub underused: Vec<Location>,
}

/// One thread's work in one path, beyond an even share.
#[derive(Clone, Copy)]
pub struct Extra {
    pub location: Location,
    pub path: PathId,
    pub seconds: f64,
    pub visits: f64,
    /// How many equal visits its time there is worth.
    pub long_visits: f64,
}

pub struct Load {
    /// The largest first.
    pub causes: Vec<Cause>,
    /// By location and path.
    pub shares: Vec<Vec<Option<Share>>>,
    /// The owner of the difference between groups of ranks.
    pub regrouping: Option<usize>,
    /// The waiting of an average rank for work whose visits differ too little to explain it.
    pub steady_s: f64,
}

/// How uneven one [`Unit`] of work is, or the groups are.
struct Unevenness {
    /// Its stretches, and the step of the sharing that evens it.
    stretches: Vec<usize>,
    stage: usize,
    /// The seconds by which members exceed an even share, the most first.
    excess: Vec<(usize, f64)>,
    /// The most that chance would give.
    chance: f64,
    /// The waiting that it causes an average rank.
    cost: f64,
    is_repeated: bool,
}

impl Load {
    /// `members` has the thread of each rank that takes part in the work, and `has_gap` says for
    /// each whether its log has lost records.
    pub fn new(
        traced: &Traced,
        (members, has_gap): (&[Location], &[bool]),
        lack_parts: bool,
        length_s: f64,
    ) -> Self {
        let (mut stretches, classes) = stretches::of(traced, members, lack_parts);
        let sharing = sharing::share(&mut stretches, &classes, members.len(), length_s);
        let mut units = BTreeMap::<Unit, Vec<usize>>::new();
        for (index, stretch) in stretches.iter().enumerate() {
            units.entry(sharing.units[stretch.class]).or_default().push(index);
        }
        let is_grouped = |&index: &usize| sharing.is_grouped[stretches[index].class];
        let grouped: Vec<_> = (0..stretches.len()).filter(is_grouped).collect();
        let parts = units.into_values().map(|unit| (unit, WITHIN_GROUPS));
        let parts = parts.chain((!grouped.is_empty()).then_some((grouped, AMONG_ALL)));
        let parts = parts.map(|(own, stage)| Unevenness::new(&stretches, own, stage, has_gap));
        let in_all = stretches::excesses(stretches.iter(), members.len());
        // A rank that makes nobody wait, and has no more than its share in all, only has other code.
        let matters = |it: &Unevenness| {
            it.is_lasting()
                && (it.stage == AMONG_ALL
                    || it.cost > NEGLIGIBLE * it.most()
                    || in_all[it.excess[0].0] > 0.0)
        };
        let causes = gather(parts.filter(matters), length_s);

        let (mut owners, mut regrouping) = (vec![MOVING; stretches.len()], None);
        for (owner, parts) in causes.iter().enumerate() {
            for part in parts {
                match part.stage {
                    AMONG_ALL => regrouping = Some(owner),
                    _ => part.stretches.iter().for_each(|&index| owners[index] = owner),
                }
            }
        }
        let mut shares = vec![Vec::new(); traced.locations.all().len()];
        for (stretch, owner) in stretches.iter().zip(owners) {
            let (owner, is_grouped) = (owner as u8, sharing.is_grouped[stretch.class]);
            let own = |member: usize| traced.locations.position(members[member]);
            let has_pattern = stretch.has_pattern(members.len());
            for visits in &stretch.visits {
                // A rank that takes on much work would have its noise scaled up with it.
                let is_scaled = has_pattern && visits.even[AMONG_ALL] < ALIKE * visits.seconds;
                let amount = if is_scaled { visits.seconds } else { visits.count };
                let even = visits.even.map(|seconds| (seconds / amount) as f32);
                let shares = &mut shares[own(visits.member)];
                shares.resize(traced.itineraries.paths.len(), None);
                shares[stretch.path.get()] = Some(Share { even, is_scaled, owner, is_grouped });
            }
            for &(member, pass) in &stretch.passes {
                shares[own(member)][pass.get()] = shares[own(member)][stretch.path.get()];
            }
        }
        let count = members.len() as f64;
        let steady = |it: &Visits| (it.cost / count - it.differences()).max(0.0);
        let steady_s = stretches.iter().flat_map(|it| &it.visits).map(steady).sum();
        let cause = |parts: &Vec<_>| Cause::new(parts, &stretches, members, length_s);
        Self { causes: causes.iter().map(cause).collect(), shares, regrouping, steady_s }
    }
}

fn excess_of(visits: &Visits, stage: usize) -> f64 {
    match stage {
        WITHIN_GROUPS => visits.seconds - visits.even[WITHIN_GROUPS],
        _ => visits.even[WITHIN_GROUPS] - visits.even[AMONG_ALL],
    }
}

impl Unevenness {
    fn new(all: &[Stretch], stretches: Vec<usize>, stage: usize, has_gap: &[bool]) -> Self {
        // For each member, its excess and the variance of that.
        let mut sums = BTreeMap::<usize, (f64, f64)>::new();
        let (mut cost, mut count) = (0.0, 1.0_f64);
        for visits in stretches.iter().flat_map(|&index| &all[index].visits) {
            let sum = sums.entry(visits.member).or_default();
            // The time of lost records is in one visit, so an excess that one could make may be no work.
            let excess = excess_of(visits, stage);
            let is_in_doubt = has_gap[visits.member] && excess <= visits.most_added_to_one();
            sum.0 += if is_in_doubt { excess.min(0.0) } else { excess };
            sum.1 += visits.variance();
            cost += visits.cost / has_gap.len() as f64;
            count = count.max(visits.count);
        }
        // Noise makes a rank's visits differ, makes the ranks differ, and causes waiting in each
        // visit. Other things do each of these too, so the least of the three is nearest to it.
        let median = lower_median(sums.values().map(|it| it.0));
        let deviations = [
            lower_median(sums.values().map(|it| it.1)).sqrt(),
            DEVIATIONS_PER_MAD * lower_median(sums.values().map(|it| (it.0 - median).abs())),
            cost / count.sqrt(),
        ];
        let deviation = deviations.into_iter().fold(f64::MAX, f64::min);
        let chance = deviation * ((2.0 * (sums.len() as f64).ln()).sqrt() + SIGNIFICANT);
        let excess = descending(sums.into_iter().map(|(member, sum)| (member, sum.0)), |it| it.1);
        let (chance, cost) = if stage == WITHIN_GROUPS { (chance, cost) } else { (0.0, 0.0) };
        Self { stretches, stage, excess, chance, cost, is_repeated: count > 1.0 }
    }

    fn most(&self) -> f64 {
        self.excess.first().map_or(0.0, |it| it.1)
    }

    fn slow(&self) -> impl Iterator<Item = &(usize, f64)> {
        self.excess.iter().take_while(|it| it.1 > self.chance)
    }

    fn is_lasting(&self) -> bool {
        self.slow().take(FEW_RANKS).map(|it| it.1).sum::<f64>() > MOST * self.cost
    }
}

/// Puts each part with a larger one in which its slowest rank is slow too, and keeps the causes that
/// are worth a replay.
fn gather(parts: impl Iterator<Item = Unevenness>, length_s: f64) -> Vec<Vec<Unevenness>> {
    let (mut causes, mut cause_of) = (Vec::<Vec<Unevenness>>::new(), BTreeMap::new());
    for part in descending(parts, Unevenness::most) {
        // A slow rank and its group's surplus have different cures.
        let key = |member: usize| (part.stage, member);
        match cause_of.get(&key(part.excess[0].0)) {
            Some(&cause) => Vec::push(&mut causes[cause], part),
            None => {
                for slow in part.slow().take_while(|it| it.1 >= MOST * part.most()) {
                    cause_of.entry(key(slow.0)).or_insert(causes.len());
                }
                causes.push(vec![part]);
            }
        }
    }
    let size = |parts: &Vec<Unevenness>| parts.iter().map(Unevenness::most).sum::<f64>();
    let (least, least_once) = (WORTH_A_REPLAY * length_s, ONCE.min(SPREAD * length_s));
    causes.retain(|parts| {
        let repeated = parts.iter().filter(|part| part.is_repeated).map(Unevenness::most);
        repeated.sum::<f64>() >= least || size(parts) >= least.max(least_once)
    });
    let mut causes = descending(causes, size);
    if causes.len() > MOST_CAUSES {
        let rest = causes.split_off(MOST_CAUSES - 1);
        causes.push(rest.into_iter().flatten().collect());
    }
    causes
}

impl Cause {
    fn new(parts: &[Unevenness], all: &[Stretch], members: &[Location], length_s: f64) -> Self {
        let mut excess = vec![0.0; members.len()];
        for &(member, seconds) in parts.iter().flat_map(Unevenness::slow) {
            excess[member] += seconds;
        }
        let by_excess = descending(0..members.len(), |&member| excess[member]);
        let excess_s = excess[by_excess[0]];
        // Ranks that are less slow would still hold the run up once the slowest is cured.
        let least = (MOST * excess_s).min(SPREAD * length_s);

        let mut extras = Vec::new();
        for part in parts {
            for stretch in part.stretches.iter().map(|&index| &all[index]) {
                let slow = stretch.visits.iter().filter(|it| excess[it.member] >= least);
                extras.extend(slow.map(|visits| Extra {
                    location: members[visits.member],
                    path: stretch.path,
                    seconds: excess_of(visits, part.stage),
                    visits: visits.count,
                    long_visits: ratio(visits.seconds.powi(2), visits.squares),
                }));
            }
        }
        let between_groups = parts.iter().filter(|part| part.stage == AMONG_ALL);
        let underused = between_groups.flat_map(|part| &part.excess).filter(|it| it.1 < 0.0);
        let slow = by_excess.into_iter().take_while(|&member| excess[member] >= least);
        Self {
            are_alike: slow.clone().all(|member| excess[member] >= MOST * excess_s),
            threads: slow.map(|member| members[member]).collect(),
            extras: descending(extras.into_iter().filter(|it| it.seconds > 0.0), |it| it.seconds),
            underused: underused.map(|it| members[it.0]).collect(),
        }
    }
}
