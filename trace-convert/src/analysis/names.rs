//! The names by which states are summed, and what each means to a profile.

use foldhash::HashMap;
use trace_format::calls::{Call, State};
use trace_format::mpi::{Flow, Form, Operation};
use trace_format::{Category, CategoryId, Fact, Frame, SiteId, StandIn, Trace};

/// Categories that have the same name have the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NameId(u32);

impl NameId {
    /// Stands for the call of a message that was logged outside any.
    const NO_CALL: Self = Self(0);
}

/// An MPI function, and where in the program it is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallSite {
    pub category: CategoryId,
    pub site: Option<SiteId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    User,
    Init,
    Finalize,
    /// One of those in mpiP's histogram of collectives.
    Collective,
    File,
    OtherCall,
}

impl Kind {
    fn of(category: &Category, trace: &Trace) -> Self {
        let Some(function) = category.function() else {
            // The recorder's log starts inside `MPI_Init`, and has this instant as that call ends.
            if category.name() == "MPE_Comm_init" && trace.knows(Fact::Requests) {
                return Self::Init;
            }
            // MPE logs no `MPI_Finalize`, but this instant on the world as that call starts.
            return if category.name() == StandIn::FINALIZE { Self::Finalize } else { Self::User };
        };
        match function.operation() {
            Operation::Init => Self::Init,
            Operation::Finalize => Self::Finalize,
            Operation::Collective(Flow::Neighbors) => Self::OtherCall,
            Operation::Collective(Flow::Prefix) if function.form() == Form::Blocking => {
                Self::OtherCall
            }
            Operation::Collective(_) if function.form() != Form::Persistent => Self::Collective,
            Operation::File | Operation::CollectiveFile => Self::File,
            _ => Self::OtherCall,
        }
    }
}

pub struct Names<'a> {
    by_category: Vec<(NameId, Kind)>,
    texts: Vec<&'a str>,
    /// For each site, the first that has the same functions and lines.
    sites: Vec<SiteId>,
}

impl<'a> Names<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let mut texts = vec!["(no call)"];
        let mut ids = HashMap::default();
        let entry = |category: &'a Category| {
            let id = ids.entry(category.name()).or_insert_with(|| {
                texts.push(category.name());
                NameId(texts.len() as u32 - 1)
            });
            (*id, Kind::of(category, trace))
        };
        let by_category = trace.categories().iter().map(entry).collect();
        Self { by_category, texts, sites: merge_sites(trace) }
    }

    /// The site that stands for all that a reader could not tell from this one.
    #[inline]
    pub fn site(&self, site: Option<SiteId>) -> Option<SiteId> {
        self.sites.get(site?.index()).copied()
    }

    #[inline]
    pub fn call_site(&self, category: CategoryId, site: Option<SiteId>) -> CallSite {
        CallSite { category, site: self.site(site) }
    }

    #[inline]
    pub fn id(&self, category: CategoryId) -> NameId {
        self.by_category[category.index()].0
    }

    pub fn of_call(&self, call: Option<Call>) -> NameId {
        call.map_or(NameId::NO_CALL, |call| self.id(call.category))
    }

    #[inline]
    pub fn kind(&self, category: CategoryId) -> Kind {
        self.by_category[category.index()].1
    }

    pub fn text(&self, id: NameId) -> String {
        self.texts[id.0 as usize].to_owned()
    }

    /// Whether a state counts as MPI time: a call that the program made itself, once it had started.
    #[inline]
    pub fn is_timed_call(&self, state: &State<'_>) -> bool {
        state.call.is_none()
            && !matches!(self.kind(state.category), Kind::User | Kind::Init | Kind::Finalize)
    }
}

/// A compiler may copy a call, so that several return addresses have the same lines.
fn merge_sites(trace: &Trace) -> Vec<SiteId> {
    fn visible(frame: &Frame) -> impl Eq + std::hash::Hash + '_ {
        (
            &frame.function,
            &frame.file,
            frame.line,
            frame.address.as_ref().filter(|_| frame.function.is_none()),
        )
    }
    let mut firsts = HashMap::default();
    let sites = trace.sites().iter().zip((0..).map(SiteId::from_index));
    sites
        .map(|(site, id)| {
            *firsts.entry(site.frames.iter().map(visible).collect::<Vec<_>>()).or_insert(id)
        })
        .collect()
}
