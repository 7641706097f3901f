//! Lining up the sends and the receives of a channel that has lost some.
//!
//! The *shift* of a pair is the position of its send less that of its receive. It is zero at the
//! start, is the difference of the counts at the end, and changes only where a half is lost. In
//! between, the times tell it: a receive that waits ends a latency after its own send, whatever the
//! offset between the clocks is. A pair is made only if one of these vouches for it.

use std::ops::Range;

/// The seconds by which latencies are taken to differ, and the drift between two clocks.
const JITTER: f64 = 20e-6;
const DRIFT: f64 = 200e-6;
/// A receive is near a send only within this share of the time to the next or the one before.
const NEAR: f64 = 0.05;
/// A shift is believed if so many receives are near their sends, and one in so many that waited.
const WITNESSES: usize = 3;
/// So many of the first receives that wait are asked for the offset between the clocks.
const FIRST_WAITS: usize = 64;

/// One half of a message.
#[derive(Clone, Copy)]
pub struct Half {
    pub time: f64,
    /// The seconds for which its call had run.
    pub waited: f32,
    /// How many gaps its log has before it.
    pub gaps: u32,
}

/// One side of a channel.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub halves: &'a [Half],
    /// How many gaps its log has in all.
    pub gaps: u32,
    /// When its rank made calls that would usually have such a half, and have none.
    pub idle_calls: &'a [f64],
}

/// The positions of a send and of its receive. They may lie just outside, at the ends of the logs.
type Pair = [isize; 2];

/// The position of each receive's send, where that can be told. If the counts `are_final`, both logs
/// go to their ends. It gives nothing if no log has a gap and no time shows a loss.
pub fn align(sides: [Side<'_>; 2], are_final: bool) -> Option<Vec<Option<usize>>> {
    let [sends, receives] = sides;
    let ends @ [last_send, last_receive] = sides.map(|side| side.halves.len() as isize);
    let has_gaps = sends.gaps + receives.gaps > 0;
    // A side that has lost nothing cannot have the fewer halves.
    let is_explained = !has_gaps
        || (last_send >= last_receive || sends.gaps > 0)
            && (last_receive >= last_send || receives.gaps > 0);
    let mut timed = timed_pairs(sends.halves, receives.halves);
    if !has_gaps && timed.iter().all(|[send, receive]| send == receive) {
        timed = pairs_beside_idle_calls(sends, receives, &timed)?.into();
    }
    let counted = [[-1, -1]].into_iter().chain((are_final && is_explained).then_some(ends));
    let counted: Vec<_> = counted.collect();

    let gaps_at = |pair: Pair| [0, 1].map(|side| sides[side].gaps_before(pair[side]));
    let (mut partners, mut is_taken) =
        (vec![None; ends[1] as usize], vec![false; ends[0] as usize]);
    let mut take = |pair: Pair| {
        let [send, receive] = pair.map(|position| position as usize);
        let is_free = is_taken.get(send) == Some(&false) && partners.get(receive) == Some(&None);
        if is_free {
            (is_taken[send], partners[receive]) = (true, Some(send));
        }
        is_free
    };
    let all: Vec<_> = counted[..1].iter().chain(&timed).chain(&counted[1..]).copied().collect();
    // The counts come first, since they are sure.
    for known in [&counted, &all] {
        // Between two gaps the shift cannot change.
        for &pair in known.iter().filter(|_| has_gaps) {
            take(pair);
            for step in [1, -1] {
                let further = (1..).map(|count| pair.map(|position| position + step * count));
                further
                    .take_while(|&next| gaps_at(next) == gaps_at(pair) && take(next))
                    .for_each(drop);
            }
        }
        // Nor has it changed if it is the same later, unless both sides may have lost as many.
        for two in known.windows(2).filter(|_| has_gaps || known.len() == all.len()) {
            let ([from, to], [before, after]) =
                ([two[0], two[1]], [gaps_at(two[0]), gaps_at(two[1])]);
            if from[0] - from[1] == to[0] - to[1]
                && (before[0] == after[0] || before[1] == after[1])
            {
                (0..=to[0] - from[0]).for_each(|count| _ = take(from.map(|it| it + count)));
            }
        }
    }
    // Messages do not overtake each other.
    let mut latest = None;
    for partner in &mut partners {
        *partner = partner.filter(|&send| Some(send) > latest);
        latest = partner.or(latest);
    }
    Some(partners)
}

impl Side<'_> {
    fn gaps_before(&self, position: isize) -> u32 {
        let Ok(position) = usize::try_from(position) else { return 0 };
        self.halves.get(position).map_or(self.gaps, |half| half.gaps)
    }
}

