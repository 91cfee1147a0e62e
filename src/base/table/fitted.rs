//! Laying out a table for a terminal of some width.

use bstr::{BString, ByteVec};
use unicode_width::UnicodeWidthStr;

use crate::base::terminal::{Paint, elide, elide_function, elide_path};
use crate::base::text;

const GAP: usize = 2;

/// A column of text says nothing in less.
const NARROWEST: usize = 6;

/// What a column of text has, which decides where it is cut.
#[derive(Clone, Copy, PartialEq)]
pub enum Names {
    Functions,
    Paths,
    Other,
}

struct Column {
    width: usize,
    /// `None` for figures, which are never cut.
    names: Option<Names>,
}

pub struct Layout(Vec<Column>);

fn printable(cell: &[u8]) -> String {
    text::harmless(cell).replace(['\n', '\t'], "?")
}

/// A number with any sign, unit or mark, or the blank where one would be.
fn is_figure(cell: &str) -> bool {
    let rest = cell.trim_start_matches(['+', '-', '±', '~', '=', ' ']);
    cell.len() <= 24 && rest.chars().next().is_none_or(|first| first.is_ascii_digit())
}

impl Layout {
    /// `cells` are the titles and the rows of `count` columns.
    pub fn new(cells: &[BString], count: usize, known: &[(usize, Names)], width: usize) -> Layout {
        let column = |index: usize| {
            let texts =
                Vec::from_iter(cells[index..].iter().step_by(count).map(|it| printable(it)));
            let other = (!texts[1..].iter().all(|it| is_figure(it))).then_some(Names::Other);
            Column {
                width: texts.iter().map(|it| it.width()).max().unwrap_or(0),
                names: known
                    .iter()
                    .find(|it| it.0 == index && it.1 != Names::Other)
                    .map(|it| it.1)
                    .or(other),
            }
        };
        let mut columns = Vec::from_iter((0..count).map(column));
        columns.iter_mut().for_each(|it| it.width = it.width.min(width.max(NARROWEST)));
        let total = columns.iter().map(|it| it.width + GAP).sum::<usize>() - GAP;
        for _ in width..total {
            // Functions get twice the room of other names.
            let claim = |it: &&mut Column| {
                it.width * if it.names == Some(Names::Functions) { 1 } else { 2 }
            };
            let wide = columns.iter_mut().filter(|it| it.names.is_some() && it.width > NARROWEST);
            wide.max_by_key(claim).into_iter().for_each(|widest| widest.width -= 1);
        }
        Layout(columns)
    }

    pub fn append(&self, row: &[BString], is_titles: bool, line: &mut Vec<u8>) {
        for (index, (cell, column)) in row.iter().zip(&self.0).enumerate() {
            let (text, has_figures) = (printable(cell), column.names.is_none());
            let percent = text.strip_suffix('%').filter(|_| has_figures);
            let paint = match percent.and_then(|it| it.parse::<f64>().ok()) {
                _ if is_titles => Paint::Bold,
                percent => percent.map_or(Paint::Plain, Paint::of_percent),
            };
            let text = match column.names {
                None => text.as_str().into(),
                Some(Names::Functions) => elide_function(&text, column.width),
                Some(Names::Paths) => elide_path(&text, column.width),
                Some(Names::Other) => elide(&text, column.width),
            };
            let padding = " ".repeat(column.width.saturating_sub(text.width()));
            line.push_str(" ".repeat(if index == 0 { 0 } else { GAP }));
            line.push_str(if has_figures { &*padding } else { "" });
            line.push_str(&*paint.apply(&text));
            line.push_str(if has_figures || index + 1 == row.len() { "" } else { &padding });
        }
    }
}
