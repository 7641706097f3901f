//! Making up for the matched receives that Score-P does not log.
//!
//! Before OTF2 3.2 there is no record for the message of an `MPI_Mrecv`, so every later receive of
//! its channel would pair with too early a send. If a rank lacks receives on only one channel, and
//! exactly as many as it has such calls, each call is given its receive. Otherwise the trace does not
//! claim to have every message, and the analysis distrusts the channels that lack some.

use std::collections::BTreeMap;

use crate::calls::Channel;
use crate::mpi::{Form, Operation};
use crate::{Category, CategoryId, Direction, Event, EventKind, Half, Place, Request, Size};

/// What each `MPI_Mrecv` of one rank receives.
#[derive(Clone, Copy, Debug)]
pub(super) struct Receive {
    call: CategoryId,
    place: Place,
    half: Half,
    /// How many such calls the rank has.
    pub count: u64,
}

impl Receive {
    /// Puts it before the end of each such call among `events`, from the position `first` on.
    #[cold]
    pub fn insert(&self, events: &mut Vec<Event<'_>>, first: usize) {
        for position in (first..events.len()).rev() {
            let Event { time, place, kind } = events[position];
            if matches!(kind, EventKind::Leave(mark) if mark.category == self.call) {
                let place = Place { thread: place.thread, ..self.place };
                events.insert(position, Event { time, place, kind: EventKind::Message(self.half) });
            }
        }
    }
}

pub(super) fn is_matched_receive(category: &Category) -> bool {
    category.operation() == Some(Operation::MatchedReceive)
}

#[derive(Default)]
struct Counts {
    /// The sends less the receives.
    surplus: i64,
    first_send: Option<(Place, Half)>,
    /// Whether a request receives from it, whose place in the order is not where it completes.
    has_requests: bool,
}

/// Counts the halves and the matched receives of all ranks.
#[derive(Default)]
pub(super) struct Census {
    channels: BTreeMap<Channel, Counts>,
    /// By rank, its blocking calls and their category. A non-blocking one leaves no category.
    calls: BTreeMap<u32, (u64, Option<CategoryId>)>,
    follows_completion: bool,
}

impl Census {
    pub fn add(&mut self, event: &Event<'_>, categories: &[Category]) {
        match &event.kind {
            EventKind::Leave(mark) if is_matched_receive(&categories[mark.category.index()]) => {
                let form = categories[mark.category.index()].function().map(|it| it.form());
                let call = Some(mark.category).filter(|_| form == Some(Form::Blocking));
                let (count, known) = self.calls.entry(event.place.rank).or_insert((0, call));
                (*count, *known) = (*count + 1, call.filter(|_| *known == call));
            }
            EventKind::Message(half) => {
                if let Some(channel) = Channel::of(event.place, half) {
                    let counts = self.channels.entry(channel).or_default();
                    if half.direction == Direction::Send {
                        counts.surplus += 1;
                        counts.first_send.get_or_insert((event.place, *half));
                    } else {
                        counts.surplus -= 1;
                        counts.has_requests |= self.follows_completion;
                    }
                }
            }
            _ => {}
        }
        self.follows_completion = matches!(event.kind, EventKind::Request(Request::Complete(_)));
    }

    /// For each rank with matched receives, what they receive if that can be told.
    pub fn finish(self) -> BTreeMap<u32, Option<Receive>> {
        let mut uneven = BTreeMap::<u32, Vec<Counts>>::new();
        for (channel, counts) in self.channels.into_iter().filter(|it| it.1.surplus != 0) {
            uneven.entry(channel.to).or_default().push(counts);
        }
        let receive = |rank: u32, count: u64, call: Option<CategoryId>| {
            let [only] = &uneven.get(&rank)?[..] else { return None };
            let is_clear = only.surplus == count as i64 && !only.has_requests;
            let (sender, send) = only.first_send.filter(|_| is_clear)?;
            let half = Half {
                direction: Direction::Receive,
                peer: Some(sender.rank),
                peer_comm: sender.comm,
                peer_comm_rank: sender.comm_rank as i32,
                size: Size::UNKNOWN,
                ..send
            };
            let (comm, comm_rank) = (send.peer_comm, send.peer_comm_rank as u32);
            Some(Receive {
                call: call?,
                place: Place { rank, thread: 0, comm, comm_rank },
                half,
                count,
            })
        };
        self.calls
            .into_iter()
            .map(|(rank, (count, call))| (rank, receive(rank, count, call)))
            .collect()
    }
}
