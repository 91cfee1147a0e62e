//! The one part of writing JSON that needs care.

use std::fmt::{self, Write};

use crate::text;

/// Displays as a JSON string, quotes included. It is also safe inside an HTML `<script>`.
pub struct Str<'a>(pub &'a str);

impl fmt::Display for Str<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        let mut rest = self.0;
        let is_special = |c| matches!(c, '"' | '\\' | '<' | ..' ') || text::is_raw_byte(c);
        while let Some((at, c)) = rest.char_indices().find(|&(_, c)| is_special(c)) {
            f.write_str(&rest[..at])?;
            match c {
                '"' | '\\' => write!(f, "\\{c}")?,
                '<' | ..' ' => write!(f, "\\u{:04x}", c as u32)?,
                _ => f.write_char(char::REPLACEMENT_CHARACTER)?,
            }
            rest = &rest[at + c.len_utf8()..];
        }
        f.write_str(rest)?;
        f.write_char('"')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_cannot_break_out() {
        let name = text::decode(b"a\"\\\n</script>\xff");
        assert_eq!(Str(&name).to_string(), "\"a\\\"\\\\\\u000a\\u003c/script>\u{fffd}\"");
    }
}
