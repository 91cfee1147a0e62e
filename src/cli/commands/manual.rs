//! `completions` and `man`: the help's definitions, for a shell and for a pager.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use clap::{Arg, Command};
use clap_complete::Shell;

use crate::cli::output;
use crate::events;
use crate::profile::Key;
use crate::views::{diff, kmem};

/// Print a script that completes subcommands and options in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  simpleperf completions bash >~/.local/share/bash-completion/completions/simpleperf
  simpleperf completions fish >~/.config/fish/completions/simpleperf.fish")]
pub struct CompletionsArgs {
    /// The shell to write it for
    #[arg(required_unless_present = "help")]
    shell: Option<Shell>,
}

/// Write a man page for simpleperf and for each subcommand
#[derive(clap::Args)]
#[command(after_help = "Examples:
  simpleperf man -o ~/.local/share/man/man1")]
pub struct ManArgs {
    /// The folder for the pages
    #[arg(short, value_name = "DIR", default_value = ".")]
    output: PathBuf,
}

pub fn completions(args: CompletionsArgs, root: Command, out: &mut dyn Write) -> Result<()> {
    // The generator panics if a write fails.
    let mut script = Vec::new();
    let shell = args.shell.context("name a shell")?;
    clap_complete::generate(shell, &mut with_suggestions(root), "simpleperf", &mut script);
    Ok(out.write_all(&script)?)
}

/// Lists values for the options that take more than a list can say, so that no file names are offered.
fn with_suggestions(command: Command) -> Command {
    let keys = match command.get_name() {
        "diff" => diff::KEYS.to_vec(),
        #[cfg(perf_events)]
        "top" => Key::ALL.iter().map(|it| it.0).filter(|key| key.is_live()).collect(),
        _ => Key::ALL.map(|it| it.0).to_vec(),
    };
    let is_stat = command.get_name() == "stat";
    let suggest = |arg: Arg| {
        let values: Vec<&'static str> = match arg.get_id().as_str() {
            "sort" if !is_stat => keys.iter().map(|key| key.name()).collect(),
            "slab_sort" => kmem::Key::ALL.map(|it| it.1).to_vec(),
            "events" | "group" | "add_counter" | "event_filter" => {
                events::builtin_events().map(|event| &*event.name.leak()).collect()
            }
            _ => return arg,
        };
        arg.value_parser(PossibleValuesParser::new(values)).value_delimiter(',')
    };
    command.mut_args(suggest).mut_subcommands(with_suggestions)
}

pub fn man(args: ManArgs, mut root: Command) -> Result<()> {
    std::fs::create_dir_all(&args.output)
        .with_context(|| format!("cannot create {}", args.output.display()))?;
    root.build();
    write_pages(&root, &args.output)
}

fn write_pages(command: &Command, folder: &Path) -> Result<()> {
    let page = clap_mangen::Man::new(command.clone())
        .source(concat!("simpleperf ", env!("CARGO_PKG_VERSION")));
    output::write_file(&folder.join(page.get_filename()), |mut file| Ok(page.render(&mut file)?))?;
    command.get_subcommands().try_for_each(|subcommand| write_pages(subcommand, folder))
}
