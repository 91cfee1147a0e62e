//! The help, which on a terminal wraps and begins with what most people need.

use std::io::Write;

use anyhow::{Context, Result};
use clap::Command;

use crate::base::terminal;

/// In the order in which they are needed.
const FIRST: [&str; 5] = ["record", "browse", "report", "stat", "top"];

/// Longer lines are hard to read.
const WIDEST: usize = 120;

pub fn print(mut root: Command, subcommands: &[String], out: &mut dyn Write) -> Result<()> {
    let width = terminal::stdout().map(|size| WIDEST.min(size.columns.into()));
    if let Some(width) = width {
        root = root.term_width(width);
        root = if subcommands.is_empty() { with_first_apart(root) } else { root };
    }
    root.build();
    let command = subcommands.iter().try_fold(&mut root, |command, name| {
        let unknown = || format!("unknown subcommand '{name}'; `simpleperf help` lists them");
        command.find_subcommand_mut(name).with_context(unknown)
    })?;
    let help = command.render_help().to_string();
    Ok(match width {
        Some(width) => help.lines().try_for_each(|line| writeln!(out, "{}", wrap(line, width))),
        None => write!(out, "{help}"),
    }?)
}

/// Wraps a line under its last column. clap's own wrapping would also change what a pipe gets.
fn wrap(line: &str, width: usize) -> String {
    let indent = line.rfind("  ").map_or(0, |at| at + 2);
    let (head, text) = line.split_at(indent);
    let lines = terminal::wrap(text, width.saturating_sub(indent));
    head.to_owned() + &lines.join(&format!("\n{:indent$}", ""))
}

fn with_first_apart(root: Command) -> Command {
    let place = |command: &Command| FIRST.iter().position(|&name| name == command.get_name());
    let first = root.clone().mut_subcommands(|command| match place(&command) {
        Some(place) => command.display_order(place),
        None => command.hide(true),
    });
    let first = first.help_template("{subcommands}").render_help().to_string();
    let head =
        format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\nStart with:\n{}", first.trim_end());
    root.mut_subcommands(
        |command| if place(&command).is_some() { command.hide(true) } else { command },
    )
    .subcommand_help_heading("Other subcommands")
    .help_template(head + "\n\n{all-args}{after-help}")
}
