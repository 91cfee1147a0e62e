//! `--app`, and the flags by which the half of a command outside an app steers the half inside.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::parser::ValueSource;
use clap::{ArgAction, ArgMatches};

use super::targets::TargetArgs;
use crate::base::staged_file::StagedFile;
use crate::base::values;
use crate::collect::app::{self, Flag, Job, KernelUse, Output, Spool};
use crate::collect::{self, Selector, Targets};
use crate::events::{Modifiers, split_list};
use crate::sys::android::Android;
use crate::sys::{Signals, system};

/// Where apps that profile themselves look for the ids of tracepoints.
pub const TRACEPOINT_LIST: &str = "/data/local/tmp/tracepoint_events";

#[derive(clap::Args)]
pub struct AppArgs {
    /// An Android app, once it runs. Without root, it must be debuggable or profileable
    #[arg(long, value_name = "PACKAGE", value_parser = package, help_heading = "What to measure")]
    pub app: Option<String>,

    /// This process runs as the app already
    #[arg(long, hide = true)]
    pub in_app: bool,

    /// Write to this descriptor, in place of -o
    #[arg(long, value_name = "FD", hide = true, value_parser = values::unsigned::<i32>)]
    out_fd: Option<i32>,

    /// Stop once this descriptor is readable or closed
    #[arg(long, value_name = "FD", hide = true, value_parser = values::unsigned::<i32>)]
    stop_signal_fd: Option<i32>,
}

pub fn package(text: &str) -> Result<String> {
    ensure!(!text.is_empty() && !text.starts_with('-'), "expected a name such as com.example.app");
    Ok(text.to_owned())
}

impl AppArgs {
    /// Takes over the signals, with `--stop-signal-fd` as one more, and gives `--out-fd`.
    pub fn connect(&self) -> Result<(Signals, Option<File>)> {
        let take = |name, fd: Option<i32>| fd.map(|fd| take_descriptor(name, fd)).transpose();
        let (output, stop) =
            (take("--out-fd", self.out_fd)?, take("--stop-signal-fd", self.stop_signal_fd)?);
        let is_device =
            |file: &File| file.metadata().is_ok_and(|it| it.file_type().is_char_device());
        ensure!(
            !output.as_ref().is_some_and(|file| is_device(file) && !file.is_terminal()),
            "--out-fd leads to a device such as /dev/null, as it does once SELinux has denied it"
        );
        let signals = Signals::install()?;
        stop.into_iter().try_for_each(|stop| signals.stop_when_readable(stop))?;
        if Android::is_app() {
            // A core dump would show the app the kernel's addresses.
            system::forbid_core_dumps();
        }
        Ok((signals, output))
    }

    /// The app that must be measured from within, since we may not do it from here.
    pub fn out_of_reach(&self) -> Option<&str> {
        self.app.as_deref().filter(|_| !self.in_app && !system::is_root())
    }

    /// The targets that `others` choose, or else the app's processes once it has some.
    pub fn targets(&self, others: &TargetArgs, signals: &Signals) -> Result<Option<Targets>> {
        ensure!(
            others.command.is_empty() || !Android::is_app(),
            "an app may not measure a command"
        );
        match &self.app {
            Some(package) if others.is_empty() => app::wait_for(package, signals).map(Some),
            _ => others.targets(),
        }
    }

    /// What a recording's `meta_info` says about the device and the app.
    pub fn facts(&self, android: Option<&Android>) -> Vec<(String, String)> {
        facts(self.app.as_deref(), android)
    }
}

pub fn facts(package: Option<&str>, android: Option<&Android>) -> Vec<(String, String)> {
    let mut facts: Vec<_> = android.into_iter().flat_map(Android::facts).collect();
    if let Some(package) = package {
        facts.push(("app_package_name".into(), package.into()));
        let kind = android.filter(|_| system::is_root()).map(|it| app::kind(it, package));
        facts.extend(kind.map(|kind| ("app_type".into(), kind)));
    }
    facts
}

/// Runs `subcommand` within `package`, with the flags that we were given. What it prints goes to
/// `output`, if there is one.
pub fn delegate(
    package: &str,
    subcommand: &str,
    matches: &ArgMatches,
    output: Option<&File>,
    signals: &Signals,
) -> Result<()> {
    let output = output.map(File::try_clone).transpose()?.map_or(Output::Stdout, Output::Stream);
    run_within(package, subcommand, matches, output, None, signals)
}

