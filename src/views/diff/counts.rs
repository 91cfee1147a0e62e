//! Comparing the results of `stat`, from its JSON, or from its CSV or upstream's.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::runs::{self, Run};
use super::statistics::{Change, FALSE_TOTALS, Moments};
use super::{Comparison, Config, Row, Section};
use crate::base::intern::Handle;
use crate::base::stopped_by::StoppedBy;
use crate::base::text;
use crate::profile::{RowId, Sum, Unit};

const HEADING: &str = "Performance counter statistics";

/// One run, or the mean of those of `stat -r`.
#[derive(Default, Deserialize)]
pub struct Counts {
    #[serde(skip)]
    name: String,
    counted_seconds: f64,
    runs: Option<u32>,
    stopped_by: Option<String>,
    #[serde(default)]
    scaled: bool,
    rows: Vec<Count>,
}

#[derive(Deserialize)]
struct Count {
    event: String,
    count: Option<f64>,
    stddev: Option<f64>,
    share_counted: Option<f64>,
    #[serde(default)]
    generated: bool,
}

impl Counts {
    /// `None` if the file is not text, as a recording is not.
    pub fn read(path: &Path) -> Result<Option<Counts>> {
        let text = path.is_file().then(|| text::read_file(path).ok()).flatten().unwrap_or_default();
        // The workload's own output may come first.
        let lines = Vec::from_iter(text::lines(&text).map(|(_, line)| line));
        let is_start = |line: &&str| line.contains(HEADING) || line.starts_with('{');
        let Some(start) = lines.iter().position(is_start) else { return Ok(None) };
        let parse = || {
            ensure!(
                lines
                    .iter()
                    .filter(|line| line.contains(HEADING) || line.contains("\"rows\""))
                    .count()
                    <= 1,
                "it holds several results; keep each run in a file of its own, without --interval"
            );
            match lines.iter().position(|line| line.contains(HEADING)) {
                Some(heading) => Counts::from_csv(&lines[heading + 1..].join("\n")),
                None => Ok(serde_json::from_str(&lines[start..].join("\n"))?),
            }
        };
        let name = path.display().to_string();
        let mut counts =
            parse().with_context(|| format!("cannot read {name} as a result of stat"))?;
        // The sum of a `:u` and a `:k` row has no spread of its own.
        counts.rows.retain(|row| !row.generated || counts.runs.is_none());
        let has_spread = counts.rows.iter().all(|row| row.count.is_none() || row.stddev.is_some());
        ensure!(
            counts.runs.unwrap_or(1) < 2 || has_spread,
            "{name} is a mean, but a row lacks its stddev"
        );
        Ok(Some(Counts { name, ..counts }))
    }

    fn from_csv(text: &str) -> Result<Counts> {
        let number = |field: &str| match field.strip_suffix("(ms)") {
            Some(milliseconds) => Some(milliseconds.parse::<f64>().ok()? * 1e6),
            None => field.parse::<f64>().ok(),
        };
        let is_count = |field: &str| number(field).is_some() || field.starts_with("<not ");
        let (mut counts, mut seconds) = (Counts::default(), None);
        let mut reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .trim(csv::Trim::All)
            .from_reader(text.as_bytes());
        for record in reader.records() {
            let record = record?;
            match &Vec::from_iter(&record)[..] {
                ["Total test time", time, ..] => seconds = number(time),
                ["Mean of", runs, ..] => counts.runs = Some(runs.parse()?),
                // A counter of --verbose, or what follows the table.
                [_, "tid", ..] => {}
                _ if seconds.is_some() => {}
                fields => {
                    // The thread and the CPU, if any, come before the count.
                    let mut pairs = fields.windows(2).map(|pair| (pair[0], pair[1]));
                    let Some((count, event)) = pairs.find(|(a, b)| is_count(a) && !is_count(b))
                    else {
                        bail!(
                            "'{}' has no count and event between commas; keep it as --csv or --json wrote it",
                            fields.join(",")
                        );
                    };
                    let spread = pairs.find(|(_, label)| *label == "stddev");
                    let spread = spread.and_then(|(it, _)| number(it.strip_suffix('%')?));
                    let count = number(count);
                    let stddev = count.zip(spread).map(|(count, percent)| count * percent / 100.0);
                    counts.rows.push(Count {
                        event: event.into(),
                        count,
                        stddev,
                        share_counted: None,
                        generated: fields.contains(&"(generated)"),
                    });
                }
            }
        }
        counts.counted_seconds = seconds.context("it ends before its `Total test time`")?;
        Ok(counts)
    }

