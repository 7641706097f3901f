//! Clock repair on the clocks of real clusters: shared by hosts, slewed, coarse, and with faulty logs.
//!
//! With `--nocapture` these print the figures that `docs/reference/clocks.md` gives.

use std::ops::Range;
use std::path::Path;

use tempfile::TempDir;
use trace_bench::{Faults, Hosts, Pattern, Skew, Workload};
use trace_convert::Run;
use trace_convert::clock::Summary;
use trace_format::{Direction, Time, Trace, log};

/// The mean latency of the generated messages between hosts.
const LATENCY: f64 = 5e-6;

/// A generated run after repair.
struct Outcome {
    /// For each rank and event, its recorded, repaired and true time.
    times: Vec<Vec<[f64; 3]>>,
    summary: Summary,
    warnings: Vec<String>,
}

impl Outcome {
    fn of(workload: Workload) -> Self {
        let folder = TempDir::new().unwrap();
        let [run, truth] = ["run", "truth"].map(|name| folder.path().join(name));
        workload.write(&run).unwrap();
        workload.truth().write(&truth).unwrap();
        Self::compare(&run, &truth)
    }

    fn compare(run: &Path, truth: &Path) -> Self {
        let (run, truth) = (Run::open([run]).unwrap(), Trace::open([truth]).unwrap());
        let mut repaired = vec![Vec::new(); truth.ranks().len()];
        let whole = run.whole();
        let keep = |event: &trace_format::Event<'_>| {
            repaired[event.place.rank as usize].push(event.time);
            Ok(())
        };
        whole.events(keep).unwrap();
        let of_rank = |(rank, repaired): (u32, Vec<Time>)| {
            assert_eq!(repaired.len() as u64, truth.ranks()[rank as usize].event_count());
            let events = run.trace().rank_events(rank).zip(repaired).zip(truth.rank_events(rank));
            events.map(|((a, b), c)| [a.time, b, c.time].map(Time::seconds)).collect()
        };
        Self {
            times: (0..).zip(repaired).map(of_rank).collect(),
            summary: run.clock_summary().unwrap(),
            warnings: whole.warnings().iter().map(|warning| warning.code().to_owned()).collect(),
        }
    }

    /// What `measure` gives for every event and its rank, from least to most.
    fn sorted(&self, measure: impl Fn(usize, [f64; 3]) -> f64) -> Vec<f64> {
        let ranks = self.times.iter().enumerate();
        let events = ranks.flat_map(|(rank, times)| times.iter().map(move |&times| (rank, times)));
        let mut values: Vec<_> = events.map(|(rank, times)| measure(rank, times)).collect();
        values.sort_unstable_by(f64::total_cmp);
        values
    }

    fn errors(&self) -> Vec<f64> {
        self.sorted(|_, [_, repaired, truth]| (repaired - truth).abs())
    }

    /// By how much each event's error exceeds its rank's uncertainty.
    fn excesses(&self) -> Vec<f64> {
        let uncertainty = |rank: usize| self.summary.ranks[rank].uncertainty_s.unwrap_or(f64::MAX);
        self.sorted(|rank, [_, repaired, truth]| (repaired - truth).abs() - uncertainty(rank))
    }

    fn moved(&self) -> usize {
        self.times.iter().flatten().filter(|[recorded, repaired, _]| recorded != repaired).count()
    }

    fn largest_uncertainty(&self) -> f64 {
        self.summary.ranks.iter().map(|rank| rank.uncertainty_s.unwrap()).fold(0.0, f64::max)
    }
}

/// The seeds to try: those in `CLOCK_SEEDS`, such as `0..500`, or else the `usual` ones.
fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("CLOCK_SEEDS") else { return usual };
    let (start, end) = text.split_once("..").expect("CLOCK_SEEDS is a range");
    start.parse().unwrap()..end.parse().unwrap()
}

/// Checks the 99th percentile of the errors and the worst, in microseconds.
fn assert_accurate(name: &str, workload: Workload, limits: [f64; 2]) {
    let (mut most, mut uncertainty) = ([0.0; 2], 0.0);
    for seed in seeds(1..2) {
        let outcome = Outcome::of(Workload { seed, ..workload });
        let errors = outcome.errors();
        let found = [errors[errors.len() * 99 / 100], errors[errors.len() - 1]].map(|it| it * 1e6);
        assert!(found[0] < limits[0] && found[1] < limits[1], "{name}, seed {seed}: {found:?}");
        assert!(outcome.excesses().last().unwrap() <= &0.0, "{name}, seed {seed}");
        assert!(outcome.warnings.is_empty(), "{name}, seed {seed}: {:?}", outcome.warnings);
        most = [found[0].max(most[0]), found[1].max(most[1])];
        uncertainty = outcome.largest_uncertainty().max(uncertainty);
    }
    println!("{name}: errors {most:.1?} µs, uncertainty {:.0} µs", uncertainty * 1e6);
}

