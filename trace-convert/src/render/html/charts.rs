//! The page's charts. Each is left out if the trace has nothing for it.

use std::fmt::{self, Formatter};

use super::card::{Card, FULL, HALF};
use super::plot::{Series, Unit, slot_ticks};
use crate::analysis::Report;
use crate::analysis::numbers::{Bin, Spread, ratio};
use crate::analysis::overview::Layer;
use crate::analysis::ranks::RankRow;
use crate::clock::RankSummary;
use crate::render::sketches::thinned;
use crate::text::{binary_bytes, counted, duration, share};

/// The most cells along a side of the matrix. More ranks share them.
const MATRIX_SIDE: usize = 128;
/// The most columns of steps.
const STEP_COLUMNS: usize = 480;
/// The classes of the calls that take the most time.
const CALL_CLASSES: [&str; 5] = ["mpi", "second", "third", "fourth", "fifth"];

pub fn write(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    if !report.calls.is_empty() {
        overview(report, f)?;
    }
    steps(report, f)?;
    if !report.wait_sums.is_empty() {
        waits(report, f)?;
    }
    if !report.calls.is_empty() {
        calls(report, f)?;
    }
    if !report.pairs.is_empty() {
        matrix(report, f)?;
    }
    sizes(report, f)?;
    clocks(report, f)
}

fn rank_numbers(report: &Report) -> Vec<u32> {
    report.ranks.iter().map(|row| row.rank).collect()
}

fn overview(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    let overview = &report.overview;
    let group = overview.ranks_per_row;
    let rows = report.ranks.len().div_ceil(group);
    let note = match group {
        1 => "A row is a rank.".to_owned(),
        _ => format!("A row is the average of {group} ranks."),
    };
    let note = format!("{note} The stronger a colour, the greater its share of that moment.");
    let height = (32 * rows).min(256) as f64;
    let legend = [
        ("rest", "outside MPI"),
        ("mpi", "in MPI"),
        ("wait", "waiting for another rank"),
        ("path", "critical path"),
    ];
    Card { title: "Ranks over time", note: &note, width: FULL, height }.write(f, legend, |plot| {
        // The waiting is painted over the rest of MPI, which must show through in its true share.
        let waiting = overview.shares(Layer::Waiting);
        let mut busy = overview.shares(Layer::Mpi);
        busy.iter_mut().zip(&waiting).for_each(|(mpi, wait)| *mpi = ratio(*mpi - wait, 1.0 - wait));
        plot.background()?;
        plot.heat("mpi", &busy, overview.columns)?;
        plot.heat("wait", &waiting, overview.columns)?;
        plot.part_rows(rows)?;
        // The path is on one rank at a time, so a row's share is that of all its ranks together.
        let on_path: Vec<_> =
            overview.shares(Layer::CriticalPath).iter().map(|share| share * group as f64).collect();
        plot.underline("path", &on_path, overview.columns)?;
        let down = slot_ticks(rows, 8, |row| report.ranks[row * group].rank.to_string());
        Ok([Unit::Seconds.ticks(overview.window.clone(), 10), down])
    })
}

fn steps(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    let Some(steps) = &report.steps else { return Ok(()) };
    let (seconds, group) = thinned(&steps.seconds, STEP_COLUMNS);
    let each = group as u64 * steps.count.div_ceil(steps.seconds.len() as u64).next_power_of_two();
    let first = |column: usize| column as u64 * each;
    let is_slow = |column: usize| {
        steps.slow.iter().any(|run| run.first < first(column + 1) && first(column) <= run.last)
    };
    let series = |name, class, of_slow: bool| {
        let own = |(column, &seconds)| if is_slow(column) == of_slow { seconds } else { 0.0 };
        Series { name, class, values: seconds.iter().enumerate().map(own).collect() }
    };
    let series = [series("usual", "second", false), series("slow", "wait", true)];
    let names: Vec<_> =
        (0..seconds.len()).map(|column| format!("step {}", first(column))).collect();
    let note = match each {
        1 => "A column is a step of the main loop.".to_owned(),
        _ => format!("A column shows the slowest of {each} steps of the main loop."),
    };
    let legend = series.iter().map(|series| (series.class, series.name));
    Card { title: "Time of each step", note: &note, width: FULL, height: 150.0 }.write(
        f,
        legend,
        |plot| {
            let across = slot_ticks(names.len(), 12, |column| first(column).to_string());
            Ok([across, plot.columns(&names, &series, Unit::Seconds)?])
        },
    )
}

