//! Reading back what `trace-convert` wrote for Perfetto, with its ranks, calls and messages.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::index::object_of;
use super::open::category_of;
use super::scan::Label;
use super::{Event, Json, Reader, Record};
use crate::mpi::Operation;
use crate::trace::{Importer, Source};
use crate::{
    CategoryId, Collective, CommId, Counter, CounterId, Direction, EventKind, Fact, Frame, Half,
    Link, Mark, Pairing, Place, Polling, Reading, Result, Shape, Site, SiteId, Size, Time, limits,
};

/// Whether the first event names a process as the export does.
pub(crate) fn is_export(bytes: &[u8]) -> bool {
    let head = bytes.get(..1024).unwrap_or(bytes);
    events(head).next().is_some_and(|event| process_of(&event).is_some())
}

fn events(bytes: &[u8]) -> impl Iterator<Item = Event<'_>> {
    let records = Reader::new(bytes).into_iter().flat_map(|reader| reader.records());
    records
        .filter_map(|record| if let Ok(Record::Event(event)) = record { Some(event) } else { None })
}

/// The number and any name in a text such as `rank 3 (node01)`.
fn numbered<'t>(text: &'t str, word: &str) -> Option<(u32, Option<&'t str>)> {
    let text = text.strip_prefix(word)?;
    let (number, name) = text
        .split_once(" (")
        .map_or((text, None), |(number, name)| (number, name.strip_suffix(')')));
    Some((number.parse().ok()?, name))
}

/// The rank and the host in an event that names a process.
fn process_of(event: &Event<'_>) -> Option<(u32, Option<String>)> {
    let name =
        event.arguments().get("name").string().filter(|_| event.name().text() == "process_name")?;
    let (rank, host) = numbered(name.strip_suffix(", pid")?, "rank ")?;
    Some((rank, host.map(str::to_owned)))
}

/// The thread and its name in an event that names one of its tracks.
fn thread_of(event: &Event<'_>) -> Option<(u32, Option<String>)> {
    let name =
        event.arguments().get("name").string().filter(|_| event.name().text() == "thread_name")?;
    let name = name.strip_suffix(", tid")?;
    let is_row = |row: &str| {
        ["overlapping ", "depth ", "log paused", "samples"].iter().any(|it| row.starts_with(it))
    };
    let name = name.rsplit_once(" (").filter(|(_, row)| is_row(row)).map_or(name, |(name, _)| name);
    numbered(name, "thread ").map(|(thread, name)| (thread, name.map(str::to_owned)))
}

pub(crate) fn import<'a>(sources: &[Source<'a>], importer: &mut Importer<'a>) -> Result<()> {
    let mut run = Run::default();
    let mut communicators = BTreeMap::<u32, Vec<(u32, u32)>>::new();
    for event in sources.iter().flat_map(|source| events(source.bytes)) {
        if let Some((rank, (comm, comm_rank))) = rank_of(&event).zip(communicator_of(&event))
            && run.comm_ranks.insert((comm, rank), comm_rank).is_none()
        {
            communicators.entry(comm).or_default().push((comm_rank, rank));
        }
    }
    for comm in 1..=communicators.keys().next_back().copied().unwrap_or(0) {
        importer.add_communicator(communicators.remove(&comm).unwrap_or_default());
    }
    for &source in sources {
        importer.begin(source);
        for record in Reader::new(source.bytes)?.records() {
            match record {
                Ok(Record::Event(event)) => run.event(&event, importer)?,
                Ok(Record::Member(..)) => {}
                Err(error) => importer.damage(error),
            }
        }
        run.threads.clear();
        run.links.clear();
        std::mem::take(&mut run.ends)
            .into_values()
            .try_for_each(|end| end.import_alone(None, importer))?;
    }
    for (number, host) in run.hosts {
        importer.roster.get_mut(number).into_iter().for_each(|rank| rank.host.clone_from(&host));
    }
    for ((number, thread), name) in run.thread_names {
        if let Some(rank) = importer.roster.get_mut(number).filter(|rank| thread < rank.threads) {
            rank.thread_names.resize(rank.threads as usize, None);
            rank.thread_names[thread as usize] = Some(name);
        }
    }
    Ok(())
}

/// Process 0 holds the analysis, which is no part of the trace.
fn rank_of(event: &Event<'_>) -> Option<u32> {
    u32::try_from(event.process().integer()?).ok()?.checked_sub(1)
}

/// The communicator of a call that is not on the world, and the caller's rank in it.
fn communicator_of(event: &Event<'_>) -> Option<(u32, u32)> {
    let mut numbers = event
        .communicator()
        .items()
        .map(|it| u32::try_from(it.integer()?).ok().filter(|&it| it < limits::RANKS));
    Some((numbers.next()??, numbers.next()??)).filter(|(comm, _)| *comm > 0)
}

fn seconds(nanoseconds: i64) -> Time {
    Time::from_seconds(nanoseconds as f64 / 1e9)
}

