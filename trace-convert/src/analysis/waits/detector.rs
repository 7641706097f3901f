//! The observer of a group of ranks, which follows their calls and proposes their waits.

use std::ops::Range;

use foldhash::HashMap;
use trace_format::calls::{Channel, Lone, Stack, Step, Threads};
use trace_format::mpi::Operation;
use trace_format::{
    CommChange, Direction, Event, EventKind, Fact, Half, Partner, Place, Relation, Request,
    RequestId, Time, Trace,
};

use super::candidate::{Candidate, SHORTEST_INFERRED};
use super::epochs::OpenEpochs;
use super::instances::{Instances, Point};
use super::locks::{Access, HeldLocks};
use super::messages::{self, Messages, Receive, SendKey};
use super::search::Note;
use super::spans::{Moment, Spans};
use super::transfer::Links;
use super::unpaired::{Firsts, Trouble};
use crate::analysis::lifetimes::Lifetime;
use crate::analysis::locations::Location;
use crate::analysis::names::Names;
use crate::clock::{Corrector, repaired_time};
use crate::rank_index::RankIndex;
use crate::replay::{Instance, Inventory, Message, Observer, Series};
use crate::selection::{Selection, Window};

/// What all detectors share.
pub struct Setting<'a> {
    pub selection: &'a Selection,
    pub trace: &'a Trace,
    pub names: &'a Names<'a>,
    pub inventory: &'a Inventory,
    pub links: Links<'a>,
    pub window: Window,
    /// By position in the trace's ranks.
    pub is_kept: Vec<bool>,
    /// Whether clock repair met messages that cannot have been paired rightly, since each is sent
    /// only after its own receive. Those stay backward.
    pub has_cycles: bool,
}

pub struct Detector<'a> {
    setting: &'a Setting<'a>,
    /// The position of its first rank.
    first: usize,
    pub ranks: Vec<RankState<'a>>,
    /// The repaired time of the latest event, and the request of that if it is a half.
    now: f64,
    request: Option<RequestId>,
    pub messages: Messages<'a>,
    /// The partners of the one-sided calls that are under way.
    partners: Vec<(Location, Partner)>,
    /// How many receives each channel that lacks sends has had.
    short_receives: HashMap<Channel, u64>,
    epochs: OpenEpochs,
    locks: HeldLocks,
    /// What it has found, or cannot judge alone, since the search last took these.
    pub found: Vec<Candidate>,
    pub notes: Vec<Note>,
    pub troubles: Firsts,
    /// Only the detector without ranks is shown any.
    pub instances: Instances<'a>,
}

pub struct RankState<'a> {
    corrector: Option<Corrector<'a>>,
    threads: Threads<Thread<'a>>,
    pub lifetime: Lifetime,
    /// Its seconds in calls that cannot wait, or whose partners are all known.
    pub examined: f64,
    /// The start of the latest call that was taken out of those again.
    last_doubted: f64,
    /// Once it has a window, the end of its latest call that made progress.
    left_mpi: Option<f64>,
}

#[derive(Default)]
struct Thread<'a> {
    stack: Stack<'a>,
    spans: Spans,
    messages: messages::Thread,
    uses_mpi: bool,
}

/// What is kept of one end of a message.
#[derive(Clone, Copy)]
pub struct End {
    side: Side,
    time: f64,
    tag: i32,
    /// What to say if it finds no partner.
    lone: Option<Lone>,
}

#[derive(Clone, Copy)]
enum Side {
    Ping,
    Send(SendKey, Moment),
    /// With whether its channel may lack sends or receives.
    Receive(Receive, bool),
}

impl<'a> Detector<'a> {
    pub fn new(setting: &'a Setting<'a>, ranks: Range<usize>) -> Self {
        let rank = |position| RankState {
            corrector: setting.selection.run().clocks().corrector(RankIndex::new(position)),
            threads: Threads::default(),
            lifetime: Lifetime::default(),
            examined: 0.0,
            last_doubted: f64::NAN,
            left_mpi: None,
        };
        Self {
            setting,
            first: ranks.start,
            ranks: ranks.map(rank).collect(),
            now: 0.0,
            request: None,
            messages: Messages::new(setting.trace.knows(Fact::Requests), &setting.links),
            partners: Vec::new(),
            short_receives: HashMap::default(),
            epochs: OpenEpochs::default(),
            locks: HeldLocks::default(),
            found: Vec::new(),
            notes: Vec::new(),
            instances: Instances::new(setting.selection, &setting.links),
            troubles: Firsts::default(),
        }
    }

