//! `--report`: showing a recording as soon as it has been made.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;

use super::output;
use crate::profile::{Options, Profile, UnknownName};
use crate::views::html;
use crate::views::report;

#[derive(Clone, Copy, ValueEnum)]
pub enum View {
    /// The head of `report`
    Table,
    /// The page of `report-html`, beside the recording
    Html,
    /// A flame graph, beside the recording
    Flamegraph,
}

/// `symfs` holds the binaries of a recording that was made elsewhere.
pub fn show(view: View, recording: &Path, symfs: Option<&Path>, out: &mut dyn Write) -> Result<()> {
    const ROWS: usize = 20;
    let mut options = if let View::Table = view { Options::report() } else { Options::scripts() };
    options.naming.tidy = true;
    options.symbols.symfs = symfs.map(Path::to_owned);
    let mut profile = Profile::with_options(&[recording], options)?;
    let beside = |extension| {
        let path = recording.with_extension(extension);
        output::check_apart(Some(&path), recording).map(|()| path)
    };
    match view {
        View::Table => {
            let config = report::Config {
                max_rows: ROWS,
                format: report::Format::Table(output::table_style(None)),
                ..Default::default()
            };
            output::write_to(None, out, |out| report::report(profile, &config, out))
        }
        View::Html => {
            super::commands::report_html::write(profile, &html::Config::default(), &beside("html")?)
        }
        View::Flamegraph => {
            let svg = beside("svg")?;
            profile.options.naming.unknown = UnknownName::Word;
            output::write_to(Some(&svg), out, |out| Ok(profile.export("flamegraph", out)?))?;
            log::info!("Flame graph generated at '{}'.", svg.display());
            Ok(())
        }
    }
}

/// Tells a person, but no script, what was written and how to look at it.
#[cfg(perf_events)]
pub fn suggest_browsing(recording: &Path) {
    use crate::base::terminal;
    use crate::profile::Unit;
    use crate::views::export::flamegraph::amount;

    let file = recording.metadata().ok().filter(|it| it.is_file() && terminal::stderr().is_some());
    let (Some(file), name) = (file, recording.to_string_lossy()) else { return };
    let word = match shlex::try_quote(&name) {
        Ok(word) if name != "perf.data" => format!(" {word}"),
        _ => String::new(),
    };
    log::info!("Wrote {name}, {}. Next: simpleperf browse{word}", amount(file.len(), Unit::Bytes));
}
