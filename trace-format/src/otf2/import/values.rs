//! The values of a record, repacked as cargo.

use crate::otf2::Field;
use crate::{SiteId, cargo};

/// The most bytes of a text that a cargo takes.
pub const TEXT_BYTES: usize = 4096;

/// Named values, as a cargo and its format.
#[derive(Default)]
pub(super) struct Values {
    pub format: String,
    pub cargo: Vec<u8>,
    pub site: Option<SiteId>,
}

impl Values {
    pub fn add<'v>(&mut self, name: &str, value: impl Into<Field<'v>>) {
        let (token, value) = match value.into() {
            Field::Unsigned(value) => match i64::try_from(value) {
                Ok(value) => ('l', cargo::Value::I64(value)),
                Err(_) => ('X', cargo::Value::Hex64(value)),
            },
            Field::Signed(value) => ('l', cargo::Value::I64(value)),
            Field::Real(value) => ('E', cargo::Value::F64(value)),
            Field::Text(text @ [_, ..]) => {
                ('s', cargo::Value::Text(text.get(..TEXT_BYTES).unwrap_or(text)))
            }
            _ => return,
        };
        let separator = if self.format.is_empty() { "" } else { ", " };
        self.format.extend([separator, &name.replace('%', "percent"), "=%"]);
        self.format.push(token);
        value.pack(&mut self.cargo).expect("a vector takes any bytes");
    }
}
