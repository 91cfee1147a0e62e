//! Tracepoint filters, such as `prev_comm != sleep && prev_pid > 1`.

use anyhow::{Context, Result, ensure};

/// A filter in the form that the running kernel wants.
#[derive(Debug, PartialEq)]
pub struct Filter {
    pub text: String,
    /// The fields that it tests.
    pub fields: Vec<String>,
}

impl Filter {
    /// Checks `filter`, and gives its strings quotes or takes them away. Linux needs them from
    /// 4.19 on, but a filter that went through `adb shell` has often lost them.
    pub fn parse(filter: &str, quote_strings: bool) -> Result<Filter> {
        let mut parser = Parser { rest: filter, text: String::new() };
        let fields = parser.comparisons(quote_strings).with_context(|| match parser.rest {
            "" => format!("the filter '{filter}' ends too soon"),
            rest => format!("the filter '{filter}' is malformed at '{rest}'"),
        })?;
        Ok(Filter { text: parser.text, fields })
    }
}

struct Parser<'a> {
    rest: &'a str,
    text: String,
}

impl<'a> Parser<'a> {
    fn comparisons(&mut self, quote_strings: bool) -> Result<Vec<String>> {
        let mut fields = Vec::new();
        let mut depth = 0_usize;
        loop {
            while let Some(token) = self.copy_any(&["(", "!"]) {
                depth += usize::from(token == "(");
            }
            let field = self.take_until(|c| !c.is_ascii_alphanumeric() && c != '_' && c != '.');
            ensure!(!field.is_empty(), "expected the name of a field");
            self.text += field;
            fields.push(field.split('.').next().unwrap_or(field).to_owned());
            self.copy_any(&["==", "!=", "<=", ">=", "<", ">", "&", "~"])
                .context("expected one of == != < <= > >= & ~")?;
            self.operand(quote_strings)?;
            while depth > 0 && self.copy_any(&[")"]).is_some() {
                depth -= 1;
            }
            if self.copy_any(&["&&", "||"]).is_none() {
                ensure!(depth == 0, "expected )");
                ensure!(self.rest.is_empty(), "expected && or ||");
                return Ok(fields);
            }
        }
    }

    fn operand(&mut self, quote_strings: bool) -> Result<()> {
        let (value, quote) = match self.rest.chars().next() {
            Some(quote @ ('"' | '\'')) => {
                let closed = self.rest[1..].split_once(quote);
                let (value, rest) = closed.context("the quote is not closed")?;
                self.rest = rest;
                (value, Some(quote))
            }
            _ => {
                let value = self.take_until(|c| c.is_whitespace() || ")&|".contains(c));
                ensure!(!value.is_empty(), "expected a value");
                let digits = value.trim_start_matches('-');
                let is_number = match digits.strip_prefix("0x") {
                    Some(hex) => u64::from_str_radix(hex, 16).is_ok(),
                    None => digits.parse::<u64>().is_ok(),
                };
                (value, (!is_number).then_some('"'))
            }
        };
        let quote = quote.filter(|_| quote_strings);
        self.text.extend(quote.into_iter().chain(value.chars()).chain(quote));
        Ok(())
    }

    /// Copies to the output whichever of `tokens` comes next.
    fn copy_any(&mut self, tokens: &[&'static str]) -> Option<&'static str> {
        self.rest = self.rest.trim_start();
        let token = tokens.iter().find(|&token| self.rest.starts_with(token))?;
        self.rest = self.rest[token.len()..].trim_start();
        self.text += token;
        Some(token)
    }

    fn take_until(&mut self, ends: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(ends).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_are_quoted_as_the_kernel_wants() {
        let filter = "(comm != sleep && pid > -1) || !(name ~ 'a b*' || flags & 0x10)";
        let new = Filter::parse(filter, true).unwrap();
        assert_eq!(new.text, r#"(comm!="sleep"&&pid>-1)||!(name~'a b*'||flags&0x10)"#);
        assert_eq!(new.fields, ["comm", "pid", "name", "flags"]);
        assert_eq!(Filter::parse(r#"comm == "sleep""#, false).unwrap().text, "comm==sleep");
    }

    #[test]
    fn malformed_filters_are_refused() {
        for bad in ["", "pid", "pid ==", "(pid == 1", "pid == 1)", "a == 'b", "a == 1 &&", "é"] {
            assert!(Filter::parse(bad, true).is_err(), "{bad}");
        }
    }
}
