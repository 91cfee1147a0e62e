//! The functions of one process over time, laid out as one library.
//!
//! A JIT reuses addresses, so each function gets a place of its own in the library, and is mapped
//! from there when the samples reach its time.

use std::ops::Range;

use crate::formats::perfdata::JitFunction;

#[derive(Default)]
pub struct JitCode {
    /// Each with its offset in the library, in the order in which they were loaded.
    functions: Vec<(u64, JitFunction)>,
    /// The process's anonymous executable memory, where no MMAP record tells of it.
    pub ranges: Vec<Range<u64>>,
}

impl JitCode {
    /// Adds `functions`, and returns them with their offsets. Of those whose time is not known, it
    /// leaves out any that share an address.
    pub fn extend(&mut self, mut functions: Vec<JitFunction>) -> &[(u64, JitFunction)] {
        functions.sort_by_key(|it| (it.time, it.start));
        let untimed = &functions[..functions.partition_point(|it| it.time <= Some(0))];
        let mut end_so_far = 0;
        let is_shared = Vec::from_iter(untimed.iter().enumerate().map(|(index, it)| {
            let overlaps_next = untimed.get(index + 1).is_some_and(|next| next.start < it.end());
            let overlaps_earlier = it.start < end_so_far;
            end_so_far = end_so_far.max(it.end());
            overlaps_earlier || overlaps_next
        }));
        let old_count = self.functions.len();
        for (index, function) in functions.into_iter().enumerate() {
            if function.len != 0 && is_shared.get(index) != Some(&true) {
                let end = self.functions.last().map(|(offset, it)| offset + u64::from(it.len));
                self.functions.push((end.unwrap_or(0), function));
            }
        }
        &self.functions[old_count..]
    }

    pub fn functions(&self) -> &[(u64, JitFunction)] {
        &self.functions
    }

    /// The function at `offset` in the library, and how far into it that is.
    pub fn at(&self, offset: u64) -> Option<(&JitFunction, u64)> {
        let after = self.functions.partition_point(|&(start, _)| start <= offset);
        let (start, function) = self.functions[..after].last()?;
        (offset - start < function.len.into()).then_some((function, offset - start))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_times_reused_memory_has_no_name() {
        for (time, expected) in [(0, &[50][..]), (1, &[10, 12, 20, 50])] {
            let function =
                |(start, len)| JitFunction { start, len, time: Some(time), ..Default::default() };
            let functions = [(10, 20), (50, 4), (20, 4), (12, 2)].map(function).to_vec();
            let mut code = JitCode::default();
            assert_eq!(
                Vec::from_iter(code.extend(functions).iter().map(|it| it.1.start)),
                expected
            );
        }
    }
}
