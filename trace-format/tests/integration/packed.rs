//! Packed logs: they read as plain ones do, whatever is dropped, damaged or cut off.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use trace_format::calls::{Fold, Step};
use trace_format::clog2::Reader;
use trace_format::log::{Description, Logger, Options, Poll, Request, Run};
use trace_format::timeline::Item;
use trace_format::{
    CommId, Direction, Ending, Event, EventKind, Excerpt, Frame, Input, Measure, OpenOptions, Site,
    Time, Trace,
};

/// Three ranks in a ring. Every message and every collective call has its step's number as its size.
#[derive(Clone, Copy)]
struct Job {
    steps: u64,
    /// Rank 0 logs more than the others, so each drops another stretch.
    limit: Option<u64>,
    is_packed: bool,
    is_mapped: bool,
    /// Whether ranks pause, each at other steps, and make calls that fail.
    is_troubled: bool,
    /// The seconds of a tick of the clock. Any but a nanosecond packs badly, and so fills a log soon.
    tick: f64,
}

const JOB: Job = Job {
    steps: 3000,
    limit: Some(800_000),
    is_packed: true,
    is_mapped: true,
    is_troubled: false,
    tick: 1.1e-9,
};

impl Job {
    fn write(self) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        (0..3).for_each(|rank| self.run(&self.create(folder.path(), rank), rank, |_| ()));
        folder
    }

    fn create(self, folder: &Path, rank: u32) -> Logger {
        let mut options = Options::new();
        options.simulated().mapped(self.is_mapped).size_limit(self.limit.unwrap_or(u64::MAX));
        if self.is_packed {
            options.packed(|| ());
        }
        options.create(folder.join(format!("rank{rank}.clog2")), Run::join(3, 7), rank).unwrap()
    }

    fn run(self, log: &Logger, rank: u32, mut after_step: impl FnMut(u64)) {
        let state = |name| log.describe_state(Description::new(name));
        let [all, phase, send, post, wait, sum, query] =
            ["all", "phase", "MPI_Send", "MPI_Irecv", "MPI_Wait", "MPI_Allreduce", "MPI_Comm_rank"]
                .map(state);
        let (to, from, mut nanoseconds) = ((rank + 1) % 3, (rank + 2) % 3, 0_u64);
        let mut tick = || {
            nanoseconds += 1000 + nanoseconds % 997;
            log.set_time(Time::from_seconds(nanoseconds as f64 * self.tick));
            log
        };
        let (_all, mut site, tag) = (tick().open(all), None, 5);
        let _listener = log.now().post_receive(None, Some(i32::MAX));
        for step in 1..=self.steps {
            if step % 700 == 1 {
                let (mut path, mut frame) = (Site::default(), Frame::default());
                frame.line = Some(step as u32);
                path.frames.push(frame);
                site = Some(log.describe_site(&path));
            }
            match (step + 7 * u64::from(rank)) % 100 {
                50 if self.is_troubled => log.pause(),
                53 => log.resume(),
                _ => {}
            }
            let _phase = tick().open(phase);
            if self.is_troubled && step % 17 == u64::from(rank) {
                let mut refused = tick().now().open(send);
                log.now().send(to, tag, 0).refused(&mut refused);
                drop(refused);
                let mut refused = tick().now().open(sum);
                log.now().collective(sum, None, 0).refused(&mut refused);
            }
            let requests: [Request; 2] = [0, 1].map(|_| {
                let request = tick().now().enter(post, &[]).post_receive(Some(from), Some(tag));
                tick().now().leave(post, &[]);
                request
            });
            for bytes in [2 * step, 2 * step + 1] {
                tick().now().called_from(site).enter(send, &[]).send(to, tag, bytes);
                tick().now().leave(send, &[]);
            }
            for second in [1, 0] {
                tick().now().enter(wait, &[]);
                let mut now = tick().now();
                now.complete_receive(
                    requests[second],
                    from,
                    tag,
                    2 * step + second as u64,
                    second as u32,
                );
                now.leave(wait, &[]);
            }
            tick().now().enter(sum, &[]).collective(sum, None, step);
            tick().now().leave(sum, &[]);
            for _ in 0..if rank == 0 { 4 } else { 0 } {
                let start = tick().time();
                tick().query(Poll { state: query, site, start }, log.world());
                drop(tick().open(phase));
            }
            after_step(step);
        }
    }
}

