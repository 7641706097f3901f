//! Reading an SLOG2 file in place.

use std::iter::{self, FusedIterator};

use foldhash::HashSet;

use super::wire::{Cursor, Wire};
use super::{Category, Drawable, Header, LineMap, Node, Pointer, Preview, Record, Shape};
use crate::{Error, ErrorKind, Result};

/// An SLOG2 file.
///
/// The sections come after the tree, so a file that is cut loses them first. They then end early
/// without an error, and [`Self::records`] reports the cut.
#[derive(Clone, Debug)]
pub struct Reader<'a> {
    file: &'a [u8],
    header: Header,
}

impl<'a> Reader<'a> {
    /// Reads the header of the file in `bytes`.
    ///
    /// # Errors
    ///
    /// If the bytes are not SLOG2 of version 2.0.6, or end in the header.
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        Ok(Self { file: bytes, header: Header::decode(bytes)? })
    }

    /// The header.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The categories. An error is the last thing that it yields.
    pub fn categories(&self) -> impl Iterator<Item = Result<Category<'a>>> + use<'a> {
        self.section(self.header.categories, "categories", Category::get)
    }

    /// The line maps. An error is the last thing that it yields.
    pub fn line_maps(&self) -> impl Iterator<Item = Result<LineMap<'a>>> + use<'a> {
        self.section(self.header.line_maps, "line maps", LineMap::get)
    }

    /// The list of nodes, from the root down. An error is the last thing that it yields.
    pub fn directory(&self) -> impl Iterator<Item = Result<Node>> + use<'a> {
        self.section(self.header.directory, "directory", Node::get_entry)
    }

    /// The tree in the order of the file, which has each node after its children.
    pub fn records(&self) -> Records<'a> {
        let arrows = self.categories().flatten().filter(|category| category.shape == Shape::Arrow);
        Records {
            reader: self.clone(),
            arrows: arrows.map(|category| category.index).collect(),
            stage: Stage::Between(Header::END),
            node: Pointer::default(),
            cursor: Cursor::default(),
            left: 0,
            parts: 0,
            children: 0,
        }
    }

    fn section<T>(
        &self,
        pointer: Pointer,
        name: &'static str,
        get: fn(&mut Cursor<'a>) -> Option<T>,
    ) -> impl Iterator<Item = Result<T>> + use<'a, T> {
        let is_present = self.holds(pointer);
        let mut cursor = pointer.open(self.file);
        let count = cursor.count::<i32>();
        let mut left = count.unwrap_or(1);
        iter::from_fn(move || {
            left = left.checked_sub(1)?;
            let start = cursor.position();
            if let Some(item) = count.and_then(|_| get(&mut cursor)) {
                return Some(Ok(item));
            }
            left = 0;
            is_present.then(|| Err(corrupt(&format!("the rest of the {name}"), start)))
        })
    }

    /// Whether something was written, and the file is long enough for it.
    fn holds(&self, pointer: Pointer) -> bool {
        pointer.offset != 0 && pointer.end() <= self.file.len() as u64
    }

    fn is_whole(&self) -> bool {
        let Header { root, categories, line_maps, directory, .. } = self.header;
        [root, categories, line_maps, directory].into_iter().all(|part| self.holds(part))
    }

    /// The node that starts at `offset`, which is known by its pointer to itself.
    fn node_at(&self, offset: usize) -> Option<Node> {
        let node: Node = Cursor::new(self.file, offset, Node::LENGTH).get()?;
        (node.pointer.offset == offset as u64 && node.pointer.size as usize >= Node::LENGTH)
            .then_some(node)
    }
}

fn corrupt(what: &str, offset: usize) -> Error {
    Error::new(ErrorKind::Corrupt, format!("{what} cannot be read")).at(offset)
}

/// The records of the tree: see [`Reader::records`].
///
/// Damage yields an error, and reading goes on at the next node. No pointer is followed, so every
/// byte is passed once.
#[derive(Clone, Debug)]
pub struct Records<'a> {
    reader: Reader<'a>,
    /// The categories of arrows, which within a composite look like states.
    arrows: HashSet<i32>,
    stage: Stage,
    node: Pointer,
    /// The rest of that node.
    cursor: Cursor<'a>,
    /// What remains of the current list, of the current composite, and of the node's children.
    left: usize,
    parts: usize,
    children: usize,
}

