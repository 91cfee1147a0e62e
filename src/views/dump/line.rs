//! Labelled values for the lines that every sample has. `write!` would take half of a dump's time.

pub(super) trait Line {
    /// Appends `label` and `value`.
    fn text(&mut self, label: &str, value: impl AsRef<[u8]>) -> &mut Self;
    /// As `{:#x}` does.
    fn hex(&mut self, label: &str, value: impl Into<u64>) -> &mut Self;

    fn decimal(&mut self, label: &str, value: impl itoa::Integer) -> &mut Self;
    fn end_line(&mut self);
}

impl Line for Vec<u8> {
    #[inline(always)]
    fn text(&mut self, label: &str, value: impl AsRef<[u8]>) -> &mut Self {
        self.extend_from_slice(label.as_bytes());
        self.extend_from_slice(value.as_ref());
        self
    }

    #[inline(always)]
    fn hex(&mut self, label: &str, value: impl Into<u64>) -> &mut Self {
        let value: u64 = value.into();
        let digit = |place: u32| b"0123456789abcdef"[(value >> (4 * place)) as usize % 16];
        self.text(label, "0x").extend((0..(value | 1).ilog2() / 4 + 1).rev().map(digit));
        self
    }

    #[inline(always)]
    fn decimal(&mut self, label: &str, value: impl itoa::Integer) -> &mut Self {
        self.text(label, itoa::Buffer::new().format(value))
    }

    #[inline(always)]
    fn end_line(&mut self) {
        self.push(b'\n');
    }
}

#[cfg(test)]
mod tests {
    use super::Line;

    #[test]
    fn numbers_are_spelt_as_the_standard_library_spells_them() {
        let edges = (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit, u64::MAX << bit]);
        for value in edges.chain([9, 10, 99, 100]) {
            let mut text = Vec::new();
            text.hex("a ", value).decimal(", b ", value as i64).decimal(" ", value).end_line();
            assert_eq!(text, format!("a {value:#x}, b {} {value}\n", value as i64).as_bytes());
        }
    }
}
