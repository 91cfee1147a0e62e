//! CSV fields that parsers and spreadsheets both read as plain text.

use std::borrow::Cow;

/// Makes `text` safe as one field. Ordinary text is returned as it is.
///
/// Quoting follows RFC 4180. Text that a spreadsheet would run as a formula gets a leading
/// apostrophe, since a profiled program chooses the names of its threads and symbols.
pub fn field<'a>(text: &'a str, separator: &str) -> Cow<'a, str> {
    let is_formula = text.starts_with(['=', '+', '-', '@']) && text != "@plt";
    let guard = if is_formula { "'" } else { "" };
    if text.contains(separator) || text.contains(['"', '\n', '\r']) {
        format!("\"{guard}{}\"", text.replace('"', "\"\"")).into()
    } else if is_formula {
        format!("{guard}{text}").into()
    } else {
        text.into()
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
            ("-a,b", "\"'-a,b\""),
        ] {
            assert_eq!(field(text, ","), expected);
        }
        assert_eq!(field("a,b", ";"), "a,b");
    }
}