fn slewed(pattern: Pattern, ranks: u32, of_a_host: u32, steps: u32, work: f64) -> Workload {
    let hosts = Some(Hosts { slew: 20e-6, ..Hosts::of(of_a_host) });
    Workload { hosts, work, ..Workload::new(pattern, ranks, steps) }
}

#[test]
fn slewing_alone() {
    let workload = Workload { skew: Skew::default(), ..slewed(Pattern::Halo6, 8, 4, 100, 1.0) };
    assert_accurate("slewing alone", workload, [15.0, 50.0]);
}

#[test]
fn slewing_on_four_hosts() {
    assert_accurate("four hosts", slewed(Pattern::Halo6, 64, 16, 100, 1.0), [15.0, 50.0]);
}

#[test]
fn slewing_with_only_collective_calls() {
    assert_accurate("only calls", slewed(Pattern::Rowcol, 16, 4, 5000, 0.02), [15.0, 50.0]);
}

#[test]
fn slewing_on_sixteen_hosts_with_few_messages() {
    assert_accurate("butterfly", slewed(Pattern::Butterfly, 16, 1, 100, 1.0), [20.0, 100.0]);
}

#[test]
fn a_host_whose_clock_is_set_keeps_one_clock() {
    for seconds in [-0.5, 0.5] {
        let skew = Skew { jump: Some((1, 0.1, seconds)), ..Skew::USUAL };
        let hosts = Some(Hosts::of(4));
        let outcome =
            Outcome::of(Workload { skew, hosts, ..Workload::new(Pattern::Halo, 12, 100) });
        let ranks = &outcome.summary.ranks;
        assert!(ranks[4..8].iter().all(|rank| rank.offset_s == ranks[4].offset_s), "{ranks:?}");
        assert!(outcome.errors().last().unwrap() < &LATENCY && outcome.warnings == ["clock_jumps"]);
    }
}

/// Each clock has too many links for the fit to take them all. A rank that is never the last to
/// send is bounded only by how early it comes, and is placed by what it waited for.
#[test]
fn an_all_to_all_is_fitted_to_some_of_its_messages() {
    assert_accurate("all-to-all", Workload::new(Pattern::Alltoall, 48, 10), [10.0, 15.0]);
}

/// The fit takes only some of these calls, and misses others by a little.
#[test]
fn straight_clocks_stay_straight_among_many_collective_calls() {
    let hosts = Some(Hosts::of(16));
    let outcome = Outcome::of(Workload { hosts, ..Workload::new(Pattern::Rowcol, 1024, 50) });
    assert!(!outcome.summary.description.contains("changing"), "{}", outcome.summary.description);
    assert!(outcome.errors().last().unwrap() < &(2.0 * LATENCY));
}

#[test]
fn coarse_ticks() {
    let workload = Workload {
        hosts: Some(Hosts { tick: 10e-6, ..Hosts::of(4) }),
        skew: Skew { offset: 100e-6, drift: 10e-6, ..Skew::default() },
        ..Workload::new(Pattern::Halo, 16, 500)
    };
    assert_accurate("ticks", workload, [20.0, 40.0]);
}

#[test]
fn only_a_glitched_receive_moves() {
    for (seed, of_a_host) in seeds(1..3).flat_map(|seed| [(seed, 8), (seed, 1)]) {
        let outcome = Outcome::of(Workload {
            hosts: Some(Hosts::of(of_a_host)),
            skew: Skew::default(),
            faults: Faults { glitch: Some(1e-6), ..Faults::default() },
            seed,
            ..Workload::new(Pattern::Halo, 8, 100)
        });
        let Summary { backward_before, backward_after, largest_move_s, .. } = outcome.summary;
        assert_eq!((outcome.moved(), backward_before, backward_after), (1, 1, 0), "seed {seed}");
        assert!((largest_move_s - 1e-6).abs() < 1e-9 && outcome.warnings.is_empty());
    }
}

#[test]
fn slewed_hosts_in_a_slow_all_to_all_follow_what_they_waited_for() {
    for seed in [20104, 21106] {
        assert!(Outcome::of(Workload::mixture(seed)).errors().iter().rev().nth(1) < Some(&20e-6));
    }
}

/// A wavefront, a pipeline with a barrier, and an all-to-all, whose receives share their calls.
#[test]
fn a_lost_send_and_a_lost_receive_are_no_jumps() {
    for seed in [20162, 20607, 30315] {
        let outcome = Outcome::of(Workload::mixture(seed));
        assert!(outcome.errors().last().unwrap() < &20e-6, "seed {seed}");
        assert!(!outcome.warnings.contains(&"clock_jumps".to_owned()), "seed {seed}");
    }
}

