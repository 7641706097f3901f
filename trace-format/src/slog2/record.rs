//! What the tree is made of.

use byteorder::{BE, ByteOrder};

use super::wire::{Cursor, Wire, in_order};
use crate::Time;

/// One part of the tree. All that follow a [`Record::Node`] belong to it, up to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Record<'a> {
    /// The start of a node.
    Node(Node),
    /// An event, a state or an arrow.
    Drawable(Drawable<'a>),
    /// A group of the drawables that follow.
    Composite {
        /// The [`Category::index`](super::Category::index) of the group.
        category: i32,
        /// The values of the group.
        cargo: &'a [u8],
        /// How many drawables it has.
        parts: usize,
    },
    /// A child of the node, which the previews that follow summarise.
    Child(Node),
    /// What is drawn in place of many drawables.
    Preview(Preview<'a>),
}

/// Where a node or section is in the file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pointer {
    /// Its first byte.
    pub offset: u64,
    /// Its length in bytes.
    pub size: u32,
}

in_order!(Pointer { offset: u64, size: u32 });

impl Pointer {
    pub(super) fn end(self) -> u64 {
        self.offset.saturating_add(self.size.into())
    }

    pub(super) fn open(self, file: &[u8]) -> Cursor<'_> {
        Cursor::new(file, self.offset.try_into().unwrap_or(usize::MAX), self.size as usize)
    }
}

/// A stretch of time, with both its ends.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    /// Its start.
    pub earliest: Time,
    /// Its end.
    pub latest: Time,
}

in_order!(Span { earliest: Time, latest: Time });

impl Span {
    #[inline]
    pub(super) fn between(one: Time, other: Time) -> Self {
        Self { earliest: one.min(other), latest: one.max(other) }
    }

    #[inline]
    pub(super) fn join(self, other: Self) -> Self {
        Self { earliest: self.earliest.min(other.earliest), latest: self.latest.max(other.latest) }
    }

    #[inline]
    pub(super) fn seconds(self) -> f64 {
        self.latest - self.earliest
    }

    /// The order of every list: by start, and then the longer first.
    pub(super) fn sort_key(self) -> (u64, u64) {
        // Adding zero gives both zeros one key.
        ((self.earliest + 0.0).sort_key(), !(self.latest + 0.0).sort_key())
    }
}

/// A node's place in time, in the tree and in the file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Node {
    /// The time within which all its drawables and children lie.
    pub span: Span,
    /// Its height above the leaves.
    pub depth: u16,
    /// Its position among the nodes of that depth.
    pub index: u32,
    /// Its bytes.
    pub pointer: Pointer,
}

in_order!(Node { span: Span, depth: u16, index: u32, pointer: Pointer });

impl Node {
    /// The directory has the same fields in another order.
    pub(super) fn get_entry(cursor: &mut Cursor<'_>) -> Option<Self> {
        let (depth, index) = (cursor.get()?, cursor.get()?);
        Some(Self { depth, index, span: cursor.get()?, pointer: cursor.get()? })
    }

    pub(super) fn put_entry(self, out: &mut Vec<u8>) {
        self.depth.put(out);
        self.index.put(out);
        self.span.put(out);
        self.pointer.put(out);
    }
}

/// How something is drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Shape {
    /// A point on one line.
    Event = 0,
    /// An interval on one line.
    State = 1,
    /// A message from one line to another.
    Arrow = 2,
}

impl Shape {
    pub(super) const ALL: [Self; 3] = [Self::Event, Self::State, Self::Arrow];

    #[inline]
    pub(super) fn vertices(self) -> usize {
        if self == Self::Event { 1 } else { 2 }
    }
}

/// A time on a line. A [`LineMap`](super::LineMap) says what the line stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Vertex {
    /// When.
    pub time: Time,
    /// Where.
    pub line: i32,
}

in_order!(Vertex { time: Time, line: i32 });

