//! `heap report --snapshots`: what was held and allocated by each snapshot.

use std::io::Write;

use anyhow::{Context, Result};
use serde_json::json;

use super::report::Format;
use super::report::text::print_origin;
use crate::base::json;
use crate::base::table::Table;
use crate::profile::heap::Metric;
use crate::profile::{Depth, Profile};

/// Each figure's title, and its key in JSON.
const FIGURES: [(&str, &str); 5] = [
    ("Unreleased Bytes", "unreleased_size"),
    ("Unreleased Blocks", "unreleased_count"),
    ("Total Bytes", "total_size"),
    ("Total Blocks", "total_count"),
    ("Bytes Left At Exit", "left_at_exit_size"),
];

pub fn snapshots(mut profile: Profile, format: &Format, out: &mut dyn Write) -> Result<()> {
    (profile.options.heap.metric, profile.options.depth) = (Some(Metric::TotalSize), Depth::Leaf);
    let mut reader = profile.reader()?;
    let heap = reader.heaps()[0].as_ref().context("it is not a heap recording")?;
    let (snapshots, resident) = (heap.snapshots.clone(), heap.resident_bytes());
    let rss = |number: usize| resident.as_ref().map(|bytes| bytes[number]);
    // What each snapshot adds to the one before. The last place is for what came after them all.
    let mut figures = vec![[0u64; FIGURES.len()]; snapshots.all.len() + 1];
    while let Some((sample, block)) = reader.next_sample()?.zip(reader.details().block) {
        let (bytes, count) = (block.bytes, block.count);
        for (time, change) in [
            (sample.time, [bytes, count, bytes, count, 0]),
            (block.freed, [bytes.wrapping_neg(), count.wrapping_neg(), 0, 0, 0]),
            (block.abandoned, [0, 0, 0, 0, if block.freed > block.abandoned { bytes } else { 0 }]),
        ] {
            add(&mut figures[snapshots.first_from(time)], change);
        }
    }
    let mut sums = [0; FIGURES.len()];
    let rows =
        snapshots.all.iter().zip(figures).enumerate().map(|(number, ((_, name), change))| {
            add(&mut sums, change);
            (number, snapshots.seconds(number), name, sums)
        });

    let Format::Table(style) = format else {
        let mut report = super::report::json::head(&reader);
        let rows = rows.map(|(number, seconds, name, sums)| {
            let mut row =
                json!({"number": number, "name": name, "seconds": json::rounded(seconds, 6)});
            FIGURES.into_iter().zip(sums).for_each(|((_, key), sum)| row[key] = sum.into());
            row["rss_size"] = rss(number).into();
            row
        });
        report["snapshots"] = rows.collect();
        return Ok(json::write_line(&report, out)?);
    };
    print_origin(reader.metadata(), &mut style.free_text(out))?;
    writeln!(out)?;
    let titles = FIGURES.map(|(title, _)| title);
    let last_titles = ["Name"].into_iter().chain(resident.as_ref().map(|_| "RSS Bytes"));
    let mut table =
        Table::new(["Snapshot", "Seconds"].into_iter().chain(titles).chain(last_titles));
    for (number, seconds, name, sums) in rows {
        let first = [number.to_string(), format!("{seconds:.3}")];
        let last = [name.clone()].into_iter().chain(rss(number).map(|it| it.to_string()));
        table.push(first.into_iter().chain(sums.map(|sum| sum.to_string())).chain(last));
    }
    Ok(table.print(style, out)?)
}

fn add(sums: &mut [u64; FIGURES.len()], change: [u64; FIGURES.len()]) {
    sums.iter_mut().zip(change).for_each(|(sum, change)| *sum = sum.wrapping_add(change));
}
