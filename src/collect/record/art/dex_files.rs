//! Where the dex files that a process has loaded come from, and what the recording calls them.

use bstr::{BString, ByteSlice};

use super::Region;
use super::list::Entry;
use crate::base::text;
use crate::base::text::cat;
use crate::formats::perfdata::FileKind;
use crate::symbols::Libraries;
use crate::symbols::binary::{SymbolTable, dex};
use crate::sys::procfs::Map;

/// A dex file that is only in memory is kept for its lines, up to this size.
const LARGEST_KEPT: usize = 16 << 20;

/// Makes the dex file of `entry` known to `libraries`, and gives the mapping that holds it.
pub fn register(pid: u32, entry: Entry, maps: &[Map], libraries: &mut Libraries) -> Option<Region> {
    let map = maps.iter().find(|map| (map.start..map.end).contains(&entry.address))?;
    let end = entry.address.checked_add(entry.size)?;
    let prot = libc::PROT_READ as u32;
    if let Some(path) = file_behind(&map.name).filter(|_| end <= map.end) {
        let id = libraries.intern(&path, FileKind::Dex);
        libraries[id].add_dex_file(entry.address - map.start + map.offset);
        // All of it, since a compact dex file shares its code with the others in the vdex file.
        return Some(Region { start: map.start, end: map.end, offset: map.offset, prot, path });
    }
    let path =
        BString::from(format!("dexfile_in_memory_pid_{pid}_addr_{:#x}-{end:#x}", entry.address));
    let (contents, table, offset) = read_from_memory(pid, entry)?;
    let id = libraries.intern(&path, FileKind::Dex);
    libraries[id].add_dex_file(offset);
    libraries[id].set_symbols(table);
    if contents.len() <= LARGEST_KEPT {
        libraries.set_dex(id, contents.into());
    }
    Some(Region { start: entry.address, end, offset, prot, path })
}

/// A copy of a dex file in the memory of `pid`, its methods, and the offset that they give its start.
fn read_from_memory(pid: u32, entry: Entry) -> Option<(Vec<u8>, SymbolTable, u64)> {
    const LARGEST_COPY: u64 = 256 << 20;
    let header = Entry { size: entry.size.min(dex::HEADER_SIZE as u64), ..entry };
    let header = super::copy(pid, header, LARGEST_COPY)?;
    let (offset, size) = dex::container(&header).unwrap_or((0, entry.size));
    let container = Entry { address: entry.address.checked_sub(offset)?, size, ..entry };
    let contents = super::copy(pid, container, LARGEST_COPY)?;
    let (table, outcome) = dex::symbols(&contents, &[offset]);
    outcome
        .unwrap_or_else(|error| log::debug!("cannot read all of a dex file in {pid}: {error:#}"));
    Some((contents, table, offset))
}

/// The file that has the contents of the mapping called `name`, if one that we can read does.
fn file_behind(name: &[u8]) -> Option<BString> {
    let is_readable = |path: &[u8]| {
        let path = text::to_path(path);
        path.is_file() && std::fs::File::open(path).is_ok()
    };
    match extracted_from(name) {
        Some((archive, entry)) => is_readable(archive).then(|| cat![archive, "!/", entry]),
        None => (name.starts_with(b"/") && is_readable(name)).then(|| name.into()),
    }
}

/// The archive and entry that ART inflated into the memory called `name`.
fn extracted_from(name: &[u8]) -> Option<(&[u8], &[u8])> {
    let name = name.strip_prefix(b"[anon:dalvik-").or(name.strip_prefix(b"/dev/ashmem/dalvik-"))?;
    let (entry, archive) = name.split_once_str(" extracted in memory from ")?;
    Some((archive.split(|byte| b" ]!".contains(byte)).next()?, entry))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_second_dex_file_of_a_container_in_memory_has_names() {
        const DEX: &[u8] = include_bytes!("../../../../tests/programs/art/classes.dex");
        // A second header, for the first one's tables.
        let sizes = [DEX.len() + dex::HEADER_SIZE, DEX.len()].map(|it| (it as u32).to_le_bytes());
        let container = [DEX, b"dex\n041\0", &DEX[8..112], sizes.as_flattened()].concat();
        let address = container[DEX.len()..].as_ptr() as u64;
        let entry = Entry { address, size: dex::HEADER_SIZE as u64, time: 0 };
        let (_, table, offset) = read_from_memory(std::process::id(), entry).unwrap();
        assert_eq!(offset, DEX.len() as u64);
        assert!(table.from(0).any(|method| method.name == b"com.example.App.inVdex"));
    }
}
