//! Samples as a protobuf trace.

use std::io::{self, Write};

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::sink::BareSample;
use crate::base::intern::Memo;
use crate::formats::trace::{self, EncodedFrame, MetaInfo, Record, Writer};
use crate::profile::{FrameId, Resolver, SymbolId, ThreadId, UnwindFailure};
use crate::symbols::LibraryId;

pub(super) struct Sink<'a> {
    writer: Writer<'a>,
    frames: Memo<FrameId, EncodedFrame>,
    numbers: Numbers,
}

/// The libraries and symbols that were used, which the trace numbers in order of appearance.
#[derive(Default)]
struct Numbers {
    show_execution: bool,
    files: Vec<(LibraryId, Vec<SymbolId>)>,
    of_files: Memo<LibraryId, usize>,
    of_symbols: FxHashMap<(usize, SymbolId), i32>,
}

impl<'a> Sink<'a> {
    pub fn new(meta: MetaInfo, show_execution: bool, out: &'a mut dyn Write) -> Result<Sink<'a>> {
        let mut writer = Writer::new(out)?;
        writer.write(&Record::MetaInfo(meta))?;
        Ok(Sink {
            writer,
            frames: Memo::default(),
            numbers: Numbers { show_execution, ..Numbers::default() },
        })
    }
}

impl Numbers {
    #[cold]
    fn encode(&mut self, id: FrameId, resolver: &Resolver) -> EncodedFrame {
        let (frame, library) = (&resolver.tables[id], resolver.origin(id).library);
        let file = *self.of_files.get(library, || {
            self.files.push((library, Vec::new()));
            self.files.len() - 1
        });
        let symbols = &mut self.files[file].1;
        let symbol = frame.symbol.map_or(-1, |symbol| {
            *self.of_symbols.entry((file, symbol)).or_insert_with(|| {
                symbols.push(symbol);
                symbols.len() as i32 - 1
            })
        });
        let execution = self.show_execution.then_some(frame.execution as u32);
        trace::Frame { vaddr: frame.vaddr, file: file as u32, symbol, execution }.into()
    }
}

impl super::sink::Sink for Sink<'_> {
    fn sample(
        &mut self,
        sample: &BareSample,
        failure: Option<UnwindFailure>,
        resolver: &Resolver,
    ) -> io::Result<()> {
        let frames = resolver.tables.stacks.frames(sample.stack);
        let frames = frames.map(|it| *self.frames.get(it, || self.numbers.encode(it, resolver)));
        let rest = trace::SampleMessage {
            time: sample.time,
            tid: resolver.tables[sample.thread].tid.id,
            frames: Vec::new(),
            period: sample.weight,
            event: sample.event,
            failure: failure.map(translate),
        };
        self.writer.write_sample(&rest, frames)
    }

    fn switch(&mut self, switch: trace::Switch) -> io::Result<()> {
        self.writer.write(&Record::Switch(switch))
    }

    fn finish(
        mut self,
        totals: trace::Totals,
        threads: &[ThreadId],
        resolver: &Resolver,
    ) -> Result<()> {
        let tables = &resolver.tables;
        self.writer.write(&Record::Totals(totals))?;
        for (id, (library, symbols)) in (0..).zip(&self.numbers.files) {
            let symbols = || symbols.iter().map(|&symbol| &tables[symbol]);
            self.writer.write(&Record::File(trace::File {
                id,
                path: resolver.libraries[*library].display_name().into(),
                symbols: symbols()
                    .map(|symbol| tables[symbol.function].name.raw().into())
                    .collect(),
                mangled_symbols: symbols().map(|symbol| symbol.mangled.raw().into()).collect(),
            }))?;
        }
        for thread in threads.iter().map(|&thread| &tables[thread]) {
            let (tid, pid, name) = (thread.tid.raw(), thread.pid.raw(), thread.name.raw().into());
            self.writer.write(&Record::Thread(trace::ThreadMessage { tid, pid, name }))?;
        }
        Ok(self.writer.finish()?)
    }
}

/// From the codes of Android's unwinder, which recordings hold, to the trace's own.
fn translate(UnwindFailure { code, address, stack_end }: UnwindFailure) -> trace::UnwindFailure {
    // A failed read this little past the copied stack was surely of the stack's rest.
    const LARGEST_FRAME: u64 = 128 << 10;
    let name = match code {
        0 => "NONE",
        1 if address.checked_sub(stack_end).is_some_and(|past| past <= LARGEST_FRAME) => {
            "NOT_ENOUGH_STACK"
        }
        1 => "MEMORY_INVALID",
        2 => "UNWIND_INFO",
        4 => "INVALID_MAP",
        5 => "MAX_FRAME_EXCEEDED",
        6 => "REPEATED_FRAME",
        7 => "INVALID_ELF",
        _ => "UNKNOWN",
    };
    let index = trace::UNWIND_ERRORS.iter().position(|&known| known == name).unwrap_or(1);
    trace::UnwindFailure { raw_code: code as u32, address, code: index as u32 }
}