/// The file that a subcommand makes: `-o`, which is replaced only by a whole one, or `--out-fd`.
pub struct Destination {
    staged: Option<StagedFile>,
    pub file: File,
}

impl Destination {
    pub fn open(path: &Path, out_fd: Option<File>) -> Result<Destination> {
        Ok(match out_fd {
            Some(file) => Destination { staged: None, file },
            None => {
                let (staged, file) = StagedFile::create(path)?;
                Destination { staged: Some(staged), file }
            }
        })
    }

    /// Once this succeeds, what the file was made from may be deleted.
    pub fn commit(mut self) -> Result<()> {
        if self.file.metadata().is_ok_and(|it| it.is_file()) {
            self.file.sync_all().context("cannot write the output")?;
        }
        self.staged.iter_mut().try_for_each(StagedFile::commit)
    }
}

/// Like [`delegate`], for a subcommand that makes a file. `check` may refuse that file.
pub fn delegate_file(
    package: &str,
    subcommand: &str,
    matches: &ArgMatches,
    mut destination: Destination,
    start_notice: Option<File>,
    check: impl FnOnce(&Path) -> Result<()>,
    signals: &Signals,
) -> Result<()> {
    Android::require("without root, --app")?;
    let spool = Spool::create()?;
    let output = Output::Spool(&spool);
    let outcome = run_within(package, subcommand, matches, output, start_notice, signals);
    // What a subcommand wrote before it failed may be all that is left of a recording.
    if spool.path().metadata()?.len() == 0 {
        return outcome;
    }
    if let Err(refusal) = check(spool.path()) {
        return outcome.and(Err(refusal));
    }
    let copied =
        File::open(spool.path()).and_then(|mut it| io::copy(&mut it, &mut destination.file));
    let saved = copied.context("cannot write the output").and_then(|_| destination.commit());
    saved.with_context(|| format!("the result is left in {}", spool.keep().display()))?;
    outcome
}

fn run_within(
    package: &str,
    subcommand: &str,
    matches: &ArgMatches,
    output: Output,
    start_notice: Option<File>,
    signals: &Signals,
) -> Result<()> {
    const OUTER: [&str; 6] =
        ["--app", "-o", "--out-fd", "--report", "--start_profiling_fd", "--stop-signal-fd"];
    let android = Android::require("without root, --app")?;
    let mut flags = given_flags(subcommand, matches)?;
    flags.retain(|flag| !OUTER.contains(&flag.name.as_str()));
    // The system's own simpleperf may run it, which has no such flag.
    for flag in flags.iter_mut().filter(|flag| flag.name == "--quiet") {
        *flag = Flag::new("--log", "error");
    }
    leave_tracefs_to_us(&mut flags);
    let mut kernel = KernelUse::None;
    if subcommand != "api-collect" {
        collect::check_access()?;
        kernel = event_names(&flags)
            .iter()
            .map(|it| kernel_use(it))
            .max()
            .unwrap_or(KernelUse::Included);
    }
    let list = list_tracepoints(&flags)?;
    flags.extend(list.iter().map(|list| Flag::new("--tracepoint-events", &list.0)));
    Job { subcommand, flags, kernel, output, start_notice }.run(&android, package, signals)
}

/// Replaces the flags that need the trace buffer by what is left of them to do inside the app.
fn leave_tracefs_to_us(flags: &mut Vec<Flag>) {
    let has = |names: &[&str]| flags.iter().any(|flag| names.contains(&flag.name.as_str()));
    let (has_wakers, mut added) = (has(&["--wakers"]), Vec::new());
    if has(&["--wakers", "--sections"]) && !has(&["-e", "--group"]) {
        added.push(Flag::new("-e", "cpu-clock"));
    }
    if has_wakers {
        let stacks = (!has(&["--call-graph"])).then_some("-g");
        added.extend(
            stacks.into_iter().chain(["--trace-offcpu", Flag::WAKER_STACKS]).map(Flag::bare),
        );
    }
    flags.retain(|flag| !["--wakers", "--sections"].contains(&flag.name.as_str()));
    flags.extend(added);
}

pub fn take_descriptor(name: &str, fd: i32) -> Result<File> {
    system::inherited_file(fd).with_context(|| format!("{name} {fd} is not open"))
}

