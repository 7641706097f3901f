//! Places in the program as a report names them: a user state, and a call or the code between two.

use serde::Serialize;
use trace_format::Trace;

use super::delays::{Activity, PathId, Paths};
use super::names::{CallSite, NameId, Names};
use super::site::NamedSite;

/// What makes paths one place: their innermost user state, and their activity.
pub type PlaceKey = (Option<NameId>, Activity);

/// A place in the program: a user state, and a call or the code between two.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct CodePlace {
    /// The innermost user state.
    pub state: Option<String>,
    /// The MPI function, if the time is spent in one. `after` and `before` are then its own site.
    pub call: Option<String>,
    /// The call that the code follows.
    pub after: CallAt,
    /// The call that the code leads up to.
    pub before: CallAt,
}

/// An MPI call and its site. It has neither at the start and the end of a log.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct CallAt {
    /// The MPI function.
    pub call: Option<String>,
    /// Where it is called.
    #[serde(flatten)]
    pub site: NamedSite,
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

    pub fn place(&self, (state, activity): PlaceKey) -> CodePlace {
        let (after, before) = match activity {
            Activity::Work { after, before } => (self.call_at(after), self.call_at(before)),
            Activity::Call(call) => (self.call_at(Some(call)), self.call_at(Some(call))),
            Activity::Paused => (self.call_at(None), self.call_at(None)),
        };
        let call = after.call.clone().filter(|_| matches!(activity, Activity::Call(_)));
        CodePlace { state: state.map(|name| self.names.text(name)), call, after, before }
    }

    fn call_at(&self, call: Option<CallSite>) -> CallAt {
        let (category, site) = call.map(|call| (call.category, call.site)).unzip();
        CallAt {
            call: category.map(|category| self.trace.category(category).name().to_owned()),
            site: NamedSite::of(
                site.flatten().and_then(|site| self.trace.sites().get(site.index())),
            ),
        }
    }
}
