//! The [table](super::table) as Parquet. Each column of each row group is encoded by itself.

use std::io;
use std::sync::Arc;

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
use super::table::{Batch, Column, Field, Rows, Table, Type, Values};
use crate::error::{Error, Result};

/// The batches in a row group, and the row groups that may be in memory at once.
const GROUP_BATCHES: usize = 2;
const GROUPS_UNDER_WAY: usize = 2;

/// The rows that go to a column's writer at once.
const STRIDE: usize = 1 << 10;

/// Higher levels take longer and gain little on times, which are most of a file.
const ZSTD_LEVEL: i32 = 1;

pub fn write(
    &Job { selection, options, report }: &Job<'_>,
    out: &mut Output<'_>,
) -> Result<Warnings> {
    let table = Table::new(selection, Rows::All, options.waits, options.halves)?;
    let (fields, context) = (table.fields(), selection.context());
    let mut file = SerializedFileWriter::new(out, schema(&fields)?, properties(&fields)?)?;
    let (descriptors, properties) = (file.schema_descr().clone(), file.properties().clone());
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
                encode(field, parts, descriptors.column(index), properties.clone())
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

/// The pages of one column of a row group, and what the footer says of them. Each of the column's
/// `parts` comes with its number of rows.
fn encode<'a>(
    field: &Field,
    parts: impl Iterator<Item = (&'a Column, usize)>,
    descriptor: ColumnDescPtr,
    properties: WriterPropertiesPtr,
) -> Result<(Bytes, ColumnCloseResult)> {
    let mut pages = TrackedWrite::new(Vec::new());
    let mut writer =
        get_column_writer(descriptor, properties, Box::new(SerializedPageWriter::new(&mut pages)));
    let labels = if let Type::Label(labels) = &field.kind { &labels[..] } else { &[] };
    let mut labels = Vec::from_iter(labels.iter().map(|label| vec![label.as_str().into()]));
    let (mut levels, mut filled) = (Vec::new(), Vec::new());
    for (column, rows) in parts {
        for start in (0..rows).step_by(STRIDE) {
            column.find_filled(start..rows.min(start + STRIDE), &mut filled);
            levels.clear();
            levels.resize(STRIDE.min(rows - start), 0);
            filled.iter().for_each(|row| levels[row - start] = 1);
            write_cells(&mut writer, &column.values, &mut labels, &filled, &levels)?;
        }
    }
    let summary = writer.close()?;
    Ok((pages.into_inner()?.into(), summary))
}

/// Writes some rows, whose `levels` are 1 for those that are `filled` and 0 for the others.
///
/// Each label has copies that are lent to the cells, since making one takes an atomic operation.
fn write_cells(
    writer: &mut ColumnWriter<'_>,
    values: &Values,
    labels: &mut [Vec<ByteArray>],
    filled: &[usize],
    levels: &[i16],
) -> Result<usize, ParquetError> {
    fn pick<T: Copy>(values: &[T], rows: &[usize]) -> Vec<T> {
        rows.iter().map(|&row| values[row]).collect()
    }
    use ColumnWriter::*;
    let levels = Some(levels);
    match (writer, values) {
        (Int32ColumnWriter(it), Values::Int32(all)) => {
            it.write_batch(&pick(all, filled), levels, None)
        }
        (Int64ColumnWriter(it), Values::Int64(all)) => {
            it.write_batch(&pick(all, filled), levels, None)
        }
        (DoubleColumnWriter(it), Values::Float(all)) => {
            it.write_batch(&pick(all, filled), levels, None)
        }
        (BoolColumnWriter(it), Values::Boolean(all)) => {
            it.write_batch(&pick(all, filled), levels, None)
        }
        (ByteArrayColumnWriter(it), Values::Int32(all)) => {
            let numbers = || filled.iter().map(|&row| all[row] as usize);
            let cells = Vec::from_iter(numbers().map(|number| match &mut labels[number] {
                copies if copies.len() > 1 => copies.swap_remove(copies.len() - 1),
                original => original[0].clone(),
            }));
            let written = it.write_batch(&cells, levels, None);
            numbers().zip(cells).for_each(|(number, copy)| labels[number].push(copy));
            written
        }
        (ByteArrayColumnWriter(it), values) => {
            let text = |&row: &usize| values.text(row).into();
            it.write_batch(&Vec::from_iter(filled.iter().map(text)), levels, None)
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
