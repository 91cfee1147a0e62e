//! `--app`, and the flags by which the half of a command outside an app steers the half inside.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::parser::ValueSource;
use clap::{ArgAction, ArgMatches};

use super::measure::TargetArgs;
use super::values;
use crate::collect::app::{self, Flag, Sandbox};
use crate::collect::{self, Selector, Targets};
use crate::sort;
use crate::staged_file::StagedFile;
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
        let take = |name: &str, fd: Option<i32>| {
            let take =
                |fd| system::inherited_file(fd).with_context(|| format!("{name} {fd} is not open"));
            fd.map(take).transpose()
        };
        let (output, stop) =
            (take("--out-fd", self.out_fd)?, take("--stop-signal-fd", self.stop_signal_fd)?);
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

/// Runs `subcommand` within `package`, with the flags that we were given but for `ours`.
pub fn delegate(
    package: &str,
    subcommand: &str,
    matches: &ArgMatches,
    ours: &[&str],
    output: Option<&File>,
    signals: &Signals,
) -> Result<()> {
    let android = Android::require("without root, --app")?;
    let mut flags = given_flags(subcommand, matches)?;
    flags.retain(|flag| {
        let name = flag.name.as_str();
        !["--app", "-o", "--out-fd", "--stop-signal-fd"].contains(&name) && !ours.contains(&name)
    });
    if subcommand != "api-collect" {
        collect::check_access()?;
    }
    let sandbox = Sandbox::enter(&android, package)?;
    let list = list_tracepoints(&flags)?;
    flags.extend(list.iter().map(|list| Flag::new("--tracepoint-events", &list.0)));
    let notice = matches.try_get_one::<i32>("start_profiling_fd").ok().flatten().copied();
    sandbox.run(subcommand, flags, output, notice.as_slice(), signals)
}

/// Gives `fill` a file that takes the place of `path` only if it gets any contents.
pub fn replace(path: &Path, fill: impl FnOnce(&File) -> Result<()>) -> Result<()> {
    let (mut staged, file) = StagedFile::create(path)?;
    let filled = fill(&file);
    if file.metadata()?.len() > 0 {
        staged.commit()?;
    }
    filled
}

/// The flags on the command line, in order, each in the one spelling that the reference has too.
fn given_flags(subcommand: &str, matches: &ArgMatches) -> Result<Vec<Flag>> {
    let mut root = super::command();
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
    sort::by_key(&mut flags, |&(position, _)| position);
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
    let mut events = String::new();
    for Flag { name, words } in flags {
        match (name.as_str(), &words[..]) {
            ("--tracepoint-events", _) => return Ok(None),
            ("--trace-offcpu", _) => events += "sched:sched_switch,",
            ("-e" | "--group" | "--add-counter", [_, list]) => {
                events += &format!("{},", list.to_string_lossy());
            }
            _ => {}
        }
    }
    let name = |event: &str| {
        let mut parts = event.split(':');
        Some(format!("{}:{}", parts.next()?, parts.next()?))
    };
    let list = tracepoint_list(events.split(',').filter_map(name));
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
