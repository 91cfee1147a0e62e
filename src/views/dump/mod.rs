//! `dump`: everything in a recording, field by field.

mod attr;
mod extension;
mod features;
mod fields;
mod line;

use std::io::Write;

use anyhow::Result;
use bstr::BString;

use crate::base::arch::Arch;
use crate::base::bytes::Buffer;
use crate::base::intern::Memo;
use crate::base::text::cat;
use crate::etm::{self, Depth, Dump, Replay, SpeReader, Stages};
use crate::events::{Field, Format, TracingData};
use crate::formats::perfdata::{
    Feature, RawRecord, Record, Recording, Records, Sample, SampleType, context, event_type, kind,
};
use crate::profile::{Detail, FrameId, Naming, Resolver, Side, event_name};
use crate::symbols::{Libraries, SymbolOptions};
use line::Line;

const INDENT: &str = "    ";

/// Prints the header, the events, the records with any trace at `stages`, and the features.
pub fn dump(
    recording: &Recording,
    symbols: &SymbolOptions,
    stages: Stages,
    shows_spe: bool,
    out: &mut dyn Write,
) -> Result<()> {
    let mut printer = RecordPrinter::new(recording, symbols)?;
    if stages != Stages::default() && etm::has_trace(recording)? {
        let depth = if stages.elements { Depth::Elements } else { Depth::Packets };
        printer.trace = Some((Replay::new(recording, Libraries::new(symbols)?, depth)?, stages));
    } else if stages != Stages::default() {
        log::warn!("{} has no ETM trace for --dump-etm to print.", recording.name);
    }
    if shows_spe && etm::spe_event(recording)?.is_some() {
        printer.spe = Some(SpeReader::new(recording)?);
    } else if shows_spe {
        log::warn!("{} has no SPE samples for --dump-spe to print.", recording.name);
    }
    let header = &recording.header;
    writeln!(
        out,
        "magic: PERFILE2\nheader_size: {}\nattr_size: {}",
        header.size, header.attr_size
    )?;
    for (name, section) in
        [("attrs", header.attrs), ("data", header.data), ("event_types", header.event_types)]
    {
        writeln!(out, "{name}[file section]: offset {}, size {}", section.offset, section.size)?;
    }
    for feature in &header.features {
        writeln!(out, "feature: {feature}")?;
    }
    for (index, event) in recording.events.iter().enumerate() {
        writeln!(out, "attr {}:", index + 1)?;
        attr::print(&event.attr, &event_name(recording, index), out)?;
        if !event.ids.is_empty() {
            writeln!(
                out,
                "  ids:{}",
                event.ids.iter().map(|id| format!(" {id}")).collect::<String>()
            )?;
        }
    }
    printer.print_all(recording.records(), out)?;
    printer.trace.take().inspect(|(replay, _)| replay.warn_of_losses());
    printer.spe.iter_mut().for_each(SpeReader::warn_of_losses);
    features::print(&mut printer, |_| true, out)
}

/// Prints just the features called `names`.
pub fn dump_features(
    recording: &Recording,
    symbols: &SymbolOptions,
    names: &[String],
    out: &mut dyn Write,
) -> Result<()> {
    let is_wanted = |feature: Feature| names.contains(&feature.to_string());
    features::print(&mut RecordPrinter::new(recording, symbols)?, is_wanted, out)
}

/// The format of each event that is a tracepoint.
fn formats(recording: &Recording, data: &TracingData) -> Vec<Option<Format>> {
    let attrs = recording.events.iter().map(|event| event.attr);
    attrs.map(|it| data.format(it.config).filter(|_| it.kind == event_type::TRACEPOINT)).collect()
}

/// Prints records with the names of the addresses in them.
struct RecordPrinter<'a> {
    recording: &'a Recording,
    arch: Arch,
    resolver: Resolver,
    frame_lines: Memo<FrameId, BString>,
    /// By event, for tracepoints.
    formats: Vec<Option<Format>>,
    trace: Option<(Replay, Stages)>,
    spe: Option<SpeReader>,
}

