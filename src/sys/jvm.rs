//! HotSpot's attach protocol, by which `jcmd` gives commands to a running JVM.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::net::sockopt::socket_peercred;
use rustix::process::{Pid, Signal, kill_process};

use super::procfs;
use crate::base::text;

const TIMEOUT: Duration = Duration::from_secs(5);

/// Runs a diagnostic command in the JVM of process `pid`, and returns its output.
pub fn run_command(pid: u32, command: &str) -> Result<String> {
    let process = Pid::from_raw(pid as i32).context("there is no such process")?;
    let inner_pid = procfs::inner_pid(pid).unwrap_or(pid);
    let tmp = format!("/proc/{}/root/tmp", procfs::live_thread(pid));
    let socket = format!("{tmp}/.java_pid{inner_pid}");
    // An earlier JVM with this pid may have left its socket, and anyone may write to /tmp.
    let connect = || {
        let stream = UnixStream::connect(&socket).ok()?;
        (socket_peercred(&stream).ok()?.pid == process).then_some(stream)
    };
    let mut stream = match connect() {
        Some(stream) => stream,
        None => {
            start_listener(process, Path::new(&format!("{tmp}/.attach_pid{inner_pid}")), connect)?
        }
    };
    stream.set_read_timeout(Some(TIMEOUT))?;
    // The protocol's version, the operation, and its three arguments.
    stream.write_all(format!("1\0jcmd\0{command}\0\0\0").as_bytes())?;
    let mut answer = Vec::new();
    stream.take(1 << 20).read_to_end(&mut answer).context("it does not answer")?;
    let answer = text::lossy(&answer);
    let (status, output) = answer.split_once('\n').context("it refuses this user")?;
    ensure!(status == "0", "{}", output.lines().next().unwrap_or(status));
    Ok(output.into())
}

/// A JVM begins to listen if it gets SIGQUIT while the file `request` exists.
fn start_listener(
    process: Pid,
    request: &Path,
    connect: impl Fn() -> Option<UnixStream>,
) -> Result<UnixStream> {
    ensure!(
        procfs::catches_signal(process.as_raw_pid() as u32, libc::SIGQUIT),
        "it does not listen, and the signal that asks it to would end it"
    );
    let is_ours = File::create_new(request).is_ok();
    ensure!(request.exists(), "cannot create {}", request.display());
    let wait = || {
        kill_process(process, Signal::QUIT)?;
        let deadline = Instant::now() + TIMEOUT;
        loop {
            std::thread::sleep(Duration::from_millis(10));
            if let Some(stream) = connect() {
                return Ok(stream);
            }
            ensure!(procfs::is_alive(process.as_raw_pid() as u32), "it has exited");
            ensure!(
                Instant::now() < deadline,
                "it does not listen, as with -XX:+DisableAttachMechanism"
            );
        }
    };
    let stream = wait();
    if is_ours {
        let _ = fs::remove_file(request);
    }
    stream
}
