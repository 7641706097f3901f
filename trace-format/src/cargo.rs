//! Cargo: the values that a state or an instant carries, packed big-endian and described by a
//! format such as `step=%d, residual=%E`. Or it is a JSON object, which names its own values.

use std::fmt;
use std::io::{self, Write};

use byteorder::{BE, ReadBytesExt};

/// How to read a category's cargo.
///
/// The tokens are `%h` (`i16`), `%d` (`i32`), `%l` (`i64`), `%x` and `%X` (32 and 64 bits shown in
/// hexadecimal), `%e` (`f32`), `%E` (`f64`) and `%s` (an `i16` length and that many bytes). The
/// size of any other token is unknown, so the fields end before it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CargoFormat {
    text: String,
    fields: Vec<Field>,
    is_json: bool,
}

/// One value's place in a [`CargoFormat`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    label: String,
    name: String,
    token: char,
}

impl Field {
    /// The format's text between the token before and this one, such as `, residual=`.
    pub(crate) fn label(&self) -> &str {
        &self.label
    }

    /// The format's text before the token, without its punctuation: `residual` for
    /// `, residual=%E`. No two fields have the same name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The letter after the `%`.
    pub(crate) fn token(&self) -> char {
        self.token
    }
}

impl CargoFormat {
    /// Parses a format. Any text is one, if only with no fields.
    pub fn new(text: &str) -> Self {
        let mut fields = Vec::new();
        let mut names = foldhash::HashSet::default();
        let mut rest = text;
        while let Some((label, tail)) = rest.split_once('%') {
            let Some(token) = tail.chars().next().filter(|&token| "hdlxXeEs".contains(token))
            else {
                break;
            };
            let bare = label.trim_matches(|c: char| c.is_whitespace() || ",;:=.([])".contains(c));
            let mut name = if bare.is_empty() { "value" } else { bare }.to_owned();
            while !names.insert(name.clone()) {
                name = format!("{name}_{}", fields.len() + 1);
            }
            fields.push(Field { label: label.to_owned(), name, token });
            rest = &tail[1..];
        }
        Self { text: text.to_owned(), fields, is_json: false }
    }

    /// The format of cargoes that are JSON objects.
    pub(crate) fn json() -> Self {
        Self { is_json: true, ..Self::default() }
    }

    /// Whether each cargo is a JSON object. The format then has no fields, and only [`Self::visit`]
    /// finds the values.
    #[inline]
    pub fn is_json(&self) -> bool {
        self.is_json
    }

    /// Shows `visit` the name and the value of all that `cargo` holds, whether it is packed or JSON.
    #[inline]
    pub fn visit(&self, cargo: &[u8], mut visit: impl FnMut(&str, Value<'_>)) {
        #[cfg(feature = "chrome")]
        if self.is_json {
            return visit_members(cargo, &mut visit);
        }
        self.decode(cargo).for_each(|(field, value)| visit(field.name(), value));
    }

    /// The format as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The fields, in the order of their values.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// Each field with its value, for as many as `cargo` holds.
    pub fn decode<'a>(&self, mut cargo: &'a [u8]) -> impl Iterator<Item = (&Field, Value<'a>)> {
        self.fields
            .iter()
            .map_while(move |field| Some((field, Value::unpack(field.token, &mut cargo)?)))
    }
}

