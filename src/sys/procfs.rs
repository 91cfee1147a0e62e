//! Processes and threads as `/proc` shows them. Any of them may be gone at any moment, so absence
//! is an ordinary answer here.

use std::path::Path;
use std::{fs, io};

use bstr::{BString, ByteSlice, ByteVec};

use crate::formats::perfdata::Mmap;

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

fn read_bytes(tid: u32, file: &str) -> io::Result<Vec<u8>> {
    fs::read(format!("/proc/{tid}/{file}"))
}

fn read(tid: u32, file: &str) -> io::Result<String> {
    Ok(read_bytes(tid, file)?.into_string_lossy())
}

/// A thread through which `/proc` shows the memory, root and program of process `pid`. The main
/// thread no longer does once it has exited.
pub fn live_thread(pid: u32) -> u32 {
    if is_alive(pid) {
        return pid;
    }
    threads(pid).into_iter().find(|&tid| is_alive(tid)).unwrap_or(pid)
}

fn read_of_process(pid: u32, file: &str) -> io::Result<Vec<u8>> {
    match read_bytes(pid, file) {
        Ok(text) if !text.is_empty() => Ok(text),
        _ => read_bytes(live_thread(pid), file),
    }
}

/// A thread's name, of at most 15 bytes.
pub fn comm(tid: u32) -> Option<BString> {
    read_bytes(tid, "comm").ok()?.strip_suffix(b"\n").map(BString::from)
}

/// A process's whole name: its first argument without the folder, which for an app is its package.
/// Kernel threads and zombies have none.
pub fn process_name(pid: u32) -> Option<BString> {
    let command_line = read_of_process(pid, "cmdline").ok()?;
    let name = command_line.split_str("\0").next()?.rsplit_str("/").next()?;
    (!name.is_empty()).then(|| name.into())
}

