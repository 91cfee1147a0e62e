//! Filter files, which pick samples by time. `docs/reference/options.md` gives the format.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashMap;

use crate::base::ranges::Ranges;
use crate::base::text;

/// When samples are wanted: everywhere, in given processes, and in given threads.
#[derive(Clone)]
pub struct TimeRanges {
    /// The clock that the times were read from.
    pub clock: String,
    /// For each of [`SCOPES`], the ranges by process or thread id. Global ones have id 0.
    scopes: [FxHashMap<u32, Ranges>; 3],
}

const SCOPES: [&str; 3] = ["GLOBAL", "PROCESS", "THREAD"];

/// A file that is being read.
struct Parser {
    clock: String,
    scopes: [FxHashMap<u32, Timeline>; 3],
}

#[derive(Default)]
struct Timeline {
    ranges: Vec<Range<u64>>,
    open_since: Option<u64>,
}

impl TimeRanges {
    pub fn read(path: &Path) -> Result<TimeRanges> {
        let mut parser = Parser { clock: "monotonic".into(), scopes: Default::default() };
        let (mut commands, mut first_other_line) = (0, None);
        for (number, line) in text::uncommented_lines(&text::read_file(path)?) {
            if parser.add_line(line).with_context(|| format!("{}:{number}", path.display()))? {
                commands += 1;
            } else {
                first_other_line.get_or_insert(number);
            }
        }
        // A filter file may be a whole log, so other lines are allowed, but not silently.
        if let Some(number) = first_other_line {
            let complaint = format!(
                "{}:{number}: expected CLOCK, or GLOBAL_, PROCESS_ or THREAD_ with BEGIN or END",
                path.display()
            );
            ensure!(commands > 0, complaint);
            log::warn!("{complaint}; such lines are skipped");
        } else if commands == 0 {
            log::warn!("{} has no time ranges, so it keeps every sample", path.display());
        }
        let Parser { clock, mut scopes } = parser;
        scopes[0].retain(|_, it| it.open_since.is_some() || !it.ranges.is_empty());
        let close = |(id, Timeline { ranges, open_since })| {
            (id, ranges.into_iter().chain(open_since.map(|start| start..u64::MAX)).collect())
        };
        Ok(TimeRanges { clock, scopes: scopes.map(|scope| scope.into_iter().map(close).collect()) })
    }

    /// Whether `time` is within the ranges of every scope that has any.
    pub fn contain(&self, pid: u32, tid: u32, time: u64) -> bool {
        self.scopes.iter().zip([0, pid, tid]).all(|(scope, id)| {
            scope.is_empty() || scope.get(&id).is_some_and(|ranges| ranges.contains(time))
        })
    }

    /// The parts of `stretch` that are so, in order.
    pub fn clip(&self, pid: u32, tid: u32, stretch: Range<u64>) -> Vec<Range<u64>> {
        let scopes = self.scopes.iter().zip([0, pid, tid]).filter(|(scope, _)| !scope.is_empty());
        scopes.fold(vec![stretch], |parts, (scope, id)| {
            let ranges = scope.get(&id);
            ranges.iter().flat_map(|it| parts.iter().flat_map(|part| it.clip(part))).collect()
        })
    }
}

impl Parser {
    /// Whether the line held a command. That may follow other text, such as logcat's prefix.
    fn add_line(&mut self, line: &str) -> Result<bool> {
        // A log's prefix may hold a `#`, so a comment begins only after a command.
        let upper = line.to_ascii_uppercase();
        let marks = ["CLOCK ", "_BEGIN", "_END"];
        let first = marks.iter().filter_map(|mark| upper.find(mark)).min();
        let mut rest = line.char_indices().map(|(at, _)| at).skip_while(|&at| Some(at) < first);
        let comment = rest.find(|&at| text::is_comment(&line[at..]));
        let line = &line[..comment.unwrap_or(line.len())];
        let arguments = |command: &str| {
            let at = upper[..line.len()].find(command)?;
            // In other letter cases the word could be prose, unless it comes first.
            let is_command = at == 0 || line[at..].starts_with(command);
            is_command.then(|| line[at + command.len()..].split_whitespace().collect::<Vec<_>>())
        };
        if let Some(words) = arguments("CLOCK") {
            let [clock] = words[..] else { bail!("expected `CLOCK NAME`") };
            self.clock = clock.to_ascii_lowercase();
            return Ok(true);
        }
        for (index, scope) in SCOPES.into_iter().enumerate() {
            for edge in ["BEGIN", "END"] {
                let Some(words) = arguments(&format!("{scope}_{edge}")) else { continue };
                let numbers: Option<Vec<u64>> =
                    words.iter().map(|word| word.parse().ok()).collect();
                let (id, time) = match (index, numbers.as_deref()) {
                    (0, Some(&[time])) => (0, time),
                    (1.., Some(&[id, time])) => (u32::try_from(id)?, time),
                    (0, _) => bail!("expected `{scope}_{edge} NANOSECONDS`"),
                    _ => bail!("expected `{scope}_{edge} ID NANOSECONDS`"),
                };
                let timeline = self.scopes[index].entry(id).or_default();
                if edge == "BEGIN" {
                    timeline.open_since.get_or_insert(time);
                } else if let Some(start) = timeline.open_since.take() {
                    ensure!(start < time, "the range that begins at {start} must end later");
                    timeline.ranges.push(start..time);
                }
                return Ok(true);
            }
        }
        Ok(false)
    }
}
