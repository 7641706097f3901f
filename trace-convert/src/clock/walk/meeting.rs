//! Collective calls in a walk: no rank leaves one before those that it needs have entered.

use foldhash::HashMap;
use trace_format::{CategoryId, Collective, CommId, Mark, Pairing, Place, Role};

use super::{Stamp, Status, Visitor, Walk};
use crate::clock::census::{Census, Trust};
use crate::clock::evidence::Witness;
use crate::clock::legs::Leg;

/// The position of a series in the census, and the number of a call in it.
pub type MeetingId = (usize, u64);

/// One collective call, on all its ranks.
#[derive(Default)]
pub struct Meeting {
    pub id: MeetingId,
    pub trust: Trust,
    /// Whether some rank could only enter after another had left.
    pub in_cycle: bool,
    attendants: Vec<Attendant>,
    expected: usize,
    left: usize,
    /// The rank whose data all others wait for, once one has named it, and whether it has entered.
    root: Option<usize>,
    has_root_entered: bool,
    /// Whether its ranks have been let go without what they waited for.
    is_abandoned: bool,
    waiting: Vec<usize>,
    latest_entry: Option<f64>,
}

struct Attendant {
    entry: Stamp,
    exit: Option<Stamp>,
    /// Whether others need its data, and whether it needs theirs.
    gives: bool,
    takes: bool,
}

impl Meeting {
    pub fn witness(&self) -> Witness {
        Witness::Series(self.id.0, self.trust)
    }

    /// The entries that all of [`Self::exits`] must follow.
    pub fn entries(&self) -> impl Iterator<Item = Stamp> {
        self.attendants.iter().filter(|attendant| attendant.gives).map(|attendant| attendant.entry)
    }

    pub fn exits(&self) -> impl Iterator<Item = Stamp> {
        self.attendants
            .iter()
            .filter(|attendant| attendant.takes)
            .filter_map(|attendant| attendant.exit)
    }

    /// Whether a rank seems to leave before one that it needs has entered.
    pub fn is_violated(&self) -> bool {
        self.is_violated_under(|stamp| stamp.time)
    }

    /// The same, on other clocks than those of the walk.
    pub fn is_violated_under(&self, time: impl Fn(Stamp) -> f64) -> bool {
        let latest = self.last_entry(&time);
        self.exits().any(|exit| time(exit) < latest)
    }

    fn last_entry(&self, time: impl Fn(Stamp) -> f64) -> f64 {
        self.entries().map(time).fold(f64::MIN, f64::max)
    }

    fn may_be_left(&self, role: Role) -> bool {
        self.is_abandoned
            || if role == Role::FromRoot {
                self.has_root_entered
            } else {
                self.attendants.len() == self.expected
            }
    }
}

/// A call that a thread is in.
#[derive(Clone, Copy)]
pub struct OpenCall {
    key: (u32, CategoryId, Pairing),
    id: MeetingId,
    attendant: usize,
}

#[derive(Default)]
pub struct Meetings {
    series: HashMap<(CommId, CategoryId), usize>,
    /// For each series and rank, the calls entered.
    entered: HashMap<(usize, usize), u64>,
    open: HashMap<MeetingId, Meeting>,
}

impl Meetings {
    pub fn new(census: &Census<'_>, leg: Leg<'_>) -> Self {
        let mut meetings = Self::default();
        for (index, series) in census.series.iter().enumerate() {
            meetings.series.insert((series.comm, series.category), index);
            let entered =
                |&(rank, _): &(usize, u64)| ((index, rank), leg.starts[rank].calls.entered(series));
            meetings
                .entered
                .extend(series.members.iter().map(entered).filter(|&(_, calls)| calls > 0));
        }
        meetings
    }
}

