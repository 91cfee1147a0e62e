//! The HTML report: one file that holds every sample, and a page that adds them up as it is asked.
//!
//! The page is plain JavaScript and CSS in `page/`. `tests/page/run` lints it and tries it in a
//! browser.

mod columns;
mod header;
mod held;
mod samples;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use crate::annotate::{self, Annotator, Code, StackWeights};
use crate::profile::shaped::{self, Catalog, FunctionId};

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

#[derive(Default)]
pub struct Config {
    pub reading: shaped::Config,
    pub annotation: annotate::Config,
    /// Whether processes of one name are shown as one, and so their threads of one name.
    pub joins_namesakes: bool,
    /// Functions below this share of the samples are neither in the table nor annotated.
    pub min_function_share: Option<f64>,
    /// Call chains below this share of a flame graph's root are not drawn.
    pub min_chain_share: f64,
}

/// Writes the report on `inputs`.
pub fn write(inputs: &[PathBuf], mut config: Config, out: &mut dyn Write) -> Result<()> {
    config.annotation.prepare(&mut config.reading);
    let (mut samples, mut weights) =
        (Samples::new(config.joins_namesakes), StackWeights::default());
    config.reading.options.heap.takes_every_metric = true;
    let mut held = Held::default();
    let catalog = shaped::read(inputs, &config.reading, |catalog, sample| {
        samples.add(catalog, sample);
        held.add(catalog, sample);
        if config.annotation.lists_anything() {
            weights.add(sample);
        }
        Ok(())
    })?;
    if samples.tracks.is_empty() {
        log::warn!("the report is empty: there are no samples, or the filters drop them all");
    }
    let timeline = samples.lay_out(&catalog.inputs);
    held.sort();
    let code = annotate(&catalog, &weights, &config)?;
    let frames = Frames::new(&catalog, code.values());

    let (head, tail) = TEMPLATE.split_once(PLACEHOLDER).expect("the template has a placeholder");
    write!(
        out,
        "{head}<style>\n{STYLE}</style>\n<script id=\"header\" type=\"application/json\">"
    )?;
    header::Header {
        catalog: &catalog,
        samples: &samples,
        timeline: &timeline,
        held: &held,
        frames: &frames,
        code: &code,
        config: &config,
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

fn annotate(
    catalog: &Catalog,
    weights: &StackWeights,
    config: &Config,
) -> Result<BTreeMap<FunctionId, Code>> {
    // The greatest share that each function has of any event.
    let mut shares = vec![0.0f64; catalog.functions.len()];
    for (event, total) in weights.events() {
        for (greatest, share) in shares.iter_mut().zip(weights.of_functions(catalog, event)) {
            *greatest = greatest.max(share.total as f64 / total as f64);
        }
    }
    let least = config.min_function_share.unwrap_or(LEAST_ANNOTATED_SHARE);
    let mut wanted: Vec<(FunctionId, f64)> =
        (catalog.functions.iter().map(|(id, _)| id).zip(shares))
            .filter(|&(_, share)| share > 0.0 && share >= least)
            .collect();
    // Only the first few binaries that cannot be read are named.
    wanted.sort_by(|a, b| b.1.total_cmp(&a.1));
    let wanted: Vec<FunctionId> = wanted.into_iter().map(|(id, _)| id).collect();
    Ok(Annotator::new(catalog, &config.annotation)?.list(&wanted))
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
