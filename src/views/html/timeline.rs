//! Where the inputs lie on the page's axis of time.

use std::ops::Range;
use std::rc::Rc;

use super::samples::Samples;
use crate::profile::Tables;
use crate::profile::heap::Heap;

/// Times are rounded down to a power of ten that leaves at least this many steps in the whole.
/// Finer ones would be most of the file.
const LEAST_TICKS: u64 = 1 << 20;

/// What is shown of one input.
pub struct Stretch {
    /// By its own clock.
    pub own: Range<u64>,
    /// Where that begins on the axis.
    start: u64,
    /// For how long it was recording, if it says.
    pub duration: Option<u64>,
}

impl Stretch {
    fn new(index: usize, tables: &Tables, heap: &Option<Rc<Heap>>, samples: &Samples) -> Stretch {
        let input = &tables.inputs[index];
        let recorded = match heap {
            Some(heap) => Some(heap.snapshots.span()),
            None => input.metadata.start_time().zip(input.metadata.end_time()),
        };
        let recorded = recorded.filter(|(start, end)| start <= end);
        let tracks = samples.tracks.iter().filter(|(track, _)| track.input == index);
        let sampled = tracks.flat_map(|(track, points)| {
            let length = move |weight| if track.is_off_cpu { weight } else { 1 };
            points.iter().map(move |it| (it.time, it.time.saturating_add(length(it.weight))))
        });
        let sections = input.sections.iter().map(|it| (it.time.start, it.time.end));
        let hull = (recorded.into_iter().chain(sampled).chain(sections))
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let own = hull.map_or(0..0, |(start, end)| start..end);
        Stretch { own, start: 0, duration: recorded.map(|(start, end)| end - start) }
    }

    /// Where a time by its own clock is on the axis.
    pub fn place(&self, time: u64) -> u64 {
        time.saturating_sub(self.own.start).saturating_add(self.start)
    }
}

pub struct Timeline {
    /// By input.
    pub stretches: Vec<Stretch>,
    /// The nanoseconds in one step of the times that the page gets.
    pub tick: u64,
}

impl Timeline {
    /// The axis counts from the start of the first input, as `--time` does. The others follow it, as
    /// their clocks need have nothing to do with each other, or else each counts from its own start.
    pub fn new(
        tables: &Tables,
        heaps: &[Option<Rc<Heap>>],
        samples: &Samples,
        is_overlaid: bool,
    ) -> Timeline {
        let mut stretches = Vec::from_iter(
            (0..heaps.len()).map(|input| Stretch::new(input, tables, &heaps[input], samples)),
        );
        let lengths = stretches.iter().map(|it| it.own.end - it.own.start);
        let length = lengths.fold(0, if is_overlaid { u64::max } else { u64::saturating_add });
        // Rounding would move samples into and out of sections.
        let is_exact = !is_overlaid && tables.inputs.iter().any(|it| !it.sections.is_empty());
        let tick = if is_exact { 1 } else { 10u64.pow((length / LEAST_TICKS).max(1).ilog10()) };
        let mut end = 0u64;
        for (index, stretch) in stretches.iter_mut().enumerate() {
            let start = match index == 0 || is_overlaid {
                true => stretch.own.start.saturating_sub(tables.inputs[index].start_time),
                false => end.saturating_add(tick - 1),
            };
            // On a whole tick, or its first samples would be rounded out of it.
            stretch.start = start / tick * tick;
            end = stretch.place(stretch.own.end);
        }
        Timeline { stretches, tick }
    }
}
