//! Short forms of a column's values, for a terminal. Those that differ stay different.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::short_names::short_names;
use crate::base::table::{Names, Style, Table};
use crate::profile::Key;

/// If `style` is for a terminal, shortens the columns of `keys`, which begin at `first`.
pub fn shorten(table: &mut Table, first: usize, keys: &[Key], style: &Style) {
    if let Style::Fitted(_) = style {
        for (column, &key) in (first..).zip(keys) {
            if key == Key::Library {
                table.retitle(column, "Library");
            }
            table.shorten(column, names(key), |cells| short_cells(key, cells));
        }
    }
}

fn names(key: Key) -> Names {
    match key {
        Key::Function | Key::FunctionFrom | Key::FunctionTo => Names::Functions,
        Key::Library | Key::LibraryFrom | Key::LibraryTo | Key::File | Key::Line => Names::Paths,
        _ => Names::Other,
    }
}

/// The short form of each of `cells`, which are values of `key`.
pub fn short_cells(key: Key, cells: &[&str]) -> Vec<String> {
    match names(key) {
        Names::Functions => short_names(cells),
        Names::Paths => short_paths(cells),
        _ if key == Key::CommandLine => short_command_lines(cells),
        _ => cells.iter().map(|&cell| cell.into()).collect(),
    }
}

/// File names, with as many folders as tell namesakes apart.
fn short_paths(paths: &[&str]) -> Vec<String> {
    fn endings(path: &str) -> impl Iterator<Item = &str> {
        path.rmatch_indices('/').map(|(at, _)| &path[at + 1..]).chain([path])
    }
    let mut counts: FxHashMap<&str, usize> = FxHashMap::default();
    for path in BTreeSet::from_iter(paths) {
        endings(path).for_each(|ending| *counts.entry(ending).or_default() += 1);
    }
    let short = |path: &&str| {
        endings(path).find(|it| counts[it] == 1 && !it.is_empty()).unwrap_or(path).into()
    };
    paths.iter().map(short).collect()
}

/// The program's file name, and the arguments that not all its runs have.
fn short_command_lines(lines: &[&str]) -> Vec<String> {
    let mut runs: FxHashMap<&str, BTreeSet<&str>> = FxHashMap::default();
    for &line in lines {
        runs.entry(line.split(' ').next().unwrap_or(line)).or_default().insert(line);
    }
    let programs = Vec::from_iter(runs.keys().copied());
    let mut short: FxHashMap<&str, String> = FxHashMap::default();
    for (program, name) in programs.iter().zip(short_paths(&programs)) {
        // A run whose arguments were missed has none to share.
        let known = runs[program].iter().filter(|line| line.contains(' '));
        let words = Vec::from_iter(known.map(|line| FxHashSet::from_iter(line.split(' '))));
        let is_shared = |word: &str| words.len() > 1 && words.iter().all(|it| it.contains(word));
        let shorten = |line: &str| {
            let mut kept = Vec::from_iter(
                line.split(' ').skip(1).map(|it| if is_shared(it) { "…" } else { it }),
            );
            kept.dedup_by(|a, b| *a == "…" && *b == "…");
            [&[&*name][..], &kept].concat().join(" ")
        };
        let forms = Vec::from_iter(runs[program].iter().map(|&line| (line, shorten(line))));
        let are_distinct = FxHashSet::from_iter(forms.iter().map(|it| &it.1)).len() == forms.len();
        short.extend(
            forms
                .into_iter()
                .map(|(line, form)| (line, if are_distinct { form } else { line.into() })),
        );
    }
    lines.iter().map(|line| short[line].clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_keep_the_folders_that_differ() {
        let paths =
            ["/system/lib/libc.so", "/system/lib64/libc.so", "/a/b.so", "/a/b.so", "[vdso]"];
        assert_eq!(short_paths(&paths), ["lib/libc.so", "lib64/libc.so", "b.so", "b.so", "[vdso]"]);
    }

    #[test]
    fn command_lines_keep_the_arguments_that_differ() {
        let lines =
            ["/bin/cc -O2 -g a.c -c", "/bin/cc -O2 -g b.c -c", "make -j6", "x a b", "x b a"];
        let short = ["cc … a.c …", "cc … b.c …", "make -j6", "x a b", "x b a"];
        assert_eq!(short_command_lines(&lines), short);
    }
}
