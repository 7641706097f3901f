//! A node that is still being filled.

use std::cmp::Reverse;
use std::io::Write;

use super::summary::{Key, Summary, Tallies, Tally};
use super::wire::{Wire, fit};
use super::{Drawable, Node, Pointer, Shape, Span, Vertex};
use crate::{Result, Time};

/// Encoded bytes are passed on when there are this many, so a large node is never held twice.
const CHUNK: usize = 1 << 16;

/// The bytes of a node that holds nothing: its head and three counts.
const EMPTY: usize = Node::LENGTH + 3 * i32::LENGTH;

/// The byte before a drawable that is no composite.
const PRIMITIVE: u8 = 0;

/// A drawable whose cargo is kept elsewhere.
#[derive(Clone, Copy, Debug)]
struct Held {
    times: [Time; 2],
    lines: [i32; 2],
    category: i32,
    /// The file has only ratios of it, which are no more precise.
    exclusive: f32,
    cargo_start: u32,
    cargo_length: u16,
    shape: Shape,
}

impl Held {
    #[inline]
    fn span(&self) -> Span {
        Span::between(self.times[0], self.times[1])
    }
}

/// The open node of one depth. Its buffers are used again for the next.
#[derive(Debug)]
pub(super) struct OpenNode {
    pub start: Time,
    /// The bytes that it takes without its children's previews.
    pub length: usize,
    pub children: Vec<(Node, Summary)>,
    depth: u16,
    index: u32,
    /// Events and arrows, and then states, each in order of arrival.
    lists: [Vec<Held>; 2],
    cargo: Vec<u8>,
    /// The size of the last summary, as a guess at the next.
    keys: usize,
}

impl OpenNode {
    pub fn new(depth: u16, start: Time) -> Self {
        Self {
            start,
            length: EMPTY,
            children: Vec::new(),
            depth,
            index: 0,
            lists: Default::default(),
            cargo: Vec::new(),
            keys: 0,
        }
    }

    /// The bytes that `drawable` adds to a node.
    #[inline]
    pub fn length_of(drawable: &Drawable<'_>) -> usize {
        u8::LENGTH + Drawable::length(drawable.shape, drawable.cargo.len())
    }

    pub fn is_empty(&self) -> bool {
        self.length == EMPTY
    }

    #[inline(always)]
    pub fn push(&mut self, drawable: &Drawable<'_>, exclusive: f64) -> Result<()> {
        let Drawable { shape, category, cargo, vertices } = *drawable;
        let length = self.length + Self::length_of(drawable);
        fit::<i32>(length, "a node")?;
        self.lists[usize::from(shape == Shape::State)].push(Held {
            times: vertices.map(|vertex| vertex.time),
            lines: vertices.map(|vertex| vertex.line),
            category,
            exclusive: exclusive as f32,
            cargo_start: self.cargo.len() as u32,
            cargo_length: fit::<i16>(cargo.len(), "a cargo")? as u16,
            shape,
        });
        if !cargo.is_empty() {
            self.cargo.extend_from_slice(cargo);
        }
        self.length = length;
        Ok(())
    }

    /// Writes the node at `offset` as ending at `end`, where the next of its depth then starts.
    pub fn close(
        &mut self,
        end: Time,
        offset: u64,
        out: &mut impl Write,
    ) -> Result<(Node, Summary)> {
        let previews =
            self.children.iter().map(|(_, child)| Node::LENGTH + child.previews_length());
        let size = fit::<i32>(self.length + previews.sum::<usize>(), "a node")? as u32;
        let node = Node {
            span: Span::between(self.start, end),
            depth: self.depth,
            index: self.index,
            pointer: Pointer { offset, size },
        };
        self.write(node, out)?;
        let summary = self.summarise();

        self.keys = summary.tallies().len();
        (self.start, self.length, self.index) = (end, EMPTY, self.index + 1);
        self.children.clear();
        self.lists.iter_mut().for_each(Vec::clear);
        self.cargo.clear();
        Ok((node, summary))
    }

    fn write(&self, node: Node, out: &mut impl Write) -> Result<()> {
        let mut bytes = Vec::with_capacity((node.pointer.size as usize).min(2 * CHUNK));
        let mut pass_on = |bytes: &mut Vec<u8>| out.write_all(bytes).map(|()| bytes.clear());
        node.put(&mut bytes);
        for list in &self.lists {
            (list.len() as i32).put(&mut bytes);
            for held in in_order(list, node.span) {
                PRIMITIVE.put(&mut bytes);
                self.drawable(held).put(&mut bytes);
                if bytes.len() >= CHUNK {
                    pass_on(&mut bytes)?;
                }
            }
        }
        (self.children.len() as i32).put(&mut bytes);
        for (child, summary) in &self.children {
            pass_on(&mut bytes)?;
            child.put(&mut bytes);
            summary.put_previews(&mut bytes);
        }
        Ok(pass_on(&mut bytes)?)
    }

    #[inline]
    fn drawable(&self, held: &Held) -> Drawable<'_> {
        Drawable {
            shape: held.shape,
            category: held.category,
            cargo: &self.cargo[held.cargo_start as usize..][..held.cargo_length.into()],
            vertices: [0, 1].map(|end| Vertex { time: held.times[end], line: held.lines[end] }),
        }
    }

    fn summarise(&self) -> Summary {
        let mut tallies = Tallies::with_capacity(self.keys);
        for (key, tally) in self.children.iter().flat_map(|(_, child)| child.tallies()) {
            tallies.add(*key, tally);
        }
        for list in &self.lists {
            for &Held { times, lines, category, exclusive, shape, .. } in list {
                tallies.add(Key { lines, shape, category }, &Tally::of(times, exclusive.into()));
            }
        }
        tallies.finish()
    }
}

/// `list`, which lies within `span`, in the order of the file. Of two states that are alike, the
/// one that arrived later is the outer and comes first.
///
/// Sorting plain integers is several times as fast as comparing drawables, so each becomes its
/// start, rounded to 32 bits, above its position. Only those that round alike are compared.
fn in_order(list: &[Held], span: Span) -> impl Iterator<Item = &Held> {
    let scale = f64::from(u32::MAX) / span.seconds();
    let rounded = |held: &Held| ((held.span().earliest - span.earliest) * scale) as u32;
    let held = move |key: u64| &list[key as u32 as usize];
    let mut keys: Vec<u64> =
        list.iter().zip(0..).map(|(held, at)| u64::from(rounded(held)) << 32 | at).collect();
    radsort::sort_by_key(&mut keys, |key| (key >> 32) as u32);
    for alike in keys.chunk_by_mut(|a, b| a >> 32 == b >> 32).filter(|alike| alike.len() > 1) {
        alike.sort_unstable_by_key(|&key| (held(key).span().sort_key(), Reverse(key)));
    }
    keys.into_iter().map(held)
}
