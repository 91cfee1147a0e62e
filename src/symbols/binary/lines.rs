//! Source lines and inlined calls, from DWARF.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use addr2line::{LookupContinuation, LookupResult, SplitDwarfLoad};
use anyhow::Result;
use bstr::{BString, ByteSlice};
use gimli::{DwarfPackage, LittleEndian, SectionId};

use super::{Elf, Supplement};
use crate::base::bytes::Bytes;
use crate::base::text;
use crate::base::text::cat;

type Reader = gimli::EndianReader<LittleEndian, Bytes>;

/// One source-level frame at an address: a function, or a call inlined into it.
#[derive(Debug)]
pub struct SourceFrame {
    /// The function's name, mangled where the language does that.
    pub function: Option<BString>,
    pub file: Option<String>,
    /// 0 where the compiler could not tie the code to a line.
    pub line: u32,
}

/// What the debug information records about a source file's contents.
#[derive(Default)]
pub struct CompiledSource {
    pub md5: Option<[u8; 16]>,
    pub functions: Vec<Declaration>,
}

/// Where a function is declared. Lines and columns count from 1, and 0 is unknown.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Declaration {
    pub line: u64,
    pub column: u64,
    pub name: String,
}

/// A binary's debug information, parsed unit by unit as addresses need it.
pub struct LineTable {
    context: addr2line::Context<Reader>,
    /// What `-gsplit-dwarf` left out of the binary: packed into a `.dwp`, or else in `.dwo` files.
    package: Option<DwarfPackage<Reader>>,
    folder: PathBuf,
    has_missed_a_unit: Cell<bool>,
    /// The file that it was read from, and when that was written.
    pub path: BString,
    pub modified: Option<SystemTime>,
}

fn load(elf: &Elf, name: Option<&str>) -> gimli::Result<Reader> {
    Ok(Reader::new(name.and_then(|name| elf.section_data(name)).unwrap_or_default(), LittleEndian))
}

fn open_supplement(wanted: &Supplement, binary: &[u8]) -> Option<Elf> {
    let (link, binary) = (text::to_path(&wanted.path), text::to_path(binary));
    // A debug file is often reached through a symbolic link in `.build-id`.
    let real = binary.canonicalize().unwrap_or_default();
    let places = [real.with_file_name(&link), binary.with_file_name(link.file_name()?)];
    let mut files = places.iter().flat_map(|it| Elf::open(it.as_os_str().as_encoded_bytes()));
    files.find(|elf| Supplement::id_of(elf) == wanted.id)
}

impl LineTable {
    pub fn is_in(elf: &Elf) -> bool {
        elf.section(".debug_info").or(elf.section(".zdebug_info")).is_some()
    }

    /// `None` if `elf`, which was opened from `path`, has no debug information.
    pub fn new(elf: &Elf, path: &[u8]) -> Result<Option<LineTable>> {
        LineTable::with_search(elf, path, &|_| None)
    }

    /// The same, with a `search` for a supplement that is not where the binary says, or beside it.
    pub fn with_search(
        elf: &Elf,
        path: &[u8],
        search: &dyn Fn(&Supplement) -> Option<Elf>,
    ) -> Result<Option<LineTable>> {
        if !LineTable::is_in(elf) {
            return Ok(None);
        }
        // Variable locations are often the largest sections, and we never look at them.
        let is_needed =
            |id: &SectionId| !matches!(id, SectionId::DebugLoc | SectionId::DebugLocLists);
        let mut dwarf =
            gimli::Dwarf::load(|id| load(elf, Some(id).filter(is_needed).map(SectionId::name)))?;
        let folder = text::to_path(path).with_file_name("");
        if let Some(wanted) = Supplement::wanted_by(elf) {
            match open_supplement(&wanted, path).or_else(|| search(&wanted)) {
                Some(shared) => dwarf.load_sup(|id| load(&shared, Some(id.name())))?,
                None => log::warn!(
                    "inlined functions of {} may lack names, which dwz moved to {}; pass --symdir a folder that holds that file, from the same build",
                    path.as_bstr(),
                    wanted.path
                ),
            }
        }
        let package = match Elf::open(cat![path, ".dwp"]) {
            Ok(dwp) => Some(DwarfPackage::load(|id| load(&dwp, id.dwo_name()), load(&dwp, None)?)?),
            Err(_) => None,
        };
        let context = addr2line::Context::from_dwarf(dwarf)?;
        let modified = text::to_path(path).metadata().and_then(|it| it.modified()).ok();
        let (path, has_missed_a_unit) = (path.into(), Cell::new(false));
        Ok(Some(LineTable { context, package, folder, has_missed_a_unit, path, modified }))
    }