    /// The first thread of each of its ranks, and the others that use MPI.
    pub fn locations(&self) -> impl Iterator<Item = Location> {
        self.ranks.iter().zip((self.first..).map(RankIndex::new)).flat_map(|(state, rank)| {
            let threads = state.threads.iter().filter(|(number, it)| *number == 0 || it.uses_mpi);
            threads.map(move |(number, _)| Location::new(rank, number))
        })
    }

    /// Takes the end of a thread's outermost call.
    #[inline]
    fn leave(&mut self, location: Location, place: Place) {
        use Operation::*;
        let rank = &mut self.ranks[location.rank().get() - self.first];
        let Thread { spans, messages, .. } = rank.threads.get_mut(location.thread);
        let (entry, span) = (spans.moment(location, self.now), spans.span(location, self.now));
        let Some(call) = &mut spans.current else { return };
        self.messages.leave(messages, call, span, &mut self.found);
        let operation = call.function.operation();
        let mut partners = Vec::new();
        if !self.partners.is_empty() {
            partners.extend(self.partners.extract_if(.., |it| it.0 == location).map(|it| it.1));
        }
        match operation {
            // A trace that does not say what a probe found still shows where one waited.
            Probe | MatchedProbe if !call.has_partner && call.may_block() => {
                messages.note_probe(None, span);
                call.has_partner = true;
            }
            Probe | MatchedProbe
                if !call.has_partner && !self.setting.trace.knows(Fact::Requests) =>
            {
                messages.note_probe(None, span);
            }
            Post | StartAccess | CompleteAccess | WaitForAccess if !call.is_poll() => {
                let partners = partners.iter().map(|it| it.rank).collect();
                call.has_partner |=
                    self.epochs.leave(operation, place, partners, (entry, span), &mut self.notes);
            }
            Lock | Flush | Unlock => {
                for target in partners {
                    if let Some(rank) = RankIndex::of(self.setting.trace, target.rank) {
                        self.messages.timings.add_access(span);
                        call.has_partner |= self.setting.is_kept[rank.get()];
                    }
                    self.locks.leave(operation, place.comm, target, span, &mut self.notes);
                }
            }
            _ => {}
        }
        let call = *call;
        if (rank.left_mpi.is_some() || operation == CreateOrFreeWindow)
            && (call.may_block() || call.is_poll())
        {
            let left = rank.left_mpi.replace(self.now);
            if let Some(left) = left.filter(|left| call.start - left > SHORTEST_INFERRED) {
                self.notes.push(Note::Access(Access::of_return(place.rank, left, entry)));
            }
        }
        if call.has_partner && call.doubted == 0 || !call.may_block() && !call.is_poll() {
            let share = self.setting.window.share_of(call.start.min(span.start), self.now);
            rank.examined += share * (call.seconds(self.now) + spans.seconds_polling());
        }
        spans.leave(self.now);
    }