fn waits(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    let ranks = rank_numbers(report);
    let series = |name, class, value: fn(&RankRow) -> f64| Series {
        name,
        class,
        values: report.ranks.iter().map(value).collect(),
    };
    let mut waited = vec![
        series("late sender", "wait", |row| row.waits.late_sender_s),
        series("late receiver or progress", "second", |row| {
            row.waits.late_receiver_s + row.waits.late_progress_s
        }),
        series("barrier or all-to-all", "third", |row| row.waits.collective_wait_s),
        series("other collective or one-sided", "fifth", |row| row.waits.others_s()),
        series("finalize", "other", |row| row.waits.finalize_wait_s),
    ];
    waited.retain(|series| series.values.iter().any(|&seconds| seconds > 1e-9));
    let note = format!(
        "Each rank's waiting. {} of it is within the clocks' uncertainty.",
        share(ratio(report.uncertain_wait_s(), report.wait_s()))
    );
    let card = Card { title: "Who waited", note: &note, width: HALF, height: 150.0 };
    card.write_ranks(f, &ranks, &waited, Unit::Seconds)?;

    let caused = [series("waiting caused", "cause", |row| row.caused_wait_s)];
    let most = Spread::new(report.ranks.iter().map(|row| (row.rank, row.caused_wait_s))).max_rank;
    let note = &format!("The same waiting, traced to its cause. Rank {most} caused the most.");
    Card { title: "For whom", note, ..card }.write_ranks(f, &ranks, &caused, Unit::Seconds)
}

fn calls(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    let ranks = rank_numbers(report);
    let mut series = Vec::new();
    for (index, call) in report.calls.iter().enumerate() {
        let values = || vec![0.0; ranks.len()];
        match CALL_CLASSES.get(index) {
            Some(class) => series.push(Series { name: &call.name, class, values: values() }),
            None if index == CALL_CLASSES.len() => {
                series.push(Series { name: "other calls", class: "other", values: values() });
            }
            None => {}
        }
        for on in &call.ranks {
            if let Ok(column) = ranks.binary_search(&on.rank) {
                series[index.min(CALL_CLASSES.len())].values[column] += on.figures.total_s.max(0.0);
            }
        }
    }
    let note = "A rank with little time in MPI is often the one that the others wait for.";
    let card = Card { title: "MPI time of each rank, by call", note, width: FULL, height: 170.0 };
    card.write_ranks(f, &ranks, &series, Unit::Seconds)
}

