//! Where the dex files that a process has loaded come from, and what the recording calls them.

use super::Region;
use super::list::Entry;
use crate::binary::dex;
use crate::perfdata::FileKind;
use crate::symbols::Libraries;
use crate::sys::procfs::Map;
use crate::text;

/// Makes the dex file of `entry` known to `libraries`, and gives the mapping that holds it.
pub fn register(pid: u32, entry: Entry, maps: &[Map], libraries: &mut Libraries) -> Option<Region> {
    const LARGEST_COPY: u64 = 256 << 20;
    let map = maps.iter().find(|map| (map.start..map.end).contains(&entry.address))?;
    let end = entry.address.checked_add(entry.size)?;
    let prot = libc::PROT_READ as u32;
    if let Some(path) = file_behind(&map.name).filter(|_| end <= map.end) {
        let id = libraries.intern(&path, FileKind::Dex);
        libraries[id].add_dex_file(entry.address - map.start + map.offset);
        // All of it, since a compact dex file shares its code with the others in the vdex file.
        return Some(Region { start: map.start, end: map.end, offset: map.offset, prot, path });
    }
    let path = format!("dexfile_in_memory_pid_{pid}_addr_{:#x}-{end:#x}", entry.address);
    let (table, outcome) = dex::symbols(&super::copy(pid, entry, LARGEST_COPY)?, &[0]);
    outcome.unwrap_or_else(|error| log::debug!("cannot read all of {path}: {error:#}"));
    let id = libraries.intern(&path, FileKind::Dex);
    libraries[id].add_dex_file(0);
    libraries[id].set_symbols(table);
    Some(Region { start: entry.address, end, offset: 0, prot, path })
}

/// The file that has the contents of the mapping called `name`, if one that we can read does.
fn file_behind(name: &str) -> Option<String> {
    let is_readable = |path: &str| {
        let path = text::to_path(path);
        path.is_file() && std::fs::File::open(path).is_ok()
    };
    match extracted_from(name) {
        Some((archive, entry)) => is_readable(archive).then(|| format!("{archive}!/{entry}")),
        None => (name.starts_with('/') && is_readable(name)).then(|| name.to_owned()),
    }
}

/// The archive and entry that ART inflated into the memory called `name`.
fn extracted_from(name: &str) -> Option<(&str, &str)> {
    let name = name.strip_prefix("[anon:dalvik-").or(name.strip_prefix("/dev/ashmem/dalvik-"))?;
    let (entry, archive) = name.split_once(" extracted in memory from ")?;
    Some((archive.split([' ', ']', '!']).next()?, entry))
}
