//! One ELF file's code and unwind tables, each opened when it is first needed.

use std::cell::OnceCell;
use std::rc::Rc;

use super::code::Code;
use super::dwarf::{Context, Table};
use super::exidx::{self, Entry};
use super::rule::Rule;
use crate::base::arch::Arch;
use crate::base::bytes::Bytes;
use crate::base::text;
use crate::symbols::binary::{Elf, GoFunction, GoTable, apk};
use crate::symbols::{Binary, Libraries, Mapping};

/// The places that DWARF tables can be in, cheapest first.
const TABLE_SOURCES: [fn(&Elf, Arch) -> Option<Table>; 3] = [
    |elf, arch| Table::eh_frame(elf, arch).filter(|_| !elf.is_debug_only()),
    Table::debug_frame,
    |elf, arch| {
        let mini = elf.mini_debug_info()?;
        Table::debug_frame(mini, arch).or_else(|| Table::eh_frame(mini, arch))
    },
];

/// A file that code was mapped from, with its separate debug files.
pub struct Image {
    arch: Arch,
    /// The one that has the code comes first, if it is there at all.
    files: Vec<File>,
    /// Where it begins, if it is part of a mapped archive.
    archive_offset: Option<u64>,
    go: Option<GoTable>,
}

struct File {
    binary: Rc<Binary>,
    tables: [OnceCell<Option<Table>>; TABLE_SOURCES.len()],
}

impl Image {
    /// The image that holds `address`, which is within `mapping`.
    pub fn open(mapping: &Mapping, address: u64, libraries: &Libraries) -> Option<Image> {
        let mut binaries = libraries.binaries(mapping.library).to_vec();
        let mut archive_offset = None;
        let path = &libraries[mapping.library].path;
        if path.ends_with(b".apk") {
            let mut paths = libraries.finder().in_symfs(path).into_iter().chain([path.clone()]);
            let archive = paths.find_map(|path| Bytes::map_file(&text::to_path(&path)).ok())?;
            let entry = apk::entry_at(&archive, mapping.offset_of(address))?;
            let elf = Elf::parse(entry.contents().ok()?).ok()?;
            binaries = vec![Rc::new(Binary { elf, path: entry.name })];
            archive_offset = Some(entry.offset);
        }
        binaries.sort_by_key(|binary| binary.elf.is_debug_only());
        let arch = binaries.first()?.elf.arch()?;
        let go = GoTable::new(&binaries[0].elf);
        let files = binaries.into_iter().map(|binary| File { binary, tables: Default::default() });
        Some(Image { arch, files: files.collect(), archive_offset, go })
    }

    pub fn elf(&self) -> &Elf {
        &self.files[0].binary.elf
    }

    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// Whether this is still the image for `address`. An APK holds several, and the recorder may
    /// replace a library's file.
    pub fn serves(&self, mapping: &Mapping, address: u64, libraries: &Libraries) -> bool {
        match self.archive_offset {
            Some(_) => self.offset(mapping, address) < self.elf().bytes().len() as u64,
            None => {
                let current = libraries.binaries(mapping.library);
                current.iter().any(|binary| Rc::ptr_eq(binary, &self.files[0].binary))
            }
        }
    }

    fn offset(&self, mapping: &Mapping, address: u64) -> u64 {
        mapping.offset_of(address).wrapping_sub(self.archive_offset.unwrap_or(0))
    }

    /// Converts a run-time `address` to the file's virtual address.
    pub fn vaddr(&self, mapping: &Mapping, address: u64, libraries: &Libraries) -> u64 {
        if self.archive_offset.is_none() {
            return libraries.vaddr(mapping, address);
        }
        let offset = self.offset(mapping, address);
        self.elf().code_vaddr(offset).unwrap_or(offset)
    }

    /// The code around `address`. A JIT's images and debug files have none.
    pub fn code(&self, mapping: &Mapping, address: u64) -> Option<Code<'_>> {
        if mapping.is_jit() || self.elf().is_debug_only() {
            return None;
        }
        let is_thumb = self.arch == Arch::Arm && address & 1 == 1;
        let offset = self.offset(mapping, address - u64::from(is_thumb));
        let (before, after) = self.elf().bytes().split_at_checked(offset.try_into().ok()?)?;
        Some(Code { arch: self.arch, is_thumb, before, after })
    }

    /// The DWARF rule for the instruction at `vaddr`.
    pub fn dwarf_rule(&self, vaddr: u64, context: &mut Context) -> Option<Rule> {
        TABLE_SOURCES.iter().enumerate().find_map(|(index, open)| {
            self.files.iter().find_map(|file| {
                let table = file.tables[index].get_or_init(|| open(&file.binary.elf, self.arch));
                table.as_ref()?.rule(vaddr, context)
            })
        })
    }

    /// [`Table::offset_in_undescribed`], by the tables that have been opened.
    pub fn offset_in_undescribed(&self, vaddr: u64) -> Option<u64> {
        let mut tables = self.files.iter().flat_map(|file| &file.tables);
        tables.find_map(|table| table.get()?.as_ref()?.offset_in_undescribed(vaddr))
    }

    /// [`Table::begins_function`], by the tables that have been opened.
    pub fn begins_function(&self, vaddr: u64) -> bool {
        let tables = self.files.iter().flat_map(|file| &file.tables);
        tables.filter_map(|table| table.get()?.as_ref()).any(|table| table.begins_function(vaddr))
    }

    pub fn go_function(&self, vaddr: u64) -> Option<GoFunction<'_>> {
        self.go.as_ref()?.find(vaddr)
    }

    /// Whether a DWARF table has been found in it so far.
    pub fn has_dwarf(&self) -> bool {
        self.files.iter().flat_map(|file| &file.tables).any(|it| matches!(it.get(), Some(Some(_))))
    }

    /// The `.ARM.exidx` entry of the function that contains `vaddr`.
    pub fn exidx_entry(&self, vaddr: u64) -> Option<Entry> {
        let has_table = self.arch == Arch::Arm && !self.elf().is_debug_only();
        has_table.then(|| exidx::lookup(self.elf(), vaddr))?
    }

    pub fn is_in_plt(&self, vaddr: u64) -> bool {
        let mut sections = [".plt", ".plt.sec", ".plt.got", ".iplt"]
            .into_iter()
            .filter_map(|name| self.elf().section(name));
        sections.any(|section| vaddr.wrapping_sub(section.vaddr) < section.size)
    }
}
