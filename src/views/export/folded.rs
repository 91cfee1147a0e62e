//! Folded stacks: a line for each distinct stack, outermost frame first, and then its weight.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use bstr::{BString, ByteSlice};

use super::format::{Encoding, Exporter};
use crate::base::intern::Memo;
use crate::base::text::cat;
use crate::profile::{FrameId, Profile, Tables, Thread, Totals};

#[derive(clap::Args)]
pub struct Folded {
    /// folded: add the pid to each thread's name
    #[arg(long)]
    show_pid: bool,

    /// folded: add the pid and tid to each thread's name
    #[arg(long)]
    show_tid: bool,

    /// folded: mark the kernel's functions with _[k]
    #[arg(long)]
    kernel: bool,

    /// folded: mark functions that a JIT compiled with _[j]
    #[arg(long)]
    jit: bool,
}

impl Exporter for Folded {
    const NAME: &str = "folded";
    const ABOUT: &str = "A line for each stack, for flamegraph.pl";
    const ENDINGS: &[&str] = &[".folded"];
    const ENCODING: Encoding = Encoding::Text;

    /// Writes the stacks of the event that was sampled first.
    fn write(self, profile: Profile, out: &mut dyn Write) -> Result<()> {
        let totals @ Totals { tables, sums } = &Totals::read(&profile)?;
        let Some((first, ..)) = sums.groups().next() else { return Ok(()) };
        totals.warn_of_other_events(first.event);
        let mut labels: Memo<FrameId, BString> = Memo::default();
        let mut lines: BTreeMap<BString, u64> = BTreeMap::new();
        let mut frames = Vec::new();
        for (group, sum, _) in sums.of_event(first.event) {
            let mut line = self.thread_label(&tables[group.thread]);
            frames.extend(tables.stacks.frames(group.stack));
            for frame in frames.drain(..).rev() {
                line.push(b';');
                line.extend_from_slice(labels.get(frame, || self.frame_label(frame, tables)));
            }
            let weight = lines.entry(line).or_default();
            *weight = weight.saturating_add(sum.weight);
        }
        Ok(lines.iter().try_for_each(|(line, weight)| {
            out.write_all(line).and_then(|()| writeln!(out, " {weight}"))
        })?)
    }
}

impl Folded {
    fn thread_label(&self, Thread { name, pid, tid, .. }: &Thread) -> BString {
        let name = one_frame(name.raw());
        match self {
            Folded { show_tid: true, .. } => cat![name, format!("-{pid}/{tid}")],
            Folded { show_pid: true, .. } => cat![name, format!("-{pid}")],
            _ => name,
        }
    }

    fn frame_label(&self, frame: FrameId, tables: &Tables) -> BString {
        let mark = match () {
            _ if self.kernel && tables[frame].in_kernel => "_[k]",
            _ if self.jit && tables.module_of(frame).path.starts_with("[JIT ") => "_[j]",
            _ => "",
        };
        cat![one_frame(tables.function_of(frame).name.raw()), mark]
    }
}

/// The format has no escapes, and Rust's `[u8; 4]` would read as two frames.
fn one_frame(name: &[u8]) -> BString {
    name.replace(";", ":").replace("\n", " ").replace("\r", " ").into()
}