fn open(folder: impl AsRef<Path>) -> Trace {
    let trace = Trace::open([folder.as_ref()]).unwrap();
    for rank in trace.ranks() {
        assert_eq!(trace.rank_events(rank.number()).count() as u64, rank.event_count());
        assert!(trace.rank_events(rank.number()).map(|it| it.time.seconds()).is_sorted());
    }
    trace
}

fn codes(trace: &Trace) -> Vec<&str> {
    trace.warnings().iter().map(|warning| warning.code()).collect()
}

fn events(trace: &Trace) -> Vec<Event<'_>> {
    trace.events().filter(|it| !matches!(it.kind, EventKind::Native(_))).collect()
}

/// Checks that every message and collective call has its true partners, and returns the steps that
/// have a message.
fn assert_paired(trace: &Trace) -> BTreeSet<i64> {
    let (mut steps, mut calls) = (BTreeSet::new(), [const { Vec::new() }; 3]);
    let mut timeline = trace.timeline();
    for item in timeline.by_ref() {
        match item.unwrap() {
            Item::Message(message) => {
                assert_eq!(message.send.half.size, message.receive.half.size);
                steps.insert(message.send.half.size.bytes().unwrap() / 2);
            }
            Item::State(state) if state.place.comm == CommId::WORLD => {
                calls[state.place.rank as usize].extend(state.collective.map(|it| it.bytes))
            }
            _ => {}
        }
    }
    assert!(calls[0] == calls[1] && calls[1] == calls[2] && !calls[0].is_empty());
    steps
}

/// A rank, a name, a line and a measure.
type Key<'a> = (u32, &'a str, Option<u32>, Measure);

/// The count, and the sum in microseconds or millions of bytes.
fn totals(trace: &Trace) -> BTreeMap<Key<'_>, (i64, i64)> {
    let mut totals = BTreeMap::<_, (i64, f64)>::new();
    for rank in 0..3 {
        let mut add = |category, site: Option<trace_format::SiteId>, measure, count, total| {
            let line = site.and_then(|site| trace.sites()[site.index()].frames[0].line);
            let sums =
                totals.entry((rank, trace.category(category).name(), line, measure)).or_default();
            *sums = (sums.0 + count, sums.1 + total);
        };
        let mut fold = Fold::<()>::new(trace);
        for event in trace.rank_events(rank) {
            match (fold.push(&event), event.kind) {
                ((Step::Leave(it, ()), _), _) if trace.category(it.category).is_mpi() => {
                    add(it.category, it.site, Measure::Call, 1, it.duration());
                    let bytes = it.collective.map(|details| details.bytes).filter(|&it| it > 0);
                    bytes.inspect(|&bytes| {
                        add(it.category, it.site, Measure::Sent, 1, bytes as f64)
                    });
                }
                ((Step::Leave(it, ()), _), _) => {
                    add(it.category, None, Measure::State, 1, it.duration())
                }
                ((Step::Half(half, _), stack), _) if half.direction == Direction::Send => {
                    let (call, bytes) = (stack.call().unwrap().mark, half.size.bytes().unwrap());
                    add(call.category, call.site, Measure::Sent, 1, bytes as f64);
                }
                (_, EventKind::Summary(it))
                    if [Measure::Call, Measure::State, Measure::Sent].contains(&it.measure) =>
                {
                    add(it.category, it.site, it.measure, it.sums().count, it.sums().total)
                }
                _ => {}
            }
        }
    }
    totals
        .into_iter()
        .map(|(key, (count, total))| (key, (count, (total * 1e8).round() as i64 / 100)))
        .collect()
}

fn assert_same_totals(trace: &Trace, plain: &Trace) {
    let (found, expected) = (totals(trace), totals(plain));
    assert!(found.keys().eq(expected.keys()), "{found:?}\n{expected:?}");
    for ((key, found), expected) in found.iter().zip(expected.values()) {
        assert!(
            found.0 == expected.0 && found.1.abs_diff(expected.1) <= 1,
            "{key:?}: {found:?}, {expected:?}"
        );
    }
}

fn plain(job: Job) -> Trace {
    open(Job { is_packed: false, limit: None, ..job }.write())
}

