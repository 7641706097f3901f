//! Reading the [notes](crate::otf2::note) of an archive that `trace-convert` wrote.

use foldhash::HashMap;

use super::communicators::{Side, Subject};
use super::definitions::Definitions;
use super::events::{AnyOut, Translator};
use super::locations::Kind;
use super::samples::noted_process;
use super::survey::Pass;
use crate::calls::Channel;
use crate::knowledge::Knowledge;
use crate::otf2::note::{self, Key, Note};
use crate::otf2::{Anchor, Body, Record, Value};
use crate::{
    Collective, CommChange, Direction, EventKind, Half, Pairing, Partner, Polling, Relation,
    Request, RequestId, Size, limits,
};

/// What the anchor and the definitions of an archive with notes say.
#[derive(Debug)]
pub(super) struct Legend {
    pub knowledge: Knowledge,
    pub world_size: u32,
    /// By the id of the attribute, and by that of the parameter.
    keys: HashMap<u32, Key>,
    notes: HashMap<u32, Note>,
}

impl Legend {
    pub fn of(anchor: &Anchor<'_>, definitions: &Definitions<'_>) -> Option<Self> {
        let property = |name: &str| {
            let (_, value) = anchor.properties.iter().find(|it| it.0 == name.as_bytes())?;
            str::from_utf8(value).ok()
        };
        let (facts, mut knowledge) = (property(note::FACTS)?, Knowledge::default());
        for &(fact, name) in note::FACT_NAMES {
            if facts.split(' ').any(|word| word == name) {
                knowledge.declare(fact);
            }
        }
        let world_size = property(note::WORLD_SIZE).and_then(|size| size.parse().ok());
        let key = |(&id, &name)| Some((id, Key::named(definitions.bytes(name))?));
        let note = |(&id, &name)| Some((id, Note::named(definitions.bytes(name))?));
        Some(Self {
            knowledge,
            world_size: world_size.filter(|&size| size <= limits::RANKS).unwrap_or(0),
            keys: definitions.attributes.iter().filter_map(key).collect(),
            notes: definitions.parameters.iter().filter_map(note).collect(),
        })
    }

    /// The `Enter` or `Leave` that a note stands for, or else the record itself.
    pub fn reveal<'a>(&self, body: Body<'a>) -> Body<'a> {
        let Body::ParameterInt { parameter, value } = body else { return body };
        match self.notes.get(&parameter) {
            Some(Note::Enter) => Body::Enter { region: value as u32 },
            Some(Note::Leave) => Body::Leave { region: value as u32 },
            _ => body,
        }
    }
}

/// The keys of one record.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Keys {
    /// A bit for each that it has.
    present: u32,
    values: [i64; Key::ALL.len()],
}

impl Keys {
    #[inline]
    pub fn of(pass: &Pass<'_, '_>, record: &Record<'_>) -> Self {
        let mut keys = Self::default();
        if let Some(legend) = &pass.catalog().legend {
            for (id, value) in record.attributes {
                if let (Some(&key), Value::I64(value)) = (legend.keys.get(&id), value) {
                    keys.present |= 1 << key as u32;
                    keys.values[key as usize] = value;
                }
            }
        }
        keys
    }

    pub fn get(&self, key: Key) -> Option<i64> {
        (self.present & 1 << key as u32 != 0).then_some(self.values[key as usize])
    }

    pub fn count(&self) -> usize {
        self.present.count_ones() as usize
    }

    pub fn pairing(&self) -> Pairing {
        let overtakes = self.get(Key::Overtakes).map(|count| Pairing::Overtakes(count as u32));
        let known = self.get(Key::Pair).map(|number| Pairing::Known(number as u32));
        let unlogged = self.get(Key::Unlogged).map(|_| Pairing::Unlogged);
        known.or(overtakes).or(unlogged).unwrap_or(Pairing::InOrder)
    }

    /// The rank's side of the communicator that they name.
    pub fn side(&self, pass: &mut Pass<'_, '_>, rank: u32) -> Option<Side> {
        pass.side(Subject::Comm(self.get(Key::Comm)? as u32), rank)
    }
}

