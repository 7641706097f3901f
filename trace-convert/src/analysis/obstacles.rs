//! The time that the samples show to be no work: without a core, on files, and in page faults. Each is
//! laid out over the threads' paths, for the replay to remove.

use std::collections::BTreeMap;

use super::delays::{Activity, PathId};
use super::locations::Location;
use super::names::{Kind, Names};
use super::numbers::ratio;
use super::prediction::Obstacle;
use super::samples::{Reason, Samples, Stretch};
use super::thresholds::WORTH_A_REPLAY;
use super::tracing::Traced;
use crate::rank_index::RankIndex;

const REASONS: [Reason; 3] = [Reason::NoCore, Reason::FileIo, Reason::PageFaults];

pub struct Obstacles {
    /// Those that could gain enough to be replayed.
    pub all: Vec<Obstacle>,
    /// The seconds of all ranks for which calls went on without a core after their partners had come:
    /// within what a transfer may take, and beyond it.
    pub in_transfer_s: f64,
    pub in_overlong_s: f64,
}

/// A thread's seconds in a path, without its waiting.
type Stay = (Location, PathId, f64);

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
        for (rank, own) in samples.sampled() {
            let (stretches, calls) = stays(traced, names, rank);
            let busy: f64 = calls.iter().map(|stay| stay.2).sum();
            let [in_transfer, in_overlong] = own.no_core_in_calls_s(busy, traced.overlong[rank]);
            (in_transfer_s, in_overlong_s) =
                (in_transfer_s + in_transfer, in_overlong_s + in_overlong);

            let sampled = samples.by_stretch(rank);
            for (Obstacle { reason, removed }, most) in all.iter_mut().zip(&mut most) {
                let first = removed.len();
                if *reason == Reason::NoCore {
                    removed.extend(spread(in_transfer + in_overlong, &calls));
                }
                for (stretch, stays) in &stretches {
                    removed
                        .extend(spread(sampled.get(stretch).map_or(0.0, |it| it[*reason]), stays));
                }
                *most = most.max(removed[first..].iter().map(|it| it.2).sum());
            }
        }
        let mut most = most.into_iter();
        all.retain(|_| most.next().is_some_and(|most| most > WORTH_A_REPLAY * length_s));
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
            .push((location, path, total.inside));
        });
    }
    (stretches, calls)
}

/// Gives each of `stays` its share of `seconds`, as far as it has that many.
fn spread(seconds: f64, stays: &[Stay]) -> impl Iterator<Item = Stay> {
    let share = ratio(seconds, stays.iter().map(|stay| stay.2).sum()).min(1.0);
    let shares =
        stays.iter().map(move |&(location, path, seconds)| (location, path, share * seconds));
    shares.filter(|stay| stay.2 > 0.0)
}
