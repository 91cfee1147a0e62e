//! The command line. Each subcommand turns its arguments into a validated config and runs it.

mod args;
mod commands;
#[cfg(fuzzing)]
pub mod fuzzing;
mod help;
mod output;
mod show;
mod usage;

use std::ffi::OsString;
use std::io::{BufWriter, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

use commands::{
    annotate, binary_cache, browse, debug_unwind, device, diff, dump, export, heap, inject, kmem,
    latency, manual, merge, report, report_html, report_sample, trace_sched,
};
#[cfg(perf_events)]
use commands::{api, boot_record, cpu_usage, list, live, record, stat};
use usage::usage_error;

use crate::base::logger::{Severity, set_severity};

/// A CPU profiler for Android and Linux.
#[derive(Parser)]
#[command(
    name = "simpleperf",
    bin_name = "simpleperf",
    args_override_self = true,
    disable_help_flag = true,
    disable_help_subcommand = true,
    subcommand_value_name = "SUBCOMMAND",
    subcommand_help_heading = "Subcommands",
    after_help = "Examples:
  simpleperf record -g ./program
  simpleperf report -g"
)]
struct Cli {
    /// Print help
    #[arg(short, long, global = true, help_heading = "Common options")]
    help: bool,

    /// The least severe messages to print [default: info]
    #[arg(long, value_name = "LEVEL", global = true, help_heading = "Common options")]
    log: Option<Severity>,

    /// Print no messages but errors, and in `report` no headings
    #[arg(short, long, global = true, help_heading = "Common options")]
    quiet: bool,

    /// Send messages to Android's log where there is one, and not to standard error
    #[arg(long, global = true, help_heading = "Common options")]
    log_to_android_buffer: bool,

    /// Print the version
    #[arg(long, global = true, help_heading = "Common options")]
    version: bool,
}

#[derive(Subcommand)]
enum Command {
    Annotate(Box<annotate::Args>),
    #[cfg(perf_events)]
    ApiCollect(api::CollectArgs),
    #[cfg(perf_events)]
    ApiPrepare(api::PrepareArgs),
    BinaryCache(binary_cache::Args),
    #[cfg(perf_events)]
    BootRecord(boot_record::Args),
    Browse(Box<browse::Args>),
    Completions(manual::CompletionsArgs),
    #[cfg(perf_events)]
    CpuUsage(cpu_usage::Args),
    DebugUnwind(debug_unwind::Args),
    Device(Box<device::Args>),
    Diff(Box<diff::Args>),
    Dump(dump::Args),
    Export(Box<export::Args>),
    Heap(Box<heap::Args>),
    /// Print help for simpleperf or for one subcommand
    #[command(after_help = "Examples:
  simpleperf help record")]
    Help {
        /// The subcommand to explain
        subcommand: Vec<String>,
    },
    Inject(Box<inject::Args>),
    Kmem(Box<kmem::Args>),
    Latency(Box<latency::Args>),
    #[cfg(perf_events)]
    List(list::Args),
    Man(manual::ManArgs),
    Merge(merge::Args),
    #[cfg(perf_events)]
    Monitor(Box<live::MonitorArgs>),
    #[cfg(perf_events)]
    Record(Box<record::Args>),
    Report(Box<report::Args>),
    ReportHtml(Box<report_html::Args>),
    ReportSample(Box<report_sample::Args>),
    Script(Box<export::ScriptArgs>),
    #[cfg(perf_events)]
    Stat(Box<stat::Args>),
    #[cfg(perf_events)]
    Top(Box<live::TopArgs>),
    TraceSched(Box<trace_sched::Args>),
}