    /// The tuple makes a copy, so that the usual events can stay in registers.
    #[inline(never)]
    fn rare(&mut self, (location, place, kind): (Location, Place, EventKind<'_>)) {
        match kind {
            EventKind::Partner(Partner { relation: Relation::Neighbor, rank, .. }) => {
                return self.notes.push(Note::Neighbor(place, rank));
            }
            EventKind::Communicator(CommChange::Freed) => {
                return self.notes.push(Note::Freed(place.comm));
            }
            _ => {}
        }
        let rank = &mut self.ranks[location.rank().get() - self.first];
        let Thread { spans, messages, .. } = rank.threads.get_mut(location.thread);
        let (now, span) = (spans.moment(location, self.now), spans.span(location, self.now));
        let Some(call) = &mut spans.current else { return };
        match kind {
            EventKind::Request(request) => {
                self.messages.request(messages, now, request, &mut self.found);
                call.has_partner |= matches!(request, Request::Complete(_));
            }
            EventKind::Found(half) => {
                messages.note_probe(Some(&half), span);
                call.has_partner = true;
            }
            EventKind::Polling(polling) => call.polling = Some(polling),
            EventKind::Partner(partner)
                if matches!(partner.relation, Relation::Epoch | Relation::ExclusiveLock) =>
            {
                self.partners.push((location, partner));
            }
            _ => {}
        }
    }

    /// Counts a half that is in no message, if it is in the selection.
    #[cold]
    fn note_lone(&mut self, lone: Option<Lone>, location: Location, time: f64, tag: i32) {
        let time = Time::from_seconds(time);
        let is_inside = self.setting.window.touches(time, time);
        if let Some(lone) =
            lone.filter(|_| is_inside && self.setting.is_kept[location.rank().get()])
        {
            self.troubles.add(Trouble::Lone(lone), time, location, tag);
        }
    }

    /// Whether a message is taken to be paired rightly.
    #[inline(always)]
    fn is_believed(&self, message: &Message<End>) -> bool {
        let (Side::Send(_, sent), Side::Receive(_, is_doubted)) =
            (&message.send.side, &message.receive.side)
        else {
            return false;
        };
        let is_in_cycle = self.setting.has_cycles && message.receive.time < sent.time;
        !is_doubted && !is_in_cycle
    }
}

/// Whether a rank's next receive may get the wrong send, since its channel lacks sends or receives.
#[cold]
fn is_in_doubt(
    inventory: &Inventory,
    counts: &mut HashMap<Channel, u64>,
    place: Place,
    half: &Half,
) -> bool {
    let Some(channel) = Channel::of(place, half) else { return false };
    let is_past_gap = inventory.short_channels.get(&channel).is_some_and(|short| {
        let count = counts.entry(channel).or_default();
        *count += 1;
        *count > short.sound
    });
    is_past_gap || inventory.long_channels.contains(&channel)
}

impl<'a> Observer<'a> for Detector<'a> {
    type End = End;
    type Point = Point;

    const TELLS_SENDER: bool = true;

    fn follows(&self, _: &Series) -> bool {
        true
    }

