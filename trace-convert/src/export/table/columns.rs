//! Columns, laid out as Arrow has them, and the builders that fill them.
//!
//! Most cells of a row do not apply to it. So a cell is empty until it is set, and a column in which
//! none is set costs nothing.

use std::sync::Arc;

/// The most rows in a batch.
pub const BATCH_ROWS: usize = 1 << 16;

/// What a column holds.
#[derive(Clone, Debug)]
pub enum Type {
    /// One of these texts, which are sorted and distinct. The values are their positions.
    Label(Arc<[String]>),
    /// Any text.
    Text,
    /// Integers of 32 bits.
    Int32,
    /// Integers of 64 bits.
    Int64,
    /// Floats of 64 bits.
    Float,
    /// True or false.
    Boolean,
}

/// The name and the type of a column.
#[derive(Clone, Debug)]
pub struct Field {
    /// Its name.
    pub name: &'static str,
    /// Its type.
    pub kind: Type,
}

/// Some rows of a table.
pub struct Batch {
    /// How many.
    pub rows: usize,
    /// One for each field.
    pub columns: Vec<Column>,
}

/// The cells of one field in a batch.
pub struct Column {
    /// A bit for each row, from the lowest, which is set if the cell has a value.
    pub present: Vec<u8>,
    /// A value for each row, which is zero where the cell is empty.
    pub values: Values,
}

/// The values of a [`Column`].
pub enum Values {
    /// Every cell is empty, and there are no bits either.
    Absent,
    /// Those of [`Type::Int32`] and of [`Type::Label`].
    Int32(Vec<i32>),
    /// Those of [`Type::Int64`].
    Int64(Vec<i64>),
    /// Those of [`Type::Float`].
    Float(Vec<f64>),
    /// Those of [`Type::Boolean`].
    Boolean(Vec<bool>),
    /// Where each row's text starts and the last one's ends, and all the texts in UTF-8.
    Text(Vec<i32>, Vec<u8>),
}

impl Values {
    /// The text of a row, which is empty in any other kind of column.
    pub(crate) fn text(&self, row: usize) -> &[u8] {
        let Self::Text(starts, bytes) = self else { return &[] };
        &bytes[starts[row] as usize..starts[row + 1] as usize]
    }
}

impl Column {
    const ABSENT: Self = Self { present: Vec::new(), values: Values::Absent };

    /// Whether the cell of `row` has a value.
    #[inline]
    pub fn has(&self, row: usize) -> bool {
        self.present.get(row / 8).is_some_and(|bits| bits >> (row % 8) & 1 == 1)
    }

    /// How many cells have a value.
    pub fn count(&self) -> usize {
        self.present.iter().map(|bits| bits.count_ones() as usize).sum()
    }
}

pub trait Builder {
    fn kind(&self) -> Type;

    /// The first `rows` cells. The builder is then empty again.
    fn take(&mut self, rows: usize) -> Column;
}

/// Builds a column of numbers or of booleans.
#[derive(Default)]
pub struct Cells<T> {
    present: Vec<u8>,
    values: Vec<T>,
}

impl<T: Copy + Default> Cells<T> {
    #[inline(always)]
    pub fn set(&mut self, row: usize, value: impl Into<Option<T>>) {
        let Some(value) = value.into() else { return };
        if self.values.is_empty() {
            self.allocate();
        }
        self.values[row] = value;
        self.present[row / 8] |= 1 << (row % 8);
    }

    #[cold]
    fn allocate(&mut self) {
        (self.present, self.values) = (vec![0; BATCH_ROWS / 8], vec![T::default(); BATCH_ROWS]);
    }

    fn take_as(&mut self, rows: usize, wrap: fn(Vec<T>) -> Values) -> Column {
        let Self { mut present, mut values } = std::mem::take(self);
        if values.is_empty() {
            return Column::ABSENT;
        }
        present.truncate(rows.div_ceil(8));
        values.truncate(rows);
        Column { present, values: wrap(values) }
    }
}

