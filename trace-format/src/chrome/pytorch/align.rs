//! Finding which calls of two ranks belong together, where the calls have no numbers.
//!
//! Each rank opens its window alone, so one list may start some calls later than the other. Every
//! such shift is tried. It is possible if the paired calls agree in operation, size and step, and if
//! one offset between the clocks lets all of them overlap. The clocks of different hosts are not trusted.
//! Where several shifts are possible and none stands out, there is no answer, since a wrong one would
//! look like an error of the clocks.

use super::calls::{Call, Operation};

/// How fast two clocks may run apart, and the nanoseconds by which any time may be wrong.
const DRIFT: f64 = 300e-6;
const JITTER: f64 = 20e3;
/// One pair in this many may fail to overlap, as when a device's clock has a glitch.
const PAIRS_FOR_A_GLITCH: usize = 50;
/// The pairs by which shifts are compared. Only the chosen one is checked on all.
const SAMPLE: usize = 256;
/// Fewer pairs than the first often overlap by chance, and as many as the second do not.
const FEW: usize = 4;
pub const MANY: usize = 16;
/// A shift stands out if the ends of its pairs scatter this many times less than those of any other.
/// With few pairs it takes more, until the odds against a chance reach the second figure.
const CLEARLY: f64 = 4.0;
const ODDS: f64 = 1e6;

/// A shift that pairs only calls that are alike: `second[i]` goes with `first[i + shift]`.
#[derive(Clone, Copy)]
struct Fit {
    shift: isize,
    pairs: usize,
    /// Whether one offset between the clocks lets its pairs overlap.
    overlaps: bool,
    /// Whether any pair has a step on both sides.
    has_steps: bool,
    /// Whether it pairs all calls of the steps that it touches.
    fills_steps: bool,
    /// Whether the pairs overlap on the clocks as they are recorded.
    needs_no_offset: bool,
    /// By how much the distance between the two ends changes from pair to pair. Calls that belong
    /// together end together, so the right shift has the least. Few pairs count for less.
    scatter: f64,
}

/// The shift by which `second[i]` belongs to `first[i + shift]`, if one is certain enough. For
/// messages, `first` has the sends. Only ranks that `share_host` are presumed to share a clock.
pub fn shift(first: &[&Call], second: &[&Call], share_host: bool) -> Option<isize> {
    let shorter = first.len().min(second.len());
    let shifts = 1 - second.len() as isize..first.len() as isize;
    let alike = shifts.filter_map(|shift| fit(first, second, shift, SAMPLE));
    let (possible, impossible): (Vec<_>, Vec<_>) = alike.partition(|it| it.overlaps);
    let best = possible.iter().min_by(|a, b| a.scatter.total_cmp(&b.scatter))?;
    let is_rival = |it: &&Fit| it.shift != best.shift;
    // A shift that pairs a call or two at the edges of the windows is always possible.
    let is_alone = !possible.iter().filter(is_rival).any(|it| it.has_steps || it.pairs >= FEW);
    let is_broad = 2 * best.pairs >= shorter;
    let stands_out = |it: &Fit| {
        let least_ratio = CLEARLY.max(ODDS.powf(1.0 / (best.pairs - 1) as f64));
        it.scatter >= least_ratio * best.scatter
    };
    let chosen = match Vec::from_iter(possible.iter().filter(|it| it.fills_steps))[..] {
        [whole] if whole.scatter <= CLEARLY * best.scatter => whole,
        _ if is_broad && is_alone && (best.has_steps || best.pairs >= MANY) => best,
        _ if is_broad
            && best.pairs >= FEW
            && possible.iter().chain(&impossible).filter(is_rival).all(stands_out) =>
        {
            best
        }
        _ => match Vec::from_iter(
            possible.iter().filter(|it| it.needs_no_offset && it.pairs >= FEW.min(shorter)),
        )[..]
        {
            [as_recorded] if share_host => as_recorded,
            _ => return None,
        },
    };
    fit(first, second, chosen.shift, usize::MAX).filter(|it| it.overlaps).map(|it| it.shift)
}

/// Judges a shift by its first `limit` pairs.
fn fit(first: &[&Call], second: &[&Call], shift: isize, limit: usize) -> Option<Fit> {
    let starts = [shift.max(0) as usize, (-shift).max(0) as usize];
    let pairs = (first.len() - starts[0]).min(second.len() - starts[1]);
    let judged = pairs.min(limit);
    let mut fit = Fit {
        shift,
        pairs,
        overlaps: true,
        has_steps: false,
        fills_steps: false,
        needs_no_offset: true,
        scatter: 0.0,
    };
    // The offsets of the second clock that the pairs so far allow.
    let (mut least, mut most, mut glitches) = (f64::MIN, f64::MAX, 0);
    let mut previous: Option<(&Call, &Call)> = None;
    for (&a, &b) in first[starts[0]..].iter().zip(&second[starts[1]..]).take(judged) {
        if !may_be_partners(a, b) {
            return None;
        }
        if let Some((last_a, last_b)) = previous.replace((a, b)) {
            let [passed_a, passed_b] = [between(last_a.end, a.end), between(last_b.end, b.end)];
            fit.scatter += (passed_a - passed_b).abs();
            (least, most) = (least - DRIFT * passed_a.abs(), most + DRIFT * passed_a.abs());
        }
        let [low, high] = offsets(a, b);
        fit.has_steps |= a.step.is_some() && b.step.is_some();
        fit.needs_no_offset &= low <= 0.0 && 0.0 <= high;
        if low <= most && least <= high {
            (least, most) = (least.max(low), most.min(high));
        } else if glitches < judged / PAIRS_FOR_A_GLITCH {
            glitches += 1;
        } else {
            fit.overlaps = false;
        }
    }
    let changes = (judged - 1) as f64;
    fit.scatter = (fit.scatter / changes + JITTER / CLEARLY) * (1.0 + FEW as f64 / changes);
    if judged == 1 {
        fit.scatter = f64::INFINITY;
    }
    let is_edge = |calls: &[&Call], at: usize| {
        at == 0 || calls.get(at).is_none_or(|it| it.step != calls[at - 1].step)
    };
    fit.fills_steps = fit.has_steps
        && [first, second]
            .into_iter()
            .zip(starts)
            .all(|(calls, start)| is_edge(calls, start) && is_edge(calls, start + pairs));
    Some(fit)
}

