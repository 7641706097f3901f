//! The macro that makes an enum, its decoder and its encoder from one table of record layouts.

/// The Rust type of each encoding in [`wire`](super::wire).
#[rustfmt::skip]
macro_rules! rust_type {
    (u8) => { u8 };
    (c32) => { u32 };
    (c64) => { u64 };
    (u64) => { u64 };
    (s64) => { i64 };
    (f64) => { f64 };
    (text) => { &'a [u8] };
    (typed) => { super::Value };
    (ids) => { super::List<'a, u32> };
    (few_ids) => { super::List<'a, u32> };
    (members) => { super::List<'a, u64> };
    (readings) => { super::List<'a, super::MetricValue> };
    (properties) => { super::List<'a, (u8, super::Value)> };
    (id_map) => { super::IdMap<'a> };
}

/// Each row has a record's type byte, its name, and its fields with their encodings. Fields after
/// a semicolon were appended by a later version of OTF2, and are `None` in older files.
macro_rules! records {
    (
        $(#[$meta:meta])*
        pub enum $name:ident {
            $($code:literal $variant:ident {
                $($field:ident: $encoding:ident),* $(; $($later:ident: $later_encoding:ident),+)?
            })*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[non_exhaustive]
        #[expect(missing_docs, reason = "the fields are OTF2's own, which SPEC.md explains")]
        pub enum $name<'a> {
            $(
                #[doc = concat!("Type ", $code, ".")]
                $variant {
                    $($field: rust_type!($encoding),)*
                    $($($later: Option<rust_type!($later_encoding)>,)+)?
                },
            )*
            /// A record of a type that is not known, with the bytes of its body.
            Unknown { code: u8, bytes: &'a [u8] },
        }

        impl<'a> $name<'a> {
            /// The record's type byte.
            pub fn code(&self) -> u8 {
                match *self {
                    $(Self::$variant { .. } => $code,)*
                    Self::Unknown { code, .. } => code,
                }
            }

            /// The name that OTF2 gives records of this type.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => stringify!($variant),)*
                    Self::Unknown { .. } => "Unknown",
                }
            }

            /// Shows `visit` the name and the value of each field that the record has.
            pub fn fields(&self, visit: &mut dyn FnMut(&'static str, super::Field<'a>)) {
                use super::table::show;
                match *self {
                    $(Self::$variant { $($field,)* $($($later,)+)? } => {
                        $(show(visit, stringify!($field), $field);)*
                        $($(if let Some(value) = $later {
                            show(visit, stringify!($later), value);
                        })+)?
                    })*
                    Self::Unknown { code, bytes } => {
                        show(visit, "code", code);
                        show(visit, "length", bytes.len() as u64);
                    }
                }
            }

            /// Takes a record's fields from `body`, and leaves any that a later version appended.
            pub(super) fn decode(code: u8, body: &mut super::wire::Decoder<'a>) -> Option<Self> {
                Some(match code {
                    $($code => Self::$variant {
                        $($field: body.$encoding()?,)*
                        $($($later: match body.rest {
                            [] => None,
                            _ => Some(body.$later_encoding()?),
                        },)+)?
                    },)*
                    _ => Self::Unknown { code, bytes: body.rest },
                })
            }

            /// Appends the record's fields, up to the first that is `None`.
            pub(super) fn encode(&self, out: &mut super::wire::Encoder) {
                match *self {
                    $(Self::$variant { $($field,)* $($($later,)+)? } => {
                        $(out.$encoding($field);)*
                        $($(
                            let Some(value) = $later else { return };
                            out.$later_encoding(value);
                        )+)?
                    })*
                    Self::Unknown { code, bytes } => {
                        out.has_failed |= matches!(code, 0 | 2 $(| $code)*);
                        out.bytes.extend_from_slice(bytes);
                    }
                }
            }
        }
    };
}

pub(super) use {records, rust_type};

/// One copy of this for each type keeps the hundreds of fields in the tables cheap to compile.
#[inline(never)]
pub(super) fn show<'a>(
    visit: &mut dyn FnMut(&'static str, super::Field<'a>),
    name: &'static str,
    value: impl Into<super::Field<'a>>,
) {
    visit(name, value.into());
}
