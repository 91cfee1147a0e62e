//! Lines for the phone's shell. adb joins its arguments with spaces, so the quoting is up to us.

use std::fmt;

use anyhow::{Context, Result};

/// A shell command line in which everything but our own literals is quoted.
#[derive(Clone, Debug)]
pub struct Line(String);

/// Like `format!`, where each `{}` takes a word or words, which it quotes, or another [`Line`].
macro_rules! sh {
    ($template:literal $(, $part:expr)* $(,)?) => {
        $crate::device::shell::Line::from_quoted(format!(
            $template $(, $crate::device::shell::Quote::quoted(&$part))*
        ))
    };
}
pub(super) use sh;

impl Line {
    /// For [`sh`] alone.
    pub(super) fn from_quoted(text: String) -> Line {
        Line(text)
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What can be put into a [`Line`].
pub(super) trait Quote {
    fn quoted(&self) -> String;
}

impl Quote for str {
    fn quoted(&self) -> String {
        // Only a NUL cannot be quoted. Left in, it makes running the line fail.
        shlex::Quoter::new().allow_nul(true).quote(self).unwrap_or_default().into_owned()
    }
}

impl Quote for String {
    fn quoted(&self) -> String {
        self.as_str().quoted()
    }
}

impl Quote for [String] {
    fn quoted(&self) -> String {
        self.iter().map(Quote::quoted).collect::<Vec<_>>().join(" ")
    }
}

impl Quote for Line {
    fn quoted(&self) -> String {
        self.0.clone()
    }
}

impl<T: Quote + ?Sized> Quote for &T {
    fn quoted(&self) -> String {
        T::quoted(self)
    }
}

/// Splits `text` at spaces, with a shell's quotes, backslashes and comments but no expansions.
pub fn split_words(text: &str) -> Result<Vec<String>> {
    shlex::split(text).context("a quote is not closed, or it ends with a backslash")
}

#[cfg(test)]
mod tests {
    use super::*;

    const AWKWARD: [&str; 9] =
        ["", "a b", "it's", "\"", "$HOME `id`", "a;b|c&d>e", "*", "~\\", "two\nlines"];

    #[cfg(unix)]
    #[test]
    fn a_shell_gets_each_word_as_it_was_even_through_another_shell() {
        let inner = sh!("printf '[%s]' {}", AWKWARD.map(String::from)[..]);
        for line in [sh!("sh -c {}", inner.to_string()), inner] {
            let output = std::process::Command::new("sh").args(["-c", &line.0]).output().unwrap();
            assert_eq!(output.stdout, AWKWARD.map(|word| format!("[{word}]")).concat().as_bytes());
        }
    }

    #[test]
    fn splitting_undoes_quoting() {
        assert_eq!(split_words(&AWKWARD.map(String::from).quoted()).unwrap(), AWKWARD);
        assert_eq!(split_words(r#" a\ b "c\"\d"e  "#).unwrap(), ["a b", r#"c"\de"#]);
        assert!(split_words("'a").is_err() && split_words("a\\").is_err());
    }
}
