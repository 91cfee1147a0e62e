//! A comparison as aligned tables, CSV or JSON.

use std::io::{self, Write};

use anyhow::Result;

use super::{Change, Comparison, Row, Section, are_heaps};
use crate::export::flamegraph::amount;
use crate::json::Str;
use crate::profile::shaped::Sum;
use crate::report::{Format, Style, Table};

impl Comparison<'_> {
    pub fn print(&self, out: &mut dyn Write) -> Result<()> {
        match &self.config.format {
            Format::Table(Style::Aligned) if are_heaps(self.totals) => self.print_amounts(out)?,
            Format::Table(Style::Aligned) => self.print_aligned(out)?,
            Format::Table(csv) => self.print_csv(csv, out)?,
            Format::Json => self.print_json(out)?,
        }
        Ok(())
    }

    pub(super) fn input_names(&self) -> [&str; 2] {
        [0, 1].map(|side| self.totals.catalog.inputs[side].facts.name.as_str())
    }

    fn shown<'a>(&self, section: &'a Section) -> impl Iterator<Item = &'a Row> {
        let limit = self.config.percent_limit;
        section.rows.iter().filter(move |row| row.change.before.max(row.change.after) >= limit)
    }

    fn table(&self, titles: &[&str]) -> Table {
        Table::new(titles.iter().copied().chain(self.config.keys.iter().map(|key| key.title())))
    }

    fn print_heading(&self, section: &Section, out: &mut dyn Write) -> io::Result<()> {
        let event = &self.totals.catalog[section.event];
        writeln!(out, "Event: {}", event.name)?;
        for ((title, name), total) in
            ["Base:", "New: "].iter().zip(self.input_names()).zip(section.totals)
        {
            let weight = amount(total.weight, event.unit);
            writeln!(out, "{title} {weight} in {} samples, {name}", total.samples)?;
        }
        Ok(())
    }

    fn print_aligned(&self, out: &mut dyn Write) -> io::Result<()> {
        for section in &self.sections {
            let [base, new] = section.totals;
            self.print_heading(section, out)?;
            writeln!(out, "Total: {:+.2}%\n", 100.0 * (new.share_of(&base) - 1.0))?;
            let mut table = self.table(&["Before", "After", "Change", "Noise"]);
            for row in self.shown(section) {
                let change @ Change { before, after, noise } = row.change;
                let figures = [
                    format!("{before:.2}%"),
                    format!("{after:.2}%"),
                    format!("{:+.2}{}", change.points(), if change.is_noise() { " ~" } else { "" }),
                    format!("{noise:.2}"),
                ];
                table
                    .push(figures.into_iter().chain(row.names.iter().map(|name| name.to_string())));
            }
            table.print(&Style::Aligned, out)?;
            writeln!(out)?;
        }
        writeln!(
            out,
            "Change and Noise are in percentage points; ~ marks a change within sampling noise."
        )
    }

    /// For heaps, in bytes or blocks.
    fn print_amounts(&self, out: &mut dyn Write) -> io::Result<()> {
        let gain = |[base, new]: [Sum; 2]| i128::from(new.weight) - i128::from(base.weight);
        self.totals
            .catalog
            .warnings()
            .try_for_each(|warning| writeln!(out, "Warning: {warning}"))?;
        for section in &self.sections {
            self.print_heading(section, out)?;
            writeln!(out, "Total: {:+}\n", gain(section.totals))?;
            let one_point = section.totals[0].weight.max(section.totals[1].weight) as f64 / 100.0;
            let mut table = self.table(&["Before", "After", "Change", "Noise"]);
            for Row { names, sums, change } in self.shown(section) {
                let figures = [
                    sums[0].weight.to_string(),
                    sums[1].weight.to_string(),
                    format!("{:+}{}", gain(*sums), if change.is_noise() { " ~" } else { "" }),
                    format!("{:.0}", change.noise * one_point),
                ];
                table.push(figures.into_iter().chain(names.iter().map(|name| name.to_string())));
            }
            table.print(&Style::Aligned, out)?;
            writeln!(out)?;
        }
        writeln!(out, "~ marks a change within sampling noise.")
    }

    /// One table for all events, and nothing else, so that any reader of CSV takes it.
    fn print_csv(&self, style: &Style, out: &mut dyn Write) -> io::Result<()> {
        let mut table = self.table(&[
            "Event",
            "Before",
            "After",
            "Change",
            "Noise",
            "Within Noise",
            "Weight Before",
            "Weight After",
        ]);
        for section in &self.sections {
            for Row { names, sums, change } in self.shown(section) {
                let mut cells = vec![self.totals.catalog[section.event].name.to_string()];
                let figures = [change.before, change.after, change.points(), change.noise];
                cells.extend(figures.map(|figure| format!("{figure:.4}")));
                cells.push(change.is_noise().to_string());
                cells.extend(sums.map(|sum| sum.weight.to_string()));
                cells.extend(names.iter().map(|name| name.to_string()));
                table.push(cells);
            }
        }
        table.print(style, out)
    }

    fn print_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let [base, new] = self.input_names().map(Str);
        write!(out, r#"{{"base":{base},"new":{new},"#)?;
        if are_heaps(self.totals) {
            write!(out, r#""warnings":"#)?;
            crate::json::write_list(
                self.totals.catalog.warnings().map(|it| Str(&it).to_string()),
                out,
            )?;
            write!(out, ",")?;
        }
        write!(out, r#""events":["#)?;
        for (index, section) in self.sections.iter().enumerate() {
            let (event, [base, new]) = (&self.totals.catalog[section.event], section.totals);
            write!(
                out,
                r#"{}{{"event":{},"unit":"{}","samples":[{},{}],"weight":[{},{}],"rows":"#,
                if index == 0 { "" } else { "," },
                Str(&event.name),
                event.unit.name(),
                base.samples,
                new.samples,
                base.weight,
                new.weight,
            )?;
            crate::json::write_list(self.shown(section).map(|row| self.json_row(row)), out)?;
            write!(out, "}}")?;
        }
        writeln!(out, "]}}")
    }

    fn json_row(&self, row: &Row) -> String {
        let (change @ Change { before, after, noise }, [base, new]) = (row.change, row.sums);
        let keys = self.config.keys.iter().zip(&row.names);
        let keys: String =
            keys.map(|(key, name)| format!(r#""{}":{},"#, key.name(), Str(name))).collect();
        format!(
            r#"{{{keys}"before":{before:.4},"after":{after:.4},"change":{:.4},"noise":{noise:.4},"within_noise":{},"samples":[{},{}],"weight":[{},{}]}}"#,
            change.points(),
            change.is_noise(),
            base.samples,
            new.samples,
            base.weight,
            new.weight,
        )
    }
}
