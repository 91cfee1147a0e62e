//! Reading what `stat` prints.

/// The count of `event` in the output of `stat --csv`.
#[track_caller]
pub fn count(csv: &str, event: &str) -> u64 {
    let counts = counts(csv, event);
    assert_eq!(counts.len(), 1, "expected one row of {event} in:\n{csv}");
    counts[0]
}

/// The counts of all the rows of `event`.
pub fn counts(csv: &str, event: &str) -> Vec<u64> {
    let after = format!(",{event},");
    let before = csv.lines().filter_map(|line| Some(line.split_once(&after)?.0));
    before.map(|fields| fields.rsplit(',').next().unwrap().parse().unwrap()).collect()
}

/// `report` without what depends on its numbers: the digits before a point, the prefixes of rates,
/// and so the padding.
pub fn masked(report: &str) -> String {
    let is_csv = report.starts_with("Performance counter statistics,");
    let number = if is_csv { r"\d+" } else { r"\d+(,\d{3})*" };
    let replace = |text: &str, pattern: &str, with: &str| {
        regex::Regex::new(pattern).unwrap().replace_all(text, with).into_owned()
    };
    // Fractions keep their length, which is part of the format.
    let fractions = regex::Regex::new(r"\.\d+").unwrap();
    let text = fractions.replace_all(report, |digits: &regex::Captures| {
        format!(".{}", "f".repeat(digits[0].len() - 1))
    });
    let text = replace(&replace(&text, number, "N"), "[KMG]/sec", "/sec");
    replace(&replace(&text, " +", " "), " \n", "\n")
}

/// Command lines that upstream and ours must answer alike, given a program that runs.
pub const SHARED_FLAGS: [&str; 9] = [
    "",
    "-e cpu-clock,major-faults,task-clock",
    "--verbose -e page-faults:u,minor-faults",
    "--group page-faults:u,page-faults:k",
    "--cpu 0 --per-core -e page-faults",
    "--per-thread -e page-faults,task-clock",
    "--per-thread --per-core --cpu 0 --sort comm,count -e page-faults:u,page-faults:k",
    "--per-thread --no-inherit -e page-faults",
    "--duration 100 -e raw_syscalls:sys_enter --tp-filter 'id > 0'",
];
