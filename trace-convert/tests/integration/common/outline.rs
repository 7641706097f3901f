//! Large values as a few lines of text, which a person can read in a diff.

use std::collections::BTreeSet;

use serde_json::Value;

/// The most rows of a list, and distinct texts of a field, that are shown in full.
const SHOWN: usize = 3;

/// A line for each member of `object` that `keep` accepts. Of a long list, only the totals and the
/// first row are shown.
pub fn members(object: &Value, keep: impl Fn(&str) -> bool) -> String {
    let member = |(key, value): (&String, &Value)| match value {
        Value::Array(rows) if rows.iter().any(|row| row.is_object() || row.is_string()) => {
            let first = rows
                .iter()
                .take(if rows.len() > SHOWN { 1 } else { SHOWN })
                .map(|row| format!("  - {}\n", plain(row)));
            let head =
                if rows.len() > SHOWN { format!(" {}", totals(rows)) } else { String::new() };
            format!("{key}:{head}\n{}", first.collect::<String>())
        }
        Value::Object(_) if plain(value).len() > 400 => members(value, all)
            .lines()
            .fold(format!("{key}:\n"), |all, line| all + "  " + line + "\n"),
        _ => format!("{key}: {}\n", plain(value)),
    };
    object.as_object().unwrap().iter().filter(|(key, _)| keep(key)).map(member).collect()
}

fn all(_: &str) -> bool {
    true
}

/// A line for each key of the objects in `list` that `keep` accepts, with its value in all of them.
pub fn columns(list: &Value, keep: impl Fn(&str) -> bool) -> String {
    let rows = list.as_array().unwrap();
    let keys = rows.iter().take(1).flat_map(|row| row.as_object().unwrap().keys());
    let column = |key: &str| rows.iter().map(|row| plain(&row[key])).collect::<Vec<_>>();
    keys.filter(|key| keep(key)).map(|key| format!("{key}: {}\n", column(key).join(" "))).collect()
}

/// A line of totals for each value that the `records` have under `key`.
pub fn totals_by(key: &str, records: &[Value]) -> String {
    let kinds: BTreeSet<_> = records.iter().map(|record| plain(&record[key])).collect();
    let line = |kind: String| {
        let mut alike: Vec<_> =
            records.iter().filter(|it| plain(&it[key]) == kind).cloned().collect();
        alike.iter_mut().for_each(|record| record[key] = Value::Null);
        format!("{kind}: {}\n", totals(&alike))
    };
    kinds.into_iter().map(line).collect()
}

/// How many rows there are, and for each field the sum of its numbers or its distinct texts.
fn totals(rows: &[Value]) -> String {
    let mut fields = Vec::new();
    rows.iter().for_each(|row| gather(row, "", &mut fields));
    let total = |field: &Field| match (field.texts.len(), &field.name) {
        (0, name) => format!(", {name} {}", rounded(field.sum)),
        (..=SHOWN, name) if field.texts.iter().all(|text| text.len() < 30) => {
            format!(", {name} {:?}", field.texts)
        }
        (count, name) => format!(", {name} ({count} texts, {} letters)", field.letters),
    };
    format!("{} rows{}", rows.len(), fields.iter().map(total).collect::<String>())
}

#[derive(Default)]
struct Field {
    name: String,
    /// Of its numbers. A flag that is set counts as 1.
    sum: f64,
    texts: BTreeSet<String>,
    letters: usize,
}

fn gather(value: &Value, name: &str, fields: &mut Vec<Field>) {
    match value {
        Value::Null => {}
        Value::Array(list) => list.iter().for_each(|item| gather(item, name, fields)),
        Value::Object(object) => object.iter().for_each(|(key, member)| {
            gather(member, format!("{name}.{key}").trim_start_matches('.'), fields);
        }),
        _ => {
            let index = fields.iter().position(|field| field.name == name).unwrap_or(fields.len());
            if index == fields.len() {
                fields.push(Field { name: name.to_owned(), ..Field::default() });
            }
            let field = &mut fields[index];
            field.sum += value.as_f64().or(value.as_bool().map(f64::from)).unwrap_or(0.0);
            field.letters += value.as_str().map_or(0, str::len);
            field.texts.extend(value.as_str().map(str::to_owned));
        }
    }
}

/// A value on one line, with its real numbers rounded.
pub fn plain(value: &Value) -> String {
    let joined = |parts: Vec<String>| parts.join(", ");
    match value {
        Value::Number(number) if number.is_f64() => rounded(number.as_f64().unwrap()),
        Value::Array(list) => format!("[{}]", joined(list.iter().map(plain).collect())),
        Value::Object(object) => {
            let given = object.iter().filter(|(_, member)| !member.is_null());
            let members = given.map(|(key, member)| format!("{key} {}", plain(member)));
            format!("{{{}}}", joined(members.collect()))
        }
        _ => value.to_string(),
    }
}

/// To the nanosecond, if it is in seconds, and to at most twelve digits.
fn rounded(number: f64) -> String {
    let short: f64 = format!("{number:.11e}").parse().unwrap();
    format!("{short:.9}").trim_end_matches('0').trim_end_matches('.').to_owned()
}
