//! What clock repair promises, on real files, on misleading evidence and on random programs.

use crate::common::{Sandbox, fixture};
use fastrand::Rng;
use serde_json::Value;
use trace_bench::{Clock, Log, Skew, state};
use trace_format::clog2::{Body, Collective};
use trace_format::timeline::Item;
use trace_format::{Result, Trace};

/// A program that is written out rank by rank into the folder `run`.
struct Run {
    logs: Vec<Log>,
    sandbox: Sandbox,
}

impl Run {
    fn new(ranks: u32, skew: Skew, seed: u64) -> Self {
        Self::with_clocks(&(0..ranks).map(|rank| skew.clock(rank, seed)).collect::<Vec<_>>())
    }

    fn with_clocks(clocks: &[Clock]) -> Self {
        let sandbox = Sandbox::new();
        std::fs::create_dir(sandbox.path("run")).unwrap();
        let create = |(rank, &clock)| {
            Log::create(&sandbox.path("run"), rank, clocks.len() as u32, clock).unwrap()
        };
        Self { logs: (0..).zip(clocks).map(create).collect(), sandbox }
    }

    fn message(&mut self, from: usize, to: usize, tag: i32) -> Result<f64> {
        let sent = self.logs[from].send(to, tag)?;
        self.logs[to].receive(from, tag, sent + 2e-6)
    }

    fn ping_pong(&mut self) -> Result<f64> {
        self.message(0, 1, 0).and_then(|_| self.message(1, 0, 0))
    }

    fn collective(&mut self, call: i32) -> Result<()> {
        let last = self
            .logs
            .iter_mut()
            .try_fold(0.0, |last, log| log.enter(call).map(|entry| entry.max(last)))?;
        self.logs.iter_mut().try_for_each(|log| {
            log.now = last + 2e-6;
            log.leave(call).map(drop)
        })
    }

    fn finish(self) -> Result<Sandbox> {
        self.logs.into_iter().try_for_each(Log::finish)?;
        Ok(self.sandbox)
    }
}

/// Checks the guarantees, and returns what `info` says and whether the repair changed anything.
#[track_caller]
fn repair(sandbox: &Sandbox, input: impl AsRef<std::ffi::OsStr>) -> (Value, bool) {
    sandbox.ok("merge -o once.clog2", &[&input]);
    sandbox.ok("merge --clock recorded -o recorded.clog2", &[&input]);
    sandbox.ok("merge -o twice.clog2", &["once.clog2"]);
    assert!(
        sandbox.read("once.clog2") == sandbox.read("twice.clog2"),
        "a second repair changed something"
    );

    let info = sandbox.json("info", &[&input]);
    let trace = Trace::open([sandbox.path("once.clog2")]).unwrap();
    let backward = trace
        .timeline()
        .filter(|item| matches!(item, Ok(Item::Message(message)) if message.is_backward()));
    assert_eq!(info["clock"]["backward_after"], backward.count());
    assert!(
        trace
            .ranks()
            .iter()
            .all(|rank| trace.rank_events(rank.number()).map(|event| event.time).is_sorted())
    );
    (info, sandbox.read("once.clog2") != sandbox.read("recorded.clog2"))
}

fn warns_of(info: &Value, words: &str) -> bool {
    info["warnings"]
        .as_array()
        .unwrap()
        .iter()
        .any(|warning| warning.as_str().unwrap().contains(words))
}

fn offset(info: &Value, rank: usize) -> f64 {
    info["clock"]["ranks"][rank]["offset_s"].as_f64().unwrap()
}

#[test]
fn skewed_fixtures_lose_their_backward_messages() {
    for (case, backward) in [
        ("skew", 790),
        ("crash", 363),
        ("resync", 3),
        ("resync/mpe.clog2", 3),
        ("skew/mpe.clog2", 790),
    ] {
        let (info, changed) = repair(&Sandbox::new(), fixture(&format!("mpe/{case}")));
        assert_eq!(
            (&info["clock"]["backward_before"], &info["clock"]["backward_after"]),
            (&backward.into(), &0.into()),
            "{case}"
        );
        assert_eq!((changed, &info["clock"]["dropped_collectives"]), (true, &0.into()), "{case}");
    }
}