impl<'a> Translator<'a> {
    /// Translates a record if it is a note, and returns whether it was.
    pub fn note_record(
        &mut self,
        pass: &mut Pass<'_, '_>,
        body: &Body<'_>,
        keys: &Keys,
        out: &mut AnyOut<'_, 'a>,
    ) -> bool {
        let &Body::ParameterInt { parameter, value } = body else { return false };
        let legend = pass.catalog().legend.as_ref();
        let Some(&note) = legend.and_then(|it| it.notes.get(&parameter)) else { return false };
        let side = keys.side(pass, self.rank);
        let mut place = side.map_or(self.lane.place, |side| side.place(self.lane.place));
        let [comm, tag, detail] =
            [Key::Comm, Key::Tag, Key::Detail].map(|it| keys.get(it).unwrap_or(0));
        let (bytes, request) = (keys.get(Key::Bytes), RequestId(value.cast_unsigned()));

        let kind = match note {
            Note::Enter | Note::Leave => return false,
            Note::Alive => None,
            Note::Gap | Note::Cut => {
                if let Some(survey) = pass.survey() {
                    survey.note_loss(note == Note::Cut, out.count());
                    if note == Note::Gap {
                        survey.catalog.gaps.entry(self.rank).or_default().push(out.count() as u64);
                    }
                }
                return true;
            }
            Note::Send | Note::Receive | Note::Found => {
                let direction =
                    if note == Note::Send { Direction::Send } else { Direction::Receive };
                let kind = if note == Note::Found { EventKind::Found } else { EventKind::Message };
                let channel = [comm, value, tag].map(|number| number as u32);
                let half = self.half(pass, direction, channel, bytes.unwrap_or(-1).cast_unsigned());
                half.map(|(on, half, _)| {
                    place = on;
                    kind(half)
                })
            }
            Note::Realigned => {
                let half =
                    self.half(pass, Direction::Receive, [comm, value, tag].map(|it| it as u32), 0);
                if let Some((survey, (place, half, _))) = pass.survey().zip(half) {
                    survey.catalog.realigned.extend(Channel::of(place, &half));
                }
                return true;
            }
            Note::Ping => {
                let direction = if detail == 1 { Direction::Receive } else { Direction::Send };
                Some(EventKind::Ping(Half::world(direction, value as i32, 0, Size::UNKNOWN)))
            }
            Note::Collective => Some(EventKind::Collective(Collective {
                intercommunicator: (detail == 1).then_some(place.comm),
                ..Collective::new(value as i32, bytes.unwrap_or(0))
            })),
            Note::StartSend => Some(EventKind::Request(Request::Send(request))),
            Note::StartCollective => {
                let region = pass.region(self.lane.location.global(Kind::Region, detail as u32));
                region.map(|it| EventKind::Request(Request::Collective(request, it.category)))
            }
            Note::Complete => Some(EventKind::Request(Request::Complete(request))),
            Note::Drop => Some(EventKind::Request(Request::Drop(request))),
            Note::Partner => {
                let rank = u32::try_from(value).ok().filter(|&rank| rank < limits::RANKS);
                rank.zip(Relation::ALL.get(detail as usize)).map(|(rank, &relation)| {
                    EventKind::Partner(Partner { rank, relation, bytes: bytes.unwrap_or(0) })
                })
            }
            Note::Polling => {
                let elsewhere = self.timer.time(detail.clamp(0, self.timer.range)).seconds();
                Some(EventKind::Polling(Polling { calls: value.cast_unsigned(), elsewhere }))
            }
            Note::LocalSide => Some(EventKind::Communicator(CommChange::LocalSide(place.comm))),
            Note::RemoteSide => {
                let remote = pass.communicator(Subject::Comm(value as u32), self.rank);
                remote.map(|remote| EventKind::Communicator(CommChange::RemoteSide(remote)))
            }
            Note::Sample => self.noted_sample(pass, value, keys).map(EventKind::Stack),
            Note::Usage => self.noted_usage(value, keys).map(EventKind::Usage),
            Note::Process | Note::Cores => {
                match (note, pass.survey().map(|survey| &mut survey.rank.process)) {
                    (Note::Process, Some(process)) => *process = noted_process(value, keys),
                    (_, Some(Some(process))) => _ = process.add_cores(value as u32, detail as u32),
                    _ => {}
                }
                return true;
            }
        };
        out.push(place, kind.unwrap_or(EventKind::Alive));
        true
    }
}
