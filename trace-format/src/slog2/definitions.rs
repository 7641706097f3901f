//! The sections that say what categories and lines stand for.

use super::Shape;
use super::wire::{Cursor, Wire, fit, put_string};
use crate::bytes::text;
use crate::cargo::CargoFormat;
use crate::{Color, Result};

/// A kind of drawable: one row of Jumpshot's legend.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Category<'a> {
    /// The number by which drawables name it. Previews have -1 to -3.
    pub index: i32,
    /// Its name.
    pub name: &'a [u8],
    /// The shape of its drawables.
    pub shape: Shape,
    /// Their colour.
    pub color: Color,
    /// Their opacity, up to 255.
    pub alpha: u8,
    /// The width of their lines, in pixels.
    pub width: u8,
    /// How to read their cargo.
    pub format: CargoFormat,
    /// Their time on all lines, over the length of the whole file. A writer fills it in.
    pub inclusive: f32,
    /// The same, less the time of the states nested in them. A writer fills it in.
    pub exclusive: f32,
    /// How many they are. A writer fills it in.
    pub count: u64,
}

impl<'a> Category<'a> {
    /// What the name of a category ends in if its states never ended.
    pub const UNFINISHED_SUFFIX: &'static str = " (unfinished)";
    /// The opacity of such a category, which tells it from one that only has such a name.
    pub const UNFINISHED_ALPHA: u8 = 160;

    /// An opaque category with no cargo.
    pub fn new(index: i32, name: &'a [u8], shape: Shape, color: Color) -> Self {
        Self {
            index,
            name,
            shape,
            color,
            alpha: u8::MAX,
            width: if shape == Shape::Arrow { 3 } else { 1 },
            format: CargoFormat::default(),
            inclusive: 0.0,
            exclusive: 0.0,
            count: 0,
        }
    }

    /// The category of the previews of `shape`.
    pub(super) fn preview(shape: Shape) -> Self {
        let (name, rgb, alpha) = match shape {
            Shape::Event => ("Preview_Event", [255, 255, 255], 191),
            Shape::Arrow => ("Preview_Arrow", [255, 255, 0], 255),
            Shape::State => ("Preview_State", [255, 255, 255], 191),
        };
        let index = Self::preview_index(shape);
        Self { alpha, width: 5, ..Self::new(index, name.as_bytes(), shape, Color::from_rgb(rgb)) }
    }

    pub(super) fn preview_index(shape: Shape) -> i32 {
        match shape {
            Shape::Event => -1,
            Shape::Arrow => -2,
            Shape::State => -3,
        }
    }

    pub(super) fn get(cursor: &mut Cursor<'a>) -> Option<Self> {
        let (index, name) = (cursor.get()?, cursor.bytes()?);
        let shape = *Shape::ALL.get(cursor.count::<i32>()?)?;
        let [alpha, red, green, blue, _editable, width] = cursor.take(6)?.try_into().ok()?;
        let (labels, tokens) = (cursor.strings::<i16>()?, cursor.bytes()?);
        cursor.skip_methods()?;
        let mut format = Vec::new();
        for position in 0..labels.len().max(tokens.len()) {
            format.extend(labels.get(position).copied().unwrap_or_default());
            format.extend(tokens.get(position).into_iter().flat_map(|&token| [b'%', token]));
        }
        Some(Self {
            index,
            name,
            shape,
            color: Color::from_rgb([red, green, blue]),
            alpha,
            width,
            format: CargoFormat::new(&text(&format)),
            inclusive: cursor.get()?,
            exclusive: cursor.get()?,
            count: cursor.get()?,
        })
    }

    pub(super) fn put(&self, out: &mut Vec<u8>) -> Result<()> {
        self.index.put(out);
        put_string(out, self.name)?;
        (self.shape as i32).put(out);
        let [red, green, blue] = self.color.rgb();
        out.extend([self.alpha, red, green, blue, 1, self.width]);

        // A token that is not known stays in the last label, since Jumpshot would exit on it.
        let (format, fields) = (self.format.as_str(), self.format.fields());
        let mut labels: Vec<_> = fields.iter().map(|field| field.label()).collect();
        if !format.is_empty() {
            labels.push(&format[labels.iter().map(|label| label.len() + "%d".len()).sum()..]);
        }
        fit::<i16>(labels.len(), "a list of labels")?.put(out);
        labels.iter().try_for_each(|label| put_string(out, label.as_bytes()))?;
        put_string(out, &fields.iter().map(|field| field.token() as u8).collect::<Vec<_>>())?;

        NO_METHODS.put(out);
        self.inclusive.put(out);
        self.exclusive.put(out);
        self.count.put(out);
        Ok(())
    }
}

const NO_METHODS: i16 = 0;

/// A table that gives each line a row of numbers, by which Jumpshot groups and labels the lines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LineMap<'a> {
    title: &'a [u8],
    columns: Vec<&'a [u8]>,
    /// Each line, followed by its value in each column.
    cells: Vec<i32>,
}

impl<'a> LineMap<'a> {
    /// A map with no lines.
    pub fn new(title: &'a str, columns: &[&'a str]) -> Self {
        let columns = columns.iter().map(|column| column.as_bytes()).collect();
        Self { title: title.as_bytes(), columns, cells: Vec::new() }
    }

    /// Adds a line.
    ///
    /// # Panics
    ///
    /// Unless there is one value for each column.
    pub fn push(&mut self, line: i32, values: &[i32]) {
        assert_eq!(values.len(), self.columns.len(), "one value for each column");
        self.cells.push(line);
        self.cells.extend(values);
    }

    /// The name of the view.
    pub fn title(&self) -> &'a [u8] {
        self.title
    }

    /// The names of the columns.
    pub fn columns(&self) -> &[&'a [u8]] {
        &self.columns
    }

    /// Each line with its value in each column.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = (i32, &[i32])> {
        self.cells.chunks_exact(1 + self.columns.len()).map(|row| (row[0], &row[1..]))
    }

    pub(super) fn get(cursor: &mut Cursor<'a>) -> Option<Self> {
        let (title, columns) = (cursor.bytes()?, cursor.strings::<i32>()?);
        let cells = cursor.count::<i32>()?.checked_mul(1 + columns.len())?;
        let cells = (0..cells).map(|_| cursor.get()).collect::<Option<_>>()?;
        cursor.skip_methods()?;
        Some(Self { title, columns, cells })
    }

    pub(super) fn put(&self, out: &mut Vec<u8>) -> Result<()> {
        put_string(out, self.title)?;
        fit::<i32>(self.columns.len(), "a list of columns")?.put(out);
        self.columns.iter().try_for_each(|column| put_string(out, column))?;
        fit::<i32>(self.rows().len(), "a line map")?.put(out);
        self.cells.iter().for_each(|cell| cell.put(out));
        NO_METHODS.put(out);
        Ok(())
    }
}
