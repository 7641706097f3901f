//! Merged CLOG2.
//!
//! Every record of a CLOG2 input is kept. MPE's converter also needs each definition and each
//! communicator before its first use, so one is added wherever the input has none by then.

use std::collections::BTreeMap;

use foldhash::HashMap;
use trace_format::clog2::{
    Body, Collective, Comm, CommKind, Constant, EventDef, EventWriter, GlobalId, Message, Preamble,
    StateDef, TableEntry, TableKind, Writer,
};
use trace_format::{
    Category, CategoryId, CommChange, CommId, Direction, Ending, Event, EventKind, Half, Mark,
    Native, Rank, Request, Shape, Summary, Time, Trace, Warnings,
};

use super::Job;
use super::pairing::PairingCheck;
use crate::error::Result;
use crate::export::losses::{fit_text, gaps_of};
use crate::export::output::Output;

const CARGO_BYTES: usize = 32;

pub fn write(&Job { selection, .. }: &Job<'_>, out: &mut Output<'_>) -> Result<Warnings> {
    let trace = selection.trace();
    let mut preamble = Preamble::merged(trace.world_size());
    preamble.thread_count = trace.ranks().iter().map(Rank::thread_count).max().unwrap_or(1);
    let numbers = event_numbers(trace, &preamble);
    declare_ranges(&mut preamble, &numbers);
    let holed = selection.ranks().filter(|rank| rank.has_gap());
    let mut merger = Merger {
        trace,
        writer: EventWriter::new(Writer::new(out, preamble)?, trace),
        is_whole: selection.window().is_whole(),
        introduced: vec![false; trace.world_size() as usize],
        defined: vec![false; numbers.len()],
        numbers,
        declared: HashMap::default(),
        last_declared: vec![None; trace.world_size() as usize],
        last_number: vec![0; trace.world_size() as usize],
        last_joined: vec![0; trace.world_size() as usize],
        counts_elements: None,
        holed: holed.map(|rank| (rank.number(), (0, gaps_of(selection, rank)))).collect(),
        pairing: PairingCheck::new(trace),
        warnings: Warnings::default(),
    };
    let mut warnings = selection.events(
        #[inline(always)]
        |event| merger.push(event),
    )?;
    for (&rank, (_, gaps)) in &merger.holed {
        gaps.iter().try_for_each(|_| merger.writer.mark_gap(rank, selection.span().1))?;
    }
    warnings.merge(merger.warnings);
    let entry = |(id, comm): (usize, &trace_format::Communicator)| TableEntry {
        global_id: global_id(trace, id),
        id: id as i32,
        kind: if comm.is_inter() { TableKind::INTER } else { TableKind::INTRA },
    };
    merger
        .writer
        .finish(&trace.communicators().iter().enumerate().map(entry).collect::<Vec<_>>())?;
    Ok(warnings)
}

/// The start and end event of each category: its own, or else the next that MPE would hand out.
fn event_numbers(trace: &Trace, preamble: &Preamble) -> Vec<[i32; 2]> {
    let mut states = (preamble.user_event_start..).step_by(2);
    let mut instants = preamble
        .user_solo_start
        .max(preamble.user_event_start + 2 * trace.categories().len() as i32)..;
    let mut fresh = |shape| match shape {
        Shape::State => states.next().map(|start| [start, start + 1]),
        Shape::Instant => instants.next().map(|event| [event, event]),
    };
    trace
        .categories()
        .iter()
        .filter_map(|category| category.clog2_events().or_else(|| fresh(category.shape())))
        .collect()
}

/// MPE takes the preamble's ranges at their word, so they are left empty if any event defies them.
fn declare_ranges(preamble: &mut Preamble, numbers: &[[i32; 2]]) {
    let Preamble { user_event_start, known_solo_start, user_solo_start, .. } = *preamble;
    for &[start, end] in numbers {
        if start == end && (user_solo_start..2 * user_solo_start).contains(&start) {
            preamble.user_solo_count = preamble.user_solo_count.max(start - user_solo_start + 1);
        } else if start % 2 == 0 && (0..user_solo_start).contains(&start) && end == start + 1 {
            preamble.user_state_count =
                preamble.user_state_count.max((start - user_event_start) / 2 + 1);
        } else if start != end || !(known_solo_start..0).contains(&start) {
            [
                preamble.known_state_count,
                preamble.user_state_count,
                preamble.known_solo_count,
                preamble.user_solo_count,
            ] = [0; 4];
            return;
        }
    }
}