/// Runs the program with `args`, of which the first is the program's name.
///
/// An error is logged and gives exit code 1. A closed standard output is not an error.
pub fn main(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    set_severity(Severity::Info);
    crate::base::bytes::guard_mappings();
    let mut out = BufWriter::with_capacity(1 << 16, output::Stdout::new());
    let result = output::unless_input_shrank(run(args, &mut out));
    // A verdict stands even if nobody reads the text that goes with it.
    let flushed =
        out.flush().or_else(|it| if out.get_ref().was_closed() { Ok(()) } else { Err(it) });
    match result.and_then(|code| Ok(flushed.map(|()| code)?)) {
        Ok(code) => code,
        Err(_) if out.get_ref().was_closed() => ExitCode::SUCCESS,
        Err(error) => {
            log::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(args: impl IntoIterator<Item = OsString>, out: &mut dyn Write) -> Result<ExitCode> {
    let words = device::respell_script_options(args.into_iter().collect());
    let matches = parser(&words)
        .try_get_matches_from(&words)
        .map_err(|it| usage::explain(it, &words, &definitions()))?;
    let cli = Cli::from_arg_matches(&matches).map_err(usage_error)?;
    let command = matches.subcommand().map(|_| Command::from_arg_matches(&matches));
    let command = command.transpose().map_err(usage_error)?;
    set_severity(cli.log.unwrap_or(if cli.quiet { Severity::Error } else { Severity::Info }));
    if cli.log_to_android_buffer {
        use_android_buffer();
    }
    if cli.version {
        log::info!("Simpleperf version {}", env!("CARGO_PKG_VERSION"));
        return Ok(ExitCode::SUCCESS);
    }
    // Subcommands whose flags depend on their order read it from `own`.
    let (Some(command), Some((_, own)), false) = (command, matches.subcommand(), cli.help) else {
        let levels = std::iter::successors(matches.subcommand(), |(_, inner)| inner.subcommand());
        let subcommand = levels.map(|(name, _)| name.to_owned()).collect();
        return output::paged(out, |out| {
            dispatch(Command::Help { subcommand }, &matches, &words, out)
        });
    };
    output::check_arguments_apart(&matches)?;
    match is_paged(&matches) {
        true => output::paged(out, |out| dispatch(command, own, &words, out)),
        false => dispatch(command, own, &words, out),
    }
}

/// Whether the subcommand only prints, and may print much.
fn is_paged(matches: &ArgMatches) -> bool {
    const PAGED: [&str; 9] = [
        "annotate",
        "diff",
        "dump",
        "help",
        "latency",
        "list",
        "report",
        "report-sample",
        "script",
    ];
    let levels = std::iter::successors(matches.subcommand(), |(_, inner)| inner.subcommand());
    levels.last().is_some_and(|(name, _)| PAGED.contains(&name))
        && matches.subcommand_name() != Some("device")
}

fn dispatch(
    command: Command,
    own: &ArgMatches,
    words: &[OsString],
    out: &mut dyn Write,
) -> Result<ExitCode> {
    match command {
        Command::Annotate(args) => annotate::run(*args, out)?,
        Command::BinaryCache(args) => binary_cache::run(args)?,
        #[cfg(perf_events)]
        Command::ApiCollect(args) => api::collect(args, own)?,
        #[cfg(perf_events)]
        Command::ApiPrepare(args) => api::prepare(args)?,
        #[cfg(perf_events)]
        Command::BootRecord(args) => return boot_record::run(args, out),
        Command::Browse(args) => browse::run(*args)?,
        Command::Completions(args) => manual::completions(args, definitions(), out)?,
        #[cfg(perf_events)]
        Command::CpuUsage(args) => cpu_usage::run(args, out)?,
        Command::DebugUnwind(args) => debug_unwind::run(args, out)?,
        Command::Device(args) => return device::run(*args, out),
        Command::Diff(args) => return diff::run(*args, own, out),
        Command::Dump(args) => dump::run(args, out)?,
        Command::Export(args) => export::run(*args, own, out)?,
        Command::Heap(args) => heap::run(*args, words, out)?,
        Command::Help { subcommand } => help::print(definitions(), &subcommand, out)?,
        Command::Inject(args) => inject::run(*args, out)?,
        Command::Kmem(args) => return kmem::run(*args, out),
        #[cfg(perf_events)]
        Command::List(args) => list::run(args, out)?,
        Command::Man(args) => manual::man(args, definitions())?,
        Command::Merge(args) => merge::run(args)?,
        #[cfg(perf_events)]
        Command::Monitor(args) => live::monitor(*args, own, out)?,
        #[cfg(perf_events)]
        Command::Record(args) => return record::run(*args, own, words, out),
        Command::Report(args) => report::run(*args, out)?,
        Command::ReportHtml(args) => report_html::run(*args)?,
        Command::ReportSample(args) => report_sample::run(*args, out)?,
        Command::Script(args) => export::script(*args, out)?,
        #[cfg(perf_events)]
        Command::Stat(args) => return stat::run(*args, own, out),
        #[cfg(perf_events)]
        Command::Top(args) => live::top(*args, own, out)?,
        Command::Latency(args) => latency::run(*args, out)?,
        Command::TraceSched(args) => trace_sched::run(*args, out)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Sends messages to Android's log from now on, where there is one.
fn use_android_buffer() {
    #[cfg(perf_events)]
    if let Ok(logd) = crate::sys::logd::Logd::connect() {
        crate::base::logger::divert(move |level, text| {
            logd.write(level, "simpleperf", text).is_ok()
        });
    }
}

fn definitions() -> clap::Command {
    Command::augment_subcommands(Cli::command())
}

fn command() -> clap::Command {
    with_value_rules(definitions())
}

/// As much of [`command`] as `words` need.
#[cfg_attr(not(perf_events), allow(unused_variables))]
fn parser(words: &[OsString]) -> clap::Command {
    // Defining the other subcommands would take a quarter of the time of a short `stat`.
    #[cfg(perf_events)]
    if words.get(1).is_some_and(|word| word == "stat") {
        let stat = <stat::Args as clap::Args>::augment_args(clap::Command::new("stat"));
        return with_value_rules(Cli::command().subcommand(stat));
    }
    command()
}

/// Adds the rule that an option's value is the next word, whatever it begins with.
fn with_value_rules(command: clap::Command) -> clap::Command {
    let take_any_value = |arg: clap::Arg| {
        let takes_one = arg.get_num_args().is_none_or(|count| count == 1.into());
        let needs_value = !arg.is_positional() && arg.get_action().takes_values() && takes_one;
        if needs_value { arg.allow_hyphen_values(true) } else { arg }
    };
    let command = command.mut_subcommands(args::profile::accept_script_spellings);
    command.mut_subcommands(|subcommand| subcommand.mut_args(take_any_value))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_examples(subcommand: &clap::Command) {
        let text = subcommand.get_after_help().map(ToString::to_string).unwrap_or_default();
        let name = subcommand.get_name();
        let (_, examples) = text.split_once("Examples:\n").expect(name);
        for line in examples.lines() {
            let before_the_shell_takes_over = line.split(['>', '|', '&']).next().unwrap();
            let parts = before_the_shell_takes_over.split('\'').enumerate();
            let words = parts.flat_map(|(index, part)| match index % 2 {
                0 => part.split_whitespace().collect(),
                _ => vec![part],
            });
            let words = device::respell_script_options(words.map(OsString::from).collect());
            // Other programs, and subcommands that this build lacks, have nothing to check against.
            if words.get(1).is_some_and(|it| definitions().find_subcommand(it).is_some()) {
                let error =
                    parser(&words).try_get_matches_from(words).err().map(|it| it.to_string());
                assert_eq!(error.filter(|it| !it.contains("is not a folder")), None, "{line}");
            }
        }
        assert!(examples.contains(&format!(" {name} ")), "no example of {name}");
    }

    #[test]
    fn each_help_ends_with_examples_that_parse() {
        definitions().get_subcommands().for_each(check_examples);
    }
}
