//! The header and sections of an SLOG2 file, and then its tree.

use anyhow::Result;
use serde_json::{Value, json};
use trace_format::slog2::{
    Category, Drawable, Header, LineMap, Node, Pointer, Preview, Reader, Record, Shape,
};

use super::{Printer, text};
use trace_convert::text::hex;

pub fn dump(bytes: &[u8], printer: &mut Printer<'_>) -> Result<()> {
    let reader = Reader::new(bytes)?;
    printer.record(&header(reader.header()))?;
    printer.records(reader.categories(), category)?;
    printer.records(reader.line_maps(), line_map)?;
    printer.records(reader.directory(), |entry| node("directory_entry", entry))?;
    printer.records(reader.records(), record)
}

fn header(header: &Header) -> Value {
    let pointer = |pointer: Pointer| json!({"offset": pointer.offset, "size": pointer.size});
    json!({
        "type": "header",
        "children": header.children,
        "leaf_size": header.leaf_size,
        "depth": header.depth,
        "largest": header.largest,
        "categories": pointer(header.categories),
        "line_maps": pointer(header.line_maps),
        "root": pointer(header.root),
        "directory": pointer(header.directory),
    })
}

fn category(category: Category<'_>) -> Value {
    json!({
        "type": "category",
        "index": category.index,
        "name": text(category.name),
        "shape": shape(category.shape),
        "color": category.color.to_string(),
        "alpha": category.alpha,
        "width": category.width,
        "format": category.format.as_str(),
        "inclusive": category.inclusive,
        "exclusive": category.exclusive,
        "count": category.count,
    })
}

fn line_map(map: LineMap<'_>) -> Value {
    json!({
        "type": "line_map",
        "title": text(map.title()),
        "columns": Value::from_iter(map.columns().iter().map(|column| text(column))),
        "lines": Value::from_iter(map.rows().map(|row| json!(row))),
    })
}

fn record(record: Record<'_>) -> Value {
    match record {
        Record::Node(head) => node("node", head),
        Record::Drawable(one) => json!({
            "type": shape(one.shape),
            "category": one.category,
            "vertices": vertices(&one),
            "cargo": hex(one.cargo),
        }),
        Record::Composite { category, cargo, parts } => {
            json!({"type": "composite", "category": category, "parts": parts, "cargo": hex(cargo)})
        }
        Record::Child(child) => node("child", child),
        Record::Preview(one) => preview(&one),
    }
}

fn node(kind: &str, node: Node) -> Value {
    json!({
        "type": kind,
        "depth": node.depth,
        "index": node.index,
        "earliest": node.span.earliest.seconds(),
        "latest": node.span.latest.seconds(),
        "offset": node.pointer.offset,
        "size": node.pointer.size,
    })
}

fn preview(preview: &Preview<'_>) -> Value {
    let weights = preview.weights().map(|weight| {
        json!({
            "category": weight.category,
            "inclusive": weight.inclusive,
            "exclusive": weight.exclusive,
            "count": weight.count,
        })
    });
    json!({
        "type": "preview",
        "shape": shape(preview.mean.shape),
        "vertices": vertices(&preview.mean),
        "earliest": preview.span.earliest.seconds(),
        "latest": preview.span.latest.seconds(),
        "count": preview.count,
        "weights": Value::from_iter(weights),
    })
}

/// Pairs of a time and a line.
fn vertices(drawable: &Drawable<'_>) -> Value {
    let stored = &drawable.vertices[..if drawable.shape == Shape::Event { 1 } else { 2 }];
    stored.iter().map(|vertex| json!([vertex.time.seconds(), vertex.line])).collect()
}

fn shape(shape: Shape) -> &'static str {
    match shape {
        Shape::Event => "event",
        Shape::State => "state",
        Shape::Arrow => "arrow",
    }
}
