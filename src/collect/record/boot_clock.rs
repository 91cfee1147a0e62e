//! Relating the samples' clock to `CLOCK_BOOTTIME`, which system traces go by.

use crate::sys::system;

/// A smaller change is the jitter of reading two clocks, or NTP's slew.
const LEAST_STEP: u64 = 200_000;
const MOST_STEPS: usize = 1024;

/// Readings of both clocks: the first, and one after each time that the machine was suspended.
#[derive(Default)]
pub struct BootClock(Vec<(u64, u64)>);

impl BootClock {
    /// `now` reads the samples' clock.
    pub fn observe(&mut self, now: impl Fn() -> u64) {
        let read = |_| (now(), system::clock_nanos(libc::CLOCK_BOOTTIME), now());
        let closest = (0..3).map(read).min_by_key(|(before, _, after)| after.wrapping_sub(*before));
        let Some((before, boot, after)) = closest else { return };
        let time = before.midpoint(after);
        let is_known = |&(then, boot_then): &(u64, u64)| {
            boot.wrapping_sub(boot_then).abs_diff(time.wrapping_sub(then)) < LEAST_STEP
        };
        if !self.0.last().is_some_and(is_known) {
            self.0.drain(..usize::from(self.0.len() == MOST_STEPS));
            self.0.push((time, boot));
        }
    }

    pub fn meta(&self) -> (&'static str, String) {
        let pairs = Vec::from_iter(self.0.iter().map(|(time, boot)| format!("{time}-{boot}")));
        ("boot_times", pairs.join(","))
    }
}
