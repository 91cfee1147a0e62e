//! What is remembered of each subject: its last few totals, its mean and its peak.

use std::collections::BTreeMap;

use super::interval::{Figures, Interval, Row, Subject};

/// How many intervals a trend shows.
const TREND_LENGTH: usize = 20;

#[derive(Default)]
struct Track {
    recent: Vec<f64>,
    /// By figure: its integral over time, and how long it was known for.
    sums: [(f64, f64); 6],
    peaks: Figures,
    /// Its latest row, if it was ever shown.
    shown_as: Option<Row>,
    is_present: bool,
}

#[derive(Default)]
pub struct History {
    tracks: BTreeMap<Subject, Track>,
}

impl History {
    /// Notes all of `interval`, so that a mean includes the times when its subject was not `shown`.
    pub fn add(&mut self, interval: &Interval, shown: &[Row]) {
        for row in &interval.rows {
            let track = self.tracks.entry(row.subject).or_default();
            track.is_present = true;
            track.recent.drain(..track.recent.len().saturating_sub(TREND_LENGTH - 1));
            track.recent.push(row.total());
            for (index, value) in row.figures.into_iter().enumerate() {
                let Some(value) = value else { continue };
                track.sums[index].0 += value * interval.seconds;
                track.sums[index].1 += interval.seconds;
                track.peaks[index] = Some(track.peaks[index].map_or(value, |peak| peak.max(value)));
            }
        }
        for row in shown {
            self.tracks.entry(row.subject).or_default().shown_as = Some(row.clone());
        }
        self.tracks
            .retain(|_, track| std::mem::take(&mut track.is_present) || track.shown_as.is_some());
    }

    /// A bar for each recent total. A full one is 100% or more.
    pub fn trend(&self, subject: Subject) -> String {
        const BARS: [char; 9] = ['_', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
        let recent = self.tracks.get(&subject).map_or(&[][..], |track| &track.recent);
        let bars = recent.iter().map(|total| BARS[((total * 0.08).ceil() as usize).min(8)]);
        format!("{:TREND_LENGTH$}", bars.collect::<String>())
    }

    /// The means of everything that was shown, each with the CPU time that it used, in order of subject.
    pub fn means(&self) -> Vec<(Row, f64)> {
        let mean = |track: &Track| {
            let figures = track.sums.map(|(sum, seconds)| (seconds > 0.0).then(|| sum / seconds));
            Some((Row { figures, ..track.shown_as.clone()? }, track.sums[0].0))
        };
        self.tracks.values().filter_map(mean).collect()
    }

    pub fn peak(&self, row: &Row) -> Row {
        let figures = self.tracks.get(&row.subject).map_or(row.figures, |track| track.peaks);
        Row { figures, ..row.clone() }
    }
}
