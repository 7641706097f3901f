//! Opening a Paraver trace: a pass for the collective calls, and a pass for the events.

use foldhash::HashMap;

use super::collectives::Collectives;
use super::files::{self, Kind};
use super::labels::{COLLECTIVE, Labels, MPI};
use super::threads::{Folded, Happening, Threads};
use super::{Header, Object, Reader, Record};
use crate::cargo::{CargoFormat, Value};
use crate::trace::{Importer, Source};
use crate::{
    Category, CategoryId, Counter, CounterId, Error, ErrorKind, EventKind, Fact, Mark, Place,
    Reading, Result, Shape, Site, SiteId, Size, Time,
};

/// The states of a thread that is idle or not yet created, and of one whose tracing is off.
const INACTIVE: [i64; 2] = [0, 2];
const TRACING_OFF: i64 = 14;

pub(crate) fn import<'a>(sources: &[Source<'a>], importer: &mut Importer<'a>) -> Result<()> {
    let only = |kind| match &Vec::from_iter(
        sources.iter().filter(|it| files::kind(it.bytes) == Some(kind)),
    )[..]
    {
        [first, second, ..] => {
            let (first, second) = (first.path.display(), second.path.display());
            Err(Error::new(
                ErrorKind::Mismatch,
                format!("{first} and {second} are of two Paraver traces; give one at a time"),
            ))
        }
        found => Ok(found.first().map(|source| **source)),
    };
    let source = only(Kind::Records)?.unwrap_or(sources[0]);
    let reader = Reader::new(source.bytes).map_err(|error| error.in_file(source.path))?;
    let mut labels = Labels::default();
    only(Kind::Labels)?.into_iter().for_each(|it| labels.read_pcf(it.bytes));
    only(Kind::Names)?.into_iter().for_each(|it| labels.read_row(it.bytes));
    importer.begin(source);
    importer.knowledge.declare(Fact::EveryMessage);

    let tasks = Tasks::new(reader.header());
    let survey = survey(&reader, &tasks, &labels).map_err(|error| error.in_file(source.path))?;
    if survey.is_cut {
        importer.roster.mark_cut(&source);
    }
    let (categories, counters, totals, sites) = Default::default();
    let mut run =
        Run { labels: &labels, tasks: &tasks, survey, categories, counters, totals, sites };
    let mut threads = Threads::new(&labels);
    for record in reader.records() {
        match record {
            Ok(record) => run.record(record, &mut threads, importer)?,
            Err(error) => importer.damage(error),
        }
    }
    threads.finish(&mut |folded| run.folded(folded, importer))?;
    importer.roster.claim_world_size(tasks.count());
    for (task, number) in reader.header().applications.iter().flatten().zip(0..) {
        importer
            .roster
            .get_mut(number)
            .into_iter()
            .for_each(|rank| rank.host = labels.host(task.node));
    }
    Ok(())
}

/// The tasks of all applications, numbered as one world.
struct Tasks {
    /// The first rank of each application, and then the number of ranks.
    firsts: Vec<u32>,
    ticks_per_second: f64,
}

impl Tasks {
    fn new(header: &Header) -> Self {
        let mut firsts = vec![0];
        header
            .applications
            .iter()
            .for_each(|tasks| firsts.push(firsts[firsts.len() - 1] + tasks.len() as u32));
        Self { firsts, ticks_per_second: header.ticks_per_second as f64 }
    }

    fn count(&self) -> u32 {
        self.firsts[self.firsts.len() - 1]
    }

    fn rank(&self, application: u32, task: i64) -> Option<u32> {
        let &[first, end] =
            self.firsts.get(application.checked_sub(1)? as usize..)?.first_chunk()?;
        u32::try_from(task).ok()?.checked_sub(1).filter(|&it| it < end - first).map(|it| first + it)
    }

    fn place(&self, object: Object) -> Option<Place> {
        Some(Place::world(
            self.rank(object.application, object.task.into())?,
            object.thread.checked_sub(1)?,
        ))
    }

    fn application(&self, place: Place) -> u32 {
        self.firsts.partition_point(|&first| first <= place.rank) as u32
    }

