//! The first pass over a file, which gathers what its events cannot be understood without.

use std::ops::Range;
use std::path::Path;

use foldhash::{HashMap, HashSet};

use super::note::Note;
use super::packed::layout::{Gap, Layout, Piece};
use super::packed::{is_declaration, records_of};
use super::padding::{Convention, Padding};
use super::raw::RawRecord;
use super::read::Edge;
use super::record::code;
use super::{Body, Comm, CommKind, Constant, Message, Preamble, Reader, Record, TableEntry};
use crate::trace::Source;
use crate::{ByteOrder, Ending, Error, ErrorKind, Excerpt, Result, Time, Warnings};

/// What one file holds, besides its events.
pub(super) struct Survey<'a> {
    pub source: Source<'a>,
    pub preamble: Preamble,
    /// State and event definitions, with shifts applied to their times.
    pub definitions: Vec<Record<'a>>,
    /// The offsets of the records that create a communicator. A run may make millions.
    comms: Vec<usize>,
    /// The event numbers in use.
    pub events: HashSet<i32>,
    /// The pairs of a communicator id and a rank in it that records stand on, sorted.
    pub lines: Vec<(i32, u32)>,
    /// The parts of the file between any damage.
    pub sound: Vec<Range<usize>>,
    /// The offsets of the notes that declare something and are no events.
    declarations: Vec<usize>,
    /// How many events the records stand for.
    pub event_count: u64,
    /// An offset and a number of events, up to which nothing is lost.
    pub intact: Option<(usize, u64)>,
    /// The offsets at which something is lost.
    pub gaps: Vec<usize>,
    /// By rank, those at which an earlier merge has noted that something was.
    pub noted_gaps: HashMap<u32, Vec<usize>>,
    /// The time of the last record, without any shift.
    pub last_time: Time,
    /// The last sign of life. It is read before the records, since a log that is open runs on.
    pub alive: Time,
    pub threads: u32,
    pub padding: Convention,
    pub counts_elements: bool,
    /// How many more sends than receives it has.
    pub surplus: i64,
    /// Whether it has its end-of-log record.
    pub complete: bool,
    /// Those of a packed log, which has no `sound` parts.
    pub pieces: Vec<Piece>,
    /// Whether it counts halves or calls that it leaves out.
    pub has_skips: bool,
    pub is_excerpt: bool,
    /// Whether it is a packed log whose last pieces cannot be read.
    breaks_off: bool,
    pub warnings: Warnings,
}

/// What the scan has seen. The latest of it spares the sets all but the first sight of most things.
struct Seen {
    /// A line and a thread.
    source: Option<((i32, u32), u32)>,
    /// By their lowest byte.
    events: [Option<i32>; 256],
    lines: HashSet<(i32, u32)>,
    shift: f64,
}

impl Seen {
    fn new() -> Self {
        Self { source: None, events: [None; 256], lines: HashSet::default(), shift: 0.0 }
    }
}

/// What the scan adds up for every record. It is apart from [`Seen`], so as to stay in registers.
#[derive(Clone, Copy, Default)]
struct Sums {
    /// Those that the records stand for, besides any in their padding.
    events: u64,
    /// How many records have the bit that stands for a request in padding of version 2.
    requests: u64,
    /// The bits that the padding of any message has set.
    message_padding: u32,
    /// The sends, less the receives.
    surplus: i64,
    last_time: Time,
}

