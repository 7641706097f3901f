//! One column of one row group: its pages, and what the footer says of them.

use std::io;

use super::thrift::{Struct, push_varint};
use crate::export::table::{Column, Field, Type, Values};

// The numbers of Parquet's encodings, of its kinds of page, and of its codec.
const PLAIN: i32 = 0;
const RLE: i32 = 3;
const RLE_DICTIONARY: i32 = 8;
const DATA_PAGE: i32 = 0;
const DICTIONARY_PAGE: i32 = 2;
const ZSTD: i32 = 6;

/// Higher levels take longer and gain little on times, which are most of a file.
const ZSTD_LEVEL: i32 = 1;

/// The number of the type in which Parquet stores a column.
pub fn physical_type(kind: &Type) -> i32 {
    match kind {
        Type::Boolean => 0,
        Type::Int32 => 1,
        Type::Int64 => 2,
        Type::Float => 5,
        Type::Label(_) | Type::Text => 6,
    }
}

pub struct Chunk<'a> {
    field: &'a Field,
    /// The pages so far, each behind its header.
    pub bytes: Vec<u8>,
    dictionary_length: usize,
    uncompressed_length: usize,
    rows: usize,
    values: usize,
    /// The least and the greatest value, by which a reader skips row groups.
    integers: [i64; 2],
    floats: [f64; 2],
    has_nan: bool,
}

impl<'a> Chunk<'a> {
    pub fn new(field: &'a Field) -> io::Result<Self> {
        let mut chunk = Self {
            field,
            bytes: Vec::new(),
            dictionary_length: 0,
            uncompressed_length: 0,
            rows: 0,
            values: 0,
            integers: [i64::MAX, i64::MIN],
            floats: [f64::INFINITY, f64::NEG_INFINITY],
            has_nan: false,
        };
        if let Some(labels) = chunk.dictionary() {
            let mut page = Vec::new();
            labels.iter().for_each(|label| push_text(&mut page, label.as_bytes()));
            let header = Struct::new().int32(1, labels.len() as i32).int32(2, PLAIN);
            chunk.push_page(DICTIONARY_PAGE, (7, header), &page)?;
            chunk.dictionary_length = chunk.bytes.len();
        }
        Ok(chunk)
    }

    /// Adds a page: which cells have a value, and then those values.
    pub fn push(&mut self, column: &Column, rows: usize) -> io::Result<()> {
        let count = column.count();
        (self.rows, self.values) = (self.rows + rows, self.values + count);
        let mut page = Vec::with_capacity(8 * count + rows / 8 + 32);
        push_levels(&mut page, column, rows, count);
        let present = (0..rows).filter(|&row| column.has(row));
        match (&column.values, self.dictionary()) {
            (values, Some(labels)) => {
                // Whole bytes for each position are a packing of bits too, which zstd can shrink.
                let width = labels.len().ilog2() as usize / 8 + 1;
                page.push(8 * width as u8);
                if let Values::Int32(positions) = values {
                    push_packed_header(&mut page, count);
                    let end = page.len() + count.next_multiple_of(8) * width;
                    for row in present {
                        page.extend(positions[row].to_le_bytes().into_iter().take(width));
                    }
                    page.resize(end, 0);
                }
            }
            (Values::Absent, _) => {}
            (Values::Int32(values), _) => present.for_each(|row| {
                self.note_integer(values[row].into());
                page.extend_from_slice(&values[row].to_le_bytes());
            }),
            (Values::Int64(values), _) => present.for_each(|row| {
                self.note_integer(values[row]);
                page.extend_from_slice(&values[row].to_le_bytes());
            }),
            (Values::Float(values), _) => present.for_each(|row| {
                self.note_float(values[row]);
                page.extend_from_slice(&values[row].to_le_bytes());
            }),
            (Values::Boolean(values), _) => {
                let start = page.len();
                page.resize(start + count.div_ceil(8), 0);
                for (bit, row) in present.enumerate() {
                    page[start + bit / 8] |= u8::from(values[row]) << (bit % 8);
                }
            }
            (Values::Text(starts, bytes), _) => present.for_each(|row| {
                push_text(&mut page, &bytes[starts[row] as usize..starts[row + 1] as usize]);
            }),
        }
        let encoding = if self.dictionary().is_some() { RLE_DICTIONARY } else { PLAIN };
        let header =
            Struct::new().int32(1, rows as i32).int32(2, encoding).int32(3, RLE).int32(4, RLE);
        self.push_page(DATA_PAGE, (5, header), &page)
    }

