//! Each thread's last call chain. Its next one mostly has the same outer frames, so what was worked
//! out for those still holds.

/// Threads that share a slot only find less in common.
const SLOTS: usize = 32;

/// Keeps a `T` with each address.
pub struct LastChains<T>([LastChain<T>; SLOTS]);

struct LastChain<T> {
    /// Of the address spaces in which it was resolved.
    versions: [u64; 2],
    /// Outermost first.
    frames: Vec<(u64, T)>,
}

impl<T> Default for LastChains<T> {
    fn default() -> Self {
        LastChains(std::array::from_fn(|_| LastChain { versions: [0; 2], frames: Vec::new() }))
    }
}

impl<T> LastChains<T> {
    /// The thread's chain, cut to the outer frames that `addresses` share. The caller adds the rest.
    #[inline(always)]
    pub fn shared_with(
        &mut self,
        tid: u32,
        versions: [u64; 2],
        mut addresses: impl DoubleEndedIterator<Item = u64>,
    ) -> &mut Vec<(u64, T)> {
        let last = &mut self.0[tid as usize % SLOTS];
        let mut shared = 0;
        if std::mem::replace(&mut last.versions, versions) == versions {
            for (address, _) in &last.frames {
                if addresses.next_back() != Some(*address) {
                    break;
                }
                shared += 1;
            }
        }
        last.frames.truncate(shared);
        &mut last.frames
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn callers_are_shared_within_a_thread_and_among_the_same_mappings() {
        let mut chains = super::LastChains::default();
        let mut shared = |tid, version, chain: &[u64]| {
            let last = chains.shared_with(tid, [version, 1], chain.iter().copied());
            let count = last.len();
            last.extend(chain.iter().rev().skip(count).map(|&address| (address, ())));
            count
        };
        assert_eq!(shared(7, 1, &[3, 2, 1]), 0);
        assert_eq!(shared(8, 1, &[6, 5]), 0);
        assert_eq!(shared(7, 1, &[5, 4, 2, 1]), 2);
        assert_eq!(shared(7, 1, &[5, 4, 9, 1]), 1);
        assert_eq!(shared(7, 1, &[9, 1]), 2);
        assert_eq!(shared(7, 2, &[9, 1]), 0);
    }
}
