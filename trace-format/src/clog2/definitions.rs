//! Giving every event number a meaning, whether or not the files define it.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::survey::Survey;
use super::{Body, EventDef, Record, StateDef, known};
use crate::bytes::text;
use crate::cargo::CargoFormat;
use crate::{Category, CategoryId, Color, Shape, Warnings};

/// Event numbers below this are looked up in a table.
const DENSE: usize = 8192;

/// What an event number says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Meaning {
    Enter(CategoryId),
    Leave(CategoryId),
    Instant(CategoryId),
}

/// The meaning of each event number in use.
#[derive(Debug)]
pub(super) struct Meanings {
    dense: Vec<Option<Meaning>>,
    sparse: HashMap<i32, Meaning>,
}

impl Meanings {
    pub fn new() -> Self {
        Self { dense: vec![None; DENSE], sparse: HashMap::default() }
    }

    /// Has `event` stand for the category `id`, which starts and ends with the last two.
    pub fn insert(&mut self, event: i32, id: CategoryId, [start, end]: [i32; 2]) {
        let meaning = match event {
            _ if start == end => Meaning::Instant(id),
            _ if event == start => Meaning::Enter(id),
            _ => Meaning::Leave(id),
        };
        match self.dense.get_mut(event as usize) {
            Some(slot) => *slot = Some(meaning),
            None => drop(self.sparse.insert(event, meaning)),
        }
    }

    /// Each event number in order, with the id of its category.
    pub fn categories(&self) -> Vec<(i32, u32)> {
        let category = |event| {
            let (Meaning::Enter(id) | Meaning::Leave(id) | Meaning::Instant(id)) =
                self.get(event)?;
            Some((event, id.0))
        };
        let events = BTreeSet::from_iter((0..DENSE as i32).chain(self.sparse.keys().copied()));
        events.into_iter().filter_map(category).collect()
    }

    #[inline(always)]
    pub fn get(&self, event: i32) -> Option<Meaning> {
        match self.dense.get(event as usize) {
            Some(&meaning) => meaning,
            None => self.sparse.get(&event).copied(),
        }
    }
}

/// The categories of the files, in order of their event numbers, and each number's meaning.
pub(super) fn resolve(
    surveys: &[Survey<'_>],
    warnings: &mut Warnings,
) -> (Vec<Category>, Meanings) {
    let mut definitions: Vec<&Record<'_>> =
        surveys.iter().flat_map(|survey| &survey.definitions).collect();
    if surveys.len() > 1 {
        definitions.sort_by_key(|record| record.time.sort_key());
    }
    // The last definition of a number wins, unless it only stood in for one in an earlier merge.
    let is_named = |body: &Body<'_>| name_of(body) != name_by_number(body).as_bytes();
    definitions.sort_by_cached_key(|record| is_named(&record.body));
    let mut defined: HashMap<i32, Body<'_>> = HashMap::default();
    for record in definitions {
        let ([event, _], name) = (events_of(&record.body), name_of(&record.body));
        if let Some(earlier) =
            defined.get(&event).filter(|&earlier| name_of(earlier) != name && is_named(earlier))
        {
            warnings.warn(
                "renamed_events",
                "events described under several names, given the last",
                || format!("event {event}, {:?} and {:?}", text(name_of(earlier)), text(name)),
            );
        }
        defined.extend(events_of(&record.body).map(|event| (event, record.body)));
    }

    let used: BTreeSet<i32> =
        surveys.iter().flat_map(|survey| survey.events.iter().copied()).collect();
    let has_wrappers = used.contains(&known::COMM_INIT);
    for &event in &used {
        if !defined.contains_key(&event) {
            let is_paired =
                (0..known::FIRST_SOLO).contains(&event) && !defined.contains_key(&(event ^ 1));
            let body = guess(event, is_paired, has_wrappers);
            if name_of(&body).is_empty() {
                warnings.warn(
                    "undescribed_events",
                    "states and events that nobody described, named by number",
                    || format!("event {event}"),
                );
            }
            defined.extend(events_of(&body).map(|event| (event, body)));
        }
    }

    let mut defined: Vec<_> = defined.into_iter().collect();
    defined.sort_by_key(|&(event, _)| event);
    let mut categories = Vec::new();
    let mut ids = HashMap::default();
    let mut meanings = Meanings::new();
    for (event, body) in defined {
        let [start, end] = events_of(&body);
        let id = *ids.entry([start, end]).or_insert_with(|| {
            categories.push(category(&body));
            CategoryId(categories.len() as u32 - 1)
        });
        meanings.insert(event, id, [start, end]);
    }
    (categories, meanings)
}

/// A definition for a number that has none: MPE's own, or else one without a name.
fn guess(event: i32, is_paired: bool, has_wrappers: bool) -> Body<'static> {
    if is_paired {
        let id = event / 2;
        let is_reserved = id < 300 && (has_wrappers || id == known::BUFFER_WRITE);
        let reserved = is_reserved.then(|| known::states().find(|state| state.id == id)).flatten();
        let nameless =
            StateDef { id, start: 2 * id, end: 2 * id + 1, color: b"", name: b"", format: b"" };
        Body::StateDef(reserved.unwrap_or(nameless))
    } else {
        let reserved =
            known::INSTANTS.into_iter().find(|instant| has_wrappers && instant.event == event);
        Body::EventDef(reserved.unwrap_or(EventDef { event, color: b"", name: b"", format: b"" }))
    }
}

/// A definition of either kind, as that of a state. An instant starts and ends with one event.
fn as_state<'a>(definition: &Body<'a>) -> StateDef<'a> {
    match *definition {
        Body::StateDef(state) => state,
        Body::EventDef(EventDef { event, color, name, format }) => {
            StateDef { id: event, start: event, end: event, color, name, format }
        }
        _ => unreachable!("the survey keeps only definitions"),
    }
}

fn events_of(definition: &Body<'_>) -> [i32; 2] {
    let state = as_state(definition);
    [state.start, state.end]
}

fn name_of<'a>(definition: &Body<'a>) -> &'a [u8] {
    as_state(definition).name
}

fn name_by_number(definition: &Body<'_>) -> String {
    let [start, end] = events_of(definition);
    format!("{} {start}", if start == end { "event" } else { "state" })
}

fn category(definition: &Body<'_>) -> Category {
    let state = as_state(definition);
    let shape = if state.start == state.end { Shape::Instant } else { Shape::State };
    let name = if state.name.is_empty() { name_by_number(definition) } else { text(state.name) };
    let color = (!state.color.is_empty()).then(|| Color::from_name(&text(state.color))).flatten();
    let mut category = Category::new(shape, name, color);
    category.format = CargoFormat::new(&text(state.format));
    category.number = (shape == Shape::State).then_some(state.id);
    category.clog2_events = Some([state.start, state.end]);
    category
}
