//! `--report`: showing a recording as soon as it has been made.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;

use super::output;
use crate::profile::{Options, Profile};
use crate::report;

#[derive(Clone, Copy, ValueEnum)]
pub enum View {
    /// The head of `report`
    Table,
    /// The page of `report-html`, beside the recording
    #[cfg(feature = "views")]
    Html,
    /// A flame graph, beside the recording
    #[cfg(feature = "views")]
    Flamegraph,
}

/// `symfs` holds the binaries of a recording that was made elsewhere.
pub fn show(view: View, recording: &Path, symfs: Option<&Path>, out: &mut dyn Write) -> Result<()> {
    const ROWS: usize = 20;
    let mut options = Options::default();
    options.symbols.symfs = symfs.map(Path::to_owned);
    match view {
        View::Table => {
            let mut profile = Profile::open(recording, options)?;
            let config = report::Config { max_rows: ROWS, ..Default::default() };
            output::write_text(None, out, |out| report::report(&mut profile, &config, out))
        }
        #[cfg(feature = "views")]
        View::Html => super::report_html::write_page(
            recording,
            options.symbols,
            &recording.with_extension("html"),
        ),
        #[cfg(feature = "views")]
        View::Flamegraph => {
            let svg = recording.with_extension("svg");
            super::export::write_flamegraph(recording, options.symbols, &svg)?;
            log::info!("Flame graph generated at '{}'.", svg.display());
            Ok(())
        }
    }
}