impl<'a> Survey<'a> {
    pub fn of(source: Source<'a>, excerpt: Excerpt) -> Result<Self> {
        let preamble = Preamble::parse(source.bytes).map_err(|error| error.in_file(source.path))?;
        let reader = Reader::with_preamble(source.bytes, preamble);
        let mut survey = Self {
            source,
            preamble: reader.preamble().clone(),
            definitions: Vec::new(),
            comms: Vec::new(),
            events: HashSet::default(),
            lines: Vec::new(),
            sound: Vec::new(),
            declarations: Vec::new(),
            event_count: 0,
            intact: None,
            gaps: Vec::new(),
            noted_gaps: HashMap::default(),
            last_time: Time::default(),
            alive: Time::default(),
            threads: 1,
            padding: Convention::Unused,
            counts_elements: false,
            surplus: 0,
            complete: false,
            pieces: Vec::new(),
            has_skips: false,
            is_excerpt: false,
            breaks_off: false,
            warnings: Warnings::default(),
        };
        if survey.preamble.is_packed {
            survey.preamble.merged = false;
            survey.scan_packed(Layout::of(source.bytes, &survey.preamble, excerpt));
            return Ok(survey);
        }
        survey.scan(&reader);
        if let Some(offset) = reader.appended_file() {
            let message = "another CLOG2 file is appended here; give each as a file of its own";
            survey.note_damage(Error::new(ErrorKind::Corrupt, message).at(offset));
        }
        Ok(survey)
    }

    fn scan(&mut self, reader: &Reader<'a>) {
        let mut records = reader.records();
        let mut seen = Seen::new();
        let (mut sums, mut intact_requests) = (Sums::default(), 0);
        let mut sound_from = None;
        loop {
            records.visit_block(
                #[inline(always)]
                |record, bytes| self.note(record, bytes.start, &mut seen, &mut sums),
            );
            (self.event_count, self.last_time) = (sums.events, sums.last_time);
            if self.intact.is_none() {
                intact_requests = sums.requests;
            }
            let end = records.offset();
            match records.cross_edge() {
                None => break,
                Some(Edge::Block) => sound_from = sound_from.or(Some(records.offset())),
                Some(Edge::Marker(marker)) if marker.code == code::END_BLOCK => {}
                Some(last) => {
                    self.sound.extend(sound_from.take().map(|start| start..end));
                    match last {
                        Edge::Damage(error) => self.note_damage(error),
                        _ => self.complete = true,
                    }
                }
            }
        }
        self.surplus = sums.surplus;
        self.settle_padding(sums, intact_requests);
        self.lines.extend(seen.lines);
        self.lines.sort_unstable();
    }

    /// The dictionary of a part has all that is looked for here, so its steps are not read.
    fn scan_packed(&mut self, layout: Layout) {
        let (bytes, order) = (self.source.bytes, self.preamble.byte_order);
        let (mut seen, mut sums) = (Seen::new(), Sums::default());
        let count =
            |bytes| records_of(bytes, order).map(|record| record.event_count(true)).sum::<u64>();
        for piece in &layout.pieces {
            let (stored, events, first_block) = match piece {
                Piece::Block(records) => (records, count(&bytes[records.clone()]), None),
                Piece::Part(frame) => (&frame.dictionary, frame.events.into(), None),
                Piece::Bridge(made, block, frame) => {
                    self.has_skips = true;
                    records_of(made, order).filter(|it| !is_declaration(*it)).for_each(|it| {
                        self.threads = self.threads.max(it.thread() + 1);
                    });
                    (&frame.dictionary, count(made), Some(*block as f64))
                }
            };
            let mut offset = stored.start;
            for record in records_of(&bytes[stored.clone()], order) {
                // A checkpoint repeats the declarations of the pieces before its bridge.
                let is_known = |block| is_declaration(record) && record.time().seconds() < block;
                let is_mark = matches!(Note::of(record), Some(Note::Dropped(_)));
                if !is_mark && !first_block.is_some_and(is_known) {
                    self.note(record, offset, &mut seen, &mut sums);
                }
                offset += record.length();
            }
            self.event_count += events;
            self.last_time = match piece {
                Piece::Block(..) => sums.last_time,
                Piece::Part(frame) | Piece::Bridge(.., frame) => frame.label.time,
            };
        }
        self.lines.extend(seen.lines);
        self.lines.sort_unstable();
        for Gap { start, end, is_dropped } in layout.gaps {
            let path = self.path();
            self.breaks_off |= end.is_none();
            let what = match end {
                Some(end) if is_dropped => {
                    self.note_dropped(start, end - start);
                    continue;
                }
                Some(end) => format!("the records from {start:.6} s to {end:.6} s are lost"),
                None => format!("some records before {start:.6} s are lost, and all after them"),
            };
            self.warnings.note_damage(&Error::new(ErrorKind::Corrupt, what).in_file(path));
        }
        if !layout.is_complete {
            self.note_damage(
                Error::new(ErrorKind::Cut, "the log has no end record").at(bytes.len()),
            );
        }
        self.is_excerpt = layout.is_excerpt;
        (self.pieces, self.complete, self.intact) = (layout.pieces, layout.is_complete, None);
    }

