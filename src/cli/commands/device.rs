//! `simpleperf device`

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgGroup, Subcommand};

use crate::base::series::Series;
use crate::base::values;
use crate::cli::args::phone::{CacheArgs, ConnectionArgs, LibArgs, RootArgs};
use crate::cli::show::{self, View};
use crate::device::cache::{self, Needs, Scope};
use crate::device::self_profiling::{self, Limits};
use crate::device::{self, App, Launch, Phone, Plan, Target, detached};

const RECORD_OPTIONS: &str = "-e task-clock:u -f 1000 -g --duration 10";
const START_OPTIONS: &str = "-e task-clock:u -g";

/// Record on an Android phone from this computer, through adb
#[derive(clap::Args)]
#[command(
    disable_help_subcommand = true,
    subcommand_value_name = "ACTION",
    subcommand_help_heading = "Actions",
    after_help = "Examples:
  simpleperf device record --app com.example.app --launch --report
  simpleperf device record -r '-g -f 500' -- /data/local/tmp/program its arguments
  simpleperf device run stat --app com.example.app --duration 5"
)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,

    #[command(flatten)]
    connection: ConnectionArgs,

    /// The folder with ABI/simpleperf [default: $SIMPLEPERF_PHONE_BINARIES, or `android` near this program]
    #[arg(long, value_name = "DIR", global = true, help_heading = "Phone")]
    phone_binaries: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Action {
    /// Record, pull the recording, and gather its binaries
    Record {
        #[command(flatten)]
        plan: PlanArgs,
        #[command(flatten)]
        result: ResultArgs,
        /// Make N recordings, as run-001.data and so on in the folder that -o names
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Repeated runs")]
        #[arg(requires = "output", conflicts_with_all = ["report", "size_limit"])]
        repeat: Option<u32>,
        /// Add to the runs that the folder already has
        #[arg(long, requires = "repeat", help_heading = "Repeated runs")]
        append: bool,
    },
    /// Start a recording that goes on while the cable is out
    Start {
        #[command(flatten)]
        plan: PlanArgs,
    },
    /// Stop that recording, pull it, and gather its binaries
    Stop {
        #[command(flatten)]
        libs: LibArgs,
        #[command(flatten)]
        result: ResultArgs,
    },
    /// Run any subcommand of simpleperf on the phone, in /data/local/tmp
    Run {
        /// As root, through `adb root` or `su`
        #[arg(long)]
        root: bool,
        /// The subcommand and its arguments
        #[arg(value_name = "ARGUMENT", trailing_var_arg = true)]
        arguments: Vec<String>,
    },
    /// Let an app record itself through the app API
    Prepare(PrepareArgs),
    /// Fetch the recordings that an app made of itself, and list them
    Collect {
        /// The app
        #[arg(short = 'p', long, value_name = "PACKAGE")]
        app: Option<String>,
        /// The folder to put them in
        #[arg(short, long, value_name = "DIR", default_value = "simpleperf_data")]
        out_dir: PathBuf,
    },
}

#[derive(clap::Args)]
#[command(next_help_heading = "What to record", group = ArgGroup::new("target"), group = ArgGroup::new("way"))]
struct PlanArgs {
    /// An app, once it runs
    #[arg(short = 'p', long, value_name = "PACKAGE", group = "target")]
    app: Option<String>,

    /// (-np) The processes of this name, once there is one
    #[arg(long, alias = "native_program", value_name = "NAME", group = "target")]
    native_program: Option<String>,

    /// (-cmd) A command, in one argument
    #[arg(long, value_name = "COMMAND", group = "target")]
    cmd: Option<String>,

    /// A command, word by word
    #[arg(last = true, value_name = "COMMAND", group = "target")]
    command: Vec<String>,

    /// These processes
    #[arg(long, num_args = 1.., value_delimiter = ',', value_parser = values::id, group = "target")]
    pid: Vec<u32>,

    /// These threads
    #[arg(long, num_args = 1.., value_delimiter = ',', value_parser = values::id, group = "target")]
    tid: Vec<u32>,

    /// Everything; needs root
    #[arg(long, alias = "system_wide", group = "target")]
    system_wide: bool,

    /// Start the app afresh, as its icon does
    #[arg(long, group = "way")]
    launch: bool,

    /// Start the app afresh with this activity, such as .MainActivity
    #[arg(short, long, value_name = "CLASS", group = "way")]
    activity: Option<String>,

    /// Start the app afresh with this class of instrumentation tests
    #[arg(short, long, value_name = "CLASS", group = "way")]
    test: Option<String>,

