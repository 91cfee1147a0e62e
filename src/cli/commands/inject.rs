//! `simpleperf inject`

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use regex::Regex;

use super::dump::EtmArgs;
use crate::base::text;
use crate::base::values;
use crate::cli::output;
use crate::symbols::Finder;
use crate::views::inject::{self, Config};

/// Turn recorded branches (ETM, SPE, BRBE or LBR) into a profile for AutoFDO or BOLT
#[derive(clap::Args)]
#[command(after_help = "Examples:
  simpleperf inject -i perf.data --symdir out/symbols --binary libfoo.so -o libfoo.txt
  simpleperf inject -i perf.data --output branch-list -z -o branch_list.data")]
pub struct Args {
    /// Recordings and branch lists to merge; @FILE stands for those that FILE names
    #[arg(short, value_name = "FILE,...", value_delimiter = ',', default_value = "perf.data")]
    inputs: Vec<PathBuf>,

    /// The file to write
    #[arg(short = 'o', value_name = "FILE", default_value = "perf_inject.data")]
    path: PathBuf,

    /// What to write. A branch list is small, and can be made without the binaries
    #[arg(long = "output", value_name = "FORMAT", default_value = "autofdo")]
    format: Format,

    /// Compress the branch list with zstd
    #[arg(short = 'z')]
    compresses: bool,

    /// Keep only binaries with a match in their path
    #[arg(long, value_name = "REGEX", value_parser = values::regex)]
    binary: Option<Regex>,

    /// Drop what the recorder itself ran
    #[arg(long)]
    exclude_perf: bool,

    /// Drop processes with a match in their name; may be repeated
    #[arg(long, value_name = "REGEX", value_parser = values::regex)]
    exclude_process_name: Vec<Regex>,

    /// Look for binaries anywhere under DIR by their build ids; may be repeated
    #[arg(long, value_name = "DIR")]
    symdir: Vec<PathBuf>,

    /// Where no build id matches, go by the file's name, and merge branch lists by it
    #[arg(long)]
    allow_mismatched_build_id: bool,

    /// How many threads read branch lists
    #[arg(short, value_name = "COUNT", default_value = "1")]
    jobs: NonZeroUsize,

    /// Only print this branch list
    #[arg(long, value_name = "FILE")]
    dump: Option<PathBuf>,

    #[command(flatten)]
    etm: EtmArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Autofdo,
    Bolt,
    BranchList,
    Profgen,
}

pub fn run(args: Args, out: &mut dyn Write) -> Result<()> {
    if let Some(path) = args.dump {
        let list = inject::read_list(&path)?;
        return output::write_to(None, out, |out| Ok(list.print(out)?));
    }
    let Args { ref path, format, compresses, .. } = args;
    if compresses && format != Format::BranchList {
        log::warn!("-z compresses only `--output branch-list`; the text is written as it is.");
    }
    let mut finder = Finder::default();
    finder.match_by_name = args.allow_mismatched_build_id;
    args.symdir.iter().try_for_each(|folder| finder.add_symdir(folder))?;
    let config = Config {
        inputs: expand(&args.inputs, path)?,
        wants_profiles: format != Format::BranchList,
        finder,
        ignores_build_ids: args.allow_mismatched_build_id,
        binaries: args.binary,
        excludes_recorder: args.exclude_perf,
        excluded_processes: args.exclude_process_name,
        dump: args.etm.stages(),
        jobs: args.jobs.get(),
    };
    let gathered = inject::gather(&config, out)?;
    match format {
        Format::BranchList if gathered.list.is_empty() => skip_output(path),
        Format::BranchList => {
            output::write_to(Some(path), out, |out| gathered.list.write(compresses, out))
        }
        Format::Autofdo => output::write_to(Some(path), out, |out| {
            gathered.into_profiles(&config.finder).write_autofdo(out)
        }),
        Format::Profgen => output::write_to(Some(path), out, |out| {
            gathered.into_profiles(&config.finder).write_profgen(out)
        }),
        Format::Bolt => output::write_to(Some(path), out, |out| {
            gathered.into_profiles(&config.finder).write_bolt(out)
        }),
    }
}

/// The inputs, with each `@FILE` replaced by the words in it. None of them may be `output`.
fn expand(words: &[PathBuf], output: &Path) -> Result<Vec<PathBuf>> {
    let mut inputs = Vec::new();
    for word in words {
        match word.to_str().and_then(|word| word.strip_prefix('@')).map(Path::new) {
            Some(list) => {
                output::check_apart(Some(output), list)?;
                let list = text::read_bytes(list)?;
                let lines = text::byte_lines(&list).filter(|it| !text::is_comment(it.1));
                let words = lines.flat_map(|(_, line)| line.fields_with(char::is_whitespace));
                inputs.extend(words.map(text::to_path));
            }
            None => inputs.push(word.clone()),
        }
    }
    ensure!(!inputs.is_empty(), "the list after -i names no file");
    inputs.iter().try_for_each(|input| output::check_apart(Some(output), input))?;
    Ok(inputs)
}

/// Collectors upload whatever file they find, so an empty list leaves none, not even an older one.
fn skip_output(path: &Path) -> Result<()> {
    log::info!("Skip empty output file.");
    if path.symlink_metadata().is_ok_and(|it| it.is_file()) {
        std::fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))?;
    }
    Ok(())
}
