//! Who sent how much to whom, and mpiP's two histograms.

use foldhash::HashMap;
use serde::Serialize;
use trace_format::timeline::{Endpoint, State};
use trace_format::{CommId, Trace, Warnings};

use super::names::{Kind, NameId, Names};
use super::numbers::{Bin, Tally, percent};
use super::ranks::TaskTime;
use crate::sorting::{by_key, descending};

pub struct Traffic<'a> {
    trace: &'a Trace,
    names: &'a Names<'a>,
    /// Only pairs that communicate have an entry.
    pairs: HashMap<(u32, u32), Flow>,
    /// Bytes, by call, size of communicator and size of message.
    sizes: HashMap<(NameId, Option<Bin>, Bin), Tally>,
    /// Seconds, likewise.
    collectives: HashMap<(NameId, Option<Bin>, Option<Bin>), Tally>,
    warnings: Warnings,
}

impl<'a> Traffic<'a> {
    pub fn new(trace: &'a Trace, names: &'a Names<'a>) -> Self {
        Self {
            trace,
            names,
            pairs: HashMap::default(),
            sizes: HashMap::default(),
            collectives: HashMap::default(),
            warnings: Warnings::default(),
        }
    }

    pub fn add_state(&mut self, state: &State<'_>) {
        if self.names.kind(state.category) == Kind::Collective && self.names.is_timed_call(state) {
            let (name, comm) = (self.names.id(state.category), self.comm_bin(state.place.comm));
            let key = (name, comm, collective_bytes(state).map(Bin::of));
            self.collectives.entry(key).or_default().add(state.duration());
        }
    }

    pub fn add_send(&mut self, send: &Endpoint) {
        let bytes = sent_bytes(send);
        let elements = send.half.size.elements().and_then(|count| count.try_into().ok());
        if let Some(to) = send.half.peer {
            let flow = self.pairs.entry((send.place.rank, to)).or_default();
            flow.messages += 1;
            add_known(&mut flow.bytes, bytes);
            add_known(&mut flow.elements, elements);
        }
        if let Some(bytes) = bytes {
            let key =
                (self.names.of_call(send.call), self.comm_bin(send.place.comm), Bin::of(bytes));
            self.sizes.entry(key).or_default().add(bytes as f64);
        } else {
            self.warnings.warn(
                "unknown_sizes",
                "sends whose size in bytes is not known, left out of all bytes",
                || format!("{} at {:.6} s, {:?}", send.place, send.time, send.half.size),
            );
        }
    }

    pub fn finish(self, whole: &TaskTime, all_sent: f64, warnings: &mut Warnings) -> Rows {
        warnings.merge(self.warnings);
        let pairs = by_key(self.pairs).into_iter();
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
        Rows {
            pairs: pairs.map(|((from, to), flow)| PairRow { from, to, flow }).collect(),
            sizes: descending(sizes, |row| row.sent_percent),
            collectives: descending(collectives, |row| row.total_s),
        }
    }

    fn comm_bin(&self, comm: CommId) -> Option<Bin> {
        self.trace.knows_communicators().then(|| match comm {
            CommId::WORLD => Bin::of(self.trace.world_size().into()),
            _ => Bin::of(self.trace.communicator(comm).members().len() as u64),
        })
    }
}

/// The size of a message, if it is known in bytes and can be true.
pub fn sent_bytes(send: &Endpoint) -> Option<u64> {
    send.half.size.bytes()?.try_into().ok()
}

/// What mpiP counts as sent by a collective call, if the trace has it.
pub fn collective_bytes(state: &State<'_>) -> Option<u64> {
    state.collective?.bytes.try_into().ok()
}

fn add_known(sum: &mut Option<u64>, amount: Option<u64>) {
    if let Some(amount) = amount {
        *sum = Some(amount.saturating_add(sum.unwrap_or(0)));
    }
}

pub struct Rows {
    pub pairs: Vec<PairRow>,
    pub sizes: Vec<SizeRow>,
    pub collectives: Vec<CollectiveRow>,
}

#[derive(Serialize)]
pub struct PairRow {
    pub from: u32,
    pub to: u32,
    #[serde(flatten)]
    pub flow: Flow,
}

#[derive(Default, Serialize)]
pub struct Flow {
    pub messages: u64,
    pub bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elements: Option<u64>,
}

#[derive(Serialize)]
pub struct SizeRow {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comm_size: Option<Bin>,
    pub data_size: Bin,
    pub count: u64,
    pub bytes: u64,
    pub sent_percent: f64,
}

#[derive(Serialize)]
pub struct CollectiveRow {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comm_size: Option<Bin>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data_size: Option<Bin>,
    pub count: u64,
    pub total_s: f64,
    pub mpi_percent: f64,
}
