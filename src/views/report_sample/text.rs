//! Samples as text, from a profile or from a protobuf trace.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use bstr::BString;
use rustc_hash::FxHashMap;

use super::sink::BareSample;
use crate::base::bytes::Bytes;
use crate::base::intern::Memo;
use crate::base::text::cat;

use crate::formats::trace::{self, EXECUTION_TYPES, MetaInfo, Record, UNWIND_ERRORS};
use crate::profile::{FrameId, Resolver, ThreadId, UnwindFailure};

pub(super) struct Sink<'a> {
    out: &'a mut dyn Write,
    events: Vec<String>,
    show_execution: bool,
    /// A frame's lines: as the sampled frame, and indented further as a caller.
    frame_texts: [Memo<FrameId, BString>; 2],
}

impl<'a> Sink<'a> {
    pub fn new(
        mut meta: MetaInfo,
        show_execution: bool,
        out: &'a mut dyn Write,
    ) -> Result<Sink<'a>> {
        writeln!(out, "meta_info:\n  trace_offcpu: {}", meta.trace_offcpu == Some(true))?;
        print_events_and_facts(&mut meta, out)?;
        Ok(Sink { out, events: meta.events, show_execution, frame_texts: Default::default() })
    }
}

impl super::sink::Sink for Sink<'_> {
    fn sample(
        &mut self,
        sample: &BareSample,
        _: Option<UnwindFailure>,
        Resolver { tables, .. }: &Resolver,
    ) -> io::Result<()> {
        let (out, thread) = (&mut self.out, &tables[sample.thread]);
        writeln!(
            out,
            "sample:\n  event_type: {}\n  time: {}",
            self.events[sample.event as usize], sample.time
        )?;
        writeln!(out, "  event_count: {}\n  thread_id: {}", sample.weight, thread.tid.id)?;
        print_name("  thread_name: ", thread.name.raw(), out)?;
        for (index, frame) in tables.stacks.frames(sample.stack).enumerate() {
            if index == 1 {
                writeln!(out, "  callchain:")?;
            }
            let text = self.frame_texts[index.min(1)].get(frame, || {
                let (name, file) = (&tables.function_of(frame).name, &tables.module_of(frame).path);
                let (indent, frame) = (if index == 0 { "  " } else { "    " }, &tables[frame]);
                let vaddr = frame.vaddr;
                let head = format!("{indent}vaddr_in_file: {vaddr:x}\n{indent}file: ");
                let mut text = cat![head, file.raw(), "\n", indent, "symbol: ", name.raw(), "\n"];
                if self.show_execution {
                    let execution = EXECUTION_TYPES[frame.execution as usize];
                    text.extend(format!("{indent}execution_type: {execution}\n").bytes());
                }
                text
            });
            out.write_all(text)?;
        }
        Ok(())
    }

    fn switch(&mut self, switch: trace::Switch) -> io::Result<()> {
        print_switch(switch, self.out)
    }

    fn finish(self, totals: trace::Totals, _: &[ThreadId], _: &Resolver) -> Result<()> {
        Ok(print_totals(totals, self.out)?)
    }
}

fn print_name(label: &str, name: &[u8], out: &mut dyn Write) -> io::Result<()> {
    [label.as_bytes(), name, b"\n"].iter().try_for_each(|part| out.write_all(part))
}

fn print_events_and_facts(meta: &mut MetaInfo, out: &mut dyn Write) -> io::Result<()> {
    meta.events.iter().try_for_each(|event| writeln!(out, "  event_type: {event}"))?;
    for (key, value) in meta.entries() {
        value.iter().try_for_each(|value| writeln!(out, "  {key}: {value}"))?;
    }
    Ok(())
}

fn print_switch(
    trace::Switch { is_on, time, tid }: trace::Switch,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(out, "context_switch:\n  switch_on: {is_on}\n  time: {time}\n  thread_id: {tid}")
}

