//! A report as text, CSV or JSON.

use std::io::{self, Write};
use std::rc::Rc;

use super::Config;
use crate::base::text::cat;
use bstr::{BString, ByteSlice, ByteVec};
use serde_json::{Value, json};

use super::rows::{Comment, Report, Row, Status};
use crate::base::csv;
use crate::base::json::{self, without_nulls};
use crate::base::stopped_by::StoppedBy;
use crate::base::text::with_commas;
use crate::collect::Counter;
use crate::events::EventSpec;
use crate::sys::Reading;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Csv,
    Json,
}

pub fn render(report: &Report, format: Format, config: &Config) -> io::Result<Vec<u8>> {
    let mut page = Vec::new();
    match format {
        Format::Text => text(&mut page, report, config)?,
        Format::Csv => comma_separated(&mut page, report, config)?,
        Format::Json => json_line(&mut page, report, config)?,
    }
    Ok(page)
}

/// The counters that `--verbose` shows, each after its event's name.
fn counters<'a>(report: &'a Report, config: &Config) -> impl Iterator<Item = (&'a str, Counter)> {
    let shown = if config.verbose { &report.counters[..] } else { &[] };
    shown.iter().map(|(spec, counter)| (spec.spelling.as_str(), *counter))
}

/// The titles of the thread and CPU columns.
fn owner_titles(report: &Report) -> Vec<&'static str> {
    let first = report.rows.first();
    let thread = first.and_then(Row::tid).map(|_| ["thread_name", "pid", "tid"]);
    thread.into_iter().flatten().chain(first.and_then(|row| row.cpu).map(|_| "cpu")).collect()
}

/// The cells under those titles, of which there are `columns`.
fn owner_cells(row: &Row, columns: usize) -> Vec<BString> {
    let thread = row
        .thread
        .iter()
        .flat_map(|t| [t.name.clone(), t.pid.to_string().into(), t.tid.to_string().into()]);
    let mut cells: Vec<BString> = thread.chain(row.cpu.map(|cpu| cpu.to_string().into())).collect();
    cells.resize(columns, BString::default());
    cells
}

fn count_cell(row: &Row, format: Format) -> String {
    match row.status {
        Status::NotSupported => "<not supported>".to_owned(),
        Status::NotCounted => "<not counted>".to_owned(),
        _ if row.spec.event.is_clock() => format!("{:.6}(ms)", row.count as f64 / 1e6),
        _ if format == Format::Csv => row.count.to_string(),
        _ => with_commas(row.count),
    }
}

/// The percentages that `--scale` and `-r` add to a row, each with its label.
fn notes(row: &Row, config: &Config) -> impl Iterator<Item = (f64, &'static str)> {
    let share = config.layout.scale && row.status != Status::NotSupported;
    let share = share.then(|| (100.0 * row.share_counted(), "counted"));
    let spread = row.spread.filter(|_| row.status == Status::Counted);
    let relative = spread.map(|(mean, deviation)| if mean > 0.0 { deviation / mean } else { 0.0 });
    share.into_iter().chain(relative.map(|relative| (100.0 * relative, "stddev")))
}

fn text(page: &mut Vec<u8>, report: &Report, config: &Config) -> io::Result<()> {
    let side = report.side.map(|side| format!(" of {side}")).unwrap_or_default();
    writeln!(page, "Performance counter statistics{side}:\n")?;
    for (name, Counter { scope, cpu, id, reading, .. }) in counters(report, config) {
        let (tid, Reading { count, enabled, running }) = (scope.tid(), reading);
        write!(page, "{name}(tid {tid}, cpu {cpu}): count {count}, ")?;
        writeln!(page, "time_enabled {enabled}, time running {running}, id {id}")?;
    }

    let mut titles = owner_titles(report);
    let owners = titles.len();
    titles.extend(["count", "event_name", ""]);
    let cells = |row: &Row| {
        let comment =
            row.comment.map(Comment::words).map(|(figure, unit)| format!("{figure} {unit}"));
        let mut cells = owner_cells(row, owners);
        cells.extend(
            [count_cell(row, Format::Text), row.spec.name(), comment.unwrap_or_default()]
                .map(BString::from),
        );
        cells
    };
    let table: Vec<Vec<BString>> = report.rows.iter().map(cells).collect();
    let width = |(i, title): (usize, &&str)| {
        table.iter().map(|cells| cells[i].chars().count()).fold(title.len(), usize::max)
    };
    let widths: Vec<usize> = titles.iter().enumerate().map(width).collect();
    let line = |page: &mut Vec<u8>, margin: &str, cells: &[BString], gap: &str| {
        for (i, (cell, &width)) in cells.iter().zip(&widths).enumerate() {
            page.push_str(if i == 0 { margin } else { "  " });
            let padding = " ".repeat(width.saturating_sub(cell.chars().count()));
            page.push_str(match i.checked_sub(owners) {
                Some(0) => cat![padding, cell],
                Some(2) => cat![gap, cell, padding],
                _ => cat![cell, padding],
            });
        }
    };
    titles[owners + 2] = " # count / runtime";
    line(page, "# ", &Vec::from_iter(titles.into_iter().map(BString::from)), "");
    page.push(b'\n');
    for (row, cells) in report.rows.iter().zip(&table) {
        line(page, "  ", cells, " # ");
        for (percent, label) in notes(row, config) {
            write!(page, " ({percent:6.2}% {label})")?;
        }
        page.push_str(if row.is_generated { " (generated)\n" } else { "\n" });
    }

    writeln!(page, "\nTotal test time: {:.6} seconds.", report.elapsed)?;
    if let Some((runs, deviation)) = report.runs {
        writeln!(page, "Mean of {runs} runs; the time's stddev is {deviation:.6} seconds.")?;
    }
    Ok(())
}

