//! Opening a set of CLOG2 files as one trace.

use std::ops::Range;

use foldhash::HashMap;

use super::communicators::{self, Slots};
use super::declarations::Declarations;
use super::definitions::Meaning;
use super::index::Indexer;
use super::packed::records::amendments;
use super::padding::Convention;
use super::skipped::Skipped;
use super::streams::{File, Streams};
use super::survey::{Survey, valid_rank};
use super::{CommKind, Preamble, Reader, Shared, definitions, preamble};
use crate::bytes::text;
use crate::trace::{Contents, Layout, OpenOptions, Roster, Source};
use crate::{CommId, Communicator, Error, ErrorKind, Result, Warnings};

/// A rank's events, and how many of them come before any damage.
#[derive(Clone, Copy, Default)]
struct Tally {
    events: u64,
    intact: u64,
}

impl Tally {
    fn add(&mut self, other: Self) {
        self.events += other.events;
        self.intact += other.intact;
    }
}

pub(crate) fn sniff(head: &[u8]) -> Option<Layout> {
    preamble::starts_like_one(head).then(|| match Preamble::parse(head) {
        Ok(preamble) if preamble.merged => Layout::Merged,
        _ => Layout::PerRank,
    })
}

pub(crate) fn open(sources: &[Source<'_>], options: &OpenOptions) -> Result<(Contents, Streams)> {
    let mut warnings = Warnings::default();
    let mut surveys = survey_all(sources, options, &mut warnings)?;
    check_one_run(&surveys)?;
    for survey in &mut surveys {
        warnings.merge(std::mem::take(&mut survey.warnings));
    }
    let shared = options.part.as_ref().map(|part| &part.shared);
    let (mut categories, meanings) = match shared {
        Some(shared) => shared.categories(),
        None => definitions::resolve(&surveys, &mut warnings),
    };
    let known = shared.map_or_else(|| vec![Communicator::default()], Shared::communicators);
    let (communicators, slots) = communicators::resolve(&surveys, known, &mut warnings);

    let mut roster = Roster::default();
    roster.claim_world_size(shared.map_or(0, |shared| shared.world_size));
    let mut index = Indexer::new(options);
    let origins = shared.map_or(&[][..], |it| &it.clock_origins);
    let mut declarations = Declarations::new(communicators[0].global_id, origins);
    let mut files = Vec::new();
    let has_skips = surveys.iter().any(|survey| survey.has_skips);
    for (survey, slots) in surveys.iter_mut().zip(slots) {
        let ranks = match survey.first_rank() {
            Some(rank) if !survey.preamble.merged => {
                survey.sound.iter().try_for_each(|bytes| index.push(rank, bytes))?;
                let intact = survey.intact.map_or(survey.event_count, |(_, events)| events);
                vec![(rank, Tally { events: survey.event_count, intact })]
            }
            _ => index_by_rank(survey, &slots, &communicators, &mut index, &mut warnings)?,
        };
        for &(rank, Tally { events, intact }) in &ranks {
            let rank = roster.enrol(rank, &survey.source)?;
            rank.events = events;
            rank.gap = (intact < events).then_some(intact);
            rank.threads = survey.threads;
            (rank.complete, rank.is_excerpt) = (survey.complete, survey.is_excerpt);
        }
        name_hosts(survey, &mut roster);
        roster.claim_world_size(survey.preamble.world_size);
        let ranks: Vec<_> = ranks.into_iter().map(|(rank, _)| rank).collect();
        files.push(File {
            source: survey.source.index,
            preamble: survey.preamble.clone(),
            padding: survey.padding,
            counts_elements: survey.counts_elements,
            surplus: survey.surplus,
            gaps: std::mem::take(&mut survey.gaps),
            noted_gaps: std::mem::take(&mut survey.noted_gaps),
            has_skips: survey.has_skips,
            declared: declarations.read(survey, &ranks, &mut roster, &mut warnings),
            own_communicators: own_communicators(survey, &slots).filter(|_| has_skips).collect(),
            slots,
            amendments: amendments(survey.source.bytes, &survey.preamble, &survey.pieces),
            pieces: std::mem::take(&mut survey.pieces),
            ranks,
        });
    }
    for (event, name) in std::mem::take(&mut declarations.names) {
        if let Some(Meaning::Enter(id) | Meaning::Instant(id)) = meanings.get(event) {
            categories[id.index()].name = name;
        }
    }
    let mut streams = Streams::new(files, meanings, index.finish()?);
    let bytes = HashMap::from_iter(sources.iter().map(|source| (source.index, source.bytes)));
    for &number in streams.files.iter().flat_map(|file| file.noted_gaps.keys()) {
        let events = streams.events(number, |file| bytes[&file], &communicators);
        if let Some((rank, events)) = roster.get_mut(number).zip(events) {
            rank.gap = events.gaps().first().copied();
        }
    }
    if has_skips {
        streams.skipped =
            Some(Skipped::find(&streams, &bytes, (&categories, &communicators), options));
    }
    let ((sites, stacks), knowledge) = declarations.finish();
    Ok((
        Contents {
            categories,
            communicators,
            sites,
            stacks,
            counters: Vec::new(),
            knowledge,
            roster,
            warnings,
        },
        streams,
    ))
}

/// The surveys of the files that hold any record, in rank order.
fn survey_all<'a>(
    sources: &[Source<'a>],
    options: &OpenOptions,
    warnings: &mut Warnings,
) -> Result<Vec<Survey<'a>>> {
    let mut surveys = Vec::new();
    let mut first_damage = None;
    for result in options.map(sources, |&source| Survey::of(source, options.excerpt)) {
        match result {
            Ok(survey)
                if survey.event_count > 0 && survey.has_lost_its_rank() && sources.len() > 1 =>
            {
                let message = "no record that says which rank logged it is left";
                warnings.note_damage(
                    &Error::new(ErrorKind::Corrupt, message)
                        .at(preamble::LENGTH)
                        .in_file(survey.path()),
                );
            }
            Ok(survey) if survey.event_count > 0 => surveys.push(survey),
            Ok(survey) => warnings.merge(survey.warnings),
            Err(error) if matches!(error.kind(), ErrorKind::Cut | ErrorKind::Corrupt) => {
                warnings.note_damage(&error);
                first_damage.get_or_insert(error);
            }
            Err(error) => return Err(error),
        }
    }
    surveys.sort_by_cached_key(Survey::first_rank);
    first_damage.filter(|_| surveys.is_empty()).map_or(Ok(surveys), Err)
}

