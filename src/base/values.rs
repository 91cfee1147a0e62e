//! Parsers for the kinds of option value that several subcommands take.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

/// An unsigned number: decimal or `0x` hexadecimal, with an optional `k`, `m`, `g` or `t` that
/// multiplies by a power of 1024.
pub fn unsigned<T: TryFrom<u64>>(text: &str) -> Result<T> {
    let lower = text.trim().to_ascii_lowercase();
    let (digits, shift) = match lower.chars().last().and_then(|unit| "kmgt".find(unit)) {
        Some(power) => (&lower[..lower.len() - 1], 10 * (power + 1)),
        None => (lower.as_str(), 0),
    };
    let number = match digits.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => digits.parse(),
    };
    let number = number.map_err(|_| anyhow!("expected a whole number, zero or more"))?;
    number
        .checked_mul(1 << shift)
        .and_then(|n| n.try_into().ok())
        .context("the number is too large")
}

/// A process, thread or user id.
pub fn id(text: &str) -> Result<u32> {
    text.trim().parse().map_err(|_| anyhow!("expected a number, zero or more"))
}

/// A regular expression, which may match any part of a name.
pub fn milliseconds(text: &str) -> Result<Duration> {
    let time = text.parse().ok().and_then(|ms: f64| Duration::try_from_secs_f64(ms / 1e3).ok());
    time.context("expected a number of milliseconds")
}

pub fn regex(text: &str) -> Result<regex::Regex> {
    regex::Regex::new(text).map_err(|error| anyhow!("bad regular expression: {error}"))
}

/// A positive number of seconds.
pub fn seconds(text: &str) -> Result<Duration> {
    let seconds: f64 = text.parse().map_err(|_| anyhow!("expected a number of seconds"))?;
    ensure!(seconds > 0.0, "expected more than zero seconds");
    Duration::try_from_secs_f64(seconds).context("the time is too long")
}

/// As many nanoseconds as fit.
pub fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// `FROM,TO` in seconds, as nanoseconds. Either may be left out.
pub fn time_range(text: &str) -> Result<Range<u64>> {
    let (from, to) = text.split_once(',').context("expected FROM,TO in seconds, such as 1.5,2")?;
    let time = |text: &str, default| match text.trim() {
        "" => Ok(default),
        text => (text.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok()).map(nanos))
            .with_context(|| format!("'{text}' is no number of seconds from the start")),
    };
    let range = time(from, 0)?..time(to, u64::MAX)?;
    ensure!(!range.is_empty(), "the range must end after it begins");
    Ok(range)
}

/// A count of at least one.
pub fn positive(text: &str) -> Result<usize> {
    Some(unsigned(text)?).filter(|&count| count > 0).context("expected at least 1")
}

/// A percentage, or a number of percentage points.
pub fn percent(text: &str) -> Result<f64> {
    let percent = text.parse().ok().filter(|percent| (0.0..=100.0).contains(percent));
    percent.context("expected a number from 0 to 100")
}

/// CPU numbers, from a list such as `0-3,6`.
#[derive(Clone, Debug, PartialEq)]
pub struct CpuList(pub Vec<u32>);

/// Reads a [`CpuList`], sorted and without repeats.
pub fn cpus(text: &str) -> Result<CpuList> {
    crate::base::cpu_list::parse(text).map(CpuList)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_take_a_base_and_a_unit() {
        assert_eq!(unsigned::<u64>("0x10").unwrap(), 16);
        assert_eq!(unsigned::<u64>("2K").unwrap(), 2048);
        assert_eq!(unsigned::<u64>("3m").unwrap(), 3 << 20);
        for bad in ["", "k", "-1", "1.5", "4g"] {
            assert!(unsigned::<u32>(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn cpu_lists_expand_ranges() {
        assert_eq!(cpus("6,0-2,1").unwrap(), CpuList(vec![0, 1, 2, 6]));
        for bad in ["", "-2", "3-1", "0-4000000000", "a"] {
            assert!(cpus(bad).is_err(), "{bad}");
        }
    }
}
