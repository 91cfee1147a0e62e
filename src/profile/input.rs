//! What is known of one file of a profile once it has been read.

use super::metadata::Metadata;
use super::runs::Run;
use super::section::Section;
use crate::base::ranges::Ranges;
use crate::base::text::with_commas;

/// The share of its samples that an input may lose without a warning. Some callers take any line on
/// standard error for a failure.
const TOLERATED_LOSS: f64 = 0.01;

/// One file of a profile. Its counts are complete once it has been read.
#[derive(Default)]
pub struct Input {
    pub metadata: Metadata,
    /// Includes those that the filters drop.
    pub recorded_samples: u64,
    /// What the kernel and the recorder had no room for.
    pub lost_samples: u64,

    // The rest needs `Options::keep_sections`.
    /// When the recording began, or failing that its first sample.
    pub start_time: u64,
    /// Those that overlap the time that the filters admit. They are in order of their starts, each
    /// before those that are nested in it.
    pub sections: Vec<Section>,
    /// Needs `Options::keep_runs`, and off-CPU time. The filters clip them.
    pub runs: Vec<Run>,
    /// When its events may be missing.
    pub losses: Ranges,
    /// What was lost of its sections and wake-ups, a sentence each.
    pub loss_warnings: Vec<String>,
}

impl Input {
    /// The share of its samples that was lost, if that is enough to matter.
    pub fn serious_loss(&self) -> Option<f64> {
        let (lost, recorded) = (self.lost_samples as f64, self.recorded_samples as f64);
        Some(lost / (lost + recorded).max(1.0)).filter(|&share| share >= TOLERATED_LOSS)
    }

    /// The loss that is too small for a warning, for a view that must account for every event.
    pub fn untold_loss(&self) -> u64 {
        self.serious_loss().map_or(self.lost_samples, |_| 0)
    }

    /// Why its figures may be wrong, a sentence each.
    pub fn warnings(&self) -> Vec<String> {
        let own = &self.metadata.warnings;
        let warnings = match self.serious_loss() {
            Some(share) if own.is_empty() => vec![format!(
                "{} samples ({:.1}%) were lost while recording, so totals are too low and shares may be skewed",
                with_commas(self.lost_samples),
                100.0 * share
            )],
            _ => own.clone(),
        };
        [warnings, self.loss_warnings.clone()].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loss_is_told_from_one_percent() {
        let warnings = |recorded_samples, lost_samples| {
            Input { recorded_samples, lost_samples, ..Input::default() }.warnings()
        };
        assert!(warnings(0, 0).is_empty() && warnings(991, 9).is_empty());
        assert!(warnings(990, 10)[0].starts_with("10 samples (1.0%) were lost"));
    }
}
