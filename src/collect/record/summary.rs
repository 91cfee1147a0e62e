//! How a recording went: what was kept, and what was lost or cut, by cause.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::chains::IncompleteCause;
use super::drain::Drain;
use super::preprocess::Preprocessor;
use super::ring_sizes::Remedies;
use crate::base::text::with_commas;
use crate::formats::perfdata::{Feature, Features, MetaInfo};

#[derive(Clone, Default, PartialEq)]
pub struct Summary {
    pub samples: u64,
    /// Records lost because a ring buffer was full.
    pub lost_in_kernel: u64,
    /// Samples dropped because the queue was full, and those cut because it nearly was.
    pub dropped: u64,
    pub cut: u64,
    pub remedies: Remedies,
    pub incomplete_by_cause: BTreeMap<IncompleteCause, u64>,
    /// Stacks that were cut, and made whole with frames that their own samples did not show.
    pub joined: u64,
    /// More for the file's `meta_info`.
    pub meta: Vec<(&'static str, String)>,
}

/// A cause's key in the file, and its words in the closing line.
fn names(cause: IncompleteCause) -> (&'static str, &'static str) {
    match cause {
        IncompleteCause::TooDeep => ("beyond_stack_copy", "deeper than the stack copy"),
        IncompleteCause::OtherStack => ("other_stack", "callers on another stack"),
        IncompleteCause::JitCode => ("jit_code", "JIT code without frame pointers"),
        IncompleteCause::NoUnwindInfo => ("no_unwind_info", "no unwind information"),
        IncompleteCause::NoMapping => ("no_mapping", "code in no known file"),
        IncompleteCause::UnreadableBinary => ("unreadable_binary", "binary not readable"),
        IncompleteCause::NoStack => ("no_stack", "stack not mapped, as in exec and exit"),
    }
}

impl Summary {
    pub fn of(preprocessor: &Preprocessor, drain: &Drain) -> Summary {
        let mut summary = Summary::without_pressure(preprocessor);
        summary.add_pressure(drain);
        summary
    }

    pub fn add_pressure(&mut self, drain: &Drain) {
        self.remedies = drain.remedies;
        self.dropped += drain.pressure.dropped_samples.load(Relaxed);
        self.cut += drain.pressure.cut_samples.load(Relaxed);
    }

    pub fn without_pressure(preprocessor: &Preprocessor) -> Summary {
        let chains = preprocessor.store.user_chains.as_ref();
        Summary {
            samples: preprocessor.store.samples,
            lost_in_kernel: preprocessor.lost_in_kernel,
            dropped: 0,
            cut: 0,
            remedies: Remedies::default(),
            incomplete_by_cause: chains
                .map(|chains| chains.incomplete_by_cause.clone())
                .unwrap_or_default(),
            joined: 0,
            meta: Vec::new(),
        }
    }

    /// Notes that joining made `count` stacks whole, `across_stacks` of them over a switch of stacks.
    pub fn note_joined(&mut self, count: u64, across_stacks: u64) {
        self.joined = count;
        for (cause, mended) in [
            (IncompleteCause::OtherStack, across_stacks),
            (IncompleteCause::TooDeep, count.saturating_sub(across_stacks)),
        ] {
            self.incomplete_by_cause.entry(cause).and_modify(|it| *it = it.saturating_sub(mended));
        }
    }

    pub fn lost(&self) -> u64 {
        self.lost_in_kernel + self.dropped
    }

    pub fn add_to(&self, meta: &mut MetaInfo) {
        let Summary { samples, lost_in_kernel, dropped, cut, .. } = self;
        meta.set(
            "record_stat",
            format!(
                "sample_record_count={samples},kernelspace_lost_records={lost_in_kernel},\
                 userspace_lost_samples={dropped},userspace_lost_non_samples=0,\
                 userspace_truncated_stack_samples={cut}"
            ),
        );
        let causes: Vec<_> =
            self.causes().map(|((key, _), count)| format!("{key}={count}")).collect();
        meta.set("incomplete_stacks", causes.join(","));
        if self.joined > 0 {
            meta.set("joined_stacks", self.joined);
        }
        self.meta.iter().for_each(|(key, value)| meta.set(key, value));
    }

    /// For a checkpoint. Of a key that is given twice, the later value counts.
    pub fn as_features(&self) -> Features {
        let (mut meta, mut features) = (MetaInfo::default(), Features::default());
        self.add_to(&mut meta);
        features.set(Feature::META_INFO, meta.encode());
        features
    }

    fn causes(&self) -> impl Iterator<Item = ((&'static str, &'static str), u64)> {
        self.incomplete_by_cause
            .iter()
            .filter(|(_, count)| **count > 0)
            .map(|(&cause, &count)| (names(cause), count))
    }

    /// How it is going.
    pub fn progress(&self, state: &str, elapsed: Duration) -> String {
        let [samples, lost] = [self.samples, self.lost()].map(with_commas);
        format!("{state}: {} s, {samples} samples, {lost} lost. Ctrl-C stops.", elapsed.as_secs())
    }

    /// The closing line, which scripts read.
    pub fn log(&self) {
        let lost = self.lost();
        let mut line = format!("Samples recorded: {}", with_commas(self.samples));
        if self.cut > 0 {
            line += &format!(" ({} with truncated stacks)", with_commas(self.cut));
        }
        line += &format!(". Samples lost: {}", with_commas(lost));
        if lost > 0 {
            line += &format!(
                " (kernelspace: {}, userspace: {})",
                with_commas(self.lost_in_kernel),
                with_commas(self.dropped)
            );
        }
        let causes: Vec<_> = self
            .causes()
            .map(|((_, words), count)| format!("{words}: {}", with_commas(count)))
            .collect();
        if !causes.is_empty() {
            line += &format!(
                ". Incomplete stacks: {} ({})",
                with_commas(self.incomplete_by_cause.values().sum()),
                causes.join("; ")
            );
        }
        if self.joined > 0 {
            line += &format!(". Joined stacks: {}", with_commas(self.joined));
        }
        log::info!("{line}.");
    }

    /// Says what to do if much was lost.
    pub fn advise(&self) {
        let lost = self.lost();
        let percent = |count: u64| 100.0 * count as f64 / (self.samples + lost).max(1) as f64;
        for (count, what, remedy) in [
            (self.lost_in_kernel, "lost in the kernel's rings", self.remedies.advice()),
            (
                self.dropped + self.cut,
                "lost or truncated in our own buffer",
                "Raise --user-buffer-size".into(),
            ),
        ] {
            if percent(count) >= 10.0 {
                log::warn!(
                    "{:.0}% of the samples were {what}. {remedy}, or sample less often with -f or -c.",
                    percent(count)
                );
            }
        }
    }
}
