//! Recognizes code that a program has copied onto anonymous pages at the same address, as Node, HHVM
//! and MySQL do to get huge pages.

use std::path::Path;

use object::elf::PT_INTERP;

use crate::base::text;
use crate::formats::perfdata::Mmap;
use crate::process::AddressSpace;
use crate::symbols::{Binary, Libraries, Mapping};
use crate::sys::procfs;

/// The part of the anonymous `mmap` that is a file's code, as a mapping of that file.
pub fn original(mmap: &Mmap, space: &AddressSpace, libraries: &Libraries) -> Option<Mapping> {
    // In a process that was running already, what is left of the file is on either side.
    let neighbours = [mmap.start, mmap.start.wrapping_sub(1), mmap.start.wrapping_add(mmap.len)];
    let neighbours = neighbours.into_iter().filter_map(|address| space.find(address));
    neighbours.filter(|it| !it.is_jit()).find_map(|it| part_of_file(mmap, it, libraries))
}

fn part_of_file(mmap: &Mmap, known: &Mapping, libraries: &Libraries) -> Option<Mapping> {
    const PAGE_MASK: u64 = 0xfff;
    let Binary { elf, path } = &**libraries.image(known.library)?;
    let segment = elf.code_segments().find(|it| {
        (it.offset & !PAGE_MASK..it.offset.saturating_add(it.file_size))
            .contains(&known.file_offset)
    })?;
    let file_start = known.start.wrapping_sub(known.file_offset);
    let code_start = file_start.wrapping_add(segment.offset);
    let code_end = code_start.checked_add(segment.file_size)?;
    let start = mmap.start.max(code_start & !PAGE_MASK);
    let end = mmap.start.saturating_add(mmap.len).min((code_end | PAGE_MASK).saturating_add(1));
    let (from, to) = (start.max(code_start), end.min(code_end));
    let len = to.checked_sub(from).filter(|&len| len > 0)?;

    // A library may have been unloaded, and its place taken by a JIT. A program cannot be, which
    // helps: by now its process may be gone, or be halfway through copying.
    let program = format!("/proc/{}/exe", procfs::live_thread(mmap.pid));
    let is_program = match Path::new(&program).exists() {
        true => same_file::is_same_file(program, text::to_path(path)).unwrap_or(false),
        false => elf.segments().iter().any(|segment| segment.kind == PT_INTERP),
    };
    let is_the_same = |address: u64| {
        let mut found = vec![0; (to - address).min(256) as usize];
        let expected = elf.bytes().part(address.wrapping_sub(file_start), found.len() as u64);
        procfs::read_memory(mmap.pid, address, &mut found).is_ok()
            && expected.is_some_and(|expected| *expected == found)
    };
    (is_program || is_the_same(from) && is_the_same(from + len / 2)).then_some(Mapping {
        start,
        end,
        file_offset: start.wrapping_sub(file_start),
        ..*known
    })
}