/// Lists come in pairs: one of events and arrows, which [`Shape::Arrow`] stands for here, and then
/// one of states.
#[derive(Clone, Copy, Debug)]
enum Stage {
    /// A node or the end of the tree is due at this offset.
    Between(usize),
    /// The next node must be searched for from this offset.
    Lost(usize),
    Head,
    Drawables(Shape),
    Children,
    Child,
    Previews(Shape),
    /// It remains to say whether the file is whole.
    End,
    Done,
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let Reader { file, header } = &self.reader;
        let (length, root, categories) = (file.len(), header.root, header.categories);
        loop {
            match self.stage {
                Stage::Between(offset) => match self.reader.node_at(offset) {
                    Some(node) => return Some(Ok(self.enter(node))),
                    None if [root.end(), categories.offset].contains(&(offset as u64))
                        || (length - offset < Node::LENGTH && !self.reader.is_whole()) =>
                    {
                        self.stage = Stage::End;
                    }
                    None => return Some(Err(self.lose(offset))),
                },
                Stage::Lost(offset) => {
                    let found = (offset..length).find(|&at| self.reader.node_at(at).is_some());
                    self.stage = found.map_or(Stage::End, Stage::Between);
                }
                Stage::End => {
                    self.stage = Stage::Done;
                    let cut = || Error::new(ErrorKind::Cut, "the file stops early").at(length);
                    return (!self.reader.is_whole()).then(|| Err(cut()));
                }
                Stage::Done => return None,
                _ => {
                    let start = self.cursor.position();
                    match self.step() {
                        Some(Some(record)) => return Some(Ok(record)),
                        Some(None) => {}
                        None if self.reader.holds(self.node) || self.reader.is_whole() => {
                            return Some(Err(self.lose(start)));
                        }
                        None => self.stage = Stage::Lost(start),
                    }
                }
            }
        }
    }
}

impl FusedIterator for Records<'_> {}

impl<'a> Records<'a> {
    fn enter(&mut self, node: Node) -> Record<'a> {
        self.node = node.pointer;
        self.cursor = node.pointer.open(self.reader.file);
        self.cursor.take(Node::LENGTH);
        (self.stage, self.left, self.parts) = (Stage::Head, 0, 0);
        Record::Node(node)
    }

    fn lose(&mut self, offset: usize) -> Error {
        self.stage = Stage::Lost(offset);
        corrupt("the rest of a node", offset)
    }

    /// Reads a record, or else the count before a list. `None` is damage.
    #[inline]
    fn step(&mut self) -> Option<Option<Record<'a>>> {
        let cursor = &mut self.cursor;
        if self.parts > 0 {
            self.parts -= 1;
            let mut part = Drawable::get(cursor, Shape::State)?;
            if part.shape == Shape::State && self.arrows.contains(&part.category) {
                part.shape = Shape::Arrow;
            }
            return Some(Some(Record::Drawable(part)));
        }
        let record = match self.stage {
            Stage::Drawables(shape) if self.left > 0 => match cursor.get::<u8>()? {
                0 => Record::Drawable(Drawable::get(cursor, shape)?),
                1 => {
                    let (category, cargo) = (cursor.get()?, cursor.bytes()?);
                    self.parts = cursor.count::<i16>()?;
                    Record::Composite { category, cargo, parts: self.parts }
                }
                _ => return None,
            },
            Stage::Previews(shape) if self.left > 0 => {
                Record::Preview(Preview::get(cursor, shape)?)
            }
            Stage::Children if self.children > 0 => {
                (self.stage, self.children) = (Stage::Child, self.children - 1);
                return Some(Some(Record::Child(cursor.get()?)));
            }
            _ => return self.next_list().map(|()| None),
        };
        self.left -= 1;
        Some(Some(record))
    }

    fn next_list(&mut self) -> Option<()> {
        let mut count = || self.cursor.count::<i32>();
        (self.stage, self.left) = match self.stage {
            Stage::Head => (Stage::Drawables(Shape::Arrow), count()?),
            Stage::Drawables(Shape::Arrow) => (Stage::Drawables(Shape::State), count()?),
            Stage::Drawables(_) => {
                self.children = count()?;
                (Stage::Children, 0)
            }
            Stage::Child => (Stage::Previews(Shape::Arrow), count()?),
            Stage::Previews(Shape::Arrow) => (Stage::Previews(Shape::State), count()?),
            Stage::Previews(_) => (Stage::Children, 0),
            _ => {
                let end = self.cursor.position();
                (end as u64 == self.node.end()).then_some((Stage::Between(end), 0))?
            }
        };
        Some(())
    }
}
