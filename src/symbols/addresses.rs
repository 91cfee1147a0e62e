//! From a run-time address to the address that a library's own tables use.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Binary, Layout, Libraries, LibraryId, Mapping};
use crate::formats::perfdata::FileKind;

impl Libraries {
    /// How the library's addresses relate to positions in `mapping`.
    pub fn layout(&self, mapping: &Mapping) -> Layout {
        let id = mapping.library;
        *self[id].layout.get_or_init(|| {
            match (self[id].kind, self.image(id), self.binaries(id).first()) {
                (FileKind::KernelModule, ..) => {
                    self.module_layout(mapping).unwrap_or(Layout::IDENTITY)
                }
                (_, Some(image), _) => Layout::of(&image.elf),
                (_, _, Some(debug_only)) => Layout {
                    min_vaddr: Layout::of(&debug_only.elf).min_vaddr & !0xfff,
                    offset: self[id]
                        .segments
                        .first_offset()
                        .filter(|_| self.has_segments_to_place(id)),
                },
                _ => Layout { min_vaddr: 0, offset: None },
            }
        })
    }

    /// Whether there are several code segments, and only a debug-only file describes them.
    pub(super) fn has_segments_to_place(&self, id: LibraryId) -> bool {
        let has_several = |it: &Rc<Binary>| it.elf.code_segments().count() > 1;
        self.image(id).is_none() && self.binaries(id).first().is_some_and(has_several)
    }

    /// Where the kernel put a module's `.text` depends on its version, so take the first symbol
    /// that both kallsyms and the module's file have.
    fn module_layout(&self, mapping: &Mapping) -> Option<Layout> {
        self.binaries(mapping.library).first()?;
        let in_file: FxHashMap<&[u8], u64> =
            self.table(mapping.library).from(0).map(|it| (it.name, it.start)).collect();
        let mut in_memory = self
            .symbols(LibraryId::KERNEL)
            .filter(|it| (mapping.start..mapping.end).contains(&it.start));
        in_memory.find_map(|symbol| {
            let min_vaddr = *in_file.get(symbol.name.split(|&byte| byte == b' ').next()?)?;
            Some(Layout { min_vaddr, offset: Some(symbol.start - mapping.start) })
        })
    }

    /// `address` as the recording's stored symbols give it, which assumes one segment of code.
    pub fn recorded_vaddr(&self, mapping: &Mapping, address: u64) -> u64 {
        let from_start = address.wrapping_sub(mapping.start);
        match self[mapping.library].kind {
            _ if mapping.is_jit() => address,
            FileKind::Kernel | FileKind::SymbolMap | FileKind::Unknown => address,
            FileKind::Dex => mapping.offset_of(address),
            kind @ (FileKind::Elf | FileKind::KernelModule) => {
                let Layout { min_vaddr, offset } = self.layout(mapping);
                let position =
                    if kind == FileKind::Elf { mapping.offset_of(address) } else { from_start };
                offset
                    .map_or(from_start, |offset| position.wrapping_sub(offset))
                    .wrapping_add(min_vaddr)
            }
        }
    }

    /// `address` as the library's own symbols, debug information and unwind tables give it.
    pub fn vaddr(&self, mapping: &Mapping, address: u64) -> u64 {
        self.exact_vaddr(mapping, address).unwrap_or_else(|| self.recorded_vaddr(mapping, address))
    }

    /// `None` if no file has a more exact layout than the recording.
    pub(super) fn exact_vaddr(&self, mapping: &Mapping, address: u64) -> Option<u64> {
        let id = mapping.library;
        match self[id].kind {
            FileKind::Kernel if mapping.start != 0 => {
                let vmlinux = self.binaries(id).first()?;
                self.kernel.vaddr(vmlinux, address).or_else(|| {
                    let text = vmlinux.elf.section(".text")?;
                    Some(address.wrapping_sub(mapping.start).wrapping_add(text.vaddr))
                })
            }
            // Several segments of code, as BOLT makes, may each lie differently in the file.
            FileKind::Elf if !mapping.is_jit() => {
                let (Layout { min_vaddr, offset }, segments) =
                    (self.layout(mapping), &self[id].segments);
                let (offset, position) = (offset?, mapping.offset_of(address));
                match self.image(id) {
                    Some(image) => image.elf.code_vaddr(position),
                    None if self.has_segments_to_place(id) => {
                        let distance = segments.distance(position)?;
                        Some(
                            distance
                                .wrapping_sub(segments.distance(offset)?)
                                .wrapping_add(min_vaddr),
                        )
                    }
                    None => None,
                }
            }
            _ => None,
        }
    }
}