fn between(earlier: i64, later: i64) -> f64 {
    later.saturating_sub(earlier) as f64
}

pub fn may_be_partners(a: &Call, b: &Call) -> bool {
    use Operation::*;
    fn agree<T: PartialEq>(a: Option<T>, b: Option<T>) -> bool {
        a.zip(b).is_none_or(|(a, b)| a == b)
    }
    agree(a.step, b.step)
        && match (a.operation, b.operation) {
            (Send, Receive)
            | (AllReduce, AllReduce)
            | (Broadcast, Broadcast)
            | (Reduce, Reduce) => agree(a.elements, b.elements),
            (AllToAll | SparseAllToAll, AllToAll | SparseAllToAll) => true,
            (a, b) => a == b,
        }
}

/// The least and the most by which the clock of `b` can be ahead, if the two belong together.
fn offsets(a: &Call, b: &Call) -> [f64; 2] {
    use Operation::*;
    let needs_all = |call: &Call| match call.operation {
        AllReduce | AllGather | AllToAll | ReduceScatter => call.elements != Some(0),
        operation => operation == Barrier,
    };
    let are_together = needs_all(a) && needs_all(b);
    [
        if are_together { between(a.end, b.start) - JITTER } else { f64::MIN },
        if are_together || a.operation == Send {
            between(a.start, b.end) + JITTER
        } else {
            f64::MAX
        },
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two ranks' all-reduces in a loop whose steps are all alike, as wrong shifts would need them.
    struct Case {
        lists: [Vec<Call>; 2],
        shift: isize,
    }

    /// `noise` is the most by which the ends of a pair differ, and `jitter` that by which work varies.
    fn case(seed: u64, has_steps: bool, noise: u64, jitter: u64) -> Case {
        let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1;
        let mut below = |bound: u64| {
            state = state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1_442_695_040_888_963_407);
            ((state >> 24) % bound) as i64
        };
        let (per_step, steps, offset) =
            (1 + below(6), 1 + below(8), below(4_000_000_000) - 2_000_000_000);
        let (count, lag) = (per_step * steps + 6, below(2) * below(20_000_000));
        let (mut now, mut lists) = (0, [Vec::new(), Vec::new()]);
        for number in 0..count {
            let starts = [0, lag].map(|lag| now + 1_000_000 + lag + below(jitter));
            let met = starts[0].max(starts[1]) + 50_000;
            let ends = [(); 2].map(|()| met + below(noise));
            for side in 0..2 {
                let [start, end] =
                    [starts[side], ends[side]].map(|time| time + side as i64 * offset);
                let step = has_steps.then_some((number / per_step) as u64);
                lists[side].push(Call {
                    start,
                    end,
                    step,
                    operation: Operation::AllReduce,
                    ..Call::default()
                });
            }
            now = ends[0].max(ends[1]);
        }
        let lost = [below(4), below(4)];
        for (list, lost) in lists.iter_mut().zip(lost) {
            list.truncate(list.len() - below(3) as usize);
            list.drain(..lost as usize);
        }
        Case { lists, shift: (lost[1] - lost[0]) as isize }
    }

    /// Of 1,000 cases, how many get the right shift and how many a wrong one.
    fn score(has_steps: bool, noise: u64, jitter: u64) -> [usize; 2] {
        let mut score = [0; 2];
        for Case { lists, shift: truth } in
            (0..1000).map(|seed| case(seed, has_steps, noise, jitter))
        {
            let [first, second] = lists.each_ref().map(Vec::from_iter);
            shift(&first, &second, false)
                .into_iter()
                .for_each(|found| score[usize::from(found != truth)] += 1);
        }
        println!("steps {has_steps}, noise {noise} ns, jitter {jitter} ns: {score:?}");
        score
    }

    #[test]
    fn calls_that_end_together_are_aligned_with_or_without_steps() {
        for (has_steps, least) in [(true, 1000), (false, 840)] {
            let [right, wrong] = score(has_steps, 7_000, 1_000_000);
            assert!(right >= least && wrong == 0, "{right} right, {wrong} wrong");
        }
    }

    #[test]
    fn noisy_ends_are_aligned_by_their_steps() {
        let [right, wrong] = score(true, 3_000_000, 1_000_000);
        assert!(right > 900 && wrong == 0, "{right} right, {wrong} wrong");
    }

    #[test]
    fn where_nothing_tells_the_calls_apart_no_shift_is_guessed() {
        assert_eq!(score(false, 3_000_000, 1_000_000)[1], 0);
        assert_eq!(score(false, 7_000, 5_000), [0, 0]);
    }
}
