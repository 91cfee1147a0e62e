//! Finds the frames that a sample does not share with the previous one.

#[derive(Default)]
pub struct LastChain {
    /// The versions of the address spaces in which it was resolved.
    versions: [u64; 2],
    addresses: Vec<u64>,
}

impl LastChain {
    /// Saves `chain`, and returns it without the outer frames that it shares with the previous one.
    pub fn replace<'a>(&mut self, versions: [u64; 2], chain: &'a [u64]) -> &'a [u64] {
        if std::mem::replace(&mut self.versions, versions) != versions {
            self.addresses.clear();
        }
        let outermost_first = self.addresses.iter().rev().zip(chain.iter().rev());
        let shared = outermost_first.take_while(|(last, new)| last == new).count();
        chain.clone_into(&mut self.addresses);
        &chain[..chain.len() - shared]
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn callers_are_new_until_they_repeat_among_the_same_mappings() {
        let mut last = super::LastChain::default();
        assert_eq!(last.replace([1, 1], &[3, 2, 1]), [3, 2, 1]);
        assert_eq!(last.replace([1, 1], &[5, 4, 2, 1]), [5, 4]);
        assert_eq!(last.replace([1, 1], &[5, 4, 9, 1]), [5, 4, 9]);
        assert_eq!(last.replace([2, 1], &[5, 4, 9, 1]), [5, 4, 9, 1]);
    }
}
