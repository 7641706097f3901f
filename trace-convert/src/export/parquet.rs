//! The [table](super::table) as Parquet. Each column of each row group is encoded by itself.

use std::borrow::Cow;
use std::io;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical, ZstdLevel};
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, get_column_writer};
use parquet::data_type::ByteArray;
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::types::{self, ColumnDescPtr};
use trace_format::Warnings;

use super::Job;
use super::output::Output;
use super::table::{BATCH_ROWS, Batch, Column, Field, Rows, Table, Type, Values};
use crate::error::{Error, Result};

/// The batches in a row group, and the row groups that may be in memory at once.
const GROUP_BATCHES: usize = 2;
const GROUPS_UNDER_WAY: usize = 2;

/// The rows that go to a column's writer at once. They fill whole bytes of its bitmap.
const STRIDE: usize = 1 << 10;

/// Higher levels take longer and gain little on times, which are most of a file.
const ZSTD_LEVEL: i32 = 1;

/// The pages of one column of a row group, and what the footer says of them.
type Chunk = (Bytes, ColumnCloseResult);

pub fn write(
    &Job { selection, options, report }: &Job<'_>,
    out: &mut Output<'_>,
) -> Result<Warnings> {
    let table = Table::new(selection, Rows::All, options.waits, options.halves)?;
    let (fields, context) = (table.fields(), selection.context());
    let mut file = SerializedFileWriter::new(out, schema(&fields)?, properties(&fields)?)?;
    let (descriptors, properties) = (file.schema_descr().clone(), file.properties().clone());
    // Half of the columns are usually empty, and are then the same in each row group but the last.
    let empty = vec![OnceLock::new(); fields.len()];
    let warnings = context.at_most(GROUPS_UNDER_WAY).pipeline(
        |feed| {
            let mut group = Vec::new();
            let warnings = table.stream_with(report, &mut |batch| {
                group.push(batch);
                if group.len() < GROUP_BATCHES { Ok(()) } else { feed(std::mem::take(&mut group)) }
            })?;
            if group.is_empty() { Ok(warnings) } else { feed(group).map(|()| warnings) }
        },
        |group: Vec<Batch>| {
            Ok(context.map(fields.iter().enumerate(), |(index, field)| {
                let parts = group.iter().map(|batch| (&batch.columns[index], batch.rows));
                let is_empty =
                    |(column, rows): (&Column, _)| column.count() == 0 && rows == BATCH_ROWS;
                let is_empty = group.len() == GROUP_BATCHES && parts.clone().all(is_empty);
                if let Some(chunk) = empty[index].get().filter(|_| is_empty) {
                    return Ok(Chunk::clone(chunk));
                }
                let chunk = encode(field, parts, descriptors.column(index), properties.clone());
                chunk.inspect(|chunk| {
                    if is_empty {
                        empty[index].get_or_init(|| chunk.clone());
                    }
                })
            }))
        },
        |chunks| {
            let mut group = file.next_row_group()?;
            for chunk in chunks {
                let (bytes, summary) = chunk?;
                group.append_column(&bytes, summary)?;
            }
            Ok(group.close().map(drop)?)
        },
    )?;
    file.close()?;
    Ok(warnings)
}

fn schema(fields: &[Field]) -> Result<types::TypePtr> {
    let column = |field: &Field| {
        let (physical, logical) = match field.kind {
            Type::Label(_) | Type::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
            Type::Int32 => (Physical::INT32, None),
            Type::Int64 => (Physical::INT64, None),
            Type::Float => (Physical::DOUBLE, None),
            Type::Boolean => (Physical::BOOLEAN, None),
        };
        let builder = types::Type::primitive_type_builder(field.name, physical);
        builder
            .with_logical_type(logical)
            .with_repetition(Repetition::OPTIONAL)
            .build()
            .map(Arc::new)
    };
    let columns = fields.iter().map(column).collect::<Result<_, _>>()?;
    Ok(Arc::new(types::Type::group_type_builder("schema").with_fields(columns).build()?))
}

/// Labels get a dictionary. Numbers get their range in each row group, by which a reader skips it.
fn properties(fields: &[Field]) -> Result<WriterPropertiesPtr> {
    let mut builder = WriterProperties::builder()
        .set_created_by(concat!("trace-convert version ", env!("CARGO_PKG_VERSION")).into())
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL)?))
        .set_data_page_row_count_limit(1 << 16)
        .set_offset_index_disabled(true);
    for Field { name, kind } in fields {
        let is_number = matches!(kind, Type::Int32 | Type::Int64 | Type::Float);
        let statistics = if is_number { EnabledStatistics::Chunk } else { EnabledStatistics::None };
        builder = builder
            .set_column_dictionary_enabled((*name).into(), matches!(kind, Type::Label(_)))
            .set_column_statistics_enabled((*name).into(), statistics);
    }
    Ok(Arc::new(builder.build()))
}

