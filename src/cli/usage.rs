//! What to say about a command line that cannot be parsed.

use std::ffi::OsString;
use std::path::Path;

use anyhow::anyhow;
use clap::error::{ContextKind, ErrorKind};

pub fn usage_error(error: clap::Error) -> anyhow::Error {
    anyhow!("{}. Try `simpleperf help [SUBCOMMAND]`.", complaint(&error))
}

/// Like [`usage_error`], with advice for the subcommand that is among `words`.
pub fn explain(error: clap::Error, words: &[OsString], root: &clap::Command) -> anyhow::Error {
    let Some(subcommand) = words.iter().skip(1).find_map(|word| root.find_subcommand(word)) else {
        return usage_error(error);
    };
    let word = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    let is_input = error.kind() == ErrorKind::UnknownArgument
        && Path::new(&word).is_file()
        && subcommand.get_arguments().any(|arg| arg.get_short() == Some('i'));
    let tip = if is_input { format!("; to read it, give `-i {word}`") } else { String::new() };
    anyhow!("{}{tip}. Try `simpleperf help {}`.", complaint(&error), subcommand.get_name())
}

/// Folds clap's complaint and its tips into one log line.
fn complaint(error: &clap::Error) -> String {
    let text = error.to_string();
    let complaint: Vec<&str> = text
        .lines()
        .map(|line| line.trim().trim_start_matches("error: "))
        .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"))
        .filter(|line| !line.is_empty() && !line.contains("as a value, use"))
        .collect();
    complaint.join(" ").replace(" tip: ", "; ")
}