fn check_one_run(surveys: &[Survey<'_>]) -> Result<()> {
    /// A launcher may use a number again, as Hydra does its port, but hardly within an hour.
    const SAME_LAUNCH: u64 = 3600 * 1_000_000_000;
    let mut runs = surveys.iter().filter_map(|survey| Some((survey.world()?.global_id, survey)));
    let Some((run, first)) = runs.next() else { return Ok(()) };
    let is_of_same_launch = |other: &Survey<'_>| {
        other.launch().is_some_and(|launch| first.launch() == Some(launch))
            && other.starts_later_than(run).unsigned_abs() < SAME_LAUNCH
    };
    match runs.find(|&(id, other)| id != run && !is_of_same_launch(other)) {
        None => Ok(()),
        Some((_, other)) => Err(Error::new(
            ErrorKind::Mismatch,
            format!(
                "{} and {} are from different runs; give the files of one run",
                first.path().display(),
                other.path().display()
            ),
        )),
    }
}

/// Lists where each rank's records are in a merged file, and returns how many each has.
fn index_by_rank(
    survey: &Survey<'_>,
    slots: &Slots,
    communicators: &[Communicator],
    index: &mut Indexer,
    warnings: &mut Warnings,
) -> Result<Vec<(u32, Tally)>> {
    let mut lines: HashMap<(i32, u32), (u32, Tally)> = HashMap::default();
    for &(id, comm_rank) in &survey.lines {
        let comm = slots.of(id).local;
        let known = if comm == CommId::WORLD {
            Some(comm_rank)
        } else {
            communicators[comm.index()].world_rank(comm_rank)
        };
        if known.is_none() {
            warnings.warn(
                "unexplained_ranks",
                "communicator ranks that no record explains, taken as world ranks",
                || format!("{}, rank {comm_rank} of communicator {id}", survey.path().display()),
            );
        }
        lines.insert((id, comm_rank), (known.unwrap_or(comm_rank), Tally::default()));
    }
    let mut records = Reader::with_preamble(survey.source.bytes, survey.preamble.clone()).records();
    // Those of one block, each with its line and how many events it has.
    let mut stretches = Vec::<((i32, u32), Range<usize>, u64)>::new();
    let has_full_padding = survey.padding == Convention::Full;
    while records.cross_edge().is_some() {
        records.visit_block(
            #[inline(always)]
            |record, bytes| match stretches.last_mut() {
                Some((line, stretch, count)) if *line == record.line() => {
                    (stretch.end, *count) =
                        (bytes.end, *count + record.event_count(has_full_padding))
                }
                _ => stretches.push((record.line(), bytes, record.event_count(has_full_padding))),
            },
        );
        for (line, bytes, count) in stretches.drain(..) {
            if let Some((rank, total)) = lines.get_mut(&line) {
                let is_intact = survey.intact.is_none_or(|(offset, _)| bytes.end <= offset);
                total.add(Tally { events: count, intact: if is_intact { count } else { 0 } });
                index.push(*rank, &bytes)?;
            }
        }
    }
    let mut counts = std::collections::BTreeMap::<_, Tally>::new();
    for (rank, count) in lines.into_values() {
        counts.entry(rank).or_default().add(count);
    }
    Ok(counts.into_iter().collect())
}

/// Each world rank that has its `MPI_COMM_SELF` in the file, with that.
fn own_communicators(survey: &Survey<'_>, slots: &Slots) -> impl Iterator<Item = (u32, CommId)> {
    let own = survey.comms().filter(|comm| comm.kind == CommKind::SELF);
    own.filter_map(|comm| Some((valid_rank(comm.world_rank)?, slots.get(comm.id)?.comm)))
}

/// A rank's own `MPI_COMM_SELF` is the one place that names its host.
fn name_hosts(survey: &Survey<'_>, roster: &mut Roster) {
    for comm in survey
        .comms()
        .filter(|comm| comm.kind == CommKind::SELF && !comm.global_id.host().is_empty())
    {
        if let Some(rank) = valid_rank(comm.world_rank).and_then(|rank| roster.get_mut(rank)) {
            rank.host = Some(text(comm.global_id.host()));
        }
    }
}
