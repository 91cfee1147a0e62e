//! What can be told of code that has no symbol, from the binary itself.

use std::ops::Range;

use super::{Libraries, LibraryId};
use crate::formats::perfdata::FileKind;
use crate::symbols::binary::{Plt, Symbol, UnwindEntries};

impl Libraries {
    /// The PLT stub at `vaddr`. In upstream's recordings they are all one `@plt`, as its callers expect.
    pub(super) fn plt_stub(&self, id: LibraryId, vaddr: u64) -> Option<Symbol<'_>> {
        let is_wanted = !self.is_recorded_by_upstream && self[id].kind == FileKind::Elf;
        let elf = &is_wanted.then(|| self.image(id))??.elf;
        self.found(id).plt.get_or_init(|| Plt::of(elf)).find(elf, vaddr)
    }

    /// The code that the unwind entry for `vaddr` covers, which is as a rule one function.
    pub fn unwind_entry(&self, id: LibraryId, vaddr: u64) -> Option<Range<u64>> {
        let recorded = self[id].unnamed_functions.range(..=vaddr).next_back();
        recorded.map(|(&start, &end)| start..end).filter(|it| it.contains(&vaddr)).or_else(|| {
            let elf = &self.image(id).filter(|_| self[id].kind == FileKind::Elf)?.elf;
            self.found(id).unwind_entries.get_or_init(|| UnwindEntries::of(elf)).find(vaddr)
        })
    }
}
