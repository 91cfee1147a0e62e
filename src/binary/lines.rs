//! Source lines and inlined calls, from DWARF.

use std::path::PathBuf;
use std::sync::Arc;

use addr2line::{LookupContinuation, LookupResult, SplitDwarfLoad};
use anyhow::Result;
use gimli::{DwarfPackage, LittleEndian, Reader as _, SectionId};

use super::Elf;
use crate::bytes::Bytes;
use crate::text;

type Reader = gimli::EndianReader<LittleEndian, Bytes>;

/// One level of the source code at an address.
#[derive(Debug)]
pub struct SourceFrame {
    /// The function's name, mangled where the language does that.
    pub function: Option<String>,
    pub file: Option<String>,
    /// 0 where the compiler could not tie the code to a line.
    pub line: u32,
}

/// A binary's debug information, parsed unit by unit as addresses need it.
pub struct LineTable {
    context: addr2line::Context<Reader>,
    /// What `-gsplit-dwarf` left out of the binary: packed into a `.dwp`, or else in `.dwo` files.
    package: Option<DwarfPackage<Reader>>,
    folder: PathBuf,
}

fn load(elf: &Elf, name: Option<&str>) -> gimli::Result<Reader> {
    Ok(Reader::new(name.and_then(|name| elf.section_data(name)).unwrap_or_default(), LittleEndian))
}

impl LineTable {
    /// `None` if `elf`, which was opened from `path`, has no debug information.
    pub fn new(elf: &Elf, path: &str) -> Result<Option<LineTable>> {
        if elf.section(".debug_info").or(elf.section(".zdebug_info")).is_none() {
            return Ok(None);
        }
        // Variable locations are often the largest sections, and we never look at them.
        let is_needed =
            |id: &SectionId| !matches!(id, SectionId::DebugLoc | SectionId::DebugLocLists);
        let mut dwarf =
            gimli::Dwarf::load(|id| load(elf, Some(id).filter(is_needed).map(SectionId::name)))?;
        let folder = text::to_path(path).with_file_name("");
        // `dwz` moves what several binaries share into one more file.
        if let Some(link) = elf.section_data(".gnu_debugaltlink")
            && let shared =
                folder.join(text::to_path(&text::decode(crate::bytes::until_nul(&link))))
            && let Ok(shared) = Elf::open(&shared.to_string_lossy())
        {
            dwarf.load_sup(|id| load(&shared, Some(id.name())))?;
        }
        let package = match Elf::open(&format!("{path}.dwp")) {
            Ok(dwp) => Some(DwarfPackage::load(|id| load(&dwp, id.dwo_name()), load(&dwp, None)?)?),
            Err(_) => None,
        };
        Ok(Some(LineTable { context: addr2line::Context::from_dwarf(dwarf)?, package, folder }))
    }

    /// The source at `vaddr`, innermost first: all but the last were inlined into the next.
    pub fn frames(&self, vaddr: u64) -> Result<Vec<SourceFrame>> {
        // The crate looks up the range that ends one past it.
        if vaddr == u64::MAX {
            return Ok(Vec::new());
        }
        let mut lookup = self.context.find_frames(vaddr);
        let mut found = loop {
            match lookup {
                LookupResult::Output(frames) => break frames?,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.split_unit(&load).map(Arc::new));
                }
            }
        };
        let mut frames = Vec::new();
        while let Some(frame) = found.next()? {
            let function = frame.function.as_ref().and_then(|function| function.raw_name().ok());
            frames.push(SourceFrame {
                function: function.map(String::from),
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
        let path =
            |name: &Option<Reader>| Some(PathBuf::from(&*name.as_ref()?.to_string_lossy().ok()?));
        let name = path(&wanted.path)?;
        let as_built = path(&wanted.comp_dir).unwrap_or_default().join(&name);
        [as_built, self.folder.join(name.file_name()?)].iter().find_map(|candidate| {
            let dwo = Elf::open(&candidate.to_string_lossy()).ok()?;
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
        let path = "/proc/self/exe";
        let table = LineTable::new(&Elf::open(path).unwrap(), path).unwrap();
        assert!(table.expect("tests are built with lines").frames(u64::MAX).unwrap().is_empty());
    }
}