fn comma_separated(page: &mut Vec<u8>, report: &Report, config: &Config) -> io::Result<()> {
    let side = report.side.map(|side| format!("{side},")).unwrap_or_default();
    writeln!(page, "Performance counter statistics,{side}")?;
    for (name, Counter { scope, cpu, id, reading, .. }) in counters(report, config) {
        let (tid, Reading { count, enabled, running }) = (scope.tid(), reading);
        write!(
            page,
            "{},tid,{tid},cpu,{cpu},count,{count},",
            csv::field(name.as_bytes(), ",").as_bstr()
        )?;
        writeln!(page, "time_enabled,{enabled},time running,{running},id,{id},")?;
    }
    let owners = owner_titles(report).len();
    for row in &report.rows {
        let mut fields = vec![count_cell(row, Format::Csv), row.spec.name()];
        match row.comment.map(Comment::words) {
            Some((figure, unit)) => fields.extend([figure, unit.to_owned()]),
            None => fields.push(String::new()),
        }
        for (percent, label) in notes(row, config) {
            fields.extend([format!("{percent:.2}%"), label.to_owned()]);
        }
        fields.extend(row.is_generated.then(|| "(generated)".to_owned()));
        for field in
            owner_cells(row, owners).into_iter().chain(fields.into_iter().map(BString::from))
        {
            page.push_str(cat![csv::field(&field, ","), ","]);
        }
        page.push(b'\n');
    }
    writeln!(page, "Total test time,{:.6},seconds,", report.elapsed)?;
    if let Some((runs, deviation)) = report.runs {
        writeln!(page, "Mean of,{runs},runs,{deviation:.6},seconds stddev,")?;
    }
    Ok(())
}

fn json_line(page: &mut Vec<u8>, report: &Report, config: &Config) -> io::Result<()> {
    let counter = |(spec, counter): &(Rc<EventSpec>, Counter)| {
        json!({
            "event": spec.name(),
            "tid": counter.scope.tid(),
            "cpu": counter.cpu,
            "count": counter.reading.count,
            "enabled_ns": counter.reading.enabled,
            "running_ns": counter.reading.running,
            "id": counter.id,
        })
    };
    let object = without_nulls(json!({
        "version": 1,
        "elapsed_seconds": report.elapsed,
        "counted_seconds": report.span,
        "stopped_by": report.stopped_by.map(StoppedBy::name),
        "side": report.side,
        "runs": report.runs.map(|(runs, _)| runs),
        "elapsed_stddev": report.runs.map(|(_, deviation)| deviation),
        "scaled": report.rows.iter().any(|row| config.layout.scales(row)),
        "rows": Value::from_iter(report.rows.iter().map(json_row)),
        "counters": config.verbose.then(|| Value::from_iter(report.counters.iter().map(counter))),
    }));
    json::write_line(&object, page)
}

fn json_row(row: &Row) -> Value {
    let status = match row.status {
        Status::Counted => "counted",
        Status::NotCounted => "not counted",
        Status::NotSupported => "not supported",
    };
    let metric = row.comment.map(|comment| {
        let (value, unit) = match comment {
            Comment::PerSecond(rate) => (rate, "/sec".to_owned()),
            Comment::Percent(value, unit) => (value, format!("% {unit}")),
            Comment::Plain(value, unit) => (value, unit.to_owned()),
        };
        json!({"value": value, "unit": unit})
    });
    let counted = (row.status == Status::Counted).then_some(row);
    without_nulls(json!({
        "event": row.spec.name(),
        "thread_name": row.thread.as_ref().map(|thread| thread.name.to_str_lossy()),
        "pid": row.thread.as_ref().map(|thread| thread.pid),
        "tid": row.tid(),
        "cpu": row.cpu,
        "status": status,
        "count": counted.map(|row| row.count),
        "stddev": counted.and_then(|row| row.spread).map(|(_, deviation)| deviation),
        "running_ns": counted.map(|row| row.running),
        "share_counted": counted.map(Row::share_counted),
        "metric": metric,
        "generated": row.is_generated.then_some(true),
    }))
}