#[test]
fn a_packed_log_has_the_events_of_a_plain_one_in_a_fraction_of_the_space() {
    let job = Job { steps: 1200, limit: Some(4_000_000), tick: 1e-9, ..JOB };
    let expected = plain(job);
    for is_mapped in [true, false] {
        let folder = Job { is_mapped, ..job }.write();
        let (trace, path) = (open(&folder), folder.path().join("rank1.clog2"));
        assert!(events(&trace) == events(&expected) && codes(&trace).is_empty());
        assert!(fs::metadata(&path).unwrap().len() < 70_000 + 25 * 8 * job.steps);

        assert!(Reader::new(&fs::read(&path).unwrap()).is_err());
        let unpacked = [("1", Input::open(&path).unwrap().bytes().to_vec())];
        let unpacked = OpenOptions::new().open_bytes(unpacked).unwrap();
        let is_kept = |event: &Event<'_>| !matches!(event.kind, EventKind::Native(_));
        assert!(unpacked.rank_events(1).filter(is_kept).eq(trace.rank_events(1).filter(is_kept)));
    }
}

#[test]
fn a_short_log_stays_plain() {
    let folder = Job { steps: 500, limit: None, ..JOB }.write();
    let bytes = fs::read(folder.path().join("rank0.clog2")).unwrap();
    assert!(Reader::new(&bytes).unwrap().records().all(|record| record.is_ok()));
}

#[test]
fn at_its_limit_a_log_keeps_its_start_its_end_its_pairs_and_its_totals() {
    for is_troubled in [false, true] {
        let job = Job { is_troubled, ..JOB };
        let folder = job.write();
        let trace = open(&folder);
        assert_eq!(codes(&trace), ["dropped_records"]);
        for rank in trace.ranks() {
            assert!(rank.is_complete() && fs::metadata(rank.path()).unwrap().len() <= 800_000);
        }
        let steps = assert_paired(&trace);
        assert!(steps.contains(&100) && steps.contains(&2900) && !steps.contains(&700));
        assert_same_totals(&trace, &plain(job));
    }
}

#[test]
fn pauses_and_refused_calls_shift_no_pair() {
    let trace = plain(Job { steps: 300, is_troubled: true, ..JOB });
    assert_eq!(assert_paired(&trace).len(), 300);
    let mut timeline = trace.timeline();
    timeline.by_ref().for_each(drop);
    assert!(timeline.warnings().is_empty(), "{:?}", timeline.warnings());
}

#[test]
fn a_tag_for_each_step_takes_bounded_space_and_gives_no_wrong_pair() {
    let (folder, steps) = (tempfile::tempdir().unwrap(), 100_000);
    for rank in 0..2 {
        let log = Job { limit: Some(1_900_000 + 200_000 * u64::from(rank)), ..JOB }
            .create(folder.path(), rank);
        for step in 0..steps {
            let (mut now, tag) = (log.at(Time::from_seconds(f64::from(step) / 7.0)), step);
            match rank {
                0 => now.send(1, tag, step as u64),
                _ => now.receive(0, tag, step as u64),
            };
        }
    }
    let (trace, mut last) = (open(&folder), 0);
    assert!(
        trace.ranks().iter().all(|rank| rank.is_complete())
            && codes(&trace).contains(&"dropped_records")
    );
    for item in trace.timeline() {
        if let Item::Message(message) = item.unwrap() {
            assert_eq!(message.send.half.size, message.receive.half.size);
            last = last.max(message.send.half.tag);
        }
    }
    assert_eq!(last, steps - 1);
}

#[test]
fn damage_loses_a_chapter_and_no_pair_and_no_total() {
    let job = Job { steps: 1500, limit: Some(1_300_000), ..JOB };
    let folder = job.write();
    let path = folder.path().join("rank1.clog2");
    let mut bytes = fs::read(&path).unwrap();
    // A finished log has its last frames first, so this is in one of the earliest.
    let is_first_part =
        |header: &[u8]| header.starts_with(b"\x89PK3") && header[24] == 1 && header[32] > 0;
    let frame = bytes.windows(48).position(is_first_part).unwrap();
    bytes[frame + 500] ^= 1;
    fs::write(&path, bytes).unwrap();
    let trace = open(&folder);
    assert!(trace.warnings().iter().all(|it| it.is_damage()) && codes(&trace).len() == 1);
    assert!(assert_paired(&trace).contains(&1499));
    assert_same_totals(&trace, &plain(job));
}

