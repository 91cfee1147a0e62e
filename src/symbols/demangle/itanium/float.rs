//! Floating-point literals, which are mangled as their bits and print as C's `%a` prints them.

/// The literal whose type has this `code` and whose bits are `hex`.
pub fn spell(code: u8, hex: &str) -> Option<String> {
    let mut bits = u128::from_str_radix(hex, 16).ok()?;
    // The size of a `long double` says which machine's it is.
    let (exponent_bits, fraction_bits, suffix) = match (code, hex.len()) {
        (b'f', 8) => {
            bits = f64::from(f32::from_bits(bits as u32)).to_bits().into();
            (11, 52, "f")
        }
        (b'd', 16) => (11, 52, ""),
        (b'e', 16) => (11, 52, "L"),
        (b'e', 20) => (15, 64, "L"),
        (b'e', 32) => (15, 112, "L"),
        _ => return None,
    };
    let sign = if bits >> (exponent_bits + fraction_bits) == 0 { "" } else { "-" };
    let all_ones = (1 << exponent_bits) - 1;
    let biased = (bits >> fraction_bits) as i32 & all_ones;
    let fraction = bits & ((1 << fraction_bits) - 1);
    let is_x87 = fraction_bits == 64;
    if biased == all_ones {
        let is_infinite = fraction == u128::from(is_x87) << 63;
        return Some([sign, if is_infinite { "inf" } else { "nan" }, suffix].concat());
    }

    // The x87 stores the bit before the point, and the three after it join it in the first digit.
    let (significand, digit_count, shift) = if is_x87 {
        (fraction, 16, 3)
    } else {
        (u128::from(biased != 0) << fraction_bits | fraction, fraction_bits / 4 + 1, 0)
    };
    let exponent = if significand == 0 { 0 } else { biased.max(1) - all_ones / 2 - shift };
    let digits = format!("{significand:0digit_count$x}");
    let (first, rest) = digits.split_at_checked(1)?;
    let rest = rest.trim_end_matches('0');
    let point = if rest.is_empty() { "" } else { "." };
    Some(format!("{sign}0x{first}{point}{rest}p{exponent:+}{suffix}"))
}
