//! A set of instants, as the ranges that hold them.

use std::ops::Range;

/// In order, and with none that touch.
#[derive(Clone, Default)]
pub struct Ranges(Vec<Range<u64>>);

impl FromIterator<Range<u64>> for Ranges {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Ranges {
        let mut ranges = Vec::from_iter(ranges.into_iter().filter(|range| !range.is_empty()));
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|later, kept| {
            let overlaps = later.start <= kept.end;
            if overlaps {
                kept.end = kept.end.max(later.end);
            }
            overlaps
        });
        Ranges(ranges)
    }
}

impl Ranges {
    pub fn contains(&self, time: u64) -> bool {
        let index = self.0.partition_point(|range| range.end <= time);
        self.0.get(index).is_some_and(|range| range.contains(&time))
    }

    pub fn complement(&self) -> Ranges {
        let starts = [0].into_iter().chain(self.0.iter().map(|range| range.end));
        let ends = self.0.iter().map(|range| range.start).chain([u64::MAX]);
        starts.zip(ends).map(|(start, end)| start..end).collect()
    }

    pub fn overlaps(&self, stretch: &Range<u64>) -> bool {
        self.clip(stretch).next().is_some()
    }

    /// The parts of `stretch` that are in the set, in order.
    pub fn clip(&self, stretch: &Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let later = &self.0[self.0.partition_point(|range| range.end <= stretch.start)..];
        let overlapping = later.iter().take_while(|range| range.start < stretch.end);
        overlapping.map(|range| range.start.max(stretch.start)..range.end.min(stretch.end))
    }
}
