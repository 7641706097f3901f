//! Opening files as one trace: each is indexed by itself, and then their numbers are made common.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use foldhash::{HashMap, HashSet};

use super::Reader;
use super::events::{Mapping, Streams};
use super::index::{Entry, NEVER, NONE, Texts};
use super::naming::{natural, order_threads, rank_in_name, thread_name};
use super::pytorch::{self, Calls};
use super::scan::{File, LATEST, Label, scan};
use crate::cargo::CargoFormat;
use crate::mpi::Function;
use crate::trace::{Contents, Layout, Roster, Scratch, Source};
use crate::{
    Category, CategoryId, Communicator, Counter, CounterId, Error, ErrorKind, Fact, OpenOptions,
    Result, Shape, Warnings, limits,
};

/// Times count from the last multiple of this many nanoseconds, which is midnight if they are Unix
/// times. Seconds since 1970 would lose all below a quarter of a microsecond.
const DAY: i64 = 86_400_000_000_000;

fn mentions(head: &[u8], keys: &[&str]) -> bool {
    let has = |key: &&str| head.windows(key.len()).any(|part| part == key.as_bytes());
    Reader::new(head).is_ok() && keys.iter().any(has)
}

pub(crate) fn sniff_pytorch(head: &[u8]) -> Option<Layout> {
    let keys = [
        r#""deviceProperties""#,
        r#""distributedInfo""#,
        r#""baseTimeNanoseconds""#,
        r#""traceName""#,
        r#""External id""#,
    ];
    // What `trace-convert` makes of such files has those keys too, and names its processes so.
    (mentions(head, &keys) && !mentions(head, &[r#", pid""#])).then_some(Layout::PerRank)
}

/// A folder does not stand for such files, since they may be what its logs were converted to.
pub(crate) fn sniff(head: &[u8]) -> Option<Layout> {
    mentions(head, &[r#""traceEvents""#, r#""ph""#]).then_some(Layout::Merged)
}

/// A file that has been read.
struct Indexed<'a> {
    source: Source<'a>,
    file: File<'a>,
    /// Its processes that have events, or all of them as one.
    parts: Vec<Part>,
    texts: [Range<usize>; 2],
    calls: Calls,
}

/// What becomes a rank.
struct Part {
    process: u32,
    entries: Range<usize>,
    threads: Vec<u32>,
    events: u64,
    first_time: i64,
}

pub(crate) fn open(
    sources: &[Source<'_>],
    options: &OpenOptions,
    is_pytorch: bool,
) -> Result<(Contents, Streams)> {
    let mut sources = sources.to_vec();
    sources.sort_by(|a, b| {
        natural(&a.path.to_string_lossy()).cmp(&natural(&b.path.to_string_lossy()))
    });
    let named: Vec<_> = sources.iter().map(|source| rank_in_name(source.path)).collect();
    let are_named = named.iter().flatten().collect::<HashSet<_>>().len() == sources.len();
    let is_one_rank = is_pytorch || are_named;
    let shared = Mutex::new([Scratch::new(options), Scratch::new(options)]);
    let files = options.map(&sources, |&source| {
        index(source, (is_one_rank, is_pytorch), options, &shared)
            .map_err(|error| error.in_file(source.path))
    });
    let mut files = files.into_iter().collect::<Result<Vec<_>>>()?;
    // The keys of an object have no order, so a file may tell only after its events whose it is.
    if !is_pytorch && files.iter().all(|it| pytorch::rank_of(&it.file).is_some()) {
        drop((files, shared));
        return open(&sources, options, true);
    }

    let mut contents = Contents {
        categories: Vec::new(),
        communicators: vec![Communicator::default()],
        sites: Vec::new(),
        stacks: Default::default(),
        counters: Vec::new(),
        knowledge: Default::default(),
        roster: Roster::default(),
        warnings: Warnings::default(),
    };
    let stated = files.iter().zip(named).map(|(it, named)| {
        pytorch::rank_of(&it.file).filter(|_| is_pytorch).or(named.filter(|_| are_named))
    });
    let stated: Option<Vec<_>> = stated.collect();
    if stated.is_none() && is_pytorch && files.len() > 1 {
        let what =
            "files that do not say which rank they are of, numbered in the order of their names";
        contents.warnings.warn_many("guessed_ranks", what, files.len() as u64, || {
            sources[0].path.display().to_string()
        });
    }
    let first_times =
        files.iter().flat_map(|it| it.parts.iter().map(|part| part.first_time + it.file.base));
    let origin = first_times.min().unwrap_or(0) / DAY * DAY;

    let mut catalog = Catalog { is_pytorch, ..Catalog::default() };
    let (mut mappings, mut ranks, mut members) = (Vec::new(), HashMap::default(), Vec::new());
    for (position, indexed) in files.iter_mut().enumerate() {
        contents.warnings.merge(std::mem::take(&mut indexed.file.warnings));
        let mut mapping = catalog.map(indexed, origin);
        let Indexed { source, file, parts, calls, .. } = indexed;
        parts.sort_by(|a, b| {
            natural(&file.processes[a.process as usize].id)
                .cmp(&natural(&file.processes[b.process as usize].id))
        });
        for part in parts {
            let number = stated.as_ref().map_or(ranks.len() as u32, |stated| stated[position]);
            enrol(number, (source, file, part), is_pytorch, &mut mapping, &mut contents.roster)?;
            ranks.insert(number, (position, part.entries.clone()));
            members.extend(is_pytorch.then(|| (number, position, std::mem::take(calls))));
        }
        if file.has_links {
            contents.knowledge.declare(Fact::Links);
        }
        mappings.push(mapping);
    }
    if is_pytorch {
        members.sort_by_key(|member| member.0);
        let job: Vec<_> = members
            .iter()
            .map(|(rank, position, calls)| pytorch::Member {
                rank: *rank,
                file: &files[*position].file,
                calls,
            })
            .collect();
        let all = pytorch::match_calls(&job, stated.is_some(), &mut catalog, &mut contents);
        for ((rank, position, _), details) in members.iter().zip(all) {
            let events = details.iter().filter(|it| it.collective.is_some() || it.half.is_some());
            contents
                .roster
                .get_mut(*rank)
                .into_iter()
                .for_each(|rank| rank.events += events.clone().count() as u64);
            mappings[*position].calls = details;
        }
    }
    (contents.categories, contents.counters) = (catalog.categories, catalog.counters);
    let [entries, texts] = shared.into_inner().unwrap_or_else(PoisonError::into_inner);
    Ok((
        contents,
        Streams { entries: entries.finish()?, texts: texts.finish()?, files: mappings, ranks },
    ))
}

/// Reads a file, and moves its entries and texts to those that all files share.
fn index<'a>(
    source: Source<'a>,
    (is_one_rank, is_pytorch): (bool, bool),
    options: &OpenOptions,
    shared: &Mutex<[Scratch; 2]>,
) -> Result<Indexed<'a>> {
    let (mut file, mut index) = scan(source, is_one_rank, options)?;
    let entries = index.entries.items_mut::<Entry>();
    let mut length = entries.partition_point(|entry| entry.process != NONE);
    let mut calls = Calls::default();
    if is_pytorch {
        length -=
            usize::from(pytorch::ends_absurdly_late(&entries[..length], &mut file, source.path));
        calls = Calls::find(
            &mut entries[..length],
            Texts([source.bytes, &index.mended, &index.joined]),
            &file,
        );
    }
    let entries = &entries[..length];
    let last_time = |it: &Entry| if it.is_state() && it.end != NEVER { it.end } else { it.start };
    if entries.iter().any(|it| last_time(it) >= LATEST - file.base) {
        return Err(Error::new(
            ErrorKind::Limit,
            "its times lie after the year 2096; if they count from 1970, take baseTimeNanoseconds out",
        ));
    }

    let append = |which: usize, bytes: &[u8]| {
        let scratch = &mut shared.lock().unwrap_or_else(PoisonError::into_inner)[which];
        let start = scratch.len();
        bytes
            .chunks(1 << 18)
            .try_for_each(|chunk| scratch.push(chunk))
            .map(|()| start..scratch.len())
    };
    let mut next = append(0, bytemuck::cast_slice(entries))?.start / size_of::<Entry>();
    let mut is_listed = vec![false; file.threads.len()];
    let part = |entries: &[Entry]| {
        let mut part = Part {
            process: entries[0].process,
            entries: next..next + entries.len(),
            threads: Vec::new(),
            events: 0,
            first_time: entries[0].start,
        };
        next += entries.len();
        for entry in entries {
            part.events += 1 + u64::from(entry.is_state() && entry.end != NEVER);
            if !std::mem::replace(&mut is_listed[entry.thread as usize], true) {
                part.threads.push(entry.thread);
            }
        }
        part
    };
    let parts = entries.chunk_by(|a, b| a.process == b.process).map(part).collect();
    let texts = [append(1, &index.mended)?, append(1, &index.joined)?];
    Ok(Indexed { source, file, parts, texts, calls })
}

/// Makes `part` the rank of this `number`, and numbers its threads.
fn enrol(
    number: u32,
    (source, file, part): (&Source<'_>, &File<'_>, &mut Part),
    is_pytorch: bool,
    mapping: &mut Mapping,
    roster: &mut Roster,
) -> Result<()> {
    if number >= limits::RANKS || part.threads.len() > limits::THREADS as usize {
        let message = format!(
            "it passes the limit of {} ranks, or of {} threads in a rank",
            limits::RANKS,
            limits::THREADS
        );
        return Err(Error::new(ErrorKind::Limit, message).in_file(source.path));
    }
    let main = is_pytorch.then(|| pytorch::main_process(file)).flatten();
    order_threads(file, main, &mut part.threads);
    if file.is_cut {
        roster.mark_cut(source);
    }
    let rank = roster.enrol(number, source)?;
    (rank.host, rank.events, rank.threads) =
        (file.host.clone(), part.events, part.threads.len() as u32);
    for (&thread, number) in part.threads.iter().zip(0..) {
        mapping.threads[thread as usize] = number;
        rank.thread_names
            .push(Some(thread_name(file, main, thread)).filter(|name| !name.is_empty()));
    }
    Ok(())
}

/// The categories and counters of all files.
#[derive(Default)]
pub(super) struct Catalog {
    is_pytorch: bool,
    categories: Vec<Category>,
    category_ids: HashMap<(Label, Option<Function>), CategoryId>,
    counters: Vec<Counter>,
    counter_ids: HashMap<String, CounterId>,
}

impl Catalog {
    /// The category of `label` as a call of `function`. A name alone never makes a state a call,
    /// since nothing says which ranks such a call is among.
    pub fn category(&mut self, label: &Label, function: Option<Function>) -> CategoryId {
        *self.category_ids.entry((label.clone(), function)).or_insert_with(|| {
            let mut category = category_of(label).acting_as(function);
            if self.is_pytorch && function.is_none() && label.shape == Shape::State {
                category.purpose = pytorch::purpose(label);
            }
            self.categories.push(category);
            CategoryId(self.categories.len() as u32 - 1)
        })
    }

    fn counter(&mut self, name: &str) -> CounterId {
        *self.counter_ids.entry(name.to_owned()).or_insert_with(|| {
            self.counters.push(Counter {
                name: name.to_owned(),
                unit: String::new(),
                is_cumulative: false,
            });
            CounterId(self.counters.len() as u32 - 1)
        })
    }

    fn map(&mut self, Indexed { source, file, texts, .. }: &Indexed<'_>, origin: i64) -> Mapping {
        Mapping {
            source: source.index,
            texts: texts.clone(),
            shift: file.base - origin,
            categories: file.labels.iter().map(|label| self.category(label, None)).collect(),
            counters: file.counters.iter().map(|name| self.counter(name)).collect(),
            threads: vec![0; file.threads.len()],
            calls: Vec::new(),
        }
    }
}

/// A category whose cargoes are JSON.
pub(super) fn category_of(label: &Label) -> Category {
    let mut category = Category::new(label.shape, label.name.clone(), None);
    category.format = CargoFormat::json();
    category.group = Some(label.group.clone()).filter(|group| !group.is_empty());
    category
}