#[test]
fn sound_fixtures_keep_their_bits() {
    for case in ["stencil", "comms", "user", "undescribed", "threads", "io"] {
        let (info, changed) = repair(&Sandbox::new(), fixture(&format!("mpe/{case}")));
        assert!(!changed && !warns_of(&info, "clock"), "{case}: {info}");
    }
}

#[test]
fn a_rank_without_evidence_is_left_alone_and_unbounded() -> Result<()> {
    let mut run = Run::new(3, Skew::USUAL, 1);
    for _ in 0..20 {
        run.logs[0].now += 1e-3;
        run.ping_pong()?;
    }
    let (info, changed) = repair(&run.finish()?, "run");
    assert!(changed && info["clock"]["ranks"][1]["uncertainty_s"].as_f64().unwrap() < 5e-6);
    assert_eq!(
        (offset(&info, 2), &info["clock"]["ranks"][2]["uncertainty_s"]),
        (0.0, &Value::Null)
    );
    Ok(())
}

#[test]
fn a_clock_bounded_from_one_side_moves_no_further_than_it_must() -> Result<()> {
    let mut late = Clock::default();
    late.offset = -3.0;
    let mut run = Run::with_clocks(&[Clock::default(), late, Clock::default()]);
    for _ in 0..20 {
        run.logs[0].now += 1e-3;
        run.logs[2].now += 0.1;
        run.message(0, 1, 0)?;
        run.message(0, 2, 0)?;
    }
    let (info, _) = repair(&run.finish()?, "run");
    assert!((offset(&info, 1) + 3.0).abs() < 50e-6 && offset(&info, 2).abs() < 1e-6, "{info}");
    assert_eq!(info["clock"]["ranks"][1]["uncertainty_s"], Value::Null);
    Ok(())
}

#[test]
fn a_persistent_send_counts_from_its_start() -> Result<()> {
    let mut run = Run::new(2, Skew::default(), 1);
    for _ in 0..10 {
        run.ping_pong()?;
        let started = run.logs[0].enter(state::START)?;
        run.logs[0].now += 1e-3;
        run.logs[0].send(1, 5)?;
        run.logs[0].leave(state::START)?;
        run.logs[1].receive(0, 5, started + 2e-6)?;
    }
    let (info, changed) = repair(&run.finish()?, "run");
    assert!(!changed && info["clock"]["backward_before"] == 0);
    Ok(())
}

/// Ranks in step, with one thing in each step that misleads.
fn misleading(skew: Skew, step: impl Fn(&mut Run, u32) -> Result<()>) -> Result<(Value, bool)> {
    let mut run = Run::new(2, skew, 1);
    for number in 0..30 {
        run.ping_pong()?;
        step(&mut run, number)?;
        run.logs.iter_mut().for_each(|log| log.now += 1e-3);
    }
    let (info, changed) = repair(&run.finish()?, "run");
    assert!((offset(&info, 1) - skew.clock(1, 1).offset).abs() < 2e-6, "{info}");
    Ok((info, changed))
}

/// Misleading evidence must neither change right clocks nor spoil the repair of wrong ones.
fn assert_harmless(warning: &str, step: impl Fn(&mut Run, u32) -> Result<()>) -> Result<()> {
    for (skew, should_change) in [(Skew::default(), false), (Skew::USUAL, true)] {
        let (info, changed) = misleading(skew, &step)?;
        assert!(changed == should_change && warns_of(&info, warning), "{info}");
    }
    Ok(())
}

