//! Go's own table of functions, `.gopclntab`. The runtime needs it, so stripping leaves it.
//!
//! The layout is that of Go 1.18 and later.

use bstr::ByteSlice;
use prost::encoding::decode_varint;

use super::{Elf, SourceFrame, SymbolTable, SymbolTableBuilder};
use crate::base::bytes::{Bytes, Cursor, until_nul};
use crate::base::text;

const MAGIC_OF_1_18: u32 = 0xffff_fff0;
const MAGIC_OF_1_20: u32 = 0xffff_fff1;

/// Where the fields of a function's entry are.
mod field {
    pub const NAME: u64 = 4;
    pub const FRAME_SIZES: u64 = 16;
    pub const FILES: u64 = 20;
    pub const LINES: u64 = 24;
    pub const UNIT: u64 = 32;
    pub const FLAGS_OF_1_18: u64 = 37;
    pub const FLAGS_OF_1_20: u64 = 41;
}

pub struct GoTable {
    data: Bytes,
    /// What the addresses of functions count from.
    text: u64,
    instruction_size: u64,
    flags_field: u64,
    count: usize,
    // Where its parts begin.
    names: u64,
    units: u64,
    files: u64,
    values: u64,
    functions: u64,
}

pub struct GoFunction<'a> {
    table: &'a GoTable,
    /// Where its entry is.
    entry: u64,
    start: u64,
    end: u64,
}

impl GoTable {
    pub fn new(elf: &Elf) -> Option<GoTable> {
        if let Some(name) = [".gopclntab", ".data.rel.ro.gopclntab"]
            .into_iter()
            .find(|it| elf.section(it).is_some())
        {
            return GoTable::parse(elf, elf.section_data(name)?, elf.section(name)?.vaddr);
        }
        // The system's linker merges it with the other data that needs relocating.
        elf.section(".go.buildinfo")?;
        let (vaddr, data) = (elf.section(".data.rel.ro")?.vaddr, elf.section_data(".data.rel.ro")?);
        data.find_iter(b"\xff\xff\xff\0\0").take(1000).find_map(|at| {
            let start = (at as u64).checked_sub(1)?;
            GoTable::parse(
                elf,
                data.part(start, data.len() as u64 - start)?,
                vaddr.checked_add(start)?,
            )
        })
    }

    fn parse(elf: &Elf, data: Bytes, vaddr: u64) -> Option<GoTable> {
        let mut f = Cursor(&data);
        let flags_field = match f.u32().ok()? {
            MAGIC_OF_1_18 => field::FLAGS_OF_1_18,
            MAGIC_OF_1_20 => field::FLAGS_OF_1_20,
            _ => return None,
        };
        let [0, 0, instruction_size @ (1 | 2 | 4), word_size @ (4 | 8)] = f.array().ok()? else {
            return None;
        };
        let mut next = || word(&mut f, word_size);
        let (count, _file_count, text) = (next()?, next()?, next()?);
        let (names, units, files, values, functions) =
            (next()?, next()?, next()?, next()?, next()?);
        data.part(functions, count.checked_mul(8)?.checked_add(4)?)?;
        let text_field = vaddr.wrapping_add(8 + 2 * u64::from(word_size));
        Some(GoTable {
            text: Some(text)
                .filter(|&text| text != 0)
                .or_else(|| relocated(elf, text_field))
                .or_else(|| text_of_module(elf, word_size))?,
            instruction_size: instruction_size.into(),
            count: count as usize,
            flags_field,
            names,
            units,
            files,
            values,
            functions,
            data,
        })
    }

    fn from(&self, part: u64, offset: u64) -> Option<&[u8]> {
        self.data.get(usize::try_from(part.checked_add(offset)?).ok()?..)
    }

    fn u32(&self, part: u64, offset: u64) -> Option<u64> {
        Cursor(self.from(part, offset)?).u32().ok().map(u64::from)
    }

    fn string(&self, part: u64, offset: u64) -> Option<&[u8]> {
        Some(until_nul(text::clip(self.from(part, offset)?)))
    }