#[test]
fn a_lost_send_and_a_lost_receive_bend_no_clock() {
    let cases = [(Pattern::Halo, 1), (Pattern::Halo, 4), (Pattern::Pipeline, 4)];
    for (seed, (pattern, of_a_host)) in seeds(1..2).flat_map(|seed| cases.map(|case| (seed, case)))
    {
        let workload = Workload {
            hosts: Some(Hosts::of(of_a_host)),
            faults: Faults { loses_send: true, loses_receive: true, glitch: None },
            seed,
            ..Workload::new(pattern, 4, 200)
        };
        let [right, wrong] =
            [Skew::default(), Skew::USUAL].map(|skew| Outcome::of(Workload { skew, ..workload }));
        assert_eq!(right.moved(), 0, "{workload:?}");
        assert!(wrong.errors().last().unwrap() < &LATENCY, "{workload:?}");
        assert!(
            [right, wrong].iter().all(|it| it
                .warnings
                .iter()
                .any(|code| code == "untold_receives")
                && it.summary.backward_after == 0)
        );
    }
}

#[test]
fn an_empty_collective_call_is_no_jump() {
    let run = Run::open([crate::common::fixture("clocks/empty-collective.clog2.zst")]).unwrap();
    let summary = run.clock_summary().unwrap();
    assert_eq!((summary.repaired, summary.dropped_collectives), (false, 1));
}

#[test]
fn the_ranks_of_a_host_move_together() {
    let outcome = Outcome::of(slewed(Pattern::Gossip, 12, 4, 100, 0.02));
    let offsets: Vec<_> = outcome.summary.ranks.iter().map(|rank| rank.offset_s).collect();
    assert_eq!(offsets.chunk_by(|a, b| a == b).map(<[_]>::len).collect::<Vec<_>>(), [4, 4, 4]);
    assert!(outcome.summary.ranks[..4].iter().all(|rank| rank.uncertainty_s == Some(0.0)));
}

#[test]
fn mixtures_get_no_worse_and_stay_within_their_uncertainty() {
    let mut faults = Vec::new();
    for seed in seeds(0..12) {
        let workload = Workload::mixture(seed);
        let outcome = Outcome::of(workload);
        let glitches = usize::from(workload.faults.glitch.is_some());
        let worst = |values: Vec<f64>| values[values.len() - 1 - glitches];
        let recorded = worst(outcome.sorted(|_, [recorded, _, truth]| (recorded - truth).abs()));
        let (error, excess) = (worst(outcome.errors()), worst(outcome.excesses()));
        if error > recorded + LATENCY || excess > 1e-9 {
            faults.push(format!("seed {seed}: {error} s for {recorded} s, {excess} s too many"));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

/// Writes four ranks on two hosts, whose logs name their clocks and have the same host name. They
/// exchange pings at the start and at the end, and nothing else.
fn write_with_pings(folder: &Path, offset: f64, drift: f64, latency: f64) {
    let run = log::Run::start(4);
    std::fs::create_dir(folder).unwrap();
    for rank in 0..4 {
        let host = rank / 2;
        let mut options = log::Options::new();
        options.simulated().host("node").clock_id(u64::from(host));
        let log = options.create(folder.join(format!("rank{rank}.clog2")), run, rank).unwrap();
        let at = |time: f64| {
            log.at(Time::from_seconds(time + f64::from(host) * (offset + drift * time)))
        };
        let ping_pong = |start: f64| match rank {
            0 => {
                at(start).ping(Direction::Send, 2);
                at(start + 2.0 * latency).ping(Direction::Receive, 2);
            }
            2 => {
                at(start + latency).ping(Direction::Receive, 0);
                at(start + latency).ping(Direction::Send, 0);
            }
            _ => {}
        };
        log.set_time(Time::from_seconds(1.0 + f64::from(host) * (offset + drift)));
        ping_pong(1.0);
        ping_pong(11.0);
        log.set_time(Time::from_seconds(11.1 + f64::from(host) * (offset + drift * 11.1)));
        log.finish().unwrap();
    }
}

#[test]
fn pings_put_a_host_in_the_middle_of_their_bounds() {
    for latency in [2e-6, 10e-3] {
        let folder = TempDir::new().unwrap();
        let [run, truth] = ["run", "truth"].map(|name| folder.path().join(name));
        write_with_pings(&run, 0.3, 30e-6, latency);
        write_with_pings(&truth, 0.0, 0.0, latency);
        let outcome = Outcome::compare(&run, &truth);
        let ranks = &outcome.summary.ranks;
        let [_, repaired, truth] = *outcome.times[2].last().unwrap();
        assert!(
            (ranks[2].drift_ppm - 30.0).abs() < 0.1 && (repaired - truth).abs() < 1e-6,
            "{ranks:?}"
        );
        assert_eq!((ranks[1].uncertainty_s, ranks[3].offset_s), (Some(0.0), ranks[2].offset_s));
        assert!(outcome.largest_uncertainty() < 1.1 * latency + 13e-6, "{ranks:?}");
        assert_eq!(outcome.summary.backward_before, 0);
    }
}
