//! Labelled numbers for the lines that every sample has. `write!` would take half of a dump's time.

pub(super) trait Numbers {
    /// Appends `label` and `value`, as `{:#x}` does.
    fn hex(&mut self, label: &str, value: impl Into<u64>) -> &mut Self;
    /// For integers of up to 64 bits, signed or not.
    fn decimal(&mut self, label: &str, value: impl Into<i128>) -> &mut Self;
    fn end_line(&mut self);
}

impl Numbers for String {
    #[inline(always)]
    fn hex(&mut self, label: &str, value: impl Into<u64>) -> &mut String {
        self.push_str(label);
        self.push_str("0x");
        push_digits::<16>(self, value.into());
        self
    }

    #[inline(always)]
    fn decimal(&mut self, label: &str, value: impl Into<i128>) -> &mut String {
        let value = value.into();
        self.push_str(label);
        if value < 0 {
            self.push('-');
        }
        push_digits::<10>(self, value.unsigned_abs() as u64);
        self
    }

    #[inline(always)]
    fn end_line(&mut self) {
        self.push('\n');
    }
}

fn push_digits<const BASE: u64>(out: &mut String, mut value: u64) {
    let mut digits = [0; 20];
    let mut first = digits.len();
    while value > 0 || first == digits.len() {
        first -= 1;
        digits[first] = b"0123456789abcdef"[(value % BASE) as usize];
        value /= BASE;
    }
    // SAFETY: digits are ASCII.
    out.push_str(unsafe { str::from_utf8_unchecked(&digits[first..]) });
}

#[cfg(test)]
mod tests {
    use super::Numbers;

    #[test]
    fn numbers_are_spelt_as_the_standard_library_spells_them() {
        let edges = (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit, u64::MAX << bit]);
        for value in edges.chain([9, 10, 99, 100]) {
            let mut text = String::new();
            text.hex("a ", value).decimal(", b ", value as i64).decimal(" ", value).end_line();
            assert_eq!(text, format!("a {value:#x}, b {} {value}\n", value as i64));
        }
    }
}
