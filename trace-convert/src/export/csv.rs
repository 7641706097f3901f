//! The [table](super::table) as comma-separated text.

use std::io::Write;

use trace_format::Warnings;

use super::Job;
use super::output::Output;
use super::table::{Batch, Column, Field, Rows, Table, Type, Values};
use crate::error::Result;
use crate::text::printable;

/// The batches that may be in memory at once, and the rows of one that a thread takes at once.
const BATCHES_UNDER_WAY: usize = 2;
const STRIDE: usize = 1 << 12;

pub fn write(
    &Job { selection, options, report }: &Job<'_>,
    out: &mut Output<'_>,
) -> Result<Warnings> {
    let table = Table::new(selection, Rows::All, options.waits, options.halves)?;
    let (fields, mut warnings) = (table.fields(), Warnings::default());
    let mut cell = |text: &String| {
        let (text, mut cell) = (inert(text, &mut warnings), Vec::new());
        let text = if options.is_for_terminal { printable(&text).into_owned() } else { text };
        push_text(&mut cell, text.as_bytes());
        cell
    };
    let cells_of = |field: &Field| match &field.kind {
        Type::Label(texts) => texts.iter().map(&mut cell).collect(),
        _ => Vec::new(),
    };
    let labels: Vec<_> = fields.iter().map(cells_of).collect();

    writeln!(out, "{}", fields.iter().map(|field| field.name).collect::<Vec<_>>().join(","))?;
    let context = selection.context();
    warnings.merge(context.at_most(BATCHES_UNDER_WAY).pipeline(
        |feed| table.stream_with(report, feed),
        |batch: Batch| {
            Ok(context.map((0..batch.rows).step_by(STRIDE), |it| lines(&batch, it, &labels)))
        },
        |texts| Ok(texts.iter().try_for_each(|text| out.write_all(text))?),
    )?);
    Ok(warnings)
}

/// A stride of rows from `start`. Each column has its `labels`.
fn lines(batch: &Batch, start: usize, labels: &[Vec<Vec<u8>>]) -> Vec<u8> {
    let mut text = Vec::with_capacity(128 * STRIDE);
    for row in (start..batch.rows).take(STRIDE) {
        for (column, labels) in batch.columns.iter().zip(labels) {
            if column.has(row) {
                push_cell(&mut text, column, row, labels);
            }
            text.push(b',');
        }
        text.pop();
        text.push(b'\n');
    }
    text
}

/// `labels` are the cells that the column's numbers stand for, if they do.
#[inline]
fn push_cell(line: &mut Vec<u8>, column: &Column, row: usize, labels: &[Vec<u8>]) {
    let mut push = |text: &str| line.extend_from_slice(text.as_bytes());
    match &column.values {
        Values::Absent => {}
        Values::Int32(values) if labels.is_empty() => push(itoa::Buffer::new().format(values[row])),
        Values::Int32(values) => line.extend_from_slice(&labels[values[row] as usize]),
        Values::Int64(values) => push(itoa::Buffer::new().format(values[row])),
        Values::Float(values) => push(ryu::Buffer::new().format(values[row])),
        Values::Boolean(values) => push(if values[row] { "true" } else { "false" }),
        Values::Text(..) => push_text(line, column.values.text(row)),
    }
}

/// Appends text, in quotes if RFC 4180 asks for them.
fn push_text(line: &mut Vec<u8>, text: &[u8]) {
    if !text.iter().any(|byte| b",\"\r\n".contains(byte)) {
        return line.extend_from_slice(text);
    }
    line.push(b'"');
    for &byte in text {
        if byte == b'"' {
            line.push(byte);
        }
        line.push(byte);
    }
    line.push(b'"');
}

/// A name that no spreadsheet takes for a formula.
fn inert(name: &str, warnings: &mut Warnings) -> String {
    if !name.trim_start().starts_with(['=', '+', '-', '@']) {
        return name.to_owned();
    }
    warnings.warn(
        "escaped_formulas",
        "names that a spreadsheet would run as formulas, written after a '",
        || format!("{name:?}"),
    );
    format!("'{name}")
}