/// The events that `flags` name, with their modifiers.
fn event_names(flags: &[Flag]) -> Vec<String> {
    let mut names = Vec::new();
    for Flag { name, words } in flags {
        match (name.as_str(), &words[..]) {
            ("--trace-offcpu", _) => names.push("sched:sched_switch".to_owned()),
            (Flag::WAKER_STACKS, _) => names.push("sched:sched_waking".to_owned()),
            ("-e" | "--group" | "--add-counter", [_, list]) => {
                names.extend(split_list(&list.to_string_lossy()).map(str::to_owned));
            }
            _ => {}
        }
    }
    names
}

fn kernel_use(event: &str) -> KernelUse {
    let suffix = event.split_once(':').map_or("", |(_, suffix)| suffix);
    // What follows a colon and is no modifier is a tracepoint's name.
    if Modifiers::parse(suffix).is_err() || suffix.contains('k') {
        KernelUse::Required
    } else if suffix.contains('u') {
        KernelUse::None
    } else {
        KernelUse::Included
    }
}

/// The flags on the command line, in order, each in the one spelling that the reference has too.
fn given_flags(subcommand: &str, matches: &ArgMatches) -> Result<Vec<Flag>> {
    let mut root = crate::cli::command();
    root.build();
    let definitions =
        root.find_subcommand(subcommand).into_iter().flat_map(|it| it.get_arguments());
    let mut flags = Vec::new();
    for arg in definitions {
        let id = arg.get_id().as_str();
        if matches.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        let (long, short) = (arg.get_long(), arg.get_short());
        let name = long.map(|it| format!("--{it}")).or(short.map(|it| format!("-{it}")));
        let name = name.context("without root, --app rules out a command; use --duration")?;
        let mut positions = matches.indices_of(id).into_iter().flatten();
        for values in matches.get_raw_occurrences(id).into_iter().flatten() {
            let values: Vec<&OsStr> = values.collect();
            let (position, value) =
                (positions.nth(values.len().saturating_sub(1)), values.join(OsStr::new(",")));
            let words = match arg.get_action() {
                ArgAction::Count => vec![(&name).into(); matches.get_count(id).into()],
                action if !action.takes_values() => vec![(&name).into()],
                _ if arg.is_require_equals_set() => {
                    vec![[name.as_ref(), &*value].join("=".as_ref())]
                }
                _ => vec![(&name).into(), value],
            };
            flags.push((position, Flag { name: name.clone(), words }));
        }
    }
    flags.sort_by_key(|&(position, _)| position);
    Ok(flags.into_iter().map(|(_, flag)| flag).collect())
}

/// A file that is removed when this is dropped.
pub struct Transient(pub PathBuf);

impl Drop for Transient {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

/// An app may not read tracefs, so this lists the tracepoints that `flags` need, if they need any.
fn list_tracepoints(flags: &[Flag]) -> Result<Option<Transient>> {
    if flags.iter().any(|flag| flag.name == "--tracepoint-events") {
        return Ok(None);
    }
    let name = |event: String| {
        let mut parts = event.split(':');
        Some(format!("{}:{}", parts.next()?, parts.next()?))
    };
    let list = tracepoint_list(event_names(flags).into_iter().filter_map(name));
    let file = || {
        let file = Transient(format!("{TRACEPOINT_LIST}.{}", std::process::id()).into());
        publish(&file.0, &list).map(|()| file)
    };
    (!list.is_empty()).then(file).transpose()
}

/// A line for each of `names` that is a tracepoint that we can see.
pub fn tracepoint_list(names: impl IntoIterator<Item = String>) -> String {
    let tracepoints = Selector::new().catalog.tracepoints;
    let found = names.into_iter().filter_map(|name| tracepoints.find(&name).ok()?);
    found.map(|event| format!("{} {}", event.name, event.config)).collect::<Vec<_>>().join("\n")
}

/// Writes a file that apps can read.
pub fn publish(path: &Path, text: &str) -> Result<()> {
    let (mut staged, mut file) = StagedFile::create(path)?;
    let written = file.write_all(text.as_bytes());
    written
        .and_then(|()| file.set_permissions(PermissionsExt::from_mode(0o644)))
        .with_context(|| format!("cannot write {}", path.display()))?;
    staged.commit()
}
