//! What the records that have been let go leave behind: threads, mappings and unfinished waits.

use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

use crate::formats::perfdata::extension::Wakeup;
use crate::formats::perfdata::{
    Attr, Extension, Mmap, RawRecord, Record, SampleId, Task, Writer, encode,
};

#[derive(Default)]
struct Process {
    /// By tid.
    names: BTreeMap<u32, Rc<[u8]>>,
    command_line: Option<Rc<[u8]>>,
    /// Each with its path. A later one may cover a part of an earlier one.
    mappings: Vec<(Mmap<'static>, Rc<[u8]>)>,
}

#[derive(Default)]
pub struct Prologue {
    /// Records that hold for the whole recording.
    lasting: Vec<Box<[u8]>>,
    /// By pid.
    processes: BTreeMap<u32, Process>,
    /// By tid, the records since a thread that is still off the CPU left it.
    waits: BTreeMap<u32, Vec<u8>>,
}

impl Prologue {
    /// `begins_wait` says whether a sample is that of a thread leaving the CPU.
    pub fn absorb(&mut self, raw: &RawRecord, record: Record, begins_wait: bool) {
        let mut add_to_wait =
            |tid| self.waits.get_mut(&tid).map(|it| it.extend_from_slice(raw.bytes));
        match record {
            Record::Sample(sample) if begins_wait => {
                _ = self.waits.insert(sample.tid, raw.bytes.into())
            }
            Record::Switch { is_out, .. } => {
                let tid = raw.sample_id().map_or(0, |id| id.tid);
                if is_out { _ = add_to_wait(tid) } else { _ = self.waits.remove(&tid) }
            }
            Record::Extension(
                Extension::Wakeup(Wakeup { wakee: tid, .. })
                | Extension::Uninterruptible { tid, .. },
            ) => _ = add_to_wait(tid),
            Record::Extension(Extension::CommandLine { pid, text, .. }) => {
                self.processes.entry(pid).or_default().command_line = Some(text.into());
            }
            Record::Comm { pid, tid, name } => {
                self.processes.entry(pid).or_default().names.insert(tid, name.into());
            }
            Record::Mmap(mmap) if !mmap.in_kernel => self.map(&mmap),
            Record::Fork(task) => self.fork(task),
            Record::Exit(task) => {
                self.waits.remove(&task.tid);
                let process = self.processes.entry(task.pid).or_default();
                process.names.remove(&task.tid);
                if process.names.is_empty() {
                    self.processes.remove(&task.pid);
                }
            }
            Record::Mmap(_)
            | Record::KernelSymbols(_)
            | Record::TracingData(_)
            | Record::EventIds(_) => {
                self.lasting.push(raw.bytes.into());
            }
            _ => {}
        }
    }

    fn map(&mut self, mmap: &Mmap) {
        let end = |it: &Mmap| it.start.saturating_add(it.len);
        let mappings = &mut self.processes.entry(mmap.pid).or_default().mappings;
        mappings.retain(|(old, _)| old.start < mmap.start || end(old) > end(mmap));
        let &Mmap {
            pid, start, len, file_offset, is_mmap2, major, minor, inode, prot, flags, ..
        } = mmap;
        let kept = Mmap {
            pid,
            start,
            len,
            file_offset,
            is_mmap2,
            major,
            minor,
            inode,
            prot,
            flags,
            ..Mmap::default()
        };
        mappings.push((kept, mmap.path.into()));
    }

    fn fork(&mut self, Task { pid, parent_pid, tid, parent_tid }: Task) {
        let parent = self.processes.entry(parent_pid).or_default();
        let name = parent.names.get(&parent_tid).cloned().unwrap_or_else(|| b"unknown"[..].into());
        if pid != parent_pid {
            let (mappings, command_line) = (parent.mappings.clone(), parent.command_line.clone());
            self.processes.insert(pid, Process { mappings, command_line, ..Process::default() });
        }
        self.processes.entry(pid).or_default().names.insert(tid, name);
    }

    /// Writes it all as if it had happened at the time in `id`. Returns how many samples that makes.
    pub fn write(&self, attr: &Attr, id: SampleId, writer: &mut Writer) -> io::Result<u64> {
        let mut out = Vec::new();
        self.lasting.iter().try_for_each(|record| writer.record(record))?;
        for (&pid, Process { names, command_line, mappings }) in &self.processes {
            if let Some(text) = command_line {
                out.clear();
                Extension::CommandLine { time: id.time, pid, text }.append_to(&mut out);
                writer.record(&out)?;
            }
            for (&tid, name) in names {
                encode::comm(&mut out, name, attr, &SampleId { pid, tid, ..id });
                writer.record(&out)?;
            }
            // The main thread may have gone.
            let tid = names.keys().next().copied().unwrap_or(pid);
            for (mmap, path) in mappings {
                encode::mmap(
                    &mut out,
                    &Mmap { pid, tid, path, ..*mmap },
                    attr,
                    &SampleId { pid, tid, ..id },
                );
                writer.record(&out)?;
            }
        }
        for raw in self.waits.values().flat_map(|records| RawRecord::all(records, attr)) {
            encode::retimed(&mut out, &raw, id.time);
            writer.record(&out)?;
        }
        Ok(self.waits.len() as u64)
    }
}
