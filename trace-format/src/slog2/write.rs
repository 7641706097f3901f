//! Writing an SLOG2 file as its drawables arrive.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{Seek, Write};

use super::node::OpenNode;
use super::summary::{Summary, Tally};
use super::wire::{Wire, fit};
use super::{Category, Drawable, Header, LineMap, Node, Pointer, Shape, Span, Weight};
use crate::{Error, ErrorKind, Result, Time};

/// Writes an SLOG2 file, a node at a time. The file is complete after [`Self::finish`].
///
/// Drawables should arrive by rising end time. Any order gives a sound file, but one that is late
/// is held in a node near the root, which stays in memory for longer.
///
/// ```
/// use trace_format::slog2::{Category, Drawable, Shape, Vertex, Writer};
/// use trace_format::{Color, Time};
///
/// let mut writer = Writer::new(std::io::Cursor::new(Vec::new()), 65536, 2)?;
/// let vertices = [1.0, 3.0].map(|seconds| Vertex { time: Time::from_seconds(seconds), line: 0 });
/// writer.write(&Drawable { shape: Shape::State, category: 1, cargo: &[], vertices }, 2.0)?;
/// let solve = Category::new(1, b"solve", Shape::State, Color::from_rgb([255, 0, 0]));
/// let file = writer.finish(&[solve], &[])?.into_inner();
/// # assert_eq!(trace_format::slog2::Reader::new(&file)?.records().flatten().count(), 2);
/// # Ok::<(), trace_format::Error>(())
/// ```
#[derive(Debug)]
pub struct Writer<W> {
    out: W,
    /// The bytes written.
    offset: u64,
    header: Header,
    /// The open node of each depth, from the leaf to the root. None before the first drawable.
    branch: Vec<OpenNode>,
    /// The latest time of any drawable.
    end: Time,
    directory: Vec<Node>,
}

impl<W: Write + Seek> Writer<W> {
    /// Starts a file at the beginning of `out`, with leaves of up to `leaf_size` bytes and
    /// `children` to a node.
    ///
    /// # Errors
    ///
    /// If `children` is not from 2 to 32,767, `leaf_size` is 2 GiB or more, or `out` fails.
    pub fn new(mut out: W, leaf_size: u32, children: u16) -> Result<Self> {
        fit::<i32>(leaf_size as usize, "a leaf")?;
        if !(2..=i16::MAX as u16).contains(&children) {
            let message = format!("an SLOG2 node has 2 to {} children, not {children}", i16::MAX);
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let header = Header { children, leaf_size, ..Header::default() };
        out.write_all(&header.encode())?;
        Ok(Self {
            out,
            offset: Header::END as u64,
            header,
            branch: Vec::new(),
            end: Time::default(),
            directory: Vec::new(),
        })
    }

    /// Adds a drawable. For a state, `exclusive` is the seconds that it spends outside the states
    /// nested in it; for the other shapes it is ignored.
    ///
    /// Jumpshot exits on a cargo that is neither empty nor long enough for its category's format.
    ///
    /// # Errors
    ///
    /// If a time is not finite, the cargo has over 32,767 bytes, a node reaches 2 GiB, or the
    /// output fails.
    #[inline(always)]
    pub fn write(&mut self, drawable: &Drawable<'_>, exclusive: f64) -> Result<()> {
        let mut drawable = *drawable;
        if drawable.shape == Shape::Event {
            drawable.vertices[1] = drawable.vertices[0];
        }
        if !drawable.vertices.iter().all(|vertex| vertex.time.seconds().is_finite()) {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "SLOG2 cannot hold a time that is not finite",
            ));
        }
        let span = drawable.span();
        let room = self.header.leaf_size as usize;
        match self.branch.first() {
            None => self.plant(span),
            Some(leaf)
                if leaf.length + OpenNode::length_of(&drawable) > room && !leaf.is_empty() =>
            {
                self.next_leaf()?;
            }
            Some(_) => {}
        }
        self.end = self.end.max(span.latest);

