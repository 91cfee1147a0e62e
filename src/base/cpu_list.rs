//! Sets of CPUs as the kernel and the command line write them: `0-3,6`.

use anyhow::{Context, Result, ensure};

/// The CPUs of a list, sorted and without repeats.
pub fn parse(text: &str) -> Result<Vec<u32>> {
    const MAX_CPUS: u32 = 1 << 16;
    let number = |word: &str| {
        let cpu = word.trim().parse::<u32>().ok().filter(|&cpu| cpu < MAX_CPUS);
        cpu.context("expected CPU numbers or ranges, such as 0-3,6")
    };
    let mut cpus = Vec::new();
    for item in text.split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let (first, last) = (number(first)?, number(last)?);
        ensure!(first <= last, "the range {item} runs backwards");
        cpus.extend(first..=last);
    }
    cpus.sort_unstable();
    cpus.dedup();
    Ok(cpus)
}

/// The list for sorted `cpus`.
#[cfg_attr(not(perf_events), allow(dead_code))]
pub fn format(cpus: &[u32]) -> String {
    let runs = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    #[test]
    fn runs_become_ranges() {
        assert_eq!(super::format(&[0, 2, 3, 4, 6, 7]), "0,2-4,6-7");
    }
}
