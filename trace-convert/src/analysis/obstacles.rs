//! The time that the samples show to be no work: without a core, on files, in page faults and blocked.
//! Each is laid out over the threads' paths, for the replay to remove.

use std::collections::BTreeMap;

use super::delays::{Activity, PathId, Total};
use super::locations::Location;
use super::names::{Kind, Names};
use super::numbers::ratio;
use super::prediction::{Obstacle, Removed};
use super::samples::{ByReason, Reason, Samples, Stretch, Weight};
use super::thresholds::WORTH_A_REPLAY;
use super::tracing::Traced;
use crate::rank_index::RankIndex;

const REASONS: [Reason; 4] = [Reason::NoCore, Reason::FileIo, Reason::PageFaults, Reason::Blocked];

pub struct Obstacles {
    /// Those that could gain enough to be replayed.
    pub all: Vec<Obstacle>,
    /// The seconds of all ranks for which calls went on without a core after their partners had come:
    /// within what a transfer may take, and beyond it.
    pub in_transfer_s: f64,
    pub in_overlong_s: f64,
}

/// A thread's time in a path, without its waiting.
type Stay = (Location, PathId, Total);

/// The stretch of code that a path is, unless it is a call or a pause.
pub fn stretch_of(traced: &Traced, path: PathId) -> Option<Stretch> {
    let Activity::Work { after, before } = traced.itineraries.paths.activity(path) else {
        return None;
    };
    Some(Stretch { after, before })
}

impl Obstacles {
    pub fn new(samples: &Samples<'_>, traced: &Traced, names: &Names<'_>, length_s: f64) -> Self {
        let mut all = Vec::from(REASONS.map(|reason| Obstacle { reason, removed: Vec::new() }));
        let (mut most, mut in_transfer_s, mut in_overlong_s) = ([0.0_f64; REASONS.len()], 0.0, 0.0);
        let mut outside = <ByReason>::default();
        for (rank, own) in samples.sampled() {
            let (stretches, calls) = stays(traced, names, rank);
            let busy: f64 = calls.iter().map(|stay| stay.2.inside).sum();
            let [in_transfer, in_overlong] = own.no_core_in_calls_s(busy, traced.overlong[rank]);
            (in_transfer_s, in_overlong_s) =
                (in_transfer_s + in_transfer, in_overlong_s + in_overlong);

            let sampled = samples.by_stretch(rank);
            for reason in [Reason::Computing, Reason::Blocked] {
                outside[reason] += sampled.values().map(|it| it[reason].seconds).sum::<f64>();
            }
            for (Obstacle { reason, removed }, most) in all.iter_mut().zip(&mut most) {
                let first = removed.len();
                if *reason == Reason::NoCore {
                    removed.extend(spread(in_transfer + in_overlong, 0.0, &calls));
                }
                for (stretch, stays) in &stretches {
                    let seen = sampled.get(stretch).map_or_else(Weight::default, |it| it[*reason]);
                    removed.extend(spread(seen.seconds, slope(seen, stays), stays));
                }
                *most = most.max(removed[first..].iter().map(|it| it.seconds).sum());
            }
        }
        let mut most = most.into_iter();
        all.retain(|_| most.next().is_some_and(|most| most > WORTH_A_REPLAY * length_s));
        // A program that mostly blocks has its work done elsewhere, as on a GPU.
        let works_on_cores = outside[Reason::Computing] > outside[Reason::Blocked];
        all.retain(|it| it.reason != Reason::Blocked || works_on_cores);
        Self { all, in_transfer_s, in_overlong_s }
    }
}

/// A rank's time in each stretch of code, and in calls that may transfer messages.
fn stays(
    traced: &Traced,
    names: &Names<'_>,
    rank: RankIndex,
) -> (BTreeMap<Stretch, Vec<Stay>>, Vec<Stay>) {
    let (mut stretches, mut calls) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for &location in traced.locations.of_rank(rank) {
        traced.totals[traced.locations.position(location)].for_each(|path, total| {
            let kind = traced.itineraries.paths.call_of(path).map(|call| names.kind(call.category));
            match (stretch_of(traced, path), kind) {
                (Some(stretch), _) => stretches.entry(stretch).or_default(),
                (_, Some(Kind::Collective | Kind::OtherCall)) => &mut calls,
                _ => return,
            }
            .push((location, path, total));
        });
    }
    (stretches, calls)
}

/// The least-squares slope of a visit's seconds in an obstacle against its length. It is near 1 if
/// the obstacle is what makes some visits long, as a checkpoint in every tenth step does.
fn slope(seen: Weight, stays: &[Stay]) -> f64 {
    // The samples know only the visits to a whole stretch, and not those to the user's states in it.
    let [(_, _, Total { seconds, visits, squares, inside, .. })] = *stays else { return 0.0 };
    let mean = ratio(seconds, visits);
    let variation = (squares - mean * seconds) * ratio(inside, seconds);
    if visits > 1.0 { ratio(seen.by_length - mean * seen.seconds, variation) } else { 0.0 }
}

/// Gives each of `stays` its share of `seconds`, as far as it has that many.
fn spread(seconds: f64, slope: f64, stays: &[Stay]) -> impl Iterator<Item = Removed> {
    let share = ratio(seconds, stays.iter().map(|stay| stay.2.inside).sum()).min(1.0);
    let removed = move |&(location, path, total): &Stay| Removed {
        location,
        path,
        seconds: share * total.inside,
        slope,
    };
    stays.iter().map(removed).filter(|it| it.seconds > 0.0)
}
