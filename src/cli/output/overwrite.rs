//! Refusing an output that would replace an input or a program.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::ArgMatches;
use same_file::is_same_file;

use crate::base::staged_file;

/// Refuses a command line whose output is a file that it also names for another purpose.
pub fn check_arguments_apart(matches: &ArgMatches) -> Result<()> {
    const OUTPUT_IDS: [&str; 3] = ["output", "flamegraph", "html"];
    let mut paths: Vec<(&str, &Path)> = Vec::new();
    for level in std::iter::successors(Some(matches), |it| Some(it.subcommand()?.1)) {
        for id in level.ids().map(clap::Id::as_str) {
            let values = level.try_get_many::<PathBuf>(id).ok().flatten();
            paths.extend(values.into_iter().flatten().map(|path| (id, &**path)));
            // Any word of a command to run may name a file that it needs, as may its input.
            if let Some(words) = level.try_get_many::<OsString>(id).ok().flatten() {
                paths.extend(words.map(|word| (id, Path::new(word))).filter(|it| it.1 != "-"));
                paths.push((id, Path::new("-")));
            }
        }
    }
    let is_recording = std::iter::successors(matches.subcommand(), |it| it.1.subcommand())
        .any(|(name, _)| name == "record");
    for (id, output) in paths.iter().filter(|(id, path)| OUTPUT_IDS.contains(id) && *path != "-") {
        let previous = (is_recording && output.is_file()).then(|| staged_file::previous(output));
        for output in std::iter::once(*output).chain(previous.as_deref()) {
            let mut others = paths.iter().filter(|(other, _)| other != id);
            others.try_for_each(|(_, input)| check_apart(Some(output), input))?;
            ensure!(
                !is_program(output),
                "the output would replace the program {}; give -o another name",
                output.display()
            );
        }
    }
    Ok(())
}

/// A target can reach its code in ways that no command line shows.
fn is_program(path: &Path) -> bool {
    let mut magic = [0; 4];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && matches!(&magic, b"\x7fELF" | [b'#', b'!', ..])
}

/// Refuses an output that would replace an input, which may be `-` for standard input.
pub fn check_apart(output: Option<&Path>, input: &Path) -> Result<()> {
    let source = if input == Path::new("-") { Path::new("/dev/stdin") } else { input };
    // The comparison opens both, which would disturb a FIFO.
    let output = output.filter(|output| output.is_file() && source.is_file());
    ensure!(
        !output.is_some_and(|output| is_same_file(output, source).unwrap_or(false)),
        "the output would replace the input, {}; give -o another name",
        input.display()
    );
    Ok(())
}
