//! A report as text, CSV or JSON.

use std::fmt::{self, Write};
use std::rc::Rc;

use super::Config;
use super::comments::Comment;
use super::rows::{Report, Row, Status};
use crate::collect::Counter;
use crate::csv;
use crate::events::EventSpec;
use crate::json::{self, Object, array};
use crate::sys::Reading;
use crate::text::with_commas;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Csv,
    Json,
}

pub fn render(report: &Report, config: &Config) -> Result<String, fmt::Error> {
    let mut page = String::new();
    match config.format {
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

/// The titles of the columns that say whose count a row is.
fn owner_titles(report: &Report) -> Vec<&'static str> {
    let first = report.rows.first();
    let thread = first.and_then(Row::tid).map(|_| ["thread_name", "pid", "tid"]);
    thread.into_iter().flatten().chain(first.and_then(|row| row.cpu).map(|_| "cpu")).collect()
}

/// The cells under those titles, of which there are `columns`.
fn owner_cells(row: &Row, columns: usize) -> Vec<String> {
    let thread =
        row.thread.iter().flat_map(|t| [t.name.clone(), t.pid.to_string(), t.tid.to_string()]);
    let mut cells: Vec<String> = thread.chain(row.cpu.map(|cpu| cpu.to_string())).collect();
    cells.resize(columns, String::new());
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

fn text(page: &mut String, report: &Report, config: &Config) -> fmt::Result {
    writeln!(page, "Performance counter statistics:\n")?;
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
        cells.extend([count_cell(row, Format::Text), row.spec.name(), comment.unwrap_or_default()]);
        cells
    };
    let table: Vec<Vec<String>> = report.rows.iter().map(cells).collect();
    let width = |(i, title): (usize, &&str)| {
        table.iter().map(|cells| cells[i].chars().count()).fold(title.len(), usize::max)
    };
    let widths: Vec<usize> = titles.iter().enumerate().map(width).collect();
    let line = |page: &mut String, margin: &str, cells: &[&str], gap: &str| {
        for (i, (cell, &width)) in cells.iter().zip(&widths).enumerate() {
            page.push_str(if i == 0 { margin } else { "  " });
            match i.checked_sub(owners) {
                Some(0) => write!(page, "{cell:>width$}")?,
                Some(2) => write!(page, "{gap}{cell:width$}")?,
                _ => write!(page, "{cell:width$}")?,
            }
        }
        Ok(())
    };
    titles[owners + 2] = " # count / runtime";
    line(page, "# ", &titles, "")?;
    page.push('\n');
    for (row, cells) in report.rows.iter().zip(&table) {
        line(page, "  ", &cells.iter().map(String::as_str).collect::<Vec<_>>(), " # ")?;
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

fn comma_separated(page: &mut String, report: &Report, config: &Config) -> fmt::Result {
    writeln!(page, "Performance counter statistics,")?;
    for (name, Counter { scope, cpu, id, reading, .. }) in counters(report, config) {
        let (tid, Reading { count, enabled, running }) = (scope.tid(), reading);
        write!(page, "{},tid,{tid},cpu,{cpu},count,{count},", csv::field(name, ","))?;
        writeln!(page, "time_enabled,{enabled},time running,{running},id,{id},")?;
    }
    let owners = owner_titles(report).len();
    for row in &report.rows {
        let mut fields = owner_cells(row, owners);
        fields.extend([count_cell(row, Format::Csv), row.spec.name()]);
        match row.comment.map(Comment::words) {
            Some((figure, unit)) => fields.extend([figure, unit.to_owned()]),
            None => fields.push(String::new()),
        }
        for (percent, label) in notes(row, config) {
            fields.extend([format!("{percent:.2}%"), label.to_owned()]);
        }
        fields.extend(row.is_generated.then(|| "(generated)".to_owned()));
        fields.iter().try_for_each(|field| write!(page, "{},", csv::field(field, ",")))?;
        page.push('\n');
    }
    writeln!(page, "Total test time,{:.6},seconds,", report.elapsed)?;
    if let Some((runs, deviation)) = report.runs {
        writeln!(page, "Mean of,{runs},runs,{deviation:.6},seconds stddev,")?;
    }
    Ok(())
}

fn json_line(page: &mut String, report: &Report, config: &Config) -> fmt::Result {
    let counter = |(spec, counter): &(Rc<EventSpec>, Counter)| {
        Object::default()
            .with("event", json::Str(&spec.name()))
            .with("tid", counter.scope.tid())
            .with("cpu", counter.cpu)
            .with("count", counter.reading.count)
            .with("enabled_ns", counter.reading.enabled)
            .with("running_ns", counter.reading.running)
            .with("id", counter.id)
    };
    let object = Object::default()
        .with("version", 1)
        .with("elapsed_seconds", report.elapsed)
        .with("counted_seconds", report.span)
        .with_any("runs", report.runs.map(|(runs, _)| runs))
        .with_any("elapsed_stddev", report.runs.map(|(_, deviation)| deviation))
        .with("scaled", config.layout.scale)
        .with("rows", array(report.rows.iter().map(json_row)))
        .with_any("counters", config.verbose.then(|| array(report.counters.iter().map(counter))));
    writeln!(page, "{object}")
}

fn json_row(row: &Row) -> Object {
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
        Object::default().with("value", value).with("unit", json::Str(&unit))
    });
    let counted = (row.status == Status::Counted).then_some(row);
    Object::default()
        .with("event", json::Str(&row.spec.name()))
        .with_any("thread_name", row.thread.as_ref().map(|thread| json::Str(&thread.name)))
        .with_any("pid", row.thread.as_ref().map(|thread| thread.pid))
        .with_any("tid", row.tid())
        .with_any("cpu", row.cpu)
        .with("status", json::Str(status))
        .with_any("count", counted.map(|row| row.count))
        .with_any("stddev", counted.and_then(|row| row.spread).map(|(_, deviation)| deviation))
        .with_any("running_ns", counted.map(|row| row.running))
        .with_any("share_counted", counted.map(Row::share_counted))
        .with_any("metric", metric)
        .with_any("generated", row.is_generated.then_some(true))
}
