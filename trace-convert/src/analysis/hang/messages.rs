//! The messages that have been sent and not received, and the posted receives that would take them.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use trace_format::calls::{Channel, Matcher};
use trace_format::{CommId, Direction, Half, Place, Trace};

use super::{Difference, NearMiss, is_recorded};

/// Tells a send, or a posted receive, from all others. Later ones are greater.
pub type Serial = u64;

/// What a receive or a probe asks for. `None` is a wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Envelope {
    pub receiver: u32,
    pub sender: Option<u32>,
    /// The sender's communicator.
    pub comm: CommId,
    pub tag: Option<i32>,
    /// The sender's rank there, as the call gives it.
    sender_as_named: i32,
    /// The only one that fits, if there is no wildcard.
    channel: Option<Channel>,
}

impl Envelope {
    /// Nothing if it names a sender whose world rank is not known.
    pub fn of(place: Place, half: &Half) -> Option<Self> {
        let tag = (half.tag >= 0).then_some(half.tag);
        (half.peer.is_some() || half.peer_comm_rank < 0).then_some(Self {
            receiver: place.rank,
            sender: half.peer,
            comm: half.peer_comm,
            sender_as_named: half.peer_comm_rank,
            tag,
            channel: tag.and(Channel::of(place, half)),
        })
    }

    pub fn has_wildcard(&self) -> bool {
        self.channel.is_none()
    }

    pub fn fits(&self, channel: &Channel) -> bool {
        self.differences(channel).next().is_none()
    }

    fn differences(&self, channel: &Channel) -> impl Iterator<Item = Difference> {
        let differences = [
            (Difference::Tag, self.tag.is_some_and(|tag| tag != channel.tag)),
            (Difference::Communicator, self.comm != channel.comm),
            (Difference::Sender, self.sender.is_some_and(|sender| sender != channel.from)),
            (Difference::Receiver, self.receiver != channel.to),
        ];
        differences.into_iter().filter_map(|(difference, is_there)| is_there.then_some(difference))
    }
}

pub struct Messages<'t> {
    trace: &'t Trace,
    /// A send waits with its serial and its channel, and a receive with nothing.
    in_flight: Matcher<Option<(Serial, Channel)>>,
    /// After [`Self::close`], the sends that are left on each channel, oldest first.
    queues: HashMap<Channel, VecDeque<Serial>>,
    serial: Serial,
    /// After [`Self::close`], the channels with sends left, by their receiver and by their sender.
    to: HashMap<u32, Vec<Channel>>,
    from: HashMap<u32, Vec<Channel>>,
    /// The sends that no receive has taken or would take.
    untaken: HashSet<Serial>,
    /// For each posted receive that would take a send, the sender.
    senders: HashMap<Serial, u32>,
}

impl<'t> Messages<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        let (in_flight, queues, to, from, untaken, senders) = Default::default();
        Self { trace, in_flight, queues, serial: 0, to, from, untaken, senders }
    }

    pub fn next_serial(&mut self) -> Serial {
        self.serial += 1;
        self.serial
    }

    /// Takes a half, and returns the serial and the channel of a send.
    pub fn add(&mut self, place: Place, half: &Half) -> Option<(Serial, Channel)> {
        let channel = Channel::of(place, half)?;
        let send = (half.direction == Direction::Send).then(|| (self.next_serial(), channel));
        if is_recorded(self.trace, channel.from) && is_recorded(self.trace, channel.to) {
            self.in_flight.push(place, half, send, |_, _| {});
        }
        send
    }

    /// Ends the pass, and matches the receives that are still posted, as MPI would have.
    pub fn close(&mut self, mut posted: Vec<(Serial, Envelope)>) {
        let mut sends = std::mem::take(&mut self.in_flight).into_unmatched();
        sends.sort_unstable();
        for (serial, channel) in sends.into_iter().flatten() {
            let queue = self.queues.entry(channel).or_insert_with(|| {
                self.to.entry(channel.to).or_default().push(channel);
                self.from.entry(channel.from).or_default().push(channel);
                VecDeque::new()
            });
            queue.push_back(serial);
        }
        posted.sort_by_key(|&(serial, _)| serial);
        for (serial, envelope) in posted {
            if let Some(channel) = self.oldest(envelope) {
                self.queues.entry(channel).or_default().pop_front();
                self.senders.insert(serial, channel.from);
            }
        }
        self.untaken = self.queues.values().flatten().copied().collect();
    }

    /// The channel of the oldest untaken send that fits `envelope`.
    pub fn oldest(&self, envelope: Envelope) -> Option<Channel> {
        if let Some(channel) = envelope.channel {
            return self.front(&channel).and(Some(channel));
        }
        let channels = self.to.get(&envelope.receiver)?.iter();
        let fitting = channels.filter(|channel| envelope.fits(channel));
        Some(fitting.filter_map(|&channel| Some((self.front(&channel)?, channel))).min()?.1)
    }

    fn front(&self, channel: &Channel) -> Option<Serial> {
        self.queues.get(channel)?.front().copied()
    }

    pub fn is_untaken(&self, send: Serial) -> bool {
        self.untaken.contains(&send)
    }

    /// The rank whose message a posted receive would take, if one has been sent.
    pub fn sender_for(&self, receive: Serial) -> Option<u32> {
        self.senders.get(&receive).copied()
    }

    /// The untaken send that is most like what `envelope` asks for, if it differs in just one thing.
    pub fn near_miss(&self, envelope: Envelope) -> Option<NearMiss> {
        let from_sender = envelope.sender.and_then(|sender| self.from.get(&sender));
        let channels = self.to.get(&envelope.receiver).into_iter().chain(from_sender).flatten();
        let misses = channels.filter_map(|channel| {
            // On the wrong communicator, the number that was meant for the sender names another rank.
            let as_named = u32::try_from(envelope.sender_as_named).ok();
            let is_meant = channel.comm != envelope.comm
                && as_named.and_then(|it| self.trace.communicator(channel.comm).world_rank(it))
                    == Some(channel.from);
            let mut differences =
                envelope.differences(channel).filter(|&it| it != Difference::Sender || !is_meant);
            let only = differences.next().filter(|_| differences.next().is_none())?;
            Some((only, self.front(channel)?, channel))
        });
        misses.min().map(
            |(differs_in, _, &Channel { from: sender, to: receiver, comm, tag, .. })| NearMiss {
                differs_in,
                sender,
                receiver,
                tag,
                communicator: comm.index(),
            },
        )
    }
}
