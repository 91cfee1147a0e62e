//! A bound on the records that a reader keeps, since compression lets a small file hold any number.

use anyhow::{Result, ensure};

const ALLOWANCE: u64 = 256 << 20;
const MAX_GROWTH: u64 = 64;

/// About what it takes to keep a record, beside its bytes.
const OVERHEAD: u64 = 64;

pub(super) struct MemoryBudget {
    size: u64,
    used: u64,
}

impl MemoryBudget {
    pub fn for_file(len: u64) -> MemoryBudget {
        MemoryBudget { size: len.saturating_mul(MAX_GROWTH).max(ALLOWANCE), used: 0 }
    }

    pub fn reserve(&mut self, record_len: usize) -> Result<()> {
        self.used += record_len as u64 + OVERHEAD;
        ensure!(
            self.used <= self.size,
            "the records that must be kept in memory exceed the limit of {MAX_GROWTH} times its size"
        );
        Ok(())
    }

    pub fn release(&mut self, record_len: usize) {
        self.used -= record_len as u64 + OVERHEAD;
    }
}
