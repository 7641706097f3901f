//! Feeding the trace to the parts that sum it up.

use crate::error::Result;
use trace_format::timeline::{Item, Timeline};
use trace_format::{Direction, Warnings};

use super::profile::Profile;
use super::ranks::Lifetimes;
use super::traffic::Traffic;
use super::waits::Waits;
use crate::selection::{Selection, Window};

pub struct Sums<'a> {
    pub profile: Profile<'a>,
    pub traffic: Traffic<'a>,
    /// These two must see beyond the window, where `MPI_Init` or a late send may lie.
    pub lifetimes: Lifetimes<'a>,
    pub waits: Waits<'a>,
}

/// Which sums a pass feeds.
#[derive(Clone, Copy)]
struct Scope {
    inside: bool,
    beyond: bool,
}

impl Sums<'_> {
    /// Takes one pass, or two if there is a window.
    pub fn gather(&mut self, selection: &Selection) -> Result<Warnings> {
        let is_whole = selection.window().is_whole();
        if !is_whole {
            self.pass(selection, Scope { inside: false, beyond: true })?;
        }
        self.pass(selection, Scope { inside: true, beyond: is_whole })
    }

    fn pass(&mut self, selection: &Selection, scope: Scope) -> Result<Warnings> {
        let window = if scope.beyond { Window::default() } else { selection.window() };
        let mut timeline = Timeline::new(selection.trace());
        let mut warnings = selection.events_in(window, |event| {
            if scope.beyond {
                self.lifetimes.add_event(event);
            }
            timeline.push(event, |item| self.add(item, scope))
        })?;
        warnings.merge(timeline.finish(|item| self.add(item, scope))?);
        Ok(warnings)
    }

    fn add(&mut self, item: &Item<'_>, Scope { inside, beyond }: Scope) -> Result<()> {
        let send = match item {
            Item::State(state) => {
                if inside {
                    self.profile.add_state(state);
                    self.traffic.add_state(state);
                }
                if beyond {
                    self.lifetimes.add_state(state);
                    self.waits.add_state(state);
                }
                return Ok(());
            }
            Item::Message(message) => {
                if beyond {
                    self.waits.add_message(message);
                }
                &message.send
            }
            Item::Unmatched(send) if send.half.direction == Direction::Send => send,
            _ => return Ok(()),
        };
        if inside {
            self.profile.add_send(send);
            self.traffic.add_send(send);
        }
        Ok(())
    }
}
