use std::path::Path;

use trace_bench::{Clock, Log, Pattern, Workload, state};
use trace_format::{Event, Half, Result, Trace};

use crate::context::{Context, Stage};
use crate::rank_index::RankIndex;
use crate::replay::{Instance, Inventory, Message, Observer, Series, replay};

/// A rank, and the bits of a time on it.
type Point = (RankIndex, u64);

/// The ends of every message, and the entries and exits of every collective call.
#[derive(Default)]
struct Pairs(Vec<Vec<Point>>);

impl Observer<'_> for Pairs {
    type End = Point;
    type Point = Point;

    fn follows(&self, series: &Series) -> bool {
        series.orders_ranks()
    }

    fn event(&mut self, _: RankIndex, _: &Event<'_>) {}

    fn end(&mut self, rank: RankIndex, event: &Event<'_>, _: &Half) -> Point {
        self.point(rank, event)
    }

    fn point(&mut self, rank: RankIndex, event: &Event<'_>) -> Point {
        (rank, event.time.sort_key())
    }

    fn message(&mut self, message: Message<Point>) {
        self.0.push(vec![message.send, message.receive]);
    }

    fn collective(&mut self, instance: &Instance<Point>) {
        let mut points: Vec<_> = instance.entries().chain(instance.exits()).collect();
        points.sort_unstable();
        self.0.push(points);
    }
}

/// The number of segments, which must give the same pairs as the whole trace.
fn count_segments(folder: &Path) -> Result<usize> {
    let (trace, context) = (Trace::open([folder])?, Context::default());
    let (inventory, segments, _) = Inventory::take(&trace, &context, |_| ());
    let task = context.task(Stage::CheckingClocks, 1).unwrap();
    let (mut whole, mut in_segments) = (Pairs::default(), Pairs::default());
    replay(&trace, &inventory, None, &mut whole, &task).unwrap();
    for (segment, _) in segments.each() {
        replay(&trace, &inventory, Some(segment), &mut in_segments, &task).unwrap();
    }
    whole.0.sort_unstable();
    in_segments.0.sort_unstable();
    assert!(whole.0 == in_segments.0, "{}", folder.display());
    Ok(segments.each().len())
}

/// The segments of two ranks that meet in eight barriers, and also do this before and after each.
fn segments_around_barriers(
    before: impl Fn(&mut Log, usize) -> Result<f64>,
    after: impl Fn(&mut Log, usize) -> Result<f64>,
) -> Result<usize> {
    let folder = tempfile::tempdir()?;
    for rank in 0..2 {
        let mut log = Log::create(folder.path(), rank as u32, 2, Clock::default())?;
        for _ in 0..8 {
            before(&mut log, rank)?;
            log.enter(state::BARRIER)?;
            log.leave(state::BARRIER)?;
            after(&mut log, rank)?;
        }
        log.finish()?;
    }
    count_segments(folder.path())
}

#[test]
fn workloads_are_cut_at_their_collective_calls() -> Result<()> {
    use Pattern::{Backlog, Barriers, Halo, Pipeline};
    for (pattern, segments) in [(Halo, 4), (Pipeline, 4), (Barriers, 4), (Backlog, 1)] {
        let folder = tempfile::tempdir()?;
        Workload::new(pattern, 5, 400).write(folder.path())?;
        assert_eq!(count_segments(folder.path())?, segments, "{pattern:?}");
    }
    Ok(())
}

#[test]
fn real_runs_give_the_same_pairs_in_segments() -> Result<()> {
    let mut cut = 0;
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/mpe").read_dir()? {
        let folder = entry?.path();
        cut += usize::from(folder.is_dir() && count_segments(&folder)? > 1);
    }
    assert!(cut > 0);
    Ok(())
}

#[test]
fn no_segment_ends_while_a_message_or_a_call_is_under_way() -> Result<()> {
    let send = |log: &mut Log, rank: usize| log.send(1 - rank, 0);
    let receive = |log: &mut Log, rank: usize| log.receive(1 - rank, 0, 0.0);
    let exchange = |log: &mut Log, rank| send(log, rank).and_then(|_| receive(log, rank));
    assert_eq!(segments_around_barriers(exchange, exchange)?, 4);
    assert_eq!(segments_around_barriers(send, receive)?, 1);

    let start = |log: &mut Log, _| log.enter(state::START);
    assert_eq!(segments_around_barriers(start, |log, _| log.leave(state::START))?, 1);

    // One rank logs a reduction before each barrier, and the other after it. Only one of the three
    // candidates falls where both have made both calls.
    let reduce_on = |only| {
        move |log: &mut Log, rank| match rank == only {
            true => log.enter(state::ALLREDUCE).and_then(|_| log.leave(state::ALLREDUCE)),
            false => Ok(0.0),
        }
    };
    assert_eq!(segments_around_barriers(reduce_on(0), reduce_on(1))?, 2);
    Ok(())
}
