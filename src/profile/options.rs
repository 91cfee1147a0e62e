//! The options of the pipeline's stages, and the presets that subcommands begin from.

use super::filter::FrameFilter;
use super::focus::Focus;
use super::key::Key;
use super::labels::WantedLabels;
use super::resolver::{Detail, Naming, UnknownName};
use super::rewrite::Rewrite;
use super::source::heap;
use crate::process::SampleFilter;
use crate::symbols::SymbolOptions;

/// Which samples of a `--trace-offcpu` recording to show.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum OffCpuMode {
    /// Both kinds, as one event
    #[default]
    #[value(name = "mixed-on-off-cpu")]
    Mixed,
    /// Both kinds, each as its own event
    #[value(name = "on-off-cpu")]
    Apart,
    /// Time spent running
    OnCpu,
    /// Time spent waiting
    OffCpu,
}

/// Which of a sample's addresses a view needs.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Depth {
    /// Only the innermost frame of a stack will be looked at.
    Leaf,
    /// The call chain, unwound if the recording still has registers and stacks.
    #[default]
    Stack,
    /// Each taken branch, as a sample of its own.
    Branches,
}

/// How to read a profile. The default shows what was recorded, and rewrites nothing.
#[derive(Clone, Default)]
pub struct Options {
    pub heap: heap::Options,
    pub depth: Depth,
    /// Whether samples come with their raw data and run-time addresses, which is slower.
    pub keep_records: bool,
    /// Whether they come with the raw data alone.
    pub keep_fields: bool,

    pub symbols: SymbolOptions,
    pub naming: Naming,
    pub detail: Detail,

    pub filter: SampleFilter,
    pub focus: Focus,
    /// Samples with none of these frames are dropped.
    pub frames: FrameFilter,
    /// The name of the one event to keep. Every input must have it.
    pub event: Option<String>,
    /// Whether an input's events stay apart even if they have one name.
    pub split_events: bool,

    /// If given, every input must have been recorded with `--trace-offcpu`.
    pub off_cpu: Option<OffCpuMode>,
    /// Unless `off_cpu` is given, leaves waits unweighed and passes context switches on.
    pub keep_switches: bool,
    /// Whether a wait comes with its state and waker, and is cut in two at its wake-up.
    pub thread_states: bool,
    /// Whether each input keeps the stretches in which its threads ran.
    pub keep_runs: bool,
    pub labels: WantedLabels,
    /// Whether the view needs the sections and start time of each input.
    pub keep_sections: bool,

    pub rewrite: Rewrite,
    /// Whether samples also come with the stack that they have without `rewrite.java`.
    pub keep_unfolded: bool,
    /// Whether an earlier reading has given the warnings.
    pub has_warned: bool,
    /// Whether a terminal is shown how the reading gets on.
    pub show_progress: bool,
    /// Whether the view shows no functions, and so misses no symbols.
    pub ignore_symbols: bool,
}

impl Options {
    /// The preset of upstream's `report`: a table for each event, and every frame as it was sampled.
    pub fn report() -> Options {
        Options { split_events: true, show_progress: true, ..Options::default() }
    }

    /// The preset of upstream's `report-sample`, which Android Studio reads.
    pub fn report_sample() -> Options {
        let mut options = Options { keep_switches: true, split_events: true, ..Options::default() };
        options.naming.unknown = UnknownName::MarkedAddress;
        options.rewrite = Rewrite { trim_chains: true, ..Rewrite::java() };
        options
    }

    /// The preset of the NDK's scripts: Java stacks as their authors think of them.
    pub fn scripts() -> Options {
        let naming = Naming { tidy: true, ..Naming::default() };
        Options { naming, rewrite: Rewrite::java(), show_progress: true, ..Options::default() }
    }

    /// For a view of tracepoints' own fields.
    pub fn tracepoints() -> Options {
        Options { keep_records: true, keep_switches: true, ..Options::default() }
    }

    pub(super) fn has_thread_states(&self) -> bool {
        self.thread_states || self.labels.state
    }

    pub(super) fn needs_sections(&self) -> bool {
        self.keep_sections || self.labels.section || self.focus.needs_sections()
    }

    pub(super) fn needs_start_time(&self) -> bool {
        self.keep_sections || self.labels.slice.is_some() || self.focus.time.is_some()
    }

    /// Asks for what it takes to sort by `keys`. A time slice is `slice` nanoseconds long.
    pub fn sort_by(&mut self, keys: &[Key], slice: u64) {
        for &key in keys {
            match key {
                Key::Line | Key::File => self.require(Detail::Lines),
                Key::Section => self.labels.section = true,
                Key::State => self.labels.state = true,
                Key::CommandLine => self.labels.command_line = true,
                Key::Cpu => self.labels.cpu = true,
                Key::Time => self.labels.slice = Some(slice.max(1)),
                Key::Field(name) => self.labels.fields.push(name),
                _ => {}
            }
        }
    }

    /// Asks for at least `detail`.
    pub fn require(&mut self, detail: Detail) {
        self.detail = self.detail.max(detail);
    }

    /// For a table: takes out the frame filter if it is to choose rows and not samples. A function's
    /// share with its children is of all samples, whichever other rows are listed.
    pub fn take_row_filter(&mut self) -> FrameFilter {
        match self.depth {
            Depth::Stack => std::mem::take(&mut self.frames),
            _ => FrameFilter::default(),
        }
    }
}
