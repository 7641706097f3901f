//! What a call that has not returned still needs, and from which ranks.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use trace_format::CommId;
use trace_format::mpi::Function;
use trace_format::mpi::{Flow, Operation};

use super::collectives::{self, Arrival, OperationId};
use super::graph::{Gate, Graph, Node};
use super::messages::Envelope;
use super::threads::{Pending, RankState, Stay};
use super::{NearMiss, Scene, Want, is_recorded};

/// Ranks that something is needed from. Many calls can share one, such as a barrier's absentees.
#[derive(Clone)]
struct Party {
    ranks: Arc<[u32]>,
    is_any: bool,
    node: Node,
}

/// What one operation lacks.
struct Lack {
    want: Want,
    party: Option<Party>,
    tag: Option<i32>,
    comm: Option<CommId>,
    envelope: Option<Envelope>,
    /// The rank that has sent a message which fits.
    sent_by: Option<u32>,
}

/// What a call lacks.
pub struct Need<'t> {
    pub gate: Gate,
    pub want: Want,
    pub ranks: Arc<[u32]>,
    pub is_any: bool,
    pub tag: Option<i32>,
    pub comm: CommId,
    pub near_miss: Option<NearMiss>,
    /// A rank that has sent a message which it is still waiting for.
    pub sent_by: Option<u32>,
    /// The collective operations that it is part of.
    pub ids: Vec<OperationId>,
    /// The name of the first of those.
    pub operation: Option<&'t str>,
}

/// Adds the needs of calls to a graph whose first nodes are the world's ranks.
pub struct Needs<'s, 't> {
    scene: &'s Scene<'t>,
    pub graph: Graph,
    senders: HashMap<CommId, Party>,
    /// By an operation, and the first rank that made the same call in it.
    absentees: HashMap<(OperationId, u32), Option<Party>>,
}

impl<'s, 't> Needs<'s, 't> {
    pub fn new(scene: &'s Scene<'t>) -> Self {
        let mut graph = Graph::default();
        (0..scene.trace.world_size()).for_each(|_| _ = graph.add(Gate::Leaf));
        Self { scene, graph, senders: HashMap::default(), absentees: HashMap::default() }
    }

    pub fn of(&mut self, call: &Stay<'t>, rank: &RankState<'t>) -> Need<'t> {
        let awaited =
            call.awaited.iter().map(|id| rank.requests.get(id).unwrap_or(&Pending::Unknown));
        let pending: Vec<_> = call.own.iter().chain(awaited).collect();
        let mut lacks: Vec<_> = pending.iter().map(|pending| self.lack(pending)).collect();
        lacks.sort_by_key(|lack| lack.want);

        let function = self.scene.trace.category(call.at.category).function();
        if function.is_some_and(|function| function.operation() == Operation::BufferedSend) {
            lacks.clear();
        }
        // A loop may poll for several things in turn, and end with any of them.
        let needs_all = function.is_some_and(Function::takes_all_requests) && call.own.is_empty();
        let mut is_any = call.polling.is_some() && !needs_all
            || function.is_some_and(Function::takes_any_request);
        let mut want = lacks.first().map_or(Want::Unknown, |lack| lack.want);
        match want {
            // Whatever is not understood may be what lets the call return.
            _ if is_any && lacks.iter().any(|lack| lack.want == Want::Unknown) => {
                want = Want::Unknown
            }
            _ if is_any => {}
            // MPI may have buffered any send, so those only count where nothing else is lacking,
            // and then it is not known which of them holds the call up.
            Want::Message | Want::Members | Want::Lock => {
                lacks.retain(|lack| lack.want <= Want::Lock);
            }
            Want::Receiver | Want::Unknown => {
                lacks.retain(|lack| lack.want == want);
                is_any = true;
            }
        }

