//! A protobuf trace as a source. Its samples have names already.

use anyhow::{Context as _, Result, ensure};

use super::context::{Context, Source, Step, Switch};
use crate::base::bytes::Bytes;
use crate::base::text;
use crate::formats::perfdata::FileKind;
use crate::formats::trace::{self, Record};
use crate::profile::metadata::{EventInfo, Metadata};
use crate::profile::options::Depth;
use crate::profile::resolver::{Origin, Resolver};
use crate::profile::sample::RawSample;
use crate::profile::stacks::StackId;
use crate::profile::tables::{Frame, FrameId, SymbolId};
use crate::symbols::LibraryId;

pub fn metadata(bytes: &Bytes) -> Result<Metadata> {
    let mut metadata = Metadata::default();
    for record in trace::Reader::new(bytes)? {
        if let Record::MetaInfo(mut meta) = record? {
            for (key, value) in meta.entries() {
                metadata.meta.set(key, value.take().unwrap_or_default());
            }
            metadata.meta.set("trace_offcpu", meta.trace_offcpu == Some(true));
            metadata.events = meta.events.into_iter().map(|it| EventInfo::new(it, None)).collect();
        }
    }
    if metadata.events.is_empty() {
        metadata.events.push(EventInfo::new("unknown".into(), None));
    }
    Ok(metadata)
}

pub fn first_time(bytes: &Bytes) -> Result<Option<u64>> {
    for record in trace::Reader::new(bytes)? {
        if let Record::Sample(sample) = record? {
            return Ok(Some(sample.time));
        }
    }
    Ok(None)
}

pub struct TraceSource {
    records: trace::Reader,
    name: String,
    files: Vec<(LibraryId, Vec<SymbolId>)>,
    frames: Vec<FrameId>,
}

impl TraceSource {
    pub fn new(bytes: &Bytes, metadata: &Metadata, context: &mut Context) -> Result<TraceSource> {
        // Files and threads come after the samples that refer to them.
        let (mut files, resolver) = (Vec::new(), &mut context.resolver);
        for record in trace::Reader::new(bytes)? {
            match record? {
                Record::File(file) => {
                    ensure!(file.id as usize == files.len(), "the trace's files are out of order");
                    files.push(add_file(&file, resolver));
                }
                Record::Thread(trace::ThreadMessage { pid, tid, name }) => {
                    resolver.processes.set_name(pid, tid, &name);
                }
                _ => {}
            }
        }
        let (records, name) = (trace::Reader::new(bytes)?, metadata.name.clone());
        Ok(TraceSource { records, name, files, frames: Vec::new() })
    }

    /// `None` if it names an event, file or symbol that the trace lacks.
    fn resolve(
        &mut self,
        record: &trace::SampleMessage,
        context: &mut Context,
    ) -> Option<RawSample> {
        let (event, tid) = (record.event as usize, record.tid as u32);
        let interest = *context.interests.get(event).filter(|_| !record.frames.is_empty())?;
        let pid = context.resolver.processes.find(tid).map_or(tid, |thread| thread.pid);
        let sample = RawSample {
            event,
            thread: context.threads.get(pid, tid, &mut context.resolver),
            time: record.time,
            weight: record.period,
            cpu: None,
            stack: StackId::EMPTY,
            is_off_cpu: false,
        };
        if !context.admits(&sample, interest) {
            return Some(sample);
        }
        let (resolver, depth) =
            (&mut context.resolver, if context.depth == Depth::Leaf { 1 } else { usize::MAX });
        self.frames.clear();
        for frame in record.frames.iter().take(depth) {
            let (library, symbols) = self.files.get(frame.file as usize)?;
            let symbol = match usize::try_from(frame.symbol) {
                Ok(index) => Some(*symbols.get(index)?),
                Err(_) => None,
            };
            let (origin, in_kernel) = (Origin::of(*library), *library == LibraryId::KERNEL);
            let frame = Frame { in_kernel, ..resolver.new_frame(origin, frame.vaddr, symbol) };
            self.frames.push(resolver.add_frame(frame, origin));
        }
        let stack = resolver.tables.stacks.intern(&self.frames);
        if context.keep_records {
            context.note_sites(pid, &self.frames);
        }
        Some(RawSample { stack, ..sample })
    }
}

impl Source for TraceSource {
    fn next(&mut self, context: &mut Context) -> Result<Option<Step>> {
        while let Some(record) = self.records.next().transpose()? {
            match record {
                Record::Sample(sample) => {
                    let sample = self.resolve(&sample, context).with_context(|| {
                        let name = &self.name;
                        format!("cannot read {name}: a sample names an event, file or symbol that the trace lacks")
                    })?;
                    return Ok(Some(Step::Sample(sample)));
                }
                Record::Switch(trace::Switch { is_on, time, tid }) => {
                    let switch = match is_on {
                        true => Switch::In { cpu: None },
                        false => Switch::Out { is_preempted: false },
                    };
                    return Ok(Some(Step::Switch { tid, time, switch }));
                }
                Record::Totals(totals) => {
                    context.lost_samples = context.lost_samples.saturating_add(totals.lost);
                }
                _ => {}
            }
        }
        Ok(None)
    }
}

fn add_file(file: &trace::File, resolver: &mut Resolver) -> (LibraryId, Vec<SymbolId>) {
    let library = match &*file.path {
        b"unknown" => LibraryId::UNKNOWN,
        path => resolver.libraries.intern(path, FileKind::Elf),
    };
    let symbol = |(index, name): (usize, &Vec<u8>)| {
        let mangled = file.mangled_symbols.get(index).unwrap_or(name);
        let mangled = resolver.tables.name(text::clip(mangled));
        resolver.spell(library, mangled.clone(), text::clip(name));
        // A trace has no addresses for its symbols, and two of them may have one name.
        resolver.add_symbol(library, index as u64, 0, mangled)
    };
    (library, file.symbols.iter().enumerate().map(symbol).collect())
}
