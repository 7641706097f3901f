//! Finding where records are missing, so that messages and collective calls may be paired wrongly.

mod channels;
mod count;
mod losses;
mod series;

use foldhash::{HashMap, HashSet};
use trace_format::calls::Channel;
use trace_format::{Event, Half, Place, Rank, Trace};

use super::instance::{Instance, InstanceId};
use super::observer::{Message, Observer};
use super::series::{Series, SeriesKey, Trust};
use super::sweep::sweep;
use crate::context::{Context, Stage};
use crate::error::Result;
use crate::rank_index::{PerRank, RankIndex};
use channels::ShortChannel;
use count::RankCount;
use series::UnevenSeries;

/// What a trace lacks. The default presumes that it lacks nothing.
#[derive(Default)]
pub struct Inventory {
    /// False while it only presumes.
    pub is_taken: bool,
    /// The series of which not every member of the communicator may have logged every call.
    pub(super) uneven_series: HashMap<SeriesKey, UnevenSeries>,
    /// The channels that lack sends, or may.
    pub short_channels: HashMap<Channel, ShortChannel>,
    /// The channels that lack receives that did happen, or may. A receive there is still paired
    /// with a send that came before it, but perhaps not with its own.
    pub long_channels: HashSet<Channel>,
}

/// What a sweep left unmatched.
#[derive(Default)]
pub struct Doubts {
    /// Each is a sender and a receiver.
    pub(super) links: HashSet<[RankIndex; 2]>,
    pub(super) series: HashSet<SeriesKey>,
}

impl Inventory {
    /// Takes it in a sweep of its own.
    pub fn take(trace: &Trace, context: &Context) -> Result<Self> {
        let events = trace.ranks().iter().map(|rank| rank.event_count()).sum();
        let task = context.task(Stage::Analysing, events)?;
        let (_, doubts) =
            sweep((trace, &Self::default()), context, &task, |_| (), (|_| Ok(()), || Ok(())))?;
        Ok(Self::settle(trace, context, &doubts))
    }

    /// Counts what a sweep with the default inventory left in doubt, and all that a gap in a log may
    /// have shifted. A trace with neither is not read.
    pub fn settle(trace: &Trace, context: &Context, doubts: &Doubts) -> Self {
        let has_gaps = trace.ranks().iter().any(Rank::has_gap);
        let linked: HashSet<_> = doubts.links.iter().flatten().collect();
        let count = |rank| match has_gaps || !doubts.series.is_empty() || linked.contains(&rank) {
            true => RankCount::take(trace, rank, doubts, has_gaps),
            false => RankCount::default(),
        };
        let counts = PerRank::from_iter(context.map(RankIndex::all(trace), count));
        let (short_channels, long_channels) = channels::find_uneven(trace, &counts);
        let uneven_series = series::find_uneven(trace, &counts);
        Self { is_taken: true, uneven_series, short_channels, long_channels }
    }

    /// Whether the default inventory gives the same messages and the same ordering calls.
    pub fn is_as_presumed(&self, trace: &Trace) -> bool {
        self.short_channels.is_empty() && self.uneven(trace).all(|(it, _)| it.order().is_none())
    }

    /// The calls that would order their ranks, had they not perhaps been on an intercommunicator.
    pub fn ambiguous_calls(&self, trace: &Trace) -> u64 {
        let is_ambiguous = |it: &Series| it.key.is_inter && it.order_within_a_group().is_some();
        let shared =
            self.uneven(trace).filter(|(it, uneven)| is_ambiguous(it) && uneven.members.len() > 1);
        shared.map(|(_, uneven)| uneven.members[0].1).sum()
    }

    /// The ranks that make a collective call.
    pub(super) fn ranks_in(&self, trace: &Trace, (key, number): InstanceId) -> Vec<RankIndex> {
        let uneven = self.uneven_series.get(&key);
        uneven.map_or_else(|| key.ranks(trace).collect(), |uneven| uneven.ranks_in(number))
    }

    fn uneven(&self, trace: &Trace) -> impl Iterator<Item = (Series, &UnevenSeries)> {
        self.uneven_series.iter().filter_map(|(&key, it)| Some((Series::of(trace, key)?, it)))
    }
}

/// Counts the receives on the channels that lack sends.
pub(super) struct Receives<'a> {
    short_channels: &'a HashMap<Channel, ShortChannel>,
    counts: HashMap<Channel, u64>,
}

impl<'a> Receives<'a> {
    pub fn new(inventory: &'a Inventory) -> Self {
        Self { short_channels: &inventory.short_channels, counts: HashMap::default() }
    }

    /// How far the pairing of a rank's next receive is believed, unless no send is left for it.
    #[inline(always)]
    pub fn next(&mut self, place: Place, half: &Half) -> Option<Trust> {
        if !self.short_channels.is_empty()
            && let Some(channel) = Channel::of(place, half)
            && let Some(short) = self.short_channels.get(&channel)
        {
            let count = self.counts.entry(channel).or_default();
            *count += 1;
            let trust = if *count <= short.sound { Trust::Message } else { Trust::Suspect };
            return (*count <= short.sends).then_some(trust);
        }
        Some(Trust::Message)
    }
}

/// An observer that wants nothing.
impl Observer<'_> for () {
    type End = ();
    type Point = ();

    fn follows(&self, _: &Series) -> bool {
        false
    }

    fn event(&mut self, _: RankIndex, _: &Event<'_>) {}

    fn end(&mut self, _: RankIndex, _: &Event<'_>, _: &Half) {}

    fn point(&mut self, _: RankIndex, _: &Event<'_>) {}

    fn message(&mut self, _: Message<()>) {}

    fn collective(&mut self, _: &Instance<()>) {}
}
