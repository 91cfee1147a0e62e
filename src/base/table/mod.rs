//! Printing rows of text, in aligned columns or as CSV.

mod fitted;

use std::io::{self, Write};

use bstr::{BString, ByteSlice, ByteVec};

use crate::base::{csv, text};
use fitted::Layout;
pub use fitted::Names;

#[derive(Clone, Default)]
pub enum Style {
    /// Each column as wide as its widest cell, so that scripts can cut at the header's offsets.
    #[default]
    Aligned,
    /// For a person: no wider than this many columns, and in colour.
    Fitted(usize),
    Csv {
        separator: String,
    },
}

impl Style {
    /// Wraps `out` for the lines that go around a table.
    pub fn free_text<'a>(&'a self, out: &'a mut dyn Write) -> csv::FreeText<'a> {
        let separator = if let Style::Csv { separator } = self { Some(&**separator) } else { None };
        csv::FreeText { out, separator }
    }
}

/// A header, and then rows with as many cells.
pub struct Table {
    cells: Vec<BString>,
    /// In bytes, as those scripts count.
    widths: Vec<usize>,
    /// The columns that have been shortened.
    names: Vec<(usize, Names)>,
    pub has_titles: bool,
}

/// A negative number is no formula, though it begins like one.
fn is_negative(cell: &[u8]) -> bool {
    cell.starts_with(b"-") && cell.to_str().is_ok_and(|it| it.parse().is_ok_and(f64::is_finite))
}

impl Table {
    pub fn new(titles: impl IntoIterator<Item = impl Into<BString>>) -> Table {
        let cells: Vec<BString> = titles.into_iter().map(Into::into).collect();
        Table {
            widths: cells.iter().map(|title| title.len()).collect(),
            cells,
            names: Vec::new(),
            has_titles: true,
        }
    }

    pub fn push(&mut self, row: impl IntoIterator<Item = impl Into<BString>>) {
        for (cell, widest) in row.into_iter().map(Into::into).zip(&mut self.widths) {
            *widest = cell.len().max(*widest);
            self.cells.push(cell);
        }
    }

    /// Removes the rows. The columns keep their widths, so that tables in a row line up.
    pub fn clear(&mut self) {
        self.cells.truncate(self.widths.len());
    }

    pub fn retitle(&mut self, column: usize, title: &str) {
        self.cells[column] = title.into();
    }

    /// Puts what `shorten` makes of a column's cells in their place.
    pub fn shorten(
        &mut self,
        column: usize,
        names: Names,
        shorten: impl FnOnce(&[&str]) -> Vec<String>,
    ) {
        let places = (self.widths.len() + column..self.cells.len()).step_by(self.widths.len());
        let whole = Vec::from_iter(places.clone().map(|place| text::harmless(&self.cells[place])));
        for (place, short) in places.zip(shorten(&Vec::from_iter(whole.iter().map(|it| &**it)))) {
            self.cells[place] = short.into();
        }
        self.names.push((column, names));
    }

    pub fn print(&self, style: &Style, out: &mut dyn Write) -> io::Result<()> {
        self.print_with(style, out, |_, _| Ok(()))
    }

    /// Prints the table, and calls `after_row` with each row's index to print what goes under it.
    pub fn print_with(
        &self,
        style: &Style,
        out: &mut dyn Write,
        mut after_row: impl FnMut(usize, &mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let layout = match *style {
            Style::Fitted(width) => {
                Some(Layout::new(&self.cells, self.widths.len(), &self.names, width))
            }
            _ => None,
        };
        let mut line = Vec::new();
        let rows = self.cells.chunks(self.widths.len()).enumerate();
        for (number, row) in rows.skip(usize::from(!self.has_titles)) {
            line.clear();
            match (style, &layout) {
                (_, Some(layout)) => layout.append(row, number == 0, &mut line),
                (Style::Csv { separator }, _) => append_csv(row, separator, &mut line),
                _ => self.append_aligned(row, &mut line),
            }
            line.push(b'\n');
            out.write_all(&line)?;
            if let Some(index) = number.checked_sub(1) {
                after_row(index, &mut style.free_text(out))?;
            }
        }
        Ok(())
    }

    fn append_aligned(&self, row: &[BString], line: &mut Vec<u8>) {
        for (column, cell) in row.iter().enumerate() {
            // A name must not be able to begin a row of its own.
            line.extend(cell.iter().map(|&it| if matches!(it, b'\n' | b'\t') { b'?' } else { it }));
            if column + 1 < row.len() {
                line.extend(std::iter::repeat_n(b' ', self.widths[column] + 2 - cell.len()));
            }
        }
    }
}

fn append_csv(row: &[BString], separator: &str, line: &mut Vec<u8>) {
    for (column, cell) in row.iter().enumerate() {
        line.push_str(if column == 0 { "" } else { separator });
        match is_negative(cell) {
            true => line.push_str(cell),
            false => line.push_str(csv::field(cell, separator)),
        }
    }
}