/// A communicator's id, or one made up from its number. The world's tells runs apart, so it is
/// never all zeros. The other numbers mean nothing to other ranks' files, so the first rank is added.
fn global_id(trace: &Trace, index: usize) -> GlobalId {
    let first_rank = trace.ranks().first().filter(|_| index > 0).map_or(0, Rank::number);
    let made_up = GlobalId::new(index as i32 + 1, Time::from_seconds(first_rank.into()), b"");
    trace.communicators()[index].global_id().unwrap_or(made_up)
}

struct Merger<'a, 'o> {
    trace: &'a Trace,
    writer: EventWriter<'a, &'a mut Output<'o>>,
    /// Whether all of the run's time is kept.
    is_whole: bool,
    /// For each world rank, whether any of its events has come.
    introduced: Vec<bool>,
    /// By category.
    numbers: Vec<[i32; 2]>,
    defined: Vec<bool>,
    /// A bit for each rank of a communicator that has had its record, by that and the rank over 64.
    declared: HashMap<(i32, i32), u64>,
    /// For each world rank, the communicator that was last found there, and its last event number.
    last_declared: Vec<Option<CommId>>,
    last_number: Vec<i32>,
    /// For each world rank, its rank in the communicator that it has last created.
    last_joined: Vec<i32>,
    /// The unit of the file's message sizes, which its first message settles.
    counts_elements: Option<bool>,
    /// For each rank whose log has gaps, how many of its events have come, and the gaps still to come.
    holed: BTreeMap<u32, (u64, Vec<u64>)>,
    pairing: PairingCheck<'a>,
    warnings: Warnings,
}

