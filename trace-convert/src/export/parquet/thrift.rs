//! As much of Thrift's compact protocol as Parquet's headers and footer need.

const INT32: u8 = 5;
const INT64: u8 = 6;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const STRUCT: u8 = 12;

/// A struct that is being written. Its fields must come by rising id, at most 15 apart.
#[derive(Default)]
pub struct Struct {
    bytes: Vec<u8>,
    last_id: u8,
}

impl Struct {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn int32(self, id: u8, value: i32) -> Self {
        self.field(id, INT32).signed(value.into())
    }

    pub fn int64(self, id: u8, value: u64) -> Self {
        self.field(id, INT64).signed(value as i64)
    }

    pub fn binary(self, id: u8, value: &[u8]) -> Self {
        self.field(id, BINARY).sized(value)
    }

    pub fn nested(self, id: u8, value: Self) -> Self {
        self.field(id, STRUCT).raw(&value.finish())
    }

    pub fn int32s(self, id: u8, values: &[i32]) -> Self {
        values.iter().fold(self.list(id, INT32, values.len()), |it, &value| it.signed(value.into()))
    }

    pub fn strings(self, id: u8, values: &[&str]) -> Self {
        let list = self.list(id, BINARY, values.len());
        values.iter().fold(list, |it, value| it.sized(value.as_bytes()))
    }

    pub fn structs(self, id: u8, values: Vec<Self>) -> Self {
        let list = self.list(id, STRUCT, values.len());
        values.into_iter().fold(list, |it, value| it.raw(&value.finish()))
    }

    pub fn finish(self) -> Vec<u8> {
        self.raw(&[0]).bytes
    }

    fn field(mut self, id: u8, kind: u8) -> Self {
        let step = id - std::mem::replace(&mut self.last_id, id);
        debug_assert!((1..=15).contains(&step));
        self.raw(&[step << 4 | kind])
    }

    fn list(self, id: u8, kind: u8, length: usize) -> Self {
        let list = self.field(id, LIST).raw(&[(length.min(15) as u8) << 4 | kind]);
        if length < 15 { list } else { list.unsigned(length as u64) }
    }

    fn sized(self, bytes: &[u8]) -> Self {
        self.unsigned(bytes.len() as u64).raw(bytes)
    }

    fn signed(self, value: i64) -> Self {
        self.unsigned((value << 1 ^ value >> 63) as u64)
    }

    fn unsigned(mut self, value: u64) -> Self {
        push_varint(&mut self.bytes, value);
        self
    }

    fn raw(mut self, bytes: &[u8]) -> Self {
        self.bytes.extend_from_slice(bytes);
        self
    }
}

/// Appends seven bits at a time, from the lowest.
pub fn push_varint(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_carry_the_step_from_the_id_before_and_a_long_list_its_length() {
        let inner = Struct::new().binary(2, b"ab");
        let bytes = Struct::new().int32(1, -2).int64(3, 300).nested(4, inner).finish();
        assert_eq!(bytes, [0x15, 3, 0x26, 0xd8, 0x04, 0x1c, 0x28, 2, b'a', b'b', 0, 0]);
        assert_eq!(Struct::new().int32s(1, &[1; 14]).finish()[..3], [0x19, 0xe5, 2]);
        assert_eq!(Struct::new().int32s(1, &[1; 15]).finish()[..4], [0x19, 0xf5, 15, 2]);
    }
}
