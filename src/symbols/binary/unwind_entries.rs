//! Where the functions of a stripped binary begin and end, which its unwind tables still tell.

use std::ops::Range;

use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EndianSlice, LittleEndian, UnwindSection,
};
use object::elf::PT_ARM_EXIDX;

use super::Elf;

/// The code that each entry covers, in order.
#[derive(Default)]
pub struct UnwindEntries(Vec<Range<u64>>);

impl UnwindEntries {
    pub fn of(elf: &Elf) -> UnwindEntries {
        let mut entries = Vec::new();
        let word_size = elf.arch().map_or(8, |arch| arch.word_size());
        for file in [Some(elf), elf.mini_debug_info()].into_iter().flatten() {
            if let Some((section, data)) =
                file.section(".eh_frame").zip(file.section_data(".eh_frame"))
            {
                let mut table = EhFrame::new(&data, LittleEndian);
                table.set_address_size(word_size);
                add_dwarf(
                    table,
                    &BaseAddresses::default().set_eh_frame(section.vaddr),
                    &mut entries,
                );
            }
            if let Some(data) = file.section_data(".debug_frame") {
                let mut table = DebugFrame::new(&data, LittleEndian);
                table.set_address_size(word_size);
                add_dwarf(table, &BaseAddresses::default(), &mut entries);
            }
        }
        // Linkers merge neighbours in that table if they unwind alike, so it is the last resort.
        if entries.is_empty() {
            entries = exidx(elf).unwrap_or_default();
        }
        // The entries of discarded functions are left at address 0.
        entries.retain(|code| code.start != 0 && !code.is_empty());
        entries.sort_unstable_by_key(|code| code.start);
        UnwindEntries(entries)
    }

    /// The function that holds `vaddr`.
    pub fn find(&self, vaddr: u64) -> Option<Range<u64>> {
        let after = self.0.partition_point(|code| code.start <= vaddr);
        self.0[..after].last().filter(|code| code.contains(&vaddr)).cloned()
    }
}

fn add_dwarf<'a, S: UnwindSection<EndianSlice<'a, LittleEndian>>>(
    table: S,
    bases: &BaseAddresses,
    all: &mut Vec<Range<u64>>,
) {
    let mut entries = table.entries(bases);
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(entry) = entry
            && let Ok(entry) = entry.parse(S::cie_from_offset)
        {
            all.push(entry.initial_address()..entry.end_address());
        }
    }
}

/// An entry of `.ARM.exidx` reaches to the next.
fn exidx(elf: &Elf) -> Option<Vec<Range<u64>>> {
    const CANT_UNWIND: [u8; 4] = 1u32.to_le_bytes();
    let segment = elf.segments().iter().find(|segment| segment.kind == PT_ARM_EXIDX)?;
    let table = elf.bytes().part(segment.offset, segment.file_size)?;
    let entries = table.as_chunks::<4>().0.as_chunks::<2>().0;
    // An address is 31 signed bits, counted from the word that holds them.
    let start = |index: usize| {
        let place = (segment.vaddr as u32).wrapping_add(8 * index as u32);
        let distance = (u32::from_le_bytes(entries[index][0]) << 1) as i32 >> 1;
        u64::from(place.wrapping_add_signed(distance))
    };
    let functions = (1..entries.len()).filter(|&next| entries[next - 1][1] != CANT_UNWIND);
    Some(functions.map(|next| start(next - 1)..start(next)).collect())
}
