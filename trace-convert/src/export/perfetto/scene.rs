//! Going through a selection at the times at which Perfetto will show it.

use foldhash::HashMap;
use trace_format::timeline::{Item, Message, State, Timeline};
use trace_format::{Direction, Event, EventKind, Half, Partner, Place, Relation, Time, Warnings};

use super::pace::Pace;
use crate::error::Result;
use crate::selection::Selection;

/// Whoever draws a selection. Each thing comes as it ends.
pub trait Viewer<'a> {
    fn item(&mut self, item: &Item<'a>) -> Result<()>;

    /// A call with the ranks that it reaches, if it is one-sided. It does not come as an item too.
    fn call(&mut self, call: &State<'a>, _targets: &[Partner]) -> Result<()> {
        self.item(&Item::State(*call))
    }

    /// A stretch in which a rank logged nothing, since its log was paused.
    fn pause(&mut self, rank: u32, start: Time, end: Time) -> Result<()>;

    /// A sample of a thread's stack, or its usage.
    fn sampled(&mut self, _event: &Event<'a>) -> Result<()> {
        Ok(())
    }

    /// The time of each event, before whatever that event completes.
    #[inline(always)]
    fn tick(&mut self, _rank: u32, _time: Time) {}
}

/// Shows `viewer` the whole selection, and returns the warnings of pairing and of moved times.
pub fn play<'a>(selection: &'a Selection, viewer: &mut impl Viewer<'a>) -> Result<Warnings> {
    let trace = selection.trace();
    let mut timeline = Timeline::new(trace);
    let mut paces = vec![Pace::new(selection.run().origin()); trace.ranks().len()];
    let (mut extras, mut moves) = (Extras::default(), Warnings::default());
    let mut warnings = selection.events(|event| {
        let Some(position) = trace.position(event.place.rank) else { return Ok(()) };
        let pace = &mut paces[position];
        let time = pace.time_of(event, &mut moves);
        let mut moved;
        let shown = if time == event.time {
            event
        } else {
            moved = *event;
            moved.time = time;
            &moved
        };
        viewer.tick(event.place.rank, time);
        if let EventKind::Partner(_) | EventKind::Pause | EventKind::Resume = event.kind {
            extras.note(shown, viewer)?;
        } else if let EventKind::Stack(_) | EventKind::Usage(_) = event.kind {
            viewer.sampled(shown)?;
        }
        let mut lacks_send =
            matches!(event.kind, EventKind::Message(Half { direction: Direction::Receive, .. }));
        timeline.push(
            shown,
            #[inline(always)]
            |item| {
                match item {
                    Item::State(_) if !extras.targets.is_empty() => {
                        return extras.show(item, viewer);
                    }
                    Item::Message(Message { send, receive, .. }) if lacks_send => {
                        lacks_send = false;
                        if receive.time - send.time < 2e-9 {
                            pace.delay_receive(Some(send));
                        }
                    }
                    Item::Unmatched(_) => lacks_send = false,
                    _ => {}
                }
                viewer.item(item)
            },
        )?;
        if lacks_send {
            pace.delay_receive(None);
        }
        Ok(())
    })?;
    warnings.merge(selection.finish_timeline(timeline, &mut |&(mut item)| {
        if let Item::State(state) = &mut item {
            state.end = trace.position(state.place.rank).map_or(state.end, |at| paces[at].end());
        }
        extras.show(&item, viewer)
    })?);
    extras.finish(selection, viewer)?;
    warnings.merge(moves);
    Ok(warnings)
}

/// What is drawn, but is no item of the timeline.
#[derive(Default)]
struct Extras {
    /// By rank and thread, the targets of the one-sided call that is under way.
    targets: HashMap<(u32, u32), Vec<Partner>>,
    /// By rank, since when its log has been paused.
    pauses: std::collections::BTreeMap<u32, Time>,
}

impl Extras {
    #[cold]
    fn note<'a>(&mut self, event: &Event<'a>, viewer: &mut impl Viewer<'a>) -> Result<()> {
        let Place { rank, thread, .. } = event.place;
        match event.kind {
            EventKind::Partner(partner) if partner.relation != Relation::Neighbor => {
                self.targets.entry((rank, thread)).or_default().push(partner);
            }
            EventKind::Pause => _ = self.pauses.entry(rank).or_insert(event.time),
            EventKind::Resume => {
                if let Some(start) = self.pauses.remove(&rank) {
                    viewer.pause(rank, start, event.time)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    #[inline(never)]
    fn show<'a>(&mut self, item: &Item<'a>, viewer: &mut impl Viewer<'a>) -> Result<()> {
        if let Item::State(state) = item
            && let Some(targets) = self.targets.remove(&(state.place.rank, state.place.thread))
        {
            return viewer.call(state, &targets);
        }
        viewer.item(item)
    }

    /// A log that was never resumed is paused to the end of the run.
    fn finish<'a>(self, selection: &Selection, viewer: &mut impl Viewer<'a>) -> Result<()> {
        let mut pauses = self.pauses.into_iter();
        pauses
            .try_for_each(|(rank, start)| viewer.pause(rank, start, selection.span().1.max(start)))
    }
}
