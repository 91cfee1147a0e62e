//! A line that shows that long work is getting on. Only a terminal ever sees it.

use std::fmt::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use console::Term;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};

static LINES: LazyLock<MultiProgress> = LazyLock::new(|| {
    // indicatif's own choice would also pass over a terminal that has no `TERM`.
    let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    MultiProgress::with_draw_target(match Term::buffered_stderr() {
        term if term.is_term() && !is_dumb => ProgressDrawTarget::term_like(Box::new(term)),
        _ => ProgressDrawTarget::hidden(),
    })
});

/// Counts steps of work, and clears its line when dropped. The default one never shows.
#[derive(Default)]
pub struct Progress {
    /// The bar's own counter would read the clock at every step.
    steps: Arc<AtomicU64>,
    _bar: Option<ProgressBar>,
}

impl Progress {
    /// After a second, starts to show `task: 12 units, 1 s`.
    pub fn start(task: String, units: &'static str) -> Progress {
        if LINES.is_hidden() || !log::log_enabled!(log::Level::Info) {
            return Progress::default();
        }
        let steps = Arc::new(AtomicU64::new(0));
        let count = steps.clone();
        let line = move |state: &ProgressState, out: &mut dyn Write| {
            if let seconds @ 1.. = state.elapsed().as_secs() {
                let _ = write!(out, "{task}: {} {units}, {seconds} s", count.load(Relaxed));
            }
        };
        let style = ProgressStyle::with_template("{line}").expect("the template is valid");
        let bar = LINES.add(ProgressBar::no_length().with_style(style.with_key("line", line)));
        bar.enable_steady_tick(Duration::from_millis(200));
        Progress { steps, _bar: Some(bar) }
    }

    #[inline]
    pub fn step(&mut self) {
        self.steps.store(self.steps.load(Relaxed) + 1, Relaxed);
    }
}

/// Takes the line off the terminal while `print` runs.
pub fn suspend<T>(print: impl FnOnce() -> T) -> T {
    LINES.suspend(print)
}