/// Each of the column's `parts` comes with its number of rows.
fn encode<'a>(
    field: &Field,
    parts: impl Iterator<Item = (&'a Column, usize)>,
    descriptor: ColumnDescPtr,
    properties: WriterPropertiesPtr,
) -> Result<Chunk> {
    let mut pages = TrackedWrite::new(Vec::new());
    let mut writer =
        get_column_writer(descriptor, properties, Box::new(SerializedPageWriter::new(&mut pages)));
    let labels = if let Type::Label(labels) = &field.kind { &labels[..] } else { &[] };
    let mut labels = Vec::from_iter(labels.iter().map(|label| vec![label.as_str().into()]));
    for (column, rows) in parts {
        for start in (0..rows).step_by(STRIDE) {
            let stride = Stride::new(column, start..rows.min(start + STRIDE));
            write_cells(&mut writer, &column.values, &mut labels, &stride)?;
        }
    }
    let summary = writer.close()?;
    Ok((pages.into_inner()?.into(), summary))
}

/// Some rows of a column.
struct Stride {
    rows: Range<usize>,
    /// For each, 1 if its cell has a value, and otherwise 0.
    levels: Vec<i16>,
    filled: usize,
}

impl Stride {
    fn new(column: &Column, rows: Range<usize>) -> Self {
        let bytes = column.present.get(rows.start / 8..rows.end.div_ceil(8)).unwrap_or_default();
        let bits = |&byte: &u8| {
            [1, 2, 4, 8, 16, 32, 64, 128].map(|bit| i16::from(i16::from(byte) & bit != 0))
        };
        let mut levels = Vec::from_iter(bytes.iter().map(bits)).into_flattened();
        levels.resize(rows.len(), 0);
        Self { rows, filled: levels.iter().sum::<i16>() as usize, levels }
    }

    /// The values of the cells that have any.
    fn pick<'a, T: Copy + Default>(&self, all: &'a [T]) -> Cow<'a, [T]> {
        let values = &all[self.rows.clone()];
        if self.filled == values.len() {
            return values.into();
        }
        // Every value is stored and only some are kept, since a branch would often be mispredicted.
        let (mut picked, mut count) = (vec![T::default(); self.filled + 1], 0);
        for (&value, &level) in values.iter().zip(&self.levels) {
            picked[count] = value;
            count += level as usize;
        }
        picked.truncate(count);
        picked.into()
    }
}

/// Each label has copies that are lent to the cells, since making one takes an atomic operation.
fn write_cells(
    writer: &mut ColumnWriter<'_>,
    values: &Values,
    labels: &mut [Vec<ByteArray>],
    stride: &Stride,
) -> Result<usize, ParquetError> {
    use ColumnWriter::*;
    let levels = Some(&stride.levels[..]);
    match (writer, values) {
        (Int32ColumnWriter(it), Values::Int32(all)) => {
            it.write_batch(&stride.pick(all), levels, None)
        }
        (Int64ColumnWriter(it), Values::Int64(all)) => {
            it.write_batch(&stride.pick(all), levels, None)
        }
        (DoubleColumnWriter(it), Values::Float(all)) => {
            it.write_batch(&stride.pick(all), levels, None)
        }
        (BoolColumnWriter(it), Values::Boolean(all)) => {
            it.write_batch(&stride.pick(all), levels, None)
        }
        (ByteArrayColumnWriter(it), Values::Int32(all)) => {
            let numbers = stride.pick(all);
            let numbers = || numbers.iter().map(|&number| number as usize);
            let cells = Vec::from_iter(numbers().map(|number| match &mut labels[number] {
                copies if copies.len() > 1 => copies.swap_remove(copies.len() - 1),
                original => original[0].clone(),
            }));
            let written = it.write_batch(&cells, levels, None);
            numbers().zip(cells).for_each(|(number, copy)| labels[number].push(copy));
            written
        }
        (ByteArrayColumnWriter(it), values) => {
            let filled = stride.rows.clone().zip(&stride.levels).filter(|it| *it.1 == 1);
            it.write_batch(&Vec::from_iter(filled.map(|it| values.text(it.0).into())), levels, None)
        }
        (Int32ColumnWriter(it), _) => it.write_batch(&[], levels, None),
        (Int64ColumnWriter(it), _) => it.write_batch(&[], levels, None),
        (DoubleColumnWriter(it), _) => it.write_batch(&[], levels, None),
        (BoolColumnWriter(it), _) => it.write_batch(&[], levels, None),
        _ => unreachable!("the schema has no other type"),
    }
}

/// A failure of the caller's writer keeps its kind.
impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        match error {
            ParquetError::External(cause) => {
                cause.downcast().map_or_else(io::Error::other, |it| *it)
            }
            other => io::Error::other(other),
        }
        .into()
    }
}
