//! One of ART's two lists for debuggers, read from the running process: that of JIT code, or that
//! of dex files. They are GDB's JIT interface, with sequence locks and timestamps added.

use std::io;

use rustc_hash::FxHashSet;

use crate::base::arch::Arch;
use crate::base::bytes::{Cursor, Truncated};
use crate::sys::procfs;

/// Far more than a process has, in case its list is a loop.
const MOST_ENTRIES: usize = 1 << 16;

/// A file in the process's memory: an ELF file that describes JIT code, or a dex file.
#[derive(Clone, Copy)]
pub struct Entry {
    pub address: u64,
    pub size: u64,
    /// When it was added, by the monotonic clock. No two in a list have the same.
    pub time: u64,
}

#[derive(Clone, Copy, PartialEq)]
struct Head {
    first: u64,
    /// Odd while the list is being changed.
    lock: u32,
    /// From version 2, each entry has a lock too, which is odd once it is removed.
    has_entry_locks: bool,
}

#[derive(Clone, Copy)]
struct Node {
    entry: Entry,
    next: u64,
    lock: u32,
}

enum Failure {
    /// The process changed what we were reading, or has not set it up yet.
    Changed,
    Unreadable(io::Error),
}

impl From<Truncated> for Failure {
    fn from(_: Truncated) -> Failure {
        Failure::Changed
    }
}

pub struct List {
    pid: u32,
    arch: Arch,
    address: u64,
    /// The head as it was when we last read the whole list.
    read_at: Option<Head>,
    /// The times of the entries that were given out.
    seen: FxHashSet<u64>,
}

impl List {
    pub fn new(pid: u32, arch: Arch, address: u64) -> List {
        List { pid, arch, address, read_at: None, seen: FxHashSet::default() }
    }

    /// The same list in a forked process.
    pub fn in_child(&self, pid: u32) -> List {
        List::new(pid, self.arch, self.address)
    }

    /// Makes the next read scan every entry. The zygote appends to each app's list without updating
    /// the app's sequence lock.
    pub fn force_rescan(&mut self) {
        self.read_at.take_if(|head| head.has_entry_locks);
    }

    /// The entries that are new since the last call, oldest first, each with what `load` made of
    /// it while it was still in the list.
    pub fn read_new<T>(&mut self, load: impl Fn(Entry) -> T) -> io::Result<Vec<(Entry, T)>> {
        const ATTEMPTS: usize = 4;
        let mut new = Vec::new();
        for _ in 0..ATTEMPTS {
            match self.walk(&load, &mut new) {
                Ok(()) => break,
                Err(Failure::Changed) => std::thread::yield_now(),
                Err(Failure::Unreadable(error)) if new.is_empty() => return Err(error),
                Err(Failure::Unreadable(_)) => break,
            }
        }
        new.sort_by_key(|(entry, _)| entry.time);
        Ok(new)
    }

    fn walk<T>(
        &mut self,
        load: impl Fn(Entry) -> T,
        new: &mut Vec<(Entry, T)>,
    ) -> Result<(), Failure> {
        let head = self.head()?;
        if self.read_at == Some(head) {
            return Ok(());
        }
        let (mut address, mut unconfirmed) = (head.first, Vec::new());
        for _ in 0..MOST_ENTRIES {
            if address == 0 {
                break;
            }
            let node @ Node { entry, .. } = self.node(address, head)?;
            let is_seen = self.seen.contains(&entry.time);
            // Without a zygote's part, which came with version 2, the newest are first.
            if is_seen && !head.has_entry_locks {
                break;
            }
            if !is_seen && entry.size != 0 {
                let loaded = load(entry);
                // An entry with its own sequence lock is valid even if the rest of the list
                // changed.
                if !head.has_entry_locks {
                    unconfirmed.push((entry, loaded));
                } else if self.node(address, head)?.lock == node.lock {
                    self.seen.insert(entry.time);
                    new.push((entry, loaded));
                }
            }
            address = node.next;
        }
        if self.head()? != head {
            return Err(Failure::Changed);
        }
        self.seen.extend(unconfirmed.iter().map(|(entry, _)| entry.time));
        new.append(&mut unconfirmed);
        self.read_at = Some(head);
        Ok(())
    }

    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Failure> {
        procfs::read_memory(self.pid, address, bytes).map_err(|error| match error.raw_os_error() {
            Some(libc::EFAULT) => Failure::Changed,
            _ => Failure::Unreadable(error),
        })
    }

    fn word_size(&self) -> usize {
        self.arch.word_size().into()
    }

    fn pointer(&self, fields: &mut Cursor) -> Result<u64, Truncated> {
        if self.word_size() == 8 { fields.u64() } else { fields.u32().map(u64::from) }
    }

    fn head(&self) -> Result<Head, Failure> {
        let bytes = &mut [0; 56][..40 + 2 * self.word_size()];
        self.read(self.address, bytes)?;
        let fields = &mut Cursor(bytes);
        let (version, _action, _latest) = (fields.u32()?, fields.u32()?, self.pointer(fields)?);
        let (first, magic) = (self.pointer(fields)?, fields.array::<8>()?);
        let (_flags_and_sizes, lock) = (fields.take(12)?, fields.u32()?);
        match (version, &magic, lock % 2) {
            (1, b"Android1" | b"Android2", 0) => {
                Ok(Head { first, lock, has_entry_locks: magic[7] == b'2' })
            }
            _ => Err(Failure::Changed),
        }
    }

    fn node(&self, address: u64, head: Head) -> Result<Node, Failure> {
        // 32-bit ARM aligns the size that follows three pointers, and 32-bit x86 does not.
        let padding = if self.arch == Arch::Arm { 4 } else { 0 };
        let lock_size = if head.has_entry_locks { 4 } else { 0 };
        let bytes = &mut [0; 44][..3 * self.word_size() + padding + 16 + lock_size];
        self.read(address, bytes)?;
        let fields = &mut Cursor(bytes);
        let (next, _previous) = (self.pointer(fields)?, self.pointer(fields)?);
        let (address, _) = (self.pointer(fields)?, fields.take(padding as u64)?);
        let entry = Entry { address, size: fields.u64()?, time: fields.u64()? };
        let lock = fields.u32().unwrap_or(0);
        if lock % 2 == 0 { Ok(Node { entry, next, lock }) } else { Err(Failure::Changed) }
    }
}
