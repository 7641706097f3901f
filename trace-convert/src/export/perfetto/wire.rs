//! The protobuf wire format, appended straight to a buffer.
//!
//! A general library would build and measure a tree of messages for each of millions of events.

const VARINT: u32 = 0;
const FIXED64: u32 = 1;
const DELIMITED: u32 = 2;
/// The bit in each byte of a varint that says that another follows.
const CONTINUED: u64 = 0x8080_8080_8080_8080;

/// Bytes to which the fields of a message are appended.
pub trait Fields {
    fn position(&self) -> usize;

    /// Appends the low `length` bytes of `word`, the lowest first.
    fn push_word(&mut self, word: u64, length: usize);

    /// Ends a message, by putting the length of all since `start` in place of the byte before that.
    fn close(&mut self, start: usize);

    #[inline(always)]
    fn varint(&mut self, field: u32, value: u64) {
        self.push_varint((field << 3 | VARINT).into());
        self.push_varint(value);
    }

    #[inline(always)]
    fn fixed64(&mut self, field: u32, value: u64) {
        self.push_varint((field << 3 | FIXED64).into());
        self.push_word(value, 8);
    }

    /// Starts a message within this one, and returns what [`Self::close`] needs to end it.
    #[inline(always)]
    fn open(&mut self, field: u32) -> usize {
        self.push_varint((field << 3 | DELIMITED).into());
        self.push_word(0, 1);
        self.position()
    }

    fn message(&mut self, field: u32, fill: impl FnOnce(&mut Self)) {
        let start = self.open(field);
        fill(self);
        self.close(start);
    }

    /// Up to eight bytes are spread out in a register and stored at once.
    #[inline(always)]
    fn push_varint(&mut self, value: u64) {
        match value {
            ..0x80 => return self.push_word(value, 1),
            0x80..0x4000 => return self.push_word(value & 0x7f | 0x80 | value >> 7 << 8, 2),
            _ => {}
        }
        let mut spread = value & 0x0fff_ffff | (value >> 28 & 0x0fff_ffff) << 32;
        spread = spread & 0x0000_3fff_0000_3fff | (spread & 0x0fff_c000_0fff_c000) << 2;
        spread = spread & 0x007f_007f_007f_007f | (spread & 0x3f80_3f80_3f80_3f80) << 1;
        let length = (value.ilog2() / 7 + 1) as usize;
        if length <= 8 {
            return self.push_word(spread | CONTINUED >> (8 * (9 - length)), length);
        }
        self.push_word(spread | CONTINUED, 8);
        self.push_word(value >> 56 | 0x100, length - 8);
    }
}

impl Fields for Vec<u8> {
    fn position(&self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn push_word(&mut self, word: u64, length: usize) {
        self.extend_from_slice(&word.to_le_bytes());
        self.truncate(self.len() - 8 + length);
    }

    fn close(&mut self, start: usize) {
        match self.len() - start {
            length @ ..0x80 => self[start - 1] = length as u8,
            length => {
                let mut encoded = Vec::new();
                encoded.push_varint(length as u64);
                self.splice(start - 1..start, encoded);
            }
        }
    }
}

pub fn push_string(out: &mut Vec<u8>, field: u32, text: &str) {
    out.message(field, |body| body.extend_from_slice(text.as_bytes()));
}

/// Room for fields of under 128 bytes in all. They take a third of the time that they would in a
/// `Vec`, since no capacity is checked and no length needs a second byte.
pub struct Short<'a> {
    bytes: &'a mut [u8; Short::ROOM],
    position: usize,
}

impl Short<'_> {
    const LIMIT: usize = 0x80;
    const ROOM: usize = Self::LIMIT + 8;

    #[inline(always)]
    pub fn append(out: &mut Vec<u8>, fill: impl FnOnce(&mut Short<'_>)) {
        let start = out.len();
        out.extend_from_slice(&[0; Self::ROOM]);
        let bytes = out[start..].first_chunk_mut().expect("the room was just added");
        let mut short = Short { bytes, position: 0 };
        fill(&mut short);
        let length = short.position;
        assert!(length < Self::LIMIT);
        out.truncate(start + length);
    }
}

impl Fields for Short<'_> {
    #[inline(always)]
    fn position(&self) -> usize {
        self.position
    }

    #[inline(always)]
    fn push_word(&mut self, word: u64, length: usize) {
        self.bytes[self.position..][..8].copy_from_slice(&word.to_le_bytes());
        self.position += length;
    }

    #[inline(always)]
    fn close(&mut self, start: usize) {
        self.bytes[start - 1] = (self.position - start) as u8;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn varints_of_every_length_decode() {
        for value in
            (0..64).flat_map(|bit| [1 << bit, u64::MAX >> bit, 0xa5c3_96e1_7b2d_48f0 >> bit])
        {
            let mut bytes = Vec::new();
            Short::append(&mut bytes, |short| short.push_varint(value));
            assert_eq!(bytes.iter().rfold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7f)), value);
            assert_eq!(bytes.iter().position(|&byte| byte < 0x80), Some(bytes.len() - 1));
        }
    }

    #[test]
    fn lengths_grow_past_one_byte() {
        let mut bytes = Vec::new();
        bytes.message(1, |outer| {
            outer.varint(47, 300);
            push_string(outer, 2, &"x".repeat(200));
        });
        assert_eq!(bytes[..10], [0x0a, 0xcf, 0x01, 0xf8, 0x02, 0xac, 0x02, 0x12, 0xc8, 0x01]);
        assert_eq!(bytes.len(), 210);
    }
}
