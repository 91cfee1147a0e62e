//! A process of known shape to look at, and a terminal to look from.

use std::time::{Duration, Instant};

use super::{Background, SIMPLEPERF, Scratch, Skip, tool};

/// `tests/programs/changing_load.c`, once it runs. Root gets it ahead of other work.
pub fn start(scratch: &Scratch, arguments: &str) -> Background {
    let program = scratch.compile("changing_load.c", "");
    let mut load = Background::spawn(scratch.command(program, arguments));
    assert_eq!(load.read_line(), "running");
    load
}

/// A shell in a tmux server of its own, in which `$S` is simpleperf.
pub struct Tmux<'a>(&'a Scratch);

impl Tmux<'_> {
    pub fn start(scratch: &Scratch) -> Result<Tmux<'_>, Skip> {
        Tmux::sized(scratch, 150, 30)
    }

    pub fn sized(scratch: &Scratch, columns: u16, rows: u16) -> Result<Tmux<'_>, Skip> {
        tool("tmux")?;
        let tmux = Tmux(scratch);
        tmux.run(&format!(
            "-f /dev/null new-session -d -x {columns} -y {rows} -e 'S={SIMPLEPERF}' -e PS1=ready: \
             env -u NO_COLOR -u PAGER -u LESS sh -i"
        ));
        tmux.wait_for("ready:");
        Ok(tmux)
    }

    pub fn run(&self, line: &str) -> String {
        self.0.exec("tmux", &format!("-u -S tmux.socket {line}")).ok()
    }

    /// Presses keys, by tmux's names for them.
    pub fn press(&self, keys: &str) {
        self.run(&format!("send-keys {keys}"));
    }

    pub fn enter(&self, line: &str) {
        self.press(&format!("'{line}' Enter"));
    }

    /// The screen, once `is_right` holds for it.
    #[track_caller]
    pub fn wait_until(&self, is_right: impl Fn(&str) -> bool) -> String {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let screen = self.run("capture-pane -p");
            if is_right(&screen) {
                return screen;
            }
            assert!(Instant::now() < deadline, "the screen stayed at:\n{screen}");
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        self.wait_until(|screen| screen.contains(text))
    }

    /// What a command leaves on the screen, from its first line on.
    #[track_caller]
    pub fn output(&self, line: &str) -> String {
        self.enter(r#"printf "\033c""#);
        self.wait_until(|screen| screen.trim() == "ready:");
        self.enter(line);
        let screen = self.wait_until(|screen| screen.trim_end().ends_with("\nready:"));
        let (_, rest) = screen.split_once('\n').unwrap();
        rest.trim_end().trim_end_matches("ready:").into()
    }

    /// Whether the main screen is up, with its cursor and without the mouse, and lines wrap.
    pub fn is_restored(&self) -> bool {
        self.run("display -p #{alternate_on}#{cursor_flag}#{wrap_flag}#{mouse_any_flag}").trim()
            == "0110"
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        self.0.exec("tmux", "-S tmux.socket kill-server");
    }
}