#[test]
fn an_excerpt_skips_what_lies_outside_it() {
    let folder = JOB.write();
    let whole = open(&folder);
    let end = whole.rank_events(1).last().unwrap().time;
    let (from, until) = (end + -0.01, end + -0.009);
    for excerpt in [Excerpt::Between(from, until), Excerpt::Latest(150_000)] {
        let trace = OpenOptions::new().excerpt(excerpt).open([&folder]).unwrap();
        assert!(trace.ranks()[1].event_count() < whole.ranks()[1].event_count() * 3 / 4);
        let inside = |trace: &Trace| {
            Vec::from_iter(
                trace.rank_events(1).map(|it| it.time).filter(|&it| from <= it && it <= until),
            )
        };
        assert!(inside(&trace) == inside(&whole) && !inside(&whole).is_empty());
        assert_paired(&trace);
        assert_same_totals(&trace, &whole);
    }
}

#[test]
fn a_receive_is_amended_and_a_send_cancelled_long_after_they_were_packed() {
    let folder = tempfile::tempdir().unwrap();
    let log = Job { limit: Some(4_000_000), ..JOB }.create(folder.path(), 0);
    let filler = log.describe_instant(Description::new("filler"));
    let fill = || (0..30_000).for_each(|_| _ = log.now().instant(filler, &[]));
    fill();
    let cancelled = log.now().start_send(0, 1, 9);
    let receipt = log.now().send(0, 1, 1).send(0, 1, 2).receive_ahead(0, 1, 2, 0).unwrap();
    fill();
    log.overtook_another(receipt);
    log.now().cancel_send(cancelled).receive(0, 1, 1);
    drop(log);
    let trace = open(&folder);
    let sizes = trace.timeline().filter_map(|item| match item.unwrap() {
        Item::Message(it) => Some([it.send, it.receive].map(|end| end.half.size.bytes().unwrap())),
        _ => None,
    });
    assert_eq!(Vec::from_iter(sizes), [[2, 2], [1, 1]]);
}

/// The last step of rank 1 that a log has the collective call of, after checking that none is
/// missing since the last dropped stretch.
fn last_step(trace: &Trace) -> u64 {
    assert!(
        codes(trace)
            .iter()
            .all(|it| ["cut_files", "dropped_records", "missing_ranks"].contains(it)),
        "{:?}",
        trace.warnings()
    );
    assert_eq!(trace.ranks()[0].ending(), Ending::Alive);
    let mut count = 0;
    for event in trace.rank_events(1) {
        match event.kind {
            EventKind::Summary(it) if it.measure == Measure::Sent && it.site.is_none() => {
                count += it.sums().count
            }
            EventKind::Collective(details) => {
                count += 1;
                assert_eq!(details.bytes, count);
            }
            _ => {}
        }
    }
    count as u64
}

/// Runs rank 1 for ever, beside a thread that packs, and keeps its last whole step in a file.
fn be_the_victim(folder: &Path) {
    let job = Job { steps: u64::MAX, ..JOB };
    let (log, mut progress) =
        (job.create(folder, 1), fs::File::create(folder.join("progress")).unwrap());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            loop {
                if !log.pack() {
                    std::thread::sleep(Duration::from_micros(100));
                }
            }
        });
        job.run(&log, 1, |step| {
            progress.rewind().and_then(|()| progress.write_all(&step.to_le_bytes())).unwrap()
        });
    });
}

/// `KILLS` says how many times. Every other log is also copied while its rank runs.
#[test]
fn a_log_that_is_killed_or_read_at_any_moment_has_all_its_calls() {
    if let Some(folder) = env::var_os("VICTIM") {
        return be_the_victim(folder.as_ref());
    }
    let mut random = 1_u64;
    for round in 0..env::var("KILLS").map_or(4, |count| count.parse().unwrap()) {
        random =
            random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let folder = tempfile::tempdir().unwrap();
        let mut victim = Command::new(env::current_exe().unwrap());
        victim
            .arg("killed_or_read_at_any_moment")
            .env("VICTIM", folder.path())
            .stdout(Stdio::null());
        let mut victim = victim.spawn().unwrap();
        let progress = || {
            let bytes = fs::read(folder.path().join("progress")).unwrap_or_default();
            bytes.try_into().map_or(0, u64::from_le_bytes)
        };
        // The log is packed from about step 200 on, and drops its middle from about step 2,500 on.
        while progress() <= (random >> 33) % 6000 && victim.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_micros(random % 500));
        }
        let before = progress();
        let live = (round % 2 == 1).then(|| Trace::open([&folder]));
        victim.kill().and_then(|()| victim.wait()).unwrap();
        assert!(live.is_none_or(|trace| last_step(&trace.unwrap()) >= before), "round {round}");
        assert!((0..=1).contains(&(last_step(&open(&folder)) - progress())), "round {round}");
    }
}