/// An event, a state or an arrow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Drawable<'a> {
    /// Which of those.
    pub shape: Shape,
    /// Its [`Category::index`](super::Category::index).
    pub category: i32,
    /// Its values, to be read by the category's format.
    pub cargo: &'a [u8],
    /// Its start and end, or its send and receive. An event has its one vertex twice.
    pub vertices: [Vertex; 2],
}

impl<'a> Drawable<'a> {
    /// The time that it covers, even if it runs backwards.
    #[inline]
    pub fn span(&self) -> Span {
        Span::between(self.vertices[0].time, self.vertices[1].time)
    }

    /// Reads one that has `shape` if it has two vertices.
    #[inline]
    pub(super) fn get(cursor: &mut Cursor<'a>, shape: Shape) -> Option<Self> {
        let (category, cargo) = (cursor.get()?, cursor.bytes()?);
        let (shape, vertices) = match cursor.get::<i16>()? {
            1 => (Shape::Event, [cursor.get()?; 2]),
            2 => (shape, [cursor.get()?, cursor.get()?]),
            _ => return None,
        };
        Some(Self { shape, category, cargo, vertices })
    }

    #[inline]
    pub(super) fn length(shape: Shape, cargo: usize) -> usize {
        i32::LENGTH + i16::LENGTH + cargo + i16::LENGTH + shape.vertices() * Vertex::LENGTH
    }

    /// The cargo's length must have been checked.
    #[inline(always)]
    pub(super) fn put(&self, out: &mut Vec<u8>) {
        // Appending two arrays takes half the time of appending each field.
        let mut head = [0; 6];
        BE::write_i32(&mut head[..4], self.category);
        BE::write_i16(&mut head[4..], self.cargo.len() as i16);
        out.extend_from_slice(&head);
        if !self.cargo.is_empty() {
            out.extend_from_slice(self.cargo);
        }
        let mut tail = [0; 2 + 2 * Vertex::LENGTH];
        BE::write_i16(&mut tail, self.shape.vertices() as i16);
        for (vertex, bytes) in self.vertices.iter().zip(tail[2..].chunks_exact_mut(Vertex::LENGTH))
        {
            BE::write_f64(bytes, vertex.time.seconds());
            BE::write_i32(&mut bytes[8..], vertex.line);
        }
        out.extend_from_slice(&tail);
        if self.shape == Shape::Event {
            out.truncate(out.len() - Vertex::LENGTH);
        }
    }
}

/// All the drawables of one shape on the same lines, in a node and below it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Preview<'a> {
    /// Their shape and lines, and the means of their times.
    pub mean: Drawable<'a>,
    /// The time that they cover.
    pub span: Span,
    /// How many they are.
    pub count: u64,
    weights: &'a [u8],
}

impl<'a> Preview<'a> {
    /// The part that each category has in it, by rising inclusive ratio.
    pub fn weights(&self) -> impl Iterator<Item = Weight> + use<'a> {
        let mut cursor = Cursor::new(self.weights, 0, self.weights.len());
        std::iter::from_fn(move || cursor.get())
    }

    pub(super) fn get(cursor: &mut Cursor<'a>, shape: Shape) -> Option<Self> {
        let (mean, span, count) = (Drawable::get(cursor, shape)?, cursor.get()?, cursor.get()?);
        let length = cursor.count::<i32>()?.checked_mul(Weight::LENGTH)?;
        Some(Self { mean, span, count, weights: cursor.take(length)? })
    }
}

/// The part that one category has in a preview.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weight {
    /// Its [`Category::index`](super::Category::index).
    pub category: i32,
    /// The time of its drawables, over the length of the preview's span.
    pub inclusive: f32,
    /// The same, less the time of the states nested in them.
    pub exclusive: f32,
    /// How many drawables it has.
    pub count: u64,
}

in_order!(Weight { category: i32, inclusive: f32, exclusive: f32, count: u64 });
