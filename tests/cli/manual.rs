//! The manual says what is true: its commands run, and its links lead somewhere.

use std::path::Path;

use crate::harness::{self, SIMPLEPERF, Scratch};
use crate::{assert_has, require};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn read(page: impl AsRef<Path>) -> String {
    std::fs::read_to_string(Path::new(ROOT).join(page)).unwrap()
}

/// The pages of the manual, as paths from `docs`.
fn pages() -> Vec<String> {
    let mut pages = Vec::new();
    for part in ["guide", "reference", "internals"] {
        for entry in std::fs::read_dir(Path::new(ROOT).join("docs").join(part)).unwrap() {
            pages.push(format!("{part}/{}", entry.unwrap().file_name().display()));
        }
    }
    pages.retain(|page| page.ends_with(".md"));
    pages
}

/// Runs the page's indented commands in a shell, and returns all that they print.
/// Those for Cargo are left to `.ci/package-check`.
#[cfg(perf_events)]
fn follow(page: &str, dir: &Scratch) -> String {
    let text = read(page);
    let mut prose = text.split("```").step_by(2).flat_map(str::lines);
    let mut script =
        format!("set -e; export BROWSER=true; simpleperf() {{ '{SIMPLEPERF}' \"$@\"; }}\n");
    while let Some(command) = prose.find_map(|line| line.strip_prefix("    ")) {
        if !command.starts_with("cargo ") {
            script += &format!("{command}\n");
        }
    }
    dir.write("page.sh", script);
    dir.exec("sh", "page.sh").ok()
}

#[cfg(perf_events)]
#[test]
fn the_tutorial_finds_the_line_at_fault() {
    use crate::harness::reports::number_after;
    require!(harness::perf_events());
    let dir = Scratch::new();
    dir.write("examples/words.c", read("examples/words.c"));
    let printed = follow("docs/guide/tutorial.md", &dir);
    let hottest = |heading: &str| printed.split_once(heading).unwrap().1.lines().next().unwrap();
    assert_has!(hottest("Overhead  Symbol\n"), "add_word");
    assert_has!(hottest("Source Line\n"), "examples/words.c:24");
    assert_has!(printed, "24 |     while (table[slot].count");
    assert!(number_after(&printed, "Total: -") >= 80, "{printed}");
    assert_has!(String::from_utf8(dir.read("slow.svg")).unwrap(), "add_word");
}

#[cfg(perf_events)]
#[test]
fn the_ci_recipe_fails_the_slower_build() {
    require!(harness::perf_events());
    let dir = Scratch::new();
    dir.write("examples/words.c", read("examples/words.c"));
    let printed = follow("docs/guide/ci.md", &dir);
    for part in ["### Regression above 5%", "runs: 5 against 5", "add_word", "exit code 2"] {
        assert_has!(printed, part);
    }
}

#[cfg(perf_events)]
#[test]
fn the_readmes_commands_run() {
    require!(harness::perf_events());
    let dir = Scratch::new();
    dir.write("words.c", read("examples/words.c"));
    dir.exec("cc", "-O2 -g -DHASHED words.c -o program").ok();
    let printed = follow("README.md", &dir);
    for part in ["add_word", "words.c:", "Total test time"] {
        assert_has!(printed, part);
    }
    assert!(dir.path("flame.svg").exists() && dir.path("report.html").exists());
}

#[cfg(perf_events)]
#[test]
fn the_guide_to_reading_shows_what_its_commands_print() {
    const PAGE: &str = "docs/guide/reading.md";
    const RECORDING: &str = "tests/recordings/x86_64.data";
    let dir = Scratch::new();
    dir.write(RECORDING, std::fs::read(Path::new(ROOT).join(RECORDING)).unwrap());
    let printed = follow(PAGE, &dir);
    let page = read(PAGE);
    let tables: Vec<_> = page.split("```").skip(1).step_by(2).collect();
    assert!(!tables.is_empty());
    for table in tables {
        assert_has!(printed, table.strip_prefix("text\n").unwrap());
    }
    assert!(dir.path("report.html").exists());
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    let others = ["README.md", "../README.md", "../CHANGELOG.md", "../CONTRIBUTING.md"];
    for page in pages().into_iter().chain(others.map(String::from)) {
        let page = Path::new(ROOT).join("docs").join(page);
        let text = read(&page);
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading =
                || read(&target).lines().any(|it| it.starts_with('#') && anchor(it) == wanted);
            let is_there = target.exists() && (wanted.is_empty() || has_heading());
            assert!(is_there, "{}: {link}", page.display());
        }
    }
}

#[test]
fn the_index_lists_every_page() {
    let index = read("docs/README.md");
    for page in pages() {
        assert_has!(index, format!("({page})"));
    }
}

#[test]
fn bash_completes_subcommands_and_options() {
    let bash = require!(harness::tool("bash"));
    let dir = Scratch::new();
    dir.write("completions", dir.ok("completions bash"));
    let script = r#"
        . ./completions
        COMP_WORDS=(simpleperf "$@") COMP_CWORD=$#
        _simpleperf simpleperf "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}""#;
    dir.write("complete", script);
    assert_eq!(dir.exec(&bash, "complete report-s").ok(), "report-sample\n");
    assert_eq!(dir.exec(&bash, "complete report --chi").ok(), "--children\n");
    assert_eq!(dir.exec(&bash, "complete report --sort src").ok(), "srcline srcfile\n");
    #[cfg(perf_events)]
    assert_eq!(dir.exec(&bash, "complete record -e cpu-cl").ok(), "cpu-clock\n");
}

#[test]
fn the_man_pages_are_well_formed_and_have_the_helps_words() {
    let mandoc = require!(harness::tool("mandoc"));
    let dir = Scratch::new();
    dir.ok("man -o man1");
    for page in std::fs::read_dir(dir.path("man1")).unwrap() {
        dir.exec(&mandoc, &format!("-T lint -W error '{}'", page.unwrap().path().display())).ok();
    }
    let page = dir.exec(&mandoc, "-T ascii -O width=200 man1/simpleperf-merge.1").ok();
    let help = dir.ok("help merge");
    assert_has!(page, help.lines().next().unwrap());
    assert_has!(page, "simpleperf merge -i first.data,second.data");
}
