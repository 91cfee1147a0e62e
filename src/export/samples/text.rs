//! Samples as text, from a profile or from a protobuf trace.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::{Config, Gaps, Shown};
use crate::bytes::Bytes;
use crate::intern::Memo;
use crate::profile::{FrameId, Tables};
use crate::text::decode;
use crate::trace::{self, EXECUTION_TYPES, MetaInfo, Record, UNWIND_ERRORS};

pub(super) struct Sink<'a> {
    out: &'a mut dyn Write,
    events: Vec<String>,
    shows_execution_type: bool,
    /// A frame's lines: as the sampled frame, and indented further as a caller.
    frame_texts: [Memo<FrameId, String>; 2],
}

impl<'a> Sink<'a> {
    pub fn new(mut meta: MetaInfo, config: Config, out: &'a mut dyn Write) -> Result<Sink<'a>> {
        writeln!(out, "meta_info:\n  trace_offcpu: {}", meta.trace_offcpu == Some(true))?;
        print_events_and_facts(&mut meta, out)?;
        Ok(Sink {
            out,
            events: meta.events,
            shows_execution_type: config.shows_execution_type,
            frame_texts: Default::default(),
        })
    }
}

impl super::Sink for Sink<'_> {
    fn sample(
        &mut self,
        &Shown { sample, thread_name, chain, .. }: &Shown,
        tables: &mut Tables,
    ) -> Result<()> {
        let out = &mut self.out;
        writeln!(
            out,
            "sample:\n  event_type: {}\n  time: {}",
            self.events[sample.event], sample.time
        )?;
        writeln!(out, "  event_count: {}\n  thread_id: {}", sample.period, sample.tid as i32)?;
        writeln!(out, "  thread_name: {}", tables.processes.name(thread_name))?;
        for (index, &(frame, execution)) in chain.iter().enumerate() {
            if index == 1 {
                writeln!(out, "  callchain:")?;
            }
            let indent = if index == 0 { "  " } else { "    " };
            let text = self.frame_texts[index.min(1)].get(frame, || {
                let (name, vaddr) = (tables.function_name(frame), tables[frame].vaddr);
                let file = tables.libraries[tables[frame].library].display_name();
                format!(
                    "{indent}vaddr_in_file: {vaddr:x}\n{indent}file: {file}\n{indent}symbol: {}\n",
                    &tables[name]
                )
            });
            out.write_all(text.as_bytes())?;
            if self.shows_execution_type {
                writeln!(out, "{indent}execution_type: {}", EXECUTION_TYPES[execution as usize])?;
            }
        }
        Ok(())
    }

    fn switch(&mut self, tid: u32, time: u64, is_on: bool) -> Result<()> {
        Ok(print_switch(trace::Switch { is_on, time, tid }, self.out)?)
    }

    fn finish(self, samples: u64, lost: u64, _: &Gaps, _: &mut Tables) -> Result<()> {
        Ok(print_totals(trace::Totals { samples, lost }, self.out)?)
    }
}

fn print_events_and_facts(meta: &mut MetaInfo, out: &mut dyn Write) -> io::Result<()> {
    meta.events.iter().try_for_each(|event| writeln!(out, "  event_type: {event}"))?;
    for (key, value) in meta.facts() {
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
    trace::read(bytes, |record| {
        match record {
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
                writeln!(out, "file:\n  id: {}\n  path: {}", file.id, decode(&file.path))?;
                for (key, names) in
                    [("symbol", &file.symbols), ("mangled_symbol", &file.mangled_symbols)]
                {
                    names.iter().try_for_each(|name| writeln!(out, "  {key}: {}", decode(name)))?;
                }
            }
            Record::Thread(trace::Thread { tid, pid, name }) => {
                writeln!(
                    out,
                    "thread:\n  thread_id: {tid}\n  process_id: {pid}\n  thread_name: {}",
                    decode(&name)
                )?;
            }
            Record::MetaInfo(mut meta) => {
                writeln!(out, "meta_info:")?;
                print_events_and_facts(&mut meta, out)?;
                meta.trace_offcpu
                    .iter()
                    .try_for_each(|it| writeln!(out, "  trace_offcpu: {it}"))?;
            }
        }
        Ok(())
    })?;
    for (file, needed) in symbols_needed {
        let present = symbols_present.get(file as usize).copied().unwrap_or(0);
        ensure!(
            needed <= present,
            "its samples name {needed} symbols of file {file}, which has {present}"
        );
    }
    Ok(())
}

fn print_sample(number: u64, sample: &trace::Sample, out: &mut dyn Write) -> io::Result<()> {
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
