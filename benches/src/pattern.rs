//! The communication patterns of the simulated programs.

use trace_format::Result;

use crate::run::{Group, Run};
use crate::state;

/// What the ranks do in each step, besides computing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Pattern {
    /// Exchange with both neighbours on a ring; every 20th step has an `MPI_Allreduce`.
    Halo,
    /// Send to the next rank and receive from the one before; every 50th step has a barrier.
    Pipeline,
    /// Meet in a barrier.
    Barriers,
    /// No steps: rank 0 sends that many messages with distinct tags, then rank 1 receives them in reverse.
    Backlog,
    /// As halo, over the faces of a periodic 3-D grid.
    Halo6,
    /// As halo, over the faces, edges and corners of a periodic 3-D grid.
    Halo26,
    /// Send to every other rank.
    Alltoall,
    /// Exchange by recursive doubling.
    Butterfly,
    /// Rank 0 answers each worker's result with a new task.
    Farm,
    /// As halo, but send to six ranks that are drawn anew in each step.
    Gossip,
    /// Sweep a 2-D grid, from each corner in turn for five steps; every 20th step has an `MPI_Allreduce`.
    Wavefront,
    /// Meet in an `MPI_Allreduce` on each row of a 2-D grid, and then on each column.
    Rowcol,
    /// Make a communicator for each row or column, meet on it once, and free it.
    Churn,
    /// As halo, but each rank has a thread for every 20 steps, and those take the steps in turns.
    Threads,
}

impl Pattern {
    pub(crate) fn run(self, run: &mut Run<'_>) -> Result<()> {
        if self == Self::Backlog {
            return backlog(run);
        }
        let ranks = run.logs.len();
        let world: Group = (0..ranks).map(|rank| (rank, None)).collect();
        let mut lines = Vec::new();
        if self == Self::Rowcol {
            lines.extend(split_grid(run, true)?);
            lines.extend(split_grid(run, false)?);
        }
        for step in 1..=run.workload.steps {
            run.step = step;
            if self == Self::Threads {
                let thread = step % run.workload.steps.div_ceil(20);
                run.logs.iter_mut().for_each(|log| log.thread = thread as i32);
            }
            if !matches!(self, Self::Farm | Self::Wavefront) {
                (0..ranks).try_for_each(|rank| run.compute(rank))?;
            }
            self.communicate(run, &lines)?;
            if let Some((call, period)) = self.world_call()
                && step.is_multiple_of(period)
            {
                run.collective(call, &world)?;
            }
        }
        Ok(())
    }

    /// The collective call that all ranks make, and the steps from one to the next.
    fn world_call(self) -> Option<(i32, u32)> {
        match self {
            Self::Halo
            | Self::Halo6
            | Self::Halo26
            | Self::Gossip
            | Self::Wavefront
            | Self::Threads => Some((state::ALLREDUCE, 20)),
            Self::Pipeline => Some((state::BARRIER, 50)),
            Self::Barriers => Some((state::BARRIER, 1)),
            _ => None,
        }
    }

    fn communicate(self, run: &mut Run<'_>, lines: &[Group]) -> Result<()> {
        let ranks = run.logs.len();
        match self {
            Self::Halo | Self::Threads => {
                exchange(run, |rank| [(rank + 1) % ranks, (rank + ranks - 1) % ranks])
            }
            Self::Pipeline => exchange(run, |rank| Some(rank + 1).filter(|&next| next < ranks)),
            Self::Barriers | Self::Backlog => Ok(()),
            Self::Halo6 => exchange(run, |rank| grid_neighbours(rank, ranks, 1)),
            Self::Halo26 => exchange(run, |rank| grid_neighbours(rank, ranks, 3)),
            Self::Alltoall => exchange(run, |rank| (1..ranks).map(move |by| (rank + by) % ranks)),
            Self::Butterfly => (0..ranks.next_power_of_two().ilog2()).try_for_each(|bit| {
                exchange(run, |rank| Some(rank ^ 1 << bit).filter(|&peer| peer < ranks))
            }),
            Self::Farm => farm(run),
            Self::Gossip => {
                let mut random = run.random.fork();
                exchange(run, |rank| [(); 6].map(|()| (rank + random.usize(1..ranks)) % ranks))
            }
            Self::Wavefront => wavefront(run),
            Self::Rowcol => {
                lines.iter().try_for_each(|line| run.collective(state::ALLREDUCE, line))
            }
            Self::Churn => split_grid(run, run.step % 2 == 1)?.into_iter().try_for_each(|line| {
                run.collective(state::ALLREDUCE, &line)?;
                run.free(line)
            }),
        }
    }
}

