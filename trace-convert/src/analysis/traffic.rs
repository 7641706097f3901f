//! Who sent how much to whom, and mpiP's two histograms.

use std::hash::Hash;

use foldhash::HashMap;
use serde::Serialize;
use trace_format::calls::{Call, State};
use trace_format::{CommId, Fact, Half, Partner, Place, Relation, Size, Time, Trace, Warnings};

use super::names::{Kind, NameId, Names};
use super::numbers::{Bin, Tally, by_key, descending, percent};
use super::ranks::TaskTime;

pub struct Traffic<'a> {
    trace: &'a Trace,
    names: &'a Names<'a>,
    /// The pairs that communicate: those of the current rank by receiver, and those of earlier ones in order.
    flows: HashMap<u32, PairRow>,
    pairs: Vec<PairRow>,
    /// The bytes of one-sided transfers, by the world ranks that they go from and to.
    one_sided: HashMap<(u32, u32), Tally>,
    /// Bytes, by call, size of communicator and size of message.
    sizes: HashMap<(NameId, Option<Bin>, Bin), Tally>,
    /// Seconds, likewise.
    collectives: HashMap<(NameId, Option<Bin>, Option<Bin>), Tally>,
    /// How many sends have no size in bytes, and the first of them.
    unsized_sends: u64,
    first_unsized: Option<(Time, Place, Size)>,
}

impl<'a> Traffic<'a> {
    pub fn new(trace: &'a Trace, names: &'a Names<'a>) -> Self {
        let (flows, pairs, one_sided, sizes, collectives) = Default::default();
        Self {
            trace,
            names,
            flows,
            pairs,
            one_sided,
            sizes,
            collectives,
            unsized_sends: 0,
            first_unsized: None,
        }
    }

    /// Takes a call that counts as MPI time.
    #[inline]
    pub fn add_call(&mut self, call: &State<'_>) {
        if self.names.kind(call.category) == Kind::Collective {
            let (name, comm) = (self.names.id(call.category), self.comm_bin(call.place.comm));
            let key = (name, comm, collective_bytes(call).map(Bin::of));
            self.collectives.entry(key).or_default().add(call.duration());
        }
    }

    pub fn add_send(&mut self, time: Time, place: Place, send: &Half, call: Option<Call>) {
        let bytes = sent_bytes(send);
        let elements = send.size.elements().and_then(|count| count.try_into().ok());
        if let Some(to) = send.peer {
            let new = || PairRow { from: place.rank, to, messages: 0, bytes: None, elements: None };
            let flow = self.flows.entry(to).or_insert_with(new);
            flow.messages += 1;
            add_known(&mut flow.bytes, bytes);
            add_known(&mut flow.elements, elements);
        }
        match bytes {
            Some(bytes) => {
                let key = (self.names.of_call(call), self.comm_bin(place.comm), Bin::of(bytes));
                self.sizes.entry(key).or_default().add(bytes as f64);
            }
            None => self.add_unsized(1, Some((time, place, send.size))),
        }
    }

    /// Takes a one-sided transfer as a message in the direction of its data.
    #[inline(never)]
    pub fn add_partner(&mut self, place: Place, partner: Partner, call: Option<Call>) {
        let pair = match partner.relation {
            Relation::Put | Relation::Accumulate => (place.rank, partner.rank),
            Relation::Get => (partner.rank, place.rank),
            _ => return,
        };
        let bytes = partner.bytes.max(0) as u64;
        self.one_sided.entry(pair).or_default().add(bytes as f64);
        let key = (self.names.of_call(call), self.comm_bin(place.comm), Bin::of(bytes));
        self.sizes.entry(key).or_default().add(bytes as f64);
    }

    /// Must follow the last send of each rank.
    pub fn end_rank(&mut self) {
        self.pairs.extend(by_key(self.flows.drain()).into_iter().map(|(_, pair)| pair));
    }

    /// Adds the traffic of later ranks.
    pub fn merge(&mut self, other: Self) {
        self.pairs.extend(other.pairs);
        join_tallies(&mut self.one_sided, other.one_sided);
        join_tallies(&mut self.sizes, other.sizes);
        join_tallies(&mut self.collectives, other.collectives);
        self.add_unsized(other.unsized_sends, other.first_unsized);
    }

    fn add_unsized(&mut self, count: u64, first: Option<(Time, Place, Size)>) {
        self.unsized_sends += count;
        let both = self.first_unsized.into_iter().chain(first);
        self.first_unsized = both.min_by_key(|send| send.0.sort_key());
    }

