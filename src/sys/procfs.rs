//! Processes and threads as `/proc` shows them. Any of them may be gone at any moment, so absence
//! is an ordinary answer here.

use std::path::Path;
use std::{fs, io};

/// The ids of all processes, in order.
pub fn processes() -> Vec<u32> {
    numbered_entries(Path::new("/proc"))
}

/// The ids of a process's threads, in order.
pub fn threads(pid: u32) -> Vec<u32> {
    numbered_entries(Path::new(&format!("/proc/{pid}/task")))
}

/// The entries of `folder` whose names are numbers, in order.
pub fn numbered_entries(folder: &Path) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut ids: Vec<u32> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    ids.sort_unstable();
    ids
}

fn read(tid: u32, file: &str) -> io::Result<String> {
    Ok(crate::text::decode(&fs::read(format!("/proc/{tid}/{file}"))?).into_owned())
}

/// A thread's name, of at most 15 bytes.
pub fn comm(tid: u32) -> Option<String> {
    read(tid, "comm").ok()?.strip_suffix('\n').map(str::to_owned)
}

/// A process's whole name: its first argument without the folder, which for an app is its package.
/// Kernel threads and zombies have none.
pub fn process_name(pid: u32) -> Option<String> {
    let command_line = read(pid, "cmdline").ok()?;
    let name = command_line.split('\0').next()?.rsplit('/').next()?;
    (!name.is_empty()).then(|| name.to_owned())
}

/// The first word of a line in a thread's `status`.
fn status(tid: u32, key: &str) -> Option<String> {
    let status = read(tid, "status").ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
    value.split_whitespace().next().map(str::to_owned)
}

/// The process that a thread belongs to.
pub fn process_of(tid: u32) -> Option<u32> {
    status(tid, "Tgid")?.parse().ok()
}

/// A thread's real user.
pub fn uid(tid: u32) -> Option<u32> {
    status(tid, "Uid")?.parse().ok()
}

/// Whether a thread can still run. A zombie cannot.
pub fn is_alive(tid: u32) -> bool {
    status(tid, "State").is_some_and(|state| state != "Z" && state != "X")
}

/// One line of `/proc/PID/maps`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Map {
    pub start: u64,
    pub end: u64,
    /// `PROT_READ`, `PROT_WRITE` and `PROT_EXEC`.
    pub protection: u32,
    pub is_shared: bool,
    pub offset: u64,
    /// The device's major and minor number.
    pub device: (u32, u32),
    pub inode: u64,
    /// A path, a name such as `[vdso]`, or nothing.
    pub name: String,
}

impl Map {
    pub fn is_executable(&self) -> bool {
        self.protection & libc::PROT_EXEC as u32 != 0
    }

    fn parse(line: &str) -> Option<Map> {
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let permissions = fields.next()?;
        let offset = hex(fields.next()?)?;
        let (major, minor) = fields.next()?.split_once(':')?;
        let bits = [('r', libc::PROT_READ), ('w', libc::PROT_WRITE), ('x', libc::PROT_EXEC)];
        let granted = bits.into_iter().filter(|&(letter, _)| permissions.contains(letter));
        Some(Map {
            start: hex(start)?,
            end: hex(end)?,
            protection: granted.map(|(_, bit)| bit as u32).sum(),
            is_shared: permissions.ends_with('s'),
            offset,
            device: (hex(major)? as u32, hex(minor)? as u32),
            inode: fields.next()?.parse().ok()?,
            name: fields.next().unwrap_or_default().trim_start().to_owned(),
        })
    }
}

/// A process's mappings, in order of address.
pub fn maps(pid: u32) -> io::Result<Vec<Map>> {
    Ok(read(pid, "maps")?.lines().filter_map(Map::parse).collect())
}

/// Fills `bytes` from a process's memory, without stopping it.
pub fn read_memory(pid: u32, address: u64, bytes: &mut [u8]) -> io::Result<()> {
    let fault = || io::Error::from_raw_os_error(libc::EFAULT);
    let address = usize::try_from(address).map_err(|_| fault())?;
    let ours = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let theirs = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
    // SAFETY: the kernel writes only within `bytes`, and checks the other process's range.
    let count = super::check(unsafe { libc::process_vm_readv(pid as _, &ours, 1, &theirs, 1, 0) })?;
    if count as usize == bytes.len() { Ok(()) } else { Err(fault()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_keeps_its_spaces() {
        let map = Map::parse("1000-3000 r-xp 0000a000 fe:01 42       /a b (deleted)").unwrap();
        let name = "/a b (deleted)".to_owned();
        let (start, end, offset, device) = (0x1000, 0x3000, 0xa000, (0xfe, 1));
        let expected =
            Map { start, end, protection: 5, is_shared: false, offset, device, inode: 42, name };
        assert_eq!(map, expected);
    }

    #[test]
    fn we_can_see_ourselves() {
        let pid = std::process::id();
        assert!(is_alive(pid) && processes().contains(&pid) && threads(pid).contains(&pid));
        assert_eq!(process_of(pid), Some(pid));
        let here = (maps as fn(u32) -> _) as usize as u64;
        let holds_us = |map: &Map| map.is_executable() && (map.start..map.end).contains(&here);
        assert!(maps(pid).unwrap().iter().any(holds_us));
    }
}
