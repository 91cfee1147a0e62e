//! Rows of usage as a table, as CSV, or as a line of JSON each.

use std::io::{self, Write};

use bstr::{BString, ByteSlice};
use serde_json::{Value, json};

use super::interval::{Figure, Row, Subject};
use crate::base::csv;
use crate::base::json::{self, rounded};
use crate::base::table::{Style, Table};
use crate::base::text::cat;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Table,
    Csv,
    Json,
}

/// The columns of CSV, and the keys of JSON. The figures are in the order of [`Figure`].
pub const FIELDS: [&str; 15] = [
    "row",
    "time",
    "kind",
    "cpu",
    "pid",
    "tid",
    "name",
    "percent_of",
    "estimate",
    "total",
    "user",
    "system",
    "children",
    "mhz",
    "weighted",
];

const TITLES: [&str; 6] = ["Total", "User", "System", "Children", "MHz", "Weighted"];

pub const LEGEND: &str = "100% is all cores for the system, and one core for every other row.";

/// Prints `row`, which is an interval, a mean or a peak as `label` says, as one line.
pub fn record(
    format: Format,
    label: &str,
    time: f64,
    row: &Row,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (kind, ids) = match row.subject {
        Subject::System => ("system", [None; 3]),
        Subject::Core(cpu) => ("core", [Some(cpu), None, None]),
        Subject::Task((pid, tid), _) => {
            (if tid.is_some() { "thread" } else { "process" }, [None, Some(pid), tid])
        }
    };
    let scale = if row.subject == Subject::System { "all-cores" } else { "one-core" };
    // Each value, as JSON and as CSV.
    let text = |text: &[u8]| Some((json!(text.to_str_lossy()), csv::field(text, ",").into_owned()));
    let number = |value: f64, decimals: usize| {
        (json!(rounded(value, decimals as i32)), format!("{value:.decimals$}").into_bytes())
    };
    let mut values = vec![text(label.as_bytes()), Some(number(time, 3)), text(kind.as_bytes())];
    values.extend(ids.map(|id| id.map(|id| (json!(id), id.to_string().into()))));
    values.extend([
        text(&row.name),
        text(scale.as_bytes()),
        Some((json!(row.is_estimate), row.is_estimate.to_string().into())),
    ]);
    values.extend(row.figures.map(|value| value.map(|value| number(value, 2))));
    if format == Format::Json {
        let members = FIELDS.into_iter().zip(values).filter_map(|(key, it)| Some((key, it?.0)));
        json::write_line(&Value::from_iter(members), out)?;
    } else {
        out.write_all(&cat![
            bstr::join(",", values.into_iter().map(|it| it.unwrap_or_default().1)),
            "\n"
        ])?;
    }
    out.flush()
}

/// A column after the total: its title, and its cell for a row.
pub type Extra<'a> = (&'a str, &'a dyn Fn(&Row) -> String);

pub fn cell(row: &Row, figure: Figure) -> String {
    match row.get(figure) {
        None => "-".into(),
        Some(value) if figure == Figure::Megahertz => format!("{value:.0}"),
        Some(value) => format!("{}{value:.1}%", if row.is_estimate { "~" } else { "" }),
    }
}

/// Prints the figures that any of `rows` has, and then `extra`. `total` is the first title.
pub fn table(
    rows: &[Row],
    total: &str,
    extra: Option<Extra>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let is_known = |&figure: &Figure| rows.iter().any(|row| row.get(figure).is_some());
    let figures: Vec<Figure> = Figure::ALL.into_iter().filter(is_known).collect();
    let title =
        |&figure: &Figure| if figure == Figure::Total { total } else { TITLES[figure as usize] };
    let mut titles = vec!["Name", "Id"];
    titles.extend(figures.iter().map(title).chain(extra.map(|(title, _)| title)));
    let mut table = Table::new(titles);
    for row in rows {
        let (indent, id) = match row.subject {
            Subject::Task((_, Some(tid)), _) => ("  ", tid.to_string()),
            Subject::Task((pid, None), _) => ("", pid.to_string()),
            _ => ("", "-".into()),
        };
        let note = if row.is_estimate { " (estimate)" } else { "" };
        let mut cells = vec![id];
        cells.extend(figures.iter().map(|&figure| cell(row, figure)));
        cells.extend(extra.map(|(_, cell)| cell(row)));
        table.push(
            [cat![indent, row.name, note]].into_iter().chain(cells.into_iter().map(BString::from)),
        );
    }
    table.print(&Style::Aligned, out)
}
