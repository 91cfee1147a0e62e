//! Saying what the command line left out of a view, or changed in it.

use std::fmt::Display;

use clap::ValueEnum;

use crate::process::Selection;
use crate::profile::{Metadata, OffCpuMode, Options};

/// What becomes of Java stacks, unless they stay as they were recorded.
pub fn folding(options: &Options) -> Option<&'static str> {
    let java = options.rewrite.java;
    match (java.hide_art, java.merge_methods) {
        (true, true) => Some("Fold ART's frames into their callers, and JIT code into its methods"),
        (true, false) => Some("Fold ART's frames into their callers"),
        (false, true) => Some("Fold JIT code into its methods"),
        (false, false) => None,
    }
}

/// How an input was sampled, and which part of it was chosen.
pub fn of_input(metadata: &Metadata) -> impl Iterator<Item = &String> {
    let is_warning = |note: &String| metadata.warnings.iter().any(|it| note.ends_with(it));
    metadata.notes.iter().filter(move |it| !is_warning(it)).chain(&metadata.selection)
}

/// The options that drop samples or frames, or join threads. Each input tells of its own times.
pub fn filters(options: &Options) -> Option<String> {
    let Options { filter, frames, rewrite, focus, .. } = options;
    let off_cpu = options.off_cpu.filter(|&it| it != OffCpuMode::Mixed);
    let off_cpu = off_cpu.and_then(|it| it.to_possible_value());
    let flags = [
        selection("pid", &filter.pids),
        selection("tid", &filter.tids),
        selection("process-name", &filter.process_names),
        selection("thread-name", &filter.thread_names),
        each("comms", &filter.comms),
        each("cpu", &filter.cpus.include),
        Vec::from_iter(filter.times.as_ref().map(|_| "--filter-file".into())),
        each("section", &focus.sections),
        each("slowest", focus.slowest),
        each("dsos", &frames.libraries),
        each("symbols", &frames.functions),
        each("symbols-matching", &frames.patterns),
        each("event-filter", &options.event),
        each("trace-offcpu", off_cpu.as_ref().map(|it| it.get_name())),
        each("remove-method", &rewrite.removed_functions),
        each("aggregate-threads", rewrite.thread_pools.iter().map(|it| &it.pattern)),
    ]
    .concat();
    (!flags.is_empty()).then(|| format!("Filtered by {}", flags.join(" ")))
}

fn selection(what: &str, Selection { include, exclude }: &Selection<impl Display>) -> Vec<String> {
    [each(&format!("include-{what}"), include), each(&format!("exclude-{what}"), exclude)].concat()
}

fn each(flag: &str, values: impl IntoIterator<Item: Display>) -> Vec<String> {
    values.into_iter().map(|it| format!("--{flag} {}", quoted(&it.to_string()))).collect()
}

/// As a shell would need it.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| word.into(), Into::into)
}