/// A process's arguments, with quotes around those that have a space or are empty.
pub fn command_line(pid: u32) -> Option<BString> {
    let words = read_of_process(pid, "cmdline").ok()?;
    let words = words.trim_end_with(|c| c == '\0');
    let quote = |word: &[u8]| match shlex::bytes::try_quote(word) {
        Ok(quoted) if word.is_empty() || word.find_byteset(" \t\n").is_some() => {
            quoted.into_owned()
        }
        _ => word.to_vec(),
    };
    (!words.is_empty()).then(|| bstr::join(" ", words.split_str("\0").map(quote)).into())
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

/// A process's pid in its own pid namespace.
pub fn inner_pid(pid: u32) -> Option<u32> {
    let status = read(pid, "status").ok()?;
    let pids = status.lines().find_map(|line| line.strip_prefix("NSpid:"))?;
    pids.split_whitespace().next_back()?.parse().ok()
}

/// Whether a process has a handler for `signal`.
pub fn catches_signal(pid: u32, signal: i32) -> bool {
    let mask = status(pid, "SigCgt").and_then(|mask| u64::from_str_radix(&mask, 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 != 0)
}

/// Whether a thread can still run. A zombie cannot.
pub fn is_alive(tid: u32) -> bool {
    status(tid, "State").is_some_and(|state| state != "Z" && state != "X")
}

/// How often a thread has left the CPU.
pub fn switch_count(tid: u32) -> Option<u64> {
    let status = read(tid, "status").ok()?;
    let counts = status.lines().filter_map(|line| line.split_once("voluntary_ctxt_switches:"));
    counts.map(|(_, count)| count.trim().parse::<u64>().ok()).sum()
}

/// A thread's `stat` from its third field on, which is the first after the name.
fn stat(tid: u32) -> Option<Vec<String>> {
    let stat = read(tid, &format!("task/{tid}/stat")).ok()?;
    Some(stat.rsplit_once(") ")?.1.split(' ').map(str::to_owned).collect())
}

/// Whether a thread has certainly been on a CPU, unless it is gone.
pub fn has_run(tid: u32) -> Option<bool> {
    let has_ticks = || Some(stat(tid)?.get(11..13)?.iter().any(|ticks| ticks != "0"));
    Some(switch_count(tid)? > 0 || has_ticks()?)
}

/// A user thread that waits, or is stopped.
pub struct Blocked {
    pub is_interruptible: bool,
    /// Where it last ran.
    pub cpu: u32,
}

pub fn blocked(tid: u32) -> Option<Blocked> {
    const PF_KTHREAD: u64 = 0x20_0000;
    let stat = stat(tid)?;
    let (state, flags, cpu) = (stat.first()?, stat.get(6)?, stat.get(36)?);
    let is_blocked = !matches!(&**state, "R" | "Z" | "X");
    (is_blocked && flags.parse::<u64>().ok()? & PF_KTHREAD == 0)
        .then_some(Blocked { is_interruptible: state == "S", cpu: cpu.parse().ok()? })
}

/// The user stack pointer and address of a blocked thread, if we may trace it. It is not woken.
pub fn blocked_at(tid: u32) -> Option<(u64, u64)> {
    let line = read(tid, "syscall").ok()?;
    let hex = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
    let mut words = line.split_whitespace().rev();
    let (pc, sp) = (hex(words.next()?)?, hex(words.next()?)?);
    (sp != 0).then_some((sp, pc))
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
    pub name: BString,
}

impl Map {
    pub fn is_executable(&self) -> bool {
        self.protection & libc::PROT_EXEC as u32 != 0
    }

    /// As an MMAP2 record of process `pid`.
    pub fn as_record(&self, pid: u32) -> Mmap<'_> {
        Mmap {
            pid,
            tid: pid,
            start: self.start,
            len: self.end - self.start,
            file_offset: self.offset,
            path: &self.name,
            is_mmap2: true,
            major: self.device.0,
            minor: self.device.1,
            inode: self.inode,
            prot: self.protection,
            flags: if self.is_shared { libc::MAP_SHARED } else { libc::MAP_PRIVATE } as u32,
            ..Mmap::default()
        }
    }

    fn parse(line: &[u8]) -> Option<Map> {
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let mut fields = line.splitn_str(6, " ");
        let mut word = || fields.next()?.to_str().ok();
        let (start, end) = word()?.split_once('-')?;
        let permissions = word()?;
        let offset = hex(word()?)?;
        let (major, minor) = word()?.split_once(':')?;
        let bits = [('r', libc::PROT_READ), ('w', libc::PROT_WRITE), ('x', libc::PROT_EXEC)];
        let granted = bits.into_iter().filter(|&(letter, _)| permissions.contains(letter));
        Some(Map {
            start: hex(start)?,
            end: hex(end)?,
            protection: granted.map(|(_, bit)| bit as u32).sum(),
            is_shared: permissions.ends_with('s'),
            offset,
            device: (hex(major)? as u32, hex(minor)? as u32),
            inode: word()?.parse().ok()?,
            name: fields.next().unwrap_or_default().trim_ascii_start().into(),
        })
    }
}

/// A process's mappings, in order of address.
pub fn maps(pid: u32) -> io::Result<Vec<Map>> {
    Ok(parse_maps(&read_of_process(pid, "maps")?))
}

pub fn parse_maps(text: &[u8]) -> Vec<Map> {
    text.lines().filter_map(Map::parse).collect()
}

/// A process's RSS, or 0 once it is gone.
pub fn resident_bytes(pid: u32) -> u64 {
    let of = |tid| status(tid, "VmRSS")?.parse::<u64>().ok();
    of(pid).or_else(|| of(live_thread(pid))).unwrap_or(0) << 10
}

/// How much code of libraries a process has mapped, which is cheaper to read than its mappings.
pub fn library_kilobytes(tid: u32) -> Option<u64> {
    status(tid, "VmLib")?.parse().ok()
}

/// The children of all of a process's threads, if the kernel lists them.
pub fn children(pid: u32) -> Vec<u32> {
    let lists = threads(pid).into_iter().flat_map(|tid| read(pid, &format!("task/{tid}/children")));
    Vec::from_iter(lists).iter().flat_map(|it| it.split_whitespace()).flat_map(str::parse).collect()
}

/// Fills `bytes` from a process's memory, without stopping it.
pub fn read_memory(pid: u32, address: u64, bytes: &mut [u8]) -> io::Result<()> {
    let count = match read_thread_memory(pid, address, bytes) {
        Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {
            read_thread_memory(live_thread(pid), address, bytes)
        }
        count => count,
    };
    if count? == bytes.len() { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::EFAULT)) }
}

/// Reads a thread's memory up to the first page that it cannot, and returns how many bytes that is.
pub fn read_some_memory(tid: u32, address: u64, bytes: &mut [u8]) -> usize {
    read_thread_memory(tid, address, bytes).unwrap_or(0)
}

fn read_thread_memory(tid: u32, address: u64, bytes: &mut [u8]) -> io::Result<usize> {
    let address =
        usize::try_from(address).map_err(|_| io::Error::from_raw_os_error(libc::EFAULT))?;
    let ours = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let theirs = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
    // SAFETY: the kernel writes only within `bytes`, and checks the other process's range.
    let count = super::check(unsafe { libc::process_vm_readv(tid as _, &ours, 1, &theirs, 1, 0) })?;
    Ok(count as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_keeps_its_spaces() {
        let map = Map::parse(b"1000-3000 r-xp 0000a000 fe:01 42       /a b (deleted)").unwrap();
        let name = "/a b (deleted)".into();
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
