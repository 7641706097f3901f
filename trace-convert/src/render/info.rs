//! [`Info`] for a terminal.

use std::collections::BTreeMap;
use std::io::{self, Write};

use trace_format::Ending;

use crate::analysis::Info;
use crate::analysis::info::Counts;
use crate::text::{counted, duration, printable};

/// The ways in which a log can stop early, each with its mark in the table and what that means.
const EARLY_ENDS: [(Ending, &str, &str); 3] = [
    (Ending::Alive, "+", "This rank is still running, or was killed. Its log has all that it did."),
    (Ending::SizeLimit, "#", "This log reached its size limit, and the rank ran on."),
    (Ending::Cut, "*", "This log stops early."),
];

/// What a log of MPE's that stops early has besides.
const LOST_BUFFER: &str = " MPE may have lost later calls, which it held in memory.";

pub fn write(info: &Info, out: &mut dyn Write) -> io::Result<()> {
    if let Some(hang) = &info.hang {
        writeln!(out, "{hang}")?;
    }
    for error in super::check::sentences(&info.errors, info.hang.as_ref()) {
        super::text::write_wrapped(&error, out).and_then(|()| writeln!(out))?;
    }
    info.lines().iter().try_for_each(|line| writeln!(out, "{}", printable(line.trim_end())))
}

impl Info {
    fn lines(&self) -> Vec<String> {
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
            self.clock_description.clone(),
            String::new(),
        ];
        lines.extend(self.rank_table());
        for (ending, mark, meaning) in EARLY_ENDS {
            if self.rank_details.iter().any(|rank| rank.ending == ending) {
                let loss = if ending == Ending::Cut && self.is_from_mpe { LOST_BUFFER } else { "" };
                lines.extend([String::new(), format!("{mark} {meaning}{loss}")]);
            }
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
                "{}{} {}",
                rank.last_call.as_deref().unwrap_or("-"),
                if rank.last_call_finished == Some(false) { ", unfinished" } else { "" },
                EARLY_ENDS.iter().find(|early| early.0 == rank.ending).map_or("", |early| early.1),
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
