//! Printing rows of text, in aligned columns or as CSV.

use std::io::{self, Write};

use bstr::{BString, ByteSlice, ByteVec};

use crate::base::csv;

#[derive(Clone)]
pub enum Style {
    /// Each column as wide as its widest cell, so that scripts can cut at the header's offsets.
    Aligned,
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
}

/// A negative number is no formula, though it begins like one.
fn is_negative(cell: &[u8]) -> bool {
    cell.starts_with(b"-") && cell.to_str().is_ok_and(|it| it.parse().is_ok_and(f64::is_finite))
}

impl Table {
    pub fn new(titles: impl IntoIterator<Item = impl Into<BString>>) -> Table {
        let cells: Vec<BString> = titles.into_iter().map(Into::into).collect();
        Table { widths: cells.iter().map(|title| title.len()).collect(), cells }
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
        let mut line = Vec::new();
        for (number, row) in self.cells.chunks(self.widths.len()).enumerate() {
            line.clear();
            for (column, cell) in row.iter().enumerate() {
                let is_last = column + 1 == row.len();
                match style {
                    Style::Aligned => {
                        // A name must not be able to begin a row of its own.
                        line.extend(
                            cell.iter()
                                .map(|&it| if matches!(it, b'\n' | b'\t') { b'?' } else { it }),
                        );
                        line.extend(std::iter::repeat_n(
                            b' ',
                            if is_last { 0 } else { self.widths[column] + 2 - cell.len() },
                        ));
                    }
                    Style::Csv { separator } => {
                        match is_negative(cell) {
                            true => line.push_str(cell),
                            false => line.push_str(csv::field(cell, separator)),
                        }
                        line.push_str(if is_last { "" } else { separator });
                    }
                }
            }
            line.push(b'\n');
            out.write_all(&line)?;
            if let Some(index) = number.checked_sub(1) {
                after_row(index, &mut style.free_text(out))?;
            }
        }
        Ok(())
    }
}
