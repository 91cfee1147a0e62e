//! Choosing the allocations to record, so that every byte has the same chance.

/// The weight of a sampled block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub bytes: u64,
    pub count: u32,
}

pub struct Sampler {
    interval: u64,
    state: u64,
}

impl Sampler {
    pub fn new(interval: u32, seed: u64) -> Sampler {
        Sampler { interval: interval.into(), state: seed }
    }

    /// A block of the interval's size or more is always sampled, with a weight of 1. A smaller one
    /// is sampled with probability `size / interval`, and weighted by the inverse. Draws are
    /// independent, so they cannot alias with a pattern in the program.
    pub fn draw(&mut self, size: u64) -> Option<Estimate> {
        (self.below(self.interval) < chances(size)).then(|| self.estimate(size, size))
    }

    /// The weight of a block of `size` that was sampled with the probability of `drawn_size`.
    pub fn estimate(&mut self, size: u64, drawn_size: u64) -> Estimate {
        let chances = chances(drawn_size);
        if chances >= self.interval {
            return Estimate { bytes: size, count: 1 };
        }
        Estimate {
            bytes: size.saturating_mul(self.interval) / chances,
            // Rounded up or down at random, to be right on average.
            count: ((self.interval + self.below(chances)) / chances) as u32,
        }
    }

    /// SplitMix64, scaled to `0..limit`.
    fn below(&mut self, limit: u64) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.state ^ self.state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((u128::from(mixed ^ mixed >> 31) * u128::from(limit)) >> 64) as u64
    }
}

/// An empty block counts, though it weighs nothing.
fn chances(size: u64) -> u64 {
    size.max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_of_one_takes_every_block_as_it_is() {
        let mut sampler = Sampler::new(1, 0);
        for size in [0, 1, 7, u64::MAX] {
            assert_eq!(sampler.draw(size), Some(Estimate { bytes: size, count: 1 }));
        }
    }

    #[test]
    fn a_block_that_was_rounded_up_after_the_draw_weighs_more() {
        let estimate = Sampler::new(8192, 0).estimate(4096, 1024);
        assert_eq!(estimate, Estimate { bytes: 8 * 4096, count: 8 });
    }

    #[test]
    fn blocks_that_take_turns_are_each_estimated_without_bias() {
        const ROUNDS: u64 = 2_000_000;
        // They add up to the interval, which would fool a sampler that counts bytes off.
        let sizes = [96, 1000, 3000];
        let (mut sampler, mut sums) = (Sampler::new(4096, 1), [(0, 0); 3]);
        for _ in 0..ROUNDS {
            for (size, (bytes, count)) in sizes.into_iter().zip(&mut sums) {
                if let Some(estimate) = sampler.draw(size) {
                    *bytes += estimate.bytes;
                    *count += u64::from(estimate.count);
                }
            }
        }
        for (size, (bytes, count)) in sizes.into_iter().zip(sums) {
            assert!(bytes.abs_diff(size * ROUNDS) < size * ROUNDS / 50, "{size}: {bytes} bytes");
            assert!(count.abs_diff(ROUNDS) < ROUNDS / 50, "{size}: {count} blocks");
        }
    }
}