    fn time(&self, ticks: u64) -> Time {
        Time::from_seconds(ticks as f64 / self.ticks_per_second)
    }
}

#[derive(Default)]
struct Survey {
    collectives: Collectives,
    /// Whether Paraver's cutter has made it from a longer trace.
    is_cut: bool,
    has_calls: bool,
}

fn survey(reader: &Reader<'_>, tasks: &Tasks, labels: &Labels) -> Result<Survey> {
    let (mut survey, mut threads, mut defined) =
        (Survey::default(), Threads::new(labels), Vec::new());
    let mut note = |folded| {
        if let Folded::State(call, end) = folded {
            survey.has_calls |= MPI.contains(&call.kind);
            if call.kind == COLLECTIVE {
                survey.collectives.survey(tasks.application(call.place), &call, end);
            }
        }
        Ok(())
    };
    for record in reader.records().flatten() {
        match record {
            Record::Communicator { application, id, tasks: members } => {
                defined.push((
                    (application, id),
                    members.into_iter().filter_map(|it| tasks.rank(application, it)).collect(),
                ));
            }
            Record::Events { object, time, events } => {
                tasks
                    .place(object)
                    .map_or(Ok(()), |place| threads.push(place, time, &events, &mut note))?;
            }
            Record::Other(line) => survey.is_cut |= line.windows(8).any(|word| word == b":CUTTER:"),
            _ => {}
        }
    }
    threads.finish(&mut note)?;
    defined.into_iter().for_each(|(id, ranks)| survey.collectives.define(id, ranks, tasks.count()));
    survey.collectives.settle(survey.is_cut);
    Ok(survey)
}

/// What tells categories apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Activity(i64),
    State(i64, i64),
    Instant(i64),
}

struct Run<'r> {
    labels: &'r Labels,
    tasks: &'r Tasks,
    survey: Survey,
    categories: HashMap<Key, CategoryId>,
    counters: HashMap<i64, CounterId>,
    totals: HashMap<(Place, CounterId), f64>,
    sites: HashMap<Site, SiteId>,
}