fn print_totals(
    trace::Totals { samples, lost }: trace::Totals,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(out, "lost_situation:\n  sample_count: {samples}\n  lost_count: {lost}")
}

/// Prints each record of a protobuf trace, and checks that it has the symbols its samples name.
pub fn print_trace(bytes: &Bytes, out: &mut dyn Write) -> Result<()> {
    if bytes.starts_with(trace::MAGIC.as_bytes()) {
        writeln!(out, "magic: {}\nversion: {}", trace::MAGIC, trace::VERSION)?;
    }
    let mut sample_count = 0u64;
    let mut symbols_needed: FxHashMap<u32, i64> = FxHashMap::default();
    let mut symbols_present: Vec<i64> = Vec::new();
    for record in trace::Reader::new(bytes)? {
        match record? {
            Record::Sample(sample) => {
                sample_count += 1;
                print_sample(sample_count, &sample, out)?;
                for frame in sample.frames.iter().filter(|frame| frame.symbol != -1) {
                    let needed = symbols_needed.entry(frame.file).or_default();
                    *needed = (i64::from(frame.symbol as u32) + 1).max(*needed);
                }
            }
            Record::Totals(totals) => print_totals(totals, out)?,
            Record::Switch(switch) => print_switch(switch, out)?,
            Record::File(file) => {
                ensure!(
                    file.id as usize == symbols_present.len(),
                    "the trace's files are out of order"
                );
                symbols_present.push(file.symbols.len() as i64);
                print_name(&format!("file:\n  id: {}\n  path: ", file.id), &file.path, out)?;
                for (key, names) in
                    [("symbol", &file.symbols), ("mangled_symbol", &file.mangled_symbols)]
                {
                    names
                        .iter()
                        .try_for_each(|name| print_name(&format!("  {key}: "), name, out))?;
                }
            }
            Record::Thread(trace::ThreadMessage { tid, pid, name }) => {
                writeln!(out, "thread:\n  thread_id: {tid}\n  process_id: {pid}")?;
                print_name("  thread_name: ", &name, out)?;
            }
            Record::MetaInfo(mut meta) => {
                writeln!(out, "meta_info:")?;
                print_events_and_facts(&mut meta, out)?;
                meta.trace_offcpu
                    .iter()
                    .try_for_each(|it| writeln!(out, "  trace_offcpu: {it}"))?;
            }
        }
    }
    for (file, needed) in symbols_needed {
        let present = symbols_present.get(file as usize).copied().unwrap_or(0);
        ensure!(
            needed <= present,
            "its samples name {needed} symbols of file {file}, which has {present}"
        );
    }
    Ok(())
}

fn print_sample(number: u64, sample: &trace::SampleMessage, out: &mut dyn Write) -> io::Result<()> {
    let name = |names: &[&'static str], index: u32| {
        names.get(index as usize).copied().unwrap_or("UNKNOWN")
    };
    writeln!(out, "sample {number}:\n  event_type_id: {}\n  time: {}", sample.event, sample.time)?;
    writeln!(out, "  event_count: {}\n  thread_id: {}\n  callchain:", sample.period, sample.tid)?;
    for trace::Frame { vaddr, file, symbol, execution } in &sample.frames {
        writeln!(
            out,
            "    vaddr_in_file: {vaddr:x}\n    file_id: {file}\n    symbol_id: {symbol}"
        )?;
        execution.iter().try_for_each(|&it| {
            writeln!(out, "    execution_type: {}", name(&EXECUTION_TYPES, it))
        })?;
    }
    if let Some(trace::UnwindFailure { raw_code, address, code }) = sample.failure {
        writeln!(
            out,
            "  unwinding_result:\n    raw_error_code: {raw_code}\n    error_addr: {address:#x}"
        )?;
        writeln!(out, "    error_code: ERROR_{}", name(&UNWIND_ERRORS, code))?;
    }
    Ok(())
}
