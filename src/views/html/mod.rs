//! The HTML report: one file that holds every sample, and a page that adds them up as it is asked.
//!
//! The page is plain JavaScript and CSS in `page/`. `tests/page/run` lints it and tries it in a
//! browser.

mod columns;
mod config;
mod header;
mod held;
mod samples;

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;

use crate::profile::{FunctionId, Profile, Sums, Totals};
use crate::views::annotate::{self, Annotator, Code};

pub use config::Config;

use columns::Frames;
use held::Held;
use samples::Samples;

const TEMPLATE: &str = include_str!("page/page.html");
const PLACEHOLDER: &str = "<!-- style, data and script -->";
const STYLE: &str = include_str!("page/style.css");

/// Each after those that it imports.
const MODULES: [&str; 15] = [
    include_str!("page/data.js"),
    include_str!("page/format.js"),
    include_str!("page/dom.js"),
    include_str!("page/selection.js"),
    include_str!("page/tree.js"),
    include_str!("page/store.js"),
    include_str!("page/timeline.js"),
    include_str!("page/memory.js"),
    include_str!("page/flame.js"),
    include_str!("page/bars.js"),
    include_str!("page/breakdown.js"),
    include_str!("page/details.js"),
    include_str!("page/functions.js"),
    include_str!("page/about.js"),
    include_str!("page/main.js"),
];

/// Unless told otherwise, functions below this share of every event go without their code.
const LEAST_ANNOTATED_SHARE: f64 = 0.0001;

pub fn write(mut profile: Profile, config: &Config, out: &mut dyn Write) -> Result<()> {
    config.annotation.prepare(&mut profile.options);
    profile.options.heap.every_metric = true;
    let (mut samples, mut sums) = (Samples::new(config.join_namesakes), Sums::default());
    let (mut reader, mut held) = (profile.reader()?, Held::default());
    while let Some(sample) = reader.next_sample()? {
        samples.add(reader.tables(), &sample);
        held.add(reader.tables(), &sample, reader.details());
        if config.annotation.lists_anything() {
            sums.add(&sample, reader.details());
        }
    }
    if samples.tracks.is_empty() {
        log::warn!("the report is empty: there are no samples, or the filters drop them all");
    }
    let heaps = reader.heaps().to_vec();
    let totals = Totals { tables: reader.into_tables(), sums };
    let timeline = samples.lay_out(&heaps);
    held.sort();
    let code = annotate(&totals, config)?;
    let frames = Frames::new(&totals.tables, &samples, code.values());

    let (head, tail) = TEMPLATE.split_once(PLACEHOLDER).expect("the template has a placeholder");
    write!(
        out,
        "{head}<style>\n{STYLE}</style>\n<script id=\"header\" type=\"application/json\">"
    )?;
    header::Header {
        tables: &totals.tables,
        heaps: &heaps,
        samples: &samples,
        timeline: &timeline,
        held: &held,
        frames: &frames,
        code: &code,
        config,
    }
    .write(out)?;
    write!(out, "</script>\n<script id=\"columns\" type=\"text/plain\">")?;
    out.write_all(&columns::pack(&frames, &samples, timeline.tick)?)?;
    writeln!(out, "</script>\n<script type=\"module\">")?;
    for line in MODULES.into_iter().flat_map(without_imports) {
        writeln!(out, "{line}")?;
    }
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

/// The modules become one, in which each sees the others' names without asking.
fn without_imports(module: &str) -> impl Iterator<Item = &str> {
    let mut is_in_import = false;
    module.lines().filter(move |line| {
        let is_import = is_in_import || line.starts_with("import ");
        is_in_import = is_import && !line.ends_with(';');
        !is_import
    })
}
