//! Opening mpiP traces as one trace: a pass for the communicators, and a pass for the events.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::vec;

use foldhash::HashMap;

use super::communicators::{Communicators, Context};
use super::handles::{Binding, Handles, Origin};
use super::messages::{Messages, Site};
use super::operation::{Operation, comm_handle};
use super::{Argument, Call, Records};
use crate::cargo::CargoFormat;
use crate::clog2::known;
use crate::legacy::files::{by_rank, each_record, sound_records};
use crate::trace::{Importer, Layout, Source};
use crate::{
    Category, CategoryId, Collective, Color, EventKind, Fact, Mark, Result, Shape, Time, limits,
};

pub(crate) fn sniff(head: &[u8]) -> Option<Layout> {
    Records::new(head).ok().map(|_| Layout::PerRank)
}

pub(crate) fn import<'a>(sources: &[Source<'a>], importer: &mut Importer<'a>) -> Result<()> {
    let files = by_rank(sources, Records::new, |call| Some(call.rank() as i32))?;
    let (handles, world_size) = survey(&files, importer);
    importer.roster.claim_world_size(world_size);
    importer.knowledge.declare(Fact::Communicators);
    let mut run = Run {
        communicators: Communicators::resolve(&handles, world_size, importer),
        handles,
        ranks: BTreeMap::new(),
        categories: HashMap::default(),
        arguments: Vec::new(),
        cargo: Vec::new(),
    };
    for file in files {
        each_record([file], importer, |call, importer| run.push(&call, importer))?;
        for rank in std::mem::take(&mut run.ranks).into_values() {
            rank.messages.finish(importer)?;
        }
    }
    Ok(())
}

/// The handles of each rank, and the least size that the world can have had.
fn survey(
    files: &[(Source<'_>, Records<'_>)],
    importer: &mut Importer<'_>,
) -> (BTreeMap<u32, Handles>, u32) {
    let mut ranks: BTreeMap<u32, Handles> = BTreeMap::new();
    let mut highest = 0;
    let mut arguments = Vec::new();
    for call in sound_records(files) {
        highest = highest.max(call.rank());
        let operation = read_arguments(&call, &mut arguments);
        let handles = ranks.entry(call.rank()).or_default();
        if handles.push(comm_handle(&arguments), operation) == Some(Origin::World) {
            let named = operation.ranks().into_iter().flatten().map(|rank| rank as u32);
            highest = named.filter(|&rank| rank < limits::RANKS).fold(highest, u32::max);
        }
    }
    for (rank, _) in ranks.iter().filter(|(_, handles)| handles.has_guessed) {
        let what = "ranks whose communicators were told by the order of their handles";
        importer.warnings.warn("guessed_communicators", what, || format!("rank {rank}"));
    }
    (ranks, highest + 1)
}

fn read_arguments<'a>(call: &Call<'a>, arguments: &mut Vec<Argument<'a>>) -> Operation {
    arguments.clear();
    arguments.extend(call.arguments());
    Operation::of(call, arguments)
}

struct Run<'a> {
    communicators: Communicators,
    /// Of the ranks that are still to be read.
    handles: BTreeMap<u32, Handles>,
    /// The ranks of the current file.
    ranks: BTreeMap<u32, Rank>,
    categories: HashMap<&'a str, CategoryId>,
    /// Those of the current call.
    arguments: Vec<Argument<'a>>,
    cargo: Vec<u8>,
}

struct Rank {
    calls: u64,
    /// Those that have yet to begin.
    bindings: Peekable<vec::IntoIter<Binding>>,
    contexts: HashMap<i32, Context>,
    messages: Messages,
}

impl<'a> Run<'a> {
    fn push(&mut self, call: &Call<'a>, importer: &mut Importer<'_>) -> Result<()> {
        let operation = read_arguments(call, &mut self.arguments);
        let handle = comm_handle(&self.arguments);
        // Pointers say least, so they go where an output with little room for cargo cuts it.
        self.arguments.sort_by_key(|argument| argument.is_pointer);
        self.cargo.clear();
        self.cargo.extend(self.arguments.iter().flat_map(|argument| argument.value.to_be_bytes()));
        let category = *self
            .categories
            .entry(call.function())
            .or_insert_with(|| importer.add_category(category(call.function(), &self.arguments)));

        let rank = self
            .ranks
            .entry(call.rank())
            .or_insert_with(|| Rank::new(self.handles.remove(&call.rank()).unwrap_or_default()));
        let context = rank.context(call, handle, &mut self.communicators, importer);
        let (start, end) = (time(call.start_micros()), call.end_micros().map(time));
        let place = context.place;

        importer.in_order(start, place, EventKind::Enter(Mark::new(category, &self.cargo)))?;
        if let Operation::Collective { root, size } = operation {
            let bytes = size.bytes().unwrap_or_else(|| {
                let what = "collective calls on datatypes of unknown size, counted as 0 bytes";
                importer.warnings.warn("unknown_collective_sizes", what, || {
                    format!("{:?} on {place}", call.function())
                });
                0
            });
            let details = Collective::new(root.unwrap_or(-1), bytes);
            importer.in_order(start, place, EventKind::Collective(details))?;
        }
        let site = Site { context, start, end, communicators: &self.communicators };
        rank.messages.push(operation, site, importer)?;
        let leave = EventKind::Leave(Mark::new(category, &[]));
        end.map_or(Ok(()), |end| importer.in_order(end, place, leave))
    }
}

impl Rank {
    fn new(handles: Handles) -> Self {
        Self {
            calls: 0,
            bindings: handles.bindings.into_iter().peekable(),
            contexts: HashMap::default(),
            messages: Messages::new(handles.is_mpich),
        }
    }

    /// The communicator of the rank's next call.
    fn context(
        &mut self,
        call: &Call<'_>,
        handle: Option<i32>,
        communicators: &mut Communicators,
        importer: &mut Importer<'_>,
    ) -> Context {
        let rank = call.rank();
        if let Some(binding) = self.bindings.next_if(|binding| binding.first_call == self.calls) {
            self.contexts
                .insert(binding.handle, communicators.context(rank, binding.origin, importer));
        }
        self.calls += 1;
        let context = handle.and_then(|handle| self.contexts.get(&handle).copied());
        let context = context.unwrap_or(Context::world(rank));
        if !context.is_known() {
            let what = "calls on communicators whose members cannot be told, which get no arrow";
            importer
                .warnings
                .warn("unknown_members", what, || format!("{:?} on rank {rank}", call.function()));
        }
        context
    }
}

fn time(micros: i64) -> Time {
    Time::from_seconds(micros as f64 / 1e6)
}

/// A function in the colour that MPE gives it, with a field for each argument.
fn category(function: &str, arguments: &[Argument<'_>]) -> Category {
    let known = known::states().find(|state| state.name == function.as_bytes());
    let color = known.and_then(|state| Color::from_name(str::from_utf8(state.color).ok()?));
    let mut category = Category::new(Shape::State, function.to_owned(), color);
    let fields: Vec<_> = arguments.iter().map(|argument| format!("{}=%d", argument.name)).collect();
    category.format = CargoFormat::new(&fields.join(" "));
    category
}