    fn note_dropped(&mut self, start: Time, seconds: f64) {
        let path = self.source.path;
        self.warnings.warn(
            "dropped_records",
            "logs that reached their size limit, and kept only the sums of their middle",
            || format!("{}, {seconds:.3} s from {start:.3} s", path.display()),
        );
    }

    fn settle_padding(&mut self, sums: Sums, intact_requests: u64) {
        match &mut self.padding {
            Convention::Full => {
                self.event_count += sums.requests;
                self.intact.iter_mut().for_each(|(_, events)| *events += intact_requests);
            }
            // `clog2_join` makes a file big-endian, and leaves its padding as it was.
            Convention::Overtakes(order @ ByteOrder::Big)
                if sums.message_padding.swap_bytes() >= 1 << 24 =>
            {
                *order = ByteOrder::Little
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn note(&mut self, record: RawRecord<'a>, offset: usize, seen: &mut Seen, sums: &mut Sums) {
        (sums.events, sums.last_time) = (sums.events + 1, record.time());
        let (line, thread) = (record.line(), record.thread());
        if seen.source != Some((line, thread)) {
            seen.source = Some((line, thread));
            seen.lines.insert(line);
            self.threads = self.threads.max(thread + 1);
        }
        match record.code {
            code::EVENT | code::CARGO => {
                sums.requests += u64::from(record.padding().0 / Padding::HAS_REQUEST);
                let event = record.event();
                let slot = &mut seen.events[usize::from(event as u8)];
                if *slot != Some(event) {
                    *slot = Some(event);
                    self.events.insert(event);
                }
            }
            code::MESSAGE => {
                sums.requests += u64::from(record.padding().0 / Padding::HAS_REQUEST);
                sums.message_padding |= record.padding().0;
                sums.surplus += if record.event() == Message::SEND { 1 } else { -1 };
                if record.message().direction().is_none() {
                    self.note_rare(record.decode(), &mut seen.shift, offset);
                }
            }
            code::COLLECTIVE => {}
            code::SOURCE => sums.events = sums.events - 1 + self.note_source(record, offset),
            _ => self.note_rare(record.decode(), &mut seen.shift, offset),
        }
    }

    /// Returns how many events the record stands for.
    #[inline(never)]
    fn note_source(&mut self, record: RawRecord<'a>, offset: usize) -> u64 {
        let Some(note) = Note::of(record) else { return 1 };
        match note {
            Note::Skip(_) => self.has_skips = true,
            Note::Gap => self.noted_gaps.entry(record.line().1).or_default().push(offset),
            Note::Dropped(seconds) => self.note_dropped(record.time(), seconds),
            Note::Size(_) | Note::Amend(..) | Note::Block(_) => {}
            _ if note.event_count() == 0 => self.declarations.push(offset),
            _ => {}
        }
        if let Note::Status { alive, .. } = note {
            self.alive = alive;
        }
        note.event_count() as u64
    }

    fn note_rare(&mut self, record: Record<'a>, shift: &mut f64, offset: usize) {
        let problem = match record.body {
            Body::StateDef(_) | Body::EventDef(_) => {
                return self.definitions.push(Record { time: record.time + *shift, ..record });
            }
            Body::Comm(comm) if comm.id != Comm::NULL && comm.kind != CommKind::FREE => {
                return self.comms.push(offset);
            }
            Body::Constant(Constant::PADDING_VERSION) => {
                return self.padding = Convention::Overtakes(self.preamble.byte_order);
            }
            Body::Constant(Constant::FULL_PADDING) => return self.padding = Convention::Full,
            Body::Constant(Constant::SIZES_ARE_ELEMENTS) => return self.counts_elements = true,
            Body::Shift(seconds) if !Time::from_seconds(seconds).is_plausible() => {
                format!("a time shift of {seconds:e} s is beyond the limit")
            }
            Body::Shift(seconds) if !self.preamble.merged => return *shift = seconds,
            Body::Message(message) => {
                format!("message event {} is neither a send nor a receive", message.event)
            }
            _ => return,
        };
        self.note_damage(Error::new(ErrorKind::Corrupt, problem).at(offset));
    }

    fn note_damage(&mut self, error: Error) {
        let offset = error.offset().unwrap_or(0) as usize;
        self.intact.get_or_insert((offset, self.event_count));
        self.gaps.extend((error.kind() != ErrorKind::Cut).then_some(offset));
        let is_full = |(_, note)| matches!(note, Note::Status { ending: Ending::SizeLimit, .. });
        let error = match error.kind() {
            ErrorKind::Cut if !self.preamble.merged && self.declarations().any(is_full) => {
                Error::new(ErrorKind::Cut, "the log reached its size limit, and the rank ran on")
                    .at(offset)
            }
            _ => error,
        };
        self.warnings.note_damage(&error.in_file(self.path()));
    }

    /// The notes that are no events, each with the rank that it stands on.
    pub fn declarations(&self) -> impl Iterator<Item = (u32, Note<'a>)> {
        self.declarations.iter().filter_map(|&offset| {
            let record = RawRecord::parse(&self.source.bytes[offset..], self.preamble.byte_order)?;
            Some((record.line().1, Note::of(record)?))
        })
    }

    /// The records that create a communicator, in file order.
    pub fn comms(&self) -> impl Iterator<Item = Comm> {
        self.comms.iter().filter_map(|&offset| {
            let record = RawRecord::parse(&self.source.bytes[offset..], self.preamble.byte_order)?;
            if let Body::Comm(comm) = record.decode().body { Some(comm) } else { None }
        })
    }

    pub fn table(&self) -> impl Iterator<Item = TableEntry> {
        Reader::with_preamble(self.source.bytes, self.preamble.clone()).table()
    }

    /// Whether the file goes on after its records, as a log does that is open or was killed, and a
    /// copy that was cut short does not.
    pub fn ends_in_unused_space(&self) -> bool {
        if self.preamble.is_packed {
            !self.breaks_off
        } else {
            self.source.bytes.ends_with(&[0; 256])
        }
    }

    pub fn path(&self) -> &'a Path {
        self.source.path
    }

    /// The first record that creates the world communicator.
    pub fn world(&self) -> Option<Comm> {
        self.comms().find(|comm| comm.kind == CommKind::WORLD)
    }

    /// By how many nanoseconds its times start later than those of the run whose world is `run`.
    /// Only ranks that share no folder differ in that, and they are known by their launch.
    pub fn starts_later_than(&self, run: super::GlobalId) -> i64 {
        let own = self.world().filter(|_| self.launch().is_some());
        own.map_or(0, |own| own.global_id.as_run_id().wrapping_sub(run.as_run_id()) as i64)
    }

    /// The number that the launcher gave to all ranks of its run, if the file has one.
    pub fn launch(&self) -> Option<u64> {
        self.declarations().take(2).find_map(|(_, note)| match note {
            Note::Launch(launch) => Some(launch),
            _ => None,
        })
    }

    /// Whether it is a rank's own file with only ranks in other communicators than the world.
    pub fn has_lost_its_rank(&self) -> bool {
        !self.preamble.merged && self.first_rank().is_none()
    }

    /// The rank of a per-rank file, or the lowest of a merged one.
    pub fn first_rank(&self) -> Option<u32> {
        let on_world = self.lines.iter().filter(|line| line.0 == 0).map(|line| line.1);
        let declared = self.comms().filter_map(|comm| valid_rank(comm.world_rank));
        if self.preamble.merged {
            on_world.chain(declared).min()
        } else {
            declared.chain(on_world).next()
        }
    }
}

#[inline(always)]
pub(super) fn valid_rank(rank: i32) -> Option<u32> {
    u32::try_from(rank).ok().filter(|&rank| rank < crate::limits::RANKS)
}
