//! Following the calls of probed functions: their sections, and the callers that the probes hide.
//!
//! To catch a return, the kernel replaces the call's return address with that of a trampoline,
//! which ends any unwinding. The entry probe saw the real one, so samples get that back.

use rustc_hash::FxHashMap;

use super::open_section::OpenSection;
use crate::base::arch::Arch;
use crate::base::bytes::{Cursor, Words};
use crate::events::{Field, Format};
use crate::formats::perfdata::extension::Channel;
use crate::formats::perfdata::{RawRecord, Record, Sample};
use crate::sys::procfs;

/// The mapping that begins with the trampoline.
const TRAMPOLINE: &[u8] = b"[uprobes]";

/// A probed place.
pub struct Function {
    /// `None` if its calls are no sections.
    title: Option<Box<[u8]>>,
    /// The id of its event, and the stack pointer in that.
    entry: (u64, Field),
    exit: (u64, Field),
    return_address: Field,
}

impl Function {
    pub fn new(title: Option<&str>, entry: &Format, exit: &Format) -> Option<Function> {
        Some(Function {
            title: title.map(|title| title.as_bytes().into()),
            entry: (entry.id, entry.field("sp")?.clone()),
            exit: (exit.id, exit.field("sp")?.clone()),
            return_address: entry.field("ra")?.clone(),
        })
    }
}

#[derive(Clone)]
struct Call {
    function: usize,
    /// The stack pointer as it will be after the return.
    cfa: u64,
    return_address: u64,
    section: Option<OpenSection>,
}

pub struct Calls {
    functions: Vec<Function>,
    /// What a call pushes.
    pushed: u64,
    /// The stack pointer's number among the registers.
    sp: u32,
    /// By tid, outermost first.
    threads: FxHashMap<u32, Vec<Call>>,
    /// By pid.
    trampolines: FxHashMap<u32, Option<u64>>,
}

impl Calls {
    pub fn new(functions: Vec<Function>, arch: Arch, pushed: u64) -> Calls {
        let (threads, trampolines) = Default::default();
        Calls {
            functions,
            pushed,
            sp: if arch == Arch::Arm64 { 31 } else { 7 },
            threads,
            trampolines,
        }
    }

    /// Returns whether `sample` is a hit of the probes. A return appends its section to `out`.
    pub fn take(&mut self, sample: &Sample, out: &mut Vec<u8>) -> bool {
        let id = Cursor(sample.raw).u16().ok().map(u64::from);
        let is_hit = |it: &Function| id == Some(it.entry.0) || id == Some(it.exit.0);
        let Some(index) = self.functions.iter().position(is_hit) else { return false };
        if id == Some(self.functions[index].entry.0) {
            self.enter(index, sample);
        } else {
            self.leave(index, sample, out);
        }
        true
    }

    fn enter(&mut self, index: usize, &Sample { pid, tid, time, raw, .. }: &Sample) -> Option<()> {
        let function = &self.functions[index];
        let cfa = function.entry.1.integer(raw)?.wrapping_add(self.pushed);
        let mut return_address = function.return_address.integer(raw)?;
        // An earlier tracer may have left the mapping, and then no record announces it.
        let find = || procfs::maps(pid).ok()?.into_iter().find(|it| it.name == TRAMPOLINE);
        let trampoline = *self.trampolines.entry(pid).or_insert_with(|| find().map(|it| it.start));
        let calls = self.threads.entry(tid).or_default();
        if Some(return_address) == trampoline {
            // A tail call returns along with its caller.
            return_address = calls.iter().rfind(|it| it.cfa == cfa)?.return_address;
        } else {
            // Those that are not further up the stack were left by `longjmp`, unless they are this
            // very call, seen by another probe.
            let is_same_call =
                |it: &Call| it.return_address == return_address && it.function != index;
            calls.retain(|it| it.cfa > cfa || it.cfa == cfa && is_same_call(it));
        }
        let section = function.title.clone().map(|title| OpenSection {
            start: time,
            pid,
            tid,
            channel: Channel::Perf,
            is_async: false,
            title,
        });
        calls.push(Call { function: index, cfa, return_address, section });
        Some(())
    }