#[test]
fn a_send_that_was_not_logged_bends_no_clock() -> Result<()> {
    assert_harmless("that MPE does not log", |run, step| match step {
        3 => {
            let sent = run.logs[0].enter(state::IBSEND)?;
            run.logs[0].leave(state::IBSEND)?;
            run.logs[1].receive(0, 7, sent + 2e-6).map(drop)
        }
        _ => run.message(0, 1, 7).map(drop),
    })
}

#[test]
fn empty_collectives_are_dropped() -> Result<()> {
    assert_harmless("collective calls that contradict", |run, step| {
        if step % 10 != 4 {
            return run.collective(state::ALLREDUCE);
        }
        run.logs[1].now += 300e-6;
        run.logs.iter_mut().try_for_each(|log| {
            log.enter(state::ALLREDUCE).and_then(|_| log.leave(state::ALLREDUCE)).map(drop)
        })
    })
}

#[test]
fn barriers_that_one_rank_did_not_log_are_dropped() -> Result<()> {
    assert_harmless("collective calls that contradict", |run, step| match step {
        5 => run.logs[0]
            .enter(state::BARRIER)
            .and_then(|_| run.logs[0].leave(state::BARRIER))
            .map(drop),
        _ => run.collective(state::BARRIER),
    })
}

#[test]
fn receives_that_are_stamped_on_entry_are_no_evidence() -> Result<()> {
    let mut run = Run::new(2, Skew::default(), 1);
    for _ in 0..20 {
        run.logs[0].enter(state::RECV)?;
        run.logs[0].receive(1, 0, 0.0)?;
        run.logs[1].now += 1e-3;
        run.logs[0].now = run.logs[1].send(0, 0)? + 2e-6;
        run.logs[0].leave(state::RECV)?;
    }
    let info = run.finish()?.json("info", &["run"]);
    assert!(
        info["clock"]["repaired"] == false && warns_of(&info, "say nothing of the clocks: 20"),
        "{info}"
    );
    Ok(())
}

#[test]
fn ranks_of_one_clock_are_not_moved_to_make_a_pair_fit() -> Result<()> {
    let mut run = Run::with_clocks(&[Clock::default().on_host(0); 2]);
    for _ in 0..50 {
        run.ping_pong()?;
    }
    // A receive whose send is not logged, and much later a send that is never received.
    run.logs[1].receive(0, 9, 0.0)?;
    run.logs[0].now += 30e-3;
    run.logs[0].send(1, 9)?;
    let (info, changed) = repair(&run.finish()?, "run");
    assert!(!changed && warns_of(&info, "probably mispaired: 1"), "{info}");
    Ok(())
}

#[test]
fn broadcasts_and_reductions_with_roots_are_evidence() -> Result<()> {
    let mut run = Run::new(2, Skew::USUAL, 1);
    for (call, first) in [(state::BCAST, 0), (state::REDUCE, 1)].repeat(20) {
        let mut data_left = run.logs[0].now.max(run.logs[1].now) + 1e-3;
        run.logs[first].now = data_left;
        for log in [first, 1 - first] {
            let log = &mut run.logs[log];
            log.enter(call)?;
            log.record(Body::Collective(Collective { event: 2 * call, root: 0, bytes: 8 }))?;
            log.now = log.now.max(data_left);
            log.leave(call)?;
            data_left += 2e-6;
        }
    }
    let (info, _) = repair(&run.finish()?, "run");
    assert!((offset(&info, 1) - Skew::USUAL.clock(1, 1).offset).abs() < 2e-6, "{info}");
    Ok(())
}

