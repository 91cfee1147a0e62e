//! What fails the gate, and how far the answer can be trusted.

use super::{Basis, Cause, Change, Comparison, Section};
use crate::base::text;

impl Comparison<'_> {
    /// What grew beyond `--fail-above`, a sentence each.
    pub fn failures(&self) -> Vec<String> {
        let Some(limit) = self.config.fail_above else { return Vec::new() };
        let mut failures = Vec::new();
        for section @ Section { event, total, .. } in &self.sections {
            let known = failures.len();
            if self.gates_totals && total.exceeds(limit) {
                failures.push(format!("{event} {} in all", self.growth(section, total)));
            }
            let rows = section.rows.iter().filter(|it| !it.has_only_moved && !it.names.is_empty());
            let mut grown = rows.filter(|row| self.change(row).exceeds(limit));
            if let Some(worst) = grown.next() {
                let name = text::lossy(&bstr::join(" ", &worst.names));
                let (growth, count) =
                    (self.growth(section, &self.change(worst)), 1 + grown.count());
                failures.push(format!(
                    "{name} {growth} of {event}; rows beyond --fail-above {limit}: {count}"
                ));
            }
            let cause = section.cause.as_ref().filter(|_| failures.len() > known);
            failures.extend(cause.map(|it| format!("the cause is {}", it.describe())));
        }
        failures.iter().map(|it| it.replace(char::is_control, "?")).collect()
    }

    fn growth(&self, section: &Section, change: &Change) -> String {
        let [before, after] = self.ends(section, change);
        match self.by_shares {
            true => format!("grew from {before} to {after}"),
            false => format!("grew from {before} to {after}, by {:.2}%", change.percent()),
        }
    }

    /// Why the gate may be wrong, a sentence each.
    pub fn doubts(&self) -> Vec<String> {
        let Some(limit) = self.config.fail_above else { return Vec::new() };
        if self.has_single_runs() {
            return vec![
                "with one run a side, run-to-run noise is unknown; compare folders of runs".into(),
            ];
        }
        let doubt = |section: &Section| {
            let rows = section.rows.iter().map(|row| self.change(row));
            let noisiest = rows.max_by(|a, b| a.noise.total_cmp(&b.noise));
            let change = if self.gates_totals { section.total } else { noisiest? };
            let advice = match change.runs_to_see(limit) {
                Some(runs) => format!("about {runs} runs a side would"),
                None => "no feasible number of runs would".into(),
            };
            (change.noise_percent() > limit && !change.exceeds(limit)).then(|| {
                let (event, noise) = (&section.event, change.noise_percent());
                format!("these runs cannot show a change in {event} below {noise:.2}%; {advice} show {limit}%")
            })
        };
        self.sections.iter().filter_map(doubt).collect()
    }

    /// `shares`, `cost per run` or `cost per second`.
    pub(super) fn basis_name(&self) -> &'static str {
        match self.basis {
            _ if self.by_shares => "shares",
            Basis::Run => "cost per run",
            Basis::Second => "cost per second",
        }
    }

    /// The basis, and where the noise comes from.
    pub(super) fn method(&self) -> String {
        let (basis, [base, new]) = (self.basis_name(), self.runs);
        match self.has_single_runs() {
            true => format!("{basis}; one run a side, so run-to-run noise is unknown"),
            false => format!("{basis}; runs: {base} against {new}, with 99% confidence intervals"),
        }
    }
}

impl Cause {
    pub(super) fn describe(&self) -> String {
        format!("{} ({:+.2}%)", self.path.join(" > "), self.change.percent())
    }
}
