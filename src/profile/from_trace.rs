//! A protobuf trace as a profile. Its samples are resolved already.

use anyhow::{Context, Result, ensure};

use super::{Addresses, EventInfo, Facts, Frame, Item, Sample, SymbolId, Tables};
use crate::bytes::Bytes;
use crate::perfdata::{self, FileKind};
use crate::process::SampleFilter;
use crate::symbols::LibraryId;
use crate::text;
use crate::trace::{self, Record};

pub(super) fn facts(bytes: &Bytes) -> Result<Facts> {
    let mut facts = Facts::default();
    trace::read(bytes, |record| {
        if let Record::MetaInfo(mut meta) = record {
            for (key, value) in meta.facts() {
                facts.meta.set(key, value.take().unwrap_or_default());
            }
            facts.meta.set("trace_offcpu", meta.trace_offcpu == Some(true));
            facts.events = meta
                .events
                .into_iter()
                .map(|name| EventInfo { name, ..EventInfo::default() })
                .collect();
        }
        Ok(())
    })?;
    if facts.events.is_empty() {
        facts.events.push(EventInfo { name: "unknown".into(), ..EventInfo::default() });
    }
    Ok(facts)
}

pub(super) fn read(
    bytes: &Bytes,
    facts: &Facts,
    tables: &mut Tables,
    filter: &mut SampleFilter,
    addresses: Addresses,
    mut visit: impl FnMut(&mut Tables, Item) -> Result<()>,
) -> Result<()> {
    ensure!(
        addresses != Addresses::Branches,
        "{} is a protobuf trace, which has no branch stacks",
        facts.name
    );
    let damaged = || {
        format!(
            "cannot read {}: a sample names an event, file or symbol that the trace lacks",
            facts.name
        )
    };
    // Files and threads come after the samples that refer to them.
    let mut files = Vec::new();
    trace::read(bytes, |record| {
        match record {
            Record::File(file) => files.push(add_file(tables, &file, files.len())?),
            Record::Thread(thread) => {
                tables.processes.set_name(thread.pid, thread.tid, &text::decode(&thread.name))
            }
            _ => {}
        }
        Ok(())
    })?;
    let mut frames = Vec::new();
    trace::read(bytes, |record| match record {
        Record::Sample(sample) => {
            let (event, time, period, tid) =
                (sample.event as usize, sample.time, sample.period, sample.tid as u32);
            ensure!(event < facts.events.len() && !sample.frames.is_empty(), damaged());
            let pid = tables.processes.find(tid).map_or(tid, |thread| thread.pid);
            let thread_name = tables.processes.thread(pid, tid).name;
            if !filter.admits(&perfdata::Sample::at(pid, tid, time), &tables.processes) {
                return visit(tables, Item::Filtered { tid, time });
            }
            frames.clear();
            for frame in sample.frames.iter().take(if addresses == Addresses::Sampled {
                1
            } else {
                usize::MAX
            }) {
                let (library, symbols) = files.get(frame.file as usize).with_context(damaged)?;
                let symbol = usize::try_from(frame.symbol)
                    .ok()
                    .map(|index| symbols.get(index).with_context(damaged));
                let in_kernel = *library == LibraryId::KERNEL;
                frames.push(tables.add_frame(Frame {
                    in_kernel,
                    ..Frame::new(*library, frame.vaddr, symbol.transpose()?.copied())
                }));
            }
            let (frames, counts) = (&frames[..], &[][..]);
            visit(
                tables,
                Item::Sample(Sample {
                    event,
                    time,
                    period,
                    pid,
                    tid,
                    thread_name,
                    frames,
                    counts,
                    failure: None,
                    block: None,
                    record: None,
                }),
            )
        }
        Record::Switch(trace::Switch { is_on, time, tid }) => {
            visit(tables, Item::Switch { tid, time, is_on })
        }
        Record::Totals(totals) => visit(tables, Item::Lost(totals.lost)),
        _ => Ok(()),
    })
}

fn add_file(
    tables: &mut Tables,
    file: &trace::File,
    id: usize,
) -> Result<(LibraryId, Vec<SymbolId>)> {
    ensure!(file.id as usize == id, "the trace's files are out of order");
    let library = match &*text::decode(&file.path) {
        "unknown" => LibraryId::UNKNOWN,
        path => tables.libraries.intern(path, FileKind::Elf),
    };
    let symbol = |(index, name): (usize, &Vec<u8>)| {
        // A trace has no addresses for its symbols, and two of them may have one name.
        let mangled = file.mangled_symbols.get(index).unwrap_or(name);
        let symbol =
            tables.add_named_symbol(library, index as u64, &text::decode(text::clip(mangled)));
        if tables.naming.proguard.is_empty() || !tables.libraries[library].is_java() {
            tables.set_symbol_name(symbol, &text::decode(text::clip(name)));
        }
        symbol
    };
    Ok((library, file.symbols.iter().enumerate().map(symbol).collect()))
}
