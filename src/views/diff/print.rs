//! A comparison as aligned tables, CSV or JSON.

use std::io::{self, Write};

use anyhow::Result;
use bstr::BString;
use serde_json::{Value, json};

use super::{Basis, Change, Comparison, Format, Row, Section};
use crate::base::json::{self, rounded};
use crate::base::table::{Style, Table};
use crate::views::export::flamegraph::amount;
use crate::views::short_cells;

impl Comparison<'_> {
    pub fn print(&self, out: &mut dyn Write) -> Result<()> {
        match &self.config.format {
            Format::Table(csv @ Style::Csv { .. }) => self.print_csv(csv, out)?,
            Format::Table(style) if self.keys.is_empty() => self.print_counts(style, out)?,
            Format::Table(style) => self.print_aligned(style, out)?,
            Format::Json => self.print_json(out)?,
            Format::Markdown => self.print_markdown(out)?,
        }
        Ok(())
    }

    pub(super) fn shown<'a>(&self, section: &'a Section) -> impl Iterator<Item = &'a Row> {
        let limit = self.config.percent_limit;
        let greater = |share: &Change| share.percent_of(share.before.max(share.after));
        section.rows.iter().filter(move |row| greater(&row.share) >= limit)
    }

    pub(super) fn amount(&self, section: &Section, cost: f64) -> String {
        let rate = if self.basis == Basis::Second { "/s" } else { "" };
        // Columns are measured in bytes.
        amount(cost.abs().round() as u64, section.unit).replace('µ', "u") + rate
    }

    /// The figures before and after.
    pub(super) fn ends(&self, section: &Section, change: &Change) -> [String; 2] {
        [change.before, change.after].map(|it| match self.by_shares {
            true => format!("{:.2}%", change.percent_of(it)),
            false => self.amount(section, it),
        })
    }

    fn titles(&self) -> &'static [&'static str] {
        match self.by_shares || self.sections[0].unit.is_memory() {
            true => &["Before", "After", "Change", "Noise"],
            false => &["Before", "After", "Change", "Of Base", "Noise"],
        }
    }

    /// The cells under [`Comparison::titles`].
    fn figures(&self, section: &Section, row: &Row) -> Vec<String> {
        let change = self.change(row);
        let (difference, percent, noise) =
            (change.difference(), change.percent(), change.noise_percent());
        let mark = match () {
            _ if change.is_noise() => " ~",
            _ if row.has_only_moved => " =",
            _ => "",
        };
        let [before, after] = self.ends(section, &change);
        if section.unit.is_memory() {
            let [before, after, noise] =
                [change.before, change.after, change.noise].map(|it| format!("{it:.0}"));
            vec![before, after, format!("{difference:+.0}{mark}"), noise]
        } else if self.by_shares {
            vec![before, after, format!("{percent:+.2}{mark}"), format!("{noise:.2}")]
        } else {
            let sign = if difference <= -0.5 { '-' } else { '+' };
            let difference = format!("{sign}{}", self.amount(section, difference));
            vec![before, after, difference, format!("{percent:+.2}%{mark}"), format!("{noise:.2}%")]
        }
    }

    fn print_heading(&self, section: &Section, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "Event: {}", section.event)?;
        for ((title, name), sum) in
            ["Base:", "New: "].iter().zip(&self.config.names).zip(section.sums)
        {
            let weight = amount(sum.weight, section.unit);
            writeln!(out, "{title} {weight} in {} samples, {name}", sum.samples)?;
        }
        writeln!(out, "Basis: {}", self.method())?;
        let total = section.total;
        match &self.obstacle {
            Some(obstacle) => writeln!(out, "Total: unknown, since {obstacle}")?,
            None if section.unit.is_memory() => writeln!(out, "Total: {:+.0}", total.difference())?,
            None if self.has_single_runs() => writeln!(out, "Total: {:+.2}%", total.percent())?,
            None => {
                writeln!(out, "Total: {:+.2}% ± {:.2}%", total.percent(), total.noise_percent())?
            }
        }
        if let Some(cause) = &section.cause {
            writeln!(out, "Cause: {}", cause.describe().replace(char::is_control, "?"))?;
        }
        writeln!(out)
    }

    fn print_aligned(&self, style: &Style, out: &mut dyn Write) -> io::Result<()> {
        if self.sections[0].unit.is_memory() {
            self.warnings.iter().try_for_each(|warning| writeln!(out, "Warning: {warning}"))?;
        }
        for section in &self.sections {
            self.print_heading(section, out)?;
            let keys = self.keys.iter().map(|key| key.title());
            let mut table = Table::new(self.titles().iter().copied().chain(keys));
            for row in self.shown(section) {
                let figures = self.figures(section, row).into_iter().map(BString::from);
                table.push(figures.chain(row.names.iter().cloned()));
            }
            short_cells::shorten(&mut table, self.titles().len(), self.keys, style);
            table.print(style, out)?;
            writeln!(out)?;
        }
        if self.by_shares {
            write!(out, "Change and Noise are in percentage points; ")?;
        }
        let has_moves = self.sections.iter().flat_map(|it| &it.rows).any(|it| it.has_only_moved);
        let moves =
            if has_moves { ", and = code that was only renamed, inlined or moved" } else { "" };
        writeln!(out, "~ marks a change within noise{moves}.")
    }

    fn print_counts(&self, style: &Style, out: &mut dyn Write) -> io::Result<()> {
        let [base, new] = &self.config.names;
        writeln!(out, "Base: {base}\nNew:  {new}\nBasis: {}\n", self.method())?;
        let mut table = Table::new(self.titles().iter().copied().chain(["Event"]));
        for section in &self.sections {
            table.push(
                self.figures(section, &section.rows[0]).into_iter().chain([section.event.clone()]),
            );
        }
        table.print(style, out)?;
        writeln!(out, "\n~ marks a change within noise.")
    }

    /// One table for all events, and nothing else, so that any reader of CSV takes it.
    fn print_csv(&self, style: &Style, out: &mut dyn Write) -> io::Result<()> {
        const OF_SHARES: &str =
            "Event,Before,After,Change,Noise,Within Noise,Weight Before,Weight After";
        const OF_COSTS: &str = "Cost Before,Cost After,Cost Change,Cost Percent,Cost Noise Percent,\
            Cost Within Noise,Only Moved,Basis";
        let keys = self.keys.iter().map(|key| key.title());
        let mut table = Table::new(OF_SHARES.split(',').chain(keys).chain(OF_COSTS.split(',')));
        let figure = |it: f64| format!("{it:.4}");
        for section in &self.sections {
            for Row { names, sums, share, cost, has_only_moved, .. } in self.shown(section) {
                let mut shares = vec![section.event.clone()];
                let figures = [share.before, share.after, share.difference(), share.noise];
                shares.extend(figures.map(|it| figure(share.percent_of(it))));
                shares.push(share.is_noise().to_string());
                shares.extend(sums.map(|sum| sum.weight.to_string()));
                let figures = [
                    cost.before,
                    cost.after,
                    cost.difference(),
                    cost.percent(),
                    cost.noise_percent(),
                ];
                let mut costs = Vec::from(figures.map(figure));
                costs.extend([cost.is_noise(), *has_only_moved].map(|it| it.to_string()));
                if self.obstacle.is_some() {
                    costs.fill(String::new());
                }
                costs.push(self.basis_name().into());
                let [shares, costs] = [shares, costs].map(|it| it.into_iter().map(BString::from));
                table.push(shares.chain(names.iter().cloned()).chain(costs));
            }
        }
        table.print(style, out)
    }

    fn print_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let event = |section: &Section| {
            json!({
                "event": section.event,
                "unit": section.unit.name(),
                "samples": section.sums.map(|it| it.samples),
                "weight": section.sums.map(|it| it.weight),
                "cost": self.json_cost(&section.total),
                "cause": section.cause.as_ref().map(|it| json!({"path": it.path, "cost": self.json_cost(&it.change)})),
                "rows": Value::from_iter(self.shown(section).map(|row| self.json_row(row))),
            })
        };
        let failures = self.failures();
        let verdict = |limit| json!({"fail_above": limit, "failed": !failures.is_empty(), "failures": failures, "doubts": self.doubts()});
        let comparison = json!({
            "base": self.config.names[0],
            "new": self.config.names[1],
            "lost_samples": self.lost_samples,
            "warnings": self.warnings,
            "basis": self.basis_name(),
            "runs": self.runs,
            "verdict": self.config.fail_above.map(verdict),
            "events": Value::from_iter(self.sections.iter().map(event)),
        });
        json::write_line(&comparison, out)
    }

    fn json_cost(&self, cost: &Change) -> Value {
        let (percent, noise) = (cost.percent(), cost.noise_percent());
        json!(self.obstacle.is_none().then(|| json!({
            "before": rounded(cost.before, 2),
            "after": rounded(cost.after, 2),
            "change": rounded(cost.difference(), 2),
            "percent": rounded(percent, 4),
            "interval": [rounded(percent - noise, 4), rounded(percent + noise, 4)],
            "within_noise": cost.is_noise(),
        })))
    }

    fn json_row(&self, Row { names, sums, share, cost, has_only_moved, .. }: &Row) -> Value {
        let keys =
            self.keys.iter().zip(names).map(|(key, name)| (key.name(), json!(name.to_string())));
        let percent = |it: f64| Value::from(rounded(share.percent_of(it), 4));
        Value::from_iter(keys.chain([
            ("before", percent(share.before)),
            ("after", percent(share.after)),
            ("change", percent(share.difference())),
            ("noise", percent(share.noise)),
            ("within_noise", share.is_noise().into()),
            ("samples", json!(sums.map(|it| it.samples))),
            ("weight", json!(sums.map(|it| it.weight))),
            ("cost", self.json_cost(cost)),
            ("only_moved", json!(has_only_moved)),
        ]))
    }
}
