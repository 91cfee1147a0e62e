//! Mapping the functions that a JIT logged, as the samples reach their times.

use super::Processes;
use crate::symbols::jit::JitCode;
use crate::symbols::{Libraries, LibraryId, Mapping};

impl Processes {
    /// Call it before a sample of `pid` is unwound or resolved.
    #[inline(always)]
    pub fn map_jit_code(&mut self, pid: u32, time: u64, libraries: &Libraries) {
        if let Some((library, code)) = libraries.jit_code(pid) {
            self.map_due_functions(pid, time, library, code, libraries);
        }
    }

    #[inline(never)]
    fn map_due_functions(
        &mut self,
        pid: u32,
        time: u64,
        library: LibraryId,
        code: &JitCode,
        libraries: &Libraries,
    ) {
        let mut count = self.mapped_jit_functions.get(&pid).copied().unwrap_or_else(|| {
            for range in &code.ranges {
                let (start, end, library) = (range.start, range.end, LibraryId::ANONYMOUS);
                self.map_around(pid, Mapping { start, end, library, ..Mapping::UNKNOWN }, |_| true);
            }
            0
        });
        let due = code.functions().iter().skip(count).take_while(|it| it.1.time <= Some(time));
        for &(file_offset, ref function) in due {
            // V8 also logs the code that is built into it, which its file describes better.
            let (start, end) = (function.start, function.end());
            if self.space(pid).find(start).is_none_or(|it| libraries[it.library].is_anonymous()) {
                self.map(pid, Mapping { start, end, file_offset, library, prot: 0 });
            }
            count += 1;
        }
        self.mapped_jit_functions.insert(pid, count);
    }

    /// Maps `new`. Anonymous memory is reported anew whenever a JIT changes its protection, which
    /// must not hide the functions in it.
    pub(super) fn map_sparing_jit_code(&mut self, pid: u32, new: Mapping, libraries: &Libraries) {
        if self.mapped_jit_functions.contains_key(&pid) && libraries[new.library].is_anonymous() {
            self.map_around(pid, new, |old| libraries[old.library].jit_code.is_some());
        } else {
            self.map(pid, new);
        }
    }

    fn map_around(&mut self, pid: u32, new: Mapping, stays: impl Fn(&Mapping) -> bool) {
        let covered = self.space(pid).mappings_from(new.start).take_while(|it| it.start < new.end);
        let kept = Vec::from_iter(covered.filter(|it| stays(it)).map(|it| (it.start, it.end)));
        let mut start = new.start;
        for (end, next) in kept.into_iter().chain([(new.end, new.end)]) {
            self.map(pid, Mapping { start, end, file_offset: new.offset_of(start), ..new });
            start = next;
        }
    }
}
