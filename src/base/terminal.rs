//! What the terminal can show, and how much of it.

use std::borrow::Cow;
use std::sync::LazyLock;

use console::Term;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub fn is_dumb() -> bool {
    std::env::var_os("TERM").is_some_and(|term| term == "dumb")
}

pub fn has_colour() -> bool {
    static HAS_COLOUR: LazyLock<bool> = LazyLock::new(|| {
        // Windows must be asked to obey escape sequences.
        let is_able = !is_dumb() && (cfg!(unix) || console::colors_enabled());
        is_able && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty())
    });
    *HAS_COLOUR
}

#[derive(Clone, Copy)]
pub struct Size {
    pub columns: u16,
    pub rows: u16,
}

/// The size of standard output, if a person reads it.
pub fn stdout() -> Option<Size> {
    window(&Term::stdout())
}

/// Likewise, of standard error.
pub fn stderr() -> Option<Size> {
    window(&Term::stderr())
}

/// A script that runs us under `adb shell -tt` or `ssh -tt` gives us a terminal, but no window, and
/// needs the same bytes as a pipe does.
fn window(term: &Term) -> Option<Size> {
    let (rows, columns) = (term.is_term() && !is_dumb()).then(|| term.size_checked())??;
    Some(Size { columns, rows })
}

/// The styles of text that is printed line by line.
#[derive(Clone, Copy, PartialEq)]
pub enum Paint {
    Plain,
    Bold,
    Dim,
    Red,
    Yellow,
}

impl Paint {
    pub const SEQUENCES: [&str; 5] =
        ["\x1b[0;0m", "\x1b[0;1m", "\x1b[0;2m", "\x1b[0;1;31m", "\x1b[0;33m"];

    /// For a share of the whole.
    pub fn of_percent(percent: f64) -> Paint {
        match percent {
            5.0.. => Paint::Red,
            0.5.. => Paint::Yellow,
            0.005.. => Paint::Plain,
            _ => Paint::Dim,
        }
    }

    pub fn apply(self, text: &str) -> Cow<'_, str> {
        if self == Paint::Plain || !has_colour() {
            return text.into();
        }
        [Paint::SEQUENCES[self as usize], text, Paint::SEQUENCES[0]].concat().into()
    }
}

/// `text`, with an ellipsis in its middle if it takes more than `width` columns.
pub fn elide(text: &str, width: usize) -> Cow<'_, str> {
    if text.width() <= width {
        return text.into();
    }
    let Some(room) = width.checked_sub(1) else { return "".into() };
    let head = &text[..fitting(&mut text.chars(), room / 2)];
    let tail = &text[text.len() - fitting(&mut text.chars().rev(), room - head.width())..];
    format!("{head}…{tail}").into()
}

/// Like [`elide`] for a path, whose folders go first.
pub fn elide_path(path: &str, width: usize) -> Cow<'_, str> {
    match path.rsplit_once('/').filter(|_| path.width() > width) {
        Some((_, name)) if name.width() + 2 <= width => format!("…/{name}").into(),
        Some((_, name)) => elide(name, width),
        None => elide(path, width),
    }
}

/// Like [`elide`] for a function, whose qualifiers go first.
pub fn elide_function(name: &str, width: usize) -> Cow<'_, str> {
    if name.width() <= width {
        return name.into();
    }
    match unqualify(name, width.saturating_sub(1)) {
        rest if rest.len() < name.len() && rest.width() < width => format!("…{rest}").into(),
        rest => elide(rest, width),
    }
}

/// Drops a function's namespaces, packages and classes from the left until it fits.
pub fn unqualify(mut name: &str, width: usize) -> &str {
    while name.width() > width
        && let Some(at) = name.find([':', '.', '<', '(', '[', ' '])
    {
        name = match (name[at..].strip_prefix("::"), name[at..].strip_prefix('.')) {
            (Some(rest), _) => rest,
            // Unlike `libc.so[+1f0]` and `parse.part.0`, a Java method has a class.
            (_, Some(rest)) if has_class(name) => rest,
            _ => break,
        };
    }
    name
}

fn has_class(name: &str) -> bool {
    let path = name.split(['<', '(', '[']).next().unwrap_or(name);
    path.split('.').rev().skip(1).any(|word| word.starts_with(char::is_uppercase))
        && !path.ends_with(".so")
}

/// Breaks `text` between words, into lines of `width` columns.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.width() + word.width() < width => *line += &format!(" {word}"),
            _ => lines.push(word.into()),
        }
    }
    lines
}

/// The bytes of as many `chars` as fit.
fn fitting(chars: &mut dyn Iterator<Item = char>, width: usize) -> usize {
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(1);
        used <= width
    };
    chars.take_while(fits).map(char::len_utf8).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_loses_its_qualifiers_first() {
        let elided = |name| elide_function(name, 16);
        assert_eq!(elided("art::gc::Heap::Trim"), "…gc::Heap::Trim");
        assert_eq!(elided("android.view.View.draw"), "…view.View.draw");
        assert_eq!(elided("a::resolve(int, std::string)"), "resolve…:string)");
        assert_eq!(elided("libhwui.so[+1f0a40]"), "libhwui…+1f0a40]");
        assert_eq!(elided("parse_options.part.0"), "parse_o…s.part.0");
    }

    #[test]
    fn elided_text_never_passes_its_width() {
        assert_eq!(elide("/system/lib64/libhwui.so", 16), "/system…bhwui.so");
        assert_eq!(elide("short", 5), "short");
        for width in 0..14 {
            assert!(elide("描画スレッド e\u{301}", width).width() <= width);
        }
    }
}
