//! Samples as a protobuf trace.

use std::io::Write;

use anyhow::Result;

use super::{Config, Gaps, Shown};
use crate::intern::Memo;
use crate::profile::{Execution, Frame, FrameId, SymbolId, Tables, UnwindFailure};
use crate::symbols::LibraryId;
use crate::text;
use crate::trace::{self, EncodedFrame, MetaInfo, Record, Writer};

pub(super) struct Sink<'a> {
    writer: Writer<'a>,
    shows_execution_type: bool,
    /// One table for each [`Execution`].
    frames: [Memo<FrameId, EncodedFrame>; 4],
    numbers: Numbers,
}

/// The libraries and symbols that were used, which the trace numbers in order of appearance.
#[derive(Default)]
struct Numbers {
    files: Vec<(LibraryId, Vec<SymbolId>)>,
    of_files: Memo<LibraryId, usize>,
    of_symbols: Memo<SymbolId, i32>,
}

impl<'a> Sink<'a> {
    pub fn new(meta: MetaInfo, config: Config, out: &'a mut dyn Write) -> Result<Sink<'a>> {
        let mut writer = Writer::new(out)?;
        writer.write(&Record::MetaInfo(meta))?;
        Ok(Sink {
            writer,
            shows_execution_type: config.shows_execution_type,
            frames: Default::default(),
            numbers: Numbers::default(),
        })
    }
}

impl Numbers {
    #[cold]
    fn encode(&mut self, frame: Frame, execution: Option<Execution>) -> EncodedFrame {
        let file = *self.of_files.get(frame.library, || {
            self.files.push((frame.library, Vec::new()));
            self.files.len() - 1
        });
        let symbols = &mut self.files[file].1;
        let symbol = frame.symbol.map_or(-1, |symbol| {
            *self.of_symbols.get(symbol, || {
                symbols.push(symbol);
                symbols.len() as i32 - 1
            })
        });
        let execution = execution.map(|it| it as u32);
        trace::Frame { vaddr: frame.vaddr, file: file as u32, symbol, execution }.into()
    }
}

impl super::Sink for Sink<'_> {
    fn sample(
        &mut self,
        &Shown { sample, chain, is_whole, .. }: &Shown,
        tables: &mut Tables,
    ) -> Result<()> {
        let frames = chain.iter().map(|&(frame, execution)| {
            let shown = self.shows_execution_type.then_some(execution);
            let known = &mut self.frames[shown.map_or(0, |it| it as usize)];
            *known.get(frame, || self.numbers.encode(tables[frame], shown))
        });
        let rest = trace::Sample {
            time: sample.time,
            tid: sample.tid as i32,
            frames: Vec::new(),
            period: sample.period,
            event: sample.event as u32,
            // Joining may have mended what the unwinder could not.
            failure: sample.failure.filter(|_| !is_whole).map(translate),
        };
        Ok(self.writer.write_sample(&rest, frames)?)
    }

    fn switch(&mut self, tid: u32, time: u64, is_on: bool) -> Result<()> {
        Ok(self.writer.write(&Record::Switch(trace::Switch { is_on, time, tid }))?)
    }

    fn finish(mut self, samples: u64, lost: u64, gaps: &Gaps, tables: &mut Tables) -> Result<()> {
        let bytes = |name: &str| text::encode(name.as_bytes()).into_owned();
        self.writer.write(&Record::Totals(trace::Totals { samples, lost }))?;
        for (id, (library, symbols)) in (0..).zip(&self.numbers.files) {
            let names: Vec<_> = symbols.iter().map(|&symbol| tables.symbol_name(symbol)).collect();
            self.writer.write(&Record::File(trace::File {
                id,
                path: bytes(tables.libraries[*library].display_name()),
                symbols: names.into_iter().map(|name| bytes(&tables[name])).collect(),
                mangled_symbols: symbols
                    .iter()
                    .map(|&symbol| bytes(&tables[tables[symbol].mangled]))
                    .collect(),
            }))?;
        }
        for (pid, tid, name) in gaps.threads() {
            self.writer.write(&Record::Thread(trace::Thread {
                tid,
                pid,
                name: bytes(tables.processes.name(name)),
            }))?;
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
