//! Reading what `report` and `record` say.

use serde_json::Value;

use super::Scratch;

/// One event's part of `report --json --children`.
#[derive(Debug)]
pub struct Report(pub Value);

impl Scratch {
    /// The reports of all events. `flags` come last, so they may replace `--sort symbol`.
    #[track_caller]
    pub fn reports(&self, flags: &str) -> Vec<Report> {
        let json = self.ok(&format!("report --json --children --sort symbol {flags}"));
        let report: Value = serde_json::from_str(&json).unwrap();
        report["events"].as_array().unwrap().iter().cloned().map(Report).collect()
    }

    /// The report of the first event.
    #[track_caller]
    pub fn report(&self, flags: &str) -> Report {
        self.reports(flags).remove(0)
    }

    /// Records, and returns the log.
    #[track_caller]
    pub fn record(&self, flags: &str) -> String {
        let run = self.run(&format!("record {flags}"));
        assert_eq!(run.code, Some(0), "record {flags}: {}", run.stderr);
        run.stderr
    }

    /// A value of the recording's `meta_info`.
    pub fn meta(&self, key: &str) -> Option<String> {
        let dump = self.ok("dump --dump-feature meta_info");
        dump.lines()
            .find_map(|line| Some(line.trim().strip_prefix(key)?.strip_prefix(" = ")?.to_owned()))
    }
}

impl Report {
    pub fn samples(&self) -> u64 {
        self.0["samples"].as_u64().unwrap()
    }

    pub fn rows(&self) -> &[Value] {
        self.0["rows"].as_array().unwrap()
    }

    /// What each row has for `key`, heaviest first.
    pub fn column(&self, key: &str) -> Vec<String> {
        self.rows()
            .iter()
            .map(|row| row[key].as_str().map_or_else(|| row[key].to_string(), str::to_owned))
            .collect()
    }

    fn percent(&self, name: &str, scope: &str) -> f64 {
        let named = self
            .rows()
            .iter()
            .filter(|row| row.as_object().unwrap().values().any(|value| value == name));
        named.map(|row| row[scope]["percent"].as_f64().unwrap()).sum()
    }

    /// The share of the samples that were taken in the rows called `name`.
    pub fn own(&self, name: &str) -> f64 {
        self.percent(name, "self")
    }

    /// The share of the samples that have it anywhere in their stacks.
    pub fn under(&self, name: &str) -> f64 {
        self.percent(name, "children")
    }
}

/// The first of a few counts that reaches `enough`, or else the last.
///
/// Time that a hypervisor steals counts as a thread's CPU time, but no timer fires in it.
pub fn despite_stolen_time(enough: u64, mut count: impl FnMut() -> u64) -> u64 {
    (0..4).map(|_| count()).find(|&count| count >= enough).unwrap_or_else(count)
}

/// The number, perhaps with commas, that follows `label` in `text`.
#[track_caller]
pub fn number_after(text: &str, label: &str) -> u64 {
    let (_, rest) =
        text.split_once(label).unwrap_or_else(|| panic!("expected {label:?} in:\n{text}"));
    let digits =
        rest.chars().take_while(|c| c.is_ascii_digit() || *c == ',').filter(char::is_ascii_digit);
    digits.collect::<String>().parse().unwrap()
}

/// Asserts that a number is in a range, and shows it and `$context` if not.
#[macro_export]
macro_rules! assert_within {
    ($value:expr, $range:expr $(, $context:expr)?) => {{
        let (value, range) = ($value, $range);
        assert!(range.contains(&value), "{} is {value}, not in {range:?} {:?}", stringify!($value), ($(&$context)?));
    }};
}
