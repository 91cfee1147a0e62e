//! Sending what is longer than the window through the user's pager.

use std::env;
use std::io::{self, IsTerminal, Write};
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::Arc;

use anyhow::Result;

use crate::base::{logger, terminal, text};

/// Calls `write` with `out`, or with a pager in front of it if a person is at the terminal.
pub fn paged(
    out: &mut dyn Write,
    write: impl FnOnce(&mut dyn Write) -> Result<ExitCode>,
) -> Result<ExitCode> {
    let window = terminal::stdout().filter(|_| io::stdin().is_terminal());
    let Some(window) = window else { return write(out) };
    // Until after the pager, which would scroll them out of view.
    let _messages = (!log::log_enabled!(log::Level::Debug)).then(logger::hold);
    let mut pager = Pager { out, window, state: State::Waiting(Vec::new()), was_quit: false };
    let result = write(&mut pager);
    match pager.state {
        State::Waiting(text) => pager.out.write_all(&text).and_then(|()| pager.out.flush())?,
        State::Paging(mut child) => _ = child.wait(),
        State::Direct => pager.out.flush()?,
    }
    if pager.was_quit { result.or(Ok(ExitCode::SUCCESS)) } else { result }
}

struct Pager<'a> {
    out: &'a mut dyn Write,
    window: terminal::Size,
    state: State,
    was_quit: bool,
}

enum State {
    /// All so far, which fits the window.
    Waiting(Vec<u8>),
    Paging(Child),
    /// There is no pager.
    Direct,
}

fn start() -> Option<Child> {
    let line = ["SIMPLEPERF_PAGER", "PAGER"].into_iter().find_map(|name| env::var(name).ok());
    let words = shlex::split(line.as_deref().unwrap_or("less"))?;
    let (program, arguments) = words.split_first()?;
    // Colours pass, and the text stays on the screen.
    let options = env::var("LESS").map_or("-FRX".into(), |own| own + " -R");
    let child =
        Command::new(program).args(arguments).env("LESS", options).stdin(Stdio::piped()).spawn();
    match (&child, line) {
        (Ok(_), _) => {}
        (Err(error), Some(_)) => log::warn!("cannot start the pager {program}: {error}"),
        (Err(_), None) => {
            log::info!("To read from the top, set PAGER, or use `simpleperf browse`.")
        }
    }
    // Ctrl-C is now the pager's. If it ended us, the shell and the pager would both read keys.
    child
        .ok()
        .inspect(|_| _ = signal_hook::flag::register(signal_hook::consts::SIGINT, Arc::default()))
}

impl Write for Pager<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.state {
            State::Waiting(text) => {
                text.extend_from_slice(bytes);
                let terminal::Size { columns, rows } = self.window;
                let lines = text.iter().filter(|&&byte| byte == b'\n').count();
                if lines >= rows.into() || text.len() > 2 * usize::from(columns) * usize::from(rows)
                {
                    let text = std::mem::take(text);
                    self.state = start().map_or(State::Direct, State::Paging);
                    self.write_all(&text)?;
                }
            }
            State::Paging(child) => {
                let text = text::harmless_but_painted(bytes);
                let written =
                    child.stdin.iter_mut().try_for_each(|it| it.write_all(text.as_bytes()));
                self.was_quit |= written.is_err();
                written?;
            }
            State::Direct => self.out.write_all(bytes)?,
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
