//! The text of Linux perf's `perf script`, as the NDK's `report_sample.py` prints it.

use std::io::{self, Write};

use anyhow::Result;
use bstr::BString;

use super::format::{Encoding, Exporter};
use crate::base::intern::Memo;
use crate::base::text::cat;
use crate::events::Field;
use crate::profile::{FrameId, Metadata, Profile, Tables, Thread, UnknownName};

#[derive(clap::Args)]
pub struct PerfScript {
    /// perf-script: begin with what the recording says about itself
    #[arg(long)]
    header: bool,

    /// perf-script: print the fields of tracepoints
    #[arg(long)]
    show_tracing_data: bool,
}

impl Exporter for PerfScript {
    const NAME: &str = "perf-script";
    const ABOUT: &str = "The text of `perf script`";
    const ENDINGS: &[&str] = &[".perf"];
    const ENCODING: Encoding = Encoding::Text;
    const STREAMS: bool = true;
    const SHOWS_ADDRESSES: bool = true;

    fn write(self, mut profile: Profile, out: &mut dyn Write) -> Result<()> {
        (profile.options.keep_records, profile.options.naming.unknown) =
            (true, UnknownName::Address);
        let mut introduced = 0;
        let mut introduce_inputs = |tables: &Tables, out: &mut dyn Write| {
            let new = &tables.inputs[std::mem::replace(&mut introduced, tables.inputs.len())..];
            new.iter().filter(|_| self.header).try_for_each(|it| write_header(&it.metadata, out))
        };
        let mut labels: Memo<FrameId, BString> = Memo::default();
        let tables = profile.for_each(|tables, sample, details| {
            introduce_inputs(tables, out)?;
            let Thread { pid, tid, name, .. } = &tables[sample.thread];
            let (pid, tid, name, weight) =
                (pid.raw(), tid.raw(), one_line(name.raw()), sample.weight);
            let (seconds, micros) = (sample.time / 1_000_000_000, sample.time / 1000 % 1_000_000);
            let (cpu, event) = (sample.cpu.unwrap_or(0), &tables[sample.event].name);
            out.write_all(&name)?;
            writeln!(out, "\t{pid}/{tid} [{cpu:03}] {seconds}.{micros:06}: {weight} {event}:")?;
            for (frame, site) in tables.stacks.frames(sample.stack).zip(&details.sites) {
                let label = labels.get(frame, || {
                    let (function, module) = (tables.function_of(frame), tables.module_of(frame));
                    cat![
                        " ",
                        one_line(function.name.raw()),
                        " (",
                        one_line(module.path.raw()),
                        ")\n"
                    ]
                });
                out.write_all(&address_column(site.address))?;
                out.write_all(label)?;
            }
            let format = tables.inputs[sample.input].metadata.events[details.event].format.as_ref();
            if let Some(format) =
                format.filter(|_| self.show_tracing_data && !details.raw.is_empty())
            {
                writeln!(out, "\ttracing data:")?;
                for field in &format.fields {
                    out.write_all(&cat![
                        "\t\t",
                        field.name,
                        " : ",
                        field_text(field, &details.raw),
                        "\n"
                    ])?;
                }
            }
            Ok(writeln!(out)?)
        })?;
        Ok(introduce_inputs(&tables, out)?)
    }
}

fn one_line(text: &[u8]) -> Vec<u8> {
    text.iter().map(|&it| if matches!(it, b'\n' | b'\r') { b' ' } else { it }).collect()
}

/// `\t{address:16x}`, which is most of the output and slow through `write!`.
fn address_column(mut address: u64) -> [u8; 17] {
    let mut column = *b"\t               0";
    for digit in column.iter_mut().rev() {
        if address == 0 {
            break;
        }
        *digit = b"0123456789abcdef"[address as usize % 16];
        address /= 16;
    }
    column
}

fn write_header(metadata: &Metadata, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "# ========")?;
    let cmdline = ("cmdline", metadata.cmdline.as_ref().map(|it| &it[..]));
    let meta = metadata.meta_keys.iter().map(|key| (key.as_str(), metadata.meta.get(key)));
    let texts = [("arch", metadata.machine.as_deref())].into_iter().chain(meta);
    for (key, value) in
        [cmdline].into_iter().chain(texts.map(|(key, it)| (key, it.map(str::as_bytes))))
    {
        out.write_all(&cat![one_line(&cat!["# ", key, " : ", value.unwrap_or_default()]), "\n"])?;
    }
    writeln!(out, "# ========\n#")
}

/// Text as it is, an array as `(1, 2)`, and anything else as `b'\x01\x02'`.
fn field_text(field: &Field, raw: &[u8]) -> Vec<u8> {
    if let Some(string) = field.string(raw) {
        return one_line(string);
    }
    let element = |index: usize| {
        let offset = field.offset + index * field.element_size;
        let element = Field { offset, element_count: 1, name: String::new(), ..*field };
        match element.integer(raw) {
            Some(value) if field.is_signed => (value as i64).to_string(),
            Some(value) => value.to_string(),
            None => format!("b'{}'", element.bytes(raw).unwrap_or_default().escape_ascii()),
        }
    };
    match field.element_count {
        1 => element(0).into(),
        count => format!("({})", (0..count).map(element).collect::<Vec<_>>().join(", ")).into(),
    }
}