    fn leave(&mut self, index: usize, sample: &Sample, out: &mut Vec<u8>) -> Option<()> {
        let cfa = self.functions[index].exit.1.integer(sample.raw)?;
        let calls = self.threads.get_mut(&sample.tid)?;
        calls.retain(|call| call.cfa >= cfa);
        let at = calls.iter().rposition(|call| call.cfa == cfa && call.function == index)?;
        calls.remove(at).section?.end(sample.time, out);
        Some(())
    }

    pub fn follow(&mut self, raw: &RawRecord, record: &Record, out: &mut Vec<u8>) {
        match *record {
            Record::Mmap(mmap) if mmap.path == TRAMPOLINE => {
                self.trampolines.insert(mmap.pid, Some(mmap.start));
            }
            // A child's stack has its parent's trampolines.
            Record::Fork(task) if task.pid != task.parent_pid => {
                let calls = self.threads.get(&task.parent_tid).into_iter().flatten();
                let calls = calls.map(|call| Call { section: None, ..call.clone() }).collect();
                self.threads.insert(task.tid, calls);
                self.trampolines
                    .insert(task.pid, self.trampolines.get(&task.parent_pid).copied().flatten());
            }
            Record::Exit(task) => self.end_thread(task.pid, task.tid, raw.time(), out),
            Record::Comm { pid, tid, .. } if raw.header.is_after_exec() => {
                self.end_thread(pid, tid, raw.time(), out);
            }
            Record::Lost { .. } => self.forget(),
            _ => {}
        }
    }

    fn end_thread(&mut self, pid: u32, tid: u32, time: u64, out: &mut Vec<u8>) {
        let calls = self.threads.remove(&tid).unwrap_or_default();
        calls.iter().rev().flat_map(|call| &call.section).for_each(|it| it.cut(time, out));
        if pid == tid {
            self.trampolines.remove(&pid);
        }
    }

    /// Call it when hits may have been missed.
    pub fn forget(&mut self) {
        self.threads.clear();
    }

    pub fn open(&self) -> impl Iterator<Item = &OpenSection> {
        self.threads.values().flat_map(|calls| calls.iter().rev()).flat_map(|call| &call.section)
    }

    /// A copy of `raw`, which is `sample`, with real return addresses. `None` if it needs none.
    pub fn repair(&self, raw: &RawRecord, sample: &Sample) -> Option<Vec<u8>> {
        let calls = self.threads.get(&sample.tid)?;
        let (innermost, trampoline) = (calls.last()?, (*self.trampolines.get(&sample.pid)?)?);
        // The bits above it may hold a signature.
        let mask = u64::MAX >> trampoline.leading_zeros().min(63);
        let mut bytes = raw.bytes.to_vec();
        let mut replace = |words: Words, owner: &mut dyn FnMut(u64) -> Option<u64>| {
            let start = words.as_bytes().as_ptr().addr().wrapping_sub(raw.bytes.as_ptr().addr());
            for (index, _) in words.iter().enumerate().filter(|(_, it)| it & mask == trampoline) {
                if let Some(address) = owner(8 * index as u64) {
                    bytes[start + 8 * index..][..8].copy_from_slice(&address.to_le_bytes());
                }
            }
        };
        let mut frames = calls.chunk_by(|a, b| a.cfa == b.cfa).rev();
        replace(sample.callchain, &mut |_| Some(frames.next()?[0].return_address));
        replace(sample.registers.values, &mut |_| Some(innermost.return_address));
        if let Some((_, sp)) = sample.registers.iter().find(|it| it.0 == self.sp) {
            let above = |offset| calls.iter().rfind(|call| call.cfa > sp.wrapping_add(offset));
            replace(Words::new(sample.stack.valid()), &mut |offset| {
                Some(above(offset)?.return_address)
            });
        }
        Some(bytes)
    }
}