#[test]
fn a_pause_of_loosely_tied_groups_is_no_jump() -> Result<()> {
    for seed in 0..8 {
        let mut run = Run::new(4, Skew { wander: 40e-6, ..Skew::USUAL }, seed);
        for step in 0..200 {
            for (one, other) in [(0, 1), (2, 3)] {
                run.message(one, other, 0)?;
                run.message(other, one, 0)?;
            }
            // All that ties the pairs together is a message that is received 10 ms late.
            let sent = run.logs[1].send(2, 1)?;
            let pause = if step == 100 { 6.0 } else { 0.0 };
            run.logs.iter_mut().for_each(|log| log.now += 10e-3 + pause);
            run.logs[2].receive(1, 1, sent)?;
        }
        let (info, _) = repair(&run.finish()?, "run");
        assert!(!warns_of(&info, "jumps of a clock"), "seed {seed}: {info}");
    }
    Ok(())
}

#[test]
fn a_lost_block_is_no_jump() {
    let sandbox = Sandbox::new();
    let mut bytes = std::fs::read(fixture("mpe/threads/mpe.clog2")).unwrap();
    [5120..6144, 6496..7168].into_iter().for_each(|lost| bytes[lost].fill(0));
    std::fs::write(sandbox.path("lost.clog2"), bytes).unwrap();
    let info = sandbox.json("info", &["lost.clog2"]);
    assert!(info["clock"]["repaired"] == false && warns_of(&info, "behind lost halves"), "{info}");
}

#[test]
fn a_lost_block_in_a_crashed_run_bends_no_clock() {
    let sandbox = Sandbox::new();
    let ranks = crate::common::mpe_ranks("crash");
    let duration = |inputs: &[_]| sandbox.json("info", inputs)["duration_s"].as_f64().unwrap();
    let expected = duration(&ranks);
    for (rank, block) in [(0, 8), (0, 18), (1, 24), (1, 40), (3, 30)] {
        let (mut inputs, mut bytes) = (ranks.clone(), std::fs::read(&ranks[rank]).unwrap());
        bytes[1024 * block..][..1024].fill(0xff);
        inputs[rank] = sandbox.path("holed.clog2");
        std::fs::write(&inputs[rank], bytes).unwrap();
        let found = duration(&inputs);
        assert!((found - expected).abs() < 30e-6, "rank {rank}, block {block}: {found} s");
    }
}

#[test]
fn a_lost_page_of_a_merged_file_does_not_stop_the_repair() {
    let sandbox = Sandbox::new();
    for (name, page) in [("mpe.clog2", 6), ("mpe.clog2", 30), ("mpe.slog2", 3)] {
        let mut bytes = std::fs::read(fixture("mpe/skew").join(name)).unwrap();
        bytes[4096 * page..][..4096].fill(0);
        std::fs::write(sandbox.path(name), bytes).unwrap();
        let info = sandbox.json("info", &[name]);
        assert!((offset(&info, 1) - 0.25).abs() < 1e-3, "{name}, page {page}: {info}");
    }
}

#[test]
fn the_barriers_before_a_lost_block_still_set_the_clocks() -> Result<()> {
    let mut run = Run::new(3, Skew::USUAL, 1);
    for _ in 0..4000 {
        run.logs[0].now += 1e-3;
        run.collective(state::BARRIER)?;
    }
    let sandbox = run.finish()?;
    let expected = offset(&sandbox.json("info", &["run"]), 1);
    let mut bytes = sandbox.read("run/rank1.clog2");
    bytes[150_000..][..512].fill(0xff);
    std::fs::write(sandbox.path("run/rank1.clog2"), bytes)?;
    let found = offset(&sandbox.json("info", &["run"]), 1);
    assert!(expected.abs() > 1e-3 && (found - expected).abs() < 2e-6, "{found}, not {expected}");
    Ok(())
}

#[test]
fn clocks_that_cannot_be_repaired_are_not_called_sound() -> Result<()> {
    let mut run = Run::new(2, Skew::default(), 1);
    for (rank, log) in run.logs.iter_mut().enumerate() {
        log.receive(1 - rank, 0, 1e-3)?;
        log.send(1 - rank, 0)?;
    }
    let sandbox = run.finish()?;
    sandbox.ok("merge -o once.clog2", &["run"]);
    let stderr = sandbox.ok("merge -o twice.clog2", &["once.clog2"]).stderr;
    assert!(stderr.contains("no repair would remove 1 backward message"), "{stderr}");
    Ok(())
}