    pub fn uncompressed_length(&self) -> u64 {
        self.uncompressed_length as u64
    }

    /// Its `ColumnChunk`, if its pages start at `offset` in the file.
    pub fn describe(&self, offset: u64) -> Struct {
        let has_dictionary = self.dictionary().is_some();
        let encodings = [PLAIN, RLE, RLE_DICTIONARY];
        let mut metadata = Struct::new()
            .int32(1, physical_type(&self.field.kind))
            .int32s(2, &encodings[..2 + usize::from(has_dictionary)])
            .strings(3, &[self.field.name])
            .int32(4, ZSTD)
            .int64(5, self.rows as u64)
            .int64(6, self.uncompressed_length())
            .int64(7, self.bytes.len() as u64)
            .int64(9, offset + self.dictionary_length as u64);
        if has_dictionary {
            metadata = metadata.int64(11, offset);
        }
        let mut statistics = Struct::new().int64(3, (self.rows - self.values) as u64);
        if let Some([least, greatest]) = self.range() {
            statistics = statistics.binary(5, &greatest).binary(6, &least);
        }
        Struct::new().int64(2, 0).nested(3, metadata.nested(12, statistics))
    }

    fn dictionary(&self) -> Option<&'a [String]> {
        match &self.field.kind {
            Type::Label(labels) if !labels.is_empty() => Some(labels),
            _ => None,
        }
    }

    /// The least and the greatest of a column of numbers, each as a page would hold it.
    fn range(&self) -> Option<[Vec<u8>; 2]> {
        let [least, greatest] = self.floats;
        match self.field.kind {
            _ if self.values == 0 || self.has_nan => None,
            Type::Int32 => Some(self.integers.map(|it| (it as i32).to_le_bytes().into())),
            Type::Int64 => Some(self.integers.map(|it| it.to_le_bytes().into())),
            // The format wants a zero to stand for both of its signs.
            Type::Float => Some([-(0.0 - least), greatest + 0.0].map(|it| it.to_le_bytes().into())),
            _ => None,
        }
    }

    #[inline]
    fn note_integer(&mut self, value: i64) {
        self.integers = [self.integers[0].min(value), self.integers[1].max(value)];
    }

    #[inline]
    fn note_float(&mut self, value: f64) {
        self.floats = [self.floats[0].min(value), self.floats[1].max(value)];
        self.has_nan |= value.is_nan();
    }

    /// `details` is the part of the header that this kind of page has, with its field's id.
    fn push_page(&mut self, kind: i32, details: (u8, Struct), page: &[u8]) -> io::Result<()> {
        let compressed = zstd::bulk::compress(page, ZSTD_LEVEL)?;
        let length = |bytes: &[u8]| i32::try_from(bytes.len()).map_err(io::Error::other);
        let header = Struct::new().int32(1, kind).int32(2, length(page)?);
        let header = header.int32(3, length(&compressed)?).nested(details.0, details.1).finish();
        self.uncompressed_length += header.len() + page.len();
        self.bytes.extend_from_slice(&header);
        self.bytes.extend_from_slice(&compressed);
        Ok(())
    }
}

/// Appends the definition levels behind their length: one run if all are alike, and else their bits.
fn push_levels(page: &mut Vec<u8>, column: &Column, rows: usize, count: usize) {
    let mut levels = Vec::new();
    if count == 0 || count == rows {
        push_varint(&mut levels, (rows as u64) << 1);
        levels.push(u8::from(count > 0));
    } else {
        push_packed_header(&mut levels, rows);
        levels.extend_from_slice(&column.present);
    }
    push_text(page, &levels);
}

/// Announces `count` values that are packed in groups of eight.
fn push_packed_header(page: &mut Vec<u8>, count: usize) {
    push_varint(page, (count.div_ceil(8) as u64) << 1 | 1);
}

#[inline]
fn push_text(page: &mut Vec<u8>, text: &[u8]) {
    page.extend_from_slice(&(text.len() as u32).to_le_bytes());
    page.extend_from_slice(text);
}