    /// The list has each function's address and entry, and then the end of the last.
    fn function(&self, index: usize) -> Option<GoFunction<'_>> {
        let read = |offset| self.u32(self.functions, 8 * index as u64 + offset);
        let (start, end) = (self.text.checked_add(read(0)?)?, self.text.checked_add(read(8)?)?);
        let entry = self.functions.checked_add(read(4)?)?;
        (start < end).then_some(GoFunction { table: self, entry, start, end })
    }

    pub fn find(&self, vaddr: u64) -> Option<GoFunction<'_>> {
        let offset = u32::try_from(vaddr.checked_sub(self.text)?).ok()?;
        let list = self.from(self.functions, 0)?.as_chunks::<8>().0.get(..self.count)?;
        let after = list.partition_point(|it| u64::from_le_bytes(*it) as u32 <= offset);
        self.function(after.checked_sub(1)?).filter(|function| vaddr < function.end)
    }

    /// Its functions, and those of `others` that it lacks.
    pub fn symbols(&self, others: &SymbolTable) -> SymbolTable {
        let mut table = SymbolTableBuilder::default();
        others.from(0).for_each(|it| table.push(it.start, it.len, it.name));
        table.borrow_names_from(self.data.clone());
        for function in (0..self.count).filter_map(|index| self.function(index)) {
            let name = function.field(field::NAME).and_then(|it| it.checked_add(self.names));
            if let Some(name) = name.and_then(|name| u32::try_from(name).ok()) {
                table.push_borrowed(function.start, function.end - function.start, name, 1);
            }
        }
        table.build(false)
    }

    /// For inlined code, this is the line in the function that was inlined.
    pub fn source(&self, vaddr: u64) -> Option<SourceFrame> {
        let function = self.find(vaddr)?;
        let index = function.field(field::UNIT)? + function.value(field::FILES, vaddr)?;
        let file = self.string(self.files, self.u32(self.units, 4 * index)?)?;
        let line = function.value(field::LINES, vaddr)? as u32;
        Some(SourceFrame { function: None, file: Some(text::lossy(file)), line })
    }
}

impl GoFunction<'_> {
    fn field(&self, field: u64) -> Option<u64> {
        self.table.u32(self.entry, field)
    }

    fn has_flag(&self, flag: u8) -> bool {
        let flags = self.table.from(self.entry, self.table.flags_field).and_then(<[u8]>::first);
        flags.is_some_and(|flags| flags & flag != 0)
    }

    /// Whether a stack begins with it. The scheduler leaves the goroutine for good in `mcall` and
    /// `morestack`, so what they call has no other callers.
    pub fn is_first_frame(&self) -> bool {
        let name = self.field(field::NAME).and_then(|it| self.table.string(self.table.names, it));
        self.has_flag(1) || matches!(name, Some(b"runtime.mcall" | b"runtime.morestack"))
    }

    /// Whether it sets the stack pointer, so that its frame size says nothing.
    pub fn switches_stacks(&self) -> bool {
        self.has_flag(2)
    }

    /// How far the stack pointer has moved since its entry, at `vaddr`.
    pub fn frame_size(&self, vaddr: u64) -> Option<u32> {
        self.value(field::FRAME_SIZES, vaddr).map(|size| size as u32)
    }

    /// Looks `vaddr` up in a list of pairs: a change of the value, and how long it then holds.
    fn value(&self, field: u64, vaddr: u64) -> Option<u64> {
        let offset = self.field(field).filter(|&offset| offset != 0)?;
        let mut list = self.table.from(self.table.values, offset)?;
        let (mut value, mut end) = (-1i32, self.start);
        while end <= vaddr {
            let zigzag =
                decode_varint(&mut list).ok().filter(|&it| it != 0 || end == self.start)?;
            value = value.wrapping_add((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32));
            let len = decode_varint(&mut list).ok()?.checked_mul(self.table.instruction_size)?;
            end = end.checked_add(len)?;
        }
        value.try_into().ok()
    }
}

fn word(f: &mut Cursor, size: u8) -> Option<u64> {
    if size == 8 { f.u64().ok() } else { f.u32().ok().map(u64::from) }
}

/// What the dynamic linker would write at `vaddr` of a 64-bit file that was loaded at 0.
fn relocated(elf: &Elf, vaddr: u64) -> Option<u64> {
    let table = elf.section_data(".rela.dyn").or_else(|| elf.section_data(".rela"))?;
    let entries = table.as_chunks::<8>().0.as_chunks::<3>().0;
    let [_, _, addend] = entries.iter().find(|[at, ..]| u64::from_le_bytes(*at) == vaddr)?;
    Some(u64::from_le_bytes(*addend))
}

/// From Go 1.26 on, only the runtime's description of the module has the start of the code.
fn text_of_module(elf: &Elf, word_size: u8) -> Option<u64> {
    const WORDS_BEFORE: u64 = 22;
    let vaddr =
        elf.section(".go.module")?.vaddr.checked_add(WORDS_BEFORE * u64::from(word_size))?;
    let stored = word(&mut Cursor(&elf.loaded_from(vaddr)?), word_size).filter(|&it| it != 0);
    stored.or_else(|| relocated(elf, vaddr)).filter(|&text| elf.code_offset(text).is_some())
}