#[test]
fn a_jump_is_reported() -> Result<()> {
    for (seconds, words) in [(2.0, "by 2.00 s"), (-0.25, "by -250.0 ms")] {
        let mut run = Run::new(2, Skew { jump: Some((1, 0.0105, seconds)), ..Skew::USUAL }, 1);
        for _ in 0..30 {
            run.ping_pong()?;
            run.logs.iter_mut().for_each(|log| log.now += 1e-3);
        }
        let (info, _) = repair(&run.finish()?, "run");
        assert!(
            warns_of(&info, "jumps of a clock, taken out: 1 (rank 1") && warns_of(&info, words),
            "{info}"
        );
    }
    Ok(())
}

#[test]
fn a_barrier_that_sampling_leaves_out_is_put_in_order_too() -> Result<()> {
    // Of so many calls only some are fitted.
    let mut run = Run::new(2, Skew::USUAL, 1);
    for step in 0..26_000 {
        if step != 10_001 {
            run.collective(state::BARRIER)?;
            continue;
        }
        // Rank 0 seems to leave ten microseconds before rank 1 comes.
        run.logs[0].enter(state::BARRIER)?;
        run.logs[1].now = run.logs[0].leave(state::BARRIER)? + 10e-6;
        run.logs[1].enter(state::BARRIER)?;
        run.logs[1].leave(state::BARRIER)?;
    }
    let (info, _) = repair(&run.finish()?, "run");
    let delay = info["clock"]["ranks"][0]["largest_adjustment_s"].as_f64().unwrap();
    assert!((9e-6..11e-6).contains(&delay), "{info}");
    Ok(())
}

#[test]
fn a_cycle_is_reported() -> Result<()> {
    let mut run = Run::new(2, Skew::default(), 1);
    for (rank, log) in run.logs.iter_mut().enumerate() {
        log.receive(1 - rank, 0, 1e-3)?;
        log.send(1 - rank, 0)?;
    }
    let (info, _) = repair(&run.finish()?, "run");
    assert!(warns_of(&info, "cycle") && info["clock"]["backward_after"] == 1, "{info}");
    Ok(())
}

#[test]
fn random_programs_end_without_backward_messages() -> Result<()> {
    for seed in 0..40 {
        let mut random = Rng::with_seed(seed);
        let ranks = random.usize(2..7);
        let skew = Skew {
            offset: [1e-5, 0.05, 4000.0][random.usize(..3)],
            drift: [0.0, 50e-6, 2e-3][random.usize(..3)],
            wander: [0.0, 0.0, 1e-2][random.usize(..3)],
            jump: (random.u8(..4) == 0).then(|| (1, 0.01 * random.f64(), random.f64() - 0.5)),
            jump_period: 0.0,
        };
        let mut run = Run::new(ranks as u32, skew, seed);
        let mut in_flight = std::collections::VecDeque::new();
        for _ in 0..random.usize(1..300) {
            let (from, to, tag) = (random.usize(..ranks), random.usize(..ranks), random.i32(0..3));
            match random.u8(..20) {
                0 => run.collective([state::BARRIER, state::ALLREDUCE][random.usize(..2)])?,
                1..6 => run.logs[from].now += 1e-3 * random.f64(),
                6..13 => in_flight.push_back((from, to, tag, run.logs[from].send(to, tag)?)),
                _ => {
                    let Some((from, to, tag, sent)) = in_flight.pop_front() else { continue };
                    run.logs[to].receive(from, tag, sent + 5e-6 * random.f64())?;
                }
            }
        }
        println!("seed {seed}: {skew:?}");
        let (info, _) = repair(&run.finish()?, "run");
        assert_eq!(info["clock"]["backward_after"], 0, "{info}");
    }
    Ok(())
}
