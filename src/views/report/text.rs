//! A report as aligned text or CSV, in upstream's layout.

use std::io::{self, Write};

use super::columns::Column;
use super::config::Config;
use super::rows::Section;
use crate::base::csv::FreeText;
use crate::base::intern::Memo;
use crate::base::table::{Style, Table};
use crate::base::text::cat;
use crate::profile::{EventInfo, Metadata, Unit};
use crate::views::short_cells;

pub fn print(
    metadata: &Metadata,
    sections: &[Section],
    config: &Config,
    style: &Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    if config.show_headings {
        print_origin(metadata, &mut style.free_text(out))?;
    }
    let unit = sections.first().map_or(Unit::Count, |section| section.unit);
    let columns = Column::all(&metadata.events, unit, config);
    let mut table = Table::new(columns.iter().map(|column| column.title(&metadata.events)));
    table.has_titles = config.show_headings;
    let first_key = columns.iter().take_while(|it| !matches!(it, Column::Key(_))).count();
    for (index, section @ Section { info, rows, .. }) in sections.iter().enumerate() {
        write!(out, "{}", if index == 0 { "" } else { "\n" })?;
        if config.show_headings {
            print_heading(metadata, section, &mut style.free_text(out))?;
        }
        table.clear();
        for row in rows.shown() {
            table.push(columns.iter().map(|column| column.cell(row, rows, info)));
        }
        short_cells::shorten(&mut table, first_key, &config.keys, style);
        let mut labels = Memo::default();
        if let (Style::Fitted(_), Some(_)) = (style, config.graph) {
            rows.shorten_labels(config, &mut labels);
        }
        table.print_with(style, out, |index, out| {
            rows.print_graph(index, section.has_whole_callers(), config, &mut labels, out)
        })?;
    }
    Ok(())
}

pub fn print_origin(metadata: &Metadata, out: &mut FreeText) -> io::Result<()> {
    if let Some(cmdline) = &metadata.cmdline {
        out.line(&cat!["Cmdline: ", cmdline, "\n"])?;
    }
    writeln!(out, "Arch: {}", metadata.arch.map_or("unknown", |arch| arch.name()))?;
    metadata.notes.iter().try_for_each(|note| writeln!(out, "{note}"))
}

pub fn print_event(event: &EventInfo, out: &mut dyn Write) -> io::Result<()> {
    let numbers = event.attr.map(|attr| format!(" (type {}, config {})", attr.kind, attr.config));
    writeln!(out, "Event: {}{}", event.title(), numbers.unwrap_or_default())
}

fn print_heading(metadata: &Metadata, section: &Section, out: &mut dyn Write) -> io::Result<()> {
    metadata.selection.iter().try_for_each(|line| writeln!(out, "{line}"))?;
    print_event(section.info, out)?;
    let (total, broken) = (section.rows.all.total, section.rows.all.broken_chains);
    writeln!(out, "Samples: {}", total.samples)?;
    if broken != 0 {
        let percent = broken as f64 * 100.0 / total.samples as f64;
        writeln!(out, "Error Callchains: {broken}, {percent:.6}%")?;
    }
    writeln!(out, "{}: {}\n", section.unit_names(metadata).0, total.weight)
}
