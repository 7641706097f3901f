//! The messages that have been sent and not received, and the posted receives that would take them.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use trace_format::{CommId, Half, Place, Trace};

use super::{Difference, NearMiss, is_recorded};
use crate::sorting::sort_by_key;

/// Tells a send, or a posted receive, from all others. Later ones are greater.
pub type Serial = u64;

/// What a receive or a probe asks for. `None` is a wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pattern {
    pub receiver: u32,
    pub sender: Option<u32>,
    /// The sender's communicator.
    pub comm: CommId,
    pub tag: Option<i32>,
}

impl Pattern {
    /// Nothing if it names a sender whose world rank is not known.
    pub fn of(place: Place, half: &Half) -> Option<Self> {
        let tag = (half.tag >= 0).then_some(half.tag);
        (half.peer.is_some() || half.peer_comm_rank < 0).then_some(Self {
            receiver: place.rank,
            sender: half.peer,
            comm: half.peer_comm,
            tag,
        })
    }

    fn differences(&self, channel: &Channel) -> impl Iterator<Item = Difference> {
        let differences = [
            (Difference::Tag, self.tag.is_some_and(|tag| tag != channel.tag)),
            (Difference::Communicator, self.comm != channel.comm),
            (Difference::Sender, self.sender.is_some_and(|sender| sender != channel.sender)),
            (Difference::Receiver, self.receiver != channel.receiver),
        ];
        differences.into_iter().filter_map(|(difference, is_there)| is_there.then_some(difference))
    }
}

/// Messages of one channel pair in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Channel {
    pub receiver: u32,
    pub sender: u32,
    pub comm: CommId,
    pub tag: i32,
}

#[derive(Default)]
struct Queue {
    sends: VecDeque<Serial>,
    /// Receives that came before their sends, as they do where clocks differ.
    early: u64,
}

pub struct Messages<'t> {
    trace: &'t Trace,
    /// Only the channels that are not empty.
    queues: HashMap<Channel, Queue>,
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
        let (queues, to, from, untaken, senders) = Default::default();
        Self { trace, queues, serial: 0, to, from, untaken, senders }
    }

    pub fn next_serial(&mut self) -> Serial {
        self.serial += 1;
        self.serial
    }

    pub fn send(&mut self, place: Place, half: &Half) -> Option<(Channel, Serial)> {
        let channel =
            Channel { receiver: half.peer?, sender: place.rank, comm: place.comm, tag: half.tag };
        let serial = self.next_serial();
        self.change(channel, |queue| match queue.early {
            0 => queue.sends.push_back(serial),
            _ => queue.early -= 1,
        });
        Some((channel, serial))
    }

    pub fn receive(&mut self, place: Place, half: &Half) {
        let Some(sender) = half.peer else { return };
        let channel = Channel { receiver: place.rank, sender, comm: half.peer_comm, tag: half.tag };
        self.change(channel, |queue| {
            let last = queue.sends.len().saturating_sub(1);
            let taken = queue.sends.remove(last.min(half.pairing.overtakes() as usize));
            queue.early += u64::from(taken.is_none());
        });
    }

    fn change(&mut self, channel: Channel, change: impl FnOnce(&mut Queue)) {
        if !is_recorded(self.trace, channel.sender) || !is_recorded(self.trace, channel.receiver) {
            return;
        }
        let queue = self.queues.entry(channel).or_default();
        change(queue);
        if queue.sends.is_empty() && queue.early == 0 {
            self.queues.remove(&channel);
        }
    }

    /// Ends the pass, and matches the receives that are still posted, as MPI would have.
    pub fn close(&mut self, mut posted: Vec<(Serial, Pattern)>) {
        let mut channels: Vec<_> = self.queues.keys().copied().collect();
        sort_by_key(&mut channels, |&channel| channel);
        for channel in channels {
            self.to.entry(channel.receiver).or_default().push(channel);
            self.from.entry(channel.sender).or_default().push(channel);
        }
        sort_by_key(&mut posted, |&(serial, _)| serial);
        for (serial, pattern) in posted {
            if let Some(channel) = self.oldest(pattern) {
                self.queues.entry(channel).or_default().sends.pop_front();
                self.senders.insert(serial, channel.sender);
            }
        }
        self.untaken = self.queues.values().flat_map(|queue| &queue.sends).copied().collect();
    }

    /// The channel of the oldest untaken send that fits `pattern`.
    pub fn oldest(&self, pattern: Pattern) -> Option<Channel> {
        if let Pattern { receiver, sender: Some(sender), comm, tag: Some(tag) } = pattern {
            return Some(Channel { receiver, sender, comm, tag })
                .filter(|it| self.front(it).is_some());
        }
        let channels = self.to.get(&pattern.receiver)?.iter();
        let fitting = channels.filter(|channel| pattern.differences(channel).next().is_none());
        Some(fitting.filter_map(|&channel| Some((self.front(&channel)?, channel))).min()?.1)
    }

    fn front(&self, channel: &Channel) -> Option<Serial> {
        self.queues.get(channel)?.sends.front().copied()
    }

    pub fn is_untaken(&self, send: Serial) -> bool {
        self.untaken.contains(&send)
    }

    /// The rank whose message a posted receive would take, if one has been sent.
    pub fn sender_for(&self, receive: Serial) -> Option<u32> {
        self.senders.get(&receive).copied()
    }

    /// The untaken send that is most like what `pattern` asks for, if it differs in just one thing.
    pub fn near_miss(&self, pattern: Pattern) -> Option<NearMiss> {
        let from_sender = pattern.sender.and_then(|sender| self.from.get(&sender));
        let channels = self.to.get(&pattern.receiver).into_iter().chain(from_sender).flatten();
        let misses = channels.filter_map(|channel| {
            let mut differences = pattern.differences(channel);
            let only = differences.next().filter(|_| differences.next().is_none())?;
            Some((only, self.front(channel)?, channel))
        });
        misses.min().map(|(differs_in, _, &Channel { receiver, sender, comm, tag })| NearMiss {
            differs_in,
            sender,
            receiver,
            tag,
            communicator: comm.index(),
        })
    }
}