    /// The sum of the rows of `event`, if any was counted.
    fn moments(&self, event: &str, scale: f64) -> Option<Moments> {
        let scaled = |row: &Count| {
            // An event that shared its counter missed the rest of the time.
            let share = row.share_counted.filter(|&it| it > 0.0 && !self.scaled).unwrap_or(1.0);
            let count = row.count.filter(|it| (0.0..1e20).contains(it))?;
            Some((count / share, row.stddev.unwrap_or(0.0) / share))
        };
        let rows = self.rows.iter().filter(|row| row.event == event).filter_map(scaled);
        let (count, deviation) = rows.reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
        let runs = f64::from(self.runs.unwrap_or(1).max(1));
        Some(Moments {
            runs,
            mean: count * scale,
            scatter: (runs - 1.0) * (deviation * scale).powi(2),
            // Rare events, such as a few context switches, come by chance.
            sampling: runs * count * scale.powi(2),
        })
    }
}

impl<'a> Comparison<'a> {
    /// The first `base_files` of `all` are the base's. With `only`, other events are left out.
    pub fn of_counts(
        all: &[Counts],
        base_files: usize,
        only: Option<&str>,
        config: &'a Config,
    ) -> Result<Comparison<'a>> {
        let runs = Vec::from_iter(all.iter().enumerate().map(|(index, counts)| Run {
            name: counts.name.clone(),
            side: usize::from(index >= base_files),
            seconds: Some(counts.counted_seconds),
            is_timed: counts.stopped_by.as_deref() == Some(StoppedBy::Duration.name()),
            ..Run::default()
        }));
        let (basis, obstacle) = runs::basis(&runs, config.basis);
        if let Some(obstacle) = obstacle {
            bail!("the counts cannot be compared, since {obstacle}");
        }
        let mut comparison = Comparison::new(config, &[], basis, None)?;
        let mut events: Vec<&str> = Vec::new();
        for row in all.iter().flat_map(|it| &it.rows).filter(|row| row.count.is_some()) {
            if only.is_none_or(|only| only == row.event) && !events.contains(&&*row.event) {
                events.push(&row.event);
            }
        }
        ensure!(!events.is_empty(), "no run has counted {}", only.unwrap_or("any event"));
        for &event in &events {
            let mut sides = [Moments::default(); 2];
            for (run, counts) in runs.iter().zip(all) {
                let lacks = || {
                    format!(
                        "{} has no count of {event}; --event-filter chooses one event",
                        run.name
                    )
                };
                sides[run.side].add(counts.moments(event, run.scale(basis)?).with_context(lacks)?);
            }
            let whole = if sides[0].mean > 0.0 { sides[0].mean } else { sides[1].mean };
            let total = Change::new(sides, whole, FALSE_TOTALS / events.len() as f64);
            let sums = sides.map(|it| Sum { weight: it.mean as u64, ..Sum::default() });
            let (id, names) = (RowId::from_index(0), Vec::new());
            let rows =
                vec![Row { id, names, sums, share: total, cost: total, has_only_moved: false }];
            let unit = Unit::of(event);
            comparison.sections.push(Section {
                event: event.into(),
                unit,
                sums,
                total,
                rows,
                cause: None,
            });
            comparison.runs = sides.map(|it| it.runs as usize);
        }
        Ok(comparison)
    }
}
