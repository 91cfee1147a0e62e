//! The `file` and `file2` features: the symbols that were hit, stored so that a recording can be
//! reported without its binaries.

use anyhow::Result;
use bstr::BString;
use prost::Message;

use crate::base::bytes::{Cursor, Put, Truncated};
use crate::base::text::cat;

/// What kind of code a mapped file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FileKind {
    Kernel = 0,
    KernelModule = 1,
    Elf = 2,
    Dex = 3,
    /// A JIT's `perf-PID.map`.
    SymbolMap = 4,
    Unknown = 5,
}

impl FileKind {
    pub fn from_number(number: u64) -> FileKind {
        use FileKind::*;
        let known = [Kernel, KernelModule, Elf, Dex, SymbolMap];
        known.into_iter().find(|&kind| kind as u64 == number).unwrap_or(Unknown)
    }
}

/// The name of build `number` of those that ran under one `path`: `path (2)`.
pub fn numbered_path(path: &[u8], number: usize) -> BString {
    if number == 1 { path.into() } else { cat![path, format!(" ({number})")] }
}

/// One file's entry.
#[derive(Clone, Debug, PartialEq)]
pub struct FileSymbols {
    pub path: BString,
    pub kind: FileKind,
    /// The address in the file at which its code begins.
    pub min_vaddr: u64,
    /// Where that address lies: in an ELF file, or in a kernel module's memory. Old files lack it.
    pub offset_of_min_vaddr: Option<u64>,
    pub symbols: Vec<RecordedSymbol>,
    /// Where the dex files begin within a vdex file or an APK.
    pub dex_offsets: Vec<u64>,
    /// Identifies an ELF file that has no build id.
    pub code_checksum: Option<u32>,
    /// The source of the Java code that was hit.
    pub lines: Vec<RecordedLines>,
    /// The start and end of each function without a symbol that was hit, by its unwind entry.
    pub unnamed_functions: Vec<u64>,
}

/// The addresses that came from one file, and their lines.
#[derive(Clone, PartialEq, Message)]
pub struct RecordedLines {
    /// 0 for the innermost source at an address, 1 for what that was inlined into, and so on.
    #[prost(uint32, tag = 1)]
    pub depth: u32,
    #[prost(bytes, optional, tag = 2)]
    pub function: Option<Vec<u8>>,
    #[prost(string, optional, tag = 3)]
    pub file: Option<String>,
    #[prost(uint64, repeated, tag = 4)]
    pub addresses: Vec<u64>,
    #[prost(uint32, repeated, tag = 5)]
    pub lines: Vec<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct RecordedSymbol {
    #[prost(uint64, tag = 1)]
    pub start: u64,
    #[prost(uint32, tag = 2)]
    pub len: u32,
    #[prost(bytes, tag = 3)]
    pub name: Vec<u8>,
}

/// An entry of `file2`. Of fields 5 to 7, the one for its kind must be present.
#[derive(Message)]
struct Entry {
    #[prost(bytes, tag = 1)]
    path: Vec<u8>,
    #[prost(uint32, tag = 2)]
    kind: u32,
    #[prost(uint64, tag = 3)]
    min_vaddr: u64,
    #[prost(message, repeated, tag = 4)]
    symbols: Vec<RecordedSymbol>,
    #[prost(message, tag = 5)]
    dex: Option<DexOffsets>,
    #[prost(message, tag = 6)]
    elf: Option<Offset>,
    #[prost(message, tag = 7)]
    module: Option<Offset>,
    /// Our extensions, which other readers skip.
    #[prost(fixed32, optional, tag = 1000)]
    code_checksum: Option<u32>,
    #[prost(message, repeated, tag = 1001)]
    lines: Vec<RecordedLines>,
    #[prost(uint64, repeated, tag = 1002)]
    unnamed_functions: Vec<u64>,
}

#[derive(Message)]
struct DexOffsets {
    #[prost(uint64, repeated, tag = 1)]
    offsets: Vec<u64>,
}

#[derive(Message)]
struct Offset {
    #[prost(uint64, tag = 1)]
    offset: u64,
}

impl FileSymbols {
    pub(super) fn parse_v1(entry: &[u8]) -> Result<FileSymbols> {
        let mut f = Cursor(entry);
        let path = f.c_string()?.into();
        let (kind, min_vaddr) = (FileKind::from_number(f.u32()?.into()), f.u64()?);
        let symbols = (0..f.u32()?)
            .map(|_| {
                Ok(RecordedSymbol { start: f.u64()?, len: f.u32()?, name: f.c_string()?.into() })
            })
            .collect::<Result<_, Truncated>>()?;
        let dex_count = if kind == FileKind::Dex { f.u32()? } else { 0 };
        let dex_offsets = f.words(dex_count.into())?.iter().collect();
        let offset_of_min_vaddr = f.u64().ok().filter(|&offset| offset != u64::MAX);
        Ok(FileSymbols {
            path,
            kind,
            min_vaddr,
            offset_of_min_vaddr,
            symbols,
            dex_offsets,
            code_checksum: None,
            lines: Vec::new(),
            unnamed_functions: Vec::new(),
        })
    }

    pub(super) fn parse_v2(entry: &[u8]) -> Result<FileSymbols> {
        let entry = Entry::decode(entry)?;
        let offset = entry.elf.or(entry.module).map_or(0, |it| it.offset);
        Ok(FileSymbols {
            path: entry.path.into(),
            kind: FileKind::from_number(entry.kind.into()),
            min_vaddr: entry.min_vaddr,
            offset_of_min_vaddr: (offset != u64::MAX).then_some(offset),
            symbols: entry.symbols,
            dex_offsets: entry.dex.map_or_else(Vec::new, |dex| dex.offsets),
            code_checksum: entry.code_checksum,
            lines: entry.lines,
            unnamed_functions: entry.unnamed_functions,
        })
    }

    /// Appends this entry to a `file2` section.
    pub fn encode(self, section: &mut Vec<u8>) {
        let offset = self.offset_of_min_vaddr.unwrap_or(u64::MAX);
        let entry = Entry {
            path: self.path.into(),
            kind: self.kind as u32,
            min_vaddr: self.min_vaddr,
            symbols: self.symbols,
            dex: (self.kind == FileKind::Dex).then_some(DexOffsets { offsets: self.dex_offsets }),
            elf: (self.kind == FileKind::Elf).then_some(Offset { offset }),
            module: (self.kind == FileKind::KernelModule).then_some(Offset { offset }),
            code_checksum: self.code_checksum,
            lines: self.lines,
            unnamed_functions: self.unnamed_functions,
        };
        let bytes = entry.encode_to_vec();
        section.put_u32(bytes.len() as u32);
        section.extend(bytes);
    }
}
