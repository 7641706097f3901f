//! A run's verdict through every output and back, and past what its logs leave out. It stays the
//! same or is withheld, and is never another.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use trace_convert::analysis::{DiagnosisKind, Report};
use trace_convert::{Cut, Options, RankSet, Selection, export};
use trace_format::Trace;
use trace_format::timeline::Item;

use crate::common::program::{Program, STEPS, check_seeds_below};
use crate::common::simulation::{Exchange, Job};
use crate::common::{MPE_CASES, Sandbox, fixture, mpe_ranks};

/// The outputs that hold all that a verdict needs, and those that can be read but hold less.
const WHOLE_FORMATS: [&str; 2] = ["otf2", "clog2"];
const POORER_FORMATS: [&str; 3] = ["slog2", "rlog", "dlog"];

/// Something that befalls the logs in one step of a run, and leaves its timing as it is. It must
/// call the step that it is given.
type Mishap = fn(&mut Job, &mut Rng, &mut dyn FnMut(&mut Job));

/// Each seed has one of these.
const MISHAPS: &[(&str, Mishap)] = &[
    ("nothing", |job, _, step| step(job)),
    ("a pause of all ranks", |job, _, step| job.paused(step)),
    ("a pause of one rank", |job, random, step| job.paused_on(random.u32(..job.size()), step)),
    ("a lost block", |job, random, step| job.lost_on(random.u32(..job.size()), step)),
    ("calls that fail", |job, random, step| {
        job.refused_calls(random.u32(1..job.size()), 0);
        step(job)
    }),
];

/// Each diagnosis, as its kind and its ranks.
type Verdict = Vec<(DiagnosisKind, BTreeSet<u32>)>;

fn verdict(report: &Report) -> Verdict {
    report.diagnoses().iter().map(|it| (it.kind, it.ranks.iter().copied().collect())).collect()
}

/// Whether `found` says nothing that `truth` does not, and admits it if it lacks the main cause.
fn is_same_or_withheld(found: &Verdict, truth: &Verdict) -> bool {
    let is_withheld = |it: &(DiagnosisKind, _)| it.0 == DiagnosisKind::Unexplained;
    found.iter().all(|it| is_withheld(it) || truth.contains(it))
        && truth.first().is_none_or(|main| found.iter().any(|it| is_withheld(it) || it == main))
}

fn open(paths: &[PathBuf]) -> Selection {
    Options::new().threads(1).open(paths).unwrap().whole()
}

/// Writes `selection` as `name`, whose extension gives the format, and opens that.
fn out_and_back(selection: &Selection, sandbox: &Sandbox, name: &str) -> Selection {
    let (path, extension) = (sandbox.path(name), name.rsplit('.').next().unwrap());
    let options = export::Options::new(extension.parse().unwrap());
    match extension {
        "otf2" => selection.export_archive(&options, &path),
        _ => selection.export_seekable(&options, File::create(&path).unwrap()),
    }
    .unwrap();
    open(&[path])
}

/// Runs a copy of `program` with a cause that its seed chooses, and a mishap in one of its steps.
fn simulate(program: &Program, mishap: Mishap, folder: &Path) -> Selection {
    let mut program = program.clone();
    let (ranks, stretches, mut random) =
        (program.ranks, program.stretches.len(), program.random.fork());
    let (slow, place, cause) = (random.u32(..ranks), random.usize(..stretches), random.u8(..4));
    let delay = program.step_seconds() * (0.6 + random.f64());
    match random.u8(..4) {
        0 => program.stretches[0].1 = Exchange::Halves,
        1 => program.stretches[0].1 = Exchange::PolledShift,
        _ => {}
    }
    if cause == 1 {
        program.stretches[1].1 = Exchange::Allreduce;
    }
    let extra = |step: u32, at: usize, on: u32| {
        let is_late = match cause {
            0 => false,
            1 => (at, on) == (0, step % ranks),
            _ => (at, on) == (place, slow),
        };
        if is_late { delay } else { 0.0 }
    };

    let (mut job, unlucky) = (Job::new(folder, ranks), random.u32(..STEPS));
    for step in 0..STEPS {
        let mut take_step = |job: &mut Job| program.step(job, step, &extra);
        if step == unlucky {
            mishap(&mut job, &mut random, &mut take_step)
        } else {
            take_step(&mut job)
        }
    }
    job.finish();
    open(&[folder.to_owned()])
}

#[test]
fn a_planted_cause_survives_every_mishap_and_output() {
    check_seeds_below(12, |mut program| {
        let (sandbox, (name, mishap)) =
            (Sandbox::new(), MISHAPS[program.random.usize(..MISHAPS.len())]);
        let truth =
            verdict(&simulate(&program, MISHAPS[0].1, &sandbox.path("sound")).report().unwrap());
        let logs = simulate(&program, mishap, &sandbox.path("logs"));
        let logged = verdict(&logs.report().unwrap());
        if !is_same_or_withheld(&logged, &truth) {
            return Some(format!("{name} turns {truth:?} into {logged:?}"));
        }
        WHOLE_FORMATS.iter().chain(&POORER_FORMATS).find_map(|format| {
            let found =
                verdict(&out_and_back(&logs, &sandbox, &format!("out.{format}")).report().unwrap());
            let is_right = match WHOLE_FORMATS.contains(format) {
                true => found == logged,
                false => {
                    is_same_or_withheld(&found, &truth) || is_same_or_withheld(&found, &logged)
                }
            };
            (!is_right).then(|| format!("after {name}, {format} turns {logged:?} into {found:?}"))
        })
    });
}

