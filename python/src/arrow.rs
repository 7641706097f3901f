//! The library's batches as Arrow's, which take over their memory.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, DictionaryArray, Float64Array, Int32Array, Int64Array, RecordBatch,
    StringArray, new_null_array,
};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, Schema, SchemaRef};
use trace_convert::export::table::{Batch, Column, Field, Type, Values};

pub fn schema(fields: &[Field]) -> SchemaRef {
    let field = |field: &Field| {
        let kind = match field.kind {
            Type::Label(_) => DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into()),
            Type::Text => DataType::Utf8,
            Type::Int32 => DataType::Int32,
            Type::Int64 => DataType::Int64,
            Type::Float => DataType::Float64,
            Type::Boolean => DataType::Boolean,
        };
        arrow_schema::Field::new(field.name, kind, true)
    };
    Arc::new(Schema::new(fields.iter().map(field).collect::<Vec<_>>()))
}

pub struct Converter {
    schema: SchemaRef,
    columns: Vec<Shared>,
}

/// What all batches of a column share.
struct Shared {
    labels: Option<ArrayRef>,
    /// The latest array that had no value, so that an unused column takes next to no memory.
    empty: Option<ArrayRef>,
}

impl Converter {
    pub fn new(fields: &[Field]) -> Self {
        let shared = |field: &Field| {
            let labels = match &field.kind {
                Type::Label(labels) => Some(StringArray::from_iter_values(labels.iter())),
                _ => None,
            };
            Shared { labels: labels.map(|labels| Arc::new(labels) as ArrayRef), empty: None }
        };
        Self { schema: schema(fields), columns: fields.iter().map(shared).collect() }
    }

    pub fn convert(&mut self, Batch { rows, columns }: Batch) -> Result<RecordBatch, ArrowError> {
        let parts = self.columns.iter_mut().zip(self.schema.fields()).zip(columns);
        let arrays = parts.map(|((it, field), column)| it.array(column, rows, field.data_type()));
        RecordBatch::try_new(Arc::clone(&self.schema), arrays.collect::<Result<_, _>>()?)
    }
}

impl Shared {
    fn array(
        &mut self,
        column: Column,
        rows: usize,
        kind: &DataType,
    ) -> Result<ArrayRef, ArrowError> {
        let is_partial = (1..rows).contains(&column.count());
        let Column { present, values } = column;
        let nulls =
            is_partial.then(|| NullBuffer::new(BooleanBuffer::new(present.into(), 0, rows)));
        Ok(match values {
            Values::Absent => {
                self.empty.take_if(|empty| empty.len() != rows);
                Arc::clone(self.empty.get_or_insert_with(|| new_null_array(kind, rows)))
            }
            Values::Int32(values) => {
                let numbers = Int32Array::try_new(values.into(), nulls)?;
                match &self.labels {
                    Some(labels) => Arc::new(DictionaryArray::try_new(numbers, labels.clone())?),
                    None => Arc::new(numbers),
                }
            }
            Values::Int64(values) => Arc::new(Int64Array::try_new(values.into(), nulls)?),
            Values::Float(values) => Arc::new(Float64Array::try_new(values.into(), nulls)?),
            Values::Boolean(values) => Arc::new(BooleanArray::new(
                BooleanBuffer::collect_bool(rows, |it| values[it]),
                nulls,
            )),
            Values::Text(starts, bytes) => Arc::new(StringArray::try_new(
                OffsetBuffer::new(starts.into()),
                bytes.into(),
                nulls,
            )?),
        })
    }
}