    /// Completes a lookup with the split units that it asks for.
    fn finish<L>(&self, mut lookup: LookupResult<L>) -> L::Output
    where
        L: LookupContinuation<Buf = Reader>,
    {
        loop {
            match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => {
                    let unit = self.split_unit(&load);
                    if unit.is_none() && !self.has_missed_a_unit.replace(true) {
                        let name = load.path.as_ref().map_or(&b"a .dwo file"[..], |it| it.bytes());
                        log::warn!(
                            "inlined calls in {0} are not shown, as {1} is missing or from another build; put the .dwo files beside it, or pack them into {0}.dwp",
                            self.path,
                            name.as_bstr()
                        );
                    }
                    lookup = continuation.resume(unit.map(Arc::new));
                }
            }
        }
    }

    /// What the unit that holds `vaddr` says of its source file `path`.
    pub fn compiled_source(&self, vaddr: u64, path: &str) -> Option<CompiledSource> {
        let unit = self.finish(self.context.find_dwarf_and_unit(vaddr.min(u64::MAX - 1)))?;
        let header = unit.line_program.as_ref()?.header();
        let string = |value| Some(text::lossy(unit.attr_string(value).ok()?.bytes()));
        let is_the_file = |index: &u64| {
            let Some(file) = header.file(*index) else { return false };
            let folder = file.directory(header).filter(|_| file.directory_index() != 0);
            let parts = [
                unit.comp_dir.clone().map(gimli::AttributeValue::String),
                folder,
                Some(file.path_name()),
            ];
            PathBuf::from_iter(parts.into_iter().flatten().filter_map(string))
                == std::path::Path::new(path)
        };
        let indexes = Vec::from_iter((0..=header.file_names().len() as u64).filter(is_the_file));
        let md5 = *header.file(*indexes.first()?)?.md5();
        let md5 = Some(md5).filter(|&sum| header.file_has_md5() && sum != [0; 16]);
        let (mut functions, mut entries) = (Vec::new(), unit.entries());
        while md5.is_none()
            && let Ok(Some(entry)) = entries.next_dfs()
        {
            let number = |name| entry.attr_value(name).and_then(|it| it.udata_value()).unwrap_or(0);
            if entry.tag() == gimli::DW_TAG_subprogram
                && let Some(gimli::AttributeValue::FileIndex(index)) =
                    entry.attr_value(gimli::DW_AT_decl_file)
                && indexes.contains(&index)
                && let Some(name) = entry.attr_value(gimli::DW_AT_name).and_then(string)
            {
                let (line, column) =
                    (number(gimli::DW_AT_decl_line), number(gimli::DW_AT_decl_column));
                functions.push(Declaration { line, column, name });
            }
        }
        Some(CompiledSource { md5, functions })
    }

    /// The source at `vaddr`, innermost first: all but the last were inlined into the next.
    pub fn frames(&self, vaddr: u64) -> Result<Vec<SourceFrame>> {
        // The crate looks up the range that ends one past it.
        if vaddr == u64::MAX {
            return Ok(Vec::new());
        }
        let mut found = self.finish(self.context.find_frames(vaddr))?;
        let mut frames = Vec::new();
        while let Some(frame) = found.next()? {
            frames.push(SourceFrame {
                function: frame.function.as_ref().map(|it| it.name.bytes().into()),
                file: frame.location.as_ref().and_then(|at| at.file).map(String::from),
                line: frame.location.and_then(|at| at.line).unwrap_or(0),
            });
        }
        Ok(frames)
    }

    fn split_unit(&self, wanted: &SplitDwarfLoad<Reader>) -> Option<gimli::Dwarf<Reader>> {
        if let Some(package) = &self.package {
            return package.find_cu(wanted.dwo_id, &wanted.parent).ok()?;
        }
        let path = |name: &Option<Reader>| Some(text::to_path(name.as_ref()?.bytes()));
        let name = path(&wanted.path)?;
        let as_built = path(&wanted.comp_dir).unwrap_or_default().join(&name);
        [as_built, self.folder.join(name.file_name()?)].iter().find_map(|candidate| {
            let dwo = Elf::open(candidate.as_os_str().as_encoded_bytes()).ok()?;
            let mut dwarf = gimli::Dwarf::load(|id| load(&dwo, id.dwo_name())).ok()?;
            dwarf.make_dwo(&wanted.parent);
            // A file left by another build would give wrong functions.
            let mut units = dwarf.units();
            let is_ours = std::iter::from_fn(|| units.next().ok()?).any(|header| {
                dwarf.unit(header).is_ok_and(|unit| unit.dwo_id == Some(wanted.dwo_id))
            });
            is_ours.then_some(dwarf)
        })
    }
}

#[cfg(all(test, target_os = "linux", debug_assertions))]
mod tests {
    use super::*;

    #[test]
    fn the_last_address_has_no_source() {
        let path = b"/proc/self/exe";
        let table = LineTable::new(&Elf::open(path).unwrap(), path).unwrap();
        assert!(table.expect("tests are built with lines").frames(u64::MAX).unwrap().is_empty());
    }
}
