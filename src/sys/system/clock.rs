//! The kernel's clocks, by the numbers that events have for them.

/// The time on one of the kernel's clocks.
pub fn clock_nanos(clock: libc::clockid_t) -> u64 {
    // SAFETY: zeros are a valid `timespec`, which the kernel overwrites.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(clock, &mut time);
        time
    };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn clock_seconds(clock: libc::clockid_t) -> f64 {
    clock_nanos(clock) as f64 / 1e9
}
