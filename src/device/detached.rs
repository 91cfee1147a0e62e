//! A recording that goes on while the cable is out. Its whole state is in files on the phone, so
//! any host can stop it.

use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::remote_process::{WAITING_FOR_APP, show_message};
use super::shell::{Line, sh};
use super::{Phone, Plan, phone};

const DATA: &str = "/data/local/tmp/simpleperf-detached.data";
const LOG: &str = "/data/local/tmp/simpleperf-detached.log";
const PID: &str = "/data/local/tmp/simpleperf-detached.pid";
/// The recorder writes here when sampling begins.
const STARTED: &str = "/data/local/tmp/simpleperf-detached.started";

const POLL_TIME: Duration = Duration::from_millis(100);

/// After a reboot, the pid may be another process's.
fn is_running() -> Line {
    sh!("tr '\\0' ' ' </proc/$(cat {})/cmdline | grep -qF {}", PID, DATA)
}

/// Refuses to go on while an earlier recording runs, or waits to be pulled.
pub fn check_idle(phone: &Phone) -> Result<()> {
    ensure!(
        !phone.holds(&sh!("[ -e {} ]", PID))?,
        "{} has a recording that was started earlier; `simpleperf device stop` ends and pulls it",
        phone.adb.serial()
    );
    Ok(())
}

/// Returns once the recorder samples, or watches for an app that the user is to start.
pub fn start(phone: &Phone, plan: &Plan) -> Result<()> {
    let command = plan.prepare(phone, DATA, &["--start_profiling_fd", "3"])?;
    remove_state(phone)?;
    phone.run(&sh!(
        "rm -f {}; trap '' HUP; {} </dev/null >{} 2>&1 3>{} & echo $! >{}",
        DATA,
        command,
        LOG,
        STARTED,
        PID
    ))?;
    let is_ready = sh!("[ -s {} ] || grep -qF {} {}", STARTED, WAITING_FOR_APP, LOG);
    wait_until(phone, &is_ready)?;
    if let Some(app) = plan.app_to_launch() {
        if let Err(error) = app.start(phone) {
            end(phone)?;
            remove_state(phone)?;
            return Err(error);
        }
        wait_until(phone, &sh!("[ -s {} ]", STARTED))?;
    }
    log::info!("Recording. The cable may come out; `simpleperf device stop` pulls the result.");
    Ok(())
}

/// Waits for `condition`, or else for the recorder to fail.
fn wait_until(phone: &Phone, condition: &Line) -> Result<()> {
    // A process has no command line in the middle of `exec`, so one miss proves nothing.
    let mut misses = 0;
    while !phone.holds(condition)? {
        if misses == 2 {
            show_log(phone)?;
            remove_state(phone)?;
            bail!("the recorder ended before it had begun to record");
        }
        misses = if phone.holds(&is_running())? { 0 } else { misses + 1 };
        thread::sleep(POLL_TIME);
    }
    Ok(())
}

/// Ends the recording if it still runs, and moves it to `output`.
pub fn stop(phone: &mut Phone, output: &Path) -> Result<()> {
    drop(phone::stage(output)?);
    ensure!(
        phone.holds(&sh!("[ -e {} ]", PID))?,
        "{} has no recording to stop; `simpleperf device start` begins one",
        phone.adb.serial()
    );
    ensure!(
        phone.is_root() || phone.holds(&sh!("[ -O {} ]", PID))? || phone.gain_root_by_su(),
        "the recording was started as root; run `adb root` first"
    );
    if !end(phone)? {
        log::info!("The recording had already ended.");
    }
    show_log(phone)?;
    let has_file = phone.holds(&sh!("[ -s {} ]", DATA))?;
    if has_file {
        phone.take_recording(DATA, output)?;
    }
    remove_state(phone)?;
    ensure!(has_file, "nothing was recorded on the phone");
    log::info!("Pulled the recording to {}.", output.display());
    Ok(())
}

/// Lets the recorder finish its file, and says whether it was still running.
fn end(phone: &Phone) -> Result<bool> {
    let was_running = phone.holds(&sh!("{} && kill $(cat {})", is_running(), PID))?;
    while phone.holds(&is_running())? {
        thread::sleep(POLL_TIME);
    }
    Ok(was_running)
}

fn show_log(phone: &Phone) -> Result<()> {
    phone.ask(&sh!("cat {}", LOG))?.unwrap_or_default().lines().for_each(show_message);
    Ok(())
}

fn remove_state(phone: &Phone) -> Result<()> {
    phone.run(&sh!("rm -f {} {} {}", LOG, STARTED, PID)).map(drop)
}
