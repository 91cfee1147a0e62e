//! The parts of writing JSON that need care.

use std::fmt::{self, Write};
use std::io;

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

/// Displays as its value, or as `null`.
pub struct OrNull<T>(pub Option<T>);

impl<T: fmt::Display> fmt::Display for OrNull<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(value) => value.fmt(f),
            None => f.write_str("null"),
        }
    }
}

/// A JSON object that is being written.
#[derive(Default)]
pub struct Object(Vec<String>);

impl Object {
    pub fn with(self, key: &str, value: impl fmt::Display) -> Object {
        self.with_any(key, Some(value))
    }

    pub fn with_any(mut self, key: &str, value: Option<impl fmt::Display>) -> Object {
        self.0.extend(value.map(|value| format!("\"{key}\":{value}")));
        self
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{}}}", self.0.join(","))
    }
}

pub fn array(objects: impl Iterator<Item = Object>) -> String {
    format!("[{}]", objects.map(|object| object.to_string()).collect::<Vec<_>>().join(","))
}

/// Writes an array of `items`, which display as JSON.
pub fn write_list(
    items: impl IntoIterator<Item = impl fmt::Display>,
    out: &mut dyn io::Write,
) -> io::Result<()> {
    write!(out, "[")?;
    for (index, item) in items.into_iter().enumerate() {
        write!(out, "{}{item}", if index == 0 { "" } else { "," })?;
    }
    write!(out, "]")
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
