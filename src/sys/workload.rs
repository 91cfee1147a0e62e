//! The command that we run and measure.

use std::ffi::{CString, OsString};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use anyhow::{Context, Result, bail};
use bstr::{BString, ByteSlice};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use super::{Signals, check};

/// A child process that waits to run its command until its events are open.
///
/// It never outlives us: dropping this kills it, and so does our death. The kernel ties the latter
/// to the thread that forked, so fork from the main one.
pub struct Workload {
    pid: Pid,
    program: BString,
    /// A byte sent here lets the child go on.
    gate: PipeWriter,
    /// Closes when the exec succeeds, and otherwise carries its `errno`.
    exec_error: PipeReader,
    status: Option<ExitStatus>,
}

impl Workload {
    /// Forks the child for `command`, a program and its arguments.
    pub fn fork(command: &[OsString], signals: &Signals) -> Result<Workload> {
        Workload::fork_with(command, Vec::new(), signals)
    }

    /// Likewise, with `variables` set in its environment.
    pub fn fork_with(
        command: &[OsString],
        variables: Vec<(&str, OsString)>,
        signals: &Signals,
    ) -> Result<Workload> {
        let program = command.first().context("no command to run")?.as_bytes().into();
        let arguments = CStrings::new(command.iter().cloned())?;
        let inherited = std::env::vars_os().filter(|it| variables.iter().all(|set| it.0 != set.0));
        let set = variables.iter().map(|(name, value)| (name.into(), value.clone()));
        let environment =
            inherited.chain(set).map(|(name, value)| [name, value].join("=".as_ref()));
        let environment = CStrings::new(environment)?;
        let (argv, envp) = (arguments.pointers(), environment.pointers());
        let (mut gate_reader, gate) = io::pipe()?;
        let (exec_error, mut error_writer) = io::pipe()?;

        // SAFETY: the child makes only system calls, and leaves by exec or `_exit`.
        let pid = check(unsafe { libc::fork() }).context("cannot fork")?;
        if let Some(pid) = Pid::from_raw(pid) {
            return Ok(Workload { pid, program, gate, exec_error, status: None });
        }
        // SAFETY: `argv` and `envp` are null-ended arrays of C strings. `gate` is never used or
        // dropped again.
        unsafe {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            // So that the read ends if the parent died before the line above.
            libc::close(gate.as_raw_fd());
            if gate_reader.read_exact(&mut [0]).is_ok() {
                signals.restore_in_child();
                libc::execvpe(argv[0], argv.as_ptr(), envp.as_ptr());
                let errno = io::Error::last_os_error().raw_os_error().unwrap_or(0);
                let _ = error_writer.write_all(&errno.to_ne_bytes());
            }
            libc::_exit(127)
        }
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw_pid() as u32
    }

    /// The program's name without its folder, which the thread will have once it runs.
    pub fn name(&self) -> &[u8] {
        self.program.rsplit_str("/").next().unwrap_or_default()
    }

    /// Lets the command run, and returns once it does.
    pub fn start(&mut self) -> Result<()> {
        let program = &self.program;
        self.gate.write_all(&[1]).with_context(|| format!("'{program}' died before it began"))?;
        let mut errno = [0; 4];
        if self.exec_error.read_exact(&mut errno).is_ok() {
            let error = io::Error::from_raw_os_error(i32::from_ne_bytes(errno));
            let slip = likely_slip(&program.to_str_lossy()).unwrap_or_default();
            bail!("cannot run '{program}': {error}{slip}");
        }
        Ok(())
    }

    /// How the command ended, if it has. Does not wait.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.reap(WaitOptions::NOHANG)
    }

    /// Kills the command if it still runs. Gives its status if it had ended by itself.
    pub fn stop(&mut self) -> Option<ExitStatus> {
        let own_end = self.status();
        if own_end.is_none() && kill_process(self.pid, Signal::KILL).is_ok() {
            self.reap(WaitOptions::empty());
        }
        own_end
    }

    fn reap(&mut self, options: WaitOptions) -> Option<ExitStatus> {
        if self.status.is_none()
            && let Ok(Some((_, status))) = waitpid(Some(self.pid), options)
        {
            self.status = Some(ExitStatus::from_raw(status.as_raw()));
        }
        self.status
    }
}

struct CStrings(Vec<CString>);

impl CStrings {
    fn new(strings: impl Iterator<Item = OsString>) -> Result<CStrings> {
        Ok(CStrings(strings.map(|it| CString::new(it.as_bytes())).collect::<Result<_, _>>()?))
    }

    fn pointers(&self) -> Vec<*const libc::c_char> {
        self.0.iter().map(|it| it.as_ptr()).chain([std::ptr::null()]).collect()
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        self.stop();
    }
}

/// The code that a shell would give for `status`: 128 plus the signal, if one ended the process.
pub fn exit_code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}

/// An option's optional value that was taken for the command, or a program that is not on the PATH.
fn likely_slip(program: &str) -> Option<String> {
    let meant = match program {
        "table" | "html" | "flamegraph" => "--report=",
        _ if program.parse::<u8>().is_ok() => "-z=",
        _ if !program.contains('/') && Path::new(program).is_file() => "./",
        _ => return None,
    };
    Some(format!("; did you mean {meant}{program}?"))
}