fn matrix(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    let ranks = rank_numbers(report);
    let group = ranks.len().div_ceil(MATRIX_SIDE);
    let side = ranks.len().div_ceil(group);
    let in_bytes = report.pairs.iter().all(|pair| pair.bytes.is_some())
        && report.pairs.iter().any(|pair| pair.bytes > Some(0));
    let describe = |amount: f64| match in_bytes {
        true => binary_bytes(amount as u64),
        false => counted(amount as u64, "message"),
    };
    let mut cells = vec![None; side * side];
    for pair in &report.pairs {
        if let (Ok(from), Ok(to)) = (ranks.binary_search(&pair.from), ranks.binary_search(&pair.to))
        {
            let amount = pair.bytes.filter(|_| in_bytes).unwrap_or(pair.messages);
            *cells[from / group * side + to / group].get_or_insert(0.0) += amount as f64;
        }
    }
    let most = cells.iter().flatten().copied().fold(0.0, f64::max);
    // Any traffic at all must show, however little.
    let shade = |cell: &Option<f64>| cell.map_or(0.0, |amount| 0.2 + 0.8 * ratio(amount, most));
    let note = match group {
        1 => "Senders down, receivers across.".to_owned(),
        _ => format!("Senders down, receivers across, in groups of {group} ranks."),
    };
    let (faint, full) = ("very little", describe(most));
    let legend = [("rest", "no message"), ("mpi faint", faint), ("mpi", &*full)];
    Card { title: "Who sent to whom", note: &note, width: HALF, height: 300.0 }.write(
        f,
        legend,
        |plot| {
            plot.background()?;
            plot.heat("mpi", &cells.iter().map(shade).collect::<Vec<_>>(), side)?;
            for (index, amount) in cells.iter().enumerate().filter(|_| side <= 16) {
                let (from, to) = (index / side, index % side);
                if let Some(amount) = *amount {
                    let tip =
                        format!("rank {} to rank {}: {}", ranks[from], ranks[to], describe(amount));
                    plot.tip(side, to, from, &tip)?;
                }
            }
            let ticks = slot_ticks(side, 8, |slot| ranks[slot * group].to_string());
            Ok([ticks.clone(), ticks])
        },
    )
}

fn sizes(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    let bins = || report.message_sizes.iter().map(|row| row.data_size.0);
    let Some((least, most)) = bins().min().zip(bins().max()) else { return Ok(()) };
    // Empty bins on either side show a single size for what it is.
    let bins: Vec<_> =
        (least.saturating_sub(2)..=(most + 2).min(Bin::of(u64::MAX).0)).map(Bin).collect();
    let count = |bin: &Bin| {
        let rows = report.message_sizes.iter().filter(|row| row.data_size == *bin);
        rows.fold(0.0, |sum, row| sum + row.count as f64)
    };
    let series =
        [Series { name: "messages", class: "mpi", values: bins.iter().map(count).collect() }];
    let names: Vec<_> = bins
        .iter()
        .map(|bin| bin.bounds())
        .map(|[least, most]| format!("{least} to {most} bytes"))
        .collect();
    let note = "Point-to-point messages, from the size shown up to twice that.";
    Card { title: "Message sizes", note, width: HALF, height: 300.0 }.write(
        f,
        [("mpi", "messages")],
        |plot| {
            let label = |slot: usize| binary_bytes(bins[slot].bounds()[0]).replace(".00", "");
            Ok([slot_ticks(bins.len(), 7, label), plot.columns(&names, &series, Unit::Count)?])
        },
    )
}

fn clocks(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    let clock = &report.clock;
    let uncertainties = clock.ranks.iter().map(|rank| rank.uncertainty_s);
    let trust = match uncertainties.reduce(|a, b| Some(a?.max(b?))).flatten() {
        Some(seconds) => format!("No time is off by more than about {}.", duration(seconds)),
        None => "The trace does not bound the error of every clock.".to_owned(),
    };
    if !clock.repaired {
        let card = r#"<section class="full"><h2>Clocks</h2>"#;
        return writeln!(f, "{card}<p>No time was changed. {trust}</p></section>");
    }
    let ranks: Vec<_> = clock.ranks.iter().map(|rank| rank.rank).collect();
    let series = |name, value: fn(&RankSummary) -> f64| {
        [Series { name, class: "second", values: clock.ranks.iter().map(value).collect() }]
    };
    let note = format!(
        "{} arrived before being sent; {} still do.",
        counted(clock.backward_before, "message"),
        clock.backward_after
    );
    let card = Card { title: "Clock offsets, corrected", note: &note, width: HALF, height: 130.0 };
    card.write_ranks(f, &ranks, &series("ahead by", |rank| rank.offset_s), Unit::Seconds)?;
    let drift = series("faster by", |rank| rank.drift_ppm);
    let card = Card { title: "Clock drift, corrected", note: &trust, ..card };
    card.write_ranks(f, &ranks, &drift, Unit::PartsPerMillion)
}
