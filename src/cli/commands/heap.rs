//! `simpleperf heap`

use std::io::Write;

use anyhow::{Context, Result, ensure};

use super::report;
use crate::formats::perfdata::heap::INTERVAL_KEY;

/// Record and report which call stacks allocate memory, and which hold it
#[derive(clap::Args)]
#[command(
    arg_required_else_help = false,
    after_help = "Examples:
  simpleperf heap record --dump-interval 1000 ./program its arguments
  simpleperf heap report --sort symbol -g callee"
)]
pub struct Args {
    // Optional, or `heap --help` would be refused for want of it.
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    #[cfg(perf_events)]
    Record(Box<super::heap_record::Args>),
    Report(Box<ReportArgs>),
}

#[derive(clap::Args)]
#[command(
    about = "Show who holds how much memory, or who allocated it",
    args_override_self = true,
    after_help = "Examples:
  simpleperf heap report --metric total-count --sort symbol
  simpleperf heap report --between operation_start,operation_end -g callee
  simpleperf heap report --suspects",
    mut_arg("input", |arg| arg.default_value("heap.data").help("The recording")),
    mut_arg("sort", |arg| arg.default_value("comm,pid,dso,symbol").help(
        "What sets rows apart: comm, pid, tid, dso, symbol, vaddr_in_file, srcline, srcfile"
    )),
    mut_args(|arg| {
        let is_for_the_cpu = ["branches", "trace_offcpu", "print_event_count", "raw_period"];
        let is_hidden = arg.is_hide_set() || is_for_the_cpu.contains(&arg.get_id().as_str());
        arg.hide(is_hidden)
    })
)]
#[group(id = "HeapReportArgs")]
struct ReportArgs {
    /// List the snapshots, with what was held and allocated by each
    #[arg(long, conflicts_with_all = ["metric", "dump", "sort", "children", "graph"])]
    snapshots: bool,

    #[command(flatten)]
    report: report::Args,
}

/// `cmdline` is the whole command line, which a recording keeps.
pub fn run(args: Args, _cmdline: &[std::ffi::OsString], out: &mut dyn Write) -> Result<()> {
    match args.command.context("give `heap record` or `heap report`")? {
        #[cfg(perf_events)]
        Command::Record(args) => super::heap_record::run(*args, _cmdline),
        Command::Report(args) => run_report(*args, out),
    }
}

fn run_report(args: ReportArgs, out: &mut dyn Write) -> Result<()> {
    report::run_with(args.report, out, |profile, config, out| {
        let (name, meta) = (&profile.first.metadata.name, &profile.first.metadata.meta);
        ensure!(
            meta.get(INTERVAL_KEY).is_some(),
            "{name} is not a heap recording; try `simpleperf report`"
        );
        match args.snapshots {
            true => crate::views::heap_snapshots::snapshots(profile, &config.format, out),
            false => crate::views::report::report(profile, config, out),
        }
    })
}
