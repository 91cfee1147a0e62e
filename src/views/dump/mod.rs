//! `dump`: everything in a recording, field by field.

mod attr;
mod extension;
mod features;
mod fields;
mod line;

use std::io::Write;

use anyhow::Result;
use bstr::{BString, ByteVec};

use crate::base::arch::Arch;
use crate::base::intern::Memo;
use crate::base::text::cat;
use crate::etm::{self, Depth, Dump, Replay, SpeReader, Stages};
use crate::events::{Field, Format, TracingData};
use crate::formats::perfdata::{
    Feature, RawRecord, Record, Recording, Records, Sample, SampleType, context, event_type,
};
use crate::profile::{Detail, FrameId, Naming, Resolver, Side, event_name};
use crate::symbols::{Libraries, SymbolOptions};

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
    frame_texts: Memo<FrameId, BString>,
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
            frame_texts: Memo::default(),
            formats: data.map_or_else(Vec::new, |data| formats(recording, &data)),
            trace: None,
            spe: None,
        })
    }

    fn print_all(&mut self, mut records: Records, out: &mut dyn Write) -> Result<()> {
        let mut text = Vec::new();
        while let Some(raw) = records.next()? {
            text.clear();
            self.print(&raw, &mut text)?;
            out.write_all(&text)?;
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

    fn print(&mut self, raw: &RawRecord, out: &mut Vec<u8>) -> Result<()> {
        let record = raw.parse()?;
        fields::print(raw, &record, self.arch, out)?;
        self.resolver.apply(&record);
        match record {
            Record::Sample(sample) => self.explain(raw, &sample, out),
            Record::JoinedChain(chain) => {
                out.push_str("  callchain:\n");
                chain.ips.iter().for_each(|ip| self.print_line(chain.pid, &[ip], Side::User, out));
            }
            Record::TracingData(data) => {
                self.formats = formats(self.recording, &TracingData::parse(data)?);
            }
            _ => {}
        }
        Ok(())
    }

    fn explain(&mut self, raw: &RawRecord, sample: &Sample, out: &mut Vec<u8>) {
        self.resolver.map_jit_code(sample.pid, sample.time);
        if raw.attr.sample_type.contains(SampleType::CALLCHAIN) {
            out.push_str("  callchain:\n");
            let mut side = Side::new(sample.mode.is_kernel());
            for address in sample.callchain.iter() {
                match address {
                    context::USER => side = Side::User,
                    context::FIRST.. => {}
                    _ => self.print_line(sample.pid, &[address], side, out),
                }
            }
        }
        if raw.attr.sample_type.contains(SampleType::BRANCH_STACK) {
            out.push_str("  branch_stack:\n");
            sample.branches().for_each(|branch| {
                self.print_line(sample.pid, &[branch.from, branch.to], Side::Either, out)
            });
        }
        if let Some(Some(Format { fields, .. })) = self.formats.get(raw.event)
            && (1..=sample.raw.len()).contains(&fields.iter().map(Field::size).sum())
        {
            out.push_str("  tracepoint fields:\n");
            for field in fields {
                out.push_str(cat!["    ", field.name, ": ", field_text(field, sample.raw), "\n"]);
            }
        }
    }

    fn print_line(&mut self, pid: u32, addresses: &[u64], side: Side, out: &mut Vec<u8>) {
        for (index, &address) in addresses.iter().enumerate() {
            let id = self.resolver.frame(pid, address, side);
            let resolver = &self.resolver;
            out.push_str(if index == 0 { "    " } else { " -> " });
            let describe = || resolver.describe(id, resolver.tables.function_of(id).name.raw());
            out.push_str(self.frame_texts.get(id, describe));
        }
        out.push(b'\n');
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