#[derive(Default)]
struct Run {
    hosts: Vec<(u32, Option<String>)>,
    thread_names: Vec<((u32, u32), String)>,
    /// By `tid`.
    threads: HashMap<Option<i64>, u32>,
    /// By communicator and world rank.
    comm_ranks: HashMap<(u32, u32), u32>,
    categories: HashMap<Label, CategoryId>,
    counters: HashMap<Counter, CounterId>,
    sites: HashMap<Site, SiteId>,
    /// By `bind_id`, the ends of messages whose other end has yet to come.
    ends: BTreeMap<i64, End>,
    /// By their id in the file, the numbers of the links whose other end has yet to come.
    links: HashMap<Option<i64>, u64>,
    link_count: u64,
}

/// One end of a message.
#[derive(Clone, Copy)]
struct End {
    direction: Direction,
    at: (Time, Place),
    tag: i32,
    size: Size,
}

impl End {
    /// Its number is one that no half of the other side has, so it stays without a partner.
    fn import_alone(self, peer: Option<i64>, importer: &mut Importer<'_>) -> Result<()> {
        let peer = peer.and_then(|peer| peer.try_into().ok()).unwrap_or(-1);
        let half = Half::world(self.direction, peer, self.tag, self.size);
        let pairing = Pairing::Known(u32::MAX - 1 - self.direction as u32);
        importer.by_time(self.at.0, self.at.1, EventKind::Message(Half { pairing, ..half }))
    }
}

impl Run {
    fn event(&mut self, event: &Event<'_>, importer: &mut Importer<'_>) -> Result<()> {
        let Some(rank) = rank_of(event) else { return Ok(()) };
        if event.phase() == b'M' {
            self.hosts.extend(process_of(event));
            if let Some((thread, name)) = thread_of(event) {
                self.threads.insert(event.thread().integer(), thread);
                self.thread_names.extend(name.map(|name| ((rank, thread), name)));
            }
            return Ok(());
        }
        let place =
            Place::world(rank, self.threads.get(&event.thread().integer()).copied().unwrap_or(0));
        // The importer reports a time that is missing as one that no clock could give.
        let start = event.time().nanoseconds().unwrap_or(i64::MAX);
        let (time, name) = (seconds(start), event.name().text());
        let end = seconds(start.saturating_add(event.duration().nanoseconds().unwrap_or(0)));
        match (event.phase(), &*event.category().text(), &*name) {
            (b'X', "wait", name) if name.contains(", due to rank ") => Ok(()),
            // How long a sample is drawn is not the time that it stood for.
            (b'X', "sample", _) => Ok(()),
            (b'X', "pause", "log paused") => {
                importer.by_time(time, place, EventKind::Pause)?;
                importer.by_time(end, place, EventKind::Resume)
            }
            (b'X', "", "send" | "receive")
                if end == time && event.arguments().get("tag").integer().is_some() =>
            {
                let direction = if name == "send" { Direction::Send } else { Direction::Receive };
                self.message_end(event, direction, start, place, importer)
            }
            (b'X', ..) => self.mark(event, Shape::State, [time, end], place, importer),
            (b'i', ..) => self.mark(event, Shape::Instant, [time, end], place, importer),
            (b'C', ..) => self.counter(event, time, place, importer),
            (phase @ (b's' | b'f'), ..) => {
                let direction = if phase == b's' { Direction::Send } else { Direction::Receive };
                let next = self.link_count;
                let id = match self.links.remove(&event.id().integer()) {
                    Some(id) => id,
                    None => *self.links.entry(event.id().integer()).or_insert(next),
                };
                self.link_count += u64::from(id == next);
                let category = self.category(event, Shape::Instant, importer);
                importer.knowledge.declare(Fact::Links);
                importer.by_time(time, place, EventKind::Link(Link { id, direction, category }))
            }
            _ => {
                let what = "events of a kind that is not read, left out";
                importer
                    .warnings
                    .warn("unknown_events", what, || format!("byte {}", event.offset()));
                Ok(())
            }
        }
    }

    fn category(
        &mut self,
        event: &Event<'_>,
        shape: Shape,
        importer: &mut Importer<'_>,
    ) -> CategoryId {
        let label = Label {
            shape,
            group: event.category().text().into(),
            name: event.name().text().into(),
        };
        *self
            .categories
            .entry(label)
            .or_insert_with_key(|label| importer.add_category(category_of(label)))
    }

    fn on_communicator(&self, place: Place, comm: u32) -> Place {
        let comm_rank = self.comm_ranks.get(&(comm, place.rank));
        comm_rank.map_or(place, |&comm_rank| Place { comm: CommId(comm), comm_rank, ..place })
    }