        let lowest = self.branch.iter().position(|node| node.start <= span.earliest);
        let depth = lowest.unwrap_or(self.branch.len() - 1);
        let node = &mut self.branch[depth];
        node.start = node.start.min(span.earliest);
        let most = if drawable.shape == Shape::State { span.seconds() } else { 0.0 };
        node.push(&drawable, exclusive.max(0.0).min(most))
    }

    /// Completes the file and returns the output.
    ///
    /// Of `categories`, those in use are written, with their counts and ratios, beside those of
    /// the previews. Jumpshot opens the first of `line_maps`; one that shows each line as itself is
    /// added last.
    ///
    /// # Errors
    ///
    /// If a drawable has no category of its index and shape, or has that of a preview; if a map
    /// lacks a line in use; if a string has over 32,767 bytes; or if the output fails.
    pub fn finish(mut self, categories: &[Category<'_>], line_maps: &[LineMap<'_>]) -> Result<W> {
        if self.branch.is_empty() {
            self.plant(Span::default());
        }
        // MPE's serial reader misses what starts at the very end of the root.
        self.end = Time::from_seconds(self.end.seconds().next_up());
        let top = self.branch.len() - 1;
        for depth in 0..top {
            let child = self.close(depth)?;
            self.branch[depth + 1].children.push(child);
        }
        let (root, summary) = self.close(top)?;
        (self.header.root, self.header.depth) = (root.pointer, root.depth);

        let categories = categories_in_use(categories, &summary, root.span)?;
        self.header.categories = self.section(&categories, Category::put)?;
        let identity = identity_map(line_maps, &summary)?;
        let line_maps: Vec<_> = line_maps.iter().chain([&identity]).collect();
        self.header.line_maps = self.section(&line_maps, |map, out| map.put(out))?;
        let mut directory = std::mem::take(&mut self.directory);
        directory.sort_by_key(|node| (Reverse(node.depth), node.index));
        self.header.directory = self.section(&directory, |node, out| {
            node.put_entry(out);
            Ok(())
        })?;

        self.out.rewind()?;
        self.out.write_all(&self.header.encode())?;
        self.out.flush()?;
        Ok(self.out)
    }

    #[cold]
    fn plant(&mut self, span: Span) {
        self.branch.push(OpenNode::new(0, span.earliest));
        self.end = span.latest;
    }

    /// Closes the leaf and each node that this fills. A root that closes gets a parent.
    #[cold]
    fn next_leaf(&mut self) -> Result<()> {
        for depth in 0.. {
            let (node, summary) = self.close(depth)?;
            if depth + 1 == self.branch.len() {
                self.branch.push(OpenNode::new(node.depth + 1, node.span.earliest));
            }
            let siblings = &mut self.branch[depth + 1].children;
            siblings.push((node, summary));
            if siblings.len() < self.header.children.into() {
                break;
            }
        }
        Ok(())
    }

    fn close(&mut self, depth: usize) -> Result<(Node, Summary)> {
        let (node, summary) = self.branch[depth].close(self.end, self.offset, &mut self.out)?;
        self.directory.push(node);
        self.advance(node.pointer.size);
        Ok((node, summary))
    }

    fn section<T>(
        &mut self,
        items: &[T],
        put: impl Fn(&T, &mut Vec<u8>) -> Result<()>,
    ) -> Result<Pointer> {
        let mut bytes = Vec::new();
        fit::<i32>(items.len(), "a section")?.put(&mut bytes);
        items.iter().try_for_each(|item| put(item, &mut bytes))?;
        let size = fit::<i32>(bytes.len(), "a section")? as u32;
        self.out.write_all(&bytes)?;
        Ok(self.advance(size))
    }

    /// Accounts for a node or section that has been written.
    fn advance(&mut self, size: u32) -> Pointer {
        let pointer = Pointer { offset: self.offset, size };
        self.offset = pointer.end();
        self.header.largest = self.header.largest.max(size);
        pointer
    }
}

fn categories_in_use<'a>(
    categories: &[Category<'a>],
    summary: &Summary,
    whole: Span,
) -> Result<Vec<Category<'a>>> {
    let mut totals = BTreeMap::new();
    for (key, tally) in summary.tallies() {
        let total = totals.entry((key.category, key.shape));
        total.and_modify(|total: &mut Tally| total.add(tally)).or_insert(*tally);
    }
    let shapes: BTreeSet<_> = totals.keys().map(|&(_, shape)| shape).collect();
    let mut in_use: Vec<_> = shapes.into_iter().map(Category::preview).collect();

    let mut by_index: BTreeMap<_, _> = categories.iter().map(|one| (one.index, one)).collect();
    for shape in Shape::ALL {
        by_index.remove(&Category::preview_index(shape));
    }
    for ((index, shape), total) in totals {
        let category = by_index.get(&index).filter(|one| one.shape == shape).ok_or_else(|| {
            Error::new(ErrorKind::InvalidInput, format!("there is no {shape:?} category {index}"))
        })?;
        let Weight { inclusive, exclusive, count, .. } = total.weight(index, whole);
        in_use.push(Category { inclusive, exclusive, count, ..Category::clone(category) });
    }
    Ok(in_use)
}

/// The map of the lines in use, all of which must be in each of `others`.
fn identity_map(others: &[LineMap<'_>], summary: &Summary) -> Result<LineMap<'static>> {
    let lines: BTreeSet<i32> = summary.tallies().iter().flat_map(|(key, _)| key.lines).collect();
    for map in others {
        if let Some(line) = lines.difference(&map.rows().map(|(line, _)| line).collect()).next() {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                format!("a line map lacks line {line}"),
            ));
        }
    }
    let mut identity = LineMap::new("Identity Map", &["LineID"]);
    lines.into_iter().for_each(|line| identity.push(line, &[line]));
    Ok(identity)
}