/// Each rank sends to its `peers`, with a tag for each, and then receives all in one wait.
fn exchange<P: IntoIterator<Item = usize>>(
    run: &mut Run<'_>,
    mut peers: impl FnMut(usize) -> P,
) -> Result<()> {
    for from in 0..run.logs.len() {
        peers(from).into_iter().zip(0..).try_for_each(|(to, tag)| run.send(from, to, tag))?;
    }
    (0..run.logs.len()).try_for_each(|rank| run.wait_all(rank))
}

/// The largest divisor of `count` that is at most its root of that degree.
fn side(count: usize, degree: u32) -> usize {
    let short = (1..=count).take_while(|length| length.pow(degree) <= count);
    short.filter(|&length| count.is_multiple_of(length)).last().unwrap_or(1)
}

/// The ranks of a periodic 3-D grid that differ from `rank` by one, in at most `axes` coordinates.
fn grid_neighbours(rank: usize, ranks: usize, axes: usize) -> impl Iterator<Item = usize> {
    let depth = side(ranks, 3);
    let height = side(ranks / depth, 2);
    let width = ranks / depth / height;
    // A move of 0, 1 or 2 goes back, stays or goes forward.
    let moves = (0..27).map(|code| [code % 3, code / 3 % 3, code / 9]);
    let is_near =
        move |by: &[usize; 3]| (1..=axes).contains(&by.iter().filter(|&&by| by != 1).count());
    moves.filter(is_near).map(move |[x, y, z]| {
        let along =
            |position: usize, by: usize, length: usize| (position + length + by - 1) % length;
        let plane = along(rank / width / height, z, depth);
        along(rank, x, width) + width * (along(rank / width, y, height) + height * plane)
    })
}

/// Makes a communicator for each row of a 2-D grid, or for each column.
fn split_grid(run: &mut Run<'_>, into_rows: bool) -> Result<Vec<Group>> {
    let (ranks, height) = (run.logs.len(), side(run.logs.len(), 2));
    let width = ranks / height;
    if into_rows {
        (0..height).map(|row| run.split(row * width..(row + 1) * width)).collect()
    } else {
        (0..width).map(|column| run.split((column..ranks).step_by(width))).collect()
    }
}

fn farm(run: &mut Run<'_>) -> Result<()> {
    for worker in 1..run.logs.len() {
        if run.step == 1 {
            run.send(0, worker, 0)?;
        }
        run.wait_all(worker)?;
        run.compute(worker)?;
        run.send(worker, 0, 1)?;
    }
    let mut results = std::mem::take(&mut run.inboxes[0]);
    results.sort_by(|a, b| a.arrival.total_cmp(&b.arrival));
    for result in results {
        run.receive(0, result)?;
        if run.step < run.workload.steps {
            run.send(0, result.from, 0)?;
        }
    }
    Ok(())
}

fn wavefront(run: &mut Run<'_>) -> Result<()> {
    let height = side(run.logs.len(), 2);
    let (width, corner) = (run.logs.len() / height, (run.step - 1) / 5);
    let rank = |x: usize, y: usize| {
        let column = if corner & 1 == 0 { x } else { width - 1 - x };
        column + width * if corner & 2 == 0 { y } else { height - 1 - y }
    };
    for (x, y) in (0..height).flat_map(|y| (0..width).map(move |x| (x, y))) {
        run.wait_all(rank(x, y))?;
        run.compute(rank(x, y))?;
        if x + 1 < width {
            run.send(rank(x, y), rank(x + 1, y), 0)?;
        }
        if y + 1 < height {
            run.send(rank(x, y), rank(x, y + 1), 1)?;
        }
    }
    Ok(())
}

fn backlog(run: &mut Run<'_>) -> Result<()> {
    (0..run.workload.steps as i32).try_for_each(|tag| run.send(0, 1, tag))?;
    let letters = std::mem::take(&mut run.inboxes[1]);
    let arrival = letters.iter().map(|letter| letter.arrival).fold(0.0, f64::max);
    letters.into_iter().rev().try_for_each(|mut letter| {
        letter.arrival = arrival;
        run.receive(1, letter)
    })
}
