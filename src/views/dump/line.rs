//! Labelled values for the lines that every sample has. `write!` would take half of a dump's time.

use crate::base::bytes::Buffer;

pub(super) trait Line {
    /// Appends `label` and `value`.
    fn text(&mut self, label: &str, value: impl AsRef<[u8]>) -> &mut Self;
    /// As `{:#x}` does.
    fn hex(&mut self, label: &str, value: impl Into<u64>) -> &mut Self;

    fn decimal(&mut self, label: &str, value: impl itoa::Integer + TryInto<u8>) -> &mut Self;
    fn end_line(&mut self);
}

impl Line for Buffer {
    #[inline(always)]
    fn text(&mut self, label: &str, value: impl AsRef<[u8]>) -> &mut Self {
        self.put(label.as_bytes());
        self.put(value.as_ref());
        self
    }

    #[inline(always)]
    fn hex(&mut self, label: &str, value: impl Into<u64>) -> &mut Self {
        put_hex(self.text(label, "0x"), value.into());
        self
    }

    #[inline(always)]
    fn decimal(&mut self, label: &str, value: impl itoa::Integer + TryInto<u8>) -> &mut Self {
        match value.try_into() {
            Ok(digit @ 0..10) => self.text(label, [b'0' + digit]),
            _ => self.text(label, itoa::Buffer::new().format(value)),
        }
    }

    #[inline(always)]
    fn end_line(&mut self) {
        self.put(b"\n");
    }
}

#[inline(always)]
fn put_hex(out: &mut Buffer, value: u64) {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    static PAIRS: [[u8; 2]; 256] = {
        let (mut pairs, mut byte) = ([[0; 2]; 256], 0);
        while byte < 256 {
            pairs[byte] = [DIGITS[byte / 16], DIGITS[byte % 16]];
            byte += 1;
        }
        pairs
    };
    let zeros = (value | 1).leading_zeros() / 4;
    // Written out, as a build for size unrolls no loop.
    let pair = |index: usize| PAIRS[usize::from((value << (4 * zeros)).to_be_bytes()[index])];
    let text = [pair(0), pair(1), pair(2), pair(3), pair(4), pair(5), pair(6), pair(7)];
    out.put_start_of(text.as_flattened(), 16 - zeros as usize);
}

#[cfg(test)]
mod tests {
    use super::Line;

    #[test]
    fn numbers_are_spelt_as_the_standard_library_spells_them() {
        let edges = (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit, u64::MAX << bit]);
        for value in edges.chain([9, 10, 99, 100, 0x0123_4567_89ab_cdef, 0xfedc_ba98_7654_3210]) {
            let mut text = super::Buffer::default();
            text.hex("a ", value).decimal(", b ", value as i64).decimal(" ", value).end_line();
            assert_eq!(&*text, format!("a {value:#x}, b {} {value}\n", value as i64).as_bytes());
        }
    }
}
