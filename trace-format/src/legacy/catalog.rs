//! From the numbers and descriptions of RLOG, DLOG and legacy CLOG to categories.

use foldhash::HashMap;

use crate::bytes::text;
use crate::cargo::CargoFormat;
use crate::trace::Importer;
use crate::{Category, CategoryId, Color, EventKind, Mark, Shape};

/// What a description is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    /// A state that is logged whole, by its id.
    State(i32),
    /// The numbers of a start event and an end event. An instant has its own twice.
    Events([i32; 2]),
}

/// What a description says. An empty name or colour is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Look<'a> {
    pub id: Option<i32>,
    pub name: &'a [u8],
    pub color: &'a [u8],
}

/// The categories of a trace. All descriptions must be given before the first look-up.
#[derive(Default)]
pub(crate) struct Catalog<'a> {
    described: HashMap<Subject, (CategoryId, Look<'a>)>,
    /// For each event number, the pair that it was last described in.
    pairs: HashMap<i32, ([i32; 2], CategoryId)>,
}

impl<'a> Catalog<'a> {
    pub fn knows(&self, subject: Subject) -> bool {
        self.described.contains_key(&subject)
    }

    /// Adds a description, or replaces an earlier one of the same subject.
    pub fn describe(
        &mut self,
        subject: Subject,
        look: Look<'a>,
        importer: &mut Importer<'_>,
    ) -> CategoryId {
        let id = match self.described.get(&subject) {
            Some(&(id, earlier)) if earlier == look => id,
            Some(&(id, _)) => {
                *importer.category_mut(id) = category(subject, look);
                id
            }
            None => importer.add_category(category(subject, look)),
        };
        self.described.insert(subject, (id, look));
        if let Subject::Events(pair) = subject {
            self.pairs.extend(pair.map(|event| (event, (pair, id))));
        }
        id
    }

    /// The category of a state that is logged whole.
    pub fn state(&mut self, id: i32, importer: &mut Importer<'_>) -> CategoryId {
        match self.described.get(&Subject::State(id)) {
            Some(&(category, _)) => category,
            None => self.undescribed(Subject::State(id), Some(id), importer),
        }
    }

    /// What an event number says. One that nobody described is an instant.
    pub fn event(&mut self, number: i32, importer: &mut Importer<'_>) -> EventKind<'static> {
        let ([start, end], category) = self.pairs.get(&number).copied().unwrap_or_else(|| {
            ([number; 2], self.undescribed(Subject::Events([number; 2]), None, importer))
        });
        let mark = Mark::new(category, &[]);
        match number {
            _ if start == end => EventKind::Instant(mark),
            _ if number == start => EventKind::Enter(mark),
            _ => EventKind::Leave(mark),
        }
    }

    fn undescribed(
        &mut self,
        subject: Subject,
        id: Option<i32>,
        importer: &mut Importer<'_>,
    ) -> CategoryId {
        importer.warnings.warn(
            "undescribed_events",
            "states and events that nobody described, named by number",
            || by_number(subject),
        );
        self.describe(subject, Look { id, ..Look::default() }, importer)
    }
}

/// Gives a mark its cargo, and its category the format of that.
pub(crate) fn attach_cargo<'c>(
    mark: &mut Mark<'c>,
    format: &str,
    cargo: &'c [u8],
    importer: &mut Importer<'_>,
) {
    mark.cargo = cargo;
    let category = importer.category_mut(mark.category);
    if category.format.fields().is_empty() {
        category.format = CargoFormat::new(format);
    }
}

fn by_number(subject: Subject) -> String {
    match subject {
        Subject::Events([start, end]) if start == end => format!("event {start}"),
        Subject::Events([number, _]) | Subject::State(number) => format!("state {number}"),
    }
}

fn category(subject: Subject, look: Look<'_>) -> Category {
    let shape = match subject {
        Subject::Events([start, end]) if start == end => Shape::Instant,
        _ => Shape::State,
    };
    let name = if look.name.is_empty() { by_number(subject) } else { text(look.name) };
    let mut category = Category::new(shape, name, color(&text(look.color)));
    category.number = look.id;
    category
}

/// A colour given as three numbers or as an X11 name.
fn color(text: &str) -> Option<Color> {
    let parts: Option<Vec<u8>> = text.split_whitespace().map(|part| part.parse().ok()).collect();
    match parts {
        Some(parts) => parts.try_into().ok().map(Color::from_rgb),
        None => Color::from_name(text),
    }
}
