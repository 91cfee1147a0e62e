//! CSV fields that parsers and spreadsheets both read as plain text.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, Write};

use bstr::ByteSlice;

use crate::base::text::cat;

fn is_formula(cell: &[u8]) -> bool {
    // Spreadsheets skip these before they look for a formula.
    let first = cell.iter().find(|byte| !b"\t\r\n".contains(byte));
    first.is_some_and(|byte| b"=+-@".contains(byte)) && cell != b"@plt"
}

/// Makes `text` safe as one field. Ordinary text is returned as it is.
///
/// Quoting follows RFC 4180. Text that a spreadsheet would run as a formula gets a leading
/// apostrophe, since a profiled program chooses the names of its threads and symbols.
pub fn field<'a>(text: &'a [u8], separator: &str) -> Cow<'a, [u8]> {
    let guard = if is_formula(text) { "'" } else { "" };
    if text.contains_str(separator) || text.find_byteset("\"\n\r").is_some() {
        Vec::from(cat!["\"", guard, text.replace("\"", "\"\""), "\""]).into()
    } else if is_formula(text) {
        Vec::from(cat![guard, text]).into()
    } else {
        text.into()
    }
}

/// A line that is not a row. Scripts match on such lines, so one is quoted only if a reader of CSV
/// would find a formula, a quoted field or a second line in it.
fn free_line<'a>(text: &'a [u8], separator: &str) -> Cow<'a, [u8]> {
    let is_unsafe = |cell: &[u8]| {
        is_formula(cell)
            || cell.trim_start_with(char::is_whitespace).starts_with(b"\"")
            || cell.find_iter("\"").count() % 2 == 1
            || cell.find_byteset("\n\r").is_some()
    };
    if text.split_str(separator).any(is_unsafe) { field(text, separator) } else { text.into() }
}

/// Writes the headings and call graphs around a table. Each write must hold whole lines.
pub struct FreeText<'a> {
    pub out: &'a mut dyn Write,
    /// `None` if the table is not CSV.
    pub separator: Option<&'a str>,
}

impl FreeText<'_> {
    /// Writes `text` as one line, whatever line breaks it holds before its end.
    pub fn line(&mut self, text: &[u8]) -> io::Result<()> {
        let Some(separator) = self.separator else { return self.out.write_all(text) };
        let (line, ending) = text.split_at(text.trim_end_with(|c| c == '\n').len());
        self.out.write_all(&cat![free_line(line, separator), ending])
    }
}

impl Write for FreeText<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.separator.is_none() {
            return self.out.write(bytes);
        }
        bytes.lines_with_terminator().try_for_each(|line| self.line(line))?;
        Ok(bytes.len())
    }

    /// One `writeln!` is one [`FreeText::line`].
    fn write_fmt(&mut self, arguments: fmt::Arguments) -> io::Result<()> {
        self.line(arguments.to_string().as_bytes())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::field;

    #[test]
    fn only_dangerous_text_changes() {
        for (text, expected) in [
            ("main", "main"),
            ("@plt", "@plt"),
            ("f(int, int)", "\"f(int, int)\""),
            ("operator\"\" _x", "\"operator\"\"\"\" _x\""),
            ("a\nb", "\"a\nb\""),
            ("=1+1", "'=1+1"),
            ("\t=1+1", "'\t=1+1"),
            ("\r@a", "\"'\r@a\""),
            ("-a,b", "\"'-a,b\""),
        ] {
            assert_eq!(field(text.as_bytes(), ","), expected.as_bytes());
        }
        assert_eq!(field(b"a,b", ";"), "a,b".as_bytes());
    }
}
