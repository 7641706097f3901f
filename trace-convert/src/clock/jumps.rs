//! Finding clocks that were set during the run, and by how much.
//!
//! A jump shows on its own rank as a step back or a long pause, but only the other ranks can tell
//! its size, or that a pause was one. So each log is cut at its [`Break`]s, the parts are fitted as
//! if they were ranks of their own, and their clocks are compared where they meet.

use super::census::Trust;
use super::curve::Curve;
use super::evidence::Evidence;
use super::fit::{self, Solution};
use super::steady::{Break, Course, Jump, SMALLEST_JUMP};
use super::walk::Walker;

/// A jump must be this many times the worst violation that straight parts leave, since clocks that
/// only wander do not quite meet either.
const CLEAR_OF_WANDER: f64 = 10.0;

/// Each rank's jumps, if any rank has one.
pub fn find(walker: &Walker<'_>) -> Option<Vec<Vec<Jump>>> {
    let evidence = Evidence::gather_parts(walker);
    let solution = fit::closest(&evidence);
    let believed =
        || evidence.constraints.iter().filter(|constraint| constraint.trust >= Trust::Barrier);
    let worst = believed().map(|constraint| -solution.slack(constraint)).fold(0.0, f64::max);
    let smallest = SMALLEST_JUMP + CLEAR_OF_WANDER * worst;

    // How far each part's clock could be put back, and forward, before the evidence objects.
    let mut leeway = vec![[f64::INFINITY; 2]; evidence.nodes];
    for constraint in
        evidence.constraints.iter().filter(|constraint| constraint.trust > Trust::Suspect)
    {
        let slack = solution.slack(constraint).max(0.0);
        leeway[constraint.later.0][0] = leeway[constraint.later.0][0].min(slack);
        leeway[constraint.earlier.0][1] = leeway[constraint.earlier.0][1].min(slack);
    }
    let parts = Parts { solution, leeway, smallest };
    let jumps: Vec<_> = (walker.census.courses.iter().enumerate())
        .map(|(rank, course)| parts.jumps(Course::PARTS * rank, course))
        .collect();
    jumps.iter().any(|jumps| !jumps.is_empty()).then_some(jumps)
}

struct Parts {
    solution: Solution,
    leeway: Vec<[f64; 2]>,
    smallest: f64,
}

impl Parts {
    /// The jumps of the rank whose first part is the node `first`.
    fn jumps(&self, first: usize, course: &Course) -> Vec<Jump> {
        let breaks = course.breaks();
        // Between a damaged time's two breaks lies only that record, which is bound on one side.
        let is_placed = |&part: &usize| {
            part != 1
                || self.solution.curves[first + 2].is_none()
                || self.leeway[first + part].iter().all(|way| way.is_finite())
        };
        let fitted: Vec<(usize, &Curve)> = (0..Course::PARTS)
            .filter(is_placed)
            .filter_map(|part| Some((part, self.solution.curves[first + part].as_ref()?)))
            .collect();
        let jump = |pair: &[(usize, &Curve)]| {
            let [(earlier, before), (later, after)] = *pair else { return None };
            let between = &breaks[earlier..later];
            let seconds = after.at(between.last()?.after) - before.at(between[0].before);
            // Either part might instead give way, if it is loosely tied to the other ranks.
            let side = usize::from(seconds < 0.0);
            let leeway = self.leeway[first + later][side] + self.leeway[first + earlier][1 - side];
            // Time that is taken out must come from a pause that has it.
            let has_room = |at: &&Break| at.length() + seconds >= 0.0;
            let at = between.iter().find(has_room).unwrap_or(&course.longest_pause);
            (seconds.abs() > self.smallest + leeway).then_some(Jump { turn: at.turn, seconds })
        };
        fitted.windows(2).filter_map(jump).collect()
    }
}