impl<'a> RecordPrinter<'a> {
    fn new(recording: &'a Recording, symbols: &SymbolOptions) -> Result<RecordPrinter<'a>> {
        let mut resolver = Resolver::new(symbols, Naming::default(), Detail::Symbols)?;
        resolver.prepare_for(recording)?;
        let arch = recording.arch().or(Arch::BUILD).unwrap_or(Arch::Arm64);
        // Our recordings have the formats only as a feature, since Linux perf refuses the record.
        let data = recording.features.get(Feature::TRACING_DATA);
        let data = data
            .filter(|_| !recording.is_from_linux_perf())
            .and_then(|it| TracingData::parse(it).ok());
        Ok(RecordPrinter {
            recording,
            arch,
            resolver,
            frame_lines: Memo::default(),
            formats: data.map_or_else(Vec::new, |data| formats(recording, &data)),
            trace: None,
            spe: None,
        })
    }

    fn print_all(&mut self, records: Records, out: &mut dyn Write) -> Result<()> {
        let mut text = Buffer::default();
        let printed = self.print_through(records, &mut text, out);
        out.write_all(&text)?;
        printed
    }

    /// Leaves the last whole records in `text`.
    fn print_through(
        &mut self,
        mut records: Records,
        text: &mut Buffer,
        out: &mut dyn Write,
    ) -> Result<()> {
        /// This much passes the output's own buffer by.
        const BATCH_SIZE: usize = 64 << 10;
        while let Some(raw) = records.next()? {
            let len = text.len();
            self.print(&raw, text).inspect_err(|_| text.truncate(len))?;
            if text.len() >= BATCH_SIZE || self.spe.is_some() || self.trace.is_some() {
                let written = out.write_all(text);
                text.clear();
                written?;
            }
            if let Some(spe) = &mut self.spe {
                let operations = spe.read(&raw, &self.resolver.processes)?;
                operations.iter().try_for_each(|(_, it)| writeln!(out, "  spe: {it}"))?;
            }
            if let Some((replay, stages)) = &mut self.trace
                && let Some(block) = replay.follow(&raw)?
            {
                let mut dump = Dump::new(*stages, out);
                replay.decode(&block, &|_, _| true, &mut [&mut dump]);
                dump.finish()?;
            }
        }
        Ok(())
    }

    fn print(&mut self, raw: &RawRecord, out: &mut Buffer) -> Result<()> {
        if raw.header.kind == kind::SAMPLE {
            let sample = &raw.sample()?;
            fields::print_header(raw.header, "sample", out);
            fields::print_sample(raw, sample, self.arch, out)?;
            self.explain(raw, sample, out);
            return Ok(());
        }
        let record = &raw.parse()?;
        fields::print(raw, record, self.arch, out)?;
        self.resolver.apply(record);
        match record {
            Record::JoinedChain(chain) => {
                out.put(b"  callchain:\n");
                for ip in chain.ips.iter() {
                    let frame = self.resolver.frame(chain.pid, ip, Side::User);
                    out.put(self.line(frame));
                }
            }
            Record::TracingData(data) => {
                self.formats = formats(self.recording, &TracingData::parse(data)?);
            }
            _ => {}
        }
        Ok(())
    }

    fn explain(&mut self, raw: &RawRecord, sample: &Sample, out: &mut Buffer) {
        self.resolver.map_jit_code(sample.pid, sample.time);
        if raw.attr.sample_type.contains(SampleType::CALLCHAIN) {
            out.put(b"  callchain:\n");
            let (versions, mut in_kernel) =
                (self.resolver.versions(sample.pid), sample.mode.is_kernel());
            for address in sample.callchain.iter() {
                in_kernel &= address != context::USER;
                if address < context::FIRST {
                    let version = versions[usize::from(in_kernel)];
                    let frame = self.resolver.frame_in(sample.pid, version, address, in_kernel);
                    out.put(self.line(frame));
                }
            }
        }
        if raw.attr.sample_type.contains(SampleType::BRANCH_STACK) {
            out.put(b"  branch_stack:\n");
            for branch in sample.branches() {
                let [from, to] = [branch.from, branch.to]
                    .map(|address| self.resolver.frame(sample.pid, address, Side::Either));
                let from = self.line(from);
                out.put(&from[..from.len() - 1]);
                out.text(" -> ", &self.line(to)[INDENT.len()..]);
            }
        }
        if let Some(Some(Format { fields, .. })) = self.formats.get(raw.event)
            && (1..=sample.raw.len()).contains(&fields.iter().map(Field::size).sum())
        {
            out.put(b"  tracepoint fields:\n");
            for field in fields {
                out.put(&cat!["    ", field.name, ": ", field_text(field, sample.raw), "\n"]);
            }
        }
    }

    /// The frame's line in a call chain.
    #[inline(always)]
    fn line(&mut self, frame: FrameId) -> &[u8] {
        let resolver = &self.resolver;
        self.frame_lines.get(frame, || {
            let name = resolver.tables.function_of(frame).name.raw();
            cat![INDENT, resolver.describe(frame, name), "\n"]
        })
    }
}

fn field_text(field: &Field, raw: &[u8]) -> Vec<u8> {
    if let Some(string) = field.string(raw) {
        return string.to_vec();
    }
    let element = |index| {
        let element = Field {
            offset: field.offset + index * field.element_size,
            element_count: 1,
            ..field.clone()
        };
        element.integer(raw).map(|value| {
            if field.is_signed { (value as i64).to_string() } else { format!("{value:#x}") }
        })
    };
    let words = || {
        field
            .bytes(raw)
            .unwrap_or_default()
            .as_chunks()
            .0
            .iter()
            .map(|&word| format!("{:#010x}", u32::from_le_bytes(word)))
            .collect()
    };
    (0..field.element_count)
        .map(element)
        .collect::<Option<Vec<_>>>()
        .unwrap_or_else(words)
        .join(" ")
        .into()
}