        let parties: Vec<_> = lacks.iter().filter_map(|lack| lack.party.as_ref()).collect();
        let nodes = parties.iter().map(|party| party.node).collect();
        let ranks = match parties[..] {
            [only] => Arc::clone(&only.ranks),
            _ => {
                let mut seen = HashSet::default();
                let distinct = parties.iter().filter(|party| seen.insert(party.node));
                let mut ranks: Vec<_> = distinct.flat_map(|party| &*party.ranks).copied().collect();
                ranks.sort_unstable();
                ranks.dedup();
                ranks.into()
            }
        };
        let envelopes = lacks.iter().filter_map(|lack| lack.envelope);
        let mut near_misses = envelopes
            .filter_map(|envelope| Some((envelope, self.scene.messages.near_miss(envelope)?)));
        let near_miss = near_misses.next().filter(|_| self.scene.collectives.is_whole);
        let mut parts = pending.iter().filter_map(|pending| match pending {
            Pending::Collective(part) => Some(part),
            _ => None,
        });
        Need {
            gate: match is_any {
                _ if parties.is_empty() => Gate::Leaf,
                true => Gate::Any(nodes),
                false => Gate::All(nodes),
            },
            want,
            is_any: ranks.len() > 1
                && (is_any && parties.len() > 1 || parties.iter().all(|it| it.is_any)),
            ranks,
            tag: near_miss.map_or(lacks.first().and_then(|lack| lack.tag), |(asked, _)| asked.tag),
            comm: lacks.first().and_then(|lack| lack.comm).unwrap_or(call.comm),
            near_miss: near_miss.map(|(_, miss)| miss),
            sent_by: lacks.iter().find_map(|lack| lack.sent_by),
            ids: parts.clone().map(|&(id, _)| id).collect(),
            operation: parts.next().map(|(_, arrival)| arrival.signature.name),
        }
    }

    fn lack(&mut self, pending: &Pending<'t>) -> Lack {
        let messages = &self.scene.messages;
        let unknown = |party| Lack {
            want: Want::Unknown,
            party,
            tag: None,
            comm: None,
            envelope: None,
            sent_by: None,
        };
        match *pending {
            Pending::Send(serial, channel) => Lack {
                // One that has a receiver may still need that rank to enter MPI.
                want: if messages.is_untaken(serial) { Want::Receiver } else { Want::Unknown },
                tag: Some(channel.tag),
                comm: Some(channel.comm),
                ..unknown(self.one(channel.to))
            },
            Pending::Receive(envelope, serial) => {
                self.message(envelope, messages.sender_for(serial))
            }
            Pending::Probe(envelope) => {
                self.message(envelope, messages.oldest(envelope).map(|channel| channel.from))
            }
            Pending::Collective((id, arrival)) => match self.absentees(id, arrival) {
                Some(party) => {
                    Lack { want: Want::Members, comm: Some(id.0.comm), ..unknown(Some(party)) }
                }
                None => unknown(None),
            },
            Pending::Partner(rank) => unknown(self.one(rank)),
            Pending::Lock(lock) => match self.scene.ranks.holders_against(lock) {
                holders if holders.is_empty() => unknown(self.one(lock.target)),
                holders => Lack { want: Want::Lock, ..unknown(Some(self.party(holders, false))) },
            },
            Pending::Unknown => unknown(None),
        }
    }

    /// What a receive or a probe lacks, given who has sent a message that fits, if anyone has.
    fn message(&mut self, envelope: Envelope, sent_by: Option<u32>) -> Lack {
        Lack {
            want: if sent_by.is_some() { Want::Unknown } else { Want::Message },
            party: match sent_by.or(envelope.sender) {
                Some(sender) => self.one(sender),
                None => Some(self.any_sender(envelope.comm)),
            },
            tag: envelope.tag,
            comm: Some(envelope.comm),
            envelope: sent_by.is_none().then_some(envelope),
            sent_by,
        }
    }

    fn one(&self, rank: u32) -> Option<Party> {
        (rank < self.scene.trace.world_size()).then(|| Party {
            ranks: [rank].into(),
            is_any: false,
            node: rank as Node,
        })
    }

    fn party(&mut self, mut ranks: Vec<u32>, is_any: bool) -> Party {
        ranks.retain(|&rank| rank < self.scene.trace.world_size());
        ranks.sort_unstable();
        let nodes = ranks.iter().map(|&rank| rank as Node).collect();
        let node = self.graph.add(if is_any { Gate::Any(nodes) } else { Gate::All(nodes) });
        Party { ranks: ranks.into(), is_any, node }
    }

    fn any_sender(&mut self, comm: CommId) -> Party {
        if !self.senders.contains_key(&comm) {
            let party = self.party(collectives::members(self.scene.trace, comm), true);
            self.senders.insert(comm, party);
        }
        self.senders[&comm].clone()
    }

    /// The members whose logs do not say whether they have made the call that all others have.
    fn unrecorded(&mut self, id: OperationId) -> Option<Party> {
        let key = (id, u32::MAX);
        if !self.absentees.contains_key(&key) {
            let mut members = id.0.members(self.scene.trace);
            members.retain(|&member| !is_recorded(self.scene.trace, member));
            let party = (!members.is_empty()).then(|| self.party(members, true));
            self.absentees.insert(key, party);
        }
        self.absentees[&key].clone()
    }

    /// The members that have not made the same call as `own`, if there are any.
    fn absentees(&mut self, id: OperationId, own: Arrival<'t>) -> Option<Party> {
        let Some(arrivals) = self.scene.collectives.arrivals(id) else {
            return self.unrecorded(id);
        };
        let mut alike = arrivals.iter().filter(|other| other.signature == own.signature).peekable();
        let key = (id, alike.peek()?.rank);
        if !self.absentees.contains_key(&key) {
            let present: HashSet<_> = alike.map(|other| other.rank).collect();
            let mut absent = id.0.members(self.scene.trace);
            absent.retain(|&it| !present.contains(&it) && is_recorded(self.scene.trace, it));
            let needs_all = match own.operation {
                Operation::Collective(Flow::FromRoot) => {
                    let root = own.signature.root.filter(|root| absent.contains(root));
                    root.into_iter().for_each(|root| absent = vec![root]);
                    false
                }
                Operation::Collective(flow) => matches!(flow, Flow::Barrier | Flow::AllToAll),
                operation => {
                    matches!(operation, Operation::CreateCommunicator | Operation::Finalize)
                }
            };
            let party = (!absent.is_empty()).then(|| self.party(absent, !needs_all));
            self.absentees.insert(key, party);
        }
        self.absentees[&key].clone()
    }
}
