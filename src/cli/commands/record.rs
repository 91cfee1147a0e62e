//! `simpleperf record`

use std::ffi::OsString;
use std::fs::File;
use std::io::{IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bstr::BString;
use clap::ArgMatches;

use crate::base::staged_file::StagedFile;
use crate::base::values;
use crate::base::zstd;
use crate::cli::args::app::{self, AppArgs, Transient};
use crate::cli::args::etm::TraceArgs;
use crate::cli::args::off_cpu::OffCpuArgs;
use crate::cli::args::sampling::{FilterArgs, SamplingArgs, between};
use crate::cli::args::sections::{FlightArgs, SectionArgs};
use crate::cli::args::series::SeriesArgs;
use crate::cli::args::targets::{EventArgs, TargetArgs};
use crate::cli::show::{View, show, suggest_browsing};
use crate::collect::record::{
    self, AppListener, CallGraph, Config, Control, Destination, FailureDetail, Output, Sampling,
    Unwinding, When, branch,
};
use crate::collect::{self, Selector};
use crate::events::split_list;
use crate::formats::perfdata::extension::COMMAND_LINES_KEY;
use crate::sys;
use crate::sys::android::Android;

/// The flags that rule out `--repeat`. Every command but the first would inherit the priority.
const FOR_ONE_RUN: [&str; 8] = [
    "app",
    "out_fd",
    "report",
    "size_limit",
    "use_cmd_exit_code",
    "start_profiling_fd",
    "stdio_controls_profiling",
    "priority",
];

/// Sample a command, running processes or the whole system into a file
#[derive(clap::Args)]
#[command(mut_arg("append", |append| append.requires("repeat")))]
#[command(after_help = "Examples:
  simpleperf record -g --report ./program its arguments
  simpleperf record -g -p 1234 --duration 10 -o /data/local/tmp/perf.data
  simpleperf record -g -e cpu-clock --trace-offcpu ./program
  simpleperf record -g --jit java -jar server.jar
  simpleperf record --wakers --section-function handle_request ./server
  simpleperf record --wakers --sections --keep-last 5 --dump-when Choreographer#doFrame=50 -p 1234
  simpleperf record -g --repeat 10 -o runs --versus ./new-build ./old-build")]
pub struct Args {
    #[command(flatten)]
    targets: TargetArgs,
    #[command(flatten)]
    app: AppArgs,
    #[command(flatten)]
    events: EventArgs,
    #[command(flatten)]
    sampling: SamplingArgs,
    #[command(flatten)]
    off_cpu: OffCpuArgs,
    #[command(flatten)]
    extras: ExtraArgs,
    #[command(flatten)]
    sections: SectionArgs,
    #[command(flatten)]
    flight: FlightArgs,
    #[command(flatten)]
    unwinding: UnwindingArgs,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    control: ControlArgs,
    #[command(flatten)]
    trace: TraceArgs,

    /// Make N recordings of the command, as run-001.data and so on in the folder that -o names
    #[arg(long, value_name = "N", value_parser = between::<1, 0xffff_ffff>, help_heading = "Repeated runs")]
    #[arg(requires_all = ["command", "output"], conflicts_with_all = FOR_ONE_RUN)]
    repeat: Option<u64>,
    #[command(flatten)]
    series: SeriesArgs,
}

/// What samples can hold besides stacks, which only a file has use for.
#[derive(clap::Args)]
#[command(next_help_heading = "Sampling")]
struct ExtraArgs {
    /// Read these events' counts with each sample; needs --no-inherit
    #[arg(long, value_name = "EVENT,...")]
    add_counter: Option<String>,

    /// Ask the JVM, Node, CPython and .NET to name their code and keep its frames walkable. Of
    /// those that are running already, only a JVM can be asked
    #[arg(long)]
    jit: bool,

    /// Record the last branches with each sample; the same as -j any
    #[arg(short = 'b')]
    any_branch: bool,

    /// Record these branches: any, any_call, any_ret or ind_call, and u or k for only those that
    /// land in user space or the kernel
    #[arg(short = 'j', value_name = "KIND,...", value_delimiter = ',', value_parser = branch_kind)]
    branch_kinds: Vec<u64>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Unwinding")]
struct UnwindingArgs {
    /// Write the stacks to the file, and unwind them after recording
    #[arg(long, value_name = "yes|no", num_args = 0..=1, require_equals = true, default_missing_value = "yes", hide_possible_values = true, value_parser = ["yes", "no"])]
    post_unwind: Option<String>,

    /// Keep the stacks in the file, for `report --unwind` or `debug-unwind`
    #[arg(long)]
    no_unwind: bool,

    /// Do not complete stacks that are deeper than the copy from the thread's other samples or live stack
    #[arg(long)]
    no_callchain_joiner: bool,

    /// How many frames two stacks must share for that
    #[arg(long, value_name = "FRAMES", default_value = "1", value_parser = between::<1, 0xffff_ffff>)]
    callchain_joiner_min_matching_nodes: u64,

    /// Store why a stack could not be unwound
    #[arg(long)]
    keep_failed_unwinding_result: bool,

    /// Store that, and its registers, stack and binaries, for `debug-unwind`
    #[arg(long)]
    keep_failed_unwinding_debug_info: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
struct OutputArgs {
    /// The file to write, or - for standard output. An earlier one is kept as FILE.old
    #[arg(id = "output", short = 'o', value_name = "FILE", default_value = "perf.data")]
    path: PathBuf,

    /// When recording ends, show the result
    #[arg(long, value_name = "VIEW", num_args = 0..=1, require_equals = true, default_missing_value = "table")]
    report: Option<View>,

    /// Compress the records with zstd, at a level from 1 to 22 [default: 3]
    #[arg(short = 'z', value_name = "LEVEL", num_args = 0..=1, require_equals = true, default_missing_value = "3", value_parser = between::<1, 22>)]
    compression: Option<u64>,

    /// Stop once the records take this much, such as 100M
    #[arg(long, value_name = "BYTES", value_parser = between::<1, { u64::MAX }>)]
    size_limit: Option<u64>,

    /// Look under DIR too for the binaries' symbols and unwind tables
    #[arg(long, value_name = "DIR")]
    symfs: Option<PathBuf>,

    /// Store a fact of your own in the file; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    add_meta_info: Vec<(String, String)>,

    /// Store each process's command line, for `report --sort cmdline`; arguments may hold secrets
    #[arg(long)]
    cmdlines: bool,

    /// Store no build ids
    #[arg(long)]
    no_dump_build_id: bool,

    /// Do not store the symbols that were hit, but the kernel's whole table
    #[arg(long)]
    no_dump_symbols: bool,

    /// With --no-dump-symbols, leave that table out too
    #[arg(long)]
    no_dump_kernel_symbols: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Control")]
struct ControlArgs {
    /// Wait this long before sampling
    #[arg(long, value_name = "MS", default_value = "0", hide_default_value = true, value_parser = values::unsigned::<u64>)]
    delay: u64,

    /// Stop when the thread that started simpleperf ends
    #[arg(long)]
    exit_with_parent: bool,

    /// Exit with the command's exit code
    #[arg(long)]
    use_cmd_exit_code: bool,

    /// Once recording, write STARTED to this descriptor and close it
    #[arg(long = "start_profiling_fd", value_name = "FD", value_parser = values::unsigned::<i32>)]
    start_profiling_fd: Option<i32>,

    /// Print `started`, then obey `pause` and `resume` on standard input, and stop at its end
    #[arg(long)]
    stdio_controls_profiling: bool,

    /// Record at this real-time priority, from 1 to 99
    #[arg(short = 'r', value_name = "PRIORITY", value_parser = between::<1, 99>)]
    priority: Option<u64>,

    /// The share of CPU time that the kernel may spend sampling before it lowers the rate
    #[arg(long, value_name = "PERCENT", value_parser = between::<1, 100>)]
    cpu_percent: Option<u64>,
}

fn branch_kind(text: &str) -> Result<u64> {
    Ok(match text {
        "u" => branch::USER,
        "k" => branch::KERNEL,
        "any" => branch::ANY,
        "any_call" => branch::ANY_CALL,
        "any_ret" => branch::ANY_RETURN,
        "ind_call" => branch::INDIRECT_CALL,
        _ => bail!("expected any, any_call, any_ret, ind_call, u or k"),
    })
}

fn key_and_value(text: &str) -> Result<(String, String)> {
    let pair = text.split_once('=').filter(|(key, value)| !key.is_empty() && !value.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned())).context("expected KEY=VALUE")
}

/// `cmdline` is the whole command line, which the file keeps.
pub fn run(
    mut args: Args,
    matches: &ArgMatches,
    cmdline: &[OsString],
    out: &mut dyn Write,
) -> Result<ExitCode> {
    // First, before any descriptor of ours can take its number.
    let take = |fd| app::take_descriptor("--start_profiling_fd", fd);
    let mut start_notice = args.control.start_profiling_fd.map(take).transpose()?;
    let (signals, out_file) = args.app.connect()?;
    if args.control.exit_with_parent {
        sys::exit_with_parent();
    }
    let to_stdout = out_file.is_none() && args.output.path.as_os_str() == "-";
    ensure!(!to_stdout || args.repeat.is_none(), "--repeat needs a folder, so it rules out -o -");
    let out_file = if to_stdout { Some(take_stdout(&args)?) } else { out_file };
    let is_named = out_file.is_none();
    collect::check_access()?;
    let android = Android::detect()?;
    if let Some(android) = android.as_ref().filter(|_| !args.app.in_app) {
        let trace_size = if args.events.mention("cs-etm") || args.events.mention("arm_spe") {
            args.trace.buffer_size()
        } else {
            0
        };
        args.sampling.request_limits(android, args.control.cpu_percent, trace_size);
    }
    let (mut sideband, flight) = (args.sections.request()?, args.flight.plan(&args.sections)?);
    ensure!(
        flight.is_none() || out_file.is_none(),
        "--keep-last writes several files, so it rules out -o -"
    );
    if let Some(package) = args.app.out_of_reach() {
        ensure!(flight.is_none(), "--keep-last with --app needs `adb root`");
        ensure!(sideband.functions.is_empty(), "--section-function needs `adb root`");
        let file = app::Destination::open(&args.output.path, out_file)?;
        let listen = || {
            AppListener::start(
                package,
                sideband.markers,
                args.off_cpu.wakers,
                args.sampling.clock()?,
            )
        };
        let listener =
            (sideband.markers.is_some() || args.off_cpu.wakers).then(listen).transpose()?;
        let complete = |path: &Path| {
            if let Some(Err(error)) = listener.map(|it| it.merge_into(path)) {
                log::warn!("the recording lacks its sections and wake-ups: {error:#}");
            }
            Ok(())
        };
        app::delegate_file(package, "record", matches, file, start_notice, complete, &signals)?;
        if is_named || args.output.report.is_some() {
            conclude(args.output.report, &args.output.path, out)?;
        }
        return Ok(ExitCode::SUCCESS);
    }
    // The passes that finish a recording need a file that they can read and replace.
    let spool = to_stdout.then(StagedFile::create_scratch).transpose()?;
    if let Some(spool) = &spool {
        args.output.path = spool.path().to_owned();
    }
    let _transient = (out_file.is_some() && !to_stdout).then(|| {
        args.output.path = format!("TemporaryFile-{}.data", std::process::id()).into();
        Transient(args.output.path.clone())
    });
    args.output.add_meta_info.splice(..0, args.app.facts(android.as_ref()));
    let mut selector = args.events.selector()?;
    let mut sampling = choose_sampling(&args, matches, &mut selector)?;
    sideband.wakers = args.off_cpu.apply(&mut sampling, &mut selector)?;
    sideband.return_probes = selector.return_probes.iter().map(|it| it.0.clone()).collect();
    let trace = args.trace.apply(&mut sampling, &selector)?;
    ensure!(flight.is_none() || trace.is_none(), "--keep-last cannot hold an instruction trace");
    let mut unwinding = args.unwinding.validate(sampling.call_graph)?;
    // Joining keeps something of every cut chain until the end.
    unwinding.min_frames_to_join.take_if(|_| flight.is_some());
    let targets = args.app.targets(&args.targets, &signals)?;

    let buffers = args.sampling.buffers();
    let (filter, uids) = args.filter.filters();
    if trace.as_ref().is_some_and(|it| !it.is_decoded)
        && !(filter.admits_all_threads() && uids.is_everything())
    {
        log::warn!(
            "Without --decode-etm, the trace is stored whole. To leave processes out later, give \
             `inject` --exclude-perf or --exclude-process-name."
        );
    }
    let (view, path) = (args.output.report, args.output.path.clone());
    let output = Output { flight, ..args.output.validate(cmdline) };
    let mut record_once = |command: &[OsString], path: &Path| {
        let config = Config {
            sampling: sampling.clone(),
            trace: trace.clone(),
            sideband: sideband.clone(),
            targets: targets.clone(),
            command: command.to_vec(),
            asks_jits: args.extras.jit,
            filter: filter.clone(),
            uids: uids.clone(),
            unwinding,
            buffers,
            control: Control {
                delay: Duration::from_millis(args.control.delay),
                duration: args.targets.duration,
                start_notice: start_notice.take(),
                takes_commands: args.control.stdio_controls_profiling,
                realtime_priority: args.control.priority.map(|priority| priority as i32),
                cpu_percent: args.control.cpu_percent.map(|percent| percent as u32),
            },
        };
        let destination = Destination::File(Output { path: path.to_owned(), ..output.clone() });
        record::run(config, destination, &signals, out)
    };
    if let Some(rounds) = args.repeat {
        let commands = args.series.commands(&args.targets.command)?;
        for turn in args.series.series(&path, "data", rounds as usize).begin()? {
            turn.make(|path| {
                // One may have come while the last file was being finished.
                ensure!(!signals.stop_requested(), "interrupted");
                record_once(&commands[turn.side], path)?.check_whole()
            })?;
        }
        return Ok(ExitCode::SUCCESS);
    }
    let ending = record_once(&args.targets.command, &path);
    if let (Some(mut file), Ok(mut recording)) = (out_file, File::open(&path)) {
        std::io::copy(&mut recording, &mut file).context(if to_stdout {
            "cannot write to standard output"
        } else {
            "cannot write to --out-fd"
        })?;
    }
    let status = ending?.status.filter(|_| args.control.use_cmd_exit_code);
    drop(selector);
    if is_named || view.is_some() {
        conclude(view, &path, out)?;
    }
    Ok(ExitCode::from(status.map_or(0, sys::exit_code)))
}

fn conclude(view: Option<View>, path: &Path, out: &mut dyn Write) -> Result<()> {
    view.iter().try_for_each(|&view| show(view, path, None, out))?;
    suggest_browsing(path);
    Ok(())
}

/// Keeps standard output for the recording alone. A command's output goes to standard error.
fn take_stdout(args: &Args) -> Result<File> {
    let stdout = std::io::stdout();
    ensure!(!stdout.is_terminal(), "-o - would write the recording to a terminal; redirect it");
    ensure!(
        args.output.report.is_none() && !args.control.stdio_controls_profiling,
        "-o - needs standard output to itself, so it rules out --report and --stdio-controls-profiling"
    );
    let file = stdout.as_fd().try_clone_to_owned()?.into();
    rustix::stdio::dup2_stdout(std::io::stderr())?;
    Ok(file)
}

fn choose_sampling(args: &Args, matches: &ArgMatches, selector: &mut Selector) -> Result<Sampling> {
    let needs_clock = args.off_cpu.is_given() || args.sections.is_given();
    let sampling =
        args.sampling.choose(&args.targets, &args.events, needs_clock, matches, selector)?;
    let Sampling { ref groups, call_graph, inherits, .. } = sampling;
    let counters = args.extras.add_counter.iter().flat_map(|list| split_list(list));
    let counters: Vec<_> = counters.map(|name| selector.event(name)).collect::<Result<_>>()?;
    ensure!(
        counters.is_empty() || !inherits,
        "--add-counter needs --no-inherit, as the kernel cannot read a group that threads inherit"
    );
    ensure!(
        counters.is_empty() || groups.len() == 1 && !args.off_cpu.is_given(),
        "--add-counter works with one event or --group only"
    );

    let branch_kinds = args
        .extras
        .branch_kinds
        .iter()
        .fold(if args.extras.any_branch { branch::ANY } else { 0 }, |all, kind| all | kind);
    ensure!(
        branch_kinds == 0 || branch_kinds & !(branch::USER | branch::KERNEL) != 0,
        "-j needs a kind of branch: any, any_call, any_ret or ind_call"
    );
    ensure!(
        branch_kinds == 0 || call_graph != Some(CallGraph::LastBranches),
        "--call-graph lbr uses the branch record, so it rules out -b and -j"
    );
    Ok(Sampling { counters, branch_kinds, ..sampling })
}

impl UnwindingArgs {
    fn validate(&self, call_graph: Option<CallGraph>) -> Result<Unwinding> {
        ensure!(
            !self.no_unwind || matches!(call_graph, Some(CallGraph::Dwarf(_))),
            "--no-unwind keeps the stacks of -g, so it needs -g"
        );
        Ok(Unwinding {
            when: match (self.no_unwind, self.post_unwind.as_deref()) {
                (true, _) => When::Never,
                (_, Some("yes")) => When::Afterwards,
                _ => When::WhileRecording,
            },
            min_frames_to_join: (!self.no_callchain_joiner)
                .then_some(self.callchain_joiner_min_matching_nodes as usize),
            keeps: match (self.keep_failed_unwinding_debug_info, self.keep_failed_unwinding_result)
            {
                (true, _) => FailureDetail::Everything,
                (_, true) => FailureDetail::Reason,
                _ => FailureDetail::Nothing,
            },
        })
    }
}

impl OutputArgs {
    fn validate(self, cmdline: &[OsString]) -> Output {
        if let Some(level) = self.compression.filter(|&level| level > zstd::MAX_LEVEL.into()) {
            log::info!(
                "Compressing at level {}, our strongest, in place of {level}.",
                zstd::MAX_LEVEL
            );
        }
        let cmdlines = self.cmdlines.then(|| (COMMAND_LINES_KEY.into(), "true".into()));
        Output {
            path: self.path,
            compression: self.compression.map(|level| level as u32),
            size_limit: self.size_limit,
            flight: None,
            has_build_ids: !self.no_dump_build_id,
            has_symbols: !self.no_dump_symbols,
            has_kallsyms: self.no_dump_symbols && !self.no_dump_kernel_symbols,
            symfs: self.symfs,
            cmdline: as_stored(cmdline),
            extra_meta: self.add_meta_info.into_iter().chain(cmdlines).collect(),
        }
    }
}

/// The command line as a recording keeps it.
pub fn as_stored(cmdline: &[OsString]) -> Vec<BString> {
    let program =
        std::env::current_exe().map_or_else(|_| "simpleperf".into(), PathBuf::into_os_string);
    let words = std::iter::once(&program).chain(cmdline.iter().skip(1));
    words.map(|word| word.as_encoded_bytes().into()).collect()
}