impl<'a> Merger<'a, '_> {
    #[inline(always)]
    fn push(&mut self, event: &Event<'a>) -> Result<()> {
        self.pairing.check(event, &mut self.warnings);
        if !self.holed.is_empty() {
            self.mark_gaps(event)?;
        }
        match &event.kind {
            EventKind::Enter(mark) | EventKind::Instant(mark) => self.mark(event, mark, 0),
            EventKind::Leave(mark) => self.mark(event, mark, 1),
            EventKind::Message(half) => self.half(event, half),
            _ => self.rare(event),
        }
    }

    /// Notes the gaps that come just before `event`, but never before its rank's first record.
    #[cold]
    fn mark_gaps(&mut self, event: &Event<'_>) -> Result<()> {
        let Some((events, gaps)) = self.holed.get_mut(&event.place.rank) else { return Ok(()) };
        while gaps.pop_if(|before| (*before).max(1) <= *events).is_some() {
            self.writer.mark_gap(event.place.rank, event.time)?;
        }
        *events += 1;
        Ok(())
    }

    #[inline(always)]
    fn put(&mut self, event: &Event<'_>, body: Body<'_>) -> Result<()> {
        Ok(self.writer.write(event, body)?)
    }

    #[inline(always)]
    fn mark(&mut self, event: &Event<'_>, mark: &Mark<'_>, side: usize) -> Result<()> {
        self.require_communicator(event)?;
        if !self.defined[mark.category.index()] {
            self.define(event, mark.category)?;
        }
        let number = self.numbers[mark.category.index()][side];
        self.last_number[event.place.rank as usize] = number;
        if mark.cargo.is_empty() {
            return self.put(event, Body::Event(number));
        }
        let category = self.trace.category(mark.category);
        if category.format().is_json() {
            let example = || format!("{:?} on {}", category.name(), event.place);
            self.warnings.warn("lost_cargoes", "arguments of JSON events, left out", example);
            return self.put(event, Body::Event(number));
        }
        if mark.cargo.len() > CARGO_BYTES {
            let name = category.name();
            self.warnings.warn("cut_cargoes", "cargoes longer than CLOG2's 32 bytes, cut", || {
                format!("{name:?} on {}", event.place)
            });
        }
        self.put(event, Body::Cargo(number, mark.cargo))
    }

    #[inline(always)]
    fn half(&mut self, event: &Event<'_>, half: &Half) -> Result<()> {
        self.require_communicator(event)?;
        let counts_elements = match self.counts_elements {
            Some(settled) => settled,
            None => self.settle_unit(event, half)?,
        };
        let size = if counts_elements { half.size.elements() } else { half.size.bytes() };
        let bytes = size
            .map(|size| if counts_elements { size } else { size.min(i32::MAX.into()) })
            .and_then(|size| i32::try_from(size).ok())
            .unwrap_or_else(|| {
                self.warnings.warn(
                    "unwritable_sizes",
                    "message sizes that CLOG2 cannot hold, written as 0",
                    || format!("{:?} on {}", half.size, event.place),
                );
                0
            });
        let message = Message {
            event: if half.direction == Direction::Send { Message::SEND } else { Message::RECEIVE },
            peer_comm: half.peer_comm.index() as i32,
            peer: half.peer_comm_rank,
            tag: half.tag,
            bytes,
            overtakes: half.pairing.overtakes() as i32,
        };
        self.put(event, Body::Message(message))
    }

    #[inline(never)]
    fn rare(&mut self, event: &Event<'_>) -> Result<()> {
        self.introduce(event)?;
        let rank = event.place.rank as usize;
        let body = match event.kind {
            EventKind::Shift(seconds) => Some(Body::Shift(-seconds)),
            EventKind::Collective(call) => Some(Body::Collective(Collective {
                event: self.last_number[rank],
                root: call.root,
                bytes: i32::try_from(call.bytes).unwrap_or(i32::MAX),
            })),
            EventKind::Communicator(change) => self.comm_record(event, change).map(Body::Comm),
            EventKind::Native(Native::Clog2(record)) => Some(record.body()),
            _ => None,
        };
        let Some(mut body) = body else { return self.note(event) };
        match &mut body {
            Body::StateDef(state) => {
                self.pass_definition([state.start, state.end], &mut state.format)
            }
            Body::EventDef(instant) => {
                self.pass_definition([instant.event; 2], &mut instant.format)
            }
            Body::Comm(comm) => {
                self.note_declared(comm.id, comm.rank);
                self.last_joined[rank] = comm.rank;
            }
            Body::Constant(Constant::SIZES_ARE_ELEMENTS) => self.counts_elements = Some(true),
            _ => {}
        }
        self.put(event, body)
    }

    /// The record that MPE logs for a change.
    fn comm_record(&self, event: &Event<'_>, change: CommChange) -> Option<Comm> {
        // Only the records of a CLOG2 input create the intercommunicator that the sides belong to.
        self.trace.communicators()[0].global_id()?;
        let world_rank = event.place.rank as i32;
        let side = |kind, side: CommId, rank| {
            let (id, global_id) = (side.index() as i32, global_id(self.trace, side.index()));
            Comm { kind, id, rank, world_rank, global_id }
        };
        Some(match change {
            CommChange::LocalSide(local) => {
                side(CommKind::LOCAL, local, self.last_joined[event.place.rank as usize])
            }
            CommChange::RemoteSide(remote) => side(CommKind::REMOTE, remote, -1),
            CommChange::Freed => {
                let (kind, global_id) = (CommKind::FREE, GlobalId::default());
                Comm { kind, id: Comm::NULL, rank: -1, world_rank: -1, global_id }
            }
            _ => return None,
        })
    }

    /// Writes an event that CLOG2 has no record for.
    fn note(&mut self, event: &Event<'_>) -> Result<()> {
        if !matches!(event.kind, EventKind::Alive) {
            self.require_communicator(event)?;
        }
        let mut start = None;
        if let EventKind::Request(Request::Collective(_, category))
        | EventKind::Summary(Summary { category, .. }) = event.kind
        {
            if !self.defined[category.index()] {
                self.define(event, category)?;
            }
            start = Some(self.numbers[category.index()][0]);
            self.last_number[event.place.rank as usize] = self.numbers[category.index()][0];
        }
        Ok(self.writer.write_note(event, start)?)
    }

    fn introduce(&mut self, event: &Event<'_>) -> Result<()> {
        let is_new = !std::mem::replace(&mut self.introduced[event.place.rank as usize], true);
        let Some(position) = self.trace.position(event.place.rank).filter(|_| is_new) else {
            return Ok(());
        };
        let rank = &self.trace.ranks()[position];
        // A part of a log no longer holds all that its rank did, which a hang is judged by.
        let is_part = !self.is_whole && !rank.is_complete();
        Ok(self.writer.introduce(
            rank,
            if is_part { Ending::Cut } else { rank.ending() },
            event.time,
        )?)
    }

    fn pass_definition(&mut self, numbers: [i32; 2], format: &mut &[u8]) {
        *format = self.safe_format(format);
        if let Ok(index) = self.numbers.binary_search(&numbers) {
            self.defined[index] = true;
        }
    }

    /// MPE's converter dies on a format that ends in `%`, as one that was cut short may.
    fn safe_format<'f>(&mut self, format: &'f [u8]) -> &'f [u8] {
        let kept = format.iter().rposition(|&byte| byte != b'%').map_or(0, |last| last + 1);
        if kept < format.len() {
            self.warnings.warn(
                "trimmed_formats",
                "formats that end in %, written without it",
                || format!("{:?}", String::from_utf8_lossy(format)),
            );
        }
        &format[..kept]
    }

    #[cold]
    fn define(&mut self, event: &Event<'_>, id: CategoryId) -> Result<()> {
        let category: &Category = self.trace.category(id);
        let [start, end] = self.numbers[id.index()];
        self.defined[id.index()] = true;
        // What came from CLOG2 fits it, even if it fills its field.
        let spare = usize::from(category.clog2_events().is_some());
        let name = fit_text(category.name(), 32 + spare, &mut self.warnings).as_bytes();
        let format = fit_text(category.format().as_str(), 40 + spare, &mut self.warnings);
        let format = self.safe_format(format.as_bytes());
        let color = category.color().nearest_name().as_bytes();
        let id = category.clog2_events().and(category.number()).unwrap_or(start / 2);
        self.put(
            event,
            match category.shape() {
                Shape::State => Body::StateDef(StateDef { id, start, end, color, name, format }),
                Shape::Instant => Body::EventDef(EventDef { event: start, color, name, format }),
            },
        )
    }

    #[inline(always)]
    fn require_communicator(&mut self, event: &Event<'_>) -> Result<()> {
        if self.last_declared[event.place.rank as usize] == Some(event.place.comm) {
            return Ok(());
        }
        self.declare(event)
    }

    #[cold]
    fn declare(&mut self, event: &Event<'_>) -> Result<()> {
        self.introduce(event)?;
        let place = event.place;
        self.last_declared[place.rank as usize] = Some(place.comm);
        let (id, rank) = (place.comm.index() as i32, place.comm_rank as i32);
        if !self.note_declared(id, rank) {
            return Ok(());
        }
        let kind = if place.comm == CommId::WORLD { CommKind::WORLD } else { CommKind::INTRA };
        let global_id = global_id(self.trace, place.comm.index());
        self.put(
            event,
            Body::Comm(Comm { kind, id, rank, world_rank: place.rank as i32, global_id }),
        )
    }

    /// Returns whether this is the first record of that rank of the communicator.
    fn note_declared(&mut self, id: i32, rank: i32) -> bool {
        let (bits, bit) = (self.declared.entry((id, rank >> 6)).or_default(), 1 << (rank & 63));
        std::mem::replace(bits, *bits | bit) & bit == 0
    }

    #[cold]
    fn settle_unit(&mut self, event: &Event<'_>, half: &Half) -> Result<bool> {
        let counts_elements = half.size.elements().is_some();
        self.counts_elements = Some(counts_elements);
        if counts_elements {
            self.warnings.warn(
                "sizes_in_elements",
                "traces whose message sizes are element counts, which MPE's tools will call bytes",
                || format!("{:?} on {}", half.size, event.place),
            );
            self.put(event, Body::Constant(Constant::SIZES_ARE_ELEMENTS))?;
        }
        Ok(counts_elements)
    }
}
