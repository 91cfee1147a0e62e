//! ELF files: their layout, sections and function symbols.

use std::io::Read;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};
use bstr::{BString, ByteSlice};
use flate2::bufread::ZlibDecoder;
use object::LittleEndian as Le;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};

use super::{SymbolTable, SymbolTableBuilder, apk};
use crate::base::arch::Arch;
use crate::base::build_id::BuildId;
use crate::base::bytes::{Bytes, Cursor, until_nul};
use crate::base::{inflate, text, zstd};

/// A program header.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub kind: elf::ProgramType,
    pub is_executable: bool,
    pub offset: u64,
    pub vaddr: u64,
    pub file_size: u64,
}

/// A section header.
#[derive(Clone, Debug)]
pub struct Section {
    pub name: String,
    pub vaddr: u64,
    pub offset: u64,
    pub size: u64,
    kind: elf::SectionType,
    link: u32,
    is_compressed: bool,
}

/// Which of a file's symbols to take.
#[derive(Clone, Copy, PartialEq)]
pub enum SymbolKinds {
    /// Functions, and the labels of assembly code.
    Code,
    Functions,
    /// The code in `.text` alone. In a kernel module, every section begins at address 0.
    TextSection,
}

/// A little-endian ELF file of either width.
pub struct Elf {
    data: Bytes,
    is_64_bit: bool,
    machine: elf::Machine,
    entry_point: u64,
    segments: Vec<Segment>,
    sections: Vec<Section>,
    mini_debug_info: OnceLock<Option<Box<Elf>>>,
}

impl Elf {
    /// Opens a file, a library in an APK (`base.apk!/lib/x.so`), or one image in a file of JIT
    /// code (`perf.data_jit_app_cache:START-END`).
    pub fn open(path: impl AsRef<[u8]>) -> Result<Elf> {
        let path = path.as_ref();
        let map = |path| Bytes::map_file(&text::to_path(path));
        let jit_image = path
            .rsplit_once_str(":")
            .filter(|(file, _)| file.ends_with(b"_cache"))
            .and_then(|(file, range)| {
                let (start, end) = range.to_str().ok()?.split_once('-')?;
                Some((file, start.parse::<u64>().ok()?, end.parse::<u64>().ok()?))
            });
        Elf::parse(match (apk::split_path(path), jit_image) {
            (Some((archive, name)), _) => apk::entry_named(&map(archive)?, name)?.contents()?,
            (_, Some((file, start, end))) => {
                map(file)?.part(start, end.wrapping_sub(start)).context("it is cut short")?
            }
            _ => map(path)?,
        })
    }

    pub fn parse(data: Bytes) -> Result<Elf> {
        ensure!(data.starts_with(&elf::ELFMAG), "it is not an ELF file");
        let parse = match data.get(4) {
            Some(2) => Elf::parse_as::<FileHeader64<Le>>,
            _ => Elf::parse_as::<FileHeader32<Le>>,
        };
        parse(data).map_err(|error| anyhow!("it is a damaged ELF file: {error}"))
    }

    fn parse_as<H: FileHeader<Endian = Le>>(data: Bytes) -> object::Result<Elf> {
        let header = H::parse(&data[..])?;
        header.endian()?;
        let segment = |it: &H::ProgramHeader| Segment {
            kind: it.p_type(Le),
            is_executable: it.p_flags(Le).contains(elf::PF_X),
            offset: it.p_offset(Le).into(),
            vaddr: it.p_vaddr(Le).into(),
            file_size: it.p_filesz(Le).into(),
        };
        // Some apps corrupt their section tables on purpose; the segments are enough for unwinding.
        let table = header.sections(Le, &data[..]).unwrap_or_default();
        let names = (header.section_strings_index(Le, &data[..]).ok())
            .and_then(|index| table.section(index).ok()?.data(Le, &data[..]).ok())
            .unwrap_or_default();
        let section = |it: &H::SectionHeader| Section {
            name: section_name(names, it.sh_name(Le)),
            vaddr: it.sh_addr(Le).into(),
            offset: it.sh_offset(Le).into(),
            size: it.sh_size(Le).into(),
            kind: it.sh_type(Le),
            link: it.sh_link(Le),
            is_compressed: it.sh_flags(Le).contains(elf::SHF_COMPRESSED),
        };
        Ok(Elf {
            is_64_bit: header.is_type_64(),
            machine: header.e_machine(Le),
            entry_point: header.e_entry(Le).into(),
            segments: header.program_headers(Le, &data[..])?.iter().map(segment).collect(),
            sections: table.iter().map(section).collect(),
            mini_debug_info: OnceLock::new(),
            data: data.clone(),
        })
    }

