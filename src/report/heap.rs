//! What reports say of a heap recording besides its rows, and the table of its snapshots.

use std::io::{self, Write};

use anyhow::{Context, Result};

use super::{Config, Format, NameFilter, Table, print_origin};
use crate::json::{self, OrNull, Str};
use crate::profile::heap::HeapFacts;
use crate::profile::{Addresses, Item, Profile, Sample, Tables};

/// What the rows are in. A report is of one metric.
pub(super) fn unit(heap: &HeapFacts) -> &'static str {
    if heap.metrics[0].is_size() { "Bytes" } else { "Blocks" }
}

pub(super) fn print_facts(heap: &HeapFacts, out: &mut dyn Write) -> io::Result<()> {
    heap.warnings.iter().try_for_each(|warning| writeln!(out, "Warning: {warning}"))?;
    match heap.sampling_interval {
        1 => writeln!(out, "Sampling interval: 1 byte, so every block"),
        bytes => writeln!(out, "Sampling interval: {bytes} bytes, so figures are estimates"),
    }
}

pub(super) fn print_choice(heap: &HeapFacts, out: &mut dyn Write) -> io::Result<()> {
    let snapshots = &heap.snapshots;
    writeln!(out, "Snapshot: {}", snapshots.describe(snapshots.shown))?;
    if let Some([from, to]) = snapshots.between.map(|pair| pair.map(|it| snapshots.describe(it))) {
        writeln!(out, "Allocated between: {from} and {to}")?;
    }
    if heap.only_suspects {
        let (first, last) = snapshots.compared().into_inner();
        writeln!(out, "Suspects: the stacks that grew at every snapshot from {first} to {last}")?;
    }
    Ok(())
}

/// The member `"heap"` of a JSON report, and a comma.
pub(super) fn print_json_facts(heap: &HeapFacts, out: &mut dyn Write) -> io::Result<()> {
    let between = heap.snapshots.between.map(|[from, to]| format!("[{from},{to}]"));
    write!(
        out,
        r#""heap":{{"sampling_interval":{},"snapshot":{},"between":{},"suspects":{},"warnings":"#,
        heap.sampling_interval,
        heap.snapshots.shown,
        OrNull(between),
        heap.only_suspects,
    )?;
    json::write_list(heap.warnings.iter().map(|warning| Str(warning)), out)?;
    write!(out, "}},")
}

/// Each figure's title, and its key in JSON.
const FIGURES: [(&str, &str); 5] = [
    ("Unreleased Bytes", "unreleased_size"),
    ("Unreleased Blocks", "unreleased_count"),
    ("Total Bytes", "total_size"),
    ("Total Blocks", "total_count"),
    ("Bytes Left At Exit", "left_at_exit_size"),
];

/// Prints a row for each snapshot. `profile` must have been opened for one metric, a total.
pub fn snapshots(profile: &mut Profile, config: &Config, out: &mut dyn Write) -> Result<()> {
    let heap = profile.facts.heap.clone().context("it is not a heap recording")?;
    let snapshots = &heap.snapshots;
    // What each snapshot adds to the one before. The last place is for what came after them all.
    let mut figures = vec![[0u64; FIGURES.len()]; snapshots.all.len() + 1];
    profile.read(Addresses::Sampled, |tables, item| {
        let Item::Sample(sample @ Sample { block: Some(block), .. }) = item else { return Ok(()) };
        let (bytes, count) = (block.bytes, block.count);
        let changes = [
            (sample.time, [bytes, count, bytes, count, 0]),
            (block.freed, [bytes.wrapping_neg(), count.wrapping_neg(), 0, 0, 0]),
            (block.abandoned, [0, 0, 0, 0, if block.freed > block.abandoned { bytes } else { 0 }]),
        ];
        if admits(&config.only, &sample, tables) {
            for (time, change) in changes {
                add(&mut figures[snapshots.first_from(time)], change);
            }
        }
        Ok(())
    })?;
    let mut sums = [0; FIGURES.len()];
    let rows =
        snapshots.all.iter().zip(figures).enumerate().map(|(number, ((_, name), change))| {
            add(&mut sums, change);
            (number, snapshots.seconds(number), name, sums)
        });

    let Format::Table(style) = &config.format else {
        write!(out, r#"{{"schema":1,"#)?;
        print_json_facts(&heap, out)?;
        write!(out, r#""snapshots":"#)?;
        let row = |(number, seconds, name, sums): (_, f64, &String, [u64; FIGURES.len()])| {
            let figure = |((_, key), sum)| format!(r#","{key}":{sum}"#);
            let figures: String = FIGURES.into_iter().zip(sums).map(figure).collect();
            format!(
                "\n{{\"number\":{number},\"name\":{},\"seconds\":{seconds:.6}{figures}}}",
                Str(name)
            )
        };
        json::write_list(rows.map(row), out)?;
        return Ok(writeln!(out, "}}")?);
    };
    print_origin(&profile.facts, out)?;
    writeln!(out)?;
    let titles = FIGURES.map(|(title, _)| title);
    let mut table = Table::new(["Snapshot", "Seconds"].into_iter().chain(titles).chain(["Name"]));
    for (number, seconds, name, sums) in rows {
        let first = [number.to_string(), format!("{seconds:.3}")];
        table.push(first.into_iter().chain(sums.map(|sum| sum.to_string())).chain([name.clone()]));
    }
    Ok(table.print(style, out)?)
}

fn add(sums: &mut [u64; FIGURES.len()], change: [u64; FIGURES.len()]) {
    sums.iter_mut().zip(change).for_each(|(sum, change)| *sum = sum.wrapping_add(change));
}

/// Whether a report's rows would count `sample`.
fn admits(only: &NameFilter, sample: &Sample, tables: &mut Tables) -> bool {
    only.allows_thread(sample.thread_name, tables)
        && sample.frames.first().is_none_or(|&frame| only.allows_frame(frame, tables))
}