    /// First compile the app's Java code, which Android 7 and 8 need for its names
    #[arg(long, alias = "compile_java_code")]
    compile_java_code: bool,

    /// Record a debuggable app too, which is refused from Android 12 on
    #[arg(long, alias = "unrepresentative_profile_debug_app")]
    unrepresentative_profile_debug_app: bool,

    /// Options for `simpleperf record`, in one argument [default: -e task-clock:u -f 1000 -g
    /// --duration 10; for start, -e task-clock:u -g]
    #[arg(
        short,
        long,
        alias = "record_options",
        value_name = "OPTIONS",
        allow_hyphen_values = true,
        help_heading = "How to record"
    )]
    record_options: Option<String>,

    /// Stop once the records take this much, such as 100M
    #[arg(long, alias = "size_limit", value_name = "BYTES", value_parser = values::unsigned::<u64>, help_heading = "How to record")]
    size_limit: Option<u64>,

    #[command(flatten, next_help_heading = "How to record")]
    libs: LibArgs,

    #[command(flatten)]
    root: RootArgs,
}

impl PlanArgs {
    fn plan(&self, default_options: &str) -> Result<Plan> {
        let options = self.record_options.as_deref().unwrap_or(default_options);
        let mut options = device::split_words(options).context("cannot split -r into words")?;
        ensure!(
            !options.iter().any(|word| word == "-o"),
            "-r may not have -o; give -o to `device record` or `device stop`"
        );
        if let Some(bytes) = self.size_limit {
            options.splice(..0, ["--size-limit".to_owned(), bytes.to_string()]);
        }
        Ok(Plan { target: self.target()?, options, lib_folders: self.libs.folders.clone() })
    }