impl Run<'_> {
    fn record(
        &mut self,
        record: Record<'_>,
        threads: &mut Threads<'_>,
        importer: &mut Importer<'_>,
    ) -> Result<()> {
        let tasks = self.tasks;
        let mut place = |object: Object| {
            let (what, place) =
                ("records of tasks that the header lacks, skipped", tasks.place(object));
            let example = || {
                format!(
                    "application {}, task {}, thread {}",
                    object.application, object.task, object.thread
                )
            };
            importer.warnings.add("unknown_tasks", what, place.is_none().into(), true, example);
            place
        };
        match record {
            Record::Events { object, time, events } => place(object).map_or(Ok(()), |place| {
                threads.push(place, time, &events, &mut |it| self.folded(it, importer))
            }),
            Record::State { object, begin, end, state } => place(object).map_or(Ok(()), |place| {
                self.activity(place, [begin, end].map(|it| tasks.time(it)), state, importer)
            }),
            // A message can leave once its send is entered, and has arrived at its physical receive.
            Record::Communication { send, receive, bytes, tag } => {
                match (place(send.object), place(receive.object)) {
                    (Some(from), Some(to)) => {
                        let (sent, received) =
                            (tasks.time(send.logical), tasks.time(receive.physical));
                        importer.message(
                            (sent, from),
                            (received, to),
                            tag as i32,
                            Size::from_bytes(bytes),
                        )
                    }
                    _ => Ok(()),
                }
            }
            Record::Communicator { .. } | Record::Other(_) => Ok(()),
        }
    }

    /// Paraver's states repeat what the calls say, so they are shown only where there are no calls.
    fn activity(
        &mut self,
        place: Place,
        times: [Time; 2],
        state: i64,
        importer: &mut Importer<'_>,
    ) -> Result<()> {
        if state == TRACING_OFF && place.thread == 0 {
            importer.by_time(times[0], place, EventKind::Pause)?;
            importer.by_time(times[1], place, EventKind::Resume)
        } else if self.survey.has_calls || INACTIVE.contains(&state) {
            Ok(())
        } else {
            let category = self.category(Key::Activity(state), importer);
            importer.state(times, place, Mark::new(category, &[]))
        }
    }

    fn folded(&mut self, folded: Folded, importer: &mut Importer<'_>) -> Result<()> {
        match folded {
            Folded::State(start, end) => self.state(&start, end, importer),
            Folded::Instant(event) => {
                let mut cargo = Vec::new();
                Value::I64(event.value).pack(&mut cargo)?;
                Value::Text(
                    self.labels.value(event.kind, event.value).unwrap_or_default().as_bytes(),
                )
                .pack(&mut cargo)?;
                let mark = Mark::new(self.category(Key::Instant(event.kind), importer), &cargo);
                let kind = EventKind::Instant(Mark { site: self.site(&event, importer), ..mark });
                importer.by_time(self.tasks.time(event.time), event.place, kind)
            }
            Folded::Counter(Happening { place, time, kind, value, .. }) => {
                let counter = *self.counters.entry(kind).or_insert_with(|| {
                    importer.counters.push(Counter {
                        name: self.labels.counter_name(kind),
                        unit: String::new(),
                        is_cumulative: true,
                    });
                    CounterId(importer.counters.len() as u32 - 1)
                });
                let total = self.totals.entry((place, counter)).or_default();
                *total += value as f64;
                importer.by_time(
                    self.tasks.time(time),
                    place,
                    EventKind::Counter(Reading { counter, value: *total }),
                )
            }
            // The cutter ends every type at the end of its cut, whether or not it is open.
            Folded::Unstarted(end) => {
                let (what, count) =
                    ("ends of states that never started, left out", u64::from(!self.survey.is_cut));
                importer.warnings.warn_many("unstarted_states", what, count, || {
                    format!("{:?} on {}", self.labels.type_name(end.kind), end.place)
                });
                importer.by_time(self.tasks.time(end.time), end.place, EventKind::Alive)
            }
        }
    }

    fn state(
        &mut self,
        start: &Happening,
        end: Option<u64>,
        importer: &mut Importer<'_>,
    ) -> Result<()> {
        let application = self.tasks.application(start.place);
        let described = (start.kind == COLLECTIVE)
            .then(|| self.survey.collectives.describe(application, start, importer));
        let (place, details) = described.flatten().unzip();
        let (place, time) = (place.unwrap_or(start.place), self.tasks.time(start.time));
        let mark = Mark::new(self.category(Key::State(start.kind, start.value), importer), &[]);
        let mark = Mark { site: self.site(start, importer), ..mark };
        match end {
            Some(end) => importer.state([time, self.tasks.time(end)], place, mark)?,
            None => importer.unfinished_state([time, Time::from_seconds(f64::MAX)], place, mark)?,
        }
        details
            .map_or(Ok(()), |details| importer.by_time(time, place, EventKind::Collective(details)))
    }

    fn category(&mut self, key: Key, importer: &mut Importer<'_>) -> CategoryId {
        *self.categories.entry(key).or_insert_with(|| {
            importer.add_category(match key {
                Key::Activity(state) => {
                    Category::new(Shape::State, self.labels.activity_name(state), None)
                        .acting_as(None)
                }
                Key::State(kind, value) => {
                    Category::new(Shape::State, self.labels.state_name(kind, value), None)
                }
                Key::Instant(kind) => {
                    let mut category =
                        Category::new(Shape::Instant, self.labels.type_name(kind), None);
                    category.format = CargoFormat::new("value=%l label=%s");
                    category
                }
            })
        })
    }

    fn site(&mut self, event: &Happening, importer: &mut Importer<'_>) -> Option<SiteId> {
        let frames = Some(self.labels.frames((event.kind, event.value), &event.details))
            .filter(|it| !it.is_empty())?;
        Some(*self.sites.entry(Site { frames }).or_insert_with_key(|site| {
            importer.sites.push(site.clone());
            SiteId::from_index(importer.sites.len() as u32 - 1)
        }))
    }
}
