//! The protobuf wire format, appended straight to a buffer.
//!
//! A general library would build and measure a tree of messages for each of millions of events.

const VARINT: u32 = 0;
const FIXED64: u32 = 1;
const DELIMITED: u32 = 2;

/// The fields of a message under construction.
pub struct Fields<'a>(pub &'a mut Vec<u8>);

impl Fields<'_> {
    #[inline(always)]
    pub fn varint(&mut self, field: u32, value: u64) {
        self.key(field, VARINT);
        push_varint(self.0, value);
    }

    #[inline(always)]
    pub fn fixed64(&mut self, field: u32, value: u64) {
        self.key(field, FIXED64);
        self.0.extend_from_slice(&value.to_le_bytes());
    }

    pub fn string(&mut self, field: u32, text: &str) {
        self.message(field, |body| body.0.extend_from_slice(text.as_bytes()));
    }

    /// Leaves one byte for the length, and makes room for more in the rare case that needs it.
    #[inline(always)]
    pub fn message(&mut self, field: u32, fill: impl FnOnce(&mut Self)) {
        self.key(field, DELIMITED);
        self.0.push(0);
        let start = self.0.len();
        fill(self);
        match self.0.len() - start {
            length @ ..0x80 => self.0[start - 1] = length as u8,
            length => self.widen_length(start, length),
        }
    }

    #[cold]
    fn widen_length(&mut self, start: usize, length: usize) {
        let mut encoded = Vec::new();
        push_varint(&mut encoded, length as u64);
        self.0.splice(start - 1..start, encoded);
    }

    #[inline(always)]
    fn key(&mut self, field: u32, kind: u32) {
        push_varint(self.0, u64::from(field << 3 | kind));
    }
}

/// Up to eight bytes are spread out in a register and stored at once.
#[inline(always)]
fn push_varint(out: &mut Vec<u8>, value: u64) {
    if value < 0x80 {
        return out.push(value as u8);
    }
    let mut spread = value & 0x0fff_ffff | (value >> 28 & 0x0fff_ffff) << 32;
    spread = spread & 0x0000_3fff_0000_3fff | (spread & 0x0fff_c000_0fff_c000) << 2;
    spread = spread & 0x007f_007f_007f_007f | (spread & 0x3f80_3f80_3f80_3f80) << 1;
    let length = (value.ilog2() / 7 + 1) as usize;
    let continued = 0x8080_8080_8080_8080 >> (8 * 9_usize.saturating_sub(length));
    let end = out.len() + length.min(8);
    out.extend_from_slice(&(spread | continued).to_le_bytes());
    out.truncate(end);
    match length {
        9 => out.push((value >> 56) as u8),
        10 => out.extend_from_slice(&[(value >> 56) as u8, 1]),
        _ => {}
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
            push_varint(&mut bytes, value);
            assert_eq!(bytes.iter().rfold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7f)), value);
            assert_eq!(bytes.iter().position(|&byte| byte < 0x80), Some(bytes.len() - 1));
        }
    }

    #[test]
    fn lengths_grow_past_one_byte() {
        let mut bytes = Vec::new();
        Fields(&mut bytes).message(1, |outer| {
            outer.varint(47, 300);
            outer.string(2, &"x".repeat(200));
        });
        assert_eq!(bytes[..10], [0x0a, 0xcf, 0x01, 0xf8, 0x02, 0xac, 0x02, 0x12, 0xc8, 0x01]);
        assert_eq!(bytes.len(), 210);
    }
}