    fn target(&self) -> Result<Target> {
        let launch = (self.launch.then_some(Launch::Main))
            .or(self.activity.clone().map(Launch::Activity))
            .or(self.test.clone().map(Launch::Test));
        let compiles_java = self.compile_java_code;
        if let Some(package) = self.app.clone() {
            let allows_debug_build = self.unrepresentative_profile_debug_app;
            return Ok(Target::App(App { package, launch, compiles_java, allows_debug_build }));
        }
        ensure!(
            launch.is_none() && !compiles_java,
            "--launch, --activity, --test and --compile-java-code need --app"
        );
        Ok(if let Some(name) = &self.native_program {
            Target::Program(name.clone())
        } else if let Some(line) = &self.cmd {
            Target::Command(device::split_words(line).context("cannot split -cmd into words")?)
        } else if !self.command.is_empty() {
            Target::Command(self.command.clone())
        } else if !self.pid.is_empty() {
            Target::Processes(self.pid.clone())
        } else if !self.tid.is_empty() {
            Target::Threads(self.tid.clone())
        } else if self.system_wide {
            Target::System
        } else if self.record_options.is_some() {
            Target::InOptions
        } else {
            bail!(
                "say what to record: --app, --native-program, --pid, --tid, --system-wide, or a \
                 command after --"
            )
        })
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
struct ResultArgs {
    /// The file to write on this computer
    #[arg(short, long, aliases = ["perf_data_path", "perf-data-path"], value_name = "FILE", default_value = "perf.data")]
    output: PathBuf,

    /// When recording ends, show the result
    #[arg(long, value_name = "VIEW", num_args = 0..=1, require_equals = true, default_missing_value = "table")]
    report: Option<View>,

    /// (-nb) Do not gather the recording's binaries
    #[arg(long, alias = "skip_collect_binaries")]
    skip_collect_binaries: bool,

    #[command(flatten)]
    cache: CacheArgs,
}

impl ResultArgs {
    fn deliver(
        &self,
        recording: &Path,
        phone: &Phone,
        lib_folders: &[PathBuf],
        out: &mut dyn Write,
    ) -> Result<()> {
        let folder = &self.cache.cache_folder;
        if !self.skip_collect_binaries {
            Needs::of(recording, Scope::Sampled)
                .and_then(|needs| cache::fill(folder, &needs, lib_folders, Some(phone)))
                .with_context(|| {
                    format!("{} was pulled, but not all of its binaries", recording.display())
                })?;
        }
        let symfs = Some(folder.as_path()).filter(|folder| folder.is_dir());
        self.report.iter().try_for_each(|&view| show::show(view, recording, symfs, out))
    }
}

#[derive(clap::Args)]
struct PrepareArgs {
    /// The app
    #[arg(short = 'p', long, value_name = "PACKAGE")]
    app: Option<String>,

    /// From Android 13, allow it for this long, even after a reboot
    #[arg(short, long)]
    days: Option<u32>,

    /// The most samples a second that the kernel is to allow
    #[arg(long, value_name = "RATE", default_value_t = 100_000)]
    max_sample_rate: u32,

    /// The share of CPU time that it may spend sampling
    #[arg(long, value_name = "PERCENT", default_value_t = 25, value_parser = clap::value_parser!(u32).range(..=100))]
    max_cpu_percent: u32,

    /// The memory that it may lock for samples; the default is 4 MiB for each of 8 CPUs
    #[arg(long, value_name = "KB", default_value_t = (1024 + 1) * 4 * 8)]
    max_memory_in_kb: u32,
}

pub fn run(args: Args, out: &mut dyn Write) -> Result<ExitCode> {
    let connect = || args.connection.connect();
    let install = |phone: &Phone| phone.install(args.phone_binaries.as_deref());
    let need_app = |app: Option<String>| app.context("name the app with --app");
    match args.action.context("say what to do: record, start, stop, run, prepare or collect")? {
        Action::Record { plan: wanted, result, repeat, append } => {
            let plan = wanted.plan(RECORD_OPTIONS)?;
            let series = repeat.map(|rounds| Series {
                folder: result.output.clone(),
                extension: "data",
                rounds: rounds as usize,
                has_two_sides: false,
                appends: append,
            });
            let turns = series.as_ref().map(Series::begin).transpose()?;
            let mut phone = connect()?;
            wanted.root.apply(&mut phone)?;
            install(&phone)?;
            let recordings = match turns {
                Some(turns) => device::record_series(&phone, &plan, turns)?,
                None => device::record(&phone, &plan, &result.output)
                    .map(|()| vec![result.output.clone()])?,
            };
            recordings
                .iter()
                .try_for_each(|it| result.deliver(it, &phone, &plan.lib_folders, out))?;
        }
        Action::Start { plan: wanted } => {
            let plan = wanted.plan(START_OPTIONS)?;
            let mut phone = connect()?;
            detached::check_idle(&phone)?;
            wanted.root.apply(&mut phone)?;
            install(&phone)?;
            detached::start(&phone, &plan)?;
        }
        Action::Stop { libs, result } => {
            let mut phone = connect()?;
            detached::stop(&mut phone, &result.output)?;
            result.deliver(&result.output, &phone, &libs.folders, out)?;
        }
        Action::Run { root, arguments } => {
            let mut phone = connect()?;
            ensure!(
                !root || phone.gain_root()?,
                "this phone allows neither `adb root` nor `su`; leave out --root"
            );
            install(&phone)?;
            return device::run(&phone, &arguments).map(ExitCode::from);
        }
        Action::Prepare(wanted) => {
            let (package, phone) = (need_app(wanted.app)?, connect()?);
            let limits = Limits {
                sample_rate: wanted.max_sample_rate,
                cpu_percent: wanted.max_cpu_percent,
                memory_kb: wanted.max_memory_in_kb,
            };
            install(&phone)?;
            self_profiling::prepare(&phone, &package, wanted.days, &limits)?;
        }
        Action::Collect { app, out_dir } => {
            let (package, phone) = (need_app(app)?, connect()?);
            install(&phone)?;
            let paths = self_profiling::collect(&phone, &package, &out_dir)?;
            if paths.is_empty() {
                log::warn!("{package} has no recordings");
            }
            paths.iter().try_for_each(|path| writeln!(out, "{}", path.display()))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The NDK's scripts have long options with one dash, which clap cannot express.
pub fn respell_script_options(mut words: Vec<OsString>) -> Vec<OsString> {
    let is_value = |before: &OsString| ["--log", "-r", "--cmd"].iter().any(|it| before == it);
    let is_subcommand =
        |&at: &usize| !words[at].as_encoded_bytes().starts_with(b"-") && !is_value(&words[at - 1]);
    let subcommand = (1..words.len()).find(is_subcommand);
    let Some(start) = subcommand.filter(|&at| words[at] == "device" || words[at] == "binary-cache")
    else {
        return words;
    };
    let mut has_action = words[start] != "device";
    for at in start + 1..words.len() {
        let respelt = match words[at].to_str().unwrap_or_default() {
            _ if is_value(&words[at - 1]) => continue,
            "--" => break,
            "run" if !has_action => break,
            "record" | "start" | "stop" => {
                has_action = true;
                continue;
            }
            "-np" => "--native-program",
            "-cmd" => "--cmd",
            "-lib" => "--native-lib-dir",
            "-nb" => "--skip-collect-binaries",
            _ => continue,
        };
        words[at] = respelt.into();
    }
    words
}