    #[inline(always)]
    fn event(&mut self, rank: RankIndex, event: &Event<'a>) {
        let Setting { trace, names, window, .. } = *self.setting;
        let (state, mut event) = (&mut self.ranks[rank.get() - self.first], *event);
        event.time = repaired_time(&mut state.corrector, &event);
        state.lifetime.add(&event, names, window);
        self.now = event.time.seconds();
        let location = Location::new(rank, event.place.thread);
        let thread = state.threads.get_mut(location.thread);
        match thread.stack.push(trace, &event) {
            Step::Enter if thread.stack.is_call_on_top() => {
                if let Some(function) = thread.stack.call().and_then(|call| call.function) {
                    let call = thread.spans.enter(function, self.now);
                    self.messages.enter(&mut thread.messages, call, location);
                    thread.uses_mpi = true;
                }
            }
            Step::Leave(state, ())
                if state.call.is_none() && trace.category(state.category).is_mpi() =>
            {
                self.leave(location, event.place);
            }
            // The end of a message is asked for only if it can have a partner.
            Step::Half(half, request) => {
                (self.request, thread.uses_mpi) = (request, true);
                thread.spans.current.iter_mut().for_each(|call| call.doubted += 1);
                if half.peer.is_none_or(|peer| trace.position(peer).is_none()) {
                    self.note_lone(Lone::of(trace, &half), location, self.now, half.tag);
                }
            }
            Step::Other if !matches!(event.kind, EventKind::Instant(_)) => {
                self.rare((location, event.place, event.kind));
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn end(&mut self, rank: RankIndex, event: &Event<'a>, half: &Half) -> End {
        let Setting { trace, inventory, is_kept, .. } = self.setting;
        let end = End { side: Side::Ping, time: self.now, tag: half.tag, lone: None };
        if matches!(event.kind, EventKind::Ping(_)) {
            return end;
        }
        let location = Location::new(rank, event.place.thread);
        let threads = &mut self.ranks[rank.get() - self.first].threads;
        let Thread { spans, messages, .. } = threads.get_mut(location.thread);
        let is_kept = half.peer.and_then(|peer| trace.position(peer)).is_some_and(|it| is_kept[it]);
        let is_doubted = half.direction == Direction::Receive
            && !(inventory.short_channels.is_empty() && inventory.long_channels.is_empty())
            && is_in_doubt(inventory, &mut self.short_receives, event.place, half);
        if let Some(call) = &mut spans.current {
            call.has_partner = true;
            call.doubted -= u32::from(is_kept && !is_doubted);
        }
        let moment = spans.moment(location, self.now);
        let side = match half.direction {
            Direction::Send => {
                let key =
                    self.messages.send(messages, spans, moment, self.request, &mut self.found);
                Side::Send(key, moment)
            }
            Direction::Receive => {
                let span = spans.span(location, self.now);
                Side::Receive(
                    self.messages.receive(messages, spans, half, span, self.request),
                    is_doubted,
                )
            }
        };
        End { side, lone: Lone::of(trace, half).filter(|_| is_kept), ..end }
    }

    fn point(&mut self, rank: RankIndex, event: &Event<'a>) -> Point {
        let location = Location::new(rank, event.place.thread);
        let thread = self.ranks[rank.get() - self.first].threads.get_mut(location.thread);
        let (spans, span) = (&thread.spans, thread.spans.span(location, self.now));
        thread.uses_mpi = true;
        match event.kind {
            EventKind::Request(_) => {
                Point { moment: spans.moment(location, self.now), call: Some(span) }
            }
            // A blocking call that ends here has been left already, and its entry gives its start.
            _ => Point {
                moment: Moment { location, time: self.now },
                call: spans.current.is_none().then_some(span),
            },
        }
    }

    #[inline(always)]
    fn message(&mut self, message: Message<End>) {
        let (Side::Send(_, sent), Side::Receive(receive, was_doubted)) =
            (message.send.side, message.receive.side)
        else {
            return;
        };
        let is_sender_kept = self.setting.is_kept[sent.location.rank().get()];
        let is_believed = self.is_believed(&message);
        if is_believed && is_sender_kept {
            return self.messages.matched(sent, &receive, &mut self.found);
        }
        self.messages.take_probe(&receive);
        if is_believed {
            return;
        }
        let (call, sender) = (receive.call, sent.location.rank().rank(self.setting.trace).number());
        let time = Time::from_seconds(call.end);
        self.troubles.add(Trouble::UnevenChannel, time, call.location, sender as i32);
        // A cycle shows only now, when the receiving call has probably counted as examined.
        let rank = &mut self.ranks[call.location.rank().get() - self.first];
        if is_sender_kept && !was_doubted && rank.last_doubted != call.start {
            let seconds = f64::from(call.density) * (call.end - call.start);
            rank.examined -= self.setting.window.share_of(call.start, call.end) * seconds;
            rank.last_doubted = call.start;
        }
    }

    #[inline(always)]
    fn delivered(&mut self, message: Message<End>) {
        if let (Side::Send(key, _), Side::Receive(receive, _)) =
            (message.send.side, message.receive.side)
        {
            let receive = Some(receive).filter(|_| self.is_believed(&message));
            self.messages.delivered(key, receive, &mut self.found);
        }
    }

    fn end_round(&mut self) {
        self.messages.end_round();
    }

    fn unmatched(&mut self, End { side, time, tag, lone }: End) {
        match side {
            Side::Send(_, sent) => self.note_lone(lone, sent.location, time, tag),
            Side::Receive(receive, _) => {
                self.messages.take_probe(&receive);
                self.note_lone(lone, receive.call.location, time, tag);
            }
            Side::Ping => {}
        }
    }

    fn collective(&mut self, instance: &Instance<Point>) {
        self.instances.add(instance, &mut self.found);
    }
}