/// What a report says of the time of its ranks, in microseconds, and of its calls and their sites.
fn figures(report: &Report) -> Vec<String> {
    let ranks =
        report.ranks.iter().map(|it| [it.app_time_s, it.mpi_time_s, it.waits.wait_s, it.paused_s]);
    let parts = report.breakdown;
    let seconds = ranks.chain([[
        parts.io_s,
        parts.unexplained_s - parts.overlong_s,
        parts.between_polls_s,
        0.0,
    ]]);
    let sites = report.sites.iter().map(|it| {
        let callers: Vec<_> = it.site.callers.iter().map(ToString::to_string).collect();
        format!("{} {} at {} from {callers:?}", it.count, it.call, it.site)
    });
    let sites: BTreeSet<_> = sites.collect();
    seconds
        .map(|all| format!("{:?}", all.map(|it| (it * 1e5).round() as i64 * 10)))
        .chain(sites)
        .collect()
}

#[test]
fn an_archive_reads_back_with_the_figures_of_its_input() {
    let cases = ["mpe-finalize", "mpe-intercommunicator", "mpe-mrecv", "unfinished-states"];
    let cases = cases.map(|name| vec![fixture(&format!("cases/{name}.clog2.zst"))]);
    let recorded = fixture("released/31b38fc").read_dir().unwrap().map(|it| it.unwrap().path());
    let recorded =
        recorded.filter(|it| it.file_name().unwrap().to_string_lossy().starts_with("recorder-"));
    let mpe = MPE_CASES.into_iter().filter(|it| !["skew", "resync"].contains(it)).map(mpe_ranks);
    for input in mpe.chain(cases).chain(recorded.map(|it| vec![it])) {
        let (sandbox, original) = (Sandbox::new(), open(&input));
        let [before, after] = [&original, &out_and_back(&original, &sandbox, "t.otf2")]
            .map(|it| it.report().unwrap());
        assert_eq!(figures(&after), figures(&before), "{input:?}");
        if before.hang().is_none() {
            assert_eq!(verdict(&after).first(), verdict(&before).first(), "{input:?}");
        }
    }
}

#[test]
fn every_output_keeps_where_mpes_ranks_end() {
    let (sandbox, run) = (Sandbox::new(), open(&[fixture("cases/mpe-finalize.clog2.zst")]));
    for format in WHOLE_FORMATS.iter().chain(&POORER_FORMATS) {
        let report = out_and_back(&run, &sandbox, &format!("out.{format}")).report().unwrap();
        assert_eq!(verdict(&report), [(DiagnosisKind::SlowRank, BTreeSet::from([1]))], "{format}");
    }
}

#[test]
fn an_archive_and_a_merge_keep_the_pairs_behind_a_lost_block() {
    let (sandbox, run) = (Sandbox::new(), open(&[fixture("clocks/lost-block.clog2.zst")]));
    for format in WHOLE_FORMATS {
        let report = out_and_back(&run, &sandbox, &format!("t.{format}")).report().unwrap();
        assert_eq!(verdict(&report), [(DiagnosisKind::SlowRank, BTreeSet::from([2]))], "{format}");
        let kept = report.breakdown.wait_s / run.report().unwrap().breakdown.wait_s;
        assert!((kept - 1.0).abs() < 0.01, "{format}");
    }
}

#[test]
fn an_archive_keeps_overlaps_of_any_depth() {
    let sandbox = Sandbox::new();
    // The first state ends while 100 later ones are open.
    let starts = "1 +b, ".repeat(100);
    let ends: String = (3..103).map(|time| format!("{time} -b, ")).collect();
    let input = sandbox.script(&[format!("0 +a, {starts} 2 -a, {ends}")]);
    out_and_back(&open(&input), &sandbox, "t.otf2");
    let states = |path: &Path| {
        let trace = Trace::open([path]).unwrap();
        let times = |item| match item {
            Item::State(state) => Some([state.start, state.end].map(|it| it.seconds())),
            _ => None,
        };
        trace.timeline().flatten().filter_map(times).collect::<Vec<_>>()
    };
    assert_eq!(states(&input[0]).len(), 101);
    assert_eq!(states(&sandbox.path("t.otf2")), states(&input[0]));
}

#[test]
fn no_output_takes_a_pause_for_work_or_a_part_of_the_run_for_the_whole() {
    let sandbox = Sandbox::new();
    let mut job = Job::new(&sandbox.path("logs"), 4);
    for _ in 0..STEPS {
        job.paused(|job| job.work(|rank| if rank == 1 { 0.03 } else { 0.0 }));
        job.work(|rank| if rank == 3 { 0.08 } else { 0.01 });
        job.exchange(Exchange::Allreduce, 20);
    }
    job.finish();
    let whole = open(&[sandbox.path("logs")]);
    let part = whole.run().select(Cut::new().ranks(Some(RankSet::from_iter(0..3)))).unwrap();
    for format in WHOLE_FORMATS.iter().chain(&POORER_FORMATS) {
        let report = out_and_back(&whole, &sandbox, &format!("whole.{format}")).report().unwrap();
        assert!((report.ranks[1].paused_s - 0.36).abs() < 1e-6, "{format}: {:?}", report.ranks[1]);
        let report = out_and_back(&part, &sandbox, &format!("part.{format}")).report().unwrap();
        assert_eq!(verdict(&report), [(DiagnosisKind::Unexplained, BTreeSet::new())], "{format}");
    }
    for format in POORER_FORMATS {
        let said = sandbox.ok(&format!("convert -o out.{format}"), &["logs"]).stderr;
        assert!(said.contains("call sites, requests"), "{said}");
    }
}