    pub fn finish(
        mut self,
        whole: &TaskTime,
        mut all_sent: f64,
        warnings: &mut Warnings,
    ) -> TrafficRows {
        let sending = self.pairs.len();
        for ((from, to), tally) in by_key(self.one_sided) {
            let known =
                self.pairs[..sending].binary_search_by_key(&(from, to), |it| (it.from, it.to));
            let position = known.unwrap_or_else(|_| {
                self.pairs.push(PairRow { from, to, messages: 0, bytes: None, elements: None });
                self.pairs.len() - 1
            });
            self.pairs[position].messages += tally.count;
            add_known(&mut self.pairs[position].bytes, Some(tally.total as u64));
            all_sent += tally.total;
        }
        self.pairs.sort_by_key(|pair| (pair.from, pair.to));
        if let Some((time, place, size)) = self.first_unsized {
            let what = "sends whose size in bytes is not known, left out of all bytes";
            let example = || format!("{place} at {time:.6} s, {size:?}");
            warnings.warn_many("unknown_sizes", what, self.unsized_sends, example);
        }
        let sizes =
            by_key(self.sizes).into_iter().map(|((name, comm_size, data_size), tally)| SizeRow {
                name: self.names.text(name),
                comm_size,
                data_size,
                count: tally.count,
                bytes: tally.total as u64,
                sent_percent: percent(tally.total, all_sent),
            });
        let collectives = by_key(self.collectives).into_iter().map(|(key, tally)| CollectiveRow {
            name: self.names.text(key.0),
            comm_size: key.1,
            data_size: key.2,
            count: tally.count,
            total_s: tally.total,
            mpi_percent: percent(tally.total, whole.mpi_time_s.total),
        });
        TrafficRows {
            pairs: self.pairs,
            sizes: descending(sizes, |row| row.sent_percent),
            collectives: descending(collectives, |row| row.total_s),
        }
    }

    fn comm_bin(&self, comm: CommId) -> Option<Bin> {
        self.trace.knows(Fact::Communicators).then(|| match comm {
            CommId::WORLD => Bin::of(self.trace.world_size().into()),
            _ => Bin::of(self.trace.communicator(comm).members().len() as u64),
        })
    }
}

/// The size of a message, if it is known in bytes and can be true.
pub fn sent_bytes(send: &Half) -> Option<u64> {
    send.size.bytes()?.try_into().ok()
}

/// What mpiP counts as sent by a collective call, if the trace has it.
pub fn collective_bytes(state: &State<'_>) -> Option<u64> {
    state.collective?.bytes.try_into().ok()
}

fn join_tallies<K: Eq + Hash>(tallies: &mut HashMap<K, Tally>, more: HashMap<K, Tally>) {
    for (key, more) in more {
        let tally = tallies.entry(key).or_default();
        *tally = tally.join(more);
    }
}

fn add_known(sum: &mut Option<u64>, amount: Option<u64>) {
    if let Some(amount) = amount {
        *sum = Some(amount.saturating_add(sum.unwrap_or(0)));
    }
}

pub struct TrafficRows {
    pub pairs: Vec<PairRow>,
    pub sizes: Vec<SizeRow>,
    pub collectives: Vec<CollectiveRow>,
}

/// What one rank sent to another.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PairRow {
    /// The sender's world rank.
    pub from: u32,
    /// The receiver's world rank.
    pub to: u32,
    /// The sends, matched or not, and the one-sided transfers.
    pub messages: u64,
    /// The sum of the sizes that are known in bytes, if any is.
    pub bytes: Option<u64>,
    /// The sum of those that are known only in elements, if any is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elements: Option<u64>,
}

/// The sends of one function that are of about one size.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SizeRow {
    /// The MPI function.
    pub name: String,
    /// The size of their communicator, if the trace has communicators.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comm_size: Option<Bin>,
    /// The bytes of each.
    pub data_size: Bin,
    /// How many there are.
    pub count: u64,
    /// Their sum.
    pub bytes: u64,
    /// Their share of all bytes that were sent.
    pub sent_percent: f64,
}

/// The calls of one collective function that are of about one size.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CollectiveRow {
    /// The MPI function.
    pub name: String,
    /// The size of their communicator, if the trace has communicators.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comm_size: Option<Bin>,
    /// The bytes of each, if the trace has them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data_size: Option<Bin>,
    /// How many there are.
    pub count: u64,
    /// Their time.
    pub total_s: f64,
    /// Their share of all MPI time.
    pub mpi_percent: f64,
}
