//! The HTML report: one file that holds every sample, and a page that adds them up as it is asked.
//!
//! The page is plain JavaScript and CSS in `page/`. `tests/page/run` lints it and tries it in a
//! browser.

mod columns;
mod config;
mod frames;
mod header;
mod held;
mod listings;
mod recordings;
mod samples;
mod sections;
mod timeline;

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;

use crate::profile::{FunctionId, Profile, Sample, Sums, Totals};
use crate::views::annotate::{self, Annotator, Code};
use crate::views::web::{self, notes};

pub use config::{ComparedEvent, ComparedRun, Config, Sides};

use frames::Frames;
use held::Held;
use samples::Samples;
use sections::Sections;
use timeline::Timeline;

const TEMPLATE: &str = include_str!("page/page.html");
const PLACEHOLDER: &str = "<!-- style, data and script -->";
const STYLE: &str = include_str!("page/style.css");

/// Each after those that it imports.
const MODULES: &[&str] = &[
    web::SEARCH,
    include_str!("page/stacks.js"),
    include_str!("page/data.js"),
    include_str!("page/format.js"),
    include_str!("page/dom.js"),
    include_str!("page/change.js"),
    include_str!("page/selection.js"),
    include_str!("page/tree.js"),
    include_str!("page/address.js"),
    include_str!("page/store.js"),
    include_str!("page/bins.js"),
    include_str!("page/range.js"),
    include_str!("page/sections.js"),
    include_str!("page/timeline.js"),
    include_str!("page/memory.js"),
    include_str!("page/boxes.js"),
    include_str!("page/flame.js"),
    include_str!("page/bars.js"),
    include_str!("page/breakdown.js"),
    include_str!("page/code.js"),
    include_str!("page/details.js"),
    include_str!("page/functions.js"),
    include_str!("page/about.js"),
    include_str!("page/banner.js"),
    include_str!("page/main.js"),
];

/// Unless told otherwise, functions below this share of every event go without their code.
const LEAST_ANNOTATED_SHARE: f64 = 0.0001;

pub fn write(mut profile: Profile, config: &Config, out: &mut dyn Write) -> Result<()> {
    let options = &mut profile.options;
    config.annotation.prepare(options);
    options.heap.every_metric = config.comparison.is_none();
    options.keep_sections = true;
    options.keep_unfolded = notes::folding(options).is_some();
    let (mut samples, mut sums) = (Samples::new(config.join_namesakes), Sums::default());
    let (mut reader, mut held) = (profile.reader()?, Held::default());
    while let Some(sample) = reader.next_sample()? {
        let (tables, details) = (reader.tables(), reader.details());
        samples.add(tables, &sample, details);
        held.add(tables, &sample, details);
        if config.annotation.lists_anything() {
            // Folding only takes away from the frames that can be listed.
            sums.add(
                &Sample { stack: details.unfolded.unwrap_or(sample.stack), ..sample },
                details,
            );
        }
    }
    let heaps = reader.heaps().to_vec();
    let totals = Totals { tables: reader.into_tables(), sums };
    let tables = &totals.tables;
    samples.tracks.retain(|track, _| config.shows_event(&tables[track.event].name));
    if samples.tracks.is_empty() {
        log::warn!("the report is empty: there are no samples, or the filters drop them all");
    }
    samples.sort();
    held.sort();
    // A comparison lays its runs on top of each other, where their sections would be a jumble.
    let is_overlaid = config.comparison.is_some();
    let sections =
        if is_overlaid { Sections::default() } else { Sections::new(tables, &mut samples) };
    let timeline = Timeline::new(tables, &heaps, &samples, is_overlaid);
    let code = annotate(&totals, config)?;
    let merges_jit_files = profile.options.rewrite.java.merge_methods;
    let contents = header::Contents {
        options: &profile.options,
        config,
        tables,
        heaps: &heaps,
        samples: &samples,
        sections: &sections,
        timeline: &timeline,
        held: &held,
        frames: &Frames::new(tables, &samples, code.values(), config, merges_jit_files),
        code: &code,
    };

    let (head, tail) = TEMPLATE.split_once(PLACEHOLDER).expect("the template has a placeholder");
    write!(
        out,
        "{head}<style>\n{STYLE}</style>\n<script id=\"header\" type=\"application/json\">"
    )?;
    contents.write_header(out)?;
    write!(out, "</script>\n<script id=\"columns\" type=\"text/plain\">")?;
    out.write_all(&columns::pack(&contents)?)?;
    writeln!(out, "</script>\n<script type=\"module\">")?;
    web::write_script(MODULES, out)?;
    Ok(write!(out, "</script>{tail}")?)
}

fn annotate(totals: &Totals, config: &Config) -> Result<BTreeMap<FunctionId, Code>> {
    // The greatest share that each function has of any event.
    let mut shares = vec![0.0f64; totals.tables.functions.len()];
    for event in totals.events() {
        let (total, of_functions) = annotate::function_shares(totals, event);
        for (greatest, share) in shares.iter_mut().zip(of_functions) {
            *greatest = greatest.max(share.total as f64 / total as f64);
        }
    }
    let least = config.min_function_share.unwrap_or(LEAST_ANNOTATED_SHARE);
    let mut wanted: Vec<(FunctionId, f64)> =
        (totals.tables.functions.iter().map(|(id, _)| id).zip(shares))
            .filter(|&(_, share)| share > 0.0 && share >= least)
            .collect();
    // Only the first few binaries that cannot be read are named.
    wanted.sort_by(|a, b| b.1.total_cmp(&a.1));
    let wanted: Vec<FunctionId> = wanted.into_iter().map(|(id, _)| id).collect();
    Ok(Annotator::new(totals, &config.annotation)?.list(&wanted))
}
