//! `info`: what is in a trace, what is wrong with it, and what its clocks need.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

use anyhow::Result;
use serde::Serialize;
use trace_format::timeline::{Item, State};
use trace_format::{Direction, Time, Trace};

use crate::cli::InfoArgs;
use crate::clock;
use crate::console::{Console, PrintableJson, counted, duration, printable};
use crate::pipeline::Pipeline;
use crate::report::sent_bytes;

#[derive(Serialize)]
struct Info {
    format: String,
    files: usize,
    ranks: usize,
    world_size: u32,
    duration_s: f64,
    #[serde(flatten)]
    counts: Counts,
    warnings: Vec<String>,
    clock: clock::Summary,
    rank_details: Vec<RankDetails>,
}

#[derive(Default, Serialize)]
struct Counts {
    states: u64,
    unfinished_states: u64,
    events: u64,
    messages: u64,
    /// Of the messages whose size is known in bytes.
    message_bytes: Option<u64>,
    unmatched_sends: u64,
    unmatched_receives: u64,
}

#[derive(Serialize)]
struct RankDetails {
    rank: u32,
    host: Option<String>,
    /// Whether its log has a proper end.
    complete: bool,
    last_call: Option<String>,
    last_call_finished: Option<bool>,
}

pub fn run(args: &InfoArgs, console: &Console) -> Result<()> {
    let pipeline = Pipeline::open(&args.trace, &args.cut, None, console)?;
    let info = Info::gather(&pipeline)?;
    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        writeln!(PrintableJson(&mut out), "{}", serde_json::to_string_pretty(&info)?)?;
    } else {
        for line in info.lines(&pipeline) {
            writeln!(out, "{}", printable(line.trim_end()))?;
        }
    }
    Ok(out.flush()?)
}

/// Orders a rank's states so that the greatest is the call that it was last seen in: an MPI call
/// before any other state, then one that never ended, then the latest.
fn lateness(trace: &Trace, state: &State<'_>) -> (bool, bool, Time) {
    (
        trace.category(state.category).role().is_mpi() && state.call.is_none(),
        !state.finished,
        state.start,
    )
}

impl Info {
    fn gather(pipeline: &Pipeline) -> Result<Self> {
        let trace = &pipeline.trace;
        let mut counts = Counts::default();
        let mut last_calls: Vec<Option<State<'_>>> = vec![None; trace.ranks().len()];
        let mut warnings = pipeline.warnings();
        warnings.merge(pipeline.items_here(|item| {
            counts.add(item);
            if let Item::State(state) = item
                && let Some(position) = trace.position(state.place.rank)
                && last_calls[position]
                    .is_none_or(|last| lateness(trace, state) >= lateness(trace, &last))
            {
                last_calls[position] = Some(*state);
            }
            Ok(())
        })?);

        let details = |rank: &trace_format::Rank| {
            let last = trace.position(rank.number()).and_then(|position| last_calls[position]);
            RankDetails {
                rank: rank.number(),
                host: rank.host().map(str::to_owned),
                complete: rank.is_complete(),
                last_call: last.map(|state| trace.category(state.category).name().to_owned()),
                last_call_finished: last.map(|state| state.finished),
            }
        };
        let (start, end) = pipeline.span();
        Ok(Self {
            format: trace.format().to_string(),
            files: trace.paths().len(),
            ranks: pipeline.ranks().count(),
            world_size: trace.world_size(),
            duration_s: end - start,
            counts,
            warnings: warnings.iter().map(ToString::to_string).collect(),
            clock: pipeline.clocks.summary(trace),
            rank_details: pipeline.ranks().map(details).collect(),
        })
    }

    fn lines(&self, pipeline: &Pipeline) -> Vec<String> {
        let Counts {
            states,
            unfinished_states,
            events,
            messages,
            unmatched_sends,
            unmatched_receives,
            ..
        } = self.counts;
        let mut lines = vec![
            format!("format    {}, {}", self.format, counted(self.files as u64, "file")),
            format!("ranks     {} of {}", self.ranks, self.world_size),
            format!("duration  {}", duration(self.duration_s)),
            format!("states    {states} finished, {unfinished_states} unfinished"),
            format!("events    {events}"),
            format!(
                "messages  {messages}; unmatched: {}, {}",
                counted(unmatched_sends, "send"),
                counted(unmatched_receives, "receive")
            ),
            String::new(),
            pipeline.clocks.describe(),
            String::new(),
        ];
        lines.extend(self.rank_table());
        if self.rank_details.iter().any(|rank| !rank.complete) {
            lines.push(String::new());
            lines.push("* This log stops early. If MPE wrote it, it may have lost later calls, which it held in memory.".to_owned());
        }
        if !self.warnings.is_empty() {
            lines.push(String::new());
            lines.extend(self.warnings.iter().map(|warning| format!("warning: {warning}")));
        }
        lines
    }

    fn rank_table(&self) -> Vec<String> {
        let hosts = self.rank_details.iter().filter_map(|rank| rank.host.as_deref());
        let width = hosts.map(|host| host.chars().count()).fold("host".len(), usize::max);
        let row = |[rank, host, offset, drift, uncertainty, adjustment, call]: [&str; 7]| {
            format!(
                "{rank:>6}  {host:width$}  {offset:>10}  {drift:>12}  {uncertainty:>11}  {adjustment:>10}  {call}"
            )
        };
        let clocks: BTreeMap<_, _> =
            self.clock.ranks.iter().map(|clock| (clock.rank, clock)).collect();
        let mut table = vec![row([
            "rank",
            "host",
            "offset",
            "drift",
            "uncertainty",
            "adjustment",
            "last recorded call",
        ])];
        for rank in &self.rank_details {
            let clock = clocks[&rank.rank];
            let uncertainty = match clock.uncertainty_s {
                _ if self.clock.reference_rank == Some(rank.rank) => "reference".to_owned(),
                Some(seconds) => format!("±{}", duration(seconds)),
                None => "unbounded".to_owned(),
            };
            let call = format!(
                "{}{}{}",
                rank.last_call.as_deref().unwrap_or("-"),
                if rank.last_call_finished == Some(false) { ", unfinished" } else { "" },
                if rank.complete { "" } else { " *" },
            );
            table.push(row([
                &rank.rank.to_string(),
                rank.host.as_deref().unwrap_or("-"),
                &duration(clock.offset_s),
                &format!("{:.1} ppm", clock.drift_ppm),
                &uncertainty,
                &duration(clock.largest_adjustment_s),
                &call,
            ]));
        }
        table
    }
}

impl Counts {
    fn add(&mut self, item: &Item<'_>) {
        match item {
            Item::State(state) if state.finished => self.states += 1,
            Item::State(_) => self.unfinished_states += 1,
            Item::Instant(_) => self.events += 1,
            Item::Message(message) => {
                self.messages += 1;
                if let Some(bytes) = sent_bytes(&message.send) {
                    self.message_bytes =
                        Some(self.message_bytes.unwrap_or(0).saturating_add(bytes));
                }
            }
            Item::Unmatched(end) if end.half.direction == Direction::Send => {
                self.unmatched_sends += 1
            }
            Item::Unmatched(_) => self.unmatched_receives += 1,
            _ => {}
        }
    }
}
