//! The names by which states are summed, and what each means to a profile.

use foldhash::HashMap;
use trace_format::timeline::{Call, State};
use trace_format::{Category, CategoryId, Role, Trace};

/// The calls of mpiP's collective histogram, besides their non-blocking forms.
const COLLECTIVES: &str = "allgather allgatherv allreduce alltoall alltoallv alltoallw barrier \
    bcast gather gatherv reduce reduce_scatter reduce_scatter_block scatter scatterv";

/// Categories that have the same name have the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NameId(u32);

impl NameId {
    /// Stands for the call of a message that was logged outside any.
    const NO_CALL: Self = Self(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    User,
    Init,
    Finalize,
    Collective,
    File,
    /// A call that may complete a receive but never waits for one.
    Test,
    OtherCall,
}

impl Kind {
    fn of(category: &Category) -> Self {
        if category.role() == Role::User {
            return Self::User;
        }
        let name = category.name().trim_end_matches([' ', '(', ')']).to_ascii_lowercase();
        let name = name.trim_start_matches("mpi_");
        let is_collective = |name| COLLECTIVES.split(' ').any(|call| call == name);
        match name {
            "init" | "init_thread" => Self::Init,
            "finalize" => Self::Finalize,
            "iscan" | "iexscan" => Self::Collective,
            _ if is_collective(name.strip_prefix('i').unwrap_or(name)) => Self::Collective,
            _ if name.starts_with("file_") => Self::File,
            _ if name.starts_with("test") => Self::Test,
            _ => Self::OtherCall,
        }
    }
}

pub struct Names<'a> {
    by_category: Vec<(NameId, Kind)>,
    texts: Vec<&'a str>,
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
            (*id, Kind::of(category))
        };
        Self { by_category: trace.categories().iter().map(entry).collect(), texts }
    }

    pub fn id(&self, category: CategoryId) -> NameId {
        self.by_category[category.index()].0
    }

    pub fn of_call(&self, call: Option<Call>) -> NameId {
        call.map_or(NameId::NO_CALL, |call| self.id(call.category))
    }

    pub fn kind(&self, category: CategoryId) -> Kind {
        self.by_category[category.index()].1
    }

    pub fn text(&self, id: NameId) -> String {
        self.texts[id.0 as usize].to_owned()
    }

    /// Whether a state counts as MPI time: a call that the program made itself, once it had started.
    pub fn is_timed_call(&self, state: &State<'_>) -> bool {
        state.call.is_none()
            && !matches!(self.kind(state.category), Kind::User | Kind::Init | Kind::Finalize)
    }
}