macro_rules! plain_builders {
    ($($value:ty => $name:ident),*) => {$(
        impl Builder for Cells<$value> {
            fn kind(&self) -> Type {
                Type::$name
            }

            fn take(&mut self, rows: usize) -> Column {
                self.take_as(rows, Values::$name)
            }
        }
    )*};
}

plain_builders!(i32 => Int32, i64 => Int64, f64 => Float, bool => Boolean);

/// Builds a column whose texts are all known beforehand.
#[derive(Default)]
pub struct Labels {
    distinct: Arc<[String]>,
    /// For each of the texts as they were given, its position in `distinct`.
    positions: Vec<Option<i32>>,
    cells: Cells<i32>,
}

impl Labels {
    /// Takes the texts by the numbers that [`Self::set`] will be given.
    pub fn new(texts: &[Option<&str>]) -> Self {
        let distinct = std::collections::BTreeSet::from_iter(texts.iter().flatten().copied());
        let distinct: Arc<[String]> = distinct.into_iter().map(str::to_owned).collect();
        let position = |text: &str| distinct.partition_point(|other| other.as_str() < text) as i32;
        let positions = texts.iter().map(|text| text.map(position)).collect();
        Self { distinct, positions, cells: Cells::default() }
    }

    #[inline(always)]
    pub fn set(&mut self, row: usize, number: usize) {
        self.cells.set(row, self.positions[number]);
    }
}

impl Builder for Labels {
    fn kind(&self) -> Type {
        Type::Label(Arc::clone(&self.distinct))
    }

    fn take(&mut self, rows: usize) -> Column {
        self.cells.take(rows)
    }
}

/// Builds a column of text. Its rows must be set in order.
#[derive(Default)]
pub struct Texts {
    present: Vec<u8>,
    starts: Vec<i32>,
    bytes: Vec<u8>,
}

impl Texts {
    /// The bytes so far of a cell that now has a value, to which its UTF-8 is to be appended.
    pub fn cell(&mut self, row: usize) -> &mut Vec<u8> {
        self.present.resize(row / 8 + 1, 0);
        self.present[row / 8] |= 1 << (row % 8);
        self.starts.resize(row + 1, self.bytes.len() as i32);
        &mut self.bytes
    }

    #[inline]
    pub fn has(&self, row: usize) -> bool {
        self.starts.len() > row
    }

    /// Whether the batch should end early, since a trace can make each text long.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.bytes.len() > 1 << 24
    }
}

impl Builder for Texts {
    fn kind(&self) -> Type {
        Type::Text
    }

    fn take(&mut self, rows: usize) -> Column {
        let Self { mut present, mut starts, bytes } = std::mem::take(self);
        if starts.is_empty() {
            return Column::ABSENT;
        }
        present.resize(rows.div_ceil(8), 0);
        starts.resize(rows + 1, bytes.len() as i32);
        Column { present, values: Values::Text(starts, bytes) }
    }
}

/// Declares a struct of builders, whose fields are the columns of a table by name and in order.
macro_rules! columns {
    ($(#[$doc:meta])* $name:ident { $($field:ident: $builder:ty,)* }) => {
        $(#[$doc])*
        #[derive(Default)]
        pub struct $name {
            $($field: $builder,)*
        }

        impl $name {
            fn builders(&mut self, left_out: &[&str]) -> Vec<(&'static str, &mut dyn Builder)> {
                let mut all = vec![$((stringify!($field), &mut self.$field as &mut dyn Builder)),*];
                all.retain(|(name, _)| !left_out.contains(name));
                all
            }

            pub fn fields(mut self, left_out: &[&str]) -> Vec<Field> {
                let builders = self.builders(left_out).into_iter();
                builders.map(|(name, builder)| Field { name, kind: builder.kind() }).collect()
            }

            fn take(&mut self, rows: usize, left_out: &[&str]) -> Batch {
                let builders = self.builders(left_out).into_iter();
                Batch { rows, columns: builders.map(|(_, builder)| builder.take(rows)).collect() }
            }
        }
    };
}

pub(super) use columns;
