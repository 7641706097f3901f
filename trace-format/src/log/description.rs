//! Describing states and instants, and choosing their numbers.

use std::num::NonZero;

use foldhash::HashMap;

use super::stable_hash;
use crate::Color;
use crate::clog2::{Body, EventDef, StateDef, known};
use crate::mpi::Function;

/// State ids that are made from names start here, above all that MPE hands out.
const FIRST_ID: i32 = 1 << 16;
/// How many there are.
const IDS: u64 = 1 << 29;

/// The name and look of a state or an instant.
///
/// The name is its identity: ranks may describe different things, in any order. A name that MPE
/// reserves, such as `MPI_Send`, gets MPE's number, and its colour unless another is given.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Description<'a> {
    pub(super) name: &'a str,
    color: Option<&'a str>,
    format: &'a str,
}

impl<'a> Description<'a> {
    /// Something called `name`, in a colour unlike those before it. MPE's tools see 31 bytes of the name.
    pub fn new(name: &'a str) -> Self {
        Self { name, color: None, format: "" }
    }

    /// Gives it the X11 colour nearest to `color`.
    pub fn color(self, color: Color) -> Self {
        self.color_name(color.nearest_name())
    }

    /// Gives it an X11 colour by name, which is cut to 23 bytes.
    pub fn color_name(self, name: &'a str) -> Self {
        Self { color: Some(name), ..self }
    }

    /// Gives it a [cargo format](crate::cargo::CargoFormat), which is cut to 39 bytes.
    pub fn format(self, format: &'a str) -> Self {
        Self { format, ..self }
    }

    fn name_bytes(&self) -> &'a [u8] {
        cut(self.name, 31).as_bytes()
    }

    /// MPE's converter dies on a format that ends in `%`.
    fn format_bytes(&self) -> &'a [u8] {
        cut(self.format, 39).trim_end_matches('%').as_bytes()
    }
}

fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// A kind of state, from [`Logger::describe_state`](super::Logger::describe_state).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct State {
    pub(super) start: i32,
    pub(super) end: i32,
    /// Whether it is a blocking MPI call that all members of a communicator make.
    pub(super) is_collective: bool,
}

/// A kind of instant, from [`Logger::describe_instant`](super::Logger::describe_instant).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instant(pub(super) i32);

/// A call path, from [`Logger::describe_site`](super::Logger::describe_site). It means nothing to
/// another log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallSite(pub(super) NonZero<u32>);

/// What one log has described: for each id made from a name, the whole hash of that name.
#[derive(Debug, Default)]
pub(super) struct Catalog(HashMap<i32, u64>);

impl Catalog {
    pub fn state<'a>(&mut self, description: Description<'a>) -> (State, Body<'a>) {
        let name = description.name_bytes();
        let reserved = known::states().find(|state| state.name == name);
        let id = reserved.map_or_else(|| self.id(b's', description.name), |state| state.id);
        let (start, end) = (2 * id, 2 * id + 1);
        let color = self.color(description, reserved.map(|state| state.color));
        let format = description.format_bytes();
        let is_collective =
            Function::named(description.name).is_some_and(Function::is_blocking_collective);
        (
            State { start, end, is_collective },
            Body::StateDef(StateDef { id, start, end, color, name, format }),
        )
    }

    pub fn instant<'a>(&mut self, description: Description<'a>) -> (Instant, Body<'a>) {
        let name = description.name_bytes();
        let reserved = known::INSTANTS.into_iter().find(|instant| instant.name == name);
        let event = reserved.map_or_else(|| 2 * self.id(b'e', description.name), |it| it.event);
        let color = self.color(description, reserved.map(|instant| instant.color));
        let format = description.format_bytes();
        (Instant(event), Body::EventDef(EventDef { event, color, name, format }))
    }

    /// The definition of numbers that the program has chosen. Those of an instant are the same.
    pub fn numbered<'a>(&self, [start, end]: [i32; 2], description: Description<'a>) -> Body<'a> {
        let (name, format) = (description.name_bytes(), description.format_bytes());
        let color = self.color(description, None);
        match start == end {
            true => Body::EventDef(EventDef { event: start, color, name, format }),
            false => Body::StateDef(StateDef { id: start / 2, start, end, color, name, format }),
        }
    }

    /// An id that depends on the name alone, unless another name has it already.
    fn id(&mut self, shape: u8, name: &str) -> i32 {
        let hash = stable_hash(name.bytes().chain([shape]));
        let mut id = FIRST_ID + ((hash ^ hash >> 32) % IDS) as i32;
        while *self.0.entry(id).or_insert(hash) != hash {
            id += 1;
        }
        id
    }

    fn color<'a>(&self, description: Description<'a>, usual: Option<&'a [u8]>) -> &'a [u8] {
        match (description.color, usual) {
            (Some(name), _) => cut(name, 23).as_bytes(),
            (None, Some(usual)) => usual,
            (None, None) => Color::spread(self.0.len() as u32).nearest_name().as_bytes(),
        }
    }
}
