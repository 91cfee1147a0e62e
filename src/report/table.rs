//! Printing rows of text, in aligned columns or as CSV.

use std::io::{self, Write};

use crate::{csv, text};

pub enum Style {
    /// Each column as wide as its widest cell, so that scripts can cut at the header's offsets.
    Aligned,
    Csv {
        separator: String,
    },
}

/// A header, and then rows with as many cells.
pub struct Table {
    cells: Vec<String>,
    widths: Vec<usize>,
}

/// In bytes, as those scripts count.
fn width(cell: &str) -> usize {
    text::encode(cell.as_bytes()).len()
}

/// A negative number is no formula, though it begins like one.
fn is_negative(cell: &str) -> bool {
    cell.starts_with('-') && cell.parse().is_ok_and(f64::is_finite)
}

impl Table {
    pub fn new(titles: impl IntoIterator<Item = impl Into<String>>) -> Table {
        let cells: Vec<String> = titles.into_iter().map(Into::into).collect();
        Table { widths: cells.iter().map(|title| width(title)).collect(), cells }
    }

    pub fn push(&mut self, row: impl IntoIterator<Item = String>) {
        for (cell, widest) in row.into_iter().zip(&mut self.widths) {
            *widest = width(&cell).max(*widest);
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
        let mut line = String::new();
        for (number, row) in self.cells.chunks(self.widths.len()).enumerate() {
            line.clear();
            for (column, cell) in row.iter().enumerate() {
                let is_last = column + 1 == row.len();
                match style {
                    Style::Aligned => {
                        // A name must not be able to begin a row of its own.
                        match cell.bytes().any(|byte| matches!(byte, b'\n' | b'\t')) {
                            true => line += &cell.replace(['\n', '\t'], "?"),
                            false => line += cell,
                        }
                        line.extend(std::iter::repeat_n(
                            ' ',
                            if is_last { 0 } else { self.widths[column] + 2 - width(cell) },
                        ));
                    }
                    Style::Csv { separator } => {
                        line += &if is_negative(cell) {
                            cell.into()
                        } else {
                            csv::field(cell, separator)
                        };
                        line += if is_last { "" } else { separator };
                    }
                }
            }
            line.push('\n');
            out.write_all(line.as_bytes())?;
            if let Some(index) = number.checked_sub(1) {
                after_row(index, out)?;
            }
        }
        Ok(())
    }
}