    /// The whole file.
    pub fn bytes(&self) -> &Bytes {
        &self.data
    }

    pub fn arch(&self) -> Option<Arch> {
        Some(match self.machine {
            elf::EM_386 => Arch::X86,
            elf::EM_X86_64 => Arch::X86_64,
            elf::EM_ARM => Arch::Arm,
            elf::EM_AARCH64 => Arch::Arm64,
            elf::EM_RISCV if self.is_64_bit => Arch::Riscv64,
            _ => return None,
        })
    }

    pub fn entry_point(&self) -> u64 {
        self.entry_point
    }

    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// The segments that are loaded as code.
    pub fn code_segments(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD && segment.is_executable)
    }

    /// The address of the code at `offset` in the file.
    pub fn code_vaddr(&self, offset: u64) -> Option<u64> {
        self.code_segments().find_map(|it| {
            let within = offset.checked_sub(it.offset).filter(|&within| within < it.file_size)?;
            it.vaddr.checked_add(within)
        })
    }

    /// Where in the file the code at `vaddr` lies.
    pub fn code_offset(&self, vaddr: u64) -> Option<u64> {
        let segments = self.code_segments().map(|it| (it.vaddr, it.offset, it.file_size));
        // A kernel module has no segments.
        let text = self.section(".text").filter(|_| self.segments.is_empty());
        segments.chain(text.map(|it| (it.vaddr, it.offset, it.size))).find_map(
            |(start, offset, size)| {
                offset.checked_add(vaddr.checked_sub(start).filter(|&within| within < size)?)
            },
        )
    }

    /// The file's bytes from the address `vaddr` to the end of their segment.
    pub fn loaded_from(&self, vaddr: u64) -> Option<Bytes> {
        self.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD).find_map(|segment| {
            let skipped = vaddr.checked_sub(segment.vaddr).filter(|&it| it < segment.file_size)?;
            self.data.part(segment.offset.checked_add(skipped)?, segment.file_size - skipped)
        })
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name)
    }

    /// The contents of a section, decompressed.
    pub fn section_data(&self, name: &str) -> Option<Bytes> {
        if let Some(section) = self.section(name) {
            return self.contents(section);
        }
        // The older convention: `.zdebug_*`, with "ZLIB" and a big-endian size in front.
        let packed = self.contents(self.section(&format!(".z{}", name.strip_prefix('.')?))?)?;
        unpack(name, &mut ZlibDecoder::new(packed.get(12..)?), &packed)
    }

    fn contents(&self, section: &Section) -> Option<Bytes> {
        let data = self
            .data
            .part(section.offset, section.size)
            .filter(|_| section.kind != elf::SHT_NOBITS)?;
        if !section.is_compressed {
            return Some(data);
        }
        let mut f = Cursor(&data);
        let mut word = || if self.is_64_bit { f.u64().ok() } else { f.u32().ok().map(u64::from) };
        let (method, _size, _align) = (word()? as u32, word()?, word()?);
        match method {
            1 => unpack(&section.name, &mut ZlibDecoder::new(f.0), f.0),
            2 => unpack(&section.name, &mut zstd::decoder(f.0), f.0),
            _ => None,
        }
    }

    pub fn build_id(&self) -> Option<BuildId> {
        let sections = self
            .sections
            .iter()
            .filter(|it| it.kind == elf::SHT_NOTE)
            .map(|it| (it.offset, it.size));
        let segments = self
            .segments
            .iter()
            .filter(|it| it.kind == elf::PT_NOTE)
            .map(|it| (it.offset, it.file_size));
        sections
            .chain(segments)
            .find_map(|(offset, size)| BuildId::from_notes(&self.data.part(offset, size)?))
    }

    /// The CRC-32 of the code, which stands in for a missing build id. Stripping does not change it.
    pub fn code_checksum(&self) -> Option<u32> {
        let mut sum = flate2::Crc::new();
        for segment in self.code_segments() {
            let code = self.data.part(segment.offset, segment.file_size)?;
            // The ELF header may lie in the segment, and tells where the section table is.
            sum.update(code.get(if segment.offset == 0 { 64 } else { 0 }..)?);
        }
        Some(sum.sum())
    }

    /// Whether the code was stripped out, as by `objcopy --only-keep-debug`. Such a file has the
    /// right addresses, but its file offsets say nothing about the real binary's.
    pub fn is_debug_only(&self) -> bool {
        !self.segments.is_empty()
            && self.section(".text").is_some_and(|text| text.kind == elf::SHT_NOBITS)
    }

    /// The name and CRC-32 of the separate debug file.
    pub fn debug_link(&self) -> Option<(BString, u32)> {
        let link = self.section_data(".gnu_debuglink")?;
        Some((until_nul(&link).into(), u32::from_le_bytes(*link.last_chunk()?)))
    }

    /// The small ELF file in `.gnu_debugdata`, where Android keeps the symbols, and on 32-bit ARM
    /// the unwind tables, that it stripped.
    pub fn mini_debug_info(&self) -> Option<&Elf> {
        const NAME: &str = ".gnu_debugdata";
        let open = || {
            let packed = self.section_data(NAME)?;
            let file = unpack(NAME, &mut lzma_rust2::XzReader::new(&packed[..], true), &packed)?;
            Elf::parse(file).ok().map(Box::new)
        };
        self.mini_debug_info.get_or_init(open).as_deref()
    }

    /// Whether it has a full symbol table, and not just the exported names.
    pub fn has_symtab(&self) -> bool {
        self.sections.iter().any(|section| section.kind == elf::SHT_SYMTAB)
    }

    pub fn symbols(&self, kinds: SymbolKinds) -> SymbolTable {
        let mut table = SymbolTableBuilder::default();
        // Upstream's name for all the stubs. `Plt` tells them apart, once one is hit.
        if let Some(plt) = self.section(".plt").filter(|_| kinds != SymbolKinds::TextSection) {
            table.push(plt.vaddr, plt.size, b"@plt");
        }
        if self.has_symtab() {
            self.add_symbols(elf::SHT_SYMTAB, kinds, &mut table);
        } else {
            self.add_symbols(elf::SHT_DYNSYM, kinds, &mut table);
            if let Some(mini) = self.mini_debug_info() {
                mini.add_symbols(elf::SHT_SYMTAB, kinds, &mut table);
            }
        }
        table.build(false)
    }

    /// The address of the defined symbol called `name`, of any kind.
    pub fn address_of(&self, name: &str) -> Option<u64> {
        [elf::SHT_DYNSYM, elf::SHT_SYMTAB].into_iter().find_map(|kind| {
            let (entries, strings) = self.symbol_section(kind)?;
            self.raw_symbols(&entries)
                .find(|it| it.name_in(&strings) == name.as_bytes())
                .map(|it| it.value)
        })
    }

    fn symbol_section(&self, kind: elf::SectionType) -> Option<(Bytes, Bytes)> {
        let section = self.sections.iter().find(|section| section.kind == kind)?;
        Some((self.contents(section)?, self.contents(self.sections.get(section.link as usize)?)?))
    }

    fn raw_symbols<'a>(&self, entries: &'a [u8]) -> Box<dyn Iterator<Item = RawSymbol> + 'a> {
        fn all<S: Sym<Endian = Le>>(entries: &[u8]) -> Box<dyn Iterator<Item = RawSymbol> + '_> {
            let symbols =
                object::pod::slice_from_bytes::<S>(entries, entries.len() / size_of::<S>());
            let symbols = symbols.map_or(&[][..], |(symbols, _)| symbols);
            Box::new(symbols.iter().filter(|it| !it.is_undefined(Le)).map(|it| RawSymbol {
                name: it.st_name(Le),
                value: it.st_value(Le).into(),
                size: it.st_size(Le).into(),
                kind: it.st_type(),
                binding: it.st_bind(),
                section: it.st_shndx(Le).0.into(),
            }))
        }
        if self.is_64_bit { all::<elf::Sym64<Le>>(entries) } else { all::<elf::Sym32<Le>>(entries) }
    }

    fn add_symbols(
        &self,
        section: elf::SectionType,
        kinds: SymbolKinds,
        table: &mut SymbolTableBuilder,
    ) {
        let Some((entries, strings)) = self.symbol_section(section) else { return };
        let text = self.sections.iter().position(|section| section.name == ".text");
        let thumb_bit = u64::from(self.machine == elf::EM_ARM);
        table.borrow_names_from(strings.clone());
        for symbol in self.raw_symbols(&entries).filter(|symbol| symbol.name != 0) {
            let in_text = Some(symbol.section) == text;
            let is_function = symbol.kind == elf::STT_FUNC;
            let is_label = || {
                symbol.kind == elf::STT_NOTYPE
                    && in_text
                    && !is_mapping_symbol(symbol.name_in(&strings))
            };
            let is_wanted = match kinds {
                SymbolKinds::Code => is_function || is_label(),
                SymbolKinds::Functions => is_function,
                SymbolKinds::TextSection => is_function && in_text || is_label(),
            };
            if is_wanted {
                table.push_borrowed(
                    symbol.value & !thumb_bit,
                    symbol.size,
                    symbol.name,
                    symbol.preference(),
                );
            }
        }
    }
}

