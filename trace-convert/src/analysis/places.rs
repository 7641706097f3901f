//! Places in the program as a report names them: a user state, and a call or the code between two.

use serde::Serialize;
use trace_format::Trace;

use super::delays::{Activity, CallId, PathId, Paths};
use super::names::{NameId, Names};
use super::site::SiteKeys;

/// What makes paths one place: their innermost user state, and their activity.
pub type PlaceKey = (Option<NameId>, Activity);

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Place {
    /// The innermost user state.
    pub state: Option<String>,
    /// The MPI function, if the time is spent in one. `after` and `before` are then its own site.
    pub call: Option<String>,
    pub after: CallAt,
    pub before: CallAt,
}

/// An MPI call and its site. It has neither at the start and the end of a log.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct CallAt {
    pub call: Option<String>,
    #[serde(flatten)]
    pub site: SiteKeys,
}

pub struct Places<'a> {
    pub trace: &'a Trace,
    pub names: &'a Names<'a>,
    pub paths: &'a Paths,
}

impl Places<'_> {
    /// Paused time has no place.
    pub fn key(&self, path: PathId) -> Option<PlaceKey> {
        let state = self.paths.states_of(path).next().map(|category| self.names.id(category));
        Some((state, self.paths.activity(path))).filter(|key| key.1 != Activity::Paused)
    }

    pub fn place(&self, (state, activity): PlaceKey) -> Place {
        let (after, before) = match activity {
            Activity::Work { after, before } => (self.call_at(after), self.call_at(before)),
            Activity::Call(call) => (self.call_at(call), self.call_at(call)),
            Activity::Paused => (self.call_at(CallId::default()), self.call_at(CallId::default())),
        };
        let call = after.call.clone().filter(|_| matches!(activity, Activity::Call(_)));
        Place { state: state.map(|name| self.names.text(name)), call, after, before }
    }

    fn call_at(&self, id: CallId) -> CallAt {
        let (category, site) = self.paths.call(id).unzip();
        CallAt {
            call: category.map(|category| self.trace.category(category).name().to_owned()),
            site: SiteKeys::of(
                site.flatten().and_then(|site| self.trace.sites().get(site.index())),
            ),
        }
    }
}
