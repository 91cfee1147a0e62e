//! Recording on the phone while the host waits.

use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use log::LevelFilter;

use super::phone::{self, SIMPLEPERF};
use super::remote_process::{Interrupts, RemoteProcess};
use super::shell::{Line, sh};
use super::{App, Phone, native_libs};
use crate::base::series::Turn;
use crate::base::stopped_by::StoppedBy;
use crate::formats::perfdata::Recording;

/// What to record, and how.
pub struct Plan {
    pub target: Target,
    /// For `simpleperf record` on the phone.
    pub options: Vec<String>,
    /// Folders of unstripped libraries, for the recorder to unwind and name with.
    pub lib_folders: Vec<PathBuf>,
}

pub enum Target {
    App(App),
    /// The processes of this name, once there is one.
    Program(String),
    Command(Vec<String>),
    Processes(Vec<u32>),
    Threads(Vec<u32>),
    System,
    /// The target is among the `record` options.
    InOptions,
}

impl Plan {
    /// Readies the phone, and gives the command that records into `output` there.
    pub(super) fn prepare(&self, phone: &Phone, output: &str, extra: &[&str]) -> Result<Line> {
        let mut words: Vec<String> = extra.iter().map(|&word| word.to_owned()).collect();
        if native_libs::sync(phone, &self.lib_folders)? {
            words.extend(["--symfs", native_libs::FOLDER].map(String::from));
        }
        // We need its `info` lines even where the user does not want to see them.
        let severity = match log::max_level() {
            LevelFilter::Trace => "verbose",
            LevelFilter::Debug => "debug",
            _ => "info",
        };
        words.extend(["--log", severity, "-o", output].map(String::from));
        words.extend_from_slice(&self.options);
        words.extend(self.target.flags(phone)?);
        Ok(sh!("{} record {}", SIMPLEPERF, words[..]))
    }

    /// The app, if it is for us to start once the recorder watches for it.
    pub(super) fn app_to_launch(&self) -> Option<&App> {
        match &self.target {
            Target::App(app) if app.launch.is_some() => Some(app),
            _ => None,
        }
    }
}

impl Target {
    fn flags(&self, phone: &Phone) -> Result<Vec<String>> {
        let list = |ids: &[u32]| ids.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
        Ok(match self {
            Target::App(app) => app.prepare(phone)?,
            Target::Program(name) => vec!["-p".into(), list(&wait_for_program(phone, name)?)],
            Target::Command(words) => [&["--".to_owned()], &words[..]].concat(),
            Target::Processes(pids) => vec!["-p".into(), list(pids)],
            Target::Threads(tids) => vec!["-t".into(), list(tids)],
            Target::System => vec!["-a".into()],
            Target::InOptions => Vec::new(),
        })
    }
}

fn wait_for_program(phone: &Phone, name: &str) -> Result<Vec<u32>> {
    let mut has_said_so = false;
    loop {
        if let Some(pids) = phone.ask(&sh!("pidof {}", name))? {
            return Ok(pids.split_whitespace().filter_map(|pid| pid.parse().ok()).collect());
        }
        if !std::mem::replace(&mut has_said_so, true) {
            log::info!("Waiting for {name} to start.");
        }
        thread::sleep(Duration::from_millis(10));
    }
}

/// Records until the recorder ends or Ctrl-C comes, and moves the result to `output`.
pub fn record(phone: &Phone, plan: &Plan, output: &Path) -> Result<()> {
    // Fail before recording if the output cannot be written.
    drop(phone::stage(output)?);
    let interrupts = Interrupts::catch()?;
    let (on_phone, status) = record_there(phone, plan, &[], &interrupts)?;
    phone.take_recording(&on_phone, output)?;
    ensure!(
        status.success(),
        "the recorder failed ({status}); what it wrote is in {}",
        output.display()
    );
    log::info!("Pulled the recording to {}.", output.display());
    Ok(())
}

/// Makes a recording for each of `turns`, until one is not whole.
pub fn record_series(
    phone: &Phone,
    plan: &Plan,
    turns: impl Iterator<Item = Turn>,
) -> Result<Vec<PathBuf>> {
    let interrupts = Interrupts::catch()?;
    let record_whole = |output: &Path| {
        ensure!(!interrupts.any_came(), "interrupted");
        let (on_phone, status) = record_there(phone, plan, &["--use-cmd-exit-code"], &interrupts)?;
        phone.take(&on_phone, output)?;
        ensure!(!interrupts.any_came(), "interrupted");
        ensure!(status.success(), "the command or the recorder failed ({status})");
        ensure!(
            Recording::open(output)?.meta.get(StoppedBy::KEY) != Some(StoppedBy::Request.name()),
            "a signal or a size limit on the phone cut it short"
        );
        Ok(())
    };
    turns.map(|turn| turn.make(record_whole).map(|()| turn.path)).collect()
}

/// Gives the recording's path on the phone, and how the recorder ended.
fn record_there(
    phone: &Phone,
    plan: &Plan,
    extra: &[&str],
    interrupts: &Interrupts,
) -> Result<(String, ExitStatus)> {
    let on_phone = phone::unique_path("data");
    let command = interrupts.fatal_during(|| plan.prepare(phone, &on_phone, extra))?;
    let recorder = RemoteProcess::start(phone, &command, interrupts)?;
    log::info!("Recording on {}. Ctrl-C stops.", phone.adb.serial());
    let app = plan.app_to_launch().filter(|_| recorder.wait_until_watching());
    if let Some(Err(error)) = app.map(|app| app.start(phone)) {
        recorder.abandon();
        let _ = phone.run(&sh!("rm -f {}", on_phone));
        return Err(error);
    }
    let ended = recorder.wait().and_then(|it| Ok((it, phone.holds(&sh!("[ -s {} ]", on_phone))?)));
    let (status, has_file) =
        ended.with_context(|| format!("what was recorded is left for `adb pull {on_phone}`"))?;
    ensure!(has_file, "nothing was recorded on the phone ({status})");
    Ok((on_phone, status))
}
