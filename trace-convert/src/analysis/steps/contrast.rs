//! What the ranks do in the slow steps that they do not in the others.

use std::collections::BTreeMap;

use crate::analysis::delays::{Activity, Cursor, PathId};
use crate::analysis::locations::Location;
use crate::analysis::numbers::{descending, ratio};
use crate::analysis::places::{CodePlace, PlaceKey, Places};
use crate::analysis::thresholds::MOST;
use crate::analysis::tracing::Traced;
use crate::context::Context;
use crate::error::Result;

/// The jobs among which the ranks are shared.
const JOBS: usize = 64;

/// How the slow steps differ.
#[derive(Clone, Debug, PartialEq)]
pub struct Contrast {
    /// Where most of their extra time goes.
    pub place: CodePlace,
    pub key: PlaceKey,
    /// How many times as often that is visited in them.
    pub visits: f64,
    pub culprit: Culprit,
}

/// Whose work makes steps slow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Culprit {
    AllRanks,
    /// This world rank has the most extra work, and some have far less.
    Rank(u32),
    /// The extra time is in MPI.
    Nobody,
}

/// The steps to compare.
pub struct Division {
    /// The start and the end of the loop, and of each run of slow steps in it.
    pub whole: [f64; 2],
    pub slow: Vec<[f64; 2]>,
    /// The seconds that the slow steps should take, over those of all others.
    pub scale: f64,
    /// The seconds by which they take longer.
    pub excess_s: f64,
}

/// The seconds and the visits of a path in the usual steps, and in the slow ones.
type Sums = [[f64; 2]; 2];

impl Division {
    pub fn contrast(
        &self,
        context: &Context,
        traced: &Traced,
        places: &Places<'_>,
        members: &[Location],
    ) -> Result<Option<Contrast>> {
        let is_work =
            |path| matches!(traced.itineraries.paths.activity(path), Activity::Work { .. });
        let job = |members: &[Location]| -> Result<_> {
            let (mut sums, mut extras) =
                (vec![Sums::default(); traced.itineraries.paths.len()], Vec::new());
            for &location in members {
                let position = traced.locations.position(location);
                let mut cursor =
                    Cursor::new(&traced.itineraries, position, traced.lifetimes.window);
                let (mut time, mut ahead, mut extra) = (self.whole[0], &self.slow[..], 0.0);
                cursor.skip(time)?;
                cursor.advance(self.whole[1], |path, total| {
                    let middle = time + total.seconds / 2.0;
                    time += total.seconds;
                    while ahead.first().is_some_and(|slow| slow[1] <= middle) {
                        ahead = &ahead[1..];
                    }
                    let is_slow = ahead.first().is_some_and(|slow| slow[0] <= middle);
                    let sum = &mut sums[path.get()][usize::from(is_slow)];
                    *sum = [sum[0] + total.seconds, sum[1] + 1.0];
                    if is_work(path) {
                        extra += total.seconds * if is_slow { 1.0 } else { -self.scale };
                    }
                })?;
                extras.push((location, extra));
            }
            Ok((sums, extras))
        };
        let (mut by_place, mut extras) = (BTreeMap::<_, Sums>::new(), Vec::new());
        for outcome in context.map(members.chunks(members.len().div_ceil(JOBS)), job) {
            let (sums, more) = outcome?;
            extras.extend(more);
            for (index, more) in sums.iter().enumerate() {
                let Some(key) = places.key(PathId::new(index)) else { continue };
                let sum = by_place.entry(key).or_default().as_flattened_mut();
                sum.iter_mut().zip(more.as_flattened()).for_each(|(sum, more)| *sum += more);
            }
        }
        let extras = descending(extras, |it| it.1);
        let Some((most, least)) = extras.first().zip(extras.last()) else { return Ok(None) };
        let culprit = match most.1 >= MOST * self.excess_s {
            false => Culprit::Nobody,
            true if least.1 >= MOST * most.1 => Culprit::AllRanks,
            true => Culprit::Rank(most.0.rank().rank(places.trace).number()),
        };
        by_place
            .retain(|key, _| matches!(key.1, Activity::Call(_)) == (culprit == Culprit::Nobody));
        let by_extra = descending(by_place, |(_, [usual, slow])| slow[0] - self.scale * usual[0]);
        Ok(by_extra.first().map(|&(key, [usual, slow])| Contrast {
            place: places.place(key),
            key,
            visits: ratio(slow[1], self.scale * usual[1]),
            culprit,
        }))
    }
}
