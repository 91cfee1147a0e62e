//! Putting a recording on the terminal, until someone says to stop.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::browser::Config;
use super::recorded::Recorded;
use crate::base::screen::Screen;
use crate::base::{logger, terminal};
use crate::profile::Profile;

const NO_TERMINAL: &str = "browse needs a terminal, as `adb shell -t` and `ssh -t` give; `simpleperf report` prints a table";

/// How soon a new size of the window is noticed.
const PATIENCE: Duration = Duration::from_millis(100);

/// Shows a profile of one input, or the changes from its first input to its second.
pub fn browse(profile: Profile, config: Config) -> Result<()> {
    ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal() && !terminal::is_dumb(),
        NO_TERMINAL
    );
    let _warnings = logger::hold();
    // Until the screen is up, Ctrl-C ends the reading as it would any program.
    let mut recorded = Recorded::open(profile, config)?;

    let is_ending = Arc::new(AtomicBool::new(false));
    #[cfg(unix)]
    signal_hook::flag::register(signal_hook::consts::SIGHUP, is_ending.clone())?;
    for &signal in signal_hook::consts::TERM_SIGNALS {
        signal_hook::flag::register(signal, is_ending.clone())?;
    }
    let mut screen = Screen::open().context(NO_TERMINAL)?;
    while !is_ending.load(Relaxed) {
        if screen.was_resized() {
            screen.draw(recorded.draw(screen.area()))?;
        }
        let Some(keys) = screen.keys(PATIENCE) else { break };
        // A key acts on what the key before has put on the screen.
        for key in keys {
            if !recorded.press(key) {
                return Ok(());
            }
            screen.draw(recorded.draw(screen.area()))?;
        }
    }
    Ok(())
}
