use std::path::Path;

use trace_bench::{Clock, Faults, Log, Pattern, Workload, state};
use trace_format::{Event, Half, Result, Trace};

use crate::context::{Context, Stage};
use crate::rank_index::RankIndex;
use crate::replay::{Instance, Inventory, Message, Observer, Series, Trust, replay, sweep};

/// A rank, and the bits of a time on it.
type Point = (RankIndex, u64);

/// The ends of every message, and the entries and exits of every collective call.
#[derive(Default)]
struct Pairs {
    found: Vec<(Vec<Point>, Trust)>,
    /// The halves that it was asked for, less those that it has heard of again.
    in_flight: i64,
}

impl Observer<'_> for Pairs {
    type End = Point;
    type Point = Point;
    const TELLS_SENDER: bool = true;

    fn follows(&self, _: &Series) -> bool {
        true
    }

    fn event(&mut self, _: RankIndex, _: &Event<'_>) {}

    fn end(&mut self, rank: RankIndex, event: &Event<'_>, _: &Half) -> Point {
        self.in_flight += 1;
        self.point(rank, event)
    }

    fn point(&mut self, rank: RankIndex, event: &Event<'_>) -> Point {
        (rank, event.time.sort_key())
    }

    fn message(&mut self, message: Message<Point>) {
        self.in_flight -= 1;
        self.found.push((vec![message.send, message.receive], message.trust));
    }

    fn delivered(&mut self, _: Message<Point>) {
        self.in_flight -= 1;
    }

    fn unmatched(&mut self, _: Point) {
        self.in_flight -= 1;
    }

    fn collective(&mut self, instance: &Instance<Point>) {
        let points = instance.members.iter().flat_map(|it| [Some(it.entry), it.exit]);
        let mut points: Vec<_> = points.flatten().collect();
        points.sort_unstable();
        self.found.push((points, instance.trust));
    }
}

/// Checks that a sweep gives the pairs of a replay. Returns the inventory, and the most halves that
/// were in flight after any round.
fn compare(folder: &Path) -> Result<(Inventory, i64)> {
    let (trace, context) = (Trace::open([folder])?, Context::default());
    let inventory = Inventory::take(&trace, &context).unwrap();
    let task = context.task(Stage::CheckingClocks, 1).unwrap();
    let (mut replayed, mut in_flight) = (Pairs::default(), Vec::new());
    replay((&trace, &inventory), &mut replayed, &task).unwrap();
    let count = |groups: &mut [Pairs]| {
        in_flight.push(groups.iter().map(|group| group.in_flight).sum());
        Ok(())
    };
    let groups =
        sweep((&trace, &inventory), &context, &task, |_| Pairs::default(), (count, || Ok(())));
    let mut swept: Vec<_> = groups.unwrap().0.into_iter().flat_map(|it| it.found).collect();
    swept.sort_unstable();
    replayed.found.sort_unstable();
    assert!(swept == replayed.found, "{}", folder.display());
    assert_eq!(in_flight.last(), Some(&0));
    Ok((inventory, in_flight.into_iter().fold(0, i64::max)))
}

#[test]
fn workloads_give_the_pairs_of_a_replay_and_leave_nothing_to_count() -> Result<()> {
    use Pattern::{Alltoall, Backlog, Churn, Farm, Gossip, Pipeline};
    for pattern in [Pipeline, Backlog, Alltoall, Farm, Gossip, Churn] {
        let folder = tempfile::tempdir()?;
        Workload::new(pattern, 9, 100).write(folder.path())?;
        let (inventory, _) = compare(folder.path())?;
        assert!(inventory.uneven_series.is_empty() && inventory.short_channels.is_empty());
    }
    Ok(())
}

#[test]
fn real_runs_and_a_lost_send_give_the_pairs_of_a_replay() -> Result<()> {
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/mpe").read_dir()? {
        let folder = entry?.path();
        if folder.is_dir() {
            compare(&folder)?;
        }
    }
    let folder = tempfile::tempdir()?;
    let faults = Faults { loses_send: true, ..Faults::default() };
    Workload { faults, ..Workload::new(Pattern::Halo, 5, 60) }.write(folder.path())?;
    assert_eq!(compare(folder.path())?.0.short_channels.len(), 1);
    Ok(())
}

/// The receiver logs as much as the sender before its first receive, and never joins its barriers.
#[test]
fn a_rank_waits_for_a_late_partner_and_gives_up_on_an_absent_one() -> Result<()> {
    const MESSAGES: u32 = 100_000;
    let folder = tempfile::tempdir()?;
    let [mut sender, mut receiver] =
        [0, 1].map(|rank| Log::create(folder.path(), rank, 2, Clock::default()).unwrap());
    for _ in 0..MESSAGES {
        sender.send(1, 0)?;
        sender.enter(state::BARRIER)?;
        sender.leave(state::BARRIER)?;
        (0..3).try_for_each(|_| receiver.enter(state::COMPUTE).map(drop))?;
    }
    (0..MESSAGES).try_for_each(|_| receiver.receive(0, 0, 0.0).map(drop))?;
    sender.finish().and(receiver.finish())?;
    let (inventory, in_flight) = compare(folder.path())?;
    assert!(in_flight < i64::from(MESSAGES) / 2, "{in_flight}");
    let counts: Vec<_> = inventory.uneven_series.values().map(|it| &it.members[..]).collect();
    assert_eq!(counts, [[(RankIndex::new(0), u64::from(MESSAGES))]]);
    Ok(())
}