impl<V: Visitor> Walk<'_, V> {
    pub(super) fn enter_call(&mut self, rank: usize, place: Place, mark: Mark<'_>, entry: Stamp) {
        let runner = &mut self.runners[rank];
        let index = self.meetings.series.get(&(place.comm, mark.category));
        let Some(&index) = index.filter(|_| !runner.sides.contains(place.comm)) else { return };
        let series = &self.walker.census.series[index];
        let entered = self.meetings.entered.entry((index, rank)).or_default();
        let id = (index, std::mem::replace(entered, *entered + 1));
        let meeting = self.meetings.open.entry(id).or_insert_with(|| {
            let expected = series.members.partition_point(|&(_, calls)| calls > id.1);
            let (trust, attendants) = (series.trust_in(id.1), Vec::with_capacity(expected));
            Meeting { id, trust, expected, attendants, ..Meeting::default() }
        });
        // A call with a root orders nothing until its details have come.
        let is_rootless = matches!(series.role, Role::Barrier | Role::AllToAll);
        runner.open_calls.push(OpenCall {
            key: (place.thread, mark.category, mark.pairing),
            id,
            attendant: meeting.attendants.len(),
        });
        meeting.attendants.push(Attendant {
            entry,
            exit: None,
            gives: is_rootless,
            takes: is_rootless,
        });
        runner.lead += 1;
        self.wake_waiting(id);
    }

    pub(super) fn describe_call(&mut self, rank: usize, place: Place, details: Collective) {
        let Some(&call) =
            self.runners[rank].open_calls.iter().rfind(|call| call.key.0 == place.thread)
        else {
            return;
        };
        let Some(meeting) = self.meetings.open.get_mut(&call.id) else { return };
        let (trace, attendant) = (self.walker.trace, &mut meeting.attendants[call.attendant]);
        let (has_data, is_root) = (details.bytes > 0, details.root == place.comm_rank as i32);
        (attendant.gives, attendant.takes) = match self.walker.census.series[call.id.0].role {
            Role::AllToAll => (has_data, has_data),
            Role::ToRoot => (has_data && !is_root, has_data && is_root),
            Role::FromRoot => {
                meeting.root = trace
                    .communicator(place.comm)
                    .world_rank(details.root as u32)
                    .and_then(|root| trace.position(root));
                meeting.has_root_entered |= is_root;
                (has_data && is_root, has_data && !is_root && meeting.root.is_some())
            }
            _ => (true, true),
        };
        self.wake_waiting(call.id);
    }

    pub(super) fn leave_call(&mut self, rank: usize, place: Place, mark: Mark<'_>, exit: Stamp) {
        let runner = &mut self.runners[rank];
        if let Some(index) = runner
            .open_calls
            .iter()
            .rposition(|call| call.key == (place.thread, mark.category, mark.pairing))
        {
            runner.leaving = Some((runner.open_calls.remove(index), exit));
            self.try_to_leave(rank);
        }
    }

    pub(super) fn try_to_leave(&mut self, rank: usize) {
        let runner = &mut self.runners[rank];
        let Some((OpenCall { id, attendant, .. }, mut exit)) = runner.leaving else { return };
        let Some(meeting) = self.meetings.open.get_mut(&id) else { return };
        if meeting.attendants[attendant].takes {
            if !meeting.may_be_left(self.walker.census.series[id.0].role) {
                runner.status = Status::Leaving(id);
                return meeting.waiting.push(rank);
            }
            if !meeting.is_abandoned
                && self.discredited.is_some_and(|witnesses| !witnesses.contains(&meeting.witness()))
            {
                let latest =
                    meeting.latest_entry.unwrap_or_else(|| meeting.last_entry(|entry| entry.time));
                meeting.latest_entry = Some(latest);
                exit.time = runner.lift_to(latest.max(exit.time));
            }
        }
        runner.leaving = None;
        meeting.attendants[attendant].exit = Some(exit);
        meeting.left += 1;
        if meeting.left == meeting.expected {
            self.close_meeting(id);
        } else if runner.lead >= runner.lead_limit {
            runner.status = Status::Parked;
        }
    }

    /// A rank that the call's ranks are waiting for.
    pub(super) fn latecomer(&self, id: MeetingId) -> Option<usize> {
        let series = &self.walker.census.series[id.0];
        let meeting = self.meetings.open.get(&id)?;
        if series.role == Role::FromRoot {
            return meeting.root;
        }
        let has_entered =
            |rank| self.meetings.entered.get(&(id.0, rank)).is_some_and(|&calls| calls > id.1);
        series.members[..meeting.expected]
            .iter()
            .map(|member| member.0)
            .find(|&rank| !has_entered(rank))
    }

    pub(super) fn abandon_meeting(&mut self, id: MeetingId, in_cycle: bool) {
        if let Some(meeting) = self.meetings.open.get_mut(&id) {
            (meeting.is_abandoned, meeting.in_cycle) = (true, in_cycle);
        }
        self.wake_waiting(id);
    }

    /// Shows the calls that some rank never left.
    pub(super) fn flush_meetings(&mut self) {
        let mut ids: Vec<_> = self.meetings.open.keys().copied().collect();
        ids.sort_unstable();
        ids.into_iter().for_each(|id| self.close_meeting(id));
    }

    fn wake_waiting(&mut self, id: MeetingId) {
        let role = self.walker.census.series[id.0].role;
        if let Some(meeting) =
            self.meetings.open.get_mut(&id).filter(|meeting| meeting.may_be_left(role))
        {
            std::mem::take(&mut meeting.waiting).into_iter().for_each(|rank| self.wake(rank));
        }
    }

    fn close_meeting(&mut self, id: MeetingId) {
        let Some(meeting) = self.meetings.open.remove(&id) else { return };
        for attendant in &meeting.attendants {
            let rank = attendant.entry.rank as usize;
            self.ready.extend(self.runners[rank].yield_lead().then_some(rank));
        }
        self.visitor.meeting(&meeting);
    }
}