#[cfg(feature = "chrome")]
fn visit_members(cargo: &[u8], visit: &mut dyn FnMut(&str, Value<'_>)) {
    crate::json::Json::new(cargo).for_each_member(|name, json| {
        if let Some(text) = json.string() {
            return visit(&name.lossy(), Value::Text(text.as_bytes()));
        }
        let number = json.integer().map(Value::I64).or_else(|| json.fraction().map(Value::F64));
        visit(&name.lossy(), number.unwrap_or(Value::Json(json.as_bytes())));
    });
}

/// One value of a cargo.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// `%h`
    I16(i16),
    /// `%d`
    I32(i32),
    /// `%l`
    I64(i64),
    /// `%x`
    Hex32(u32),
    /// `%X`
    Hex64(u64),
    /// `%e`
    F32(f32),
    /// `%E`
    F64(f64),
    /// `%s`
    Text(&'a [u8]),
    /// In a JSON cargo, the text of an array, an object, `true`, `false`, `null` or a huge integer.
    Json(&'a [u8]),
}

impl<'a> Value<'a> {
    fn unpack(token: char, cargo: &mut &'a [u8]) -> Option<Self> {
        Some(match token {
            'h' => Self::I16(cargo.read_i16::<BE>().ok()?),
            'd' => Self::I32(cargo.read_i32::<BE>().ok()?),
            'l' => Self::I64(cargo.read_i64::<BE>().ok()?),
            'x' => Self::Hex32(cargo.read_u32::<BE>().ok()?),
            'X' => Self::Hex64(cargo.read_u64::<BE>().ok()?),
            'e' => Self::F32(cargo.read_f32::<BE>().ok()?),
            'E' => Self::F64(cargo.read_f64::<BE>().ok()?),
            _ => {
                let length = cargo.read_u16::<BE>().ok()?;
                Self::Text(cargo.split_off(..usize::from(length))?)
            }
        })
    }

    /// Appends the value to a cargo. Text is cut to 32,767 bytes.
    ///
    /// # Errors
    ///
    /// Those of `cargo`, such as a slice that is full.
    pub(crate) fn pack(self, mut cargo: impl Write) -> io::Result<()> {
        match self {
            Self::I16(value) => cargo.write_all(&value.to_be_bytes()),
            Self::I32(value) => cargo.write_all(&value.to_be_bytes()),
            Self::I64(value) => cargo.write_all(&value.to_be_bytes()),
            Self::Hex32(value) => cargo.write_all(&value.to_be_bytes()),
            Self::Hex64(value) => cargo.write_all(&value.to_be_bytes()),
            Self::F32(value) => cargo.write_all(&value.to_be_bytes()),
            Self::F64(value) => cargo.write_all(&value.to_be_bytes()),
            Self::Text(text) | Self::Json(text) => {
                let length = i16::try_from(text.len()).unwrap_or(i16::MAX);
                cargo.write_all(&length.to_be_bytes())?;
                cargo.write_all(&text[..length as usize])
            }
        }
    }

    /// The value, if it is a signed integer of any width.
    pub fn as_i64(self) -> Option<i64> {
        match self {
            Self::I16(value) => Some(value.into()),
            Self::I32(value) => Some(value.into()),
            Self::I64(value) => Some(value),
            _ => None,
        }
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::I16(value) => value.fmt(f),
            Self::I32(value) => value.fmt(f),
            Self::I64(value) => value.fmt(f),
            Self::Hex32(value) => write!(f, "{value:#x}"),
            Self::Hex64(value) => write!(f, "{value:#x}"),
            Self::F32(value) => write!(f, "{value:?}"),
            Self::F64(value) => write!(f, "{value:?}"),
            Self::Text(text) | Self::Json(text) => String::from_utf8_lossy(text).fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(format: &str, cargo: &[u8]) -> Vec<String> {
        let format = CargoFormat::new(format);
        format.decode(cargo).map(|(field, value)| format!("{}:{value}", field.name())).collect()
    }

    #[test]
    fn values_are_big_endian_and_named_by_their_labels() {
        let cargo = b"\0\x02ab\0\0\xbe\xef\xff\xfe\x3f\xc0\0\0";
        assert_eq!(
            decoded("file=%s id=%x, n: %h (%e)", cargo),
            ["file:ab", "id:0xbeef", "n:-2", "value:1.5"]
        );
    }

    #[test]
    fn names_are_distinct() {
        assert_eq!(decoded("%h %h", b"\0\x01\0\x02"), ["value:1", "value_2:2"]);
    }

    #[test]
    fn decoding_stops_at_an_unknown_token_or_short_cargo() {
        assert_eq!(decoded("a=%h b=%f c=%h", &[0; 32]), ["a:0"]);
        assert_eq!(decoded("a=%h b=%", &[0; 32]), ["a:0"]);
        assert_eq!(decoded("a=%h b=%s", b"\0\x01\x7f\xffab"), ["a:1"]);
    }
}
