//! Rebuilds a library from the memory of a process, when no path leads to its file any more.
//!
//! The segments have the code, the build id, the unwind tables and the exported names. The section
//! table is not loaded, so one is made up for those names.

use object::LittleEndian as Le;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{GnuHashTable, HashTable};

use crate::base::bytes::{Cursor, Put};
use crate::formats::perfdata::Mmap;
use crate::symbols::binary::Elf;
use crate::sys::procfs;

const LARGEST_IMAGE: u64 = 256 << 20;

/// The ELF file that `mmap` is a part of.
pub fn read(mmap: &Mmap) -> Option<Elf> {
    let mut maps = procfs::maps(mmap.pid).ok()?;
    maps.retain(|map| map.inode == mmap.inode && map.device == (mmap.major, mmap.minor));
    let first = maps.iter().rfind(|map| map.offset == 0 && map.start <= mmap.start)?;
    let mut head = vec![0; 4096];
    procfs::read_memory(mmap.pid, first.start, &mut head).ok()?;
    let headers = Elf::parse(head.into()).ok()?;
    let loads = || headers.segments().iter().filter(|it| it.kind == elf::PT_LOAD);
    let bias = first.start.wrapping_sub(loads().map(|it| it.vaddr.wrapping_sub(it.offset)).next()?);

    let len = loads().map(|it| it.offset.saturating_add(it.file_size)).max()?;
    let mut image = vec![0; Some(len).filter(|&len| len <= LARGEST_IMAGE)? as usize];
    for segment in loads() {
        let bytes = &mut image[segment.offset as usize..][..segment.file_size as usize];
        procfs::read_memory(mmap.pid, bias.wrapping_add(segment.vaddr), bytes).ok()?;
    }
    let is_wide = *image.get(4)? == 2;
    let sections = exported_names(&Elf::parse(image.clone().into()).ok()?, bias, is_wide);
    set_sections(&mut image, &sections.unwrap_or_default(), is_wide)?;
    Elf::parse(image.into()).ok()
}

#[derive(Clone, Copy, Default)]
struct Section {
    kind: u32,
    offset: u64,
    size: u64,
    link: u32,
}

/// The null section, `.dynstr` and `.dynsym`, as the dynamic segment describes them.
fn exported_names(elf: &Elf, bias: u64, is_wide: bool) -> Option<[Section; 3]> {
    const DT_HASH: u64 = 4;
    const DT_STRTAB: u64 = 5;
    const DT_SYMTAB: u64 = 6;
    const DT_STRSZ: u64 = 10;
    const DT_SYMENT: u64 = 11;
    const DT_GNU_HASH: u64 = 0x6fff_fef5;
    const SHT_STRTAB: u32 = 3;
    const SHT_DYNSYM: u32 = 11;
    let dynamic = elf.segments().iter().find(|it| it.kind == elf::PT_DYNAMIC)?;
    let dynamic = elf.bytes().part(dynamic.offset, dynamic.file_size)?;
    let value = |wanted: u64| {
        let mut f = Cursor(&dynamic);
        let mut word = || if is_wide { f.u64().ok() } else { f.u32().ok().map(u64::from) };
        let mut entries = std::iter::from_fn(|| word().zip(word())).take_while(|it| it.0 != 0);
        entries.find(|it| it.0 == wanted).map(|it| it.1)
    };
    let offset = |tag| {
        // Glibc relocates these addresses in place, and other loaders do not.
        let vaddr = value(tag).map(|it| it.checked_sub(bias).unwrap_or(it))?;
        elf.segments().iter().filter(|it| it.kind == elf::PT_LOAD).find_map(|it| {
            Some(it.offset + vaddr.checked_sub(it.vaddr).filter(|&within| within < it.file_size)?)
        })
    };
    let table = |tag| elf.bytes().get(offset(tag)? as usize..);
    let count = match (table(DT_HASH), table(DT_GNU_HASH)) {
        (Some(table), _) => {
            HashTable::<FileHeader32<Le>>::parse(Le, table).ok()?.symbol_table_length()
        }
        (_, table) if is_wide => {
            GnuHashTable::<FileHeader64<Le>>::parse(Le, table?).ok()?.symbol_table_length(Le)?
        }
        (_, table) => {
            GnuHashTable::<FileHeader32<Le>>::parse(Le, table?).ok()?.symbol_table_length(Le)?
        }
    };
    let size = value(DT_SYMENT)?.checked_mul(count.into())?;
    Some([
        Section::default(),
        Section { kind: SHT_STRTAB, offset: offset(DT_STRTAB)?, size: value(DT_STRSZ)?, link: 0 },
        Section { kind: SHT_DYNSYM, offset: offset(DT_SYMTAB)?, size, link: 1 },
    ])
}

/// Appends a section table, and points the file's header at it. The sections have no names.
fn set_sections(image: &mut Vec<u8>, sections: &[Section], is_wide: bool) -> Option<()> {
    let word_size = if is_wide { 8 } else { 4 };
    let word = |value: u64| value.to_le_bytes().into_iter().take(word_size);
    let table_offset = image.len().next_multiple_of(8);
    image.resize(table_offset, 0);
    for section in sections {
        image.put_u64(u64::from(section.kind) << 32);
        image.extend([0, 0, section.offset, section.size].into_iter().flat_map(word));
        image.put_u64(section.link.into());
        image.extend([0, 0].into_iter().flat_map(word));
    }
    // `e_shoff`, and after four other fields `e_shentsize`, `e_shnum` and `e_shstrndx`.
    let header = image.get_mut(24 + 2 * word_size..40 + 3 * word_size)?;
    header.iter_mut().zip(word(table_offset as u64)).for_each(|(old, new)| *old = new);
    let counts = [16 + 6 * word_size as u16, sections.len() as u16, 1].map(u16::to_le_bytes);
    header[word_size + 10..].copy_from_slice(counts.as_flattened());
    Some(())
}