/// If one call lacks its send and a later one its receive, and just the messages between the two seem
/// far quicker than any other, this gives the pairs on either side of both calls. A call that has other
/// receives does not show its loss, which is then where the messages stop seeming quick.
fn pairs_beside_idle_calls(
    sends: Side<'_>,
    receives: Side<'_>,
    timed: &[Pair],
) -> Option<[Pair; 4]> {
    let position = |side: Side<'_>| match side.idle_calls {
        &[time] => Some(side.halves.partition_point(|half| half.time < time)),
        _ => None,
    };
    let count = Some(sends.halves.len()).filter(|&count| count == receives.halves.len())?;
    let flight = |position: usize| receives.halves[position].time - sends.halves[position].time;
    let first = position(sends)?;
    let idle_receive = position(receives);
    let last = idle_receive.or_else(|| largest_rise(first..count, flight))?;
    if first == 0 || first + 2 > last || last >= count {
        return None;
    }
    // One idle call is weaker evidence than two. Then all must be quick, and no time vouch for any.
    let inside = match idle_receive {
        Some(_) => (first..last).map(flight).fold(f64::MAX, f64::min),
        None if timed.iter().any(|it| (first..last).contains(&(it[0] as usize))) => return None,
        None => (first..last).map(flight).fold(f64::MIN, f64::max),
    };
    let outside = (0..first).chain(last..count).map(flight).fold(f64::MAX, f64::min);
    let pause = sends.halves[first].time - sends.halves[first - 1].time;
    let [first, last] = [first, last].map(|position| position as isize);
    let pairs = [[first - 1; 2], [first, first + 1], [last - 2, last - 1], [last; 2]];
    (outside - inside > NEAR * pause).then_some(pairs)
}

/// The position from which on the least of the values exceeds the one before by the most.
fn largest_rise(positions: Range<usize>, value: impl Fn(usize) -> f64) -> Option<usize> {
    let mut least = value(positions.clone().last()?);
    let rises = positions.rev().skip(1).map(|position| {
        let rise = least - value(position);
        least = least.min(value(position));
        (position + 1, rise)
    });
    rises.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(position, _)| position)
}

/// The pairs that the times vouch for, in order.
fn timed_pairs(sends: &[Half], receives: &[Half]) -> Vec<Pair> {
    let waits: Vec<_> =
        (0..receives.len()).filter(|&it| f64::from(receives[it].waited) > JITTER / 4.0).collect();
    // The clocks may be right, or be as far apart as the quickest of the first messages has it.
    let mut offsets = Vec::from_iter(receives.first().map(|first| (0.0, first.time)));
    let mut least = f64::MAX;
    for &wait in waits.iter().take(FIRST_WAITS).filter(|&&wait| wait < sends.len()) {
        let (send, receive) = (sends[wait], receives[wait]);
        if receive.time - send.time < least - JITTER && send.gaps + receive.gaps == 0 {
            least = receive.time - send.time;
            offsets.push((least, receive.time));
        }
    }
    // In a steady loop each shift fits some offset, so a later one must be clearly better.
    let found = offsets.into_iter().map(|offset| near_pairs(sends, receives, &waits, offset));
    found.fold(
        Vec::new(),
        |best, next| if 4 * next.len() > 5 * best.len() + 4 { next } else { best },
    )
}

/// The believed pairs whose receives end just after a send, if the clocks were `offset` apart at
/// the receiver's time `since`. It follows their drift from there.
fn near_pairs(sends: &[Half], receives: &[Half], waits: &[usize], start: (f64, f64)) -> Vec<Pair> {
    let ((mut offset, mut since), mut near) = (start, Vec::new());
    for (number, &wait) in waits.iter().enumerate() {
        let Half { time, waited, .. } = receives[wait];
        let leeway = JITTER + DRIFT * (time - since).abs();
        let after = sends.partition_point(|send| send.time < time - offset);
        let is_near = |&send: &usize| {
            let distance = |other: usize| {
                sends.get(other).map_or(f64::MAX, |it| (it.time - sends[send].time).abs())
            };
            let spacing = distance(send.wrapping_sub(1)).min(distance(send + 1));
            (time - offset - sends[send].time).abs() < leeway.min(NEAR * spacing).min(waited.into())
        };
        if let Some(send) = (after.saturating_sub(1)..sends.len().min(after + 1)).find(is_near) {
            (offset, since) = (time - sends[send].time, time);
            near.push((number, [send as isize, wait as isize]));
        }
    }
    let shift = |(_, [send, receive]): &(usize, Pair)| send - receive;
    let is_believed = |run: &&[(usize, Pair)]| {
        run.len() >= WITNESSES && WITNESSES * run.len() > run[run.len() - 1].0 - run[0].0
    };
    near.chunk_by(|a, b| shift(a) == shift(b))
        .filter(is_believed)
        .flatten()
        .map(|it| it.1)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The partners on a channel with a send in each second, whose sender has an idle call at 9.5 s.
    /// No receive has waited.
    fn partners(flight: impl Fn(usize) -> f64) -> Option<Vec<Option<usize>>> {
        let half = |time| Half { time, waited: 0.0, gaps: 0 };
        let sends = Vec::from_iter((0..30).map(|step| half(step as f64)));
        let receives = Vec::from_iter((0..30).map(|step| half(step as f64 + flight(step))));
        let side = |halves, idle_calls| Side { halves, gaps: 0, idle_calls };
        align([side(&sends, &[9.5]), side(&receives, &[])], true)
    }

    #[test]
    fn a_lost_receive_is_where_the_messages_stop_seeming_quick() {
        let found = partners(|step| if (10..20).contains(&step) { -0.9 } else { 0.1 }).unwrap();
        let expected = (0..10).map(Some).chain([None]).chain((10..19).chain(20..30).map(Some));
        assert_eq!(found, Vec::from_iter(expected));
    }

    #[test]
    fn one_idle_call_and_a_quick_message_show_no_loss() {
        assert_eq!(partners(|step| if step == 15 { 0.1 } else { 0.5 }), None);
    }
}