    /// A state or an instant. What the export added to its cargo is taken out again.
    fn mark(
        &mut self,
        event: &Event<'_>,
        shape: Shape,
        times: [Time; 2],
        place: Place,
        importer: &mut Importer<'_>,
    ) -> Result<()> {
        let category = self.category(event, shape, importer);
        let operation = importer.category_mut(category).operation();
        let is_collective = matches!(operation, Some(Operation::Collective(_)));
        let place =
            communicator_of(event).map_or(place, |(comm, _)| self.on_communicator(place, comm));
        let mut members = Vec::new();
        event.arguments().for_each_member(|name, value| members.push((name.0, value.as_bytes())));
        let mut take = |wanted: &str, is_added: bool| {
            let at = members.iter().rposition(|member| is_added && member.0 == wanted.as_bytes());
            at.map_or(Json::default(), |at| Json::new(members.remove(at).1))
        };
        let is_unfinished = take("unfinished", shape == Shape::State).as_bytes() == b"true";
        let collective = take("bytes", is_collective)
            .integer()
            .map(|bytes| Collective::new(take("root", true).integer().unwrap_or(-1) as i32, bytes));
        let polling = take("calls", operation.is_some()).integer().map(|calls| Polling {
            calls: calls as u64,
            elsewhere: take("elsewhere_s", true).number().unwrap_or(0.0),
        });
        take("call_path", operation.is_some());
        let site = take("site", operation.is_some())
            .string()
            .map(|site| self.site(&site, take("function", true), importer));
        let cargo = object_of(members);
        let mark = Mark { site, ..Mark::new(category, &cargo) };
        let [start, end] = times;
        match shape {
            Shape::Instant => importer.by_time(start, place, EventKind::Instant(mark))?,
            Shape::State if is_unfinished => {
                importer.unfinished_state(times, place, mark)?;
                importer.by_time(end, place, EventKind::Alive)?;
            }
            Shape::State => importer.state(times, place, mark)?,
        }
        let details = collective
            .map(EventKind::Collective)
            .into_iter()
            .chain(polling.map(EventKind::Polling));
        details.into_iter().try_for_each(|kind| importer.by_time(start, place, kind))
    }

    fn site(&mut self, text: &str, function: Json<'_>, importer: &mut Importer<'_>) -> SiteId {
        let source = text
            .rsplit_once(':')
            .and_then(|(file, line)| Some((file.to_owned(), line.parse().ok()?)));
        let function =
            function.string().map(Into::into).or_else(|| source.is_none().then(|| text.to_owned()));
        let (file, line) = source.unzip();
        let site = Site { frames: vec![Frame { function, file, line, address: None }] };
        *self.sites.entry(site).or_insert_with_key(|site| {
            importer.sites.push(site.clone());
            SiteId::from_index(importer.sites.len() as u32 - 1)
        })
    }

    fn message_end(
        &mut self,
        event: &Event<'_>,
        direction: Direction,
        start: i64,
        place: Place,
        importer: &mut Importer<'_>,
    ) -> Result<()> {
        let integer = |name| event.arguments().get(name).integer();
        let size = integer("bytes")
            .map(Size::from_bytes)
            .or_else(|| integer("elements").map(Size::from_elements));
        let time = seconds(start.saturating_sub(integer("moved_ns").unwrap_or(0)));
        let at = (time, self.on_communicator(place, integer("comm").unwrap_or(0) as u32));
        let end = End {
            direction,
            at,
            tag: integer("tag").unwrap_or(0) as i32,
            size: size.unwrap_or(Size::UNKNOWN),
        };
        let Some(id) = event.bind_id().integer() else {
            return end.import_alone(integer("peer"), importer);
        };
        let Some(other) = self.ends.remove(&id) else {
            self.ends.insert(id, end);
            return Ok(());
        };
        let [send, receive] =
            if direction == Direction::Send { [end, other] } else { [other, end] };
        importer.message(send.at, receive.at, send.tag, send.size)
    }

    fn counter(
        &mut self,
        event: &Event<'_>,
        time: Time,
        mut place: Place,
        importer: &mut Importer<'_>,
    ) -> Result<()> {
        let mut sample = None;
        event.arguments().for_each_member(|key, value| {
            sample = value.number().map(|value| (key.lossy(), value))
        });
        let (Some((key, value)), name) = (sample, event.name().text()) else { return Ok(()) };
        let of_thread = name
            .rsplit_once(", thread ")
            .and_then(|(name, thread)| Some((name, thread.parse().ok()?)));
        let bare;
        (bare, place.thread) = of_thread.unwrap_or((&name, 0));
        let unit = key.strip_prefix('(').and_then(|it| it.strip_suffix(')')).unwrap_or_default();
        let counter =
            Counter { name: bare.to_owned(), unit: unit.to_owned(), is_cumulative: false };
        let counter = *self.counters.entry(counter).or_insert_with_key(|counter| {
            importer.counters.push(counter.clone());
            CounterId(importer.counters.len() as u32 - 1)
        });
        importer.by_time(time, place, EventKind::Counter(Reading { counter, value }))
    }
}
