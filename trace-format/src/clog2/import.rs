//! Opening a set of CLOG2 files as one trace.

use std::ops::Range;
use std::thread;

use foldhash::HashMap;

use super::communicators::{self, Slots};
use super::declarations::Declarations;
use super::events::{File, Streams};
use super::index::Indexer;
use super::note::Note;
use super::padding::Convention;
use super::raw::RawRecord;
use super::record::code;
use super::survey::{Survey, valid_rank};
use super::{CommKind, Preamble, Reader, Shared, definitions, preamble};
use crate::bytes::text;
use crate::trace::{Contents, Layout, OpenOptions, Roster, Source};
use crate::{CommId, Communicator, Error, ErrorKind, Result, Warnings};

/// The most threads that survey files.
const THREADS: usize = 4;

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
    let mut surveys = survey_all(sources, options.thread_count().min(THREADS), &mut warnings)?;
    check_one_run(&surveys)?;
    for survey in &mut surveys {
        warnings.merge(std::mem::take(&mut survey.warnings));
    }
    let shared = options.part.as_ref().map(|part| &part.shared);
    let (categories, meanings) = match shared {
        Some(shared) => shared.categories(),
        None => definitions::resolve(&surveys, &mut warnings),
    };
    let known = shared.map_or_else(|| vec![Communicator::default()], Shared::communicators);
    let (communicators, slots) = communicators::resolve(&surveys, known, &mut warnings);

    let mut roster = Roster::default();
    roster.claim_world_size(shared.map_or(0, |shared| shared.world_size));
    let mut index = Indexer::new(options);
    let mut declarations = Declarations::new(shared.map_or(&[], |it| &it.clock_origins));
    let mut files = Vec::new();
    for (survey, slots) in surveys.iter().zip(slots) {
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
            rank.complete = survey.complete;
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
            slots,
            declared: declarations.read(survey, &ranks, &mut roster, &mut warnings),
            ranks,
        });
    }
    let streams = Streams::new(files, meanings, index.finish()?);
    let (sites, knowledge) = declarations.finish();
    Ok((
        Contents {
            categories,
            communicators,
            sites,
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
    threads: usize,
    warnings: &mut Warnings,
) -> Result<Vec<Survey<'a>>> {
    let survey_each =
        |sources: &[Source<'a>]| sources.iter().copied().map(Survey::of).collect::<Vec<_>>();
    let results = thread::scope(|scope| {
        let mut shares = sources.chunks(sources.len().div_ceil(threads));
        let own = shares.next().unwrap_or_default();
        let others: Vec<_> = shares.map(|share| scope.spawn(move || survey_each(share))).collect();
        let mut results = survey_each(own);
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });

    let mut surveys = Vec::new();
    let mut first_damage = None;
    for result in results {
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
    let mut runs =
        surveys.iter().filter_map(|survey| Some((survey.world()?.global_id, survey.path())));
    let Some((run, first)) = runs.next() else { return Ok(()) };
    match runs.find(|other| other.0 != run) {
        None => Ok(()),
        Some((_, other)) => Err(Error::new(
            ErrorKind::Mismatch,
            format!(
                "{} and {} are from different runs; give the files of one run",
                first.display(),
                other.display()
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
        let comm = slots[&id].local;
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
                        (bytes.end, *count + event_count(record, has_full_padding))
                }
                _ => stretches.push((record.line(), bytes, event_count(record, has_full_padding))),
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

/// How many events a record stands for, in a file whose padding is or is not of version 2.
#[inline(always)]
fn event_count(record: RawRecord<'_>, has_full_padding: bool) -> u64 {
    match record.code {
        code::EVENT | code::CARGO | code::MESSAGE => {
            1 + u64::from(has_full_padding && record.padding().request().is_some())
        }
        code::SOURCE => Note::of(record).map_or(1, |note| note.event_count() as u64),
        _ => 1,
    }
}

/// A rank's own `MPI_COMM_SELF` is the one place that names its host.
fn name_hosts(survey: &Survey<'_>, roster: &mut Roster) {
    for comm in survey
        .comms
        .iter()
        .filter(|comm| comm.kind == CommKind::SELF && !comm.global_id.host().is_empty())
    {
        if let Some(rank) = valid_rank(comm.world_rank).and_then(|rank| roster.get_mut(rank)) {
            rank.host = Some(text(comm.global_id.host()));
        }
    }
}