/// Truncated, well past the names that we look for, since many sections may share one long name.
fn section_name(names: &[u8], offset: u32) -> String {
    let name = names.get(offset as usize..).unwrap_or_default();
    text::lossy(until_nul(&name[..name.len().min(64)]))
}

struct RawSymbol {
    name: u32,
    value: u64,
    size: u64,
    kind: elf::SymbolType,
    binding: elf::SymbolBind,
    section: usize,
}

impl RawSymbol {
    fn name_in<'a>(&self, strings: &'a [u8]) -> &'a [u8] {
        until_nul(text::clip(strings.get(self.name as usize..).unwrap_or_default()))
    }

    /// Among aliases, one with a size beats a bare label, and the exported name beats a local one.
    fn preference(&self) -> u8 {
        2 * u8::from(self.size != 0) + u8::from(self.binding != elf::STB_LOCAL)
    }
}

/// Whether `name` is an Arm or RISC-V mapping symbol, such as `$x` or `$d.1`.
pub(super) fn is_mapping_symbol(name: &[u8]) -> bool {
    let name = name.strip_prefix(b"__dl_").unwrap_or(name);
    matches!(name, [b'$', b'a' | b'd' | b't' | b'x'] | [b'$', b'a' | b'd' | b't' | b'x', b'.', ..])
        || name.starts_with(b"$xrv")
}

fn unpack(name: &str, decoder: &mut dyn Read, packed: &[u8]) -> Option<Bytes> {
    inflate::to_end(decoder, packed.len() as u64)
        .inspect_err(|error| log::warn!("a binary's {name} section is not used: {error}"))
        .ok()
        .map(Bytes::from)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_segment_does_not_wrap_around_the_file() {
        let ident = u64::from_le_bytes(*b"\x7fELF\x02\x01\x01\0");
        let header = [ident, 0, 0x1_003e_0002, 0x100, 64, 0, 0x0038_0040_0000_0000, 1];
        let code = [0x5_0000_0001, 0x40, 0x1000, 0, u64::MAX, u64::MAX, 1];
        let file: Vec<u8> = header.iter().chain(&code).flat_map(|it| it.to_le_bytes()).collect();
        let elf = super::Elf::parse(file.into()).unwrap();
        assert_eq!([0x10, 0x48].map(|offset| elf.code_vaddr(offset)), [None, Some(0x1008)]);
    }
}
