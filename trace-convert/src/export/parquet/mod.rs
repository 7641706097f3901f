//! The [table](super::table) as Parquet, with a page for each batch and zstd on each page.
//!
//! The `parquet` crate, with nothing but zstd, takes 89 processor seconds to build with its
//! dependencies, or 51 unoptimised, and a flat table needs little of it. Only the plain and dictionary
//! encodings are used, which every reader has. The ids of fields are those of `parquet.thrift`.

mod chunk;
mod thrift;

use std::io::{self, Write};

use trace_format::Warnings;

use super::options::Options;
use super::output::Output;
use super::table::{Field, Rows, Table, Type};
use crate::analysis::Report;
use crate::error::Result;
use crate::selection::Selection;
use chunk::Chunk;
use thrift::Struct;

const MAGIC: &[u8] = b"PAR1";
/// A row group waits in memory until it has this many rows, or this many bytes.
const GROUP_ROWS: u64 = 1 << 19;
const GROUP_BYTES: usize = 1 << 25;

pub fn write(
    selection: &Selection,
    options: &Options,
    report: Option<&Report>,
    out: &mut Output<'_>,
) -> Result<Warnings> {
    let table = Table::new(selection, Rows::All, options.waits, options.halves)?;
    let fields = table.fields();
    let (mut group, mut groups, mut rows) = (Group::new(&fields)?, Vec::new(), 0);
    out.write_all(MAGIC)?;
    let warnings = table.stream_with(report, &mut |batch| {
        let pages = group.chunks.iter_mut().zip(&batch.columns);
        let pushed = selection.context().map(pages, |(chunk, cells)| chunk.push(cells, batch.rows));
        pushed.into_iter().collect::<io::Result<()>>()?;
        group.rows += batch.rows as u64;
        rows += batch.rows as u64;
        if group.is_full() {
            groups.push(std::mem::replace(&mut group, Group::new(&fields)?).write(out)?);
        }
        Ok(())
    })?;
    if group.rows > 0 {
        groups.push(group.write(out)?);
    }
    let footer = footer(&fields, rows, groups);
    let length = u32::try_from(footer.len()).map_err(io::Error::other)?;
    out.write_all(&[&footer, &length.to_le_bytes()[..], MAGIC].concat())?;
    Ok(warnings)
}

/// A row group.
struct Group<'a> {
    chunks: Vec<Chunk<'a>>,
    rows: u64,
}

impl<'a> Group<'a> {
    fn new(fields: &'a [Field]) -> io::Result<Self> {
        Ok(Self { chunks: fields.iter().map(Chunk::new).collect::<io::Result<_>>()?, rows: 0 })
    }

    fn is_full(&self) -> bool {
        let bytes: usize = self.chunks.iter().map(|chunk| chunk.bytes.len()).sum();
        self.rows >= GROUP_ROWS || bytes >= GROUP_BYTES
    }

    /// Writes its pages, and returns its `RowGroup` for the footer.
    fn write(self, out: &mut Output<'_>) -> io::Result<Struct> {
        let mut columns = Vec::new();
        for chunk in &self.chunks {
            columns.push(chunk.describe(out.position()));
            out.write_all(&chunk.bytes)?;
        }
        let length = self.chunks.iter().map(Chunk::uncompressed_length).sum();
        Ok(Struct::new().structs(1, columns).int64(2, length).int64(3, self.rows))
    }
}

/// The `FileMetaData`.
fn footer(fields: &[Field], rows: u64, groups: Vec<Struct>) -> Vec<u8> {
    let root = Struct::new().binary(4, b"schema").int32(5, fields.len() as i32);
    let schema = [root].into_iter().chain(fields.iter().map(schema_element)).collect();
    // Readers use a column's least and greatest value only if it declares its type's usual order.
    let orders = fields.iter().map(|_| Struct::new().nested(1, Struct::new())).collect();
    let writer = concat!("trace-convert version ", env!("CARGO_PKG_VERSION"), " (build release)");
    let metadata = Struct::new().int32(1, 1).structs(2, schema).int64(3, rows).structs(4, groups);
    metadata.binary(6, writer.as_bytes()).structs(7, orders).finish()
}

fn schema_element(field: &Field) -> Struct {
    const OPTIONAL: i32 = 1;
    const UTF8: i32 = 0;
    let element = Struct::new().int32(1, chunk::physical_type(&field.kind)).int32(3, OPTIONAL);
    let element = element.binary(4, field.name.as_bytes());
    match field.kind {
        // Older readers know text by its converted type, and newer ones by its logical type.
        Type::Label(_) | Type::Text => {
            element.int32(6, UTF8).nested(10, Struct::new().nested(1, Struct::new()))
        }
        _ => element,
    }
}
