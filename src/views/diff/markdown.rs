//! A comparison as a short comment for a pull request.

use std::io::{self, Write};

use super::Comparison;
use crate::base::text;

const MOST_ROWS: usize = 10;
const LONGEST_TEXT: usize = 400;

/// `text` as a code span, in which it can be no link, mention, markup or cell boundary.
fn code(text: &str) -> String {
    let text = text.replace(char::is_control, "?").replace('`', "'").replace('\\', "/");
    let excess = text.chars().count().saturating_sub(LONGEST_TEXT);
    let (mark, end) = (if excess > 0 { "…" } else { "" }, text.chars().skip(excess));
    format!("` {mark}{} `", String::from_iter(end).replace('|', "\\|"))
}

impl Comparison<'_> {
    pub(super) fn print_markdown(&self, out: &mut dyn Write) -> io::Result<()> {
        let title = match self.config.fail_above {
            None => "Performance".into(),
            Some(limit) if self.failures().is_empty() => {
                format!("No regression above {limit}% was found")
            }
            Some(limit) => format!("Regression above {limit}%"),
        };
        let [base, new] = self.config.names.each_ref().map(|name| code(name));
        writeln!(out, "### {title}\n\n{base} to {new}, by {}.\n", self.method())?;
        writeln!(out, "| | Before | After | Change |\n|---|--:|--:|--:|")?;
        for section in &self.sections {
            let real = self
                .shown(section)
                .filter(|it| !it.names.is_empty() && !self.change(it).is_noise());
            let rows = real.take(MOST_ROWS).map(|row| {
                let name = code(&text::lossy(&bstr::join(" ", &row.names)));
                (name + if row.has_only_moved { " (moved)" } else { "" }, self.change(row))
            });
            let total =
                (!self.by_shares).then(|| (format!("**{}**", code(&section.event)), section.total));
            for (name, change) in total.into_iter().chain(rows) {
                let [before, after] = self.ends(section, &change);
                let (percent, noise) = (change.percent(), change.noise_percent());
                writeln!(out, "| {name} | {before} | {after} | {percent:+.2}% ± {noise:.2} |")?;
            }
        }
        for cause in self.sections.iter().filter_map(|it| it.cause.as_ref()) {
            writeln!(out, "\nCause: {}", code(&cause.describe()))?;
        }
        let doubts = if self.has_single_runs() { Vec::new() } else { self.doubts() };
        let notes = self.obstacle.iter().chain(&self.warnings).chain(&doubts);
        notes.into_iter().try_for_each(|note| writeln!(out, "\nNote: {}", code(note)))
    }
}
