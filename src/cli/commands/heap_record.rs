//! `simpleperf heap record`

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::base::values;
use crate::cli::args::app;
use crate::cli::args::sampling::{between, pages};
use crate::cli::args::sections::SectionArgs;
use crate::collect::record::heap::{self, Config, Triggers};
use crate::collect::record::{Buffers, Output};
use crate::collect::{self, Running, Targets};
use crate::sys::android::Android;
use crate::sys::{Signals, system};

/// Follow malloc and free in a command or in running processes
#[derive(clap::Args)]
#[command(
    args_override_self = true,
    after_help = "Examples:
  simpleperf heap record --sampling-interval 1 ./program its arguments
  simpleperf heap record --app com.example.app --dump-interval 5000 --duration 60"
)]
#[group(id = "HeapRecordArgs")]
pub struct Args {
    /// The file to write
    #[arg(short = 'o', value_name = "FILE", default_value = "heap.data")]
    output: PathBuf,

    /// Compress the records with zstd
    #[arg(short = 'z')]
    compresses: bool,

    /// Running processes, by id or by a regular expression for their names; needs root
    #[arg(short = 'p', value_name = "PID|PATTERN,...", value_delimiter = ',')]
    processes: Vec<String>,

    /// An Android app, once it runs; needs root
    #[arg(long, value_name = "PACKAGE", value_parser = app::package, conflicts_with = "processes")]
    app: Option<String>,

    /// Stop after this long
    #[arg(long, value_name = "SECONDS", value_parser = values::seconds)]
    duration: Option<Duration>,

    /// Take a sample for this many bytes allocated, on average; 1 takes every block
    #[arg(long, value_name = "BYTES", default_value = "4096", value_parser = between::<1, 0xffff_ffff>)]
    sampling_interval: u64,

    /// Also count the anonymous memory that the command maps for itself
    #[arg(long)]
    mmap: bool,

    /// Follow a command with the kernel's probes, and preload no library; needs root
    #[arg(long)]
    probes: bool,

    /// Also probe malloc in this program or library; may be repeated
    #[arg(long, value_name = "FILE")]
    allocator: Vec<PathBuf>,

    /// Take a snapshot this often, besides one at each SIGUSR1 and one at the end
    #[arg(long, value_name = "MS", value_parser = between::<1, 0xffff_ffff>, help_heading = "Snapshots")]
    dump_interval: Option<u64>,

    /// Take a snapshot for each line written to this FIFO, and name it so. A missing one is made
    #[arg(long, value_name = "FIFO", help_heading = "Snapshots")]
    mark_file: Option<PathBuf>,

    #[command(flatten)]
    sections: SectionArgs,

    #[command(flatten)]
    pace: PaceArgs,

    /// A command to run and record. With -p or --app, it only sets how long to record
    #[arg(value_name = "COMMAND", trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Keeping up")]
struct PaceArgs {
    /// With probes: when the recorder falls behind, pause the target, and do not drop samples. A
    /// command with the preloaded library always waits
    #[arg(long)]
    block_client: bool,

    /// Give up pausing once one pause has lasted this long
    #[arg(long, value_name = "MS", default_value = "5000", value_parser = between::<1, 0xffff_ffff>)]
    block_client_timeout: u64,

    /// How much stack is copied at each allocation, up to 63K
    #[arg(long, value_name = "BYTES", default_value = "32K", value_parser = between::<8, 0xfc00>)]
    stack_size: u64,

    /// Use probes, with this many pages in each CPU's ring, a power of two
    #[arg(short = 'm', value_name = "PAGES", value_parser = pages)]
    ring_pages: Option<usize>,

    /// Use probes, with at most this much memory for samples that wait to be unwound [default: 256M]
    #[arg(long, value_name = "BYTES", value_parser = between::<1, { isize::MAX as u64 }>)]
    user_buffer_size: Option<u64>,
}

pub fn run(args: Args, cmdline: &[OsString]) -> Result<()> {
    ensure!(
        !args.processes.is_empty() || args.app.is_some() || !args.command.is_empty(),
        "there is nothing to record: give a command, -p or --app"
    );
    let for_probes = [
        (!args.processes.is_empty(), "-p"),
        (args.app.is_some(), "--app"),
        (args.probes, "--probes"),
        (!args.allocator.is_empty(), "--allocator"),
        (args.sections.has_functions(), "--section-function"),
        (args.pace.ring_pages.is_some(), "-m"),
        (args.pace.user_buffer_size.is_some(), "--user-buffer-size"),
    ];
    let needs_probes = for_probes.into_iter().find(|it| it.0).map(|it| it.1);
    if let Some(flag) = needs_probes {
        ensure!(!args.mmap, "--mmap needs the preloaded library, but {flag} is for probes");
        ensure!(
            system::is_root(),
            "{flag} puts uprobes on malloc and free, which needs root; use sudo, or `adb root`"
        );
    }
    let signals = Signals::install()?;
    let interval = args.dump_interval.map(Duration::from_millis);
    let triggers = Triggers::new(interval, args.mark_file.as_deref())?;
    let facts = app::facts(args.app.as_deref(), Android::detect()?.as_ref());
    let mut running = Running::default();
    args.processes.iter().try_for_each(|process| running.add_processes(process))?;
    let targets = match &args.app {
        Some(package) => Some(collect::app::wait_for(package, &signals)?),
        None => (!args.processes.is_empty()).then_some(Targets::Running(running)),
    };
    let pace = args.pace;
    let config = Config {
        targets,
        command: args.command,
        duration: args.duration,
        allocators: args.allocator,
        sampling_interval: args.sampling_interval as u32,
        stack_size: pace.stack_size.next_multiple_of(8) as u32,
        buffers: Buffers {
            ring_pages: pace.ring_pages,
            queue_size: pace.user_buffer_size.unwrap_or(256 << 20) as usize,
            may_cut_stacks: true,
            trace: None,
        },
        blocks_client: pace.block_client,
        longest_pause: Duration::from_millis(pace.block_client_timeout),
        uses_probes: needs_probes.is_some(),
        follows_mmap: args.mmap,
        triggers,
        sections: args.sections.request()?,
    };
    let output = Output {
        path: args.output,
        compression: args.compresses.then_some(3),
        size_limit: None,
        flight: None,
        has_build_ids: true,
        has_symbols: true,
        has_kallsyms: false,
        symfs: None,
        cmdline: super::record::as_stored(cmdline),
        extra_meta: facts.into_iter().collect(),
    };
    heap::run(config, output, &signals)
}
