//! OTF2's records: those of one file, or of a whole archive.

use anyhow::Result;
use serde_json::{Map, Value, json};
use trace_format::otf2::{Anchor, Field, FileKind, Reader};

use super::{Printer, text};

pub fn dump(bytes: &[u8], printer: &mut Printer<'_>) -> Result<()> {
    // A location's files are named after its id.
    let name = printer.path.file_name().and_then(|name| name.to_str()?.split('.').next());
    let location = name.and_then(|name| name.parse::<u64>().ok());
    let start = |name| Map::from_iter([("type".to_owned(), json!(name))]);
    let located = |name| {
        let mut object = start(name);
        object.insert("location".to_owned(), json!(location));
        object
    };
    match FileKind::of(bytes) {
        Some(FileKind::Anchor) => printer.record(&anchor(&Anchor::parse(bytes)?)),
        Some(FileKind::Definitions) => printer.records(Reader::new(bytes)?.definitions(), |it| {
            with_fields(start(it.name()), |visit| it.fields(visit))
        }),
        Some(FileKind::LocalDefinitions) => printer
            .records(Reader::new(bytes)?.local_definitions(), |it| {
                with_fields(located(it.name()), |visit| it.fields(visit))
            }),
        _ => printer.records(Reader::new(bytes)?.records(), |record| {
            with_fields(located(record.body.name()), |visit| {
                visit("ticks", Field::Unsigned(record.time));
                record.body.fields(visit);
                if record.attributes.len() > 0 {
                    visit("attributes", record.attributes.into());
                }
            })
        }),
    }
}

fn anchor(anchor: &Anchor<'_>) -> Value {
    let properties = anchor.properties.iter();
    let properties = properties.map(|(name, value)| (text(name).into_owned(), json!(text(value))));
    json!({
        "type": "Anchor",
        "version": anchor.version.map(|number| number.to_string()).join("."),
        "event_chunk_size": anchor.event_chunk_size,
        "definition_chunk_size": anchor.definition_chunk_size,
        "substrate": anchor.substrate,
        "compression": anchor.compression,
        "locations": anchor.locations,
        "definitions": anchor.definitions,
        "machine": text(anchor.machine),
        "creator": text(anchor.creator),
        "description": text(anchor.description),
        "properties": Map::from_iter(properties),
        "trace_id": anchor.trace_id,
    })
}

fn with_fields<'a>(
    mut object: Map<String, Value>,
    fields: impl FnOnce(&mut dyn FnMut(&'static str, Field<'a>)),
) -> Value {
    fields(&mut |name, field| drop(object.insert(name.to_owned(), value(field))));
    object.into()
}

fn value(field: Field<'_>) -> Value {
    match field {
        Field::Unsigned(number) => number.into(),
        Field::Signed(number) => number.into(),
        Field::Real(number) => number.into(),
        Field::Text(bytes) => text(bytes).into(),
        Field::List(items) => items.into_iter().map(value).collect(),
        _ => Value::Null,
    }
}
